//! `owlake worker`, and the flags that tie a cluster together.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use owlake_engine::{ClusterSettings, Settings, ThreadPool, Worker};
use tokio_util::sync::CancellationToken;

use super::serve::{address, until_signals};
use super::{Failure, messages};

const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("OWLAKE_BUILD"));

#[derive(Args)]
#[command(next_help_heading = "Workers")]
pub struct ClusterArguments {
    /// Workers' URLs, separated by commas; a name may resolve to many
    #[arg(long, global = true, env = "OWLAKE_WORKERS", value_name = "URLS", value_delimiter = ',')]
    workers: Vec<String>,
    /// Which queries go to them
    #[arg(long, global = true, env = "OWLAKE_DISTRIBUTE", value_enum, default_value_t)]
    distribute: Distribute,
    /// What coordinators and workers know each other by
    #[arg(long, global = true, env = "OWLAKE_WORKER_SECRET", hide_env_values = true, value_name = "TEXT")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    worker_secret: Option<String>,
    /// The certificates that sign those of workers, in PEM [default: the system's]
    #[arg(long, global = true, env = "OWLAKE_WORKER_CA", value_name = "FILE")]
    worker_ca: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Distribute {
    /// Those that read much from S3
    #[default]
    Auto,
    /// All that read external files
    Always,
}

#[derive(Args)]
pub struct WorkerArguments {
    /// Where to listen; any address but loopback needs --worker-secret
    #[arg(long, env = "OWLAKE_LISTEN", value_name = "ADDRESS", value_parser = address)]
    #[arg(default_value = "127.0.0.1:8485")]
    listen: SocketAddr,
    /// A local folder that queries may read; repeat it for more
    #[arg(long, env = "OWLAKE_ALLOW_PATH", value_name = "DIR")]
    allow_path: Vec<PathBuf>,
    /// Serve TLS with this chain of certificates, in PEM
    #[arg(long, env = "OWLAKE_TLS_CERTIFICATE", value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "OWLAKE_TLS_KEY", value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
}

impl ClusterArguments {
    pub fn settings(self) -> ClusterSettings {
        // The tests' way to have a process of another version.
        let version = std::env::var("OWLAKE_TEST_VERSION").ok().filter(|_| cfg!(debug_assertions));
        ClusterSettings {
            workers: self.workers.iter().map(|url| url.trim().to_owned()).filter(|url| !url.is_empty()).collect(),
            distributes_everything: self.distribute == Distribute::Always,
            secret: self.worker_secret,
            authority: self.worker_ca,
            version: version.unwrap_or_else(|| VERSION.to_owned()),
        }
    }
}

pub(super) fn run(settings: Settings, arguments: &WorkerArguments) -> Result<(), Failure> {
    let (address, tls) = (arguments.listen, arguments.tls_certificate.as_deref().zip(arguments.tls_key.as_deref()));
    if !address.ip().is_loopback() && settings.cluster.secret.is_none() {
        return Err(Failure::Usage(format!("{address} is not loopback, so it needs --worker-secret")));
    }
    if !address.ip().is_loopback() && tls.is_none() {
        messages::print("Warning: Without TLS, the secret and the rows can be read on the network.");
    }
    let (version, worker) = (
        settings.cluster.version.clone(),
        Worker::new(Settings { allowed_paths: Some(arguments.allow_path.clone()), ..settings })?,
    );
    let bound = TcpListener::bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
    let (address, socket) = bound.map_err(|cause| Failure::Usage(format!("cannot listen on {address}: {cause}")))?;
    let (threads, stop) = (ThreadPool::for_sql("owlake-query", worker.threads())?, CancellationToken::new());
    let serving = async {
        messages::print(&format!(
            "Worker {version}. Listening on {}://{address}",
            if tls.is_some() { "https" } else { "http" }
        ));
        Ok(worker.serve(socket, tls, stop.clone()).await?)
    };
    threads.handle.block_on(until_signals(serving, &stop))
}
