//! The parts of a call that planning cannot know, and the parts that must stay hidden.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use crate::broker::environment::scalar_text;
use crate::broker::excerpt;
use crate::model::{
    Argument, Body, Call, Effect, Json, PathSegment, Problem, Redactor, Result, Value, is_marked, sha256,
    spanned_segments,
};

/// Longer bytes are shown by their hash.
const LONGEST_SHOWN: usize = 4096;

/// Pointers into one call. A read has none.
#[derive(Default)]
pub struct Marks {
    /// To be filled from an earlier reply.
    awaited: BTreeSet<String>,
    unknown: BTreeSet<String>,
    sensitive: BTreeSet<String>,
    /// Of the gaps over several segments, where the path holds a shape.
    spans: Vec<Range<usize>>,
}

impl Marks {
    pub fn of(effect: &Effect) -> Self {
        let mut marks = Self::default();
        for gap in &effect.gaps {
            match span(&effect.call, &gap.at) {
                Some(span) => marks.spans.push(span),
                None if gap.source.is_some() => _ = marks.awaited.insert(one_case(&gap.at).into()),
                None => _ = marks.unknown.insert(one_case(&gap.at).into()),
            }
        }
        for at in &effect.sensitive {
            match span(&effect.call, at) {
                Some(span) => marks.sensitive.extend(span.map(|i| format!("/path/{i}"))),
                None => _ = marks.sensitive.insert(one_case(at).into()),
            }
        }
        marks
    }

    /// The marks that remain once the gaps are filled.
    pub fn filled(effect: &Effect) -> Self {
        let Self { mut sensitive, spans, .. } = Self::of(effect);
        // The path may have grown.
        if !spans.is_empty() && below(&sensitive, "/path").next().is_some() {
            sensitive.insert("/path".into());
        }
        Self { sensitive, ..Self::default() }
    }

    pub fn is_open(&self, at: &str) -> bool {
        let at = one_case(at);
        is_marked(&self.awaited, &at) || is_marked(&self.unknown, &at)
    }

    /// What is known of the segment `text` at this position.
    pub fn segment<'a>(&self, position: usize, text: &'a str) -> PathSegment<'a> {
        match () {
            _ if self.is_open(&format!("/path/{position}")) => PathSegment::Any,
            _ if self.spans.iter().any(|span| span.contains(&position)) => PathSegment::of_shape(text),
            _ => PathSegment::Known(text),
        }
    }

    /// `value`, which stands at `at` in the call, with its gaps emptied and its marks set.
    pub fn show(&self, at: &str, mut value: Value) -> Value {
        let at = &*one_case(at);
        for inner in below(&self.awaited, at) {
            value.unknown.retain(|mark| !is_within(mark, inner));
            value.json.pointer_mut(inner).map(Json::take);
        }
        value.unknown.extend(below(&self.unknown, at).map(str::to_owned));
        for mark in &value.unknown {
            value.json.pointer_mut(mark).map(Json::take);
        }
        for inner in below(&self.sensitive, at) {
            // A mark inside a text can only mean the text.
            let is_text = value.json.is_string();
            value.sensitive.insert(if is_text { "" } else { inner }.to_owned());
        }
        value
    }

    /// Short text as it is and other bytes by their hash, but a secret never as a bare hash.
    pub fn show_bytes(&self, at: &str, bytes: &[u8], secrets: &Redactor) -> Value {
        let text = std::str::from_utf8(bytes).ok();
        let value = if below(&self.sensitive, at).next().is_some() || secrets.finds(bytes) {
            Value::secret(text.map_or_else(|| serde_json::json!({"hex": hex::encode(bytes)}), Json::from))
        } else {
            let short = text.filter(|text| text.len() <= LONGEST_SHOWN);
            short.map_or_else(|| serde_json::json!({"sha256": sha256(bytes), "size": bytes.len()}), Json::from).into()
        };
        self.show(at, value)
    }
}

/// The segments that a gap stands for, if it is one over several.
pub fn span(call: &Call, at: &str) -> Option<Range<usize>> {
    match call {
        Call::Http(request) => spanned_segments(at, request.path.len()),
        Call::Process(_) => None,
    }
}

