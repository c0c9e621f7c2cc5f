//! A question for a lexicon about one resource, and how questions are grouped into calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::ownership::Transfer;
use super::workspace::{Bound, Workspace};
use crate::broker::SeatSetup;
use crate::model::{
    Custody, Intent, Json, Key, Kind, Lifecycle, Machine, MachineOptions, PathRole, Problem, ProblemKind, Result,
    Stored, SubjectOptions, Value, digest_json, is_marked, matching_pointers, tracks_objects, walk_json,
};
use crate::project::{Declaration, Instance, Project};
use crate::sandbox::Subject;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// With [`BATCH_BYTES`], keeps one call well inside the default caps on handles and messages.
const BATCH_SUBJECTS: usize = 1000;
const BATCH_BYTES: usize = 4 << 20;

/// One address, declared or only recorded.
#[derive(Clone)]
pub(super) struct Resource {
    pub address: String,
    pub id: String,
    pub lexicon: String,
    pub kind: String,
    pub machine: Arc<Machine>,
    /// None for one that is being deleted, or is not expanded.
    pub instance: Option<Instance>,
    pub intent: Intent,
    pub lifecycle: Lifecycle,
    pub base: String,
    pub timeout: Option<Duration>,
    pub record: Option<Arc<Stored>>,
    /// The address that the record was found under, when that is another one.
    pub moved_from: Option<String>,
    /// The address that the record had before the positions of its list shifted.
    pub shifted_from: Option<String>,
}

impl Resource {
    pub fn declared(project: &Project, instance: Instance, record: Option<&Arc<Stored>>) -> Self {
        let whole = Self::unexpanded(&project.declarations[instance.declaration]);
        Self {
            address: instance.address.clone(),
            machine: instance.machine.clone(),
            record: record.filter(|record| record.machine_identity == instance.machine.identity).cloned(),
            instance: Some(instance),
            ..whole
        }
    }

    /// Stands for all of a declaration's instances while they are not known.
    pub fn unexpanded(declaration: &Declaration) -> Self {
        Self {
            address: declaration.id.clone(),
            id: declaration.id.clone(),
            lexicon: declaration.lexicon.clone(),
            kind: declaration.kind.clone(),
            machine: Arc::new(Machine::local()),
            intent: Intent::Converge,
            lifecycle: declaration.lifecycle.clone(),
            base: declaration.base.clone(),
            timeout: declaration.timeout,
            record: None,
            moved_from: None,
            shifted_from: None,
            instance: None,
        }
    }

    pub fn recorded(address: &str, record: &Stored, machine: Arc<Machine>) -> Self {
        let (lexicon, kind) = record.kind.split_once('.').unwrap_or((&record.kind, ""));
        Self {
            address: address.into(),
            id: record.id.clone(),
            lexicon: lexicon.into(),
            kind: kind.into(),
            machine,
            instance: None,
            intent: Intent::Remove,
            lifecycle: record.lifecycle.clone(),
            base: if record.base.is_empty() { ".".into() } else { record.base.clone() },
            timeout: None,
            record: Some(record.clone().into()),
            moved_from: None,
            shifted_from: None,
        }
    }

    /// The address that its record is stored under, if that is another one.
    pub fn former_address(&self) -> Option<&String> {
        self.moved_from.as_ref().or(self.shifted_from.as_ref())
    }

    pub fn full_kind(&self) -> String {
        format!("{}.{}", self.lexicon, self.kind)
    }

    /// Ties a problem to this resource and, when the declaration is at fault, to its text.
    pub fn blame(&self, project: &Project, mut problem: Problem) -> Problem {
        let concerns_text = problem.kind == ProblemKind::Invalid || problem.context.field.is_some();
        if let Some(instance) = self.instance.as_ref().filter(|_| concerns_text && problem.context.location.is_none()) {
            problem.context.location = Some(project.locate(instance.declaration, problem.context.field.as_deref()));
        }
        problem.about(&self.address)
    }
}

#[derive(Clone)]
pub(super) struct Ask {
    pub resource: Arc<Resource>,
    pub lexicon: Arc<Bound>,
    pub desired: Arc<Value>,
    /// Only the parts that follow from the graph; [`Ask::prepare`] adds the rest.
    pub options: SubjectOptions,
    /// What it may remove, for a kind that tracks objects.
    pub custody: Arc<Custody>,
    /// What becomes of the objects in its record. The lexicon is not told.
    pub transfer: Arc<Transfer>,
}

