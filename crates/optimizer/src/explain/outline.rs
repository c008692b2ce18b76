//! The plan as data, for whoever draws it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion_physical_plan::ExecutionPlan;
use serde::Serialize;

use super::{Description, Explained, exchanges, scan_of, steps};
use crate::operators::OperationExec;
use crate::stages::Tally;

#[derive(Debug, Clone, Serialize)]
pub struct Outline {
    pub title: String,
    pub details: Vec<String>,
    pub estimated_rows: Option<f64>,
    /// This and the next two are `None` if it has not run.
    pub rows: Option<usize>,
    pub milliseconds: Option<f64>,
    /// Only a scan has them.
    pub bytes_scanned: Option<u64>,
    pub inputs: Vec<Outline>,
}

/// The plan's own tree, and then that of each subplan that it shares.
pub fn outline(plan: &Arc<dyn ExecutionPlan>, has_run: bool) -> Vec<Outline> {
    let Some(Explained { root, shared }) = OperationExec::operation(plan) else { return Vec::new() };
    let shared = shared.iter().enumerate().map(|(index, operator)| {
        let tree = of(operator, has_run);
        Outline { title: format!("Shared {}: {}", index + 1, tree.title), ..tree }
    });
    [of(root, has_run)].into_iter().chain(shared).collect()
}

#[recursive::recursive]
fn of(operator: &Description, has_run: bool) -> Outline {
    let nanoseconds: usize = steps(operator).filter_map(|step| step.metrics()?.elapsed_compute()).sum();
    let counted = OperationExec::operation::<Tally>(&operator.exec).map(|tally| tally.rows.load(Relaxed) as usize);
    Outline {
        title: operator.title.clone(),
        details: operator
            .details
            .iter()
            .chain(&operator.partial_aggregate)
            .cloned()
            .chain(exchanges(operator))
            .collect(),
        estimated_rows: operator.rows,
        rows: counted.or_else(|| steps(operator).find_map(|step| step.metrics()?.output_rows())).filter(|_| has_run),
        milliseconds: (has_run && counted.is_none()).then_some(nanoseconds as f64 / 1e6),
        bytes_scanned: scan_of(operator).map(|scan| scan.figures().bytes_scanned).filter(|_| has_run),
        inputs: operator.inputs.iter().map(|input| of(input, has_run)).collect(),
    }
}
