//! Looks up the types that Redshift names.

use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_syntax::ast::{ArrayElemTypeDef, DataType};

use crate::expressions::place_of_object;

const MAX_CHAR_BYTES: u32 = 4096;
const MAX_VARCHAR_BYTES: u32 = 65_535;
/// Of a column whose type gives no length.
const DEFAULT_VARCHAR_BYTES: u32 = 256;

/// Text without a length has none in a cast, and the default in a column.
pub fn resolve_type(written: &DataType, is_of_column: bool) -> Result<Type> {
    match written {
        DataType::Array(ArrayElemTypeDef::Parenthesis(element)) if !is_of_column => {
            Ok(Type::array(resolve_type(element, false)?))
        }
        DataType::Custom(name, numbers) => {
            let numbers = numbers.iter().map(|number| number.to_string().parse().unwrap_or(u32::MAX)).collect_vec();
            scalar(name.to_string().trim_matches('"'), &numbers, is_of_column)
                .map_err(|error| error.at(place_of_object(name)))
        }
        _ => bail!(NotSupported, "A column cannot be an array. Use SUPER"),
    }
}

fn scalar(name: &str, numbers: &[u32], is_of_column: bool) -> Result<Type> {
    Ok(match (name, numbers) {
        ("boolean" | "bool", []) => Type::Boolean,
        ("smallint" | "int2", []) => Type::SmallInt,
        ("integer" | "int" | "int4", []) => Type::Integer,
        ("bigint" | "int8" | "oid", []) => Type::BigInt,
        ("real" | "float4", []) | ("float", [1..=24]) => Type::Real,
        ("double" | "float" | "float8", []) | ("float", [25..=53]) => Type::Double,
        ("decimal" | "numeric" | "dec", _) => match *numbers {
            [] => Type::Decimal { precision: 18, scale: 0 },
            [precision @ 1..=38] => Type::Decimal { precision: precision as u8, scale: 0 },
            [precision @ 1..=38, scale @ ..=37] if scale <= precision => {
                Type::Decimal { precision: precision as u8, scale: scale as u8 }
            }
            _ => bail!(
                TypeMismatch,
                "{name}({}) needs a precision of 1 to 38, and a scale no larger",
                numbers.iter().join(",")
            ),
        },
        ("char" | "character" | "nchar", []) => Type::Char(1),
        ("bpchar", []) => Type::Char(DEFAULT_VARCHAR_BYTES),
        ("char" | "character" | "nchar" | "bpchar", &[bytes @ (1..=MAX_CHAR_BYTES | MAX_VARCHAR_BYTES)]) => {
            Type::Char(bytes.min(MAX_CHAR_BYTES))
        }
        ("varchar" | "nvarchar" | "text" | "name", []) => Type::Varchar(is_of_column.then_some(DEFAULT_VARCHAR_BYTES)),
        ("varchar" | "nvarchar", &[bytes @ 1..=MAX_VARCHAR_BYTES]) => Type::Varchar(Some(bytes)),
        ("varbyte" | "varbinary", [] | [1..=u32::MAX]) => Type::Varbinary,
        ("date", []) => Type::Date,
        ("time", [] | [..=6]) => Type::Time(6),
        ("timetz", [] | [..=6]) if !is_of_column => Type::TimeWithZone(6),
        ("timestamp" | "datetime", [] | [..=6]) => Type::Timestamp(6),
        ("timestamptz", [] | [..=6]) => Type::TimestampWithZone(6),
        ("interval" | "intervald2s", [] | [..=6]) => Type::IntervalDayToSecond,
        ("intervaly2m", []) => Type::IntervalYearToMonth,
        ("super", []) => Type::Json,
        ("timetz" | "geometry" | "geography" | "hllsketch", _) => {
            bail!(NotSupported, "The type {name} is not supported here")
        }
        (_, []) => return Err(error!(TypeNotFound, "Type {name} does not exist")),
        _ => bail!(TypeNotFound, "Type {name}({}) does not exist", numbers.iter().join(",")),
    })
}
