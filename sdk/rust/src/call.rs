//! Building calls and effects, and reading replies.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;

use crate::value::overlaps;
use crate::wit::lectern::lexicon::types::{Argument, Body, Call, Gap, ReplyField};
pub use crate::wit::lectern::lexicon::types::{Command, Effect, Reply, Request};
use crate::{Json, Problem, Result, Value, json, sensitive};

impl Request {
    /// `path` holds whole segments; the host encodes them. An empty last one ends the path in `/`.
    pub fn new(endpoint: &str, method: &str, path: &[&str]) -> Self {
        let path = path.iter().map(|segment| segment.to_string()).collect();
        Self {
            endpoint: endpoint.into(),
            method: method.into(),
            path,
            query: Vec::new(),
            headers: Vec::new(),
            body: Body::Empty,
        }
    }

    pub fn get(endpoint: &str, path: &[&str]) -> Self {
        Self::new(endpoint, "GET", path)
    }

    pub fn query(mut self, name: &str, value: impl Into<String>) -> Self {
        self.query.push((name.into(), value.into()));
        self
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn json(self, body: impl Into<Value>) -> Self {
        Self { body: Body::Json(body.into().into()), ..self }
    }

    pub fn bytes(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Body::Bytes(body.into()), ..self }
    }

    /// Sends an object's fields URL-encoded. Each keeps its own marks, a list repeats its field, and null leaves it out.
    /// Needs [format 2](crate::Lexicon::format).
    pub fn form(self, fields: impl Into<Value>) -> Self {
        self.json(fields).header(":body", "form")
    }

    /// Like [`Request::form`], as `multipart/form-data`. A field may be a [`FilePart`].
    pub fn multipart(self, fields: impl Into<Value>) -> Self {
        self.json(fields).header(":body", "multipart")
    }
}

/// A file in a [multipart](Request::multipart) body.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct FilePart(Json);

impl FilePart {
    /// `text` may be marked.
    pub fn text(filename: &str, media_type: &str, text: impl serde::Serialize) -> Self {
        Self(json!({"filename": filename, "type": media_type, "text": text}))
    }

    /// Plans show the bytes by their hash.
    pub fn bytes(filename: &str, media_type: &str, bytes: &[u8]) -> Self {
        Self(json!({"filename": filename, "type": media_type, "base64": BASE64_STANDARD.encode(bytes)}))
    }

    /// Hides its content, and not its name.
    pub fn sensitive(mut self) -> Self {
        for key in ["text", "base64"] {
            self.0.get_mut(key).into_iter().for_each(|content| *content = sensitive(content.take()));
        }
        self
    }
}

impl Command {
    /// One of the manifest's commands. Each method below fills one slot.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), slots: Vec::new() }
    }

    pub fn text(self, slot: &str, text: impl Into<String>) -> Self {
        self.slot(slot, Argument::Text(text.into()))
    }

    pub fn texts(self, slot: &str, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.slot(slot, Argument::Texts(texts.into_iter().map(Into::into).collect()))
    }

    pub fn flag(self, slot: &str, set: bool) -> Self {
        self.slot(slot, Argument::Flag(set))
    }

    pub fn json(self, slot: &str, input: impl Into<Value>) -> Self {
        self.slot(slot, Argument::Input(Body::Json(input.into().into())))
    }

    pub fn bytes(self, slot: &str, input: impl Into<Vec<u8>>) -> Self {
        self.slot(slot, Argument::Input(Body::Bytes(input.into())))
    }

    /// Has the host stream a project file into an input slot.
    pub fn project_path(self, slot: &str, path: impl Into<String>) -> Self {
        self.slot(slot, Argument::ProjectPath(path.into()))
    }

    fn slot(mut self, slot: &str, argument: Argument) -> Self {
        self.slots.push((slot.into(), argument));
        self
    }
}

impl From<Request> for Call {
    fn from(request: Request) -> Self {
        Self::Http(request)
    }
}

