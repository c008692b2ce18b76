//! `owlake serve`: the APIs, the PostgreSQL port and the schedules, side by side on one engine until a signal stops them.

pub(super) mod config;
mod schedules;

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{Args, ValueEnum};
use futures::future::OptionFuture;
use owlake_base::error;
use owlake_engine::{Engine, ThreadPool};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use self::config::Access;
use super::Failure;
use crate::server::{Guard, Listener, PostgresListener, QueueLimits, Server};

/// They turn rows into text, and one of them should be free to answer meanwhile.
const SERVER_THREADS: std::ops::RangeInclusive<usize> = 2..=8;
const DEFAULT_PG_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 5439);
const PAUSE_BETWEEN_ALERTS: Duration = Duration::from_secs(1);
const MAX_QUERIES: u64 = 1_000_000;

#[derive(Args)]
pub struct ServeArguments {
    /// A TOML file of access keys, users, and of any of these options
    #[arg(long, env = "OWLAKE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where to serve AWS's APIs and the console; any address but loopback needs access keys
    #[arg(long, env = "OWLAKE_LISTEN", value_name = "ADDRESS", value_parser = address)]
    #[arg(default_value = "127.0.0.1:8484")]
    listen: SocketAddr,
    /// Where to serve PostgreSQL's protocol; any address but loopback needs users [default: 127.0.0.1:5439]
    #[arg(long, env = "OWLAKE_PG_LISTEN", value_name = "ADDRESS", value_parser = address)]
    pg_listen: Option<SocketAddr>,
    /// A local folder that queries and reports may use; repeat it for more
    #[arg(long, env = "OWLAKE_ALLOW_PATH", value_name = "DIR")]
    pub allow_path: Vec<PathBuf>,
    /// A name that clients reach a server without keys by, besides localhost; repeat it for more
    #[arg(long, env = "OWLAKE_ALLOW_HOST", value_name = "NAME")]
    allow_host: Vec<String>,
    /// Serve HTTPS, and offer TLS on the PostgreSQL port, with this chain of certificates, in PEM
    #[arg(long, env = "OWLAKE_TLS_CERTIFICATE", value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "OWLAKE_TLS_KEY", value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// Queries that run at once
    #[arg(long, env = "OWLAKE_MAX_RUNNING", value_name = "N", default_value_t = 20)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=MAX_QUERIES))]
    max_running: usize,
    /// Queries that may wait; more are refused
    #[arg(long, env = "OWLAKE_MAX_QUEUED", value_name = "N", default_value_t = 500)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(0..=MAX_QUERIES))]
    max_queued: usize,
    /// How long a stopping server waits for its queries before it fails them
    #[arg(long, env = "OWLAKE_SHUTDOWN_SECONDS", value_name = "N", default_value_t = 8)]
    shutdown_seconds: u32,
    /// The form of the log, on standard error
    #[arg(long, env = "OWLAKE_LOG_FORMAT", value_enum, default_value_t)]
    log_format: LogFormat,
    /// error, warn, info, or debug for every request
    #[arg(long, env = "OWLAKE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum LogFormat {
    #[default]
    Text,
    Json,
}

pub(super) fn run(engine: Engine, arguments: &ServeArguments) -> Result<(), Failure> {
    let access = arguments.config.as_deref().map(config::access).transpose()?.unwrap_or_default();
    if let Some(address) = arguments.pg_listen.filter(|address| access.users.is_empty() && !address.ip().is_loopback())
    {
        return Err(Failure::Usage(format!("{address} is not loopback, so it needs [[users]] in a --config file")));
    }
    if access.keys.is_empty() && !arguments.listen.ip().is_loopback() {
        let address = arguments.listen;
        return Err(Failure::Usage(format!("{address} is not loopback, so it needs [[keys]] in a --config file")));
    }
    start_logging(arguments);
    let threads = engine.threads().clamp(*SERVER_THREADS.start(), *SERVER_THREADS.end());
    ThreadPool::for_sql("owlake-server", threads)?.handle.block_on(serve(Arc::new(engine), access, arguments))
}

