//! Runs one process on this machine, and sees it to its end.

use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::{OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, OwnedSemaphorePermit};

use super::bind::Content;
use super::launch::{Launch, Piece};
use super::process::Process;
use super::spool::Spool;
use crate::broker::call::AdmittedCall;
use crate::broker::confine::{ConfinedRun, ProgramCall, Rights};
use crate::broker::folder::Folder;
use crate::broker::run::private_dir;
use crate::broker::scrub::{Filter, Scrubber};
use crate::broker::{ResourceSession, blocking, not_sent, outcome_unknown};
use crate::model::{OrFailed, Problem, Result, sha256};

/// Between interrupting a command and killing it.
pub const GRACE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(50);

/// The right to start a process.
pub struct ProcessPermit {
    _permit: Option<OwnedSemaphorePermit>,
    _cache: Option<(OwnedMutexGuard<()>, File)>,
    _folders: (Vec<OwnedRwLockReadGuard<()>>, Vec<OwnedRwLockWriteGuard<()>>),
}

pub(super) async fn permit(admitted: &AdmittedCall, launch: &Launch) -> Result<ProcessPermit> {
    let session = &admitted.session;
    let waiting = async {
        let (mut shared, mut alone) = (Vec::new(), Vec::new());
        for folder in launch.folders.iter() {
            let lock = session.grant.commands.folder_lock(&folder.path);
            if folder.slot.alone { alone.push(lock.write_owned().await) } else { shared.push(lock.read_owned().await) }
        }
        let cache = if launch.locks_cache { Some(lock_cache(session).await?) } else { None };
        Ok(ProcessPermit {
            _cache: cache,
            _folders: (shared, alone),
            _permit: session.broker().processes.permits(admitted.attempt.mode).acquire_owned().await.ok(),
        })
    };
    admitted.cancellation.unless_cancelled(waiting).await?
}

async fn lock_cache(session: &ResourceSession) -> Result<(OwnedMutexGuard<()>, File)> {
    let guard = session.grant.commands.cache_lock.clone().lock_owned().await;
    private_dir(&session.grant.commands.cache_dir)?;
    let path = session.grant.commands.cache_dir.with_extension("lock");
    let failed = || format!("cannot lock {}", path.display());
    let file = File::create(&path).or_failed(failed)?;
    let mut announce = Some("another run is using the lexicon's cache");
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                announce.take().into_iter().for_each(|reason| session.announce_wait(POLL, reason))
            }
            locked => return locked.map(|()| (guard, file)).or_failed(failed),
        }
        tokio::time::sleep(POLL).await;
    }
}

enum Prepared {
    Plain(ProgramCall),
    Confined(Box<ConfinedRun>),
}

/// Returns the exit code. A read is stopped once it has written more than `most` bytes.
pub(super) async fn run(
    admitted: &AdmittedCall,
    launch: &mut Launch,
    stdout: &Spool,
    stderr: &Spool,
    most: u64,
) -> Result<i32> {
    let (session, broker) = (&admitted.session, admitted.session.broker());
    let scratch = broker.scratch()?;
    let inputs = stage(launch, &scratch).await?;
    with_folders(admitted, launch, Folder::prepare).await?;
    let invocation = invocation(launch, &inputs)?;
    let mut prepared = match launch.places.take() {
        None => Prepared::Plain(invocation),
        Some(mut places) => {
            places.own.extend(inputs.iter().map(|input| (input.to_path_buf(), Rights::Read)));
            let (session, attempt) = (session.clone(), admitted.attempt.clone());
            let confined = blocking(move || ConfinedRun::prepare(session, attempt, places, invocation)).await?;
            Prepared::Confined(confined.into())
        }
    };
    let stdin = File::open(launch.stdin.map_or(Path::new("/dev/null"), |input| &inputs[input]));
    let streams = [stdin.or_failed(|| "cannot open a command's input".into())?, stdout.writer()?, stderr.writer()?];

    admitted.cancellation.check()?;
    let log_id = admitted.is_write().then(|| broker.serial());
    if let Some(log_id) = log_id {
        broker.processes.log.starting(log_id, &session.setup.address, &stdout.writer()?, &scratch)?;
    }
    let started = match &mut prepared {
        Prepared::Confined(confined) => confined.start(streams).await.map(Process::Confined),
        Prepared::Plain(invocation) => Process::plain(invocation, streams),
    };
    let ended = match started {
        Ok(mut child) => {
            if let (Some(log_id), Some(pid)) = (log_id, child.id()) {
                // The first entry still finds the child if this one is lost.
                _ = broker.processes.log.running(log_id, vec![session.setup.address.clone()], pid);
            }
            child.release().await;
            let overflows = || !admitted.is_write() && [stdout, stderr].iter().any(|spool| spool.size() > most);
            let running = supervise(admitted, child, launch.never_kill, overflows);
            match &mut prepared {
                Prepared::Confined(confined) => confined.follow(running).await,
                Prepared::Plain(_) => running.await,
            }
        }
        Err(error) => Err(not_sent(format!("cannot run {}: {error}", launch.program))),
    };
    log_id.into_iter().for_each(|log_id| broker.processes.log.ended(log_id));
    let judged = match (prepared, ended.as_ref().ok().copied()) {
        (Prepared::Confined(confined), status) => blocking(move || confined.finish(status)).await,
        (Prepared::Plain(_), _) => Ok(()),
    };
    let status = ended.and_then(|status| judged.map(|()| status))?;
    let finished = with_folders(admitted, launch, Folder::finish).await;
    finished.map_err(|problem| if admitted.is_write() { outcome_unknown(problem.message) } else { problem })?;
    for expected in std::mem::take(&mut launch.creates) {
        session.artifacts.replace(expected).await?;
    }
    if let (0, Some(extension), Some(dir)) = (status, &launch.export, &broker.setup.export_dir) {
        let exported = export(session, dir, extension, stdout.clone(), launch);
        exported.map_err(|problem| if admitted.is_write() { outcome_unknown(problem.message) } else { problem })?;
    }
    Ok(status)
}

