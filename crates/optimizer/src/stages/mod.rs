//! Plans that run on several machines. `datafusion-distributed` sends each stage to its workers and carries the rows
//! between stages. We choose where a stage ends, and keep what spans them on the coordinator's [`Board`].
//!
//! At any point of a plan, rows are either spread, with some on every worker, or all on one machine. That is the
//! coordinator for the last stage, and otherwise a worker.

mod board;
mod envelope;
mod exchange;
mod inlet;
mod outpost;
mod placement;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion_distributed::{DistributedExec, DistributedExt};
use datafusion_execution::TaskContext;
use datafusion_execution::config::SessionConfig;
use futures::{StreamExt, TryStreamExt};
use owlake_base::{Error, Result};
use owlake_formats::ScanExec;

pub use self::board::{Board, Tally};
use self::envelope::{Envelope, EnvelopeCodec};
pub use self::inlet::Inlet;
pub(crate) use self::outpost::Forward;
pub use self::outpost::{Outpost, Uplink};
pub use self::placement::{Placed, Reach, common_spread, is_bound_to_home, is_wanted, spread_of};
use crate::codec::Writer;
use crate::operators::{Batches, Exec, Operation, OperationExec, Work, generate};

/// The workers that a plan could have.
#[async_trait]
pub trait Fleet: Send + Sync {
    fn reach(&self) -> &Reach;

    async fn enlist(&self) -> Result<Arc<dyn Crew>>;
}

/// The workers of one plan.
#[async_trait]
pub trait Crew: Send + Sync {
    fn board(&self) -> &Arc<Board>;

    /// Adds how to reach them. A stage's nth task must go to the nth worker.
    fn configure(&self, config: SessionConfig) -> datafusion_common::Result<SessionConfig>;

    /// Waits until a worker is lost.
    async fn failure(&self) -> Error;

    /// Takes the workers' last figures. It fails if one of them has been lost, since rows may have gone with it.
    async fn dismiss(&self) -> Result<()>;
}

/// The root of a plan that has stages.
struct Coordinate {
    head: Exec,
    crew: Arc<dyn Crew>,
}

/// `head` is the last stage, and has one stream.
pub fn coordinate(head: Exec, crew: Arc<dyn Crew>) -> Exec {
    let stages = Arc::new(DistributedExec::new(Envelope::for_home(head.clone())));
    OperationExec::over(stages, Arc::new(Coordinate { head, crew }))
}

impl Operation for Coordinate {
    fn name(&self) -> &'static str {
        "Coordinate"
    }

    fn encode(&self, _: &mut Writer) -> datafusion_common::Result<()> {
        datafusion_common::not_impl_err!("A plan's last stage stays on the coordinator")
    }

    fn run(self: Arc<Self>, work: Work) -> datafusion_common::Result<Batches> {
        let config = self
            .crew
            .configure(work.context.session_config().clone())?
            .with_distributed_user_codec(EnvelopeCodec(None));
        let context =
            Arc::new(TaskContext::default().with_session_config(config).with_runtime(work.context.runtime_env()));
        let mut batches = Work { context, ..work }.read_input()?.map_err(inlet::named);
        Ok(generate(async move |mut outlet| {
            loop {
                tokio::select! {
                    biased;
                    batch = batches.next() => match batch.transpose()? {
                        Some(batch) => outlet.emit(batch).await,
                        None => return Ok(self.crew.dismiss().await?),
                    },
                    failure = self.crew.failure() => return Err(failure.into()),
                }
            }
        }))
    }
}

/// Its inputs, in whichever stage they are.
pub fn inputs_of(exec: &Exec) -> Vec<&Exec> {
    match (OperationExec::operation::<Inlet>(exec), OperationExec::operation::<Coordinate>(exec)) {
        (Some(inlet), _) => inlet.source().into_iter().collect(),
        (_, Some(root)) => vec![&root.head],
        _ => exec.children(),
    }
}

/// Each of a plan's scans, once.
pub fn scans_in(plan: &Exec) -> Vec<&ScanExec> {
    walk(plan, inputs_of).filter_map(|exec| exec.downcast_ref()).collect()
}

/// A shared subplan stands below each of its readers, and is visited once.
fn walk<'a>(root: &'a Exec, inputs: fn(&'a Exec) -> Vec<&'a Exec>) -> impl Iterator<Item = &'a Exec> {
    let (mut pending, mut seen) = (vec![root], std::collections::HashSet::new());
    std::iter::from_fn(move || {
        let exec = pending.pop()?;
        pending.extend(inputs(exec).into_iter().rev().filter(|input| seen.insert(Arc::as_ptr(input).addr())));
        Some(exec)
    })
}
