//! The words for each operator.

use std::sync::OnceLock;

use itertools::Itertools;
use owlake_formats::Forecast;

use super::expression::Printer;
use crate::estimate::Estimate;
use crate::operators::Exec;
use crate::plan::{Aggregate, Join, JoinKind, Plan, Scan, Side, Stage, Symbols, Window};

pub struct Description {
    pub(super) title: String,
    pub(super) details: Vec<String>,
    /// Of a scan, the aggregate whose first step runs on its batches, in its own streams.
    pub(super) partial_aggregate: Option<String>,
    pub(super) rows: Option<f64>,
    /// The last executable step of the operator.
    pub(super) exec: Exec,
    pub(super) inputs: Vec<Description>,
    pub(super) forecast: OnceLock<Forecast>,
}

impl Description {
    pub fn of(
        plan: &Plan,
        symbols: &Symbols,
        estimate: &Estimate,
        is_partitioned: bool,
        exec: Exec,
        mut inputs: Vec<Self>,
    ) -> Self {
        let printer = Printer { symbols };
        let (title, details) = match plan {
            Plan::Scan(scan) => scan_text(scan, &printer),
            Plan::Aggregate(aggregate) => {
                if let Some(scan) = scan_below(&aggregate.input, &mut inputs) {
                    scan.partial_aggregate = Some(first_step_text(aggregate, &printer));
                }
                aggregate_text(aggregate, &printer)
            }
            Plan::Window(window) => window_text(window, &printer),
            Plan::Join(join) => {
                if let Some(built) = inputs.get_mut(usize::from(join.build == Side::Right)) {
                    built.title.insert_str(0, if is_partitioned { "partitioned: " } else { "broadcast: " });
                }
                join_text(join, &printer)
            }
            _ => (title(plan, &printer), Vec::new()),
        };
        Self {
            title,
            details,
            partial_aggregate: None,
            rows: estimate.is_informed.then_some(estimate.rows),
            exec,
            inputs,
            forecast: OnceLock::new(),
        }
    }
}

/// The scan whose streams reach the top of `plan` without an exchange.
fn scan_below<'a>(plan: &Plan, described: &'a mut [Description]) -> Option<&'a mut Description> {
    match plan {
        Plan::Scan(_) => described.first_mut(),
        Plan::Filter { input, .. } | Plan::Compute { input, .. } => {
            scan_below(input, &mut described.first_mut()?.inputs)
        }
        _ => None,
    }
}

fn first_step_text(aggregate: &Aggregate, printer: &Printer) -> String {
    let keys = aggregate.keys.iter().map(|key| printer.expr(&key.expr)).join(", ");
    let calls = aggregate.calls.iter().map(|call| printer.expr(&call.expr)).join(", ");
    match (calls.is_empty(), keys.is_empty()) {
        (true, _) => format!("partial distinct {keys}"),
        (_, true) => format!("partial aggregate {calls}"),
        _ => format!("partial aggregate {calls} by {keys}"),
    }
}

fn title(plan: &Plan, printer: &Printer) -> String {
    match plan {
        Plan::Values { rows, .. } if rows.is_empty() => "Nothing".to_owned(),
        Plan::Reuse(reuse) => format!("Read shared {}", reuse.source + 1),
        Plan::Filter { conditions, .. } => format!("Filter {}", printer.conditions(conditions)),
        Plan::Compute { definitions, .. } => format!("Compute {}", printer.definitions(definitions)),
        Plan::Sort { keys, fetch: None, .. } => format!("Sort by {}", printer.sort_keys(keys)),
        Plan::Sort { keys, fetch: Some(rows), .. } => format!("Top {rows} by {}", printer.sort_keys(keys)),
        Plan::Limit { skip, fetch, .. } => {
            let fetch = fetch.map_or("all".to_owned(), |rows| rows.to_string());
            if *skip == 0 { format!("Limit {fetch}") } else { format!("Limit {fetch} after {skip}") }
        }
        Plan::Union { .. } => "Union all".to_owned(),
        Plan::Unnest { lists, .. } => format!("Unnest {}", printer.definitions(lists)),
        _ => "Values".to_owned(),
    }
}

