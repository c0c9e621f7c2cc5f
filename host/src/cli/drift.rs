use super::select::SelectArgs;
use super::{CommandResult, Session, plan};
use crate::model::Exit;
use crate::view::{self, PlanStyle};

/// Show what changed outside Lectern; exits with 2 if anything did
#[derive(clap::Args)]
pub struct Args {
    /// Spell out each effect of the repairs
    #[arg(long)]
    effects: bool,
    #[command(flatten)]
    select: SelectArgs,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let workspace = session.workspace(None).await?;
    let proposal = workspace.drift(args.select.selection(&workspace, session).await?).await?;
    if session.globals.json {
        plan::print_json(&proposal.plan, &proposal.problems, session);
    } else {
        session
            .print(&view::drift_text(&proposal.plan, PlanStyle { color: view::stdout_color(), effects: args.effects }));
    }
    proposal.problems.into_result()?;
    Ok(if proposal.plan.changes.is_empty() { Exit::Done } else { Exit::ChangesFound })
}
