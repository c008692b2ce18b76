//! Finding workers, and the connections to them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::config::SessionConfig;
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{ChannelResolver, DistributedExt, WorkerChannel};
use http::{HeaderMap, HeaderValue};
use itertools::Itertools;
use owlake_base::{Result, error};
use parking_lot::Mutex;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use url::Url;

use super::{ClusterSettings, link};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(5);
pub(super) const PING_TIMEOUT: Duration = Duration::from_secs(20);
pub(super) const STREAM_WINDOW: u32 = 4 << 20;
/// As large as HTTP/2 allows, so that streams that nobody reads can't hold up the others.
pub(super) const CONNECTION_WINDOW: u32 = u32::MAX >> 1;
const DEFAULT_PORT: u16 = 8485;

#[derive(Clone)]
pub(crate) struct Network {
    pub(super) settings: Arc<ClusterSettings>,
    channels: Arc<Mutex<HashMap<Url, Channel>>>,
}

/// One worker.
#[derive(Clone)]
pub(super) struct Address {
    /// What users know it by.
    pub name: String,
    /// With its IP address. The fragment is the name that its certificate must have.
    pub url: Url,
}

impl Network {
    pub fn new(settings: ClusterSettings) -> Self {
        Self { settings: Arc::new(settings), channels: Arc::default() }
    }

    pub(super) fn channel(&self, url: &Url) -> Result<Channel> {
        let mut channels = self.channels.lock();
        if let Some(channel) = channels.get(url) {
            return Ok(channel.clone());
        }
        let unusable = |cause: tonic::transport::Error| error!(NoNodesAvailable, "{}", root_cause(&cause));
        let mut endpoint = Endpoint::from_shared(url.origin().ascii_serialization())
            .map_err(unusable)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        if url.scheme() == "https" {
            let tls = ClientTlsConfig::new().domain_name(url.fragment().unwrap_or_default());
            let tls = match &self.settings.authority {
                Some(file) => tls.ca_certificate(Certificate::from_pem(read_pem(file)?)),
                None => tls.with_native_roots(),
            };
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        }
        Ok(channels.entry(url.clone()).or_insert(endpoint.connect_lazy()).clone())
    }

    /// So that a worker that comes back gets a new connection.
    pub(super) fn forget(&self, url: &Url) {
        self.channels.lock().remove(url);
    }

    pub(super) fn headers(&self, job: &str) -> Result<HeaderMap> {
        let secret = self.settings.secret.as_ref().map(|secret| (link::SECRET_HEADER, format!("Bearer {secret}")));
        let texts = [(link::JOB_HEADER, job.to_owned()), (link::VERSION_HEADER, self.settings.version.clone())];
        let header = |(name, text): (&'static str, String)| {
            let value = HeaderValue::try_from(text)
                .map_err(|_| error!(InvalidArguments, "The workers' secret must be printable ASCII"))?;
            Ok((http::HeaderName::from_static(name), value))
        };
        texts.into_iter().chain(secret).map(header).collect()
    }

    /// Lets the library's operators reach workers for this job.
    pub(super) fn configure(&self, config: SessionConfig, job: &str) -> datafusion::error::Result<SessionConfig> {
        config.with_distributed_channel_resolver(self.clone()).with_distributed_passthrough_headers(self.headers(job)?)
    }
}

#[async_trait]
impl ChannelResolver for Network {
    async fn get_worker_client_for_url(&self, url: &Url) -> datafusion::error::Result<Box<dyn WorkerChannel>> {
        Ok(create_worker_client(BoxCloneSyncChannel::new(self.channel(url)?)))
    }
}

/// Each address that the name has now.
pub(super) async fn resolve(given: &str) -> Result<Vec<Address>> {
    let malformed = || error!(NoNodesAvailable, "it is not a URL such as http://workers.internal:{DEFAULT_PORT}");
    let text = if given.contains("://") { given.to_owned() } else { format!("http://{given}") };
    let uri = text.parse::<http::Uri>().map_err(|_| malformed())?;
    let (Some(scheme @ ("http" | "https")), Some(host)) = (uri.scheme_str(), uri.host()) else {
        return Err(malformed());
    };
    let host = host.trim_matches(['[', ']']);
    let found = tokio::net::lookup_host((host, uri.port_u16().unwrap_or(DEFAULT_PORT))).await;
    let mut found = found.map_err(|cause| error!(NoNodesAvailable, "{cause}"))?.sorted().dedup().collect_vec();
    // A machine that has both kinds of address is one worker.
    if found.iter().any(SocketAddr::is_ipv4) {
        found.retain(SocketAddr::is_ipv4);
    }
    let address = |socket: &SocketAddr| {
        let name = if found.len() == 1 { given.to_owned() } else { format!("{scheme}://{socket}") };
        Ok(Address { name, url: format!("{scheme}://{socket}#{host}").parse().map_err(|_| malformed())? })
    };
    found.iter().map(address).collect()
}

pub(super) fn read_pem(file: &std::path::Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|cause| error!(InvalidArguments, "Cannot read {}: {cause}", file.display()))
}

pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error);
    root.downcast_ref::<tonic::Status>().map_or_else(|| root.to_string(), |status| status.message().to_owned())
}
