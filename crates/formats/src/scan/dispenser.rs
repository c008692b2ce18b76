//! The coordinator's side of a scan that workers run. It finds the files once, and hands them to whoever asks.
//!
//! Workers ask ahead of their need, to hide S3's latency. So towards the end a worker that has had its share gets more
//! only when it is idle, and large files go out in parts.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use chrono::Utc;
use futures::stream::BoxStream;
use futures::{FutureExt, TryStreamExt};
use owlake_base::Result;
use owlake_storage::Location;
use parking_lot::Mutex;

use super::ScanExec;
use super::exec::Scan;
use super::finder::{Found, find};
use super::gate::FileWatch;
use super::post::{Grant, ScanEnd, WorkUnit};
use crate::ScanFigures;
use crate::partitions::ScanPartition;
use crate::reader::is_small;

const PART_BYTES: u64 = 16 << 20;
/// A file is divided if fewer than this many of its size are left for each worker.
const WHOLE_FILES_LEFT: u64 = 4;
const UNITS_AHEAD_PER_WORKER: usize = 64;
const MAX_GRANT_UNITS: usize = 16;
const MAX_GRANT_BYTES: u64 = 4 << 20;

/// Which worker has read each small file of a table that the query scans again, and so still has its bytes.
pub type Owners = Arc<Mutex<HashMap<Location, usize>>>;

pub struct Dispenser {
    scan: Arc<Scan>,
    owners: Option<Owners>,
    stock: tokio::sync::Mutex<Stock>,
    /// By the numbers of their files.
    watches: Mutex<HashMap<u64, Arc<dyn FileWatch>>>,
}

struct Stock {
    /// `None` once all have been found.
    files: Option<BoxStream<'static, Result<Found>>>,
    failure: Option<owlake_base::Error>,
    files_found: u64,
    free: VecDeque<WorkUnit>,
    /// This and the next have an entry for each worker.
    reserved: Vec<VecDeque<WorkUnit>>,
    granted_bytes: Vec<u64>,
    working: HashSet<usize>,
}

impl ScanExec {
    /// For `workers` that run it together.
    pub fn dispenser(&self, workers: usize, owners: &Owners) -> Dispenser {
        let table = &self.scan.table;
        let is_shared = workers > 1 && table.folder.bucket().is_some() && table.scans.plan_of(&table.folder).scans > 1;
        self.scan.counters.detail.lock().streams = 0;
        let stock = Stock {
            files: Some(find(self.scan.clone())),
            failure: None,
            files_found: 0,
            free: VecDeque::new(),
            reserved: vec![VecDeque::new(); workers],
            granted_bytes: vec![0; workers],
            working: HashSet::new(),
        };
        Dispenser {
            scan: self.scan.clone(),
            owners: is_shared.then(|| owners.clone()),
            stock: stock.into(),
            watches: Mutex::default(),
        }
    }
}

impl Dispenser {
    pub async fn grant(&self, worker: usize, is_idle: bool) -> Result<Grant> {
        self.scan.table.scans.note_started_scan(&self.scan.counters);
        let stock = &mut *self.stock.lock().await;
        let (worker, workers) = (worker % stock.reserved.len(), stock.reserved.len());
        stock.failure.clone().map_or(Ok(()), Err)?;
        stock.working.insert(worker);
        let mut units = Vec::new();
        while units.is_empty() {
            self.restock(stock, worker).await.inspect_err(|failure| stock.failure = Some(failure.clone()))?;
            let share = (stock.granted_bytes.iter().sum::<u64>() + stock.free_bytes()) / workers as u64;
            let may_take = is_idle || stock.files.is_some() || stock.granted_bytes[worker] <= share;
            if stock.reserved[worker].is_empty() && (!may_take || stock.free.is_empty()) {
                return Ok(if stock.free.is_empty() { Grant::Done } else { Grant::WhenIdle });
            }
            let most = ((stock.free.len() + stock.reserved[worker].len()) / (2 * workers)).clamp(1, MAX_GRANT_UNITS);
            while units.len() < most && units.iter().map(WorkUnit::bytes).sum::<u64>() < MAX_GRANT_BYTES {
                let Some(unit) = stock.reserved[worker].pop_front().or_else(|| self.take_free(stock, worker)) else {
                    break;
                };
                units.push(unit);
            }
        }
        stock.granted_bytes[worker] += units.iter().map(WorkUnit::bytes).sum::<u64>();
        Ok(Grant::Units(units))
    }

