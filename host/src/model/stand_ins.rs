//! Finds the keyed digests that a lexicon was given in place of values, so that none is used as the value.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::{DIGEST_PREFIX, Json, walk_json};

/// Every spelling of a digest is a run of at least this many letters and digits.
const SHORTEST_RUN: usize = 64;
/// So much of a spelling is not met by chance.
const START: usize = 16;

#[derive(Default)]
pub(crate) struct StandIns {
    starts: HashSet<[u8; START]>,
}

impl StandIns {
    /// Learns a digest's digits, which no escaping changes, and their base64 at each offset.
    pub fn add(&mut self, digest: &str) {
        let digits = digest.strip_prefix(DIGEST_PREFIX).unwrap_or(digest);
        let encoded = (0..3).filter_map(|offset| digits.get(offset..offset + 60)).map(|it| STANDARD_NO_PAD.encode(it));
        let spellings = encoded.chain([digits.to_owned()]);
        self.starts.extend(spellings.filter_map(|spelling| spelling.as_bytes().first_chunk().copied()));
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub fn are_in(&self, text: impl AsRef<[u8]>) -> bool {
        let runs = text.as_ref().split(|byte| !byte.is_ascii_alphanumeric()).filter(|run| run.len() >= SHORTEST_RUN);
        !self.is_empty() && runs.flat_map(|run| run.windows(START)).any(|window| self.starts.contains(window))
    }

    /// The pointers to the strings that hold one, and to the objects with one in a key.
    pub fn places_in(&self, json: &Json) -> Vec<String> {
        let mut places = Vec::new();
        walk_json(json, "", &mut |at, part| {
            let holds = match part {
                Json::String(text) => self.are_in(text),
                Json::Object(map) => map.keys().any(|key| self.are_in(key)),
                _ => false,
            };
            places.extend(holds.then(|| at.to_owned()));
            !holds
        });
        places
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Key;

    #[test]
    fn a_digest_is_found_inside_text_and_base64() {
        let (mut stand_ins, key) = (StandIns::default(), Key::new(b"key"));
        let digest = key.digest(b"token");
        stand_ins.add(&digest);
        assert!(stand_ins.are_in(format!("https://{}@host", digest.replace(':', "%3A"))));
        for user in ["a", "ab", "abc"] {
            assert!(stand_ins.are_in(STANDARD_NO_PAD.encode(format!("{user}:{digest}"))));
        }
        assert!(!stand_ins.are_in(key.digest(b"another")));
    }
}
