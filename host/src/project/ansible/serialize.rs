//! JSON as Python writes it, and YAML as PyYAML does.

use std::collections::HashSet;
use std::rc::Rc;

use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};

use super::collections::sorted_pairs;
use super::deserialize::is_read_as_text;
use super::value::{Collection, Py, PyArguments, PyResult, Shape, fits, flag_or, given};
use crate::model::Json;

pub const FILTERS: &str = "from_json to_json to_nice_json to_nice_yaml to_yaml tojson";

pub fn filter(name: &str, value: &Py, arguments: &PyArguments) -> PyResult {
    let is_nice = name.contains("nice");
    if name == "from_json" {
        arguments.bind([])?;
        return Py::from_json(&serde_json::from_str(value.text()?).map_err(|error| error.to_string())?, false);
    }
    if name.ends_with("yaml") {
        return yaml(value, is_nice, arguments);
    }
    let [indent, sort_keys, ascii] = arguments.bind(["indent", "sort_keys", "ensure_ascii"])?;
    let dump = JsonDump {
        indent: given(indent).map(Py::count).transpose()?.or((is_nice && indent.is_none()).then_some(4)),
        sort_keys: flag_or(sort_keys, name != "to_json")?,
        ascii: flag_or(ascii, true)?,
    };
    let mut text = String::new();
    dump.write(value, 0, &mut text)?;
    for c in ['<', '>', '&', '\''].into_iter().filter(|_| name == "tojson") {
        text = text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    Ok(text.into())
}

fn entries(value: &Py, sort_keys: bool) -> PyResult<Vec<(Option<Py>, Py)>> {
    Ok(match value.shape() {
        Some(Shape::Dict) => {
            let pairs = if sort_keys { sorted_pairs(value)? } else { value.pairs()? };
            pairs.into_iter().map(|(key, part)| (Some(key), part)).collect()
        }
        Some(Shape::List | Shape::Tuple) => value.items()?.into_iter().map(|item| (None, item)).collect(),
        _ => return Err("add `| list` to write a range or a map's items".into()),
    })
}

struct JsonDump {
    indent: Option<usize>,
    sort_keys: bool,
    ascii: bool,
}

impl JsonDump {
    fn write(&self, value: &Py, depth: usize, text: &mut String) -> PyResult<()> {
        match value {
            Py::Collection(all) => {
                text.push(if value.is_dict() { '{' } else { '[' });
                for (position, (key, part)) in entries(value, self.sort_keys)?.iter().enumerate() {
                    if position > 0 {
                        text.push_str(if self.indent.is_some() { "," } else { ", " });
                    }
                    self.break_line(depth + 1, text)?;
                    if let Some(key) = key {
                        let name = if let Py::Int(_) = key { key.repr()?.into() } else { key.text()?.into() };
                        self.write(&name, depth, text)?;
                        text.push_str(": ");
                    }
                    self.write(part, depth + 1, text)?;
                }
                if all.size() > 0 {
                    self.break_line(depth, text)?;
                }
                text.push(if value.is_dict() { '}' } else { ']' });
            }
            Py::Text(plain) => {
                for c in Json::from(&**plain).to_string().chars() {
                    match self.ascii && c > '~' {
                        true => text.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
                        false => text.push(c),
                    }
                }
            }
            Py::None => text.push_str("null"),
            _ => text.push_str(&value.repr()?.to_lowercase()),
        }
        fits(text.len())
    }

    fn break_line(&self, depth: usize, text: &mut String) -> PyResult<()> {
        if let Some(indent) = self.indent {
            fits(indent * depth)?;
            text.extend(["\n", &" ".repeat(indent * depth)]);
        }
        Ok(())
    }
}

/// Ansible writes YAML with libyaml, of which the emitter here is a port.
fn yaml(value: &Py, is_nice: bool, arguments: &PyArguments) -> PyResult {
    let [indent, width, sort_keys, flow, has_start] =
        arguments.bind(["indent", "width", "sort_keys", "default_flow_style", "explicit_start"])?;
    let number =
        |argument, default| given(argument).map_or(Ok(default), Py::int).map(|it| it.clamp(-1, 1 << 30) as i32);
    let (mut bytes, mut emitter) = (Vec::new(), Emitter::new());
    emitter.set_output_string(&mut bytes);
    emitter.set_unicode(true);
    emitter.set_indent(number(indent, if is_nice { 4 } else { 2 })?);
    emitter.set_width(number(width, 80)?);
    let mut dump = YamlDump {
        emitter,
        sort_keys: flag_or(sort_keys, true)?,
        flow: given(flow).map(Py::is_true).transpose()?.or((is_nice && flow.is_none()).then_some(false)),
        seen: HashSet::new(),
        most_bytes: 0,
    };
    dump.emit(Event::stream_start(Encoding::Utf8))?;
    dump.emit(Event::document_start(None, &[], !flag_or(has_start, false)?))?;
    dump.node(value, 1)?;
    dump.emit(Event::document_end(true))?;
    dump.emit(Event::stream_end())?;
    drop(dump);
    Ok(String::from_utf8(bytes).map_err(|error| error.to_string())?.into())
}

struct YamlDump<'a> {
    emitter: Emitter<'a>,
    sort_keys: bool,
    /// Whether collections are written in brackets. Unless it is set, those that hold only scalars are.
    flow: Option<bool>,
    seen: HashSet<*const Collection>,
    /// A bound on the size of what has been written.
    most_bytes: usize,
}

