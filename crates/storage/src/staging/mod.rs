//! New files that appear together or are all taken back.
//!
//! Until then a local file has a hidden name, and an S3 object is in memory or is an upload not yet completed.

mod upload;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};
use owlake_base::{Error, Result, error};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

pub use self::upload::Upload;
use crate::store::on_disk;
use crate::{Location, PutCondition, Store, local};

/// Bytes on their way to S3, and apart from those, bytes of small files that wait in memory.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
const CONCURRENT_FILES: usize = 32;
const CONTENT_TYPE: &str = "application/octet-stream";

#[derive(Debug)]
pub struct Staging {
    pub store: Store,
    /// Whether anyone may be reading the folder. If not, a small file is sent at once, which takes one request.
    has_readers: bool,
    state: Mutex<State>,
    /// Requests run to their end whatever becomes of the caller, so that none lands after its file was taken back.
    requests: TaskTracker,
    sending: Arc<Semaphore>,
}

#[derive(Debug, Default)]
struct State {
    files: Vec<Arc<StagedFile>>,
    made_folders: Vec<PathBuf>,
    held_bytes: usize,
    failure: Option<Error>,
}

#[derive(Debug)]
struct StagedFile {
    location: Location,
    progress: Mutex<Progress>,
}

#[derive(Debug, Default, Clone)]
struct Progress {
    held: Option<Bytes>,
    upload_id: Option<String>,
    part_tags: BTreeMap<usize, String>,
    may_be_visible: bool,
}

impl Staging {
    pub fn new(store: Store, has_readers: bool) -> Arc<Self> {
        let sending = Arc::new(Semaphore::new(MAX_BUFFERED_BYTES));
        Arc::new(Self { store, has_readers, state: Mutex::default(), requests: TaskTracker::new(), sending })
    }

    /// Makes all the files visible. Every upload must have been finished.
    pub async fn publish(&self) -> Result<()> {
        self.requests.close();
        self.requests.wait().await;
        self.state.lock().failure.clone().map_or(Ok(()), Err)?;
        self.for_each_file(|file| self.publish_file(file)).await
    }

    /// Removes all that was written, whether published or not.
    pub async fn abandon(&self) -> Result<()> {
        self.state.lock().failure.get_or_insert_with(|| error!(UserCanceled, "The write was given up"));
        self.requests.close();
        self.requests.wait().await;
        let outcome = self.for_each_file(|file| self.remove_file(file)).await;
        // Another writer may have put a file in one of them by now, and then it stays.
        self.state.lock().made_folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
        outcome
    }

    /// Goes on after a failure, so that no request is left in flight.
    async fn for_each_file<Work>(&self, work: impl Fn(Arc<StagedFile>) -> Work) -> Result<()>
    where
        Work: Future<Output = Result<()>>,
    {
        let work: Vec<Work> = self.state.lock().files.iter().cloned().map(work).collect();
        stream::iter(work).buffer_unordered(CONCURRENT_FILES).collect::<Vec<_>>().await.into_iter().collect()
    }

    async fn publish_file(&self, file: Arc<StagedFile>) -> Result<()> {
        let Progress { held, upload_id, part_tags, .. } = file.progress.lock().clone();
        file.progress.lock().may_be_visible = true;
        match (held, upload_id) {
            (Some(bytes), _) => self.put(&file.location, bytes).await,
            (_, Some(id)) => self.store.s3.complete_upload(&file.location, id, part_tags.into_values().collect()).await,
            _ if file.location.bucket().is_some() => Ok(()),
            _ => {
                let rename = |location: &Location| {
                    let aside = hidden_path(location);
                    fs::File::open(&aside)?.sync_data()?;
                    fs::rename(aside, location.as_str())
                };
                on_disk(&file.location, move |to| rename(to).map_err(|cause| local::failed("write", to, &cause))).await
            }
        }
    }

    async fn remove_file(&self, file: Arc<StagedFile>) -> Result<()> {
        let Progress { upload_id, may_be_visible, .. } = file.progress.lock().clone();
        let unsent = match upload_id {
            Some(id) => self.store.s3.abort_upload(&file.location, id).await,
            None if file.location.bucket().is_some() => Ok(()),
            None => local::delete(&Location::on_disk(&hidden_path(&file.location))?),
        };
        // An upload that was completed is no longer there to abort.
        if may_be_visible { self.store.delete(&file.location).await } else { unsent }
    }

    async fn put(&self, location: &Location, bytes: Bytes) -> Result<()> {
        self.store.put(location, bytes, CONTENT_TYPE, PutCondition::Always).await.map(drop)
    }

    /// A failure is kept, and fails all that is asked afterwards.
    fn start(self: &Arc<Self>, request: impl Future<Output = Result<()>> + Send + 'static) -> Result<JoinHandle<()>> {
        let (state, staging) = (self.state.lock(), self.clone());
        state.failure.clone().map_or(Ok(()), Err)?;
        Ok(self.requests.spawn(async move {
            if let Err(error) = request.await {
                staging.state.lock().failure.get_or_insert(error);
            }
        }))
    }
}

fn hidden_path(location: &Location) -> PathBuf {
    let path = Path::new(location.as_str());
    path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().display()))
}
