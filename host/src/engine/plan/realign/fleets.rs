//! Keeps records with their real machines after the positions of a fleet's list have shifted.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::{KeyedName, Shifts, shift};
use crate::engine::plan::planner::Planner;
use crate::model::{Machine, Snapshot, Stored, Transport, digest_json, split_address};

/// What a record needs to find its machine again, if the machine has nothing but a position to go by.
pub(crate) fn destination_to_record(machine: &Machine) -> Option<String> {
    (machine.identity.is_none() && KeyedName::parse(&machine.name).is_positional()).then(|| destination(machine))
}

/// The same for the member of a resource that runs on another machine.
pub(crate) fn member_to_record(member: &Machine) -> Option<String> {
    KeyedName::parse(&member.name).is_positional().then(|| known_by(member))
}

fn known_by(machine: &Machine) -> String {
    machine.identity.clone().unwrap_or_else(|| destination(machine))
}

fn destination(machine: &Machine) -> String {
    let route = match &machine.transport {
        Transport::Ssh(ssh) => json!([ssh.destination, ssh.port, ssh.jump]),
        other => json!(other),
    };
    digest_json("lectern destination 1", &route)
}

/// The machines that records were applied on or for, each with its identity or destination if a position names it.
fn recorded_machines(state: &Snapshot) -> impl Iterator<Item = (&String, Option<&String>)> {
    let all = state.records.values().flat_map(|record| {
        let own = record.machine_identity.as_ref().or(record.supplement.destination.as_ref());
        let member = record.supplement.member.as_ref().map(|name| (name, record.supplement.member_known_by.as_ref()));
        member.into_iter().chain([(&record.machine, own)])
    });
    all.map(|(name, known_by)| (name, known_by.filter(|_| KeyedName::parse(name).is_positional())))
}

/// The fleets in which records could follow their machines.
pub(super) fn positional(state: &Snapshot) -> BTreeSet<String> {
    let machines = recorded_machines(state).filter(|(_, known_by)| known_by.is_some());
    machines.map(|(name, _)| KeyedName::parse(name).list.to_owned()).collect()
}

/// Moves the records of each fleet that has become known.
pub(crate) fn realign_fleets(planner: &mut Planner) {
    for fleet in planner.realignment.open_fleets.clone() {
        let Some(members) = planner.workspace.project.fleet(&fleet, &planner.outputs.by_instance) else { continue };
        planner.realignment.open_fleets.remove(&fleet);
        let names = new_names(&planner.state, &fleet, &members);
        let readdress = |(address, record): (&String, &Arc<Stored>)| {
            let (stem, place) = split_address(address);
            let is_moved = [&record.machine, record.member()].into_iter().any(|name| names.contains_key(name));
            let new = names.get(place).map(|name| format!("{stem}@{name}"));
            Some((new.or_else(|| is_moved.then(|| address.clone()))?, address.clone()))
        };
        let shifts: Shifts = planner.state.records.iter().filter_map(readdress).collect();
        // Of a plan's parts, only the one that has these addresses moves them.
        let concerns = |part: &BTreeSet<String>| shifts.keys().any(|address| part.contains(address));
        if planner.purpose.selector.only.as_ref().is_none_or(concerns) {
            shift(planner, shifts, |stored| {
                let Stored { record, supplement } = Arc::make_mut(stored);
                for name in supplement.member.iter_mut().chain([&mut record.machine]) {
                    *name = names.get(name).unwrap_or(name).clone();
                }
            });
        }
    }
}

/// For each recorded machine name whose records belong elsewhere, where that is.
fn new_names(state: &Snapshot, fleet: &str, members: &[Arc<Machine>]) -> BTreeMap<String, String> {
    let mut recorded = BTreeMap::<&str, BTreeSet<&String>>::new();
    for (name, known_by) in recorded_machines(state).filter(|(name, _)| KeyedName::parse(name).list == fleet) {
        recorded.entry(name).or_default().extend(known_by);
    }
    let mut unpaired = recorded.clone();
    let mut newcomers = HashMap::new();
    for member in members {
        let known_by = known_by(member);
        if unpaired.get(member.name.as_str()).is_some_and(|applied| applied.contains(&known_by)) {
            unpaired.remove(member.name.as_str());
        } else {
            newcomers.entry(known_by).or_insert(&member.name);
        }
    }
    let mut names = BTreeMap::new();
    unpaired.retain(|&old, applied| {
        let new = applied.iter().find_map(|known_by| newcomers.remove(*known_by));
        names.extend(new.map(|new| (old.to_owned(), new.clone())));
        new.is_none()
    });
    // Once a list has shifted, a position says nothing about the machine that now has it.
    let taken: BTreeSet<_> = names.values().cloned().collect();
    let is_uncertain = |old: &str| !taken.is_empty() && KeyedName::parse(old).is_positional();
    let left = unpaired
        .into_iter()
        .filter(|(old, applied)| taken.contains(*old) || (is_uncertain(old) && !applied.is_empty()));
    for (old, _) in left {
        names.insert(old.into(), KeyedName::parse(old).spare(|spare| !recorded.contains_key(spare.as_str())));
    }
    names
}
