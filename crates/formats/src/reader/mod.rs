//! What the scan asks of a file format, and what it offers in return.
//!
//! A [`FileReader`] serves all the files of one scan. It turns each into [`Split`]s, which the scan loads ahead of
//! time and hands to whichever thread is free. The scan does the rest: it adds partition values, applies filters
//! and LIMIT, counts, bounds memory, puts the file's name into errors and catches panics.

mod byte_cache;
mod column;
mod convert;
mod file;
mod file_bytes;
mod format;
mod pruning;
mod whole_columns;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion_common::ScalarValue;
use datafusion_physical_expr::PhysicalExprRef;
use datafusion_physical_expr::utils::collect_columns;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use itertools::Itertools;
use owlake_base::Result;
use owlake_catalog::{StorageDescriptor, Table};

pub(crate) use byte_cache::{ByteCache, Sharing};
pub(crate) use column::ReadColumn;
pub(crate) use convert::{convert, matching_field};
pub(crate) use file::{FileSource, ScanFile, guarded, is_small};
pub(crate) use file_bytes::{FileBytes, total_length};
pub(crate) use format::Format;
pub use pruning::Hint;
pub(crate) use pruning::{Statistic, StatisticsFilter, convert_bounds};

use crate::LakeTable;
use crate::row_filter::RowFilter;

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[async_trait]
pub(crate) trait FileReader: Send + Sync {
    /// Divides what must be read of a file into splits. It reads no more than footers and indexes.
    async fn open(&self, file: Arc<ScanFile>) -> Result<Vec<Split>>;

    /// If so, batches hold only the rows that pass the request's filter, in its `output_schema`, and the reader counts
    /// the rows scanned. Otherwise they hold every row, in the request's `schema`.
    fn applies_filter(&self) -> bool {
        false
    }

    /// The statistics that the file keeps about its blocks, if it keeps any.
    async fn summarize(&self, _file: &ScanFile) -> Result<Option<Vec<BlockSummary>>> {
        Ok(None)
    }
}

/// A part of a file that one thread decodes.
pub(crate) struct Split {
    /// About how many bytes it holds once loaded.
    pub bytes: u64,
    /// Runs ahead of the decoding threads, so it should fetch, and leave the decoding to the stream that it returns.
    pub load: BoxFuture<'static, Result<Batches>>,
}

/// What one scan wants from its files.
#[derive(Debug, Clone)]
pub(crate) struct ReadRequest {
    pub table: Arc<Table>,
    /// Those that only the filter needs come last.
    pub columns: Vec<ReadColumn>,
    pub schema: SchemaRef,
    /// The leading columns of `schema` that are needed after the filter.
    pub output_schema: SchemaRef,
    /// Over `schema`.
    pub filter: RowFilter,
    /// Over `schema`. A reader may drop the rows that fail these, as a join would.
    pub join_tests: Vec<PhysicalExprRef>,
    /// The filter, and those from joins, for skipping blocks by their statistics.
    pub pruning: Option<StatisticsFilter>,
    /// No file need give more rows than this.
    pub row_limit: Option<usize>,
    pub batch_rows: usize,
}

/// A row group or stripe, as its statistics describe it.
#[derive(Debug)]
pub(crate) struct BlockSummary {
    pub rows: u64,
    pub is_compressed: bool,
    /// One for each of the request's columns.
    pub columns: Vec<ColumnSummary>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ColumnSummary {
    pub min: Option<ScalarValue>,
    pub max: Option<ScalarValue>,
    pub nulls: Option<u64>,
    pub distinct: Option<u64>,
}

impl ReadRequest {
    /// For every row of these data columns.
    pub fn new(table: &LakeTable, columns: &[usize], batch_rows: usize) -> Self {
        let schema = table.schema_of(columns.iter().copied());
        Self {
            columns: columns.iter().map(|column| ReadColumn::new(table, *column)).collect(),
            output_schema: schema.clone(),
            schema,
            batch_rows,
            ..Self::without_columns(table.table.clone())
        }
    }

    pub fn without_columns(table: Arc<Table>) -> Self {
        let schema = Arc::new(Schema::empty());
        Self {
            table,
            columns: Vec::new(),
            output_schema: schema.clone(),
            schema,
            filter: RowFilter::default(),
            join_tests: Vec::new(),
            pruning: None,
            row_limit: None,
            batch_rows: 1,
        }
    }

    /// The positions of the columns that the filter looks at, in order.
    pub fn filter_columns(&self) -> Vec<usize> {
        self.filter.conditions.iter().flat_map(collect_columns).map(|column| column.index()).sorted().dedup().collect()
    }

    /// A SerDe property, which Hive also looks for among the table's.
    pub fn property<'a>(&'a self, storage: &'a StorageDescriptor, name: &str) -> Option<&'a str> {
        storage.serde_parameters.get(name).or_else(|| self.table.parameters.get(name)).map(String::as_str)
    }
}
