//! How a table's files are laid out, found from its listing and a few footers.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use owlake_base::Result;

use crate::LakeTable;
use crate::compression::Codec;
use crate::containers::Container;
use crate::listing::list_files;
use crate::partitions::select_partitions;
use crate::properties::property;
use crate::reader::{BlockSummary, FileSource, Format, ReadRequest, ScanFile, Sharing, guarded};

const SAMPLED_FILES: usize = 8;
/// Blocks are compared in pairs.
const SAMPLED_BLOCKS: usize = 200;
const SPLIT_BYTES: u64 = 8 << 20;

#[derive(Debug)]
pub struct Survey {
    pub format: String,
    pub is_columnar: bool,
    /// Those that have files. A table without keys has one.
    pub partitions: usize,
    pub files: Vec<SurveyedFile>,
    /// For each data column that has bounds in two blocks or more: the share of pairs of blocks whose bounds overlap.
    pub overlaps: Vec<Option<f64>>,
}

#[derive(Debug)]
pub struct SurveyedFile {
    pub location: String,
    pub bytes: u64,
    pub modified: DateTime<Utc>,
    /// `None` where only reading it would tell.
    pub is_compressed: Option<bool>,
    /// How many threads can read it at once.
    pub splits: u64,
}

impl LakeTable {
    pub async fn survey(&self) -> Result<Survey> {
        let (storage, partitions) = (&self.table.storage, select_partitions(self, &[]).await?.selected);
        let (format, listed) = (Format::of(storage)?, list_files(self, &partitions).await?);
        let (mut blocks, mut sampled_bytes) = (Vec::new(), 0);
        for file in spread(&listed)
            .filter(|file| format.is_columnar() && partitions[file.partition].storage.is_none())
            .collect_vec()
        {
            let reader = format.reader(storage, &Arc::new(ReadRequest::new(self, &self.readable_columns(), 1)))?;
            let summary =
                guarded(&file.stored, reader.summarize(&ScanFile::new(file.stored.clone(), looking(self)))).await?;
            blocks.extend(summary.unwrap_or_default());
            sampled_bytes += file.stored.size;
        }
        let named_codec = property(&self.table, "compression_type").and_then(|name| name.to_lowercase().parse().ok());
        let files = listed.iter().map(|file| {
            let (location, bytes) = (file.stored.location.to_string(), file.stored.size);
            let (is_compressed, splits) = match (format, Codec::of_file(&location).or(named_codec)) {
                (Format::Lines(_), codec @ (None | Some(Codec::Bzip2))) => {
                    (Some(codec.is_some()), bytes.div_ceil(SPLIT_BYTES))
                }
                (Format::Lines(_), _) => (Some(true), 1),
                (Format::Parquet | Format::Container(Container::Orc), _) => {
                    let own_blocks = (bytes as f64 * blocks.len() as f64 / sampled_bytes.max(1) as f64).round() as u64;
                    (blocks.first().map(|_| blocks.iter().any(|block| block.is_compressed)), own_blocks.max(1))
                }
                _ => (None, bytes.div_ceil(SPLIT_BYTES)),
            };
            SurveyedFile { location, bytes, modified: file.stored.modified, is_compressed, splits }
        });
        Ok(Survey {
            format: format.to_string(),
            is_columnar: format.is_columnar(),
            partitions: listed.iter().map(|file| file.partition).unique().count(),
            files: files.collect(),
            overlaps: self.data_columns().map(|column| overlap(&blocks, column)).collect(),
        })
    }
}

fn overlap(blocks: &[BlockSummary], column: usize) -> Option<f64> {
    let bounds = blocks
        .iter()
        .filter_map(|block| block.columns.get(column))
        .filter_map(|it| it.min.as_ref().zip(it.max.as_ref()));
    let pairs = bounds.take(SAMPLED_BLOCKS).collect_vec().into_iter().array_combinations();
    // Sorted blocks may share the value at which one ends and the next begins.
    let overlaps =
        pairs.map(|[(low, high), (other_low, other_high)]| low < other_high && other_low < high).collect_vec();
    (!overlaps.is_empty()).then(|| overlaps.iter().filter(|it| **it).count() as f64 / overlaps.len() as f64)
}

/// A few, from first to last.
pub(crate) fn spread<T>(items: &[T]) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(SAMPLED_FILES).max(1))
}

/// For files that are looked at and not scanned.
pub(crate) fn looking(table: &LakeTable) -> Arc<FileSource> {
    Arc::new(FileSource { scans: table.scans.clone(), counters: Arc::default(), sharing: Sharing::Planning })
}
