//! Finds a filter by its name, and holds those that convert or choose a value.

use super::collections::{members_or_none, part};
use super::operators::item;
use super::value::{Py, PyArguments, PyResult, Shape, flag_or, given, needed, text_or};
use super::{
    addresses, chance, collections, deserialize, digests, locations, patterns, quantities, queries, serialize, text,
};
use crate::project::limits;

const FILTERS: &str = "abs bool d default float int mandatory round safe ternary type_debug";

/// The filters come from these.
const COLLECTIONS: [&str; 4] = ["community.general.", "ansible.builtin.", "ansible.utils.", "ansible.netcommon."];

type PyFilter = fn(&str, &Py, &PyArguments) -> PyResult;

const GROUPS: [(&str, PyFilter); 14] = [
    ("map", map),
    ("extract", extract),
    (locations::FILTERS, locations::filter),
    (FILTERS, convert),
    (collections::FILTERS, collections::filter),
    (text::FILTERS, text::filter),
    (patterns::FILTERS, patterns::filter),
    (serialize::FILTERS, serialize::filter),
    (deserialize::FILTERS, deserialize::filter),
    (digests::FILTERS, digests::filter),
    (chance::FILTERS, chance::filter),
    (addresses::FILTERS, addresses::filter),
    (quantities::FILTERS, quantities::filter),
    (queries::FILTERS, queries::filter),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    GROUPS.iter().flat_map(|(names, _)| names.split(' '))
}

pub fn apply(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let name = COLLECTIONS.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let Some((_, filter)) = GROUPS.iter().find(|(names, _)| names.split(' ').any(|known| known == name)) else {
        return Err(format!("the filter `{name}` is not supported"));
    };
    // Ansible passes an undefined value on, so that a later `default` still catches it.
    let undefined = std::iter::once(value).chain(arguments.all()).find(|it| matches!(it, Py::Undefined(_)));
    match undefined {
        Some(undefined) if !matches!(name, "d" | "default" | "mandatory" | "ternary") => Ok(undefined.clone()),
        _ => filter(name, value, arguments),
    }
}

fn map(_: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let items = members_or_none(value)?;
    let mapped = match arguments.positional.split_first() {
        Some((name, rest)) => {
            let passed = PyArguments { positional: rest.to_vec(), named: arguments.named.clone() };
            if name.text()?.ends_with("map") && rest.len() > limits::EXPRESSION_DEPTH {
                return Err("`map` is nested too deeply".into());
            }
            Py::try_list(items.iter().map(|it| apply(name.text()?, it, &passed)))
        }
        None => {
            let [path, default] = arguments.bind(["attribute", "default"])?;
            Py::try_list(items.iter().map(|it| {
                let found = part(it, Some(needed(path)?))?;
                Ok(given(default).filter(|_| found.is_undefined()).cloned().unwrap_or(found))
            }))
        }
    };
    Ok(mapped?.ordered_if(value.is_ordered()))
}

fn extract(_: &str, key: &Py, arguments: &PyArguments) -> PyResult {
    let [container, more] = arguments.bind(["container", "morekeys"])?;
    let more = match given(more) {
        Some(keys) if keys.is_list() => keys.items()?,
        other => other.into_iter().cloned().collect(),
    };
    more.iter().try_fold(item(needed(container)?, key)?, |found, key| item(&found, key))
}

