//! Tells the schedulers of one home that a report is being refreshed. The system frees a killed process's locks.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use owlake_base::{Result, error};
use owlake_catalog::QualifiedName;
use twox_hash::XxHash64;

pub(super) struct RunLock {
    _file: File,
}

impl RunLock {
    /// For a scheduler: `None` while any refresh of the report or view runs. `kind` says which it is.
    pub fn claim(home: &Path, kind: &str, report: &QualifiedName) -> Result<Option<Self>> {
        let unusable =
            |cause| error!(HiveFilesystemError, "Can't lock {kind} '{report}' in {}: {cause}", home.display());
        let file = open(home, kind, report).map_err(unusable)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(unusable(cause)),
        }
    }

    /// For a refresh that runs whatever else does. The lock only saves work, so it may go without.
    pub fn join(home: &Path, report: &QualifiedName) -> Option<Self> {
        let file = open(home, "report", report).ok()?;
        file.try_lock_shared().ok().map(|()| Self { _file: file })
    }
}

fn open(home: &Path, kind: &str, report: &QualifiedName) -> io::Result<File> {
    let folder = home.join("locks");
    fs::create_dir_all(&folder)?;
    let name = format!("{kind}-{:016x}", XxHash64::oneshot(0, report.to_string().as_bytes()));
    File::options().create(true).append(true).read(true).open(folder.join(name))
}
