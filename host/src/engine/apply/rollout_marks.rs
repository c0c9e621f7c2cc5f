//! Keeps a rollout's mark in the record of each instance that it has reached, until that machine passes.
//!
//! The mark commits with the instance's intent, so it is there however the run ends.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use super::journal::Journal;
use crate::engine::invoke::resource::Resource;
use crate::engine::plan::rolled_changes::placeholder;
use crate::model::{Record, Result, RolloutMark, Snapshot, Stored};
use crate::store::{Edit, Step};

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
