//! The catalog's promises, kept as far as another's metastore allows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use owlake_base::{Dialect, Result, bail, error};
use owlake_catalog::{
    Database, IfExists, Materialization, Metastore, Partition, PartitionFilter, PartitionTotals, QualifiedName, Table,
    existing_database, partition_exists, schema_not_empty,
};
use serde::{Deserialize, Serialize};

use crate::remote::Remote;

/// The table property that holds [`OwnFacts`].
const OWN_PROPERTY: &str = "owlake.definition";

#[derive(Debug)]
pub(crate) struct Outside {
    remote: Box<dyn Remote>,
    /// Ends our names for its databases.
    suffix: String,
}

/// What a metastore has no place for. It is a stored format: add members with defaults, and rename none.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct OwnFacts {
    dialect: Dialect,
    has_column_list: bool,
    materialization: Option<Materialization>,
}

impl Outside {
    pub fn new(remote: Box<dyn Remote>, suffix: String) -> Self {
        Self { remote, suffix }
    }

    fn theirs<'a>(&self, database: &'a str) -> &'a str {
        database.strip_suffix(&self.suffix).unwrap_or(database)
    }

    fn export_database(&self, database: &Database) -> Database {
        Database { name: self.theirs(&database.name).to_owned(), ..database.clone() }
    }

    fn import_database(&self, database: Database) -> Database {
        Database { name: format!("{}{}", database.name, self.suffix), ..database }
    }

    fn export(&self, table: &Table) -> Table {
        let mut table = Table { database: self.theirs(&table.database).to_owned(), ..table.clone() };
        let facts = OwnFacts {
            dialect: table.dialect,
            has_column_list: table.view.as_ref().is_some_and(|view| view.has_column_list),
            materialization: table.materialization().cloned(),
        };
        if facts != OwnFacts::default() {
            table.parameters.insert(OWN_PROPERTY.to_owned(), serde_json::json!(facts).to_string());
        }
        table
    }

    fn import(&self, mut table: Table) -> Arc<Table> {
        let facts = table.parameters.shift_remove(OWN_PROPERTY).and_then(|json| serde_json::from_str(&json).ok());
        let OwnFacts { dialect, has_column_list, materialization } = facts.unwrap_or_default();
        // A view's query names its own metastore's databases, which in the main one could be others.
        table.view = table.view.filter(|_| self.suffix.is_empty());
        if let Some(view) = &mut table.view {
            (view.has_column_list, view.materialization) = (has_column_list, materialization);
        }
        Arc::new(Table { database: table.database + &self.suffix, dialect, ..table })
    }

    async fn change_table(&self, old: &Table, new: Table, archives: bool) -> Result<bool> {
        if self.table(&old.database, &old.name).await?.as_deref() != Some(old) {
            return Ok(false);
        }
        self.remote.update_table(&self.export(old), &self.export(&new), archives).await
    }

    /// The outcome that adding each would have.
    async fn try_out(&self, table: &Table, partitions: &[Partition]) -> Result<Vec<Result<()>>> {
        let is_valid = |values: &Vec<String>| table.partition_values(values).is_ok();
        let values = partitions.iter().map(|new| new.values.clone()).filter(is_valid).unique().collect();
        let mut taken: HashSet<_> =
            self.partitions_with(table, values).await?.into_iter().map(|it| it.values).collect();
        let outcome = |Partition { values, .. }: &Partition| {
            table.partition_values(values)?;
            if taken.insert(values.clone()) { Ok(()) } else { Err(partition_exists(table, values)) }
        };
        Ok(partitions.iter().map(outcome).collect())
    }
}

