//! The splits that are ready to decode, shared by all of a scan's streams.

use std::collections::VecDeque;
use std::sync::Arc;

use owlake_base::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::output::FileOutput;
use super::post::Part;
use super::window::{FileTicket, Turn};
use crate::reader::Batches;

pub(super) struct ReadySplit {
    pub batches: Batches,
    pub file: Arc<OpenFile>,
    pub _turn: Turn,
    pub _bytes: Option<OwnedSemaphorePermit>,
}

pub(super) struct OpenFile {
    pub output: FileOutput,
    pub _ticket: FileTicket,
    pub _part: Option<Part>,
}

/// Unlike a channel behind a lock, it lets no waiting stream hold up another, and gives a failure to every one.
#[derive(Default)]
pub(super) struct SplitQueue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    ready: VecDeque<ReadySplit>,
    outcome: Option<Result<()>>,
}

impl SplitQueue {
    pub fn push(&self, split: ReadySplit) {
        self.state.lock().ready.push_back(split);
        self.changed.notify_waiters();
    }

    /// Says that no more will come. The first outcome stands.
    pub fn close(&self, outcome: Result<()>) {
        self.state.lock().outcome.get_or_insert(outcome);
        self.changed.notify_waiters();
    }

    pub async fn pop(&self) -> Result<Option<ReadySplit>> {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.state.lock();
                let is_closed = state.outcome.clone().transpose()?.is_some();
                let split = state.ready.pop_front();
                if split.is_some() || is_closed {
                    return Ok(split);
                }
            }
            changed.await;
        }
    }
}
