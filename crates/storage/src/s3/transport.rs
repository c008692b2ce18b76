//! Carries `object_store`'s requests. This is the only layer that sees each retry, so it does the counting.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use http::Method;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use owlake_base::error;
use reqwest::Response;
use tokio_util::task::TaskTracker;

use super::failure::{Refusal, element};
use super::service::Service;
use crate::Spend;
use crate::meter::Meter;

/// An endpoint that has not once replied is most likely the wrong one, so we give it up early.
const MAX_SILENT_ATTEMPTS: u32 = 3;
/// A declared length is trusted only this far when reserving memory.
const MAX_RESERVED_BYTES: u64 = 64 << 20;

#[derive(Debug, Clone)]
pub(super) struct Transport {
    service: Arc<Service>,
    meter: Arc<Meter>,
    tasks: TaskTracker,
    /// `MAX_SILENT_ATTEMPTS` counts down here, until a reply makes it endless.
    patience: Arc<AtomicU32>,
}

/// Goes with a request that is safe to repeat, and counts how often it was sent, and how often told to slow down.
#[derive(Debug, Clone, Default)]
pub(super) struct Attempts(pub Arc<AtomicU32>, pub Arc<AtomicU32>);

impl Transport {
    pub fn new(service: Arc<Service>, meter: Arc<Meter>, tasks: TaskTracker) -> Self {
        Self { service, meter, tasks, patience: Arc::new(AtomicU32::new(MAX_SILENT_ATTEMPTS)) }
    }

    /// Returns only once the body is whole, so that a broken one is retried like any other failed request.
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (is_listing, attempts) = (is_listing(&request), request.extensions().get::<Attempts>().cloned());
        let _slot = self.service.request_slots.acquire().await;
        let mut reply = self.send(request).await?;
        let body = self.receive(&mut reply).await.map_err(|cause| HttpError::new(HttpErrorKind::Interrupted, cause))?;
        if !reply.status().is_success() {
            let refusal = Refusal::new(reply.status(), reply.headers(), &body);
            if let (Some(Attempts(_, slowdowns)), true) = (attempts, refusal.is_slowdown()) {
                slowdowns.fetch_add(1, Relaxed);
            }
            let kind = if refusal.is_passing() { HttpErrorKind::Request } else { HttpErrorKind::Unknown };
            return Err(HttpError::new(kind, refusal));
        }
        if is_listing {
            check_listing(&body)?;
        }
        let mut response = HttpResponse::new(body.into());
        *response.status_mut() = reply.status();
        *response.headers_mut() = std::mem::take(reply.headers_mut());
        Ok(response)
    }

    /// Runs to the reply's headers even if the caller gives up, since only then do we know that S3 has the request.
    async fn send(&self, request: HttpRequest) -> Result<Response, HttpError> {
        let (is_listing, is_read) = (is_listing(&request), matches!(*request.method(), Method::GET | Method::HEAD));
        if let Some(warden) = self.meter.warden.get() {
            let spend = if is_read && !is_listing { Spend::Tier2Request } else { Spend::Tier1Request };
            warden.allow(spend).await.map_err(|reason| HttpError::new(HttpErrorKind::Unknown, reason))?;
        }
        let (parts, body) = request.into_parts();
        let request = self.service.http.request(parts.method, parts.uri.to_string()).headers(parts.headers);
        // `is_empty` of `object_store` 0.13 gives the opposite answer for the body of a PUT.
        let request = if body.content_length() == 0 { request } else { request.body(reqwest::Body::wrap(body)) };
        let meter = self.meter.clone();
        let sent = self.tasks.spawn(async move {
            let reply = request.send().await;
            if !reply.as_ref().is_err_and(|cause| cause.is_connect() || cause.is_builder()) {
                let counter = match (is_listing, is_read) {
                    (true, _) => &meter.list_requests,
                    (false, true) => &meter.get_requests,
                    (false, false) => &meter.put_requests,
                };
                counter.fetch_add(1, Relaxed);
            }
            reply
        });
        match sent.await.map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))? {
            Ok(reply) => {
                self.patience.store(u32::MAX, Relaxed);
                Ok(reply)
            }
            Err(cause) => Err(HttpError::new(self.classify(&cause), cause)),
        }
    }

    /// `object_store` retries by the kind, and never an unknown one.
    fn classify(&self, cause: &reqwest::Error) -> HttpErrorKind {
        if !cause.is_connect() && !cause.is_timeout() {
            return HttpErrorKind::Interrupted;
        }
        // A stall has used up more of the user's time than a refusal.
        let cost = if cause.is_timeout() { MAX_SILENT_ATTEMPTS.div_ceil(2) } else { 1 };
        let spend = |left: u32| left.checked_sub(cost).filter(|left| *left > 0);
        match self.patience.fetch_update(Relaxed, Relaxed, spend) {
            Ok(_) if cause.is_connect() => HttpErrorKind::Connect,
            Ok(_) => HttpErrorKind::Timeout,
            Err(_) => HttpErrorKind::Unknown,
        }
    }

    async fn receive(&self, reply: &mut Response) -> reqwest::Result<Bytes> {
        let length = reply.content_length().unwrap_or_default();
        let mut body = Vec::with_capacity(length.min(MAX_RESERVED_BYTES) as usize);
        while let Some(chunk) = reply.chunk().await? {
            self.meter.bytes_fetched.fetch_add(chunk.len() as u64, Relaxed);
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Some(attempts) = request.extensions().get::<Attempts>() else { return self.exchange(request).await };
        attempts.0.fetch_add(1, Relaxed);
        // `object_store` repeats a conditional write only if told that it was never sent.
        self.exchange(request).await.map_err(|cause| match cause.kind() {
            HttpErrorKind::Timeout | HttpErrorKind::Interrupted => HttpError::new(HttpErrorKind::Request, cause),
            _ => cause,
        })
    }
}

fn is_listing(request: &HttpRequest) -> bool {
    request.uri().query().is_some_and(|query| query.contains("list-type="))
}

/// `object_store` takes any XML for a listing, and any page without a token for the last. Either would make files
/// seem deleted.
fn check_listing(body: &[u8]) -> Result<(), HttpError> {
    let body = String::from_utf8_lossy(body);
    let problem = if !body.contains("<ListBucketResult") {
        "the reply is not a listing"
    } else if element(&body, "IsTruncated").is_some_and(|text| text.trim().eq_ignore_ascii_case("true"))
        && element(&body, "NextContinuationToken").is_none_or(str::is_empty)
    {
        "the reply is truncated and does not say how to go on"
    } else {
        return Ok(());
    };
    Err(HttpError::new(HttpErrorKind::Unknown, error!(HiveFilesystemError, "the listing is incomplete: {problem}")))
}
