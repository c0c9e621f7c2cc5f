//! Requests and replies, apart from the wire.

use serde_json::{Value as Json, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// Below `/v1`, as it was sent.
    pub path: String,
    pub query: Vec<(String, String)>,
    /// Null when there was none.
    pub body: Json,
    /// The status of the reply, even if that was then dropped.
    pub status: u16,
    /// The body of the reply.
    pub reply: Json,
}

impl Request {
    pub(crate) fn new(method: &str, target: &str, body: Json) -> Self {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Self { method: method.into(), path: path.into(), query, body, status: 0, reply: Json::Null }
    }

    /// `METHOD /path`.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }

    /// Whether it has this method and path. `*` stands for any method or any one segment.
    pub fn is(&self, method: &str, path: &str) -> bool {
        let fits = |pattern: &str, part: &str| pattern == "*" || pattern == part;
        let (patterns, parts) = (path.split('/'), self.path.split('/'));
        fits(method, &self.method)
            && patterns.clone().count() == parts.clone().count()
            && patterns.zip(parts).all(|(pattern, part)| fits(pattern, part))
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    /// The values of a filter, which may be repeated or joined by commas.
    pub(crate) fn filter(&self, name: &str) -> Vec<&str> {
        self.query.iter().filter(|(key, _)| key == name).flat_map(|(_, values)| values.split(',')).collect()
    }

    pub(crate) fn segments(&self) -> Vec<String> {
        let decode = |segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy().into_owned();
        self.path.split('/').skip(1).map(decode).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    /// Null when there is none.
    pub body: Json,
}

/// A reply, or the refusal that ended the request early.
pub(crate) type Answer<T = Reply> = Result<T, Reply>;

pub(crate) fn reply(status: u16, body: Json) -> Answer {
    Ok(Reply { status, body })
}

pub(crate) fn refusal(status: u16, message: impl Into<String>) -> Reply {
    Reply { status, body: json!({"message": message.into()}) }
}

/// Refuses a body that lacks one of these fields.
pub(crate) fn require(body: &Json, fields: &[&str]) -> Answer<()> {
    match fields.iter().find(|field| body[field].is_null() || body[field] == "") {
        Some(field) => Err(refusal(400, format!("{field} is required"))),
        None => Ok(()),
    }
}
