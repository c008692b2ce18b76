//! Parts of S3 files on local disk.
//!
//! A whole file is one entry, and the ranges of a larger one are entries in a folder. Whoever fetches a range locks
//! its entry first, so that others who want it, in any process, wait for that one GET.

use std::fs::{self, File, TryLockError};
use std::io::{self, Seek};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use owlake_base::Result;
use tokio::sync::Semaphore;

use super::Trouble;
use super::entry::{self, Identity};
use super::folder::{BoundedFolder, footprint, mark_used, open_private};
use crate::{Fetched, StoredFile, s3};

/// One statement adds at most this share of the cache, so that a huge scan flushes little.
const STATEMENT_SHARE: u64 = 4;
/// Footers save the most requests for their size, so they are still added up to this share.
const STATEMENT_SHARE_WITH_FOOTERS: u64 = 3;
/// Another's fetch that takes longer than this may belong to a suspended process.
const CLAIM_PATIENCE: Duration = Duration::from_secs(5);
const CLAIM_POLL: Duration = Duration::from_millis(3);
/// Each claim holds a file open.
static CLAIM_SLOTS: Semaphore = Semaphore::const_new(s3::MAX_REQUESTS_IN_FLIGHT);

/// One statement's use of the cache.
#[derive(Debug)]
pub(crate) struct ByteCache {
    pub(super) folder: Arc<BoundedFolder>,
    s3: Arc<s3::Session>,
    added_bytes: AtomicU64,
    is_unwritable: AtomicBool,
    trouble: Arc<Trouble>,
}

/// Where the entries of one version of a file are.
struct CachedFile {
    identity: Identity,
    size: u64,
    path: PathBuf,
}

/// A range of a file, as an entry.
struct Part {
    range: Range<u64>,
    identity: Identity,
    path: PathBuf,
}

/// The lock on an entry. One that is not known to be sound is removed with it.
struct Claim {
    part: Part,
    file: File,
    is_sound: bool,
}

impl ByteCache {
    pub(super) fn new(folder: Arc<BoundedFolder>, s3: Arc<s3::Session>, trouble: Arc<Trouble>) -> Self {
        Self { folder, s3, added_bytes: AtomicU64::new(0), is_unwritable: AtomicBool::new(false), trouble }
    }

    /// Takes from the cache what it has of the range's two ends, and fetches what lies between in one request.
    pub async fn read(self: &Arc<Self>, file: &StoredFile, range: Range<u64>) -> Result<Fetched> {
        let Some(cached) = self.locate(file).await else {
            return self.s3.read(file.clone(), range).await.map(Fetched::from_store);
        };
        let (held, mut missing) = (cached.held_ranges(), range);
        let (mut front, mut back) = (Vec::new(), Vec::new());
        let piece_at = |offset: u64, missing: &Range<u64>| {
            let mut candidates =
                held.iter().filter(|held| held.contains(&offset)).map(|held| cached.part(held.clone()));
            candidates.find_map(|part| part.read(&File::open(&part.path).ok()?, missing))
        };
        while !missing.is_empty()
            && let Some(piece) = piece_at(missing.start, &missing)
        {
            missing.start += piece.len() as u64;
            front.push(piece);
        }
        while !missing.is_empty()
            && let Some(piece) = piece_at(missing.end - 1, &missing)
        {
            missing.end -= piece.len() as u64;
            back.push(piece);
        }

        let mut fetched_bytes = 0;
        if !missing.is_empty() {
            let middle = self.fetch(file, cached.part(missing)).await?;
            fetched_bytes = middle.fetched_bytes;
            front.push(middle.bytes);
        }
        front.extend(back.into_iter().rev());
        let bytes = if let [only] = front.as_slice() { only.clone() } else { front.concat().into() };
        Ok(Fetched { bytes, fetched_bytes })
    }

    /// Without an ETag, nothing would tell a file from its replacement.
    async fn locate(&self, file: &StoredFile) -> Option<CachedFile> {
        let version = file.version.as_deref().filter(|version| !version.is_empty() && self.folder.limit > 0)?;
        let scope = self.s3.scope().await.ok()?;
        let (location, size) = (file.location.as_str(), file.size.to_string());
        let identity = Identity::of(&[&scope.endpoint, &scope.principal, location, version, &size]);
        Some(CachedFile { identity, size: file.size, path: self.folder.path.join(identity.to_string()) })
    }

