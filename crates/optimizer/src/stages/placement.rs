//! Which plans are worth sending to workers, and where each part of one runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion_common::Result;

use super::{Board, Inlet, walk};
use crate::codec::Writer;
use crate::incremental::KeepStates;
use crate::operators::{Batches, Exec, Operation, OperationExec, Work};
use crate::plan::{Query, Scan};

/// A query that reads less is over before workers could help.
const MIN_BYTES: f64 = (128 << 20) as f64;
/// What it costs to open a file, in bytes read.
const BYTES_PER_FILE: f64 = (64 << 10) as f64;

/// What workers may be given.
#[derive(Debug, Clone)]
pub struct Reach {
    /// Small queries too, and files on disk.
    pub is_everything: bool,
    /// The coordinator's own folder, which no worker has.
    pub home: PathBuf,
}

/// Stands above a scan, and says where it runs.
pub enum Placed {
    Spread(Arc<Board>),
    /// Wherever its rows are wanted.
    Anywhere,
    Home,
}

impl Reach {
    fn covers(&self, scan: &Scan) -> bool {
        let Some(location) = scan.lake_table().map(|table| &table.table().storage.location) else { return false };
        location.starts_with("s3") || self.is_everything && !Path::new(location).starts_with(&self.home)
    }
}

pub fn is_wanted(query: &Query, reach: &Reach) -> bool {
    let plans = query.shared.iter().chain([&query.root]);
    let mut scans = plans.flat_map(|output| output.plan.scans()).filter(|scan| reach.covers(scan) && !is_glance(scan));
    if reach.is_everything { scans.next().is_some() } else { scans.map(work_of).sum::<f64>() >= MIN_BYTES }
}

/// Whether it only takes a table's first rows.
fn is_glance(scan: &Scan) -> bool {
    scan.limit.is_some() && !scan.filters.iter().any(|condition| scan.reads_data(condition))
}

fn work_of(scan: &Scan) -> f64 {
    let (Some(table), Some(estimate)) = (scan.lake_table(), &scan.estimate) else { return 0.0 };
    let saved = scan.fragment().map_or(0, |fragment| fragment.saved_files()) as f64;
    let used = (scan.projection.len() + scan.filters.len()) as f64 / table.table().storage.columns.len() as f64;
    let bytes = estimate.bytes * if table.is_columnar() { used.min(1.0) } else { 1.0 };
    (bytes + estimate.files * BYTES_PER_FILE) * (1.0 - saved / estimate.files.max(1.0)).max(0.0)
}

impl Board {
    pub(crate) fn place(self: &Arc<Self>, scan: &Scan) -> Placed {
        match self.reach.covers(scan) {
            true if is_glance(scan) => Placed::Anywhere,
            true => Placed::Spread(self.clone()),
            false => Placed::Home,
        }
    }
}

impl Placed {
    pub fn is_spread(&self) -> bool {
        matches!(self, Self::Spread(_))
    }
}

impl Operation for Placed {
    fn name(&self) -> &'static str {
        "Placed"
    }

    fn encode(&self, _: &mut Writer) -> Result<()> {
        Ok(())
    }

    fn run(self: Arc<Self>, work: Work) -> Result<Batches> {
        work.read_input()
    }
}

/// The workers that each have some of the rows, unless one machine has all. An operator's inputs agree on this.
pub fn spread_of(exec: &Exec) -> Option<Arc<Board>> {
    let mut below = std::iter::successors(Some(exec), |exec| exec.children().first().copied());
    below.find_map(|exec| match (OperationExec::operation::<Placed>(exec), OperationExec::operation::<Inlet>(exec)) {
        (Some(Placed::Spread(board)), _) => Some(board.clone()),
        (_, inlet) => inlet?.spread(),
    })
}

/// Rows go from workers to the coordinator, and never back.
pub fn is_bound_to_home(exec: &Exec) -> bool {
    walk(exec, |exec| exec.children()).any(|exec| {
        matches!(OperationExec::operation(exec), Some(Placed::Home))
            || OperationExec::operation::<KeepStates>(exec).is_some()
    })
}

/// The workers on which these inputs can meet, if any of them is there already.
pub fn common_spread(inputs: &[Exec]) -> Option<Arc<Board>> {
    inputs.iter().find_map(spread_of).filter(|_| !inputs.iter().any(is_bound_to_home))
}
