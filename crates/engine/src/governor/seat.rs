//! A statement's place in a queue, and what the queue's rules do to it. A slot is a locked file, so that all the
//! processes of one home share the queues.

use std::collections::HashMap;
use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use itertools::Itertools;
use owlake_base::{Result, bail};
use owlake_catalog::RuleAction;
use parking_lot::Mutex;

use super::queues::{self, Action, Metric, Metrics, Queue, Rule};
use super::{Governor, State};
use crate::engine::Shared;
use owlake_catalog::lock_file;

const PAUSE_FOR_A_SLOT: Duration = Duration::from_millis(5);

/// Who is asking, which chooses the queue.
pub(crate) struct Route {
    /// The user's name, and those of the user's groups.
    pub groups: Vec<String>,
    pub query_group: String,
    /// As in Redshift, no rule aborts a COPY, an ANALYZE or a VACUUM.
    pub is_spared: bool,
}

/// What a statement may use of the machine.
pub(crate) struct Share {
    pub threads: usize,
    /// It changes if the statement hops.
    pub memory_bytes: Arc<AtomicUsize>,
}

/// The slots of this process.
#[derive(Default)]
pub(crate) struct Slots {
    /// By queue. Whoever holds one is first in line.
    lines: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// By session and queue. A session's statements share a slot, or one could wait for its own open cursor.
    held: Mutex<HashMap<(i32, String), Weak<File>>>,
}

pub(super) struct Seat {
    queues: Vec<Queue>,
    index: usize,
    route: Route,
    slot: Option<Arc<File>>,
    is_admitted: bool,
    memory_bytes: Arc<AtomicUsize>,
    /// The rules of this queue that have had their say.
    fired: Vec<usize>,
}

impl Seat {
    pub fn queue(&self) -> &Queue {
        &self.queues[self.index]
    }

    pub fn leave(&mut self) {
        self.slot = None;
    }

    fn enter(&mut self, index: usize, slot: Option<Arc<File>>, engine: &Shared) {
        (self.index, self.slot, self.is_admitted) = (index, slot, true);
        let Queue { memory_percent, concurrency, .. } = *self.queue();
        let bytes = memory_percent
            .map(|percent| engine.memory_limit as f64 * percent / 100.0 / f64::from(concurrency.unwrap_or(1)));
        self.memory_bytes.store(bytes.map_or(usize::MAX, |bytes| bytes as usize), Relaxed);
    }
}

impl Governor {
    /// Waits for the statement's turn. `None` if there are no queues.
    pub async fn admit(&self, route: Route) -> Result<Option<Share>> {
        let Some(configuration) = &self.policy().await?.wlm_json_configuration else { return Ok(None) };
        if self.state.lock().seat.is_none() {
            let queues = queues::parse(configuration)?;
            let index = queues.iter().position(|queue| queue.takes(&route)).unwrap_or(queues.len() - 1);
            let (slot, is_admitted, memory_bytes, fired) = Default::default();
            self.state.lock().seat = Some(Seat { queues, index, route, slot, is_admitted, memory_bytes, fired });
        }
        let waiting = self.state.lock().seat.as_ref().filter(|seat| !seat.is_admitted).map(|seat| seat.queue().clone());
        let slot = match &waiting {
            Some(queue) => self.wait_for_slot(queue).await?,
            None => None,
        };
        let state = &mut *self.state.lock();
        (state.queued, state.queued_since) = (state.queue_time(), None);
        self.has_moved.notify_one();
        Ok(state.seat.as_mut().map(|seat| {
            if waiting.is_some() {
                seat.enter(seat.index, slot, &self.engine);
            }
            let threads = self.engine.threads() as f64 * seat.queue().cpu_percent.unwrap_or(100.0) / 100.0;
            Share { threads: threads.ceil() as usize, memory_bytes: seat.memory_bytes.clone() }
        }))
    }

