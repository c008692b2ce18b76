//! Keeps an aggregate's partial states for each file, so that the next run reads only the files that are new.
//!
//! ```text
//! Aggregate count(*) by page            Finish count by page
//!   Scan views where t >= X      =>       Save the new states, add the saved ones that lie in t >= X
//!                                           Partial count(*) by cell, page
//!                                             Scan the files that have no state, giving each row its cell
//! ```
//!
//! A *fragment* is the lowest aggregate over one *growing* table, with any joins between them. Its *fingerprint* names
//! its state, and leaves out the conditions that only choose files and the bounds of its time *window*. A *cell* is
//! the rows of one file in one hour or day. Each knows its least and greatest time, so any later window can tell
//! whether to take it, leave it, or read its rows again. Nothing is ever subtracted: a file that is no longer listed
//! is simply not merged.

mod cells;
mod cuts;
mod duplicates;
mod fingerprint;
mod ledger;
mod manifest;
mod operator;
mod route;
mod segment;
mod span;
mod trials;
mod unions;
mod upkeep;
mod window;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::Result;
use owlake_formats::digest;
use parking_lot::Mutex;

pub use cells::Cutter;
pub use cuts::{Cuts, Lane};
pub use duplicates::share_duplicates;
pub use ledger::Ledger;
pub use operator::KeepStates;
pub use segment::Merge;

use crate::plan::expression::columns_of;
use crate::plan::{Aggregate, ColumnId, Plan, Query, Scan, Symbols};
use fingerprint::{build_digest, shape};
use manifest::Shelf;
use route::Route;
use trials::Trial;
use window::Window;

pub const CACHING_IS_OFF: &str = "caching is off";
const NOT_AGGREGATED: &str = "the query does not aggregate them";
const READS_THE_CLOCK: &str = "the query uses the clock other than as a bound on one time";
pub const TOO_LARGE: &str = "the state would be too large to keep";

/// The most state that one fragment holds in memory, however much there is.
const MAX_STATE_BYTES: u64 = 1 << 30;

/// What becomes of the files of a scan.
#[derive(Clone)]
pub enum Saving {
    /// The scan is joined to a growing table, and is part of that table's fingerprint.
    Joined,
    Growing(Arc<Fragment>),
    Never(&'static str),
}

pub struct Fragment {
    /// The column in which the growing scan gives each row's cell.
    pub cell: ColumnId,
    pub window: Option<Window>,
    /// What rows after the window must be able to bear if their states are to be kept too. `None` if none may be.
    trials: Option<Vec<Trial<Expr>>>,
    has_joins: bool,
    /// Equal for fragments that give the same rows.
    signature: u128,
    shelf: Shelf,
}

/// The fragments of queries that run together. Those that differ only in their windows would overwrite each other's
/// state, so each gets a number, in the order of planning.
#[derive(Clone, Default)]
pub struct Siblings(Arc<Mutex<HashMap<u128, Vec<u128>>>>);

/// An aggregate that can be a fragment.
struct Candidate<'a> {
    aggregate: &'a mut Aggregate,
    route: Route,
    window: Option<Window>,
    shape: u128,
}

/// Marks the fragments. `later` is the same query as it would be at another time, if it reads the clock.
pub async fn mark(query: &mut Query, later: Option<Query>, siblings: &Siblings, memory_limit: u64) -> Result<()> {
    let shapes = prepare(query, later)?;
    for candidate in candidates(&mut query.root.plan, &query.symbols, shapes.as_ref())? {
        adopt(candidate, &mut query.symbols, siblings, memory_limit).await?;
    }
    Ok(())
}

/// Why some table of the query would be read in full on every run.
pub fn obstacle(mut query: Query, later: Option<Query>) -> Result<Option<String>> {
    let shapes = prepare(&mut query, later)?;
    candidates(&mut query.root.plan, &query.symbols, shapes.as_ref())?;
    Ok(query.root.plan.scans().find_map(|scan| match scan.saving {
        Saving::Never(reason) => Some(format!("the files of {} cannot be reused, since {reason}", scan.name)),
        _ => None,
    }))
}

