//! The one governor behind every way in. Each statement has one, which is asked before each request and each read,
//! and told of rows as they are made. Only limits on time need a clock.

mod alerts;
mod caps;
mod leases;
mod policy;
mod queues;
mod seat;
mod statements;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use owlake_base::{Error, Result};
use owlake_catalog::{Cost, RuleAction, Spender};
use owlake_storage::{RowKind, Spend, Warden};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

pub use self::alerts::AlertDestinations;
pub use self::caps::Caps;
pub(crate) use self::caps::with_spending;
use self::leases::Leases;
pub use self::policy::{LimitStatus, describe_amount};
pub(crate) use self::policy::{limit_statuses, queues_of};
pub(crate) use self::queues::Queue;
use self::queues::{Metric, Metrics};
use self::seat::Seat;
pub(crate) use self::seat::{Route, Share, Slots};
use crate::engine::Shared;

pub(crate) struct Governor {
    engine: Arc<Shared>,
    caps: Caps,
    spender: Spender,
    started: Instant,
    /// Read when first needed, which a statement that touches no table never does.
    policy: OnceCell<owlake_catalog::Policy>,
    leases: tokio::sync::Mutex<Leases>,
    state: Mutex<State>,
    stopped: CancellationToken,
    /// The statement has changed its queue, or its turn has come.
    has_moved: Notify,
    restart: Notify,
}

#[derive(Default)]
struct State {
    spent: Cost,
    /// By [`RowKind`].
    rows: [u64; 5],
    seat: Option<Seat>,
    queued: Duration,
    queued_since: Option<Instant>,
    actions: Vec<RuleAction>,
    reason: Option<Error>,
    /// Whether it has done anything that running it again would do twice.
    has_had_effect: bool,
    is_restarting: bool,
    /// Once it has ended, what it spends to commit or to clean up is counted and never refused.
    has_ended: bool,
}

/// What the governor has to say of a statement that has ended.
#[derive(Default)]
pub(crate) struct Verdict {
    pub queued: Duration,
    /// Its name and its number.
    pub queue: Option<(String, u32)>,
    pub actions: Vec<RuleAction>,
    pub breached: Vec<String>,
    pub warnings: Vec<String>,
}

pub(crate) enum Interruption {
    Stop(Error),
    /// It has hopped to a queue that has no room for it yet.
    Restart,
}

impl Governor {
    pub fn new(engine: Arc<Shared>, caps: Caps, spender: Spender) -> Arc<Self> {
        let (policy, leases, state, stopped, has_moved, restart) = Default::default();
        Arc::new(Self {
            engine,
            caps,
            spender,
            started: Instant::now(),
            policy,
            leases,
            state,
            stopped,
            has_moved,
            restart,
        })
    }

    pub fn caps(&self) -> Caps {
        self.caps
    }

    pub async fn has_limits(&self) -> Result<bool> {
        let has_rules = self.state.lock().seat.as_ref().is_some_and(|seat| !seat.queue().rules.is_empty());
        Ok(has_rules || !self.caps.is_empty() || !self.policy().await?.usage_limits.is_empty())
    }

    /// Waits until the statement must not go on as it is.
    pub async fn interruption(&self) -> Interruption {
        loop {
            let wait = self.state.lock().next_deadline(self);
            tokio::select! {
                biased;
                () = self.stopped.cancelled() => return Interruption::Stop(self.reason().unwrap_or_else(crate::cancelled)),
                () = self.restart.notified() => return Interruption::Restart,
                _ = timeout(wait, self.has_moved.notified()) => self.check(&mut self.state.lock()).ok(),
            };
        }
    }

    /// For before rows go out or files are staged. It fails if the statement is about to start again.
    pub fn note_effect(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.has_had_effect |= !state.is_restarting;
        if state.is_restarting { Err(crate::cancelled()) } else { Ok(()) }
    }

    /// Says whether the statement must start again.
    pub fn take_restart(&self) -> bool {
        let mut state = self.state.lock();
        std::mem::take(&mut state.is_restarting) && state.reason.is_none()
    }

    /// Frees the statement's slot, and gives the reason if it was stopped.
    pub fn end(&self) -> Option<Error> {
        let mut state = self.state.lock();
        state.has_ended = true;
        state.queued = state.queue_time();
        state.queued_since = None;
        state.seat.iter_mut().for_each(Seat::leave);
        state.reason.clone()
    }