/// An [`Ask`] with its seat at the broker.
pub(super) struct Prepared {
    pub ask: Ask,
    pub subject: Arc<Subject>,
    pub expired: CancellationToken,
    /// The digest of each project path whose bytes count.
    pub files: BTreeMap<String, String>,
    pub declaration_hash: String,
}

/// Asks with equal keys can share a call.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BatchKey {
    lexicon: String,
    machine: String,
    /// The address, for a resource that gets a call of its own.
    solo: Option<String>,
}

impl Ask {
    pub fn new(resource: Arc<Resource>, lexicon: Arc<Bound>, desired: Value) -> Self {
        let (options, custody, transfer) = Default::default();
        Self { resource, lexicon, desired: desired.into(), options, custody, transfer }
    }

    pub fn kind(&self) -> Option<&Kind> {
        self.lexicon.kind(&self.resource.kind).ok()
    }

    pub fn on_machine(&self) -> bool {
        self.kind().is_some_and(|kind| kind.on_machine)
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

    pub async fn prepare(self, workspace: &Workspace) -> Result<Prepared> {
        let (resource, kind) = (&self.resource, self.lexicon.kind(&self.resource.kind)?);
        workspace.events.redactor().add_value(&self.desired);
        let mut hashed = self.paths(kind, PathRole::Content);
        let args = self.options.operation.as_ref().map_or_else(|| json!({}), |call| call.args.clone());
        if let Some(operation) = self.options.operation.as_ref().and_then(|call| kind.operations.get(&call.name)) {
            hashed.extend(operation.files.iter().filter_map(|name| args[name].as_str().map(str::to_owned)));
        }
        let expired = workspace.store.lost().child_token();
        let seat = self.lexicon.authority.seat(SeatSetup {
            address: resource.address.clone(),
            machine: resource.machine.clone(),
            with: self.desired.clone(),
            is_preview: resource.intent == Intent::Converge && !self.desired.is_known(),
            args: args.into(),
            base: resource.base.clone(),
            readable: [self.paths(kind, PathRole::Location), hashed.clone()].concat(),
            expired: expired.clone(),
        });
        // A deletion does not depend on source files, which may be gone already.
        let needs_files = resource.intent == Intent::Converge && !hashed.is_empty();
        let files = if needs_files { seat.hash_paths(&hashed).await? } else { BTreeMap::new() };
        let declaration_hash = declaration_hash(&self.desired, &files, &workspace.key);
        let record = resource.record.as_ref();
        if tracks_objects(kind) {
            let untracked = record.is_some_and(|record| record.supplement.objects.is_none());
            _ = seat.custody.set(Custody { untracked, ..Custody::clone(&self.custody) });
        }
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
        let subject = Arc::new(Subject {
            address: resource.address.clone(),
            kind: resource.kind.clone(),
            intent: resource.intent,
            desired: withhold(&self.desired, &kind.withheld, &workspace.key),
            recorded: record.and_then(|record| record.recorded.clone()),
            options,
            seat,
        });
        Ok(Prepared { ask: self, subject, expired, files, declaration_hash })
    }

    /// The known paths in the fields that have this role.
    pub fn paths(&self, kind: &Kind, role: PathRole) -> Vec<String> {
        let patterns = kind.paths.iter().filter(|(_, given)| **given == role);
        let pointers = patterns.flat_map(|(pattern, _)| matching_pointers(&self.desired.json, pattern));
        pointers.filter_map(|at| self.desired.json.pointer(&at)?.as_str().map(str::to_owned)).collect()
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

pub(super) fn machine_options(machine: &Machine) -> MachineOptions {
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
pub(super) fn batches<T>(items: impl IntoIterator<Item = T>, ask: impl Fn(&T) -> &Ask) -> Vec<Vec<T>> {
    let mut open: BTreeMap<BatchKey, (usize, usize)> = BTreeMap::new();
    let mut batches: Vec<Vec<T>> = Vec::new();
    for item in items {
        let weight = ask(&item).weight();
        let (position, bytes) = open.entry(ask(&item).batch_key()).or_insert((usize::MAX, 0));
        if batches.get(*position).is_none_or(|batch| batch.len() >= BATCH_SUBJECTS || *bytes + weight > BATCH_BYTES) {
            (*position, *bytes) = (batches.len(), 0);
            batches.push(Vec::new());
        }
        *bytes += weight;
        batches[*position].push(item);
    }
    batches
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
