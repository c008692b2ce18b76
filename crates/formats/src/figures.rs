//! What a scan has read so far.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use chrono::Utc;
use owlake_base::Result;
use owlake_catalog::{LostValues, ScanDetail, Table};
use owlake_storage::{Fetched, Repeats};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::losses::{self, LossLog};
use crate::reader::Format;
use crate::scan::ScanDescription;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanFigures {
    /// With its database: `sales.orders`.
    pub table: String,
    pub location: String,
    pub format: String,
    /// Those of which a file was opened.
    pub partitions_read: u64,
    /// `None` for a table without partition keys.
    pub partitions_total: Option<u64>,
    pub has_uncounted_partitions: bool,
    pub files_read: u64,
    /// Answered from saved state, without being opened.
    pub files_reused: u64,
    pub obstacle_to_reuse: Option<String>,
    pub files_listed: u64,
    /// Those listed, and those that the catalog last saw in the partitions that were not.
    pub files_total: u64,
    /// As Athena bills: the stored size of the data that was needed, without footers or the gaps in a merged read.
    pub bytes_scanned: u64,
    /// Without what another scan had already fetched.
    pub bytes_fetched: u64,
    /// Rows decoded, before filters.
    pub rows_scanned: u64,
    pub rows: u64,
    pub losses: Vec<LostValues>,
    pub detail: ScanDetail,
}

#[derive(Debug, Default)]
pub(crate) struct Counters {
    identity: ScanFigures,
    pub partitions_read: Counter,
    pub files_read: Counter,
    files_reused: Counter,
    pub obstacle_to_reuse: Mutex<Option<String>>,
    pub streams_ended: Counter,
    pub files_listed: Counter,
    pub files_pruned_unlisted: Counter,
    pub bytes_scanned: Counter,
    pub bytes_fetched: Counter,
    pub rows_scanned: Counter,
    pub rows: Counter,
    pub losses: LossLog,
    pub detail: Mutex<ScanDetail>,
    requests_in_flight: AtomicU64,
    rows_taken: AtomicU64,
    /// On a worker, what the coordinator knows the scan by.
    pub number: usize,
    /// On the coordinator, the latest figures from each worker.
    pub of_workers: Mutex<BTreeMap<usize, ScanFigures>>,
}

#[derive(Debug, Default)]
pub(crate) struct Counter(AtomicU64);

impl Counters {
    pub fn new(table: &Table, description: &ScanDescription) -> Self {
        let partitions = &description.partitions;
        let identity = ScanFigures {
            table: table.qualified_name(),
            location: table.storage.location.clone(),
            format: Format::of(&table.storage).map(|format| format.to_string()).unwrap_or_default(),
            partitions_total: (!table.partition_keys.is_empty()).then_some(partitions.table_partitions),
            has_uncounted_partitions: partitions.is_uncounted,
            // A LIMIT cuts the listing short.
            files_total: if description.limit.is_some() { partitions.table_files } else { 0 },
            ..ScanFigures::default()
        };
        let is_nested = table.storage.columns.iter().any(|column| column.hive_type.contains('<'));
        let detail = ScanDetail { is_nested, streams: description.streams as u64, ..ScanDetail::default() };
        Self { detail: Mutex::new(detail), ..Self::of(identity) }
    }

    pub fn numbered(self, number: usize) -> Self {
        Self { number, ..self }
    }

    pub fn of(identity: ScanFigures) -> Self {
        Self { identity, ..Self::default() }
    }

    pub fn take_newly_scanned_rows(&self) -> u64 {
        let rows = self.rows_scanned.get();
        rows.saturating_sub(self.rows_taken.fetch_max(rows, Relaxed))
    }

    pub fn note_returned(&self, batch: &RecordBatch) {
        self.rows.add(batch.num_rows() as u64);
        let bytes = bytes_of_rows(batch);
        self.detail.lock().bytes_returned += bytes;
    }

    /// Times a fetch from a file, unless a cache answers it.
    pub async fn timed(
        &self,
        fetch: impl Future<Output = Result<Fetched>>,
        repeats: impl Fn() -> Repeats,
    ) -> Result<Fetched> {
        let (start, parallelism) = (Instant::now(), self.requests_in_flight.fetch_add(1, Relaxed) + 1);
        let fetched = fetch.await;
        self.requests_in_flight.fetch_sub(1, Relaxed);
        if !matches!(fetched, Ok(Fetched { fetched_bytes: 0, .. })) {
            let (Repeats { retries, slowdowns }, mut detail) = (repeats(), self.detail.lock());
            detail.request_time.add(start.elapsed().as_micros() as u64);
            detail.request_parallelism.add(parallelism);
            detail.retries.add(retries);
            detail.slowdowns.add(slowdowns);
        }
        fetched
    }

    pub fn note_reused(&self, losses: Vec<LostValues>) {
        self.files_reused.add(1);
        self.losses.inherit(losses);
    }

    pub fn figures(&self) -> ScanFigures {
        let mut detail = self.detail.lock().clone();
        if detail.ended_at < detail.started_at {
            detail.ended_at = Utc::now();
        }
        let own = ScanFigures {
            detail,
            partitions_read: self.partitions_read.get(),
            files_read: self.files_read.get(),
            files_reused: self.files_reused.get(),
            obstacle_to_reuse: self.obstacle_to_reuse.lock().clone(),
            files_listed: self.files_listed.get(),
            files_total: self.identity.files_total.max(self.files_listed.get() + self.files_pruned_unlisted.get()),
            bytes_scanned: self.bytes_scanned.get(),
            bytes_fetched: self.bytes_fetched.get(),
            rows_scanned: self.rows_scanned.get(),
            rows: self.rows.get(),
            losses: self.losses.summary(),
            ..self.identity.clone()
        };
        self.of_workers.lock().values().fold(own, ScanFigures::with_reading_of)
    }
}

impl ScanFigures {
    fn with_reading_of(mut self, worker: &Self) -> Self {
        self.bytes_scanned += worker.bytes_scanned;
        self.bytes_fetched += worker.bytes_fetched;
        self.rows_scanned += worker.rows_scanned;
        self.rows += worker.rows;
        losses::merge(&mut self.losses, worker.losses.clone());
        let (own, other) = (&mut self.detail, &worker.detail);
        own.bytes_returned += other.bytes_returned;
        own.streams += other.streams;
        own.split_bytes.merge(other.split_bytes);
        own.request_time.merge(other.request_time);
        own.request_parallelism.merge(other.request_parallelism);
        own.retries.merge(other.retries);
        own.slowdowns.merge(other.slowdowns);
        self
    }
}

/// The values' own size, whatever buffers they share with other rows.
pub fn bytes_of_rows(batch: &RecordBatch) -> u64 {
    let bytes = |values: &ArrayRef| match values.as_string_view_opt() {
        Some(texts) => texts.lengths().map(|length| length as usize).sum(),
        None => match values.data_type().primitive_width() {
            Some(width) => width * values.len(),
            None => values.to_data().get_slice_memory_size().unwrap_or(0),
        },
    };
    batch.columns().iter().map(bytes).sum::<usize>() as u64
}

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
