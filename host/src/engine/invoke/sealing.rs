//! Stores a lexicon's notes with their sensitive parts digested, and seals those that cannot be read again.
//!
//! A part is sealed when apply brought it to light, no plan having known it, and the lexicon needs it later: it is
//! also an output, or it is hidden only because it holds a secret's text.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::former_secrets;
use super::observed::Observed;
use super::originals::marked_digests;
use crate::engine::workspace::Workspace;
use crate::model::{Action, Event, Json, Outcome, Problem, Result, Stored, Value, is_keyed_digest, walk_json};
use crate::store::{CurrentKey, KeyRing, SealingKey};

/// A shorter text turns up inside others by chance.
const SHORTEST_EMBEDDED: usize = 8;

pub(crate) struct Vault {
    pub keys: KeyRing,
    /// For the values that could not be sealed.
    failures: Mutex<Vec<Problem>>,
}

impl Vault {
    pub fn of_project(root: &Path) -> Self {
        Self { keys: KeyRing::of_project(root), failures: Mutex::default() }
    }

    pub fn take_failures(&self) -> Vec<Problem> {
        std::mem::take(&mut self.failures.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// When notes are stored.
#[derive(Clone, Copy)]
enum Moment<'a> {
    /// The outputs are still to come, and the run may die before they do.
    Checkpoint,
    Success {
        outputs: &'a Value,
    },
}

pub(crate) fn checkpoint(workspace: &Workspace, observed: &Observed, record: &mut Stored, notes: &Value) {
    store_notes(workspace, observed, record, notes, Moment::Checkpoint);
}

/// `record` with the lexicon's notes after a success, and with all that is remembered of its secrets.
pub(crate) fn with_outcome(
    workspace: &Workspace,
    observed: &Observed,
    mut record: Stored,
    outcome: &Outcome,
) -> Stored {
    match &outcome.recorded {
        Some(notes) => {
            store_notes(workspace, observed, &mut record, notes, Moment::Success { outputs: &outcome.outputs })
        }
        None if observed.change.action == Action::Keep => {}
        None => {
            record.recorded = None;
            record.supplement.secrecy.sealed.clear();
            record.supplement.secrecy.masked.clear();
        }
    }
    former_secrets::forget_replaced(&mut record.supplement.secrecy, observed, workspace);
    former_secrets::remember(&mut record.supplement.secrecy, observed, workspace);
    record
}

fn store_notes(workspace: &Workspace, observed: &Observed, record: &mut Stored, notes: &Value, at: Moment) {
    let secrecy = &mut record.supplement.secrecy;
    let given = [&*observed.question().desired, observed.question().lexicon.bound_grant.config()];
    let mut marked = workspace.events.redactor().taint_record(notes.clone(), &given);
    // A lexicon may hand back parts of its last notes, with or without their marks.
    let earlier = record.record.recorded.as_deref().map(marked_digests).unwrap_or_default();
    let was_sealed = |part: &Json| observed.prepared.originals.opened.values().any(|value| value == part);
    if !earlier.is_empty() || !secrecy.sealed.is_empty() {
        let was_hidden = |text: &str| secrecy.sealed.contains_key(text) || earlier.values().any(|old| *old == text);
        walk_json(&notes.json, "", &mut |at, part| {
            if part.as_str().is_some_and(was_hidden) || was_sealed(part) {
                marked.sensitive.insert(at.into());
            }
            true
        });
    }
    let (mut stored, mut present) = (marked.without_secrets(), BTreeSet::new());
    for mark in stored.sensitive.clone().iter().filter(|mark| !marked.is_unknown_at(mark)) {
        let Some(Value { json: part, .. }) = marked.get(mark).filter(Value::is_known) else { continue };
        let handed_back = part.as_str().filter(|text| is_keyed_digest(text));
        let digest = handed_back.map_or_else(|| workspace.key.digest_json(&part), str::to_owned);
        if let Some(place) = stored.json.pointer_mut(mark) {
            *place = digest.clone().into();
        }
        present.insert(digest.clone());
        if handed_back.is_some() || secrecy.sealed.contains_key(&digest) {
            continue;
        }
        let is_masked = !notes.is_sensitive_at(mark);
        secrecy.masked.extend(is_masked.then(|| digest.clone()));
        let is_output = matches!(at, Moment::Success { outputs } if holds(&outputs.json, &part));
        let may_be_output = matches!(at, Moment::Checkpoint) && !observed.change.expected.outputs.is_known();
        if !(was_sealed(&part) || ((is_output || may_be_output || is_masked) && observed.was_unknown_at_plan(&part))) {
            continue;
        }
        match sealing_key(workspace) {
            Ok(key) => _ = secrecy.sealed.insert(digest.clone(), key.seal(&digest, &part)),
            Err(problem) if is_output => {
                let message = format!("it was applied, but a value that it returned is not kept: {}", problem.message);
                let problem = Problem { message, ..problem }.about(&observed.question().resource.address);
                workspace.vault.failures.lock().unwrap_or_else(PoisonError::into_inner).push(problem);
            }
            // It may never be needed. If it is, its digest is still not used in its place.
            Err(problem) => tracing::debug!("{problem}"),
        }
    }
    if matches!(at, Moment::Success { .. }) {
        secrecy.sealed.retain(|digest, _| present.contains(digest));
        secrecy.masked.retain(|digest| present.contains(digest));
    }
    record.recorded = Some(stored.into());
    record.supplement.state_version = observed.question().kind().and_then(|kind| kind.state_version());
}

fn sealing_key(workspace: &Workspace) -> Result<SealingKey> {
    Ok(match workspace.vault.keys.current_or_new()? {
        CurrentKey::Found(key) => key,
        CurrentKey::Made(key, file) => {
            workspace.warn(format!(
                "made the key file {} to seal a value that a server returns only once; back it up, since every \
                 later run on this state needs it",
                file.display()
            ));
            key
        }
    })
}

/// Marks the outputs that repeat a value which the lexicon marked only in its notes.
pub(crate) fn mark_repeated(outputs: &mut Value, notes: &Value, observed: &Observed) {
    let secrets = notes.sensitive.iter().filter_map(|at| notes.json.pointer(at));
    for secret in secrets.filter(|secret| secret.is_string() && observed.was_unknown_at_plan(secret)) {
        walk_json(&outputs.json, "", &mut |at, part| {
            outputs.sensitive.extend((part.is_string() && holds(part, secret)).then(|| at.to_owned()));
            true
        });
    }
}

/// Looks for a key before a change that announces a value to seal, since afterwards it is too late.
pub(crate) fn check_key(workspace: &Workspace, observed: &Observed) -> Result<()> {
    let awaits_secret = |value: &Value| value.unknown.iter().any(|at| value.is_sensitive_at(at));
    let expected = &observed.change.expected;
    let announced = expected.recorded.as_ref().is_some_and(awaits_secret);
    let possible = expected.recorded.is_none() && awaits_secret(&expected.outputs);
    // In a preview the unknown secret may be an input. It is planned again before its first write.
    if observed.change.effects.is_empty() || observed.is_preview() || !(announced || possible) {
        return Ok(());
    }
    let Err(problem) = workspace.vault.keys.check_usable() else { return Ok(()) };
    if announced {
        let message = format!("it will return a value that must be sealed, but {}", problem.message);
        return Err(Problem { message, ..problem });
    }
    let message = format!("a value that it returns only once would not be kept: {}", problem.message);
    workspace.events.emit(Event::Warning { address: Some(observed.question().resource.address.clone()), message });
    Ok(())
}

/// Whether `part` is somewhere in `json`, as a value or inside a text.
pub(crate) fn holds(json: &Json, part: &Json) -> bool {
    let embedded = part.as_str().filter(|text| text.len() >= SHORTEST_EMBEDDED);
    match json {
        _ if json == part => true,
        Json::String(text) => embedded.is_some_and(|embedded| text.contains(embedded)),
        Json::Array(items) => items.iter().any(|item| holds(item, part)),
        Json::Object(map) => map.values().any(|field| holds(field, part)),
        _ => false,
    }
}
