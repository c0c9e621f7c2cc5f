//! Which objects Lectern made, and what becomes of one that a resource lets go of.
//!
//! A kind that tracks objects reports, with each plan, those that the resource holds and needs. Once the walk has
//! all the reports, the [`settlement`] decides what each resource may remove. Those whose instructions changed are
//! planned again, until nothing changes. A lexicon thus never has to guess what other resources want.

mod conflicts;
mod groups;
mod names;
mod overlaps;
mod party;
mod settlement;
mod staying;
mod transfer;
mod unplanned;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use conflicts::shown as shown_name;
use serde::Deserialize;
pub(crate) use transfer::Transfer;

use self::groups::{PartySource, group};
use self::settlement::{Knowledge, PartyDecision};
use self::staying::StayingObjects;
use self::unplanned::UnplannedReports;
use super::node::{NodeIndex, Status};
use super::planner::Planner;
use super::removal::{Departure, Removing};
use crate::engine::invoke::question::Question;
use crate::model::{Change, Custody, Inventory, ObjectReport, Problem, Result, Stored, tracks_objects};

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

/// A name in a report or its custody, as every resource on the machine would spell it.
pub(crate) fn absolute_name(name: &str, report: &ObjectReport) -> String {
    names::absolute(name, report.base.as_deref()).into_owned()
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
    pub staying: StayingObjects,
    unplanned_reports: UnplannedReports,
}

/// Whether the resources' instructions are those that they were planned with.
#[derive(PartialEq)]
pub(crate) enum Settling {
    Settled,
    PlanAgain,
}

/// Settles every machine's objects, and tells each resource the result.
pub(crate) async fn settle(planner: &mut Planner, departures: &mut [Departure], removing: Removing) -> Settling {
    let mut unplanned_reports = std::mem::take(&mut planner.ownership.unplanned_reports);
    unplanned_reports.complete_departures(planner, departures).await;
    if planner.nodes.iter().any(|node| matches!(node.status, Status::Untouched)) {
        let groups = group(planner, departures, &unplanned_reports, removing).into_iter();
        let busy = groups.filter(|(_, group)| group.removes()).map(|(place, _)| place).collect();
        let questions = unplanned::unselected_questions(planner, departures, &busy, removing);
        unplanned_reports.ask(planner, questions).await;
    }

    let (mut nodes, mut leaving, mut heirs) = (Vec::new(), Vec::new(), BTreeMap::new());
    let (mut applied_together, mut postponed) = (BTreeSet::new(), BTreeSet::new());
    let (undecided, mut staying) = (groups::undecided(planner), StayingObjects::default());
    for (place, group) in group(planner, departures, &unplanned_reports, removing) {
        let (base, undecided) = (group.base(), undecided.get(&place).copied());
        let knowledge = if undecided.is_some() { Knowledge::Partial } else { Knowledge::Complete };
        staying.add(place, &group.parties, base);
        for (position, mut decision) in settlement::settle(&group.parties, base, knowledge).into_iter().enumerate() {
            let (party, base) = (&group.parties[position], group.recorded_bases[position].or(base).map(Into::into));
            let transfer = Transfer::new(Inventory { base, objects: party.had.clone() }, &mut decision);
            applied_together.extend(decision.is_applied_together.then(|| party.address.to_owned()));
            postponed.extend(decision.postpones.then(|| party.address.to_owned()));
            let cleared_by = decision.cleared_by.and_then(|clearer| match group.sources[clearer] {
                PartySource::Node(node) => Some(node),
                _ => None,
            });
            match group.sources[position] {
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
    planner.ownership.staying = staying;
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
