//! Intervals as PostgreSQL spells them, such as `1 year 2 mons` and `3 days 04:05:06`.

use std::fmt::Write;

use super::dates::Part;
use crate::datetime::MILLIS_PER_DAY;

/// The months and the milliseconds that a text stands for. A bare number is seconds.
pub fn interval_parts(text: &str) -> Option<(i64, i64)> {
    let text = text.trim().trim_start_matches('@').to_ascii_lowercase();
    let (text, direction) = text.strip_suffix("ago").map_or((text.as_str(), 1.0), |rest| (rest, -1.0));
    let (mut months, mut millis, mut rest) = (0.0, 0.0, Some(text.trim()).filter(|text| !text.is_empty())?);
    while !rest.is_empty() {
        let (amount, after) =
            rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && !"+-.:".contains(it)).unwrap_or(rest.len()));
        let after = after.trim_start();
        let (unit, after) = after.split_at(after.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(after.len()));
        rest = after.trim_start_matches([' ', ',']);
        let sign = if amount.starts_with('-') { -1.0 } else { 1.0 };
        let numbers = |separator| {
            amount
                .trim_start_matches(['+', '-'])
                .split(separator)
                .map(|it| it.parse::<f64>().ok())
                .collect::<Option<Vec<_>>>()
        };
        if unit.is_empty() && amount.contains(':') {
            let clock = numbers(':').filter(|fields| fields.len() <= 3)?;
            millis +=
                sign * clock.iter().zip([3_600_000.0, 60_000.0, 1000.0]).map(|(count, size)| count * size).sum::<f64>();
        } else if let (&[years, extra], "") = (&numbers('-')?[..], unit) {
            months += sign * (years * 12.0 + extra);
        } else {
            let bare = if rest.is_empty() { Part::Second } else { Part::Day };
            let (part, count) =
                (if unit.is_empty() { bare } else { Part::named(unit).ok()? }, amount.parse::<f64>().ok()?);
            match part.months() {
                Some(size) => months += count * size as f64,
                None => millis += count * part.micros()? as f64 / 1000.0,
            }
        }
    }
    // The fraction of a month counts 30 days. What is finer than a millisecond has no place in an interval.
    let (months, millis) =
        (months.trunc() * direction, (millis + months.fract() * 30.0 * MILLIS_PER_DAY as f64) * direction);
    ((millis - millis.round()).abs() < 1e-4 && months.abs() < 2e9 && millis.abs() < 9e15)
        .then(|| (months as i64, millis.round() as i64))
}

pub(super) fn write_months(out: &mut String, months: i64) {
    write_count(out, months / 12, "year");
    write_count(out, months % 12, "mon");
    if out.is_empty() {
        out.push_str("00:00:00");
    }
}

pub(super) fn write_duration(out: &mut String, millis: i64) {
    write_count(out, millis / MILLIS_PER_DAY, "day");
    let rest = (millis % MILLIS_PER_DAY).abs();
    if rest != 0 || out.is_empty() {
        let (gap, sign) = (if out.is_empty() { "" } else { " " }, if millis < 0 { "-" } else { "" });
        let seconds = rest / 1000;
        _ = write!(
            out,
            "{gap}{sign}{:02}:{:02}:{:02}.{:03}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60,
            rest % 1000
        );
        out.truncate(out.trim_end_matches('0').trim_end_matches('.').len());
    }
}

fn write_count(out: &mut String, count: i64, unit: &str) {
    if count != 0 {
        _ = write!(out, "{}{count} {unit}{}", if out.is_empty() { "" } else { " " }, if count == 1 { "" } else { "s" });
    }
}
