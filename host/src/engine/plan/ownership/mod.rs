//! Which objects Lectern made, and what becomes of one that a resource lets go of.
//!
//! A kind that tracks objects reports, with each plan, those that the resource holds and needs. Once the walk has
//! all the reports, the [`settlement`] decides what each resource may remove. Those whose instructions changed are
//! planned again, until nothing changes. A lexicon thus never has to guess what other resources want.

mod conflicts;
mod names;
mod party;
mod settlement;
mod transfer;
mod unplanned;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
pub(crate) use transfer::Transfer;

use self::party::{Party, Standing};
use self::settlement::PartyDecision;
use self::unplanned::UnplannedReports;
use super::node::{NodeIndex, Status};
use super::planner::Planner;
use super::removal::{Departure, Removing, is_deleted_on_removal};
use crate::engine::invoke::question::Question;
use crate::engine::invoke::resource::Resource;
use crate::model::{
    Change, Custody, Inventory, ObjectReport, Objects, OnRemove, PathRole, Problem, Result, Stored, tracks_objects,
};

static NO_OBJECTS: Objects = Objects::new();
static NO_CUSTODY: LazyLock<Custody> = LazyLock::new(Custody::default);

/// The report in a plan, if the kind gives one.
pub(crate) fn read_report(question: &Question, change: &Change) -> Result<Option<ObjectReport>> {
    #[derive(Deserialize)]
    struct Memo {
        objects: ObjectReport,
    }
    if !question.kind().is_some_and(tracks_objects) {
        return Ok(None);
    }
    let Memo { objects: mut report } = serde_json::from_str(&change.memo).map_err(|error| {
        Problem::failed(format!(
            "lexicon `{}` gave no readable account of its objects: {error}",
            question.resource.lexicon
        ))
    })?;
    if report.provisional && question.custody.settled {
        return Err(Problem::failed("something is in its way that Lectern may not remove"));
    }
    if change.effects.is_empty() {
        report.objects.values_mut().for_each(|object| object.made = false);
    }
    Ok(Some(report))
}

/// The absolute names of the objects that a record manages.
pub(crate) fn managed_names(inventory: &Inventory) -> impl Iterator<Item = String> {
    let managed = inventory.objects.iter().filter(|(_, object)| object.is_managed());
    managed.map(|(name, _)| names::absolute(name, inventory.base.as_deref()).into_owned())
}

/// What one walk's settlement leaves for the next, and for the apply.
#[derive(Default)]
pub(crate) struct Ownership {
    /// By address.
    pub custody: HashMap<String, Arc<Custody>>,
    /// The records that inherit objects although the plan leaves them alone, as they are to be stored.
    pub heirs: BTreeMap<String, Stored>,
    /// The resources whose changes are right only together.
    pub applied_together: BTreeSet<String>,
    /// The resources that have something left to remove once the holes on their machine are planned.
    pub postponed: BTreeSet<String>,
    unplanned_reports: UnplannedReports,
}

/// Whether the resources' instructions are those that they were planned with.
#[derive(PartialEq)]
pub(crate) enum Settling {
    Settled,
    PlanAgain,
}

/// Where a party stands in the plan.
#[derive(Clone, Copy)]
enum PartySource<'a> {
    Node(NodeIndex),
    Departure(usize),
    Record(&'a str),
}

#[derive(Default)]
struct Group<'a> {
    parties: Vec<Party<'a>>,
    sources: Vec<(PartySource<'a>, Option<&'a Inventory>)>,
}

