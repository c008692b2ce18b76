//! Reads one value from text, in each SerDe's way.

use std::borrow::Cow;

use arrow::array::StringViewBuilder;
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use owlake_base::{Result, Type};
use owlake_functions::{parse_decimal, parse_java_float, within_precision};

use super::builder::{ColumnBuilder, Values};
use super::temporal::TimestampFormats;
use super::{Cells, DecimalMark, Options};
use crate::cleansing::largest_value;
use crate::losses::{Loss, Losses};

/// A double holds every number of this many digits.
const SHORT_NUMBER_LENGTH: usize = 15;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Whose rules apply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Text,
    Csv,
    OpenX,
    HiveJson,
    /// Regex and Grok, which use Java's own parsers.
    Java,
}

pub(super) struct ScalarParser {
    pub spelling: Spelling,
    pub timestamp_formats: TimestampFormats,
    decimal_mark: Option<DecimalMark>,
}

/// A value, and whether it is all that the text said.
pub(super) type Parsed<T> = Option<(T, bool)>;

impl ScalarParser {
    pub fn new(spelling: Spelling, options: Options) -> Result<Self> {
        let decimal_mark = options.get(DecimalMark::PROPERTY).map(str::parse).transpose();
        let decimal_mark = decimal_mark.map_err(|_| options.invalid(DecimalMark::PROPERTY, "must be '.' or ','"))?;
        Ok(Self { spelling, timestamp_formats: TimestampFormats::new(options)?, decimal_mark })
    }

    #[inline(always)]
    fn integer(&self, text: &[u8], ty: &Type) -> Parsed<i64> {
        let (value, is_exact) = match ty {
            Type::Date => return self.date(str::from_utf8(text).ok()?),
            Type::Timestamp(digits) => return self.timestamp(str::from_utf8(text).ok()?, *digits),
            _ => match short_number(text) {
                Some((value, 0)) if self.spelling != Spelling::OpenX || text[0] != b'0' => (value, true),
                _ => self.unusual_integer(str::from_utf8(text).ok()?)?,
            },
        };
        let fits = match ty {
            Type::TinyInt => i8::try_from(value).is_ok(),
            Type::SmallInt => i16::try_from(value).is_ok(),
            Type::Integer => i32::try_from(value).is_ok(),
            _ => true,
        };
        fits.then_some((value, is_exact))
    }

    fn unusual_integer(&self, text: &str) -> Parsed<i64> {
        if self.spelling == Spelling::OpenX {
            let hexadecimal = text.strip_prefix("0x").or(text.strip_prefix("0X")).map(|digits| (digits, 16));
            let (digits, radix) = hexadecimal.or(text.strip_prefix('0').map(|digits| (digits, 8))).unwrap_or(("", 8));
            if let Ok(value) = u64::from_str_radix(digits, radix) {
                // A leading zero that changes the number is seldom what its writer meant.
                return Some((value.try_into().ok()?, radix == 16 || value < 8));
            }
        }
        if let Ok(value) = text.parse() {
            return Some((value, true));
        }
        match self.spelling {
            Spelling::Csv | Spelling::Java => None,
            Spelling::Text if text.contains(['e', 'E']) => None,
            Spelling::Text | Spelling::OpenX | Spelling::HiveJson => {
                let (scaled, one) = (parse_decimal(text, 19)?, 10_i128.pow(19));
                Some(((scaled / one).try_into().ok()?, scaled % one == 0))
            }
        }
    }

    fn boolean(&self, text: &[u8]) -> Parsed<bool> {
        let is_true = text.eq_ignore_ascii_case(b"true");
        let is_exact = is_true || text.eq_ignore_ascii_case(b"false");
        (is_exact || !matches!(self.spelling, Spelling::Text | Spelling::Csv)).then_some((is_true, is_exact))
    }

    /// Hive keeps text that is not base64 as it is.
    fn binary<'a>(&self, text: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match self.spelling {
            Spelling::Text | Spelling::Csv => Some(loose_base64(text).map_or(text.into(), Cow::Owned)),
            Spelling::OpenX => BASE64.decode(text).ok().map(Cow::Owned),
            Spelling::HiveJson | Spelling::Java => Some(text.into()),
        }
    }

    /// Whether Athena fails the query over a value that it can't read as this type.
    fn insists_on(&self, ty: &Type) -> bool {
        match self.spelling {
            Spelling::Text | Spelling::Java => false,
            Spelling::OpenX => ty.is_integer() || ty.is_floating() || *ty == Type::Varbinary,
            Spelling::HiveJson => !matches!(ty, Type::Decimal { .. }),
            Spelling::Csv => true,
        }
    }
}

