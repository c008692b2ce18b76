//! Reports and their runs. The serialized form is the stored format: add members with defaults, and rename none.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Cost, QueryState};

/// Views whose rows are published together, as one JSON file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub name: QualifiedName,
    pub views: Vec<QualifiedName>,
    /// A file: a URL or an absolute path.
    pub destination: String,
    /// `None` if it is refreshed only on request.
    pub interval_seconds: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct QualifiedName {
    pub database: String,
    pub name: String,
}

/// A report, and what has become of it.
#[derive(Debug, Clone, PartialEq)]
pub struct ReportStatus {
    pub report: Report,
    /// What was last seen at the destination. Someone else may have replaced it since.
    pub publication: Option<Publication>,
    /// `None` again once the definition changes.
    pub last_run: Option<ReportRun>,
}

/// One version of a report's file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Publication {
    /// The store's name for it, such as an ETag.
    pub version: Option<String>,
    pub as_of: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReportRun {
    pub report: QualifiedName,
    /// That of the REFRESH statement in the history.
    pub query_id: String,
    pub is_scheduled: bool,
    pub state: QueryState,
    /// A run that finds a newer report at the destination succeeds without publishing.
    pub is_published: bool,
    pub error_name: Option<String>,
    pub error_message: Option<String>,
    /// The time that its queries saw.
    pub as_of: DateTime<Utc>,
    /// By the real clock.
    pub started_at: DateTime<Utc>,
    pub elapsed_micros: u64,
    pub cost: Cost,
    pub dollars: f64,
}

impl QualifiedName {
    pub fn new(database: &str, name: &str) -> Self {
        Self { database: database.to_owned(), name: name.to_owned() }
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.name)
    }
}
