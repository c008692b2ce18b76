use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use owlake_base::{Error, Result, did_you_mean, error};

use crate::{Database, Partition, PartitionFilter, PartitionTotals, QualifiedName, Table, partition_name};

/// The database that a new catalog starts with.
pub const DEFAULT_DATABASE: &str = "default";

/// Databases, tables and partitions. Names are given in lower case, and lists come back sorted by name.
///
/// Each change is durable on return, and at once visible to other processes. In our own stores it is also atomic. No
/// call touches data files.
#[async_trait]
pub trait Metastore: Debug + Send + Sync {
    async fn databases(&self) -> Result<Vec<Database>>;

    async fn database(&self, name: &str) -> Result<Option<Database>>;

    /// Fails with `SCHEMA_ALREADY_EXISTS`.
    async fn create_database(&self, database: Database) -> Result<()>;

    /// Stores `new` if the database still equals `old`, and says whether it did.
    async fn replace_database(&self, old: &Database, new: Database) -> Result<bool>;

    /// Fails with `SCHEMA_NOT_FOUND`, or without `cascade` with `SCHEMA_NOT_EMPTY`.
    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()>;

    /// Tables and views. A missing database has none.
    async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>>;

    async fn table_names(&self, database: &str) -> Result<Vec<String>>;

    /// A table or view; `None` also when the database is missing. [`table_not_found`] tells the two apart.
    async fn table(&self, database: &str, name: &str) -> Result<Option<Arc<Table>>>;

    /// Fails with `SCHEMA_NOT_FOUND` or `TABLE_ALREADY_EXISTS`.
    async fn create_table(&self, table: Table) -> Result<()> {
        self.create_table_with(table, Vec::new()).await
    }

    /// The same, with its first partitions in the same step.
    async fn create_table_with(&self, table: Table, partitions: Vec<Partition>) -> Result<()>;

    /// Stores `new`, which may have another name, if the table still equals `old`, and says whether it did.
    /// Partitions stay with the table.
    async fn replace_table(&self, old: &Table, new: Table) -> Result<bool>;

    /// The same, and keeps `old` among the table's archived versions, of which the oldest are forgotten.
    async fn archive_and_replace_table(&self, old: &Table, new: Table) -> Result<bool>;

    /// Newest first.
    async fn archived_versions(&self, table: &Table) -> Result<Vec<Table>>;

    /// Says whether there was one.
    async fn drop_archived_version(&self, table: &Table, version: u64) -> Result<bool>;

    /// Drops a table with its partitions, or a view. Fails with `TABLE_NOT_FOUND`.
    async fn drop_table(&self, database: &str, name: &str) -> Result<()>;

    /// Exactly the partitions that pass `filter`, in no promised order.
    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>>;

    /// The partitions that have exactly these values, where they exist.
    async fn partitions_with(&self, table: &Table, values: Vec<Vec<String>>) -> Result<Vec<Partition>>;

    /// Up to `limit` partitions, in an order that never changes. They follow the one with the values `after`.
    async fn partition_page(&self, table: &Table, after: Option<Vec<String>>, limit: u32) -> Result<Vec<Partition>>;

    /// One partition for each value that a key has. `None` if there are more than `most`, or no index tells.
    async fn partition_of_each_value(&self, _table: &Table, _key: usize, _most: u32) -> Result<Option<Vec<Partition>>> {
        Ok(None)
    }

    /// Costs the same however many partitions there are. `None` where they could only be counted one by one.
    async fn partition_totals(&self, table: &Table) -> Result<Option<PartitionTotals>>;

    /// Fails with `INVALID_PARTITION_VALUE` if a value is not of its key's type.
    async fn add_partitions(&self, table: &Table, partitions: Vec<Partition>, if_exists: IfExists) -> Result<()>;

    /// Adds those that it can, and gives the outcome for each.
    async fn add_each_partition(&self, table: &Table, partitions: Vec<Partition>) -> Result<Vec<Result<()>>>;

    /// Takes pairs of old and new. Stores each new partition whose old one is unchanged, and says whether all were.
    async fn replace_partitions(&self, table: &Table, changes: Vec<(Partition, Partition)>) -> Result<bool>;

    /// Drops the partitions that have these values, where they exist.
    async fn drop_partitions(&self, table: &Table, values: Vec<Vec<String>>) -> Result<()>;

    /// Notes a refresh of those of `views` that are materialized.
    async fn record_refresh(&self, views: Vec<QualifiedName>, as_of: DateTime<Utc>) -> Result<()>;
}

/// What to do with a partition that is already there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Skip,
}

pub async fn existing_table(catalog: &dyn Metastore, database: &str, name: &str) -> Result<Arc<Table>> {
    match catalog.table(database, name).await? {
        Some(table) => Ok(table),
        None => Err(table_not_found(catalog, database, name).await),
    }
}

pub async fn existing_database(catalog: &dyn Metastore, name: &str) -> Result<Database> {
    match catalog.database(name).await? {
        Some(database) => Ok(database),
        None => Err(database_not_found(catalog, name).await),
    }
}

/// The error for a missing table or for its missing database, with near names.
pub async fn table_not_found(catalog: &dyn Metastore, database: &str, name: &str) -> Error {
    match catalog.database(database).await {
        Ok(Some(_)) => error!(TableNotFound, "Table '{database}.{name}' does not exist")
            .with_hint(did_you_mean(name, catalog.table_names(database).await.unwrap_or_default())),
        Ok(None) => database_not_found(catalog, database).await,
        Err(error) => error,
    }
}

/// The error for a missing database, with near names.
pub async fn database_not_found(catalog: &dyn Metastore, name: &str) -> Error {
    let databases = catalog.databases().await.unwrap_or_default();
    error!(SchemaNotFound, "Schema '{name}' does not exist")
        .with_hint(did_you_mean(name, databases.iter().map(|database| &database.name)))
}

pub fn schema_not_empty(name: &str) -> Error {
    error!(SchemaNotEmpty, "Schema '{name}' is not empty. Add CASCADE to drop its tables, views and reports too")
}

pub fn partition_exists(table: &Table, values: &[String]) -> Error {
    let name = partition_name(&table.partition_keys, values);
    error!(PartitionAlreadyExists, "Partition '{name}' of '{}' already exists", table.qualified_name())
}
