//! Operators of our own. Each is an `Operation` on the streams of its inputs, which `OperationExec` presents to
//! DataFusion.

mod batches;
mod group;
mod group_table;
mod grouping_sets;
mod join;
mod key_set;
mod keys;
mod publish;
mod row_order;
mod shared;
mod sort;
mod spill;
mod top_per_group;
mod turns;
mod window;
mod work;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_common::Result;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::{EquivalenceProperties, Partitioning, PhysicalExprRef};
use datafusion_physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties};
use futures::TryStreamExt;
use futures::stream::BoxStream;

pub use group::Group;
pub use group_table::Function;
pub use grouping_sets::ExpandSets;
pub use join::{HeldJoin, JoinInput, JoinSpec, tracks_build};
pub use publish::{Audience, KeyTest, MAX_KEYS, Publication, PublishKeys, Relay, Subscription};
pub use shared::Share;
pub use sort::{MergeSorted, Sort};
pub use top_per_group::KeepTop;
pub use turns::TakeTurns;
pub use window::{Reach, WindowCall, Windows};
pub use work::{Work, generate};

use crate::codec::Writer;

pub type Exec = Arc<dyn ExecutionPlan>;
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

pub trait Operation: Any + Send + Sync {
    fn name(&self) -> &'static str;

    /// Writes what [`crate::Codec`] needs to make it again.
    fn encode(&self, to: &mut Writer) -> Result<()>;

    /// The output's schema, if it is not the input's. The input's order and partitioning are then lost.
    fn schema(&self) -> Option<SchemaRef> {
        None
    }

    /// Starts one stream of the output.
    fn run(self: Arc<Self>, work: Work) -> Result<Batches>;
}

pub struct OperationExec {
    pub operation: Arc<dyn Operation>,
    inputs: Vec<Exec>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl OperationExec {
    pub fn over(input: Exec, operation: Arc<dyn Operation>) -> Exec {
        let properties = operation.schema().map_or_else(
            || input.properties().clone(),
            |schema| {
                let streams = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
                let equivalences = EquivalenceProperties::new(schema);
                Arc::new(PlanProperties::new(equivalences, streams, input.pipeline_behavior(), input.boundedness()))
            },
        );
        Self::with_properties(vec![input], operation, properties)
    }

    pub fn with_properties(inputs: Vec<Exec>, operation: Arc<dyn Operation>, properties: Arc<PlanProperties>) -> Exec {
        Arc::new(Self { operation, inputs, properties, metrics: ExecutionPlanMetricsSet::new() })
    }

    /// Gives the rows that DataFusion's `operator` would, in the same streams and order.
    pub fn instead_of(operator: &dyn ExecutionPlan, operation: impl Operation) -> Exec {
        let inputs = operator.children().into_iter().cloned().collect();
        Self::with_properties(inputs, Arc::new(operation), operator.properties().clone())
    }

    /// The same, but in no particular order.
    pub fn unordered_instead_of(operator: &dyn ExecutionPlan, operation: impl Operation) -> Exec {
        let mut equivalences = operator.properties().eq_properties.clone();
        equivalences.clear_orderings();
        let properties = operator.properties().as_ref().clone().with_eq_properties(equivalences);
        let inputs = operator.children().into_iter().cloned().collect();
        Self::with_properties(inputs, Arc::new(operation), Arc::new(properties))
    }

    /// The operation that `exec` runs, if it is a `T`.
    pub fn operation<T: Operation>(exec: &Exec) -> Option<&T> {
        (exec.downcast_ref::<Self>()?.operation.as_ref() as &dyn Any).downcast_ref()
    }
}

impl ExecutionPlan for OperationExec {
    fn name(&self) -> &str {
        self.operation.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Exec> {
        self.inputs.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Exec>) -> Result<Exec> {
        Ok(Self::with_properties(children, self.operation.clone(), self.properties.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let work = Work::new(self, partition, context, metrics.elapsed_compute().clone());
        let batches = turns::taking_turns(self.operation.clone().run(work)?);
        let counted = batches.map_ok(move |batch| batch.record_output(&metrics));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), counted)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for OperationExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl fmt::Debug for OperationExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
