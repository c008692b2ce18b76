//! Functions of dates and times. A difference counts the boundaries that are crossed.

use arrow::array::ArrayRef;
use owlake_base::{Result, Type, bail, error};

use super::time_text::read_zone;
use super::{athena, cast};
use crate::datetime::{CivilDate, MILLIS_PER_DAY, Moment, SECONDS_PER_DAY, Zone, day_of_week, first_day_of_year};
use crate::kernel::{Call, scalar};
use crate::table::{Function, kernel, rewrite};
use crate::{Context, Typed};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.add_months",
        "Adds months. The last day of a month leads to the last day of another.",
        &[kernel("(timestamp(p), integer) -> timestamp(6)", |call| {
            call.map2(|moment: Moment, months: i64| {
                let (from, to) = (moment.date(), moment.date().add_months(months));
                Ok(moment.on_day(if from == from.last_of_month() { to.last_of_month() } else { to }.days()))
            })
        })],
    ),
    Function::new(
        "rs.convert_timezone",
        "What the clocks of the target zone show when those of the source zone, or UTC, show a timestamp.",
        &[
            kernel("(varchar, timestamp(p)) -> timestamp(6)", |call| convert_zone(call, None, 0)),
            kernel("(varchar, varchar, timestamp(p)) -> timestamp(6)", |call| convert_zone(call, Some(0), 1)),
        ],
    ),
    Function::new("rs.current_timestamp", "The instant at which the statement started.", &[rewrite("() -> timestamp(6) with time zone", now)])
        .also(&["rs.now"]),
    Function::new(
        "rs.date",
        "The date of a timestamp.",
        &[rewrite("(date) -> date; (timestamp(p)) -> date; (varchar) -> date", |_, mut given, ty| cast(given.swap_remove(0), ty, false))],
    ),
    Function::new(
        "rs.date_cmp",
        "-1, 0 or 1, as the first is before, at or after the second.",
        &[kernel("(timestamp(p), timestamp(p)) -> integer", |call| {
            call.map2(|left: Moment, right: Moment| Ok(left.total_nanos().cmp(&right.total_nanos()) as i64))
        })],
    )
    .also(&["rs.timestamp_cmp", "rs.timestamptz_cmp"]),
    Function::new(
        "rs.date_part",
        "One part of a date or time, such as `year` or `epoch`.",
        &[rewrite("(varchar, date) -> double; (varchar, timestamp(p)) -> double; (varchar, time(p)) -> double; (varchar, interval day to second) -> double; (varchar, interval year to month) -> double", date_part)],
    )
    .also(&["rs.pgdate_part"]),
    Function::new("rs.date_part_year", "The year.", &[kernel("(timestamp(p)) -> integer", |call| call.map1(|moment: Moment| Ok(moment.date().year)))]),
    Function::new(
        "rs.date_trunc",
        "The start of the year, week, hour or other part that holds a timestamp. Weeks start on Monday.",
        &[rewrite("(varchar, timestamp(p)) -> timestamp(6); (varchar, timestamp(p) with time zone) -> timestamp(6) with time zone", date_trunc)],
    ),
    Function::new(
        "rs.dateadd",
        "Adds a number of days, months or other parts.",
        &[kernel("(varchar, bigint, timestamp(p)) -> timestamp(6); (varchar, bigint, time(p)) -> time(6)", date_add)],
    ),
    Function::new(
        "rs.datediff",
        "How many boundaries of a part lie between two times. Weeks start on Sunday.",
        &[kernel("(varchar, timestamp(p), timestamp(p)) -> bigint; (varchar, time(p), time(p)) -> bigint", |call| {
            call.prepared(0, Part::named, |call, part| {
                call.map3(|_: &str, from: Moment, to: Moment| Ok(part.index_of(to)? - part.index_of(from)?))
            })
        })],
    ),
    Function::new(
        "rs.extract",
        "`extract(part FROM value)`: the same as `date_part`, as a whole number.",
        &[rewrite("(varchar, date) -> bigint; (varchar, timestamp(p)) -> bigint; (varchar, time(p)) -> bigint; (varchar, interval day to second) -> bigint; (varchar, interval year to month) -> bigint", extract)],
    ),
    Function::new("rs.getdate", "The timestamp at which the statement started, in whole seconds.", &[rewrite("() -> timestamp(6)", |context, _, ty| {
        Ok(Typed::constant(scalar(Moment { nanos: 0, ..context.read_clock().into() }, ty)?, ty.clone()))
    })]),
    Function::new(
        "rs.last_day",
        "The last day of the month.",
        &[kernel("(timestamp(p)) -> date", |call| call.map1(|moment: Moment| Ok(moment.date().last_of_month().days())))],
    ),
    Function::new(
        "rs.months_between",
        "The months from the second date to the first, with 31 days to a month for the fraction.",
        &[kernel("(timestamp(p), timestamp(p)) -> double", |call| {
            call.map2(|later: Moment, earlier: Moment| {
                let (later, earlier) = (later.date(), earlier.date());
                let are_last = later == later.last_of_month() && earlier == earlier.last_of_month();
                let days = if are_last { 0.0 } else { f64::from(later.day) - f64::from(earlier.day) };
                Ok((later.months() - earlier.months()) as f64 + days / 31.0)
            })
        })],
    ),
    Function::new("rs.next_day", "The first later date that is the named day of the week.", &[kernel("(timestamp(p), varchar) -> date", next_day)]),
    Function::new("rs.sysdate", "The timestamp at which the statement started.", &[rewrite("() -> timestamp(6)", now)])
        .also(&["rs.localtimestamp"]),
    Function::new(
        "rs.timezone",
        "`value AT TIME ZONE zone`: reads a timestamp as that zone's, or shows an instant as that zone's clocks do.",
        &[
            kernel("(varchar, timestamp(p)) -> timestamp(6) with time zone", |call| {
                call.prepared(0, zone, |call, zone| call.map2(|_: &str, local: Moment| Ok(instant(local, *zone))))
            }),
            kernel("(varchar, timestamp(p) with time zone) -> timestamp(6)", |call| convert_zone(call, None, 0)),
        ],
    ),
    Function::new(
        "rs.$part",
        "",
        &[kernel("(varchar, timestamp(p)) -> bigint; (varchar, time(p)) -> bigint", |call| {
            call.prepared(0, Part::named, |call, part| call.map2(|_: &str, moment: Moment| Ok(part.of(moment))))
        }),
        kernel("(varchar, interval day to second) -> bigint; (varchar, interval year to month) -> bigint", part_of_interval)],
    ),
    Function::new(
        "rs.$start",
        "",
        &[kernel("(varchar, timestamp(p)) -> timestamp(6)", |call| {
            call.prepared(0, Part::named, |call, part| call.map2(|_: &str, moment: Moment| part.start_of(moment)))
        })],
    ),
];

