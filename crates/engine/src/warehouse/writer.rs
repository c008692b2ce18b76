//! Writes a query's rows as new files of a local table, in the order of its sort key.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{CastOptions, cast_with_options, is_null};
use arrow::datatypes::Int64Type;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream_partitioned;
use futures::TryStreamExt;
use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_catalog::{LocalColumn, LocalFile, LocalTable, QualifiedName};
use owlake_formats::{FileEncoder, WriteFormat};
use owlake_functions::redshift::to_stored;
use owlake_optimizer::Analyzed;
use tokio::task::{JoinSet, spawn_blocking};

use super::TEMPORARY_SCHEMA;
use super::source::stored_columns;
use crate::execution::task_error;
use crate::statement::Statement;

/// A file is the unit of rewriting, and a row group that of skipping.
pub(crate) const FILE_ROWS: u64 = 1 << 20;
const ROW_GROUP_ROWS: usize = 1 << 17;

/// Sees each batch before it is written, and may leave rows out.
pub(crate) type RowHook = Arc<dyn Fn(RecordBatch) -> Result<RecordBatch> + Send + Sync>;

struct TableWriter {
    statement: Statement,
    name: QualifiedName,
    columns: Vec<LocalColumn>,
    format: WriteFormat,
    next_row: AtomicU64,
    hook: Option<RowHook>,
}

struct OpenFile {
    record: LocalFile,
    padded: BTreeSet<usize>,
    encoder: FileEncoder,
    file: File,
}

impl Statement {
    /// Adds files to `table`, and says how many rows they have. The plan has the table's columns, and then the rows'
    /// numbers unless they are new rows.
    pub(crate) async fn write_local(
        &self,
        name: &QualifiedName,
        table: &mut LocalTable,
        mut analyzed: Analyzed,
        keeps_order: bool,
        hook: Option<RowHook>,
    ) -> Result<u64> {
        let mut keys = table.sort_key.iter().filter_map(|name| table.column_named(name)).collect_vec();
        keys.extend(keeps_order.then_some(table.columns.len()));
        for plan in analyzed.later.iter_mut().chain([&mut analyzed.plan]).filter(|_| !keys.is_empty()) {
            *plan = sorted(plan.clone(), &keys)?;
        }
        let (engine, planner) = (&self.session.engine, self.planner().await?);
        let plan = planner.plan(&analyzed, &self.siblings).await?;
        let writer = Arc::new(TableWriter {
            statement: self.clone(),
            name: name.clone(),
            columns: table.columns.clone(),
            format: WriteFormat::parquet(stored_columns(table), engine.block_bytes(), Some(ROW_GROUP_ROWS)),
            next_row: AtomicU64::new(table.next_row),
            hook,
        });
        self.note_execution();
        let mut streams = JoinSet::new();
        for rows in execute_stream_partitioned(plan, planner.task_context())? {
            streams.spawn(writer.clone().write_stream(rows));
        }
        let rows_before = table.rows();
        while let Some(ended) = streams.join_next().await {
            table.files.extend(ended.map_err(task_error)??);
        }
        table.next_row = writer.next_row.load(Relaxed);
        if cfg!(unix) && table.rows() > rows_before {
            // A new file's name is only as durable as its folder.
            writer
                .flush(File::open(&engine.warehouse.path).map_err(|cause| engine.warehouse.unusable(&cause))?)
                .await?;
        }
        Ok(table.rows() - rows_before)
    }
}

fn sorted(plan: LogicalPlan, keys: &[usize]) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    let keys = keys.iter().map(|key| Expr::Column(columns[*key].clone()).sort(true, false));
    Ok(LogicalPlanBuilder::from(plan).sort(keys)?.build()?)
}

impl TableWriter {
    async fn write_stream(self: Arc<Self>, mut rows: SendableRecordBatchStream) -> Result<Vec<LocalFile>> {
        let (mut files, mut current) = (Vec::new(), None);
        while let Some(mut batch) = rows.try_next().await? {
            if let Some(hook) = &self.hook {
                batch = hook(batch)?;
            }
            if batch.num_rows() > 0 {
                let open = match &mut current {
                    Some(open) => open,
                    None => current.insert(self.open()?),
                };
                self.write(open, &self.stored(&batch)?)?;
            }
            if let Some(full) = current.take_if(|open| open.record.rows >= FILE_ROWS) {
                files.push(self.close(full).await?);
            }
            tokio::task::coop::consume_budget().await;
        }
        if let Some(open) = current {
            files.push(self.close(open).await?);
        }
        Ok(files)
    }

