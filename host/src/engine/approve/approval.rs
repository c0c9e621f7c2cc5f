//! Decides whether a fresh plan may be applied.

use async_trait::async_trait;

use super::compare;
use super::saved;
use super::waves;
use crate::engine::execute::Execution;
use crate::engine::plan::proposal;
use crate::engine::plan::proposal::Proposal;
use crate::engine::select::selector::names;
use crate::engine::workspace::Workspace;
use crate::model::{Action, Decision, Plan, Problem, ProblemKind, Problems, Verdict};
use crate::store::Approval;

/// How the user approves.
#[derive(Clone)]
pub enum Consent {
    /// At a prompt.
    Ask,
    /// Everything, in advance.
    Yes,
    Digest(String),
    Saved(Box<Plan>),
    /// One part of a saved plan, as named by [`Waves`](crate::engine::Waves).
    Part(Box<Plan>, String),
}

/// The person who approves.
#[async_trait]
pub trait Reviewer: Sync {
    fn show(&self, plan: &Plan);

    fn is_present(&self) -> bool;

    async fn confirm(&self) -> bool;
}

/// None when there is nothing to approve.
pub(crate) async fn approve(
    workspace: &Workspace,
    proposal: &Proposal,
    consent: &Consent,
    execution: &Execution,
    reviewer: &dyn Reviewer,
) -> Result<Option<Approval>, Problems> {
    let plan = &proposal.plan;
    let (approved, by) = match consent {
        Consent::Ask => (plan, "prompt"),
        Consent::Yes => (plan, "--yes"),
        Consent::Digest(digest) if *digest == plan.digest => (plan, "--approve"),
        Consent::Digest(digest) => return Err(unmatched(workspace, digest, plan).into()),
        Consent::Saved(saved) if saved.digest == plan.digest => (plan, "saved plan"),
        Consent::Saved(saved) => return Err(compare::moved(saved, plan).into()),
        Consent::Part(saved, part) => {
            waves::check_part(saved, part, plan, &proposal.graph.state, &workspace.key)?;
            (&**saved, "saved plan")
        }
    };
    reviewer.show(plan);
    let has_work = plan.changes.iter().any(|change| change.action != Action::Deferred);
    if !has_work && !matches!(consent, Consent::Part(..)) {
        return Ok(None);
    }
    let mut problems = check_policies(approved, &plan.policy, execution.approve_hold.as_deref());
    problems.0.extend(check_data_loss(plan, &execution.allow_data_loss));
    if matches!(consent, Consent::Ask) && problems.0.is_empty() && !(reviewer.is_present() && reviewer.confirm().await)
    {
        let hint = format!("approve it with `--approve {}`, or approve everything with `--yes`", plan.digest);
        problems.0.push(awaiting("the plan is not approved, so nothing was applied").hint(hint));
    }
    if !problems.0.is_empty() {
        proposal::remember(workspace, plan);
        return Err(problems);
    }
    Ok(Some(Approval { digest: approved.digest.clone(), by: by.into() }))
}

fn unmatched(workspace: &Workspace, digest: &str, fresh: &Plan) -> Problem {
    match saved::recall(&workspace.project.root, digest) {
        Some(approved) => compare::moved(&approved, fresh),
        None => compare::moved_because(vec![
            format!("the approved digest is {digest}, and the plan's is {}", fresh.digest),
            "the approved plan was not made in this folder; a plan saved with `plan --out` can name what moved".into(),
        ]),
    }
}

fn awaiting(message: impl Into<String>) -> Problem {
    Problem::new(ProblemKind::AwaitingApproval, message)
}

/// `fresh` are the verdicts on what is about to be applied, which may be only a part of `approved`.
fn check_policies(approved: &Plan, fresh: &[Verdict], approve_hold: Option<&str>) -> Problems {
    let is_released = approve_hold == Some(&approved.digest);
    let objection = |verdict: &Verdict| match verdict.decision {
        Decision::Hold if !is_released => {
            Some(awaiting(verdict.says("holds")).hint(format!("release it with `--approve-hold {}`", approved.digest)))
        }
        _ => verdict.denial(),
    };
    let others = fresh.iter().filter(|verdict| !approved.policy.contains(verdict));
    Problems(approved.policy.iter().chain(others).filter_map(objection).collect())
}

fn check_data_loss<'a>(plan: &'a Plan, allowed: &'a [String]) -> impl Iterator<Item = Problem> + 'a {
    let losing = plan.changes.iter().filter(|change| change.loses_data);
    losing.filter(|change| !allowed.iter().any(|pattern| names(pattern, &change.address))).map(|change| {
        let hint = format!("allow it with `--allow-data-loss {}`", shell_words::quote(&change.address));
        awaiting(format!("this {} destroys data, so nothing was applied", change.action.name()))
            .about(&change.address)
            .hint(hint)
    })
}
