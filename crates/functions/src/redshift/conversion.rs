//! Redshift's casts: those that are written, those of an assignment, and those that it makes unasked.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, make_array};
use arrow::datatypes::Decimal128Type;
use owlake_base::{Error, Result, Type, bail, error};

use super::time_text::read_moment;
use super::{intervals, is_text, render, semistructured, type_name};
use crate::casts::{Conversion, can_cast, cast_array, try_cast_array};
use crate::datetime::{Moment, is_temporal};
use crate::kernel::Call;
use crate::math::decimal::power_of_ten;
use crate::table::Operator;
use crate::{Typed, can_coerce};

pub(super) static CAST: Operator = Operator::new("rs.cast", |call| strictly(call, Excess::Cut)).showing_type();
pub(super) static ASSIGN: Operator = Operator::new("rs.assign", |call| strictly(call, Excess::Refused)).showing_type();
pub(super) static TRY_CAST: Operator = Operator::new("rs.try_cast", |call| {
    convert(&call.array(0)?, &call.argument_types()[0], call.return_type(), Excess::Cut)
})
.showing_type();
pub(super) static TRUNCATING_CAST: Operator = Operator::new("rs.truncating_cast", truncate_decimals).showing_type();
/// Between types whose values are the same bits.
pub(super) static RELABEL: Operator = Operator::new("rs.relabel", |call| {
    Ok(make_array(call.array(0)?.to_data().into_builder().data_type(call.return_type().arrow()).build()?))
})
.showing_type();

/// What becomes of text that is longer than its type.
#[derive(Clone, Copy, PartialEq)]
enum Excess {
    Cut,
    Refused,
}

/// A cast that `is_written` in the statement drops the surplus decimals of a column, and rounds those of a constant.
pub fn cast(value: Typed, to: &Type, is_written: bool) -> Result<Typed> {
    let kept_scale = if let Type::Decimal { scale, .. } = to { Some(*scale) } else { to.is_integer().then_some(0) };
    if let (Type::Decimal { scale, .. }, Some(kept)) = (&value.ty, kept_scale)
        && is_written
        && kept < *scale
        && value.as_constant().is_none()
    {
        return Ok(TRUNCATING_CAST.apply(vec![value], to.clone()));
    }
    expression(&CAST, value, to)
}

pub fn try_cast(value: Typed, to: &Type) -> Result<Typed> {
    check(&value.ty, to).map(|()| TRY_CAST.apply(vec![value], to.clone()))
}

/// Converts a value for a column, whose width it must fit.
pub fn assign(value: Typed, to: &Type) -> Result<Typed> {
    expression(&ASSIGN, value, to)
}

/// The same for values at hand. Those that don't convert become NULL.
pub fn try_assign_array(array: &ArrayRef, from: &Type, to: &Type, may_cut: bool) -> Result<ArrayRef> {
    check(from, to)?;
    convert(array, from, to, if may_cut { Excess::Cut } else { Excess::Refused })
}

fn expression(operator: &Operator, value: Typed, to: &Type) -> Result<Typed> {
    let is_text_or_json = |ty: &Type| is_text(ty) || *ty == Type::Json;
    let is_zoned = |ty: &Type| matches!(ty, Type::TimestampWithZone(_) | Type::TimeWithZone(_));
    match (&value.ty, to) {
        (Type::Unknown, _) => Typed::null(to.clone()),
        (Type::Char(_) | Type::Varchar(_), Type::Varchar(None)) | (Type::Json, Type::Json) => {
            Ok(Typed::new(value.expr, to.clone()))
        }
        (from, _) if !is_text_or_json(from) && !is_text_or_json(to) && !is_zoned(from) => crate::cast(value, to),
        (from, _) => check(from, to).map(|()| operator.apply(vec![value], to.clone())),
    }
}

fn check(from: &Type, to: &Type) -> Result<()> {
    let is_scalar = |ty: &Type| !ty.is_nested() && !matches!(ty, Type::Sketch(_));
    let is_valid = match (from, to) {
        (_, Type::Json) => true,
        (Type::Json, other) => is_scalar(other) && *other != Type::Varbinary,
        _ if is_text(to) => true,
        _ if is_text(from) => is_scalar(to),
        _ => can_cast(from, to),
    };
    if !is_valid {
        bail!(TypeMismatch, "Cannot cast {} to {}", type_name(from), type_name(to));
    }
    Ok(())
}

