//! What statements leave for later ones: the bytes of S3 files, and saved state. Losing either costs only time, so
//! nothing in here fails a statement.

mod bundle;
mod entry;
mod file_bytes;
mod folder;
mod state;

use std::fmt::Display;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use owlake_base::{Error, Result, error};

pub(crate) use file_bytes::ByteCache;
use folder::BoundedFolder;
pub use state::SavedState;

use crate::{Location, Store, s3};

#[derive(Debug, Clone)]
pub struct CacheSettings {
    pub folder: PathBuf,
    /// Bytes on disk for parts of S3 files.
    pub bytes_limit: u64,
    pub state_limit: u64,
    /// A folder on S3 that holds saved state in place of the disk.
    pub state_location: Option<Location>,
}

/// What one of the caches holds.
#[derive(Debug, Clone)]
pub struct CacheContents {
    pub name: &'static str,
    pub place: String,
    pub entries: u64,
    pub bytes: u64,
    pub limit: u64,
}

/// The caches of a process. Nothing is opened or made until a statement needs it.
#[derive(Debug)]
pub(crate) struct Caches {
    bytes: Arc<BoundedFolder>,
    state: Arc<BoundedFolder>,
    state_location: Option<Location>,
}

/// One statement's use of the caches.
#[derive(Debug)]
pub(crate) struct StatementCaches {
    pub bytes: Arc<ByteCache>,
    pub state: Arc<SavedState>,
    pub trouble: Arc<Trouble>,
}

/// The first thing that went wrong with a statement's caches.
#[derive(Debug, Default)]
pub(crate) struct Trouble(OnceLock<String>);

impl Caches {
    pub fn new(settings: CacheSettings) -> Self {
        let folder = |name, limit| Arc::new(BoundedFolder::new(settings.folder.join(name), limit));
        Self {
            bytes: folder("bytes", settings.bytes_limit),
            state: folder("state", settings.state_limit),
            state_location: settings.state_location.as_ref().map(Location::folder),
        }
    }

    pub fn for_statement(&self, s3: &Arc<s3::Session>, subject: impl FnOnce() -> String) -> StatementCaches {
        let trouble = Arc::new(Trouble::default());
        let state = match &self.state_location {
            None => SavedState::on_disk(self.state.clone(), trouble.clone()),
            Some(location) => {
                let bundle = bundle::Bundle::new(s3.clone(), location.clone(), subject(), self.state.limit);
                SavedState::on_s3(bundle, trouble.clone())
            }
        };
        let bytes = Arc::new(ByteCache::new(self.bytes.clone(), s3.clone(), trouble.clone()));
        StatementCaches { bytes, state: Arc::new(state), trouble }
    }

    pub async fn contents(&self, store: &Store) -> Result<Vec<CacheContents>> {
        let on_disk = |name, folder: &BoundedFolder| {
            let (entries, bytes) = folder.measure();
            CacheContents { name, place: folder.path.display().to_string(), entries, bytes, limit: folder.limit }
        };
        let mut contents = vec![on_disk("bytes", &self.bytes), on_disk("state", &self.state)];
        if let Some(location) = &self.state_location {
            let objects = bundle::list(store, location).await?;
            contents.push(CacheContents {
                name: "state on S3",
                place: location.to_string(),
                entries: objects.len() as u64,
                bytes: objects.iter().map(|object| object.size).sum(),
                limit: self.state.limit.min(bundle::MAX_BYTES),
            });
        }
        Ok(contents)
    }

    pub async fn clear(&self, store: &Store) -> Result<()> {
        for folder in [&self.bytes, &self.state] {
            let failed = |cause| error!(HiveFilesystemError, "Cannot clear {}: {cause}", folder.path.display());
            folder.clear().map_err(failed)?;
        }
        if let Some(location) = &self.state_location {
            for object in bundle::list(store, location).await? {
                store.delete(&object.location).await?;
            }
        }
        Ok(())
    }
}

impl StatementCaches {
    /// The same, fetching files through another session.
    pub fn through(&self, s3: &Arc<s3::Session>) -> Self {
        let bytes = Arc::new(ByteCache::new(self.bytes.folder.clone(), s3.clone(), self.trouble.clone()));
        Self { bytes, state: self.state.clone(), trouble: self.trouble.clone() }
    }
}

impl Trouble {
    pub fn warning(&self) -> Option<String> {
        self.0.get().cloned()
    }

    fn on_disk(&self, folder: &BoundedFolder, cause: &io::Error) {
        // There was nothing to remove, or another process evicted a folder just as it was written to.
        if cause.kind() != io::ErrorKind::NotFound {
            self.note(format_args!("Cannot write to {}: {cause}", folder.path.display()));
        }
    }

    fn on_s3(&self, cause: &Error) {
        self.note(&cause.message);
    }

    fn note(&self, problem: impl Display) {
        self.0.get_or_init(|| format!("{problem}. The answer is not affected, but the cache saves less work."));
    }
}
