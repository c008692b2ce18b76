//! Redshift's arithmetic, its comparison of strings, and its pattern operators.

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use arrow::datatypes::i256;
use datafusion_common::ScalarValue;
use datafusion_expr::lit;
use owlake_base::{Result, Type, bail, error};

use super::conversion::unpadded;
use super::{athena, call, cast, type_name};
use crate::coercion::decimal_shape;
use crate::datetime::{MILLIS_PER_DAY, is_temporal};
use crate::kernel::Call;
use crate::math::decimal::{power_of_ten, within_precision};
use crate::table::Operator;
use crate::{Arithmetic, Comparison, Context, Typed, compare};

pub(super) static DIVIDE: Operator = Operator::new("rs.divide", divide_decimals);
pub(super) static TRIM_BLANKS: Operator = Operator::new("rs.trim_blanks", |call| {
    let array = call.array(0)?;
    let texts = array.as_string_view();
    if !texts.iter().flatten().any(|text| text.ends_with(' ')) {
        return Ok(array);
    }
    Ok(std::sync::Arc::new(StringViewArray::from_iter(
        texts.iter().map(|text| text.map(|it| it.trim_end_matches(' '))),
    )))
});

pub fn is_text(ty: &Type) -> bool {
    matches!(ty, Type::Char(_) | Type::Varchar(_))
}

/// The type in which two values meet. Text takes the other's type, and so does a SUPER value.
pub fn common_type(left: &Type, right: &Type) -> Option<Type> {
    let one_way = |loose: &Type, other: &Type| match (loose, other) {
        (Type::Char(_), Type::Varchar(_)) => Some(Type::VARCHAR),
        (Type::Json, _) if is_text(other) => Some(Type::VARCHAR),
        (Type::Json, _) if !other.is_nested() => Some(other.clone()),
        _ if is_text(loose) && !is_text(other) && !other.is_nested() && *other != Type::Json => Some(other.clone()),
        (_, Type::Boolean) if loose.is_integer() => Some(Type::Boolean),
        (Type::Real, Type::Decimal { .. } | Type::Integer | Type::BigInt) => Some(Type::Double),
        _ => None,
    };
    if left == right || *left == Type::Unknown || *right == Type::Unknown {
        return crate::common_type(left, right);
    }
    let common = one_way(left, right).or_else(|| one_way(right, left)).or_else(|| crate::common_type(left, right))?;
    Some(if matches!(common, Type::Varchar(_)) { Type::VARCHAR } else { common })
}

pub fn arithmetic(context: &Context, operation: Arithmetic, left: Typed, right: Typed) -> Result<Typed> {
    use Arithmetic::{Add, Divide, Subtract};
    let is_interval = |ty: &Type| matches!(ty, Type::IntervalDayToSecond | Type::IntervalYearToMonth);
    let has_date = |ty: &Type| matches!(ty, Type::Date | Type::Timestamp(_) | Type::TimestampWithZone(_));
    let days = |count: Typed| {
        let day = Typed::constant(MILLIS_PER_DAY.into(), Type::IntervalDayToSecond);
        crate::arithmetic(context, Arithmetic::Multiply, day, count)
    };
    let mismatch =
        error!(TypeMismatch, "Operator does not exist: {} {operation} {}", type_name(&left.ty), type_name(&right.ty));
    let (left, right) = match (operation, &left.ty, &right.ty) {
        (Add, one, other) if is_text(one) && is_text(other) => return call(context, "concat", vec![left, right]),
        (_, Type::Json, _) => return arithmetic(context, operation, cast(left, &Type::Double, false)?, right),
        (_, _, Type::Json) => return arithmetic(context, operation, left, cast(right, &Type::Double, false)?),
        (Add, other, moment) if is_temporal(moment) && !is_temporal(other) => {
            return arithmetic(context, Add, right, left);
        }
        (Subtract, Type::Date, Type::Date) => {
            let unit = Typed::constant(ScalarValue::Utf8View(Some("day".to_owned())), Type::VARCHAR);
            return crate::cast(athena(context, "date_diff", [unit, right, left])?, &Type::Integer);
        }
        (Add | Subtract, moment, count) if has_date(moment) && count.is_integer() => (left, days(right)?),
        (Add | Subtract, Type::Date, other) if is_interval(other) => (crate::cast(left, &Type::Timestamp(6))?, right),
        (_, Type::Real, Type::Real) => (left, right),
        (_, Type::Real, other) if other.is_numeric() => (crate::cast(left, &Type::Double)?, right),
        (_, other, Type::Real) if other.is_numeric() => (left, crate::cast(right, &Type::Double)?),
        _ => (left, right),
    };
    match (operation, decimal_shape(&left.ty), decimal_shape(&right.ty)) {
        (Divide, Some(dividend), Some(divisor)) if !left.ty.is_integer() || !right.ty.is_integer() => {
            let decimal = |value: Typed, (precision, scale)| crate::cast(value, &Type::Decimal { precision, scale });
            Ok(DIVIDE.apply(vec![decimal(left, dividend)?, decimal(right, divisor)?], quotient_type(dividend, divisor)))
        }
        _ => crate::arithmetic(context, operation, left, right)
            .map_err(|error| if error.code == mismatch.code { mismatch } else { error }),
    }
}

