//! Reads other tools' YAML as JSON, for the lexicons of this workspace.
//!
//! No error quotes a value, since the file may hold a secret.

use std::collections::BTreeMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Value as Json};

const DEEPEST: usize = 90;
/// In bytes, of what aliases repeat.
const MOST_REPEATED: usize = 16 << 20;
/// What a node takes even when it has no text.
const NODE_SIZE: usize = 32;

/// A line, and what is wrong there.
pub type Error = (usize, String);

/// Where one tool's YAML differs from another's.
pub struct Dialect {
    /// What a scalar without quotes means.
    pub plain: fn(&str) -> Json,
    /// Whether a key may appear again with the same value.
    pub repeats_keys: bool,
    /// Otherwise a tag such as `!!str` is passed over.
    pub heeds_tags: bool,
}

/// Each document, with the line that it starts on.
pub fn documents(text: &str, dialect: &Dialect) -> Result<Vec<(usize, Json)>, Error> {
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut reader = Reader { parser, dialect, anchors: BTreeMap::new(), line: 1, size: 0, repeated: 0 };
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
    dialect: &'a Dialect,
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
                let is_text = match tag.filter(|_| self.dialect.heeds_tags) {
                    Some(tag) if !tag.is_yaml_core_schema() || tag.suffix == "binary" => {
                        return self.refuse(format!("the tag `{}` has no meaning here", tag.suffix));
                    }
                    Some(tag) => tag.suffix == "str",
                    None => style != ScalarStyle::Plain,
                };
                (if is_text { text.into() } else { (self.dialect.plain)(&text) }, anchor)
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
                _ if !self.dialect.repeats_keys && entries.contains_key(&key) => {
                    return Err((line, format!("`{key}` appears twice")));
                }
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
