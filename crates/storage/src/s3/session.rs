//! One query's requests to S3.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use owlake_base::{Result, error};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::failure::{Refusal, explain, placed};
use super::service::{LazyService, Service};
use super::transport::{Attempts, Transport};
use crate::meter::{Meter, Repeats};
use crate::{ListPage, ListRequest, Location, Role, StoredFile};

/// A finished query waits no longer than this to count a request that S3 has not answered.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Session {
    service: Arc<LazyService>,
    meter: Arc<Meter>,
    pub role: Option<Role>,
    clients: Mutex<HashMap<String, AmazonS3>>,
    scope: OnceCell<Scope>,
    /// What `settle` waits for.
    pub tasks: TaskTracker,
    ended: CancellationToken,
}

/// Which store is asked, and by whom.
#[derive(Debug)]
pub(crate) struct Scope {
    pub endpoint: String,
    pub principal: String,
}

impl Session {
    pub fn new(service: Arc<LazyService>, meter: Arc<Meter>) -> Self {
        Self {
            service,
            meter,
            role: None,
            clients: Mutex::default(),
            scope: OnceCell::new(),
            tasks: TaskTracker::new(),
            ended: CancellationToken::new(),
        }
    }

    /// One that counts and ends with this one.
    pub fn as_role(&self, role: Option<Role>) -> Self {
        let (tasks, ended) = (self.tasks.clone(), self.ended.clone());
        Self { role, tasks, ended, ..Self::new(self.service.clone(), self.meter.clone()) }
    }

    pub async fn scope(&self) -> Result<&Scope> {
        let find = || async {
            let service = self.service.get().await?.clone();
            let endpoint = service.endpoint.as_ref().map_or_else(|| "aws".to_owned(), ToString::to_string);
            let credentials = service.credentials(self.role.as_ref());
            let principal = self.spawn(async move { credentials.principal().await }).await??;
            Ok(Scope { endpoint, principal })
        };
        self.scope.get_or_try_init(find).await
    }

    pub async fn list_page(self: &Arc<Self>, request: ListRequest) -> Result<ListPage> {
        let prefix = request.prefix.clone();
        let page = self.run(&prefix, move |client| list_page(client, request.clone())).await;
        page.and_then(|reply| reply.map_err(|failure| explain(&failure))).map_err(placed("list", &prefix))
    }

    pub async fn read(self: &Arc<Self>, file: StoredFile, range: Range<u64>) -> Result<Bytes> {
        let place = placed("read", &file.location);
        let (pinned, length) = (file.clone(), range.end - range.start);
        let attempts = Attempts::default();
        let Attempts(sent, slowdowns) = attempts.clone();
        let reply =
            self.run(&file.location, move |client| read(client, pinned.clone(), range.clone(), attempts.clone())).await;
        if let retries @ 1.. = sent.load(Relaxed).saturating_sub(1) {
            let repeats = Repeats { retries: retries.into(), slowdowns: slowdowns.load(Relaxed).into() };
            self.meter.repeated_reads.lock().push((file.location.clone(), repeats));
        }
        match reply.map_err(&place)? {
            // Not every store that speaks S3's protocol honours If-Match.
            Ok((found, bytes)) if is_same_version(&found, &file) && bytes.len() as u64 == length => Ok(bytes),
            Ok(_) => Err(file.replaced()),
            Err(failure) => Err(match Refusal::behind(&failure).map(|refusal| refusal.status) {
                Some(StatusCode::PRECONDITION_FAILED | StatusCode::RANGE_NOT_SATISFIABLE) => file.replaced(),
                Some(StatusCode::NOT_FOUND) => file.deleted(),
                _ => place(explain(&failure)),
            }),
        }
    }

    pub async fn settle(&self) {
        self.ended.cancel();
        self.tasks.close();
        if !self.tasks.is_empty() {
            tokio::time::timeout(SETTLE_TIMEOUT, self.tasks.wait()).await.ok();
        }
    }