#[async_trait]
impl Metastore for Outside {
    async fn databases(&self) -> Result<Vec<Database>> {
        let all = self.remote.databases().await?.into_iter().map(|database| self.import_database(database));
        Ok(all.sorted_by(|left, right| left.name.cmp(&right.name)).collect())
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.remote.database(self.theirs(name)).await?.map(|database| self.import_database(database)))
    }

    async fn create_database(&self, database: Database) -> Result<()> {
        if !self.remote.create_database(&self.export_database(&database)).await? {
            bail!(SchemaAlreadyExists, "Schema '{}' already exists", database.name);
        }
        Ok(())
    }

    async fn replace_database(&self, old: &Database, new: Database) -> Result<bool> {
        if new.name != old.name {
            bail!(NotSupported, "A database can't be renamed");
        }
        if self.database(&old.name).await?.as_ref() != Some(old) {
            return Ok(false);
        }
        self.remote.update_database(&self.export_database(&new)).await.map(|()| true)
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        existing_database(self, name).await?;
        if !cascade && !self.table_names(name).await?.is_empty() {
            return Err(schema_not_empty(name));
        }
        self.remote.drop_database(self.theirs(name)).await
    }

    async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let all = self.remote.tables(self.theirs(database)).await?.into_iter().map(|table| self.import(table));
        Ok(all.sorted_by(|left, right| left.name.cmp(&right.name)).collect())
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.remote.table_names(self.theirs(database)).await?.into_iter().sorted().collect())
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Arc<Table>>> {
        Ok(self.remote.table(self.theirs(database), name).await?.map(|table| self.import(table)))
    }

    async fn create_table_with(&self, table: Table, partitions: Vec<Partition>) -> Result<()> {
        existing_database(self, &table.database).await?;
        let exported = self.export(&table);
        if !self.remote.create_table(&exported).await? {
            bail!(TableAlreadyExists, "Table '{}' already exists", table.qualified_name());
        }
        let added = self.add_partitions(&table, partitions, IfExists::Skip).await;
        if added.is_err() {
            self.remote.drop_table(&exported.database, &exported.name).await.ok();
        }
        added
    }

    async fn replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        self.change_table(old, new, false).await
    }

    async fn archive_and_replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        self.change_table(old, new, true).await
    }

    async fn archived_versions(&self, _: &Table) -> Result<Vec<Table>> {
        Err(error!(NotSupported, "Ask the metastore itself for a table's earlier versions"))
    }

    async fn drop_archived_version(&self, table: &Table, _: u64) -> Result<bool> {
        self.archived_versions(table).await.map(|_| false)
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        if !self.remote.drop_table(self.theirs(database), name).await? {
            bail!(TableNotFound, "Table '{database}.{name}' does not exist");
        }
        Ok(())
    }

    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let mut kept = Vec::new();
        for partition in self.remote.partitions(&self.export(table), filter).await? {
            let values = table.partition_values(&partition.values).map_err(|cause| {
                error!(
                    HiveInvalidPartitionValue,
                    "A partition of '{}' can't be read: {}",
                    table.qualified_name(),
                    cause.message
                )
            })?;
            kept.extend(filter.keeps(&values).then_some(partition));
        }
        Ok(kept)
    }

    async fn partitions_with(&self, table: &Table, values: Vec<Vec<String>>) -> Result<Vec<Partition>> {
        self.remote.partitions_with(&self.export(table), &values).await
    }

    async fn partition_page(&self, table: &Table, after: Option<Vec<String>>, limit: u32) -> Result<Vec<Partition>> {
        let all = self.remote.partitions(&self.export(table), &PartitionFilter::default()).await?.into_iter();
        let later = all.filter(|partition| Some(&partition.values) > after.as_ref());
        Ok(later.k_smallest_by(limit as usize, |left, right| left.values.cmp(&right.values)).collect())
    }

    async fn partition_totals(&self, _: &Table) -> Result<Option<PartitionTotals>> {
        Ok(None)
    }

    async fn add_partitions(&self, table: &Table, partitions: Vec<Partition>, if_exists: IfExists) -> Result<()> {
        match if_exists {
            IfExists::Fail => self.try_out(table, &partitions).await?.into_iter().collect::<Result<()>>()?,
            IfExists::Skip => partitions.iter().try_for_each(|new| table.partition_values(&new.values).map(drop))?,
        }
        let distinct = partitions.into_iter().unique_by(|new| new.values.clone()).collect_vec();
        self.remote.add_partitions(&self.export(table), &distinct).await
    }

    async fn add_each_partition(&self, table: &Table, partitions: Vec<Partition>) -> Result<Vec<Result<()>>> {
        let outcomes = self.try_out(table, &partitions).await?;
        let new = partitions.into_iter().zip(&outcomes).filter_map(|(new, outcome)| outcome.is_ok().then_some(new));
        self.remote.add_partitions(&self.export(table), &new.collect_vec()).await.map(|()| outcomes)
    }

    async fn replace_partitions(&self, table: &Table, mut changes: Vec<(Partition, Partition)>) -> Result<bool> {
        // Sizes are not kept here.
        changes.retain(|(old, new)| *old != Partition { size: old.size, ..new.clone() });
        let values = changes.iter().flat_map(|(old, new)| [old.values.clone(), new.values.clone()]).unique().collect();
        let stored = self.partitions_with(table, values).await?;
        let stored: HashMap<_, _> = stored.iter().map(|partition| (&partition.values, partition)).collect();
        let (exported, mut all_replaced) = (self.export(table), true);
        for (old, new) in &changes {
            table.partition_values(&new.values)?;
            if stored.get(&old.values) != Some(&old) {
                all_replaced = false;
            } else if new.values != old.values && stored.contains_key(&new.values) {
                return Err(partition_exists(table, &new.values));
            } else {
                self.remote.update_partition(&exported, old, new).await?;
            }
        }
        Ok(all_replaced)
    }

    async fn drop_partitions(&self, table: &Table, values: Vec<Vec<String>>) -> Result<()> {
        self.remote.drop_partitions(&self.export(table), &values).await
    }

    async fn record_refresh(&self, views: Vec<QualifiedName>, as_of: DateTime<Utc>) -> Result<()> {
        for QualifiedName { database, name } in views {
            let Some(old) = self.table(&database, &name).await? else { continue };
            let mut new = Table::clone(&old);
            if let Some(materialization) = new.view.as_mut().and_then(|view| view.materialization.as_mut()) {
                materialization.refreshed_at = Some(as_of);
                self.remote.update_table(&self.export(&old), &self.export(&new), false).await?;
            }
        }
        Ok(())
    }
}
