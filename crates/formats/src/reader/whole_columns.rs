//! Serves a request for fields from a format that can read only whole columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use async_trait::async_trait;
use futures::{FutureExt, StreamExt, TryFutureExt};
use itertools::Itertools;
use owlake_base::Result;

use super::column::field_values;
use super::{FileReader, ReadColumn, ReadRequest, ScanFile, Split};
use crate::row_filter::{RowFilter, batch_of};

pub(super) struct WholeColumns {
    reader: Arc<dyn FileReader>,
    request: Arc<ReadRequest>,
    /// For each of the request's columns, its position in the reader's batches.
    sources: Arc<[usize]>,
}

impl WholeColumns {
    pub fn around(
        request: &Arc<ReadRequest>,
        reader: impl FnOnce(&Arc<ReadRequest>) -> Result<Arc<dyn FileReader>>,
    ) -> Result<Arc<dyn FileReader>> {
        if request.columns.iter().all(|column| column.path.is_empty()) {
            return reader(request);
        }
        let positions = request.columns.iter().map(|column| column.position);
        let distinct = positions.clone().sorted().dedup().collect_vec();
        let sources = positions.map(|position| distinct.partition_point(|other| *other < position)).collect();
        let whole = |position| ReadColumn::whole(&request.table, position);
        let columns: Vec<_> = distinct.into_iter().map(whole).try_collect()?;
        let fields = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let (output_schema, filter) = (schema.clone(), RowFilter::default());
        let widened =
            ReadRequest { columns, schema, output_schema, filter, pruning: None, ..ReadRequest::clone(request) };
        Ok(Arc::new(Self { reader: reader(&Arc::new(widened))?, request: request.clone(), sources }))
    }
}

#[async_trait]
impl FileReader for WholeColumns {
    async fn open(&self, file: Arc<ScanFile>) -> Result<Vec<Split>> {
        let narrow = |Split { bytes, load }: Split| {
            let (request, sources) = (self.request.clone(), self.sources.clone());
            let narrow_batch = move |batch: Result<RecordBatch>| pick_fields(&batch?, &request, &sources);
            Split { bytes, load: load.map_ok(|batches| batches.map(narrow_batch).boxed()).boxed() }
        };
        Ok(self.reader.open(file).await?.into_iter().map(narrow).collect())
    }
}

fn pick_fields(batch: &RecordBatch, request: &ReadRequest, sources: &[usize]) -> Result<RecordBatch> {
    let pick = |(column, source): (&ReadColumn, &usize)| {
        column.path.iter().try_fold(batch.column(*source).clone(), |rows, position| field_values(&rows, *position))
    };
    batch_of(&request.schema, request.columns.iter().zip(sources).map(pick).try_collect()?, batch.num_rows())
}
