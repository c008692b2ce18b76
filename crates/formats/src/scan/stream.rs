//! One execution of a scan, and the streams that decode its splits.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::RecordBatch;
use chrono::Utc;
use datafusion_execution::TaskContext;
use datafusion_execution::memory_pool::MemoryLimit;
use datafusion_physical_plan::metrics::BaselineMetrics;
use futures::{Stream, StreamExt};
use owlake_base::Result;
use tokio_util::task::AbortOnDropHandle;

use super::exec::Scan;
use super::feeder::Feeder;
use super::queue::{ReadySplit, SplitQueue};
use super::window::Window;
use crate::reader::{FileSource, Sharing, guarded};

/// The most that a query keeps for its other scans of a table.
const MAX_SHARED_BYTES: u64 = 256 << 20;

pub(super) struct Execution {
    scan: Arc<Scan>,
    queue: Arc<SplitQueue>,
    window: Arc<Window>,
    rows_wanted: AtomicUsize,
    streams_ended: AtomicUsize,
    feeder: AbortOnDropHandle<()>,
}

impl Execution {
    pub fn start(scan: Arc<Scan>, context: &TaskContext) -> Arc<Self> {
        let scans = scan.table.scans.clone();
        scans.note_started_scan(&scan.counters);
        let memory = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(bytes) => bytes as u64,
            MemoryLimit::Infinite | MemoryLimit::Unknown => u64::MAX,
        };
        let limit = scan.description.limit;
        let window = Arc::new(Window::new(
            scan.description.streams,
            limit.is_some(),
            memory / 8,
            scans.store().max_scanned_bytes(),
        ));
        let queue = Arc::new(SplitQueue::default());
        let sharing = Sharing::Scans {
            count: scans.plan_of(&scan.table.folder).scans,
            capacity: MAX_SHARED_BYTES.min(memory / 4),
        };
        let source = Arc::new(FileSource { scans, counters: scan.counters.clone(), sharing });
        let feeder =
            Feeder::new(scan.clone(), source, queue.clone(), window.clone(), context.session_config().batch_size());
        let feeder = AbortOnDropHandle::new(tokio::spawn(feeder.run()));
        Arc::new(Self {
            scan,
            queue,
            window,
            rows_wanted: limit.unwrap_or(usize::MAX).into(),
            streams_ended: 0.into(),
            feeder,
        })
    }

    pub fn into_stream(self: Arc<Self>, metrics: BaselineMetrics) -> impl Stream<Item = Result<RecordBatch>> {
        futures::stream::try_unfold((self, None, metrics), async |(execution, mut split, metrics)| {
            let batch = execution.next_batch(&mut split, &metrics).await?;
            Ok(batch.map(|batch| (batch, (execution, split, metrics))))
        })
    }

    async fn next_batch(
        &self,
        current: &mut Option<ReadySplit>,
        metrics: &BaselineMetrics,
    ) -> Result<Option<RecordBatch>> {
        while self.rows_wanted.load(Relaxed) > 0 {
            tokio::task::coop::consume_budget().await;
            let Some(split) = current else {
                *current = self.queue.pop().await?;
                if current.is_none() {
                    self.scan.counters.streams_ended.add(1);
                    self.scan.counters.detail.lock().ended_at = Utc::now();
                    let is_last = self.streams_ended.fetch_add(1, Relaxed) + 1 == self.scan.description.streams;
                    if let Some(post) = self.scan.post.as_ref().filter(|_| is_last) {
                        post.end(&self.scan).await?;
                    }
                    break;
                }
                self.scan.await_joins().await;
                continue;
            };
            let output = &split.file.output;
            let decode = poll_fn(|context| {
                let _timer = metrics.elapsed_compute().timer();
                split.batches.poll_next_unpin(context).map(Option::transpose)
            });
            let batch = guarded(&output.stored, decode).await?.map(|batch| output.finish(&batch)).transpose()?;
            self.scan.table.store().count_scanned_rows(self.scan.counters.take_newly_scanned_rows())?;
            let Some(batch) = batch else {
                *current = None;
                // The feeder shares these threads, and should use the room that the split has left.
                tokio::task::yield_now().await;
                continue;
            };
            self.scan.table.scans.check_bad_values()?;
            let batch = self.within_limit(batch);
            if batch.num_rows() > 0 {
                metrics.record_output(batch.num_rows());
                self.scan.counters.note_returned(&batch);
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    fn within_limit(&self, batch: RecordBatch) -> RecordBatch {
        if self.scan.description.limit.is_none() {
            return batch;
        }
        let wanted = self.rows_wanted.update(Relaxed, Relaxed, |wanted| wanted.saturating_sub(batch.num_rows()));
        if wanted > batch.num_rows() {
            return batch;
        }
        self.queue.close(Ok(()));
        self.window.close();
        self.feeder.abort();
        batch.slice(0, wanted)
    }
}

impl fmt::Debug for Execution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Execution").field("window", &self.window).finish_non_exhaustive()
    }
}
