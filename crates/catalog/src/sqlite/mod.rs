//! The embedded catalog. History and the ledger have files of their own, to skip disk flushes at no risk to definitions.

mod api_store;
mod definitions;
mod file;
mod ledger;
mod partition_index;
mod partitions;
mod reports;
#[cfg(test)]
mod tests;
mod versions;
mod warehouse;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use owlake_base::{Result, error};
use parking_lot::Mutex;
use rusqlite::{Connection, Params};
use serde::de::DeserializeOwned;

use self::file::{Failure, FileFormat, SqliteFile};
use self::partitions::Partitions;
use crate::{
    Catalog, Database, IfExists, Partition, PartitionFilter, PartitionTotals, Publication, QualifiedName, QueryRecord,
    Report, ReportRun, ReportStatus, Table, Warehouse,
};

const CATALOG_FORMAT: FileFormat = FileFormat {
    migrations: &[
        include_str!("migrations/catalog_1.sql"),
        include_str!("migrations/catalog_2.sql"),
        include_str!("migrations/catalog_3.sql"),
    ],
    synchronous: "FULL",
};
const HISTORY_FORMAT: FileFormat = FileFormat {
    migrations: &[
        include_str!("migrations/history_1.sql"),
        include_str!("migrations/history_2.sql"),
        include_str!("migrations/history_3.sql"),
    ],
    synchronous: "OFF",
};
const LEDGER_FORMAT: FileFormat =
    FileFormat { migrations: &[include_str!("migrations/ledger_1.sql")], synchronous: "NORMAL" };

const MAX_HISTORY_RECORDS: i64 = 10_000;
const MAX_HISTORY_TEXT_BYTES: usize = 16 * 1024;

#[derive(Debug)]
pub struct SqliteCatalog {
    catalog: Arc<SqliteFile>,
    history: Arc<SqliteFile>,
    ledger: Arc<SqliteFile>,
    /// The version that was read last.
    warehouse: Mutex<Arc<Warehouse>>,
}

impl SqliteCatalog {
    /// Opens the catalog in the folder `home`, making both if need be.
    pub fn open(home: &Path) -> Result<Self> {
        std::fs::create_dir_all(home)
            .map_err(|cause| error!(HiveMetastoreError, "Can't make the home folder {}: {cause}", home.display()))?;
        let catalog = SqliteFile::new(home.join("catalog.db"), CATALOG_FORMAT);
        catalog.open()?;
        Ok(Self {
            catalog,
            history: SqliteFile::new(home.join("history.db"), HISTORY_FORMAT),
            ledger: SqliteFile::new(home.join("ledger.db"), LEDGER_FORMAT),
            warehouse: Mutex::default(),
        })
    }

    async fn change_partitions<T: Send + 'static>(
        &self,
        table: &Table,
        change: impl FnOnce(&mut Partitions) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T> {
        let table = table.clone();
        let work = move |connection: &Connection| {
            let mut partitions = Partitions::of(connection, &table)?;
            let value = change(&mut partitions)?;
            partitions.save_totals()?;
            Ok(value)
        };
        self.catalog.write(work).await
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    async fn databases(&self) -> Result<Vec<Database>> {
        self.catalog.read(definitions::databases).await
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let name = name.to_owned();
        self.catalog.read(move |connection| definitions::database(connection, &name)).await
    }

    async fn create_database(&self, database: Database) -> Result<()> {
        self.catalog.write(move |connection| definitions::create_database(connection, &database)).await
    }

    async fn replace_database(&self, old: &Database, new: Database) -> Result<bool> {
        let old = old.clone();
        self.catalog.write(move |connection| definitions::replace_database(connection, &old, &new)).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let name = name.to_owned();
        self.catalog.write(move |connection| definitions::drop_database(connection, &name, cascade)).await
    }

    async fn tables(&self, database: &str) -> Result<Vec<Arc<Table>>> {
        let database = database.to_owned();
        self.catalog.read(move |connection| definitions::tables(connection, &database)).await
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        let database = database.to_owned();
        self.catalog.read(move |connection| definitions::table_names(connection, &database)).await
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Arc<Table>>> {
        let (database, name) = (database.to_owned(), name.to_owned());
        Ok(self.catalog.read(move |connection| definitions::table(connection, &database, &name)).await?.map(Arc::new))
    }

    async fn create_table_with(&self, table: Table, partitions: Vec<Partition>) -> Result<()> {
        let work = move |connection: &Connection| {
            definitions::create_table(connection, &table)?;
            let mut stored = Partitions::of(connection, &table)?;
            partitions.iter().try_for_each(|new| stored.add(new, IfExists::Fail))?;
            stored.save_totals()
        };
        self.catalog.write(work).await
    }

    async fn replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        let old = old.clone();
        self.catalog.write(move |connection| definitions::replace_table(connection, &old, &new)).await
    }

    async fn archive_and_replace_table(&self, old: &Table, new: Table) -> Result<bool> {
        let old = old.clone();
        self.catalog.write(move |connection| versions::archive_and_replace(connection, &old, &new)).await
    }

    async fn archived_versions(&self, table: &Table) -> Result<Vec<Table>> {
        let table = table.clone();
        self.catalog.read(move |connection| versions::archived(connection, &table)).await
    }

    async fn drop_archived_version(&self, table: &Table, version: u64) -> Result<bool> {
        let table = table.clone();
        self.catalog.write(move |connection| versions::remove(connection, &table, version)).await
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let (database, name) = (database.to_owned(), name.to_owned());
        self.catalog.write(move |connection| definitions::drop_table(connection, &database, &name)).await
    }

    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let (table, filter) = (table.clone(), filter.clone());
        self.catalog.read(move |connection| Partitions::of(connection, &table)?.matching(&filter)).await
    }

