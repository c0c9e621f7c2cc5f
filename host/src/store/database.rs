//! The one implementation of [`Store`], over either kind of connection.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::connection::{Attempt, Connection, Fault, Transaction, encode};
use super::postgres::{self, Postgres, Target};
use super::sqlite::{self, Sqlite};
use super::{Approval, Edit, Run, Store, Write, history, locks, records, schema, variable};
use crate::model::{ApplySummary, CallRecord, Key, OrFailed, Problem, Record, Result, Snapshot, State};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// An open store, with the operations of `lectern state` and `lectern history` beside [`Store`]'s.
pub struct Database {
    link: Arc<Mutex<Link>>,
    place: Place,
    key: Key,
    /// The connection is gone, or given up on.
    broken: CancellationToken,
    lost: CancellationToken,
}

/// What an operation works with. Each runs to its end on a blocking thread, so a caller that is
/// cancelled never leaves a transaction open.
pub(super) struct Link {
    pub db: Box<dyn Connection>,
    pub scope: Scope,
    pub stored_key: String,
    pub run: Option<ActiveRun>,
    pub records_checked: bool,
}

pub(super) struct Scope {
    pub stack: String,
    pub environment: String,
}

pub(super) struct ActiveRun {
    pub id: String,
    pub held: HashSet<String>,
    _heartbeat: DropGuard,
}

pub(super) fn active(run: &mut Option<ActiveRun>) -> Attempt<&mut ActiveRun> {
    run.as_mut().ok_or_else(|| Problem::failed("state cannot be changed outside a run").into())
}

/// Where state is, in words that are safe to show.
#[derive(Clone)]
struct Place {
    name: String,
    remote: bool,
}

impl Database {
    /// See [`open`](super::open).
    pub async fn open(dir: &Path, url: Option<&str>, stack: &str, environment: &str) -> Result<Self> {
        let url = variable("LECTERN_STATE").or(url.filter(|url| !url.is_empty()).map(str::to_owned));
        Self::open_at(dir, url.as_deref(), stack, environment).await
    }

    /// Like `open`, but ignores `LECTERN_STATE`.
    pub async fn open_at(dir: &Path, url: Option<&str>, stack: &str, environment: &str) -> Result<Self> {
        let target = url.map(|url| Target::parse(url.trim(), dir.parent().unwrap_or(dir))).transpose()?;
        make_private(dir).or_failed(|| format!("cannot set up {}", dir.display()))?;
        let name = target.as_ref().map_or_else(|| dir.join(sqlite::FILE).display().to_string(), Target::to_string);
        let place = Place { name, remote: target.is_some() };
        let scope = Scope { stack: stack.into(), environment: environment.into() };
        let broken = CancellationToken::new();
        let (dir, connection_broken) = (dir.to_owned(), broken.clone());
        let connect = move || {
            let mut db: Box<dyn Connection> = match target {
                Some(target) => Box::new(Postgres::open(&target, connection_broken)?),
                None => Box::new(Sqlite::open(&dir)?),
            };
            let stored_key = schema::ensure_key(&mut *db, &scope.stack)?;
            Ok(Link { db, scope, stored_key, run: None, records_checked: false })
        };
        let link = blocking(connect).await.map_err(|fault| place.explain("open", fault))?;
        let key = key_in_use(&link.stored_key);
        Ok(Self { link: Arc::new(Mutex::new(link)), place, key, lost: broken.child_token(), broken })
    }

    /// The file, or the URL without its password.
    pub fn place(&self) -> &str {
        &self.place.name
    }

    /// [`Store::load`], with the supplements.
    pub(crate) async fn snapshot(&self) -> Result<Snapshot> {
        self.with("read", records::load).await
    }

    /// [`Store::commit`], with the supplements.
    pub(crate) async fn edit(&self, edits: Vec<Edit>) -> Result<()> {
        self.with("write the journal of", move |link| records::commit(link, &edits)).await
    }

    pub(super) async fn with<T: Send + 'static>(
        &self,
        doing: &str,
        work: impl FnOnce(&mut Link) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        use_link(self.link.clone(), work).await.map_err(|fault| self.place.explain(doing, fault))
    }

    /// Cancels `lost` once the run's locks were taken from it, or the server stops answering.
    fn start_heartbeat(&self) -> DropGuard {
        let (link, lost, broken) = (Arc::downgrade(&self.link), self.lost.clone(), self.broken.clone());
        let patience = if self.place.remote { postgres::PATIENCE } else { Duration::MAX };
        let stop = CancellationToken::new();
        tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
            while !lost.is_cancelled() {
                tokio::time::sleep(HEARTBEAT).await;
                let Some(link) = link.upgrade() else { return };
                let check = use_link(link, |link| match &link.run {
                    Some(run) => locks::fence(&mut *link.db, &link.scope, &run.id),
                    None => Ok(()),
                });
                match tokio::time::timeout(patience, check).await {
                    Ok(Ok(())) => {}
                    Ok(Err(_)) => lost.cancel(),
                    Err(_) => broken.cancel(),
                }
            }
        }));
        stop.drop_guard()
    }

    async fn remember(&self, kind: &'static str, entries: String) -> Result<()> {
        self.with("write history to", move |Link { db, scope, run, .. }| {
            let run = &active(run)?.id;
            db.transact(Transaction::Bookkeeping, &scope.stack, |db| history::append(db, scope, run, kind, &entries))
        })
        .await
    }
}

