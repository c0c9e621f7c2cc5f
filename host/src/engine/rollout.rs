//! Holds a declaration's changes back so that they reach a few machines at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::graph::{Node, NodeIndex};
use crate::model::{LOCAL, Rollout};
use crate::project::Project;

#[derive(Default)]
pub(super) struct Rollouts {
    rollouts: Vec<Progress>,
    /// For each node, the rollouts and batches that wait for its end.
    counted_in: HashMap<NodeIndex, Vec<(usize, usize)>>,
}

struct Progress {
    id: String,
    batches: Vec<Batch>,
    /// The batch under way.
    current: usize,
    tolerated: usize,
    failed_machines: BTreeSet<String>,
}

#[derive(Default)]
struct Batch {
    members: Vec<NodeIndex>,
    /// Its members that have not ended, and what follows them on their machines, such as a reload.
    unfinished: usize,
}

/// Nodes that a rollout lets go: to be applied, or else with the reason why not.
pub(super) type Released = Vec<(NodeIndex, Option<String>)>;

impl Rollouts {
    /// `order` holds the steps, each after those that it waits for.
    pub fn new(project: &Project, nodes: &[Node], order: &[NodeIndex]) -> Self {
        let mut members: BTreeMap<usize, BTreeMap<&str, Vec<NodeIndex>>> = BTreeMap::new();
        for &index in order.iter().filter(|&&index| nodes[index].writes()) {
            let Node { rank: (declaration, _), .. } = &nodes[index];
            if project.declarations.get(*declaration).is_some_and(|declared| declared.rollout.is_some()) {
                members.entry(*declaration).or_default().entry(unit(&nodes[index])).or_default().push(index);
            }
        }
        let mut all = Self::default();
        for (declaration, by_machine) in members {
            let declaration = &project.declarations[declaration];
            let groups: Vec<_> = by_machine.into_values().collect();
            all.add(&declaration.id, declaration.rollout.expect("checked above"), &groups, nodes, order);
        }
        all
    }

    fn add(&mut self, id: &str, rollout: Rollout, groups: &[Vec<NodeIndex>], nodes: &[Node], order: &[NodeIndex]) {
        let chunks = groups.chunks(rollout.serial.of(groups.len()).max(1));
        let mut batches: Vec<_> = chunks.map(|chunk| Batch { members: chunk.concat(), unfinished: 0 }).collect();
        // The one batch that a node follows from; none once it follows several, or leaves the machine.
        let mut follows: HashMap<NodeIndex, Option<usize>> = HashMap::new();
        for (position, batch) in batches.iter().enumerate() {
            follows.extend(batch.members.iter().map(|&member| (member, Some(position))));
        }
        for &index in order {
            let beside = |other: NodeIndex| nodes[other].resource.machine.name == nodes[index].resource.machine.name;
            let inherited =
                nodes[index].waits.iter().filter_map(|&other| Some(follows.get(&other)?.filter(|_| beside(other))));
            if let Some(batch) = inherited.reduce(|one, other| one.filter(|_| one == other)) {
                follows.entry(index).or_insert(batch);
            }
            if let Some(&Some(batch)) = follows.get(&index) {
                batches[batch].unfinished += 1;
                self.counted_in.entry(index).or_default().push((self.rollouts.len(), batch));
            }
        }
        let tolerated = rollout.max_failures.of(groups.len());
        self.rollouts.push(Progress {
            id: id.into(),
            batches,
            current: 0,
            tolerated,
            failed_machines: BTreeSet::new(),
        });
    }

    /// The nodes that must not start until they are released.
    pub fn held(&self) -> impl Iterator<Item = NodeIndex> {
        self.rollouts.iter().flat_map(|rollout| &rollout.batches[1..]).flat_map(|batch| batch.members.iter().copied())
    }

    pub fn ended(&mut self, index: NodeIndex, node: &Node, succeeded: bool) -> Released {
        let mut released = Vec::new();
        for &(rollout, batch) in self.counted_in.get(&index).into_iter().flatten() {
            let rollout = &mut self.rollouts[rollout];
            rollout.batches[batch].unfinished -= 1;
            if !succeeded && batch <= rollout.current {
                rollout.failed_machines.insert(unit(node).into());
            }
            while rollout.has_more() && rollout.batches[rollout.current].unfinished == 0 {
                released.extend(rollout.advance());
            }
        }
        released
    }

    /// Moves one rollout on when nothing else can run, as when two wait for each other's followers.
    pub fn unblock(&mut self) -> Released {
        self.rollouts.iter_mut().find(|rollout| rollout.has_more()).map(Progress::advance).unwrap_or_default()
    }
}

/// What a rollout counts: machines, or the instances themselves where they live on none.
fn unit(node: &Node) -> &str {
    if node.resource.machine.name == LOCAL { node.address() } else { &node.resource.machine.name }
}

impl Progress {
    fn has_more(&self) -> bool {
        self.current + 1 < self.batches.len()
    }

    fn advance(&mut self) -> Released {
        if self.failed_machines.len() <= self.tolerated {
            self.current += 1;
            return self.batches[self.current].members.iter().map(|&member| (member, None)).collect();
        }
        let failed: Vec<_> = self.failed_machines.iter().map(String::as_str).collect();
        let reason = format!("the rollout of {} stopped after failing on {}", self.id, failed.join(", "));
        let rest = &self.batches[std::mem::replace(&mut self.current, self.batches.len() - 1) + 1..];
        rest.iter().flat_map(|batch| &batch.members).map(|&member| (member, Some(reason.clone()))).collect()
    }
}
