//! What is remembered of each statement. The serialized form is the stored format: add members, and rename none.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use owlake_base::Dialect;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct QueryRecord {
    /// A lower-case UUID.
    pub id: String,
    /// Its place in the history, which is its id in Redshift's views.
    #[serde(skip)]
    pub number: u64,
    pub user: String,
    pub session: i32,
    pub transaction: u64,
    /// The session's query group.
    pub label: String,
    /// Such as `SELECT` or `DDL`. Only statements in Redshift's dialect have one.
    pub kind: String,
    pub sql: String,
    pub database: String,
    pub dialect: Dialect,
    pub state: QueryState,
    /// Such as `TABLE_NOT_FOUND`.
    pub error_name: Option<String>,
    pub error_message: Option<String>,
    pub started_at: DateTime<Utc>,
    pub elapsed_micros: u64,
    /// The part of the elapsed time before execution began.
    pub planning_micros: u64,
    pub lock_wait_micros: u64,
    pub rows_returned: u64,
    /// In memory, as for a scan.
    pub bytes_returned: u64,
    /// All that the statement spent, in its scans or outside them.
    pub cost: Cost,
    /// What the store charges for the requests.
    pub dollars: f64,
    /// What Athena would charge, requests aside.
    pub athena_dollars: f64,
    pub scans: Vec<ScanRecord>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub load_faults: Vec<LoadFault>,
    /// The name and the service class of the last queue that it was in.
    pub queue: Option<(String, u32)>,
    pub queued_micros: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule_actions: Vec<RuleAction>,
    /// The names of the usage limits that it ran into.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breached_limits: Vec<String>,
    /// The bytes that each worker fetched, by its URL.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub workers: BTreeMap<String, u64>,
}

/// What a queue's rule did to a statement.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleAction {
    pub rule: String,
    /// In Redshift's words, such as `hop(reassign)`.
    pub action: String,
    pub queue: String,
    pub service_class: u32,
    pub time: DateTime<Utc>,
}

/// A record that COPY could not load.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadFault {
    pub table: String,
    pub file: String,
    /// In a file that has no lines, the row.
    pub line: u64,
    pub column: Option<String>,
    pub column_type: Option<String>,
    pub raw_line: String,
    pub raw_value: String,
    /// Redshift's number for the reason.
    pub code: u32,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum QueryState {
    #[default]
    Succeeded,
    Failed,
    Cancelled,
}

impl QueryRecord {
    /// The first reason why a table that was read had no file answered from saved state.
    pub fn why_not_reused(&self) -> Option<&str> {
        let mut reasons = self.scans.iter().filter(|scan| scan.cost.files_read > 0).map(|it| it.not_reused.as_deref());
        let has_reused_none = self.cost.files_reused == 0 && self.cost.files_read > 0;
        reasons.find_map(|reason| reason).or(has_reused_none.then_some("no saved state fits these files and bounds"))
    }
}

/// One reading of one table.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScanRecord {
    /// With its database: `sales.orders`.
    pub table: String,
    pub location: String,
    pub format: String,
    /// Rows decoded, before filters.
    pub rows_scanned: u64,
    pub rows_returned: u64,
    pub cost: Cost,
    /// Why no saved state could serve, or why none was kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_reused: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub losses: Vec<LostValues>,
    /// Whether it read one of the warehouse's own tables.
    pub is_local: bool,
    pub detail: ScanDetail,
}

/// What Redshift's views and the advisor know of a scan besides its cost. Durations are in microseconds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScanDetail {
    pub started_at: DateTime<Utc>,
    pub ended_at: DateTime<Utc>,
    pub is_nested: bool,
    /// Those that all conditions left, whether or not they had files.
    pub partitions_qualified: u64,
    /// In memory, of the rows that passed the filters.
    pub bytes_returned: u64,
    pub streams: u64,
    pub listing_time: u64,
    pub split_bytes: Spread,
    /// This and the next three have a value for each request for a file's bytes.
    pub request_time: Spread,
    pub request_parallelism: Spread,
    pub retries: Spread,
    pub slowdowns: Spread,
    /// Of the data columns.
    pub columns_read: u64,
    /// The data columns that a condition looked at alone.
    pub filters: Vec<(String, FilterKind)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FilterKind {
    Equality,
    Range,
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spread {
    pub count: u64,
    pub sum: u64,
    pub max: u64,
}

impl Spread {
    pub fn add(&mut self, value: u64) {
        *self = Self { count: self.count + 1, sum: self.sum + value, max: self.max.max(value) };
    }

    pub fn merge(&mut self, other: Self) {
        *self = Self { count: self.count + other.count, sum: self.sum + other.sum, max: self.max.max(other.max) };
    }

    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.count.max(1) as f64
    }
}

/// Values or lines that a scan could not read as they were written, all for one reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LostValues {
    /// `None` when whole lines are meant.
    pub column: Option<String>,
    pub problem: String,
    pub count: u64,
    /// The first few, by file and line.
    pub samples: Vec<LostSample>,
    pub handling: Option<Handling>,
}

/// What Spectrum's rules made of bad data, in the words of its error log.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handling {
    /// The property that chose the action, or `UNSPECIFIED`.
    pub trigger: String,
    pub action: String,
    pub action_value: String,
    pub error_code: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct LostSample {
    pub file: String,
    /// Unknown if the query ended before the lines ahead of it were counted.
    pub line: Option<u64>,
    pub text: String,
    /// What it became, if not NULL.
    pub modified: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub partitions_total: u64,
    /// An outside metastore has only told of the partitions that were asked for, so the total may be higher.
    pub has_uncounted_partitions: bool,
    pub partitions_read: u64,
    pub files_total: u64,
    pub files_read: u64,
    /// Answered from saved state, without being opened.
    pub files_reused: u64,
    /// As Athena would count them.
    pub bytes_scanned: u64,
    pub bytes_fetched: u64,
    /// LIST, PUT, COPY and POST.
    pub tier1_requests: u64,
    /// Those of tier 1 that write.
    pub put_requests: u64,
    /// GET and HEAD.
    pub tier2_requests: u64,
}

impl Cost {
    pub fn requests(&self) -> u64 {
        self.tier1_requests + self.tier2_requests
    }
}
