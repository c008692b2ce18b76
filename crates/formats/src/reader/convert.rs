//! Converts values as a self-describing file stores them into the type that the table declares, by Hive's rules.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringViewArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Fields, Int64Type, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;
use owlake_base::{Error, Result, RowField, Type, error, list_element_field, map_entries_field, row_fields};

/// The result has exactly `ty.arrow()`. A value that does not fit is an error, never NULL.
pub(crate) fn convert(stored: &ArrayRef, ty: &Type) -> Result<ArrayRef> {
    use DataType as Stored;
    let is_decimal = matches!(ty, Type::Decimal { .. });
    match (stored.data_type(), ty) {
        (Stored::Null, _) => Ok(new_null_array(&ty.arrow(), stored.len())),
        (from, Type::Varchar(_) | Type::Char(_)) if is_bytes(from) => Ok(fit_text(to_text(stored)?, ty)),
        (from, Type::Varbinary) if is_bytes(from) => to_binary(stored),
        (Stored::Timestamp(unit, _), Type::Timestamp(digits)) => round_timestamps(stored, *unit, *digits),
        (Stored::List(_), Type::Array(element)) => convert_list(stored.as_list(), element),
        (Stored::Map(..), Type::Map(key, value)) => convert_map(stored.as_map(), key, value),
        (Stored::Struct(_), Type::Row(fields)) => convert_row(stored.as_struct(), fields),
        (&Stored::Decimal128(from_precision, from_scale), &Type::Decimal { precision, scale })
            if from_scale == scale as i8 && from_precision <= precision =>
        {
            Ok(Arc::new(stored.as_primitive::<Decimal128Type>().clone().with_data_type(ty.arrow())))
        }
        (Stored::Boolean, Type::Boolean)
        | (Stored::Float16 | Stored::Float32, Type::Real | Type::Double)
        | (Stored::Float64, Type::Double)
        | (Stored::Date32 | Stored::Int32, Type::Date)
        | (Stored::Timestamp(..) | Stored::Time64(_), Type::BigInt)
        | (Stored::Decimal128(..) | Stored::Decimal256(..), Type::Decimal { .. }) => cast(stored, &ty.arrow()),
        (Stored::Decimal128(_, 0), _) if ty.is_integer() => cast(stored, &ty.arrow()),
        (from, _) if from.is_integer() && (ty.is_integer() || is_decimal) => cast(stored, &ty.arrow()),
        (from, _) => Err(error!(HiveBadData, "the file has {} where the table declares {ty}", describe(from))),
    }
}

/// The position of the field with this name, in any case. An exact match comes first.
pub(crate) fn matching_field(fields: &Fields, name: &str) -> Option<usize> {
    let lower = |text: &str| text.to_lowercase();
    fields.find(name).map(|(position, _)| position).or_else(|| {
        let name = lower(name);
        fields.iter().position(|field| lower(field.name()) == name)
    })
}

fn is_bytes(stored: &DataType) -> bool {
    stored.is_string() || matches!(stored, DataType::Binary | DataType::BinaryView | DataType::FixedSizeBinary(_))
}

fn cast(stored: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if stored.data_type() == to {
        return Ok(stored.clone());
    }
    cast_with_options(stored, to, &CastOptions { safe: false, ..CastOptions::default() }).map_err(misfit)
}

fn misfit(cause: ArrowError) -> Error {
    error!(HiveBadData, "a value does not fit the table's type: {cause}")
}

fn to_binary(stored: &ArrayRef) -> Result<ArrayRef> {
    cast(stored, &DataType::BinaryView)
}

/// Bytes that are not UTF-8 become U+FFFD, as in Athena's results.
fn to_text(stored: &ArrayRef) -> Result<StringViewArray> {
    if stored.data_type().is_string() {
        return Ok(cast(stored, &DataType::Utf8View)?.as_string_view().clone());
    }
    let binary = to_binary(stored)?;
    let bytes = binary.as_binary_view();
    let repair = |_| bytes.iter().map(|value| value.map(String::from_utf8_lossy)).collect();
    Ok(bytes.clone().to_string_view().unwrap_or_else(repair))
}

