//! Workers, and a statement's dealings with them.
//!
//! `datafusion-distributed` carries stages and rows. Beside it, each plan has a link to each worker, which the
//! coordinator opens. Over that the worker asks for files and for leave to spend, offers a join's keys, and reports.

mod crew;
mod fleet;
mod job;
mod link;
mod network;
mod worker;

use std::path::PathBuf;

pub(crate) use self::crew::Crew;
pub(crate) use self::network::Network;
pub use self::worker::Worker;

/// It has no `Debug`, so that the secret can't reach a log.
#[derive(Clone, Default)]
pub struct ClusterSettings {
    /// URLs. A host's name may stand for many.
    pub workers: Vec<String>,
    /// Small queries too, and files on disk.
    pub distributes_everything: bool,
    pub secret: Option<String>,
    /// Certificates to trust in workers besides the system's, in PEM.
    pub authority: Option<PathBuf>,
    /// Plans mean the same only to processes that agree on this.
    pub version: String,
}
