//! The two handles on storage: the process's, and a query's.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use owlake_base::{Result, error};

use crate::cache::{Caches, StatementCaches};
use crate::meter::Meter;
use crate::{
    Answer, AwsService, CacheContents, CacheSettings, Caller, Fetched, ListPage, ListRequest, LocalRoots, Location,
    Post, PutCondition, PutOutcome, Repeats, Role, RowKind, SavedState, Spend, StoredFile, Usage, Warden, local, s3,
};

/// What queries share: connections, credentials and I/O threads. None is set up until a query first reaches S3.
#[derive(Debug, Clone, Default)]
pub struct Storage {
    s3: Arc<s3::LazyService>,
    caches: Option<Arc<Caches>>,
    roots: Option<Arc<LocalRoots>>,
}

impl Storage {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with_caches(settings: CacheSettings) -> Self {
        Self { caches: Some(Arc::new(Caches::new(settings))), ..Self::default() }
    }

    /// With roots, no local path outside them can be listed, read or written.
    pub fn confined_to(self, roots: Option<Arc<LocalRoots>>) -> Self {
        Self { roots, ..self }
    }

    /// A handle for one query, with counters of its own. It neither reads nor fills the caches.
    pub fn metered(&self) -> Store {
        let meter = Arc::new(Meter::default());
        Store {
            s3: Arc::new(s3::Session::new(self.s3.clone(), meter.clone())),
            meter,
            caches: None,
            roots: self.roots.clone(),
            is_for_own_files: false,
        }
    }

    /// Like [`Self::metered`], with the caches. The `subject` is the same on each run of a repeated statement, and
    /// names its state on S3.
    pub fn cached(&self, subject: impl FnOnce() -> String) -> Store {
        let store = self.metered();
        Store { caches: self.caches.as_ref().map(|caches| Arc::new(caches.for_statement(&store.s3, subject))), ..store }
    }

    /// A signed call to another of AWS's services.
    pub async fn call(&self, to: AwsService, caller: &Caller, post: Post) -> Result<Answer> {
        self.s3.call(to, caller, post).await
    }

    pub async fn post(&self, url: &str, post: Post, patience: Duration) -> Result<Answer> {
        self.s3.post(url, post, patience).await
    }

    /// If not, the process's own credentials stand in for every role.
    pub async fn can_assume_roles(&self) -> Result<bool> {
        self.s3.has_sts().await
    }

    pub async fn cache_contents(&self) -> Result<Vec<CacheContents>> {
        let Some(caches) = &self.caches else { return Ok(Vec::new()) };
        caches.contents(&self.metered()).await
    }

    pub async fn clear_caches(&self) -> Result<()> {
        let Some(caches) = &self.caches else { return Ok(()) };
        caches.clear(&self.metered()).await
    }
}

/// One query's access to files. Clones share its counters.
#[derive(Debug, Clone)]
pub struct Store {
    pub(crate) s3: Arc<s3::Session>,
    meter: Arc<Meter>,
    roots: Option<Arc<LocalRoots>>,
    caches: Option<Arc<StatementCaches>>,
    is_for_own_files: bool,
}

impl Store {
    /// Every file below a folder, in order. A folder that does not exist has none.
    pub async fn list(&self, folder: &Location) -> Result<Vec<StoredFile>> {
        self.list_prefix(&folder.folder()).await
    }

    pub async fn list_page(&self, request: ListRequest) -> Result<ListPage> {
        if request.prefix.bucket().is_some() {
            return self.s3.list_page(request).await;
        }
        self.check(&request.prefix)?;
        let files = on_disk(&request.prefix, local::list).await?;
        files.iter().try_for_each(|file| self.check(&file.location))?;
        Ok(ListPage { files, resume_after: None })
    }

    /// Exactly these bytes of exactly this version of the file, in at most one request unless it has to be retried.
    pub async fn read(&self, file: &StoredFile, range: Range<u64>) -> Result<Bytes> {
        Ok(self.fetch(file, range).await?.bytes)
    }

