//! The scan as a node of the physical plan.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_expr::Expr;
use datafusion_physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion_physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion_physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion_physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::TryStreamExt;
use itertools::Itertools;
use owlake_base::Result;
use owlake_catalog::LostValues;
use owlake_storage::Location;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::gate::{FileGate, Forecast};
use super::post::Post;
use super::stream::Execution;
use crate::LakeTable;
use crate::figures::{Counters, ScanFigures};
use crate::partitions::PartitionSet;
use crate::table::{Stage, conditions_of};

/// With the table's definition and the conditions, all that another machine would need to run the scan.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ScanDescription {
    /// Those that the constant conditions leave. None has been listed yet.
    pub partitions: PartitionSet,
    /// Positions among the table's columns.
    pub projection: Vec<usize>,
    /// Over all streams together.
    pub limit: Option<usize>,
    pub streams: usize,
}

/// Everything about a scan but the state of running it.
#[derive(Debug, Clone)]
pub(super) struct Scan {
    pub table: LakeTable,
    pub description: ScanDescription,
    /// Every row that comes out has passed all of these.
    pub conditions: Vec<Expr>,
    pub join_filters: Vec<Arc<DynamicFilterPhysicalExpr>>,
    pub gate: Option<Arc<dyn FileGate>>,
    /// On a worker, where its files come from.
    pub post: Option<Arc<Post>>,
    pub counters: Arc<Counters>,
}

/// Reads a table's files. Its streams draw on one queue, so any of them may give any row.
#[derive(Debug)]
pub struct ScanExec {
    pub(super) scan: Arc<Scan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
    /// The execution that some streams have joined, with the numbers of those streams.
    starting: Mutex<Option<(Arc<Execution>, Vec<usize>)>>,
}

impl ScanExec {
    pub(crate) fn new(table: LakeTable, description: ScanDescription, conditions: Vec<Expr>) -> Self {
        let counters = Arc::new(Counters::new(&table.table, &description));
        super::usage::note(&table, &description.projection, &conditions, &mut counters.detail.lock());
        Self::from_scan(Scan { table, description, conditions, join_filters: vec![], gate: None, post: None, counters })
    }