/// Settles every machine's objects, and tells each resource the result.
pub(crate) async fn settle(planner: &mut Planner, departures: &mut [Departure], removing: Removing) -> Settling {
    let mut unplanned_reports = std::mem::take(&mut planner.ownership.unplanned_reports);
    unplanned_reports.complete_departures(planner, departures).await;
    if planner.nodes.iter().any(|node| matches!(node.status, Status::Untouched)) {
        let groups = group(planner, departures, &unplanned_reports, removing).into_iter();
        let busy: Vec<_> = groups
            .filter(|(_, group)| group.removes())
            .map(|((lexicon, machine), _)| (lexicon.into(), machine.into()))
            .collect();
        unplanned_reports.look_at_unselected(planner, departures, &busy, removing).await;
    }

    let (mut nodes, mut leaving, mut heirs) = (Vec::new(), Vec::new(), BTreeMap::new());
    let (mut applied_together, mut postponed) = (BTreeSet::new(), BTreeSet::new());
    for ((lexicon, machine), group) in group(planner, departures, &unplanned_reports, removing) {
        let (base, undecided) = (group.base(), undecided(planner, lexicon, machine));
        let decisions = settlement::settle(&group.parties, base, undecided.is_some());
        for ((party, (source, inventory)), mut decision) in group.parties.iter().zip(&group.sources).zip(decisions) {
            let base = inventory.and_then(|inventory| inventory.base.as_deref()).or(base).map(Into::into);
            let transfer = Transfer::new(Inventory { base, objects: party.had.clone() }, &mut decision);
            applied_together.extend(decision.is_applied_together.then(|| party.address.to_owned()));
            postponed.extend(decision.postpones.then(|| party.address.to_owned()));
            let cleared_by = decision.cleared_by.and_then(|clearer| match group.sources[clearer] {
                (PartySource::Node(node), _) => Some(node),
                _ => None,
            });
            match *source {
                PartySource::Node(node) => nodes.push((node, decision, transfer)),
                PartySource::Departure(position) => leaving.push((position, decision, transfer, undecided, cleared_by)),
                PartySource::Record(address) if transfer.inherits => {
                    let mut record = Stored::clone(&planner.state.records[address]);
                    record.supplement.objects = Some(transfer.before);
                    heirs.insert(address.to_owned(), record);
                }
                PartySource::Record(_) => {}
            }
        }
    }
    for (position, decision, transfer, undecided, cleared_by) in leaving {
        departures[position].cleared_by = cleared_by.filter(|_| decision.custody.release.is_empty());
        let held_back = undecided.and_then(|node| planner.nodes[node].obstacle_for_dependents());
        instruct_departure(&mut departures[position], decision, transfer, held_back.map(|why| why.status()));
    }
    (planner.ownership.unplanned_reports, planner.ownership.heirs) = (unplanned_reports, heirs);
    (planner.ownership.applied_together, planner.ownership.postponed) = (applied_together, postponed);
    instruct_nodes(planner, nodes)
}

fn instruct_nodes(planner: &mut Planner, nodes: Vec<(NodeIndex, PartyDecision, Transfer)>) -> Settling {
    let (mut progress, mut refused) = (Settling::Settled, false);
    for (index, decision, transfer) in nodes {
        let node = &mut planner.nodes[index];
        let Status::Observed(observed) = &mut node.status else { continue };
        let question = &mut observed.prepared.question;
        if *question.custody != decision.custody {
            planner.ownership.custody.insert(node.resource.address.clone(), decision.custody.into());
            progress = Settling::PlanAgain;
        }
        question.transfer = transfer.into();
        refused |= !decision.conflicts.is_empty();
        let blamed =
            decision.conflicts.into_iter().map(|problem| node.resource.blame(&planner.workspace.project, problem));
        planner.problems.0.extend(blamed);
    }
    if refused { Settling::Settled } else { progress }
}

fn instruct_departure(
    departure: &mut Departure,
    decision: PartyDecision,
    transfer: Transfer,
    held_back: Option<Status>,
) {
    if let Some(heir) = decision.awaits {
        let message = format!("{heir} needs something that it made, and is not selected");
        departure.problems = Problem::invalid(message).hint(format!("select {heir} too")).into();
    } else if decision.custody.release.is_empty() {
        departure.status = Status::Forget(decision.reason.unwrap_or_else(|| "there is nothing left to delete".into()));
    } else if let Some(status) = held_back {
        departure.status = status;
    }
    (departure.custody, departure.transfer) = (Custody { settled: true, ..decision.custody }.into(), transfer.into());
}

/// A resource on the machine that could not be planned, and whose objects its record does not tell.
fn undecided(planner: &Planner, lexicon: &str, machine: &str) -> Option<NodeIndex> {
    let workspace = &planner.workspace;
    let may_hold_anything = |resource: &Resource| {
        let takes_path = |kind: &crate::model::Kind| kind.paths.values().any(|role| *role == PathRole::Target);
        let bound = workspace.bound(lexicon);
        bound.iter().any(|bound| bound.kind(&resource.kind).is_ok_and(|kind| tracks_objects(kind) && takes_path(kind)))
    };
    let is_as_recorded = |resource: &Resource| {
        let desired =
            resource.instance.as_ref().and_then(|it| workspace.project.resolve(it, &planner.outputs.by_instance).ok());
        let applied = resource.record.as_ref().filter(|record| record.pending.is_none());
        desired.zip(applied).is_some_and(|(desired, record)| desired.without_secrets() == record.declaration)
    };
    let unplanned = planner.unplanned.iter().map(|&index| (index, &planner.nodes[index]));
    let here = unplanned.filter(|(_, node)| node.resource.lexicon == lexicon && node.resource.machine.name == machine);
    let unknown = here.filter(|(_, node)| may_hold_anything(&node.resource) && !is_as_recorded(&node.resource));
    unknown.min_by_key(|(_, node)| node.rank).map(|(index, _)| index)
}

