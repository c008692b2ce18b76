//! Spectrum's rules for bad data: what a table's properties choose, and what becomes of each value.

mod reader;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use itertools::Itertools;
use owlake_base::{Dialect, Result, Type};
use owlake_catalog::{Handling, Table};

pub(crate) use self::reader::CleansedReader;
use crate::losses::Losses;
use crate::properties::{invalid, property};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    InvalidChars,
    SurplusChars,
    SurplusBytes,
    Overflow,
    ColumnCount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Action {
    Fail,
    SetToNull,
    DropRow,
    Truncate,
    Replace,
    OverflowValue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub fault: Fault,
    pub action: Action,
    /// Whether a property chose the action.
    is_specified: bool,
    replacement: Option<char>,
}

pub(crate) struct Policy {
    /// In the order of the faults.
    rules: Vec<Rule>,
    /// Of the binary columns that have one, by their positions.
    widths: HashMap<usize, usize>,
}

/// Applies a policy to the values of one batch after another.
pub(crate) struct Cleanser {
    policy: Arc<Policy>,
    /// Within the batch, that of the values at hand.
    pub row: usize,
    dropped_rows: Vec<usize>,
}

/// Hive's binary type has no width, so a property keeps that of a VARBYTE column.
pub fn width_property(column: &str) -> String {
    format!("varbyte_width.{column}")
}

/// Of an integer or a decimal: its digits, and how many of them follow the point.
pub(crate) fn largest_value(ty: &Type) -> Option<(i128, u8)> {
    Some(match *ty {
        Type::TinyInt => (i8::MAX.into(), 0),
        Type::SmallInt => (i16::MAX.into(), 0),
        Type::Integer => (i32::MAX.into(), 0),
        Type::BigInt => (i64::MAX.into(), 0),
        Type::Decimal { precision, scale } => (10_i128.pow(precision.into()) - 1, scale),
        _ => return None,
    })
}

impl Fault {
    const ALL: [Self; 5] =
        [Self::InvalidChars, Self::SurplusChars, Self::SurplusBytes, Self::Overflow, Self::ColumnCount];

    pub fn property(self) -> &'static str {
        match self {
            Self::InvalidChars => "invalid_char_handling",
            Self::SurplusChars => "surplus_char_handling",
            Self::SurplusBytes => "surplus_bytes_handling",
            Self::Overflow => "numeric_overflow_handling",
            Self::ColumnCount => "column_count_mismatch_handling",
        }
    }

    pub fn problem(self) -> &'static str {
        match self {
            Self::InvalidChars => "had bytes that are not UTF-8",
            Self::SurplusChars | Self::SurplusBytes => "had more bytes than the column's width",
            Self::Overflow => "overflowed the column's type",
            Self::ColumnCount => "had another number of fields than the table has columns",
        }
    }

    /// What is done if no property says, and what a property may choose besides failing, NULL and dropping the row.
    fn actions(self) -> (Action, Option<Action>) {
        match self {
            Self::InvalidChars => (Action::SetToNull, Some(Action::Replace)),
            Self::SurplusChars => (Action::Truncate, Some(Action::Truncate)),
            Self::SurplusBytes => (Action::SetToNull, Some(Action::Truncate)),
            Self::Overflow => (Action::OverflowValue, None),
            Self::ColumnCount => (Action::SetToNull, None),
        }
    }
}

impl Rule {
    /// Completes "3 values..." or "1 line...".
    pub fn description(self) -> String {
        let outcome = match self.action {
            Action::SetToNull if self.fault == Fault::ColumnCount => "NULLs stand for those missing",
            Action::Fail | Action::SetToNull => "became NULL",
            Action::DropRow => "the row was dropped",
            Action::Truncate => "lost the surplus",
            Action::Replace => "those were replaced",
            Action::OverflowValue => "became its nearest value",
        };
        format!("{}, and {outcome}", self.fault.problem())
    }

    pub fn handling(self) -> Handling {
        Handling {
            trigger: if self.is_specified { self.fault.property() } else { "UNSPECIFIED" }.to_owned(),
            action: self.action.to_string(),
            action_value: self.replacement.filter(|_| self.action == Action::Replace).into_iter().collect(),
            // AWS documents only these.
            error_code: match self.fault {
                Fault::SurplusChars | Fault::SurplusBytes => 156,
                Fault::Overflow => 199,
                Fault::InvalidChars | Fault::ColumnCount => 0,
            },
        }
    }
}

impl Policy {
    /// `None` unless the table is Spectrum's.
    pub fn of(table: &Table) -> Result<Option<Self>> {
        if table.dialect != Dialect::Redshift {
            return Ok(None);
        }
        let is_enabled = match property(table, "data_cleansing_enabled").map(|text| text.to_lowercase().parse()) {
            Some(Err(_)) => return invalid(table, "data_cleansing_enabled", "must be 'true' or 'false'"),
            other => other != Some(Ok(false)),
        };
        let Ok(replacement) = property(table, "replacement_char").unwrap_or("?").chars().at_most_one() else {
            return invalid(table, "replacement_char", "must be one character");
        };
        let rule = |fault: Fault| {
            let (default, own) = fault.actions();
            let choices = [Action::Fail, Action::SetToNull, Action::DropRow].into_iter().chain(own).collect_vec();
            let text = property(table, fault.property()).filter(|text| !text.eq_ignore_ascii_case("DISABLED"));
            let chosen = text.map(|text| choices.iter().find(|action| action.to_string().eq_ignore_ascii_case(text)));
            match chosen {
                Some(None) => {
                    invalid(table, fault.property(), format!("must be DISABLED, {}", choices.iter().join(", ")))
                }
                Some(Some(&action)) if is_enabled => Ok(Rule { fault, action, is_specified: true, replacement }),
                _ => Ok(Rule { fault, action: default, is_specified: false, replacement }),
            }
        };
        let widths = table.storage.columns.iter().enumerate().filter_map(|(position, column)| {
            Some((position, property(table, &width_property(&column.name))?.parse().ok()?))
        });
        Ok(Some(Self { rules: Fault::ALL.into_iter().map(rule).try_collect()?, widths: widths.collect() }))
    }