#[rustfmt::skip]
pub(super) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    Quarter,
    Month,
    Week,
    Day,
    DayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Epoch,
}

/// The first name of each is also Athena's, where Athena has the part.
const PART_NAMES: [(Part, &str); 16] = [
    (Part::Millennium, "millennium millennia mil mils"),
    (Part::Century, "century centuries c cent cents"),
    (Part::Decade, "decade decades dec decs"),
    (Part::Year, "year years y yr yrs"),
    (Part::Quarter, "quarter quarters qtr qtrs"),
    (Part::Month, "month months mon mons"),
    (Part::Week, "week weeks w"),
    (Part::Day, "day days d"),
    (Part::DayOfWeek, "dayofweek dow dw weekday"),
    (Part::DayOfYear, "doy dayofyear dy yearday"),
    (Part::Hour, "hour hours h hr hrs"),
    (Part::Minute, "minute minutes m min mins"),
    (Part::Second, "second seconds s sec secs"),
    (Part::Millisecond, "millisecond milliseconds ms msec msecs msecond mseconds millisec millisecs millisecon"),
    (Part::Microsecond, "microsecond microseconds microsec microsecs usecond useconds us usec usecs"),
    (Part::Epoch, "epoch"),
];

impl Part {
    pub fn named(name: &str) -> Result<Self> {
        let found = PART_NAMES.iter().find(|(_, names)| names.split(' ').any(|known| known.eq_ignore_ascii_case(name)));
        found
            .map(|(part, _)| *part)
            .ok_or_else(|| error!(InvalidFunctionArgument, "'{name:.40}' is not a part of a date"))
    }

