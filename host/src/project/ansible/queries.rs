//! `json_query`, for the part of JMESPath in which the library and Python's agree.

use std::sync::LazyLock;

use jmespath::{Rcvar, Variable};
use regex::Regex;

use super::value::{Py, PyArguments, PyResult, fits};
use crate::model::Json;

pub const FILTERS: &str = "json_query";

/// The parser recurses over the query.
const LONGEST: usize = 500;
/// Others give a fraction for a whole number, or depend on the order of a map.
const FUNCTIONS: [&str; 9] =
    ["contains", "ends_with", "length", "max_by", "min_by", "not_null", "reverse", "sort_by", "starts_with"];

pub fn filter(_: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let query = arguments.only("expr")?.text()?;
    check(query)?;
    // Each list or map that the query builds can repeat its input once for each entry.
    let copies = query.split(['[', '{']).map(|part| 1 + part.matches(',').count());
    fits(copies.fold(value.weight(), usize::saturating_mul))?;
    let unusable = |error: jmespath::JmespathError| format!("the query cannot be used: {}", error.reason);
    let data = value.to_json()?;
    let found = super::template::on_large_stack(|| {
        let data = searchable(data);
        let tree = jmespath::parse(query).map_err(unusable)?;
        let mut context = jmespath::Context::new(query, &jmespath::DEFAULT_RUNTIME);
        Ok::<_, String>(jmespath::interpret(&data, &tree, &mut context).map_err(unusable)?.to_string())
    })?;
    Py::from_json(&serde_json::from_str(&found).map_err(|error| error.to_string())?, false)
}

/// The library's own conversion takes our numbers, which keep all their digits, for maps.
fn searchable(json: Json) -> Rcvar {
    Rcvar::new(match json {
        Json::Null => Variable::Null,
        Json::Bool(flag) => Variable::Bool(flag),
        Json::Number(number) => Variable::Number(number),
        Json::String(text) => Variable::String(text),
        Json::Array(items) => Variable::Array(items.into_iter().map(searchable).collect()),
        Json::Object(map) => Variable::Object(map.into_iter().map(|(key, part)| (key, searchable(part))).collect()),
    })
}

fn check(query: &str) -> PyResult<()> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?<refused>[<>]=?\s*('|`")|\*|`[^`"]*\d[.eE][^`]*`)|\[\s*\*\s*\]|'[^']*'|"[^"]*"|`[^`]*`|(?<function>\w+)\s*\("#)
            .expect("it is valid")
    });
    if query.len() > LONGEST {
        return Err(format!("a query can have at most {LONGEST} bytes"));
    }
    for part in PARTS.captures_iter(query) {
        if part.name("refused").is_some() || part.name("function").is_some_and(|it| !FUNCTIONS.contains(&it.as_str())) {
            return Err(format!("`{}` is not supported in a query", &part[0]));
        }
    }
    Ok(())
}
