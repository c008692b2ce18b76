//! Keeps a scan's queue filled: prunes partitions by the filters from joins, lists them, and fetches ahead.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use owlake_base::{Result, error};
use tokio::sync::{OnceCell, mpsc};
use tokio::task::JoinSet;

use super::exec::Scan;
use super::gate::{Admission, FileWatch};
use super::output::{FileFilter, OutputPlan};
use super::queue::{OpenFile, ReadySplit, SplitQueue};
use super::window::{FileTicket, Turn, Window};
use crate::figures::Counters;
use crate::identity::FileIdentity;
use crate::listing::{ListedFile, Lister, MAX_CONCURRENT_LISTS};
use crate::partitions::{ScanPartition, key_values};
use crate::reader::{FileSource, Format, ScanFile, guarded};

const PAGES_LISTED_AHEAD: usize = 4;

pub(super) struct Feeder {
    scan: Arc<Scan>,
    source: Arc<FileSource>,
    queue: Arc<SplitQueue>,
    window: Arc<Window>,
    batch_rows: usize,
    /// Made once the joins' filters are known, which may be after the first files have arrived.
    plan: OnceCell<Arc<OutputPlan>>,
}

struct AdmittedFile {
    file: Arc<ScanFile>,
    partition: Arc<ScanPartition>,
    is_first_of_partition: bool,
    keys: RecordBatch,
    watch: Option<Arc<dyn FileWatch>>,
    ticket: FileTicket,
    turn: Turn,
}

impl Feeder {
    pub fn new(
        scan: Arc<Scan>,
        source: Arc<FileSource>,
        queue: Arc<SplitQueue>,
        window: Arc<Window>,
        batch_rows: usize,
    ) -> Arc<Self> {
        Arc::new(Self { scan, source, queue, window, batch_rows, plan: OnceCell::new() })
    }

    pub async fn run(self: Arc<Self>) {
        let outcome = AssertUnwindSafe(self.feed()).catch_unwind().await;
        self.queue.close(outcome.unwrap_or_else(|_| Err(error!(GenericInternalError, "The scan stopped short"))));
    }

    async fn feed(self: &Arc<Self>) -> Result<()> {
        let Scan { table, description, counters, .. } = &*self.scan;
        Format::of(&table.table.storage)?;
        if description.limit == Some(0) {
            return Ok(());
        }
        let partitions = self.scan.await_partitions().await?;
        counters.detail.lock().partitions_qualified = partitions.len() as u64;
        let surviving_files = partitions.iter().filter_map(|partition| partition.files).sum();
        counters.files_pruned_unlisted.add(description.partitions.table_files.saturating_sub(surviving_files));

        let mut tasks = JoinSet::new();
        let mut files = self.list(&partitions, &mut tasks);
        let keys = key_values(table, &partitions)?;
        let file_filter = FileFilter::new(&self.scan)?;
        let mut is_opened = vec![false; partitions.len()];
        loop {
            let turn = self.window.turn().await?;
            let (partition, stored, keys) = loop {
                let Some(ListedFile { partition, stored }) = files.try_next().await? else {
                    self.explain_emptiness(&partitions);
                    return finish(tasks).await;
                };
                let keys = keys.slice(partition, 1);
                if file_filter.keeps(&stored, &keys)? {
                    break (partition, stored, keys);
                }
            };
            let file = Arc::new(ScanFile::new(stored, self.source.clone()));
            let mut watch = None;
            if let Some(gate) = &self.scan.gate {
                let identity = FileIdentity::of(&file.stored, &partitions[partition]).await;
                match gate.admit(&identity, file.is_small()).await {
                    Admission::Read(watching) => watch = Some(watching),
                    Admission::Reuse(losses) => {
                        counters.note_reused(losses);
                        continue;
                    }
                }
            }
            let ticket = self.window.admit_file(&file).await?;
            let is_first_of_partition = !std::mem::replace(&mut is_opened[partition], true);
            let partition = partitions[partition].clone();
            let admitted = AdmittedFile { file, partition, is_first_of_partition, keys, watch, ticket, turn };
            tasks.spawn(self.reporting(self.clone().feed_file(admitted)));
            reap(&mut tasks)?;
        }
    }

