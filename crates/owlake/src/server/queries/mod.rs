//! Athena's query executions: their queue, their records and their result files.

mod kind;
mod metadata_file;
mod presence;
mod record;
mod result_files;
mod result_rows;
mod run;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use owlake_base::{Error, Result, error};
use owlake_catalog::ExecutionKey;
use owlake_storage::{Location, Storage, Store};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::kind::{Kind, Layout};
use self::presence::Presence;
pub use self::record::{Record, ResultFile, State};
pub use self::result_rows::{Position, read_rows};
pub use self::run::{Job, Preparation};
use super::Server;
use super::wire::{Fault, FaultKind};

const MANAGED_RESULTS_FOLDER: &str = "results";
const MANAGED_RESULTS_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const TIME_BETWEEN_SWEEPS: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy)]
pub struct QueueLimits {
    pub running: usize,
    pub queued: usize,
}

pub struct Queries {
    presence: Presence,
    managed_results: PathBuf,
    live: Mutex<HashMap<String, Arc<Live>>>,
    /// One for each query that may be queued or running.
    places: Arc<Semaphore>,
    turns: Semaphore,
    tasks: TaskTracker,
    /// Cancels them all.
    interruption: CancellationToken,
}

/// A query of this process that has not ended.
struct Live {
    record: watch::Sender<Record>,
    cancellation: CancellationToken,
}

impl Queries {
    pub fn new(home: &Path, limits: QueueLimits) -> Result<Self> {
        Ok(Self {
            presence: Presence::announce(home)?,
            managed_results: home.join(MANAGED_RESULTS_FOLDER),
            live: Mutex::default(),
            places: Arc::new(Semaphore::new(limits.running + limits.queued)),
            turns: Semaphore::new(limits.running),
            tasks: TaskTracker::new(),
            interruption: CancellationToken::new(),
        })
    }

    pub fn managed_folder(&self) -> Result<Location> {
        Location::parse(&self.managed_results.to_string_lossy())
    }

    pub fn is_draining(&self) -> bool {
        self.places.is_closed()
    }

    /// Takes no more, and interrupts those that have not ended after `grace`.
    pub async fn drain(&self, grace: Duration) {
        self.places.close();
        self.tasks.close();
        timeout(grace, self.tasks.wait()).await.ok();
        self.interruption.cancel();
        self.tasks.wait().await;
    }

    /// Removes managed results as they expire.
    pub async fn sweep_forever(&self) {
        loop {
            let folder = self.managed_results.clone();
            let sweep = move || {
                for file in fs::read_dir(folder).into_iter().flatten().flatten() {
                    let age = file.metadata().and_then(|it| it.modified()).ok().and_then(|time| time.elapsed().ok());
                    if age.is_some_and(|age| age > MANAGED_RESULTS_LIFETIME) {
                        fs::remove_file(file.path()).ok();
                    }
                }
            };
            tokio::task::spawn_blocking(sweep).await.ok();
            sleep(TIME_BETWEEN_SWEEPS).await;
        }
    }

    fn live(&self, id: &str) -> Option<Arc<Live>> {
        self.live.lock().get(id).cloned()
    }
}

impl Server {
    /// Gives the query's id, which is an earlier one's if that had the same token.
    pub(super) async fn submit(self: &Arc<Self>, mut record: Record, job: Job) -> Result<String, Fault> {
        let queries = &self.queries;
        let _in_progress = queries.tasks.token();
        let Ok(place) = queries.places.clone().try_acquire_owned() else {
            let reason = if queries.is_draining() { "The server is stopping" } else { "The queue of queries is full" };
            return match self.earlier_submission(&record).await? {
                Some(id) => Ok(id),
                None => Err(Fault::new(FaultKind::Overloaded, format!("{reason}. Try again later"))),
            };
        };
        queries.presence.renew(self.catalog()).await?;
        record.server.clone_from(&queries.presence.id);
        let (id, cancellation) = (record.id.clone(), queries.interruption.child_token());
        let live = Arc::new(Live { record: watch::Sender::new(record.clone()), cancellation });
        // It must be live before its record can be found, or it would be taken for an interrupted one.
        queries.live.lock().insert(id.clone(), live.clone());
        let saved = self.catalog().save_execution(record.stored()).await;
        if !matches!(saved, Ok(None)) {
            queries.live.lock().remove(&id);
        }
        if let Some(earlier) = saved? {
            return record.repeats(&Record::read(earlier)?);
        }
        let server = self.clone();
        queries.tasks.spawn(async move {
            server.see_through(live, job).await;
            server.queries.live.lock().remove(&record.id);
            drop(place);
        });
        Ok(id)
    }

    pub(super) async fn earlier_submission(&self, record: &Record) -> Result<Option<String>, Fault> {
        let Some(token) = record.token.clone() else { return Ok(None) };
        self.stored(ExecutionKey::Token(token)).await?.map(|earlier| record.repeats(&earlier)).transpose()
    }

    /// Waits up to `patience` for the query to end.
    pub(super) async fn execution(&self, id: &str, patience: Duration) -> Result<Record, Fault> {
        if let Some(live) = self.queries.live(id) {
            let mut record = live.record.subscribe();
            timeout(patience, record.wait_for(|record| record.state.has_ended())).await.ok();
            return Ok(record.borrow().clone());
        }
        let find = async || {
            let missing = || format!("QueryExecution {id:.100} was not found");
            let found = self.stored(ExecutionKey::Id(id.to_owned())).await?;
            found.ok_or_else(|| Fault::with_code("QUERY_EXECUTION_NOT_FOUND", missing()))
        };
        let record = find().await?;
        if record.state.has_ended() || self.queries.presence.is_other_running(&record.server, self.catalog()).await? {
            return Ok(record);
        }
        // Its server may have ended it and stopped since we looked.
        let mut record = find().await?;
        if !record.state.has_ended() {
            record.end(Err(interrupted()));
            self.catalog().save_execution(record.stored()).await?;
        }
        Ok(record)
    }

    pub(super) async fn stop(&self, id: &str, patience: Duration) -> Result<(), Fault> {
        let live = self.queries.live(id).inspect(|live| live.cancellation.cancel());
        if !self.execution(id, patience).await?.state.has_ended() && live.is_none() {
            return Err(Fault::invalid("Another server runs this query. Stop it through that one"));
        }
        Ok(())
    }

    /// Managed results lie in the home, which SQL may not reach.
    pub(super) fn result_store(&self, record: &Record) -> Store {
        if record.is_managed { Storage::new().metered() } else { self.engine.storage().metered() }
    }

    async fn stored(&self, key: ExecutionKey) -> Result<Option<Record>> {
        self.catalog().execution(key).await?.map(Record::read).transpose()
    }
}

fn interrupted() -> Error {
    error!(ServerShuttingDown, "The server stopped before the query's end was recorded")
}
