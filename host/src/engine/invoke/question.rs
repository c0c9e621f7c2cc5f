//! A question for a lexicon about one resource, and how questions are grouped into calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::deadline::Deadline;
use super::former_secrets;
use super::originals::Originals;
use super::resource::Resource;
use crate::broker::{Distrust, ResourceFacts, SessionSetup};
use crate::engine::plan::ownership::Transfer;
use crate::engine::workspace::{BoundLexicon, Workspace};
use crate::model::{
    Custody, Intent, Json, Key, Kind, Machine, MachineOptions, PathRole, Result, SubjectOptions, Value, digest_json,
    is_marked, matching_pointers, tracks_objects, walk_json,
};
use crate::sandbox::Subject;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// With [`BATCH_BYTES`], keeps one call well inside the default caps on handles and messages.
const BATCH_SUBJECTS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;
const LARGE_BATCH: usize = 200;

/// What a lexicon is asked about one resource.
#[derive(Clone)]
pub(crate) struct Question {
    pub resource: Arc<Resource>,
    pub lexicon: Arc<BoundLexicon>,
    pub desired: Arc<Value>,
    /// Only the parts that follow from the graph; [`Question::prepare`] adds the rest.
    pub options: SubjectOptions,
    /// Whether a changing upstream is of the same lexicon. The public `options` cannot hold it.
    pub follows_own_lexicon: bool,
    /// What it may remove, for a kind that tracks objects.
    pub custody: Arc<Custody>,
    /// What becomes of the objects in its record. The lexicon is not told.
    pub transfer: Arc<Transfer>,
    /// Set once a question about an unreviewed change has been admitted.
    pub distrust: Option<Arc<Distrust>>,
}

/// A [`Question`] with its session at the broker.
pub(crate) struct PreparedQuestion {
    pub question: Question,
    pub subject: Arc<Subject>,
    pub originals: Originals,
    pub expired: CancellationToken,
    /// The digest of each project path whose bytes count.
    pub files: BTreeMap<String, String>,
    pub declaration_hash: String,
}

impl PreparedQuestion {
    pub fn is_preview(&self) -> bool {
        self.subject.intent == Intent::Converge && !self.question.desired.is_known()
    }

    /// Whether the host knows of an upstream that bears on this plan: by an output that it reads, by triggering it, or
    /// by a change on its machine or through its lexicon.
    pub fn has_supplier(&self) -> bool {
        let (question, options) = (&self.question, &self.subject.options);
        self.is_preview()
            || (options.triggered && options.upstream_changing)
            || (options.machine_changing && question.on_machine())
            || question.is_lexicon_changing()
    }

    pub fn deadline(&self) -> Deadline {
        Deadline { limit: self.question.timeout(), expired: self.expired.clone(), session: self.subject.seat.clone() }
    }
}

/// Questions with equal keys can share a call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BatchKey {
    lexicon: String,
    machine: String,
    /// The address, for a resource that gets a call of its own.
    solo: Option<String>,
}

impl Question {
    pub fn new(resource: Arc<Resource>, lexicon: Arc<BoundLexicon>, desired: Value) -> Self {
        let (options, custody, transfer) = Default::default();
        Self {
            resource,
            lexicon,
            desired: desired.into(),
            options,
            follows_own_lexicon: false,
            custody,
            transfer,
            distrust: None,
        }
    }

    pub fn kind(&self) -> Option<&Kind> {
        self.lexicon.kind(&self.resource.kind).ok()
    }

    pub fn on_machine(&self) -> bool {
        self.kind().is_some_and(|kind| kind.on_machine)
    }

    fn is_lexicon_changing(&self) -> bool {
        self.follows_own_lexicon && self.options.upstream_changing
    }

    /// Another machine's commands share one connection, so separate calls would gain nothing there.
    pub fn is_solo(&self) -> bool {
        self.resource.machine.is_local() && self.kind().is_some_and(|kind| kind.solo)
    }

