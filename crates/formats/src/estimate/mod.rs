//! Sizes a table for the planner without ANALYZE: from the catalog, a little listing and at most two footers.

mod columns;
mod sample;

use datafusion_common::ScalarValue;
use owlake_base::{Result, Type};

use crate::LakeTable;
use crate::partitions::{PartitionSet, key_values};
use crate::table::Origin;

/// All of it is a guess, and none of it may decide a query's answer.
#[derive(Debug, Clone, PartialEq)]
pub struct TableEstimate {
    pub rows: f64,
    /// As stored, of all columns.
    pub bytes: f64,
    pub files: f64,
    /// A table without partition keys has one.
    pub partitions: usize,
    pub total_partitions: usize,
    /// In the schema's order.
    pub columns: Vec<ColumnEstimate>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ColumnEstimate {
    pub min: Option<ScalarValue>,
    pub max: Option<ScalarValue>,
    pub null_fraction: f64,
    pub distinct: Option<f64>,
}

pub(crate) async fn estimate(table: &LakeTable, partitions: PartitionSet) -> Result<TableEstimate> {
    let selected = &partitions.selected;
    let sample = sample::take(table, selected).await;
    let sized = selected.iter().filter_map(|partition| partition.files.zip(partition.bytes));
    let (known, files, bytes) = sized.fold((0.0, 0.0, 0.0), |(count, files, bytes), size| {
        (count + 1.0, files + size.0 as f64, bytes + size.1 as f64)
    });
    let unknown = selected.len() as f64 - known;
    let (files, bytes) = (files + unknown * sample.files_per_folder, bytes + unknown * sample.bytes_per_folder);

    let declared_rows = table.table.parameters.get("numRows").and_then(|text| text.trim().parse::<u64>().ok());
    let rows = match (declared_rows.filter(|rows| *rows > 0 && !partitions.is_uncounted), sample.bytes_per_row) {
        (Some(rows), _) => rows as f64 * selected.len() as f64 / partitions.table_partitions.max(1) as f64,
        (None, Some(bytes_per_row)) => bytes / bytes_per_row,
        (None, None) => {
            bytes
                / table.columns()[table.data_columns()]
                    .iter()
                    .map(|column| typical_bytes(&column.ty))
                    .sum::<f64>()
                    .max(1.0)
        }
    };

    let (keys, sampled) = (key_values(table, selected)?, table.readable_columns());
    let column = |column: usize| match table.origin(column) {
        Origin::Data => Ok(columns::from_blocks(&sample.blocks, sampled.partition_point(|it| *it < column), rows)),
        Origin::PartitionKey(position) => columns::from_values(keys.column(position)),
        Origin::Hidden(_) => Ok(ColumnEstimate { distinct: Some(files), ..ColumnEstimate::default() }),
    };
    Ok(TableEstimate {
        rows,
        bytes,
        files,
        partitions: selected.len(),
        total_partitions: partitions.table_partitions as usize + usize::from(partitions.is_uncounted),
        columns: (0..table.columns().len()).map(column).collect::<Result<_>>()?,
    })
}

/// For formats that don't say how many rows a file has.
fn typical_bytes(ty: &Type) -> f64 {
    match ty {
        Type::Array(_) | Type::Map(..) | Type::Row(_) => 40.0,
        Type::Varchar(_) | Type::Varbinary => 16.0,
        _ => 6.0,
    }
}
