//! What planning has found so far: one node per address, and the edges between instances.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::ask::Resource;
use super::calls::Observed;
use crate::model::{Action, Stored};
use crate::project::DeclarationIndex;

pub(super) type NodeIndex = usize;

pub(super) struct Node {
    pub resource: Arc<Resource>,
    pub status: Status,
    /// The nearest upstream nodes that apply must get through first.
    pub waits: Vec<NodeIndex>,
    /// The instances whose changes trigger it.
    pub triggers: Vec<NodeIndex>,
    /// A trigger of it is about to be deleted.
    pub loses_trigger: bool,
    /// The machines on which something upstream has yet to write.
    pub changing_machines: BTreeSet<String>,
    /// Why it cannot go ahead, because of something upstream.
    pub obstacle: Option<Obstacle>,
    /// Its place among its declaration's instances; removals come after all declarations.
    pub rank: (DeclarationIndex, usize),
}

pub(super) enum Status {
    /// Outside the selection, or not planned yet.
    Untouched,
    Observed(Box<Observed>),
    /// Only its record goes, for this reason.
    Forget(String),
    Deferred(String),
    /// Planning it, or something that it waits for, failed.
    Unplanned(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    Deferred(String),
    Unplanned(String),
    /// Outside the selection, and its last apply did not finish.
    Unfinished(String),
}

impl Node {
    pub fn new(resource: Resource, rank: (DeclarationIndex, usize)) -> Self {
        Self {
            resource: Arc::new(resource),
            status: Status::Untouched,
            waits: Vec::new(),
            triggers: Vec::new(),
            loses_trigger: false,
            changing_machines: BTreeSet::new(),
            obstacle: None,
            rank,
        }
    }

    pub fn address(&self) -> &str {
        &self.resource.address
    }

    pub fn observed(&self) -> Option<&Observed> {
        match &self.status {
            Status::Observed(observed) => Some(observed),
            _ => None,
        }
    }

    /// The action shown in the plan; none for a resource that the plan leaves out.
    pub fn action(&self) -> Option<Action> {
        match &self.status {
            Status::Untouched | Status::Unplanned(_) => None,
            Status::Forget(_) => Some(Action::Forget),
            Status::Deferred(_) => Some(Action::Deferred),
            Status::Observed(observed) => Some(observed.shown_action()).filter(|action| *action != Action::Keep),
        }
    }

    /// Whether apply has anything to do for it, if only to plan it again.
    pub fn is_step(&self) -> bool {
        self.action().is_some_and(|action| action != Action::Deferred)
            || self.observed().is_some_and(Observed::needs_replanning)
    }

    pub fn writes(&self) -> bool {
        self.observed().is_some_and(|observed| !observed.change.effects.is_empty())
    }

    /// What stops those that follow it.
    pub fn obstacle_for_dependents(&self) -> Option<Obstacle> {
        let own = || self.address().to_owned();
        let unfinished = self.resource.record.as_ref().is_some_and(|record| record.pending.is_some());
        match &self.status {
            _ if self.obstacle.is_some() => self.obstacle.clone(),
            Status::Deferred(_) => Some(Obstacle::Deferred(own())),
            Status::Unplanned(_) => Some(Obstacle::Unplanned(own())),
            Status::Untouched if unfinished => Some(Obstacle::Unfinished(own())),
            _ => None,
        }
    }
}

impl Obstacle {
    pub fn status(&self) -> Status {
        match self {
            Self::Deferred(address) => Status::Deferred(format!("waits for {address}, which cannot be planned yet")),
            Self::Unplanned(address) => Status::Unplanned(format!("waits for {address}, which could not be planned")),
            Self::Unfinished(address) => Status::Unplanned(format!(
                "depends on {address}, whose last apply did not finish and which is not selected"
            )),
        }
    }
}

/// Nodes of one declaration, which an edge joins by machine where it can.
#[derive(Default)]
pub(super) struct Siblings {
    pub all: Vec<NodeIndex>,
    by_machine: HashMap<String, Vec<NodeIndex>>,
}

impl Siblings {
    pub fn add(&mut self, node: NodeIndex, machine: &str) {
        self.all.push(node);
        self.by_machine.entry(machine.into()).or_default().push(node);
    }

    /// Those on `machine`, or all if none is there or the other end lives on no machine.
    pub fn joined_with(&self, machine: Option<&str>) -> &[NodeIndex] {
        machine.and_then(|name| self.by_machine.get(name)).unwrap_or(&self.all)
    }
}

/// The tokens that `sources` hold for a resource: one for each trigger's latest change.
pub(super) fn trigger_tokens<'a>(resource: &Resource, sources: impl Iterator<Item = &'a Stored>) -> BTreeSet<String> {
    let earlier_id = resource.record.as_ref().map(|record| &record.id);
    let token =
        |source: &Stored| source.notifies.get(&resource.id).or_else(|| source.notifies.get(earlier_id?)).cloned();
    sources.filter_map(token).collect()
}

/// Whether a trigger changed after the resource last acted on it.
pub(super) fn is_owed(resource: &Resource, tokens: &BTreeSet<String>) -> bool {
    match &resource.record {
        Some(record) => record.owed || !tokens.is_subset(&record.seen),
        None => !tokens.is_empty(),
    }
}
