//! Where removals stand among the other changes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::node::{NodeIndex, Obstacle, Status};
use super::order::{self, WaitGraph};
use super::planner::Planner;
use super::upstream::{Joined, Siblings};
use super::waits::Waits;
use crate::model::{LOCAL, enclosing_modules, name_some, split_address};

/// How many resources a warning names on each side.
const MOST_NAMED: usize = 3;

/// A deletion waits for what depended on it, and a resource that it triggers waits for the deletion.
pub(crate) fn order_removals(planner: &mut Planner, first: NodeIndex) {
    await_deleted_triggers(planner, first);
    let by_id = removals_by_id(planner, first, |_| true);
    warn_of_unselected_dependents(planner, first, &by_id);
    let mut dependents: HashMap<(&str, Joined), Waits> = HashMap::new();
    for (index, node) in planner.nodes.iter().enumerate() {
        if index < first && matches!(node.status, Status::Untouched) {
            continue;
        }
        let lost = planner.purpose.lost_triggers.as_ref().and_then(|lost| lost.of(node.address()));
        let machine = Some(node.resource.place()).filter(|name| *name != LOCAL);
        let upstream = node.resource.record.iter().flat_map(|record| &record.upstream);
        for (id, parents) in upstream.filter_map(|id| by_id.get_key_value(id)) {
            if !lost.is_some_and(|ids| ids.contains_key(id)) {
                dependents.entry((id, parents.joined_with(machine))).or_default().push(index);
            }
        }
    }
    for ((id, joined), waits) in dependents {
        let waits = waits.into_shared();
        by_id[id].nodes(&joined).iter().for_each(|&parent| planner.nodes[parent].waits.include(&waits));
    }
    // Records from different times can disagree about what follows what.
    order::break_cycles(&mut planner.nodes, first);
}

fn warn_of_unselected_dependents(planner: &mut Planner, first: NodeIndex, by_id: &HashMap<String, Siblings>) {
    let removed: HashSet<_> = planner.nodes[first..].iter().map(|node| node.address()).collect();
    let untouched = planner.nodes[..first].iter().filter(|node| matches!(node.status, Status::Untouched));
    let declared = untouched.filter_map(|node| Some((node.address(), node.resource.record.as_deref()?)));
    let records = planner.state.records.iter().map(|(address, record)| (address.as_str(), &**record));
    let undeclared = records
        .filter(|(address, record)| planner.moves.is_undeclared(address, record) && !planner.moves.is_taken(address));
    let mut unselected: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (address, record) in declared.chain(undeclared).filter(|(address, _)| !removed.contains(address)) {
        let machine = Some(split_address(address).1).filter(|name| *name != LOCAL);
        for parents in record.upstream.iter().filter_map(|id| by_id.get(id)) {
            let parents = parents.nodes(&parents.joined_with(machine));
            let addresses = parents.iter().map(|&parent| planner.nodes[parent].address());
            unselected.entry(name_some(addresses, parents.len(), MOST_NAMED)).or_default().push(address);
        }
    }
    for (parents, addresses) in unselected {
        let (depend, are) = if addresses.len() == 1 { ("depends", "is") } else { ("depend", "are") };
        let named = name_some(&addresses, addresses.len(), MOST_NAMED);
        planner.warnings.push(format!("{named} {depend} on {parents}, but {are} not selected"));
    }
}

fn removals_by_id(planner: &Planner, first: NodeIndex, wanted: impl Fn(&str) -> bool) -> HashMap<String, Siblings> {
    let mut by_id: HashMap<String, Siblings> = HashMap::new();
    for (index, node) in planner.nodes.iter().enumerate().skip(first).filter(|(_, node)| wanted(node.address())) {
        by_id.entry(node.resource.id.clone()).or_default().add(index, node.resource.place());
        // A record may name a whole module, and then waits for it on every machine.
        enclosing_modules(&node.resource.id).for_each(|id| by_id.entry(id.into()).or_default().add(index, LOCAL));
    }
    by_id
}

fn await_deleted_triggers(planner: &mut Planner, first: NodeIndex) {
    let Some(lost) = &planner.purpose.lost_triggers else { return };
    let by_id = removals_by_id(planner, first, |address| lost.deleted.contains(address));
    let mut shared: HashMap<(&str, Joined), Waits> = HashMap::new();
    for node in planner.nodes[..first].iter_mut().filter(|node| node.loses_trigger) {
        let machine = node.resource.place();
        for (id, scope) in lost.of(&node.resource.address).into_iter().flatten() {
            let Some(deletions) = by_id.get(id) else { continue };
            let places = match scope.is_everywhere_for(machine) {
                true => vec![Joined::All],
                false => vec![Joined::On(machine.into()), Joined::On(LOCAL.into())],
            };
            for joined in places {
                let waits = shared.entry((id, joined)).or_insert_with_key(|(_, joined)| {
                    deletions.nodes(joined).iter().copied().collect::<Waits>().into_shared()
                });
                node.waits.include(waits);
            }
        }
    }
}

/// Nothing is deleted while something that it waits for cannot go ahead.
pub(crate) fn hold_back_removals(planner: &mut Planner, first: NodeIndex) {
    /// What stops those that wait for a vertex.
    #[derive(Clone, Default)]
    struct Stops {
        removals: Option<Obstacle>,
        /// The walk has dealt with the obstacles among declared resources.
        declared: Option<Obstacle>,
    }
    let edges = WaitGraph::of(&planner.nodes);
    let mut stops = vec![Stops::default(); edges.waits.len()];
    for vertex in edges.sorted(&planner.nodes) {
        let upstream = || edges.waits[vertex].iter().map(|&other| &stops[other]);
        let met = Stops {
            removals: upstream().filter_map(|stops| stops.removals.as_ref()).max().cloned(),
            declared: upstream().filter_map(|stops| stops.declared.as_ref()).max().cloned(),
        };
        let Some(node) = planner.nodes.get_mut(vertex) else {
            stops[vertex] = met;
            continue;
        };
        let obstacle = if vertex >= first { met.removals } else { met.declared }.filter(|_| node.is_step());
        let is_news = vertex >= first || obstacle.is_some();
        if let Some(obstacle) = obstacle {
            node.status = obstacle.status();
            node.obstacle = Some(obstacle);
        }
        let own = node.obstacle_for_dependents();
        stops[vertex] = Stops { declared: own.clone().filter(|_| is_news), removals: own };
    }
}
