//! One SQLite file that several processes share: its format version, its connections and its transactions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use owlake_base::{Error, Result, bail, error};
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};

/// How long to wait for another process's write.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(5);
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
    turn: tokio::sync::Mutex<()>,
}

/// Why a transaction was rolled back.
pub enum Failure {
    Refused(Error),
    Sqlite(rusqlite::Error),
    Json(serde_json::Error),
}

impl SqliteFile {
    /// Touches nothing until first used.
    pub fn new(path: PathBuf, format: FileFormat) -> Arc<Self> {
        Arc::new(Self { path, format, idle: Mutex::default(), turn: Default::default() })
    }

    /// Creates or upgrades the file now, so that its faults show at once.
    pub fn open(&self) -> Result<()> {
        let connection = self.connect().map_err(|failure| self.explain(failure))?;
        self.idle.lock().push(connection);
        Ok(())
    }

    /// Runs `work` on one snapshot. Readers wait for no writer.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        self.spawn(TransactionBehavior::Deferred, work).await
    }

    /// Runs `work` as the only writer, and keeps all of its changes or none.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let _turn = self.turn.lock().await;
        self.spawn(TransactionBehavior::Immediate, work).await
    }

    async fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let file = Arc::clone(self);
        tokio::task::spawn_blocking(move || file.transact(behavior, work).map_err(|failure| file.explain(failure)))
            .await
            .map_err(|cause| error!(GenericInternalError, "{cause}"))?
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let idle = self.idle.lock().pop();
        let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
        let result = (|| {
            let transaction = connection.transaction_with_behavior(behavior)?;
            // A newer release may have upgraded the file since we opened it.
            self.version(&transaction)?;
            let value = work(&transaction)?;
            transaction.commit()?;
            Ok(value)
        })();
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(connection);
        }
        result
    }

    fn connect(&self) -> Result<Connection, Failure> {
        let mut connection = Connection::open(&self.path)?;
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

    fn migrate(&self, connection: &mut Connection) -> Result<(), Failure> {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Read again under the lock: another process may have just done this.
        for script in &self.format.migrations[self.version(&transaction)?..] {
            transaction.execute_batch(script)?;
        }
        transaction.pragma_update(None, "user_version", self.format.migrations.len() as u32)?;
        Ok(transaction.commit()?)
    }

    fn version(&self, connection: &Connection) -> Result<usize, Failure> {
        let version = connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
        let newest = self.format.migrations.len();
        if version > newest {
            bail!(
                HiveMetastoreError,
                "{} has format version {version}, and this owlake reads up to version {newest}. Upgrade owlake",
                self.path.display()
            );
        }
        Ok(version)
    }

    fn explain(&self, failure: Failure) -> Error {
        let path = self.path.display();
        match failure {
            Failure::Refused(error) => error,
            Failure::Sqlite(cause) => error!(HiveMetastoreError, "Can't use {path}: {cause}"),
            Failure::Json(cause) => error!(HiveMetastoreError, "{path} holds a damaged entry: {cause}"),
        }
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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<rusqlite::Error> for Failure {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Sqlite(cause)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(cause)
    }
}
