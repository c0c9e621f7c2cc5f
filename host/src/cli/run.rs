use super::approve::ApproveArgs;
use super::session::parse_assignment;
use super::{CommandResult, Session};

/// Plan, approve and run a one-off operation on a resource
#[derive(clap::Args)]
pub struct Args {
    address: String,
    /// May be left out when the resource's kind has only one
    operation: Option<String>,
    /// The operation's arguments
    #[arg(value_name = "NAME=VALUE", value_parser = parse_assignment)]
    arguments: Vec<(String, String)>,
    /// Another way to give an argument
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_assignment)]
    arg: Vec<(String, String)>,
    #[command(flatten)]
    approval: ApproveArgs,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let workspace = session.workspace(None).await?;
    let arguments = [args.arguments, args.arg].concat();
    let request =
        workspace.operation_request(&args.address, args.operation.as_deref(), &arguments, &session.globals.dir)?;
    let consent = args.approval.consent();
    args.approval.execute(request, consent, &workspace, session).await
}
