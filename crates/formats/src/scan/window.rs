//! Bounds how far a scan fetches ahead of its decoding threads.
//!
//! Whoever holds bytes of the window waits for nothing more from it, and each scan has a window of its own, so
//! scans can't deadlock over it.

use std::sync::Arc;

use owlake_base::{Result, error};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::reader::ScanFile;

const BYTES_PER_STREAM: u64 = 16 << 20;
/// Small files on S3 take one slot each, since it is their number in flight that hides its latency.
const MIN_FILE_SLOTS: usize = 256;
const SLOTS_PER_OTHER_FILE: u32 = 8;

#[derive(Debug)]
pub(super) struct Window {
    file_slots: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    /// No split counts for more than this, so that every stream can have one, however large.
    max_weight: u64,
    /// Under a LIMIT one split is read first, and each that fails to satisfy it makes room for two more.
    turns: Option<Arc<Semaphore>>,
}

/// Leave to open a file or to load a further split of one.
pub(super) struct Turn(Option<Arc<Semaphore>>);

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(turns) = &self.0 {
            turns.add_permits(2);
        }
    }
}

/// Held until all of a file's splits are decoded.
pub(super) struct FileTicket {
    _slots: OwnedSemaphorePermit,
    _bytes: OwnedSemaphorePermit,
}

impl Window {
    pub fn new(streams: usize, has_limit: bool, max_bytes: u64, cutoff: Option<u64>) -> Self {
        // Small files are fetched before they are billed, so under a cutoff few may be ahead, each at its full weight.
        let (max_bytes, least_weight) = cutoff.map_or((max_bytes, 0), |bytes| (max_bytes.min(bytes / 2), 1 << 20));
        let splits = streams as u64 + 2;
        let budget = (BYTES_PER_STREAM * streams.max(2) as u64).min(max_bytes).min(u32::MAX.into()).max(splits);
        Self {
            file_slots: Arc::new(Semaphore::new(MIN_FILE_SLOTS.max(2 * streams * SLOTS_PER_OTHER_FILE as usize))),
            bytes: Arc::new(Semaphore::new(budget as usize)),
            max_weight: (budget / splits).max(budget.min(least_weight)),
            turns: has_limit.then(|| Arc::new(Semaphore::new(1))),
        }
    }

    pub async fn turn(&self) -> Result<Turn> {
        if let Some(turns) = &self.turns {
            acquire(turns, 1).await?.forget();
        }
        Ok(Turn(self.turns.clone()))
    }

    pub async fn admit_file(&self, file: &ScanFile) -> Result<FileTicket> {
        let slots = if file.is_small() && file.is_remote() { 1 } else { SLOTS_PER_OTHER_FILE };
        let bytes = if file.is_small() { file.stored.size } else { 0 };
        Ok(FileTicket { _slots: acquire(&self.file_slots, slots).await?, _bytes: self.admit_bytes(bytes).await? })
    }

    pub async fn admit_bytes(&self, bytes: u64) -> Result<OwnedSemaphorePermit> {
        acquire(&self.bytes, bytes.min(self.max_weight) as u32).await
    }

    /// Lets nothing more be fetched, from this moment on.
    pub fn close(&self) {
        self.turns.iter().chain([&self.file_slots, &self.bytes]).for_each(|semaphore| semaphore.close());
    }
}

pub(super) async fn acquire(semaphore: &Arc<Semaphore>, permits: u32) -> Result<OwnedSemaphorePermit> {
    semaphore.clone().acquire_many_owned(permits).await.map_err(|_| error!(UserCanceled, "The scan has ended"))
}
