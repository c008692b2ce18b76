//! A process that runs the stages of coordinators' plans. It has no home, and keeps nothing between them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_distributed::WorkerQueryContext;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use http::HeaderMap;
use owlake_base::{Result, error};
use owlake_storage::{LocalRoots, Storage, Warden};
use parking_lot::Mutex;
use subtle::ConstantTimeEq;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Status, Streaming};
use tower::{ServiceExt, service_fn};

use super::Network;
use super::job::Job;
use super::link::{self, Down, Frame, Up};
use super::network::{CONNECTION_WINDOW, PING_INTERVAL, PING_TIMEOUT, STREAM_WINDOW, read_pem, root_cause};
use crate::{Settings, memory};

/// A query that ends early drops all of its streams at once, which must not be taken for an attack.
const MAX_STREAMS: u32 = 1 << 20;

pub struct Worker {
    network: Network,
    storage: Storage,
    threads: usize,
    memory_limit: u64,
    memory: Arc<memory::Budget>,
    jobs: Mutex<HashMap<String, Arc<Job>>>,
    running: TaskTracker,
}

impl Worker {
    pub fn new(settings: Settings) -> Result<Arc<Self>> {
        let (threads, memory_limit) = (settings.thread_count(), settings.memory_bytes()?);
        let roots = LocalRoots::new(settings.allowed_paths.unwrap_or_default())?;
        Ok(Arc::new(Self {
            network: Network::new(settings.cluster),
            storage: Storage::new().confined_to(Some(Arc::new(roots))),
            threads,
            memory_limit,
            memory: memory::Budget::new(memory_limit, threads),
            jobs: Mutex::default(),
            running: TaskTracker::new(),
        }))
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// After `stop` it takes no new plan, and ends once those that it has are over. `tls` is a certificate and its key.
    pub async fn serve(
        self: Arc<Self>,
        socket: TcpListener,
        tls: Option<(&Path, &Path)>,
        stop: CancellationToken,
    ) -> Result<()> {
        let failed = |cause: &(dyn std::error::Error + 'static)| {
            error!(GenericInsufficientResources, "Cannot serve: {}", root_cause(cause))
        };
        let mut server = Server::builder()
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(MAX_STREAMS)
            .http2_max_pending_accept_reset_streams(Some(MAX_STREAMS as usize))
            .http2_max_local_error_reset_streams(Some(MAX_STREAMS as usize))
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        if let Some((certificate, key)) = tls {
            let identity = Identity::from_pem(read_pem(certificate)?, read_pem(key)?);
            server = server.tls_config(ServerTlsConfig::new().identity(identity)).map_err(|cause| failed(&cause))?;
        }
        let worker = self.clone();
        let sessions = move |context| std::future::ready(worker.session(context));
        let (worker, stages) =
            (self.clone(), datafusion_distributed::Worker::from_session_builder(sessions).into_worker_server());
        let calls = service_fn(move |request: http::Request<tonic::body::Body>| {
            let (worker, stages) = (worker.clone(), stages.clone());
            async move {
                Ok::<_, Infallible>(match worker.admit(request.headers()) {
                    Err(refusal) => refusal.into_http(),
                    Ok(()) if request.uri().path() == link::PATH => {
                        let mut link =
                            tonic::server::Grpc::new(link::Codec::default()).max_decoding_message_size(usize::MAX);
                        link.streaming(service_fn(move |request| worker.clone().open(request)), request).await
                    }
                    Ok(()) => stages.oneshot(request).await?,
                })
            }
        });
        let socket = socket.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(socket));
        let connections = TcpIncoming::from(socket.map_err(|cause| failed(&cause))?).with_nodelay(Some(true));
        let drained = async {
            stop.cancelled().await;
            self.running.close();
            self.running.wait().await;
        };
        server.serve_with_incoming_shutdown(calls, connections, drained).await.map_err(|cause| failed(&cause))
    }

    fn admit(&self, headers: &HeaderMap) -> Result<(), Status> {
        let (settings, given) = (&self.network.settings, |name| text(headers, name));
        let is_known =
            |secret: &String| given(link::SECRET_HEADER).as_bytes().ct_eq(format!("Bearer {secret}").as_bytes()).into();
        if !settings.secret.as_ref().is_none_or(is_known) {
            return Err(Status::unauthenticated("the secret is missing or wrong"));
        }
        match given(link::VERSION_HEADER) {
            version if version == settings.version => Ok(()),
            version => Err(Status::failed_precondition(format!(
                "its version is {}, and the coordinator's {version:.50}",
                settings.version
            ))),
        }
    }

    async fn open(
        self: Arc<Self>,
        request: tonic::Request<Streaming<Frame>>,
    ) -> Result<tonic::Response<BoxStream<'static, Result<Frame, Status>>>, Status> {
        let (metadata, _, mut incoming) = request.into_parts();
        let (id, first) =
            (text(metadata.as_ref(), link::JOB_HEADER).to_owned(), incoming.message().await?.unwrap_or_default());
        let Ok((Down::Terms(terms), _)) = link::read(&first) else {
            return Err(Status::invalid_argument("a link starts with its terms"));
        };
        if self.running.is_closed() {
            return Err(Status::unavailable("it is stopping"));
        }
        let most =
            terms.memory_share.map(|share| Arc::new(AtomicUsize::new((self.memory_limit as f64 * share) as usize)));
        let environment = self.memory.environment(most).map_err(|cause| Status::internal(cause.message))?;
        let (sender, outgoing) = mpsc::unbounded_channel();
        let job = match self.jobs.lock().entry(id.clone()) {
            Entry::Occupied(_) => return Err(Status::already_exists("it is listed twice")),
            Entry::Vacant(place) => place.insert(Arc::new(Job::new(terms, sender, &self.storage, environment))).clone(),
        };
        job.line.send(&Up::Welcome { threads: self.threads }, &[]);
        let serving = self.running.spawn(async move { job.serve(incoming).await });
        // However the job ends, its link must, or the coordinator would wait.
        let ended = CancellationToken::new();
        let ending = ended.clone().drop_guard();
        tokio::spawn(async move {
            serving.await.ok();
            self.jobs.lock().remove(&id);
            drop(ending);
        });
        let frames = stream::unfold((outgoing, ended), async |(mut outgoing, ended)| {
            let frame = tokio::select! {
                biased;
                frame = outgoing.recv() => frame?,
                () = ended.cancelled() => return None,
            };
            Some((Ok(frame), (outgoing, ended)))
        });
        Ok(tonic::Response::new(frames.boxed()))
    }

    fn session(
        &self,
        WorkerQueryContext { mut builder, headers }: WorkerQueryContext,
    ) -> datafusion::error::Result<SessionState> {
        let id = text(&headers, link::JOB_HEADER);
        let job = self
            .jobs
            .lock()
            .get(id)
            .cloned()
            .ok_or_else(|| error!(RemoteTaskError, "A stage came after its query's end"))?;
        let config = builder.config().take().unwrap_or_default().with_target_partitions(self.threads);
        let config = config
            .with_create_default_catalog_and_schema(false)
            .with_extension(Arc::new(job.line.clone() as Arc<dyn Warden>));
        let config = job.outpost.configure(self.network.configure(config, id)?);
        Ok(SessionStateBuilder::new().with_config(config).with_runtime_env(job.environment.clone()).build())
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
