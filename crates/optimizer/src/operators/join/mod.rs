//! Joins within the memory limit. The held side is read first. If it fits it is indexed, and
//! if not, both sides go to disk. Either way it is read to its end before the other side is, as dynamic filters need.

mod block;
mod hashed;
mod index;
mod matches;
mod spec;
mod spilled;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};

use datafusion_common::{DataFusionError, Result};
use datafusion_physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_physical_plan::joins::PartitionMode;
use datafusion_physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt};
use parking_lot::Mutex;

pub use spec::{JoinInput, JoinSpec, tracks_build};

use super::spill::SpilledRows;
use super::work::{Feed, Outlet, generate};
use super::{Batches, Exec, Operation, OperationExec, Work};
use crate::codec::{Reader, Wire, Writer};
use arrow::array::RecordBatch;
use block::{Block, Loaded};
use owlake_storage::{RowKind, Warden};

pub struct HeldJoin {
    spec: Arc<JoinSpec>,
    is_partitioned: bool,
    /// A broadcast side, once for each stream that has yet to start. So it is freed when the last stream ends.
    unclaimed: Mutex<Vec<Arc<Meeting>>>,
}

/// One held side, and the streams that search it.
struct Meeting {
    /// Any stream that waits for it drives it.
    build: Shared<BoxFuture<'static, Result<Arc<Build>, Arc<DataFusionError>>>>,
    probes: Vec<Arc<Feed>>,
    arrivals: AtomicUsize,
}

enum Build {
    InMemory(Loaded),
    Spilled(Vec<SpilledRows>),
}

impl HeldJoin {
    /// Either both inputs are split alike by their keys, or `build` has one stream.
    pub fn over(spec: JoinSpec, build: Exec, probe: Exec, is_partitioned: bool) -> Result<Exec> {
        let mode = if is_partitioned { PartitionMode::Partitioned } else { PartitionMode::CollectLeft };
        let operator = spec.operator(build, probe, mode)?;
        let join = Self { spec: Arc::new(spec), is_partitioned, unclaimed: Mutex::default() };
        Ok(OperationExec::unordered_instead_of(operator.as_ref(), join))
    }

    fn meeting(&self, work: &Work, build_stream: usize, probe_streams: usize) -> Result<Arc<Meeting>> {
        let probes: Vec<_> = (0..probe_streams).map(|_| Feed::new(self.spec.probe.schema.clone())).collect();
        let probe = Feed::input(&self.spec.probe.schema, &probes)?;
        let build = read_build(self.spec.clone(), work.clone(), work.read(work.input(), build_stream)?, probe);
        let build = build.map_ok(Arc::new).map_err(Arc::new).boxed().shared();
        Ok(Arc::new(Meeting { build, probes, arrivals: AtomicUsize::new(0) }))
    }

    fn broadcast(&self, work: &Work) -> Result<Arc<Meeting>> {
        let mut unclaimed = self.unclaimed.lock();
        if let Some(meeting) = unclaimed.pop() {
            return Ok(meeting);
        }
        let streams = work.inputs[1].output_partitioning().partition_count();
        let meeting = self.meeting(work, 0, streams)?;
        unclaimed.resize(streams - 1, meeting.clone());
        Ok(meeting)
    }
}

impl Operation for HeldJoin {
    fn name(&self) -> &'static str {
        "HeldJoin"
    }

    fn encode(&self, to: &mut Writer) -> Result<()> {
        to.put(self)
    }

    fn run(self: Arc<Self>, work: Work) -> Result<Batches> {
        let (meeting, seat) = match self.is_partitioned {
            true => (self.meeting(&work, work.partition, 1)?, 0),
            false => (self.broadcast(&work)?, work.partition),
        };
        // Started now, so that its scans can list and fetch while the held side is read.
        meeting.probes[seat].put(work.read(&work.inputs[1], work.partition)?);
        let (spec, warden) = (self.spec.clone(), work.context.session_config().get_extension::<Arc<dyn Warden>>());
        let kind = if spec.build.keys.is_empty() { RowKind::JoinedInLoops } else { RowKind::Joined };
        let counted = move |batch: Result<RecordBatch>| {
            let batch = batch?;
            warden.as_ref().map_or(Ok(()), |warden| warden.count(kind, batch.num_rows() as u64))?;
            Ok(batch)
        };
        Ok(generate(move |outlet| meeting.join(seat, spec, work, outlet)).map(counted).boxed())
    }
}

async fn read_build(spec: Arc<JoinSpec>, work: Work, batches: Batches, probe: Exec) -> Result<Build> {
    let mut batches = batches.peekable();
    let block = Block::take(&work, &mut batches).await?;
    if block.is_last {
        return Ok(Build::InMemory(block.load(&work, &spec, probe)?));
    }
    Ok(Build::Spilled(spec.build.scatter(&work, block.put_back(batches), 0).await?))
}

impl Meeting {
    async fn join(self: Arc<Self>, seat: usize, spec: Arc<JoinSpec>, work: Work, mut outlet: Outlet) -> Result<()> {
        let build = self.build.clone().await.map_err(DataFusionError::Shared)?;
        let files = match build.as_ref() {
            Build::InMemory(loaded) => return loaded.join(&work, seat, &mut outlet).await,
            Build::Spilled(files) => files.clone(),
        };
        let probe = if !spec.tracks_build() {
            // Rows stay in their stream, as the operators above may expect.
            self.probes[seat].take()
        } else if self.arrivals.fetch_add(1, AcqRel) + 1 == self.probes.len() {
            let all = CoalescePartitionsExec::new(Feed::input(&spec.probe.schema, &self.probes)?);
            Box::pin(all.execute(0, work.context.clone())?)
        } else {
            return Ok(());
        };
        spilled::join(&spec, &work, files, probe, &mut outlet).await
    }
}

impl Wire for HeldJoin {
    fn write(&self, to: &mut Writer) -> Result<()> {
        to.put(self.spec.as_ref())?;
        to.put(&self.is_partitioned)
    }

    fn read(from: &mut Reader) -> Result<Self> {
        Ok(Self { spec: Arc::new(from.get()?), is_partitioned: from.get()?, unclaimed: Mutex::default() })
    }
}
