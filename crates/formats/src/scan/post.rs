//! A worker's side of a scan. It lists nothing, and reads what the coordinator sends.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use owlake_base::Result;
use owlake_catalog::LostValues;
use owlake_storage::{Location, StoredFile};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use super::exec::Scan;
use super::finder::Found;
use super::gate::{FileWatch, Watcher};
use super::window::acquire;
use crate::ScanFigures;
use crate::partitions::{ScanPartition, key_values};
use crate::reader::Split;

/// A worker holds this many kibibytes of work for each stream, and no unit counts for more than half of them.
const HELD_PER_STREAM: u32 = 16 << 10;

/// The way to the [`super::Dispenser`] of the scan with this number.
#[async_trait]
pub trait Dispatcher: Debug + Send + Sync {
    async fn ask(&self, scan: usize, is_idle: bool) -> Result<Grant>;

    async fn end(&self, scan: usize, end: ScanEnd) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
pub enum Grant {
    Units(Vec<WorkUnit>),
    /// What is left is kept for other workers until this one has nothing to do.
    WhenIdle,
    Done,
}

/// A file, or one of its parts.
#[derive(Clone, Serialize, Deserialize)]
pub struct WorkUnit {
    pub(super) number: u64,
    pub(super) stored: StoredFile,
    pub(super) partition: Arc<ScanPartition>,
    pub(super) part: u64,
    pub(super) parts: u64,
    pub(super) brief: Option<Vec<u8>>,
}

#[derive(Serialize, Deserialize)]
pub struct ScanEnd {
    pub(super) figures: ScanFigures,
    pub(super) losses: Vec<(Location, Vec<LostValues>)>,
    /// By the numbers of their files.
    pub(super) findings: Vec<(u64, Vec<u8>)>,
}

pub(super) struct Post {
    dispatcher: Arc<dyn Dispatcher>,
    pub watcher: Option<Arc<dyn Watcher>>,
    watches: Mutex<Vec<(u64, Arc<dyn FileWatch>)>>,
    /// The parts of a file come one after another, and open it once.
    last_file: Mutex<(u64, Arc<OpenSplits>)>,
}

type OpenSplits = OnceCell<Mutex<Vec<Option<Split>>>>;

/// It counts against what the worker holds until it is dropped.
pub(super) struct Part {
    position: u64,
    count: u64,
    splits: Arc<OpenSplits>,
    _room: OwnedSemaphorePermit,
}

impl WorkUnit {
    pub(super) fn bytes(&self) -> u64 {
        self.stored.size / self.parts
    }
}

impl Post {
    pub fn new(dispatcher: Arc<dyn Dispatcher>, watcher: Option<Arc<dyn Watcher>>) -> Self {
        Self { dispatcher, watcher, watches: Mutex::default(), last_file: Mutex::default() }
    }

    pub fn receive(self: Arc<Self>, scan: &Arc<Scan>) -> BoxStream<'static, Result<(Found, Part)>> {
        let capacity = HELD_PER_STREAM * scan.description.streams.max(2) as u32;
        let (room, scan) = (Arc::new(Semaphore::new(capacity as usize)), scan.clone());
        let units = stream::try_unfold(
            (self.clone(), room.clone(), scan.counters.number),
            move |(post, room, number)| async move {
                drop(acquire(&room, HELD_PER_STREAM / 2).await?);
                loop {
                    match post.dispatcher.ask(number, room.available_permits() == capacity as usize).await? {
                        Grant::Units(units) => {
                            return Ok::<_, owlake_base::Error>(Some((
                                stream::iter(units).map(Ok),
                                (post, room, number),
                            )));
                        }
                        Grant::WhenIdle => drop(acquire(&room, capacity).await?),
                        Grant::Done => return Ok(None),
                    }
                }
            },
        );
        units.try_flatten().and_then(move |unit| self.clone().accept(unit, scan.clone(), room.clone())).boxed()
    }

    async fn accept(self: Arc<Self>, unit: WorkUnit, scan: Arc<Scan>, room: Arc<Semaphore>) -> Result<(Found, Part)> {
        let _room = acquire(&room, (unit.bytes() >> 10).clamp(1, u64::from(HELD_PER_STREAM / 2)) as u32).await?;
        let WorkUnit { number, stored, partition, part, parts, brief } = unit;
        let watch = self.watcher.clone().zip(brief).map(|(watcher, brief)| watcher.watch(brief)).transpose()?;
        self.watches.lock().extend(watch.clone().map(|watch| (number, watch)));
        let mut last = self.last_file.lock();
        if last.0 != number {
            *last = (number, Arc::default());
        }
        let keys = key_values(&scan.table, std::slice::from_ref(&partition))?;
        let found = Found { stored, partition, is_first_of_partition: false, keys, watch };
        Ok((found, Part { position: part, count: parts, splits: last.1.clone(), _room }))
    }

    /// The coordinator must have this before the end of the rows, which tells it to save their state.
    pub async fn end(&self, scan: &Scan) -> Result<()> {
        let findings = self.watches.lock().drain(..).map(|(number, watch)| (number, watch.findings())).collect();
        let end = ScanEnd {
            figures: scan.counters.figures(),
            losses: scan.counters.losses.by_file().into_iter().collect(),
            findings,
        };
        self.dispatcher.end(scan.counters.number, end).await
    }
}

impl Part {
    pub fn is_partial(&self) -> bool {
        self.count > 1
    }

    /// Every worker has the same filters, and so divides a file into the same splits.
    pub async fn splits(&self, open: impl Future<Output = Result<Vec<Split>>>) -> Result<Vec<Split>> {
        let open = || async { open.await.map(|splits| Mutex::new(splits.into_iter().map(Some).collect())) };
        let mut all = self.splits.get_or_try_init(open).await?.lock();
        let [start, end] =
            [self.position, self.position + 1].map(|edge| (edge * all.len() as u64).div_ceil(self.count) as usize);
        Ok(all[start..end].iter_mut().filter_map(Option::take).collect())
    }
}

impl Debug for Post {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Post").finish_non_exhaustive()
    }
}