    fn name(self) -> &'static str {
        PART_NAMES[self as usize].1.split(' ').next().unwrap_or_default()
    }

    pub fn months(self) -> Option<i64> {
        [12_000, 1200, 120, 12, 3, 1].get(self as usize).copied()
    }

    pub fn micros(self) -> Option<i64> {
        Some(match self {
            Self::Week => 7 * MILLIS_PER_DAY * 1000,
            Self::Day | Self::DayOfWeek | Self::DayOfYear => MILLIS_PER_DAY * 1000,
            Self::Hour => 3_600_000_000,
            Self::Minute => 60_000_000,
            Self::Second | Self::Epoch => 1_000_000,
            Self::Millisecond => 1000,
            Self::Microsecond => 1,
            _ => return None,
        })
    }

    /// Which of all the years, weeks or the like holds the moment.
    fn index_of(self, moment: Moment) -> Result<i64> {
        Ok(match (self.months(), self) {
            (Some(size), _) => moment.date().months().div_euclid(size),
            (None, Self::Week) => (moment.local_days() + 4).div_euclid(7),
            (None, _) => {
                let index = (moment.total_nanos() / 1000).div_euclid(self.micros().unwrap_or(1).into());
                index.try_into().map_err(|_| error!(NumericValueOutOfRange, "The difference is out of range"))?
            }
        })
    }

    fn of(self, moment: Moment) -> i64 {
        let (date, days, clock) = (moment.date(), moment.local_days(), moment.second_of_day());
        match self {
            Self::Millennium => (date.year + 999).div_euclid(1000),
            Self::Century => (date.year + 99).div_euclid(100),
            Self::Decade => date.year.div_euclid(10),
            Self::Year => date.year,
            Self::Quarter => i64::from(date.month + 2) / 3,
            Self::Month => date.month.into(),
            Self::Week => crate::datetime::iso_week(days).1,
            Self::Day => date.day.into(),
            Self::DayOfWeek => day_of_week(days) % 7,
            Self::DayOfYear => days - first_day_of_year(date.year) + 1,
            Self::Hour => clock / 3600,
            Self::Minute => clock / 60 % 60,
            Self::Second => clock % 60,
            Self::Millisecond => moment.nanos / 1_000_000,
            Self::Microsecond => moment.nanos / 1000,
            Self::Epoch => moment.seconds,
        }
    }

    fn start_of(self, moment: Moment) -> Result<Moment> {
        let year = |year: i64| Moment::from_days(first_day_of_year(year));
        Ok(match (self, self.months()) {
            (Self::Millennium, _) => year(self.of(moment) * 1000 - 999),
            (Self::Century, _) => year(self.of(moment) * 100 - 99),
            (_, Some(size)) => {
                let first = CivilDate { year: 0, month: 1, day: 1 }.add_months(self.index_of(moment)? * size);
                Moment::from_days(first.days())
            }
            (Self::Week, _) => Moment::from_days(moment.local_days() + 1 - day_of_week(moment.local_days())),
            _ => Moment::from_ticks(self.index_of(moment)? * self.micros().unwrap_or(1), 1_000_000),
        })
    }

    /// The part, if the argument is a constant that names one.
    fn constant(argument: &Typed) -> Result<Option<Self>> {
        argument.as_constant().and_then(|value| value.try_as_str().flatten()).map(Self::named).transpose()
    }
}

fn now(context: &Context, _: Vec<Typed>, ty: &Type) -> Result<Typed> {
    Ok(Typed::constant(scalar(Moment::from(context.read_clock()).converted_to(ty), ty)?, ty.clone()))
}

/// Athena's own functions are used where they serve, since scans can prune by those.
fn extract(context: &Context, mut given: Vec<Typed>, _: &Type) -> Result<Typed> {
    let has_date = matches!(given[1].ty, Type::Date | Type::Timestamp(_));
    match Part::constant(&given[0])? {
        Some(part @ (Part::Year | Part::Quarter | Part::Month | Part::Day | Part::Hour))
            if has_date && (part != Part::Hour || given[1].ty != Type::Date) =>
        {
            athena(context, part.name(), given.pop())
        }
        _ => athena(context, "rs.$part", given),
    }
}

fn date_part(context: &Context, given: Vec<Typed>, ty: &Type) -> Result<Typed> {
    crate::cast(extract(context, given, ty)?, ty)
}

