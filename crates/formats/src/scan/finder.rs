//! Finds the files that a scan must read: prunes partitions by the filters from joins, lists them, and asks the gate.

use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use owlake_base::Result;
use owlake_storage::StoredFile;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::exec::Scan;
use super::feeder::finish;
use super::gate::{Admission, FileWatch};
use super::output::FileFilter;
use crate::figures::Counters;
use crate::identity::FileIdentity;
use crate::listing::{ListedFile, Lister, MAX_CONCURRENT_LISTS};
use crate::partitions::{ScanPartition, key_values};
use crate::reader::{Format, is_small};

const PAGES_LISTED_AHEAD: usize = 4;

pub(super) struct Found {
    pub stored: StoredFile,
    pub partition: Arc<ScanPartition>,
    pub is_first_of_partition: bool,
    /// The one row of the partition's values.
    pub keys: RecordBatch,
    pub watch: Option<Arc<dyn FileWatch>>,
}

struct Finder {
    scan: Arc<Scan>,
    partitions: Vec<Arc<ScanPartition>>,
    keys: RecordBatch,
    is_opened: Vec<bool>,
    filter: FileFilter,
    files: BoxStream<'static, Result<ListedFile>>,
    listing: JoinSet<()>,
}

impl Found {
    pub fn count_as_read(&self, scan: &Scan) {
        scan.counters.partitions_read.add(self.is_first_of_partition.into());
        scan.counters.files_read.add(1);
    }
}

pub(super) fn find(scan: Arc<Scan>) -> BoxStream<'static, Result<Found>> {
    if scan.description.limit == Some(0) {
        return stream::empty().boxed();
    }
    let files = |finder| {
        stream::try_unfold(finder, async |mut finder: Finder| Ok(finder.next().await?.map(|found| (found, finder))))
    };
    Finder::start(scan).map_ok(files).try_flatten_stream().boxed()
}

impl Finder {
    async fn start(scan: Arc<Scan>) -> Result<Self> {
        let Scan { table, description, counters, .. } = &*scan;
        Format::of(&table.table.storage)?;
        let partitions = scan.await_partitions().await?;
        counters.detail.lock().partitions_qualified = partitions.len() as u64;
        let surviving_files = partitions.iter().filter_map(|partition| partition.files).sum();
        counters.files_pruned_unlisted.add(description.partitions.table_files.saturating_sub(surviving_files));
        let mut listing = JoinSet::new();
        Ok(Self {
            files: list(&scan, &partitions, &mut listing),
            keys: key_values(table, &partitions)?,
            is_opened: vec![false; partitions.len()],
            filter: FileFilter::new(&scan)?,
            scan,
            partitions,
            listing,
        })
    }

    async fn next(&mut self) -> Result<Option<Found>> {
        while let Some(ListedFile { partition: position, stored }) = self.files.try_next().await? {
            let (partition, keys) = (self.partitions[position].clone(), self.keys.slice(position, 1));
            if !self.filter.keeps(&stored, &keys)? {
                continue;
            }
            let mut watch = None;
            if let Some(gate) = &self.scan.gate {
                match gate.admit(&FileIdentity::of(&stored, &partition).await, is_small(&stored)).await {
                    Admission::Read(watching) => watch = Some(watching),
                    Admission::Reuse(losses) => {
                        self.scan.counters.note_reused(losses);
                        continue;
                    }
                }
            }
            let is_first_of_partition = !std::mem::replace(&mut self.is_opened[position], true);
            return Ok(Some(Found { stored, partition, is_first_of_partition, keys, watch }));
        }
        self.explain_emptiness();
        finish(std::mem::take(&mut self.listing)).await.map(|()| None)
    }

    fn explain_emptiness(&self) {
        let Scan { table, description, counters, .. } = &*self.scan;
        let name = table.table.qualified_name();
        if description.partitions.table_partitions == 0 && !description.partitions.is_uncounted {
            table.scans.warn(format!(
                "Table {name} has no partitions, so it has no rows. \
                 Register them with MSCK REPAIR TABLE {name} or ALTER TABLE {name} ADD PARTITION."
            ));
        } else if table.key_columns().is_empty() && !self.partitions.is_empty() && counters.files_listed.get() == 0 {
            table.scans.warn(format!("Table {name} has no rows, since there are no data files in {}", table.folder));
        }
    }
}

/// Under a LIMIT, a page is listed only when its files are wanted. Otherwise listing runs ahead of reading.
fn list(
    scan: &Scan,
    partitions: &[Arc<ScanPartition>],
    tasks: &mut JoinSet<()>,
) -> BoxStream<'static, Result<ListedFile>> {
    let is_limited = scan.description.limit.is_some();
    let concurrency = if is_limited { 1 } else { MAX_CONCURRENT_LISTS };
    let lister = Lister::new(&scan.table, partitions, concurrency);
    let next_page = async |(mut lister, counters): (Lister, Arc<Counters>)| {
        let (start, page) = (Instant::now(), lister.next_page().await?);
        counters.detail.lock().listing_time += start.elapsed().as_micros() as u64;
        counters.files_listed.add(page.as_ref().map_or(0, Vec::len) as u64);
        Ok(page.map(|page| (page, (lister, counters))))
    };
    let mut pages: BoxStream<Result<Vec<ListedFile>>> =
        stream::try_unfold((lister, scan.counters.clone()), next_page).boxed();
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
