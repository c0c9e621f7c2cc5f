//! Finds what each rollout has to do on each machine, and where an earlier run left it unproven.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::node::{Node, NodeIndex, Status};
use super::planner::{Planner, WalkMode};
use super::rolled_changes::{Placeholders, observed_change, rolled_change};
use crate::engine::invoke::question::Question;
use crate::model::{LOCAL, PlanRequest, Rollout, RolloutMark, Selection, name_some};
use crate::project::DeclarationIndex;

/// How many machines a message names.
pub(crate) const MOST_NAMED: usize = 5;

#[derive(Default)]
pub(crate) struct RolloutPlan {
    pub rollouts: Vec<PlannedRollout>,
    /// The marks that earlier runs left on declared resources, whether or not their change has been replaced since.
    pub marks: HashMap<NodeIndex, RolloutMark>,
    /// Planned resources that have a mark and no longer a rollout.
    pub unrolled: Vec<NodeIndex>,
    /// The addresses of placeholders that stand for nothing any more.
    pub abandoned: Vec<String>,
}

pub(crate) struct PlannedRollout {
    pub id: String,
    pub settings: Rollout,
    /// By name.
    pub targets: Vec<RolloutTarget>,
}

/// What a rollout counts: a machine, or an instance that lives on none.
#[derive(Default)]
pub(crate) struct RolloutTarget {
    pub name: String,
    /// The declaration's instances there, and what follows them and no others, such as a reload or a health check.
    pub nodes: Vec<NodeIndex>,
    /// The instances that write, or that are marked with this change.
    pub members: Vec<NodeIndex>,
    /// An earlier run took this change there, and it has not passed.
    pub is_retried: bool,
    /// The ids that have yet to pass since then.
    pub awaited: BTreeSet<String>,
}

impl RolloutTarget {
    pub fn is_selected(&self, nodes: &[Node]) -> bool {
        self.nodes.iter().any(|&node| !matches!(nodes[node].status, Status::Untouched))
    }

    /// Whether the target cannot pass without this node, which the run leaves out.
    pub fn misses(&self, node: &Node) -> bool {
        matches!(node.status, Status::Untouched) && self.awaited.contains(&node.resource.id)
    }
}

impl PlannedRollout {
    pub fn tolerated(&self) -> usize {
        self.settings.max_failures.of(self.targets.len())
    }

    fn warning(&self, nodes: &[Node]) -> Option<String> {
        let (retried, rest): (Vec<_>, Vec<_>) = self.targets.iter().partition(|target| target.is_retried);
        if retried.is_empty() || rest.is_empty() {
            return None;
        }
        let names =
            |all: &[&RolloutTarget]| name_some(all.iter().map(|target| target.name.as_str()), all.len(), MOST_NAMED);
        let state = if retried.len() > self.tolerated() { "is halted" } else { "has not passed" };
        let condition = match self.tolerated() {
            0 => "once it passes".into(),
            tolerated => format!("if it fails on no more than {tolerated}"),
        };
        let mut text = format!(
            "the rollout of {} {state} on {}: apply goes back there first, and on to {} only {condition}",
            self.id,
            names(&retried),
            names(&rest)
        );
        let missed =
            retried.iter().flat_map(|t| t.nodes.iter().map(|&node| &nodes[node]).filter(|node| t.misses(node)));
        let missed: Vec<_> = missed.map(Node::address).collect();
        if !missed.is_empty() {
            text += &format!("; it cannot pass unless you select {}", name_some(&missed, missed.len(), MOST_NAMED));
        }
        Some(text)
    }
}

impl RolloutPlan {
    pub async fn of(planner: &Planner, placeholders: &Placeholders, request: &PlanRequest) -> Self {
        let mut plan = Self::default();
        if planner.purpose.mode == WalkMode::FindDrift {
            return plan;
        }
        if request.selection == Selection::default() && planner.purpose.selector.only.is_none() {
            let abandoned =
                placeholders.iter().filter(|(at, held)| request.destroy || planner.moves.is_undeclared(at, held));
            plan.abandoned = abandoned.map(|(address, _)| address.clone()).collect();
        }
        if request.destroy {
            return plan;
        }
        for (index, declaration) in planner.workspace.project.declarations.iter().enumerate() {
            // An operation goes in batches too, but neither heeds marks nor leaves any.
            for &instance in planner.declarations[index].nodes.all.iter().filter(|_| request.operation.is_none()) {
                let (node, resource) = (&planner.nodes[instance], &planner.nodes[instance].resource);
                let placeholder = placeholders.get(node.address());
                let placeholder = placeholder.filter(|held| held.machine_identity == resource.machine.identity);
                let mark = resource.record.as_ref().or(placeholder).and_then(|held| held.supplement.rollout.clone());
                if let Some(mark) = mark {
                    plan.marks.insert(instance, mark);
                    plan.unrolled
                        .extend((declaration.rollout.is_none() && node.observed().is_some()).then_some(instance));
                }
            }
            if let Some(settings) = declaration.rollout {
                let targets = plan.targets(planner, index).await;
                plan.rollouts.extend((!targets.is_empty()).then(|| PlannedRollout {
                    id: declaration.id.clone(),
                    settings,
                    targets,
                }));
            }
        }
        plan
    }

