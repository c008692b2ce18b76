//! Dates, times, zones and intervals: their functions, and the logic that casts and operators share with them.

pub(crate) mod epochs;
pub(crate) mod fields;
pub(crate) mod formatting;
pub(crate) mod preimage;
pub(crate) mod units;
pub(crate) mod zones;

mod calendar;
mod cursor;
mod intervals;
mod iso;
mod moment;
mod pattern;
mod text;
mod zone;

use owlake_base::Type;

pub(crate) use calendar::{CivilDate, MILLIS_PER_DAY, SECONDS_PER_DAY, day_of_week, first_day_of_year, iso_week};
pub use cursor::{Cursor as TextCursor, billionths};
pub use fields::extract;
pub(crate) use intervals::{parse_interval, write_duration, write_months};
pub(crate) use moment::Moment;
pub use pattern::TimestampPattern;
pub(crate) use text::{Written, parse_date, write_date, write_moment};
pub(crate) use zone::Zone;
pub use zones::at_time_zone;

/// Whether it is a date, time or timestamp.
pub(crate) fn is_temporal(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Time(_) | Type::TimeWithZone(_) | Type::Timestamp(_) | Type::TimestampWithZone(_))
}

fn fraction_digits(ty: &Type) -> u8 {
    match *ty {
        Type::Time(digits) | Type::TimeWithZone(digits) | Type::Timestamp(digits) | Type::TimestampWithZone(digits) => {
            digits
        }
        _ => 0,
    }
}
