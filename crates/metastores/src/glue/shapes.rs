//! Definitions in Glue's JSON, both ways. Clients read a table, edit it and send it back, so nothing that they gave is lost.

use chrono::Utc;
use itertools::Itertools;
use owlake_catalog::{
    Bucketing, Database, Extras, HiveColumn, Partition, SortColumn, StorageDescriptor, Table, partition_name,
};
use serde_json::{Value, json};

use super::{Fault, Input, epoch_seconds};
use crate::presto_view as views;

/// The account that our own server claims to be.
pub const ACCOUNT: &str = "000000000000";

/// The members of `TableInput` that we only keep. A client may send back others that it read, which are ours to give.
const KEPT_OF_A_TABLE: [&str; 8] = [
    "Description",
    "Owner",
    "LastAccessTime",
    "LastAnalyzedTime",
    "Retention",
    "TableType",
    "ViewOriginalText",
    "ViewExpandedText",
];

/// Glue folds the names of databases, tables and columns.
pub fn name(input: &mut Input, member: &str) -> Result<String, Fault> {
    input.text(member, 1..=255).map(|name| name.to_lowercase())
}

pub fn describe_database(database: Database) -> Value {
    let described = json!({
        "Name": database.name,
        "Description": database.comment,
        "LocationUri": database.location,
        "Parameters": database.parameters,
        "CreateTime": epoch_seconds(database.created_at),
        "CatalogId": ACCOUNT,
    });
    with_extras(described, &database.extras)
}

pub fn read_database(mut input: Input) -> Result<Database, Fault> {
    Ok(Database {
        name: name(&mut input, "Name")?,
        comment: input.optional("Description")?,
        location: input.optional::<String>("LocationUri")?.filter(|location| !location.is_empty()),
        parameters: input.or_default("Parameters")?,
        created_at: Default::default(),
        extras: extras_of(input),
    })
}

pub fn table_type(table: &Table) -> Value {
    let given = table.extras.get("TableType").and_then(|text| text.parse().ok());
    given.unwrap_or_else(|| json!(if table.view.is_some() { "VIRTUAL_VIEW" } else { "EXTERNAL_TABLE" }))
}

pub fn describe_table(table: &Table) -> Value {
    let mut described = json!({
        "Name": table.name,
        "DatabaseName": table.database,
        "CatalogId": ACCOUNT,
        "CreateTime": epoch_seconds(table.created_at),
        "UpdateTime": epoch_seconds(table.updated_at),
        "Retention": 0,
        "StorageDescriptor": describe_storage(&table.storage),
        "PartitionKeys": describe_columns(&table.partition_keys),
        "TableType": table_type(table),
        "Parameters": table.parameters,
        "IsRegisteredWithLakeFormation": false,
        "VersionId": table.version.to_string(),
    });
    if let Some(view) = &table.view {
        described["ViewOriginalText"] = json!(views::encode(view));
        described["ViewExpandedText"] = json!(views::EXPANDED_TEXT);
        described["Parameters"]["presto_view"] = json!("true");
    }
    with_extras(described, &table.extras)
}

/// `old` is the table that it is to replace.
pub fn read_table(database: &str, mut input: Input, old: Option<&Table>) -> Result<Table, Fault> {
    input.refuse(&["TargetTable", "FederatedTable", "ViewDefinition"])?;
    let now = Utc::now();
    let mut table = Table {
        database: database.to_owned(),
        name: name(&mut input, "Name")?,
        storage: read_storage(input.or_default("StorageDescriptor")?)?,
        partition_keys: read_columns(input.or_default("PartitionKeys")?)?,
        parameters: input.or_default("Parameters")?,
        ..old.map_or_else(|| Table { created_at: now, updated_at: now, ..Table::default() }, |old| old.revised(now))
    };
    table.view = match input.clone().optional::<String>("ViewOriginalText")? {
        // Glue's form has no room for all that a view of ours has.
        Some(text) if table.view.as_ref().is_some_and(|view| views::encode(view) == text) => table.view.take(),
        Some(text) => views::decode(&text, database)?,
        None => None,
    };
    table.extras = extras_of(input);
    table.extras.retain(|member, _| KEPT_OF_A_TABLE.contains(&member.as_str()));
    Ok(table)
}

pub fn describe_partition(table: &Table, partition: Partition, with_columns: bool) -> Value {
    let mut storage = describe_storage(partition.storage.as_deref().unwrap_or(&table.storage));
    storage["Location"] = json!(partition.location);
    if !with_columns {
        storage["Columns"].take();
    }
    json!({
        "Values": partition.values,
        "DatabaseName": table.database,
        "TableName": table.name,
        "CatalogId": ACCOUNT,
        "StorageDescriptor": storage,
        "Parameters": partition.parameters,
    })
}