pub fn rule_out(plan: &mut Plan, reason: &'static str) {
    plan.scans_mut().into_iter().for_each(|scan| scan.saving = Saving::Never(reason));
}

/// Runs once the other rules are done. A state must hold for all later queries, so a join above a fragment may choose
/// among its files, but not among their rows.
pub fn isolate(query: &mut Query) {
    let mut pending = query.plans_mut().collect_vec();
    while let Some(plan) = pending.pop() {
        if plan.fragment().is_none() {
            pending.extend(plan.inputs_mut());
            continue;
        }
        let own = plan.publications();
        for scan in plan.scans_mut() {
            let is_growing = scan.fragment().is_some();
            let chooses_files = |key: &Expr| columns_of(key).into_iter().all(|column| scan.is_partition_key(column));
            let kept =
                scan.subscriptions.iter().filter(|(id, key)| own.contains(id) || is_growing && chooses_files(key));
            scan.subscriptions = kept.cloned().collect();
            if let Some(window) = scan.fragment().and_then(|fragment| fragment.window.clone()) {
                window.project(scan);
            }
        }
    }
}

impl Siblings {
    fn number(&self, family: u128, signature: u128) -> usize {
        let mut families = self.0.lock();
        let known = families.entry(family).or_default();
        known.iter().position(|sibling| *sibling == signature).unwrap_or_else(|| {
            known.push(signature);
            known.len() - 1
        })
    }
}

impl Fragment {
    pub fn saved_files(&self) -> usize {
        self.shelf.manifest.segments.iter().map(|segment| segment.members.len()).sum()
    }

    fn has_state(&self) -> bool {
        !self.shelf.manifest.segments.is_empty()
    }
}

impl Saving {
    /// Why none of the scan's files can be reused, if that is known before they are listed.
    pub fn obstacle(&self) -> Option<&'static str> {
        match self {
            Self::Joined => None,
            Self::Growing(fragment) if fragment.has_state() => None,
            Self::Growing(fragment) if fragment.shelf.is_outdated() => Some("a joined table has changed"),
            Self::Growing(_) => Some("nothing is saved yet"),
            Self::Never(reason) => Some(reason),
        }
    }
}

impl Default for Saving {
    fn default() -> Self {
        Self::Never(NOT_AGGREGATED)
    }
}

/// Splits aggregates over unions, and gives the shapes that do not change with the clock.
fn prepare(query: &mut Query, later: Option<Query>) -> Result<Option<HashSet<u128>>> {
    unions::split(query)?;
    let Some(mut later) = later else { return Ok(None) };
    // The same table must be taken for the growing one in both.
    let sizes: HashMap<_, _> = query.root.plan.scans().map(|scan| (scan.columns.first(), &scan.estimate)).collect();
    for scan in later.root.plan.scans_mut() {
        scan.estimate = sizes.get(&scan.columns.first()).copied().cloned().flatten();
    }
    unions::split(&mut later)?;
    let mut shapes = HashSet::new();
    for operator in later.root.plan.operators() {
        if let Plan::Aggregate(aggregate) = operator
            && let Ok(route) = Route::find(aggregate)
        {
            shapes.extend(readings(aggregate, &route, &later.symbols)?.into_iter().map(|(_, shape)| shape));
        }
    }
    Ok(Some(shapes))
}

/// The windows that could be lifted out of an aggregate, the best first, each with the shape that it leaves.
fn readings(aggregate: &Aggregate, route: &Route, symbols: &Symbols) -> Result<Vec<(Option<Window>, u128)>> {
    let growing = route.scan(aggregate);
    let windows = growing.into_iter().flat_map(Window::all_in).map(Some).chain([None]);
    windows.map(|window| Ok((window.clone(), shape(aggregate, growing, window.as_ref(), symbols)?))).collect()
}

