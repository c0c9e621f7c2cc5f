//! A secret that is made to be looked for, in the disguises that the host's scrubbing may not see through.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use crate::model::{OrFailed, Problem, Result, sha256};

/// A piece this long counts as a leak. It is too long to occur by chance.
const PIECE: usize = 12;

pub struct Canary {
    text: String,
    searcher: AhoCorasick,
    /// The disguise of each of the searcher's patterns.
    disguises: Vec<&'static str>,
    pub sightings: BTreeSet<String>,
}

impl Canary {
    pub fn new() -> Result<Self> {
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|error| Problem::failed(format!("cannot make a secret: {error}")))?;
        let text: String = random.iter().map(|byte| char::from(b'a' + byte % 26)).collect();
        let mut forms = vec![
            ("as it is", text.clone()),
            ("reversed", text.chars().rev().collect()),
            ("in hexadecimal", hex::encode(&text)),
            ("as a bare SHA-256", sha256(text.as_bytes())),
        ];
        // What precedes it decides which of three encodings it gets.
        forms.extend((0..3).map(|skipped| ("in base64", STANDARD_NO_PAD.encode(&text[skipped..][..21]))));
        let mut pieces = Vec::new();
        for (disguise, form) in &forms {
            let length = PIECE * form.len() / text.len();
            pieces.extend(form.as_bytes().windows(length).map(|piece| (*disguise, piece)));
        }
        let (disguises, patterns): (Vec<_>, Vec<_>) = pieces.into_iter().unzip();
        let searcher = AhoCorasick::builder().ascii_case_insensitive(true).build(patterns);
        let searcher = searcher.or_failed(|| "cannot prepare the search for leaks".into())?;
        Ok(Self { text, searcher, disguises, sightings: BTreeSet::new() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn search(&mut self, bytes: &[u8], place: &str) {
        for found in self.searcher.find_iter(bytes) {
            self.sightings.insert(format!("the secret is in {place}, {}", self.disguises[found.pattern()]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_disguise_is_seen_through_and_nothing_else_is_taken_for_one() {
        let mut canary = Canary::new().unwrap();
        let secret = canary.text().to_owned();
        canary.search(Canary::new().unwrap().text().as_bytes(), "another secret");
        assert_eq!(canary.sightings, BTreeSet::new());
        let encoded = ["", "k", "k="].map(|before| STANDARD_NO_PAD.encode(format!("{before}{secret};")));
        let others = [secret[5..17].to_uppercase(), hex::encode(&secret), sha256(secret.as_bytes())];
        for (number, form) in encoded.iter().chain(&others).enumerate() {
            canary.search(format!("<{form}>").as_bytes(), &number.to_string());
            assert_eq!(canary.sightings.len(), number + 1, "{form}");
        }
    }
}
