//! Digests over an unambiguous encoding of JSON, plain and keyed.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use super::Json;

pub(crate) const DIGEST_PREFIX: &str = "hmac:";

/// SHA-256 of a document in hex. `domain` names the document's kind and encoding version.
pub fn digest_json(domain: &str, json: &Json) -> String {
    let mut hasher = Sha256::new();
    let mut write = |bytes: &[u8]| hasher.update(bytes);
    encode_text(b'd', domain, &mut write);
    encode(json, &mut write);
    hex::encode(hasher.finalize())
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Whether a text has the form of what [`Key::digest`] gives.
pub(crate) fn is_keyed_digest(text: &str) -> bool {
    let digits = text.strip_prefix(DIGEST_PREFIX);
    digits.is_some_and(|digits| digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// Type marks, length prefixes and sorted keys: no two documents share an encoding.
fn encode(json: &Json, write: &mut impl FnMut(&[u8])) {
    match json {
        Json::Null => write(b"0"),
        Json::Bool(flag) => write(if *flag { b"t" } else { b"f" }),
        Json::Number(number) => encode_text(b'n', number.as_str(), write),
        Json::String(text) => encode_text(b's', text, write),
        Json::Array(list) => {
            encode_length(b'a', list.len(), write);
            list.iter().for_each(|item| encode(item, write));
        }
        Json::Object(map) => {
            encode_length(b'o', map.len(), write);
            let mut fields: Vec<_> = map.iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            for (key, field) in fields {
                encode_text(b'k', key, write);
                encode(field, write);
            }
        }
    }
}

fn encode_text(mark: u8, text: &str, write: &mut impl FnMut(&[u8])) {
    encode_length(mark, text.len(), write);
    write(text.as_bytes());
}

fn encode_length(mark: u8, length: usize, write: &mut impl FnMut(&[u8])) {
    write(&[mark]);
    write(&(length as u64).to_be_bytes());
}

/// The key under which secrets enter plans and state, so that nobody can test guesses against them.
#[derive(Clone)]
pub struct Key(Arc<Hmac<Sha256>>);

impl Key {
    pub fn new(material: &[u8]) -> Self {
        Self(Arc::new(Hmac::new_from_slice(material).expect("HMAC takes a key of any length")))
    }

    /// Equals [`Key::digest_json`] of a string with these bytes.
    pub fn digest(&self, bytes: &[u8]) -> String {
        self.tag(|mac| {
            encode_length(b's', bytes.len(), &mut |part| mac.update(part));
            mac.update(bytes);
        })
    }

    pub fn digest_json(&self, json: &Json) -> String {
        self.tag(|mac| encode(json, &mut |part| mac.update(part)))
    }

    /// Tells keys apart without revealing them.
    pub fn id(&self) -> String {
        self.tag(|mac| mac.update(b"key id"))[DIGEST_PREFIX.len()..][..16].to_owned()
    }

    fn tag(&self, feed: impl FnOnce(&mut Hmac<Sha256>)) -> String {
        let mut mac = (*self.0).clone();
        feed(&mut mac);
        format!("{DIGEST_PREFIX}{}", hex::encode(mac.finalize().into_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lookalike_documents_differ() {
        let documents =
            [json!(["ab", "c"]), json!(["a", "bc"]), json!([["ab"], "c"]), json!({"ab": "c"}), json!("1"), json!(1)];
        let digests: std::collections::BTreeSet<_> = documents.iter().map(|d| digest_json("test", d)).collect();
        assert_eq!(digests.len(), documents.len());
    }

    #[test]
    fn a_lexicon_can_reproduce_a_sealed_string() {
        let key = Key::new(b"key");
        assert_eq!(key.digest(b"token"), key.digest_json(&json!("token")));
    }
}
