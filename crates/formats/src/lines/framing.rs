//! Finds where each record ends.

use std::ops::Range;

use owlake_base::{Result, bail};

use super::json_framing::{self, JsonElements};

#[derive(Debug, Clone)]
pub(super) enum Framing {
    Lines,
    /// Lines, but a long one is cut between its objects, so that a Firehose file need not fit in memory.
    JsonLines,
    /// Lines that go on while a quote is open. It holds the separator, quote and escape.
    QuotedLines([u8; 3]),
    JsonElements(JsonElements),
    /// Lines that end at LF, unless a backslash comes before it.
    EscapedLines,
    /// Objects or arrays, one after another, each on as many lines as it likes.
    JsonValues,
}

/// The start of a text.
pub(super) struct Frame {
    pub length: usize,
    /// `None` for text between records.
    pub record: Option<Range<usize>>,
    pub line_ends: u64,
}

impl Framing {
    /// `None` asks for more text, or if this is the last, says that nothing is left.
    #[inline]
    pub fn next(&mut self, text: &[u8], is_last: bool) -> Result<Option<Frame>> {
        Ok(match self {
            Self::Lines => line(text, 0, is_last),
            Self::JsonLines => line(text, 0, is_last).or_else(|| json_framing::leading_objects(text)),
            Self::QuotedLines(special_bytes) => quoted_line(text, *special_bytes, is_last)?,
            Self::JsonElements(elements) => elements.next(text, is_last)?,
            Self::EscapedLines => escaped_line(text, is_last),
            Self::JsonValues => json_value(text, is_last),
        })
    }

    /// Whether a record starts after every line end, wherever in the file that is.
    pub fn can_start_midway(&self) -> bool {
        matches!(self, Self::Lines | Self::JsonLines)
    }
}

/// Up to the first LF, CRLF or CR at or after `from`.
#[inline]
pub(super) fn line(text: &[u8], from: usize, is_last: bool) -> Option<Frame> {
    let end = memchr::memchr2(b'\n', b'\r', &text[from..]).map_or(text.len(), |length| from + length);
    let ending_length = match text[end..] {
        [] | [b'\r'] if !is_last || text.is_empty() => return None,
        [] => 0,
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    };
    Some(Frame { length: end + ending_length, record: Some(0..end), line_ends: 1 })
}

fn escaped_line(text: &[u8], is_last: bool) -> Option<Frame> {
    let mut position = 0;
    while let Some(length) = memchr::memchr3(b'\\', b'\n', b'\r', &text[position..])
        && text[position + length] == b'\\'
    {
        position = text.len().min(position + length + 2);
    }
    let inner_line_ends = memchr::memchr_iter(b'\n', &text[..position]).count() as u64;
    line(text, position, is_last).map(|frame| Frame { line_ends: 1 + inner_line_ends, ..frame })
}

/// Text that is no JSON is a record up to its line's end, for the reader to refuse.
fn json_value(text: &[u8], is_last: bool) -> Option<Frame> {
    let frame = |length: usize, is_record: bool| {
        let line_ends = memchr::memchr_iter(b'\n', &text[..length]).count() as u64;
        Some(Frame { length, record: is_record.then_some(0..length), line_ends })
    };
    if let blanks @ 1.. = text.len() - text.trim_ascii_start().len() {
        return frame(blanks, false);
    }
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<serde::de::IgnoredAny>();
    match values.next()? {
        Ok(_) => frame(values.byte_offset(), true),
        Err(cause) if cause.is_eof() && !is_last => None,
        Err(_) => line(text, 0, is_last),
    }
}

fn quoted_line(text: &[u8], [separator, quote, escape]: [u8; 3], is_last: bool) -> Result<Option<Frame>> {
    let mut position = 0;
    while let Some(length) = memchr::memchr3(quote, b'\n', b'\r', &text[position..])
        && text[position + length] == quote
    {
        position += length + 1;
        if position > 1 && text[position - 2] != separator {
            continue;
        }
        match quoted_length(&text[position..], quote, escape) {
            Some(length) => position += length,
            None if is_last => bail!(HiveCursorError, "a quote opens here and never closes"),
            None => return Ok(None),
        }
    }
    let inner_line_ends = memchr::memchr_iter(b'\n', &text[..position]).count() as u64;
    Ok(line(text, position, is_last).map(|frame| Frame { line_ends: 1 + inner_line_ends, ..frame }))
}

/// Up to and with the closing quote.
fn quoted_length(text: &[u8], quote: u8, escape: u8) -> Option<usize> {
    let mut position = 0;
    loop {
        position += memchr::memchr2(quote, escape, text.get(position..)?)?;
        if text[position] == quote && text.get(position + 1) != Some(&quote) {
            return Some(position + 1);
        }
        position += 2;
    }
}
