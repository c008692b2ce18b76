//! Builds the executable plan, deciding where rows are shuffled and sorted and carrying only the columns still wanted.
//!
//! Each operator's schema names its columns by their `ColumnId`.

mod aggregate;
mod compile;
mod join;
mod pipeline;
mod scan;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion_common::{Result, ScalarValue, UnnestOptions};
use datafusion_expr::Expr;
use datafusion_physical_expr::PhysicalSortExpr;
use datafusion_physical_plan::ExecutionPlanProperties;
use datafusion_physical_plan::empty::EmptyExec;
use datafusion_physical_plan::union::UnionExec;
use datafusion_physical_plan::unnest::{ListUnnest, UnnestExec};
use itertools::Itertools;
use owlake_formats::ScanExec;

pub use aggregate::state_types;
pub use compile::{Compiler, evaluate_constant, type_of};
pub use scan::open_scans;

use crate::Settings;
use crate::estimate::Estimate;
use crate::explain::{Description, Explained};
use crate::incremental::Ledger;
use crate::operators::{Exec, OperationExec, Share, Subscription};
use crate::plan::{ColumnId, ColumnSet, Definition, Output, Plan, Query, Reuse, Symbols};
use crate::stages::{self, Board, Crew};
use pipeline::Pipeline;

/// A write would otherwise hold its whole input, up to the memory limit, and gain little time by it.
const CLUSTERING_BYTES: usize = 384 << 20;
const MIN_CLUSTERING_BYTES_PER_STREAM: usize = 24 << 20;

/// The result's columns are named as in `schema`.
pub fn build(query: &Query, schema: &Schema, settings: &Settings, crew: Option<Arc<dyn Crew>>) -> Result<Exec> {
    let (symbols, board) = (&query.symbols, crew.as_ref().map(|crew| crew.board()));
    let mut builder =
        Builder { symbols, settings, board, shared: Vec::new(), subscriptions: HashMap::new(), growing: None };
    let mut descriptions = Vec::new();
    for shared in &query.shared {
        let Built { mut exec, description, .. } = builder.output(shared)?;
        // Its readers may be in any stage, so each worker keeps a part.
        if let Some(board) = board.filter(|_| !stages::is_bound_to_home(&exec)) {
            exec = board.spread(exec)?;
        }
        builder.shared.push((exec.clone(), Arc::new(Share::new(&exec))));
        descriptions.push(description);
    }
    let Built { exec, description, .. } = builder.output(&query.root)?;
    let names = schema.fields().iter().map(|field| field.name().clone());
    let named = Pipeline::from(exec).project(query.root.columns.iter().map(|it| it.expr()).zip(names))?;
    let whole = match crew {
        Some(crew) => stages::coordinate(named.gather()?.exec, crew),
        None => named.exec,
    };
    Ok(OperationExec::over(whole, Arc::new(Explained { root: description, shared: descriptions })))
}

pub fn cluster(exec: Exec, keys: &[usize], order: &[(usize, bool)], streams: usize) -> Result<Exec> {
    if keys.is_empty() {
        return Ok(exec);
    }
    let rows = Pipeline::from(exec);
    let (columns, given) = (rows.by_position(), rows.exec.output_ordering().cloned());
    let wanted = keys.iter().map(|key| (*key, true)).chain(order.iter().copied()).map(|(column, ascends)| {
        PhysicalSortExpr::new(columns[column].0.clone(), SortOptions { descending: !ascends, nulls_first: ascends })
    });
    let order = wanted.chain(given.into_iter().flatten()).collect();
    let keys = keys.iter().map(|key| columns[*key].0.clone()).collect();
    let rows = rows.group_by(keys, streams)?;
    let max_bytes = (CLUSTERING_BYTES / rows.streams()).max(MIN_CLUSTERING_BYTES_PER_STREAM);
    Ok(rows.sort_each_within(order, None, max_bytes)?.exec)
}

struct Builder<'a> {
    symbols: &'a Symbols,
    settings: &'a Settings,
    /// Present if the plan is for workers.
    board: Option<&'a Arc<Board>>,
    shared: Vec<(Exec, Arc<Share>)>,
    /// By publication, the scans built so far that wait for it.
    subscriptions: HashMap<usize, Vec<Subscription>>,
    /// The last scan of a growing table to be built. Fragments do not nest, so it is the next fragment's.
    growing: Option<(Arc<Ledger>, Arc<ScanExec>)>,
}

struct Built {
    exec: Exec,
    estimate: Estimate,
    description: Description,
}

