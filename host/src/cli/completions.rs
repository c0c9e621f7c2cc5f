use clap::CommandFactory;
use serde_json::json;

use super::{Cli, CommandResult, Session};
use crate::model::Exit;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "lectern", &mut script);
    let script = String::from_utf8_lossy(&script);
    if session.globals.json {
        session.print_json(&json!({"format": 1, "shell": args.shell.to_string(), "script": script}));
    } else {
        session.print(&script);
    }
    Ok(Exit::Done)
}
