//! When a resource is triggered: by a write of its source, or by the source's deletion.
//!
//! A write leaves a token in the source's record. A deletion leaves no record, so before it starts, each resource that
//! it triggers is marked as owed in its own. Which those are is taken from state, since the project may no longer say.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::node::{Node, NodeIndex, Status};
use super::planner::Planner;
use super::upstream::Upstream;
use crate::engine::invoke::resource::Resource;
use crate::model::{Intent, LOCAL, Snapshot, Stored, TriggerIds, TriggerScope, split_address};
use crate::project::{Declaration, DeclarationIndex};
use crate::store::{Edit, Step};

/// The declarations under a node's `triggers`, each with the instances that the node is joined to.
#[derive(Default)]
pub(crate) struct Triggers(pub Vec<(DeclarationIndex, Arc<Upstream>)>);

impl Triggers {
    pub fn iter(&self) -> impl Iterator<Item = &NodeIndex> {
        self.0.iter().flat_map(|(_, upstream)| &upstream.nodes)
    }
}

/// The tokens that `sources` hold for a resource, which name their latest changes.
pub(crate) fn trigger_tokens<'a>(resource: &Resource, sources: impl Iterator<Item = &'a Stored>) -> BTreeSet<String> {
    let earlier_id = resource.record.as_ref().map(|record| &record.id);
    let mut tokens = BTreeSet::new();
    for source in sources {
        let token = source.notifies.get(&resource.id).or_else(|| source.notifies.get(earlier_id?));
        if let Some(token) = token.filter(|token| !tokens.contains(*token)) {
            tokens.insert(token.clone());
        }
    }
    tokens
}

/// Whether a trigger changed after the resource last acted on it.
pub(crate) fn is_owed(resource: &Resource, tokens: &BTreeSet<String>) -> bool {
    match &resource.record {
        Some(record) => record.owed || !tokens.is_subset(&record.seen),
        None => !tokens.is_empty(),
    }
}

fn declared_triggers(node: &Node, declarations: &[Declaration]) -> TriggerIds {
    let scope = |upstream: &Upstream| match upstream.spans_machines && node.resource.place() != LOCAL {
        true => TriggerScope::AnyMachine,
        false => TriggerScope::SameMachine,
    };
    node.triggers.0.iter().map(|(source, upstream)| (declarations[*source].id.clone(), scope(upstream))).collect()
}

/// Records that are no longer declared, by id.
#[derive(Default)]
struct UndeclaredRecords(HashMap<String, UndeclaredOfId>);

#[derive(Default)]
struct UndeclaredOfId {
    machines: HashSet<String>,
    notified: HashSet<String>,
}

impl UndeclaredRecords {
    fn of<'a>(records: impl Iterator<Item = (&'a str, &'a Stored)>) -> Self {
        let mut all = Self::default();
        for (address, record) in records {
            let of_id = all.0.entry(record.id.clone()).or_default();
            of_id.machines.insert(split_address(address).1.into());
            of_id.notified.extend(record.notifies.keys().cloned());
        }
        all
    }

    /// Those that trigger a resource on `machine`: by its record, or by what is `declared` for it now.
    fn triggering(&self, record: Option<&Stored>, mut declared: TriggerIds, machine: &str) -> TriggerIds {
        if let Some(record) = record {
            let notifies = |id: &&String| self.0.get(*id).is_some_and(|of_id| of_id.notified.contains(&record.id));
            let implied = record.upstream.iter().filter(notifies).map(|id| (id.clone(), TriggerScope::SameMachine));
            declared.extend(record.supplement.triggers.clone().unwrap_or_else(|| implied.collect()));
        }
        declared.retain(|id, scope| {
            self.0.get(id).is_some_and(|UndeclaredOfId { machines, .. }| {
                scope.is_everywhere_for(machine) || machines.contains(machine) || machines.contains(LOCAL)
            })
        });
        declared
    }
}

/// What a first pass over the project found to be deleted, and whom that triggers.
#[derive(Clone, Default)]
pub(crate) struct LostTriggers {
    pub deleted: HashSet<String>,
    by_target: HashMap<String, TriggerIds>,
}

impl LostTriggers {
    pub fn of(&self, address: &str) -> Option<&TriggerIds> {
        self.by_target.get(address)
    }
}

fn deletions(planner: &Planner) -> impl Iterator<Item = &Node> {
    planner
        .nodes
        .iter()
        .filter(|node| node.resource.intent == Intent::Remove && (node.writes() || (node.is_cleared && node.is_step())))
}

fn deleted_records(planner: &Planner) -> UndeclaredRecords {
    UndeclaredRecords::of(
        deletions(planner).filter_map(|node| Some((node.address(), node.resource.record.as_deref()?))),
    )
}

