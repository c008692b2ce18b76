//! A stage as the library sees it: one node, whose inputs are the exchanges that the stage reads.
//!
//! The library's codec passes no function or expression of ours on to another, so a stage travels as bytes within.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_common::{Result, internal_err};
use datafusion_distributed::DistributedTaskContext;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::PhysicalExprRef;
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use futures::TryStreamExt;

use super::inlet::{Socket, marked, without_panics};
use super::{Board, Inlet, Outpost, walk};
use crate::Codec;
use crate::codec::{Reader, Role};
use crate::incremental::Lane;
use crate::operators::{Exec, OperationExec};

#[derive(Clone)]
pub(super) struct Envelope {
    stage: Exec,
    /// On the coordinator, for a stage that workers run.
    encoded: Bytes,
    /// On a worker.
    is_remote: bool,
    /// One for each of the boundaries.
    sockets: Vec<Arc<Socket>>,
    boundaries: Vec<Exec>,
}

impl Envelope {
    pub fn for_home(stage: Exec) -> Exec {
        Arc::new(Self::around(stage))
    }

    pub fn for_workers(stage: Exec, board: &Arc<Board>, workers: usize) -> Result<Exec> {
        let (envelope, codec) =
            (Self::around(stage), Codec::in_role(Role::Coordinator(board.clone(), workers), Arc::default()));
        let addresses: Vec<_> = envelope.sockets.iter().map(|socket| Arc::as_ptr(socket).addr()).collect();
        let encoded = [codec.write(&addresses)?, codec.encode(envelope.stage.clone())?.into()].concat().into();
        Ok(Arc::new(Self { encoded, ..envelope }))
    }

    fn around(stage: Exec) -> Self {
        let inlets = walk(&stage, |exec| exec.children()).filter_map(OperationExec::operation::<Inlet>);
        let (sockets, boundaries) =
            inlets.filter_map(|inlet| Some((inlet.socket.clone(), inlet.take_boundary()?))).unzip();
        Self { stage, encoded: Bytes::new(), is_remote: false, sockets, boundaries }
    }

    fn plug_in(&self) {
        self.sockets.iter().zip(&self.boundaries).for_each(|(socket, boundary)| drop(socket.set(boundary.clone())));
    }
}

impl ExecutionPlan for Envelope {
    fn name(&self) -> &str {
        "Stage"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stage.properties()
    }

    fn children(&self) -> Vec<&Exec> {
        self.boundaries.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, boundaries: Vec<Exec>) -> Result<Exec> {
        Ok(Arc::new(Self { boundaries, ..Self::clone(&self) }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.plug_in();
        // On the coordinator, DataFusion's own errors must not be taken for the network's.
        let name = if self.is_remote { marked } else { |error| owlake_base::Error::from(error).into() };
        let batches = without_panics(self.stage.execute(partition, context).map_err(name)?);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(name))))
    }
}

impl DisplayAs for Envelope {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for Envelope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Only a worker's has an outpost, and reads.
pub(super) struct EnvelopeCodec(pub Option<Arc<Outpost>>);

impl EnvelopeCodec {
    fn open(&self, bytes: &[u8], boundaries: &[Exec], context: &TaskContext) -> Result<Exec> {
        let (Some(outpost), Some(task)) = (&self.0, context.session_config().get_extension::<DistributedTaskContext>())
        else {
            return internal_err!("Only a worker can open a stage");
        };
        let codec = outpost.codec(Lane { index: task.task_index as u32, count: task.task_count as u32 });
        let from = &mut Reader::new(&codec, bytes);
        let sockets = (0..from.get::<usize>()?).map(|_| from.shared(Socket::new)).collect::<Result<_>>()?;
        let stage = codec.decode(from.rest(), context)?;
        let envelope =
            Envelope { stage, encoded: Bytes::new(), is_remote: true, sockets, boundaries: boundaries.to_vec() };
        // Another stage may read a shared subplan before this one runs.
        envelope.plug_in();
        Ok(Arc::new(envelope))
    }
}

impl PhysicalExtensionCodec for EnvelopeCodec {
    fn try_encode(&self, node: Exec, bytes: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Result<()> {
        let Some(envelope) = node.downcast_ref::<Envelope>() else {
            return internal_err!("{} is no stage", node.name());
        };
        bytes.extend_from_slice(&envelope.encoded);
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Exec],
        context: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Exec> {
        self.open(bytes, inputs, context).map_err(marked)
    }
}

impl fmt::Debug for EnvelopeCodec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("EnvelopeCodec")
    }
}
