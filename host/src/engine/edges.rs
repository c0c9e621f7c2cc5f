//! What a resource waits for, and what its upstreams mean for its plan.

use super::ask::Resource;
use super::graph::{Node, NodeIndex, is_owed, trigger_tokens};
use super::planner::Planner;
use super::removal::is_deleted_on_removal;
use super::selection::Candidate;
use crate::model::{LOCAL, SubjectOptions, Value};
use crate::project::DeclarationIndex;

impl Planner {
    /// Adds a declared resource and its edges. `machine` joins it to upstream instances there.
    pub fn add_node(&mut self, index: DeclarationIndex, resource: Resource, machine: Option<&str>) -> NodeIndex {
        let declaration = &self.workspace.project.declarations[index];
        let mut node = Node::new(resource, (index, self.declarations[index].nodes.all.len()));
        let joined = |upstream: &DeclarationIndex| self.declarations[*upstream].nodes.joined_with(machine);
        node.triggers = declaration.triggers.iter().flat_map(joined).copied().collect();
        let upstream: Vec<_> = self.declarations[index].follows.iter().flat_map(joined).copied().collect();
        self.follow(&mut node, &upstream);
        self.declarations[index].nodes.add(self.nodes.len(), &node.resource.machine.name);
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn follow(&self, node: &mut Node, upstream: &[NodeIndex]) {
        for &index in upstream {
            let other = &self.nodes[index];
            node.waits.extend(if other.is_step() { std::slice::from_ref(&index) } else { &other.waits });
            node.obstacle = node.obstacle.take().max(other.obstacle_for_dependents());
            node.changing_machines.extend(other.changing_machines.iter().cloned());
            if other.writes() && other.observed().is_some_and(|observed| observed.ask().on_machine()) {
                node.changing_machines.insert(other.resource.machine.name.clone());
            }
        }
        node.waits.sort_unstable();
        node.waits.dedup();
    }

    /// Makes a resource with unknown inputs wait for all that it reads, and defers it if no step will supply them.
    pub fn cannot_become_known(&mut self, index: NodeIndex, desired: &Value) -> bool {
        let declaration = &self.workspace.project.declarations[self.nodes[index].rank.0];
        let is_unknown = |node: &NodeIndex| {
            !self.outputs_by_address.get(self.nodes[*node].address()).is_some_and(|outputs| outputs.is_known())
        };
        let mut awaited = Vec::new();
        for &read in &declaration.reads {
            let siblings = &self.declarations[read].nodes;
            let joined = siblings.joined_with(Some(&self.nodes[index].resource.machine.name));
            let among = if joined.iter().any(is_unknown) { joined } else { &siblings.all };
            awaited.extend(among.iter().copied().filter(is_unknown));
        }
        let steps: Vec<_> = awaited.iter().copied().filter(|&node| self.nodes[node].is_step()).collect();
        let node = &mut self.nodes[index];
        node.waits.extend(steps);
        node.waits.sort_unstable();
        node.waits.dedup();
        if !node.waits.is_empty() && !self.purpose.isolated {
            return false;
        }
        let fields: Vec<_> =
            desired.unknown.iter().map(|at| format!("`{}`", at.trim_start_matches('/').replace('/', "."))).collect();
        let sources: Vec<_> = awaited.iter().map(|&node| self.nodes[node].address()).collect();
        let source = if sources.is_empty() { "an upstream".into() } else { sources.join(", ") };
        self.defer(index, format!("{} needs an output of {source} that is not there yet", fields.join(", ")));
        true
    }

    pub fn options(&mut self, index: NodeIndex) -> SubjectOptions {
        let operation = self.purpose.operation.clone();
        if self.purpose.isolated || operation.is_some() {
            return SubjectOptions { operation, ..SubjectOptions::default() };
        }
        self.nodes[index].loses_trigger = !self.removed_triggers(&self.nodes[index]).is_empty();
        let node = &self.nodes[index];
        let sources = || node.triggers.iter().map(|&source| &self.nodes[source]);
        let tokens = trigger_tokens(&node.resource, sources().filter_map(|source| source.resource.record.as_deref()));
        SubjectOptions {
            triggered: node.loses_trigger || sources().any(Node::writes) || is_owed(&node.resource, &tokens),
            upstream_changing: !node.waits.is_empty(),
            machine_changing: node.changing_machines.contains(&node.resource.machine.name),
            ..SubjectOptions::default()
        }
    }

    /// The addresses of instances that triggered this resource and that this plan deletes.
    pub fn removed_triggers(&self, node: &Node) -> Vec<String> {
        let project = &self.workspace.project;
        let machine = &node.resource.machine;
        let ids = project.declarations[node.rank.0].triggers.iter().map(|&trigger| &project.declarations[trigger].id);
        let addresses = ids.filter_map(|id| self.recorded_by_id.get(id)).flatten();
        let is_removed = |address: &&String| {
            let record = &self.state.records[*address];
            if !self.moves.is_orphan(address, record) {
                return false;
            }
            let record = &self.as_declared_now(record);
            let candidate = Candidate { address, id: &record.id, tags: &record.tags, machine };
            (record.machine == machine.name || record.machine == LOCAL)
                && is_deleted_on_removal(record)
                && self.purpose.selector.selects(candidate)
        };
        addresses.filter(is_removed).cloned().collect()
    }
}