pub(super) fn unpadded(value: Typed) -> Typed {
    match value.ty {
        Type::Char(length) => Typed::new(value.expr, Type::Varchar(Some(length))),
        _ => value,
    }
}

/// How unlikely it is that this conversion of an argument was meant; `None` if Redshift does not make it.
pub(super) fn implicit_cost(from: &Type, to: &Type) -> Option<u32> {
    let is_interval = |ty: &Type| matches!(ty, Type::IntervalDayToSecond | Type::IntervalYearToMonth);
    Some(match (from, to) {
        _ if can_coerce(from, to) => 0,
        (Type::BigInt, Type::Integer) | (Type::TimestampWithZone(_), Type::Timestamp(_)) => 1,
        (Type::Json, Type::Double) => 2,
        (Type::Json, _) if to.is_numeric() || is_text(to) || is_temporal(to) => 3,
        _ if from.is_numeric() && to.is_integer() => 3,
        (Type::Timestamp(_) | Type::TimestampWithZone(_), Type::Date) => 3,
        (Type::Varchar(_), Type::Timestamp(_) | Type::Double) => 4,
        (Type::Varchar(_), _) if to.is_numeric() || is_temporal(to) || is_interval(to) || *to == Type::Boolean => 5,
        (_, Type::Varchar(_)) if from.is_numeric() || is_temporal(from) || *from == Type::Boolean => 6,
        (_, Type::Json) if !from.is_nested() => 7,
        _ => return None,
    })
}

/// The type in which a local table's file holds a column.
pub fn stored_type(ty: &Type) -> Type {
    match ty {
        Type::Char(_) | Type::Varchar(_) | Type::Json => Type::VARCHAR,
        Type::Timestamp(_) | Type::TimestampWithZone(_) => Type::Timestamp(6),
        Type::Time(_) | Type::IntervalDayToSecond => Type::BigInt,
        Type::IntervalYearToMonth => Type::Integer,
        other => other.clone(),
    }
}

/// Values of `ty` in its [`stored_type`].
pub fn to_stored(array: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    Ok(match ty {
        Type::TimestampWithZone(_) => array.as_struct().flatten().1.swap_remove(0),
        Type::Time(_) => arrow::compute::cast(array, &Type::BigInt.arrow())?,
        _ => array.clone(),
    })
}

pub fn from_stored(value: Typed, ty: &Type) -> Result<Typed> {
    match ty {
        Type::TimestampWithZone(_) => crate::cast(value, ty),
        Type::Time(_) => Ok(RELABEL.apply(vec![value], ty.clone())),
        _ => Ok(Typed::new(value.expr, ty.clone())),
    }
}

/// Fails on the first value that does not convert. A SUPER value of the wrong kind is NULL, as in Redshift.
fn strictly(call: &Call, excess: Excess) -> Result<ArrayRef> {
    let (array, from, to) = (call.array(0)?, &call.argument_types()[0], call.return_type());
    let converted = convert(&array, from, to, excess)?;
    if converted.null_count() == array.null_count() || *from == Type::Json {
        return Ok(converted);
    }
    let row = (0..array.len()).find(|row| converted.is_null(*row) && array.is_valid(*row)).unwrap_or(0);
    Err(failure(render(&array.slice(row, 1), from)?.value(0), to))
}

fn failure(value: &str, to: &Type) -> Error {
    match is_text(to) {
        true => error!(ValueTooLong, "Value too long for type {}: '{value:.80}'", type_name(to)),
        false => error!(InvalidCastArgument, "Invalid input for type {}: '{value:.80}'", type_name(to)),
    }
}

