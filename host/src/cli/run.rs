use std::collections::BTreeSet;

use super::approve::ApproveArgs;
use super::session::parse_assignment;
use super::{CommandResult, Session};
use crate::engine::Proposal;
use crate::model::{Action, Exit, Json, Problem, REDACTED, split_address};
use crate::view;

/// Plan, approve and run a one-off operation on a resource, on each of its machines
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
    /// Only on this machine, or on machines with this tag
    #[arg(short = 'm', long = "machine", value_name = "MACHINE")]
    machines: Vec<String>,
    #[command(flatten)]
    approval: ApproveArgs,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let workspace = session.workspace(None).await?;
    let arguments = [args.arguments, args.arg].concat();
    let mut request =
        workspace.operation_request(&args.address, args.operation.as_deref(), &arguments, &session.globals.dir)?;
    request.selection.machines = BTreeSet::from_iter(args.machines).into_iter().collect();
    if workspace.only_reads(&request) {
        return show(workspace.plan(&request).await?, session);
    }
    if workspace.spans_machines(&args.address) {
        session.progress.group_by_machine();
    }
    let consent = args.approval.consent();
    args.approval.execute(request, consent, &workspace, session).await
}

/// Prints the lines that an operation has read. Nothing is applied, so nothing needs approval.
fn show(proposal: Proposal, session: &Session) -> CommandResult {
    proposal.problems.into_result()?;
    let mut lines = Vec::new();
    for change in &proposal.plan.changes {
        if change.action == Action::Deferred {
            let reason = change.reason.as_deref().unwrap_or_default();
            return Err(Problem::failed(format!("it cannot be read yet: {reason}")).about(&change.address).into());
        }
        for read in change.entries.iter().filter_map(|entry| entry.after.as_ref()) {
            let texts = read.json.as_array().into_iter().flatten().enumerate();
            let shown = |(index, line): (usize, &Json)| match line.as_str() {
                Some(line) if !read.is_sensitive_at(&format!("/{index}")) => line.to_owned(),
                _ => REDACTED.to_owned(),
            };
            let machine = (proposal.plan.changes.len() > 1).then(|| format!("{}: ", split_address(&change.address).1));
            lines.extend(texts.map(shown).map(|line| format!("{}{line}", machine.as_deref().unwrap_or_default())));
        }
    }
    match session.globals.json {
        true => session.print_json(&serde_json::json!({"format": 1, "lines": lines})),
        false => session.print(&lines.iter().map(|line| view::escape(line) + "\n").collect::<String>()),
    }
    Ok(Exit::Done)
}
