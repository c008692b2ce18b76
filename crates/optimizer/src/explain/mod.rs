//! EXPLAIN: the plan as a tree in the user's terms, one operator a line, with what it was expected to do and did.

mod describe;
mod expression;
mod outline;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytesize::ByteSize;
use datafusion_common::Result;
use datafusion_physical_plan::ExecutionPlan;
use itertools::Itertools;
use owlake_formats::{Forecast, ScanExec, ScanFigures};

pub use describe::Description;
pub use outline::{Outline, outline};

use crate::codec::Writer;
use crate::incremental::CACHING_IS_OFF;
use crate::operators::{Batches, Exec, Operation, OperationExec, Share, Work};
use crate::stages::{self, Inlet, Tally};

/// Names the kind of storage that a table's location is in.
pub type Tier<'a> = &'a (dyn Fn(&str) -> &'static str + Sync);

/// The root of every plan. It passes the result on, and holds the text that `explain` needs.
pub struct Explained {
    pub root: Description,
    pub shared: Vec<Description>,
}

impl Operation for Explained {
    fn name(&self) -> &'static str {
        "Explained"
    }

    fn encode(&self, _: &mut Writer) -> Result<()> {
        Ok(())
    }

    fn run(self: Arc<Self>, work: Work) -> Result<Batches> {
        work.read_input()
    }
}

/// Describes a plan that `Planner::plan` returned. `actual` adds the figures of a finished run. With a `tier`,
/// each scan is marked with where its table lies, and shows the partial aggregate that runs in it.
pub async fn explain(plan: &Arc<dyn ExecutionPlan>, actual: bool, tier: Option<Tier<'_>>) -> String {
    let Some(Explained { root, shared }) = OperationExec::operation(plan) else { return String::new() };
    let mut pending = shared.iter().rev().chain([root]).collect_vec();
    let operators =
        std::iter::from_fn(|| pending.pop().inspect(|operator| pending.extend(operator.inputs.iter().rev())));
    let scans = operators.filter_map(|operator| Some((operator, scan_of(operator)?))).collect_vec();
    // A table with saved state is listed, to say how much of it would serve. A run will report what goes wrong.
    for (operator, scan) in scans.iter().filter(|(_, scan)| !actual && scan.figures().obstacle_to_reuse.is_none()) {
        if let Ok(Some(forecast)) = scan.forecast().await {
            operator.forecast.get_or_init(|| forecast);
        }
    }
    let mut tree = Tree { lines: Vec::new(), actual, tier };
    tree.lines.extend(last_exchange(plan, root).map(|text| format!("Result {text}")));
    tree.add(root, "", "");
    for (index, description) in shared.iter().enumerate() {
        tree.lines.push(format!("Shared {}", index + 1));
        tree.add(description, "└─ ", "   ");
    }
    tree.lines.extend(obstacles(scans.iter().map(|(_, scan)| scan.figures()).collect()));
    tree.lines.join("\n")
}

fn last_exchange<'a>(plan: &'a Exec, root: &Description) -> Option<&'a str> {
    let steps = std::iter::successors(Some(plan), |step| stages::inputs_of(step).first().copied());
    steps
        .take_while(|step| !Arc::ptr_eq(step, &root.exec))
        .find_map(|step| OperationExec::operation::<Inlet>(step)?.text())
}

/// A line for each reason why files are not reused. Whoever turned caching off needs no telling.
fn obstacles(scans: Vec<ScanFigures>) -> Vec<String> {
    let is_common = scans.iter().map(|scan| &scan.obstacle_to_reuse).all_equal();
    let reasons = scans.iter().filter_map(|scan| scan.obstacle_to_reuse.as_deref()).filter(|it| *it != CACHING_IS_OFF);
    let line = |reason: &str| {
        let held_back = scans.iter().filter(|scan| scan.obstacle_to_reuse.as_deref() == Some(reason));
        let tables = if is_common {
            String::new()
        } else {
            format!(" of {}", held_back.map(|it| &it.table).unique().join(", "))
        };
        format!("No file{tables} reused: {reason}")
    };
    reasons.unique().map(line).collect()
}

struct Tree<'a> {
    lines: Vec<String>,
    actual: bool,
    tier: Option<Tier<'a>>,
}

