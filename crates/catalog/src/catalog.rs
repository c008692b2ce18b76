use std::sync::Arc;

use async_trait::async_trait;
use owlake_base::Result;

use crate::{
    ApiStore, Ledger, Metastore, Publication, QualifiedName, QueryRecord, Report, ReportRun, ReportStatus,
    WarehouseStore,
};

/// All that owlake remembers, wherever each part is kept.
#[async_trait]
pub trait Catalog: Metastore + ApiStore + WarehouseStore + Ledger {
    /// Whether processes with other homes may use its tables.
    fn is_shared(&self) -> bool;

    /// Whether they may also see its queries and its locks.
    fn shares_locks(&self) -> bool;

    /// From now on, this process finds the database of this name in `metastore`, and lists it nowhere.
    fn mount(&self, database: &str, metastore: Arc<dyn Metastore>);

    /// Among all processes that use the catalog. `None` while another's lock stands in the way.
    async fn try_lock(&self, kind: &str, name: &str, mode: LockMode) -> Result<Option<Box<dyn Lock>>>;

    /// Those of all databases.
    async fn reports(&self) -> Result<Vec<ReportStatus>>;

    async fn report(&self, name: &QualifiedName) -> Result<Option<ReportStatus>>;

    /// Gives `false` if the name is taken and not to be replaced. Fails with `SCHEMA_NOT_FOUND`, or with
    /// `ALREADY_EXISTS` if another report has the destination.
    async fn create_report(&self, report: Report, or_replace: bool) -> Result<bool>;

    /// Drops a report with its runs, and says whether there was one.
    async fn drop_report(&self, name: &QualifiedName) -> Result<bool>;

    /// Does nothing if the report has been dropped or given another destination.
    async fn record_publication(&self, report: &Report, publication: Publication) -> Result<()>;

    /// Adds to a report's runs, of which the oldest are forgotten. Does nothing if the report has been dropped.
    async fn record_report_run(&self, run: ReportRun) -> Result<()>;

    /// Those of all reports, in the order in which they ended.
    async fn report_runs(&self) -> Result<Vec<ReportRun>>;

    /// Adds to the history, which forgets its oldest records. Survives a killed process, but waits for no disk flush.
    /// Gives the record's number.
    async fn record_query(&self, record: QueryRecord) -> Result<u64>;

    /// Oldest first.
    async fn query_history(&self) -> Result<Vec<QueryRecord>>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Exclusive,
    Shared,
}

/// Lasts until it is dropped, or its process dies.
pub trait Lock: Send + Sync {
    /// A database's lock also ends with its connection.
    fn is_lost(&self) -> bool {
        false
    }
}