    /// Gives back what the statement reserved and did not spend.
    pub async fn settle(&self) -> Verdict {
        let mut verdict = self.leases.lock().await.close(&self.engine).await;
        let mut state = self.state.lock();
        verdict.queue = state.seat.as_ref().map(|seat| (seat.queue().name.clone(), seat.queue().service_class));
        Verdict { queued: state.queued, actions: std::mem::take(&mut state.actions), ..verdict }
    }

    async fn policy(&self) -> Result<&owlake_catalog::Policy> {
        let read = || async {
            let catalog = self.engine.catalog.clone();
            let policy = policy::read(catalog.as_ref()).await?;
            if !policy.usage_limits.is_empty() {
                // Planning hides the time that it takes.
                tokio::spawn(async move { catalog.prepare_to_reserve().await });
            }
            Ok(policy)
        };
        self.policy.get_or_try_init(read).await
    }

    /// By the statement's own clock.
    fn now(&self) -> DateTime<Utc> {
        self.spender.time + self.started.elapsed()
    }

    fn reason(&self) -> Option<Error> {
        self.state.lock().reason.clone()
    }

    fn stop(&self, state: &mut State, reason: Error) -> Error {
        self.stopped.cancel();
        state.reason.get_or_insert(reason).clone()
    }

    fn check(&self, state: &mut State) -> Result<()> {
        if state.has_ended {
            return Ok(());
        }
        if let Some(reason) = &state.reason {
            return Err(reason.clone());
        }
        if self.caps.is_empty() && state.seat.as_ref().is_none_or(|seat| seat.queue().rules.is_empty()) {
            return Ok(());
        }
        let metrics = state.metrics(self);
        let dollars = self.engine.prices.of_requests(&state.spent);
        let outcome = self.caps.check(&state.spent, dollars, metrics.get(Metric::QueryExecutionTime));
        outcome.and_then(|()| self.apply_rules(state, &metrics)).map_err(|reason| self.stop(state, reason))
    }
}

impl State {
    fn queue_time(&self) -> Duration {
        self.queued + self.queued_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn metrics(&self, governor: &Governor) -> Metrics {
        let queued = self.queue_time();
        Metrics {
            running: governor.started.elapsed().saturating_sub(queued),
            queued,
            bytes: self.spent.bytes_scanned,
            rows: self.rows,
        }
    }

    /// How long until a limit on time could be passed.
    fn next_deadline(&self, governor: &Governor) -> Duration {
        let metrics = self.metrics(governor);
        let ticking = if self.queued_since.is_some() { Metric::QueryQueueTime } else { Metric::QueryExecutionTime };
        let of_rules = self.seat.iter().flat_map(|seat| &seat.queue().rules).flat_map(|rule| &rule.predicates);
        let of_cap = governor.caps.seconds.filter(|_| ticking == Metric::QueryExecutionTime);
        let thresholds = of_rules.filter(|it| it.metric == ticking).map(|it| it.value).chain(of_cap);
        let waits = thresholds.filter_map(|seconds| Duration::try_from_secs_f64(seconds - metrics.get(ticking)).ok());
        waits.min().map_or(Duration::MAX, |wait| wait.saturating_add(Duration::from_millis(1)))
    }
}

#[async_trait]
impl Warden for Governor {
    async fn allow(&self, spend: Spend) -> Result<()> {
        let cost = match spend {
            Spend::ScannedBytes(bytes_scanned) => Cost { bytes_scanned, ..Cost::default() },
            Spend::Tier1Request => Cost { tier1_requests: 1, ..Cost::default() },
            Spend::Tier2Request => Cost { tier2_requests: 1, ..Cost::default() },
        };
        let has_ended = {
            let state = &mut *self.state.lock();
            state.spent.bytes_scanned += cost.bytes_scanned;
            state.spent.tier1_requests += cost.tier1_requests;
            state.spent.tier2_requests += cost.tier2_requests;
            self.check(state)?;
            state.has_ended
        };
        let charged = async {
            let limits = &self.policy().await?.usage_limits;
            if limits.is_empty() {
                Ok(())
            } else {
                self.leases.lock().await.charge(self, limits, &cost, has_ended).await
            }
        };
        match charged.await {
            Err(reason) if !has_ended => Err(self.stop(&mut self.state.lock(), reason)),
            _ => Ok(()),
        }
    }

    fn count(&self, kind: RowKind, rows: u64) -> Result<()> {
        let state = &mut *self.state.lock();
        state.rows[kind as usize] += rows;
        self.check(state)
    }

    fn max_scanned_bytes(&self) -> Option<u64> {
        self.caps.bytes_scanned
    }
}

impl fmt::Debug for Governor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Governor").field("caps", &self.caps).finish_non_exhaustive()
    }
}
