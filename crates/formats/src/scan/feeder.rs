//! Keeps a scan's queue filled: opens the files that are found for it or sent to it, and fetches ahead.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use owlake_base::{Result, error};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::exec::Scan;
use super::finder::{Found, find};
use super::output::OutputPlan;
use super::post::Part;
use super::queue::{OpenFile, ReadySplit, SplitQueue};
use super::window::{FileTicket, Turn, Window};
use crate::reader::{FileSource, Format, ScanFile, guarded};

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
    found: Found,
    /// On a worker, how much of the file is its to read.
    part: Option<Part>,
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
        let mut files = match &self.scan.post {
            Some(post) => post.clone().receive(&self.scan).map_ok(|(found, part)| (found, Some(part))).boxed(),
            None => find(self.scan.clone()).map_ok(|found| (found, None)).boxed(),
        };
        let mut tasks = JoinSet::new();
        loop {
            let turn = self.window.turn().await?;
            let Some((found, part)) = files.try_next().await? else {
                drop(turn);
                return finish(tasks).await;
            };
            let file = Arc::new(ScanFile::new(found.stored.clone(), self.source.clone()));
            let ticket = self.window.admit_file(&file).await?;
            tasks.spawn(self.reporting(self.clone().feed_file(AdmittedFile { file, found, part, ticket, turn })));
            reap(&mut tasks)?;
        }
    }

    async fn feed_file(self: Arc<Self>, admitted: AdmittedFile) -> Result<()> {
        let AdmittedFile { file, found, part, ticket, turn } = admitted;
        if file.is_small() {
            file.tail().await?;
        }
        let output =
            self.plan().await?.for_file(file.stored.clone(), &found.partition, &found.keys, found.watch.clone())?;
        let opening = guarded(&file.stored, output.reader.open(file.clone()));
        let splits = match &part {
            Some(part) => part.splits(opening).await?,
            None => opening.await.inspect(|_| found.count_as_read(&self.scan))?,
        };
        let is_divided = part.as_ref().is_some_and(Part::is_partial);
        let open = Arc::new(OpenFile { output, _ticket: ticket, _part: part });
        let mut first_turn = Some(turn);
        let mut loads = JoinSet::new();
        let is_read_whole =
            splits.len() == 1 && !is_divided && !Format::of(&self.scan.table.table.storage)?.is_columnar();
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
}

/// A task that panicked has lost rows, so it must fail the scan.
fn checked(joined: Result<(), tokio::task::JoinError>) -> Result<()> {
    joined.map_err(|cause| error!(GenericInternalError, "The scan stopped short: {cause}"))
}

fn reap(tasks: &mut JoinSet<()>) -> Result<()> {
    std::iter::from_fn(|| tasks.try_join_next()).try_for_each(checked)
}

pub(super) async fn finish(mut tasks: JoinSet<()>) -> Result<()> {
    while let Some(joined) = tasks.join_next().await {
        checked(joined)?;
    }
    Ok(())
}
