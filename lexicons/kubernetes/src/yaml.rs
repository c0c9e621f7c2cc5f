//! Reads YAML as kubectl does, by the rules of YAML 1.1: `0644` is octal, and `on` is true.
//!
//! No error quotes a value, since the file may hold a Secret.

use std::collections::BTreeMap;

use lectern_sdk::Json;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Number};

const DEEPEST: usize = 90;
/// In bytes, of what aliases repeat.
const MOST_REPEATED: usize = 16 << 20;
/// What a node takes even when it has no text.
const NODE_SIZE: usize = 32;

/// A line, and what is wrong there.
pub type Error = (usize, String);

/// Each document, with the line that it starts on.
pub fn documents(text: &str) -> Result<Vec<(usize, Json)>, Error> {
    let mut reader =
        Reader { parser: Parser::new_from_str(text), anchors: BTreeMap::new(), line: 1, size: 0, repeated: 0 };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => documents.push((reader.line, reader.node(event, 0)?)),
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's node and size.
    anchors: BTreeMap<usize, (Json, usize)>,
    line: usize,
    size: usize,
    repeated: usize,
}

impl<'a> Reader<'a> {
    fn refuse<T>(&self, why: impl Into<String>) -> Result<T, Error> {
        Err((self.line, why.into()))
    }

    fn next(&mut self) -> Result<Event<'a>, Error> {
        match self.parser.next() {
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => Err((error.marker().line(), error.info().into())),
            None => self.refuse("the file ends too early"),
        }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Json, Error> {
        if depth > DEEPEST || self.repeated > MOST_REPEATED {
            return self.refuse(format!("it nests deeper than {DEEPEST} levels, or its aliases repeat over 16 MiB"));
        }
        let before = self.size;
        self.size += NODE_SIZE;
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.size += text.len();
                let is_text = match tag {
                    Some(tag) if !tag.is_yaml_core_schema() || tag.suffix == "binary" => {
                        return self.refuse(format!("the tag `{}` has no meaning here", tag.suffix));
                    }
                    Some(tag) => tag.suffix == "str",
                    None => style != ScalarStyle::Plain,
                };
                (if is_text { text.into() } else { plain(&text) }, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::Alias(anchor) if self.anchors.contains_key(&anchor) => {
                let (node, size) = self.anchors[&anchor].clone();
                (self.size, self.repeated) = (self.size + size, self.repeated + size);
                (node, 0)
            }
            _ => return self.refuse("an alias cannot stand inside its own anchor"),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.size - before));
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize) -> Result<Json, Error> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Json, Error> {
        let (mut entries, mut merged) = (Map::new(), Vec::new());
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                event => match self.node(event, depth)? {
                    Json::String(key) => key,
                    key @ (Json::Number(_) | Json::Bool(_)) => key.to_string(),
                    _ => return self.refuse("a key must be text; if this is a `{{ template }}`, render it first"),
                },
            };
            let (line, event) = (self.line, self.next()?);
            match self.node(event, depth)? {
                Json::Array(several) if key == "<<" => merged.extend(several),
                one if key == "<<" => merged.push(one),
                // Charts often repeat a label, which is harmless while the values agree.
                value if entries.get(&key).is_some_and(|earlier| *earlier != value) => {
                    return Err((line, format!("`{key}` appears twice, with different values")));
                }
                value => _ = entries.insert(key, value),
            }
        }
        for source in merged {
            let Json::Object(source) = source else { return self.refuse("`<<` takes mappings") };
            source.into_iter().for_each(|(key, value)| _ = entries.entry(key).or_insert(value));
        }
        Ok(entries.into())
    }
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
