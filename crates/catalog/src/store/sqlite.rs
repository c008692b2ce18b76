//! One SQLite file that several processes share: its format version, its connections and its transactions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use owlake_base::Result;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, Value, ValueRef};
use rusqlite::{Connection, ErrorCode, ToSql, TransactionBehavior, params_from_iter};

use super::sql::{self, Cell, Failure, Outcome, Row, Visit, require_known_version};

/// How long to wait for another process's write.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(5);
const CACHED_STATEMENTS: usize = 64;
const LOG_PAGES: u32 = 64;
const MAX_IDLE_CONNECTIONS: usize = 4;

#[derive(Debug)]
pub struct FileFormat {
    /// The script at index `n` takes a file from version `n` to the next. A released script never changes.
    pub migrations: &'static [&'static str],
    /// A commit always survives a killed process. A power cut loses nothing with `FULL`, the last commits with
    /// `NORMAL`, and perhaps the file with `OFF`.
    pub synchronous: &'static str,
}

#[derive(Debug)]
pub struct SqliteFile {
    path: PathBuf,
    format: FileFormat,
    idle: Mutex<Vec<Connection>>,
    /// Our own writers queue here, since SQLite makes those that meet its lock sleep and try again.
    pub turn: tokio::sync::Mutex<()>,
}

impl SqliteFile {
    /// Touches nothing until first used.
    pub fn new(path: PathBuf, format: FileFormat) -> Arc<Self> {
        Arc::new(Self { path, format, idle: Mutex::default(), turn: Default::default() })
    }

    /// Creates or upgrades the file now, so that its faults show at once.
    pub fn open(&self) -> Result<()> {
        if self.idle.lock().is_empty() {
            let connection = self.connect().map_err(|failure| failure.at(&self.name()))?;
            self.idle.lock().push(connection);
        }
        Ok(())
    }

    pub fn transact<T>(&self, writes: bool, work: impl FnOnce(&dyn sql::Connection) -> Outcome<T>) -> Result<T> {
        let behavior = if writes { TransactionBehavior::Immediate } else { TransactionBehavior::Deferred };
        self.attempt(behavior, work).map_err(|failure| failure.at(&self.name()))
    }

    fn attempt<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&dyn sql::Connection) -> Outcome<T>,
    ) -> Outcome<T> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let result = (|| {
            let transaction = connection.transaction_with_behavior(behavior)?;
            // A newer release may have upgraded the file since we opened it.
            self.version(&transaction)?;
            let value = work(&*transaction)?;
            transaction.commit()?;
            Ok(value)
        })();
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        result
    }

    fn connect(&self) -> Outcome<Connection> {
        let mut connection = Connection::open(&self.path)?;
        connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
        connection.busy_timeout(LOCK_TIMEOUT)?;
        connection.pragma_update(None, "synchronous", self.format.synchronous)?;
        if self.format.synchronous == "NORMAL" {
            // Emptying the log waits for the disk, so a short process leaves it to one in every few.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
        }
        if self.version(&connection)? < self.format.migrations.len() {
            use_write_ahead_log(&connection)?;
            self.migrate(&mut connection)?;
        }
        Ok(connection)
    }

    fn migrate(&self, connection: &mut Connection) -> Outcome<()> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Read again under the lock: another process may have just done this.
        for script in &self.format.migrations[self.version(&transaction)?..] {
            transaction.execute_batch(script)?;
        }
        transaction.pragma_update(None, "user_version", self.format.migrations.len() as u32)?;
        Ok(transaction.commit()?)
    }

    fn version(&self, connection: &Connection) -> Outcome<usize> {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
        require_known_version(&self.name(), version, self.format.migrations.len())
    }

    fn name(&self) -> String {
        self.path.display().to_string()
    }
}

impl sql::Connection for Connection {
    fn run(&self, sql: &str, parameter_lists: &[Vec<Cell>], visit: Visit) -> Outcome<u64> {
        let (mut statement, before) = (self.prepare_cached(sql)?, self.total_changes());
        let width = statement.column_count();
        for (position, parameters) in parameter_lists.iter().enumerate() {
            let mut rows = statement.query(params_from_iter(parameters))?;
            while let Some(row) = rows.next()? {
                let cells = (0..width).map(|column| row.get(column).map(cell_of));
                visit(position, Row(cells.collect::<rusqlite::Result<_>>()?))?;
            }
        }
        Ok(self.total_changes() - before)
    }
}

fn cell_of(value: Value) -> Cell {
    match value {
        Value::Null => Cell::Null,
        Value::Integer(number) => Cell::Integer(number),
        Value::Real(real) => Cell::Real(real),
        Value::Text(text) => Cell::Text(text),
        Value::Blob(bytes) => Cell::Bytes(bytes),
    }
}

impl ToSql for Cell {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        let value = match self {
            Self::Null => ValueRef::Null,
            Self::Integer(number) => ValueRef::Integer(*number),
            Self::Real(real) => ValueRef::Real(*real),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        value.to_sql(target)
    }
}

/// When two processes switch a new file at once, SQLite fails one without waiting.
fn use_write_ahead_log(connection: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match connection.pragma_update(None, "journal_mode", "WAL") {
            Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                std::thread::sleep(LOCK_RETRY_PAUSE);
            }
            result => return result,
        }
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Database(cause.to_string())
    }
}
