//! The coordinator's end of one plan's links.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::config::SessionConfig;
use datafusion_distributed::{DistributedConfig, DistributedExt, RouteTasksEvent, RouteTasksEventResponse};
use itertools::Itertools;
use owlake_base::{Error, Result, error};
use owlake_formats::{Grant, ScanContext};
use owlake_optimizer::{Board, Reach};
use owlake_storage::Warden;
use tokio::sync::{SetOnce, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tonic::Streaming;

use super::Network;
use super::link::{self, Call, Down, Frame, Report, Up};
use super::network::{Address, root_cause};
use crate::execution::task_error;
use crate::statement::Statement;

/// For each pair of workers in each exchange.
const BUFFERED_BYTES: usize = 16 << 20;
/// How long a statement that has failed waits to learn what its workers spent.
const TIME_FOR_LAST_FIGURES: Duration = Duration::from_secs(2);

/// A worker that has accepted the plan.
pub(super) struct Member {
    pub address: Address,
    pub threads: usize,
    pub sender: mpsc::UnboundedSender<Frame>,
    pub incoming: Streaming<Frame>,
}

/// Dropping it ends the plan on every worker.
pub(crate) struct Crew {
    network: Network,
    job: String,
    board: Arc<Board>,
    links: Vec<Arc<Link>>,
    failure: Arc<SetOnce<Error>>,
    listening: TaskTracker,
    _listeners: JoinSet<()>,
}

struct Link {
    position: usize,
    address: Address,
    sender: mpsc::UnboundedSender<Frame>,
    board: Arc<Board>,
    scans: Arc<ScanContext>,
    governor: Arc<dyn Warden>,
    bytes_fetched: AtomicU64,
}

impl Crew {
    pub(super) fn start(
        statement: &Statement,
        job: String,
        members: Vec<Member>,
        reach: Reach,
        threads: usize,
    ) -> Arc<Self> {
        let senders = members.iter().map(|member| member.sender.downgrade()).collect_vec();
        let announce = move |keys: Vec<u8>| {
            senders
                .iter()
                .filter_map(|sender| sender.upgrade()?.send(link::frame(&Down::Keys, &keys)).ok())
                .for_each(drop);
        };
        let board = Arc::new(Board::new(reach, members.len(), threads, Box::new(announce)));
        let (failure, listening, mut listeners, mut links) =
            (Arc::new(SetOnce::new()), TaskTracker::new(), JoinSet::new(), Vec::new());
        for (position, Member { address, sender, incoming, .. }) in members.into_iter().enumerate() {
            let (board, scans, governor) = (board.clone(), statement.scans.clone(), statement.governor.clone());
            let link = Arc::new(Link { position, address, sender, board, scans, governor, bytes_fetched: 0.into() });
            links.push(link.clone());
            let failure = failure.clone();
            listeners.spawn(listening.track_future(async move {
                if let Err(error) = link.listen(incoming).await {
                    failure.set(error).ok();
                }
            }));
        }
        listening.close();
        let network = statement.session.engine.network.clone();
        Arc::new(Self { network, job, board, links, failure, listening, _listeners: listeners })
    }

    /// For any way that a statement ends. Gives the bytes that each worker has fetched.
    pub async fn release(&self) -> Vec<(String, u64)> {
        timeout(TIME_FOR_LAST_FIGURES, owlake_optimizer::Crew::dismiss(self)).await.ok();
        self.links.iter().map(|link| (link.address.name.clone(), link.bytes_fetched.load(Relaxed))).collect()
    }
}

#[async_trait]
impl owlake_optimizer::Crew for Crew {
    fn board(&self) -> &Arc<Board> {
        &self.board
    }

    fn configure(&self, config: SessionConfig) -> datafusion::error::Result<SessionConfig> {
        let urls = self.links.iter().map(|link| link.address.url.clone()).collect_vec();
        let route =
            move |event: RouteTasksEvent| Some(Ok(RouteTasksEventResponse::new(urls[..event.task_count].to_vec())));
        let mut config = self.network.configure(config, &self.job)?.with_distributed_route_tasks_handler(route);
        let options = DistributedConfig::from_config_options_mut(config.options_mut())?;
        (options.collect_metrics, options.worker_connection_buffer_budget_bytes) = (false, BUFFERED_BYTES);
        Ok(config)
    }

    async fn failure(&self) -> Error {
        self.failure.wait().await.clone()
    }

    async fn dismiss(&self) -> Result<()> {
        self.links.iter().for_each(|link| link.send(&Down::Close));
        self.listening.wait().await;
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

impl Link {
    fn send(&self, message: &Down) {
        // The listener learns of a link that has broken.
        self.sender.send(link::frame(message, &[])).ok();
    }

    /// Until the worker's last report.
    async fn listen(self: Arc<Self>, mut incoming: Streaming<Frame>) -> Result<()> {
        let lost = |cause: String| error!(RemoteTaskError, "Worker {} was lost: {cause}", self.address.name);
        let mut calls = JoinSet::new();
        loop {
            let frame = tokio::select! {
                Some(answered) = calls.join_next() => {
                    answered.map_err(task_error)?;
                    continue;
                }
                frame = incoming.message() => frame.map_err(|cause| lost(root_cause(&cause)))?,
            };
            let frame = frame.ok_or_else(|| lost("it has stopped".to_owned()))?;
            match link::read(&frame)? {
                (Up::Call(number, call), _) => {
                    let link = self.clone();
                    calls.spawn(async move { link.send(&Down::Answer(number, link.answer(call).await)) });
                }
                // A governor that objects stops the statement by itself.
                (Up::Rows(kind, rows), _) => drop(self.governor.count(kind, rows)),
                (Up::Keys { publication }, keys) => self.board.take_keys(publication, keys)?,
                (Up::Report { report, is_last }, _) => {
                    self.take(report)?;
                    if is_last {
                        return Ok(());
                    }
                }
                (Up::Welcome { .. }, _) => {}
            }
        }
    }

    async fn answer(&self, call: Call) -> Result<Option<Grant>> {
        match call {
            Call::Allow(spend) => self.governor.allow(spend).await.map(|()| None),
            Call::Work { scan, is_idle } => self.board.dispenser(scan)?.grant(self.position, is_idle).await.map(Some),
            Call::End { scan, end } => self.board.dispenser(scan)?.end(self.position, *end).await.map(|()| None),
        }
    }

    fn take(&self, Report { usage, scans, rows, warnings }: Report) -> Result<()> {
        self.bytes_fetched.fetch_add(usage.bytes_fetched, Relaxed);
        self.scans.store().add_usage(usage);
        self.board.count_rows(&rows);
        warnings.into_iter().for_each(|warning| self.scans.warn(warning));
        scans.into_iter().try_for_each(|(scan, figures)| {
            Ok(self.board.dispenser(scan).map(|it| it.report(self.position, figures))?)
        })
    }
}
