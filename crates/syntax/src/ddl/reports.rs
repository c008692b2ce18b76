use owlake_base::{Result, error};

use super::CreateReport;
use super::cursor::Cursor;
use super::views::on_conflict;

const DAY: u64 = 86_400;
const MAX_INTERVAL_DAYS: u64 = 366;
/// Singular, plural and length in seconds, from the longest.
const UNITS: [(&str, &str, u64); 4] =
    [("DAY", "DAYS", DAY), ("HOUR", "HOURS", 3600), ("MINUTE", "MINUTES", 60), ("SECOND", "SECONDS", 1)];

/// Parses what follows CREATE [OR REPLACE] REPORT.
pub fn create_report(cursor: &mut Cursor, or_replace: bool) -> Result<CreateReport> {
    let on_conflict = on_conflict(cursor, or_replace)?;
    let report = cursor.table_name()?;
    cursor.expect("FROM")?;
    let views = cursor.separated(",", Cursor::table_name)?;
    cursor.expect("TO")?;
    Ok(CreateReport {
        report,
        on_conflict,
        views,
        destination_position: cursor.position(),
        destination: cursor.string()?,
        interval_seconds: cursor.after("REFRESH EVERY INTERVAL", interval_seconds)?,
    })
}

/// Writes an interval in the longest unit that divides it.
pub fn interval_text(seconds: u64) -> String {
    let (unit, _, length) = UNITS.into_iter().find(|(.., length)| seconds.is_multiple_of(*length)).unwrap_or(UNITS[3]);
    format!("INTERVAL '{}' {unit}", seconds / length)
}

pub fn interval_seconds(cursor: &mut Cursor) -> Result<u64> {
    let position = cursor.position();
    let count = cursor.value()?;
    let Some((.., length)) =
        UNITS.into_iter().find(|(one, many, _)| cursor.accept(one) || cursor.is_at(many) && cursor.accept(many))
    else {
        return Err(cursor.mismatch());
    };
    let seconds = count.trim().parse::<u64>().ok().and_then(|count| count.checked_mul(length));
    seconds.filter(|seconds| (1..=MAX_INTERVAL_DAYS * DAY).contains(seconds)).ok_or_else(|| {
        error!(
            InvalidLiteral,
            "An interval of refreshes is a whole number of units, from 1 second to {MAX_INTERVAL_DAYS} days"
        )
        .at(position)
    })
}
