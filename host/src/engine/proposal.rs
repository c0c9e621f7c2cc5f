//! Planning from start to end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::calls::interrupted;
use super::ownership::{self, Progress};
use super::planner::{Planner, Purpose};
use super::rollout_marks::take_placeholders;
use super::rollout_plan::RolloutPlan;
use super::selection::{Candidate, Selector};
use super::workspace::Workspace;
use super::{concealed, originals, policy, saved};
use crate::model::{
    Action, ApplySummary, LOCAL, Machine, Plan, PlanRequest, PlanSummary, Problem, ProblemKind, Problems, Selection,
    Snapshot, Value,
};
use crate::store::Run;

/// Far more than any settlement needs, as long as the machines hold still.
const MOST_WALKS: usize = 12;

/// A plan, and what kept any resource out of it.
pub struct Proposal {
    pub plan: Plan,
    pub problems: Problems,
    pub(super) planner: Planner,
    pub(super) rollouts: RolloutPlan,
}

impl Proposal {
    /// A resource that could not be observed stops only its dependents. Any other problem stops the whole plan.
    pub fn is_sound(&self) -> bool {
        let is_local = |problem: &Problem| {
            problem.context.address.is_some()
                && matches!(problem.kind, ProblemKind::Failed | ProblemKind::NotSent | ProblemKind::OutcomeUnknown)
        };
        self.problems.0.iter().all(is_local)
    }
}

impl Workspace {
    /// Plans without locking or writing anything.
    pub async fn plan(self: &Arc<Self>, request: &PlanRequest) -> Result<Proposal, Problems> {
        let purpose = Purpose { selector: selector(request)?, ..Purpose::default() };
        if !request.destroy {
            self.log_in_early(&purpose.selector);
        }
        let mut proposal = self.propose(request, purpose, self.database.snapshot().await?).await?;
        self.judge(&mut proposal).await;
        self.keep_refusals("plan", &proposal.problems).await;
        Ok(proposal)
    }

    /// A plan of only the resources that drifted.
    pub async fn drift(self: &Arc<Self>, selection: Selection) -> Result<Proposal, Problems> {
        let request = PlanRequest { selection, ..PlanRequest::default() };
        let purpose = Purpose { selector: selector(&request)?, isolated: true, ..Purpose::default() };
        self.log_in_early(&purpose.selector);
        let mut proposal = self.propose(&request, purpose, self.database.snapshot().await?).await?;
        let Proposal { plan, planner, .. } = &mut proposal;
        for change in plan.changes.iter().filter(|change| !change.drift) {
            let why = match planner.state.records.get(&change.address) {
                None => continue,
                Some(_) if change.action == Action::Deferred => change.reason.as_deref().unwrap_or_default(),
                Some(record) if record.pending.is_some() => "its last apply did not finish",
                Some(_) => "its declaration changed, so `lectern plan` shows its differences",
            };
            plan.warnings.push(format!("{} was not checked for drift: {why}", change.address));
        }
        plan.changes.retain(|change| change.drift);
        plan.warnings.extend(concealed::warnings(&planner.nodes, &plan.changes, self));
        plan.summary = PlanSummary::of(&plan.changes, plan.summary.unchanged);
        plan.digest = plan.compute_digest();
        self.keep_refusals("drift", &proposal.problems).await;
        Ok(proposal)
    }

    /// The project's outputs as they are now, from state; sensitive ones are read live.
    pub async fn outputs(self: &Arc<Self>) -> Result<BTreeMap<String, Value>, Problems> {
        let selector = Selector { nothing: true, ..Selector::default() };
        let purpose =
            Purpose { selector, trusts_records: true, wanted: self.project.output_reads(), ..Purpose::default() };
        let mut planner = self.planner(self.database.snapshot().await?, purpose);
        planner.walk().await;
        planner.problems.into_result()?;
        let outputs = self.project.outputs(&planner.outputs)?;
        Ok(outputs.into_iter().map(|(name, value)| (name, self.events.redactor().taint(value))).collect())
    }

