//! Hive's delimited text: a separator for each level of nesting, an optional escape, and no quoting.

use std::borrow::Cow;

use itertools::Itertools;
use owlake_base::{Result, error};

use super::builder::{ColumnBuilder, Values};
use super::{Cells, Options, Rows};
use crate::losses::Loss;

#[derive(Clone)]
pub(super) struct Delimited {
    /// Of fields, then of each level within them. A map takes two levels.
    separators: Vec<u8>,
    escape: Option<u8>,
    null: Box<[u8]>,
    last_takes_rest: bool,
    column_count: usize,
    positions: Vec<usize>,
    /// Where each field of the line ends, up to the last that is wanted.
    ends: Vec<usize>,
}

/// How a table's text is punctuated.
pub(crate) struct Delimiters {
    pub separators: Vec<u8>,
    pub escape: Option<u8>,
    pub null: Box<[u8]>,
}

impl Delimiters {
    pub fn new(options: Options) -> Self {
        let separator =
            |names: &[&str], default| names.iter().find_map(|name| byte(options.get(name)?)).unwrap_or(default);
        let chosen = [
            separator(&["field.delim", "serialization.format"], 1),
            separator(&["collection.delim", "colelction.delim"], 2),
            separator(&["mapkey.delim"], 3),
        ];
        // The control characters but for white space and escape, then the upper half.
        let deeper = (4..=8).chain([11]).chain(14..=26).chain(28..=31).chain(128..=255);
        Self {
            separators: chosen.into_iter().chain(deeper).collect(),
            escape: options.get("escape.delim").map(|text| byte(text).unwrap_or(b'\\')),
            null: options.get("serialization.null.format").unwrap_or(r"\N").as_bytes().into(),
        }
    }
}

impl Delimited {
    pub fn new(options: Options) -> Self {
        let (Delimiters { separators, escape, null }, positions) = (Delimiters::new(options), options.positions());
        Self {
            separators,
            escape,
            null,
            last_takes_rest: options.is_set("serialization.last.column.takes.rest"),
            column_count: options.request.table.storage.columns.len(),
            ends: vec![0; positions.iter().max().map_or(0, |last| last + 1)],
            positions,
        }
    }

    #[inline]
    pub fn decode(&mut self, line: &[u8], rows: &mut Rows) -> Result<()> {
        if rows.cells.losses.tolerates_nothing()
            && !self.last_takes_rest
            && self.split(line, self.separators[0], usize::MAX).skip(self.column_count).any(|field| !field.is_empty())
        {
            rows.cells.losses.note(Loss::SurplusFields, line)?;
        }
        if rows.counts_fields() && self.split(line, self.separators[0], usize::MAX).count() != self.column_count {
            rows.note_miscount(line)?;
        }
        let found = self.find_field_ends(line);
        rows.push(|index, column, cells| {
            let position = self.positions[index];
            let start = || position.checked_sub(1).map_or(0, |previous| self.ends[previous] + 1);
            self.append_field((position < found).then(|| &line[start()..self.ends[position]]), column, cells)
        })
    }

    /// Says how many fields it found.
    #[inline]
    fn find_field_ends(&mut self, line: &[u8]) -> usize {
        let (separator, wanted) = (self.separators[0], self.ends.len());
        let bounded = if self.last_takes_rest { wanted.min(self.column_count.saturating_sub(1)) } else { wanted };
        let found = match self.escape.filter(|escape| memchr::memchr(*escape, line).is_some()) {
            None => find_separators(line, separator, &mut self.ends[..bounded]),
            Some(escape) => {
                let ends = self.ends[..bounded].iter_mut();
                ends.zip(unescaped_separators(line, separator, Some(escape))).map(|(end, at)| *end = at).count()
            }
        };
        self.ends.get_mut(found).map_or(found, |end| {
            *end = line.len();
            found + 1
        })
    }

    /// `None` is a field that the line lacks.
    #[inline]
    pub fn append_field(&self, text: Option<&[u8]>, column: &mut ColumnBuilder, cells: &mut Cells) -> Result<()> {
        self.append(text, 1, column, cells)
    }