impl Tree<'_> {
    /// `lead` begins the operator's first line, and `indent` the rest.
    #[recursive::recursive]
    fn add(&mut self, operator: &Description, lead: &str, indent: &str) {
        let expected = operator.rows.map(|rows| format!("about {}", count(rough(rows), "row")));
        let actual = self.actual.then(|| actual_figures(operator));
        let figures = expected.into_iter().chain(actual).map(|figures| format!("  [{figures}]")).join("");
        let title = match self.tier.zip(scan_of(operator)) {
            Some((tier, scan)) => {
                operator.title.replacen("Scan", &format!("{} Scan", tier(&scan.figures().location)), 1)
            }
            None => operator.title.clone(),
        };
        self.lines.push(format!("{lead}{title}{figures}"));

        let rail = if operator.inputs.is_empty() { " " } else { "│" };
        let foreseen = |Forecast { reused, read }: &Forecast| format!("would reuse {reused} and read {read} files");
        let reading = if self.actual { reading(operator) } else { operator.forecast.get().map(foreseen) };
        let details = operator.details.iter().chain(self.tier.and(operator.partial_aggregate.as_ref()));
        let exchanges = exchanges(operator);
        self.lines
            .extend(details.chain(&exchanges).chain(&reading).map(|detail| format!("{indent}{rail}    {detail}")));
        for (index, input) in operator.inputs.iter().enumerate() {
            let (branch, rail) = if index + 1 == operator.inputs.len() { ("└─", " ") } else { ("├─", "│") };
            self.add(input, &format!("{indent}{branch} "), &format!("{indent}{rail}  "));
        }
    }
}

/// The executable steps that make up one described operator, from the top down.
fn steps(operator: &Description) -> impl Iterator<Item = &Exec> {
    let is_own = |step: &&Exec| !operator.inputs.iter().any(|input| Arc::ptr_eq(&input.exec, step));
    let mut pending = vec![&operator.exec];
    std::iter::from_fn(move || {
        let step = pending.pop()?;
        if OperationExec::operation::<Share>(step).is_none() {
            pending.extend(stages::inputs_of(step).into_iter().filter(is_own));
        }
        Some(step)
    })
}

/// The stages whose rows it takes in.
fn exchanges(operator: &Description) -> Vec<String> {
    steps(operator)
        .filter_map(|step| OperationExec::operation::<Inlet>(step)?.text())
        .map(|text| format!("rows {text}"))
        .collect()
}

fn actual_figures(operator: &Description) -> String {
    // Workers tell of their rows, but not of their time.
    if let Some(tally) = OperationExec::operation::<Tally>(&operator.exec) {
        return format!("actual {}", count(tally.rows.load(Relaxed).to_string(), "row"));
    }
    let rows = steps(operator).find_map(|step| step.metrics()?.output_rows());
    let nanoseconds: usize = steps(operator).filter_map(|step| step.metrics()?.elapsed_compute()).sum();
    let milliseconds = Duration::from_nanos(nanoseconds as u64).as_secs_f64() * 1000.0;
    let rows = rows.map(|rows| count(rows.to_string(), "row"));
    let spilled: usize = steps(operator).filter_map(|step| step.metrics()?.spilled_bytes()).sum();
    let spilled = (spilled > 0).then(|| format!("{} spilled", ByteSize(spilled as u64)));
    format!("actual {}", rows.into_iter().chain([format!("{milliseconds:.1} ms")]).chain(spilled).join(", "))
}

fn scan_of(operator: &Description) -> Option<&ScanExec> {
    steps(operator).find_map(|step| step.downcast_ref())
}

fn reading(operator: &Description) -> Option<String> {
    let figures = scan_of(operator)?.figures();
    let reused = (figures.files_reused > 0).then(|| format!(", {} reused", figures.files_reused));
    let partitions = figures.partitions_total.map(|total| match figures.has_uncounted_partitions {
        true => format!("{} partitions, ", figures.partitions_read),
        false => format!("{} of {total} partitions, ", figures.partitions_read),
    });
    Some(format!(
        "read {}{} of {} files{}, {} scanned, {} fetched",
        partitions.unwrap_or_default(),
        figures.files_read,
        figures.files_total,
        reused.unwrap_or_default(),
        ByteSize(figures.bytes_scanned),
        ByteSize(figures.bytes_fetched),
    ))
}

fn count(number: String, noun: &str) -> String {
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// An estimate, with no more digits than it deserves.
fn rough(number: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "K")];
    match units.into_iter().find(|(size, _)| number >= *size) {
        _ if number >= 1e12 => format!("{number:.0e}"),
        Some((size, unit)) => format!("{:.*}{unit}", usize::from(number < size * 10.0), number / size),
        None => format!("{number:.0}"),
    }
}
