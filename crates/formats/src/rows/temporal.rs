//! Dates and timestamps as Hive reads them. It carries a field that is out of range, so February 30 is in March.

use chrono::NaiveDate;
use owlake_base::Result;
use owlake_functions::{TextCursor, TimestampPattern, billionths, parse_decimal};

use super::Options;
use super::scalars::{Parsed, ScalarParser, Spelling};

const MILLIS_PER_DAY: i64 = 86_400_000;
/// OpenX takes a whole number of this many characters for milliseconds, and a shorter one for seconds.
const MILLISECOND_DIGITS: usize = 13;

/// The table's `timestamp.formats`.
pub(super) struct TimestampFormats {
    patterns: Vec<TimestampPattern>,
    allows_millis: bool,
}

impl TimestampFormats {
    pub fn new(options: Options) -> Result<Self> {
        const PROPERTY: &str = "timestamp.formats";
        let mut texts = vec![String::new()];
        let mut characters = options.get(PROPERTY).unwrap_or_default().chars();
        while let Some(character) = characters.next() {
            match (character, texts.last_mut()) {
                (',', _) | (_, None) => texts.push(String::new()),
                ('\\', Some(text)) => text.extend(characters.next()),
                (_, Some(text)) => text.push(character),
            }
        }
        let mut formats = Self { patterns: Vec::new(), allows_millis: false };
        for text in texts.iter().map(|text| text.trim()).filter(|text| !text.is_empty()) {
            if text.eq_ignore_ascii_case("millis") {
                formats.allows_millis = true;
                continue;
            }
            let invalid =
                |cause: owlake_base::Error| options.invalid(PROPERTY, format!("is invalid: {}", cause.message));
            formats.patterns.push(TimestampPattern::joda(text).map_err(invalid)?);
        }
        Ok(formats)
    }

    #[inline]
    fn millis(&self, text: &str) -> Option<i64> {
        let by_pattern = self.patterns.iter().find_map(|pattern| pattern.parse_millis(text));
        by_pattern.or_else(|| self.allows_millis.then(|| whole_part(text, 0)).flatten())
    }
}

impl ScalarParser {
    /// Days since 1970. Whatever follows a space is ignored.
    pub fn date(&self, text: &str) -> Parsed<i64> {
        if self.spelling == Spelling::Csv
            && let Some(millis) = self.timestamp_formats.millis(text.trim_ascii())
        {
            return Some((millis.div_euclid(MILLIS_PER_DAY), millis % MILLIS_PER_DAY == 0));
        }
        let mut cursor = TextCursor::new(text.trim_ascii());
        match read_date(&mut cursor) {
            Some((days, is_exact)) if cursor.end().is_some() => Some((days, is_exact)),
            Some((days, is_exact)) if cursor.skip(b' ') => {
                Some((days, is_exact && cursor.rest().bytes().all(|byte| b"0:.".contains(&byte))))
            }
            _ if matches!(self.spelling, Spelling::Csv | Spelling::OpenX) => {
                Some((text.parse::<i32>().ok()?.into(), true))
            }
            _ => None,
        }
    }

    /// Microseconds since 1970, rounded to `digits` of a second.
    pub fn timestamp(&self, text: &str, digits: u8) -> Parsed<i64> {
        let text = if matches!(self.spelling, Spelling::OpenX | Spelling::Java) { text } else { text.trim_ascii() };
        let allows_zone = matches!(self.spelling, Spelling::Csv | Spelling::OpenX);
        let of_millis = |millis: i64| Some((millis.checked_mul(1000)?, true));
        (self.timestamp_formats.millis(text).and_then(of_millis))
            .or_else(|| read_timestamp(text, allows_zone, digits))
            .or_else(|| of_millis(self.epoch_millis(text)?))
    }

    fn epoch_millis(&self, text: &str) -> Option<i64> {
        match self.spelling {
            Spelling::Csv => text.parse().ok(),
            Spelling::OpenX if text.contains('.') || text.len() < MILLISECOND_DIGITS => whole_part(text, 3),
            Spelling::OpenX => text.parse().ok(),
            Spelling::Text | Spelling::HiveJson | Spelling::Java => None,
        }
    }
}

/// A decimal number times ten to `exponent`, without its fraction.
fn whole_part(text: &str, exponent: u8) -> Option<i64> {
    const GUARD_DIGITS: u8 = 15;
    let scaled = parse_decimal(text, exponent + GUARD_DIGITS).filter(|_| !text.contains(['e', 'E']))?;
    (scaled / 10_i128.pow(GUARD_DIGITS.into())).try_into().ok()
}

#[inline]
fn read_date(cursor: &mut TextCursor) -> Parsed<i64> {
    let year = cursor.sign().unwrap_or(1) * cursor.number(1, 9)?;
    let (month, day) = (field_after(b'-', cursor)?, field_after(b'-', cursor)?);
    if let Some(date) = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32) {
        return Some((date.to_epoch_days().into(), true));
    }
    let months = year * 12 + month - 1;
    let first = NaiveDate::from_ymd_opt(months.div_euclid(12) as i32, months.rem_euclid(12) as u32 + 1, 1)?;
    Some((i64::from(first.to_epoch_days()) + day - 1, false))
}

/// Microseconds from `2024-03-01 10:20:30.5`, or from ISO 8601, where the seconds are optional.
fn read_timestamp(text: &str, allows_zone: bool, digits: u8) -> Parsed<i64> {
    let mut cursor = TextCursor::new(text);
    let (days, is_exact_date) = read_date(&mut cursor)?;
    let is_iso = cursor.peek() != Some(b' ');
    let (hour, minute) = (field_after(if is_iso { b'T' } else { b' ' }, &mut cursor)?, field_after(b':', &mut cursor)?);
    let second = if is_iso && cursor.peek() != Some(b':') { 0 } else { field_after(b':', &mut cursor)? };
    let nanos = if cursor.skip(b'.') { cursor.digits(9).map_or(0, billionths) } else { 0 };
    let mut offset_minutes = 0;
    if allows_zone
        && is_iso
        && !cursor.skip(b'Z')
        && let Some(sign) = cursor.sign()
    {
        let hours = cursor.number(2, 2)?;
        cursor.skip(b':');
        offset_minutes = sign * (hours * 60 + cursor.number(2, 2)?);
    }
    cursor.end()?;
    let seconds = (hour * 60 + minute - offset_minutes) * 60 + second;
    let fraction = if digits <= 3 { (nanos + 500_000) / 1_000_000 * 1000 } else { (nanos + 500) / 1000 };
    let microseconds = (days * MILLIS_PER_DAY + seconds * 1000).checked_mul(1000)?.checked_add(fraction)?;
    Some((microseconds, is_exact_date && hour < 24 && minute < 60 && second < 60))
}

#[inline]
fn field_after(separator: u8, cursor: &mut TextCursor) -> Option<i64> {
    cursor.require(separator)?;
    cursor.number(1, 9)
}
