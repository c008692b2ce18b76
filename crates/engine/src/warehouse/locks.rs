//! Write locks on the warehouse's objects.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use owlake_base::{Result, error};
use owlake_catalog::QualifiedName;

use owlake_catalog::lock_file;

/// Two transactions may be waiting for each other, so one that holds a lock gives up after this.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(20)];

pub(super) async fn acquire(home: &Path, name: &QualifiedName, holds_others: bool) -> Result<File> {
    let start = Instant::now();
    loop {
        if let Some(lock) = lock_file::try_lock(home, "table", &name.to_string())? {
            return Ok(lock);
        }
        if holds_others && start.elapsed() > DEADLOCK_TIMEOUT {
            let hint = "The two may be deadlocked. Run this one again, or LOCK its tables in a fixed order.";
            let waited = DEADLOCK_TIMEOUT.as_secs();
            return Err(error!(TransactionConflict, "Another transaction has held '{name}' for {waited} seconds")
                .with_hint(hint.to_owned()));
        }
        tokio::time::sleep((start.elapsed() / 8).clamp(PAUSES[0], PAUSES[1])).await;
    }
}