impl YamlDump<'_> {
    fn emit(&mut self, event: Event) -> PyResult<()> {
        self.emitter.emit(event).map_err(|error| error.to_string())
    }

    fn node(&mut self, value: &Py, depth: usize) -> PyResult<()> {
        let text = match value {
            Py::Collection(all) if !self.seen.insert(Rc::as_ptr(all)) => {
                return Err("YAML with the same list or map twice is not supported".into());
            }
            Py::Collection(_) => return self.collection(value, depth),
            Py::None => "null".into(),
            // Only the port writes these as they are.
            Py::Text(text) if text.contains(|c| c > '\u{ffff}') => {
                return Err("YAML with an emoji or the like is not supported".into());
            }
            Py::Text(text) => text.to_string(),
            Py::Float(_) if !value.repr()?.contains('.') => value.repr()?.replace('e', ".0e"),
            _ => value.repr()?.to_lowercase(),
        };
        // Any space may become a new line, with up to nine spaces for each level.
        self.most_bytes += text.len() + 9 * depth * text.split(char::is_whitespace).count();
        fits(self.most_bytes)?;
        let may_be_plain = value.text().is_err() || is_read_as_text(&text);
        self.emit(Event::scalar(None, None, &text, may_be_plain, true, ScalarStyle::Any))
    }

    fn collection(&mut self, value: &Py, depth: usize) -> PyResult<()> {
        let entries = entries(value, self.sort_keys)?;
        self.most_bytes += 9 * depth;
        fits(self.most_bytes)?;
        let is_flow = self.flow.unwrap_or_else(|| entries.iter().all(|(_, part)| part.shape().is_none()));
        self.emit(match (value.is_dict(), is_flow) {
            (true, true) => Event::mapping_start(None, None, true, MappingStyle::Flow),
            (true, false) => Event::mapping_start(None, None, true, MappingStyle::Block),
            (false, true) => Event::sequence_start(None, None, true, SequenceStyle::Flow),
            (false, false) => Event::sequence_start(None, None, true, SequenceStyle::Block),
        })?;
        for (key, part) in &entries {
            key.iter().chain([part]).try_for_each(|it| self.node(it, depth + 1))?;
        }
        self.emit(if value.is_dict() { Event::mapping_end() } else { Event::sequence_end() })
    }
}
