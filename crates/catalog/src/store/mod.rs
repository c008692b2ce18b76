//! Our own tables, in a home's SQLite files or in PostgreSQL. History and the ledger are parts of their own, so that
//! their writers wait for no others, and in SQLite for no disk flush.

mod api_store;
mod definitions;
mod ledger;
mod own_metastore;
mod partition_index;
mod partitions;
mod postgres;
mod reports;
mod routing;
mod sql;
mod sqlite;
#[cfg(test)]
mod tests;
mod versions;
mod warehouse;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use owlake_base::{Result, error};
use parking_lot::Mutex;

use self::own_metastore::OwnMetastore;
use self::postgres::Postgres;
pub use self::postgres::PostgresUrl;
use self::sql::{Connection, Part, blocking, cells, next_number};
use self::sqlite::{FileFormat, SqliteFile};
use crate::{
    Catalog, Lock, LockMode, Metastore, Publication, QualifiedName, QueryRecord, Report, ReportRun, ReportStatus,
    Warehouse, existing_database, lock_file,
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
pub struct StoredCatalog {
    home: PathBuf,
    postgres: Option<Arc<Postgres>>,
    catalog: Part,
    history: Part,
    ledger: Part,
    /// The warehouse's objects stay with its files.
    home_catalog: Part,
    /// The version that was read last.
    warehouse: Mutex<Arc<Warehouse>>,
    metastore: Arc<dyn Metastore>,
    has_outside_metastore: bool,
    mounts: Mutex<HashMap<String, Arc<dyn Metastore>>>,
}

impl StoredCatalog {
    /// Opens the catalog in the folder `home`, making both if need be.
    pub fn open(home: &Path) -> Result<Self> {
        Self::open_with(home, None, None)
    }

    /// All but the warehouse is kept at `url` if there is one, and databases and tables in `metastore` if there is one.
    pub fn open_with(home: &Path, url: Option<PostgresUrl>, metastore: Option<Arc<dyn Metastore>>) -> Result<Self> {
        std::fs::create_dir_all(home)
            .map_err(|cause| error!(HiveMetastoreError, "Can't make the home folder {}: {cause}", home.display()))?;
        let home_catalog = SqliteFile::new(home.join("catalog.db"), CATALOG_FORMAT);
        home_catalog.open()?;
        let postgres = url.map(Postgres::open).transpose()?;
        let part =
            |name, file| postgres.as_ref().map_or(Part::Sqlite(file), |shared| Part::Postgres(shared.part(name)));
        let catalog = part("catalog", home_catalog.clone());
        Ok(Self {
            home: home.to_owned(),
            history: part("history", SqliteFile::new(home.join("history.db"), HISTORY_FORMAT)),
            ledger: part("ledger", SqliteFile::new(home.join("ledger.db"), LEDGER_FORMAT)),
            home_catalog: Part::Sqlite(home_catalog),
            warehouse: Mutex::default(),
            has_outside_metastore: metastore.is_some(),
            metastore: metastore.unwrap_or_else(|| Arc::new(OwnMetastore(catalog.clone()))),
            mounts: Mutex::default(),
            catalog,
            postgres,
        })
    }
}

#[async_trait]
impl Catalog for StoredCatalog {
    fn is_shared(&self) -> bool {
        self.postgres.is_some() || self.has_outside_metastore
    }

    fn shares_locks(&self) -> bool {
        self.postgres.is_some()
    }

    fn mount(&self, database: &str, metastore: Arc<dyn Metastore>) {
        self.mounts.lock().insert(database.to_owned(), metastore);
    }

    async fn try_lock(&self, kind: &str, name: &str, mode: LockMode) -> Result<Option<Box<dyn Lock>>> {
        let file = match (self.postgres.clone(), mode) {
            (Some(postgres), _) => {
                let name = format!("{kind} {name}");
                return blocking(move || postgres.try_lock(&name, mode)).await;
            }
            (None, LockMode::Exclusive) => lock_file::try_lock(&self.home, kind, name)?,
            (None, LockMode::Shared) => lock_file::share(&self.home, kind, name),
        };
        Ok(file.map(|file| Box::new(file) as _))
    }

    async fn reports(&self) -> Result<Vec<ReportStatus>> {
        self.catalog.read(reports::all).await
    }

    async fn report(&self, name: &QualifiedName) -> Result<Option<ReportStatus>> {
        let name = name.clone();
        self.catalog.read(move |connection| reports::named(connection, &name)).await
    }

    async fn create_report(&self, report: Report, or_replace: bool) -> Result<bool> {
        let is_outside = self.has_outside_metastore;
        if is_outside {
            existing_database(self, &report.name.database).await?;
        }
        let work = move |connection: &dyn Connection| {
            if !is_outside {
                definitions::require_database(connection, &report.name.database)?;
            }
            reports::create(connection, &report, or_replace)
        };
        self.catalog.write(work).await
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
        let work = move |connection: &dyn Connection| {
            let insert =
                format!("INSERT INTO queries VALUES ({}, ?) RETURNING sequence", next_number("queries", "sequence"));
            let numbers =
                connection.select(&insert, cells![serde_json::to_string(&record)?], |row| Ok(row.number(0)))?;
            let number = numbers.first().copied().unwrap_or_default();
            connection.execute(
                "DELETE FROM queries WHERE sequence <= ?",
                cells![number.cast_signed() - MAX_HISTORY_RECORDS],
            )?;
            ledger::add_to_day(connection, &record)?;
            Ok(number)
        };
        self.history.write(work).await
    }

    async fn query_history(&self) -> Result<Vec<QueryRecord>> {
        let sql = "SELECT sequence, record FROM queries ORDER BY sequence";
        self.history
            .read(move |connection| {
                connection.select(sql, cells![], |row| Ok(QueryRecord { number: row.number(0), ..row.json(1)? }))
            })
            .await
    }
}

fn shorten(text: &mut String) {
    text.truncate(text.floor_char_boundary(MAX_HISTORY_TEXT_BYTES));
}
