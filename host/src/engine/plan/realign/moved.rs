//! The records of instances whose address does not say where they run: those with `once` or `run_on`.

use std::sync::Arc;

use super::{Shifts, shift, spare_address};
use crate::engine::plan::planner::Planner;
use crate::engine::select::selector::Selectable;
use crate::model::Snapshot;
use crate::project::ResourceInstance;

/// Keeps what runs once on the machine that it was applied for, as long as that is in its group.
pub(crate) fn as_recorded(mut instances: Vec<ResourceInstance>, state: &Snapshot) -> Vec<ResourceInstance> {
    for instance in instances.iter_mut().filter(|instance| instance.runs_once()) {
        if let Some(record) = state.records.get(&instance.address) {
            instance.prefer_member(record.member());
        }
    }
    instances
}

/// Deals with each record that was made on another machine than its instance now runs on.
///
/// What ran once and holds nothing there, such as a migration, has still run. Any other record is set aside, so that
/// what it made is removed from the old machine, and its instance starts from none.
pub(crate) fn realign_moved(planner: &mut Planner, instances: &[ResourceInstance]) {
    let (workspace, mut set_aside) = (planner.workspace.clone(), Shifts::new());
    for instance in instances {
        let (address, machine) = (&instance.address, &instance.machine);
        let Some(record) = planner.state.records.get(address) else { continue };
        let is_elsewhere = record.machine != machine.name;
        let is_rebuilt = instance.runs_once() && record.machine_identity != machine.identity;
        if !is_elsewhere && !is_rebuilt {
            continue;
        }
        let declaration = &workspace.project.declarations[instance.declaration];
        let (id, tags) = (&declaration.id, &declaration.tags);
        if !planner.purpose.selector.selects(Selectable { address, id, tags, machine: instance.member() }) {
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
