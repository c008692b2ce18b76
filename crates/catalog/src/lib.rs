//! Databases, tables and partitions in a model shaped like AWS Glue's, and beside them Redshift's local objects,
//! reports and query history. It has the [`Catalog`] interface to these, stores them in SQLite or PostgreSQL, and
//! knows nothing of SQL text, plans or files. Internal to owlake, with no stable API.

mod api_store;
mod catalog;
mod history;
mod hive_type;
mod ledger;
pub mod lock_file;
mod metastore;
mod model;
mod partition_filter;
mod partition_path;
mod partition_value;
mod report;
mod store;
mod stored_as;
mod table_format;
mod warehouse;

pub use api_store::{ApiStore, DocumentKey, ExecutionKey, StoredExecution};
pub use catalog::{Catalog, Lock, LockMode};
pub use history::{
    Cost, FilterKind, Handling, LoadFault, LostSample, LostValues, QueryRecord, QueryState, RuleAction, ScanDetail,
    ScanRecord, Spread,
};
pub use hive_type::{hive_type_text, parse_hive_type};
pub use ledger::{Account, Balance, Breach, Claim, DailySpend, Ledger, Policy, Reservation, Spender, UsageLimit};
pub use metastore::{
    DEFAULT_DATABASE, IfExists, Metastore, database_not_found, existing_database, existing_table, partition_exists,
    schema_not_empty, table_not_found,
};
pub use model::{
    Bucketing, DataSize, Database, Extras, HiveColumn, Materialization, Partition, PartitionTotals, Properties,
    SortColumn, StorageDescriptor, Table, View,
};
pub use partition_filter::{KeyFilter, PartitionFilter};
pub use partition_path::{is_hidden, partition_name, unescape_path_name};
pub use partition_value::{NULL_PARTITION, PartitionValue};
pub use report::{Publication, QualifiedName, Report, ReportRun, ReportStatus};
pub use store::{PostgresUrl, StoredCatalog};
pub use stored_as::StoredAs;
pub use warehouse::{
    Definition, IdentityColumn, LocalColumn, LocalFile, LocalTable, Object, PUBLIC_SCHEMA, SchemaAlias, SchemaView,
    TableSource, Warehouse, WarehouseCommit, WarehouseStore,
};