pub fn read_partition(table: &Table, mut input: Input) -> Result<Partition, Fault> {
    let values: Vec<String> = input.required("Values")?;
    let mut storage = read_storage(input.or_default("StorageDescriptor")?)?;
    let mut location = std::mem::replace(&mut storage.location, table.storage.location.clone());
    if location.is_empty() {
        location =
            format!("{}/{}", storage.location.trim_end_matches('/'), partition_name(&table.partition_keys, &values));
    }
    // One that names no format has its table's.
    let storage = Some(storage).filter(|storage| *storage != table.storage && !storage.serde.is_empty());
    let own = |storage: StorageDescriptor| Box::new(StorageDescriptor { location: String::new(), ..storage });
    Ok(Partition {
        values,
        location,
        storage: storage.map(own),
        parameters: input.or_default("Parameters")?,
        size: None,
    })
}

pub fn describe_storage(storage: &StorageDescriptor) -> Value {
    let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let order = |column: &SortColumn| json!({"Column": column.name, "SortOrder": u8::from(column.ascending)});
    let bucketing = storage.bucketing.as_ref();
    let described = json!({
        "Columns": describe_columns(&storage.columns),
        "Location": storage.location,
        "InputFormat": text(&storage.input_format),
        "OutputFormat": text(&storage.output_format),
        "Compressed": false,
        "NumberOfBuckets": bucketing.map_or(-1, |bucketing| i64::from(bucketing.bucket_count)),
        "BucketColumns": bucketing.map_or(&[][..], |bucketing| &bucketing.columns),
        "SortColumns": Value::from_iter(bucketing.iter().flat_map(|bucketing| &bucketing.sorted_by).map(order)),
        "Parameters": {},
        "StoredAsSubDirectories": false,
    });
    let mut described = with_extras(described, &storage.extras);
    described["SerdeInfo"] = json!({
        "Name": described["SerdeInfo"]["Name"],
        "SerializationLibrary": text(&storage.serde),
        "Parameters": storage.serde_parameters,
    });
    described
}

pub fn read_storage(mut input: Input) -> Result<StorageDescriptor, Fault> {
    let mut serde: Input = input.or_default("SerdeInfo")?;
    let mut storage = StorageDescriptor {
        columns: read_columns(input.or_default("Columns")?)?,
        location: input.optional_text("Location", 0..=2056)?.unwrap_or_default(),
        input_format: input.or_default("InputFormat")?,
        output_format: input.or_default("OutputFormat")?,
        serde: serde.or_default("SerializationLibrary")?,
        serde_parameters: serde.or_default("Parameters")?,
        bucketing: read_bucketing(&mut input)?,
        extras: Extras::new(),
    };
    let defaults = describe_storage(&storage);
    storage.extras = extras_of(input);
    storage.extras.retain(|member, json| json.parse::<Value>().is_ok_and(|value| defaults[member] != value));
    let serde_name = serde.optional::<String>("Name")?;
    storage.extras.extend(serde_name.map(|name| ("SerdeInfo".to_owned(), json!({"Name": name}).to_string())));
    Ok(storage)
}

/// Leaves the members in place unless they describe buckets.
fn read_bucketing(input: &mut Input) -> Result<Option<Bucketing>, Fault> {
    let mut rest = input.clone();
    let (count, columns) =
        (rest.or_default::<i32>("NumberOfBuckets")?, rest.or_default::<Vec<String>>("BucketColumns")?);
    if count <= 0 || columns.is_empty() {
        return Ok(None);
    }
    let order = |mut it: Input| -> Result<_, Fault> {
        Ok(SortColumn { name: name(&mut it, "Column")?, ascending: it.required::<u8>("SortOrder")? == 1 })
    };
    let sorted_by = rest.or_default::<Vec<Input>>("SortColumns")?.into_iter().map(order).try_collect()?;
    *input = rest;
    let columns = columns.iter().map(|column| column.to_lowercase()).collect();
    Ok(Some(Bucketing { columns, sorted_by, bucket_count: count.unsigned_abs() }))
}

fn describe_columns(columns: &[HiveColumn]) -> Value {
    let describe = |column: &HiveColumn| {
        with_extras(json!({"Name": column.name, "Type": column.hive_type, "Comment": column.comment}), &column.extras)
    };
    columns.iter().map(describe).collect()
}

fn read_columns(columns: Vec<Input>) -> Result<Vec<HiveColumn>, Fault> {
    let read = |mut column: Input| {
        let (name, hive_type) = (name(&mut column, "Name")?, column.or_default("Type")?);
        Ok(HiveColumn { name, hive_type, comment: column.optional("Comment")?, extras: extras_of(column) })
    };
    columns.into_iter().map(read).collect()
}

pub fn extras_of(input: Input) -> Extras {
    let given = input.rest().into_iter().filter(|(_, value)| !value.is_null());
    given.map(|(member, value)| (member, value.to_string())).collect()
}

pub fn with_extras(mut described: Value, extras: &Extras) -> Value {
    for (member, json) in extras {
        described[member] = json.parse().unwrap_or_default();
    }
    described
}
