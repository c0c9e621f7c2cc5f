//! YAML 1.1 as Ansible reads it, with the line of each value.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use lectern_sdk::Json;
use libyaml_safer::{EventData as Event, Parser, ScalarStyle};
use regex_lite::Regex;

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

/// The parser is a port of libyaml, which Ansible uses and which takes more than the standard allows.
pub fn parse(file: &str, text: &str) -> Carried<Node> {
    let text = text.trim_start_matches('\u{feff}');
    let text = Some(text.trim_end_matches(' ')).filter(|it| it.ends_with('\n')).unwrap_or(text);
    // The parser panics on a block of text that ends the input without a line break.
    let ended = format!("{text}{}", if text.ends_with(['\n', '\r']) { "" } else { "\n" });
    let mut parser = Parser::new();
    parser.set_input(ended.as_bytes());
    let mut reader = Reader { file: file.into(), text, parser, anchors: HashMap::new(), is_unsafe: false };
    reader.document().map_err(|(line, reason)| format!("{file}:{line}: this is not valid YAML: {reason}"))
}

type Parsed<T> = Result<T, (usize, String)>;

struct Reader<'a> {
    file: Rc<str>,
    text: &'a str,
    parser: Parser<&'a [u8]>,
    anchors: HashMap<String, Node>,
    is_unsafe: bool,
}

impl Reader<'_> {
    fn next(&mut self) -> Parsed<(Event, usize)> {
        let mut event = self.parser.parse().map_err(|error| self.fault(&error))?;
        if let Event::Scalar { value, .. } = &mut event.data
            && event.end_mark.index > self.text.len() as u64
            && value.ends_with('\n')
        {
            // It is the line break that `parse` added.
            value.pop();
        }
        Ok((event.data, event.start_mark.line as usize + 1))
    }

    fn fault(&self, error: &libyaml_safer::Error) -> (usize, String) {
        let line = match error.problem_mark() {
            Some(mark) => (mark.line as usize + 1).min(self.text.lines().count()),
            None => {
                let has_control = |line: &str| line.contains(|c: char| c.is_control() && !c.is_whitespace());
                self.text.lines().position(has_control).unwrap_or(0) + 1
            }
        };
        let context = error.context().zip(error.context_mark()).filter(|(context, _)| context.contains(" a "));
        let context = context.map(|(context, mark)| format!(", {context} that starts on line {}", mark.line + 1));
        (line, format!("{}{}", error.problem(), context.unwrap_or_default()))
    }

    fn document(&mut self) -> Parsed<Node> {
        let mut found = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(found.unwrap_or_else(|| Node::at(&self.file, 1, Json::Null))),
                (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
                (_, line) if found.is_some() => return Err((line, "a file can hold only one document".into())),
                (event, line) => found = Some(self.node(event, line, 0)?),
            }
        }
    }

    fn node(&mut self, event: Event, line: usize, depth: usize) -> Parsed<Node> {
        let (anchor, tag) = match &event {
            _ if depth > DEEPEST => return Err((line, format!("values are nested more than {DEEPEST} deep"))),
            Event::Alias { anchor } => {
                let unknown = || (line, format!("no anchor `&{anchor}` ends before this alias"));
                return self.anchors.get(anchor).cloned().ok_or_else(unknown);
            }
            Event::Scalar { anchor, tag, .. }
            | Event::SequenceStart { anchor, tag, .. }
            | Event::MappingStart { anchor, tag, .. } => (anchor.clone(), tag.clone()),
            _ => return Err((line, "a value is missing".into())),
        };
        let tag = tag.as_deref().map(|tag| tag.trim_start_matches("tag:yaml.org,2002:").trim_start_matches('!'));
        let outer = self.is_unsafe;
        self.is_unsafe |= tag == Some("unsafe");
        let content = match (event, tag) {
            (Event::Scalar { .. }, Some("vault" | "vault-encrypted")) => Content::Encrypted,
            (Event::Scalar { value, style: ScalarStyle::Plain, .. }, None | Some(""))
            | (Event::Scalar { value, .. }, Some("int" | "bool" | "float" | "null")) => Content::Scalar(plain(&value)),
            (Event::Scalar { value, .. }, None | Some("str" | "unsafe")) => Content::Scalar(value.into()),
            (Event::SequenceStart { .. }, None | Some("seq" | "unsafe")) => self.list(depth)?,
            (Event::MappingStart { .. }, None | Some("map" | "unsafe")) => self.map(depth)?,
            (_, tag) => return Err((line, format!("the tag `{}` is not supported here", tag.unwrap_or_default()))),
        };
        let content = match content {
            Content::Scalar(Json::String(text)) if self.is_unsafe => Content::Verbatim(text),
            other => other,
        };
        self.is_unsafe = outer;
        let node = Node { file: self.file.clone(), line, content };
        self.anchors.extend(anchor.map(|anchor| (anchor, node.clone())));
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Parsed<Content> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Content::List(items.into())),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Parsed<Content> {
        let (mut merged, mut own) = (Vec::new(), Vec::new());
        loop {
            let (key, line) = match self.next()? {
                (Event::MappingEnd, _) => break,
                (Event::Scalar { value, anchor: None, .. }, line) => (value, line),
                (event, line) => match self.node(event, line, depth + 1).ok().and_then(|key| key.text()) {
                    Some(key) => (key, line),
                    None => return Err((line, "a key must be text; quote a value that starts with `{{`".into())),
                },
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
