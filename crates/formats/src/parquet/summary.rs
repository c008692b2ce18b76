//! What a footer tells the planner.

use datafusion_common::ScalarValue;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use super::layout::Layout;
use super::statistics::of_row_groups;
use crate::reader::{BlockSummary, ColumnSummary, Statistic};

/// About what a page's header takes.
const PAGE_HEADER_BYTES: i64 = 14;

/// A dictionary this short has too few repeats for compression to shrink it.
const INCOMPRESSIBLE_BYTES: i64 = 200;

pub(super) fn summarize(layout: &Layout, row_groups: &[RowGroupMetaData]) -> Vec<BlockSummary> {
    let block = |row_group: &RowGroupMetaData| BlockSummary {
        rows: row_group.num_rows().max(0) as u64,
        is_compressed: row_group
            .columns()
            .iter()
            .any(|it| it.compression() != parquet::basic::Compression::UNCOMPRESSED),
        columns: vec![],
    };
    let mut blocks: Vec<_> = row_groups.iter().map(block).collect();
    for column in 0..layout.sources.len() {
        let bounds = [Statistic::Min, Statistic::Max].map(|bound| of_row_groups(layout, row_groups, column, bound));
        for (index, (block, row_group)) in blocks.iter_mut().zip(row_groups).enumerate() {
            let [min, max] = bounds.each_ref().map(|values| {
                ScalarValue::try_from_array(values.as_ref()?, index).ok().filter(|value| !value.is_null())
            });
            let chunk = layout.flat_source(column).map(|(leaf, _)| row_group.column(leaf));
            let nulls = match layout.sources[column] {
                Some(_) => chunk.and_then(|chunk| chunk.statistics()?.null_count_opt()),
                None => Some(block.rows),
            };
            let values = block.rows.saturating_sub(nulls.unwrap_or(0));
            let distinct = chunk.and_then(|chunk| distinct_values(chunk, values));
            block.columns.push(ColumnSummary { min, max, nulls, distinct });
        }
    }
    blocks
}

fn distinct_values(chunk: &ColumnChunkMetaData, values: u64) -> Option<u64> {
    if let Some(counted) = chunk.statistics().and_then(|statistics| statistics.distinct_count_opt()) {
        return Some(counted);
    }
    // Writers give up on a dictionary when values seldom repeat.
    let has_dictionary =
        chunk.encodings().any(|used| matches!(used, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY));
    if !has_dictionary || chunk.page_encoding_stats_mask().is_some_and(|pages| pages.is_set(Encoding::PLAIN)) {
        return Some(values);
    }
    let stored = chunk.data_page_offset().checked_sub(chunk.dictionary_page_offset()?)?;
    // Indexes into a dictionary are already packed, so what compression saves is mostly the dictionary's.
    let saved = chunk
        .uncompressed_size()
        .saturating_sub(chunk.compressed_size())
        .clamp(0, stored.saturating_sub(INCOMPRESSIBLE_BYTES).saturating_mul(3).max(0));
    let dictionary_bytes = u64::try_from(stored.saturating_add(saved) - PAGE_HEADER_BYTES).ok()?;
    Some((dictionary_bytes / value_width(chunk)?.max(1)).min(values))
}

fn value_width(chunk: &ColumnChunkMetaData) -> Option<u64> {
    Some(match chunk.column_type() {
        PhysicalType::BOOLEAN => 1,
        PhysicalType::INT32 | PhysicalType::FLOAT => 4,
        PhysicalType::INT64 | PhysicalType::DOUBLE => 8,
        PhysicalType::INT96 => 12,
        PhysicalType::FIXED_LEN_BYTE_ARRAY => u64::try_from(chunk.column_descr().type_length()).ok()?,
        // Each value follows its length.
        PhysicalType::BYTE_ARRAY => {
            let statistics = chunk.statistics()?;
            4 + (statistics.min_bytes_opt()?.len() + statistics.max_bytes_opt()?.len()) as u64 / 2
        }
    })
}
