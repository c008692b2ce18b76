//! A file's records from first to last, for a reader that parses them itself.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use owlake_base::{Error, Result};

use super::framing::Framing;
use super::records::{Layout, Next, Records};
use crate::compression::{Codec, Decompressor};
use crate::reader::ScanFile;

const BATCH_RECORDS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Debug, Clone, Copy)]
pub enum RecordFraming {
    Lines,
    /// A backslash keeps a line from ending.
    EscapedLines,
    /// So do quotes.
    QuotedLines {
        separator: u8,
        quote: u8,
    },
    JsonValues,
}

#[derive(Default)]
pub struct TextRecords {
    text: Vec<u8>,
    /// Where each ends in the text, and the line that it starts on.
    ends: Vec<(usize, u64)>,
}

impl TextRecords {
    /// Each with its line.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.ends.iter().scan(0, |start, &(end, line)| Some((&self.text[std::mem::replace(start, end)..end], line)))
    }
}

/// Without a `codec`, the file's name decides.
pub(crate) async fn read_records(
    file: Arc<ScanFile>,
    framing: RecordFraming,
    header_lines: usize,
    codec: Option<Codec>,
) -> Result<BoxStream<'static, Result<TextRecords>>> {
    let framing = match framing {
        RecordFraming::Lines => Framing::Lines,
        RecordFraming::EscapedLines => Framing::EscapedLines,
        RecordFraming::QuotedLines { separator, quote } => Framing::QuotedLines([separator, quote, quote]),
        RecordFraming::JsonValues => Framing::JsonValues,
    };
    let insists_on_codec = codec.is_some();
    let layout = Layout { framing, header_lines, footer_lines: 0, header: None, codec, insists_on_codec };
    let records = Records::new(Decompressor::new(layout.codec_of(&file)), &layout, true);
    let chunks = file.stream(0..file.stored.size).await?;
    let batches = stream::try_unfold((records, chunks, file), async |(mut records, mut chunks, file)| {
        let mut batch = TextRecords::default();
        while batch.ends.len() < BATCH_RECORDS && batch.text.len() < BATCH_BYTES {
            match records.next() {
                Ok(Next::Record { text, line }) => {
                    batch.text.extend(text);
                    batch.ends.push((batch.text.len(), line));
                }
                Ok(Next::NeedsInput) => records.supply(chunks.try_next().await?),
                Ok(Next::End) => break,
                Err(cause) => {
                    return Err(Error { message: format!("line {}: {}", records.line(), cause.message), ..cause });
                }
            }
        }
        file.source.counters.rows_scanned.add(batch.ends.len() as u64);
        Ok((!batch.ends.is_empty()).then_some((batch, (records, chunks, file))))
    });
    Ok(batches.boxed())
}
