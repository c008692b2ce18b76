//! COPY. Each file is read from first record to last, so that a bad one is known by its line.

mod convert;
mod delimited;
mod json;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use owlake_analyzer::{Source, SourceColumn};
use owlake_base::{Column, Result, bail, error};
use owlake_catalog::{LocalColumn, StoredAs};
use owlake_formats::{Loader, read_manifest};
use owlake_storage::{Location, StoredFile};
use owlake_syntax::redshift::{Copy, Options};
use parking_lot::Mutex;

use self::convert::{Converter, Given};
use self::delimited::Delimited;
use self::json::JsonFields;
use super::insert::{NewRows, identity_is_generated, listed_columns};
use super::names::GIVEN_ROWS;
use super::own_query;
use crate::statement::Statement;
use crate::warehouse::Intent;

const TEXT_OPTIONS: [&str; 8] =
    ["DELIMITER", "NULL", "QUOTE", "ESCAPE", "REMOVEQUOTES", "IGNOREHEADER", "FILLRECORD", "IGNOREBLANKLINES"];

enum Syntax {
    Delimited(Delimited),
    Json(JsonFields),
    Typed(StoredAs),
}

struct Load {
    loader: Loader,
    /// Last first.
    files: Mutex<Vec<StoredFile>>,
    syntax: Syntax,
    codec: Option<&'static str>,
    converter: Converter,
    schema: SchemaRef,
}

/// Takes files for as long as there are any.
struct LoadStream(Arc<Load>);

impl Statement {
    pub(super) async fn copy(&self, copy: Copy) -> Result<u64> {
        self.as_stated_role(copy.options.value("IAM_ROLE")).await?.load_files(copy).await
    }

    async fn load_files(&self, Copy { table, column_names, source, options }: Copy) -> Result<u64> {
        let mut claimed = self.claim_table(&table, "COPY", Intent::Append).await?;
        let is_loaded =
            |column: &LocalColumn| options.has("EXPLICIT_IDS") || column.identity.is_none_or(|it| it.takes_values);
        let mut listed = listed_columns(&claimed.table, &column_names)?;
        if listed.is_empty() {
            listed = claimed.table.columns.iter().positions(is_loaded).collect();
        }
        let columns = listed.iter().map(|index| claimed.table.columns[*index].clone()).collect_vec();
        if let Some(column) = columns.iter().find(|column| !is_loaded(column)).or(claimed
            .table
            .columns
            .first()
            .filter(|_| columns.is_empty()))
        {
            return Err(identity_is_generated(column));
        }

        let (syntax, format) = self.syntax(&options, &columns).await?;
        let files = self.files_to_copy(&Location::parse(&source)?, options.has("MANIFEST")).await?;
        let fields = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true)).collect_vec();
        let streams = files.len().clamp(1, self.session.engine.threads());
        let given = columns
            .iter()
            .map(|it| SourceColumn::new(Column { name: it.name.clone(), ty: it.ty.clone() }, false))
            .collect();
        let load = Arc::new(Load {
            loader: Loader::new(&source, format, files.len(), self.scans.clone()),
            files: Mutex::new(files.into_iter().rev().collect()),
            syntax,
            codec: at_most_one(&options, &["GZIP", "BZIP2", "ZSTD", "LZOP"])?,
            converter: Converter::new(self.clone(), claimed.name.to_string(), columns, &options)?,
            schema: Arc::new(Schema::new(fields)),
        });
        let streams = (0..streams).map(|_| Arc::new(LoadStream(load.clone())) as _).collect();
        let provider = Arc::new(StreamingTable::try_new(load.schema.clone(), streams)?);
        let rows = NewRows::new(own_query(&format!("SELECT * FROM \"{GIVEN_ROWS}\""))?, listed, true, &claimed.table)?;
        let count = self.given(Source::Table { columns: given, provider }).append(&mut claimed, &rows, &[]).await?;

        load.converter.warn_of_skipped_records();
        if options.has("NOLOAD") {
            self.note(format!("{count} record(s) are valid, and none was loaded."));
            return Ok(0);
        }
        self.note(format!("Load into table '{}' completed, {count} record(s) loaded successfully.", claimed.name.name));
        self.merge_small_files(&mut claimed).await?;
        self.put_table(claimed);
        Ok(count)
    }

    /// With the format's name.
    async fn syntax(&self, options: &Options, columns: &[LocalColumn]) -> Result<(Syntax, &'static str)> {
        let format = at_most_one(options, &["CSV", "JSON", "AVRO", "PARQUET", "ORC"])?;
        let Some(format @ ("JSON" | "AVRO" | "PARQUET" | "ORC")) = format else {
            return Ok((
                Syntax::Delimited(Delimited::new(options, columns)?),
                if format.is_some() { "csv" } else { "text" },
            ));
        };
        refuse_options(options, &TEXT_OPTIONS, format)?;
        let mapping = options.value(format).unwrap_or("auto");
        Ok(match format {
            "JSON" => (Syntax::Json(JsonFields::new(mapping, columns, self).await?), "json"),
            "AVRO" if mapping.to_lowercase().starts_with("auto") => (Syntax::Typed(StoredAs::Avro), "avro"),
            "AVRO" => bail!(NotSupported, "COPY from Avro matches columns by name, and takes no JSONPaths file"),
            "ORC" => (Syntax::Typed(StoredAs::Orc), "orc"),
            _ => (Syntax::Typed(StoredAs::Parquet), "parquet"),
        })
    }

    async fn files_to_copy(&self, source: &Location, is_manifest: bool) -> Result<Vec<StoredFile>> {
        if is_manifest {
            return read_manifest(source, self.scans.store()).await;
        }
        let mut files = self.scans.store().list_prefix(source).await?;
        if files.is_empty() {
            bail!(HiveFileNotFound, "No file's name starts with {source}");
        }
        files.retain(|file| file.size > 0);
        Ok(files)
    }
}

