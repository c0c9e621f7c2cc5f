//! Reads YAML as PyYAML does, which is by YAML 1.1. A project file's YAML gives `yes` and `0644` other meanings.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::RegexSet;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use super::value::{Py, PyArguments, PyResult};
use crate::project::limits;

pub const FILTERS: &str = "from_yaml from_yaml_all";

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    arguments.bind([])?;
    let Py::Text(text) = value else { return if name == "from_yaml" { Ok(value.clone()) } else { value.not("text") } };
    if text.contains('\0') {
        return Err("YAML cannot hold a NUL".into());
    }
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut documents = YamlLoad { parser, anchors: HashMap::new() }.nodes(0)?;
    match name {
        "from_yaml_all" => Py::list(documents),
        _ if documents.len() > 1 => Err("the text holds several documents; use `from_yaml_all`".into()),
        _ => Ok(documents.pop().unwrap_or(Py::None)),
    }
}

struct YamlLoad<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Py>,
}

impl YamlLoad<'_> {
    /// Those up to the end of the list, the map or the text.
    fn nodes(&mut self, depth: usize) -> PyResult<Vec<Py>> {
        if depth > limits::DEPTH {
            return Err(format!("the YAML nests deeper than the limit of {}", limits::DEPTH));
        }
        let (mut nodes, mut weight) = (Vec::new(), 0);
        while let Some(event) = self.parser.next() {
            let (anchor, node) = match event.map_err(|error| format!("the text is not YAML: {error}"))?.0 {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => break,
                Event::Scalar(text, ScalarStyle::Plain, anchor, None) => (anchor, plain(&text)?),
                Event::Scalar(text, _, anchor, None) => (anchor, Py::from(&*text)),
                Event::SequenceStart(anchor, None) => (anchor, Py::list(self.nodes(depth + 1)?)?),
                Event::MappingStart(anchor, None) => {
                    let flat = self.nodes(depth + 1)?;
                    (anchor, Py::dict(flat.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())))?)
                }
                Event::Scalar(..) | Event::SequenceStart(..) | Event::MappingStart(..) => {
                    return Err("a YAML tag is not supported".into());
                }
                Event::Alias(anchor) => (0, self.anchors.get(&anchor).cloned().ok_or("an alias is inside itself")?),
                _ => continue,
            };
            self.anchors.insert(anchor, node.clone());
            weight += node.weight();
            super::value::fits(weight)?;
            nodes.push(node);
        }
        Ok(nodes)
    }
}

/// Whether this text means itself without quotes.
pub fn is_read_as_text(text: &str) -> bool {
    matches!(plain(text), Ok(Py::Text(_)))
}

fn plain(text: &str) -> PyResult {
    static SORTS: LazyLock<RegexSet> = LazyLock::new(|| {
        let sorts = [
            "^[-+]?(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)$",
            r"^([-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?$",
            r"^(<<|=|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)|[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)$",
            r"(?-u)^\d{4}-(\d\d-\d\d|\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?)$",
        ];
        RegexSet::new(sorts).expect("they are valid")
    });
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Py::None,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => match SORTS.matches(text).iter().next() {
            None => text.into(),
            Some(0) => Py::Int(whole_number(&text.replace('_', "")).ok_or("a number is too large")?),
            Some(1) => Py::Float(text.replace('_', "").parse().map_err(|_| "a number cannot be read")?),
            Some(_) => return Err("YAML with `<<`, a date, a fraction of base 60 or infinity is not supported".into()),
        },
    })
}

fn whole_number(text: &str) -> Option<i128> {
    let digits = text.trim_start_matches(['-', '+']);
    let size = match digits.as_bytes() {
        [b'0', b'b', ..] => i128::from_str_radix(&digits[2..], 2).ok()?,
        [b'0', b'x', ..] => i128::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', ..] => i128::from_str_radix(digits, 8).ok()?,
        _ => digits.split(':').try_fold(0, |sum: i128, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?,
    };
    Some(if text.starts_with('-') { -size } else { size })
}