fn convert(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    Ok(match name {
        "d" | "default" => {
            let [default, if_false] = arguments.bind(["default_value", "boolean"])?;
            match matches!(value, Py::Undefined(_)) || (flag_or(if_false, false)? && !value.is_true()?) {
                true => default.cloned().unwrap_or_else(|| "".into()),
                false => value.clone(),
            }
        }
        "mandatory" => match arguments.bind(["msg"])? {
            _ if !value.is_undefined() => value.clone(),
            [Some(message)] => return Err(format!("a mandatory value is missing: {}", message.string()?)),
            [None] => return value.not("a value"),
        },
        "ternary" => {
            let [yes, no, null] = arguments.bind(["true_val", "false_val", "none_val"])?;
            match (value, given(null)) {
                (Py::None, Some(null)) => null.clone(),
                _ => needed(if value.holds()? { yes } else { no })?.clone(),
            }
        }
        "int" => {
            let [default, base] = arguments.bind(["default", "base"])?;
            whole_number(value, base.map_or(Ok(10), Py::count)?)?.or(default.cloned()).unwrap_or(Py::Int(0))
        }
        "float" => {
            let [default] = arguments.bind(["default"])?;
            number(value)?.map(Py::Float).or(default.cloned()).unwrap_or(Py::Float(0.0))
        }
        "round" => {
            let [precision, method] = arguments.bind(["precision", "method"])?;
            let digits = usize::try_from(precision.map_or(Ok(0), Py::int)?).ok().filter(|digits| *digits <= 15);
            let (digits, number) = (digits.ok_or("the precision must be from 0 to 15")?, value.float()?);
            let scale = 10f64.powi(digits as i32);
            match text_or(method, "common")? {
                "common" if value.int().is_ok() => Py::Int(value.int()?),
                "common" => Py::Float(format!("{number:.digits$}").parse().unwrap_or(number)),
                "ceil" => Py::Float((number * scale).ceil() / scale + 0.0),
                "floor" => Py::Float((number * scale).floor() / scale + 0.0),
                _ => return Err("the method must be common, ceil or floor".into()),
            }
        }
        _ if arguments.bind([]).is_err() => return Err(format!("`{name}` takes no arguments")),
        "bool" => match value {
            Py::Text(text) => ["yes", "on", "true", "1"].contains(&text.to_lowercase().as_str()).into(),
            _ => (value.float() == Ok(1.0)).into(),
        },
        "type_debug" => Py::from(match value {
            Py::None => "NoneType",
            Py::Bool(_) => "bool",
            Py::Int(_) => "int",
            Py::Float(_) => "float",
            Py::Text(_) => "str",
            _ if value.is_dict() => "dict",
            _ if value.shape() == Some(Shape::List) => "list",
            _ => return value.not("plain data"),
        }),
        "abs" => match value.int() {
            Ok(whole) => Py::Int(whole.checked_abs().ok_or("a number is too large")?),
            Err(_) => Py::Float(value.float()?.abs()),
        },
        _ => value.string()?.into(),
    })
}

/// Text without the spaces around it and the underscores between its digits.
fn digits(text: &str) -> PyResult<String> {
    if text.chars().any(|c| c.is_numeric() && !c.is_ascii()) {
        return Err("only the digits 0 to 9 are supported".into());
    }
    let text = text.trim();
    let is_digit = |c: char| c.is_ascii_digit();
    let separates = |(at, _)| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    Ok(if text.match_indices('_').all(separates) { text.replace('_', "") } else { text.into() })
}

fn number(value: &Py) -> PyResult<Option<f64>> {
    Ok(if let Py::Text(text) = value { digits(text)?.parse().ok() } else { value.float().ok() })
}

fn whole_number(value: &Py, base: usize) -> PyResult<Option<Py>> {
    if let Py::Text(text) = value {
        let prefix = match base {
            2 => "0b",
            8 => "0o",
            10 => "",
            16 => "0x",
            _ => return Err("the base must be 2, 8, 10 or 16".into()),
        };
        let text = digits(text)?.to_lowercase();
        if let Ok(whole) = i128::from_str_radix(text.strip_prefix(prefix).unwrap_or(&text), base as u32) {
            return Ok(Some(Py::Int(whole)));
        }
    }
    match (value.int(), number(value)?) {
        (Ok(whole), _) => Ok(Some(Py::Int(whole))),
        (_, Some(number)) if number.abs() < 1e38 => Ok(Some(Py::Int(number as i128))),
        (_, Some(_)) => Err("a number is too large".into()),
        _ => Ok(None),
    }
}
