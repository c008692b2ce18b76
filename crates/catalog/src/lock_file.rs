//! Locks among the processes of one home. A lock lasts while its file is open, so the system frees a killed process's.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use owlake_base::{Result, error};
use twox_hash::XxHash64;

impl crate::Lock for File {}

/// `None` while anyone else holds it.
pub fn try_lock(home: &Path, kind: &str, name: &str) -> Result<Option<File>> {
    let unusable = |cause| error!(HiveFilesystemError, "Can't lock {kind} '{name}' in {}: {cause}", home.display());
    let file = open(home, kind, name).map_err(unusable)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(unusable(cause)),
    }
}

/// Keeps others from taking the lock, unless one has it already.
pub fn share(home: &Path, kind: &str, name: &str) -> Option<File> {
    open(home, kind, name).ok().filter(|file| file.try_lock_shared().is_ok())
}

fn open(home: &Path, kind: &str, name: &str) -> io::Result<File> {
    let folder = home.join("locks");
    fs::create_dir_all(&folder)?;
    let name = format!("{kind}-{:016x}", XxHash64::oneshot(0, name.as_bytes()));
    File::options().create(true).append(true).read(true).open(folder.join(name))
}