    async fn wait_for_slot(&self, queue: &Queue) -> Result<Option<Arc<File>>> {
        if queue.concurrency.is_none() {
            return Ok(None);
        }
        if let Some(shared) =
            self.engine.slots.held.lock().get(&(self.spender.session, queue.name.clone())).and_then(Weak::upgrade)
        {
            return Ok(Some(shared));
        }
        self.state.lock().queued_since = Some(Instant::now());
        self.has_moved.notify_one();
        let line = self.engine.slots.lines.lock().entry(queue.name.clone()).or_default().clone();
        let _first_in_line = line.lock().await;
        loop {
            if let slot @ Some(_) = self.free_slot(queue)? {
                return Ok(slot);
            }
            tokio::time::sleep(PAUSE_FOR_A_SLOT).await;
        }
    }

    fn free_slot(&self, queue: &Queue) -> Result<Option<Arc<File>>> {
        for number in 0..queue.concurrency.unwrap_or(0) {
            if let Some(slot) =
                lock_file::try_lock(&self.engine.home, "slot", &format!("{} {number}", queue.name))?.map(Arc::new)
            {
                let mut held = self.engine.slots.held.lock();
                held.retain(|_, slot| slot.strong_count() > 0);
                held.insert((self.spender.session, queue.name.clone()), Arc::downgrade(&slot));
                return Ok(Some(slot));
            }
        }
        Ok(None)
    }

    /// Of the rules that hold for the first time, the harshest acts.
    pub(super) fn apply_rules(&self, state: &mut State, metrics: &Metrics) -> Result<()> {
        let Some(seat) = &mut state.seat else { return Ok(()) };
        let can_act = |rule: &Rule| {
            let is_on_waiting = rule.predicates.iter().any(|it| it.metric == Metric::QueryQueueTime);
            if rule.action == Action::Hop {
                seat.is_admitted && !is_on_waiting
            } else {
                seat.is_admitted || is_on_waiting
            }
        };
        let firing = seat
            .queue()
            .rules
            .iter()
            .enumerate()
            .filter(|(index, it)| !seat.fired.contains(index) && can_act(it) && it.holds(metrics));
        let firing = firing.map(|(index, rule)| (index, rule.clone())).collect_vec();
        let is_heeded = |rule: &&Rule| rule.action != Action::Abort || !seat.route.is_spared;
        let Some(harshest) = firing
            .iter()
            .map(|(_, rule)| rule)
            .rev()
            .filter(is_heeded)
            .max_by_key(|rule| rule.action)
            .or(firing.first().map(|it| &it.1))
        else {
            return Ok(());
        };
        let (queue, is_heeded) = (seat.queue().clone(), is_heeded(&harshest));
        seat.fired.extend(firing.iter().map(|(index, _)| index));
        let taken = match harshest.action {
            _ if !is_heeded => "none",
            Action::Log => "log",
            Action::Hop => self.hop(state)?,
            Action::Abort => "abort",
        };
        state.actions.extend(firing.iter().map(|(_, rule)| {
            RuleAction {
                rule: rule.name.clone(),
                action: if rule.name == harshest.name || taken == "log" && rule.action == Action::Log {
                    taken
                } else {
                    "none"
                }
                .to_owned(),
                queue: queue.name.clone(),
                service_class: queue.service_class,
                time: self.now(),
            }
        }));
        if taken == "abort" {
            let lack = if harshest.action == Action::Hop { ", and there is no other queue to hop to" } else { "" };
            bail!(
                AdministrativelyKilled,
                "Rule '{}' of queue '{}' holds: {}{lack}",
                harshest.name,
                queue.name,
                harshest.condition()
            );
        }
        Ok(())
    }

    /// Gives Redshift's word for what became of it. It goes to the next queue that takes it, but never the default.
    fn hop(&self, state: &mut State) -> Result<&'static str> {
        let Some(seat) = &mut state.seat else { return Ok("none") };
        let Some(next) = (seat.index + 1..seat.queues.len() - 1).find(|index| seat.queues[*index].takes(&seat.route))
        else {
            return Ok("abort");
        };
        let slot = self.free_slot(&seat.queues[next])?;
        let has_room = slot.is_some() || seat.queues[next].concurrency.is_none();
        if !has_room && state.has_had_effect {
            return Ok("none");
        }
        seat.enter(next, slot, &self.engine);
        seat.fired.clear();
        self.has_moved.notify_one();
        if has_room {
            return Ok("hop(reassign)");
        }
        (seat.is_admitted, state.is_restarting) = (false, true);
        self.restart.notify_one();
        Ok("hop(restart)")
    }
}
