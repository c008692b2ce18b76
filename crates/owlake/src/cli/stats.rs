//! `--stats`: a line of JSON for each statement. Programs read it, so members are added and never renamed.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use owlake_base::{Error, Result, error};
use owlake_catalog::QueryState;
use owlake_engine::Summary;
use serde_json::json;

use super::Failure;

pub struct StatsFile {
    file: File,
    path: PathBuf,
}

impl StatsFile {
    pub(super) fn open(path: &Path) -> Result<Self, Failure> {
        match OpenOptions::new().create(true).append(true).open(path) {
            Ok(file) => Ok(Self { file, path: path.to_owned() }),
            Err(cause) => Err(Failure::Usage(format!("cannot write '{}': {cause}", path.display()))),
        }
    }

    /// `error` is what the user was told, which may be that the result could not be written.
    pub fn append(&mut self, summary: &Summary, error: Option<&Error>) -> Result<()> {
        let (record, cost) = (&summary.record, &summary.record.cost);
        let is_undelivered = error.is_some() && record.state == QueryState::Succeeded;
        let line = json!({
            "query_id": record.id,
            "state": if is_undelivered { QueryState::Failed } else { record.state },
            "error": error.map(Error::to_string),
            "seconds": record.elapsed_micros as f64 / 1e6,
            "planning_seconds": record.planning_micros as f64 / 1e6,
            "rows": record.rows_returned,
            "partitions_read": cost.partitions_read,
            "partitions_total": cost.partitions_total,
            "files_read": cost.files_read,
            "files_total": cost.files_total,
            "files_reused": cost.files_reused,
            "not_reused": record.why_not_reused(),
            "last_full_listing": summary.last_full_listing,
            "workers": record.workers,
            "bytes_scanned": cost.bytes_scanned,
            "bytes_fetched": cost.bytes_fetched,
            "requests": cost.requests(),
            "tier1_requests": cost.tier1_requests,
            "tier2_requests": cost.tier2_requests,
            "dollars": record.dollars,
            "athena_dollars": record.athena_dollars,
        });
        // A single write keeps lines whole when processes share the file.
        self.file
            .write_all(format!("{line}\n").as_bytes())
            .map_err(|cause| error!(GenericInsufficientResources, "Cannot write '{}': {cause}", self.path.display()))
    }
}