impl Builder<'_> {
    fn output(&mut self, output: &Output) -> Result<Built> {
        self.plan(&output.plan, &output.columns.iter().copied().collect())
    }

    /// The result has those columns of `plan` that are `wanted`, and maybe others.
    #[recursive::recursive]
    fn plan(&mut self, plan: &Plan, wanted: &ColumnSet) -> Result<Built> {
        let below = plan.wanted_below(wanted);
        let inputs: Vec<Built> = plan.inputs().into_iter().map(|input| self.plan(input, &below)).try_collect()?;
        let (execs, estimates, descriptions): (Vec<_>, Vec<_>, Vec<_>) =
            inputs.into_iter().map(|it| (it.exec, it.estimate, it.description)).multiunzip();
        let input = |index: usize| Pipeline::from(execs[index].clone());
        let is_partitioned = matches!(plan, Plan::Join(join) if self.is_partitioned(join, &estimates, &execs));
        let mut pipeline = match plan {
            Plan::Scan(scan) => self.scan(scan, wanted)?,
            Plan::Values { columns, rows } => self.values(columns, rows)?,
            Plan::Reuse(reuse) => self.reuse(reuse)?,
            Plan::Filter { conditions, .. } => {
                let predicate = input(0).compiler()?.predicate(conditions.iter().cloned())?;
                input(0).filter(predicate, wanted)?
            }
            Plan::Compute { definitions, .. } => input(0).compute(wanted, definitions)?,
            Plan::Aggregate(aggregate) => self.aggregate(aggregate, input(0))?,
            Plan::Window(window) => self.window(window, input(0).compute(&below, &[])?)?,
            Plan::Join(join) => self.join(join, input(0), input(1), is_partitioned, wanted)?,
            Plan::Sort { keys, fetch, .. } => {
                let input = input(0).compute(&below, &[])?;
                let keys = input.compiler()?.sort_keys(keys)?;
                input.sort_all(keys, *fetch)?
            }
            Plan::Limit { skip, fetch, .. } => input(0).limit(*skip, *fetch)?,
            Plan::Union { columns, branches } => {
                let aligned = branches.iter().enumerate().map(|(index, branch)| {
                    Ok(input(index).compute(&ColumnSet::new(), &branch.defining(columns))?.exec)
                });
                let aligned: Vec<_> = aligned.collect::<Result<_>>()?;
                let board = stages::common_spread(&aligned);
                let together = |exec| match &board {
                    Some(board) => board.spread(exec),
                    None => Ok(Pipeline::from(exec).collect()?.exec),
                };
                UnionExec::try_new(aligned.into_iter().map(together).try_collect()?)?.into()
            }
            Plan::Unnest { lists, options, .. } => self.unnest(input(0).compute(wanted, lists)?, lists, options)?,
        };
        if let Some(board) = self.board {
            pipeline = OperationExec::over(pipeline.exec, board.add_tally()).into();
        }
        let estimate = Estimate::from_inputs(plan, estimates);
        let exec = pipeline.exec.clone();
        let description = Description::of(plan, self.symbols, &estimate, is_partitioned, exec, descriptions);
        Ok(Built { exec: pipeline.exec, estimate, description })
    }

    fn values(&self, columns: &[ColumnId], rows: &[Vec<Expr>]) -> Result<Pipeline> {
        let schema = self.symbols.schema(columns.iter().copied());
        if rows.is_empty() {
            return Ok(Pipeline { exec: Arc::new(EmptyExec::new(schema)) });
        }
        let value = |expr: &Expr| expr.as_literal().cloned().map_or_else(|| evaluate_constant(expr), Ok);
        let column = |index: usize| {
            ScalarValue::iter_to_array(rows.iter().map(|row| value(&row[index])).collect::<Result<Vec<_>>>()?)
        };
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let arrays = (0..columns.len()).map(column).try_collect()?;
        let batch = RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?;
        Ok(Pipeline { exec: MemorySourceConfig::try_new_exec(&[vec![batch]], schema, None)? })
    }

    fn reuse(&self, reuse: &Reuse) -> Result<Pipeline> {
        let (source, share) = self.shared[reuse.source].clone();
        Pipeline::from(OperationExec::over(source, share)).compute(&ColumnSet::new(), &reuse.columns)
    }

    /// The lists are the last columns of `input`, and already have the names of their elements.
    fn unnest(&self, input: Pipeline, lists: &[Definition], options: &UnnestOptions) -> Result<Pipeline> {
        let columns = input.columns();
        let schema = self.symbols.schema(columns.iter().copied());
        let positions = columns.len() - lists.len()..columns.len();
        let lists = positions.map(|index_in_input_schema| ListUnnest { index_in_input_schema, depth: 1 }).collect();
        Ok(Pipeline { exec: Arc::new(UnnestExec::new(input.exec, lists, Vec::new(), schema, options.clone())?) })
    }
}
