//! A result's columns and rows on the wire, as text or in PostgreSQL's binary forms.

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type};
use arrow::datatypes::{Int16Type, Int32Type, Int64Type};
use bytes::{BufMut, BytesMut};
use itertools::Itertools;
use owlake_base::{Column, Result, Type, bail};
use owlake_functions::can_coerce;
use owlake_functions::redshift::{is_text, render, to_stored, try_assign_array, wire_type};
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::{FieldDescription, RowDescription};

use super::reports::without_nul;

/// PostgreSQL counts time from the start of 2000.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const EPOCH_MICROSECONDS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;
pub(super) const NUMERIC_NEGATIVE: u16 = 0x4000;

/// None stands for text throughout, and a single one for all.
#[derive(Clone, Default)]
pub(super) struct Formats(pub Vec<i16>);

pub(super) struct RowWriter {
    /// For each column: its type, the type that the client was told, and whether it goes in binary.
    columns: Vec<(Type, Type, bool)>,
}

impl Formats {
    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(if self.0.len() == 1 { 0 } else { index }) == Some(&1)
    }

    pub fn fit(&self, count: usize) -> bool {
        self.0.len() <= 1 || self.0.len() == count
    }
}

pub(super) fn row_description(columns: &[Column], formats: &Formats) -> Reply {
    let field = |(index, Column { name, ty }): (usize, &Column)| {
        let ty = wire_type(ty);
        FieldDescription::new(without_nul(name), 0, 0, ty.oid, ty.size, ty.modifier, formats.is_binary(index).into())
    };
    Reply::RowDescription(RowDescription::new(columns.iter().enumerate().map(field).collect()))
}

impl RowWriter {
    /// The types may differ from those `described`, since then the parameters had no values, or a table has changed.
    pub fn new(columns: &[Column], described: Option<&[Column]>, formats: &Formats) -> Result<Self> {
        let described = described.unwrap_or(columns);
        let is_alike = |ty: &Type, told: &Type| wire_type(ty).oid == wire_type(told).oid;
        let told = |told: &Type| if *told == Type::Unknown || is_text(told) { Type::VARCHAR } else { told.clone() };
        let fits = |(Column { ty, .. }, column): (&Column, &Column)| {
            is_alike(ty, &column.ty) || is_text(&told(&column.ty)) || can_coerce(ty, &column.ty)
        };
        if columns.len() != described.len() || !columns.iter().zip(described).all(fits) {
            bail!(
                NotSupported,
                "The result's types have changed since the statement was prepared, so prepare it again"
            );
        }
        if !formats.fit(columns.len()) || columns.len() > i16::MAX as usize {
            bail!(
                InvalidArguments,
                "The result has {} columns, and {} formats were bound",
                columns.len(),
                formats.0.len()
            );
        }
        let column = |(index, (Column { ty, .. }, column)): (usize, (&Column, &Column))| {
            (ty.clone(), if is_alike(ty, &column.ty) { ty.clone() } else { told(&column.ty) }, formats.is_binary(index))
        };
        Ok(Self { columns: columns.iter().zip(described).enumerate().map(column).collect() })
    }

    pub fn write(&self, rows: &RecordBatch, out: &mut BytesMut) -> Result<()> {
        let encode = |(values, (ty, told, is_binary)): (&ArrayRef, &(Type, Type, bool))| {
            let values = match ty {
                _ if ty == told => values.clone(),
                Type::Unknown => arrow::array::new_null_array(&told.arrow(), values.len()),
                _ => try_assign_array(values, ty, told, false)?,
            };
            if *is_binary { binary(&values, told) } else { text(&values, told) }
        };
        let columns: Vec<BinaryViewArray> = rows.columns().iter().zip(&self.columns).map(encode).try_collect()?;
        for row in 0..rows.num_rows() {
            let values = columns.iter().map(|values| values.is_valid(row).then(|| values.value(row)));
            let length: usize = values.clone().map(|value| 4 + value.map_or(0, <[u8]>::len)).sum();
            let Ok(length) = i32::try_from(length + 6) else {
                bail!(ExceededOutputSizeLimit, "A row has more than 2 GiB")
            };
            out.put_u8(b'D');
            out.put_i32(length);
            out.put_i16(columns.len() as i16);
            for value in values {
                out.put_i32(value.map_or(-1, |bytes| bytes.len() as i32));
                out.put_slice(value.unwrap_or_default());
            }
        }
        Ok(())
    }
}

fn text(values: &ArrayRef, ty: &Type) -> Result<BinaryViewArray> {
    let texts = render(values, ty)?;
    Ok(match *ty {
        Type::Char(width) => {
            let padded = |text: &str| text.to_owned() + &" ".repeat((width as usize).saturating_sub(text.len()));
            texts.iter().map(|text| text.map(padded)).collect()
        }
        _ => texts.to_binary_view(),
    })
}

