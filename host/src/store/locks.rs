//! Locks on addresses. A row holds all that one request added, so that many cost as little as one,
//! and a run keeps or loses all of its locks together.

use std::collections::BTreeSet;

use super::connection::{Connection, StoreResult, Transaction, decode, encode};
use super::context::{StackScope, StoreContext, active};
use super::{Run, history};
use crate::model::{Problem, ProblemKind};

/// What [`Database::unlock`](super::Database::unlock) found.
#[derive(Debug, Default)]
pub struct Unlocked {
    pub freed: Vec<Run>,
    /// Runs that are alive and keep their locks.
    pub alive: Vec<Run>,
}

/// A run that has not ended, and its environment.
pub fn unfinished(db: &mut dyn Connection, scope: &StackScope) -> StoreResult<Vec<(Run, String)>> {
    let sql =
        "SELECT id, command, holder, started, environment FROM lectern_runs WHERE stack = $1 AND status = 'running'";
    let rows = db.rows(sql, &[&scope.stack])?.into_iter();
    Ok(rows
        .map(|[id, command, holder, started, environment]| (Run { id, command, holder, started }, environment))
        .collect())
}

fn rivals(db: &mut dyn Connection, scope: &StackScope, own: &str) -> StoreResult<Vec<Run>> {
    let runs = unfinished(db, scope)?.into_iter();
    Ok(runs
        .filter(|(run, environment)| run.id != own && *environment == scope.environment)
        .map(|(run, _)| run)
        .collect())
}

fn held_by(db: &mut dyn Connection, scope: &StackScope, run: &str) -> StoreResult<Vec<String>> {
    let mut held = Vec::new();
    for [addresses] in
        db.rows("SELECT addresses FROM lectern_locks WHERE stack = $1 AND run = $2", &[&scope.stack, run])?
    {
        held.extend(decode::<Vec<String>>(&addresses, "a lock")?);
    }
    Ok(held)
}

/// Fails unless the run still has its locks.
pub fn fence(db: &mut dyn Connection, scope: &StackScope, run: &str) -> StoreResult<()> {
    match db.cell("SELECT status FROM lectern_runs WHERE stack = $1 AND id = $2", &[&scope.stack, run])?.as_deref() {
        Some("running") => Ok(()),
        _ => Err(Problem::failed("this run has lost its locks").hint("`lectern history` shows who took them").into()),
    }
}

pub fn free(db: &mut dyn Connection, scope: &StackScope, run: &str) -> StoreResult<()> {
    db.execute("DELETE FROM lectern_locks WHERE stack = $1 AND run = $2", &[&scope.stack, run])
}

/// Ends another's run. If it is alive after all, it can write no more.
pub fn evict(db: &mut dyn Connection, scope: &StackScope, run: &str) -> StoreResult<()> {
    free(db, scope, run)?;
    db.execute("UPDATE lectern_runs SET status = 'interrupted' WHERE stack = $1 AND id = $2", &[&scope.stack, run])?;
    db.sweep(run);
    Ok(())
}

/// For work that needs the store to itself. `subject` is what a live run locks, as [`locked`] takes it.
pub fn evict_if_dead(db: &mut dyn Connection, scope: &StackScope, run: &Run, subject: &str) -> StoreResult<()> {
    if db.is_alive(&run.id)? { Err(locked(subject, run).into()) } else { evict(db, scope, &run.id) }
}

pub fn acquire(
    StoreContext { db, scope, run, .. }: &mut StoreContext,
    addresses: Vec<String>,
) -> StoreResult<Vec<String>> {
    let run = active(run)?;
    let wanted: BTreeSet<_> = addresses.into_iter().filter(|address| !run.held.contains(address)).collect();
    if wanted.is_empty() {
        return Ok(Vec::new());
    }
    let takeovers = db.transact(Transaction::Bookkeeping, &scope.stack, |db| {
        fence(db, scope, &run.id)?;
        let mut dead = Vec::new();
        for rival in rivals(db, scope, &run.id)? {
            let held = held_by(db, scope, &rival.id)?;
            let contested: Vec<_> = held.iter().filter(|address| wanted.contains(*address)).collect();
            if !db.is_alive(&rival.id)? {
                dead.push((rival, !held.is_empty()));
            } else if !contested.is_empty() {
                return Err(locked(&name_some(&contested), &rival).into());
            }
        }
        let mut takeovers = Vec::new();
        for (rival, had_locks) in dead {
            evict(db, scope, &rival.id)?;
            takeovers.extend(had_locks.then(|| format!("took over the locks of an interrupted run: {rival}")));
        }
        history::append_notes(db, scope, &run.id, &takeovers)?;
        db.execute("INSERT INTO lectern_locks VALUES ($1, $2, $3)", &[&scope.stack, &run.id, &encode(&wanted)])?;
        Ok(takeovers)
    })?;
    run.held.extend(wanted);
    Ok(takeovers)
}

/// `subject` ends in "is" or "are".
pub fn locked(subject: &str, holder: &Run) -> Problem {
    Problem::new(ProblemKind::Locked, format!("{subject} locked by {holder}")).hint(format!(
        "wait for that run to end; if it is stuck, `lectern state unlock --force {}` stops it",
        holder.id
    ))
}

fn name_some(addresses: &[&String]) -> String {
    match addresses {
        [only] => format!("`{only}` is"),
        _ => format!("`{}` and {} more are", addresses[0], addresses.len() - 1),
    }
}

pub fn unlock(
    StoreContext { db, scope, run, .. }: &mut StoreContext,
    only: Option<&str>,
    force: bool,
) -> StoreResult<Unlocked> {
    let own = &active(run)?.id;
    db.transact(Transaction::Durable, &scope.stack, |db| {
        let mut result = Unlocked::default();
        for rival in rivals(db, scope, own)?.into_iter().filter(|rival| only.is_none_or(|id| id == rival.id)) {
            if !force && db.is_alive(&rival.id)? {
                result.alive.push(rival);
            } else {
                evict(db, scope, &rival.id)?;
                history::append_notes(db, scope, own, &[format!("freed the locks of {rival}")])?;
                result.freed.push(rival);
            }
        }
        Ok(result)
    })
}
