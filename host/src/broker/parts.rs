//! The texts that a lexicon put into a call, each with its address as in a gap.

use std::borrow::Cow;

use crate::model::{Argument, Body, Call, Json, child_pointer, walk_json};

pub(crate) struct CallPart<'a> {
    pub at: String,
    pub text: Cow<'a, str>,
    /// It may become an argument of a process.
    pub is_word: bool,
}

pub(crate) fn parts(call: &Call) -> Vec<CallPart<'_>> {
    let mut parts = Vec::new();
    match call {
        Call::Http(request) => {
            parts.extend(request.path.iter().enumerate().map(|(i, segment)| data(format!("/path/{i}"), segment)));
            for (place, pairs) in [("/query", &request.query), ("/headers", &request.headers)] {
                for (name, value) in pairs {
                    parts.extend([name, value].map(|text| data(child_pointer(place, name), text)));
                }
            }
            add_body(&mut parts, "/body".into(), &request.body);
        }
        Call::Process(command) => {
            for (name, argument) in &command.slots {
                let at = child_pointer("/slots", name);
                match argument {
                    Argument::Text(text) | Argument::ProjectPath(text) => parts.push(word(at, text)),
                    Argument::Texts(texts) => {
                        parts.extend(texts.iter().enumerate().map(|(i, text)| word(format!("{at}/{i}"), text)));
                    }
                    Argument::Input(body) => add_body(&mut parts, at, body),
                    Argument::Flag(_) => {}
                }
            }
        }
    }
    parts
}

fn data(at: String, text: &str) -> CallPart<'_> {
    CallPart { at, text: text.into(), is_word: false }
}

fn word(at: String, text: &str) -> CallPart<'_> {
    CallPart { is_word: true, ..data(at, text) }
}

fn add_body<'a>(parts: &mut Vec<CallPart<'a>>, at: String, body: &'a Body) {
    match body {
        Body::Empty => {}
        Body::Bytes(bytes) => parts.push(CallPart { at, text: String::from_utf8_lossy(bytes), is_word: false }),
        Body::Json(document) => walk_json(&document.json, &at, &mut |at, part| {
            match part {
                Json::String(text) => parts.push(data(at.into(), text)),
                Json::Object(map) => parts.extend(map.keys().map(|key| data(at.into(), key))),
                _ => {}
            }
            true
        }),
    }
}