/// Some when a deletion triggers a planned resource, which must then be planned again, with all that follows it.
/// Only now can a deletion be told from a rename, or from a record that is just forgotten.
pub(crate) fn find_lost_triggers(planner: &Planner) -> Option<LostTriggers> {
    let deleted = deleted_records(planner);
    if deleted.0.is_empty() || planner.purpose.lost_triggers.is_some() {
        return None;
    }
    let lost = |node: &Node| {
        let (declared, resource) = (declared_triggers(node, &planner.workspace.project.declarations), &node.resource);
        let ids = deleted.triggering(resource.record.as_deref(), declared, resource.place());
        (!ids.is_empty()).then(|| (resource.address.clone(), ids))
    };
    let planned = planner.nodes.iter().filter(|node| node.resource.instance.is_some() && node.observed().is_some());
    let by_target: HashMap<_, _> = planned.filter_map(lost).collect();
    let deleted = deletions(planner).map(|node| node.address().to_owned()).collect();
    (!by_target.is_empty()).then_some(LostTriggers { deleted, by_target })
}

/// The records to mark as owed before anything is deleted, selected or not, by the address that each is stored at.
pub(crate) fn debtors(planner: &Planner) -> BTreeSet<String> {
    let deleted = deleted_records(planner);
    if deleted.0.is_empty() {
        return BTreeSet::new();
    }
    let nodes: HashMap<_, _> = planner
        .nodes
        .iter()
        .map(|node| (node.resource.moved_from.as_deref().unwrap_or(node.address()), node))
        .collect();
    let is_debtor = |address: &str, record: &Stored| {
        let declared = match nodes.get(address) {
            Some(node) if node.resource.intent != Intent::Converge => return false,
            Some(node) if node.observed().is_some() => return node.loses_trigger && node.is_step(),
            Some(node) => declared_triggers(node, &planner.workspace.project.declarations),
            None => TriggerIds::new(),
        };
        !deleted.triggering(Some(record), declared, split_address(address).1).is_empty()
    };
    let records = planner.state.records.iter().filter(|(address, record)| !record.owed && is_debtor(address, record));
    records.map(|(address, _)| address.clone()).collect()
}

/// Marks the `debtors` as owed: in their `writes` where they have any, and otherwise as they are in `state`.
pub(crate) fn note_debts(debtors: &BTreeSet<String>, state: &Snapshot, writes: &mut Vec<Edit>) {
    let mut unwritten: BTreeSet<_> = debtors.iter().collect();
    for write in writes.iter_mut().filter(|write| debtors.contains(&write.address)) {
        unwritten.remove(&write.address);
        write.record.iter_mut().for_each(|record| record.owed = true);
    }
    for address in unwritten {
        let mut record = Stored::clone(&state.records[address]);
        record.owed = true;
        writes.push(Edit { address: address.clone(), step: Step::Bookkeeping, record: Some(record) });
    }
}

/// Decides what a record must say of its triggers, so that a later deletion finds it.
pub(crate) struct TriggerMemory {
    /// Those that this plan leaves in state.
    remaining: UndeclaredRecords,
    /// For each declaration, whether its upstreams' tokens tell its triggers from the rest.
    implied: Vec<bool>,
}

impl TriggerMemory {
    pub fn new(planner: &Planner) -> Self {
        let goes = |node: &&Node| node.resource.intent != Intent::Converge && node.is_step();
        let going: HashSet<_> = planner.nodes.iter().filter(goes).map(Node::address).collect();
        let records =
            planner.recorded_by_id.values().flatten().map(|address| (address, &planner.state.records[address]));
        let remaining = records.filter(|(address, record)| {
            planner.moves.is_undeclared(address, record)
                && !planner.moves.is_taken(address)
                && !going.contains(address.as_str())
        });
        let is_implied = |declaration: &Declaration| {
            declaration.upstream.iter().all(|upstream| {
                let is_trigger = declaration.triggers.contains(upstream);
                planner.declarations[*upstream].nodes.all.iter().all(|&node| {
                    let node = &planner.nodes[node];
                    match &node.resource.record {
                        None => !is_trigger || node.writes() || !matches!(node.status, Status::Observed(_)),
                        Some(record) => record.notifies.contains_key(&declaration.id) == is_trigger,
                    }
                })
            })
        };
        Self {
            remaining: UndeclaredRecords::of(remaining.map(|(address, record)| (address.as_str(), record.as_ref()))),
            implied: planner.workspace.project.declarations.iter().map(is_implied).collect(),
        }
    }

    /// None as long as the other records imply it.
    pub fn of(&self, node: &Node, declarations: &[Declaration]) -> Option<TriggerIds> {
        let record = node.resource.record.as_deref();
        let remaining = self.remaining.triggering(record, BTreeMap::new(), node.resource.place());
        let mut triggers = declared_triggers(node, declarations);
        let is_implied = self.implied[node.declaration()]
            && remaining.is_empty()
            && triggers.values().all(|scope| *scope == TriggerScope::SameMachine)
            && record.is_none_or(|record| record.supplement.triggers.is_none());
        triggers.extend(remaining);
        (!is_implied).then_some(triggers)
    }
}