    async fn partitions_with(&self, table: &Table, values: Vec<Vec<String>>) -> Result<Vec<Partition>> {
        let table = table.clone();
        let work = move |connection: &Connection| {
            let stored = Partitions::of(connection, &table)?;
            values.iter().filter_map(|values| stored.get(values).transpose()).collect()
        };
        self.catalog.read(work).await
    }

    async fn partition_page(&self, table: &Table, after: Option<Vec<String>>, limit: u32) -> Result<Vec<Partition>> {
        let table = table.clone();
        self.catalog.read(move |connection| Partitions::of(connection, &table)?.page(after.as_deref(), limit)).await
    }

    async fn partition_totals(&self, table: &Table) -> Result<PartitionTotals> {
        let table = table.clone();
        self.catalog.read(move |connection| Ok(Partitions::of(connection, &table)?.totals)).await
    }

    async fn add_partitions(&self, table: &Table, partitions: Vec<Partition>, if_exists: IfExists) -> Result<()> {
        self.change_partitions(table, move |stored| partitions.iter().try_for_each(|new| stored.add(new, if_exists)))
            .await
    }

    async fn add_each_partition(&self, table: &Table, partitions: Vec<Partition>) -> Result<Vec<Result<()>>> {
        self.change_partitions(table, move |stored| {
            let outcome = |new| match stored.add(new, IfExists::Fail) {
                Err(Failure::Refused(error)) => Ok(Err(error)),
                other => other.map(Ok),
            };
            partitions.iter().map(outcome).collect()
        })
        .await
    }

    async fn replace_partitions(&self, table: &Table, changes: Vec<(Partition, Partition)>) -> Result<bool> {
        self.change_partitions(table, move |stored| {
            changes.iter().try_fold(true, |all_replaced, (old, new)| Ok(stored.replace(old, new)? && all_replaced))
        })
        .await
    }

    async fn drop_partitions(&self, table: &Table, values: Vec<Vec<String>>) -> Result<()> {
        self.change_partitions(table, move |stored| values.iter().try_for_each(|old| stored.remove(old))).await
    }

    async fn record_refresh(&self, views: Vec<QualifiedName>, as_of: DateTime<Utc>) -> Result<()> {
        let work = move |connection: &Connection| {
            views.iter().try_for_each(|view| definitions::record_refresh(connection, view, as_of))
        };
        self.catalog.write(work).await
    }

    async fn reports(&self) -> Result<Vec<ReportStatus>> {
        self.catalog.read(reports::all).await
    }

    async fn report(&self, name: &QualifiedName) -> Result<Option<ReportStatus>> {
        let name = name.clone();
        self.catalog.read(move |connection| reports::named(connection, &name)).await
    }

    async fn create_report(&self, report: Report, or_replace: bool) -> Result<bool> {
        self.catalog.write(move |connection| reports::create(connection, &report, or_replace)).await
    }

    async fn drop_report(&self, name: &QualifiedName) -> Result<bool> {
        let name = name.clone();
        self.catalog.write(move |connection| reports::remove(connection, &name)).await
    }

    async fn record_publication(&self, report: &Report, publication: Publication) -> Result<()> {
        let report = report.clone();
        self.catalog.write(move |connection| reports::record_publication(connection, &report, &publication)).await
    }

    async fn record_report_run(&self, mut run: ReportRun) -> Result<()> {
        run.error_message.iter_mut().for_each(shorten);
        self.catalog.write(move |connection| reports::record_run(connection, &run)).await
    }

    async fn report_runs(&self) -> Result<Vec<ReportRun>> {
        self.catalog.read(reports::runs).await
    }

    async fn record_query(&self, mut record: QueryRecord) -> Result<u64> {
        std::iter::once(&mut record.sql).chain(&mut record.error_message).for_each(shorten);
        let work = move |connection: &Connection| {
            connection.execute("INSERT INTO queries (record) VALUES (?)", [serde_json::to_string(&record)?])?;
            let number = connection.last_insert_rowid();
            connection.execute("DELETE FROM queries WHERE sequence <= ?", [number - MAX_HISTORY_RECORDS])?;
            ledger::add_to_day(connection, &record)?;
            Ok(number.cast_unsigned())
        };
        self.history.write(work).await
    }

    async fn query_history(&self) -> Result<Vec<QueryRecord>> {
        let sql = "SELECT '[' || sequence || ',' || record || ']' FROM queries ORDER BY sequence";
        let numbered = self.history.read(move |connection| select_json(connection, sql, [])).await?;
        Ok(numbered.into_iter().map(|(number, record)| QueryRecord { number, ..record }).collect())
    }
}

fn shorten(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_HISTORY_TEXT_BYTES));
}

/// Runs a query whose one column holds JSON.
fn select_json<T: DeserializeOwned>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
) -> Result<Vec<T>, Failure> {
    let mut statement = connection.prepare_cached(sql)?;
    statement.query_and_then(parameters, |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?.collect()
}
