//! Turns a plan's streams into files. Rows are sorted by partition and bucket first, so that each stream has one file
//! open, however many partitions there are.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::partition;
use arrow::datatypes::Int32Type;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;
use itertools::Itertools;
use owlake_base::{Result, bail};
use owlake_catalog::{
    DataSize, HiveColumn, KeyFilter, NULL_PARTITION, Partition, PartitionFilter, Table, partition_name,
};
use owlake_formats::{FileEncoder, WriteFormat};
use owlake_functions::render;
use owlake_optimizer::Planner;
use owlake_storage::{Location, Upload};
use tokio::task::JoinSet;

use super::commit::{NewFile, PendingWrite, Registration};
use crate::execution::task_error;
use crate::statement::Statement;

/// A file that is not a bucket ends at about this size.
const MAX_FILE_BYTES: u64 = 1 << 30;

pub(super) struct FileWriter {
    statement: Statement,
    pending: Arc<PendingWrite>,
    format: WriteFormat,
    layout: FileLayout,
    files: AtomicUsize,
}

pub(crate) struct FileLayout {
    pub max_bytes: u64,
    /// Whether each thread may write files of its own.
    pub is_parallel: bool,
    /// Names a file by its number. With it, a write of no rows still makes a file.
    pub name: Option<Box<dyn Fn(usize) -> String + Send + Sync>>,
}

impl FileLayout {
    pub(super) fn of(table: &Table) -> Result<Self> {
        let max_bytes = match table.parameters.get("write.maxfilesize.mb").map(|text| text.trim().parse::<u64>()) {
            None => MAX_FILE_BYTES,
            Some(Ok(megabytes @ 5..=6200)) => megabytes << 20,
            Some(_) => bail!(InvalidTableProperty, "Property 'write.maxfilesize.mb' must be from 5 to 6200"),
        };
        let is_parallel = !table.parameters.get("write.parallel").is_some_and(|text| text.eq_ignore_ascii_case("off"));
        Ok(Self { max_bytes, is_parallel, name: None })
    }
}

/// What the rows of one file have in common.
#[derive(PartialEq, Eq)]
struct Place {
    values: Vec<String>,
    bucket: Option<i32>,
}

struct OpenFile {
    place: Place,
    file: NewFile,
    encoder: FileEncoder,
    upload: Upload,
}

