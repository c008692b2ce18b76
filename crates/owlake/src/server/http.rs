//! The port, and a request's way from its bytes to its reply.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use owlake_engine::panic_error;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Server;
use super::metrics::Metrics;
use super::wire::{self, Call, Fault, FaultKind, Service, respond};

/// A batch of 100 partitions, each with a thousand columns, takes about half of this.
const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
const TIME_FOR_LAST_REPLIES: Duration = Duration::from_secs(2);

pub struct Listener {
    socket: TcpListener,
    tls: Option<RustlsConfig>,
}

impl Listener {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, tls: None })
    }

    pub async fn with_tls(self, certificate: &Path, key: &Path) -> io::Result<Self> {
        Ok(Self { tls: Some(RustlsConfig::from_pem_file(certificate, key).await?), ..self })
    }

    pub fn tls(&self) -> Option<RustlsConfig> {
        self.tls.clone()
    }

    pub fn url(&self) -> io::Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.socket.local_addr()?))
    }

    /// After `stop`, it takes no new query, and goes on answering until those that it has are over.
    pub async fn serve(self, server: Arc<Server>, stop: CancellationToken, grace: Duration) -> io::Result<()> {
        let routes = Router::new()
            .route("/health", get(health))
            .route("/metrics", get(metrics))
            .merge(super::console::routes())
            .route("/", get(Redirect::temporary("/console/")).fallback(call))
            .fallback(call);
        let (service, handle) = (routes.with_state(server.clone()).into_make_service(), Handle::new());
        let plain = axum_server::from_tcp(self.socket)?.handle(handle.clone());
        let serving = async {
            match self.tls {
                Some(tls) => plain.acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor)).serve(service).await,
                None => plain.acceptor(NoDelayAcceptor).serve(service).await,
            }
        };
        let stopping = async {
            stop.run_until_cancelled(server.queries.sweep_forever()).await;
            server.queries.drain(grace).await;
            handle.graceful_shutdown(Some(TIME_FOR_LAST_REPLIES));
            Ok(())
        };
        tokio::try_join!(serving, stopping).map(drop)
    }
}

async fn health(State(server): State<Arc<Server>>) -> Response {
    match server.queries.is_draining() {
        true => (axum::http::StatusCode::SERVICE_UNAVAILABLE, "stopping\n").into_response(),
        false => "ok\n".into_response(),
    }
}

async fn metrics(State(server): State<Arc<Server>>, request: Request) -> Response {
    let limits = async {
        server.guard.refuse_web_pages(&request.into_parts().0)?;
        Ok(server.engine.usage_limits().await?)
    };
    match limits.await {
        Ok(limits) => ([(CONTENT_TYPE, Metrics::CONTENT_TYPE)], server.metrics.text(&limits)).into_response(),
        Err(fault) => respond(Service::Athena, "", Err(fault)),
    }
}

async fn call(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (mut service, mut operation) = (Service::of(&head), String::new());
    let reply = match admit(&server, &head, body).await {
        Ok((call, user)) => {
            (service, operation) = (call.service, call.operation.clone());
            // As a task of its own, it is not cut short when its client goes away, and a panic ends nothing else.
            tokio::spawn(server.clone().answer(call, user)).await.unwrap_or_else(|failure| {
                Err(panic_error(failure.try_into_panic().unwrap_or_else(|_| Box::new(())).as_ref()).into())
            })
        }
        Err(fault) => Err(fault),
    };
    let fault = reply.as_ref().err();
    let known = if fault.is_some_and(|fault| fault.kind == FaultKind::UnknownOperation) { "" } else { &operation };
    let outcome = fault.map_or("ok", |fault| wire::fault_name(fault, service));
    server.metrics.count_request(service.into(), known, outcome);
    match fault {
        Some(fault) if wire::is_worth_logging(fault) => {
            tracing::warn!(%service, operation, outcome, reason = fault.message, "Request refused");
        }
        _ => tracing::debug!(%service, operation = known, outcome, "Request"),
    }
    respond(service, &operation, reply)
}

async fn admit(server: &Server, head: &Parts, body: Body) -> Result<(Call, String), Fault> {
    server.guard.refuse_web_pages(head)?;
    server.guard.refuse_own_calls(head)?;
    let (body, user) = signed_body(server, head, body).await?;
    Ok((Call::read(head, &body)?, user))
}

/// Gives its user too.
pub(super) async fn signed_body(server: &Server, head: &Parts, body: Body) -> Result<(Bytes, String), Fault> {
    let signer = server.guard.signer(head)?;
    let Ok(Ok(body)) = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await else {
        let message = format!("A request's body must have at most {MAX_BODY_BYTES} bytes, and come within a minute");
        return Err(Fault::new(FaultKind::TooLarge, message));
    };
    signer.verify(head, &body).map(|user| (body, user))
}
