//! Sends each call to the metastore that has its database.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use owlake_base::Result;

use super::StoredCatalog;
use crate::{
    Catalog, Database, IfExists, Metastore, Partition, PartitionFilter, PartitionTotals, QualifiedName, Table,
    schema_not_empty,
};

impl StoredCatalog {
    fn metastore_of(&self, database: &str) -> Arc<dyn Metastore> {
        self.mounts.lock().get(database).unwrap_or(&self.metastore).clone()
    }
}

#[async_trait]
impl Metastore for StoredCatalog {
    async fn databases(&self) -> Result<Vec<Database>> {
        self.metastore.databases().await
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        self.metastore_of(name).database(name).await
    }

    async fn create_database(&self, database: Database) -> Result<()> {
        self.metastore_of(&database.name).create_database(database).await
    }

    async fn replace_database(&self, old: &Database, new: Database) -> Result<bool> {
        self.metastore_of(&old.name).replace_database(old, new).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let metastore = self.metastore_of(name);
        if !self.has_outside_metastore {
            return metastore.drop_database(name, cascade).await;
        }
        let mut reports = self.reports().await?;
        reports.retain(|status| status.report.name.database == name);
        if !cascade && !reports.is_empty() {
            return Err(schema_not_empty(name));
        }
        metastore.drop_database(name, cascade).await?;
        for status in reports {
            self.drop_report(&status.report.name).await?;
        }
        Ok(())
    }

    async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        self.metastore_of(database).tables(database).await
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        self.metastore_of(database).table_names(database).await
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Arc<Table>>> {
        self.metastore_of(database).table(database, name).await
    }

    async fn create_table_with(&self, table: Table, partitions: Vec<Partition>) -> Result<()> {
        self.metastore_of(&table.database).create_table_with(table, partitions).await
    }

    async fn replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        self.metastore_of(&old.database).replace_table(old, new).await
    }

    async fn archive_and_replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        self.metastore_of(&old.database).archive_and_replace_table(old, new).await
    }

    async fn archived_versions(&self, table: &Table) -> Result<Vec<Table>> {
        self.metastore_of(&table.database).archived_versions(table).await
    }

    async fn drop_archived_version(&self, table: &Table, version: u64) -> Result<bool> {
        self.metastore_of(&table.database).drop_archived_version(table, version).await
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        self.metastore_of(database).drop_table(database, name).await
    }

    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        self.metastore_of(&table.database).partitions(table, filter).await
    }

    async fn partitions_with(&self, table: &Table, values: Vec<Vec<String>>) -> Result<Vec<Partition>> {
        self.metastore_of(&table.database).partitions_with(table, values).await
    }

    async fn partition_page(&self, table: &Table, after: Option<Vec<String>>, limit: u32) -> Result<Vec<Partition>> {
        self.metastore_of(&table.database).partition_page(table, after, limit).await
    }

    async fn partition_of_each_value(&self, table: &Table, key: usize, most: u32) -> Result<Option<Vec<Partition>>> {
        self.metastore_of(&table.database).partition_of_each_value(table, key, most).await
    }

    async fn partition_totals(&self, table: &Table) -> Result<Option<PartitionTotals>> {
        self.metastore_of(&table.database).partition_totals(table).await
    }

    async fn add_partitions(&self, table: &Table, partitions: Vec<Partition>, if_exists: IfExists) -> Result<()> {
        self.metastore_of(&table.database).add_partitions(table, partitions, if_exists).await
    }

    async fn add_each_partition(&self, table: &Table, partitions: Vec<Partition>) -> Result<Vec<Result<()>>> {
        self.metastore_of(&table.database).add_each_partition(table, partitions).await
    }

    async fn replace_partitions(&self, table: &Table, changes: Vec<(Partition, Partition)>) -> Result<bool> {
        self.metastore_of(&table.database).replace_partitions(table, changes).await
    }

    async fn drop_partitions(&self, table: &Table, values: Vec<Vec<String>>) -> Result<()> {
        self.metastore_of(&table.database).drop_partitions(table, values).await
    }

    async fn record_refresh(&self, views: Vec<QualifiedName>, as_of: DateTime<Utc>) -> Result<()> {
        self.metastore.record_refresh(views, as_of).await
    }
}