    async fn fetch(self: &Arc<Self>, file: &StoredFile, part: Part) -> Result<Fetched> {
        if !self.admit(file, &part.range) {
            return self.s3.read(file.clone(), part.range).await.map(Fetched::from_store);
        }
        // As a task of its own, so that a scan that has paused holds up no other.
        self.s3.spawn(self.clone().fetch_and_keep(file.clone(), part)).await?
    }

    fn admit(&self, file: &StoredFile, range: &Range<u64>) -> bool {
        let is_footer = range.start > 0 && range.end == file.size;
        let allowance = self.folder.limit / if is_footer { STATEMENT_SHARE_WITH_FOOTERS } else { STATEMENT_SHARE };
        let add = |added: u64| Some(added + space_for(range)).filter(|added| *added <= allowance);
        !self.is_unwritable.load(Relaxed) && self.added_bytes.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    async fn fetch_and_keep(self: Arc<Self>, file: StoredFile, part: Part) -> Result<Fetched> {
        let _slot = CLAIM_SLOTS.acquire().await;
        let range = part.range.clone();
        let mut claim = Claim::wait_for(part).await.inspect_err(|cause| self.give_up(cause)).ok().flatten();
        if let Some(bytes) = claim.as_mut().and_then(Claim::filled_by_another) {
            self.added_bytes.fetch_sub(space_for(&range), Relaxed);
            return Ok(Fetched { bytes, fetched_bytes: 0 });
        }
        let bytes = self.s3.read(file, range).await?;
        if let Some(claim) = claim {
            let (cache, bytes) = (self.clone(), bytes.clone());
            let fill = move || claim.fill(&cache.folder, &bytes).unwrap_or_else(|cause| cache.give_up(&cause));
            self.s3.tasks.spawn_blocking(fill).await.ok();
        }
        Ok(Fetched::from_store(bytes))
    }

    fn give_up(&self, cause: &io::Error) {
        self.is_unwritable.store(true, Relaxed);
        self.trouble.on_disk(&self.folder, cause);
    }
}

fn space_for(range: &Range<u64>) -> u64 {
    footprint(entry::stored_length(range.end - range.start))
}

impl CachedFile {
    fn part(&self, range: Range<u64>) -> Part {
        if range == (0..self.size) {
            return Part { range, identity: self.identity, path: self.path.clone() };
        }
        let name = format!("{}-{}", range.start, range.end);
        let identity = Identity::of(&[&self.identity.to_string(), &name]);
        Part { range, identity, path: self.parts_folder().join(name) }
    }

    /// The whole file is always among them, since opening it costs no more than asking whether it is there.
    fn held_ranges(&self) -> Vec<Range<u64>> {
        let ranges = fs::read_dir(self.parts_folder()).into_iter().flatten().filter_map(|found| {
            let name = found.ok()?.file_name();
            let (start, end) = name.to_str()?.split_once('-')?;
            Some(start.parse().ok()?..end.parse().ok()?)
        });
        std::iter::once(0..self.size).chain(ranges).collect()
    }

    fn parts_folder(&self) -> PathBuf {
        self.path.with_extension("parts")
    }
}

impl Part {
    /// What the part has of a range that overlaps it.
    fn read(&self, entry: &File, wanted: &Range<u64>) -> Option<Bytes> {
        let Range { start, end } = self.range;
        let within = wanted.start.max(start) - start..wanted.end.min(end) - start;
        entry::read(entry, self.identity, Some(within)).inspect(|_| mark_used(entry))
    }
}

impl Claim {
    /// `None` if another holds it for too long.
    async fn wait_for(part: Part) -> io::Result<Option<Self>> {
        let started = Instant::now();
        while started.elapsed() < CLAIM_PATIENCE {
            // Opened afresh each time, since a holder that fails removes the file.
            let file = open_private(&part.path)?;
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self { part, file, is_sound: false })),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(CLAIM_POLL).await,
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        }
        Ok(None)
    }

    fn filled_by_another(&mut self) -> Option<Bytes> {
        self.part.read(&self.file, &self.part.range).inspect(|_| self.is_sound = true)
    }

    fn fill(mut self, folder: &BoundedFolder, bytes: &[u8]) -> io::Result<()> {
        let damaged_length = self.file.metadata()?.len();
        if damaged_length > 0 {
            self.file.set_len(0)?;
        }
        self.file.rewind()?;
        entry::write(&self.file, self.part.identity, bytes)?;
        // A damaged entry may never have been counted. Too high a total only brings the next walk forward.
        folder.account(entry::stored_length(bytes.len() as u64), 0)?;
        self.is_sound = true;
        Ok(())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !self.is_sound {
            fs::remove_file(&self.part.path).ok();
        }
    }
}
