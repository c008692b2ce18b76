//! Cuts a split's text into records, holding little more than one of them at a time.
//!
//! As in Hadoop, every split but the first skips through its first line end, and every split reads on until it has
//! finished the line that starts at or before its own end. So each line is read once, wherever the splits fall.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use owlake_base::{Result, bail};

use super::framing::{self, Framing};
use super::header::Header;
use crate::compression::{Codec, Decompressor};
use crate::reader::ScanFile;

/// Athena's own limit is 200 MB.
const MAX_RECORD_BYTES: usize = 200 << 20;
/// Small enough to stay in the processor's cache between decompressing and decoding.
const BUFFER_BYTES: usize = 128 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How a table's files are laid out.
#[derive(Debug, Clone)]
pub(super) struct Layout {
    pub framing: Framing,
    pub header_lines: usize,
    pub footer_lines: usize,
    /// What the last of the header's lines must say.
    pub header: Option<Header>,
    /// For files whose names don't give one.
    pub codec: Option<Codec>,
    /// Whether names are ignored, even if there is no codec.
    pub insists_on_codec: bool,
}

impl Layout {
    pub fn codec_of(&self, file: &ScanFile) -> Option<Codec> {
        Codec::of_file(file.stored.location.as_str()).filter(|_| !self.insists_on_codec).or(self.codec)
    }
}

pub(super) struct Records {
    text: Text,
    layout: Layout,
    stage: Stage,
    /// Where the next frame starts in the split's text.
    position: u64,
    /// Within the split, counting from 1.
    line: u64,
    is_within_line: bool,
    /// Records and their lines, held back until enough have followed to show that they are not the footer.
    held: VecDeque<(Range<u64>, u64)>,
}

pub(super) enum Next<'a> {
    Record {
        text: &'a [u8],
        line: u64,
    },
    /// Call [`Records::supply`].
    NeedsInput,
    End,
}

#[derive(PartialEq)]
enum Stage {
    StartOfFile,
    InForeignLine,
    Reading,
}

/// A moving window on the decompressed text.
struct Text {
    decompressor: Decompressor,
    buffer: Vec<u8>,
    /// Where the buffer starts in the split's text.
    offset: u64,
    filled: usize,
    /// Framing tries again only once the text reaches here.
    wanted_end: u64,
    has_all_input: bool,
    is_complete: bool,
}

impl Records {
    pub fn new(decompressor: Decompressor, layout: &Layout, is_first_split: bool) -> Self {
        let text = Text {
            decompressor,
            buffer: vec![0; BUFFER_BYTES],
            offset: 0,
            filled: 0,
            wanted_end: BYTE_ORDER_MARK.len() as u64,
            has_all_input: false,
            is_complete: false,
        };
        let (stage, header_lines) =
            if is_first_split { (Stage::StartOfFile, layout.header_lines) } else { (Stage::InForeignLine, 0) };
        let layout = Layout { header_lines, ..layout.clone() };
        Self { text, layout, stage, position: 0, line: 1, is_within_line: false, held: VecDeque::new() }
    }

    /// The file's next bytes, or `None` at its end.
    pub fn supply(&mut self, input: Option<Bytes>) {
        self.text.has_all_input = input.is_none();
        self.text.decompressor.supply(input.unwrap_or_default());
    }

    /// The line that has been reached, and so one more than the number of lines that have ended.
    pub fn line(&self) -> u64 {
        self.line
    }

