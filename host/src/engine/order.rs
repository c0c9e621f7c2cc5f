//! A stable order for nodes, however the calls that planned them were timed.

use std::collections::BTreeSet;

use super::graph::{Node, NodeIndex};

/// The nodes, each after those that it waits for and otherwise by rank. Any on or behind a cycle are left out.
pub(super) fn sorted(nodes: &[Node]) -> Vec<NodeIndex> {
    let dependents = dependents(nodes);
    let mut left: Vec<_> = nodes.iter().map(|node| node.waits.len()).collect();
    let mut ready: BTreeSet<_> =
        (0..nodes.len()).filter(|&index| left[index] == 0).map(|index| (nodes[index].rank, index)).collect();
    let mut order = Vec::with_capacity(nodes.len());
    while let Some((_, index)) = ready.pop_first() {
        order.push(index);
        for &dependent in &dependents[index] {
            left[dependent] -= 1;
            if left[dependent] == 0 {
                ready.insert((nodes[dependent].rank, dependent));
            }
        }
    }
    order
}

pub(super) fn dependents(nodes: &[Node]) -> Vec<Vec<NodeIndex>> {
    let mut dependents = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.iter().enumerate() {
        node.waits.iter().for_each(|&upstream| dependents[upstream].push(index));
    }
    dependents
}

/// Drops the waits of removals (the nodes from `first` on) that close a cycle. Declarations have none.
pub(super) fn break_cycles(nodes: &mut [Node], first: NodeIndex) {
    let mut graph = petgraph::graphmap::DiGraphMap::<NodeIndex, ()>::new();
    for (index, node) in nodes.iter().enumerate() {
        node.waits.iter().for_each(|&upstream| _ = graph.add_edge(index, upstream, ()));
    }
    for cycle in petgraph::algo::kosaraju_scc(&graph) {
        let members: BTreeSet<_> = cycle.into_iter().collect();
        for &index in members.range(first..) {
            nodes[index].waits.retain(|other| !members.contains(other) || (first..index).contains(other));
        }
    }
}