fn scan_text(scan: &Scan, printer: &Printer) -> (String, Vec<String>) {
    let columns = printer.columns(scan.projection.iter().map(|&index| scan.columns[index]));
    let filters = (!scan.filters.is_empty()).then(|| format!("where {}", printer.conditions(&scan.filters)));
    let waits = scan.subscriptions.iter().map(|(id, value)| format!("${id} on {}", printer.expr(value))).join(", ");
    let waits = (!waits.is_empty()).then(|| format!("dynamic filter {waits}"));
    let paths = scan.lake_table().map(|table| table.subfield_paths()).unwrap_or_default();
    let paths = (!paths.is_empty()).then(|| format!("reading only {}", paths.join(", ")));
    let limit = scan.limit.map(|rows| format!("limit {rows}"));
    let saving = scan.fragment().map(|fragment| match &fragment.window {
        Some(window) => format!("saves state for each file, by {}", printer.expr(&window.time)),
        None => "saves state for each file".to_owned(),
    });
    let details = [filters, waits, paths, limit, saving];
    (format!("Scan {} ({columns})", scan.name), details.into_iter().flatten().collect())
}

fn aggregate_text(aggregate: &Aggregate, printer: &Printer) -> (String, Vec<String>) {
    let keys = |omitted: &[bool]| {
        let kept = aggregate.keys.iter().enumerate().filter(|(index, _)| omitted.get(*index) != Some(&true));
        kept.map(|(_, key)| printer.expr(&key.expr)).join(", ")
    };
    let title = match &aggregate.sets {
        Some(sets) => format!("Aggregate by sets ({})", sets.omitted.iter().map(|set| keys(set)).join("), (")),
        None if matches!(aggregate.stage, Stage::Partial(_)) && aggregate.keys.is_empty() => {
            "Partial aggregate".to_owned()
        }
        None if matches!(aggregate.stage, Stage::Partial(_)) => format!("Partial aggregate by {}", keys(&[])),
        None if aggregate.keys.is_empty() => "Aggregate".to_owned(),
        None => format!("Aggregate by {}", keys(&[])),
    };
    (title, (!aggregate.calls.is_empty()).then(|| printer.definitions(&aggregate.calls)).into_iter().collect())
}

fn window_text(window: &Window, printer: &Printer) -> (String, Vec<String>) {
    let mut title = "Window".to_owned();
    if !window.partition.is_empty() {
        title += &format!(" by {}", printer.columns(window.partition.iter().copied()));
    }
    if !window.order.is_empty() {
        title += &format!(" in order of {}", printer.sort_keys(&window.order));
    }
    let top = window.top.map(|top| format!("top {} of each group", top.ranks));
    (title, [printer.definitions(&window.calls)].into_iter().chain(top).collect())
}

fn join_text(join: &Join, printer: &Printer) -> (String, Vec<String>) {
    let kind = match join.kind {
        JoinKind::Inner if join.conditions.is_empty() => "Cross",
        JoinKind::Inner => "Inner",
        JoinKind::Left => "Left",
        JoinKind::Full => "Full",
        JoinKind::Semi => "Semi",
        JoinKind::Anti => "Anti",
        JoinKind::Mark(_) => "Mark",
    };
    let on = if join.conditions.is_empty() {
        String::new()
    } else {
        format!(" on {}", printer.conditions(&join.conditions))
    };
    let keys = join.publications.iter().map(|it| format!("{} as ${}", printer.expr(&it.key), it.id)).join(", ");
    let publishes = if keys.is_empty() { keys } else { format!(", publishing {keys}") };
    (format!("{kind} join{on}{publishes}"), Vec::new())
}