    pub fn timeout(&self) -> Duration {
        let of_kind = || humantime::parse_duration(self.kind()?.timeout.as_deref()?).ok();
        self.resource.timeout.or_else(of_kind).unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn batch_key(&self) -> BatchKey {
        let Resource { lexicon, machine, address, timeout, .. } = &*self.resource;
        let solo = (self.is_solo() || timeout.is_some()).then(|| address.clone());
        BatchKey { lexicon: lexicon.clone(), machine: machine.name.clone(), solo }
    }

    pub async fn prepare(self, workspace: &Workspace) -> Result<PreparedQuestion> {
        let (resource, kind) = (&self.resource, self.lexicon.kind(&self.resource.kind)?);
        self.check_recorded_version(kind)?;
        workspace.events.redactor().add_value(&self.desired);
        let mut hashed = self.paths(kind, PathRole::Content);
        let args = self.options.operation.as_ref().map_or_else(|| json!({}), |call| call.args.clone());
        if let Some(operation) = self.options.operation.as_ref().and_then(|call| kind.operations.get(&call.name)) {
            hashed.extend(operation.files.iter().filter_map(|name| args[name].as_str().map(str::to_owned)));
        }
        let expired = workspace.store.lost().child_token();
        let session = self.lexicon.bound_grant.open_session(SessionSetup {
            address: resource.address.clone(),
            machine: resource.machine.clone(),
            with: self.desired.clone(),
            is_preview: resource.intent == Intent::Converge && !self.desired.is_known(),
            args: args.into(),
            base: resource.base.clone(),
            readable: [self.paths(kind, PathRole::Location), hashed.clone()].concat(),
            expired: expired.clone(),
        });
        self.distrust.iter().for_each(|distrust| _ = session.distrust.set(distrust.clone()));
        // A deletion does not depend on source files, which may be gone already.
        let needs_files = resource.intent == Intent::Converge && !hashed.is_empty();
        let files = if needs_files { session.hash_paths(&hashed).await? } else { BTreeMap::new() };
        let declaration_hash = declaration_hash(&self.desired, &files, &workspace.key);
        let record = resource.record.as_ref();
        if tracks_objects(kind) {
            let untracked = record.is_some_and(|record| record.supplement.objects.is_none());
            _ = session.custody.set(Custody { untracked, ..Custody::clone(&self.custody) });
        }
        _ = session.lexicon_changing.set(self.is_lexicon_changing());
        _ = session.old_secrets.set(former_secrets::no_longer_declared(&self, workspace));
        session.learn(self.facts(kind));
        let options = SubjectOptions {
            adopt: resource.lifecycle.adopt,
            ignore: resource.lifecycle.ignore.clone(),
            created: record.is_some_and(|record| record.created),
            declaration_changed: record.is_none_or(|record| record.declaration_hash != declaration_hash),
            interrupted: record.is_some_and(|record| record.pending.is_some()),
            exporting: workspace.settings.export_dir.is_some(),
            machine: machine_options(&resource.machine),
            ..self.options.clone()
        };
        let mut subject = Subject {
            address: resource.address.clone(),
            kind: resource.kind.clone(),
            intent: resource.intent,
            desired: withhold(&self.desired, &kind.withheld, &workspace.key),
            recorded: record.and_then(|record| record.recorded.clone()),
            options,
            seat: session,
        };
        let originals = Originals::recover(&self, &mut subject, workspace)?;
        Ok(PreparedQuestion { question: self, subject: subject.into(), originals, expired, files, declaration_hash })
    }

    /// The known paths in the fields that have this role.
    pub fn paths(&self, kind: &Kind, role: PathRole) -> Vec<String> {
        paths_in(&self.desired, kind, role)
    }

    fn facts(&self, kind: &Kind) -> ResourceFacts {
        let earlier = self.resource.record.as_ref().map(|record| &record.declaration);
        let declarations = earlier.into_iter().chain([&*self.desired]);
        ResourceFacts {
            kind: self.resource.kind.clone(),
            is_deleting: self.resource.intent != Intent::Converge,
            // Only rules compare them, and the fields of a kind on a machine can be large.
            earlier: earlier.filter(|_| !self.lexicon.lexicon.grant.endpoints.is_empty()).cloned(),
            targets: declarations.flat_map(|fields| paths_in(fields, kind, PathRole::Target)).collect(),
            sources: self.paths(kind, PathRole::Content),
            has_first_format: self.lexicon.lexicon.manifest.format == crate::model::MANIFEST_FORMAT,
            recorded_version: self.recorded_version(),
        }
    }

    fn recorded_version(&self) -> Option<u32> {
        self.resource.record.as_ref().filter(|record| record.recorded.is_some())?.supplement.state_version
    }

    /// A lexicon would misread what a later release of it has recorded.
    fn check_recorded_version(&self, kind: &Kind) -> Result<()> {
        let known = kind.state_version().unwrap_or(1);
        let Some(recorded) = self.recorded_version().filter(|recorded| *recorded > known) else { return Ok(()) };
        let (lexicon, release) = (&self.resource.lexicon, &self.lexicon.lexicon.manifest.version);
        let message = format!(
            "its record has state version {recorded}, and lexicon `{lexicon}` {release} reads only up to {known}"
        );
        let hint = format!("a later release recorded it; go back to that one with `lectern lexicon update {lexicon}`");
        Err(crate::model::Problem::invalid(message).hint(hint))
    }

    fn weight(&self) -> usize {
        let mut bytes = 0;
        walk_json(&self.desired.json, "", &mut |at, part| {
            bytes += at.len() + part.as_str().map_or(0, str::len);
            true
        });
        bytes
    }
}

pub(crate) fn paths_in(fields: &Value, kind: &Kind, role: PathRole) -> Vec<String> {
    let patterns = kind.paths.iter().filter(|(_, given)| **given == role);
    let pointers = patterns.flat_map(|(pattern, _)| matching_pointers(&fields.json, pattern));
    pointers.filter_map(|at| fields.json.pointer(&at)?.as_str().map(str::to_owned)).collect()
}

pub(crate) fn machine_options(machine: &Machine) -> MachineOptions {
    MachineOptions { name: machine.name.clone(), local: machine.is_local(), sudo: machine.sudo }
}

/// With the lexicon's fingerprint, this is the desired-state hash.
fn declaration_hash(desired: &Value, files: &BTreeMap<String, String>, key: &Key) -> String {
    let sealed = desired.sealed(key);
    digest_json("lectern declaration 1", &json!({"with": sealed.json, "unknown": sealed.unknown, "files": files}))
}

/// Digests the sensitive leaves of the fields that only commands need.
fn withhold(desired: &Arc<Value>, withheld: &[String], key: &Key) -> Arc<Value> {
    if withheld.is_empty() || desired.sensitive.is_empty() {
        return desired.clone();
    }
    let mut shown = Value::clone(desired);
    let fields = withheld.iter().flat_map(|pattern| matching_pointers(&desired.json, pattern)).collect();
    walk_json(&desired.json, "", &mut |at, part| {
        let is_leaf = !matches!(part, Json::Null | Json::Array(_) | Json::Object(_));
        if is_leaf
            && is_marked(&fields, at)
            && desired.is_sensitive_at(at)
            && let Some(place) = shown.json.pointer_mut(at)
        {
            *place = key.digest_json(part).into();
        }
        true
    });
    shown.into()
}

/// Groups items into calls, keeping their order within each.
pub(crate) fn batches<T>(items: impl IntoIterator<Item = T>, question: impl Fn(&T) -> &Question) -> Vec<Vec<T>> {
    let mut open: BTreeMap<BatchKey, (usize, usize)> = BTreeMap::new();
    let mut batches: Vec<Vec<T>> = Vec::new();
    for item in items {
        let weight = question(&item).weight();
        let (position, bytes) = open.entry(question(&item).batch_key()).or_insert((usize::MAX, 0));
        if batches.get(*position).is_none_or(|batch| batch.len() >= BATCH_SUBJECTS || *bytes + weight > BATCH_BYTES) {
            (*position, *bytes) = (batches.len(), 0);
            batches.push(Vec::new());
        }
        *bytes += weight;
        batches[*position].push(item);
    }
    batches
}

/// Whether a reading batch has its machine to itself.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Turn {
    Alone,
    /// It spends more time computing than waiting for the machine, and runs none of the user's commands.
    Shared,
}

