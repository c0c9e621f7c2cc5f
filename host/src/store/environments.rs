//! What spans a stack's environments: which there are, and moving records from one to another.

use std::collections::BTreeMap;

use super::connection::{Attempt, Connection, Transaction, decode};
use super::database::{Database, Link, Scope};
use super::history::{self, JournalEntry, RunHistory};
use super::{Edit, Run, locks, now, records};
use crate::model::{Result, Snapshot};

/// What a move does to the environment that records leave, and to the one that they enter.
pub(crate) struct Relocation {
    pub source: Vec<Edit>,
    pub target: Vec<Edit>,
}

impl Database {
    /// The environment, address and record of all that the stack keeps outside this environment.
    pub(crate) async fn records_elsewhere(&self) -> Result<Vec<(String, String, crate::model::Stored)>> {
        self.with("read", super::records::of_other_environments).await
    }

    /// How many records each environment has, for all that ever had one.
    pub(crate) async fn environments(&self) -> Result<BTreeMap<String, usize>> {
        self.with("read", |Link { db, scope, .. }| {
            let sql = "SELECT environment, count(record) FROM lectern_records WHERE stack = $1 GROUP BY environment";
            let entry = |[environment, count]: [String; 2]| Ok((environment, decode(&count, "a count")?));
            db.rows(sql, &[&scope.stack])?.into_iter().map(entry).collect()
        })
        .await
    }

    /// Two URLs that read alike can differ in their schema, and an import copies the key, so both must agree.
    pub(crate) async fn is_same_as(&self, other: &Self) -> Result<bool> {
        let key = |link: &mut Link| Ok(link.stored_key.clone());
        Ok(self.place() == other.place() && self.with("read", key).await? == other.with("read", key).await?)
    }

    /// [`Database::snapshot`] of another environment.
    pub(crate) async fn snapshot_of(&self, environment: &str) -> Result<Snapshot> {
        let environment = environment.to_owned();
        self.with("read", move |Link { db, scope, .. }| {
            records::select(&mut **db, &Scope { stack: scope.stack.clone(), environment })
        })
        .await
    }

    /// Makes the edits that `decide` derives from this environment's records and those of `target`, all or none,
    /// and shows them in the history of both. Fails as `Locked` while either has a run.
    pub(crate) async fn relocate(
        &self,
        target: &str,
        command: &'static str,
        decide: impl FnOnce(&Snapshot, &Snapshot) -> Result<Relocation> + Send + 'static,
    ) -> Result<Relocation> {
        let environment = target.to_owned();
        self.with("move records in", move |Link { db, scope: source, .. }| {
            let target = Scope { stack: source.stack.clone(), environment };
            db.transact(Transaction::Durable, &source.stack, |db| {
                for (run, environment) in locks::unfinished(db, source)? {
                    if environment == source.environment || environment == target.environment {
                        locks::evict_if_dead(db, source, &run, &format!("environment `{environment}` is"))?;
                    }
                }
                let relocation = decide(&records::select(db, source)?, &records::select(db, &target)?)?;
                let note =
                    format!("moved records from environment `{}` to `{}`", source.environment, target.environment);
                write_as_run(db, source, command, &note, &relocation.source)?;
                write_as_run(db, &target, command, &note, &relocation.target)?;
                Ok(relocation)
            })
        })
        .await
    }
}

fn write_as_run(db: &mut dyn Connection, scope: &Scope, command: &str, note: &str, edits: &[Edit]) -> Attempt<()> {
    let at = now();
    let journal = edits.iter().map(|edit| JournalEntry::of(edit, &at)).collect();
    let run = RunHistory::completed(&Run::new(command), &scope.environment, journal);
    history::insert(db, scope, &RunHistory { notes: vec![note.into()], ..run })?;
    records::Rows::of(edits)?.write(db, scope)
}
