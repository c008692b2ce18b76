//! The reply of Athena's GetQueryResults, in one page, with a row on each line.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use itertools::Itertools;
use owlake_base::{Column, Dialect, Type};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ResultWriter, TextRows, WriteError, header};

const UNBOUNDED_VARCHAR_LENGTH: u32 = i32::MAX as u32;
const VARBINARY_LENGTH: u32 = 1 << 30;

pub struct AthenaWriter {
    columns: Vec<Column>,
    has_header: bool,
    /// Redshift's timestamps all have microseconds, and Athena would show milliseconds.
    shortens_timestamps: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Row<'a> {
    data: Vec<Datum<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Datum<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    var_char_value: Option<&'a str>,
}

impl<'a> Row<'a> {
    pub fn new(values: impl Iterator<Item = Option<&'a str>>) -> Self {
        Self { data: values.map(|var_char_value| Datum { var_char_value }).collect() }
    }
}

impl AthenaWriter {
    pub fn new(columns: Vec<Column>, dialect: Dialect) -> Self {
        Self { columns, has_header: false, shortens_timestamps: dialect == Dialect::Redshift }
    }

    fn begin(&mut self, out: &mut dyn Write) -> io::Result<()> {
        if std::mem::replace(&mut self.has_header, true) {
            return Ok(());
        }
        write_row(out, "{\"ResultSet\": {\"Rows\": [", header(&self.columns))
    }
}

impl ResultWriter for AthenaWriter {
    fn write(&mut self, rows: &RecordBatch, out: &mut dyn Write) -> Result<(), WriteError> {
        let rows = TextRows::render(rows, &self.columns)?;
        self.begin(out)?;
        for row in rows.iter() {
            let values = row.zip(&self.columns).map(|(text, column)| match column.ty {
                Type::Timestamp(6) if self.shortens_timestamps => {
                    text.map(|text| text.strip_suffix("000").unwrap_or(text))
                }
                _ => text,
            });
            write_row(out, ",", values)?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, out: &mut dyn Write) -> Result<(), WriteError> {
        self.begin(out)?;
        let columns = self.columns.iter().map(column_info).join(",\n  ");
        Ok(writeln!(out, "\n], \"ResultSetMetadata\": {{\"ColumnInfo\": [\n  {columns}\n]}}}}, \"UpdateCount\": 0}}")?)
    }
}

fn write_row<'a>(out: &mut dyn Write, before: &str, values: impl Iterator<Item = Option<&'a str>>) -> io::Result<()> {
    write!(out, "{before}\n  ")?;
    Ok(serde_json::to_writer(out, &Row::new(values))?)
}

pub fn column_info(Column { name, ty }: &Column) -> Value {
    json!({
        "CatalogName": "hive",
        "SchemaName": "",
        "TableName": "",
        "Name": name,
        "Label": name,
        "Type": if *ty == Type::Real { "float" } else { ty.base_name() },
        "Precision": precision(ty),
        "Scale": if let Type::Decimal { scale, .. } = ty { *scale } else { 0 },
        "Nullable": "UNKNOWN",
        "CaseSensitive": matches!(ty, Type::Char(_) | Type::Varchar(_)),
    })
}

fn precision(ty: &Type) -> u32 {
    match ty {
        Type::TinyInt => 3,
        Type::SmallInt => 5,
        Type::Integer => 10,
        Type::BigInt => 19,
        Type::Real | Type::Double => 17,
        Type::Decimal { precision, .. } => u32::from(*precision),
        Type::Char(length) | Type::Varchar(Some(length)) => *length,
        Type::Varchar(None) => UNBOUNDED_VARCHAR_LENGTH,
        Type::Varbinary => VARBINARY_LENGTH,
        Type::Time(_) | Type::TimeWithZone(_) | Type::Timestamp(_) | Type::TimestampWithZone(_) => 3,
        _ => 0,
    }
}
