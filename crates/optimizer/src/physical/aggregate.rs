//! Builds aggregates: in one step where each group's rows are already together, else partial, shuffled and final.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion_common::{Result, ScalarValue, internal_err};
use datafusion_expr::expr::NullTreatment;
use datafusion_expr::{Expr, when};
use datafusion_physical_expr::aggregate::AggregateExprBuilder;
use datafusion_physical_expr::expressions::lit;
use datafusion_physical_expr::{PhysicalExprRef, PhysicalSortExpr};
use datafusion_physical_plan::ExecutionPlan;
use datafusion_physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use itertools::Itertools;

use super::Builder;
use super::compile::Compiler;
use super::pipeline::Pipeline;
use crate::Rule;
use crate::incremental::{KeepStates, Merge};
use crate::operators::{ExpandSets, Function, Group};
use crate::plan::expression::{cannot_fail, columns_of, is_volatile};
use crate::plan::{Aggregate, ColumnSet, Definition, GroupingSets, Stage, Symbols, defined};

/// The calls of one aggregate, which each of its steps repeats.
#[derive(Clone)]
struct Calls {
    functions: Vec<Function>,
    input_schema: SchemaRef,
}

impl Builder<'_> {
    pub(super) fn aggregate(&self, aggregate: &Aggregate, input: Pipeline) -> Result<Pipeline> {
        if let Stage::Finish(states) = &aggregate.stage {
            let keys = aggregate.keys.iter().map(|key| (key.expr.clone(), key.column.to_string()));
            let states = input.project(keys.chain(states.iter().map(|state| (state.expr(), state.to_string()))))?;
            let calls = Calls::for_merging(&aggregate.calls, self.symbols)?;
            let key_count = aggregate.keys.len();
            let is_reduced = key_count > 0 && (aggregate.sets.is_some() || states.streams() > 1);
            let states =
                if is_reduced { calls.merge(AggregateMode::PartialReduce, key_count, states)? } else { states };
            return self.finish_from_finest(aggregate, &calls, states);
        }
        let compiler = input.compiler()?;
        let calls = Calls::compile(&aggregate.calls, input.exec.schema())?;
        let keys = aggregate.keys.iter().map(|key| Ok((compiler.expr(&key.expr)?, key.column.to_string())));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        if let Some(fragment) = &aggregate.fragment {
            let cell = (compiler.expr(&fragment.cell.expr())?, fragment.cell.to_string());
            let states = self.saved_and_new_states(&calls, [vec![cell], keys].concat(), input)?;
            return match &aggregate.stage {
                Stage::Partial(columns) => states.rename(defined(&aggregate.keys).chain(columns.iter().copied())),
                _ => self.finish_from_finest(aggregate, &calls, states),
            };
        }
        match (&aggregate.stage, &aggregate.sets) {
            (Stage::Partial(states), _) => {
                let columns = defined(&aggregate.keys).chain(states.iter().copied());
                calls.step(AggregateMode::Partial, plain(keys), input)?.rename(columns)
            }
            (_, None) if input.is_grouped_by(&keys.iter().map(|(key, _)| key.clone()).collect_vec()) => {
                let mode = if input.streams() == 1 { AggregateMode::Single } else { AggregateMode::SinglePartitioned };
                calls.step(mode, plain(keys), input)
            }
            (_, Some(sets)) if !self.settings.allows(Rule::RollupFromFinest) => {
                let states = calls.step(AggregateMode::Partial, self.with_sets(aggregate, sets, keys)?, input)?;
                self.finish(aggregate, &calls, states)
            }
            _ => self.finish_from_finest(aggregate, &calls, calls.step(AggregateMode::Partial, plain(keys), input)?),
        }
    }

    /// The first of `keys` is the cell, which the result no longer has.
    fn saved_and_new_states(
        &self,
        calls: &Calls,
        keys: Vec<(PhysicalExprRef, String)>,
        input: Pipeline,
    ) -> Result<Pipeline> {
        let Some((ledger, scan)) = self.growing.clone() else { return internal_err!("A fragment has no table") };
        let key_count = keys.len();
        let new = calls.step(AggregateMode::Partial, plain(keys), input)?.gather()?;
        let fields = new.exec.schema().fields().iter().map(|it| Field::clone(it).with_nullable(true)).collect_vec();
        let states = Arc::new(Schema::new(fields));
        let (calls, schema) = (calls.clone(), states.clone());
        let merge: Merge = Arc::new(move |rows| {
            let rows = Pipeline { exec: MemorySourceConfig::try_new_exec(&[rows], schema.clone(), None)? };
            Ok(calls.merge(AggregateMode::PartialReduce, key_count, rows)?.exec)
        });
        Ok(new.then(KeepStates::new(ledger, scan, states, merge)))
    }

    /// `states` are grouped by all the keys.
    fn finish_from_finest(&self, aggregate: &Aggregate, calls: &Calls, mut states: Pipeline) -> Result<Pipeline> {
        if let Some(sets) = &aggregate.sets {
            let set_column = self.symbols.field(sets.id);
            let expand = ExpandSets::new(&states.exec.schema(), &sets.omitted, set_column, calls.functions.clone())?;
            states = states.then(expand);
        }
        self.finish(aggregate, calls, states)
    }

    fn finish(&self, aggregate: &Aggregate, calls: &Calls, states: Pipeline) -> Result<Pipeline> {
        let keys = defined(&aggregate.keys).chain(aggregate.sets.iter().map(|sets| sets.id)).collect_vec();
        let finished = if keys.is_empty() || self.settings.threads == 1 && states.spread().is_none() {
            calls.merge(AggregateMode::Final, keys.len(), states.gather()?)?
        } else {
            let hashed = states.by_position().into_iter().take(keys.len()).map(|(key, _)| key).collect();
            calls.merge(AggregateMode::FinalPartitioned, keys.len(), states.shuffle(hashed, self.settings.threads)?)?
        };
        finished.rename(keys.into_iter().chain(defined(&aggregate.calls)))
    }

    fn with_sets(
        &self,
        aggregate: &Aggregate,
        sets: &GroupingSets,
        keys: Vec<(PhysicalExprRef, String)>,
    ) -> Result<PhysicalGroupBy> {
        let null = |key| Ok((lit(ScalarValue::try_new_null(self.symbols.data_type(key))?), format!("{key}")));
        let nulls = defined(&aggregate.keys).map(null).collect::<Result<_>>()?;
        Ok(PhysicalGroupBy::new(keys, nulls, sets.omitted.clone(), true))
    }
}

