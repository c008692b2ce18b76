//! What a coordinator and a worker say to each other about one plan. Both are of one version, and nothing is stored.

use chrono::{DateTime, Utc};
use owlake_base::{Result, error};
use owlake_formats::{Grant, ScanEnd, ScanFigures};
use owlake_storage::{RowKind, Spend, Usage};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(super) const PATH: &str = "/owlake.Link/Open";
/// Names the plan, on the link and on each of the library's calls.
pub(super) const JOB_HEADER: &str = "owlake-job";
pub(super) const VERSION_HEADER: &str = "owlake-version";
pub(super) const SECRET_HEADER: &str = "authorization";

/// A line of JSON, and then the bytes of any keys.
pub(super) type Frame = Vec<u8>;
pub(super) type Codec = tonic_prost::ProstCodec<Frame, Frame>;

#[derive(Serialize, Deserialize)]
pub(super) enum Down {
    /// The first.
    Terms(Terms),
    Answer(u64, Result<Option<Grant>>),
    Keys,
    Close,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Terms {
    pub now: DateTime<Utc>,
    /// If not, the worker need not ask before it spends.
    pub is_governed: bool,
    pub max_scanned_bytes: Option<u64>,
    pub max_bad_values: Option<u64>,
    /// Of the worker's memory.
    pub memory_share: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Up {
    /// The first.
    Welcome {
        threads: usize,
    },
    /// Answered under its number.
    Call(u64, Call),
    Rows(RowKind, u64),
    Keys {
        publication: usize,
    },
    Report {
        report: Report,
        is_last: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Allow(Spend),
    Work { scan: usize, is_idle: bool },
    End { scan: usize, end: Box<ScanEnd> },
}

/// The scans' figures are totals, and the rest is what is new.
#[derive(Serialize, Deserialize)]
pub(super) struct Report {
    pub usage: Usage,
    pub scans: Vec<(usize, ScanFigures)>,
    pub rows: Vec<(usize, u64)>,
    pub warnings: Vec<String>,
}

pub(super) fn frame(message: &impl Serialize, keys: &[u8]) -> Frame {
    // None of our messages can fail to be written, and the reader would refuse an empty one.
    [&serde_json::to_vec(message).unwrap_or_default(), &b"\n"[..], keys].concat()
}

pub(super) fn read<T: DeserializeOwned>(frame: &[u8]) -> Result<(T, &[u8])> {
    let (line, keys) = frame.split_at(frame.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
    let garbled = |cause| error!(GenericInternalError, "A message between coordinator and worker is garbled: {cause}");
    Ok((serde_json::from_slice(line).map_err(garbled)?, keys))
}
