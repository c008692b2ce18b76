//! Dates and times by templates such as `YYYY-MM-DD HH24:MI:SS`.

use std::fmt::Write;

use arrow::array::ArrayRef;
use owlake_base::{Result, Type, error};

use super::dates::WEEKDAYS;
use super::time_text::{MONTHS, full_year, read_moment, read_month, read_zone};
use crate::casts::Conversion;
use crate::datetime::{
    CivilDate, Moment, SECONDS_PER_DAY, TextCursor, Zone, billionths, day_of_week, first_day_of_year, iso_week,
};
use crate::kernel::Call;
use crate::table::{Function, kernel};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.to_char",
        "A time as text, by a template such as `YYYY-MM-DD HH24:MI`.",
        &[kernel(
            "(timestamp(p), varchar) -> varchar; (timestamp(p) with time zone, varchar) -> varchar; (time(p), varchar) -> varchar",
            |call| {
                call.prepared(
                    1,
                    |text| Ok(Template::new(text)),
                    |call, template| {
                        let moments = call.column::<Moment>(0)?;
                        call.write(|row, out| {
                            template.write(out, moments.get(row).in_utc());
                            Ok(())
                        })
                    },
                )
            },
        )],
    ),
    Function::new(
        "rs.to_date",
        "Reads a date by a template. A day past the month's end runs on into the next, unless the third argument is true.",
        &[kernel("(varchar, varchar, boolean?) -> date", read)],
    ),
    Function::new(
        "rs.to_timestamp",
        "Reads a timestamp as `to_date` reads a date.",
        &[kernel("(varchar, varchar, boolean?) -> timestamp(6) with time zone", read)],
    ),
];

/// The longer of two that start alike comes first.
#[rustfmt::skip]
const FIELDS: &[&str] = &[
    "YYYY", "YYY", "YY", "Y", "IYYY", "IW", "ID", "MONTH", "MON", "MM", "MI", "MS", "US", "DAY", "DDD", "DD", "DY", "D",
    "HH24", "HH12", "HH", "SSSS", "SS", "AM", "PM", "A.M.", "P.M.", "WW", "W", "Q", "CC", "J", "TZ", "OF",
];
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

struct Template(Vec<Piece>);

enum Piece {
    Text(char),
    Field { name: &'static str, written: String, is_padded: bool, is_ordinal: bool },
}

/// How COPY reads dates and times.
pub struct TimeFormat(Reading);

enum Reading {
    Usual,
    /// With the ticks in a second.
    Epoch(i64),
    ByTemplate(Template),
}

impl TimeFormat {
    /// `auto`, `epochsecs`, `epochmillisecs` or a template.
    pub fn new(name: &str) -> Self {
        Self(match name.to_ascii_lowercase().as_str() {
            "auto" => Reading::Usual,
            "epochsecs" => Reading::Epoch(1),
            "epochmillisecs" => Reading::Epoch(1000),
            _ => Reading::ByTemplate(Template::new(name)),
        })
    }

