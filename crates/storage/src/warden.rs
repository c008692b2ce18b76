//! Whoever decides whether a query may go on. It is asked before anything is spent.

use std::fmt::Debug;

use async_trait::async_trait;
use owlake_base::Result;
use serde::{Deserialize, Serialize};

#[async_trait]
pub trait Warden: Debug + Send + Sync {
    async fn allow(&self, spend: Spend) -> Result<()>;

    /// For rows that have been made.
    fn count(&self, kind: RowKind, rows: u64) -> Result<()>;

    /// The most that the query may scan in all.
    fn max_scanned_bytes(&self) -> Option<u64>;
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Spend {
    /// Of an external file's data.
    ScannedBytes(u64),
    /// LIST, PUT, COPY or POST.
    Tier1Request,
    /// GET or HEAD.
    Tier2Request,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum RowKind {
    ScannedExternal,
    ScannedLocal,
    Joined,
    /// By a join that has no key.
    JoinedInLoops,
    Returned,
}
