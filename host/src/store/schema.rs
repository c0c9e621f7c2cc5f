//! The tables and their version.

use super::connection::{Connection, StoreError, StoreResult, Transaction};
use super::random_hex;

pub const FORMAT: u32 = 2;

/// `counter` is the dialect's type for a primary key that counts up by itself.
pub fn tables(counter: &str) -> String {
    format!(
        "CREATE TABLE lectern_format (version INTEGER NOT NULL);
INSERT INTO lectern_format VALUES ({FORMAT});
CREATE TABLE lectern_stacks (stack TEXT PRIMARY KEY, digest_key TEXT NOT NULL);
CREATE TABLE lectern_records (
  stack TEXT NOT NULL, environment TEXT NOT NULL, address TEXT NOT NULL, serial BIGINT NOT NULL, record TEXT,
  PRIMARY KEY (stack, environment, address));
CREATE TABLE lectern_runs (
  position {counter}, stack TEXT NOT NULL, environment TEXT NOT NULL, id TEXT NOT NULL, command TEXT NOT NULL,
  holder TEXT NOT NULL, started TEXT NOT NULL, status TEXT NOT NULL, finished TEXT, summary TEXT,
  UNIQUE (stack, id));
CREATE INDEX lectern_runs_running ON lectern_runs (stack) WHERE status = 'running';
CREATE TABLE lectern_locks (stack TEXT NOT NULL, run TEXT NOT NULL, addresses TEXT NOT NULL);
CREATE TABLE lectern_journal (
  position {counter}, stack TEXT NOT NULL, run TEXT NOT NULL, at TEXT NOT NULL, address TEXT NOT NULL,
  step TEXT NOT NULL, action TEXT);
CREATE INDEX lectern_journal_run ON lectern_journal (stack, run);
CREATE TABLE lectern_history (
  position {counter}, stack TEXT NOT NULL, run TEXT NOT NULL, kind TEXT NOT NULL, entries TEXT NOT NULL);
CREATE INDEX lectern_history_run ON lectern_history (stack, run, kind);"
    )
}

pub fn check_format(db: &mut dyn Connection) -> StoreResult<()> {
    match db.cell("SELECT version FROM lectern_format", &[])?.and_then(|version| version.parse().ok()) {
        Some(1..=FORMAT) => Ok(()),
        Some(version) if version > FORMAT => Err(StoreError::Newer(version)),
        _ => Err(StoreError::Damaged("it names no known format".into())),
    }
}

/// Format 2 only adds the records' supplements. An older Lectern would drop them, so this shuts it out.
pub fn upgrade(db: &mut dyn Connection) -> StoreResult<()> {
    db.execute(&format!("UPDATE lectern_format SET version = {FORMAT} WHERE version < {FORMAT}"), &[])
}

pub fn stored_key(db: &mut dyn Connection, stack: &str) -> StoreResult<Option<String>> {
    db.cell("SELECT digest_key FROM lectern_stacks WHERE stack = $1", &[stack])
}

/// The stack's key, which is made when the stack is first seen.
pub fn ensure_key(db: &mut dyn Connection, stack: &str) -> StoreResult<String> {
    if let Some(key) = stored_key(db, stack)? {
        return Ok(key);
    }
    db.transact(Transaction::Durable, stack, |db| {
        db.execute("INSERT INTO lectern_stacks VALUES ($1, $2) ON CONFLICT DO NOTHING", &[stack, &random_hex::<32>()])?;
        stored_key(db, stack)?.ok_or_else(|| StoreError::Damaged("it does not keep the stack's key".into()))
    })
}