    /// A text that does not fit becomes NULL.
    pub fn read(&self, texts: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
        Conversion::lenient(texts, &Type::VARCHAR, ty).each(|text: &str| match &self.0 {
            Reading::Usual => read_moment(text, ty),
            Reading::Epoch(ticks) => {
                let count = text.trim().parse::<i64>().ok().filter(|count| (count / ticks).abs() < 1 << 42)?;
                Some(Moment::from_ticks(count, *ticks).converted_to(ty))
            }
            Reading::ByTemplate(template) => Some(template.read(text, true)?.converted_to(ty)),
        })
    }
}

fn read(call: &Call) -> Result<ArrayRef> {
    call.prepared(
        1,
        |text| Ok(Template::new(text)),
        |call, template| {
            let (texts, is_strict) = (call.column::<&str>(0)?, call.optional::<bool>(2)?);
            call.map(|row| {
                let moment = template.read(texts.get(row), is_strict.as_ref().is_some_and(|flags| flags.get(row)));
                let misfit = || error!(InvalidFunctionArgument, "'{:.80}' does not fit the template", texts.get(row));
                Ok(moment.ok_or_else(misfit)?.converted_to(call.return_type()))
            })
        },
    )
}

impl Template {
    fn new(text: &str) -> Self {
        let (mut pieces, mut cursor) = (Vec::new(), text);
        let strip = |text: &mut &str, word: &str| {
            let matches = text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
            matches.then(|| *text = &text[word.len()..]).is_some()
        };
        while !cursor.is_empty() {
            let is_padded = !strip(&mut cursor, "FM");
            let start = cursor;
            if let Some(name) = FIELDS.iter().find(|name| strip(&mut cursor, name)) {
                let written = start[..name.len()].to_owned();
                pieces.push(Piece::Field { name, written, is_padded, is_ordinal: strip(&mut cursor, "TH") });
            } else if let Some(quoted) = cursor.strip_prefix('"') {
                let text;
                (text, cursor) = quoted.split_once('"').unwrap_or((quoted, ""));
                pieces.extend(text.chars().map(Piece::Text));
            } else {
                let mut characters = cursor.chars();
                pieces.extend(characters.next().map(Piece::Text));
                cursor = characters.as_str();
            }
        }
        Self(pieces)
    }

    fn write(&self, out: &mut String, moment: Moment) {
        for piece in &self.0 {
            match piece {
                Piece::Text(character) => out.push(*character),
                Piece::Field { name, written, is_padded, is_ordinal } => match number(name, moment) {
                    Some((value, width)) => {
                        _ = write!(out, "{value:0width$}", width = if *is_padded { width } else { 0 });
                        out.push_str(&if *is_ordinal {
                            in_case_of(written, ordinal_suffix(value))
                        } else {
                            String::new()
                        });
                    }
                    None => {
                        let width = if *is_padded && matches!(*name, "MONTH" | "DAY") { 9 } else { 0 };
                        _ = write!(out, "{:width$}", in_case_of(written, word(name, moment)));
                    }
                },
            }
        }
    }

    /// Any separator stands for any other, and the text may end early.
    fn read(&self, text: &str, is_strict: bool) -> Option<Moment> {
        let (mut year, mut month, mut day, mut seconds, mut nanos) = (1, 1, 1, 0, 0);
        let (mut hour, mut half_day, mut zone, mut counts_days) = (0, None, Zone::UTC, false);
        let mut cursor = TextCursor::new(text.trim());
        for piece in &self.0 {
            let Some(next) = cursor.rest().chars().next() else { break };
            let (name, is_ordinal) = match piece {
                Piece::Field { name, is_ordinal, .. } => (*name, *is_ordinal),
                Piece::Text(expected) => {
                    if !next.is_alphanumeric() || next.eq_ignore_ascii_case(expected) {
                        cursor = TextCursor::new(&cursor.rest()[next.len_utf8()..]);
                    }
                    continue;
                }
            };
            while cursor.skip(b' ') {}
            let below = |value: Option<i64>, end: i64| value.filter(|value| *value < end || !is_strict);
            match name {
                "YYYY" | "IYYY" => year = cursor.number(1, 4)?,
                "YYY" | "YY" | "Y" => year = full_year(cursor.number(1, name.len())? % 100),
                "MM" => month = cursor.number(1, 2)?,
                "MONTH" | "MON" => month = read_month(&mut cursor)?,
                "DD" => day = cursor.number(1, 2)?,
                "DDD" => (day, counts_days) = (cursor.number(1, 3)?, true),
                "J" => (year, day, counts_days) = (1970, cursor.number(1, 7)? - JULIAN_DAY_OF_1970 + 1, true),
                "HH24" | "HH12" | "HH" => hour = below(cursor.number(1, 2), 24)?,
                "MI" => seconds += 60 * below(cursor.number(1, 2), 60)?,
                "SS" => seconds += below(cursor.number(1, 2), 60)?,
                "SSSS" => seconds += cursor.number(1, 5)?,
                "MS" | "US" => nanos = billionths(cursor.digits(9)?),
                "AM" | "PM" | "A.M." | "P.M." => {
                    half_day =
                        Some(["AM", "PM", "A.M.", "P.M."].iter().position(|word| cursor.skip_text(word))? as i64 % 2);
                }
                "DAY" | "DY" => {
                    _ = WEEKDAYS.iter().find(|name| cursor.skip_text(name) || cursor.skip_text(&name[..3]))?
                }
                "TZ" | "OF" => (zone, cursor) = (read_zone(cursor.rest())?, TextCursor::new("")),
                _ => return None,
            }
            if name == "SS" && is_strict && !self.has("MS") && !self.has("US") && cursor.skip(b'.') {
                nanos = billionths(cursor.digits(9)?);
            }
            if is_ordinal {
                ["st", "nd", "rd", "th"].iter().find(|suffix| cursor.skip_text(suffix))?;
            }
        }
        let first = CivilDate::new(year, month.try_into().ok()?, 1)?;
        if is_strict && !counts_days {
            cursor.end().and(CivilDate::new(year, first.month, day.try_into().ok()?))?;
        }
        let hour = half_day.map_or(hour, |half| hour % 12 + 12 * half);
        Some(
            Moment::from_local((first.days() + day - 1) * SECONDS_PER_DAY + hour * 3600 + seconds, nanos, zone)
                .in_utc(),
        )
    }

