//! Builds joins. DataFusion's operators always hold their left input, so the build side goes there.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion_common::{JoinSide, JoinType, NullEquality, Result};
use datafusion_expr::{Expr, Operator};
use datafusion_physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use itertools::Itertools;

use super::Builder;
use super::compile::Compiler;
use super::pipeline::Pipeline;
use crate::estimate::Estimate;
use crate::operators::{Audience, Exec, HeldJoin, JoinInput, JoinSpec, Publication, PublishKeys, tracks_build};
use crate::plan::expression::columns_of;
use crate::plan::{ColumnSet, Comparison, Join, JoinKind, Side};
use crate::stages;

/// A build side with fewer rows than this is always broadcast.
const MIN_PARTITIONED_ROWS: f64 = 200_000.0;

/// The cost of shuffling a row, where putting one in a hash table costs 1.
const SHUFFLE_COST: f64 = 0.6;
const NETWORK_SHUFFLE_COST: f64 = 2.0;
/// Every worker would hold them all.
const MAX_BROADCAST_ROWS: f64 = 20e6;

impl Builder<'_> {
    /// Whether to split both sides by key. One thread builds a broadcast table, but nothing need be shuffled for it.
    pub(super) fn is_partitioned(&self, join: &Join, sides: &[Estimate], inputs: &[Exec]) -> bool {
        let (build, has_keys) =
            (sides[usize::from(join.build == Side::Right)].rows, !split_conditions(join).0.is_empty());
        let shuffled = sides[0].rows + sides[1].rows;
        let pays = |cost: f64, streams: usize| {
            build >= MIN_PARTITIONED_ROWS && (build + shuffled * cost) / (streams as f64) < build
        };
        let Some(board) = stages::common_spread(inputs) else {
            return has_keys && pays(SHUFFLE_COST, self.settings.threads);
        };
        let is_probe_spread = stages::spread_of(&inputs[usize::from(join.build == Side::Left)]).is_some();
        let must = is_probe_spread && tracks_build(join_type(join)) || build > MAX_BROADCAST_ROWS;
        has_keys && (must || pays(NETWORK_SHUFFLE_COST, board.workers * board.threads))
    }

    pub(super) fn join(
        &mut self,
        join: &Join,
        left: Pipeline,
        right: Pipeline,
        is_partitioned: bool,
        wanted: &ColumnSet,
    ) -> Result<Pipeline> {
        let (probe, build) = if join.build == Side::Right { (left, right) } else { (right, left) };
        let needed = join.conditions.iter().flat_map(columns_of).chain(wanted.iter().copied()).collect();
        let (probe, mut build) = (probe.compute(&needed, &[])?, build.compute(&needed, &[])?);
        let (probe_compiler, build_compiler) = (probe.compiler()?, build.compiler()?);
        for publication in &join.publications {
            let subscriptions = self.subscriptions.remove(&publication.id).unwrap_or_default();
            let key = build_compiler.expr(&publication.key)?;
            let publication = Publication { operator: publication.operator, subscriptions };
            let audience = match self.board {
                Some(board) => board.add_publication(publication, build.spread().map_or(1, |_| board.workers))?,
                None => Audience::Here(publication),
            };
            let publish = PublishKeys::new(key, audience, &build.exec);
            build = build.then(publish);
        }

        let (keys, others) = split_conditions(join);
        let filter = self.join_filter(others, &build, &probe)?;
        let columns = match (join.kind.passes_right(), join.build) {
            (true, _) => [build.columns(), probe.columns()].concat(),
            (false, Side::Left) => build.columns().into_iter().chain(join.kind.mark()).collect(),
            (false, Side::Right) => probe.columns().into_iter().chain(join.kind.mark()).collect(),
        };
        let projection = columns.iter().positions(|column| wanted.contains(column)).collect();
        let build_keys: Vec<_> = keys.iter().map(|key| build_compiler.expr(key.build)).try_collect()?;
        let probe_keys: Vec<_> = keys.iter().map(|key| probe_compiler.expr(key.probe)).try_collect()?;
        let (build, probe) = match stages::common_spread(&[build.exec.clone(), probe.exec.clone()]) {
            Some(board) if is_partitioned => (
                board.shuffle(build.exec, build_keys.clone())?.into(),
                board.shuffle(probe.exec, probe_keys.clone())?.into(),
            ),
            // No worker could tell by itself which of the held rows have met no match.
            Some(board) if probe.spread().is_some() && !tracks_build(join_type(join)) => {
                (Pipeline::from(board.broadcast(build.exec)?).gather_on_each_machine(), probe)
            }
            _ if is_partitioned => {
                let threads = self.settings.threads;
                (
                    build.collect()?.shuffle(build_keys.clone(), threads)?,
                    probe.collect()?.shuffle(probe_keys.clone(), threads)?,
                )
            }
            _ => (build.gather()?, probe.collect()?),
        };
        let spec = JoinSpec {
            kind: join_type(join),
            build: JoinInput { schema: build.exec.schema(), keys: build_keys },
            probe: JoinInput { schema: probe.exec.schema(), keys: probe_keys },
            nulls: match keys.first().map(|key| key.operator) {
                Some(Operator::IsNotDistinctFrom) => NullEquality::NullEqualsNull,
                _ => NullEquality::NullEqualsNothing,
            },
            filter,
            projection,
        };
        let exec = HeldJoin::over(spec, build.exec, probe.exec, is_partitioned)?;
        match join.kind.mark() {
            Some(_) => Pipeline::from(exec).rename(columns.into_iter().filter(|column| wanted.contains(column))),
            None => Ok(exec.into()),
        }
    }

    fn join_filter(&self, conditions: Vec<&Expr>, build: &Pipeline, probe: &Pipeline) -> Result<Option<JoinFilter>> {
        if conditions.is_empty() {
            return Ok(None);
        }
        let read: ColumnSet = conditions.iter().copied().flat_map(columns_of).collect();
        let sides = [(JoinSide::Left, build), (JoinSide::Right, probe)].into_iter().flat_map(|(side, input)| {
            let columns = input.columns().into_iter().enumerate().filter(|(_, column)| read.contains(column));
            columns.map(move |(index, column)| (ColumnIndex { index, side }, self.symbols.field(column)))
        });
        let (indices, fields): (Vec<_>, Vec<_>) = sides.unzip();
        let schema = Arc::new(Schema::new(fields));
        let predicate = Compiler::new(schema.clone())?.predicate(conditions.into_iter().cloned())?;
        Ok(Some(JoinFilter::new(predicate, indices, schema)))
    }
}

/// The keys to hash, and the other conditions. All of a join's keys must treat NULL alike.
fn split_conditions(join: &Join) -> (Vec<Comparison<'_>>, Vec<&Expr>) {
    let build_columns = join.probe_and_build().1.column_set();
    let compare = |condition| Comparison::of(condition, &build_columns);
    let has_plain_key = join.conditions.iter().filter_map(compare).any(|key| key.operator == Operator::Eq);
    let operator = if has_plain_key { Operator::Eq } else { Operator::IsNotDistinctFrom };
    let key_or_other = |condition| compare(condition).filter(|key| key.operator == operator).ok_or(condition);
    join.conditions.iter().map(key_or_other).partition_result()
}

fn join_type(join: &Join) -> JoinType {
    let building_left = match join.kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
        JoinKind::Mark(_) => JoinType::LeftMark,
    };
    if join.build == Side::Left { building_left } else { building_left.swap() }
}
