//! Planning from start to end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::concealed;
use super::document;
use super::endpoints;
use super::environments;
use super::graph::PlannedGraph;
use super::identity;
use super::logins;
use super::ownership::{self, Settling};
use super::planner::{Planner, Purpose, WalkMode};
use super::prune;
use super::recorded_endpoints;
use super::removal;
use super::rolled_changes::take_placeholders;
use super::rollouts::RolloutPlan;
use super::shared_objects::SharedObjects;
use super::side_effects;
use super::triggers;
use crate::engine::approve::policy;
use crate::engine::approve::{saved, waves};
use crate::engine::invoke::deadline::interrupted;
use crate::engine::invoke::originals;
use crate::engine::select::selector::{Selectable, Selector};
use crate::engine::workspace::Workspace;
use crate::model::{
    Action, ApplySummary, LOCAL, Machine, Plan, PlanRequest, PlanSummary, Problem, ProblemKind, Problems, Selection,
    Snapshot, Value, name_some, split_address,
};
use crate::store::Run;

/// Far more than any settlement needs, as long as the machines hold still.
const MOST_WALKS: usize = 12;

/// A plan, and what kept any resource out of it.
pub struct Proposal {
    pub plan: Plan,
    pub problems: Problems,
    pub(crate) graph: PlannedGraph,
    pub(crate) rollouts: RolloutPlan,
}

/// One resource of a plan, changed or not.
pub struct Surveyed {
    pub address: String,
    /// Of its declaration.
    pub id: String,
    pub kind: String,
    /// None when it could not be planned.
    pub action: Option<Action>,
}

impl Proposal {
    /// Every resource, changed or not.
    pub fn survey(&self) -> Vec<Surveyed> {
        let nodes = self.graph.nodes.iter();
        nodes
            .map(|node| Surveyed {
                address: node.address().into(),
                id: node.resource.id.clone(),
                kind: node.resource.full_kind(),
                action: node.action().or(node.observed().map(|_| Action::Keep)),
            })
            .collect()
    }

    /// A resource that could not be observed stops only its dependents. Any other problem stops the whole plan.
    pub fn is_sound(&self) -> bool {
        let is_local = |problem: &Problem| {
            problem.context.address.is_some()
                && matches!(problem.kind, ProblemKind::Failed | ProblemKind::NotSent | ProblemKind::OutcomeUnknown)
        };
        self.problems.0.iter().all(is_local)
    }
}

pub(crate) async fn plan(workspace: &Arc<Workspace>, request: &PlanRequest) -> Result<Proposal, Problems> {
    let purpose = Purpose { selector: selector(request)?, ..Purpose::default() };
    if !request.destroy {
        logins::log_in_early(workspace, &purpose.selector);
    }
    let mut proposal = propose(workspace, request, purpose, workspace.database.snapshot().await?).await?;
    judge(workspace, &mut proposal).await;
    keep_refusals(workspace, "plan", &proposal.problems).await;
    Ok(proposal)
}

pub(crate) async fn drift(workspace: &Arc<Workspace>, selection: Selection) -> Result<Proposal, Problems> {
    let request = PlanRequest { selection, ..PlanRequest::default() };
    let purpose = Purpose { selector: selector(&request)?, mode: WalkMode::FindDrift, ..Purpose::default() };
    logins::log_in_early(workspace, &purpose.selector);
    let mut proposal = propose(workspace, &request, purpose, workspace.database.snapshot().await?).await?;
    let Proposal { plan, graph, .. } = &mut proposal;
    for change in plan.changes.iter().filter(|change| !change.drift) {
        let why = match graph.state.records.get(&change.address) {
            None => continue,
            Some(_) if change.action == Action::Deferred => change.reason.as_deref().unwrap_or_default(),
            Some(record) if record.pending.is_some() => "its last apply did not finish",
            Some(_) if change.entries.iter().any(|entry| entry.details.get("drift") == Some(&false.into())) => {
                "something that it reads changed, so `lectern plan` shows its differences"
            }
            Some(record) if record.fingerprint.is_empty() && !change.fingerprint.is_empty() => {
                "an operation edited its state, so `lectern plan` shows its differences"
            }
            Some(_) => "its declaration changed, so `lectern plan` shows its differences",
        };
        plan.warnings.push(format!("{} was not checked for drift: {why}", change.address));
    }
    plan.changes.retain(|change| change.drift);
    plan.warnings.extend(concealed::warnings(&graph.nodes, &plan.changes, workspace));
    plan.summary = PlanSummary::of(&plan.changes, plan.summary.unchanged);
    plan.digest = plan.compute_digest();
    keep_refusals(workspace, "drift", &proposal.problems).await;
    Ok(proposal)
}

