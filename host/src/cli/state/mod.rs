//! `lectern state`: looking at records and changing them by hand. No lexicon is loaded.

mod edit;
mod inspect;
mod relocate;
mod transfer;
mod unlock;

use super::{CommandResult, Session, environment};
use crate::engine::names;
use crate::model::{ApplySummary, Exit, Problem, Problems, Result, Snapshot, did_you_mean};
use crate::store::{Database, Run, Store};
use crate::view;

/// Inspect, edit, move and unlock what Lectern remembers
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: StateCommand,
}

#[derive(clap::Subcommand)]
enum StateCommand {
    List(inspect::ListArgs),
    Show(inspect::ShowArgs),
    Rm(edit::RemoveArgs),
    Mv(edit::MoveArgs),
    Export(transfer::ExportArgs),
    Import(transfer::ImportArgs),
    Unlock(unlock::Args),
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let (draft, store) = environment::open(&session.load_options()).await?;
    match args.command {
        StateCommand::List(args) => inspect::list(args, &draft, &store, session).await,
        StateCommand::Show(args) => inspect::show(args, &store, session).await,
        StateCommand::Rm(args) => edit::remove(args, &store, session).await,
        StateCommand::Mv(args) => edit::rename(args, &draft, &store, session).await,
        StateCommand::Export(args) => transfer::export(args, &store, session).await,
        StateCommand::Import(args) => transfer::import(args, store, session).await,
        StateCommand::Unlock(args) => unlock::run(args, &store, session).await,
    }
}

pub(super) async fn open_store(session: &Session) -> Result<Database, Problems> {
    Ok(environment::open(&session.load_options()).await?.1)
}

/// Does `work` as a run of its own, which history shows.
pub(super) async fn as_run<T>(store: &Database, command: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    store.begin(&Run::new(command)).await?;
    let result = work.await;
    let exit = result.as_ref().map_or_else(|problem| problem.kind.into(), |_| Exit::Done);
    let finished = store.finish(&ApplySummary { exit_code: exit.code(), ..ApplySummary::default() }).await;
    result.and_then(|value| finished.map(|()| value))
}

/// The recorded addresses that `patterns` name, in order. Each pattern must name some.
fn matching(state: &Snapshot, patterns: &[String]) -> Result<Vec<String>> {
    if let Some(idle) = patterns.iter().find(|pattern| !state.records.keys().any(|address| names(pattern, address))) {
        return Err(no_record(state, idle));
    }
    let addresses = state.records.keys();
    Ok(addresses.filter(|address| patterns.iter().any(|pattern| names(pattern, address))).cloned().collect())
}

fn no_record(state: &Snapshot, typed: &str) -> Problem {
    let hint = did_you_mean(typed, state.records.keys().map(String::as_str));
    Problem::invalid(format!("state has no record of `{typed}`"))
        .hint(hint.unwrap_or_else(|| "`lectern state list` shows the addresses".into()))
}

/// Escaped and aligned, a line for each row.
pub(super) fn columns<const N: usize>(indent: &str, rows: impl IntoIterator<Item = [String; N]>) -> String {
    /// One long cell must not push every other row off the screen.
    const WIDEST: usize = 60;
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| view::escape(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(|column| width(column).min(WIDEST));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| console::pad_str(cell, width, console::Alignment::Left, None));
        format!("{indent}{}\n", cells.collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}