    /// Like [`Self::read`], and tells how much the cache did not have.
    pub async fn fetch(&self, file: &StoredFile, range: Range<u64>) -> Result<Fetched> {
        if range.start > range.end || range.end > file.size {
            let StoredFile { location, size, .. } = file;
            return Err(error!(HiveBadData, "{location} is corrupt: it points to bytes {range:?}, but has {size}"));
        }
        if range.is_empty() {
            return Ok(Fetched::from_store(Bytes::new()));
        }
        if file.location.bucket().is_some() {
            return match &self.caches {
                Some(caches) => caches.bytes.read(file, range).await,
                None => self.s3.read(file.clone(), range).await.map(Fetched::from_store),
            };
        }
        self.check(&file.location)?;
        // Mostly a copy from the page cache, which a handover to another thread would only slow.
        let bytes = local::read(file, range)?;
        self.meter.bytes_fetched.fetch_add(bytes.len() as u64, Relaxed);
        Ok(Fetched::from_store(bytes))
    }

    /// For a reader that has just fetched from the file. Each read's are given once.
    pub fn take_repeats(&self, file: &Location) -> Repeats {
        let mut reads = self.meter.repeated_reads.lock();
        let position = reads.iter().position(|(location, _)| location == file);
        position.map(|position| reads.swap_remove(position).1).unwrap_or_default()
    }

    /// The files whose locations start with `prefix`, which need not be a folder, in order.
    pub async fn list_prefix(&self, prefix: &Location) -> Result<Vec<StoredFile>> {
        if prefix.bucket().is_none() && !prefix.as_str().ends_with('/') {
            self.check(prefix)?;
            let files = on_disk(prefix, local::list_prefix).await?;
            return files.iter().try_for_each(|file| self.check(&file.location)).map(|()| files);
        }
        // A listing starts after a key, and this key may be a file's.
        let is_key = !prefix.as_str().ends_with('/');
        let mut files = Vec::from_iter(if is_key { self.head(prefix).await? } else { None });
        let mut resume_after = Some(prefix.clone());
        while let Some(after) = resume_after {
            let request = ListRequest { prefix: prefix.clone(), after, max_files: ListRequest::MAX_FILES };
            let page = self.list_page(request).await?;
            files.extend(page.files);
            resume_after = page.resume_after;
        }
        Ok(files)
    }

    /// The file as it is now, in one HEAD; `None` if it is absent.
    pub async fn head(&self, location: &Location) -> Result<Option<StoredFile>> {
        self.check(location)?;
        if location.bucket().is_some() { self.s3.head(location).await } else { local::head(location) }
    }

    /// A whole file, whatever its version, in one GET, never cached.
    pub async fn get(&self, location: &Location) -> Result<Option<(StoredFile, Bytes)>> {
        self.check(location)?;
        if location.bucket().is_some() { self.s3.get(location).await } else { on_disk(location, local::get).await }
    }

    /// One atomic PUT. If a retry meets a conflict, one GET tells whether that is with our own first attempt.
    pub async fn put(
        &self,
        location: &Location,
        bytes: Bytes,
        content_type: &'static str,
        condition: PutCondition,
    ) -> Result<PutOutcome> {
        if location.as_str().ends_with('/') {
            return Err(error!(InvalidPath, "Cannot write {location}: it names a folder"));
        }
        if location.bucket().is_some() {
            return self.s3.put(location, bytes, content_type, condition).await;
        }
        self.check(location)?;
        on_disk(location, move |location| local::put(location, &bytes, &condition)).await
    }

    /// A file that is absent is no error.
    pub async fn delete(&self, location: &Location) -> Result<()> {
        self.check(location)?;
        if location.bucket().is_some() { self.s3.delete(location).await } else { local::delete(location) }
    }

