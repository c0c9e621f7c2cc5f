//! The records that a resource has before, during and after a write.

use std::collections::BTreeSet;

use crate::engine::invoke::former_secrets;
use crate::engine::invoke::observed::Observed;
use crate::engine::invoke::sealing;
use crate::engine::plan::realign::{destination_to_record, member_to_record};
use crate::engine::workspace::Workspace;
use crate::model::{Action, Intent, Inventory, Outcome, Pending, Record, Stored};
use crate::store::{Edit, Step};

/// What a record needs from the graph around it.
#[derive(Clone, Default)]
pub(crate) struct Links {
    pub upstream: Vec<String>,
    /// The ids that it triggers.
    pub notifies: Vec<String>,
    /// The tokens of its triggers' latest changes.
    pub seen: BTreeSet<String>,
    /// Whether state holds a record for it; a pruned object has none.
    pub stored: bool,
    /// A deletion in this plan triggers it.
    pub owed: bool,
    pub triggers: Option<crate::model::TriggerIds>,
}

pub(crate) struct Recorder<'a> {
    pub workspace: &'a Workspace,
    pub observed: &'a Observed,
    pub links: &'a Links,
}

impl Recorder<'_> {
    pub fn prior(&self) -> Option<Stored> {
        let resource = &self.observed.question().resource;
        let stored = self.links.stored || resource.moved_from.is_some();
        let transfer = &self.observed.question().transfer;
        let mut prior = match resource.record.as_deref().filter(|_| stored) {
            Some(record) => record.clone(),
            None if transfer.inherits => self.declared(Stored::default()),
            None => return None,
        };
        prior.id = resource.id.clone();
        prior.owed |= self.links.owed;
        if self.observed.objects.is_some() && (transfer.inherits || prior.supplement.objects.is_none()) {
            keep_objects(&mut prior, transfer.before.clone());
        }
        Some(prior)
    }

    fn converges(&self) -> bool {
        let subject = &self.observed.prepared.subject;
        subject.intent == Intent::Converge && subject.options.operation.is_none()
    }

    /// The record to journal before the first effect. It owes the triggers already, in case the run dies.
    pub fn intent(&self, run: &str, token: &str) -> Option<Stored> {
        let mut record = match self.prior() {
            // What was made at the old place says nothing of the new one, even if this attempt fails.
            Some(prior) if self.converges() && self.observed.left_behind().is_some() => self.declared(prior),
            Some(prior) if self.converges() => {
                let claims = prior.claims.iter().chain(&self.observed.change.claims).cloned().collect::<BTreeSet<_>>();
                let created = prior.created || self.observed.change.action == Action::Create;
                // Until a first success, the latest attempt says best what may exist.
                let base = if prior.was_applied() { prior } else { self.declared(prior) };
                Stored { record: Record { claims: claims.into_iter().collect(), created, ..base.record }, ..base }
            }
            None if self.converges() => self.declared(Stored::default()),
            prior => prior?,
        };
        if let Some(report) = self.observed.objects.as_ref().filter(|_| self.converges()) {
            keep_objects(&mut record, self.observed.question().transfer.during(report));
        }
        if self.observed.prepared.subject.options.operation.is_none() {
            record.pending = Some(Pending { run: run.into(), action: self.observed.change.action });
        }
        if !self.observed.change.effects.is_empty() {
            record.notifies = self.links.notifies.iter().map(|id| (id.clone(), token.to_owned())).collect();
        }
        former_secrets::remember(&mut record.supplement.secrecy, self.observed, self.workspace);
        Some(record)
    }

    /// The record after a success, given the one before it.
    pub fn settled(&self, current: Option<Stored>, outcome: &Outcome) -> Option<Stored> {
        if !self.converges() {
            let mut kept = current.filter(|_| self.observed.prepared.subject.intent == Intent::Converge)?;
            // What the next plan makes of a moved or forgotten object is Lectern's own doing, and not drift.
            if self.observed.change.entries.iter().any(|entry| matches!(entry.action, Action::Move | Action::Forget)) {
                kept.record.fingerprint.clear();
            }
            return Some(kept);
        }
        let declared = self.declared(current.unwrap_or_default());
        let Stored { record, supplement } = sealing::with_outcome(self.workspace, self.observed, declared, outcome);
        let record = Record {
            declaration_hash: self.observed.prepared.declaration_hash.clone(),
            fingerprint: self.observed.change.fingerprint.clone(),
            outputs: outcome.outputs.without_secrets(),
            pending: None,
            seen: self.links.seen.clone(),
            owed: false,
            ..record
        };
        let mut settled = Stored { record, supplement };
        if let Some(report) = &self.observed.objects {
            keep_objects(&mut settled, self.observed.question().transfer.after(report));
        }
        Some(settled)
    }

    /// `record` with all that follows from today's declaration.
    fn declared(&self, Stored { record, mut supplement }: Stored) -> Stored {
        supplement.triggers = self.links.triggers.clone();
        let (question, change) = (self.observed.question(), &self.observed.change);
        let (resource, project) = (&question.resource, &self.workspace.project);
        supplement.destination = destination_to_record(&resource.machine);
        supplement.member = Some(resource.member().name.clone()).filter(|name| *name != resource.machine.name);
        supplement.member_known_by = supplement.member.as_ref().and_then(|_| member_to_record(resource.member()));
        supplement.endpoints = question.lexicon.late_endpoints.clone();
        let instance = resource.instance.as_ref().expect("a converging resource is declared");
        // On a machine the claim is the object, so having made the old one says nothing of the new.
        let prior_claims = resource.record.as_ref().map(|prior| &prior.claims).filter(|claims| !claims.is_empty());
        let has_other_claims = prior_claims.is_some_and(|old| !change.claims.iter().any(|claim| old.contains(claim)));
        let other_on_machine = question.on_machine() && has_other_claims;
        // A place with nothing to change may hold the old content, or just as well someone else's.
        // At a new URL, only an object that is just as Lectern left it passes for the same.
        let is_elsewhere = resource.record.as_ref().is_some_and(|prior| question.lexicon.has_other_url_than(prior));
        let other_object = other_on_machine
            || (is_elsewhere && change.action != Action::Keep)
            || self.observed.left_behind().is_some();
        let makes_it = change.action == Action::Create
            || (other_on_machine
                && change.entries.iter().any(|entry| matches!(entry.action, Action::Create | Action::Replace)));
        let record = Record {
            id: resource.id.clone(),
            kind: resource.full_kind(),
            machine: resource.machine.name.clone(),
            machine_identity: resource.machine.identity.clone(),
            tags: project.declarations[instance.declaration].tags.clone(),
            lifecycle: resource.lifecycle.clone(),
            upstream: self.links.upstream.clone(),
            base: resource.base.clone(),
            declaration: question.desired.without_secrets(),
            recipe: project.derivation(instance, &question.desired),
            claims: change.claims.clone(),
            created: makes_it || (record.created && !other_object),
            ..record
        };
        Stored { record, supplement }
    }

    /// Stores `record`, and in the same commit drops the one that it moved from.
    pub fn writes(&self, step: Step, record: Option<Stored>) -> Vec<Edit> {
        let resource = &self.observed.question().resource;
        let moved = resource.moved_from.iter().filter(|_| matches!(step, Step::Intent | Step::Bookkeeping));
        let dropped = moved.map(|old| Edit { address: old.clone(), step: Step::Bookkeeping, record: None });
        dropped.chain([Edit { address: resource.address.clone(), step, record }]).collect()
    }
}

fn keep_objects(record: &mut Stored, inventory: Inventory) {
    record.created = inventory.objects.values().any(|object| object.made && object.is_managed());
    record.supplement.objects = Some(inventory);
}