async fn with_folders(
    admitted: &AdmittedCall,
    launch: &Launch,
    work: fn(&Folder, &ResourceSession) -> Result<()>,
) -> Result<()> {
    if launch.folders.is_empty() {
        return Ok(());
    }
    let (session, folders) = (admitted.session.clone(), launch.folders.clone());
    blocking(move || folders.iter().try_for_each(|folder| work(folder, &session))).await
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

fn invocation(launch: &Launch, inputs: &[TempPath]) -> Result<ProgramCall> {
    let text = |piece: &Piece| match piece {
        Piece::Text(text) => OsString::from(text),
        Piece::Input { prefix, input, suffix } => {
            [prefix.as_ref(), inputs[*input].as_os_str(), suffix.as_ref()].into_iter().collect()
        }
    };
    let cwd = PathBuf::from(launch.cwd.as_deref().unwrap_or("."));
    if !cwd.is_dir() {
        return Err(not_sent(format!("cannot run a command in {}: there is no such directory", cwd.display())));
    }
    Ok(ProgramCall {
        program: launch.program.clone().into(),
        args: launch.args.iter().map(text).collect(),
        env: launch.env.iter().map(|(name, value)| (name.clone(), text(value))).collect(),
        cwd,
    })
}

async fn supervise(
    admitted: &AdmittedCall,
    mut child: Process,
    never_kill: bool,
    overflows: impl Fn() -> bool,
) -> Result<i32> {
    let code = |status: std::io::Result<i32>| {
        status.map_err(|error| outcome_unknown(format!("lost track of `{}`: {error}", admitted.attempt.summary)))
    };
    let overflow = async {
        while !overflows() {
            tokio::time::sleep(POLL).await;
        }
    };
    let overflowed = tokio::select! {
        biased;
        status = child.wait() => return code(status),
        () = admitted.cancellation.cancelled() => false,
        () = overflow => true,
    };

    child.signal(Signal::INT);
    // A suspended process would not act on it.
    child.signal(Signal::CONT);
    let patience = async {
        if !overflowed {
            admitted.cancellation.ended.cancelled().await;
        }
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        _ = child.wait() => {}
        () = patience, if !never_kill => {}
    }
    // Also when the leader has gone: a shell's background jobs ignore SIGINT.
    if !never_kill && (overflowed || admitted.cancellation.ended.is_cancelled()) {
        child.signal(Signal::KILL);
    }
    let status = code(child.wait().await)?;
    if overflowed {
        return Err(Problem::failed(format!(
            "`{}` was stopped because its output is over the message limit",
            admitted.attempt.summary
        ))
        .hint("raise `limits.message` for this lexicon under `lexicons:`"));
    }
    interrupted(admitted, status)
}

/// What the exit code of an interrupted command is worth. Only a write that finished all the same keeps it.
pub(super) fn interrupted(admitted: &AdmittedCall, status: i32) -> Result<i32> {
    match admitted.is_write() {
        false => Err(admitted.cancellation.problem()),
        true if status == 0 && !admitted.cancellation.ended.is_cancelled() => Ok(status),
        true => Err(outcome_unknown(format!(
            "`{}` was cut short: {}",
            admitted.attempt.summary,
            admitted.cancellation.reason()
        ))),
    }
}

fn export(session: &ResourceSession, dir: &Path, extension: &str, mut stdout: Spool, launch: &Launch) -> Result<()> {
    let address = &session.setup.address;
    let mut name = address.replace(|c: char| c == '/' || c.is_control(), "_");
    if name != *address {
        name = format!("{name}-{}", &sha256(address.as_bytes())[..8]);
    }
    let path = dir.join(format!("{name}.{extension}"));
    let failed = || format!("cannot write {}", path.display());
    private_dir(dir)?;
    let mut file = NamedTempFile::new_in(dir).or_failed(failed)?;
    let (mut own, mut all) = (Scrubber::new(launch.filter.clone()), Scrubber::new(Filter::of(session.secrets())));
    stdout.drain(|piece| file.write_all(&all.push(&own.push(piece))).or_failed(failed))?;
    file.write_all(&[all.push(&own.finish()), all.finish()].concat()).or_failed(failed)?;
    file.persist(&path).map(drop).or_failed(failed)
}