impl Load {
    async fn rows_of(self: Arc<Self>, file: StoredFile) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (framing, header_lines) = match &self.syntax {
            Syntax::Delimited(syntax) => (syntax.framing(), syntax.header_lines),
            Syntax::Json(_) => (owlake_formats::RecordFraming::JsonValues, 0),
            Syntax::Typed(format) => return self.clone().typed_rows_of(file, *format).await,
        };
        let records = self.loader.records(&file, framing, header_lines, self.codec).await?;
        let convert = move |records: Result<_>| {
            let (records, mut texts) = (records?, self.converter.texts());
            for (record, line) in owlake_formats::TextRecords::iter(&records) {
                match &self.syntax {
                    Syntax::Delimited(syntax) => syntax.read(record, line, &mut texts),
                    Syntax::Json(fields) => fields.read(record, line, &mut texts),
                    Syntax::Typed(_) => {}
                }
            }
            self.converter.convert(texts.finish(), &file.location, &self.schema)
        };
        Ok(records.map(convert).boxed())
    }

    /// Avro's columns match by name, and the others' by position.
    async fn typed_rows_of(
        self: Arc<Self>,
        file: StoredFile,
        format: StoredAs,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (found, batches) = self.loader.rows(&file, format).await?;
        let wanted = &self.converter.columns;
        let sources = match format {
            StoredAs::Avro => {
                wanted.iter().map(|column| found.iter().position(|it| it.name == column.name)).collect_vec()
            }
            _ if found.len() == wanted.len() => (0..found.len()).map(Some).collect(),
            _ => bail!(LoadError, "{} has {} columns, and COPY loads {}", file.location, found.len(), wanted.len()),
        };
        let mut rows_before = 0;
        let convert = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            let values =
                sources.iter().map(|source| source.map(|index| (batch.column(index).clone(), found[index].ty.clone())));
            let places = (rows_before + 1..).take(batch.num_rows()).map(|row| (row, &[][..])).collect();
            rows_before += batch.num_rows() as u64;
            self.converter.convert(
                Given { values: values.collect(), places, ..Given::default() },
                &file.location,
                &self.schema,
            )
        };
        Ok(batches.map(convert).boxed())
    }
}

impl PartitionStream for LoadStream {
    fn schema(&self) -> &SchemaRef {
        &self.0.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (queue, load) = (self.0.clone(), self.0.clone());
        let files = stream::iter(std::iter::from_fn(move || queue.files.lock().pop()));
        let batches = files.then(move |file| load.clone().rows_of(file)).try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(self.0.schema.clone(), batches.err_into()))
    }
}

impl std::fmt::Debug for LoadStream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("COPY")
    }
}

/// Which of these options was given.
pub(super) fn at_most_one(options: &Options, names: &[&str]) -> Result<Option<&'static str>> {
    let mut given = options.0.iter().filter(|option| names.contains(&option.name));
    match (given.next(), given.next()) {
        (Some(first), Some(second)) => {
            Err(error!(InvalidArguments, "{} cannot be used with {}", second.name, first.name).at(second.position))
        }
        (first, _) => Ok(first.map(|option| option.name)),
    }
}

pub(super) fn refuse_options(options: &Options, names: &[&str], format: &str) -> Result<()> {
    match names.iter().find_map(|name| options.find(name)) {
        Some(option) => {
            Err(error!(InvalidArguments, "{} cannot be used with {format}", option.name).at(option.position))
        }
        None => Ok(()),
    }
}

pub(super) fn delimiter(options: &Options) -> Result<u8> {
    character(options, "DELIMITER", if options.has("CSV") { b',' } else { b'|' })
}

fn character(options: &Options, name: &str, default: u8) -> Result<u8> {
    let Some(option) = options.find(name) else { return Ok(default) };
    match option.value.as_deref().unwrap_or_default().as_bytes() {
        br"\t" => Ok(b'\t'),
        [byte] if !b"\r\n".contains(byte) => Ok(*byte),
        _ => Err(error!(InvalidArguments, "{name} must be one ASCII character, and no line break").at(option.position)),
    }
}

fn count(options: &Options, name: &str, most: u64) -> Result<u64> {
    let Some(option) = options.find(name) else { return Ok(0) };
    let count = option.value.as_ref().and_then(|text| text.parse().ok()).filter(|count| *count <= most);
    count.ok_or_else(|| error!(InvalidArguments, "{name} must be a whole number up to {most}").at(option.position))
}
