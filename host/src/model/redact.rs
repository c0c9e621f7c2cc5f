//! Finds known secrets in text that a tool echoed back unmarked.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Json, Problem, Value, walk_json};

pub const REDACTED: &str = "(sensitive)";

/// Shorter text turns up by chance, and hiding it there would show what it is.
const SHORTEST_SECRET: usize = 4;
/// The same for text that only derives from a secret, such as one line of it.
const SHORTEST_PART: usize = 8;
const URL_RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A growing set of secrets. Clones share it.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    spellings: BTreeSet<String>,
    matcher: Option<Arc<AhoCorasick>>,
}

impl Redactor {
    /// Learns a secret as written, line by line, and escaped for JSON, URLs and base64.
    pub fn add(&self, secret: &str) {
        self.learn(secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_PART).map(str::to_owned));
        self.add_whole(secret, SHORTEST_SECRET);
    }

    /// Learns the strings in a value's sensitive parts.
    pub fn add_value(&self, value: &Value) {
        for part in value.sensitive.iter().filter_map(|mark| value.json.pointer(mark)) {
            walk_json(part, "", &mut |_, leaf| {
                leaf.as_str().inspect(|text| self.add_whole(text, SHORTEST_PART));
                true
            });
        }
    }

    fn add_whole(&self, secret: &str, shortest: usize) {
        let secret = secret.trim();
        if secret.len() < shortest {
            return;
        }
        let quoted = Json::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let html_safe = escaped.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
        self.learn([secret.into(), escaped.into(), html_safe, utf8_percent_encode(secret, URL_RESERVED).to_string()]);
        self.learn(base64_spellings(secret.as_bytes()).filter(|spelling| spelling.len() >= SHORTEST_PART));
    }

    fn learn(&self, spellings: impl IntoIterator<Item = String>) {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for spelling in spellings {
            if known.spellings.insert(spelling) {
                known.matcher = None;
            }
        }
    }

    /// Matches every spelling of every secret; none while there are no secrets.
    pub fn matcher(&self) -> Option<Arc<AhoCorasick>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.matcher.is_none() && !known.spellings.is_empty() {
            let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&known.spellings);
            known.matcher = Some(Arc::new(built.expect("secrets are far smaller than the matcher's limits")));
        }
        known.matcher.clone()
    }

    pub fn finds(&self, bytes: &[u8]) -> bool {
        self.matcher().is_some_and(|matcher| matcher.is_match(bytes))
    }

    pub fn scrub_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let Some(matcher) = self.matcher() else { return bytes.to_vec() };
        let mut scrubbed = Vec::with_capacity(bytes.len());
        matcher.replace_all_with_bytes(bytes, &mut scrubbed, |_, _, out| {
            out.extend_from_slice(REDACTED.as_bytes());
            true
        });
        scrubbed
    }

    pub fn scrub(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.scrub_bytes(text.as_bytes())).into_owned()
    }

    pub fn scrub_in_place(&self, text: &mut String) {
        if self.finds(text.as_bytes()) {
            *text = self.scrub(text);
        }
    }

    pub fn scrub_problem(&self, problem: &mut Problem) {
        self.scrub_in_place(&mut problem.message);
        let context = &mut *problem.context;
        context.hint.iter_mut().chain(&mut context.field).for_each(|text| self.scrub_in_place(text));
    }

    /// Marks as sensitive every leaf that holds a secret, and every object with one in a key.
    pub fn taint(&self, mut value: Value) -> Value {
        let Some(matcher) = self.matcher() else { return value };
        walk_json(&value.json, "", &mut |at, part| {
            let tainted = match part {
                Json::String(text) => matcher.is_match(text),
                Json::Number(number) => matcher.is_match(number.as_str()),
                Json::Object(map) => map.keys().any(|key| matcher.is_match(key)),
                _ => false,
            };
            if tainted {
                value.sensitive.insert(at.to_owned());
            }
            !tainted
        });
        value
    }
}

/// Base64 of `secret` alone, and the characters that only it decides at each offset in longer text.
fn base64_spellings(secret: &[u8]) -> impl Iterator<Item = String> {
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD].into_iter().flat_map(move |alphabet| {
        let whole = alphabet.encode(secret);
        let inner = (0..3usize).map(move |offset| {
            let encoded = alphabet.encode([&[0, 0][..offset], secret].concat());
            encoded[(offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3].to_owned()
        });
        inner.chain([whole])
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SECRET: &str = "s3cr\"t & <more>";

    fn redactor() -> Redactor {
        let redactor = Redactor::default();
        redactor.add(SECRET);
        redactor
    }

    #[test]
    fn every_spelling_is_found() {
        let basic = |user: &str| STANDARD_NO_PAD.encode(format!("{user}:{SECRET}@host"));
        for text in
            [json!(SECRET).to_string(), "s3cr%22t%20%26%20%3Cmore%3E".into(), basic("a"), basic("ab"), basic("abc")]
        {
            assert!(redactor().finds(text.as_bytes()), "{text}");
        }
        assert_eq!(redactor().scrub(&format!("é {SECRET}!")), "é (sensitive)!");
    }

    #[test]
    fn an_unmarked_echo_is_marked() {
        let value =
            redactor().taint(json!({"url": format!("db://{SECRET}"), "keys": {SECRET: 1}, "name": "api"}).into());
        assert_eq!(value.sensitive, ["/keys".to_owned(), "/url".to_owned()].into());
    }
}