async fn serve(engine: Arc<Engine>, access: Access, arguments: &ServeArguments) -> Result<(), Failure> {
    let refused = |cause| Failure::Usage(format!("cannot listen on {}: {cause}", arguments.listen));
    let mut listener = Listener::bind(arguments.listen).map_err(refused)?;
    if let Some((certificate, key)) = arguments.tls_certificate.as_ref().zip(arguments.tls_key.as_ref()) {
        let unusable = |cause| Failure::Usage(format!("cannot use the TLS certificate and key: {cause}"));
        listener = listener.with_tls(certificate, key).await.map_err(unusable)?;
    } else if !arguments.listen.ip().is_loopback() {
        tracing::warn!("Without TLS, queries and results can be read on the network");
    }
    let limits = QueueLimits { running: arguments.max_running, queued: arguments.max_queued };
    let (stop, grace) = (CancellationToken::new(), Duration::from_secs(arguments.shutdown_seconds.into()));
    let postgres = bind_postgres(&engine, &access, &listener, arguments.pg_listen, &stop).await?;
    let guard = Guard { keys: access.keys, hosts: arguments.allow_host.clone() };
    let server = Server::open(engine.clone(), guard, limits).await?;
    let url = listener.url().map_err(refused)?;

    let others = async {
        tokio::join!(
            schedules::run(&engine, &stop),
            stop.run_until_cancelled(send_alerts(&engine)),
            OptionFuture::from(postgres.map(|port| port.serve(grace)))
        );
        Ok(())
    };
    let services = async {
        tracing::info!("Listening on {url}");
        tokio::try_join!(listener.serve(server, stop.clone(), grace), others).map_err(refused)?;
        tracing::info!("Stopped");
        Ok(())
    };
    until_signals(services, &stop).await
}

/// The first signal asks the work to `stop`, and the second ends it.
pub(super) async fn until_signals(
    work: impl Future<Output = Result<(), Failure>>,
    stop: &CancellationToken,
) -> Result<(), Failure> {
    let mut signal = stop_signals().map_err(|cause| error!(GenericInternalError, "Cannot catch signals: {cause}"))?;
    let second_signal = async {
        signal().await;
        tracing::info!("Stopping. A second signal stops at once");
        stop.cancel();
        signal().await;
    };
    tokio::select! {
        ended = work => ended,
        () = second_signal => Err(Failure::Reported),
    }
}

/// It also sends those that other processes of this home have left.
async fn send_alerts(engine: &Engine) {
    loop {
        tokio::time::sleep(PAUSE_BETWEEN_ALERTS).await;
        for problem in engine.send_alerts().await.unwrap_or_else(|error| vec![error.message]) {
            tracing::warn!(problem, "An alert was not sent");
        }
    }
}

/// A port that nobody asked for neither keeps the server from starting, nor opens a way around its keys.
async fn bind_postgres(
    engine: &Arc<Engine>,
    access: &Access,
    http: &Listener,
    asked: Option<SocketAddr>,
    stop: &CancellationToken,
) -> Result<Option<PostgresListener>, Failure> {
    if asked.is_none() && access.users.is_empty() && !access.keys.is_empty() {
        tracing::info!("The PostgreSQL port is closed, since there are [[keys]] but no [[users]]");
        return Ok(None);
    }
    let address = asked.unwrap_or(DEFAULT_PG_ADDRESS);
    if http.tls().is_none() && !address.ip().is_loopback() {
        tracing::warn!("Without TLS, the PostgreSQL port's queries and results can be read on the network");
    }
    let bound = PostgresListener::bind(address, engine.clone(), &access.users, http.tls(), stop.clone()).await;
    match bound.and_then(|listener| Ok((listener.address()?, listener))) {
        Ok((address, listener)) => {
            tracing::info!("PostgreSQL protocol on {address}");
            Ok(Some(listener))
        }
        Err(cause) if asked.is_some() => Err(Failure::Usage(format!("cannot listen on {address}: {cause}"))),
        Err(cause) => {
            tracing::warn!("The PostgreSQL port is closed, since {address} cannot be used: {cause}");
            Ok(None)
        }
    }
}

/// Only our own events, since those of the AWS libraries can hold credentials.
fn start_logging(arguments: &ServeArguments) {
    use tracing_subscriber::filter::Targets;
    use tracing_subscriber::prelude::*;
    let log = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false);
    let log = match arguments.log_format {
        LogFormat::Text => log.boxed(),
        LogFormat::Json => log.json().flatten_event(true).boxed(),
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), arguments.log_level);
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log).with(ours)).ok();
}

/// Catches SIGINT and SIGTERM from now on. Each call of the result waits for one.
#[cfg(unix)]
fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupts, mut terminations) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move || {
        tokio::select! {
            _ = interrupts.recv() => {}
            _ = terminations.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signals() -> io::Result<impl AsyncFnMut()> {
    let mut interrupts = tokio::signal::windows::ctrl_c()?;
    Ok(async move || drop(interrupts.recv().await))
}

pub(super) fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = std::net::ToSocketAddrs::to_socket_addrs(text).into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("expected a host and a port, such as 127.0.0.1:8484")
}
