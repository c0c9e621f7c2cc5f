//! State in one local file. A run is alive while it holds a lock on a file of its own.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags, params_from_iter};

use super::connection::{Connection, StoreError, StoreResult, Transaction};
use super::schema;

pub const FILE: &str = "state.db";
const PAGE_BYTES: u64 = 4096;
/// In a larger file only the records are checked on opening, so that a long history slows no run.
const FULL_CHECK_BYTES: u64 = 1 << 20;
/// Transactions are short, so only a suspended process makes another wait this long.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub struct Sqlite {
    db: rusqlite::Connection,
    runs: PathBuf,
    held: Option<(String, File)>,
    sound: bool,
}

impl Sqlite {
    pub fn open(dir: &Path) -> StoreResult<Self> {
        // Absolute, because SQLite reads a path that starts with `file:` as a URI.
        let path = std::path::absolute(dir.join(FILE))?;
        if path.symlink_metadata().is_err() {
            create(dir, &path)?;
        }
        let size = path.metadata()?.len();
        if size == 0 {
            return Err(StoreError::Damaged("it is empty".into()));
        } else if size % PAGE_BYTES != 0 {
            return Err(StoreError::Damaged("it is cut short, or not a database".into()));
        }
        let db = connect(&path)?;
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let mut sqlite = Self { db, runs: dir.join("runs"), held: None, sound: false };
        sqlite.check(size)?;
        sqlite.sound = true;
        Ok(sqlite)
    }

    fn check(&mut self, size: u64) -> StoreResult<()> {
        let db: &mut dyn Connection = self;
        if db.cell("SELECT name FROM sqlite_schema WHERE name = 'lectern_format'", &[])?.is_none() {
            return Err(StoreError::Damaged("it is not a Lectern database".into()));
        }
        schema::check_format(db)?;
        let part = if size <= FULL_CHECK_BYTES { "1" } else { "lectern_records" };
        match db.cell(&format!("PRAGMA quick_check({part})"), &[])? {
            Some(finding) if finding != "ok" => {
                Err(StoreError::Damaged(finding.lines().last().unwrap_or_default().into()))
            }
            _ => Ok(()),
        }
    }

    fn run_file(&self, run: &str) -> PathBuf {
        self.runs.join(utf8_percent_encode(run, NON_ALPHANUMERIC).to_string())
    }
}

fn connect(path: &Path) -> StoreResult<rusqlite::Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = rusqlite::Connection::open_with_flags(path, flags)?;
    db.busy_timeout(LONGEST_WAIT)?;
    Ok(db)
}

/// The file appears whole or not at all, so an empty one is always damage.
fn create(dir: &Path, path: &Path) -> StoreResult<()> {
    let directory = File::open(dir)?;
    directory.lock()?;
    if path.exists() {
        return Ok(());
    }
    // The log of a file that was moved away would be replayed into the new one.
    ignore_absence(fs::rename(dir.join("state.db-wal"), dir.join("orphaned-state.db-wal")))?;
    let draft = tempfile::Builder::new().prefix("new-state").tempfile_in(dir)?;
    let db = connect(draft.path())?;
    db.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA synchronous = OFF; BEGIN; {} COMMIT; PRAGMA journal_mode = WAL;",
        schema::tables("INTEGER PRIMARY KEY")
    ))?;
    db.close().map_err(|(_, error)| error)?;
    draft.as_file().sync_all()?;
    draft.into_temp_path().persist(path).map_err(io::Error::from)?;
    Ok(directory.sync_all()?)
}

fn ignore_absence(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Connection for Sqlite {
    fn query(&mut self, sql: &str, parameters: &[&str]) -> StoreResult<Vec<Vec<String>>> {
        let mut statement = self.db.prepare_cached(&sql.replace("json_rows(", "json_each(").replace('$', "?"))?;
        let width = statement.column_count();
        let (mut rows, mut table) = (statement.query(params_from_iter(parameters))?, Vec::new());
        while let Some(row) = rows.next()? {
            table.push((0..width).map(|column| text(row.get_ref(column)?)).collect::<StoreResult<_>>()?);
        }
        Ok(table)
    }

    fn batch(&mut self, sql: &str) -> StoreResult<()> {
        Ok(self.db.execute_batch(sql)?)
    }

    fn start(&mut self, transaction: Transaction, _stack: &str) -> StoreResult<()> {
        self.batch(match transaction {
            Transaction::Read => "BEGIN",
            Transaction::Bookkeeping => "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
            Transaction::Durable => "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; BEGIN IMMEDIATE",
        })
    }

    fn hold(&mut self, run: &str) -> StoreResult<()> {
        fs::create_dir_all(&self.runs)?;
        // Rust opens files close-on-exec, so no child keeps the run alive.
        let file = File::create(self.run_file(run))?;
        file.lock()?;
        self.held = Some((run.into(), file));
        Ok(())
    }

    fn release(&mut self) -> StoreResult<()> {
        if let Some((run, _file)) = self.held.take() {
            self.sweep(&run);
        }
        Ok(())
    }

    fn sweep(&mut self, run: &str) {
        // A file that stays behind is unlocked, and so means the same as none.
        _ = fs::remove_file(self.run_file(run));
    }

    fn is_alive(&mut self, run: &str) -> StoreResult<bool> {
        match File::open(self.run_file(run)).map_err(TryLockError::Error).and_then(|file| file.try_lock_shared()) {
            Ok(()) => Ok(false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Ok(ignore_absence(Err(error)).map(|()| false)?),
        }
    }

    fn leave_untouched(&mut self) {
        self.sound = false;
    }
}

impl Drop for Sqlite {
    /// Lets SQLite fold its log into a sound file, so that the file alone is the whole state.
    fn drop(&mut self) {
        _ = self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !self.sound);
    }
}

fn text(cell: ValueRef<'_>) -> StoreResult<String> {
    match cell {
        ValueRef::Null => Ok(String::new()),
        ValueRef::Integer(number) => Ok(number.to_string()),
        other => other
            .as_str()
            .map(str::to_owned)
            .map_err(|_| StoreError::Damaged("it holds a value that is not text".into())),
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Self::Damaged(error.to_string()),
            _ => Self::Database(error.to_string()),
        }
    }
}