/// The highest aggregates that can be fragments. Every scan outside them is told why it is not in one.
fn candidates<'a>(
    root: &'a mut Plan,
    symbols: &Symbols,
    lasting_shapes: Option<&HashSet<u128>>,
) -> Result<Vec<Candidate<'a>>> {
    let (mut pending, mut found) = (vec![root], Vec::new());
    while let Some(plan) = pending.pop() {
        let Plan::Aggregate(aggregate) = plan else {
            pending.extend(plan.inputs_mut());
            continue;
        };
        let is_lasting = |(_, shape): &(_, u128)| lasting_shapes.is_none_or(|shapes| shapes.contains(shape));
        let reading = match Route::find(aggregate) {
            Ok(route) => {
                let lasting = readings(aggregate, &route, symbols)?.into_iter().find(is_lasting);
                lasting.map(|reading| (route, reading)).ok_or(READS_THE_CLOCK)
            }
            Err(reason) => Err(reason),
        };
        match reading {
            Ok((route, (window, shape))) => {
                aggregate.input.scans_mut().into_iter().for_each(|scan| scan.saving = Saving::Joined);
                found.push(Candidate { aggregate, route, window, shape });
            }
            Err(reason) => {
                rule_out(&mut aggregate.input, reason);
                pending.push(&mut aggregate.input);
            }
        }
    }
    Ok(found)
}

/// Finds the candidate's saved state, and makes it a fragment unless that state is known to be too large.
async fn adopt(candidate: Candidate<'_>, symbols: &mut Symbols, siblings: &Siblings, memory_limit: u64) -> Result<()> {
    let Candidate { aggregate, route, window, shape } = candidate;
    let Some(growing) = route.scan(aggregate).cloned() else { return Ok(()) };
    let (Some(table), Some(build)) = (growing.lake_table(), build_digest()) else {
        rule_out(&mut aggregate.input, "the program cannot read its own file, to tell its state from another build's");
        return Ok(());
    };
    // The scan will say what is wrong with the table or its credentials, if it is ever run.
    let Ok(definition) = table.definition_digest().await else {
        rule_out(&mut aggregate.input, "the table cannot be reached");
        return Ok(());
    };
    let mut joined = Vec::new();
    for scan in aggregate.input.scans_mut().into_iter().filter(|scan| scan.columns != growing.columns) {
        joined.push(pin(scan).await?);
    }
    let fingerprint = digest((build, shape, definition, &joined));
    let signature = digest((fingerprint, fingerprint::conditions(&growing)?));
    let family = digest((build, shape, definition));
    let key = digest((family, siblings.number(family, signature)));
    let shelf = Shelf::open(table, key, fingerprint, MAX_STATE_BYTES.min(memory_limit / 4)).await;
    if shelf.is_too_large(signature) {
        rule_out(&mut aggregate.input, TOO_LARGE);
        return Ok(());
    }
    let fragment = Arc::new(Fragment {
        cell: symbols.add("cell", DataType::UInt32),
        trials: window.as_ref().map(|window| trials::find(aggregate, &route, window)).transpose()?.flatten(),
        has_joins: aggregate.input.operators().any(|operator| matches!(operator, Plan::Join(_))),
        window,
        signature,
        shelf,
    });
    for scan in aggregate.input.scans_mut().into_iter().filter(|scan| scan.columns == growing.columns) {
        scan.saving = Saving::Growing(fragment.clone());
    }
    aggregate.fragment = Some(fragment);
    Ok(())
}

/// Holds a joined table to the files that it has now, and gives what stands for them.
async fn pin(scan: &mut Scan) -> Result<Option<u128>> {
    let Some(table) = scan.lake_table() else { return Ok(None) };
    let (pinned, files) = table.pinned(&scan.table_filters()?).await?;
    let identity = digest((pinned.definition_digest().await?, files));
    scan.table = Arc::new(pinned);
    Ok(Some(identity))
}