    /// Under a LIMIT, a page is listed only when its files are wanted. Otherwise listing runs ahead of reading.
    fn list(
        &self,
        partitions: &[Arc<ScanPartition>],
        tasks: &mut JoinSet<()>,
    ) -> BoxStream<'static, Result<ListedFile>> {
        let is_limited = self.scan.description.limit.is_some();
        let concurrency = if is_limited { 1 } else { MAX_CONCURRENT_LISTS };
        let lister = Lister::new(&self.scan.table, partitions, concurrency);
        let next_page = async |(mut lister, counters): (Lister, Arc<Counters>)| {
            let (start, page) = (Instant::now(), lister.next_page().await?);
            counters.detail.lock().listing_time += start.elapsed().as_micros() as u64;
            counters.files_listed.add(page.as_ref().map_or(0, Vec::len) as u64);
            Ok(page.map(|page| (page, (lister, counters))))
        };
        let mut pages: BoxStream<Result<Vec<ListedFile>>> =
            stream::try_unfold((lister, self.scan.counters.clone()), next_page).boxed();
        if !is_limited {
            let (sender, mut receiver) = mpsc::channel(PAGES_LISTED_AHEAD);
            let mut listed =
                std::mem::replace(&mut pages, stream::poll_fn(move |context| receiver.poll_recv(context)).boxed());
            tasks.spawn(async move {
                while let Some(page) = listed.next().await
                    && sender.send(page).await.is_ok()
                {}
            });
        }
        pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten().boxed()
    }

    async fn feed_file(self: Arc<Self>, admitted: AdmittedFile) -> Result<()> {
        let AdmittedFile { file, partition, is_first_of_partition, keys, watch, ticket, turn } = admitted;
        if file.is_small() {
            file.tail().await?;
        }
        let output = self.plan().await?.for_file(file.stored.clone(), &partition, &keys, watch)?;
        let splits = guarded(&file.stored, output.reader.open(file.clone())).await?;
        self.scan.counters.partitions_read.add(is_first_of_partition.into());
        self.scan.counters.files_read.add(1);
        let open = Arc::new(OpenFile { output, _ticket: ticket });
        let mut first_turn = Some(turn);
        let mut loads = JoinSet::new();
        let is_read_whole = splits.len() == 1 && !Format::of(&self.scan.table.table.storage)?.is_columnar();
        for split in splits {
            self.scan.counters.detail.lock().split_bytes.add(if is_read_whole {
                file.stored.size
            } else {
                split.bytes
            });
            let turn = match first_turn.take() {
                Some(turn) => turn,
                None => self.window.turn().await?,
            };
            // With no latency to hide, bytes are best read by the thread that decodes them, just before it does.
            if file.is_small() || !file.is_remote() {
                let batches = stream::once(split.load).try_flatten().boxed();
                self.queue.push(ReadySplit { batches, file: open.clone(), _turn: turn, _bytes: None });
                continue;
            }
            let bytes = self.window.admit_bytes(split.bytes).await?;
            let (queue, open) = (self.queue.clone(), open.clone());
            loads.spawn(self.reporting(async move {
                let batches = guarded(&open.output.stored, split.load).await?;
                queue.push(ReadySplit { batches, file: open, _turn: turn, _bytes: Some(bytes) });
                Ok(())
            }));
        }
        drop((first_turn, open));
        finish(loads).await
    }

    async fn plan(&self) -> Result<&Arc<OutputPlan>> {
        let make = || async {
            OutputPlan::new(&self.scan, self.scan.await_join_conditions().await?, self.batch_rows).map(Arc::new)
        };
        self.plan.get_or_try_init(make).await
    }

    /// A failure reaches the streams at once, without waiting for the feeder to collect it.
    fn reporting<Work>(&self, work: Work) -> impl Future<Output = ()> + use<Work>
    where
        Work: Future<Output = Result<()>>,
    {
        let (queue, window) = (self.queue.clone(), self.window.clone());
        async move {
            if let Err(cause) = work.await {
                queue.close(Err(cause));
                window.close();
            }
        }
    }

    fn explain_emptiness(&self, listed: &[Arc<ScanPartition>]) {
        let Scan { table, description, counters, .. } = &*self.scan;
        let name = table.table.qualified_name();
        if description.partitions.table_partitions == 0 {
            table.scans.warn(format!(
                "Table {name} has no partitions, so it has no rows. \
                 Register them with MSCK REPAIR TABLE {name} or ALTER TABLE {name} ADD PARTITION."
            ));
        } else if table.key_columns().is_empty() && !listed.is_empty() && counters.files_listed.get() == 0 {
            table.scans.warn(format!("Table {name} has no rows, since there are no data files in {}", table.folder));
        }
    }
}

/// A task that panicked has lost rows, so it must fail the scan.
fn checked(joined: Result<(), tokio::task::JoinError>) -> Result<()> {
    joined.map_err(|cause| error!(GenericInternalError, "The scan stopped short: {cause}"))
}

fn reap(tasks: &mut JoinSet<()>) -> Result<()> {
    std::iter::from_fn(|| tasks.try_join_next()).try_for_each(checked)
}

async fn finish(mut tasks: JoinSet<()>) -> Result<()> {
    while let Some(joined) = tasks.join_next().await {
        checked(joined)?;
    }
    Ok(())
}
