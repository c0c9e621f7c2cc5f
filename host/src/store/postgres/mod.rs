//! Shared state. A run is alive while its session holds an advisory lock, and it writes through
//! that same session, so no write can follow the loss of the lock.

mod connect;
mod locate;
mod parameters;
mod passfile;
mod pooler;
mod target;
mod tls;

use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};
use tokio_util::sync::CancellationToken;

use self::connect::{ServerSession, describe, last_cell};
pub use self::locate::locate;
use self::target::PostgresTarget;
use super::connection::{Connection, StoreError, StoreResult, Transaction};
use super::{random_hex, schema};

/// A runner that hears nothing for this long stops writing. The server waits longer (see
/// `SESSION`) before it frees the runner's locks.
pub const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_STATEMENT: Duration = Duration::from_secs(300);

const SESSION: &str = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 45000; SET idle_in_transaction_session_timeout = 45000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub struct Postgres {
    client: Client,
    runtime: Handle,
    broken: CancellationToken,
    place: String,
    /// Kept in a setting of the session, by which each transaction knows that it still has that session.
    mark: String,
}

impl Postgres {
    /// `broken` is cancelled when the connection ends, and cancelling it ends the connection.
    pub fn open(target: &PostgresTarget, broken: CancellationToken) -> StoreResult<Self> {
        let (runtime, place) = (Handle::current(), target.place.to_string());
        let session = runtime.block_on(target.connect()).map_err(|why| StoreError::Database(why.to_string()))?;
        let probe = async { tokio::time::timeout(LONGEST_STATEMENT, pooler::shares_sessions(target, &session)).await };
        if runtime.block_on(probe).map_err(|_| StoreError::Database("the server does not answer".into()))?? {
            return Err(pooler::refusal(&place).into());
        }
        let ServerSession { client, mut driver, .. } = session;
        runtime.spawn({
            let broken = broken.clone();
            async move {
                broken.run_until_cancelled(&mut driver).await;
                driver.abort();
                broken.cancel();
            }
        });
        let mut postgres = Self { client, runtime, broken, place, mark: random_hex::<8>() };
        postgres.batch(&format!("{SESSION}; SET lectern.session = '{}'", postgres.mark))?;
        ensure_tables(&mut postgres)?;
        schema::check_format(&mut postgres)?;
        Ok(postgres)
    }

    fn wait<T>(&self, reply: impl Future<Output = Result<T, tokio_postgres::Error>>) -> StoreResult<T> {
        let reply = self.runtime.block_on(async { tokio::time::timeout(LONGEST_STATEMENT, reply).await });
        Ok(reply.map_err(|_| {
            self.broken.cancel();
            StoreError::Database("the server does not answer".into())
        })??)
    }
}

fn ensure_tables(db: &mut dyn Connection) -> StoreResult<()> {
    // Unlike `to_regclass`, this sees tables that were made while waiting for the lock.
    const EXISTS: &str = "SELECT CAST(tablename AS TEXT) FROM pg_tables
        WHERE tablename = 'lectern_format' AND schemaname = ANY (current_schemas(false))";
    if db.cell(EXISTS, &[])?.is_some() {
        return Ok(());
    }
    // No stack has an empty name, so this lock is the tables' own.
    db.transact(Transaction::Durable, "", |db| match db.cell(EXISTS, &[])? {
        Some(_) => Ok(()),
        None => db.batch(&schema::tables("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY")),
    })
}

/// An advisory lock's number.
fn lock_number(kind: &str, name: &str) -> u64 {
    let hash = Sha256::digest(format!("lectern {kind} {name}"));
    u64::from_be_bytes(hash[..8].try_into().expect("a hash has 32 bytes")) >> 1
}

impl Connection for Postgres {
    fn query(&mut self, sql: &str, parameters: &[&str]) -> StoreResult<Vec<Vec<String>>> {
        const ROWS: &str = "json_array_elements(CAST($1 AS JSON)) WITH ORDINALITY AS items (value, key)";
        let typed: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let rows = self.wait(self.client.query_typed(&sql.replace("json_rows($1)", ROWS), &typed))?;
        rows.iter().map(|row| (0..row.len()).map(|column| text(row, column)).collect()).collect()
    }

    fn batch(&mut self, sql: &str) -> StoreResult<()> {
        self.wait(self.client.batch_execute(sql))
    }

    fn start(&mut self, transaction: Transaction, stack: &str) -> StoreResult<()> {
        let turn = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({})",
            lock_number("stack", stack)
        );
        let begin = match transaction {
            Transaction::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".into(),
            Transaction::Bookkeeping => format!("{turn}; SET LOCAL synchronous_commit = off"),
            Transaction::Durable => turn,
        };
        let sql = format!("{begin}; SELECT current_setting('lectern.session', true)");
        let mark = self.wait(last_cell(&self.client, &sql))?;
        if mark == self.mark { Ok(()) } else { Err(pooler::refusal(&self.place).into()) }
    }

    fn hold(&mut self, run: &str) -> StoreResult<()> {
        self.batch(&format!("SELECT pg_advisory_lock({})", lock_number("run", run)))
    }

    fn release(&mut self) -> StoreResult<()> {
        self.batch("SELECT pg_advisory_unlock_all()")
    }

    fn is_alive(&mut self, run: &str) -> StoreResult<bool> {
        let probe = format!("SELECT CAST(pg_try_advisory_xact_lock_shared({}) AS TEXT)", lock_number("run", run));
        Ok(self.query(&probe, &[])? != [["true"]])
    }
}

fn text(row: &Row, column: usize) -> StoreResult<String> {
    let cell = match *row.columns()[column].type_() {
        Type::INT4 => row.try_get::<_, Option<i32>>(column)?.map(|number| number.to_string()),
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.map(|number| number.to_string()),
        _ => row.try_get(column)?,
    };
    Ok(cell.unwrap_or_default())
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Database(describe(error))
    }
}
