//! Reads YAML with every scalar as its text, so that `3.20` and `off` stay what was written.

use std::collections::BTreeMap;

use lectern_sdk::Json;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::Map;

const DEEPEST: usize = 64;
/// In bytes of text, aliases expanded.
const LARGEST: usize = 8 << 20;

/// A line, and what is wrong there.
pub type Error = (usize, String);

pub fn parse(text: &str) -> Result<Json, Error> {
    let parser = Parser::new_from_str(text.trim_start_matches('\u{feff}'));
    let mut reader = Reader { parser, anchors: BTreeMap::new(), line: 1, size: 0 };
    let mut document = Json::Null;
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(document),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => match reader.node(event, 0)? {
                Json::Null => {}
                node if document.is_null() => document = node,
                _ => return reader.refuse("a Blueprint is one YAML document, and this is a second"),
            },
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchor's node and size.
    anchors: BTreeMap<usize, (Json, usize)>,
    line: usize,
    size: usize,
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
        if depth > DEEPEST || self.size > LARGEST {
            return self.refuse(format!("the file nests deeper than {DEEPEST} levels or expands beyond 8 MB"));
        }
        let before = self.size;
        // A node takes memory even when it has no text.
        self.size += 32;
        let (node, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                self.size += text.len();
                let is_null = style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (if is_null { Json::Null } else { text.into() }, anchor)
            }
            Event::SequenceStart(anchor, _) => (self.sequence(depth + 1)?, anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth + 1)?, anchor),
            Event::Alias(anchor) if self.anchors.contains_key(&anchor) => {
                let (node, size) = self.anchors[&anchor].clone();
                self.size += size;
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
        let mut entries = Map::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                event => self.node(event, depth)?,
            };
            let Json::String(key) = key else { return self.refuse("a key must be text") };
            if entries.contains_key(&key) {
                return self.refuse(format!("`{key}` appears twice"));
            }
            let event = self.next()?;
            entries.insert(key, self.node(event, depth)?);
        }
        let merged = match entries.remove("<<") {
            Some(Json::Array(several)) => several,
            one => one.into_iter().collect(),
        };
        for source in merged {
            let Json::Object(source) = source else { return self.refuse("`<<` takes mappings") };
            source.into_iter().for_each(|(key, value)| _ = entries.entry(key).or_insert(value));
        }
        Ok(entries.into())
    }
}
