use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, TimeUnit};
use owlake_base::{Column, Result, Type};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression as Codec, GzipLevel, ZstdLevel};
use parquet::file::properties::WriterProperties;

use super::{Compression, Encoder, Spool, WriteFormat, named, unwritable};

struct ParquetEncoder {
    writer: ArrowWriter<Spool>,
    columns: Arc<[Column]>,
    row_group_bytes: usize,
}

pub(super) fn encoder(spool: Spool, format: &WriteFormat) -> Result<Box<dyn Encoder>> {
    let (columns, row_group_bytes) = (format.columns.clone(), format.block_bytes);
    let codec = match format.compression {
        Compression::Gzip => Codec::GZIP(GzipLevel::default()),
        Compression::Snappy => Codec::SNAPPY,
        // Hadoop's framing, since Athena does not read the newer LZ4_RAW.
        Compression::Lz4 => Codec::LZ4,
        Compression::Zstd(level) => Codec::ZSTD(ZstdLevel::try_new(level).map_err(unwritable)?),
        Compression::None | Compression::Bzip2 => Codec::UNCOMPRESSED,
    };
    let mut properties = WriterProperties::builder().set_compression(codec);
    if format.block_rows.is_some() {
        properties = properties.set_max_row_group_row_count(format.block_rows);
    }
    // With Arrow's schema embedded, clients would get our string views and not plain strings.
    let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
    let schema = named::schema(&columns, scalar_form)?;
    let writer = ArrowWriter::try_new_with_options(spool, schema, options).map_err(unwritable)?;
    Ok(Box::new(ParquetEncoder { writer, columns, row_group_bytes }))
}

fn scalar_form(ty: &Type) -> DataType {
    if let Type::Timestamp(..=3) = ty { DataType::Timestamp(TimeUnit::Millisecond, None) } else { ty.arrow() }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.writer.write(&named::batch(rows.columns(), &self.columns, scalar_form)?).map_err(unwritable)?;
        if self.writer.memory_size() >= self.row_group_bytes {
            self.writer.flush().map_err(unwritable)?;
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.writer.close().map(drop).map_err(unwritable)
    }
}
