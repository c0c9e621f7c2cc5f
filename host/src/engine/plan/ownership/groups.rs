//! Sorts a plan's resources and records into the groups that can share objects.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::party::{Party, Standing};
use super::unplanned::UnplannedReports;
use crate::engine::invoke::resource::Resource;
use crate::engine::plan::node::{NodeIndex, Status};
use crate::engine::plan::planner::Planner;
use crate::engine::plan::removal::{Departure, Removing, is_deleted_on_removal};
use crate::model::{Custody, Kind, ObjectReport, Objects, OnRemove, PathRole, Stored, tracks_objects};

static NO_OBJECTS: Objects = Objects::new();
static NO_CUSTODY: LazyLock<Custody> = LazyLock::new(Custody::default);

/// Resources share objects only within one of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectSpace<'a> {
    pub lexicon: &'a str,
    pub machine: &'a str,
}

impl<'a> ObjectSpace<'a> {
    pub fn of(resource: &'a Resource) -> Self {
        Self { lexicon: &resource.lexicon, machine: &resource.machine.name }
    }
}

/// Where a party stands in the plan.
#[derive(Clone, Copy)]
pub(super) enum PartySource<'a> {
    Node(NodeIndex),
    Departure(usize),
    Record(&'a str),
}

/// The lists are in the same order.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub parties: Vec<Party<'a>>,
    pub sources: Vec<PartySource<'a>>,
    /// Where the relative names in each party's record start.
    pub recorded_bases: Vec<Option<&'a str>>,
}

/// The parties by lexicon and machine.
pub(super) fn group<'a>(
    planner: &'a Planner,
    departures: &'a [Departure],
    unplanned_reports: &'a UnplannedReports,
    removing: Removing,
) -> BTreeMap<ObjectSpace<'a>, Group<'a>> {
    let mut groups = BTreeMap::<_, Group>::new();
    let mut add = |lexicon: &'a str, machine: &'a str, source, record: Option<&'a Stored>, mut party: Party<'a>| {
        let inventory = record.and_then(|record| record.supplement.objects.as_ref());
        if inventory.is_some() || party.report.is_some() {
            let earlier = party.report.filter(|_| record.is_some()).map(|report| &report.earlier);
            party.had = inventory.map(|inventory| &inventory.objects).or(earlier).unwrap_or(&NO_OBJECTS);
            party.prevents_destroy = record.is_some_and(|record| record.lifecycle.prevent_destroy);
            let group = groups.entry(ObjectSpace { lexicon, machine }).or_default();
            group.parties.push(party);
            group.sources.push(source);
            group.recorded_bases.push(inventory.and_then(|inventory| inventory.base.as_deref()));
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
        add(lexicon, &record.machine, PartySource::Record(address), Some(record), party(address, Standing::Undeclared));
    }
    groups
}

impl<'a> Group<'a> {
    /// Whether the plan may remove or overwrite anything that is not the remover's own.
    pub fn removes(&self) -> bool {
        let takes = |report: &ObjectReport| !report.takes.is_empty() || !report.obstacles.is_empty();
        self.parties.iter().any(|party| party.lets_go().next().is_some() || party.planned().is_some_and(takes))
    }

    /// Where relative names start: as seen in this run, or else as last recorded.
    pub fn base(&self) -> Option<&'a str> {
        let seen = self.parties.iter().find_map(|party| party.report?.base.as_deref());
        seen.or_else(|| self.recorded_bases.iter().find_map(|base| *base))
    }
}

fn takes(kind: &Kind, role: PathRole) -> bool {
    kind.paths.values().any(|given| *given == role)
}

/// For each place, the first resource that could not be planned and whose objects its record does not tell.
pub(super) fn undecided(planner: &Planner) -> BTreeMap<ObjectSpace<'_>, NodeIndex> {
    let workspace = &planner.workspace;
    let is_of_kind = |resource: &Resource, test: fn(&Kind) -> bool| {
        workspace.bound(&resource.lexicon).is_some_and(|bound| bound.kind(&resource.kind).is_ok_and(test))
    };
    let may_hold_anything = |resource: &Resource| {
        is_of_kind(resource, |kind| tracks_objects(kind) && (!kind.on_machine || takes(kind, PathRole::Target)))
    };
    // Away from machines, it may be the files that name the objects, and a record does not keep them.
    let is_told_by_files =
        |resource: &Resource| is_of_kind(resource, |kind| !kind.on_machine && takes(kind, PathRole::Content));
    let is_as_recorded = |resource: &Resource| {
        let desired =
            resource.instance.as_ref().and_then(|it| workspace.project.resolve(it, &planner.outputs.by_instance).ok());
        let applied = resource.record.as_ref().filter(|record| record.pending.is_none());
        desired.zip(applied).is_some_and(|(desired, record)| desired.without_secrets() == record.declaration)
    };
    let nodes = planner.nodes.iter().enumerate();
    let unplanned = nodes.filter(|(_, node)| matches!(node.status, Status::Deferred(_) | Status::Unplanned(_)));
    let is_unknown = |it: &Resource| may_hold_anything(it) && (is_told_by_files(it) || !is_as_recorded(it));
    let mut unknown: Vec<_> = unplanned.filter(|(_, node)| is_unknown(&node.resource)).collect();
    unknown.sort_by_key(|(_, node)| std::cmp::Reverse(node.rank));
    unknown.into_iter().map(|(index, node)| (ObjectSpace::of(&node.resource), index)).collect()
}