    async fn targets(&self, planner: &Planner, declaration: DeclarationIndex) -> Vec<RolloutTarget> {
        let mut targets: BTreeMap<&str, RolloutTarget> = BTreeMap::new();
        for &index in &planner.declarations[declaration].nodes.all {
            let node = &planner.nodes[index];
            let mark = match self.marks.get(&index) {
                Some(mark) if !is_replaced(planner, node, mark).await => Some(mark),
                _ if node.writes() => None,
                _ => continue,
            };
            let name = target_name(node);
            let target =
                targets.entry(name).or_insert_with(|| RolloutTarget { name: name.into(), ..RolloutTarget::default() });
            target.members.push(index);
            target.is_retried |= mark.is_some();
            target.awaited.extend(mark.iter().flat_map(|mark| mark.awaited.iter().cloned()));
        }
        if !targets.is_empty() {
            for (index, origin) in origins(&planner.nodes, declaration).into_iter().enumerate() {
                if let Origin::One { target, .. } = origin
                    && let Some(target) = targets.get_mut(target)
                {
                    target.nodes.push(index);
                }
            }
        }
        targets.into_values().collect()
    }

    pub fn warnings(&self, nodes: &[Node]) -> Vec<String> {
        self.rollouts.iter().filter_map(|rollout| rollout.warning(nodes)).collect()
    }

    /// The addresses of rollouts that something follows, and of those followers. Only one run can halt on their failure.
    pub fn applied_together<'a>(&self, nodes: &'a [Node]) -> impl Iterator<Item = &'a String> {
        let is_followed = |rollout: &&PlannedRollout| {
            let mut all = rollout.targets.iter().flat_map(|target| &target.nodes);
            rollout.targets.len() > 1 && all.any(|&node| nodes[node].resource.id != rollout.id)
        };
        let targets = self.rollouts.iter().filter(is_followed).flat_map(|rollout| &rollout.targets);
        let selected = targets.flat_map(|target| &target.nodes).map(|&node| &nodes[node]);
        selected.filter(|node| node.observed().is_some()).map(|node| &node.resource.address)
    }

    /// The addresses whose marks the run may write. A health check that passes clears one, even if selected alone.
    pub fn addresses(&self, nodes: &[Node]) -> Vec<String> {
        let targets = self.rollouts.iter().flat_map(|rollout| &rollout.targets);
        let members = targets.filter(|target| target.is_selected(nodes)).flat_map(|target| &target.members);
        let resources = members.map(|&member| &nodes[member].resource);
        let addresses = resources.flat_map(|resource| std::iter::once(&resource.address).chain(&resource.moved_from));
        addresses.chain(&self.abandoned).cloned().collect()
    }
}

fn target_name(node: &Node) -> &str {
    if node.resource.place() == LOCAL { node.address() } else { node.resource.place() }
}

/// Whether the project certainly asks for something else now. It takes no call, so it holds for any machine.
async fn is_replaced(planner: &Planner, node: &Node, mark: &RolloutMark) -> bool {
    let (workspace, resource) = (&planner.workspace, &node.resource);
    if let Some(observed) = node.observed() {
        return node.writes()
            && observed_change(observed, &observed.question().desired, workspace).replaces(&mark.change);
    }
    let desired =
        resource.instance.as_ref().map(|instance| workspace.project.resolve(instance, &planner.outputs.by_instance));
    let (Some(Ok(desired)), Some(lexicon)) = (desired, workspace.bound(&resource.lexicon)) else { return false };
    let prepared = Question::new(resource.clone(), lexicon, desired).prepare(workspace).await;
    prepared.is_ok_and(|now| rolled_change(&now.question.desired, &now.files, workspace).replaces(&mark.change))
}

/// Which instances of a declaration a node follows, whether or not they change.
#[derive(Clone, Copy, PartialEq)]
enum Origin<'a> {
    None,
    One {
        target: &'a str,
        machine: &'a str,
    },
    /// Several targets, or one on another machine.
    Elsewhere,
}

impl Origin<'_> {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Elsewhere,
        }
    }
}

fn origins(nodes: &[Node], declaration: DeclarationIndex) -> Vec<Origin<'_>> {
    let mut origins: Vec<Origin> = Vec::with_capacity(nodes.len());
    let mut of_upstream = HashMap::new();
    // A node is added after all that it follows.
    for node in nodes {
        let here = node.resource.place();
        let inherited = node.upstream.iter().map(|upstream| {
            let combined = || upstream.nodes.iter().map(|&other| origins[other]).fold(Origin::None, Origin::and);
            *of_upstream.entry(Arc::as_ptr(upstream)).or_insert_with(combined)
        });
        let origin = match inherited.fold(Origin::None, Origin::and) {
            _ if node.rank.declaration() == Some(declaration) => {
                Origin::One { target: target_name(node), machine: here }
            }
            Origin::One { machine, .. } if machine != here => Origin::Elsewhere,
            origin => origin,
        };
        origins.push(origin);
    }
    origins
}
