//! The filters for powers, and for sizes such as `2 GB`.

use super::value::{Py, PyArguments, PyResult, flag_or, given};

pub const FILTERS: &str = "human_readable human_to_bytes log pow root";

/// Each is 1024 times the one before.
const UNITS: &str = "BKMGTPEZY";

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let result = match name {
        "human_readable" => return readable(value.float()?, arguments),
        "human_to_bytes" => return bytes(&value.string()?, arguments),
        "pow" => value.float()?.powf(arguments.only("y")?.float()?),
        _ => match (name, value.float()?, arguments.bind(["base"])?[0].map(Py::float).transpose()?) {
            ("log", number, None) => number.ln(),
            ("log", number, Some(10.0)) => number.log10(),
            ("log", number, Some(base)) => number.ln() / base.ln(),
            (_, number, None | Some(2.0)) => number.sqrt(),
            (_, number, Some(base)) => number.powf(1.0 / base),
        },
    };
    if result.is_finite() { Ok(Py::Float(result)) } else { Err("the result is not a finite number".into()) }
}

fn power_of(unit: &str) -> PyResult<usize> {
    let first = unit.chars().next().and_then(|first| UNITS.find(first.to_ascii_uppercase()));
    first.ok_or_else(|| format!("a unit starts with one of the letters {UNITS}"))
}

fn scale(power: usize) -> f64 {
    1024f64.powi(power as i32)
}

fn readable(size: f64, arguments: &PyArguments) -> PyResult {
    let [is_bits, unit] = arguments.bind(["isbits", "unit"])?;
    let power = match given(unit).map(Py::text).transpose()? {
        Some(unit) if unit.len() == 1 => power_of(unit)?,
        Some(_) => return Err("`unit` is one letter".into()),
        None => (1..UNITS.len()).rfind(|power| size >= scale(*power)).unwrap_or(0),
    };
    let base = if flag_or(is_bits, false)? { "bits" } else { "Bytes" };
    let unit = if power == 0 { base.into() } else { format!("{}{}", &UNITS[power..=power], &base[..1]) };
    Ok(format!("{:.2} {unit}", size / scale(power)).into())
}

fn bytes(text: &str, arguments: &PyArguments) -> PyResult {
    let [default_unit, is_bits] = arguments.bind(["default_unit", "isbits"])?;
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number: f64 = digits.parse().map_err(|_| "a size starts with a number")?;
    let unit = match unit.trim() {
        "" => given(default_unit).map_or(Ok("B"), Py::text)?,
        unit => unit,
    };
    let (power, ending) = (power_of(unit)?, if flag_or(is_bits, false)? { "b" } else { "B" });
    if unit.len() > 1 && (power == 0 || unit != format!("{}{ending}", &UNITS[power..=power])) {
        return Err(format!("a unit is written like `M` or `M{ending}`"));
    }
    let size = (number * scale(power)).round_ties_even();
    if size < 1e38 { Ok(Py::Int(size as i128)) } else { Err("a number is too large".into()) }
}
