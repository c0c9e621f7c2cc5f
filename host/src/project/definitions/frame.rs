//! Where an expression stands: its scope, and the value of `each` there.

use std::sync::Arc;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::model::{Json, Value};
use crate::project::syntax::json::scalar_text;
use crate::project::syntax::node::YamlNode;

/// What would make an address ambiguous.
const ESCAPED_IN_KEYS: &AsciiSet = &CONTROLS.add(b'%').add(b'[').add(b']').add(b'@');

/// Where an expression stands.
#[derive(Clone, Default)]
pub struct EvalFrame {
    pub scope: usize,
    pub each: Option<Arc<Each>>,
}

/// The value of `each`.
pub struct Each {
    /// None in a frame that stands for any instance.
    pub key: Option<String>,
    pub value: Value,
    pub origin: Option<ForEachItem>,
}

/// Where `each.value` comes from, so that it can be computed again once more of it is known.
#[derive(Clone)]
pub struct ForEachItem {
    pub for_each: YamlNode,
    /// Into the value of `for_each`.
    pub pointer: String,
    /// The item's place among the others, from 0.
    pub index: usize,
    /// The expression that gave it its key, if one did.
    pub key: Option<YamlNode>,
    /// What `each.key` is in that expression.
    pub default_key: Value,
}

/// Whether an expression may use `each`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum EachUse {
    Allowed,
    Refused,
}

impl ForEachItem {
    pub fn each(&self, key: Value, value: Value) -> Arc<Each> {
        Each::new(key, value, self.index, Some(self.clone()))
    }

    /// Where the `key` expression stands.
    pub fn key_frame(&self, scope: usize, value: &Value) -> EvalFrame {
        EvalFrame { scope, each: Some(Each::new(self.default_key.clone(), value.clone(), self.index, None)) }
    }
}

impl Each {
    pub fn new(key: Value, value: Value, index: usize, origin: Option<ForEachItem>) -> Arc<Self> {
        let text = scalar_text(&key.json);
        let value = Value::object([("key", key), ("value", value), ("index", Json::from(index).into())]);
        Arc::new(Self { key: text, value, origin })
    }
}

impl std::fmt::Debug for Each {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.value.fmt(f)
    }
}

impl EvalFrame {
    pub fn of(scope: usize) -> Self {
        Self { scope, each: None }
    }

    pub fn key(&self) -> Option<&str> {
        self.each.as_ref()?.key.as_deref()
    }

    pub fn each_use(&self) -> EachUse {
        if self.each.is_some() { EachUse::Allowed } else { EachUse::Refused }
    }

    /// The `for_each` behind an `each` that is not wholly known.
    pub fn unknown_origin(&self) -> Option<&YamlNode> {
        let each = self.each.as_ref().filter(|each| !each.value.is_known())?;
        each.origin.as_ref().map(|origin| &origin.for_each)
    }

    /// `id`, with `[key]` if it is repeated.
    pub fn name(&self, id: &str) -> String {
        let escape = |c: char| match c.is_ascii() {
            true => utf8_percent_encode(c.encode_utf8(&mut [0; 4]), ESCAPED_IN_KEYS).to_string(),
            false => c.to_string(),
        };
        let Some(each) = &self.each else { return id.into() };
        format!("{id}[{}]", each.key.iter().flat_map(|key| key.chars()).map(escape).collect::<String>())
    }
}
