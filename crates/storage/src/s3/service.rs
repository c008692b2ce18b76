//! What all queries share of S3: its settings, connections and I/O threads.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::AmazonS3Builder;
use object_store::{BackoffConfig, RetryConfig};
use owlake_base::{Result, bail, error};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, Semaphore, oneshot};
use url::Url;

use super::credentials::CredentialChain;
use crate::Role;

/// Enough to hide S3's latency, and few enough that a small server's queue of new connections does not overflow.
pub(crate) const MAX_REQUESTS_IN_FLIGHT: usize = 96;
const USER_AGENT: &str = concat!("owlake/", env!("CARGO_PKG_VERSION"));
const CONNECT_TIMEOUT: Duration = Duration::from_millis(3100);
/// How long a reply may stall. A long one may take any time while it flows.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// S3 closes idle connections after about 20 seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
const RETRIES: RetryConfig = RetryConfig {
    backoff: BackoffConfig { init_backoff: Duration::from_millis(50), max_backoff: Duration::from_secs(3), base: 3.0 },
    max_retries: 10,
    retry_timeout: Duration::from_secs(180),
};
/// S3 answers from any region with the one that a bucket is in, so a guess costs one request.
const FALLBACK_REGION: Region = Region::from_static("us-east-1");

#[derive(Debug, Default)]
pub(crate) struct LazyService(OnceCell<Arc<Service>>);

impl LazyService {
    pub(crate) async fn has_sts(&self) -> Result<bool> {
        Ok(self.get().await?.has_sts())
    }

    pub(super) async fn get(&self) -> Result<&Arc<Service>> {
        self.0.get_or_try_init(|| async { Box::pin(Service::start()).await.map(Arc::new) }).await
    }
}

#[derive(Debug)]
pub(super) struct Service {
    pub http: reqwest::Client,
    pub request_slots: Semaphore,
    /// Requests run on threads of their own, so that they move while the query's threads compute.
    pub runtime: Handle,
    _stop_runtime: oneshot::Sender<()>,
    pub endpoint: Option<Url>,
    pub default_region: Region,
    pub config: SdkConfig,
    other_http: OnceCell<reqwest::Client>,
    bucket_regions: Mutex<HashMap<String, String>>,
    own_credentials: Arc<CredentialChain>,
    roles: Mutex<HashMap<Role, Arc<CredentialChain>>>,
}

impl Service {
    async fn start() -> Result<Self> {
        let regions = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new())
            .or_else(ProfileFileRegionProvider::new());
        let default_region = regions.region().await.unwrap_or(FALLBACK_REGION);
        if !is_region_name(default_region.as_ref()) {
            bail!(HiveFilesystemError, "{:?} is not an AWS region", default_region.as_ref());
        }
        let config = aws_config::defaults(BehaviorVersion::latest()).region(default_region.clone()).no_credentials();
        let config = config.load().await;
        let endpoint = configured_endpoint(&config, "S3")?;
        let http = reqwest::Client::builder()
            .user_agent(USER_AGENT)
            .tls_built_in_root_certs(endpoint.as_ref().is_none_or(|url| url.scheme() == "https"))
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(STALL_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build()
            .map_err(|cause| error!(HiveFilesystemError, "the HTTP client did not start: {cause}"))?;
        let (runtime, _stop_runtime) = start_runtime()
            .map_err(|cause| error!(GenericInsufficientResources, "the I/O threads did not start: {cause}"))?;
        Ok(Self {
            http,
            request_slots: Semaphore::new(MAX_REQUESTS_IN_FLIGHT),
            runtime,
            _stop_runtime,
            endpoint,
            roles: Mutex::default(),
            own_credentials: Arc::new(CredentialChain::new(default_region.clone())),
            default_region,
            config,
            other_http: OnceCell::new(),
            bucket_regions: Mutex::default(),
        })
    }

    /// For hosts other than S3, whose client may have no TLS roots.
    pub async fn other_http(&self) -> reqwest::Result<&reqwest::Client> {
        let build =
            || async { reqwest::Client::builder().user_agent(USER_AGENT).connect_timeout(CONNECT_TIMEOUT).build() };
        self.other_http.get_or_try_init(build).await
    }

    /// A store other than AWS's has no STS, unless an endpoint is given for that service in particular.
    pub fn has_sts(&self) -> bool {
        let endpoint = |id| configured_endpoint(&self.config, id).ok().flatten();
        self.endpoint.is_none()
            || endpoint("STS") != endpoint("no service")
            || std::env::var_os("AWS_ENDPOINT_URL_STS").is_some()
    }

    pub fn credentials(&self, role: Option<&Role>) -> Arc<CredentialChain> {
        let own = self.own_credentials.clone();
        let Some(role) = role.filter(|_| self.has_sts()) else { return own };
        let chain = || role.arns().fold(own, |chain, arn| chain.assume(arn, &self.config));
        self.roles.lock().entry(role.clone()).or_insert_with(chain).clone()
    }

    pub fn client_builder(&self, bucket: &str, role: Option<&Role>) -> AmazonS3Builder {
        let known_region = self.bucket_regions.lock().get(bucket).cloned();
        let builder = AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_region(known_region.unwrap_or_else(|| self.default_region.to_string()))
            .with_credentials(self.credentials(role))
            .with_retry(RETRIES);
        match &self.endpoint {
            Some(endpoint) => builder.with_endpoint(endpoint.as_str()),
            // S3's certificate does not cover a host name with further dots.
            None => builder.with_virtual_hosted_style_request(!bucket.contains(['.', '_'])),
        }
    }

    pub fn learn_region(&self, bucket: &str, region: &str) {
        self.bucket_regions.lock().insert(bucket.to_owned(), region.to_owned());
    }
}

/// A region becomes part of a host name and of a header.
pub(super) fn is_region_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

pub(super) fn configured_endpoint(config: &SdkConfig, id: &str) -> Result<Option<Url>> {
    let key = ServiceConfigKey::builder().service_id(id).env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    let own = key.ok().and_then(|key| config.service_config()?.load_config(key));
    let Some(text) = own.as_deref().or(config.endpoint_url()).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    match Url::parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Some(url)),
        _ => bail!(HiveFilesystemError, "the {id} endpoint '{text}' is not an http:// or https:// URL"),
    }
}

/// The runtime lives on a thread of its own, where it may be dropped, until the returned sender is.
fn start_runtime() -> std::io::Result<(Handle, oneshot::Sender<()>)> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.div_ceil(4))
        .thread_name("owlake-io")
        .enable_all()
        .build()?;
    let handle = runtime.handle().clone();
    let (stop, stopped) = oneshot::channel();
    std::thread::Builder::new().spawn(move || runtime.block_on(stopped))?;
    Ok((handle, stop))
}
