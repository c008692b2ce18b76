//! A worker's end of one plan's link.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::execution::runtime_env::RuntimeEnv;
use owlake_base::{Error, Result, error};
use owlake_formats::{Dispatcher, Grant, ScanContext, ScanEnd};
use owlake_optimizer::{Outpost, Uplink};
use owlake_storage::{RowKind, Spend, Storage, Warden};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use tonic::Streaming;

use super::link::{self, Call, Down, Frame, Report, Terms, Up};

const REPORT_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Job {
    pub outpost: Arc<Outpost>,
    pub line: Arc<Line>,
    /// Its memory and its spill space.
    pub environment: Arc<RuntimeEnv>,
    scans: Arc<ScanContext>,
}

/// What the plan's operators reach the coordinator by.
pub(super) struct Line {
    terms: Terms,
    sender: mpsc::UnboundedSender<Frame>,
    calls_made: AtomicU64,
    unanswered: Mutex<HashMap<u64, oneshot::Sender<Result<Option<Grant>>>>>,
    ended: CancellationToken,
}

impl Job {
    pub fn new(
        terms: Terms,
        sender: mpsc::UnboundedSender<Frame>,
        storage: &Storage,
        environment: Arc<RuntimeEnv>,
    ) -> Self {
        let (calls_made, unanswered, ended) = Default::default();
        let line = Arc::new(Line { terms, sender, calls_made, unanswered, ended });
        let scans = ScanContext::for_worker(storage.metered().watched_by(line.clone()), line.terms.now);
        line.terms.max_bad_values.into_iter().for_each(|most| scans.limit_bad_values(most));
        Self { outpost: Outpost::new(scans.clone(), line.clone()), line, environment, scans }
    }

    /// Until the coordinator closes the link, or goes away.
    pub async fn serve(&self, mut incoming: Streaming<Frame>) -> Result<()> {
        let (_ending, mut reports) = (self.line.ended.drop_guard_ref(), interval(REPORT_INTERVAL));
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let frame = tokio::select! {
                frame = incoming.message() => frame.ok().flatten(),
                _ = reports.tick() => {
                    self.report(false);
                    continue;
                }
            };
            match frame.as_deref().map(link::read).transpose()? {
                Some((Down::Answer(number, answer), _)) => {
                    drop(self.line.unanswered.lock().remove(&number).map(|it| it.send(answer)))
                }
                Some((Down::Keys, announcement)) => self.outpost.publish(announcement)?,
                _ => break,
            }
        }
        self.line.ended.cancel();
        self.scans.store().settle().await;
        self.report(true);
        Ok(())
    }

    fn report(&self, is_last: bool) {
        let (usage, scans) = (self.scans.store().take_usage(), self.scans.numbered_figures());
        let report = Report { usage, scans, rows: self.outpost.take_counts(), warnings: self.scans.take_warnings() };
        self.line.send(&Up::Report { report, is_last }, &[]);
    }
}

impl Line {
    pub fn send(&self, message: &Up, keys: &[u8]) {
        // The job learns of a link that has broken.
        self.sender.send(link::frame(message, keys)).ok();
    }

    async fn call(&self, call: Call) -> Result<Option<Grant>> {
        let (number, (sender, answer)) = (self.calls_made.fetch_add(1, Relaxed), oneshot::channel());
        self.unanswered.lock().insert(number, sender);
        self.send(&Up::Call(number, call), &[]);
        self.ended.run_until_cancelled(answer).await.and_then(Result::ok).unwrap_or_else(|| Err(ended()))
    }

    fn check(&self) -> Result<()> {
        if self.ended.is_cancelled() { Err(ended()) } else { Ok(()) }
    }
}

fn ended() -> Error {
    error!(RemoteTaskError, "A worker has lost its link to the coordinator")
}

#[async_trait]
impl Warden for Line {
    async fn allow(&self, spend: Spend) -> Result<()> {
        if self.terms.is_governed { self.call(Call::Allow(spend)).await.map(drop) } else { self.check() }
    }

    fn count(&self, kind: RowKind, rows: u64) -> Result<()> {
        if self.terms.is_governed && rows > 0 {
            self.send(&Up::Rows(kind, rows), &[]);
        }
        self.check()
    }

    fn max_scanned_bytes(&self) -> Option<u64> {
        self.terms.max_scanned_bytes
    }
}

#[async_trait]
impl Dispatcher for Line {
    async fn ask(&self, scan: usize, is_idle: bool) -> Result<Grant> {
        self.call(Call::Work { scan, is_idle }).await?.ok_or_else(ended)
    }

    async fn end(&self, scan: usize, end: ScanEnd) -> Result<()> {
        self.call(Call::End { scan, end: Box::new(end) }).await.map(drop)
    }
}

impl Uplink for Line {
    fn offer(&self, publication: usize, keys: Vec<u8>) {
        self.send(&Up::Keys { publication }, &keys);
    }
}

impl std::fmt::Debug for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Line").finish_non_exhaustive()
    }
}
