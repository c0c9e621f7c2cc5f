//! `state mv --to-env`: records change their environment, and keep their addresses and all that they say.

use std::path::Path;

use serde_json::json;

use super::edit::{Edits, bookkeeping, removal};
use super::matching;
use crate::broker::check_orphans;
use crate::cli::environment::store_of;
use crate::cli::{CommandResult, Session};
use crate::engine::work_dir;
use crate::model::{Exit, Problem, Problems, Result, Snapshot, Stored};
use crate::project::{Draft, LoadOptions};
use crate::store::{Database, Relocation};
use crate::view::escape;

#[derive(Clone)]
pub struct Move {
    pub source: String,
    pub target: String,
    /// An address, id or glob. Without one, all records move.
    pub pattern: Option<String>,
}

pub async fn run(request: Move, dry_run: bool, draft: &Draft, store: &Database, session: &Session) -> CommandResult {
    request.check_target(store, session).await?;
    let Move { source, target, .. } = request.clone();
    let work = work_dir(draft.root(), draft.stack(), &source);
    let decide = move |source: &Snapshot, target: &Snapshot| request.decide(source, target, &work);
    let relocation = if dry_run {
        decide(&store.snapshot().await?, &store.snapshot_of(&target).await?)?
    } else {
        store.relocate(&target, "state mv", decide).await?
    };
    let addresses = relocation.target.iter().map(|edit| &edit.address);
    if session.globals.json {
        let moved: Vec<_> = addresses.map(|address| json!({"from": address, "to": address})).collect();
        session.print_json(&json!({
            "format": 1, "moved": moved, "from_environment": source, "to_environment": target, "dry_run": dry_run,
        }));
    } else {
        let (verb, target) = (if dry_run { "Would move" } else { "Moved" }, escape(&target));
        let line = |address: &String| format!("{verb} {} to environment {target}\n", escape(address));
        session.print(&addresses.map(line).collect::<String>());
    }
    Ok(Exit::Done)
}

impl Move {
    /// Records must land where a plan will find them.
    async fn check_target(&self, store: &Database, session: &Session) -> Result<(), Problems> {
        let Self { source, target, .. } = self;
        if source == target {
            let problem = Problem::invalid(format!("the records are in environment `{target}` already"));
            return Err(problem.hint("name the environment that they leave with `--env`").into());
        }
        let draft = Draft::read(&LoadOptions { environment: Some(target.clone()), ..session.load_options() })?;
        let theirs = store_of(&draft).await?;
        if theirs.is_same_as(store).await? {
            return Ok(());
        }
        let message = format!("`{target}` keeps its state at {}, and `{source}` at {}", theirs.place(), store.place());
        let hint = "records move within one store: take them to the other with `state export` and `state import` first";
        Err(Problem::invalid(message).hint(hint).into())
    }

    fn decide(&self, source: &Snapshot, target: &Snapshot, work_dir: &Path) -> Result<Relocation> {
        let moving = match &self.pattern {
            Some(pattern) => matching(source, std::slice::from_ref(pattern))?,
            None => source.records.keys().cloned().collect(),
        };
        if moving.is_empty() {
            return Err(Problem::invalid(format!("environment `{}` has no records", self.source)));
        }
        self.check_vacant(&moving, target)?;
        check_orphans(work_dir, &moving)?;
        let staying: Vec<_> =
            source.records.keys().filter(|address| moving.binary_search(address).is_err()).cloned().collect();
        // On either side, a trigger that is parted from its target stays owed.
        let mut owing = removal(source, &staying);
        let arrival = |address: &String| {
            let record = owing.remove(address).flatten().unwrap_or_else(|| Stored::clone(&source.records[address]));
            (address.clone(), Some(record))
        };
        let arrivals: Edits = moving.iter().map(arrival).collect();
        Ok(Relocation { source: bookkeeping(removal(source, &moving)), target: bookkeeping(arrivals) })
    }

    fn check_vacant(&self, moving: &[String], target: &Snapshot) -> Result<()> {
        let taken: Vec<_> = moving.iter().filter(|address| target.records.contains_key(*address)).collect();
        let Some(first) = taken.first() else { return Ok(()) };
        let more = if taken.len() > 1 { format!(" and of {} more", taken.len() - 1) } else { String::new() };
        let message =
            format!("environment `{}` already has a record of `{first}`{more}, so nothing moved", self.target);
        Err(Problem::invalid(message).hint(format!(
            "compare the two with `lectern state show`. If they describe one object, the older knows whether Lectern \
             created it, and `lectern state rm --env {} {}` makes room for it; otherwise name the records to move",
            shell_words::quote(&self.target),
            shell_words::quote(first),
        )))
    }
}