    fn rule(&self, fault: Fault) -> Rule {
        self.rules[fault as usize]
    }

    /// The rules that bear on a column.
    fn rules_for(&self, position: usize, ty: &Type) -> Vec<Rule> {
        let faults: &[Fault] = match ty {
            Type::Varchar(None) => &[Fault::InvalidChars],
            Type::Char(_) | Type::Varchar(_) => &[Fault::InvalidChars, Fault::SurplusChars],
            Type::Varbinary if self.widths.contains_key(&position) => &[Fault::SurplusBytes],
            _ if largest_value(ty).is_some() => &[Fault::Overflow],
            _ => &[],
        };
        faults.iter().map(|fault| self.rule(*fault)).collect()
    }
}

impl Cleanser {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self { policy, row: 0, dropped_rows: Vec::new() }
    }

    /// Widths are in bytes. A char is held without its trailing spaces.
    #[inline]
    pub fn text<'a>(&mut self, bytes: &'a [u8], ty: &Type, losses: &mut Losses) -> Result<Option<Cow<'a, str>>> {
        let (width, padding): (usize, &[char]) = match *ty {
            Type::Char(width) => (width as usize, &[' ']),
            Type::Varchar(Some(width)) => (width as usize, &[]),
            _ => (usize::MAX, &[]),
        };
        let text = match str::from_utf8(bytes) {
            Ok(text) => Cow::Borrowed(text.trim_end_matches(padding)),
            Err(_) => {
                let replacement = self.policy.rule(Fault::InvalidChars).replacement;
                let parts = bytes.utf8_chunks().flat_map(|chunk| {
                    chunk.valid().chars().chain(chunk.invalid().iter().filter_map(move |_| replacement))
                });
                let mended = parts.collect::<String>().trim_end_matches(padding).to_owned();
                if !self.keeps(Fault::InvalidChars, bytes, mended.as_bytes(), losses)? {
                    return Ok(None);
                }
                Cow::Owned(mended)
            }
        };
        if text.len() <= width {
            return Ok(Some(text));
        }
        let cut = text[..text.floor_char_boundary(width)].trim_end_matches(padding);
        Ok(self.keeps(Fault::SurplusChars, bytes, cut.as_bytes(), losses)?.then(|| cut.to_owned().into()))
    }

    pub fn bytes<'a>(&mut self, bytes: &'a [u8], losses: &mut Losses) -> Result<Option<&'a [u8]>> {
        match self.policy.widths.get(&losses.current_column().position).and_then(|width| bytes.get(..*width)) {
            Some(cut) if cut.len() < bytes.len() => {
                Ok(self.keeps(Fault::SurplusBytes, bytes, cut, losses)?.then_some(cut))
            }
            _ => Ok(Some(bytes)),
        }
    }

    /// The digits of what stands for a number that is too large for its type.
    pub fn overflow(&mut self, text: &[u8], is_negative: bool, ty: &Type, losses: &mut Losses) -> Result<Option<i128>> {
        let Some((largest, scale)) = largest_value(ty) else { return Ok(None) };
        let nearest = if is_negative { -largest - i128::from(ty.is_integer()) } else { largest };
        let modified = reader::decimal_text(nearest, scale);
        Ok(self.keeps(Fault::Overflow, text, modified.as_bytes(), losses)?.then_some(nearest))
    }

    pub fn counts_fields(&self) -> bool {
        self.policy.rule(Fault::ColumnCount).is_specified
    }

    pub fn miscount(&mut self, line: &[u8], losses: &mut Losses) -> Result<()> {
        self.keeps(Fault::ColumnCount, line, &[], losses).map(drop)
    }

    /// Ends a batch.
    pub fn without_dropped_rows(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.dropped_rows.is_empty() {
            return Ok(batch);
        }
        let mut kept = vec![true; batch.num_rows()];
        self.dropped_rows.drain(..).for_each(|row| kept[row] = false);
        Ok(filter_record_batch(&batch, &BooleanArray::from(kept))?)
    }

    /// Logs a fault, and says whether the mended value takes the place of the bad one.
    #[cold]
    fn keeps(&mut self, fault: Fault, bad: &[u8], mended: &[u8], losses: &mut Losses) -> Result<bool> {
        let rule = self.policy.rule(fault);
        let keeps = matches!(rule.action, Action::Truncate | Action::Replace | Action::OverflowValue);
        self.dropped_rows.extend((rule.action == Action::DropRow).then_some(self.row));
        losses.note_cleansed(rule, bad, keeps.then_some(mended)).map(|()| keeps)
    }
}
