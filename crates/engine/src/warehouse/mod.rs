//! Local tables: immutable Parquet files in the home folder, which commits in the catalog make part of a table.
//!
//! A transaction reads one version of the warehouse, and writes to a draft. It locks each object that it changes until
//! it ends, so that writers take turns and readers never wait.

mod commit;
mod folder;
mod locks;
mod source;
mod transaction;
mod workspace;
mod writer;

pub(crate) use folder::WarehouseFolder;
pub(crate) use transaction::{Intent, TEMPORARY_SCHEMA, Work};
pub use workspace::TransactionStatus;
pub(crate) use workspace::Workspace;
pub(crate) use writer::{FILE_ROWS, RowHook};
