//! `state export` and `state import`.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::{CommandResult, Session};
use crate::model::{Event, Exit, OrFailed};
use crate::store::{Backup, Database, Run};
use crate::view::escape;

/// Write out the whole stack as JSON: every environment's records, the journal, history and the key
#[derive(clap::Args)]
pub struct ExportArgs {
    /// Write to this file, which only you can read, instead of standard output
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Leave out the key under which secrets are digested, so that the export can be shared
    #[arg(long)]
    without_key: bool,
}

/// Load an export into this project's store
#[derive(clap::Args)]
pub struct ImportArgs {
    /// The export, or `-` for standard input
    file: PathBuf,
    /// Replace the records that the stack already has, in every environment
    #[arg(long)]
    force: bool,
}

pub async fn export(args: ExportArgs, store: &Database, session: &Session) -> CommandResult {
    let mut backup = store.back_up().await?;
    if args.without_key {
        backup.export.key = None;
    } else {
        let message = "the export holds no secret value, but it holds the key with which guesses at them can be \
                       tested; keep it private, or pass --without-key";
        session.events.emit(Event::Warning { address: None, message: message.into() });
    }
    let Some(out) = args.out else {
        session.print_json(&backup);
        return Ok(Exit::Done);
    };
    write_privately(&session.path(&out), &backup).or_failed(|| format!("cannot write {}", out.display()))?;
    conclude(session, "Exported", counts(&backup), &out.to_string_lossy())
}

/// An earlier export of the same name stays whole until this one is.
fn write_privately(path: &Path, backup: &Backup) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(backup)? + "\n";
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok(std::fs::write(path, text)?);
    }
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

pub async fn import(args: ImportArgs, store: Database, session: &Session) -> CommandResult {
    let (name, text) = if args.file == Path::new("-") {
        ("standard input".into(), std::io::read_to_string(std::io::stdin()))
    } else {
        (args.file.display().to_string(), std::fs::read_to_string(session.path(&args.file)))
    };
    let backup = Backup::parse(&text.or_failed(|| format!("cannot read {name}"))?, &name)?;
    let (counts, place) = (counts(&backup), store.place().to_owned());
    if !store.restore(backup, Run::new("state import"), args.force).await? {
        let message = "the export was made under another key, so resources that use secrets may plan as changed; \
                       import it with its key, and set LECTERN_KEY as it was then";
        session.events.emit(Event::Warning { address: None, message: message.into() });
    }
    conclude(session, "Imported", counts, &place)
}

fn counts(backup: &Backup) -> (usize, usize) {
    (backup.export.record_count(), backup.export.runs.len())
}

fn conclude(session: &Session, verb: &str, (records, runs): (usize, usize), to: &str) -> CommandResult {
    if session.globals.json {
        session.print_json(&json!({"format": 1, "records": records, "runs": runs, "to": to}));
    } else {
        let count = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        session.print(&format!("{verb} {} and {} to {}\n", count(records, "record"), count(runs, "run"), escape(to)));
    }
    Ok(Exit::Done)
}
