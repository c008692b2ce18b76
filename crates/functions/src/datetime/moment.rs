//! One view of dates, times and timestamps, with or without zones, and its passage to and from Arrow.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, PrimitiveArray, StructArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Int16Type, Time64NanosecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use chrono::{DateTime, Utc};
use owlake_base::{Error, Result, Type, error};

use super::calendar::{CivilDate, NANOS_PER_SECOND, SECONDS_PER_DAY};
use super::zone::Zone;
use crate::kernel::{Input, Output};

/// An instant and the zone that it is seen from. Values without a zone are in UTC, and times are on 1970-01-01.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Moment {
    /// Since 1970 in UTC.
    pub seconds: i64,
    /// Never negative, and less than a second.
    pub nanos: i64,
    pub zone: Zone,
}

impl Moment {
    #[inline]
    pub fn from_local(local_seconds: i64, nanos: i64, zone: Zone) -> Self {
        Self { seconds: zone.instant_of(local_seconds), nanos, zone }
    }

    /// `None` for a time that the zone's clocks skip.
    #[inline]
    pub fn from_existing_local(local_seconds: i64, nanos: i64, zone: Zone) -> Option<Self> {
        Some(Self::from_local(local_seconds, nanos, zone)).filter(|moment| moment.local_seconds() == local_seconds)
    }

    #[inline]
    pub fn from_ticks(ticks: i64, per_second: i64) -> Self {
        let nanos = ticks.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second);
        Self { seconds: ticks.div_euclid(per_second), nanos, zone: Zone::UTC }
    }

    #[inline]
    pub fn from_days(days: i64) -> Self {
        Self { seconds: days * SECONDS_PER_DAY, ..Self::default() }
    }

    /// The same instant.
    pub fn in_utc(self) -> Self {
        Self { zone: Zone::UTC, ..self }
    }

    #[inline]
    pub fn offset(self) -> i64 {
        self.zone.offset_at(self.seconds)
    }

    #[inline]
    pub fn local_seconds(self) -> i64 {
        self.seconds + self.offset()
    }

    #[inline]
    pub fn local_days(self) -> i64 {
        self.local_seconds().div_euclid(SECONDS_PER_DAY)
    }

    #[inline]
    pub fn date(self) -> CivilDate {
        CivilDate::from_days(self.local_days())
    }

    #[inline]
    pub fn second_of_day(self) -> i64 {
        self.local_seconds().rem_euclid(SECONDS_PER_DAY)
    }

    /// Since 1970, dropping what is finer.
    #[inline]
    pub fn millis(self) -> i64 {
        self.seconds * 1000 + self.nanos / 1_000_000
    }

    #[inline]
    pub fn total_nanos(self) -> i128 {
        i128::from(self.seconds) * i128::from(NANOS_PER_SECOND) + i128::from(self.nanos)
    }

    #[inline]
    pub fn plus_nanos(self, nanos: i64) -> Self {
        let carried = Self::from_ticks(self.nanos + nanos, NANOS_PER_SECOND);
        Self { seconds: self.seconds + carried.seconds, nanos: carried.nanos, ..self }
    }

    #[inline]
    pub fn plus_millis(self, millis: i64) -> Self {
        Self { seconds: self.seconds + millis / 1000, ..self }.plus_nanos(millis % 1000 * 1_000_000)
    }

    /// Another reading of the same zone's clocks. If they show it twice, it is the one with this value's offset.
    #[inline]
    pub fn at_local(self, local_seconds: i64, nanos: i64) -> Self {
        let offset = self.offset();
        let same_offset = Self { seconds: local_seconds - offset, nanos, ..self };
        if same_offset.offset() == offset { same_offset } else { Self::from_local(local_seconds, nanos, self.zone) }
    }

    /// The same time of day on another day.
    #[inline]
    pub fn on_day(self, days: i64) -> Self {
        self.at_local(days * SECONDS_PER_DAY + self.second_of_day(), self.nanos)
    }

    #[inline]
    pub fn plus_months(self, months: i64) -> Self {
        self.on_day(self.date().add_months(months).days())
    }

    /// Rounds half up to some digits of a second.
    #[inline]
    pub fn rounded(self, digits: u8) -> Self {
        let step = 10_u32.pow(9 - u32::from(digits.min(9)));
        match self.nanos as u32 % step {
            0 => self,
            excess if excess * 2 < step => Self { nanos: self.nanos - i64::from(excess), ..self },
            excess => self.plus_nanos((step - excess).into()),
        }
    }

    /// What a cast makes of the value: a type without a zone keeps the reading of the clock.
    #[inline]
    pub fn converted_to(self, ty: &Type) -> Self {
        let unzoned = || Self { seconds: self.local_seconds(), zone: Zone::UTC, ..self };
        match ty {
            Type::Time(digits) | Type::Timestamp(digits) => unzoned().rounded(*digits),
            Type::TimeWithZone(digits) => Self { zone: self.zone.fixed_at(self.seconds), ..self }.rounded(*digits),
            Type::TimestampWithZone(digits) => self.rounded(*digits),
            _ => Self::from_days(self.local_days()),
        }
    }
}

