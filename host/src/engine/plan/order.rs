//! The nodes' waits as one graph, and a stable order for it, however the calls that planned them were timed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::node::{Node, NodeIndex};
use super::waits::Waits;

/// A node's index or, beyond those, a list of waits that several nodes share.
pub(crate) type Vertex = usize;

pub(crate) struct WaitGraph {
    /// What each vertex waits for.
    pub waits: Vec<Vec<Vertex>>,
    /// By the list's place in memory.
    shared: HashMap<usize, Vertex>,
}

impl WaitGraph {
    pub fn of(nodes: &[Node]) -> Self {
        let mut lists: Vec<&Waits> = nodes.iter().map(|node| &node.waits).collect();
        let (mut waits, mut shared) = (Vec::with_capacity(lists.len()), HashMap::new());
        while let Some(&list) = lists.get(waits.len()) {
            let mut upstream = list.direct.clone();
            for inner in &list.shared {
                upstream.push(*shared.entry(Arc::as_ptr(inner).addr()).or_insert_with(|| {
                    lists.push(inner);
                    lists.len() - 1
                }));
            }
            upstream.sort_unstable();
            upstream.dedup();
            waits.push(upstream);
        }
        Self { waits, shared }
    }

    pub fn dependents(&self) -> Vec<Vec<Vertex>> {
        let mut dependents = vec![Vec::new(); self.waits.len()];
        for (vertex, waits) in self.waits.iter().enumerate() {
            waits.iter().for_each(|&upstream| dependents[upstream].push(vertex));
        }
        dependents
    }

    /// The vertices, each after those that it waits for and otherwise by rank. Any on or behind a cycle are left out.
    pub fn sorted(&self, nodes: &[Node]) -> Vec<Vertex> {
        let dependents = self.dependents();
        // A shared list has no rank, and so holds back no node.
        let ranked = |vertex: Vertex| (nodes.get(vertex).map(|node| node.rank), vertex);
        let mut left: Vec<_> = self.waits.iter().map(Vec::len).collect();
        let mut ready: BTreeSet<_> = (0..left.len()).filter(|&vertex| left[vertex] == 0).map(ranked).collect();
        let mut order = Vec::with_capacity(left.len());
        while let Some((_, vertex)) = ready.pop_first() {
            order.push(vertex);
            for &dependent in &dependents[vertex] {
                left[dependent] -= 1;
                if left[dependent] == 0 {
                    ready.insert(ranked(dependent));
                }
            }
        }
        order
    }

    /// For each vertex, a label that it has in common with exactly those on a cycle with it (Kosaraju's algorithm).
    fn components(&self) -> Vec<Vertex> {
        let count = self.waits.len();
        let (mut visited, mut finished) = (vec![false; count], Vec::with_capacity(count));
        for root in 0..count {
            if std::mem::replace(&mut visited[root], true) {
                continue;
            }
            let mut path = vec![(root, self.waits[root].iter())];
            while let Some((vertex, rest)) = path.last_mut() {
                if let Some(&next) = rest.find(|&&next| !std::mem::replace(&mut visited[next], true)) {
                    path.push((next, self.waits[next].iter()));
                } else {
                    finished.push(*vertex);
                    path.pop();
                }
            }
        }
        let (dependents, mut labels) = (self.dependents(), vec![None; count]);
        for &root in finished.iter().rev() {
            let mut left = vec![root];
            while let Some(vertex) = left.pop() {
                if labels[vertex].is_none() {
                    labels[vertex] = Some(root);
                    left.extend(&dependents[vertex]);
                }
            }
        }
        labels.into_iter().flatten().collect()
    }
}

/// Drops the waits of removals (the nodes from `first` on) that close a cycle. Declarations have none.
pub(crate) fn break_cycles(nodes: &mut [Node], first: NodeIndex) {
    let edges = WaitGraph::of(nodes);
    let component = edges.components();
    // For each shared list on a cycle: its nodes off the cycle, and its removals on it.
    let mut parted: HashMap<Vertex, (Waits, Vec<NodeIndex>)> = HashMap::new();
    for (index, node) in nodes.iter_mut().enumerate().skip(first) {
        let on_cycle = |other: &Vertex| component[*other] == component[index];
        let Waits { mut direct, shared } = std::mem::take(&mut node.waits);
        for list in shared {
            let vertex = edges.shared[&Arc::as_ptr(&list).addr()];
            if !on_cycle(&vertex) {
                node.waits.shared.push(list);
                continue;
            }
            let (others, removals) = parted.entry(vertex).or_insert_with(|| {
                let others: Waits = list.iter().copied().filter(|other| !on_cycle(other)).collect();
                (
                    others.into_shared(),
                    list.iter().copied().filter(|other| *other >= first && on_cycle(other)).collect(),
                )
            });
            node.waits.include(others);
            direct.extend(removals.iter());
        }
        node.waits.direct.extend(direct.into_iter().filter(|other| !on_cycle(other) || (first..index).contains(other)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_vertices_on_one_cycle_share_a_component() {
        let waits = vec![vec![1], vec![2], vec![0, 3], vec![4], vec![3], vec![0, 5], vec![]];
        let labels = WaitGraph { waits, shared: HashMap::new() }.components();
        let first_alike: Vec<_> = labels.iter().flat_map(|one| labels.iter().position(|other| one == other)).collect();
        assert_eq!(first_alike, [0, 0, 0, 3, 3, 5, 6]);
    }
}