    #[inline]
    pub fn next(&mut self) -> Result<Next<'_>> {
        loop {
            if !self.is_within_line && self.text.decompressor.split_length().is_some_and(|end| self.position > end) {
                return Ok(Next::End);
            }
            if self.text.wants_more() {
                if !self.text.fill(self.held.front().map_or(self.position, |(record, _)| record.start))? {
                    return Ok(Next::NeedsInput);
                }
                continue;
            }
            if self.stage != Stage::Reading {
                self.skip_to_first_record();
                continue;
            }
            let (start, line, text) = (self.position, self.line, self.text.slice(self.position..self.text.end()));
            let Some(frame) = self.layout.framing.next(text, self.text.is_complete)? else {
                if self.text.is_complete {
                    return Ok(Next::End);
                }
                // Asking for twice as much keeps the time spent on a long record linear.
                self.text.wanted_end = self.text.end() + text.len().max(1) as u64;
                continue;
            };
            if let (1, Some(header), Some(record)) = (self.layout.header_lines, &self.layout.header, &frame.record) {
                header.check(&text[record.clone()])?;
            }
            self.position += frame.length as u64;
            self.line += frame.line_ends;
            self.is_within_line = frame.line_ends == 0;
            let record = frame.record.map(|record| (start + record.start as u64..start + record.end as u64, line));
            if let Some((record, line)) = record.and_then(|record| self.between_header_and_footer(record)) {
                return Ok(Next::Record { text: self.text.slice(record), line });
            }
        }
    }

    fn skip_to_first_record(&mut self) {
        let text = self.text.slice(self.position..self.text.end());
        let length = match (&self.stage, framing::line(text, 0, self.text.is_complete)) {
            (Stage::StartOfFile, _) if text.starts_with(BYTE_ORDER_MARK) => BYTE_ORDER_MARK.len(),
            (Stage::InForeignLine, Some(line)) => line.length,
            (Stage::InForeignLine, None) if !self.text.is_complete => {
                // The last byte may be a CR, whose LF has yet to arrive.
                self.position += text.len().saturating_sub(1) as u64;
                self.text.wanted_end = self.text.end() + 1;
                return;
            }
            _ => 0,
        };
        self.position += length as u64;
        self.stage = Stage::Reading;
    }

    #[inline]
    fn between_header_and_footer(&mut self, record: (Range<u64>, u64)) -> Option<(Range<u64>, u64)> {
        if self.layout.header_lines > 0 {
            self.layout.header_lines -= 1;
            return None;
        }
        if self.layout.footer_lines == 0 {
            return Some(record);
        }
        self.held.push_back(record);
        if self.held.len() > self.layout.footer_lines { self.held.pop_front() } else { None }
    }
}

impl Text {
    #[inline]
    fn end(&self) -> u64 {
        self.offset + self.filled as u64
    }

    #[inline]
    fn slice(&self, range: Range<u64>) -> &[u8] {
        &self.buffer[(range.start - self.offset) as usize..(range.end - self.offset) as usize]
    }

    #[inline]
    fn wants_more(&self) -> bool {
        self.end() < self.wanted_end && !self.is_complete
    }

    /// Reads on, keeping the text from `keep`. It gives false if it needs input.
    fn fill(&mut self, keep: u64) -> Result<bool> {
        if self.filled == self.buffer.len() {
            self.make_room((keep - self.offset) as usize)?;
        }
        let length = self.decompressor.read(&mut self.buffer[self.filled..])?;
        self.filled += length;
        if self.filled >= MAX_RECORD_BYTES {
            self.wanted_end = self.end();
        }
        if length == 0 && self.has_all_input {
            self.decompressor.finish()?;
            self.is_complete = true;
        }
        Ok(length > 0 || self.is_complete)
    }

    fn make_room(&mut self, unwanted: usize) -> Result<()> {
        self.buffer.copy_within(unwanted.., 0);
        self.offset += unwanted as u64;
        self.filled -= unwanted;
        if self.filled >= MAX_RECORD_BYTES {
            bail!(HiveBadData, "the line is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20);
        }
        if self.filled > self.buffer.len() / 2 {
            let length = (self.buffer.len() * 2).min(MAX_RECORD_BYTES);
            self.buffer.reserve_exact(length - self.buffer.len());
            self.buffer.resize(length, 0);
        }
        Ok(())
    }
}
