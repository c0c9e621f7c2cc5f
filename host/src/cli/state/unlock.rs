//! `state unlock`.

use serde_json::json;

use super::as_run;
use crate::cli::{CommandResult, Session};
use crate::model::{Exit, Problem, ProblemKind};
use crate::store::Database;
use crate::view::escape;

/// Free the locks of runs that have died, or with --force of one that is stuck
#[derive(clap::Args)]
pub struct Args {
    /// Only this run: its id, or the start of it
    run: Option<String>,
    /// Also take locks from a run that is alive, which then stops writing
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, store: &Database, session: &Session) -> CommandResult {
    let only = match &args.run {
        Some(prefix) => Some(store.run(prefix).await?.id),
        None => None,
    };
    let work = async {
        let unlocked = store.unlock(only.as_deref(), args.force).await?;
        if !session.globals.json {
            unlocked
                .freed
                .iter()
                .for_each(|run| session.print(&format!("Freed the locks of {}\n", escape(&run.to_string()))));
        }
        let Some(alive) = unlocked.alive.first() else { return Ok(unlocked.freed) };
        let holders: Vec<_> = unlocked.alive.iter().map(ToString::to_string).collect();
        Err(Problem::new(ProblemKind::Locked, format!("still running: {}", holders.join("; ")))
            .hint(format!("wait for it to end; if it is stuck, `lectern state unlock --force {}` stops it", alive.id)))
    };
    let freed = as_run(store, "state unlock", work).await?;
    if session.globals.json {
        session.print_json(&json!({"format": 1, "freed": freed}));
    } else if freed.is_empty() {
        session.print("No locks to free.\n");
    }
    Ok(Exit::Done)
}
