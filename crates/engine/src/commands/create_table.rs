use itertools::Itertools;
use owlake_base::{ErrorCode, Result, bail, did_you_mean, error};
use owlake_catalog::{
    Bucketing, HiveColumn, SortColumn, StorageDescriptor, StoredAs, Table, hive_type_text, parse_hive_type,
};
use owlake_formats::{avro_columns, check_properties};
use owlake_syntax::ddl::{Clustering, ColumnDefinition, CreateTable, FileFormat};

use super::{Runner, check_name_length, excuse, stored_location};

impl Runner<'_> {
    pub(super) async fn create_table(&self, create: CreateTable) -> Result<()> {
        let (position, if_not_exists) = (create.table.position, create.if_not_exists);
        let mut table = self.table_of(create).await?;
        if table.storage.columns.is_empty() {
            let column = |(name, ty)| HiveColumn { name, hive_type: hive_type_text(&ty), ..HiveColumn::default() };
            table.storage.columns = avro_columns(&table)?.into_iter().map(column).collect();
        }
        check_columns(&table)?;
        let created = self.catalog.create_table(table).await.map_err(|error| error.at(position));
        excuse(created, if_not_exists, &[ErrorCode::TableAlreadyExists])
    }

    pub async fn table_of(&self, create: CreateTable) -> Result<Table> {
        let format = file_format(create.file_format)?;
        let comment = create.comment.map(|comment| ("comment".to_owned(), comment));
        Ok(Table {
            storage: StorageDescriptor {
                columns: hive_columns(&create.columns)?,
                location: stored_location(&create.location)?,
                serde: create.serde.unwrap_or(format.serde),
                serde_parameters: create.serde_properties.into_iter().collect(),
                bucketing: create.clustering.map(bucketing),
                ..format
            },
            partition_keys: create.partition_keys.iter().map(partition_key).try_collect()?,
            parameters: comment.into_iter().chain(create.properties).collect(),
            ..self.new_table(&create.table).await?
        })
    }
}

pub(super) fn hive_columns(definitions: &[ColumnDefinition]) -> Result<Vec<HiveColumn>> {
    definitions.iter().map(hive_column).collect()
}

pub(super) fn hive_column(definition: &ColumnDefinition) -> Result<HiveColumn> {
    let ty = parse_hive_type(&definition.hive_type).map_err(|error| error.at(definition.type_position))?;
    let name = definition.name.text.clone();
    Ok(HiveColumn {
        name,
        hive_type: hive_type_text(&ty),
        comment: definition.comment.clone(),
        ..HiveColumn::default()
    })
}

/// What must hold of a table's or a view's columns, when it is made and after each change.
pub(crate) fn check_columns(table: &Table) -> Result<()> {
    let names = || table.storage.columns.iter().map(|column| &column.name);
    table.columns().try_for_each(|column| check_name_length(&column.name))?;
    if table.storage.columns.is_empty() {
        bail!(NotSupported, "A table needs a column besides its partition keys");
    }
    if let Some(name) = table.columns().map(|column| &column.name).duplicates().next() {
        let is_also_key = names().contains(name) && table.partition_keys.iter().any(|key| key.name == *name);
        let hint = is_also_key.then(|| "Name a partition key in PARTITIONED BY only.".to_owned());
        return Err(error!(DuplicateColumnName, "Column name '{name}' specified more than once").with_hint(hint));
    }
    check_properties(table)?;
    let Some(bucketing) = &table.storage.bucketing else { return Ok(()) };
    let mut bucket_columns = bucketing.columns.iter().chain(bucketing.sorted_by.iter().map(|column| &column.name));
    match bucket_columns.find(|name| !names().contains(name)) {
        Some(name) => Err(error!(ColumnNotFound, "CLUSTERED BY needs a data column named '{name}'")
            .with_hint(did_you_mean(name, names()))),
        None => Ok(()),
    }
}

fn partition_key(definition: &ColumnDefinition) -> Result<HiveColumn> {
    let key = hive_column(definition)?;
    if key.ty()?.is_nested() {
        let error = error!(NotSupported, "Partition key '{}' can't be of type {}", key.name, key.hive_type);
        return Err(error.at(definition.type_position));
    }
    Ok(key)
}

pub(super) fn file_format(format: Option<FileFormat>) -> Result<StorageDescriptor> {
    let text = StoredAs::TextFile.descriptor();
    match format {
        None => Ok(text),
        Some(FileFormat::Classes { input, output }) => {
            Ok(StorageDescriptor { input_format: input, output_format: output, ..text })
        }
        Some(FileFormat::Named(name)) => name.text.parse().map(StoredAs::descriptor).map_err(|_| {
            let hint = "Use TEXTFILE, PARQUET, ORC, AVRO, ION, RCFILE or SEQUENCEFILE, or name a SerDe.".to_owned();
            error!(HiveUnsupportedFormat, "Unknown file format '{}'", name.text).at(name.position).with_hint(hint)
        }),
    }
}

fn bucketing(clustering: Clustering) -> Bucketing {
    let sorted_by = clustering.sorted_by.into_iter().map(|(name, ascending)| SortColumn { name: name.text, ascending });
    Bucketing {
        columns: clustering.columns.into_iter().map(|name| name.text).collect(),
        sorted_by: sorted_by.collect(),
        bucket_count: clustering.bucket_count,
    }
}
