//! Cuts COPY's delimited text and CSV into fields.

use std::borrow::Cow;

use owlake_base::Result;
use owlake_catalog::LocalColumn;
use owlake_formats::RecordFraming;
use owlake_syntax::redshift::Options;

use super::convert::{Fault, Texts};
use super::{character, count, delimiter, refuse_options};

const DELIMITER_NOT_FOUND: u32 = 1214;
const EXTRA_COLUMNS: u32 = 1202;

pub(super) struct Delimited {
    delimiter: u8,
    /// Present for CSV.
    quote: Option<u8>,
    removes_quotes: bool,
    escapes: bool,
    null: Vec<u8>,
    fills_record: bool,
    ignores_blank_lines: bool,
    column_count: usize,
    pub header_lines: usize,
}

/// A field's value, and the text after its delimiter if it has one.
type Split<'a> = (Option<Cow<'a, [u8]>>, Option<&'a [u8]>);

impl Delimited {
    pub fn new(options: &Options, columns: &[LocalColumn]) -> Result<Self> {
        match options.has("CSV") {
            true => refuse_options(options, &["ESCAPE", "REMOVEQUOTES"], "CSV")?,
            false => refuse_options(options, &["QUOTE"], "text that is not CSV")?,
        }
        Ok(Self {
            delimiter: delimiter(options)?,
            quote: options.has("CSV").then(|| character(options, "QUOTE", b'"')).transpose()?,
            removes_quotes: options.has("REMOVEQUOTES"),
            escapes: options.has("ESCAPE"),
            null: options.value("NULL").unwrap_or(r"\N").into(),
            fills_record: options.has("FILLRECORD"),
            ignores_blank_lines: options.has("IGNOREBLANKLINES"),
            column_count: columns.len(),
            header_lines: count(options, "IGNOREHEADER", u32::MAX.into())? as usize,
        })
    }

    pub fn framing(&self) -> RecordFraming {
        match self.quote {
            Some(quote) => RecordFraming::QuotedLines { separator: self.delimiter, quote },
            None if self.escapes => RecordFraming::EscapedLines,
            None => RecordFraming::Lines,
        }
    }

    pub fn read<'a>(&self, record: &'a [u8], line: u64, texts: &mut Texts<'a>) {
        if record.is_empty() && self.ignores_blank_lines {
            return;
        }
        texts.begin_row(record, line);
        let mut rest = Some(record);
        for column in 0..self.column_count {
            let problem = match rest.map(|text| self.split(text)) {
                Some(Some((value, after))) => {
                    texts.push(column, value.as_deref());
                    rest = after;
                    continue;
                }
                None if self.fills_record => return texts.end_row(),
                Some(None) => "a quote does not close just before a delimiter".to_owned(),
                None if record.is_empty() => "the line is empty, and only IGNOREBLANKLINES skips such lines".to_owned(),
                None => {
                    format!("the line ends before this column, with {:?} as the delimiter", char::from(self.delimiter))
                }
            };
            return texts.refuse_row(Fault::new(Some(column), DELIMITER_NOT_FOUND, problem, b""));
        }
        // A delimiter may end the last field too.
        match rest.filter(|rest| !rest.is_empty()) {
            Some(extra) => texts.refuse_row(Fault::new(
                None,
                EXTRA_COLUMNS,
                "the line has more fields than columns".to_owned(),
                extra,
            )),
            None => texts.end_row(),
        }
    }

    /// `None` if the quotes are wrong.
    fn split<'a>(&self, text: &'a [u8]) -> Option<Split<'a>> {
        let opening = text
            .first()
            .copied()
            .filter(|first| self.quote == Some(*first) || (self.removes_quotes && b"\"'".contains(first)));
        if opening.is_none() && !self.escapes {
            let end = text.iter().position(|byte| *byte == self.delimiter).unwrap_or(text.len());
            return Some(((text[..end] != self.null).then(|| text[..end].into()), text.get(end + 1..)));
        }
        let (mut value, mut position, mut quote) = (Vec::new(), usize::from(opening.is_some()), opening);
        loop {
            match (&text[position..], quote) {
                ([b'\\', escaped, ..], _) if self.escapes => {
                    (value, position) = (pushed(value, *escaped), position + 2)
                }
                ([first, second, ..], Some(open)) if *first == open && self.quote == Some(*second) => {
                    (value, position) = (pushed(value, open), position + 2);
                }
                ([last], Some(open)) if *last == open => (quote, position) = (None, position + 1),
                ([first, next, ..], Some(open)) if *first == open && *next == self.delimiter => {
                    (quote, position) = (None, position + 1)
                }
                ([first, ..], Some(open)) if *first == open && self.quote.is_some() => return None,
                ([], Some(_)) => return None,
                ([], None) => break,
                ([first, ..], None) if *first == self.delimiter => break,
                ([first, ..], _) => (value, position) = (pushed(value, *first), position + 1),
            }
        }
        // In CSV, quotes keep a value from being NULL. UNLOAD's ADDQUOTES puts them around NULL too.
        let quotes = usize::from(opening.is_some());
        let is_null = self.quote.is_none() && text[quotes..position - quotes] == self.null;
        Some(((!is_null).then(|| value.into()), text.get(position + 1..)))
    }
}

fn pushed(mut bytes: Vec<u8>, byte: u8) -> Vec<u8> {
    bytes.push(byte);
    bytes
}
