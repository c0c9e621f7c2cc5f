//! What state says of the change that a rollout took to an instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::invoke::observed::Observed;
use crate::engine::workspace::Workspace;
use crate::model::{Record, RolledChange, RolloutMark, Snapshot, Stored, Value, digest_json};

/// Records, by address, that only carry the mark of an instance whose first apply changed nothing.
pub(crate) type Placeholders = BTreeMap<String, Arc<Stored>>;

/// To all but rollouts, such an instance has no record.
pub(crate) fn take_placeholders(state: &mut Snapshot) -> Placeholders {
    let is_placeholder =
        |held: &Stored| held.supplement.rollout.as_ref().is_some_and(|mark| *held == placeholder(held, mark.clone()));
    state.records.extract_if(.., |_, record| is_placeholder(record)).collect()
}

pub(crate) fn placeholder(like: &Record, mark: RolloutMark) -> Stored {
    let mut placeholder = Stored::from(Record {
        id: like.id.clone(),
        kind: like.kind.clone(),
        machine: like.machine.clone(),
        machine_identity: like.machine_identity.clone(),
        ..Record::default()
    });
    placeholder.supplement.rollout = Some(mark);
    placeholder
}

pub(crate) fn rolled_change(desired: &Value, files: &BTreeMap<String, String>, workspace: &Workspace) -> RolledChange {
    let fields = || digest_json("lectern rolled change 1", &desired.sealed(&workspace.key).json);
    RolledChange { fields: desired.is_known().then(fields), files: files.clone(), fingerprint: None }
}

/// `desired` may be better known by now than when it was observed.
pub(crate) fn observed_change(observed: &Observed, desired: &Value, workspace: &Workspace) -> RolledChange {
    let fingerprint = Some(&observed.change.fingerprint).filter(|text| !text.is_empty() && !observed.is_preview());
    RolledChange { fingerprint: fingerprint.cloned(), ..rolled_change(desired, &observed.prepared.files, workspace) }
}