#[async_trait]
impl Store for Database {
    fn key(&self) -> Key {
        self.key.clone()
    }

    async fn load(&self) -> Result<State> {
        self.snapshot().await.map(State::from)
    }

    async fn other_environments(&self) -> Result<Vec<(String, String, Record)>> {
        let elsewhere = self.records_elsewhere().await?.into_iter();
        Ok(elsewhere.map(|(environment, address, stored)| (environment, address, stored.record)).collect())
    }

    async fn begin(&self, run: &Run) -> Result<()> {
        let (run, heartbeat) = (run.clone(), self.start_heartbeat());
        self.with("start a run in", move |link| {
            if link.run.is_some() {
                return Err(Problem::failed("a run has begun already").into());
            }
            // Not even a run's start is written to damaged state.
            if !link.records_checked {
                records::load(link)?;
            }
            let Link { db, scope, stored_key, .. } = link;
            db.hold(&run.id)?;
            db.transact(Transaction::Bookkeeping, &scope.stack, |db| {
                if schema::stored_key(db, &scope.stack)?.as_ref() != Some(stored_key) {
                    return Err(Problem::failed("state was imported a moment ago")
                        .hint("run the command again")
                        .into());
                }
                history::insert(db, scope, &history::RunHistory::starting(&run, &scope.environment))
            })?;
            link.run = Some(ActiveRun { id: run.id, held: HashSet::new(), _heartbeat: heartbeat });
            Ok(())
        })
        .await
    }

    async fn lock(&self, addresses: &[String]) -> Result<Vec<String>> {
        let addresses = addresses.to_vec();
        self.with("take locks in", move |link| locks::acquire(link, addresses)).await
    }

    async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        self.with("write the journal of", move |link| records::commit_plain(link, writes)).await
    }

    fn lost(&self) -> CancellationToken {
        self.lost.clone()
    }

    async fn record_approval(&self, approval: &Approval) -> Result<()> {
        self.remember(history::APPROVALS, encode(&[approval])).await
    }

    async fn record_calls(&self, calls: Vec<CallRecord>) -> Result<()> {
        if calls.is_empty() { Ok(()) } else { self.remember(history::CALLS, encode(&calls)).await }
    }

    async fn finish(&self, summary: &ApplySummary) -> Result<()> {
        let summary = encode(summary);
        self.with("end the run in", move |Link { db, scope, run, .. }| {
            let Some(run) = run.take() else { return Ok(()) };
            let ended = db.transact(Transaction::Bookkeeping, &scope.stack, |db| {
                locks::free(db, scope, &run.id)?;
                history::finish(db, scope, &run.id, &summary)
            });
            ended.and(db.release())
        })
        .await
    }
}

pub(super) fn key_in_use(stored: &str) -> Key {
    Key::new(variable("LECTERN_KEY").as_deref().unwrap_or(stored).as_bytes())
}

fn make_private(dir: &Path) -> std::io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    if dir.metadata()?.permissions().mode() & 0o077 != 0 {
        fs::set_permissions(dir, fs::Permissions::from_mode(0o700))?;
    }
    let ignore = dir.join(".gitignore");
    if ignore.metadata().is_ok_and(|file| file.len() > 0) { Ok(()) } else { fs::write(ignore, "*\n") }
}

async fn use_link<T: Send + 'static>(
    link: Arc<Mutex<Link>>,
    work: impl FnOnce(&mut Link) -> Attempt<T> + Send + 'static,
) -> Attempt<T> {
    blocking(move || {
        let mut link = link.lock().unwrap_or_else(PoisonError::into_inner);
        let result = work(&mut link);
        if let Err(Fault::Damaged(_)) = result {
            link.db.leave_untouched();
        }
        result
    })
    .await
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Attempt<T> + Send + 'static) -> Attempt<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Fault::Database(error.to_string()))?
}

impl Place {
    fn explain(&self, doing: &str, fault: Fault) -> Problem {
        let state = format!("the state at {}", self.name);
        match fault {
            Fault::Damaged(what) => Problem::failed(format!("{state} is damaged: {what}")).hint(if self.remote {
                "it was left as it is; restore a backup, or run `lectern state import --force` with an export"
            } else {
                "it was left as it is; restore a backup, or move it away and run `lectern state import` with an export"
            }),
            Fault::Newer(format) => newer_format(&state, format.into(), schema::FORMAT),
            Fault::Database(why) => Problem::failed(format!("cannot {doing} {state}: {why}")),
            Fault::Refused(problem) => problem,
        }
    }
}

pub(super) fn newer_format(what: &str, found: u64, known: u32) -> Problem {
    Problem::failed(format!("{what} has format {found}, which is newer than this version of Lectern reads ({known})"))
        .hint("upgrade Lectern")
}