/// Each operand is given as its precision and scale.
fn quotient_type(dividend: (u8, u8), divisor: (u8, u8)) -> Type {
    let scale = (dividend.1 + divisor.0 - divisor.1 + 1).max(4);
    let precision = dividend.0 - dividend.1 + divisor.1 + scale;
    let surplus = precision.saturating_sub(Type::MAX_DECIMAL_PRECISION);
    Type::Decimal { precision: precision - surplus, scale: scale.saturating_sub(surplus).max(4) }
}

/// The digits past the result's scale are dropped.
pub(super) fn divide_decimals(call: &Call) -> Result<ArrayRef> {
    let shape = |ty: &Type| decimal_shape(ty).unwrap_or((38, 0));
    let (types, (precision, scale)) = (call.argument_types(), shape(call.return_type()));
    let shift = i32::from(scale) + i32::from(shape(&types[1]).1) - i32::from(shape(&types[0]).1);
    let power = |exponent: i32| i256::from_i128(10).checked_pow(exponent.max(0) as u32).unwrap_or(i256::MAX);
    let (up, down) = (power(shift), power(-shift));
    call.map2(|dividend: i128, divisor: i128| {
        if divisor == 0 {
            bail!(DivisionByZero, "Division by zero");
        }
        let narrow = u8::try_from(shift)
            .ok()
            .filter(|shift| *shift <= 38)
            .and_then(|shift| dividend.checked_mul(power_of_ten(shift)));
        let wide = || {
            i256::from_i128(dividend)
                .checked_mul(up)?
                .checked_div(i256::from_i128(divisor).checked_mul(down)?)?
                .to_i128()
        };
        let quotient = narrow.map(|scaled| scaled / divisor).or_else(wide);
        quotient
            .and_then(|it| within_precision(it, precision))
            .ok_or_else(|| error!(NumericValueOutOfRange, "Numeric overflow in a division"))
    })
}

/// What is compared of a string.
pub fn without_trailing_blanks(value: Typed) -> Typed {
    match value.ty.clone() {
        ty @ Type::Varchar(_) => TRIM_BLANKS.apply(vec![value], ty),
        _ => value,
    }
}

/// Compares a column that may have trailing blanks with a constant. Bounds on the column itself come first, so
/// that files can be pruned by it and few values are trimmed.
pub fn compare_strings(comparison: Comparison, column: Typed, constant: Typed) -> Result<Typed> {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let constant = without_trailing_blanks(unpadded(constant));
    let text = constant.as_constant().and_then(|value| value.try_as_str().flatten());
    // The blank sorts below every character but the control ones, and '!' is next above it.
    let bounds = text.filter(|text| !text.contains(char::is_control)).map(|text| {
        let bound = |text: String| lit(ScalarValue::Utf8View(Some(text)));
        (column.expr.clone().gt_eq(bound(text.to_owned())), column.expr.clone().lt(bound(format!("{text}!"))))
    });
    let exact = compare(comparison, without_trailing_blanks(column), constant.clone())?.expr;
    Ok(Typed::boolean(match (comparison, bounds) {
        (Equal, Some((above, below))) => above.and(below).and(exact),
        (Greater | GreaterOrEqual, Some((above, _))) => above.and(exact),
        (Less | LessOrEqual, Some((_, below))) => below.and(exact),
        _ => exact,
    }))
}

/// The escape character is a backslash unless another is named. Before an ordinary character it stands for nothing.
pub fn like(
    context: &Context,
    value: Typed,
    pattern: Typed,
    escape: Option<Typed>,
    ignores_case: bool,
) -> Result<Typed> {
    let text = |value: Typed| {
        let value = cast(value, &Type::VARCHAR, false)?;
        if ignores_case { athena(context, "lower", [value]) } else { Ok(value) }
    };
    let pattern =
        athena(context, "rs.$like_pattern", [cast(pattern, &Type::VARCHAR, false)?, escape_or_default(escape)?])?;
    let is_plain = pattern.as_constant().and_then(|it| it.try_as_str().flatten()).is_some_and(|it| !it.contains('\\'));
    crate::like(text(value)?, text(pattern)?, (!is_plain).then(|| escape_or_default(None)).transpose()?)
}

pub fn similar_to(context: &Context, value: Typed, pattern: Typed, escape: Option<Typed>) -> Result<Typed> {
    let regex =
        athena(context, "rs.$similar_pattern", [cast(pattern, &Type::VARCHAR, false)?, escape_or_default(escape)?])?;
    call(context, "$matches", vec![value, regex])
}

fn escape_or_default(escape: Option<Typed>) -> Result<Typed> {
    let backslash = || Typed::constant(ScalarValue::Utf8View(Some("\\".to_owned())), Type::VARCHAR);
    cast(escape.unwrap_or_else(backslash), &Type::VARCHAR, false)
}

/// The mean of exact numbers, from their sum and count. It has their scale, and the rest is dropped.
pub fn average(context: &Context, sum: Typed, count: Typed) -> Result<Typed> {
    let ty = sum.ty.clone();
    if ty.is_integer() {
        return crate::arithmetic(context, Arithmetic::Divide, sum, count);
    }
    Ok(DIVIDE.apply(vec![sum, crate::cast(count, &Type::Decimal { precision: 19, scale: 0 })?], ty))
}
