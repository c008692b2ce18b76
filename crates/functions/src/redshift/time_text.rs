//! Dates and times in the spellings that Redshift reads without a format. Where the order is open, the month is first.

use owlake_base::Type;

use crate::datetime::{CivilDate, Moment, SECONDS_PER_DAY, TextCursor, Zone, billionths};

#[rustfmt::skip]
pub(super) const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
];

#[derive(Clone, Copy)]
enum Field {
    /// With how many digits it had.
    Number(i64, usize),
    Month(i64),
}

/// A type without a zone keeps the clock's reading, whatever zone the text names.
pub(super) fn read_moment(text: &str, ty: &Type) -> Option<Moment> {
    let mut cursor = TextCursor::new(text.trim());
    let is_time = matches!(ty, Type::Time(_) | Type::TimeWithZone(_));
    let has_date = !is_time || !text.trim().trim_start_matches(|it: char| it.is_ascii_digit()).starts_with(':');
    let days = if !has_date || cursor.skip_text("epoch") { 0 } else { read_date(&mut cursor)? };
    while cursor.skip(b' ') || cursor.skip(b'T') {}
    let has_clock = cursor.peek().is_some_and(|byte| byte.is_ascii_digit());
    let (seconds, nanos) = if has_clock { read_clock(&mut cursor)? } else { (0, 0) };
    let zone = read_zone(cursor.rest().trim())?;
    let zone = if matches!(ty, Type::TimestampWithZone(_) | Type::TimeWithZone(_)) { zone } else { Zone::UTC };
    Some(Moment::from_local(days * SECONDS_PER_DAY + seconds, nanos, zone).in_utc().converted_to(ty))
}

pub(super) fn read_zone(text: &str) -> Option<Zone> {
    let mut cursor = TextCursor::new(text);
    if text.is_empty() || text.eq_ignore_ascii_case("z") {
        return Some(Zone::UTC);
    }
    let Some(sign) = cursor.sign() else { return named_zone(text) };
    let hours = cursor.number(1, 2)?;
    cursor.skip(b':');
    let minutes = cursor.number(2, 2).unwrap_or(0);
    cursor.end().and(Zone::from_minutes(sign * (hours * 60 + minutes)))
}

/// An abbreviation stands for one offset all year.
fn named_zone(name: &str) -> Option<Zone> {
    #[rustfmt::skip]
    const ABBREVIATIONS: &[(&str, i64)] = &[
        ("PST", -480), ("PDT", -420), ("MST", -420), ("MDT", -360), ("CST", -360), ("CDT", -300), ("EST", -300),
        ("EDT", -240), ("AKST", -540), ("AKDT", -480), ("HST", -600), ("BST", 60), ("CET", 60), ("CEST", 120),
        ("EET", 120), ("EEST", 180), ("MSK", 180), ("JST", 540), ("KST", 540), ("SGT", 480), ("AEST", 600), ("AEDT", 660),
    ];
    match ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some((_, minutes)) => Zone::from_minutes(*minutes),
        None => Zone::parse(name).or_else(|| {
            let known = chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(name))?;
            Zone::parse(known.name())
        }),
    }
}

/// Its name, or the first three letters of it.
pub(super) fn read_month(cursor: &mut TextCursor) -> Option<i64> {
    let index = MONTHS.iter().position(|name| cursor.skip_text(name) || cursor.skip_text(&name[..3]))?;
    Some(index as i64 + 1)
}

pub(super) fn full_year(two_digits: i64) -> i64 {
    two_digits + if two_digits < 70 { 2000 } else { 1900 }
}

fn read_date(cursor: &mut TextCursor) -> Option<i64> {
    use Field::{Month, Number};
    let mut field = |is_first: bool| {
        while !is_first && b"-/., ".iter().any(|separator| cursor.skip(*separator)) {}
        match cursor.digits(8) {
            Some(digits) => Some(Number(digits.parse().ok()?, digits.len())),
            None => read_month(cursor).map(Month),
        }
    };
    let (year, month, day) = match field(true)? {
        Number(packed, 8) => (packed / 10_000, packed / 100 % 100, packed % 100),
        first => match (first, field(false)?, field(false)?) {
            (Number(year, 3..), Number(month, _) | Month(month), Number(day, _)) => (year, month, day),
            (Number(day, _), Month(month), Number(year, digits))
            | (Number(month, _) | Month(month), Number(day, _), Number(year, digits)) => {
                (if digits <= 2 { full_year(year) } else { year }, month, day)
            }
            _ => return None,
        },
    };
    Some(CivilDate::new(year, month.try_into().ok()?, day.try_into().ok()?).filter(|_| year <= 294_276)?.days())
}

/// Seconds since midnight, and their fraction.
fn read_clock(cursor: &mut TextCursor) -> Option<(i64, i64)> {
    let mut hour = cursor.number(1, 2)?;
    let has_colons = cursor.skip(b':');
    let minute = cursor.number(if has_colons { 1 } else { 2 }, 2)?;
    let second =
        if has_colons && !cursor.skip(b':') { 0 } else { cursor.number(1, 2).or((!has_colons).then_some(0))? };
    let nanos = if cursor.skip(b'.') { billionths(cursor.digits(usize::MAX)?) } else { 0 };
    cursor.skip(b' ');
    if let Some(half) = ["am", "pm"].iter().position(|word| cursor.rest().len() == 2 && cursor.skip_text(word)) {
        hour = Some(hour).filter(|hour| *hour <= 12)? % 12 + 12 * half as i64;
    }
    (hour < 24 && minute < 60 && second < 60).then_some((hour * 3600 + minute * 60 + second, nanos))
}
