//! Tells whether the server that took a query still runs. The system frees a killed process's locks.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use owlake_base::{Result, error};
use owlake_catalog::{Catalog, Lock, LockMode};
use tokio::sync::Mutex;
use uuid::Uuid;

pub(super) struct Presence {
    pub id: String,
    folder: PathBuf,
    _lock: File,
    /// For servers with other homes.
    shared_lock: Mutex<Option<Box<dyn Lock>>>,
}

impl Presence {
    pub fn announce(home: &Path) -> Result<Self> {
        let (id, folder) = (Uuid::new_v4().to_string(), home.join("locks").join("servers"));
        let lock = || -> io::Result<File> {
            fs::create_dir_all(&folder)?;
            // Servers start one at a time, so that none removes a file that another is about to lock.
            let turn = File::create(folder.with_extension("turn"))?;
            turn.lock()?;
            for abandoned in fs::read_dir(&folder)?.flatten().filter(|file| !is_locked(&file.path())) {
                fs::remove_file(abandoned.path()).ok();
            }
            let file = File::create_new(folder.join(&id))?;
            file.lock().map(|()| file)
        };
        let lock = lock().map_err(|cause| error!(HiveFilesystemError, "Can't lock {}: {cause}", folder.display()))?;
        Ok(Self { id, folder, _lock: lock, shared_lock: Mutex::default() })
    }

    /// Before each query, since the lock ends if the catalog's database restarts.
    pub async fn renew(&self, catalog: &dyn Catalog) -> Result<()> {
        let mut lock = self.shared_lock.lock().await;
        if catalog.shares_locks() && lock.as_ref().is_none_or(|lock| lock.is_lost()) {
            *lock = catalog.try_lock("server", &self.id, LockMode::Exclusive).await?;
        }
        Ok(())
    }

    pub async fn is_other_running(&self, id: &str, catalog: &dyn Catalog) -> Result<bool> {
        Ok(id != self.id
            && (is_locked(&self.folder.join(id))
                || (catalog.shares_locks() && catalog.try_lock("server", id, LockMode::Shared).await?.is_none())))
    }
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
