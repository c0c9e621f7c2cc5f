//! Reads YAML as kubectl does, by the rules of YAML 1.1: `0644` is octal, and `on` is true.

use lectern_sdk::Json;
use lectern_yaml_reader::Dialect;
pub use lectern_yaml_reader::Error;
use serde_json::Number;

/// Each document, with the line that it starts on.
pub fn documents(text: &str) -> Result<Vec<(usize, Json)>, Error> {
    // Charts often repeat a label, which is harmless while the values agree.
    lectern_yaml_reader::documents(text, &Dialect { plain, repeats_keys: true, heeds_tags: true })
}

fn plain(text: &str) -> Json {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Json::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with(['+', '-'])));
    let prefixed = |(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, radix));
    let radixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)];
    let (digits, radix) = radixes.into_iter().find_map(prefixed).unwrap_or((unsigned, 10));
    if digits.starts_with(|first: char| first.is_ascii_alphanumeric())
        && let Ok(whole) = i64::from_str_radix(&format!("{sign}{digits}"), radix)
    {
        return Some(whole.into());
    }
    let float: f64 = text.parse().ok()?;
    if float == float as i64 as f64 { Some((float as i64).into()) } else { Number::from_f64(float) }
}

#[cfg(test)]
mod tests {
    use lectern_sdk::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let text = "[0644, 0x1F, 1_000, -7, 0, 08, 0.5, 1e3, on, 'on', !!str 5, 1.2.3, 100m, 2024-01-02, -inf, 0-1, ~]";
        let expected = json!([
            420,
            31,
            1000,
            -7,
            0,
            8,
            0.5,
            1000,
            true,
            "on",
            "5",
            "1.2.3",
            "100m",
            "2024-01-02",
            "-inf",
            "0-1",
            null
        ]);
        assert_eq!(documents(text).unwrap(), [(1, expected)]);
    }

    #[test]
    fn aliases_cannot_fill_the_memory() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
        let text = format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>());
        assert!(documents(&text).unwrap_err().1.contains("16 MiB"));
    }
}
