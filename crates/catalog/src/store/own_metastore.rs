//! The metastore in our own tables.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use owlake_base::Result;

use super::partitions::Partitions;
use super::sql::{Connection, Failure, Outcome, Part};
use super::{definitions, versions};
use crate::{Database, IfExists, Metastore, Partition, PartitionFilter, PartitionTotals, QualifiedName, Table};

#[derive(Debug)]
pub struct OwnMetastore(pub Part);

impl OwnMetastore {
    async fn change_partitions<T: Send + 'static>(
        &self,
        table: &Table,
        change: impl FnOnce(&mut Partitions) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let table = table.clone();
        let work = move |connection: &dyn Connection| {
            let mut partitions = Partitions::of(connection, &table)?;
            let value = change(&mut partitions)?;
            partitions.save_totals()?;
            Ok(value)
        };
        self.0.write(work).await
    }
}

#[async_trait]
impl Metastore for OwnMetastore {
    async fn databases(&self) -> Result<Vec<Database>> {
        self.0.read(definitions::databases).await
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let name = name.to_owned();
        self.0.read(move |connection| definitions::database(connection, &name)).await
    }

    async fn create_database(&self, database: Database) -> Result<()> {
        self.0.write(move |connection| definitions::create_database(connection, &database)).await
    }

    async fn replace_database(&self, old: &Database, new: Database) -> Result<bool> {
        let old = old.clone();
        self.0.write(move |connection| definitions::replace_database(connection, &old, &new)).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let name = name.to_owned();
        self.0.write(move |connection| definitions::drop_database(connection, &name, cascade)).await
    }

    async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let database = database.to_owned();
        self.0.read(move |connection| definitions::tables(connection, &database)).await
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let database = database.to_owned();
        self.0.read(move |connection| definitions::table_names(connection, &database)).await
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Arc<Table>>> {
        let (database, name) = (database.to_owned(), name.to_owned());
        Ok(self.0.read(move |connection| definitions::table(connection, &database, &name)).await?.map(Arc::new))
    }

    async fn create_table_with(&self, table: Table, partitions: Vec<Partition>) -> Result<()> {
        let work = move |connection: &dyn Connection| {
            definitions::create_table(connection, &table)?;
            let mut stored = Partitions::of(connection, &table)?;
            stored.add(&partitions, IfExists::Fail)?;
            stored.save_totals()
        };
        self.0.write(work).await
    }

    async fn replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        let old = old.clone();
        self.0.write(move |connection| definitions::replace_table(connection, &old, &new)).await
    }

    async fn archive_and_replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        let old = old.clone();
        self.0.write(move |connection| versions::archive_and_replace(connection, &old, &new)).await
    }

    async fn archived_versions(&self, table: &Table) -> Result<Vec<Table>> {
        let table = table.clone();
        self.0.read(move |connection| versions::archived(connection, &table)).await
    }

    async fn drop_archived_version(&self, table: &Table, version: u64) -> Result<bool> {
        let table = table.clone();
        self.0.write(move |connection| versions::remove(connection, &table, version)).await
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let (database, name) = (database.to_owned(), name.to_owned());
        self.0.write(move |connection| definitions::drop_table(connection, &database, &name)).await
    }

    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let (table, filter) = (table.clone(), filter.clone());
        self.0.read(move |connection| Partitions::of(connection, &table)?.matching(&filter)).await
    }

    async fn partitions_with(&self, table: &Table, values: Vec<Vec<String>>) -> Result<Vec<Partition>> {
        let table = table.clone();
        self.0.read(move |connection| Partitions::of(connection, &table)?.with_values(&values)).await
    }

    async fn partition_page(&self, table: &Table, after: Option<Vec<String>>, limit: u32) -> Result<Vec<Partition>> {
        let table = table.clone();
        self.0.read(move |connection| Partitions::of(connection, &table)?.page(after.as_deref(), limit)).await
    }

    async fn partition_of_each_value(&self, table: &Table, key: usize, most: u32) -> Result<Option<Vec<Partition>>> {
        let table = table.clone();
        self.0.read(move |connection| Partitions::of(connection, &table)?.of_each_value(key, most)).await
    }

    async fn partition_totals(&self, table: &Table) -> Result<Option<PartitionTotals>> {
        let table = table.clone();
        self.0.read(move |connection| Ok(Some(Partitions::of(connection, &table)?.totals))).await
    }

    async fn add_partitions(&self, table: &Table, partitions: Vec<Partition>, if_exists: IfExists) -> Result<()> {
        self.change_partitions(table, move |stored| stored.add(&partitions, if_exists)).await
    }

    async fn add_each_partition(&self, table: &Table, partitions: Vec<Partition>) -> Result<Vec<Result<()>>> {
        self.change_partitions(table, move |stored| {
            let outcome = |new| match stored.add(new, IfExists::Fail) {
                Err(Failure::Refused(error)) => Ok(Err(error)),
                other => other.map(Ok),
            };
            partitions.chunks(1).map(outcome).collect()
        })
        .await
    }

    async fn replace_partitions(&self, table: &Table, changes: Vec<(Partition, Partition)>) -> Result<bool> {
        self.change_partitions(table, move |stored| stored.replace(changes)).await
    }

    async fn drop_partitions(&self, table: &Table, values: Vec<Vec<String>>) -> Result<()> {
        self.change_partitions(table, move |stored| stored.remove(&values)).await
    }

    async fn record_refresh(&self, views: Vec<QualifiedName>, as_of: DateTime<Utc>) -> Result<()> {
        let work = move |connection: &dyn Connection| {
            views.iter().try_for_each(|view| definitions::record_refresh(connection, view, as_of))
        };
        self.0.write(work).await
    }
}
