//! Jinja's and Ansible's tests.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::machinery::ast::BinOpKind;
use regex::Regex;

use super::operators::{binary, compare, contains};
use super::patterns;
use super::value::{Py, PyArguments, PyResult, needed, text_or};

pub const NAMES: &str = "all any boolean contains defined divisibleby eq equalto even false falsy float ge greaterthan gt \
    in integer iterable le lessthan lower lt mapping match ne none number odd regex sameas search sequence string \
    subset superset true truthy undefined upper version version_compare";

fn relation(name: &str) -> Option<BinOpKind> {
    Some(match name {
        "==" | "=" | "eq" | "equalto" => BinOpKind::Eq,
        "!=" | "<>" | "ne" => BinOpKind::Ne,
        "<" | "lt" | "lessthan" => BinOpKind::Lt,
        "<=" | "le" => BinOpKind::Lte,
        ">" | "gt" | "greaterthan" => BinOpKind::Gt,
        ">=" | "ge" => BinOpKind::Gte,
        _ => return None,
    })
}

pub fn test(name: &str, value: &Py, arguments: &PyArguments) -> PyResult<bool> {
    let name = name.trim_start_matches("ansible.builtin.");
    if let Some(operator) = relation(name) {
        return binary(&operator, value, arguments.only("other")?)?.is_true();
    }
    let identities = |all: &Py| all.members()?.iter().map(Py::identity).collect::<PyResult<HashSet<_>>>();
    let divides = |by: &Py| Ok::<_, String>(!binary(&BinOpKind::Rem, &Py::Int(value.int()?), by)?.is_true()?);
    Ok(match name {
        _ if matches!(value, Py::Blank) => return value.not("a value"),
        "defined" => !value.is_undefined(),
        "undefined" => value.is_undefined(),
        _ if value.is_undefined() => return value.not("a value"),
        "divisibleby" => divides(arguments.only("num")?)?,
        "in" => contains(arguments.only("seq")?, value)?,
        "contains" => contains(value, arguments.only("value")?)?,
        "subset" => identities(value)?.is_subset(&identities(arguments.only("b")?)?),
        "superset" => identities(value)?.is_superset(&identities(arguments.only("b")?)?),
        "sameas" => match (value, arguments.only("other")?) {
            (Py::Bool(a), Py::Bool(b)) => a == b,
            (Py::None, Py::None) => true,
            (_, Py::Bool(_) | Py::None) => false,
            (_, other) => return other.not("`true`, `false` or `none`"),
        },
        "match" | "search" | "regex" => {
            let [pattern, ignore_case, multiline] = arguments.bind(["pattern", "ignorecase", "multiline"])?;
            let text = value.string()?;
            let regex = patterns::compile(text_or(pattern, "")?, &text, ignore_case, multiline)?;
            let found = regex.search(&text, 0)?.and_then(|mut groups| groups.swap_remove(0));
            found.is_some_and(|found| name != "match" || found.start == 0)
        }
        "version" | "version_compare" => {
            let [other, operator] = arguments.bind(["version", "operator"])?;
            let operator = relation(text_or(operator, "eq")?).ok_or("the version's operator is not known")?;
            let order: Ordering = compare(&loose_version(value)?, &loose_version(needed(other)?)?)
                .map_err(|_| "the versions cannot be compared: one has letters where the other has a number")?;
            binary(&operator, &Py::Int(order as i128), &Py::Int(0))?.is_true()?
        }
        _ if !NAMES.split(' ').any(|known| known == name) => return Err(format!("the test `{name}` is not supported")),
        _ => {
            arguments.bind([])?;
            classify(name, value)?
        }
    })
}

fn classify(name: &str, value: &Py) -> PyResult<bool> {
    let truths = || value.members()?.iter().map(Py::holds).collect::<PyResult<Vec<_>>>();
    Ok(match (name, value) {
        ("none", Py::None) | ("boolean", Py::Bool(_)) | ("true", Py::Bool(true)) | ("false", Py::Bool(false)) => true,
        ("integer", Py::Int(_)) | ("float", Py::Float(_)) | ("string" | "sequence" | "iterable", Py::Text(_)) => true,
        ("iterable" | "sequence", Py::Collection(_)) => true,
        ("number", _) => value.float().is_ok(),
        ("mapping", _) => value.is_dict(),
        ("odd", _) => value.int()? % 2 != 0,
        ("even", _) => value.int()? % 2 == 0,
        ("truthy", _) => value.holds()?,
        ("falsy", _) => !value.holds()?,
        ("any", _) => truths()?.contains(&true),
        ("all", _) => !truths()?.contains(&false),
        ("lower" | "upper", _) => {
            let text = value.string()?;
            let (lower, upper) = (text.chars().any(char::is_lowercase), text.chars().any(char::is_uppercase));
            lower != upper && lower == (name == "lower")
        }
        _ => false,
    })
}

/// Runs of digits, of small letters and of anything else but dots.
fn loose_version(value: &Py) -> PyResult {
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+|[a-z]+|[^0-9a-z.]+").expect("it is valid"));
    if !value.is_true()? {
        return Err("a version cannot be empty".into());
    }
    let text = value.string()?;
    Py::list(PART.find_iter(&text).map(|part| part.as_str().parse().map_or_else(|_| part.as_str().into(), Py::Int)))
}
