//! Which codec a table's files are written with, and compressing by it.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use itertools::Itertools;
use owlake_base::{Dialect, Result};
use owlake_catalog::Table;

use super::{Kind, Spool, unwritable};
use crate::properties::{invalid, property};

/// Hadoop's decoders have room for 256 KiB.
const HADOOP_BLOCK_BYTES: usize = 192 << 10;
const ZSTD_LEVELS: RangeInclusive<i32> = 1..=22;
pub(super) const DEFAULT_ZSTD_LEVEL: i32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive, serialize_all = "UPPERCASE")]
pub(super) enum Compression {
    #[strum(to_string = "NONE", serialize = "UNCOMPRESSED")]
    None,
    /// Each format has a name and a framing of its own for it.
    #[strum(to_string = "GZIP", serialize = "ZLIB", serialize = "DEFLATE")]
    Gzip,
    Snappy,
    Lz4,
    Zstd(i32),
    Bzip2,
}

/// Compresses a whole file.
pub(super) trait Stream: Write + Send {
    fn end(self: Box<Self>) -> io::Result<()>;
}

impl Compression {
    pub fn of(table: &Table, kind: &Kind) -> Result<Self> {
        use Compression::{Bzip2, Gzip, Lz4, None, Snappy, Zstd};
        let (own_property, known): (_, &[Self]) = match kind {
            Kind::Parquet => ("parquet.compression", &[Snappy, Gzip, Zstd(0), Lz4, None]),
            Kind::Orc => ("orc.compress", &[Gzip, Snappy, Zstd(0), Lz4, None]),
            Kind::Avro => ("avro.output.codec", &[Gzip, Snappy, Zstd(0), Bzip2, None]),
            Kind::Lines(_) | Kind::Unloaded(_) => ("write.compression", &[Gzip, Snappy, Zstd(0), Lz4, Bzip2, None]),
        };
        let set = [own_property, "write.compression"].into_iter().find_map(|name| Some((name, property(table, name)?)));
        let set = set.or_else(|| Some(("compression_type", property(table, "compression_type")?)));
        let is_spectrum_text = table.dialect == Dialect::Redshift && matches!(kind, Kind::Lines(_));
        let Some((name, text)) = set else { return Ok(if is_spectrum_text { None } else { known[0] }) };
        match text.parse().ok().filter(|chosen| known.contains(chosen)) {
            Some(Zstd(_)) => match property(table, "compression_level").map(str::parse) {
                Option::None => Ok(Zstd(DEFAULT_ZSTD_LEVEL)),
                Some(Ok(level)) if ZSTD_LEVELS.contains(&level) => Ok(Zstd(level)),
                Some(_) => invalid(table, "compression_level", "must be from 1 to 22"),
            },
            Some(chosen) => Ok(chosen),
            Option::None => {
                invalid(table, name, format!("is '{text}', and must be one of {}", known.iter().join(", ")))
            }
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Snappy => ".snappy",
            Self::Lz4 => ".lz4",
            Self::Zstd(_) => ".zst",
            Self::Bzip2 => ".bz2",
        }
    }

    pub fn stream(self, spool: Spool) -> Result<Box<dyn Stream>> {
        Ok(match self {
            Self::None => Box::new(spool),
            Self::Gzip => Box::new(flate2::write::GzEncoder::new(spool, flate2::Compression::default())),
            Self::Zstd(level) => Box::new(zstd::Encoder::new(spool, level).map_err(unwritable)?),
            Self::Bzip2 => Box::new(bzip2::write::BzEncoder::new(spool, bzip2::Compression::default())),
            Self::Snappy | Self::Lz4 => Box::new(HadoopBlocks { compression: self, spool }),
        })
    }

    /// One block, with no framing.
    pub fn block(self, plain: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Self::None | Self::Bzip2 => Err(io::ErrorKind::Unsupported.into()),
            Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(plain)?),
            Self::Lz4 => Ok(lz4_flex::compress(plain)),
            Self::Zstd(level) => zstd::bulk::compress(plain, level),
            Self::Gzip => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(plain)?;
                encoder.finish()
            }
        }
    }
}

struct HadoopBlocks {
    compression: Compression,
    spool: Spool,
}

impl Write for HadoopBlocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let plain = &bytes[..bytes.len().min(HADOOP_BLOCK_BYTES)];
        let packed = self.compression.block(plain)?;
        let lengths = [plain.len(), packed.len()].map(|length| (length as u32).to_be_bytes());
        self.spool.write_all(lengths.as_flattened())?;
        self.spool.write_all(&packed).map(|()| plain.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

macro_rules! stream {
    ($type:ty, $end:expr) => {
        impl Stream for $type {
            fn end(self: Box<Self>) -> io::Result<()> {
                $end(*self).map(drop)
            }
        }
    };
}

stream!(Spool, Ok);
stream!(HadoopBlocks, Ok);
stream!(flate2::write::GzEncoder<Spool>, Self::finish);
stream!(zstd::Encoder<'static, Spool>, Self::finish);
stream!(bzip2::write::BzEncoder<Spool>, Self::finish);