impl Cells {
    /// Appends one value to a column that is not nested. An empty text is NULL for types that have no empty value.
    #[inline]
    pub fn append(&mut self, text: &[u8], column: &mut ColumnBuilder) -> Result<()> {
        match self.scalars.decimal_mark {
            Some(mark) if !matches!(column.values, Values::Text(_) | Values::Binary(_)) => {
                match str::from_utf8(text).ok().and_then(|text| mark.tidy(text, &column.ty)) {
                    Some(tidied) => self.append_as_written(tidied.as_bytes(), column),
                    None => self.append_unparsed(text, column),
                }
            }
            _ => self.append_as_written(text, column),
        }
    }

    #[inline]
    fn append_as_written(&mut self, text: &[u8], column: &mut ColumnBuilder) -> Result<()> {
        let ColumnBuilder { ty, values } = column;
        let appended = match values {
            Values::Text(values) if self.cleanser.is_some() => {
                return self.cleanse_text(text, ty).map(|text| values.append_option(text));
            }
            Values::Text(values) => return append_text(text, ty, values, &mut self.losses),
            Values::Integer(values) => keep(self.scalars.integer(text, ty), |value| values.append_value(value)),
            Values::Float(values) => keep(float(text, ty), |value| values.append_value(value)),
            Values::Decimal(values) => keep(decimal(text, ty), |value| values.append_value(value)),
            Values::Boolean(values) => keep(self.scalars.boolean(text), |value| values.append_value(value)),
            Values::Binary(values) => {
                let bytes = self.scalars.binary(text);
                if let (Some(cleanser), Some(bytes)) = (&mut self.cleanser, &bytes) {
                    return cleanser.bytes(bytes, &mut self.losses).map(|bytes| values.append_option(bytes));
                }
                keep(bytes.map(|bytes| (bytes, true)), |bytes| values.append_value(bytes))
            }
            Values::Array(_) | Values::Map(_) | Values::Row(_) => None,
        };
        match appended {
            Some(true) => Ok(()),
            Some(false) => self.losses.note(Loss::Inexact, text),
            None => self.append_unparsed(text, column),
        }
    }

    #[inline]
    fn cleanse_text<'a>(&mut self, text: &'a [u8], ty: &Type) -> Result<Option<Cow<'a, str>>> {
        self.cleanser.as_mut().map_or(Ok(None), |cleanser| cleanser.text(text, ty, &mut self.losses))
    }

    fn append_unparsed(&mut self, text: &[u8], column: &mut ColumnBuilder) -> Result<()> {
        if let Some(cleanser) = &mut self.cleanser
            && let Some(is_negative) = overflows(text, &column.ty)
        {
            match (cleanser.overflow(text, is_negative, &column.ty, &mut self.losses)?, &mut column.values) {
                (Some(value), Values::Integer(values)) => values.append_value(value as i64),
                (Some(value), Values::Decimal(values)) => values.append_value(value),
                _ => column.append_null(),
            }
            return Ok(());
        }
        column.append_null();
        match text {
            [] => Ok(()),
            _ if self.scalars.insists_on(&column.ty) => self.losses.refuse(text),
            _ => self.losses.note(Loss::Unparsed, text),
        }
    }

    #[inline]
    pub fn append_option(&mut self, text: Option<&[u8]>, column: &mut ColumnBuilder) -> Result<()> {
        match text {
            Some(text) => self.append(text, column)?,
            None => column.append_null(),
        }
        Ok(())
    }
}

/// For text that did not read as its type: whether it is negative, if it is a number that is merely too large.
fn overflows(text: &[u8], ty: &Type) -> Option<bool> {
    let (largest, scale) = largest_value(ty)?;
    let number = str::from_utf8(text).ok().filter(|text| !text.contains(char::is_alphabetic))?.parse::<f64>().ok()?;
    (number.abs() * 10_f64.powi(scale.into()) >= largest as f64).then_some(number < 0.0)
}

#[inline]
fn keep<T>(parsed: Parsed<T>, append: impl FnOnce(T)) -> Option<bool> {
    let (value, is_exact) = parsed?;
    append(value);
    Some(is_exact)
}

