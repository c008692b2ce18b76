//! Definitions in Hive's structs, both ways. Each is written over the stored one, whose other members stay.

use chrono::DateTime;
use owlake_catalog::{Bucketing, Database, HiveColumn, Partition, SortColumn, StorageDescriptor, Table};

use super::value::{Struct, Value};
use crate::glue::shapes::table_type;
use crate::presto_view;

pub fn read_database(stored: &Struct) -> Database {
    let (comment, location) = (stored.optional_text(2), stored.optional_text(3));
    Database { name: stored.text(1), comment, location, parameters: stored.properties(4), ..Database::default() }
}

pub fn write_database(database: &Database, stored: Struct) -> Struct {
    stored
        .with(1, database.name.as_str())
        .with_optional(2, database.comment.as_deref())
        .with_optional(3, database.location.as_deref().map(location))
        .with(4, &database.parameters)
}

pub fn read_table(stored: &Struct) -> Table {
    let (database, created_at) = (stored.text(2), DateTime::from_timestamp_secs(stored.number(4).into()));
    Table {
        name: stored.text(1),
        storage: read_storage(stored.part(7)),
        partition_keys: read_columns(stored, 8),
        parameters: stored.properties(9),
        view: presto_view::decode(&stored.text(10), &database).ok().flatten(),
        extras: [("TableType".to_owned(), serde_json::json!(stored.text(12)).to_string())].into(),
        created_at: created_at.unwrap_or_default(),
        updated_at: created_at.unwrap_or_default(),
        database,
        ..Table::default()
    }
}

pub fn write_table(table: &Table, stored: Struct) -> Struct {
    let (mut parameters, table_type) = (table.parameters.clone(), table_type(table));
    let storage = write_storage(&table.storage, &table.storage.location, stored.part(7).clone());
    let owner = stored.optional_text(3).unwrap_or_else(|| "owlake".to_owned());
    let mut stored = stored.with(1, table.name.as_str()).with(2, table.database.as_str()).with(3, owner.as_str());
    if let Some(view) = &table.view {
        stored = stored.with(10, presto_view::encode(view).as_str()).with(11, presto_view::EXPANDED_TEXT);
        parameters.insert("presto_view".to_owned(), "true".to_owned());
    } else if table_type == "EXTERNAL_TABLE" {
        // Without it Hive takes the table for a managed one, whose files it may move or delete.
        parameters.insert("EXTERNAL".to_owned(), "TRUE".to_owned());
    }
    stored
        .with(7, storage)
        .with(8, write_columns(&table.partition_keys))
        .with(9, &parameters)
        .with_optional(12, table_type.as_str())
}

pub fn read_partition(table: &Table, stored: &Struct) -> Partition {
    let mut storage = read_storage(stored.part(6));
    let location = std::mem::take(&mut storage.location);
    let storage = storage.unless_read_like(&table.storage);
    Partition { values: stored.texts(1), location, storage, parameters: stored.properties(7), size: None }
}

pub fn write_partition(table: &Table, partition: &Partition, stored: Struct) -> Struct {
    let storage = partition.storage.as_deref().unwrap_or(&table.storage);
    let storage = write_storage(storage, &partition.location, stored.part(6).clone());
    let named =
        stored.with(1, partition.values.as_slice()).with(2, table.database.as_str()).with(3, table.name.as_str());
    named.with(6, storage).with(7, &partition.parameters)
}

fn read_storage(stored: &Struct) -> StorageDescriptor {
    let order = |order: &Struct| SortColumn { name: order.text(1), ascending: order.number(2) == 1 };
    let bucketing = Bucketing {
        columns: stored.texts(8),
        sorted_by: stored.parts(9).map(order).collect(),
        bucket_count: stored.number(6).try_into().unwrap_or(0),
    };
    StorageDescriptor {
        columns: read_columns(stored, 1),
        location: stored.text(2),
        input_format: stored.text(3),
        output_format: stored.text(4),
        serde: stored.part(7).text(2),
        serde_parameters: stored.part(7).properties(3),
        bucketing: Some(bucketing).filter(|it| it.bucket_count > 0 && !it.columns.is_empty()),
        ..StorageDescriptor::default()
    }
}

fn write_storage(storage: &StorageDescriptor, folder: &str, stored: Struct) -> Struct {
    let serde = stored.part(7).clone().with(2, storage.serde.as_str()).with(3, &storage.serde_parameters);
    let order = |it: &SortColumn| Struct::default().with(1, it.name.as_str()).with(2, Value::I32(it.ascending.into()));
    let bucketing = storage.bucketing.as_ref();
    stored
        .with(1, write_columns(&storage.columns))
        .with_optional(2, (!folder.is_empty()).then(|| location(folder)))
        .with(3, storage.input_format.as_str())
        .with(4, storage.output_format.as_str())
        .with(6, Value::I32(bucketing.map_or(-1, |it| it.bucket_count.cast_signed())))
        .with(7, serde)
        .with(8, bucketing.map_or(&[][..], |it| &it.columns))
        .with(9, Value::from_iter(bucketing.iter().flat_map(|it| &it.sorted_by).map(order)))
}

fn read_columns(stored: &Struct, number: i16) -> Vec<HiveColumn> {
    let column = |it: &Struct| HiveColumn {
        name: it.text(1).to_lowercase(),
        hive_type: it.text(2),
        comment: it.optional_text(3),
        ..HiveColumn::default()
    };
    stored.parts(number).map(column).collect()
}

fn write_columns(columns: &[HiveColumn]) -> Value {
    let column = |it: &HiveColumn| {
        Struct::default()
            .with(1, it.name.as_str())
            .with(2, it.hive_type.as_str())
            .with_optional(3, it.comment.as_deref())
    };
    columns.iter().map(column).collect()
}

/// Hive would look for a bare path in its own default file system.
fn location(folder: &str) -> Value {
    if folder.starts_with('/') { format!("file:{folder}").as_str().into() } else { folder.into() }
}