/// The columns that hold the calls' partial states.
pub fn state_types(calls: &[Definition], symbols: &Symbols) -> Result<Vec<DataType>> {
    let functions = Calls::for_merging(calls, symbols)?.functions;
    let fields = functions.iter().map(|function| function.expr.state_fields()).flatten_ok();
    fields.map_ok(|field| field.data_type().clone()).collect()
}

/// DataFusion computes a grouped call's arguments before it applies FILTER, so one that can fail needs a guard.
fn guarded(argument: &Expr, filter: Option<&Expr>) -> Result<Expr> {
    match filter {
        Some(filter) if !cannot_fail(argument) && !is_volatile(filter) => when(filter.clone(), argument.clone()).end(),
        _ => Ok(argument.clone()),
    }
}

fn plain(keys: Vec<(PhysicalExprRef, String)>) -> PhysicalGroupBy {
    if keys.is_empty() { PhysicalGroupBy::default() } else { PhysicalGroupBy::new_single(keys) }
}

impl Calls {
    /// Merging reads no arguments, but needs to know their types.
    fn for_merging(calls: &[Definition], symbols: &Symbols) -> Result<Self> {
        let arguments: ColumnSet = calls.iter().flat_map(|call| columns_of(&call.expr)).collect();
        Self::compile(calls, symbols.schema(arguments))
    }

    fn compile(calls: &[Definition], input_schema: SchemaRef) -> Result<Self> {
        let compiler = Compiler::new(input_schema.clone())?;
        let mut compiled = Self { functions: Vec::new(), input_schema };
        for Definition { column, expr } in calls {
            let Expr::AggregateFunction(call) = expr else { return internal_err!("{expr} is not an aggregate call") };
            let order = call.params.order_by.iter().map(|key| {
                let options = SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
                Ok(PhysicalSortExpr::new(compiler.expr(&guarded(&key.expr, call.params.filter.as_deref())?)?, options))
            });
            let filter = call.params.filter.as_deref();
            let arguments: Vec<_> = call.params.args.iter().map(|argument| guarded(argument, filter)).try_collect()?;
            let function = AggregateExprBuilder::new(call.func.clone(), compiler.exprs(&arguments)?)
                .alias(column.to_string())
                .order_by(order.collect::<Result<_>>()?)
                .with_distinct(call.params.distinct)
                .with_ignore_nulls(call.params.null_treatment == Some(NullTreatment::IgnoreNulls));
            let filter = filter.map(|filter| compiler.expr(filter)).transpose()?;
            compiled.functions.push(Function::new(function, filter, compiled.input_schema.clone())?);
        }
        Ok(compiled)
    }

    /// A step that reads rows, which it sorts first if a call insists.
    fn step(&self, mode: AggregateMode, keys: PhysicalGroupBy, input: Pipeline) -> Result<Pipeline> {
        let exec = self.exec(mode, keys.clone(), &input)?;
        let Some(Some(order)) = exec.required_input_ordering().pop() else {
            return Ok(Group::instead_of(exec, &self.functions)?.into());
        };
        let sorted = input.sort_each(order.into_single().into_iter().map(Into::into).collect(), None)?;
        Ok(Group::instead_of(self.exec(mode, keys, &sorted)?, &self.functions)?.into())
    }

    /// A step that reads states, whose first `key_count` columns are the keys.
    fn merge(&self, mode: AggregateMode, key_count: usize, states: Pipeline) -> Result<Pipeline> {
        let keys = states.by_position().into_iter().take(key_count).collect();
        Ok(Group::instead_of(self.exec(mode, plain(keys), &states)?, &self.functions)?.into())
    }

    fn exec(&self, mode: AggregateMode, keys: PhysicalGroupBy, input: &Pipeline) -> Result<AggregateExec> {
        let (functions, filters) = self.functions.iter().map(|it| (it.expr.clone(), it.filter.clone())).unzip();
        AggregateExec::try_new(mode, keys, functions, filters, input.exec.clone(), self.input_schema.clone())
    }
}