fn convert(array: &ArrayRef, from: &Type, to: &Type, excess: Excess) -> Result<ArrayRef> {
    match (from, to) {
        (Type::Json, Type::Json) => Ok(array.clone()),
        (_, Type::Json) => semistructured::to_super(array, from),
        (Type::Json, _) => convert(&semistructured::scalar_texts(array, to)?, &Type::VARCHAR, to, excess),
        (Type::Varbinary, _) if is_text(to) => {
            let texts = array.as_binary_view().iter().map(|bytes| str::from_utf8(bytes?).ok());
            Ok(fit(&texts.collect(), to, excess))
        }
        _ if is_text(from) && is_text(to) => Ok(fit(array.as_string_view(), to, excess)),
        (Type::Boolean, _) if is_text(to) => {
            Ok(fit(cast_array(array, from, &Type::VARCHAR)?.as_string_view(), to, excess))
        }
        _ if is_text(to) => {
            Ok(fit(&render(array, from)?, to, if from.is_numeric() { Excess::Refused } else { excess }))
        }
        _ if is_text(from) => from_text(array, to),
        (Type::TimestampWithZone(_) | Type::TimeWithZone(_), _) => {
            Conversion::lenient(array, from, to).each(|moment: Moment| Some(moment.in_utc().converted_to(to)))
        }
        _ => try_cast_array(array, from, to),
    }
}

/// Widths are in bytes, and surplus blanks are no loss.
fn fit(texts: &StringViewArray, to: &Type, excess: Excess) -> ArrayRef {
    let (width, padding): (usize, &[char]) = match *to {
        Type::Char(width) => (width as usize, &[' ']),
        Type::Varchar(Some(width)) => (width as usize, &[]),
        _ => return Arc::new(texts.clone()),
    };
    let is_padded = || !padding.is_empty() && texts.iter().flatten().any(|text| text.ends_with(padding));
    if texts.lengths().all(|length| length as usize <= width) && !is_padded() {
        return Arc::new(texts.clone());
    }
    let fitted = texts.iter().map(|text| {
        let (kept, rest) = text.map(|text| text.split_at(text.floor_char_boundary(width)))?;
        (excess == Excess::Cut || rest.bytes().all(|byte| byte == b' ')).then(|| kept.trim_end_matches(padding))
    });
    Arc::new(fitted.collect::<StringViewArray>())
}

fn from_text(array: &ArrayRef, to: &Type) -> Result<ArrayRef> {
    let texts = Conversion::lenient(array, &Type::VARCHAR, to);
    match to {
        Type::Boolean => texts.each(|text: &str| {
            let is_any = |words: &[&str]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
            let is_true = is_any(&["t", "true", "y", "yes", "on", "1"]);
            (is_true || is_any(&["f", "false", "n", "no", "off", "0"])).then_some(is_true)
        }),
        Type::Real | Type::Double => texts.each(|text: &str| text.trim().parse::<f64>().ok()),
        Type::IntervalDayToSecond => {
            texts.each(|text| intervals::interval_parts(text).filter(|it| it.0 == 0).map(|it| it.1))
        }
        Type::IntervalYearToMonth => {
            texts.each(|text| intervals::interval_parts(text).filter(|it| it.1 == 0).map(|it| it.0))
        }
        _ if is_temporal(to) => texts.each(|text| read_moment(text, to)),
        Type::Varbinary => cast_array(array, &Type::VARCHAR, to),
        _ => {
            let texts = array.as_string_view();
            let needs_trimming = texts.iter().flatten().any(|text| text.trim_ascii().len() < text.len());
            let trimmed = needs_trimming.then(|| {
                Arc::new(StringViewArray::from_iter(texts.iter().map(|it| it.map(str::trim_ascii)))) as ArrayRef
            });
            try_cast_array(trimmed.as_ref().unwrap_or(array), &Type::VARCHAR, to)
        }
    }
}

fn truncate_decimals(call: &Call) -> Result<ArrayRef> {
    let (from, to) = (&call.argument_types()[0], call.return_type());
    let scale_of = |ty: &Type| if let Type::Decimal { scale, .. } = ty { *scale } else { 0 };
    let (array, step) = (call.array(0)?, power_of_ten(scale_of(from) - scale_of(to)));
    let cut = array.as_primitive::<Decimal128Type>().unary::<_, Decimal128Type>(|value| value - value % step);
    cast_array(&(Arc::new(cut.with_data_type(from.arrow())) as ArrayRef), from, to)
}