pub(crate) async fn outputs(workspace: &Arc<Workspace>) -> Result<BTreeMap<String, Value>, Problems> {
    let selector = Selector { nothing: true, ..Selector::default() };
    let purpose = Purpose {
        selector,
        mode: WalkMode::ReadOutputs,
        wanted: workspace.project.output_reads(),
        ..Purpose::default()
    };
    let mut planner = new_planner(workspace, workspace.database.snapshot().await?, purpose);
    planner.walk().await;
    planner.problems.into_result()?;
    let outputs = workspace.project.outputs(&planner.outputs.by_instance)?;
    Ok(outputs.into_iter().map(|(name, value)| (name, workspace.events.redactor().taint(value))).collect())
}

pub(crate) async fn propose(
    workspace: &Arc<Workspace>,
    request: &PlanRequest,
    mut purpose: Purpose,
    mut state: Snapshot,
) -> Result<Proposal, Problems> {
    let placeholders = take_placeholders(&mut state);
    let selector = purpose.selector.clone();
    let removing = if request.destroy { removal::Removing::Everything } else { removal::Removing::Undeclared };
    let finds_removals = purpose.mode != WalkMode::FindDrift && request.operation.is_none();
    purpose.operation = request.operation.clone();
    if request.destroy {
        let selected = workspace.project.declarations.iter().filter(|d| selector.may_select(&d.id, &d.tags));
        purpose.wanted.extend(selected.flat_map(|declaration| &declaration.reads));
        (purpose.selector.nothing, purpose.mode) = (true, WalkMode::ReadOutputs);
    }
    // A record may be all that is left on a machine whose address is an output.
    if request.destroy && state.records.values().any(|record| record.machine != LOCAL) {
        purpose.wanted.extend(workspace.project.machine_reads());
    }
    if finds_removals {
        purpose.wanted.extend(recorded_endpoints::reads(&workspace.project, &state, &selector));
    }
    if request.prune {
        let late = workspace.declared_lexicons.iter().map(|name| workspace.project.late_endpoints(name));
        purpose.wanted.extend(late.flat_map(|late| &late.reads));
    }
    let mut planner = new_planner(workspace, state, purpose);
    let state = planner.state.clone();
    planner.walk().await;
    let (shared, mut spared) = (SharedObjects::load(workspace).await?, Vec::new());
    for walks in 1.. {
        let mut departures =
            if finds_removals { removal::departures(&planner, &selector, removing) } else { Vec::new() };
        spared = shared.spare(&mut departures);
        recorded_endpoints::reach_departures(&mut planner, &mut departures).await;
        if ownership::settle(&mut planner, &mut departures, removing).await == Settling::Settled {
            if selector.only.is_none() && !selector.is_everything() {
                check_selection(&planner, &selector).into_result()?;
            }
            identity::check_claims(&mut planner).await?;
            removal::plan_removals(&mut planner, departures, removing).await;
            let Some(lost) = triggers::find_lost_triggers(&planner) else { break };
            planner.purpose.lost_triggers = Some(lost);
        }
        if walks == MOST_WALKS {
            let message = "the objects that resources hold kept changing while they were planned";
            return Err(Problem::failed(message).hint("plan again").into());
        }
        planner = planner.walk_again(state.clone()).await;
    }
    planner.warnings.extend(spared.into_iter().chain(workspace.trust.iter().flat_map(|trust| trust.warnings.clone())));
    planner.problems.0.extend(planner.nodes.iter().filter_map(|node| shared.check_edit(node)));
    let rollouts = RolloutPlan::of(&planner, &placeholders, request).await;
    planner.warnings.extend(rollouts.warnings(&planner.nodes));
    planner.warnings.extend(endpoints::warnings(&planner.nodes));
    if request.prune {
        prune::plan_pruning(&mut planner, &selector).await?;
    }
    if workspace.settings.stop.is_cancelled() {
        return Err(interrupted().into());
    }
    side_effects::report(&mut planner);
    let mut plan = document::document(&mut planner, request);
    // `drift` keeps only some of the changes, and warns of those.
    if planner.purpose.mode != WalkMode::FindDrift {
        plan.warnings.extend(concealed::warnings(&planner.nodes, &plan.changes, workspace));
    }
    let together = planner.applied_together().chain(rollouts.applied_together(&planner.nodes));
    waves::keep_together(&mut plan, &together.collect());
    let postponed = |address| format!("{address} keeps what it no longer needs until its whole machine can be planned");
    plan.warnings.extend(planner.ownership.postponed.iter().map(postponed));
    plan.digest = plan.compute_digest();
    let mut problems = std::mem::take(&mut planner.problems);
    problems.0.sort_by(|a, b| a.context.address.cmp(&b.context.address));
    let mut proposal = Proposal { plan, problems, graph: planner.finish(), rollouts };
    environments::check_environments(workspace, &mut proposal).await?;
    Ok(proposal)
}