    /// Numbers the new rows, fills in their identity columns, and checks NOT NULL.
    fn stored(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let kept_numbers = batch.columns().get(self.columns.len());
        let numbers = kept_numbers.cloned().unwrap_or_else(|| {
            let first = self.next_row.fetch_add(batch.num_rows() as u64, Relaxed).cast_signed();
            Arc::new(Int64Array::from_iter_values(first..first + batch.num_rows() as i64))
        });
        let stored = self.columns.iter().zip(batch.columns()).map(|(column, values)| {
            let values = with_identities(column, values, numbers.as_primitive::<Int64Type>())?;
            if column.is_not_null && values.null_count() > 0 {
                bail!(
                    ConstraintViolation,
                    "Column '{}' of '{}' is NOT NULL, and cannot take a NULL",
                    column.name,
                    self.name
                );
            }
            Ok((column.stored_name.as_str(), to_stored(&values, &column.ty)?))
        });
        Ok(RecordBatch::try_from_iter(stored.chain([Ok(("", numbers.clone()))]).collect::<Result<Vec<_>>>()?)?)
    }

    fn open(&self) -> Result<OpenFile> {
        let (name, file) = self.statement.work.files.create()?;
        let record = LocalFile { name, ..LocalFile::default() };
        Ok(OpenFile { record, padded: BTreeSet::new(), encoder: self.format.open()?, file })
    }

    fn write(&self, open: &mut OpenFile, rows: &RecordBatch) -> Result<()> {
        let is_padded = |values: &ArrayRef| {
            values.as_string_view_opt().is_some_and(|texts| texts.iter().flatten().any(|text| text.ends_with(' ')))
        };
        open.padded.extend(rows.columns().iter().positions(is_padded));
        open.record.rows += rows.num_rows() as u64;
        let bytes = open.encoder.write(rows)?;
        self.append(&mut open.file, &mut open.record, &bytes)
    }

    async fn close(&self, open: OpenFile) -> Result<LocalFile> {
        let OpenFile { mut record, padded, encoder, mut file } = open;
        self.append(&mut file, &mut record, &encoder.finish()?)?;
        record.padded_columns = padded.into_iter().map(|index| self.columns[index].stored_name.clone()).collect();
        self.flush(file).await.map(|()| record)
    }

    fn append(&self, file: &mut File, record: &mut LocalFile, bytes: &[u8]) -> Result<()> {
        record.bytes += bytes.len() as u64;
        file.write_all(bytes).map_err(|cause| self.statement.session.engine.warehouse.unusable(&cause))
    }

    async fn flush(&self, file: File) -> Result<()> {
        if self.name.database == TEMPORARY_SCHEMA {
            return Ok(());
        }
        let flushed = spawn_blocking(move || file.sync_all()).await.map_err(task_error)?;
        flushed.map_err(|cause| self.statement.session.engine.warehouse.unusable(&cause))
    }
}

fn with_identities(column: &LocalColumn, values: &ArrayRef, numbers: &Int64Array) -> Result<ArrayRef> {
    let Some(identity) = column.identity.filter(|_| values.null_count() > 0) else { return Ok(values.clone()) };
    let exhausted = || error!(NumericValueOutOfRange, "Identity column '{}' has run out of values", column.name);
    let next = |number: i64| {
        number.checked_mul(identity.step).and_then(|it| it.checked_add(identity.seed)).ok_or_else(exhausted)
    };
    let mut generated: ArrayRef = Arc::new(numbers.try_unary::<_, Int64Type, _>(next)?);
    if column.ty != Type::BigInt {
        let strictly = CastOptions { safe: false, ..CastOptions::default() };
        generated = cast_with_options(&generated, &column.ty.arrow(), &strictly).map_err(|_| exhausted())?;
    }
    Ok(zip(&is_null(values)?, &generated, values)?)
}
