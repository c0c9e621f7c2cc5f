//! A run that writes: lock, plan, approve, apply, and again while holes open up.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::engine::apply::applier::{AppliedRound, Applier, Extent};
use crate::engine::apply::journal::Journal;
use crate::engine::approve::approval;
use crate::engine::approve::approval::{Consent, Reviewer};
use crate::engine::approve::waves::Waves;
use crate::engine::invoke::deadline::interrupted;
use crate::engine::plan::after::honour_listed_digest;
use crate::engine::plan::logins;
use crate::engine::plan::outputs::KnownOutputs;
use crate::engine::plan::planner::{Purpose, expand_statically};
use crate::engine::plan::proposal;
use crate::engine::plan::proposal::{Proposal, selector};
use crate::engine::promote::SourceProbe;
use crate::engine::select::selector::{Selectable, Selector};
use crate::engine::workspace::Workspace;
use crate::model::{ApplySummary, PLAN_FORMAT, PlanRequest, Problem, ProblemKind, Problems, Result, name_some};
use crate::store::Run;

pub struct Execution {
    /// For history: `apply`, `destroy` or `run`.
    pub command: String,
    pub request: PlanRequest,
    pub consent: Consent,
    /// Addresses or globs.
    pub allow_data_loss: Vec<String>,
    /// The digest of a plan that may be applied although a policy holds it.
    pub approve_hold: Option<String>,
}

impl Execution {
    fn selector(&self) -> Result<Selector> {
        let mut selector = selector(&self.request)?;
        if let Consent::Part(plan, part) = &self.consent {
            selector.only = Some(Waves::of(plan).scope(part)?);
            selector.is_part = true;
        }
        Ok(selector)
    }
}

/// What must still hold once a run has its locks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Precondition {
    None,
    EnvironmentExpired,
}

impl Precondition {
    async fn check(self, workspace: &Workspace) -> Result<()> {
        if self == Self::None {
            return Ok(());
        }
        let project = &workspace.project;
        let lifetime = project.environments().find(&project.environment).and_then(|entry| entry.lifetime);
        let activity = workspace.database.activity().await?;
        if activity.is_none_or(|it| lifetime.is_some_and(|lifetime| it.has_expired(lifetime, SystemTime::now()))) {
            return Ok(());
        }
        let problem = Problem::new(ProblemKind::Moved, "it has been renewed since it expired, so it stays");
        Err(problem.hint("`lectern env list` shows when it expires now"))
    }
}

/// How a run went.
#[derive(Default)]
pub struct Report {
    /// None if it ended before any change was approved.
    pub summary: Option<ApplySummary>,
    pub problems: Problems,
    /// As they are after the run.
    outputs: KnownOutputs,
}

pub(crate) async fn execute(
    workspace: &Arc<Workspace>,
    execution: &Execution,
    precondition: Precondition,
    reviewer: &dyn Reviewer,
) -> Report {
    let (run, mut report) = (Run::new(&execution.command), Report::default());
    if let Some(selector) = execution.selector().ok().filter(|_| !execution.request.destroy) {
        logins::log_in_early(workspace, &selector);
    }
    if let Err(problem) = workspace.store.begin(&run).await {
        return Report { problems: problem.into(), ..report };
    }
    let (lost, stop) = (workspace.store.lost(), workspace.settings.stop.clone());
    let watch = tokio::spawn(async move {
        lost.cancelled().await;
        stop.cancel();
    });
    let ended = CancellationToken::new();
    let rounds = rounds(workspace, &run, execution, precondition, reviewer, &mut report).inspect(|_| ended.cancel());
    let (result, calls) = tokio::join!(rounds, record_history_until(workspace, &ended));
    if let Err(problems) = result {
        report.problems.0.extend(problems.0);
    }
    report.problems.0.extend(workspace.vault.take_failures());
    watch.abort();
    if workspace.store.lost().is_cancelled() {
        let hint = "run it again; what was under way is observed first";
        report.problems.0.push(
            Problem::failed("the run lost its connection to the state or its locks, so it stopped writing").hint(hint),
        );
    } else if workspace.settings.stop.is_cancelled() && report.problems.0.is_empty() {
        report.problems.0.push(interrupted());
    }
    if let Some(ApplySummary { applied, repaired, failed, not_attempted, deferred, .. }) = &mut report.summary {
        [applied, repaired, failed, not_attempted, deferred].into_iter().for_each(|addresses| addresses.sort());
    }
    let summary =
        ApplySummary { exit_code: report.problems.exit().code(), ..report.summary.clone().unwrap_or_default() };
    if let Err(problem) = calls.and(workspace.store.finish(&summary).await) {
        workspace.warn(format!("this run's history is incomplete: {problem}"));
    }
    report
}

/// Saves brokered calls and failures as the run goes, so that history has them even if it is killed.
async fn record_history_until(workspace: &Workspace, ended: &CancellationToken) -> Result<()> {
    const INTERVAL: Duration = Duration::from_millis(100);
    let mut result = Ok(());
    loop {
        let is_last = tokio::time::timeout(INTERVAL, ended.cancelled()).await.is_ok();
        result = result.and(workspace.store.record_calls(workspace.take_calls()).await);
        result = result.and(workspace.database.record_notes(workspace.take_notes()).await);
        if is_last {
            return result;
        }
    }
}

