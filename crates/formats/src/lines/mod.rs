//! Reads files of lines, compressed or not, in bounded memory. Large plain and bzip2 files are read by many threads.

mod framing;
mod header;
mod json_framing;
mod records;
mod split;
#[cfg(test)]
mod tests;
mod whole_file;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures::FutureExt;
use owlake_base::{Dialect, Result};
use owlake_catalog::{StorageDescriptor, StoredAs};

use framing::Framing;
use header::Header;
pub(crate) use header::quoted_records;
use json_framing::JsonElements;
use records::Layout;
use split::LineSplit;
pub(crate) use whole_file::read_records;
pub use whole_file::{RecordFraming, TextRecords};

use crate::compression::Codec;
use crate::losses::LineNumbering;
use crate::reader::{FileReader, ReadRequest, ScanFile, Split};
use crate::rows::{CsvSyntax, Options, RowFormat, Serde};

pub(crate) const CLOUDTRAIL_INPUT_FORMAT: &str = "com.amazon.emr.cloudtrail.CloudTrailInputFormat";
const LZO_INPUT_FORMAT: &str = "com.hadoop.mapred.DeprecatedLzoTextInputFormat";
const SPLIT_BYTES: u64 = 8 << 20;

pub(crate) struct LineReader {
    layout: Layout,
    format: Arc<RowFormat>,
}

/// The SerDe of a table whose files are lines.
pub(crate) fn serde_of(storage: &StorageDescriptor) -> Option<Serde> {
    let serde = Serde::of_class(&storage.serde)?;
    let is_lines = match storage.input_format.as_str() {
        CLOUDTRAIL_INPUT_FORMAT => matches!(serde, Serde::OpenXJson | Serde::HiveJson),
        other => other == LZO_INPUT_FORMAT || other == StoredAs::TextFile.descriptor().input_format,
    };
    is_lines.then_some(serde)
}

impl LineReader {
    pub fn new(serde: Serde, storage: &StorageDescriptor, request: &Arc<ReadRequest>) -> Result<Self> {
        Ok(Self {
            layout: layout(serde, Options { storage, request })?,
            format: Arc::new(RowFormat::new(storage, request)?),
        })
    }

    fn splits(&self, file: Arc<ScanFile>, split_bytes: u64) -> Vec<Split> {
        let Layout { framing, header_lines, footer_lines, .. } = &self.layout;
        // Only the first line is sure to start in the first split.
        let is_divisible = matches!(self.layout.codec_of(&file), None | Some(Codec::Bzip2))
            && framing.can_start_midway()
            && *header_lines <= 1
            && *footer_lines == 0;
        let size = file.stored.size.max(1);
        let split_bytes = if is_divisible { split_bytes } else { size };
        let lines_per_split: Arc<[_]> = (0..size.div_ceil(split_bytes)).map(|_| OnceLock::new()).collect();
        let split = |split| {
            let numbering = LineNumbering { lines_per_split: lines_per_split.clone(), split };
            let (file, layout, format) = (file.clone(), self.layout.clone(), self.format.clone());
            let split = LineSplit { file, layout, format, split_bytes, numbering };
            Split { bytes: (split.range().end - split.range().start).min(2 * SPLIT_BYTES), load: split.load().boxed() }
        };
        (0..lines_per_split.len()).map(split).collect()
    }
}

#[async_trait]
impl FileReader for LineReader {
    async fn open(&self, file: Arc<ScanFile>) -> Result<Vec<Split>> {
        Ok(self.splits(file, SPLIT_BYTES))
    }
}

fn layout(serde: Serde, options: Options) -> Result<Layout> {
    let (header_lines, footer_lines) =
        (options.count("skip.header.line.count")?, options.count("skip.footer.line.count")?);
    let is_cloudtrail = options.storage.input_format == CLOUDTRAIL_INPUT_FORMAT;
    let framing = match serde {
        Serde::OpenXJson | Serde::HiveJson if is_cloudtrail || options.is_set("strip.outer.array") => {
            Framing::JsonElements(JsonElements::new(is_cloudtrail))
        }
        Serde::OpenXJson | Serde::HiveJson if header_lines == 0 && footer_lines == 0 => Framing::JsonLines,
        Serde::Csv if options.is_set("wholeFile") => {
            let invalid = || options.invalid("wholeFile", "needs the separator, quote and escape to be ASCII");
            Framing::QuotedLines(CsvSyntax::new(options)?.special_bytes().ok_or_else(invalid)?)
        }
        _ => Framing::Lines,
    };
    let named = options.get("compression_type").map(str::to_lowercase);
    let insists_on_codec = named.is_some() && options.request.table.dialect == Dialect::Redshift;
    let codec = named.filter(|name| name != "none").map(|name| name.parse()).transpose();
    let codec = codec.map_err(|_| options.invalid("compression_type", "must be gzip, bzip2, snappy, zstd or none"))?;
    Ok(Layout { framing, header_lines, footer_lines, header: Header::of(options)?, codec, insists_on_codec })
}
