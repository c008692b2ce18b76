//! Reads Avro's container files. Each file's own schema is matched with the table's, and large files are split.

mod decode;
mod plan;
mod schema;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::{Buf, Bytes};
use futures::{FutureExt, StreamExt, stream};
use owlake_base::{ErrorCode, Result, Type, bail, error};
use owlake_catalog::{StoredAs, Table};
use parking_lot::Mutex;

use decode::{for_each_item, long, sized};
use plan::Plan;
use schema::Schema;

use super::cursor::Cursor;
use super::input::{Chunks, Input, STREAMED_BYTES};
use super::values::Rows;
use super::{BatchSource, FileColumns, damage_as, damaged};
use crate::compression::{MAX_BLOCK_BYTES, UnframedCodec};
use crate::reader::{Batches, FileReader, ReadRequest, ScanFile, Split};
use crate::rows::Options;

const LITERAL_PROPERTY: &str = "avro.schema.literal";
const SPLIT_BYTES: u64 = 8 << 20;
/// The first read of a header, and what a split fetches beyond its end in the hope of finishing its last block.
const PROBE_BYTES: u64 = 128 << 10;
const MAX_HEADER_BYTES: usize = 64 << 20;
const MARKER_BYTES: usize = 16;

pub(super) struct AvroReader {
    request: Arc<ReadRequest>,
    literal: Option<Schema>,
    /// With the schema that it was made for. A table's files mostly share one.
    last_plan: Mutex<Option<(Vec<u8>, Arc<Plan>)>>,
}

struct Header {
    schema: Vec<u8>,
    codec: Option<UnframedCodec>,
    /// Ends the header and each block.
    marker: [u8; MARKER_BYTES],
}

/// Decodes the blocks that follow the markers that start in a range.
struct Blocks {
    input: Input,
    end: u64,
    header: Arc<Header>,
    plan: Arc<Plan>,
    rows: Rows,
    block: Bytes,
    rows_in_block: usize,
}

/// The columns that an Avro table's `avro.schema.literal` gives it. Any other table gets none.
pub fn avro_columns(table: &Table) -> Result<Vec<(String, Type)>> {
    let literal = table.storage.serde_parameters.get(LITERAL_PROPERTY).or(table.parameters.get(LITERAL_PROPERTY));
    let Some(literal) = literal.filter(|_| table.storage.serde == StoredAs::Avro.serde()) else {
        return Ok(Vec::new());
    };
    let schema = Schema::parse(literal.as_bytes());
    let schema = schema.map_err(|problem| error!(HiveInvalidMetadata, "Property '{LITERAL_PROPERTY}' {problem}"))?;
    let typed = |(name, ty): (String, Option<Type>)| match ty {
        Some(ty) => Ok((name, ty)),
        None => bail!(NotSupported, "Avro field '{name}' has no Hive type, so list the table's columns"),
    };
    schema.columns().into_iter().map(typed).collect()
}

/// From the start of a file, which must hold its whole header.
pub(crate) fn avro_file_columns(start: &[u8]) -> Result<FileColumns> {
    let header = Header::parse(&mut Cursor::new(start)).map_err(damage_as(ErrorCode::HiveCannotOpenSplit))?;
    Ok(written_schema(&header.schema)?.columns())
}

fn written_schema(text: &[u8]) -> Result<Schema> {
    Schema::parse(text).map_err(|problem| error!(HiveCannotOpenSplit, "its schema {problem}"))
}

impl AvroReader {
    pub fn new(options: Options, request: Arc<ReadRequest>) -> Result<Self> {
        let given = |name| options.get(name).filter(|value| *value != "none");
        let literal = given(LITERAL_PROPERTY).map(|text| Schema::parse(text.as_bytes()));
        let literal = literal.transpose().map_err(|problem| options.invalid(LITERAL_PROPERTY, problem))?;
        if literal.is_none() && given("avro.schema.url").is_some() {
            return Err(options.invalid("avro.schema.url", format!("is not supported; use '{LITERAL_PROPERTY}'")));
        }
        Ok(Self { request, literal, last_plan: Mutex::default() })
    }

    fn plan(&self, schema: &[u8]) -> Result<Arc<Plan>> {
        if let Some((_, plan)) = self.last_plan.lock().as_ref().filter(|(known, _)| known == schema) {
            return Ok(plan.clone());
        }
        let plan = Arc::new(Plan::new(written_schema(schema)?, self.literal.as_ref(), &self.request.columns)?);
        *self.last_plan.lock() = Some((schema.to_vec(), plan.clone()));
        Ok(plan)
    }

    fn warn_of_columns_outside_literal(&self, file: &ScanFile) {
        let Some(literal) = &self.literal else { return };
        for column in self.request.columns.iter().filter(|column| !literal.has_column(&column.name)) {
            let (name, table) = (&column.name, self.request.table.qualified_name());
            file.source.scans.warn(format!("Column '{name}' of {table} is NULL, since '{LITERAL_PROPERTY}' lacks it."));
        }
    }
}

