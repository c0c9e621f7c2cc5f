//! Decides what becomes of a credential, by where in a reply it stands.
//!
//! A placeholder replaces it only in text. Anywhere else it would change what a read observed, so the reply is
//! withheld. A report is never withheld, since that would hide what happened.

use std::sync::{Arc, Mutex, OnceLock};

use super::exposure::ReplyUse;
use super::known::CredentialSet;
use super::{BoundCredential, Exposure};
use crate::broker::{ResourceSession, lock};
use crate::model::{Finder, Mode, Problem, REDACTED, Redactor, Result, Sighting, Spelling};

/// The default hides nothing.
#[derive(Clone, Default)]
pub struct Filter {
    pub(super) finder: Option<Arc<Finder>>,
    purpose: ReplyUse,
    reader: Option<Arc<Reader>>,
}

/// The lexicon that a reply is for.
struct Reader {
    credentials: Vec<BoundCredential>,
    /// The last spelling found, and its place in `credentials`. Looking one up encodes them all.
    last: Mutex<Option<(String, usize)>>,
    exposure: Arc<Exposure>,
    withheld: Arc<OnceLock<Problem>>,
}

impl Reader {
    fn credential(&self, found: &Sighting) -> &BoundCredential {
        let mut last = lock(&self.last);
        last.take_if(|(text, _)| text != found.text);
        let (_, position) = last.get_or_insert_with(|| {
            let position = self.credentials.iter().position(|credential| credential.is_spelled(found.text));
            (found.text.into(), position.expect("the finder knows only these credentials"))
        });
        &self.credentials[*position]
    }
}

impl Filter {
    /// For output that goes to the user.
    pub fn of(secrets: &Redactor) -> Self {
        Self { finder: secrets.finder(), ..Self::default() }
    }

    /// For reports to the session's lexicon.
    pub fn for_lexicon(session: &ResourceSession, further: &[BoundCredential]) -> Self {
        let (known, exposure) = (session.grant.credentials.current(), session.exposure());
        let all = known.all.iter().chain(further);
        let credentials: Vec<_> = all.filter(|credential| !exposure.holds(credential)).cloned().collect();
        let set = if credentials == known.all { known } else { CredentialSet::new(credentials.clone()).into() };
        let finder = set.redactor.finder();
        let reader = Reader { credentials, last: Mutex::default(), exposure, withheld: session.withheld_reply.clone() };
        Self { finder, purpose: ReplyUse::Report, reader: Some(reader.into()) }
    }

    /// For the body or standard output of a call.
    pub fn for_reply(&self, mode: Mode) -> Self {
        Self { purpose: if mode == Mode::Read { ReplyUse::Observation } else { ReplyUse::Report }, ..self.clone() }
    }

    /// Fails once the reply is withheld.
    pub(super) fn check(&self) -> Result<()> {
        self.observer().and_then(|reader| reader.withheld.get()).cloned().map_or(Ok(()), Err)
    }

    fn observer(&self) -> Option<&Reader> {
        self.reader.as_deref().filter(|_| self.purpose == ReplyUse::Observation)
    }

    /// Fails the resource if this is an observation.
    pub(super) fn withhold(&self, found: &Sighting, place: &str) {
        if let Some(reader) = self.observer() {
            let what = format!("is in a reply {place}, where it cannot be hidden without changing the data");
            reader.withheld.get_or_init(|| reader.credential(found).problem(&what));
        }
    }

    fn note(&self, found: &Sighting) {
        if let Some(reader) = &self.reader {
            reader.exposure.note_replaced(reader.credential(found), self.purpose);
        }
    }

    /// None if nothing was found.
    pub(super) fn replace(&self, bytes: &[u8], found: &[Sighting]) -> Option<Vec<u8>> {
        found.first()?;
        let (mut scrubbed, mut done) = (Vec::with_capacity(bytes.len()), 0);
        for found in found {
            self.note(found);
            scrubbed.extend_from_slice(&bytes[done..found.range.start]);
            scrubbed.extend_from_slice(REDACTED.as_bytes());
            done = found.range.end;
        }
        scrubbed.extend_from_slice(&bytes[done..]);
        Some(scrubbed)
    }

    fn replace_in_text(&self, text: &str, found: &[Sighting]) -> Option<String> {
        self.replace(text.as_bytes(), found).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A JSON key or a header's name. A common word there belongs to the format. Here and below, none means unchanged.
    pub fn key(&self, key: &str) -> Option<String> {
        let found = self.finder.as_ref()?.distinct(key.as_bytes());
        self.withhold(found.first()?, "as part of a key");
        self.replace_in_text(key, &found)
    }

    /// A JSON string or a header's value.
    pub fn value(&self, text: &str) -> Option<String> {
        let finder = self.finder.as_ref()?;
        let found = finder.all(text.as_bytes());
        let unwrapped =
            if text.contains('\n') { finder.distinct(text.replace(['\r', '\n'], "").as_bytes()) } else { Vec::new() };
        // With a hole in it, the rest could still be decoded, to other bytes.
        if let Some(encoded) = found.iter().chain(&unwrapped).find(|found| found.spelling == Spelling::Base64) {
            self.note(encoded);
            return Some(REDACTED.into());
        }
        // It may be a name or a state that the lexicon looks for.
        if let Some(word) = found.iter().find(|found| found.spelling == Spelling::Word && found.text == text) {
            self.withhold(word, "as a whole value");
        }
        self.replace_in_text(text, &found)
    }

    /// A JSON number. Its replacement is a string.
    pub(super) fn number(&self, digits: &[u8]) -> Option<String> {
        let found = self.finder.as_ref()?.all(digits);
        let found = found.iter().find(|found| found.spelling != Spelling::Word || found.range.len() == digits.len())?;
        self.withhold(found, "as a number");
        self.note(found);
        Some(REDACTED.into())
    }

    /// A line in a format that the host does not know.
    pub(super) fn line(&self, line: &[u8]) -> Option<Vec<u8>> {
        let found = self.finder.as_ref()?.all(line);
        let is_binary = !found.is_empty() && std::str::from_utf8(line).is_err_and(|error| error.error_len().is_some());
        for found in &found {
            match found.spelling {
                Spelling::Word => self.withhold(found, "that is not JSON"),
                Spelling::Base64 => self.withhold(found, "in base64"),
                Spelling::Text if is_binary => self.withhold(found, "that is not text"),
                Spelling::Text => {}
            }
        }
        self.replace(line, &found)
    }
}
