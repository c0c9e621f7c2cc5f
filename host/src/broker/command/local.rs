//! Runs one process on this machine, and sees it to its end.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit};

use super::bind::{Artifact, Content};
use super::launch::{Launch, Piece};
use super::spool::Spool;
use crate::broker::dispatch::Ticket;
use crate::broker::files::Pin;
use crate::broker::run::private_dir;
use crate::broker::scrub::{Filter, Scrubber};
use crate::broker::{Seat, blocking, lock, not_sent, outcome_unknown};
use crate::model::{OrFailed, Problem, Result, sha256};

/// Between interrupting a command and killing it.
pub const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// The right to start a process.
pub struct Clearance {
    _permit: Option<OwnedSemaphorePermit>,
    _cache: Option<(OwnedMutexGuard<()>, File)>,
}

pub async fn clearance(ticket: &Ticket, launch: &Launch) -> Result<Clearance> {
    let seat = &ticket.seat;
    let waiting = async {
        let cache = if launch.locks_cache { Some(lock_cache(seat).await?) } else { None };
        Ok(Clearance {
            _cache: cache,
            _permit: seat.broker().processes(ticket.attempt.mode).acquire_owned().await.ok(),
        })
    };
    ticket.watch.unless_cancelled(waiting).await?
}

async fn lock_cache(seat: &Seat) -> Result<(OwnedMutexGuard<()>, File)> {
    let turn = seat.authority.cache_turn.clone().lock_owned().await;
    private_dir(&seat.authority.cache_dir)?;
    let path = seat.authority.cache_dir.with_extension("lock");
    let failed = || format!("cannot lock {}", path.display());
    let file = File::create(&path).or_failed(failed)?;
    let mut announce = Some("another run is using the lexicon's cache");
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                announce.take().into_iter().for_each(|reason| seat.announce_wait(POLL, reason))
            }
            locked => return locked.map(|()| (turn, file)).or_failed(failed),
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Returns the exit code. A read is stopped once it has written more than `most` bytes.
pub async fn run(ticket: &Ticket, launch: &mut Launch, output: [&Spool; 2], most: u64) -> Result<i32> {
    let (seat, broker) = (&ticket.seat, ticket.seat.broker());
    let scratch = broker.scratch()?;
    let inputs = stage(launch, &scratch).await?;
    let mut command = command(launch, &inputs)?;
    command.stdout(output[0].writer()?).stderr(output[1].writer()?);

    ticket.watch.check()?;
    let note = ticket.is_write().then(|| broker.serial());
    if let Some(note) = note {
        broker.notes.starting(note, &seat.setup.address, &output[0].writer()?, &scratch)?;
    }
    let ended = match crate::open_files::spawn(&mut command) {
        Ok(child) => {
            if let (Some(note), Some(pid)) = (note, child.id()) {
                // The first note still finds the child if this one is lost.
                _ = broker.notes.running(note, vec![seat.setup.address.clone()], pid);
            }
            let overflows = || !ticket.is_write() && output.iter().any(|spool| spool.size() > most);
            supervise(ticket, child, launch.never_kill, overflows).await
        }
        Err(error) => Err(not_sent(format!("cannot run {}: {error}", launch.program))),
    };
    note.into_iter().for_each(|note| broker.notes.ended(note));
    let status = ended?;
    keep_artifacts(seat, launch).await?;
    if let (0, Some(extension), Some(dir)) = (status, &launch.export, &broker.setup.export_dir) {
        let exported = export(seat, dir, extension, output[0].clone(), launch);
        exported.map_err(|problem| if ticket.is_write() { outcome_unknown(problem.message) } else { problem })?;
    }
    Ok(status)
}

/// Writes every input in full before the process starts, so that it can never see a part of one.
async fn stage(launch: &mut Launch, scratch: &Path) -> Result<Vec<TempPath>> {
    let (inputs, uses, scratch) = (std::mem::take(&mut launch.inputs), launch.uses.clone(), scratch.to_owned());
    if inputs.is_empty() && uses.is_empty() {
        return Ok(Vec::new());
    }
    blocking(move || {
        uses.iter().try_for_each(|artifact| artifact.pin.copy_to(std::io::sink()))?;
        let failed = || "cannot write a command's input".to_owned();
        let staged = inputs.iter().map(|input| {
            let mut file = tempfile::Builder::new()
                .prefix("input-")
                .suffix(&input.suffix)
                .tempfile_in(&scratch)
                .or_failed(failed)?;
            match &input.content {
                Content::Bytes(bytes) => file.write_all(bytes).or_failed(failed)?,
                Content::File(pin) => pin.copy_to(&mut file)?,
            }
            Ok(file.into_temp_path())
        });
        staged.collect()
    })
    .await
}