async fn rounds(
    workspace: &Arc<Workspace>,
    run: &Run,
    execution: &Execution,
    mut precondition: Precondition,
    reviewer: &dyn Reviewer,
    report: &mut Report,
) -> Result<(), Problems> {
    let journal = Journal::start(workspace.database.clone(), workspace.settings.stop.clone());
    let mut consent = execution.consent.clone();
    let mut selector = execution.selector()?;
    let mut locked = BTreeSet::new();
    let mut probe = execution.request.operation.is_none().then(|| SourceProbe::start(workspace));
    loop {
        let purpose =
            Purpose { selector: selector.clone(), known: std::mem::take(&mut report.outputs), ..Purpose::default() };
        let mut proposal = plan_locked(workspace, &execution.request, purpose, &mut locked).await?;
        // Once something is deleted, it is too late to keep the rest.
        std::mem::replace(&mut precondition, Precondition::None).check(workspace).await?;
        if !proposal.is_sound() {
            return Err(proposal.problems);
        }
        proposal::judge(workspace, &mut proposal).await;
        let listed = match &consent {
            Consent::Digest(digest) => Some(digest),
            Consent::Saved(saved) if saved.format == PLAN_FORMAT => Some(&saved.digest),
            _ => None,
        };
        listed.inspect(|digest| honour_listed_digest(&mut proposal.plan, &proposal.graph.nodes, digest));
        report.problems.0.append(&mut proposal.problems.0);
        let approval = approval::approve(workspace, &proposal, &consent, execution, reviewer).await?;
        if let Some(approval) = &approval {
            workspace.store.record_approval(approval).await?;
        }
        if let Some(probe) = probe.take() {
            probe.record(workspace, &proposal, selector.is_everything()).await?;
        }
        let digest = approval.map(|approval| approval.digest);
        let extent = if matches!(consent, Consent::Part(..)) { Extent::Part } else { Extent::Whole };
        let mut postponed = std::mem::take(&mut proposal.graph.postponed);
        let mut round = Applier::new(proposal, journal.clone(), &run.id, digest).apply(extent).await?;
        let may_go_on =
            !round.summary.applied.is_empty() && !workspace.settings.stop.is_cancelled() && extent == Extent::Whole;
        report.add(&mut round);
        // An approved digest is a promise that nothing else happens, so there a moved plan ends the run.
        let may_ask = reviewer.is_present() && (matches!(consent, Consent::Ask) || round.moved.is_empty());
        consent = match consent {
            _ if round.leftover.is_empty() => return Ok(()),
            Consent::Yes if may_go_on => Consent::Yes,
            _ if may_go_on && may_ask => Consent::Ask,
            _ => return Err(Problems([round.moved, vec![still_deferred(&round.leftover)]].concat())),
        };
        postponed.extend(round.leftover);
        selector.only = Some(postponed);
    }
}

/// Plans under locks on all that the plan may write.
async fn plan_locked(
    workspace: &Arc<Workspace>,
    request: &PlanRequest,
    purpose: Purpose,
    locked: &mut BTreeSet<String>,
) -> Result<Proposal, Problems> {
    lock(workspace, selected_statically(workspace, &purpose.selector), locked).await?;
    let proposal = proposal::propose(workspace, request, purpose, workspace.database.snapshot().await?).await?;
    let marked = proposal.rollouts.addresses(&proposal.graph.nodes);
    // These were known only through planning, so another run may have written them meanwhile.
    let late = lock(workspace, proposal.graph.written().cloned().chain(marked).collect(), locked).await?;
    if !late.is_empty() {
        let now = workspace.database.snapshot().await?;
        if let Some(address) = late.iter().find(|address| now.serial(address) != proposal.graph.state.serial(address)) {
            let problem = Problem::new(ProblemKind::Moved, "another run changed it while this one was planning");
            return Err(problem.about(address).hint("run this again").into());
        }
    }
    Ok(proposal)
}

fn selected_statically(workspace: &Workspace, selector: &Selector) -> Vec<String> {
    let mut addresses = Vec::new();
    for (index, declaration) in workspace.project.declarations.iter().enumerate() {
        let (id, tags) = (declaration.id.as_str(), declaration.tags.as_slice());
        for instance in expand_statically(&workspace.project, index).into_iter().flatten() {
            if selector.selects(Selectable { address: &instance.address, id, tags, machine: instance.member() }) {
                addresses.push(instance.address);
            }
        }
    }
    addresses
}

/// Returns those that were not locked yet.
async fn lock(workspace: &Workspace, mut addresses: Vec<String>, locked: &mut BTreeSet<String>) -> Result<Vec<String>> {
    addresses.retain(|address| locked.insert(address.clone()));
    if !addresses.is_empty() {
        workspace.store.lock(&addresses).await?.into_iter().for_each(|recovered| workspace.warn(recovered));
        workspace.broker.check_orphans(&addresses)?;
    }
    Ok(addresses)
}

impl Report {
    fn add(&mut self, round: &mut AppliedRound) {
        let (total, part) = (self.summary.get_or_insert_default(), &mut round.summary);
        total.applied.append(&mut part.applied);
        total.repaired.append(&mut part.repaired);
        total.failed.append(&mut part.failed);
        total.not_attempted.append(&mut part.not_attempted);
        total.deferred = std::mem::take(&mut part.deferred);
        self.problems.0.append(&mut round.problems.0);
        self.outputs = std::mem::take(&mut round.outputs);
    }
}

fn still_deferred(addresses: &BTreeSet<String>) -> Problem {
    const MOST_NAMED: usize = 5;
    let named = name_some(addresses, addresses.len(), MOST_NAMED);
    Problem::new(ProblemKind::AwaitingApproval, format!("deferred until another approval: {named}"))
        .hint("`lectern plan` shows what can be planned now")
}
