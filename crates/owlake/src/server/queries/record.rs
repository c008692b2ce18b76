//! What is remembered of an execution. The serialized form is the stored format: add members, and rename none.

use chrono::{DateTime, Utc};
use owlake_base::{ErrorCode, Result, error};
use owlake_catalog::StoredExecution;
use owlake_storage::Location;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Kind;
use crate::server::wire::Fault;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub id: String,
    pub workgroup: String,
    /// This and the next two are as the client gave them.
    pub sql: String,
    pub database: Option<String>,
    pub catalog: Option<String>,
    pub kind: Kind,
    pub token: Option<String>,
    /// Stands for all that decides the result. The parameters are kept in no other form.
    pub digest: String,
    pub reuse_configuration: Option<Value>,
    /// The process that took it.
    pub server: String,
    pub output: Option<Location>,
    pub is_managed: bool,
    pub state: State,
    pub submitted_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    /// Such as `TABLE_NOT_FOUND`.
    pub error_name: Option<String>,
    pub reason: Option<String>,
    pub result: ResultFile,
    pub is_reused: bool,
    pub rows_written: Option<u64>,
    pub manifest: Option<Location>,
    pub planning_micros: u64,
    pub engine_micros: u64,
    pub rows_scanned: u64,
    pub bytes_scanned: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum State {
    #[default]
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResultFile {
    /// Each is Athena's `ColumnInfo`.
    pub columns: Vec<Value>,
    pub rows: u64,
    pub bytes: u64,
}

impl State {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl Record {
    pub(super) fn read(stored: Value) -> Result<Self> {
        serde_json::from_value(stored).map_err(|cause| error!(HiveMetastoreError, "An execution is damaged: {cause}"))
    }

    pub(super) fn stored(&self) -> StoredExecution {
        // A copy must not prolong the life of the result that it was made from.
        let is_reusable = self.state == State::Succeeded && self.kind.is_select() && !self.is_reused;
        StoredExecution {
            id: self.id.clone(),
            scope: self.workgroup.clone(),
            token: self.token.clone(),
            result_key: is_reusable.then(|| self.digest.clone()),
            record: json!(self),
        }
    }

    /// The id of `earlier`, which has the same token, if it was the same request.
    pub(super) fn repeats(&self, earlier: &Self) -> Result<String, Fault> {
        if self.digest == earlier.digest {
            return Ok(earlier.id.clone());
        }
        Err(Fault::token_reused())
    }

    pub(super) fn end(&mut self, outcome: Result<()>) {
        self.ended_at = Some(Utc::now());
        match outcome {
            Ok(()) => self.state = State::Succeeded,
            Err(error) if error.code == ErrorCode::UserCanceled => {
                (self.state, self.reason) = (State::Cancelled, Some("Query cancelled by user".to_owned()));
            }
            Err(error) => {
                let hint = error.hint.as_ref().map(|hint| format!("\n{hint}")).unwrap_or_default();
                let state = if error.code.is_stop() { State::Cancelled } else { State::Failed };
                (self.state, self.reason) = (state, Some(format!("{error}{hint}")));
                self.error_name = Some(error.code.to_string());
            }
        }
    }
}
