//! Quoted CSV, as OpenCSV reads it with all its quirks, or as RFC 4180 has it.

use std::borrow::Cow;
use std::ops::Range;

use owlake_base::Result;

use super::{Options, Rows};
use crate::losses::Loss;

#[derive(Debug, Clone, Copy)]
pub(crate) struct CsvSyntax {
    pub separator: char,
    pub quote: char,
    /// `None` asks for RFC 4180.
    pub escape: Option<char>,
}

#[derive(Clone)]
pub(super) struct QuotedCsv {
    syntax: CsvSyntax,
    /// The separator, quote and escape, if they are single bytes.
    special_bytes: Option<[u8; 3]>,
    column_count: usize,
    positions: Vec<usize>,
    wanted_fields: usize,
    /// Within the line, or else within `unquoted`.
    fields: Vec<Range<usize>>,
    unquoted: String,
}

impl CsvSyntax {
    pub fn new(options: Options) -> Result<Self> {
        let first = |name, default| options.get(name).and_then(|text| text.chars().next()).unwrap_or(default);
        let (separator, quote) = (first("separatorChar", ','), first("quoteChar", '"'));
        // Hive's default is the double quote, for which it leaves OpenCSV its own default.
        let escape = Some(first("escapeChar", '"')).map(|escape| if escape == '"' { '\\' } else { escape });
        let escape = escape.filter(|_| options.get("escapeChar") != Some(""));
        if separator == quote || Some(separator) == escape {
            return Err(options.invalid("separatorChar", "must differ from the quote and escape characters"));
        }
        if Some(quote) == escape && quote != '\0' {
            return Err(options.invalid("escapeChar", "must differ from the quote character"));
        }
        Ok(Self { separator, quote, escape })
    }

    /// The fields of one record, by RFC 4180.
    pub fn fields_of(self, record: &str) -> Vec<String> {
        let (positions, fields, unquoted) = Default::default();
        let mut csv = QuotedCsv {
            syntax: self,
            special_bytes: None,
            column_count: 0,
            positions,
            wanted_fields: 0,
            fields,
            unquoted,
        };
        csv.split_as_standard(record, usize::MAX);
        csv.fields.iter().map(|field| csv.unquoted[field.clone()].to_owned()).collect()
    }

    pub fn special_bytes(self) -> Option<[u8; 3]> {
        let special = [self.separator, self.quote, self.escape.unwrap_or(self.quote)];
        special.iter().all(char::is_ascii).then(|| special.map(|character| character as u8))
    }
}

impl QuotedCsv {
    pub fn new(options: Options) -> Result<Self> {
        options.require_scalar_columns()?;
        let (syntax, positions) = (CsvSyntax::new(options)?, options.positions());
        Ok(Self {
            syntax,
            special_bytes: syntax.special_bytes(),
            column_count: options.request.table.storage.columns.len(),
            wanted_fields: positions.iter().max().map_or(0, |last| last + 1),
            positions,
            fields: Vec::new(),
            unquoted: String::new(),
        })
    }

    pub fn decode(&mut self, line: &[u8], rows: &mut Rows) -> Result<()> {
        if self.syntax.escape.is_none()
            && line.iter().all(|byte| char::from(*byte) == self.syntax.separator || *byte == b' ')
        {
            return Ok(());
        }
        let counts_fields = rows.counts_fields();
        let losses = &mut rows.cells.losses;
        let wanted = if losses.tolerates_nothing() || counts_fields { usize::MAX } else { self.wanted_fields };
        self.fields.clear();
        let text = if line.is_empty() || self.split_simply(line, wanted).is_some() {
            line
        } else {
            self.fields.clear();
            self.unquoted.clear();
            let characters = String::from_utf8_lossy(line);
            let loss = match self.syntax.escape {
                Some(escape) => self.split_as_opencsv(&characters, escape, wanted),
                None => self.split_as_standard(&characters, wanted),
            };
            loss.map_or(Ok(()), |loss| losses.note(loss, line))?;
            if matches!(characters, Cow::Owned(_)) {
                losses.note(Loss::LineNotUtf8, line)?;
            }
            self.unquoted.as_bytes()
        };
        if counts_fields && self.fields.len() != self.column_count {
            rows.note_miscount(line)?;
        } else if self.fields.iter().skip(self.column_count).any(|field| !field.is_empty()) {
            losses.note(Loss::SurplusFields, line)?;
        }
        rows.push(|index, column, cells| {
            cells.append_option(self.fields.get(self.positions[index]).map(|field| &text[field.clone()]), column)
        })
    }

