//! Compares a value that may have unknown parts with a later one.

use crate::model::{Json, Key, Value, child_pointer, is_keyed_digest};

/// The first place where `fresh` departs from the known parts of `approved`.
pub(crate) fn first_difference(approved: &Value, fresh: &Value, key: &Key) -> Option<String> {
    Comparison { approved, fresh, key }.at("", Some(&approved.json), Some(&fresh.json))
}

struct Comparison<'a> {
    approved: &'a Value,
    fresh: &'a Value,
    key: &'a Key,
}

impl Comparison<'_> {
    fn at(&self, at: &str, approved: Option<&Json>, fresh: Option<&Json>) -> Option<String> {
        if self.approved.unknown.contains(at) {
            return None;
        }
        let (Some(approved), Some(fresh), false) = (approved, fresh, self.fresh.unknown.contains(at)) else {
            return Some(at.into());
        };
        // A secret learnt between the two plans leaves only one side digested.
        let is_digest_of = |digest: &Json, plain: &Json| digest.as_str() == Some(&self.key.digest_json(plain));
        match (approved, fresh) {
            (Json::Object(approved), Json::Object(fresh)) => {
                let mut names = approved.keys().chain(fresh.keys().filter(|name| !approved.contains_key(*name)));
                names.find_map(|name| self.at(&child_pointer(at, name), approved.get(name), fresh.get(name)))
            }
            (Json::Array(approved), Json::Array(fresh)) => (0..approved.len().max(fresh.len()))
                .find_map(|i| self.at(&format!("{at}/{i}"), approved.get(i), fresh.get(i))),
            _ => {
                let is_same = match (self.approved.sensitive.contains(at), self.fresh.sensitive.contains(at)) {
                    (true, false) => is_digest_of(approved, fresh),
                    (false, true) => is_digest_of(fresh, approved),
                    _ => false,
                };
                // A digest is not the text that spells it.
                let is_digested =
                    |value: &Value| value.sensitive.contains(at) && approved.as_str().is_some_and(is_keyed_digest);
                let is_equal = approved == fresh && is_digested(self.approved) == is_digested(self.fresh);
                (!is_same && !is_equal).then(|| at.into())
            }
        }
    }
}
