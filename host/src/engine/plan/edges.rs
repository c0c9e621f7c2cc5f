//! What a resource waits for, and what its upstreams mean for its plan.

use std::sync::Arc;

use super::followed::{Followed, module_upstream};
use super::node::{Node, NodeIndex, Rank};
use super::planner::{Planner, WalkMode};
use super::triggers::{Triggers, is_owed, trigger_tokens};
use super::upstream::{Joined, Upstream};
use crate::engine::invoke::resource::Resource;
use crate::model::{SubjectOptions, Value, name_some};
use crate::project::DeclarationIndex;

/// How many upstreams a hole's reason names.
const MOST_NAMED: usize = 32;

/// Adds a declared resource and its edges. `machine` joins it to upstream instances there.
pub(crate) fn add_node(
    planner: &mut Planner,
    index: DeclarationIndex,
    resource: Resource,
    machine: Option<&str>,
) -> NodeIndex {
    let workspace = planner.workspace.clone();
    let mut node = Node::new(
        resource,
        Rank::Declared { declaration: index, position: planner.declarations[index].nodes.all.len() },
    );
    let triggers = workspace.project.declarations[index].triggers.iter();
    node.triggers = Triggers(triggers.map(|&source| (source, upstream(planner, source, machine))).collect());
    let Followed { declarations, modules } = planner.declarations[index].follows.clone();
    for followed in declarations {
        let machine = machine.filter(|_| !workspace.project.reads_everywhere(index, followed));
        node.upstream.push(upstream(planner, followed, machine));
    }
    node.upstream.extend(modules.into_iter().map(|followed| module_upstream(planner, followed, machine)));
    for upstream in &node.upstream {
        node.waits.include(&upstream.waits);
        node.obstacle = node.obstacle.take().max(upstream.obstacle.clone());
        node.changing_machines.include(&upstream.changing_machines);
        node.unbounded_machines.include(&upstream.unbounded_machines);
        node.changing_lexicons.include(&upstream.changing_lexicons);
    }
    planner.declarations[index].nodes.add(planner.nodes.len(), node.resource.place());
    planner.nodes.push(node);
    planner.nodes.len() - 1
}

pub(super) fn upstream(planner: &mut Planner, declaration: DeclarationIndex, machine: Option<&str>) -> Arc<Upstream> {
    let siblings = &mut planner.declarations[declaration].nodes;
    siblings.upstream(siblings.joined_with(machine), &planner.nodes)
}

/// Makes a resource with unknown inputs wait for all that it reads, and defers it if no step will supply them.
pub(crate) fn cannot_become_known(planner: &mut Planner, index: NodeIndex, desired: &Value) -> bool {
    let (project, reader) = (&planner.workspace.project, planner.nodes[index].declaration());
    let outputs = &planner.outputs.by_address;
    let is_known = |node: &Node| outputs.get(node.address()).is_some_and(|outputs| outputs.is_known());
    let mut awaited = Vec::new();
    for &read in &project.declarations[reader].reads {
        let siblings = &mut planner.declarations[read].nodes;
        let member = planner.nodes[index].resource.member().name.as_str();
        let joined = siblings.joined_with(Some(member).filter(|_| !project.reads_everywhere(reader, read)));
        let mut unknown = siblings.unknown(joined, &planner.nodes, is_known);
        if unknown.nodes.is_empty() {
            unknown = siblings.unknown(Joined::All, &planner.nodes, is_known);
            let all = (!unknown.steps.is_empty()).then(|| siblings.upstream(Joined::All, &planner.nodes));
            planner.nodes[index].upstream.extend(all);
        }
        planner.nodes[index].waits.include(&unknown.steps);
        awaited.push(unknown);
    }
    if !planner.nodes[index].waits.is_empty() && planner.purpose.mode != WalkMode::FindDrift {
        return false;
    }
    let fields: Vec<_> =
        desired.unknown.iter().map(|at| format!("`{}`", at.trim_start_matches('/').replace('/', "."))).collect();
    let sources = awaited.iter().flat_map(|unknown| &unknown.nodes).map(|&node| planner.nodes[node].address());
    let source = match awaited.iter().map(|unknown| unknown.nodes.len()).sum() {
        0 => "an upstream".into(),
        count => name_some(sources, count, MOST_NAMED),
    };
    planner.defer(index, format!("{} needs an output of {source} that is not there yet", fields.join(", ")));
    true
}

pub(crate) fn options(planner: &mut Planner, index: NodeIndex) -> SubjectOptions {
    let operation = planner.purpose.operation.clone();
    if planner.purpose.mode == WalkMode::FindDrift || operation.is_some() {
        return SubjectOptions { operation, ..SubjectOptions::default() };
    }
    let lost = planner.purpose.lost_triggers.as_ref();
    planner.nodes[index].loses_trigger = lost.is_some_and(|lost| lost.of(planner.nodes[index].address()).is_some());
    let node = &planner.nodes[index];
    let sources = || node.triggers.iter().map(|&source| &planner.nodes[source]);
    let tokens = || trigger_tokens(&node.resource, sources().filter_map(|source| source.resource.record.as_deref()));
    SubjectOptions {
        triggered: node.loses_trigger || sources().any(Node::writes) || is_owed(&node.resource, &tokens()),
        upstream_changing: !node.waits.is_empty(),
        machine_changing: node.changing_machines.contains(&node.resource.machine.name),
        ..SubjectOptions::default()
    }
}
