//! Formats that say what their columns are.

use arrow::datatypes::{DataType, Fields};
use bytes::Bytes;
use owlake_base::{Column, Result, RowField, Type, bail, error};
use owlake_catalog::StoredAs;
use parquet::arrow::parquet_to_arrow_schema;

use super::sample::{Content, Sample};
use super::{Shape, merge_columns};
use crate::containers::{avro_file_columns, orc_file_columns};
use crate::reader::ScanFile;

/// `None` if the file does not start as one of these formats does.
pub(crate) async fn schema(file: &ScanFile, start: &Bytes) -> Result<Option<(StoredAs, Vec<Column>)>> {
    // Text that starts with the same letters goes on with printable ones.
    let is_binary = start.iter().take(64).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    let (format, fields) = match &start[..] {
        [b'P', b'A', b'R', b'1' | b'E', ..] if is_binary => {
            let footer = crate::parquet::read_footer(file, false).await?;
            let schema = parquet_to_arrow_schema(footer.file_metadata().schema_descr(), None);
            let fields = schema.map_err(|cause| error!(HiveBadData, "its schema cannot be read: {cause}"))?.fields;
            (
                StoredAs::Parquet,
                fields.iter().map(|field| (field.name().clone(), hive_type(field.data_type()))).collect(),
            )
        }
        [b'O', b'R', b'C', ..] if is_binary => (StoredAs::Orc, orc_file_columns(file).await?),
        [b'O', b'b', b'j', 1, ..] => (StoredAs::Avro, avro_file_columns(start)?),
        [b'S', b'E', b'Q', ..=6, ..] | [b'R', b'C', b'F', 1, ..] | [0xe0, 1, 0, 0xea, ..] => {
            bail!(HiveUnsupportedFormat, "a SequenceFile, RCFile or binary Ion file needs CREATE EXTERNAL TABLE")
        }
        _ => return Ok(None),
    };
    let columns = fields.into_iter().filter_map(|(name, ty): (String, Option<Type>)| {
        if ty.is_none() {
            let location = &file.stored.location;
            file.source.scans.warn(format!("Column '{name}' of {location} is left out: Hive has no such type."));
        }
        Some(Column { name: name.to_lowercase(), ty: ty? })
    });
    Ok(Some((format, columns.collect())))
}

pub(super) fn shape(format: StoredAs, samples: &[&Sample]) -> Result<Shape> {
    let mut columns = Vec::new();
    for sample in samples {
        if let Content::Schema { columns: own, .. } = &sample.content {
            merge_columns(&mut columns, own, false)
                .map_err(|cause| error!(HiveBadData, "In {}, {}", sample.location, cause.message))?;
        }
    }
    // Athena matches ORC's columns by position unless told otherwise.
    let by_name = (format == StoredAs::Orc).then(|| ("orc.column.index.access", "false".to_owned()));
    Ok(Shape { storage: format.descriptor(), properties: by_name.into_iter().collect(), columns })
}

fn hive_type(stored: &DataType) -> Option<Type> {
    let row = |fields: &Fields| {
        let field = |field: &arrow::datatypes::FieldRef| {
            Some(RowField { name: Some(field.name().to_lowercase()), ty: hive_type(field.data_type())? })
        };
        fields.iter().map(field).collect::<Option<_>>()
    };
    Some(match stored {
        DataType::Null => Type::Unknown,
        DataType::Boolean => Type::Boolean,
        DataType::Int8 => Type::TinyInt,
        DataType::Int16 | DataType::UInt8 => Type::SmallInt,
        DataType::Int32 | DataType::UInt16 => Type::Integer,
        DataType::Int64 | DataType::UInt32 | DataType::UInt64 => Type::BigInt,
        DataType::Float16 | DataType::Float32 => Type::Real,
        DataType::Float64 => Type::Double,
        &DataType::Decimal32(precision, scale)
        | &DataType::Decimal64(precision, scale)
        | &DataType::Decimal128(precision, scale) => Type::Decimal { precision, scale: scale.try_into().ok()? },
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::VARCHAR,
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
            Type::Varbinary
        }
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Timestamp(..) => Type::Timestamp(3),
        DataType::Dictionary(_, values) => hive_type(values)?,
        DataType::List(element) | DataType::LargeList(element) => Type::array(hive_type(element.data_type())?),
        DataType::Struct(fields) => Type::Row(row(fields)?),
        DataType::Map(entries, _) => match hive_type(entries.data_type())? {
            Type::Row(entry) => Type::map(entry.first()?.ty.clone(), entry.get(1)?.ty.clone()),
            _ => return None,
        },
        _ => return None,
    })
}