fn command(launch: &Launch, inputs: &[TempPath]) -> Result<tokio::process::Command> {
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => OsString::from(text),
        Piece::Input { prefix, input, suffix } => {
            [prefix.as_ref(), inputs[*input].as_os_str(), suffix.as_ref()].into_iter().collect()
        }
    };
    let stdin = launch.stdin.map(|input| File::open(&inputs[input])).transpose();
    let stdin = stdin.or_failed(|| "cannot open a command's input".into())?.map_or_else(Stdio::null, Stdio::from);
    let mut command = tokio::process::Command::new(&launch.program);
    command
        .args(launch.args.iter().map(text))
        .env_clear()
        .envs(launch.env.iter().map(|(name, value)| (name, text(value))));
    // In a group of its own, the terminal's Ctrl-C reaches it once, through Lectern.
    command.stdin(stdin).process_group(0);
    if let Some(dir) = &launch.cwd {
        if !Path::new(dir).is_dir() {
            return Err(not_sent(format!("cannot run a command in {dir}: there is no such directory")));
        }
        command.current_dir(dir);
    }
    Ok(command)
}

async fn supervise(
    ticket: &Ticket,
    mut child: tokio::process::Child,
    never_kill: bool,
    overflows: impl Fn() -> bool,
) -> Result<i32> {
    let group = child.id().and_then(|pid| Pid::from_raw(pid as i32));
    let signal = |signal| _ = group.map(|group| kill_process_group(group, signal));
    let code = |status: std::io::Result<ExitStatus>| {
        let status =
            status.map_err(|error| outcome_unknown(format!("lost track of `{}`: {error}", ticket.attempt.summary)))?;
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    };
    let overflow = async {
        while !overflows() {
            tokio::time::sleep(POLL).await;
        }
    };
    let overflowed = tokio::select! {
        biased;
        status = child.wait() => return code(status),
        () = ticket.watch.cancelled() => false,
        () = overflow => true,
    };

    signal(Signal::INT);
    // A suspended process would not act on it.
    signal(Signal::CONT);
    let patience = async {
        if !overflowed {
            ticket.watch.ended.cancelled().await;
        }
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        _ = child.wait() => {}
        () = patience, if !never_kill => {}
    }
    // Also when the leader has gone: a shell's background jobs ignore SIGINT.
    if !never_kill && (overflowed || ticket.watch.ended.is_cancelled()) {
        signal(Signal::KILL);
    }
    let status = code(child.wait().await)?;
    if overflowed {
        return Err(Problem::failed(format!(
            "`{}` was stopped because its output is over the message limit",
            ticket.attempt.summary
        ))
        .hint("raise `limits.message` for this lexicon under `lexicons:`"));
    }
    interrupted(ticket, status)
}

/// What the exit code of an interrupted command is worth. Only a write that finished all the same keeps it.
pub fn interrupted(ticket: &Ticket, status: i32) -> Result<i32> {
    match ticket.is_write() {
        false => Err(ticket.watch.problem()),
        true if status == 0 && !ticket.watch.ended.is_cancelled() => Ok(status),
        true => Err(outcome_unknown(format!("`{}` was cut short: {}", ticket.attempt.summary, ticket.watch.reason()))),
    }
}

async fn keep_artifacts(seat: &Seat, launch: &mut Launch) -> Result<()> {
    for (name, path, made_by) in std::mem::take(&mut launch.creates) {
        lock(&seat.artifacts).remove(&name);
        if path.exists() {
            let label = format!("<{name}>");
            let pin = blocking(move || Pin::new(path, label)).await?;
            lock(&seat.artifacts).insert(name, Arc::new(Artifact { pin, made_by }));
        }
    }
    Ok(())
}

fn export(seat: &Seat, dir: &Path, extension: &str, mut stdout: Spool, launch: &Launch) -> Result<()> {
    let address = &seat.setup.address;
    let mut name = address.replace(|c: char| c == '/' || c.is_control(), "_");
    if name != *address {
        name = format!("{name}-{}", &sha256(address.as_bytes())[..8]);
    }
    let path = dir.join(format!("{name}.{extension}"));
    let failed = || format!("cannot write {}", path.display());
    private_dir(dir)?;
    let mut file = NamedTempFile::new_in(dir).or_failed(failed)?;
    let (mut own, mut all) = (Scrubber::new(launch.filter.clone()), Scrubber::new(Filter::of(seat.secrets())));
    stdout.drain(|piece| file.write_all(&all.push(&own.push(piece))).or_failed(failed))?;
    file.write_all(&[all.push(&own.finish()), all.finish()].concat()).or_failed(failed)?;
    file.persist(&path).map(drop).or_failed(failed)
}
