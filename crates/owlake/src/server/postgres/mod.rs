//! The PostgreSQL port, which speaks Redshift's dialect. `pgwire` has the messages, TLS and SCRAM.

mod connection;
mod extended;
mod framing;
mod parameters;
mod portal;
mod reports;
mod rows;
mod startup;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use owlake_engine::Engine;
use parking_lot::Mutex;
use pgwire::tokio::TlsAcceptor;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::connection::Connection;
use self::startup::Accounts;
pub use self::startup::Login;

/// Redshift's own limit on a small cluster.
const MAX_CONNECTIONS: usize = 500;
const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);
/// Such a failure is mostly a lack of file descriptors, which takes a moment to pass.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

pub struct PostgresListener {
    socket: TcpListener,
    port: Arc<Port>,
}

/// What the connections share.
struct Port {
    engine: Arc<Engine>,
    accounts: Accounts,
    tls: Option<TlsAcceptor>,
    places: Arc<Semaphore>,
    /// By process id and secret, what cancels each connection's statement.
    interrupts: Mutex<HashMap<(i32, i32), CancellationToken>>,
    stop: CancellationToken,
}

impl PostgresListener {
    /// With no `logins`, any name connects.
    pub async fn bind(
        address: SocketAddr,
        engine: Arc<Engine>,
        logins: &[Login],
        tls: Option<RustlsConfig>,
        stop: CancellationToken,
    ) -> io::Result<Self> {
        let tls = tls.map(|tls| {
            let mut config = Arc::unwrap_or_clone(tls.get_inner());
            config.alpn_protocols = vec![b"postgresql".to_vec()];
            TlsAcceptor::from(Arc::new(config))
        });
        let (accounts, places) = (Accounts::new(logins), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        let port = Port { engine, accounts, tls, places, interrupts: Mutex::default(), stop };
        Ok(Self { socket: TcpListener::bind(address).await?, port: Arc::new(port) })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// After the stop, a connection ends as soon as it is idle, or else once `grace` has passed.
    pub async fn serve(self, grace: Duration) {
        let Self { socket, port } = self;
        let mut connections = JoinSet::new();
        while let Some(accepted) = port.stop.run_until_cancelled(socket.accept()).await {
            while connections.try_join_next().is_some() {}
            let Ok((stream, peer)) = accepted else {
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            };
            let port = port.clone();
            connections.spawn(async move {
                let opening = timeout(STARTUP_TIMEOUT, Connection::open(stream, port.clone()));
                let ended = match port.stop.run_until_cancelled(opening).await {
                    Some(Ok(Ok(Some(connection)))) => connection.run().await,
                    Some(Ok(Err(cause))) => Err(cause),
                    _ => Ok(()),
                };
                if let Err(cause) = ended {
                    tracing::debug!(%peer, %cause, "PostgreSQL connection ended");
                }
            });
        }
        drop(socket);
        timeout(grace, async { while connections.join_next().await.is_some() {} }).await.ok();
    }
}
