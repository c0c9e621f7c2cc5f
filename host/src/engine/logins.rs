//! Starts logging in to busy machines while the run is still getting their resources ready.

use std::collections::BTreeMap;

use super::planner::expand_statically;
use super::selection::{Candidate, Selector};
use super::workspace::Workspace;

/// Fewer are ready too soon to gain anything, and may well need no connection.
const FEWEST_RESOURCES: usize = 100;

impl Workspace {
    /// Counts only selected resources that wait for nothing, since an upstream may be what makes a machine reachable.
    pub(super) fn log_in_early(&self, selector: &Selector) {
        let mut counts = BTreeMap::<_, usize>::new();
        let mut logins_left = self.settings.parallelism;
        for (index, declaration) in self.project.declarations.iter().enumerate() {
            let Some(lexicon) = self.bound(&declaration.lexicon).filter(|_| declaration.upstream.is_empty()) else {
                continue;
            };
            let (id, tags) = (declaration.id.as_str(), declaration.tags.as_slice());
            for instance in expand_statically(&self.project, index).into_iter().flatten() {
                if !selector.selects(Candidate { address: &instance.address, id, tags, machine: &instance.machine }) {
                    continue;
                }
                let count = counts.entry((&declaration.lexicon, instance.machine.name.clone())).or_default();
                *count += 1;
                if *count == FEWEST_RESOURCES && logins_left > 0 {
                    logins_left -= 1;
                    lexicon.authority.log_in(instance.machine);
                }
            }
        }
    }
}
