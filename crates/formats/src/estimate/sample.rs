//! Looks at a table's first and last files. The scan reuses every reply.

use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;
use owlake_base::Result;
use owlake_catalog::NULL_PARTITION;

use crate::LakeTable;
use crate::listing::{ListedFile, Lister, MAX_CONCURRENT_LISTS};
use crate::partitions::ScanPartition;
use crate::reader::{BlockSummary, FileSource, Format, ReadRequest, ScanFile, Sharing, guarded};

/// Planning waits for no more pages than this. A folder that goes on is taken to be twice what was seen of it.
const MAX_PAGES: usize = 4;
const SMALL_BLOCK_ROWS: f64 = 150_000.0;

#[derive(Default)]
pub(super) struct Sample {
    pub files_per_folder: f64,
    pub bytes_per_folder: f64,
    pub bytes_per_row: Option<f64>,
    pub blocks: Vec<BlockSummary>,
}

/// Failures are left for the scan to report, since a join may yet prune the partition that has them.
pub(super) async fn take(table: &LakeTable, partitions: &[Arc<ScanPartition>]) -> Sample {
    let folders = choose_folders(partitions);
    let mut lister = Lister::new(table, &folders, MAX_CONCURRENT_LISTS);
    let mut files = Vec::new();
    for _ in 0..MAX_PAGES {
        let Ok(Some(page)) = lister.next_page().await else { break };
        files.extend(page);
    }
    let scale = if lister.is_finished() { 1.0 } else { 2.0 } / folders.len().max(1) as f64;
    let mut sample = Sample {
        files_per_folder: files.len() as f64 * scale,
        bytes_per_folder: files.iter().map(|file| file.stored.size as f64).sum::<f64>() * scale,
        ..Sample::default()
    };

    // The two ends show the range of a column that grows with time.
    files.sort_by(|left, right| left.stored.location.cmp(&right.stored.location));
    let chosen = files.first().into_iter().chain(files.iter().skip(1).next_back()).collect_vec();
    let summaries = join_all(chosen.iter().map(|file| summarize(table, &folders[file.partition], file))).await;
    let mut summarized_bytes = 0.0;
    for (file, summary) in chosen.into_iter().zip(summaries) {
        if let Ok(Some(blocks)) = summary {
            summarized_bytes += file.stored.size as f64;
            sample.blocks.extend(blocks);
        }
    }
    let rows: f64 = sample.blocks.iter().map(|block| block.rows as f64).sum();
    sample.bytes_per_row = (rows > 0.0).then(|| summarized_bytes / rows);
    let is_one_file = table.key_columns().is_empty() && files.len() == 1 && lister.is_finished();
    if is_one_file && sample.blocks.len() == 1 && rows <= SMALL_BLOCK_ROWS && table.folder.bucket().is_some() {
        table.scans.update_plan(&table.folder, |plan| plan.is_one_small_remote_block = true);
    }
    sample
}

/// The first and last that are likely to be typical: not where NULL keys go, and not known to be empty or smaller than
/// most. A file with a few rows is nearly all footer, which says nothing of the bytes that a row takes.
fn choose_folders(partitions: &[Arc<ScanPartition>]) -> Vec<Arc<ScanPartition>> {
    let sizes = partitions.iter().filter_map(|partition| partition.bytes).sorted().collect_vec();
    let median = sizes.get(sizes.len() / 2);
    let is_typical = |partition: &&Arc<ScanPartition>| {
        partition.files != Some(0)
            && partition.bytes.as_ref().is_none_or(|bytes| Some(bytes) >= median)
            && !partition.values.iter().any(|value| value == NULL_PARTITION)
    };
    let mut typical = partitions.iter().filter(is_typical);
    typical.next().or(partitions.first()).into_iter().chain(typical.next_back()).cloned().collect()
}

async fn summarize(
    table: &LakeTable,
    partition: &ScanPartition,
    file: &ListedFile,
) -> Result<Option<Vec<BlockSummary>>> {
    let storage = partition.storage.as_deref().unwrap_or(&table.table.storage);
    let request = Arc::new(ReadRequest::new(table, &table.readable_columns(), 1));
    let reader = Format::of(storage)?.reader(storage, &request)?;
    let source = FileSource { scans: table.scans.clone(), counters: Arc::default(), sharing: Sharing::Planning };
    guarded(&file.stored, reader.summarize(&ScanFile::new(file.stored.clone(), Arc::new(source)))).await
}
