//! What a resource waits for, and what its upstreams mean for its plan.

use std::sync::Arc;

use super::ask::Resource;
use super::graph::{Node, NodeIndex};
use super::planner::Planner;
use super::triggers::{Triggers, is_owed, trigger_tokens};
use super::upstream::{Joined, Upstream};
use crate::model::{SubjectOptions, Value, name_some};
use crate::project::DeclarationIndex;

/// How many upstreams a hole's reason names.
const MOST_NAMED: usize = 32;

impl Planner {
    /// Adds a declared resource and its edges. `machine` joins it to upstream instances there.
    pub fn add_node(&mut self, index: DeclarationIndex, resource: Resource, machine: Option<&str>) -> NodeIndex {
        let workspace = self.workspace.clone();
        let mut node = Node::new(resource, (index, self.declarations[index].nodes.all.len()));
        let triggers = workspace.project.declarations[index].triggers.iter();
        node.triggers = Triggers(triggers.map(|&source| (source, self.upstream(source, machine))).collect());
        for followed in self.declarations[index].follows.clone() {
            let upstream = self.upstream(followed, machine);
            node.waits.include(&upstream.waits);
            node.obstacle = node.obstacle.take().max(upstream.obstacle.clone());
            node.changing_machines.include(&upstream.changing_machines);
            node.upstream.push(upstream);
        }
        self.declarations[index].nodes.add(self.nodes.len(), &node.resource.machine.name);
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn upstream(&mut self, declaration: DeclarationIndex, machine: Option<&str>) -> Arc<Upstream> {
        let siblings = &mut self.declarations[declaration].nodes;
        siblings.upstream(siblings.joined_with(machine), &self.nodes)
    }

    /// Makes a resource with unknown inputs wait for all that it reads, and defers it if no step will supply them.
    pub fn cannot_become_known(&mut self, index: NodeIndex, desired: &Value) -> bool {
        let declaration = &self.workspace.project.declarations[self.nodes[index].rank.0];
        let outputs = &self.outputs_by_address;
        let is_known = |node: &Node| outputs.get(node.address()).is_some_and(|outputs| outputs.is_known());
        let mut awaited = Vec::new();
        for &read in &declaration.reads {
            let siblings = &mut self.declarations[read].nodes;
            let joined = siblings.joined_with(Some(&self.nodes[index].resource.machine.name));
            let mut unknown = siblings.unknown(joined, &self.nodes, is_known);
            if unknown.nodes.is_empty() {
                unknown = siblings.unknown(Joined::All, &self.nodes, is_known);
                let all = (!unknown.steps.is_empty()).then(|| siblings.upstream(Joined::All, &self.nodes));
                self.nodes[index].upstream.extend(all);
            }
            self.nodes[index].waits.include(&unknown.steps);
            awaited.push(unknown);
        }
        if !self.nodes[index].waits.is_empty() && !self.purpose.isolated {
            return false;
        }
        let fields: Vec<_> =
            desired.unknown.iter().map(|at| format!("`{}`", at.trim_start_matches('/').replace('/', "."))).collect();
        let sources = awaited.iter().flat_map(|unknown| &unknown.nodes).map(|&node| self.nodes[node].address());
        let source = match awaited.iter().map(|unknown| unknown.nodes.len()).sum() {
            0 => "an upstream".into(),
            count => name_some(sources, count, MOST_NAMED),
        };
        self.defer(index, format!("{} needs an output of {source} that is not there yet", fields.join(", ")));
        true
    }

    pub fn options(&mut self, index: NodeIndex) -> SubjectOptions {
        let operation = self.purpose.operation.clone();
        if self.purpose.isolated || operation.is_some() {
            return SubjectOptions { operation, ..SubjectOptions::default() };
        }
        let lost = self.purpose.lost_triggers.as_ref();
        self.nodes[index].loses_trigger = lost.is_some_and(|lost| lost.of(self.nodes[index].address()).is_some());
        let node = &self.nodes[index];
        let sources = || node.triggers.iter().map(|&source| &self.nodes[source]);
        let tokens =
            || trigger_tokens(&node.resource, sources().filter_map(|source| source.resource.record.as_deref()));
        SubjectOptions {
            triggered: node.loses_trigger || sources().any(Node::writes) || is_owed(&node.resource, &tokens()),
            upstream_changing: !node.waits.is_empty(),
            machine_changing: node.changing_machines.contains(&node.resource.machine.name),
            ..SubjectOptions::default()
        }
    }
}
