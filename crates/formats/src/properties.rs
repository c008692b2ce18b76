//! Reading a table's properties, and naming the faulty ones.

use std::fmt::Display;

use chrono::TimeDelta;
use owlake_base::{Error, Result, did_you_mean, error};
use owlake_catalog::Table;

use crate::cleansing::Policy;
use crate::listing::tail::{self, TailSettings};
use crate::partitions::time::{self, TimeColumn};

/// Refuses faulty `owlake.*` properties, when a table is made and after each change.
pub fn check_properties(table: &Table) -> Result<()> {
    let known = || time::PROPERTIES.iter().chain(&tail::PROPERTIES);
    let is_unknown = |name: &&String| {
        let name = name.to_lowercase();
        name.starts_with("owlake.") && known().all(|known| *known != name)
    };
    if let Some(name) = table.parameters.keys().find(is_unknown) {
        return Err(fault(table, name, "is not one that owlake has").with_hint(did_you_mean(name, known())));
    }
    Policy::of(table)?;
    TimeColumn::of(table)?;
    TailSettings::of(table).map(drop)
}

/// Names of keys are in lower case, while their properties stay as written.
pub(crate) fn property<'a>(table: &'a Table, name: &str) -> Option<&'a str> {
    table.parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}

/// Such as `90 minutes`, `1 day` or `0`.
pub(crate) fn duration(table: &Table, name: &str) -> Result<Option<TimeDelta>> {
    let Some(text) = property(table, name).map(|text| text.trim().to_lowercase()) else { return Ok(None) };
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let count = text[..text.len() - unit.len()].parse::<u32>().ok().map(i64::from);
    Ok(Some(match (count, unit.trim_start().trim_end_matches('s')) {
        (Some(0), "") => TimeDelta::zero(),
        (Some(count), "second") => TimeDelta::seconds(count),
        (Some(count), "minute") => TimeDelta::minutes(count),
        (Some(count), "hour") => TimeDelta::hours(count),
        (Some(count), "day") => TimeDelta::days(count),
        _ => {
            return invalid(
                table,
                name,
                "must be a whole number of seconds, minutes, hours or days, such as '2 hours'",
            );
        }
    }))
}

pub(crate) fn invalid<T>(table: &Table, property: &str, problem: impl Display) -> Result<T> {
    Err(fault(table, property, problem))
}

pub(crate) fn fault(table: &Table, property: &str, problem: impl Display) -> Error {
    error!(InvalidTableProperty, "Property '{property}' of table {} {problem}", table.qualified_name())
}