    /// For files of our own. It shares this handle's counters.
    pub fn unconfined(&self) -> Self {
        Self { roots: None, is_for_own_files: true, ..self.clone() }
    }

    /// Reaches S3 as the role, or else with the process's own credentials. It shares this handle's counters.
    pub fn as_role(&self, role: Option<Role>) -> Self {
        let s3 = Arc::new(self.s3.as_role(role));
        Self { caches: self.caches.as_ref().map(|caches| Arc::new(caches.through(&s3))), s3, ..self.clone() }
    }

    pub fn role(&self) -> Option<&Role> {
        self.s3.role.as_ref()
    }

    /// From now on, this handle and its clones ask `warden` before they spend anything.
    pub fn watched_by(self, warden: Arc<dyn Warden>) -> Self {
        self.meter.warden.get_or_init(|| warden);
        self
    }

    /// For a reader to call before it fetches a file's data.
    pub async fn allow_scan(&self, bytes: u64) -> Result<()> {
        match self.meter.warden.get().filter(|_| !self.is_for_own_files) {
            Some(warden) => warden.allow(Spend::ScannedBytes(bytes)).await,
            None => Ok(()),
        }
    }

    pub fn count_scanned_rows(&self, rows: u64) -> Result<()> {
        let kind = if self.is_for_own_files { RowKind::ScannedLocal } else { RowKind::ScannedExternal };
        self.meter.warden.get().map_or(Ok(()), |warden| warden.count(kind, rows))
    }

    pub fn max_scanned_bytes(&self) -> Option<u64> {
        self.meter.warden.get().filter(|_| !self.is_for_own_files)?.max_scanned_bytes()
    }

    /// Fails if the location is a local one that may not be used.
    pub fn check(&self, location: &Location) -> Result<()> {
        self.roots.as_ref().map_or(Ok(()), |roots| roots.check(location))
    }

    /// `None` under `--no-cache`.
    pub fn saved_state(&self) -> Option<&SavedState> {
        self.caches.as_ref().map(|caches| &*caches.state)
    }

    /// Names who is asking, to keep saved state apart for each: the endpoint and the credentials' owner. S3 itself
    /// decides who may read state that is kept there, so all its readers are one.
    pub async fn scope(&self, location: &Location) -> Result<String> {
        if location.bucket().is_none() {
            return Ok("disk".to_owned());
        }
        let s3::Scope { endpoint, principal } = self.s3.scope().await.map_err(s3::placed("list", location))?;
        let is_shared = self.saved_state().is_some_and(SavedState::is_on_s3);
        Ok(if is_shared { endpoint.clone() } else { format!("{endpoint} {principal}") })
    }

    /// What kept the caches from working, if anything did.
    pub fn cache_warning(&self) -> Option<String> {
        self.caches.as_ref()?.trouble.warning()
    }

    pub fn usage(&self) -> Usage {
        self.meter.usage(|counter| counter.load(Relaxed))
    }

    /// For a worker, which reports what is new.
    pub fn take_usage(&self) -> Usage {
        self.meter.usage(|counter| counter.swap(0, Relaxed))
    }

    /// What a worker has spent for this query.
    pub fn add_usage(&self, usage: Usage) {
        self.meter.add(usage);
    }

    /// Ends the query's use of S3 and waits for the requests already on their way, after which `usage` is final.
    pub async fn settle(&self) {
        self.s3.settle().await;
    }
}

/// Runs work that may wait for the disk on a thread that may block.
pub(crate) async fn on_disk<T: Send + 'static>(
    location: &Location,
    work: impl FnOnce(&Location) -> Result<T> + Send + 'static,
) -> Result<T> {
    let owned = location.clone();
    let outcome = tokio::task::spawn_blocking(move || work(&owned)).await;
    outcome.map_err(|cause| error!(GenericInternalError, "Cannot use {location}: {cause}"))?
}
