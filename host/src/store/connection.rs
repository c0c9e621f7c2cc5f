//! The little that differs between SQLite and PostgreSQL. All other SQL is shared.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::Problem;

pub type StoreResult<T> = Result<T, StoreError>;

pub enum StoreError {
    /// What is stored makes no sense.
    Damaged(String),
    /// Stored in this later format.
    Newer(u32),
    /// The database or the way to it failed.
    Database(String),
    Refused(Problem),
}

impl From<Problem> for StoreError {
    fn from(problem: Problem) -> Self {
        Self::Refused(problem)
    }
}

impl From<std::io::Error> for StoreError {
    fn from(error: std::io::Error) -> Self {
        Self::Database(error.to_string())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transaction {
    /// Sees one snapshot.
    Read,
    /// A power cut may lose it, but only together with the run that needed it.
    Bookkeeping,
    /// On disk before it ends.
    Durable,
}

/// A blocking connection.
pub trait Connection: Send {
    /// Runs one statement, whose parameters `$1`, `$2`… are text. `json_rows($1)` stands for a
    /// table with a `key` (the position) and a `value` for each item of a JSON array, so that one
    /// statement writes any number of rows. Cells come back as text, and null as empty text.
    fn query(&mut self, sql: &str, parameters: &[&str]) -> StoreResult<Vec<Vec<String>>>;

    /// Runs statements that have no parameters.
    fn batch(&mut self, sql: &str) -> StoreResult<()>;

    /// Transactions that write to one stack take turns.
    fn start(&mut self, transaction: Transaction, stack: &str) -> StoreResult<()>;

    /// Makes `is_alive` true for others, until `release` or the end of this process.
    fn hold(&mut self, run: &str) -> StoreResult<()>;

    fn release(&mut self) -> StoreResult<()>;

    /// Whether another connection holds this run.
    fn is_alive(&mut self, run: &str) -> StoreResult<bool>;

    /// Clears away what a dead run left.
    fn sweep(&mut self, _run: &str) {}

    /// Forgoes any tidying of the store when the connection closes.
    fn leave_untouched(&mut self) {}
}

impl dyn Connection + '_ {
    pub fn execute(&mut self, sql: &str, parameters: &[&str]) -> StoreResult<()> {
        self.query(sql, parameters).map(drop)
    }

    pub fn rows<const N: usize>(&mut self, sql: &str, parameters: &[&str]) -> StoreResult<Vec<[String; N]>> {
        let sized = |row: Vec<String>| row.try_into().expect("the statement selects as many columns as are read");
        Ok(self.query(sql, parameters)?.into_iter().map(sized).collect())
    }

    /// The only cell of the first row.
    pub fn cell(&mut self, sql: &str, parameters: &[&str]) -> StoreResult<Option<String>> {
        Ok(self.rows(sql, parameters)?.into_iter().next().map(|[cell]| cell))
    }

    pub fn transact<T>(
        &mut self,
        transaction: Transaction,
        stack: &str,
        work: impl FnOnce(&mut Self) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let result = self.start(transaction, stack).and_then(|()| {
            let value = work(self)?;
            self.batch("COMMIT")?;
            Ok(value)
        });
        if result.is_err() {
            // This fails when the error has ended the transaction already.
            _ = self.batch("ROLLBACK");
        }
        result
    }
}

pub fn encode(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("stored documents have string keys")
}

pub fn decode<T: DeserializeOwned>(text: &str, what: impl std::fmt::Display) -> StoreResult<T> {
    serde_json::from_str(text).map_err(|error| StoreError::Damaged(format!("{what} does not parse: {error}")))
}

/// Decodes an enum's variant from its bare name.
pub fn decode_name<T: DeserializeOwned>(name: &str, what: &str) -> StoreResult<T> {
    decode(&encode(name), what)
}
