//! The folder of local tables' files, and when a file may be deleted.
//!
//! Whoever reads a version or writes files holds a *pin*: a locked file, which the system frees if the process dies.
//! A file's name starts with its writer's pin, so that what a dead writer left can be told from work in progress.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use owlake_base::{Error, Result, error};
use owlake_catalog::Catalog;
use parking_lot::Mutex;
use uuid::Uuid;

const PINS_FOLDER: &str = ".pins";

pub(crate) struct WarehouseFolder {
    pub path: PathBuf,
    /// No later than the newest version.
    pub known_version: AtomicU64,
    /// Whether a sweep might find something.
    pub needs_sweep: AtomicBool,
    /// This process's commits queue here, so that they don't make each other start again.
    pub commit_turn: tokio::sync::Mutex<()>,
}

pub(super) struct Pin {
    id: String,
    path: PathBuf,
    _file: File,
}

/// The files that a session has made and not committed, those of its temporary tables among them.
pub(crate) struct OwnFiles {
    folder: Arc<WarehouseFolder>,
    state: Mutex<Owned>,
}

#[derive(Default)]
struct Owned {
    pin: Option<Pin>,
    count: u64,
    names: HashSet<String>,
}

impl WarehouseFolder {
    pub fn new(home: &Path) -> Arc<Self> {
        let (path, commit_turn) = (home.join("warehouse"), tokio::sync::Mutex::default());
        Arc::new(Self { path, known_version: AtomicU64::new(0), needs_sweep: AtomicBool::new(true), commit_turn })
    }

    /// Keeps the files of this version and all later ones.
    pub(super) fn pin(&self, version: u64) -> Result<Pin> {
        let attempt = || loop {
            let id = Uuid::new_v4().simple().to_string();
            let path = self.path.join(PINS_FOLDER).join(format!("{id}_{version}"));
            fs::create_dir_all(self.path.join(PINS_FOLDER))?;
            let file = File::create_new(&path)?;
            file.lock()?;
            // Until it was locked, a sweep could take it for a dead one.
            if path.try_exists()? {
                return Ok(Pin { id, path, _file: file });
            }
        };
        attempt().map_err(|cause| self.unusable(&cause))
    }

    /// Deletes the files that no reader can need. Those that were never committed are looked for only if a writer has
    /// died, or if `is_thorough`.
    pub async fn sweep(&self, catalog: &dyn Catalog, is_thorough: bool) -> Result<()> {
        self.needs_sweep.store(false, Relaxed);
        // Whoever pins after the pins are listed reads this version or a later one.
        let newest = catalog.warehouse().await?.version;
        let (pins, found_dead) = self.live_pins().map_err(|cause| self.unusable(&cause))?;
        let oldest_needed = pins.iter().map(|(_, version)| *version).fold(newest, u64::min);
        let (unneeded, needed): (Vec<_>, Vec<_>) =
            catalog.retired_files().await?.into_iter().partition(|(_, version)| *version <= oldest_needed);
        self.needs_sweep.fetch_or(!needed.is_empty(), Relaxed);
        if !unneeded.is_empty() {
            unneeded.iter().for_each(|(name, _)| self.delete(name));
            catalog.forget_retired_files(unneeded.into_iter().map(|(name, _)| name).collect()).await?;
        }
        if is_thorough || found_dead { self.delete_orphans(catalog).await } else { Ok(()) }
    }

    /// The order matters: a writer that is found dead has committed all it ever will before the catalog is read, and
    /// a file leaves a table and is retired in one commit.
    async fn delete_orphans(&self, catalog: &dyn Catalog) -> Result<()> {
        let mut names = names_in(&self.path).map_err(|cause| self.unusable(&cause))?;
        let (pins, _) = self.live_pins().map_err(|cause| self.unusable(&cause))?;
        names.retain(|name| name.ends_with(".parquet") && !pins.iter().any(|(id, _)| name.starts_with(id)));
        for file in catalog.warehouse().await?.objects.values().flat_map(|object| object.files()) {
            names.remove(&file.name);
        }
        for (name, _) in catalog.retired_files().await? {
            names.remove(&name);
        }
        names.iter().for_each(|name| self.delete(name));
        Ok(())
    }

    /// Each one's id and version. Dead ones are removed, and it says whether there were any.
    fn live_pins(&self) -> io::Result<(Vec<(String, u64)>, bool)> {
        let (folder, mut live, mut found_dead) = (self.path.join(PINS_FOLDER), Vec::new(), false);
        for name in names_in(&folder)? {
            let file = match File::open(folder.join(&name)) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                other => other?,
            };
            match (file.try_lock(), name.split_once('_')) {
                (Ok(()), _) => found_dead |= fs::remove_file(folder.join(&name)).is_ok(),
                (Err(_), Some((id, version))) => live.push((id.to_owned(), version.parse().unwrap_or(0))),
                (Err(_), None) => {}
            }
        }
        Ok((live, found_dead))
    }

    /// A file that stays is only wasted space, which VACUUM tries again to free.
    fn delete(&self, name: &str) {
        fs::remove_file(self.path.join(name)).ok();
    }

    pub fn unusable(&self, cause: &io::Error) -> Error {
        error!(HiveFilesystemError, "Cannot use the local tables' folder {}: {cause}", self.path.display())
    }
}

fn names_in(folder: &Path) -> io::Result<HashSet<String>> {
    match fs::read_dir(folder) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(HashSet::new()),
        entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
    }
}

impl OwnFiles {
    pub fn new(folder: Arc<WarehouseFolder>) -> Self {
        Self { folder, state: Mutex::default() }
    }

    pub fn create(&self) -> Result<(String, File)> {
        let Owned { pin, count, names } = &mut *self.state.lock();
        let pin = match pin {
            Some(pin) => pin,
            None => pin.insert(self.folder.pin(u64::MAX)?),
        };
        *count += 1;
        let name = format!("{}_{count}.parquet", pin.id);
        let file = File::create_new(self.folder.path.join(&name)).map_err(|cause| self.folder.unusable(&cause))?;
        names.insert(name.clone());
        Ok((name, file))
    }

    /// For files that a commit is about to name.
    pub fn release<'a>(&self, committed: impl Iterator<Item = &'a str>) {
        let names = &mut self.state.lock().names;
        committed.for_each(|name| _ = names.remove(name));
    }

    pub fn delete_all_but(&self, kept: &HashSet<&str>) {
        self.state
            .lock()
            .names
            .extract_if(|name| !kept.contains(name.as_str()))
            .for_each(|name| self.folder.delete(&name));
    }
}

impl Drop for OwnFiles {
    fn drop(&mut self) {
        self.delete_all_but(&HashSet::new());
    }
}