fn date_trunc(context: &Context, mut given: Vec<Typed>, ty: &Type) -> Result<Typed> {
    given[1] = cast(given[1].clone(), &Type::Timestamp(6), false)?;
    use Part::{Day, Hour, Minute, Month, Quarter, Second, Week, Year};
    let start = match Part::constant(&given[0])? {
        Some(part @ (Year | Quarter | Month | Week | Day | Hour | Minute | Second)) => {
            given[0] = Typed::constant(scalar(part.name(), &Type::VARCHAR)?, Type::VARCHAR);
            athena(context, "date_trunc", given)?
        }
        _ => athena(context, "rs.$start", given)?,
    };
    crate::cast(start, ty)
}

fn date_add(call: &Call) -> Result<ArrayRef> {
    call.prepared(0, Part::named, |call, part| {
        call.map3(|_: &str, count: i64, moment: Moment| {
            let too_far = || error!(NumericValueOutOfRange, "The result of dateadd is out of range");
            Ok(match part.months() {
                Some(size) => moment.plus_months(i64::from(i32::try_from(count).map_err(|_| too_far())?) * size),
                None => {
                    let micros = count.checked_mul(part.micros().unwrap_or(1)).ok_or_else(too_far)?;
                    moment.plus_millis(micros / 1000).plus_nanos(micros % 1000 * 1000)
                }
            })
        })
    })
}

fn part_of_interval(call: &Call) -> Result<ArrayRef> {
    let is_months = call.argument_types()[1] == Type::IntervalYearToMonth;
    call.prepared(0, Part::named, |call, part| {
        call.map2(|_: &str, amount: i64| {
            let (months, millis) = if is_months { (amount, 0) } else { (0, amount) };
            Ok(match part {
                Part::Year => months / 12,
                Part::Month => months % 12,
                Part::Day => millis / MILLIS_PER_DAY,
                Part::Hour => millis / 3_600_000 % 24,
                Part::Minute => millis / 60_000 % 60,
                Part::Second => millis / 1000 % 60,
                Part::Millisecond => millis % 1000,
                Part::Epoch => months / 12 * 31_557_600 + months % 12 * 30 * SECONDS_PER_DAY + millis / 1000,
                _ => bail!(InvalidFunctionArgument, "An interval has no part '{}'", part.name()),
            })
        })
    })
}

/// As in POSIX, an offset that follows a name, or stands alone, counts westwards.
fn zone(name: &str) -> Result<Zone> {
    let offset = name.trim_start_matches(|letter: char| letter.is_ascii_alphabetic() || letter == ' ');
    let zone = match offset.strip_prefix('-') {
        Some(east) => read_zone(&format!("+{east}")),
        None if offset.starts_with(|it: char| it == '+' || it.is_ascii_digit()) => {
            read_zone(&format!("-{}", offset.trim_start_matches('+'))).or_else(|| read_zone(name))
        }
        None => read_zone(name),
    };
    zone.ok_or_else(|| error!(InvalidFunctionArgument, "Time zone '{name:.80}' is not known"))
}

fn instant(local: Moment, zone: Zone) -> Moment {
    Moment::from_local(local.seconds, local.nanos, zone).in_utc()
}

/// The timestamp is the argument after the target zone.
fn convert_zone(call: &Call, source: Option<usize>, target: usize) -> Result<ArrayRef> {
    let zones = |call: &Call| {
        let source = source.map_or(Ok(Zone::UTC), |index| zone(call.constant(index)?))?;
        Ok((source, zone(call.constant(target)?)?))
    };
    call.prepared_from(&[0, 1][..=target], zones, |call, (source, zone)| {
        let moments = call.column::<Moment>(target + 1)?;
        call.map(
            |row| Ok(Moment { zone: *zone, ..instant(moments.get(row), *source) }.converted_to(call.return_type())),
        )
    })
}

fn next_day(call: &Call) -> Result<ArrayRef> {
    call.map2(|moment: Moment, name: &str| {
        let name = name.trim().to_ascii_lowercase();
        let mut fitting = (1..).zip(WEEKDAYS).filter(|(_, day)| day.to_ascii_lowercase().starts_with(&name));
        let (Some((wanted, _)), None) = (fitting.next(), fitting.next()) else {
            bail!(InvalidFunctionArgument, "'{name:.40}' is not a day of the week");
        };
        Ok(moment.local_days() + (wanted - day_of_week(moment.local_days()) - 1).rem_euclid(7) + 1)
    })
}
