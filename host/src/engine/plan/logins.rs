//! Starts logging in to busy machines while the run is still getting their resources ready.

use std::collections::BTreeMap;

use super::planner::expand_statically;
use crate::engine::select::selector::{Selectable, Selector};
use crate::engine::workspace::Workspace;

/// Fewer are ready too soon to gain anything, and may well need no connection.
const FEWEST_RESOURCES: usize = 100;

/// Counts only selected resources that wait for nothing, since an upstream may be what makes a machine reachable.
pub(crate) fn log_in_early(workspace: &Workspace, selector: &Selector) {
    // No machine is reached before it is known to be a trusted one.
    if workspace.trust.is_some() {
        return;
    }
    let mut counts = BTreeMap::<_, usize>::new();
    let mut logins_left = workspace.settings.parallelism;
    for (index, declaration) in workspace.project.declarations.iter().enumerate() {
        let Some(lexicon) = workspace.bound(&declaration.lexicon).filter(|_| !workspace.project.has_upstream(index))
        else {
            continue;
        };
        let (id, tags) = (declaration.id.as_str(), declaration.tags.as_slice());
        for instance in expand_statically(&workspace.project, index).into_iter().flatten().filter(|it| !it.runs_once())
        {
            if !selector.selects(Selectable { address: &instance.address, id, tags, machine: instance.member() }) {
                continue;
            }
            let count = counts.entry((&declaration.lexicon, instance.machine.name.clone())).or_default();
            *count += 1;
            if *count == FEWEST_RESOURCES && logins_left > 0 {
                logins_left -= 1;
                lexicon.bound_grant.log_in(instance.machine);
            }
        }
    }
}
