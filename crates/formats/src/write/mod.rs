//! Encodes rows as a table's files. Where the files go is the caller's business.

mod avro;
mod buckets;
mod codec;
mod json_rows;
mod lines;
mod named;
mod orc;
mod parquet;
mod unload;

use std::io;
use std::sync::Arc;

use arrow::array::RecordBatch;
use owlake_base::{Column, Error, Result, bail, error};
use owlake_catalog::{HiveColumn, Table};
use parking_lot::Mutex;

pub use self::buckets::bucket_of;
use self::codec::Compression;
pub use self::json_rows::JsonRows;
use self::lines::LineFormat;
pub use self::unload::UnloadText;
use crate::containers::Container;
use crate::reader::Format;

/// How one table's files are written. Making one checks all that can be checked without rows.
pub struct WriteFormat {
    columns: Arc<[Column]>,
    kind: Kind,
    compression: Compression,
    /// About how much a file may hold in memory before it writes a block.
    block_bytes: usize,
    block_rows: Option<usize>,
}

enum Kind {
    Parquet,
    Orc,
    Avro,
    Lines(Arc<LineFormat>),
    Unloaded(Arc<UnloadText>),
}

/// Encodes one file. Each call gives the bytes that have become ready.
pub struct FileEncoder {
    encoder: Box<dyn Encoder>,
    spool: Spool,
}

trait Encoder: Send {
    fn write(&mut self, rows: &RecordBatch) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Default)]
struct Spool(Arc<Mutex<Vec<u8>>>);

impl WriteFormat {
    pub fn new(table: &Arc<Table>, block_bytes: usize) -> Result<Self> {
        let column = |column: &HiveColumn| Ok(Column { name: column.name.clone(), ty: table.type_of(column)? });
        let columns: Arc<[Column]> = table.storage.columns.iter().map(column).collect::<Result<_>>()?;
        let kind = match Format::of(&table.storage)? {
            Format::Parquet => Kind::Parquet,
            Format::Container(Container::Orc) => Kind::Orc,
            Format::Container(Container::Avro) => avro::check(&columns).map(|()| Kind::Avro)?,
            Format::Lines(serde) => Kind::Lines(Arc::new(LineFormat::new(serde, table, &columns)?)),
            Format::Container(other) => bail!(NotSupported, "Files in {other} can be read, but not written"),
        };
        let format = Self { compression: Compression::of(table, &kind)?, columns, kind, block_bytes, block_rows: None };
        format.open()?;
        Ok(format)
    }

    /// Parquet with Snappy, for columns that no Hive table declares.
    pub fn parquet(columns: Vec<Column>, block_bytes: usize, block_rows: Option<usize>) -> Self {
        Self { columns: columns.into(), kind: Kind::Parquet, compression: Compression::Snappy, block_bytes, block_rows }
    }

    /// The text that Redshift's UNLOAD writes. `codec` is the option's name.
    pub fn unloaded(columns: Vec<Column>, text: UnloadText, codec: Option<&str>) -> Self {
        let compression = match codec.and_then(|name| name.parse().ok()) {
            Some(Compression::Zstd(_)) => Compression::Zstd(codec::DEFAULT_ZSTD_LEVEL),
            other => other.unwrap_or(Compression::None),
        };
        let kind = Kind::Unloaded(Arc::new(text));
        Self { columns: columns.into(), kind, compression, block_bytes: 0, block_rows: None }
    }

    /// With its dot. A text file's is what tells readers its codec.
    pub fn extension(&self) -> &'static str {
        match self.kind {
            Kind::Parquet => ".parquet",
            Kind::Orc => ".orc",
            Kind::Avro => ".avro",
            Kind::Lines(_) | Kind::Unloaded(_) => self.compression.extension(),
        }
    }

    pub fn open(&self) -> Result<FileEncoder> {
        let (spool, columns) = (Spool::default(), self.columns.clone());
        let encoder = match &self.kind {
            Kind::Parquet => parquet::encoder(spool.clone(), self)?,
            Kind::Unloaded(text) => unload::encoder(self.compression.stream(spool.clone())?, columns, text.clone())?,
            Kind::Orc => orc::encoder(spool.clone(), &columns, self.compression, self.block_bytes)?,
            Kind::Avro => avro::encoder(spool.clone(), columns, self.compression)?,
            Kind::Lines(format) => lines::encoder(self.compression.stream(spool.clone())?, columns, format.clone())?,
        };
        Ok(FileEncoder { encoder, spool })
    }

    /// About values that were written as Athena would, and that will not read back as they were.
    pub fn warning(&self) -> Option<String> {
        match &self.kind {
            Kind::Lines(format) => format.warning(),
            Kind::Unloaded(text) => text.warning(),
            _ => None,
        }
    }
}

impl FileEncoder {
    pub fn write(&mut self, rows: &RecordBatch) -> Result<Vec<u8>> {
        self.encoder.write(rows).map(|()| self.spool.take())
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.encoder.finish().map(|()| self.spool.take())
    }
}

impl Spool {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }
}

impl io::Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    error!(HiveWriterDataError, "Cannot encode the rows: {cause}")
}