/// The parties by lexicon and machine.
fn group<'a>(
    planner: &'a Planner,
    departures: &'a [Departure],
    unplanned_reports: &'a UnplannedReports,
    removing: Removing,
) -> BTreeMap<(&'a str, &'a str), Group<'a>> {
    let mut groups = BTreeMap::<_, Group>::new();
    let mut add = |lexicon: &'a str, machine: &'a str, source, record: Option<&'a Stored>, mut party: Party<'a>| {
        let inventory = record.and_then(|record| record.supplement.objects.as_ref());
        if inventory.is_some() || party.report.is_some() {
            let earlier = party.report.filter(|_| record.is_some()).map(|report| &report.earlier);
            party.had = inventory.map(|inventory| &inventory.objects).or(earlier).unwrap_or(&NO_OBJECTS);
            party.prevents_destroy = record.is_some_and(|record| record.lifecycle.prevent_destroy);
            let group = groups.entry((lexicon, machine)).or_default();
            group.parties.push(party);
            group.sources.push((source, inventory));
        }
    };
    let party = |address: &'a str, standing| Party {
        address,
        standing,
        had: &NO_OBJECTS,
        report: None,
        custody: &NO_CUSTODY,
        claims: &[],
        has_effects: false,
        prevents_destroy: false,
        forgets: false,
    };
    let mut unplanned: BTreeMap<_, _> =
        planner.state.records.iter().map(|(at, record)| (at.as_str(), record)).collect();
    for (position, Departure { resource, status, problems, .. }) in departures.iter().enumerate() {
        let standing = match status {
            Status::Untouched if !problems.0.is_empty() => continue,
            Status::Untouched if resource.lifecycle.on_remove == Some(OnRemove::Delete) => Standing::Deleted,
            Status::Untouched => Standing::Leaving,
            Status::Forget(_) => Standing::Forgotten,
            _ => continue,
        };
        unplanned.remove(resource.address.as_str());
        let (record, party) = (resource.record.as_deref(), party(&resource.address, standing));
        if standing != Standing::Forgotten {
            add(&resource.lexicon, &resource.machine.name, PartySource::Departure(position), record, party);
        } else if resource.lifecycle.on_remove == Some(OnRemove::Forget) {
            add(&resource.lexicon, &resource.machine.name, PartySource::Record(&resource.address), record, party);
        } else if record.is_some_and(|record| !is_deleted_on_removal(record)) {
            // It made nothing, but may have written a secret to what it found.
            let party = Party { standing: Standing::Leaving, ..party };
            add(&resource.lexicon, &resource.machine.name, PartySource::Record(&resource.address), record, party);
        }
    }
    let mut nodes: Vec<_> = planner.nodes.iter().enumerate().collect();
    nodes.sort_by_key(|(_, node)| node.rank);
    for (index, node) in nodes {
        let (resource, address) = (&node.resource, node.address());
        let stored_at = resource.moved_from.as_deref().unwrap_or(address);
        let is_recorded = unplanned.remove(stored_at).is_some() && resource.record.is_some();
        let (source, party) = match node.observed() {
            Some(observed) => {
                let (report, custody) = (observed.objects.as_ref(), &*observed.question().custody);
                let (claims, has_effects) = (&observed.change.claims, node.writes());
                let forgets = resource.lifecycle.on_remove == Some(OnRemove::Forget);
                (
                    PartySource::Node(index),
                    Party { report, custody, claims, has_effects, forgets, ..party(address, Standing::Converging) },
                )
            }
            None if removing == Removing::Everything && !is_recorded => continue,
            None => {
                let standing = if is_recorded { Standing::Staying } else { Standing::Unrecorded };
                let claims = resource.record.as_ref().map_or(&[][..], |record| &record.claims);
                (
                    PartySource::Record(stored_at),
                    Party { report: unplanned_reports.report(address), claims, ..party(address, standing) },
                )
            }
        };
        add(&resource.lexicon, &resource.machine.name, source, resource.record.as_deref(), party);
    }
    for (address, record) in unplanned {
        let lexicon = record.kind.split('.').next().unwrap_or_default();
        add(lexicon, &record.machine, PartySource::Record(address), Some(record), party(address, Standing::Orphaned));
    }
    groups
}

impl<'a> Group<'a> {
    /// Whether the plan may remove or overwrite anything that is not the remover's own.
    fn removes(&self) -> bool {
        let takes = |report: &ObjectReport| !report.takes.is_empty() || !report.obstacles.is_empty();
        self.parties.iter().any(|party| party.lets_go().next().is_some() || party.planned().is_some_and(takes))
    }

    /// Where relative names start: as seen in this run, or else as last recorded.
    fn base(&self) -> Option<&'a str> {
        let seen = self.parties.iter().find_map(|party| party.report?.base.as_deref());
        seen.or_else(|| self.sources.iter().find_map(|(_, inventory)| (*inventory)?.base.as_deref()))
    }
}
