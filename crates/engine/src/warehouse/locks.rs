//! Write locks on the warehouse's objects, among all the processes of one home.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};

use owlake_base::{Result, error};
use owlake_catalog::QualifiedName;
use twox_hash::XxHash64;

/// Two transactions may be waiting for each other, so one that holds a lock gives up after this.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(20)];

/// The lock lasts as long as the file is open.
pub(super) async fn acquire(home: &Path, name: &QualifiedName, holds_others: bool) -> Result<File> {
    let unusable = |cause| error!(HiveFilesystemError, "Cannot lock '{name}' in {}: {cause}", home.display());
    let folder = home.join("locks");
    fs::create_dir_all(&folder).map_err(unusable)?;
    let path = folder.join(format!("table-{:016x}", XxHash64::oneshot(0, name.to_string().as_bytes())));
    let file = File::options().create(true).append(true).open(path).map_err(unusable)?;
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
            Err(TryLockError::WouldBlock) if holds_others && start.elapsed() > DEADLOCK_TIMEOUT => {
                let waited = DEADLOCK_TIMEOUT.as_secs();
                return Err(error!(TransactionConflict, "Another transaction has held '{name}' for {waited} seconds")
                    .with_hint(
                        "The two may be deadlocked. Run this one again, or LOCK its tables in a fixed order."
                            .to_owned(),
                    ));
            }
            Err(TryLockError::WouldBlock) => {
                tokio::time::sleep((start.elapsed() / 8).clamp(PAUSES[0], PAUSES[1])).await
            }
        }
    }
}