impl Turn {
    pub fn of<'a>(batch: impl IntoIterator<Item = &'a Question>) -> Self {
        let is_plain = |question: &Question| question.kind().is_some_and(|kind| kind.on_machine && !kind.solo);
        let count = batch.into_iter().try_fold(0, |count, question| is_plain(question).then_some(count + 1));
        if count >= Some(LARGE_BATCH) { Self::Shared } else { Self::Alone }
    }
}

/// Like [`batches`], with each that is large enough split between two cores.
pub(crate) fn reading_batches<T>(
    items: impl IntoIterator<Item = T>,
    question: impl Fn(&T) -> &Question,
) -> Vec<Vec<T>> {
    let halves = |mut batch: Vec<T>| {
        let is_split = batch.len() >= 2 * LARGE_BATCH && Turn::of(batch.iter().map(&question)) == Turn::Shared;
        let second = is_split.then(|| batch.split_off(batch.len() / 2));
        [batch].into_iter().chain(second)
    };
    batches(items, &question).into_iter().flat_map(halves).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sensitive_leaves_of_withheld_fields_are_hidden() {
        let env = Value::object([("TOKEN", Value::secret(json!("t0ken"))), ("REGION", json!("eu").into())]);
        let desired = Value::object([("env", env), ("password", Value::secret(json!("pw")))]);
        let key = Key::new(b"key");
        let shown = withhold(&desired.into(), &["/env".into()], &key);
        assert_eq!(shown.json, json!({"env": {"TOKEN": key.digest(b"t0ken"), "REGION": "eu"}, "password": "pw"}));
    }
}