    pub(super) fn from_scan(scan: Scan) -> Self {
        let schema = scan.table.schema_of(scan.description.projection.iter().copied());
        let watcher = scan.post.iter().flat_map(|post| &post.watcher).map(|watcher| watcher.added_field());
        let added = scan.gate.iter().map(|gate| gate.added_field()).chain(watcher).map(Arc::new);
        let schema = Arc::new(Schema::new(schema.fields().iter().cloned().chain(added).collect_vec()));
        let partitioning = Partitioning::UnknownPartitioning(scan.description.streams);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            scan: Arc::new(scan),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
            starting: Mutex::default(),
        }
    }

    /// Adds filters over the output's columns, by which to skip partitions and blocks; rows that fail them may remain.
    /// The scan gives no row until they are all complete, so completing them must not depend on it.
    pub fn with_dynamic_filters(&self, filters: Vec<Arc<DynamicFilterPhysicalExpr>>) -> Self {
        let mut scan = Scan::clone(&self.scan);
        scan.join_filters.extend(filters);
        Self::from_scan(scan)
    }

    /// Reads the same partitions, but only the files that `gate` admits, and with `conditions` in place of its own.
    pub fn with_gate(&self, gate: Arc<dyn FileGate>, conditions: &[Expr]) -> Self {
        Self::from_scan(Scan { gate: Some(gate), conditions: conditions_of(conditions), ..Scan::clone(&self.scan) })
    }

    pub fn with_streams(&self, streams: usize) -> Self {
        let mut scan = Scan::clone(&self.scan);
        scan.description.streams = streams;
        Self::from_scan(scan)
    }

    pub fn gate(&self) -> Option<&dyn FileGate> {
        self.scan.gate.as_deref()
    }

    /// Lists the files and asks the gate, if there is one.
    pub async fn forecast(&self) -> Result<Option<Forecast>> {
        let Some(gate) = &self.scan.gate else { return Ok(None) };
        Ok(Some(self.scan.forecast(gate.as_ref()).await?.0))
    }

    /// Stands in for running the scan if the gate lets no file be read, and says whether that was so.
    pub async fn reuse_all(&self) -> Result<bool> {
        let Some(gate) = &self.scan.gate else { return Ok(false) };
        self.scan.reuse_all(gate.as_ref()).await
    }

    /// Whether a join may rule out some of its partitions.
    pub fn waits_for_partitions(&self) -> bool {
        self.scan.join_filters.iter().any(|filter| self.scan.is_on_keys(filter))
    }

    /// Whether it comes across every file that the table has.
    pub fn lists_whole_table(&self) -> bool {
        let Scan { table, description: ScanDescription { partitions, .. }, conditions, .. } = &*self.scan;
        let chooses = |stage| !table.conditions_at(stage, conditions).is_empty();
        partitions.selected.len() as u64 == partitions.table_partitions
            && !(chooses(Stage::Partition) || chooses(Stage::File) || self.waits_for_partitions())
    }

    /// Whether every file has been read to its end.
    pub fn has_ended(&self) -> bool {
        self.scan.counters.streams_ended.get() >= self.scan.description.streams as u64
    }

    pub fn losses_by_file(&self) -> HashMap<Location, Vec<LostValues>> {
        self.scan.counters.losses.by_file()
    }

    /// Says, for the figures, why this scan's files are not answered from saved state.
    pub fn note_obstacle_to_reuse(&self, obstacle: String) {
        *self.scan.counters.obstacle_to_reuse.lock() = Some(obstacle);
    }

    pub fn table_name(&self) -> String {
        self.scan.table.table.qualified_name()
    }

    pub fn figures(&self) -> ScanFigures {
        self.scan.counters.figures()
    }

    /// A stream that is asked for again belongs to a new execution, as in a recursive query.
    fn join_execution(&self, stream: usize, context: &TaskContext) -> Arc<Execution> {
        let mut starting = self.starting.lock();
        let unfinished = starting.take().filter(|(_, joined)| !joined.contains(&stream));
        let (execution, mut joined) =
            unfinished.unwrap_or_else(|| (Execution::start(self.scan.clone(), context), vec![]));
        joined.push(stream);
        // Once all have joined, only the streams keep the execution alive, so dropping them stops it.
        if joined.len() < self.scan.description.streams {
            *starting = Some((execution.clone(), joined));
        }
        execution
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &'static str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> datafusion_common::Result<TreeNodeRecursion>,
    ) -> datafusion_common::Result<TreeNodeRecursion> {
        let mut filters = self.scan.join_filters.iter();
        filters.try_fold(TreeNodeRecursion::Continue, |so_far, filter| {
            so_far.visit_sibling(|| visit(&(filter.clone() as _)))
        })
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion_common::Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// Fetching starts here and not at the first poll, so that the tables of a join all arrive together.
    fn execute(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> datafusion_common::Result<SendableRecordBatchStream> {
        let batches = self.join_execution(stream, &context).into_stream(BaselineMetrics::new(&self.metrics, stream));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn fetch(&self) -> Option<usize> {
        self.scan.description.limit
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Scan { table, description, conditions, join_filters, .. } = &*self.scan;
        let columns = description.projection.iter().map(|column| &table.columns()[*column].name);
        write!(f, "Scan {}: columns [{}]", self.table_name(), columns.format(", "))?;
        if !table.key_columns().is_empty() {
            let partitions = &description.partitions;
            let total = (!partitions.is_uncounted).then(|| format!(" of {}", partitions.table_partitions));
            write!(f, ", {}{} partitions", partitions.selected.len(), total.unwrap_or_default())?;
        }
        for (label, stages) in [
            ("partition filter", &[Stage::Partition][..]),
            ("file filter", &[Stage::File]),
            ("row filter", &[Stage::Read, Stage::Output]),
        ] {
            let pushed = stages.iter().flat_map(|stage| table.conditions_at(*stage, conditions)).collect_vec();
            if !pushed.is_empty() {
                write!(f, ", {label} [{}]", pushed.iter().map(|condition| condition.human_display()).format(", "))?;
            }
        }
        if !join_filters.is_empty() {
            let columns = join_filters.iter().flat_map(|filter| filter.children());
            let columns = columns.flat_map(datafusion_physical_expr::utils::collect_columns);
            write!(
                f,
                ", dynamic filter on [{}]",
                columns.map(|column| column.name().to_owned()).unique().format(", ")
            )?;
        }
        description.limit.map_or(Ok(()), |limit| write!(f, ", limit {limit}"))
    }
}
