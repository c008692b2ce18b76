//! Counts what one query asks of the stores.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Location, Warden};

/// Requests are those sent to S3, retries included. Bytes are those received from S3 or read from disk.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// With HEAD, which costs the same.
    pub get_requests: u64,
    pub list_requests: u64,
    /// With deletions, which are sent as POST.
    pub put_requests: u64,
    pub bytes_fetched: u64,
}

impl Usage {
    pub fn requests(&self) -> u64 {
        self.get_requests + self.list_requests + self.put_requests
    }
}

/// What one read took beyond a single request.
#[derive(Debug, Clone, Copy, Default)]
pub struct Repeats {
    pub retries: u64,
    /// Those of the retries that S3 asked for by throttling.
    pub slowdowns: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Meter {
    pub warden: OnceLock<Arc<dyn Warden>>,
    pub repeated_reads: Mutex<Vec<(Location, Repeats)>>,
    pub get_requests: AtomicU64,
    pub list_requests: AtomicU64,
    pub put_requests: AtomicU64,
    pub bytes_fetched: AtomicU64,
}

impl Meter {
    pub fn usage(&self, read: impl Fn(&AtomicU64) -> u64) -> Usage {
        Usage {
            get_requests: read(&self.get_requests),
            list_requests: read(&self.list_requests),
            put_requests: read(&self.put_requests),
            bytes_fetched: read(&self.bytes_fetched),
        }
    }

    pub fn add(&self, usage: Usage) {
        self.get_requests.fetch_add(usage.get_requests, Relaxed);
        self.list_requests.fetch_add(usage.list_requests, Relaxed);
        self.put_requests.fetch_add(usage.put_requests, Relaxed);
        self.bytes_fetched.fetch_add(usage.bytes_fetched, Relaxed);
    }
}
