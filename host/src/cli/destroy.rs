use super::approve::ApproveArgs;
use super::environment::Environments;
use super::select::SelectArgs;
use super::{CommandResult, Session};
use crate::model::PlanRequest;

/// Delete what Lectern created, dependents first, and forget the rest
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    approval: ApproveArgs,
    #[command(flatten)]
    select: SelectArgs,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let workspace = session.workspace_with(&session.load_options(), Environments::DeclaredOrRecorded, None).await?;
    let selection = args.select.selection(&workspace, session).await?;
    let (request, consent) =
        (PlanRequest { destroy: true, selection, ..PlanRequest::default() }, args.approval.consent());
    args.approval.execute(request, consent, &workspace, session).await
}