    fn has(&self, field: &str) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Field { name, .. } if *name == field))
    }
}

/// A field's value and width, if it is a number.
fn number(name: &str, moment: Moment) -> Option<(i64, usize)> {
    let (date, days, clock) = (moment.date(), moment.local_days(), moment.second_of_day());
    let day_of_year = days - first_day_of_year(date.year) + 1;
    Some(match name {
        "YYYY" => (date.year, 4),
        "YYY" | "YY" | "Y" => (date.year % 10_i64.pow(name.len() as u32), name.len()),
        "IYYY" => (iso_week(days).0, 4),
        "IW" => (iso_week(days).1, 2),
        "ID" => (day_of_week(days), 1),
        "MM" => (date.month.into(), 2),
        "DDD" => (day_of_year, 3),
        "DD" => (date.day.into(), 2),
        "D" => (day_of_week(days) % 7 + 1, 1),
        "HH24" => (clock / 3600, 2),
        "HH12" | "HH" => ((clock / 3600 + 11) % 12 + 1, 2),
        "MI" => (clock / 60 % 60, 2),
        "SSSS" => (clock, 1),
        "SS" => (clock % 60, 2),
        "MS" => (moment.nanos / 1_000_000, 3),
        "US" => (moment.nanos / 1000, 6),
        "WW" => ((day_of_year + 6) / 7, 2),
        "W" => (i64::from(date.day + 6) / 7, 1),
        "Q" => (i64::from(date.month + 2) / 3, 1),
        "CC" => ((date.year + 99) / 100, 2),
        "J" => (days + JULIAN_DAY_OF_1970, 1),
        _ => return None,
    })
}

fn word(name: &str, moment: Moment) -> &'static str {
    let (month, day) =
        (MONTHS[moment.date().month as usize - 1], WEEKDAYS[day_of_week(moment.local_days()) as usize - 1]);
    let half = usize::from(moment.second_of_day() >= SECONDS_PER_DAY / 2);
    match name {
        "MONTH" => month,
        "MON" => &month[..3],
        "DAY" => day,
        "DY" => &day[..3],
        "AM" | "PM" => ["AM", "PM"][half],
        "A.M." | "P.M." => ["A.M.", "P.M."][half],
        "TZ" => "UTC",
        _ => "+00",
    }
}

/// `MON` gives `JAN`, `Mon` gives `Jan` and `mon` gives `jan`.
fn in_case_of(written: &str, word: &str) -> String {
    match (written.contains(char::is_uppercase), written.contains(char::is_lowercase)) {
        (true, false) => word.to_uppercase(),
        (false, _) => word.to_lowercase(),
        (true, true) => word.to_owned(),
    }
}

fn ordinal_suffix(value: i64) -> &'static str {
    match (value % 100 / 10, value % 10) {
        (1, _) | (_, 0 | 4..) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        _ => "rd",
    }
}
