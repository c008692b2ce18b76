use owlake_base::Result;

use super::create_table::column;
use super::cursor::Cursor;
use super::unsupported::refuse;
use super::{ColumnPlace, Command, DefinitionChange, KeyComparison, KeyCondition, PartitionSpec, TableChange};

#[rustfmt::skip]
const UNSUPPORTED_TABLE_CHANGES: &[&str] = &[
    "ADD CONSTRAINT", "ADD PARTITION FIELD", "ALTER COLUMN", "ARCHIVE", "CLUSTERED BY", "COMPACT", "CONCATENATE",
    "DROP CONSTRAINT", "DROP PARTITION FIELD", "EXCHANGE PARTITION", "EXECUTE", "NOT CLUSTERED", "NOT SKEWED",
    "NOT SORTED", "RECOVER PARTITIONS", "SET FILE FORMAT", "SET FILEFORMAT", "SET SERDE", "SET SERDEPROPERTIES",
    "SET SKEWED LOCATION", "SKEWED BY", "TOUCH", "UNARCHIVE",
];

const COMPARISONS: [(&str, KeyComparison); 5] = [
    ("=", KeyComparison::Equal),
    ("<", KeyComparison::Less),
    ("<=", KeyComparison::LessOrEqual),
    (">", KeyComparison::Greater),
    (">=", KeyComparison::GreaterOrEqual),
];

/// Parses what follows ALTER.
pub fn alter(cursor: &mut Cursor) -> Result<Command> {
    Ok(match cursor.expect_any(&["DATABASE", "SCHEMA", "TABLE", "VIEW"])? {
        "TABLE" => Command::AlterTable { table: cursor.table_name()?, change: table_change(cursor)? },
        "VIEW" => {
            let view = cursor.table_name()?;
            refuse(cursor, "ALTER VIEW ", &["AS", "ADD DIALECT", "DROP DIALECT", "UPDATE DIALECT", "SET"])?;
            cursor.expect("RENAME TO")?;
            Command::RenameView { view, new_name: cursor.table_name()? }
        }
        _ => {
            let name = cursor.database_name()?;
            refuse(cursor, "ALTER DATABASE ", &["RENAME TO", "SET LOCATION", "SET OWNER"])?;
            cursor.expect("SET DBPROPERTIES")?;
            Command::SetDatabaseProperties { name, properties: cursor.properties()? }
        }
    })
}

/// Parses the `(key = value, ...)` that follows PARTITION.
pub fn partition_spec(cursor: &mut Cursor) -> Result<PartitionSpec> {
    partition_conditions(cursor, &COMPARISONS[..1])
}

pub fn table_change(cursor: &mut Cursor) -> Result<TableChange> {
    let partition = cursor.after("PARTITION", partition_spec)?;
    refuse(cursor, "ALTER TABLE ", UNSUPPORTED_TABLE_CHANGES)?;
    if let Some(partition) = partition {
        refuse(cursor, "For a single partition, ", &["ADD COLUMNS", "CHANGE", "REPLACE COLUMNS"])?;
        return Ok(match cursor.expect_any(&["RENAME TO PARTITION", "SET LOCATION"])? {
            "SET LOCATION" => TableChange::SetPartitionLocation { partition, location: cursor.string()? },
            _ => TableChange::RenamePartition { from: partition, to: partition_spec(cursor)? },
        });
    }
    if let Some(phrase) = cursor.accept_any(&["ADD PARTITION", "ADD IF NOT EXISTS PARTITION"]) {
        let mut partitions = Vec::new();
        while partitions.is_empty() || cursor.accept_any(&["PARTITION", ", PARTITION"]).is_some() {
            partitions.push((partition_spec(cursor)?, cursor.after("LOCATION", Cursor::string)?));
        }
        return Ok(TableChange::AddPartitions { if_not_exists: phrase != "ADD PARTITION", partitions });
    }
    if let Some(phrase) = cursor.accept_any(&["DROP PARTITION", "DROP IF EXISTS PARTITION"]) {
        let partitions = cursor.separated(", PARTITION", |cursor| partition_conditions(cursor, &COMPARISONS))?;
        return Ok(TableChange::DropPartitions { if_exists: phrase != "DROP PARTITION", partitions });
    }
    definition_change(cursor).map(TableChange::Definition)
}

fn definition_change(cursor: &mut Cursor) -> Result<DefinitionChange> {
    let change = if cursor.accept("RENAME TO") {
        DefinitionChange::Rename(cursor.table_name()?)
    } else if cursor.accept("SET LOCATION") {
        DefinitionChange::SetLocation(cursor.string()?)
    } else if cursor.accept("SET TBLPROPERTIES") {
        DefinitionChange::SetProperties(cursor.properties()?)
    } else if cursor.accept("UNSET TBLPROPERTIES") {
        DefinitionChange::UnsetProperties { if_exists: cursor.accept("IF EXISTS"), keys: cursor.list(Cursor::string)? }
    } else {
        let change = column_change(cursor)?;
        // Partitions follow their table's columns, so every change cascades.
        cursor.accept("CASCADE");
        change
    };
    Ok(change)
}

fn column_change(cursor: &mut Cursor) -> Result<DefinitionChange> {
    let phrases =
        ["ADD COLUMNS", "ADD COLUMN", "REPLACE COLUMNS", "DROP COLUMN", "RENAME COLUMN", "CHANGE COLUMN", "CHANGE"];
    Ok(match cursor.expect_any(&phrases)? {
        "ADD COLUMN" if !cursor.is_at("(") => DefinitionChange::AddColumns(vec![column(cursor)?]),
        "ADD COLUMNS" | "ADD COLUMN" => DefinitionChange::AddColumns(cursor.list(column)?),
        "REPLACE COLUMNS" => DefinitionChange::ReplaceColumns(cursor.list(column)?),
        "DROP COLUMN" => DefinitionChange::DropColumn(cursor.name()?),
        "RENAME COLUMN" => {
            let old_name = cursor.name()?;
            cursor.expect("TO")?;
            DefinitionChange::RenameColumn { old_name, new_name: cursor.name()? }
        }
        _ => DefinitionChange::ChangeColumn {
            old_name: cursor.name()?,
            column: column(cursor)?,
            place: match cursor.accept("FIRST") {
                true => Some(ColumnPlace::First),
                false => cursor.after("AFTER", Cursor::name)?.map(ColumnPlace::After),
            },
        },
    })
}

fn partition_conditions(cursor: &mut Cursor, comparisons: &[(&'static str, KeyComparison)]) -> Result<PartitionSpec> {
    let position = cursor.position();
    let conditions = cursor.list(|cursor| {
        let key = cursor.name()?;
        let Some(&(_, comparison)) = comparisons.iter().find(|(sign, _)| cursor.accept(sign)) else {
            return Err(cursor.mismatch());
        };
        cursor.accept_any(&["DATE", "TIMESTAMP"]);
        Ok(KeyCondition { key, comparison, value: cursor.value()? })
    })?;
    Ok(PartitionSpec { conditions, position })
}