/// Refuses tables in which new files would not be found, or would be misread.
pub(super) fn require_writable(table: &Table) -> Result<()> {
    let is_set = |name: &str, value: &str| table.parameters.get(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let name = table.qualified_name();
    if table.has_projection() && table.parameters.contains_key("storage.location.template") {
        bail!(NotSupported, "Table {name} has a storage.location.template, so it can't be written");
    }
    if table.storage.bucketing.is_some() && (is_set("bucketing_version", "2") || is_set("bucketing_format", "spark")) {
        bail!(NotSupported, "Table {name} is bucketed by another function than Hive's first, so it can't be written");
    }
    Ok(())
}

impl FileWriter {
    pub fn new(
        statement: &Statement,
        pending: Arc<PendingWrite>,
        format: WriteFormat,
        layout: FileLayout,
    ) -> Arc<Self> {
        Arc::new(Self { statement: statement.clone(), pending, format, layout, files: AtomicUsize::new(0) })
    }

    pub fn arrange(&self, planner: &Planner, plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let storage = &self.pending.table.storage;
        let places = (storage.columns.len()..plan.schema().fields().len()).collect_vec();
        let position = |name: &String| storage.columns.iter().position(|column| column.name == *name);
        let sorted_by = storage.bucketing.iter().flat_map(|bucketing| &bucketing.sorted_by);
        let order = sorted_by.filter_map(|column| Some((position(&column.name)?, column.ascending))).collect_vec();
        let plan = planner.cluster(plan, &places, &order)?;
        // Rows of one partition must stay together, and are in one stream already.
        let gathers = !self.layout.is_parallel && places.is_empty();
        Ok(if gathers { Arc::new(CoalescePartitionsExec::new(plan)) } else { plan })
    }

    pub async fn run(self: Arc<Self>, plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<()> {
        let mut streams = JoinSet::new();
        for rows in execute_stream_partitioned(plan, context)? {
            streams.spawn(self.clone().write_stream(rows));
        }
        while let Some(ended) = streams.join_next().await {
            ended.map_err(task_error)??;
        }
        if self.layout.name.is_some() && self.files.load(Relaxed) == 0 && self.pending.table.partition_keys.is_empty() {
            self.close(self.open(Place { values: Vec::new(), bucket: None }).await?).await?;
        }
        self.format.warning().into_iter().for_each(|warning| self.statement.warn(warning));
        Ok(())
    }

    async fn write_stream(self: Arc<Self>, mut rows: SendableRecordBatchStream) -> Result<()> {
        let data = (0..self.pending.table.storage.columns.len()).collect_vec();
        let mut current: Option<OpenFile> = None;
        while let Some(batch) = rows.try_next().await? {
            let places = &batch.columns()[data.len()..];
            let whole = std::iter::once(0..batch.num_rows()).filter(|rows| !rows.is_empty());
            for run in if places.is_empty() { whole.collect() } else { partition(places)?.ranges() } {
                let place = self.place(places, run.start)?;
                let is_full = |open: &OpenFile| place.bucket.is_none() && open.upload.size() >= self.layout.max_bytes;
                if let Some(open) = current.take_if(|open| open.place != place || is_full(open)) {
                    self.close(open).await?;
                }
                let open = match &mut current {
                    Some(open) => open,
                    None => current.insert(self.open(place).await?),
                };
                open.write(&batch.project(&data)?.slice(run.start, run.len())).await?;
            }
            tokio::task::coop::consume_budget().await;
        }
        match current {
            Some(open) => self.close(open).await,
            None => Ok(()),
        }
    }

    fn place(&self, places: &[ArrayRef], row: usize) -> Result<Place> {
        let keys = &self.pending.table.partition_keys;
        let value = |(key, values): (&HiveColumn, &ArrayRef)| -> Result<String> {
            let text = render(&values.slice(row, 1), &key.ty()?)?;
            if text.is_valid(0) && !text.value(0).is_empty() {
                return key.partition_value(text.value(0)).map(|_| text.value(0).to_owned());
            }
            if text.is_valid(0) {
                self.statement.warn(format!("Empty strings in partition key '{}' will read back as NULL.", key.name));
            }
            Ok(NULL_PARTITION.to_owned())
        };
        let bucket = places.get(keys.len()).map(|buckets| buckets.as_primitive::<Int32Type>().value(row));
        Ok(Place { values: keys.iter().zip(places).map(value).try_collect()?, bucket })
    }

    async fn open(&self, place: Place) -> Result<OpenFile> {
        let (id, number) = (&self.statement.id, self.files.fetch_add(1, Relaxed));
        let name = match place.bucket {
            _ if let Some(name) = &self.layout.name => name(number),
            // Hive and Trino read a file's bucket from the start of its name.
            Some(bucket) => format!("{bucket:06}_0_{id}_{number:05}{}", self.format.extension()),
            None => format!("{id}_{number:05}{}", self.format.extension()),
        };
        let (partition, is_registered) = self.partition(&place.values).await?;
        let location = Location::parse(&partition.location)?.join(&name);
        let upload = self.pending.staging.create(location.clone())?;
        let file = NewFile { location, partition, is_registered, rows: 0, bytes: 0 };
        Ok(OpenFile { place, file, encoder: self.format.open()?, upload })
    }

    /// The partition that has these values, or a new one. Says which.
    async fn partition(&self, values: &[String]) -> Result<(Partition, bool)> {
        let PendingWrite { table, registration, .. } = &*self.pending;
        if *registration == Registration::Partitions && !values.is_empty() && !table.has_projection() {
            let value = |(key, text): (&HiveColumn, &String)| Ok(KeyFilter::In(vec![key.partition_value(text)?]));
            let conditions = table.partition_keys.iter().zip(values).map(value).collect::<Result<Vec<_>>>()?;
            let filter = PartitionFilter { conditions: conditions.into_iter().enumerate().collect() };
            if let Some(found) = self.statement.session.engine.catalog.partitions(table, &filter).await?.pop() {
                if found.storage.as_ref().is_some_and(|own| !own.is_written_like(&table.storage)) {
                    let name = partition_name(&table.partition_keys, values);
                    bail!(HivePartitionSchemaMismatch, "Partition '{name}' has another format than its table");
                }
                return Ok((found, true));
            }
        }
        let location = Location::parse(&table.storage.location)?.join(&partition_name(&table.partition_keys, values));
        let size = Some(DataSize::default());
        Ok((Partition { values: values.to_vec(), location: location.to_string(), size, ..Partition::default() }, false))
    }

    async fn close(&self, open: OpenFile) -> Result<()> {
        let OpenFile { file, encoder, mut upload, .. } = open;
        upload.write(&encoder.finish()?).await?;
        let bytes = upload.size();
        upload.finish().await?;
        self.pending.add(NewFile { bytes, ..file });
        Ok(())
    }
}

impl OpenFile {
    async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.file.rows += rows.num_rows() as u64;
        self.upload.write(&self.encoder.write(rows)?).await
    }
}
