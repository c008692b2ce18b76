//! Puts typed values into the table's columns, for the formats that store a row at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use itertools::Itertools;
use owlake_base::{Error, Result, Type, error};
use owlake_functions::{rescale_decimal, within_precision};

use crate::reader::ReadRequest;
use crate::row_filter::batch_of;
use crate::rows::{ColumnBuilder, Values};

/// A batch of long rows ends early, after about this much input.
const BATCH_BYTES: usize = 4 << 20;
const MAX_SCALE: u8 = 38;
const MICROSECONDS_PER_DAY: i64 = 86_400_000_000;

#[derive(Debug, Clone, Copy)]
pub(super) enum Scalar<'a> {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Decimal { unscaled: i128, scale: i64 },
    Date { days: i64 },
    Timestamp { microseconds: i64 },
    Bytes(&'a [u8]),
}

/// The batch being built.
pub(super) struct Rows {
    pub request: Arc<ReadRequest>,
    /// One for each of the request's columns.
    pub columns: Vec<ColumnBuilder>,
    count: usize,
    bytes: usize,
}

impl Rows {
    pub fn new(request: Arc<ReadRequest>) -> Self {
        let columns = request.columns.iter().map(|column| ColumnBuilder::new(&column.ty)).collect();
        Self { request, columns, count: 0, bytes: 0 }
    }

    /// Counts a row that has been appended to every column from this much input.
    pub fn end_row(&mut self, bytes: usize) {
        self.count += 1;
        self.bytes += bytes;
    }

    pub fn is_full(&self) -> bool {
        self.count >= self.request.batch_rows || self.bytes >= BATCH_BYTES
    }

    /// Takes the rows so far, if there are any.
    pub fn finish(&mut self) -> Result<Option<RecordBatch>> {
        self.bytes = 0;
        let count = std::mem::take(&mut self.count);
        let columns: Vec<_> = self.columns.iter_mut().map(ColumnBuilder::finish).try_collect()?;
        (count > 0).then(|| batch_of(&self.request.schema, columns, count)).transpose()
    }
}

impl Scalar<'_> {
    /// A value that does not fit is an error, never NULL. Text is cut to the type's length.
    #[inline]
    pub fn append_to(self, column: &mut ColumnBuilder) -> Result<()> {
        let ColumnBuilder { ty, values } = column;
        let too_large = || out_of_range(ty);
        match (self, values) {
            (Self::Boolean(value), Values::Boolean(values)) => values.append_value(value),
            (Self::Float(value), Values::Float(values)) => values.append_value(value),
            (Self::Integer(value), Values::Float(values)) => values.append_value(value as f64),
            (Self::Integer(value), Values::Integer(values)) if ty.is_integer() => {
                values.append_value(Some(value).filter(|value| wrap(*value, ty) == *value).ok_or_else(too_large)?);
            }
            (Self::Integer(days) | Self::Date { days }, Values::Integer(values)) if *ty == Type::Date => {
                values.append_value(i32::try_from(days).map_err(|_| too_large())?.into());
            }
            (Self::Timestamp { microseconds }, Values::Integer(values)) if *ty == Type::Date => {
                values.append_value(microseconds.div_euclid(MICROSECONDS_PER_DAY));
            }
            (Self::Timestamp { microseconds }, Values::Integer(values)) if *ty == Type::Timestamp(6) => {
                values.append_value(microseconds);
            }
            (Self::Timestamp { microseconds }, Values::Integer(values)) if matches!(ty, Type::Timestamp(_)) => {
                let rounded = microseconds.checked_add(500).and_then(|sum| sum.div_euclid(1000).checked_mul(1000));
                values.append_value(rounded.ok_or_else(too_large)?);
            }
            (Self::Integer(value), Values::Decimal(values)) => {
                values.append_value(fit_decimal(value.into(), 0, ty).ok_or_else(too_large)?);
            }
            (Self::Decimal { unscaled, scale }, Values::Decimal(values)) => {
                values.append_value(fit_decimal(unscaled, scale, ty).ok_or_else(too_large)?);
            }
            (Self::Bytes(bytes), Values::Binary(values)) => values.append_value(bytes),
            (Self::Bytes(bytes), Values::Text(values)) => match str::from_utf8(bytes) {
                Ok(text) => values.append_value(fit_text(text, ty)),
                Err(_) => values.append_value(fit_text(&String::from_utf8_lossy(bytes), ty)),
            },
            _ => return Err(mismatch(self.description(), ty)),
        }
        Ok(())
    }

    fn description(self) -> &'static str {
        match self {
            Self::Boolean(_) => "a boolean",
            Self::Integer(_) => "an integer",
            Self::Float(_) => "a floating-point number",
            Self::Decimal { .. } => "a decimal",
            Self::Date { .. } => "a date",
            Self::Timestamp { .. } => "a timestamp",
            Self::Bytes(_) => "a string or binary",
        }
    }
}

pub(super) fn mismatch(found: &str, ty: &Type) -> Error {
    error!(HiveBadData, "the file has {found} where the table declares {ty}")
}

pub(super) fn out_of_range(ty: &Type) -> Error {
    error!(HiveBadData, "a value does not fit the type {ty}")
}

/// Keeps the bits that the integer type has room for.
pub(super) fn wrap(value: i64, ty: &Type) -> i64 {
    match ty {
        Type::TinyInt => (value as i8).into(),
        Type::SmallInt => (value as i16).into(),
        Type::Integer => (value as i32).into(),
        _ => value,
    }
}

/// The unscaled value in a decimal type, if it fits.
pub(super) fn fit_decimal(unscaled: i128, from_scale: i64, ty: &Type) -> Option<i128> {
    let Type::Decimal { precision, scale } = *ty else { return None };
    let digits = u8::try_from(from_scale.unsigned_abs()).ok().filter(|digits| *digits <= MAX_SCALE)?;
    let (unscaled, from_scale) =
        if from_scale < 0 { (rescale_decimal(unscaled, 0, digits)?, 0) } else { (unscaled, digits) };
    within_precision(rescale_decimal(unscaled, from_scale, scale)?, precision)
}

/// A big-endian two's complement number, as Java writes a `BigInteger`.
pub(super) fn unscaled_decimal(bytes: &[u8], ty: &Type) -> Result<i128> {
    let sign = -i128::from(bytes.first().is_some_and(|byte| *byte >= 0x80));
    let push = |value: i128, byte: &u8| Some(value.checked_mul(256)? | i128::from(*byte));
    bytes.iter().try_fold(sign, push).ok_or_else(|| out_of_range(ty))
}

/// A char is held without its trailing spaces.
pub(super) fn fit_text<'a>(text: &'a str, ty: &Type) -> &'a str {
    let cut = |length: u32| text.char_indices().nth(length as usize).map_or(text, |(end, _)| &text[..end]);
    match *ty {
        Type::Char(length) => cut(length).trim_end_matches(' '),
        Type::Varchar(Some(length)) => cut(length),
        _ => text,
    }
}
