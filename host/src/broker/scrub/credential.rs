//! A secret that the host attaches to calls, with a name for messages.

use crate::model::{Problem, Value, is_common_word, leaf_text, spellings_of_secret, stands_alone, walk_json};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BoundCredential {
    /// The variable or the field that sets it.
    name: String,
    text: String,
}

impl BoundCredential {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), text: text.trim().into() }
    }

    /// The sensitive texts and numbers in the field called `name`.
    pub fn all_in(value: &Value, name: &str) -> Vec<Self> {
        let mut found = Vec::new();
        for (mark, part) in value.sensitive.iter().filter_map(|mark| Some((mark, value.json.pointer(mark)?))) {
            walk_json(part, mark, &mut |at, leaf| {
                found.extend(leaf_text(leaf).map(|text| Self::new(&format!("{name}{}", at.replace('/', ".")), text)));
                true
            });
        }
        found
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn is_common_word(&self) -> bool {
        is_common_word(&self.text)
    }

    pub(super) fn is_spelled(&self, text: &str) -> bool {
        self.text == text || spellings_of_secret(&self.text).iter().any(|(spelling, _)| spelling == text)
    }

    /// Whether `text` holds all of it, and a common word not just inside a longer one.
    pub(super) fn is_in(&self, text: &str) -> bool {
        let counts = |(at, _)| !self.is_common_word() || stands_alone(text.as_bytes(), &(at..at + self.text.len()));
        !self.text.is_empty() && text.match_indices(&self.text).any(counts)
    }

    /// Why the resource cannot go on. `what` continues the sentence.
    pub(super) fn problem(&self, what: &str) -> Problem {
        let name = &self.name;
        if self.is_common_word() {
            Problem::failed(format!("the credential in `{name}` is a common word or number, and {what}"))
                .hint(format!("choose a longer, random credential, or unset `{name}` if it is not needed"))
        } else {
            Problem::failed(format!("the credential in `{name}` {what}")).hint(format!(
                "unset `{name}` if it is not needed or no secret; if the lexicon may see it, \
                 also give it in one of the resource's fields"
            ))
        }
    }
}