/// Cuts text to the declared number of characters. A char is held without its trailing spaces.
fn fit_text(text: StringViewArray, ty: &Type) -> ArrayRef {
    let (length, padding): (u32, &[char]) = match ty {
        Type::Char(length) => (*length, &[' ']),
        Type::Varchar(Some(length)) => (*length, &[]),
        _ => return Arc::new(text),
    };
    let is_padded = || !padding.is_empty() && text.iter().flatten().any(|value| value.ends_with(padding));
    if text.lengths().all(|bytes| bytes <= length) && !is_padded() {
        return Arc::new(text);
    }
    let end = |value: &str| value.char_indices().nth(length as usize).map_or(value.len(), |(offset, _)| offset);
    let fitted = text.iter().map(|value| value.map(|value| value[..end(value)].trim_end_matches(padding)));
    Arc::new(fitted.collect::<StringViewArray>())
}

/// Rounds half up, as Trino does, to milliseconds or microseconds. Any zone in the file is ignored.
fn round_timestamps(stored: &ArrayRef, unit: TimeUnit, digits: u8) -> Result<ArrayRef> {
    let round = |value: i64, step: i64| Some(value.checked_add(step / 2)?.div_euclid(step));
    let to_microseconds = |value: i64| {
        let microseconds = match (unit, digits) {
            (TimeUnit::Second, _) => value.checked_mul(1_000_000),
            (TimeUnit::Millisecond, _) => value.checked_mul(1000),
            (TimeUnit::Microsecond, ..=3) => round(value, 1000).and_then(|it| it.checked_mul(1000)),
            (TimeUnit::Nanosecond, ..=3) => round(value, 1_000_000).and_then(|it| it.checked_mul(1000)),
            (TimeUnit::Microsecond, _) => Some(value),
            (TimeUnit::Nanosecond, _) => round(value, 1000),
        };
        microseconds.ok_or_else(|| error!(HiveBadData, "the timestamp {value} is out of range"))
    };
    let values = cast(stored, &DataType::Int64)?;
    Ok(Arc::new(values.as_primitive::<Int64Type>().try_unary::<_, TimestampMicrosecondType, _>(to_microseconds)?))
}

fn convert_list(list: &ListArray, element: &Type) -> Result<ArrayRef> {
    let values = convert(list.values(), element)?;
    let list = ListArray::try_new(list_element_field(element), list.offsets().clone(), values, list.nulls().cloned());
    Ok(Arc::new(list.map_err(misfit)?))
}

fn convert_map(map: &MapArray, key: &Type, value: &Type) -> Result<ArrayRef> {
    let field = map_entries_field(key, value);
    let entry_fields = match field.data_type() {
        DataType::Struct(fields) => fields.clone(),
        _ => Fields::empty(),
    };
    let columns = vec![convert(map.keys(), key)?, convert(map.values(), value)?];
    let entries = StructArray::try_new(entry_fields, columns, None).map_err(misfit)?;
    Ok(Arc::new(MapArray::try_new(field, map.offsets().clone(), entries, map.nulls().cloned(), false).map_err(misfit)?))
}

/// Fields match by name. A row of which the file has no field is NULL, as in Trino.
fn convert_row(row: &StructArray, fields: &[RowField]) -> Result<ArrayRef> {
    let source = |field: &RowField| matching_field(row.fields(), field.name.as_deref()?);
    let sources: Vec<_> = fields.iter().map(source).collect();
    if sources.iter().all(Option::is_none) {
        return Ok(Arc::new(StructArray::new_null(row_fields(fields), row.len())));
    }
    let column = |(field, source): (&RowField, Option<usize>)| match source {
        Some(position) => convert(row.column(position), &field.ty),
        None => Ok(new_null_array(&field.ty.arrow(), row.len())),
    };
    let columns = fields.iter().zip(sources).map(column).collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(row_fields(fields), columns, row.nulls().cloned()).map_err(misfit)?))
}

/// In the words of DDL, which is where the user will mend the mismatch.
fn describe(stored: &DataType) -> String {
    match stored {
        DataType::Int8 => "tinyint".into(),
        DataType::Int16 => "smallint".into(),
        DataType::Int32 => "int".into(),
        DataType::Int64 => "bigint".into(),
        DataType::Float32 => "float".into(),
        DataType::Float64 => "double".into(),
        DataType::Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(..) => "timestamp".into(),
        DataType::List(_) => "an array".into(),
        DataType::Map(..) => "a map".into(),
        DataType::Struct(_) => "a struct".into(),
        _ if stored.is_string() => "string".into(),
        _ if is_bytes(stored) => "binary".into(),
        _ => stored.to_string().to_lowercase(),
    }
}