#[inline]
fn append_text(bytes: &[u8], ty: &Type, values: &mut StringViewBuilder, losses: &mut Losses) -> Result<()> {
    let replaced;
    let mut text = match str::from_utf8(bytes) {
        Ok(text) => text,
        Err(_) => {
            losses.note(Loss::NotUtf8, bytes)?;
            replaced = String::from_utf8_lossy(bytes);
            &replaced
        }
    };
    if let Type::Char(length) | Type::Varchar(Some(length)) = *ty {
        let is_padded = matches!(ty, Type::Char(_));
        text = if is_padded { text.trim_end_matches(' ') } else { text };
        if text.len() > length as usize
            && let Some((end, _)) = text.char_indices().nth(length as usize)
        {
            losses.note(Loss::TooLong, bytes)?;
            text = if is_padded { text[..end].trim_end_matches(' ') } else { &text[..end] };
        }
    }
    values.append_value(text);
    Ok(())
}

/// The usual number: a few digits, perhaps with a minus and a point. It gives the digits, and how many follow the point.
#[inline]
fn short_number(text: &[u8]) -> Option<(i64, u32)> {
    let unsigned = text.strip_prefix(b"-").unwrap_or(text);
    if !(1..=SHORT_NUMBER_LENGTH).contains(&unsigned.len()) {
        return None;
    }
    let (mut value, mut decimals) = (0, 0);
    for (index, byte) in unsigned.iter().enumerate() {
        match byte {
            b'0'..=b'9' => value = value * 10 + i64::from(byte - b'0'),
            b'.' if decimals == 0 && index + 1 < unsigned.len() => decimals = (unsigned.len() - index - 1) as u32,
            _ => return None,
        }
    }
    Some((if unsigned.len() < text.len() { -value } else { value }, decimals))
}

#[inline]
fn float(text: &[u8], ty: &Type) -> Parsed<f64> {
    let value = match (ty, short_number(text)) {
        (Type::Real, _) => parse_java_float::<f32>(str::from_utf8(text).ok()?)?.into(),
        // Both operands are exact, so the quotient is the nearest double. Only the text knows a zero's sign.
        (_, Some((digits, decimals))) if digits != 0 => digits as f64 / 10_i64.pow(decimals) as f64,
        _ => parse_java_float(str::from_utf8(text).ok()?)?,
    };
    Some((value, true))
}

#[inline]
fn decimal(text: &[u8], ty: &Type) -> Parsed<i128> {
    let Type::Decimal { precision, scale } = *ty else { return None };
    if let Some((digits, decimals)) = short_number(text)
        && let Some(missing @ 0..=18) = u32::from(scale).checked_sub(decimals)
    {
        return Some((within_precision(i128::from(digits) * i128::from(10_i64.pow(missing)), precision)?, true));
    }
    let value = within_precision(parse_decimal(str::from_utf8(text).ok()?, scale)?, precision)?;
    let fraction = text.iter().rposition(|byte| *byte == b'.').map_or(&[][..], |point| &text[point + 1..]);
    let surplus = fraction.get(scale.into()..).unwrap_or_default();
    let is_rounded = surplus.iter().any(|byte| *byte != b'0') && fraction.iter().all(u8::is_ascii_digit);
    Some((value, !is_rounded))
}

/// As Apache Commons reads it: in either alphabet, ignoring white space, and up to the first padding.
fn loose_base64(text: &[u8]) -> Option<Vec<u8>> {
    let mut digits = Vec::with_capacity(text.len());
    for byte in text.iter().filter(|byte| !byte.is_ascii_whitespace()) {
        digits.push(match byte {
            b'-' => b'+',
            b'_' => b'/',
            b'+' | b'/' | b'=' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => *byte,
            _ => return None,
        });
    }
    let length = digits.iter().take_while(|digit| **digit != b'=').count();
    BASE64.decode(&digits[..length - usize::from(length % 4 == 1)]).ok()
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn short_numbers_read_as_the_general_parsers_read_them() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let length = random.random_range(1..18);
            let text: String =
                (0..length).map(|_| char::from(*b"00123456789..-".choose(&mut random).unwrap())).collect();
            let double = float(text.as_bytes(), &Type::Double).map(|(value, _)| value.to_bits());
            assert_eq!(double, text.parse().ok().map(f64::to_bits), "{text}");
            let exact = decimal(text.as_bytes(), &Type::Decimal { precision: 38, scale: 4 }).map(|(value, _)| value);
            assert_eq!(exact, parse_decimal(&text, 4), "{text}");
        }
    }
}