    #[inline]
    fn append(&self, text: Option<&[u8]>, level: usize, column: &mut ColumnBuilder, cells: &mut Cells) -> Result<()> {
        // Comparing the first bytes spares most values a call to memcmp.
        let Some(text) = text.filter(|text| text.first() != self.null.first() || **text != *self.null) else {
            column.append_null();
            return Ok(());
        };
        match column.values {
            Values::Array(_) | Values::Map(_) | Values::Row(_) => self.append_nested(text, level, column, cells),
            Values::Text(_) if self.escape.is_some() => cells.append(&self.unescape(text), column),
            _ => cells.append(text, column),
        }
    }

    fn append_nested(&self, text: &[u8], level: usize, column: &mut ColumnBuilder, cells: &mut Cells) -> Result<()> {
        let too_deep = || error!(HiveUnsupportedFormat, "delimited text has no separator for a type nested this deep");
        let separator = |level: usize| self.separators.get(level).copied().ok_or_else(too_deep);
        let items = self.split(text, separator(level)?, if text.is_empty() { 0 } else { usize::MAX });
        match &mut column.values {
            Values::Array(array) => {
                let mut append = |item| self.append(Some(item), level + 1, &mut array.elements, cells);
                let length = items.map(&mut append).fold_ok(0, |length, ()| length + 1)?;
                array.lengths.append(length);
            }
            Values::Map(map) => {
                let mut length = 0;
                for entry in items {
                    let mut parts = self.split(entry, separator(level + 1)?, 2);
                    self.append(parts.next(), level + 2, &mut map.keys, cells)?;
                    self.append(parts.next(), level + 2, &mut map.values, cells)?;
                    length += 1;
                }
                map.lengths.append(length);
            }
            Values::Row(row) => {
                let most = if self.last_takes_rest { row.fields.len() } else { usize::MAX };
                let mut parts = self.split(text, separator(level)?, most);
                for field in &mut row.fields {
                    self.append(parts.next(), level + 1, field, cells)?;
                }
                row.nulls.append_non_null();
            }
            _ => cells.append(text, column)?,
        }
        Ok(())
    }

    /// Up to `most` parts, of which the last takes the rest.
    fn split<'a>(&self, text: &'a [u8], separator: u8, most: usize) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let ends = unescaped_separators(text, separator, self.escape).take(most.saturating_sub(1)).chain([text.len()]);
        ends.take(most).scan(0, move |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
    }

    fn unescape<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(escape) = self.escape.filter(|escape| text.contains(escape)) else { return text.into() };
        let mut bytes = text.iter().copied();
        let literal = std::iter::from_fn(|| {
            bytes.next().map(|byte| if byte == escape { bytes.next().unwrap_or(byte) } else { byte })
        });
        literal.collect_vec().into()
    }
}

/// Hive reads a number as that byte, and otherwise takes the low byte of the first character.
fn byte(text: &str) -> Option<u8> {
    text.parse().map(i8::cast_unsigned).ok().or(text.chars().next().map(|character| character as u8))
}

fn unescaped_separators(text: &[u8], separator: u8, escape: Option<u8>) -> impl Iterator<Item = usize> {
    let mut is_escaped = false;
    text.iter().positions(move |byte| {
        let was_escaped = is_escaped;
        is_escaped = !was_escaped && *byte != separator && Some(*byte) == escape;
        !was_escaped && *byte == separator
    })
}

/// Fills `positions` with those of the first separators, and says how many there were. Fields are too short for
/// memchr to pay, so this tests eight bytes at a time.
#[inline]
fn find_separators(line: &[u8], separator: u8, positions: &mut [usize]) -> usize {
    const LOW_BITS: u64 = u64::from_ne_bytes([0x7f; 8]);
    let (words, rest) = line.as_chunks::<8>();
    let mut found = 0;
    for (index, word) in words.iter().enumerate() {
        if found == positions.len() {
            return found;
        }
        let difference = u64::from_le_bytes(*word) ^ u64::from_ne_bytes([separator; 8]);
        let mut matches = !(((difference & LOW_BITS) + LOW_BITS) | difference | LOW_BITS);
        while matches != 0 && found < positions.len() {
            positions[found] = index * 8 + matches.trailing_zeros() as usize / 8;
            found += 1;
            matches &= matches - 1;
        }
    }
    let in_rest = rest.iter().positions(|byte| *byte == separator);
    found + positions[found..].iter_mut().zip(in_rest).map(|(position, at)| *position = words.len() * 8 + at).count()
}