/// A mark on a header holds in whatever case the request spells its name.
pub fn one_case(at: &str) -> Cow<'_, str> {
    if at.starts_with("/headers/") { at.to_ascii_lowercase().into() } else { at.into() }
}

fn is_within(pointer: &str, outer: &str) -> bool {
    pointer.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The marks that touch the part at `at`, as pointers into that part.
fn below<'a>(marks: &'a BTreeSet<String>, at: &'a str) -> impl Iterator<Item = &'a str> {
    marks.iter().filter_map(move |mark| match is_within(at, mark) {
        true => Some(""),
        false => is_within(mark, at).then(|| &mark[at.len()..]),
    })
}

/// Puts `value` at `at`, and changes nothing else. Only a JSON document takes more than a scalar.
pub fn fill(call: &mut Call, at: &str, value: &Json) -> Result<()> {
    place(call, at, value).ok_or_else(|| {
        Problem::failed(format!("the gap `{}` is no part of its call, or cannot hold the value", excerpt(at)))
    })
}

fn place(call: &mut Call, at: &str, value: &Json) -> Option<()> {
    let (part, rest) = step(at)?;
    match (call, part.as_str()) {
        (Call::Http(request), "path") => *request.path.get_mut(index(rest)?)? = scalar_text(value)?,
        (Call::Http(request), "query") => {
            let (name, "") = step(rest)? else { return None };
            let text = scalar_text(value)?;
            if !request.query.iter().any(|(key, _)| *key == name) {
                request.query.push((name.clone(), String::new()));
            }
            request.query.iter_mut().filter(|(key, _)| *key == name).for_each(|(_, old)| old.clone_from(&text));
        }
        (Call::Http(request), "headers") => {
            let (name, "") = step(rest)? else { return None };
            let text = scalar_text(value)?;
            let spelling = request.headers.iter().map(|(key, _)| key).find(|key| key.eq_ignore_ascii_case(&name));
            let name = spelling.cloned().unwrap_or(name);
            request.headers.retain(|(key, _)| !key.eq_ignore_ascii_case(&name));
            request.headers.push((name, text));
        }
        (Call::Http(request), "body") => place_in_body(&mut request.body, rest, value)?,
        (Call::Process(command), "slots") => {
            let (name, rest) = step(rest)?;
            match (&mut command.slots.iter_mut().find(|(slot, _)| *slot == name)?.1, rest) {
                (Argument::Text(text), "") => *text = scalar_text(value)?,
                (Argument::Flag(flag), "") => *flag = scalar_text(value)? == "true",
                (Argument::Texts(texts), "") => {
                    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                    *texts = items.iter().map(scalar_text).collect::<Option<_>>()?;
                }
                (Argument::Texts(texts), _) => *texts.get_mut(index(rest)?)? = scalar_text(value)?,
                (Argument::Input(body), _) => place_in_body(body, rest, value)?,
                _ => return None,
            }
        }
        _ => return None,
    }
    Some(())
}

fn place_in_body(body: &mut Body, at: &str, value: &Json) -> Option<()> {
    match body {
        Body::Bytes(bytes) if at.is_empty() => *bytes = scalar_text(value)?.into_bytes(),
        Body::Json(document) => {
            if let Some(old) = document.json.pointer_mut(at) {
                *old = value.clone();
            } else {
                let (parent, last) = at.split_at(at.rfind('/')?);
                document.json.pointer_mut(parent)?.as_object_mut()?.insert(step(last)?.0, value.clone());
            }
            document.unknown.retain(|mark| !is_within(mark, at));
        }
        _ => return None,
    }
    Some(())
}

/// A pointer's first key, and the rest of it.
fn step(pointer: &str) -> Option<(String, &str)> {
    let pointer = pointer.strip_prefix('/')?;
    let (key, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    let plain = key.replace("~1", "/").replace("~0", "~");
    // With two spellings of one key, a gap could be filled that the review did not show.
    (crate::model::child_pointer("", &plain)[1..] == *key).then_some((plain, rest))
}

fn index(pointer: &str) -> Option<usize> {
    let digits = pointer.strip_prefix('/')?;
    digits.parse().ok().filter(|index: &usize| index.to_string() == digits)
}
