//! The records of instances whose address does not say where they run: those with `once` or `run_on`.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Shifts, shift, spare_address};
use crate::engine::plan::planner::Planner;
use crate::engine::select::selector::Selectable;
use crate::model::{Snapshot, Stored, split_address};
use crate::project::ResourceInstance;

/// Keeps what runs once on the machine that it was applied for, as long as that is in its group.
pub(crate) fn as_recorded(mut instances: Vec<ResourceInstance>, state: &Snapshot) -> Vec<ResourceInstance> {
    for instance in instances.iter_mut().filter(|instance| instance.runs_once()) {
        let address = instance.address.clone();
        match state.records.get(&address) {
            Some(record) => instance.prefer_member(|name| name == record.member()),
            None => instance.prefer_member(|name| state.records.contains_key(&format!("{address}@{name}"))),
        }
    }
    instances
}

fn is_selected(planner: &Planner, instance: &ResourceInstance) -> bool {
    let declaration = &planner.workspace.project.declarations[instance.declaration];
    let (address, id, tags) = (&instance.address, &declaration.id, &declaration.tags);
    planner.purpose.selector.selects(Selectable { address, id, tags, machine: instance.member() })
}

/// Gives an instance the record that it had before `once` was turned on or off, which changes its address.
fn follow_once(planner: &mut Planner, instance: &ResourceInstance) {
    let (address, member, records) = (&instance.address, &instance.member().name, &planner.state.records);
    if records.contains_key(address) {
        return;
    }
    let former = if instance.runs_once() { format!("{address}@{member}") } else { split_address(address).0.into() };
    let declaration = &planner.workspace.project.declarations[instance.declaration];
    let is_own = |record: &Arc<Stored>| {
        record.member() == member
            && record.kind.split_once('.') == Some((&declaration.lexicon, &declaration.kind))
            && planner.moves.is_undeclared(&former, record)
    };
    if !records.get(&former).is_some_and(is_own) || !is_selected(planner, instance) {
        return;
    }
    // It takes over the triggers of all its machines, and must not answer again what has been answered there.
    let prefix = format!("{address}@");
    let others = records.range(prefix.clone()..).take_while(|(other, _)| other.starts_with(&prefix));
    let seen: BTreeSet<_> = others.clone().flat_map(|(_, record)| record.seen.iter().cloned()).collect();
    let is_owed = others.clone().any(|(_, record)| record.owed);
    shift(planner, [(address.clone(), former)].into(), |record| {
        let record = Arc::make_mut(record);
        record.seen.extend(seen.iter().cloned());
        record.owed |= is_owed;
    });
}

/// Deals with each record that was made on another machine than its instance now runs on.
///
/// What ran once and holds nothing there, such as a migration, has still run. Any other record is set aside, so that
/// what it made is removed from the old machine, and its instance starts from none.
pub(crate) fn realign_moved(planner: &mut Planner, instances: &[ResourceInstance]) {
    let mut set_aside = Shifts::new();
    for instance in instances {
        follow_once(planner, instance);
        let (address, machine) = (&instance.address, &instance.machine);
        let Some(record) = planner.state.records.get(address) else { continue };
        let is_elsewhere = record.machine != machine.name;
        let is_rebuilt = instance.runs_once() && record.machine_identity != machine.identity;
        if !is_elsewhere && !is_rebuilt {
            continue;
        }
        if !is_selected(planner, instance) {
            continue;
        }
        let holds_objects = record.supplement.objects.as_ref().is_some_and(|held| !held.objects.is_empty());
        if instance.runs_once() && record.claims.is_empty() && !holds_objects {
            shift(planner, [(address.clone(), address.clone())].into(), |record| {
                let record = Arc::make_mut(record);
                (record.record.machine, record.record.machine_identity) =
                    (machine.name.clone(), machine.identity.clone());
            });
        } else if is_elsewhere {
            set_aside.insert(spare_address(&planner.state, address), address.clone());
        }
    }
    shift(planner, set_aside, |_| {});
}