impl From<Command> for Call {
    fn from(command: Command) -> Self {
        Self::Process(command)
    }
}

impl From<Request> for Effect {
    fn from(request: Request) -> Self {
        Self::new(request)
    }
}

impl From<Command> for Effect {
    fn from(command: Command) -> Self {
        Self::new(command)
    }
}

impl Effect {
    pub fn new(call: impl Into<Call>) -> Self {
        Self { call: call.into(), gaps: Vec::new(), sensitive: Vec::new(), accept: Vec::new() }
    }

    /// A read that the host makes among the writes, so that its reply can fill their gaps.
    /// Needs [format 2](crate::Lexicon::format).
    pub fn read(request: Request) -> Self {
        Self::new(request.header(":access", "read"))
    }

    /// Like [`Effect::fill`], from a header of the reply. Needs [format 2](crate::Lexicon::format).
    pub fn fill_from_header(self, at: impl Into<String>, effect: u32, name: &str) -> Self {
        self.fill(at, effect, format!("header:{name}"))
    }

    /// Has the host fill `at` (such as `/path/1`) from a field of an earlier effect's reply.
    ///
    /// In [format 2](crate::Lexicon::format), `at` may also be `/headers/NAME`, several segments such as `/path/1-4`, or
    /// `/url`. The value of those two must have the shape that the path spells with `*`, `*:VERB` and `**`.
    pub fn fill(mut self, at: impl Into<String>, effect: u32, field: impl Into<String>) -> Self {
        self.gaps.push(Gap { at: at.into(), source: Some(ReplyField { effect, field: field.into() }) });
        self
    }

    /// Says that `at` is not known until an upstream has applied.
    pub fn unknown(mut self, at: impl Into<String>) -> Self {
        self.gaps.push(Gap { at: at.into(), source: None });
        self
    }

    /// Keeps `at` (such as `/slots/content` or `/headers/X-Signature`) out of plans and logs.
    pub fn sensitive(mut self, at: impl Into<String>) -> Self {
        self.sensitive.push(at.into());
        self
    }

    /// Counts further statuses as success, such as 404 for a delete.
    pub fn accept(mut self, statuses: &[i32]) -> Self {
        self.accept.extend(statuses);
        self
    }

    pub fn succeeded(&self, reply: &Reply) -> bool {
        self.accept.contains(&reply.status)
            || match self.call {
                Call::Http(_) => (200..300).contains(&reply.status),
                Call::Process(_) => reply.status == 0,
            }
    }

    /// The problem to report for a reply that is not a success.
    pub fn failure(&self, reply: &Reply) -> Problem {
        Problem::failed(match &self.call {
            Call::Http(request) => {
                let is_hidden = |i| self.sensitive.iter().any(|mark| overlaps(mark, &format!("/path/{i}")));
                let segments = request.path.iter().enumerate();
                let path: Vec<_> = segments.map(|(i, text)| if is_hidden(i) { "(sensitive)" } else { text }).collect();
                format!("{} /{} answered {}: {}", request.method, path.join("/"), reply.status, reply.complaint())
            }
            Call::Process(command) => format!("`{}` exited with {}: {}", command.name, reply.status, reply.complaint()),
        })
    }
}

impl Reply {
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            Problem::failed(format!("the reply (status {}) is not the JSON expected: {error}", self.status))
        })
    }

    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// The end of standard error, or else of the body, for an error message.
    pub fn complaint(&self) -> String {
        const LONGEST: usize = 2000;
        let bytes = if self.stderr.trim_ascii().is_empty() { &self.body } else { &self.stderr }.trim_ascii();
        match bytes.len() {
            0 => "(no output)".into(),
            length if length <= LONGEST => String::from_utf8_lossy(bytes).into_owned(),
            length => format!("…{}", String::from_utf8_lossy(&bytes[length - LONGEST..])),
        }
    }
}
