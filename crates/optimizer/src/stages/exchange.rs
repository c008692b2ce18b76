//! The ways in which a stage can end.

use std::sync::Arc;

use datafusion_common::{Result, internal_err};
use datafusion_distributed::{
    BroadcastExec, NetworkBoundary, NetworkBroadcastExec, NetworkCoalesceExec, NetworkShuffleExec, Stage,
};
use datafusion_physical_expr::expressions::{Column, lit};
use datafusion_physical_expr::{Partitioning, PhysicalExprRef};
use datafusion_physical_plan::projection::ProjectionExec;
use datafusion_physical_plan::repartition::RepartitionExec;
use datafusion_physical_plan::{ExecutionPlanProperties, PlanProperties};
use itertools::Itertools;

use super::envelope::Envelope;
use super::inlet::{Inlet, Origin};
use super::{Board, spread_of};
use crate::operators::{Exec, OperationExec};

impl Board {
    /// Brings every worker's streams to one machine, side by side.
    pub(crate) fn collect(self: &Arc<Self>, rows: Exec) -> Result<Exec> {
        let boundary = NetworkCoalesceExec::try_new(self.seal(&rows)?, self.senders(&rows), 1)?;
        let streams =
            Partitioning::UnknownPartitioning(rows.output_partitioning().partition_count() * self.senders(&rows));
        let properties = rows.properties().as_ref().clone().with_partitioning(streams);
        self.inlet(rows, &boundary, properties, "gathered", false)
    }

    /// Gives every worker all the rows.
    pub(crate) fn broadcast(self: &Arc<Self>, rows: Exec) -> Result<Exec> {
        let boundary =
            NetworkBroadcastExec::try_new(Arc::new(BroadcastExec::new(self.seal(&rows)?, 1)), self.senders(&rows))?;
        let streams = Partitioning::UnknownPartitioning(rows.output_partitioning().partition_count());
        let properties = unordered(rows.properties()).with_partitioning(streams);
        self.inlet(rows, &boundary, properties, "broadcast", true)
    }

    /// Brings rows with equal `keys` into the same stream of the same worker.
    pub(crate) fn shuffle(self: &Arc<Self>, rows: Exec, keys: Vec<PhysicalExprRef>) -> Result<Exec> {
        // The library sends the keys itself, and knows none of our functions.
        if !keys.iter().all(|key| key.is::<Column>()) {
            let own = columns_of(&rows);
            let added = keys.into_iter().enumerate().map(|(index, key)| (key, format!("key {index}")));
            let widened: Exec = Arc::new(ProjectionExec::try_new(own.iter().cloned().chain(added), rows)?);
            let keys = columns_of(&widened).into_iter().skip(own.len()).map(|(key, _)| key).collect();
            return Ok(Arc::new(ProjectionExec::try_new(own, self.shuffle(widened, keys)?)?));
        }
        let hashed: Exec =
            Arc::new(RepartitionExec::try_new(self.seal(&rows)?, Partitioning::Hash(keys, self.threads))?);
        let boundary = NetworkShuffleExec::try_new(hashed.clone(), self.senders(&rows))?;
        self.inlet(rows, &boundary, unordered(hashed.properties()), "shuffled", true)
    }

    /// Makes the rows of one machine count as spread, for an operator whose other rows are.
    pub(crate) fn spread(self: &Arc<Self>, rows: Exec) -> Result<Exec> {
        if spread_of(&rows).is_some() { Ok(rows) } else { self.shuffle(rows, vec![lit(0)]) }
    }

    fn senders(&self, rows: &Exec) -> usize {
        spread_of(rows).map_or(1, |_| self.workers)
    }

    fn seal(self: &Arc<Self>, rows: &Exec) -> Result<Exec> {
        Envelope::for_workers(rows.clone(), self, self.senders(rows))
    }

    fn inlet(
        self: &Arc<Self>,
        source: Exec,
        boundary: &dyn NetworkBoundary,
        properties: PlanProperties,
        way: &'static str,
        is_spread: bool,
    ) -> Result<Exec> {
        let Stage::Local(mut stage) = boundary.input_stage().clone() else {
            return internal_err!("A stage has started early");
        };
        (stage.query_id, stage.num) = (self.id, self.next_number_of_a_stage());
        let plural = if stage.tasks == 1 { "" } else { "s" };
        let text = format!("{way} from stage {}, on {} worker{plural}", stage.num, stage.tasks);
        let origin = Origin {
            source,
            text,
            spread: is_spread.then(|| self.clone()),
            boundary: Some(boundary.with_input_stage(Stage::Local(stage))? as Exec).into(),
        };
        Ok(OperationExec::with_properties(
            Vec::new(),
            Arc::new(Inlet::new(origin, properties.partitioning.partition_count())),
            Arc::new(properties),
        ))
    }
}

/// Each stream now has rows of several senders.
fn unordered(properties: &PlanProperties) -> PlanProperties {
    let mut equivalences = properties.eq_properties.clone();
    equivalences.clear_orderings();
    properties.clone().with_eq_properties(equivalences)
}

fn columns_of(rows: &Exec) -> Vec<(PhysicalExprRef, String)> {
    let column = |(index, name): (usize, &String)| (Arc::new(Column::new(name, index)) as _, name.clone());
    rows.schema().fields().iter().map(|field| field.name()).enumerate().map(column).collect_vec()
}
