//! YAML 1.1 as Ansible reads it, with the line of each value.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use lectern_sdk::Json;
use regex_lite::Regex;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput};

use crate::Carried;

const DEEPEST: usize = 48;

#[derive(Clone)]
pub struct Node {
    pub file: Rc<str>,
    pub line: usize,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Scalar(Json),
    /// Text that is marked `!unsafe`, and so is never rendered.
    Verbatim(String),
    Encrypted,
    List(Rc<[Node]>),
    Map(Rc<[(String, Node)]>),
}

impl Node {
    pub fn at(file: &str, line: usize, value: impl Into<Json>) -> Self {
        Self { file: file.into(), line, content: Content::Scalar(value.into()) }
    }

    /// Another value in the same place.
    pub fn with(&self, content: Content) -> Self {
        Self { content, ..self.clone() }
    }

    pub fn with_text(&self, text: &str) -> Self {
        self.with(Content::Scalar(text.into()))
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.content, Content::List(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Json::Null))
    }

    pub fn entries(&self) -> &[(String, Node)] {
        if let Content::Map(entries) = &self.content { entries } else { &[] }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().rev().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// One value counts as a list of it, and null as an empty one.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            Content::Scalar(Json::Null) => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn items_at(&self, key: &str) -> &[Node] {
        self.get(key).map_or(&[], Node::items)
    }

    /// Text, or a number as text.
    pub fn text(&self) -> Option<String> {
        match &self.content {
            Content::Scalar(Json::String(text)) | Content::Verbatim(text) => Some(text.clone()),
            Content::Scalar(Json::Number(number)) => Some(number.to_string()),
            _ => None,
        }
    }
}

pub fn parse(file: &str, text: &str) -> Carried<Node> {
    // Ansible's parser lets a quoted or bracketed value go on at any indentation, where the standard does not.
    let mut lines: Vec<String> = text.split('\n').map(String::from).collect();
    let mut first_fault = None;
    for _ in 0..1000 {
        let text = lines.join("\n");
        let mut reader = Reader {
            file: file.into(),
            parser: Parser::new_from_str(&text),
            anchors: HashMap::new(),
            is_unsafe: false,
        };
        let (line, reason) = match reader.document() {
            Ok(node) => return Ok(node),
            Err(fault) => fault,
        };
        let is_shallow = reason.contains("invalid indentation");
        first_fault = Some((line, reason));
        match lines.get_mut(line.wrapping_sub(1)).filter(|line| is_shallow && line.starts_with([' ', ']', '}'])) {
            Some(line) => line.insert_str(0, "  "),
            None => break,
        }
    }
    let (line, reason) = first_fault.unwrap_or_default();
    Err(format!("{file}:{line}: this is not valid YAML: {reason}"))
}

type Parsed<T> = Result<T, (usize, String)>;

struct Reader<'a> {
    file: Rc<str>,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    is_unsafe: bool,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Parsed<(Event<'a>, usize)> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => Err((error.marker().line(), error.info().into())),
            None => Ok((Event::StreamEnd, 0)),
        }
    }

    fn document(&mut self) -> Parsed<Node> {
        let mut found = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(found.unwrap_or_else(|| Node::at(&self.file, 1, Json::Null))),
                (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing, _) => {}
                (_, line) if found.is_some() => return Err((line, "a file can hold only one document".into())),
                (event, line) => found = Some(self.node(event, line, 0)?),
            }
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Parsed<Node> {
        let (anchor, content) = match event {
            _ if depth > DEEPEST => return Err((line, format!("values are nested more than {DEEPEST} deep"))),
            Event::Alias(anchor) => {
                return self.anchors.get(&anchor).cloned().ok_or((line, "an alias is inside its own anchor".into()));
            }
            Event::Scalar(text, style, anchor, tag) => match tag.as_ref().map(|tag| tag.suffix.as_str()) {
                Some("vault" | "vault-encrypted") => (anchor, Content::Encrypted),
                Some("unsafe") => (anchor, Content::Verbatim(text.into())),
                None if style == ScalarStyle::Plain => (anchor, Content::Scalar(plain(&text))),
                Some("int" | "bool" | "float" | "null") => (anchor, Content::Scalar(plain(&text))),
                None | Some("str") => (anchor, Content::Scalar(text.into())),
                Some(tag) => return Err((line, format!("the tag `{tag}` is not supported"))),
            },
            Event::SequenceStart(anchor, Some(tag)) if tag.suffix == "unsafe" => {
                (anchor, self.verbatim(Event::SequenceStart(0, None), line, depth)?)
            }
            Event::MappingStart(anchor, Some(tag)) if tag.suffix == "unsafe" => {
                (anchor, self.verbatim(Event::MappingStart(0, None), line, depth)?)
            }
            Event::SequenceStart(_, Some(tag)) | Event::MappingStart(_, Some(tag)) => {
                return Err((line, format!("the tag `{}` is not supported on a list or a map", tag.suffix)));
            }
            Event::SequenceStart(anchor, _) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => break (anchor, Content::List(items.into())),
                        (event, line) => items.push(self.node(event, line, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(anchor, _) => (anchor, self.map(depth)?),
            _ => return Err((line, "a value is missing".into())),
        };
        let content = match content {
            Content::Scalar(Json::String(text)) if self.is_unsafe => Content::Verbatim(text),
            other => other,
        };
        let node = Node { file: self.file.clone(), line, content };
        self.anchors.insert(anchor, node.clone());
        Ok(node)
    }

    /// A list or a map whose every text counts as marked `!unsafe`.
    fn verbatim(&mut self, event: Event<'a>, line: usize, depth: usize) -> Parsed<Content> {
        let outer = std::mem::replace(&mut self.is_unsafe, true);
        let node = self.node(event, line, depth);
        self.is_unsafe = outer;
        Ok(node?.content)
    }

    fn map(&mut self, depth: usize) -> Parsed<Content> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar(key, ..), line) => (key.into_owned(), line),
                (_, line) => return Err((line, "a key must be text; quote a value that starts with `{{`".into())),
            };
            let (event, _) = self.next()?;
            let value = Node { line, ..self.node(event, line, depth + 1)? };
            match key.as_str() {
                "<<" => merged.extend(value.items().iter().rev().flat_map(Node::entries).cloned()),
                _ => own.push((key, value)),
            }
        }
        // As in Python, a key keeps its first position and takes its last value.
        let (mut entries, mut positions) = (Vec::<(String, Node)>::new(), HashMap::new());
        for (key, value) in merged.into_iter().chain(own) {
            match *positions.entry(key.clone()).or_insert(entries.len()) {
                known if known < entries.len() => entries[known].1 = value,
                _ => entries.push((key, value)),
            }
        }
        Ok(Content::Map(entries.into()))
    }
}

fn plain(text: &str) -> Json {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Json::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Json> {
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        let whole = "0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*";
        let fraction = r"([0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?";
        Regex::new(&format!("^[-+]?({whole}|{fraction})$")).expect("it is valid")
    });
    let text = NUMBER.is_match(text).then(|| text.replace('_', ""))?;
    if text.contains('.') {
        return text.parse::<f64>().ok().map(Json::from);
    }
    let digits = text.trim_start_matches(['-', '+']);
    let size = match digits.as_bytes() {
        [b'0', b'b', ..] => i128::from_str_radix(&digits[2..], 2).ok()?,
        [b'0', b'x', ..] => i128::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', ..] => i128::from_str_radix(digits, 8).ok()?,
        _ => digits.split(':').try_fold(0, |sum: i128, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?,
    };
    serde_json::Number::from_i128(if text.starts_with('-') { -size } else { size }).map(Json::Number)
}