#[async_trait]
impl FileReader for AvroReader {
    async fn open(&self, file: Arc<ScanFile>) -> Result<Vec<Split>> {
        let mut input = Input::new(header_chunks(file.clone()), 0);
        input.max_piece_bytes = MAX_HEADER_BYTES;
        let header = input.parse(|cursor, _| Header::parse(cursor)).await;
        let header = Arc::new(header.map_err(damage_as(ErrorCode::HiveCannotOpenSplit))?);
        let plan = self.plan(&header.schema)?;
        self.warn_of_columns_outside_literal(&file);
        let (first_marker, size) = (input.position - MARKER_BYTES as u64, file.stored.size);
        file.bill(first_marker).await?;
        let split = |start: u64| {
            let range = start..size.min(start + SPLIT_BYTES);
            let bytes = range.end - range.start;
            let load = Blocks::load(file.clone(), range, header.clone(), plan.clone(), self.request.clone());
            Split { bytes, load: load.boxed() }
        };
        Ok((first_marker..size).step_by(SPLIT_BYTES as usize).map(split).collect())
    }
}

/// The start of a file, read only as far as it is asked for.
fn header_chunks(file: Arc<ScanFile>) -> Chunks {
    let read = move |(start, length): (u64, u64)| {
        let file = file.clone();
        async move {
            let range = start..file.stored.size.min(start + length);
            if range.is_empty() {
                return Ok(None);
            }
            let bytes = file.read_metadata(vec![range.clone()]).await?.slice(range.clone())?;
            Ok(Some((bytes, (range.end, STREAMED_BYTES.min(length * 2)))))
        }
    };
    stream::try_unfold((0, PROBE_BYTES), read).boxed()
}

impl Header {
    fn parse(cursor: &mut Cursor) -> Result<Self> {
        if !cursor.accept(b"Obj\x01") {
            bail!(HiveCannotOpenSplit, "it does not start as Avro does");
        }
        let (mut schema, mut codec): (&[u8], &[u8]) = (b"", b"null");
        for_each_item(cursor, |cursor| {
            match (sized(cursor)?, sized(cursor)?) {
                (b"avro.schema", value) => schema = value,
                (b"avro.codec", value) => codec = value,
                _ => {}
            }
            Ok(())
        })?;
        let codec = match codec {
            b"null" => None,
            b"deflate" => Some(UnframedCodec::Deflate),
            b"snappy" => Some(UnframedCodec::Snappy),
            b"zstandard" => Some(UnframedCodec::Zstd),
            b"bzip2" => Some(UnframedCodec::Bzip2),
            b"xz" => Some(UnframedCodec::Xz),
            _ => bail!(HiveUnsupportedFormat, "its codec '{:.40}' is not supported", String::from_utf8_lossy(codec)),
        };
        Ok(Self { schema: schema.to_vec(), codec, marker: cursor.array()? })
    }

    fn decompress(&self, block: Bytes) -> Result<Bytes> {
        let Some(codec) = self.codec else { return Ok(block) };
        if codec != UnframedCodec::Snappy {
            return Ok(codec.decompress(&block, MAX_BLOCK_BYTES)?.into());
        }
        let (stored, checksum) = block.split_last_chunk().ok_or_else(|| damaged("a block has no checksum"))?;
        let plain = codec.decompress(stored, MAX_BLOCK_BYTES)?;
        if crc32fast::hash(&plain) != u32::from_be_bytes(*checksum) {
            return Err(damaged("a block fails its checksum"));
        }
        Ok(plain.into())
    }
}

impl Blocks {
    async fn load(
        file: Arc<ScanFile>,
        range: Range<u64>,
        header: Arc<Header>,
        plan: Arc<Plan>,
        request: Arc<ReadRequest>,
    ) -> Result<Batches> {
        let chunks = file.stream_onwards(range.clone(), PROBE_BYTES).await?;
        let mut input = Input::new(chunks, range.start);
        if !input.skip_past(&header.marker, range.end).await? {
            return Ok(stream::empty().boxed());
        }
        let rows = Rows::new(request);
        Ok(Self { input, end: range.end, header, plan, rows, block: Bytes::new(), rows_in_block: 0 }.into_batches())
    }

    /// Says whether the split had another block.
    async fn next_block(&mut self) -> Result<bool> {
        if !self.block.is_empty() {
            return Err(damaged("a block holds more than its rows"));
        }
        if self.input.position - MARKER_BYTES as u64 >= self.end {
            return Ok(false);
        }
        let marker = self.header.marker;
        let parsed = self.input.parse(move |cursor, buffer| {
            if cursor.is_at_end() {
                return Ok(None);
            }
            let (rows, stored) = (long(cursor)?, sized(cursor)?);
            if cursor.array()? != marker {
                return Err(damaged("a block does not end with the file's marker"));
            }
            Ok(Some((rows, buffer.slice_ref(stored))))
        });
        let Some((rows, stored)) = parsed.await? else { return Ok(false) };
        self.block = self.header.decompress(stored)?;
        let is_credible = |rows: &usize| *rows <= self.block.len() + decode::MAX_EMPTY_ITEMS;
        self.rows_in_block =
            usize::try_from(rows).ok().filter(is_credible).ok_or_else(|| damaged("a block claims too many rows"))?;
        Ok(true)
    }

    fn decode_rows(&mut self) -> Result<()> {
        let mut cursor = Cursor::new(&self.block);
        while self.rows_in_block > 0 && !self.rows.is_full() {
            let before = cursor.remaining();
            self.plan.decode_row(&mut cursor, &mut self.rows.columns)?;
            self.rows.end_row(before - cursor.remaining());
            self.rows_in_block -= 1;
        }
        let length = self.block.len() - cursor.remaining();
        self.block.advance(length);
        Ok(())
    }
}

#[async_trait]
impl BatchSource for Blocks {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while !self.rows.is_full() && (self.rows_in_block > 0 || self.next_block().await?) {
            self.decode_rows()?;
        }
        self.rows.finish()
    }
}