    /// Runs an operation on the I/O threads, and again if the bucket turns out to be in another region.
    pub(super) async fn run<T, Reply>(
        self: &Arc<Self>,
        location: &Location,
        operation: impl Fn(AmazonS3) -> Reply + Send + Sync + 'static,
    ) -> Result<object_store::Result<T>>
    where
        T: Send + 'static,
        Reply: Future<Output = object_store::Result<T>> + Send,
    {
        let service = self.service.get().await?.clone();
        let (session, bucket) = (self.clone(), location.bucket().unwrap_or_default().to_owned());
        let attempts = async move {
            let reply = operation(session.client(&service, &bucket)?).await;
            let refusal = reply.as_ref().err().and_then(Refusal::behind);
            let Some(region) = refusal.and_then(|refusal| refusal.bucket_region.clone()) else { return reply };
            service.learn_region(&bucket, &region);
            session.clients.lock().remove(&bucket);
            operation(session.client(&service, &bucket)?).await
        };
        self.spawn(attempts).await
    }

    /// Runs work on the I/O threads, until the caller gives up or the query ends.
    pub async fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> Result<T> {
        let runtime = &self.service.get().await?.runtime;
        let task = self.tasks.spawn_on(self.ended.clone().run_until_cancelled_owned(work), runtime);
        let reply = AbortOnDropHandle::new(task).await.map_err(|cause| error!(GenericInternalError, "{cause}"))?;
        reply.ok_or_else(|| error!(UserCanceled, "the query has ended"))
    }

    fn client(&self, service: &Arc<Service>, bucket: &str) -> object_store::Result<AmazonS3> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(bucket) {
            return Ok(client.clone());
        }
        let transport = Transport::new(service.clone(), self.meter.clone(), self.tasks.clone());
        let client = service.client_builder(bucket, self.role.as_ref()).with_http_connector(transport).build()?;
        clients.insert(bucket.to_owned(), client.clone());
        Ok(client)
    }
}

async fn list_page(client: AmazonS3, request: ListRequest) -> object_store::Result<ListPage> {
    let (bucket, prefix) = request.prefix.bucket_and_key().unwrap_or_default();
    let mut options = PaginatedListOptions {
        offset: (request.after > request.prefix).then(|| key_of(&request.after).to_owned()),
        max_keys: (request.max_files < ListRequest::MAX_FILES).then_some(request.max_files),
        ..PaginatedListOptions::default()
    };
    loop {
        let page = client.list_paginated(Some(prefix), options.clone()).await?;
        let describe = |object: ObjectMeta| describe(Location::on_s3(bucket, object.location.as_ref()), object);
        // A folder's marker loses its final slash on the way, which can put it out of order or out of range.
        let mut files: Vec<_> = page.result.objects.into_iter().map(describe).collect();
        files.retain(|file| file.location > request.after);
        files.sort_by(|left, right| left.location.cmp(&right.location));
        match (page.page_token, files.last()) {
            (None, _) => return Ok(ListPage { files, resume_after: None }),
            (Some(_), Some(last)) => return Ok(ListPage { resume_after: Some(last.location.clone()), files }),
            (token, None) if token == options.page_token => {
                let source =
                    Box::new(error!(HiveFilesystemError, "the listing is incomplete: its pages go in a circle"));
                return Err(object_store::Error::Generic { store: "S3", source });
            }
            // S3 sends empty pages while it passes over deleted versions.
            (token, None) => options.page_token = token,
        }
    }
}

async fn read(
    client: AmazonS3,
    file: StoredFile,
    range: Range<u64>,
    attempts: Attempts,
) -> object_store::Result<(ObjectMeta, Bytes)> {
    let mut options = GetOptions {
        if_match: file.version.as_deref().map(str::to_owned),
        range: (range != (0..file.size)).then(|| range.into()),
        ..GetOptions::default()
    };
    options.extensions.insert(attempts);
    let reply = client.get_opts(&Path::parse(key_of(&file.location))?, options).await?;
    Ok((reply.meta.clone(), reply.bytes().await?))
}

fn is_same_version(found: &ObjectMeta, listed: &StoredFile) -> bool {
    let tags = found.e_tag.as_deref().zip(listed.version.as_deref());
    found.size == listed.size && tags.is_none_or(|(found, listed)| found.trim_matches('"') == listed.trim_matches('"'))
}

pub(super) fn describe(location: Location, object: ObjectMeta) -> StoredFile {
    StoredFile { location, size: object.size, modified: object.last_modified, version: object.e_tag.map(Into::into) }
}

pub(super) fn key_of(location: &Location) -> &str {
    location.bucket_and_key().unwrap_or_default().1
}