    /// Most lines have no escape, and quotes only around whole fields. `None` if this one is not such a line.
    #[inline]
    fn split_simply(&mut self, line: &[u8], wanted: usize) -> Option<()> {
        let [separator, quote, escape] = self.special_bytes?;
        let mut start = 0;
        while start <= line.len() && self.fields.len() < wanted {
            let rest = &line[start..];
            let (field, end) = if rest.first() == Some(&quote) {
                let closing = start + 1 + memchr::memchr2(quote, escape, &rest[1..])?;
                (line[closing] == quote).then_some((start + 1..closing, closing + 1))?
            } else {
                let is_plain = |byte: &&u8| **byte != separator && **byte != quote && **byte != escape;
                let end = start + rest.iter().take_while(is_plain).count();
                (start..end, end)
            };
            line.get(end).is_none_or(|next| *next == separator).then_some(())?;
            self.fields.push(field);
            start = end + 1;
        }
        Some(())
    }

    fn split_as_opencsv(&mut self, line: &str, escape: char, wanted: usize) -> Option<Loss> {
        let CsvSyntax { separator, quote, .. } = self.syntax;
        let (mut is_quoted, mut has_started, mut previous, mut loss) = (false, false, None, None);
        let mut characters = line.chars().enumerate().peekable();
        while self.fields.len() < wanted
            && let Some((index, mut character)) = characters.next()
        {
            let next = characters.peek().map(|(_, next)| *next);
            let can_escape = is_quoted || has_started;
            let escaped = next.filter(|next| {
                can_escape
                    && (character == escape && *next == escape
                        || [escape, quote].contains(&character) && *next == quote)
            });
            has_started ^= character == quote && character != escape;
            if let Some(escaped) = escaped {
                character = escaped;
                self.unquoted.push(escaped);
                characters.next();
            } else if character == escape {
                loss = Some(Loss::DroppedEscape);
            } else if character == quote {
                // A quote away from the field's ends is kept, except among the line's first three characters.
                if index > 2 && previous != Some(separator) && next.is_some_and(|next| next != separator) {
                    self.keep_inner_quote();
                }
                is_quoted = !is_quoted;
            } else if character == separator && !is_quoted {
                self.end_field();
                has_started = false;
            } else {
                self.unquoted.push(character);
                has_started = true;
            }
            previous = Some(character);
        }
        self.end_line(is_quoted).or(loss)
    }

    /// After nothing but white space, the quote opens the field and drops that space.
    fn keep_inner_quote(&mut self) {
        let field = &self.unquoted[self.field_start()..];
        if !field.is_empty() && field.chars().rev().all(char::is_whitespace) {
            self.unquoted.truncate(self.field_start());
        } else {
            self.unquoted.push(self.syntax.quote);
        }
    }

    /// A quote is special only at the start of a field, and from there until it closes.
    fn split_as_standard(&mut self, line: &str, wanted: usize) -> Option<Loss> {
        let CsvSyntax { separator, quote, .. } = self.syntax;
        let (mut is_quoted, mut has_started) = (false, false);
        let mut characters = line.chars().peekable();
        while self.fields.len() < wanted
            && let Some(character) = characters.next()
        {
            if character == separator && !is_quoted {
                self.end_field();
                has_started = false;
                continue;
            }
            let is_delimiter =
                character == quote && (!has_started || is_quoted && characters.next_if_eq(&quote).is_none());
            if is_delimiter {
                is_quoted = !is_quoted;
            } else {
                self.unquoted.push(character);
            }
            has_started = true;
        }
        self.end_line(is_quoted)
    }

    fn end_line(&mut self, is_quoted: bool) -> Option<Loss> {
        if !is_quoted {
            self.end_field();
        }
        is_quoted.then_some(Loss::OpenQuote)
    }

    fn end_field(&mut self) {
        self.fields.push(self.field_start()..self.unquoted.len());
    }

    fn field_start(&self) -> usize {
        self.fields.last().map_or(0, |field| field.end)
    }
}
