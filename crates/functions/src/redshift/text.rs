//! Values as the text that PostgreSQL's protocol and Redshift's files carry.

use std::fmt::{LowerExp, Write};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use owlake_base::{Result, Type};

use super::{intervals, semistructured};
use crate::casts::{Conversion, cast_array};
use crate::datetime::{Moment, write_moment};

/// NULL stays NULL, and a char has no padding. A nested value is JSON.
pub fn render(array: &ArrayRef, ty: &Type) -> Result<StringViewArray> {
    let values = Conversion::lenient(array, ty, &Type::VARCHAR);
    let texts = match ty {
        Type::Char(_) | Type::Varchar(_) | Type::Json => array.clone(),
        Type::Unknown | Type::Boolean => values.each(|value: bool| Some(if value { "t" } else { "f" }))?,
        Type::Real => values.write(|out, value: f64| write_float(out, value as f32, 6))?,
        Type::Double => values.write(|out, value: f64| write_float(out, value, 15))?,
        Type::Varbinary | Type::Sketch(_) => values.each(|bytes: &[u8]| Some(data_encoding::HEXLOWER.encode(bytes)))?,
        Type::Time(_) | Type::TimeWithZone(_) => {
            values.write(|out, moment| write_time(out, moment, &Type::Time(6), ty))?
        }
        Type::Timestamp(_) | Type::TimestampWithZone(_) => {
            values.write(|out, moment| write_time(out, moment, &Type::Timestamp(6), ty))?
        }
        Type::IntervalYearToMonth => values.write(intervals::write_months)?,
        Type::IntervalDayToSecond => values.write(intervals::write_duration)?,
        _ if ty.is_nested() => semistructured::to_super(array, ty)?,
        _ => cast_array(array, ty, &Type::VARCHAR)?,
    };
    debug_assert_eq!(texts.len(), array.len());
    Ok(texts.as_string_view().clone())
}

/// The shortest digits that read back the same, with an exponent only for the very small and the very large.
fn write_float<F: LowerExp + std::fmt::Display + Into<f64> + Copy>(out: &mut String, value: F, plain_digits: i32) {
    let wide: f64 = value.into();
    if !wide.is_finite() {
        return out.push_str(if wide.is_nan() {
            "NaN"
        } else if wide > 0.0 {
            "Infinity"
        } else {
            "-Infinity"
        });
    }
    if wide == 0.0 || (1e-4..10_f64.powi(plain_digits)).contains(&wide.abs()) {
        return out.push_str(&value.to_string());
    }
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    _ = write!(out, "{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0));
}

/// A fraction has no trailing zeros, and the session's zone is UTC.
fn write_time(out: &mut String, moment: Moment, plain: &Type, ty: &Type) {
    write_moment(out, moment.in_utc().rounded(6), plain);
    out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
    if matches!(ty, Type::TimeWithZone(_) | Type::TimestampWithZone(_)) {
        out.push_str("+00");
    }
}