    /// Waits only for as many files as it takes to decide.
    async fn restock(&self, stock: &mut Stock, worker: usize) -> Result<()> {
        let workers = stock.reserved.len();
        let ahead = if self.scan.description.limit.is_some() { 0 } else { UNITS_AHEAD_PER_WORKER * workers };
        loop {
            let must_wait = stock.free.is_empty() && stock.reserved[worker].is_empty() || stock.should_divide_next();
            let Some(files) = &mut stock.files else { return Ok(()) };
            let next = match () {
                () if must_wait => files.try_next().await,
                () if stock.free.len() < ahead
                    && let Some(ready) = files.try_next().now_or_never() =>
                {
                    ready
                }
                () => return Ok(()),
            };
            match next? {
                Some(found) => {
                    stock.files_found += 1;
                    stock.free.push_back(self.unit_of(found, stock.files_found));
                }
                None => stock.files = None,
            }
        }
    }

    fn unit_of(&self, found: Found, number: u64) -> WorkUnit {
        found.count_as_read(&self.scan);
        let Found { stored, partition, watch, .. } = found;
        let brief = watch.as_ref().map(|watch| watch.brief());
        self.watches.lock().extend(watch.map(|watch| (number, watch)));
        let ScanPartition { folder, values, storage, .. } = &*partition;
        let partition =
            ScanPartition { values: values.clone(), storage: storage.clone(), ..ScanPartition::at(folder.clone()) };
        WorkUnit { number, stored, partition: Arc::new(partition), part: 0, parts: 1, brief }
    }

    fn take_free(&self, stock: &mut Stock, worker: usize) -> Option<WorkUnit> {
        loop {
            let is_divided = stock.files.is_none() && stock.should_divide_next();
            let unit = stock.free.pop_front()?;
            if is_divided {
                let parts = unit.stored.size.div_ceil(PART_BYTES);
                (0..parts).rev().for_each(|part| stock.free.push_front(WorkUnit { part, parts, ..unit.clone() }));
                continue;
            }
            let owners = self.owners.as_ref().filter(|_| is_small(&unit.stored));
            match owners.map_or(worker, |owners| *owners.lock().entry(unit.stored.location.clone()).or_insert(worker)) {
                owner if owner == worker => return Some(unit),
                owner => stock.reserved[owner].push_back(unit),
            }
        }
    }

    pub fn report(&self, worker: usize, figures: ScanFigures) {
        self.scan.counters.of_workers.lock().insert(worker, figures);
    }

    /// A worker has read all that it was given.
    pub async fn end(&self, worker: usize, ScanEnd { figures, losses, findings }: ScanEnd) -> Result<()> {
        let Scan { table, counters, description, .. } = &*self.scan;
        table.scans.count_bad_values(figures.losses.iter().map(|loss| loss.count).sum());
        self.report(worker, figures);
        counters.losses.elsewhere_by_file.lock().extend(losses);
        for (number, findings) in findings {
            self.watches.lock().remove(&number).map_or(Ok(()), |watch| watch.adopt(findings))?;
        }
        let stock = &mut *self.stock.lock().await;
        stock.working.remove(&(worker % stock.reserved.len()));
        if stock.working.is_empty() && stock.reserved.iter().all(VecDeque::is_empty) {
            counters.streams_ended.add(description.streams as u64);
            counters.detail.lock().ended_at = Utc::now();
        }
        table.scans.check_bad_values()
    }
}

impl Stock {
    fn free_bytes(&self) -> u64 {
        self.free.iter().map(WorkUnit::bytes).sum()
    }

    /// By the files that have been found. One that saves state stays whole, since its state is one.
    fn should_divide_next(&self) -> bool {
        let workers = self.reserved.len() as u64;
        self.free.front().is_some_and(|next| {
            let can_divide = workers > 1 && next.parts == 1 && next.brief.is_none() && next.bytes() > 2 * PART_BYTES;
            can_divide && self.free_bytes() < WHOLE_FILES_LEFT * workers * next.bytes()
        })
    }
}
