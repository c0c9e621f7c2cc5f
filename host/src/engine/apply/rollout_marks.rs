//! Keeps a rollout's mark in the record of each instance that it has reached, until that machine passes.
//!
//! The mark commits with the instance's intent, so it is there however the run ends.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::journal::Journal;
use crate::engine::invoke::observed::Observed;
use crate::engine::invoke::resource::Resource;
use crate::engine::workspace::Workspace;
use crate::model::{Record, Result, RolledChange, RolloutMark, Snapshot, Stored, Value, digest_json};
use crate::store::{Edit, Step};

/// Records, by address, that only carry the mark of an instance whose first apply changed nothing.
pub(crate) type Placeholders = BTreeMap<String, Arc<Stored>>;

/// To all but rollouts, such an instance has no record.
pub(crate) fn take_placeholders(state: &mut Snapshot) -> Placeholders {
    let is_placeholder =
        |held: &Stored| held.supplement.rollout.as_ref().is_some_and(|mark| *held == placeholder(held, mark.clone()));
    state.records.extract_if(.., |_, record| is_placeholder(record)).collect()
}

fn placeholder(like: &Record, mark: RolloutMark) -> Stored {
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

/// The journal of one round. It puts the current mark into every record that is written for a watched instance.
pub(crate) struct MarkingJournal {
    journal: Journal,
    watched: Mutex<HashMap<String, WatchedRecord>>,
}

struct WatchedRecord {
    resource: Arc<Resource>,
    mark: Option<RolloutMark>,
    /// Until its first write, a renamed instance is still stored under its old address.
    stored_at: String,
    /// As last written, so that a mark can change by itself.
    record: Option<Stored>,
}

impl WatchedRecord {
    fn marked(&self) -> Option<Stored> {
        let Some(mut record) = self.record.clone() else {
            let Resource { id, machine, .. } = &*self.resource;
            let like = Record {
                id: id.clone(),
                kind: self.resource.full_kind(),
                machine: machine.name.clone(),
                machine_identity: machine.identity.clone(),
                ..Record::default()
            };
            return self.mark.clone().map(|mark| placeholder(&like, mark));
        };
        record.supplement.rollout = self.mark.clone();
        Some(record)
    }
}

impl MarkingJournal {
    pub fn new(journal: Journal) -> Self {
        Self { journal, watched: Mutex::default() }
    }

    pub fn watch(
        &self,
        resource: &Arc<Resource>,
        mark: Option<RolloutMark>,
        state: &Snapshot,
        debtors: &BTreeSet<String>,
    ) {
        let stored_at = resource.moved_from.as_ref().unwrap_or(&resource.address).clone();
        let mut record =
            resource.record.as_ref().and(state.records.get(&stored_at)).map(|record| Stored::clone(record));
        record.iter_mut().for_each(|record| record.owed |= debtors.contains(&stored_at));
        let watched = WatchedRecord { resource: resource.clone(), mark, stored_at, record };
        self.watched.lock().expect("no holder panics").insert(resource.address.clone(), watched);
    }

    /// As [`Journal::write`].
    pub fn write(&self, mut writes: Vec<Edit>) -> impl Future<Output = Result<()>> + use<> {
        let mut all = self.watched.lock().expect("no holder panics");
        for write in &mut writes {
            if let Some(watched) = all.get_mut(&write.address) {
                (watched.stored_at, watched.record) = (write.address.clone(), write.record.take());
                write.record = watched.marked();
            }
        }
        self.journal.write(writes)
    }

    /// Sets the mark that the instance's next write carries.
    pub fn mark_next_write(&self, address: &str, mark: RolloutMark) {
        if let Some(watched) = self.watched.lock().expect("no holder panics").get_mut(address) {
            watched.mark = Some(mark);
        }
    }

    /// Sets or clears marks at once.
    pub fn write_marks(&self, marks: Vec<(String, Option<RolloutMark>)>) -> impl Future<Output = Result<()>> + use<> {
        let mut all = self.watched.lock().expect("no holder panics");
        let edit = |(address, mark): (String, _)| {
            let watched = all.get_mut(&address)?;
            watched.mark = mark;
            Some(Edit { address: watched.stored_at.clone(), step: Step::Bookkeeping, record: watched.marked() })
        };
        self.journal.write(marks.into_iter().filter_map(edit).collect())
    }
}
