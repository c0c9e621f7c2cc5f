//! The values behind the keyed digests that a lexicon is given.
//!
//! A lexicon finds digests in its notes and its withheld fields. Where it gives one as an output, the host puts the
//! value back if it has it, sealed or in the declaration. Otherwise the output is unknown, and never the digest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::question::{PreparedQuestion, Question};
use crate::engine::workspace::Workspace;
use crate::model::{Event, Intent, Json, Result, Snapshot, StandIns, Value, is_keyed_digest, walk_json};
use crate::sandbox::Subject;

#[derive(Default)]
pub(crate) struct Originals {
    /// What was sealed, by digest.
    pub opened: BTreeMap<String, Json>,
    /// What the declaration holds, by digest.
    declared: BTreeMap<String, Json>,
    stand_ins: StandIns,
}

impl Originals {
    /// Opens the resource's sealed values, and readies its subject for a call.
    pub fn recover(question: &Question, subject: &mut Subject, workspace: &Workspace) -> Result<Self> {
        let mut originals = Self::default();
        for (at, digest) in marked_digests(&subject.desired) {
            if question.desired.json.pointer(&at).and_then(Json::as_str) != Some(digest) {
                originals.stand_ins.add(digest);
            }
        }
        let Some(record) = &question.resource.record else { return Ok(originals) };
        let secrecy = &record.supplement.secrecy;
        for (digest, sealed) in &secrecy.sealed {
            // A deletion has no outputs, so a resource whose key is lost can still go.
            let is_needed = subject.intent == Intent::Converge || secrecy.masked.contains(digest);
            match workspace.vault.keys.open(digest, sealed) {
                Ok(value) => {
                    workspace.events.redactor().add_value(&Value::secret(value.clone()));
                    originals.opened.insert(digest.clone(), value);
                }
                Err(problem) if is_needed => return Err(problem),
                Err(_) => {}
            }
        }
        let noted = subject.recorded.as_deref().map(marked_digests).unwrap_or_default();
        let digests: BTreeSet<_> = noted.values().copied().chain(secrecy.sealed.keys().map(String::as_str)).collect();
        digests.iter().for_each(|digest| originals.stand_ins.add(digest));
        // The subject's declaration, not the user's: a withheld value must not come back by way of an output.
        for declaration in [&*subject.desired, &record.declaration].into_iter().filter(|_| !digests.is_empty()) {
            walk_json(&declaration.json, "", &mut |_, part| {
                let digest = workspace.key.digest_json(part);
                if digests.contains(digest.as_str()) && !part.is_null() {
                    originals.declared.insert(digest, part.clone());
                }
                true
            });
        }
        let masked = noted.into_iter().filter(|(_, digest)| secrecy.masked.contains(*digest));
        let unmasked: Vec<_> = masked.filter_map(|(at, digest)| Some((at, originals.get(digest)?.clone()))).collect();
        for (at, value) in unmasked {
            let recorded = subject.recorded.as_mut().map(Arc::make_mut);
            if let Some(part) = recorded.and_then(|recorded| recorded.json.pointer_mut(&at)) {
                *part = value;
            }
        }
        Ok(originals)
    }

    fn get(&self, digest: &str) -> Option<&Json> {
        self.opened.get(digest).or_else(|| self.declared.get(digest))
    }

    /// `outputs` with no digest in the place of a value.
    pub fn restore(&self, mut outputs: Value, prepared: &PreparedQuestion, workspace: &Workspace) -> Value {
        for at in self.stand_ins.places_in(&outputs.json) {
            if let Some(part) = outputs.json.pointer_mut(&at) {
                self.put_back(part);
            }
            outputs.sensitive.insert(at);
        }
        let mut lost = self.stand_ins.places_in(&outputs.json);
        let is_users_text = |digest: &str| prepared.question.desired.json.to_string().contains(digest);
        let own_digests = marked_digests(&outputs).into_iter().filter(|(_, digest)| !is_users_text(digest));
        lost.extend(own_digests.map(|(at, _)| at));
        for at in BTreeSet::from_iter(lost) {
            outputs.json.pointer_mut(&at).map(Json::take);
            outputs.unknown.insert(at.clone());
            if prepared.subject.intent == Intent::Converge {
                let name =
                    if at.is_empty() { "its outputs".into() } else { format!("`{}`", at[1..].replace('/', ".")) };
                let message = format!(
                    "lexicon `{}` gave a keyed digest for {name}, and Lectern does not have the value, so it stays \
                     unknown; if the server returned it only once, destroy and apply the resource to get a new one",
                    prepared.question.resource.lexicon
                );
                workspace.events.emit(Event::Warning { address: Some(prepared.subject.address.clone()), message });
            }
        }
        outputs
    }

    fn put_back(&self, part: &mut Json) {
        let Json::String(text) = part else { return };
        if let Some(value) = self.get(text) {
            *part = value.clone();
            return;
        }
        for (digest, value) in self.opened.iter().chain(&self.declared) {
            if let Json::String(value) = value {
                *text = text.replace(digest, value);
            }
        }
    }
}

/// The keyed digests in a value's sensitive parts, by pointer.
pub(crate) fn marked_digests(value: &Value) -> BTreeMap<String, &str> {
    value.sensitive_texts().into_iter().filter(|(_, text)| is_keyed_digest(text)).collect()
}

/// Older versions stored such a digest as a plain output. Marked, it is asked of the lexicon again.
pub(crate) fn distrust_stored_digests(state: &mut Snapshot) {
    for record in state.records.values_mut() {
        let mut stand_ins = StandIns::default();
        record.recorded.iter().flat_map(|notes| marked_digests(notes)).for_each(|(_, digest)| stand_ins.add(digest));
        if stand_ins.is_empty() {
            continue;
        }
        for at in stand_ins.places_in(&record.outputs.json) {
            let outputs = &mut Arc::make_mut(record).outputs;
            outputs.json.pointer_mut(&at).map(Json::take);
            outputs.sensitive.insert(at);
        }
    }
}