impl From<DateTime<Utc>> for Moment {
    fn from(instant: DateTime<Utc>) -> Self {
        Self { seconds: instant.timestamp(), ..Self::default() }.plus_nanos(instant.timestamp_subsec_nanos().into())
    }
}

/// An array of any temporal type.
pub(crate) struct Moments {
    ticks: Ticks,
    zones: Option<ScalarBuffer<i16>>,
}

enum Ticks {
    Days(ScalarBuffer<i32>),
    Micros(ScalarBuffer<i64>),
    Nanos(ScalarBuffer<i64>),
}

impl Input<'_> for Moment {
    type Values = Moments;

    fn values(array: &dyn Array) -> Option<Moments> {
        let ticks = match array.data_type() {
            DataType::Date32 => Ticks::Days(array.as_primitive::<Date32Type>().values().clone()),
            DataType::Timestamp(TimeUnit::Microsecond, _) => Ticks::Micros(i64::values(array)?),
            DataType::Struct(_) => {
                let pair = array.as_struct();
                let zones = Some(pair.column(1).as_primitive_opt::<Int16Type>()?.values().clone());
                return Some(Moments { zones, ..Self::values(pair.column(0))? });
            }
            _ => Ticks::Nanos(i64::values(array)?),
        };
        Some(Moments { ticks, zones: None })
    }

    #[inline(always)]
    fn read(values: &Moments, row: usize) -> Self {
        let moment = match &values.ticks {
            Ticks::Days(days) => Self::from_days(days[row].into()),
            Ticks::Micros(micros) => Self::from_ticks(micros[row], 1_000_000),
            Ticks::Nanos(nanos) => Self::from_ticks(nanos[row], NANOS_PER_SECOND),
        };
        Self { zone: values.zones.as_ref().map_or(Zone::UTC, |zones| Zone(zones[row])), ..moment }
    }
}

/// A value must already be rounded to its type. Times wrap around midnight.
impl Output for Moment {
    type Builder = (Vec<Self>, NullBufferBuilder);

    fn builder(capacity: usize) -> Self::Builder {
        (Vec::with_capacity(capacity), NullBufferBuilder::new(capacity))
    }

    #[inline]
    fn append(self, (moments, nulls): &mut Self::Builder) -> Result<()> {
        moments.push(self);
        nulls.append_non_null();
        Ok(())
    }

    fn append_null((moments, nulls): &mut Self::Builder) {
        moments.push(Self::default());
        nulls.append_null();
    }

    fn finish((moments, mut nulls): Self::Builder, ty: &Type) -> Result<ArrayRef> {
        to_array(&moments, &ty.arrow(), nulls.finish()).ok_or_else(|| out_of_range(ty))
    }
}

fn to_array(moments: &[Moment], data_type: &DataType, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
    match data_type {
        DataType::Date32 => {
            to_ticks::<Date32Type>(moments, nulls, |moment| moment.seconds.div_euclid(SECONDS_PER_DAY).try_into().ok())
        }
        DataType::Time64(_) => to_ticks::<Time64NanosecondType>(moments, nulls, |moment| {
            Some(moment.seconds.rem_euclid(SECONDS_PER_DAY) * NANOS_PER_SECOND + moment.nanos)
        }),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            to_ticks::<TimestampMicrosecondType>(moments, nulls, |moment| {
                moment.seconds.checked_mul(1_000_000)?.checked_add(moment.nanos / 1000)
            })
        }
        DataType::Struct(fields) => {
            let instants = to_array(moments, fields[0].data_type(), nulls.clone())?;
            let zones = to_ticks::<Int16Type>(moments, nulls.clone(), |moment| Some(moment.zone.0))?;
            Some(Arc::new(StructArray::new(fields.clone(), vec![instants, zones], nulls)))
        }
        _ => to_ticks::<TimestampNanosecondType>(moments, nulls, |moment| moment.total_nanos().try_into().ok()),
    }
}

fn to_ticks<T: ArrowPrimitiveType>(
    moments: &[Moment],
    nulls: Option<NullBuffer>,
    ticks_of: impl Fn(&Moment) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut all_fit = true;
    let ticks = moments.iter().map(|moment| {
        let ticks = ticks_of(moment);
        all_fit &= ticks.is_some();
        ticks.unwrap_or_default()
    });
    let array = PrimitiveArray::<T>::new(ticks.collect(), nulls);
    all_fit.then(|| Arc::new(array) as _)
}

#[cold]
pub(crate) fn out_of_range(ty: &Type) -> Error {
    match ty {
        Type::Timestamp(7..) | Type::TimestampWithZone(7..) => {
            error!(NotSupported, "A {ty} must lie between the years 1678 and 2261; use a precision of 6 or less")
        }
        _ => error!(NumericValueOutOfRange, "Value is out of range for {ty}"),
    }
}
