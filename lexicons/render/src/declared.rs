//! A declaration, read part by part so that each part keeps its unknown and sensitive marks.

use lectern_sdk::{Json, Subject, Value, sensitive, unknown};

use crate::draft::Id;

#[derive(Clone)]
pub struct Declared(Value);

/// The pointer to a key of a map field.
pub fn pointer(field: &str, key: &str) -> String {
    format!("/{field}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// Numbers and booleans stand for their text.
pub fn scalar_text(json: &Json) -> String {
    json.as_str().map_or_else(|| json.to_string(), str::to_owned)
}

/// What stands for a live secret in a plan: it moves with the secret, which itself stays in the sandbox.
pub fn concealed(subject: &Subject, secret: &Json) -> Json {
    sensitive(subject.keyed_digest(scalar_text(secret)))
}

impl Declared {
    pub fn of(subject: &Subject) -> Self {
        Self(subject.desired().clone())
    }

    /// Null when it is unset or unknown.
    pub fn get(&self, field: &str) -> &Json {
        &self.0.json[field]
    }

    pub fn text(&self, field: &str) -> Option<&str> {
        self.get(field).as_str()
    }

    pub fn is_true(&self, field: &str) -> bool {
        *self.get(field) == true
    }

    /// Whether it is set, if only to something unknown.
    pub fn has(&self, field: &str) -> bool {
        !self.get(field).is_null() || self.has_unknown(field)
    }

    pub fn has_unknown(&self, field: &str) -> bool {
        self.0.has_unknown(&format!("/{field}"))
    }

    pub fn has_sensitive(&self, field: &str) -> bool {
        self.0.has_sensitive(&format!("/{field}"))
    }

    pub fn id(&self, field: &str) -> Option<Id> {
        self.has(field).then(|| Id::from(self.get(field)))
    }

    pub fn set(&mut self, pointer: &str, value: Json) {
        set(&mut self.0.json, pointer, value);
        self.0.unknown.retain(|mark| below(mark, pointer).is_none());
    }

    /// The part at `pointer`, with its markers in place.
    pub fn marked(&self, pointer: &str) -> Json {
        let within = |marks: &[String]| -> Vec<String> {
            match marks.iter().any(|mark| below(pointer, mark).is_some()) {
                true => vec![String::new()],
                false => marks.iter().filter_map(|mark| below(mark, pointer)).map(str::to_owned).collect(),
            }
        };
        let json = self.0.json.pointer(pointer).cloned().unwrap_or_default();
        Value { json, unknown: within(&self.0.unknown), sensitive: within(&self.0.sensitive) }.marked()
    }

    /// Something computed from the part at `pointer`: unknown or sensitive as a whole if any of that is.
    pub fn derive(&self, pointer: &str, compute: impl FnOnce(&Json) -> Json) -> Json {
        let part = self.0.json.pointer(pointer).unwrap_or(&Json::Null);
        let computed = if self.0.has_unknown(pointer) { unknown() } else { compute(part) };
        if self.0.has_sensitive(pointer) { sensitive(computed) } else { computed }
    }
}

/// The rest of `inner`, if it lies at or under `outer`.
pub fn below<'a>(inner: &'a str, outer: &str) -> Option<&'a str> {
    inner.strip_prefix(outer).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Sets a part of a document, making the objects above it.
pub fn set(document: &mut Json, pointer: &str, value: Json) {
    let mut part = document;
    for key in pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")) {
        let next = match part {
            Json::Array(list) => key.parse().ok().and_then(|position: usize| list.get_mut(position)),
            Json::Object(_) | Json::Null => Some(&mut part[key]),
            _ => None,
        };
        let Some(next) = next else { return };
        part = next;
    }
    *part = value;
}