fn new_planner(workspace: &Arc<Workspace>, mut state: Snapshot, purpose: Purpose) -> Planner {
    originals::distrust_stored_digests(&mut state);
    workspace.declared_secrets.learn(&state);
    workspace.trust.iter().for_each(|trust| trust.start_from(&state));
    Planner::new(workspace.clone(), state, purpose)
}

/// Adds the policies' verdicts to a plan and its digest.
pub(crate) async fn judge(workspace: &Workspace, proposal: &mut Proposal) {
    if !proposal.is_sound() || proposal.plan.changes.is_empty() {
        return;
    }
    let plan = &mut proposal.plan;
    if let Some(export_dir) =
        workspace.settings.export_dir.as_deref().filter(|_| !workspace.trusted().policies.is_empty())
    {
        plan.policy = policy::evaluate(workspace, plan, export_dir).await;
        plan.digest = plan.compute_digest();
    }
}

pub(crate) fn remember(workspace: &Workspace, plan: &Plan) {
    if let Err(problem) = saved::remember(&workspace.project.root, plan) {
        tracing::debug!("{problem}");
    }
}

/// A run that only reads leaves no history, unless a lexicon was refused something or a confined command connected.
async fn keep_refusals(workspace: &Workspace, command: &str, problems: &Problems) {
    let calls = workspace.take_calls();
    if calls.iter().all(|call| call.allowed && !call.call.starts_with(crate::broker::CONNECTION)) {
        return;
    }
    let kept = async {
        workspace.store.begin(&Run::new(command)).await?;
        workspace.store.record_calls(calls).await?;
        workspace.store.finish(&ApplySummary { exit_code: problems.exit().code(), ..ApplySummary::default() }).await
    };
    if let Err(problem) = kept.await {
        workspace.warn(format!("this run's calls are not in the history: {problem}"));
    }
}

pub(crate) fn selector(request: &PlanRequest) -> Result<Selector, Problem> {
    let selector = Selector { selection: request.selection.clone(), ..Selector::default() };
    if request.prune && !selector.is_everything() {
        return Err(Problem::invalid("--prune cannot be combined with a selection")
            .hint("pruning has to know every declared resource, so run it without -r, -t, -m, --exclude and --since"));
    }
    Ok(selector)
}

fn check_selection(planner: &Planner, selector: &Selector) -> Problems {
    let declarations = &planner.workspace.project.declarations;
    let in_use = planner.machines_in_use();
    let recorded_machine = |name: &String| Arc::new(Machine { name: name.clone(), ..Machine::local() });
    let records = planner.state.records.iter();
    let records: Vec<_> = records
        .map(|(address, r)| {
            (address, r, in_use.get(r.member()).cloned().unwrap_or_else(|| recorded_machine(r.member())))
        })
        .collect();
    let expanded = planner.nodes.iter().filter(|node| planner.declarations[node.declaration()].instances.is_some());
    let declared = expanded.map(|node| Selectable {
        address: node.address(),
        id: &node.resource.id,
        tags: &declarations[node.declaration()].tags,
        machine: node.resource.member(),
    });
    let recorded = records.iter().map(|(address, record, machine)| Selectable {
        address,
        id: &record.id,
        tags: &record.tags,
        machine,
    });
    let unexpanded = declarations.iter().zip(&planner.declarations).filter(|(_, walked)| walked.instances.is_none());
    let unexpanded: Vec<_> =
        unexpanded.map(|(declaration, _)| (declaration.id.as_str(), declaration.tags.as_slice())).collect();
    let mut problems = selector.check(&declared.chain(recorded).collect::<Vec<_>>(), &unexpanded);
    let addresses: Vec<_> =
        planner.nodes.iter().filter(|node| node.observed().is_some()).map(|node| node.address()).collect();
    let resources: BTreeSet<_> = addresses.iter().map(|address| split_address(address).0).collect();
    if planner.purpose.operation.is_some() && resources.len() > 1 {
        let hint = format!("name one of {}", name_some(&resources, resources.len(), usize::MAX));
        problems.0.push(Problem::invalid("an operation runs on one resource").hint(hint));
    }
    problems
}
