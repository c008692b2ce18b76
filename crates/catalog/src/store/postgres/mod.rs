//! A catalog that several homes share, in the schema `owlake` of a PostgreSQL database.

mod link;
mod url;

use std::sync::Arc;

use owlake_base::{Result, error};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::{Semaphore, SemaphorePermit};
use twox_hash::XxHash64;

use self::link::Link;
pub use self::url::PostgresUrl;
use super::sql::{Connection, Failure, Outcome, require_known_version};
use crate::{Lock, LockMode};

/// The script at index `n` takes a database from version `n` to the next. A released script never changes.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/postgres_1.sql")];
/// Of one process, beside one for each lock that it holds.
const MAX_CONNECTIONS: usize = 8;

#[derive(Debug)]
pub struct Postgres {
    url: PostgresUrl,
    idle: Mutex<Vec<Link>>,
    places: Semaphore,
    handle: Handle,
    /// Carries the connections' traffic, however busy the callers' threads are.
    runtime: Option<Runtime>,
}

#[derive(Debug)]
pub struct PostgresPart {
    database: Arc<Postgres>,
    /// Of its row in `format`, which a writer locks.
    name: &'static str,
    /// Our own writers queue here, so that they take one connection between them.
    pub turn: tokio::sync::Mutex<()>,
}

impl Postgres {
    /// Connects, and creates or upgrades the schema.
    pub fn open(url: PostgresUrl) -> Result<Arc<Self>> {
        let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("owlake-catalog").enable_all().build();
        let runtime =
            runtime.map_err(|cause| error!(GenericInsufficientResources, "No thread for the catalog: {cause}"))?;
        let (idle, places, handle) = (Mutex::default(), Semaphore::new(MAX_CONNECTIONS), runtime.handle().clone());
        let database = Self { url, idle, places, handle, runtime: Some(runtime) };
        // The caller may be on a runtime, where nothing may block.
        let migrated = std::thread::scope(|scope| scope.spawn(|| database.migrate()).join());
        migrated
            .map_err(|_| error!(GenericInternalError, "Opening the catalog failed"))?
            .map_err(|it| database.explain(it))?;
        Ok(Arc::new(database))
    }

    pub fn part(self: &Arc<Self>, name: &'static str) -> Arc<PostgresPart> {
        Arc::new(PostgresPart { database: self.clone(), name, turn: Default::default() })
    }

    pub fn try_lock(&self, name: &str, mode: LockMode) -> Result<Option<Box<dyn Lock>>> {
        let suffix = if mode == LockMode::Shared { "_shared" } else { "" };
        let script = format!("SELECT pg_try_advisory_lock{suffix}({})", lock_key(name));
        let (link, is_taken) = self.start(&script).map_err(|failure| self.explain(failure))?;
        if is_taken.as_deref() == Some("t") {
            return Ok(Some(Box::new(link)));
        }
        self.put_back(link);
        Ok(None)
    }

    fn migrate(&self) -> Outcome<()> {
        let link = Link::open(&self.url, &self.handle)?;
        let version = || match link.script("SELECT to_regclass('format')")? {
            Some(_) => self.version(link.script("SELECT max(version) FROM format")?),
            None => Ok(0),
        };
        if version()? < MIGRATIONS.len() {
            // The lock comes before the transaction, which then sees all that another process has just made.
            link.script(&format!("SELECT pg_advisory_lock({})", lock_key("migration")))?;
            link.script("BEGIN")?;
            MIGRATIONS[version()?..].iter().try_for_each(|script| link.script(script).map(drop))?;
            link.script(&format!(
                "UPDATE format SET version = {}; COMMIT; SELECT pg_advisory_unlock_all()",
                MIGRATIONS.len()
            ))?;
        }
        self.put_back(link);
        Ok(())
    }

    /// Runs the first script of a connection's use. One that has lain idle may have been closed by the server.
    fn start(&self, script: &str) -> Outcome<(Link, Option<String>)> {
        loop {
            let idle = self.idle.lock().pop();
            let was_idle = idle.is_some();
            let link = idle.map_or_else(|| Link::open(&self.url, &self.handle), Ok)?;
            match link.script(script) {
                Err(_) if was_idle && link.is_closed() => {}
                outcome => return outcome.map(|value| (link, value)),
            }
        }
    }

    fn put_back(&self, link: Link) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_CONNECTIONS {
            idle.push(link);
        }
    }

    fn version(&self, text: Option<String>) -> Outcome<usize> {
        let version = text.and_then(|text| text.parse().ok());
        let version = version.ok_or_else(|| Failure::Database("its table owlake.format has no version".to_owned()))?;
        require_known_version(&self.url.to_string(), version, MIGRATIONS.len())
    }

    fn explain(&self, failure: Failure) -> owlake_base::Error {
        let error = failure.at(&format!("the catalog at {}", self.url));
        let hint = "SSL_CERT_FILE can name the file of the server's certificate authority.";
        if error.message.contains("certificate") { error.with_hint(hint.to_owned()) } else { error }
    }
}

impl PostgresPart {
    pub async fn place(&self) -> Option<SemaphorePermit<'_>> {
        self.database.places.acquire().await.ok()
    }

    pub fn transact<T>(&self, writes: bool, work: impl FnOnce(&dyn Connection) -> Outcome<T>) -> Result<T> {
        self.attempt(writes, work).map_err(|failure| self.database.explain(failure))
    }

    /// After a fault of the database the connection is dropped, which rolls back.
    fn attempt<T>(&self, writes: bool, work: impl FnOnce(&dyn Connection) -> Outcome<T>) -> Outcome<T> {
        let (isolation, lock) = if writes { ("READ COMMITTED", "FOR UPDATE") } else { ("REPEATABLE READ", "") };
        let begin = format!(
            "BEGIN ISOLATION LEVEL {isolation}; SELECT version FROM format WHERE part = '{}' {lock}",
            self.name
        );
        let (link, version) = self.database.start(&begin)?;
        // A newer release may have upgraded the schema since we opened it.
        self.database.version(version)?;
        let outcome = work(&link);
        match &outcome {
            Ok(_) => link.script("COMMIT")?,
            Err(Failure::Database(_)) => return outcome,
            Err(_) => link.script("ROLLBACK")?,
        };
        self.database.put_back(link);
        outcome
    }
}

impl Lock for Link {
    fn is_lost(&self) -> bool {
        self.is_closed()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn lock_key(name: &str) -> u64 {
    XxHash64::oneshot(0, format!("owlake {name}").as_bytes()) >> 1
}