    pub(super) async fn propose(
        self: &Arc<Self>,
        request: &PlanRequest,
        mut purpose: Purpose,
        mut state: Snapshot,
    ) -> Result<Proposal, Problems> {
        let placeholders = take_placeholders(&mut state);
        let selector = purpose.selector.clone();
        let finds_removals = !purpose.isolated && request.operation.is_none();
        purpose.operation = request.operation.clone();
        if request.destroy {
            let selected = self.project.declarations.iter().filter(|d| selector.may_select(&d.id, &d.tags));
            purpose.wanted.extend(selected.flat_map(|declaration| &declaration.reads));
            (purpose.selector.nothing, purpose.trusts_records) = (true, true);
        }
        // A record may be all that is left on a machine whose address is an output.
        if request.destroy && state.records.values().any(|record| record.machine != LOCAL) {
            purpose.wanted.extend(self.project.machine_reads());
        }
        let mut planner = self.planner(state, purpose);
        let state = planner.state.clone();
        planner.walk().await;
        for walks in 1.. {
            let mut departures =
                if finds_removals { planner.departures(&selector, request.destroy) } else { Vec::new() };
            if ownership::settle(&mut planner, &mut departures, request.destroy).await == Progress::Settled {
                if selector.only.is_none() && !selector.is_everything() {
                    planner.check_selection(&selector).into_result()?;
                }
                planner.check_claims().await?;
                planner.plan_removals(departures, request.destroy).await;
                let Some(lost) = planner.find_lost_triggers() else { break };
                planner.purpose.lost_triggers = Some(lost);
            }
            if walks == MOST_WALKS {
                let message = "the objects that resources hold kept changing while they were planned";
                return Err(Problem::failed(message).hint("plan again").into());
            }
            planner = planner.walk_again(state.clone()).await;
        }
        let rollouts = RolloutPlan::of(&planner, &placeholders, request).await;
        planner.warnings.extend(rollouts.warnings(&planner.nodes));
        if request.prune {
            planner.plan_pruning(&selector).await?;
        }
        if self.settings.stop.is_cancelled() {
            return Err(interrupted().into());
        }
        let mut plan = planner.document(request);
        // `drift` keeps only some of the changes, and warns of those.
        if !planner.purpose.isolated {
            plan.warnings.extend(concealed::warnings(&planner.nodes, &plan.changes, self));
        }
        plan.digest = plan.compute_digest();
        let mut problems = std::mem::take(&mut planner.problems);
        problems.0.sort_by(|a, b| a.context.address.cmp(&b.context.address));
        let mut proposal = Proposal { plan, problems, planner, rollouts };
        self.check_environments(&mut proposal).await?;
        Ok(proposal)
    }

    fn planner(self: &Arc<Self>, mut state: Snapshot, purpose: Purpose) -> Planner {
        originals::distrust_stored_digests(&mut state);
        self.declared_secrets.learn(&state);
        Planner::new(self.clone(), state, purpose)
    }

    /// Adds the policies' verdicts to a plan and its digest.
    pub(super) async fn judge(&self, proposal: &mut Proposal) {
        if !proposal.is_sound() || proposal.plan.changes.is_empty() {
            return;
        }
        let plan = &mut proposal.plan;
        if let Some(export_dir) = self.settings.export_dir.as_deref().filter(|_| !self.project.policies.is_empty()) {
            plan.policy = policy::evaluate(self, plan, export_dir).await;
            plan.digest = plan.compute_digest();
        }
    }

    /// Keeps a plan that was shown for review, so that a later `--approve` can say what moved.
    pub fn remember(&self, plan: &Plan) {
        if let Err(problem) = saved::remember(&self.project.root, plan) {
            tracing::debug!("{problem}");
        }
    }

    /// A run that only reads leaves no history, unless a lexicon was refused something.
    async fn keep_refusals(&self, command: &str, problems: &Problems) {
        let calls = self.take_calls();
        if calls.iter().all(|call| call.allowed) {
            return;
        }
        let kept = async {
            self.store.begin(&Run::new(command)).await?;
            self.store.record_calls(calls).await?;
            self.store.finish(&ApplySummary { exit_code: problems.exit().code(), ..ApplySummary::default() }).await
        };
        if let Err(problem) = kept.await {
            self.warn(format!("the refusal is not in the history: {problem}"));
        }
    }
}

pub(super) fn selector(request: &PlanRequest) -> Result<Selector, Problem> {
    let selector = Selector { selection: request.selection.clone(), ..Selector::default() };
    if request.prune && !selector.is_everything() {
        return Err(Problem::invalid("--prune cannot be combined with a selection")
            .hint("pruning has to know every declared resource, so run it without -r, -t, -m, --exclude and --since"));
    }
    Ok(selector)
}

impl Planner {
    fn check_selection(&self, selector: &Selector) -> Problems {
        let declarations = &self.workspace.project.declarations;
        let in_use = self.machines_in_use();
        let recorded_machine = |name: &String| Arc::new(Machine { name: name.clone(), ..Machine::local() });
        let records = self.state.records.iter();
        let records: Vec<_> = records
            .map(|(address, r)| {
                (address, r, in_use.get(&r.machine).cloned().unwrap_or_else(|| recorded_machine(&r.machine)))
            })
            .collect();
        let expanded = self.nodes.iter().filter(|node| self.declarations[node.rank.0].instances.is_some());
        let declared = expanded.map(|node| Candidate {
            address: node.address(),
            id: &node.resource.id,
            tags: &declarations[node.rank.0].tags,
            machine: &node.resource.machine,
        });
        let recorded = records.iter().map(|(address, record, machine)| Candidate {
            address,
            id: &record.id,
            tags: &record.tags,
            machine,
        });
        let unexpanded = declarations.iter().zip(&self.declarations).filter(|(_, walked)| walked.instances.is_none());
        let unexpanded: Vec<_> =
            unexpanded.map(|(declaration, _)| (declaration.id.as_str(), declaration.tags.as_slice())).collect();
        let mut problems = selector.check(&declared.chain(recorded).collect::<Vec<_>>(), &unexpanded);
        let addresses: Vec<_> =
            self.nodes.iter().filter(|node| node.observed().is_some()).map(|node| node.address()).collect();
        if self.purpose.operation.is_some() && addresses.len() > 1 {
            let hint = format!("name one of {}", addresses.join(", "));
            problems.0.push(Problem::invalid("an operation runs on one resource").hint(hint));
        }
        problems
    }
}