fn binary(values: &ArrayRef, ty: &Type) -> Result<BinaryViewArray> {
    let interval =
        |microseconds: i64, months: i32| [&microseconds.to_be_bytes()[..], &[0; 4], &months.to_be_bytes()].concat();
    Ok(match *ty {
        Type::Boolean => values.as_boolean().iter().map(|value| value.map(|value| [u8::from(value)])).collect(),
        Type::TinyInt | Type::SmallInt => each::<Int16Type, _>(&cast(values, &DataType::Int16)?, i16::to_be_bytes),
        Type::Integer => each::<Int32Type, _>(values, i32::to_be_bytes),
        Type::BigInt => each::<Int64Type, _>(values, i64::to_be_bytes),
        Type::Real => each::<Float32Type, _>(values, f32::to_be_bytes),
        Type::Double => each::<Float64Type, _>(values, f64::to_be_bytes),
        Type::Decimal { scale, .. } => each::<Decimal128Type, _>(values, |digits| numeric(digits, scale)),
        Type::Date => each::<Date32Type, _>(values, |days| days.saturating_sub(EPOCH_DAYS).to_be_bytes()),
        Type::Time(_) => {
            each::<Int64Type, _>(&cast(values, &DataType::Int64)?, |nanoseconds| (nanoseconds / 1000).to_be_bytes())
        }
        Type::Timestamp(_) | Type::TimestampWithZone(_) => {
            let moments = cast(&cast(&to_stored(values, ty)?, &Type::Timestamp(6).arrow())?, &DataType::Int64)?;
            each::<Int64Type, _>(&moments, |microseconds| microseconds.saturating_sub(EPOCH_MICROSECONDS).to_be_bytes())
        }
        Type::TimeWithZone(_) => {
            let times = try_assign_array(values, ty, &Type::Time(6), false)?;
            let in_utc = |time: &[u8]| [time, &[0; 4]].concat();
            binary(&times, &Type::Time(6))?.iter().map(|time| time.map(in_utc)).collect()
        }
        Type::IntervalDayToSecond => {
            each::<Int64Type, _>(values, |milliseconds| interval(milliseconds.saturating_mul(1000), 0))
        }
        Type::IntervalYearToMonth => each::<Int32Type, _>(values, |months| interval(0, months)),
        Type::Varbinary | Type::Sketch(_) => values.as_binary_view().clone(),
        _ => text(values, ty)?,
    })
}

fn each<T: ArrowPrimitiveType, Bytes: AsRef<[u8]>>(
    values: &ArrayRef,
    encode: impl Fn(T::Native) -> Bytes,
) -> BinaryViewArray {
    values.as_primitive::<T>().iter().map(|value| value.map(&encode)).collect()
}

/// A count of groups of four digits, the first group's power of 10,000, the sign, the scale, and the groups.
fn numeric(digits: i128, scale: u8) -> Vec<u8> {
    let (one, fraction_groups) = (10_u128.pow(scale.into()), scale.div_ceil(4));
    let (mut whole, fraction) = (digits.unsigned_abs() / one, digits.unsigned_abs() % one);
    let fraction_group = |index: u8| match scale.checked_sub(4 * (index + 1)) {
        Some(below) => fraction / 10_u128.pow(below.into()) % 10_000,
        None => fraction % 10_u128.pow((scale % 4).into()) * 10_u128.pow((4 - scale % 4).into()),
    };
    let mut groups = (0..fraction_groups).rev().map(fraction_group).collect_vec();
    while whole > 0 {
        groups.push(whole % 10_000);
        whole /= 10_000;
    }
    while groups.pop_if(|group| *group == 0).is_some() {}
    let weight = if groups.is_empty() { 0 } else { groups.len() as i16 - i16::from(fraction_groups) - 1 };
    let groups = groups.into_iter().skip_while(|group| *group == 0).map(|group| group as u16).collect_vec();
    let header =
        [groups.len() as u16, weight.cast_unsigned(), if digits < 0 { NUMERIC_NEGATIVE } else { 0 }, scale.into()];
    header.into_iter().chain(groups.into_iter().rev()).flat_map(u16::to_be_bytes).collect()
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::DecimalType;
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::server::postgres::parameters::numeric_text;

    #[test]
    fn numerics_are_written_as_postgresql_writes_them() {
        assert_eq!(numeric(-1_234_567, 2), [0, 3, 0, 1, 0x40, 0, 0, 2, 0, 1, 0x09, 0x29, 0x1a, 0x2c]);
        assert_eq!(numeric(0, 3), [0, 0, 0, 0, 0, 0, 0, 3]);
    }

    #[test]
    fn numerics_read_back_as_they_were_written() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..5000 {
            let (length, zeros) = (random.random_range(0..=30), random.random_range(0..=8));
            let digits = random.random::<i128>() % 10_i128.pow(length) * 10_i128.pow(zeros);
            let scale = random.random_range(0..=37);
            let expected = Decimal128Type::format_decimal(digits, 38, scale as i8);
            assert_eq!(numeric_text(&numeric(digits, scale)), Some(expected));
        }
    }
}
