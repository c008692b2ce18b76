//! Decides from minimums, maximums and null counts which blocks of a file may hold a wanted row.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Schema, SchemaRef};
use datafusion_common::{Column, ScalarValue};
use datafusion_expr::{Expr, Operator};
use datafusion_physical_expr::expressions::{BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, Literal};
use datafusion_physical_expr::utils::{Guarantee, collect_columns};
use datafusion_physical_expr::{PhysicalExpr, conjunction_opt, split_conjunction};
use datafusion_pruning::{PruningPredicate, PruningPredicateBuilder, PruningStatistics};
use itertools::Itertools;
use owlake_base::Type;

use super::convert;
use crate::row_filter::RowFilter;

/// Longer IN lists would cost more to test against each block than they tend to save.
const MAX_IN_LIST_LENGTH: usize = 64;

/// A condition by which one file's blocks may be skipped, though rows that fail it may remain.
#[derive(Debug, Clone)]
pub struct Hint {
    condition: Arc<(Expr, OnceLock<Option<Arc<PruningPredicate>>>)>,
    has_skipped: Arc<AtomicBool>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct StatisticsFilter {
    predicate: Option<Arc<PruningPredicate>>,
    hints: Vec<(Arc<PruningPredicate>, Arc<AtomicBool>)>,
    /// Positions among the request's columns of those that the filter looks at.
    pub columns: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Statistic {
    /// This and the next are in the column's SQL type, and pass over NaN.
    Min,
    Max,
    /// As `UInt64`.
    NullCount,
}

/// Gives one statistic of one of the request's columns, with a value for each block; NULL where unknown.
type StatisticsSource<'a> = &'a dyn Fn(usize, Statistic) -> Option<ArrayRef>;

impl Hint {
    /// `condition` names the table's columns.
    pub fn new(condition: Expr) -> Self {
        Self { condition: Arc::new((condition, OnceLock::new())), has_skipped: Arc::default() }
    }

    /// The same condition for another file of the same scan.
    pub fn renewed(&self) -> Self {
        Self { condition: self.condition.clone(), has_skipped: Arc::default() }
    }

    /// Whether it ruled out a block that the scan's own conditions would have read.
    pub fn has_skipped(&self) -> bool {
        self.has_skipped.load(Relaxed)
    }

    fn predicate(&self, schema: &SchemaRef) -> Option<Arc<PruningPredicate>> {
        let (condition, compiled) = &*self.condition;
        let compile = || StatisticsFilter::new(RowFilter::new([condition], schema).ok()?.conditions, schema)?.predicate;
        compiled.get_or_init(compile).clone()
    }
}

impl StatisticsFilter {
    /// `None` if statistics can say nothing about these conditions.
    pub fn new(conditions: impl IntoIterator<Item = Arc<dyn PhysicalExpr>>, schema: &SchemaRef) -> Option<Self> {
        let usable = conditions.into_iter().filter(|condition| is_safe_with_nan(condition, schema));
        let builder = PruningPredicateBuilder::new().with_file_schema(schema.clone());
        let predicate = builder.with_max_in_list_size(MAX_IN_LIST_LENGTH).try_build(conjunction_opt(usable)?).ok()?;
        let columns = columns_of(&predicate).sorted().collect();
        (!predicate.always_true()).then(|| Self { predicate: Some(Arc::new(predicate)), hints: Vec::new(), columns })
    }

    /// `None` if statistics can say nothing about these hints.
    pub fn with_hints(filter: Option<&Self>, hints: &[Hint], schema: &SchemaRef) -> Option<Self> {
        let usable = |hint: &Hint| Some((hint.predicate(schema)?, hint.has_skipped.clone()));
        let hints = hints.iter().filter_map(usable).collect_vec();
        let Self { predicate, columns, .. } = filter.cloned().unwrap_or_default();
        let columns = hints.iter().flat_map(|(hint, _)| columns_of(hint)).chain(columns).sorted().dedup().collect();
        (!hints.is_empty()).then_some(Self { predicate, hints, columns })
    }

    /// What is left of it if the statistics of some columns don't tell their values.
    pub fn without(&self, blind: &[usize], schema: &SchemaRef) -> Option<Self> {
        let is_sighted = |condition: &Arc<dyn PhysicalExpr>| {
            collect_columns(condition).iter().all(|it| !blind.contains(&it.index()))
        };
        let conditions = self.predicate.iter().flat_map(|predicate| split_conjunction(predicate.orig_expr()));
        let mut left = Self::new(conditions.filter(|it| is_sighted(it)).cloned(), schema).unwrap_or_default();
        left.hints = self.hints.iter().filter(|(hint, _)| is_sighted(hint.orig_expr())).cloned().collect();
        left.columns = self.columns.iter().copied().filter(|column| !blind.contains(column)).collect();
        (left.predicate.is_some() || !left.hints.is_empty()).then_some(left)
    }

    /// For each block, given its number of rows, whether it must be read.
    pub fn keeps(&self, rows: UInt64Array, source: StatisticsSource) -> Vec<bool> {
        let rows: ArrayRef = Arc::new(rows);
        let judge = |predicate: &PruningPredicate| {
            predicate.prune(&Blocks { schema: predicate.schema(), rows: rows.clone(), source }).ok()
        };
        let wanted = self.predicate.as_deref().and_then(judge).unwrap_or_else(|| vec![true; rows.len()]);
        let mut kept = wanted.clone();
        for (hint, has_skipped) in &self.hints {
            for (block, passes) in judge(hint).into_iter().flatten().enumerate() {
                has_skipped.fetch_or(wanted[block] && !passes, Relaxed);
                kept[block] &= passes;
            }
        }
        kept
    }

    /// Columns that must equal one of a few values, for Bloom filters to rule out.
    pub fn required_values(&self) -> impl Iterator<Item = (usize, Vec<&ScalarValue>)> {
        self.predicate.iter().flat_map(|predicate| {
            let guarantees = predicate.literal_guarantees().iter();
            guarantees.filter(|guarantee| guarantee.guarantee == Guarantee::In).filter_map(|guarantee| {
                Some((predicate.schema().index_of(&guarantee.column.name).ok()?, guarantee.literals.iter().collect()))
            })
        })
    }
}

fn columns_of(predicate: &PruningPredicate) -> impl Iterator<Item = usize> + use<> {
    collect_columns(predicate.orig_expr()).into_iter().map(|column| column.index())
}

/// Conversions keep order, so a converted bound bounds the converted values. The exceptions are handled here.
pub(crate) fn convert_bounds(bounds: &ArrayRef, ty: &Type, statistic: Statistic) -> Option<ArrayRef> {
    match ty {
        // Trimming spaces can change the order.
        Type::Char(_) => None,
        // A bound cut in the middle of a character becomes NULL.
        Type::Varchar(_) if *bounds.data_type() == DataType::BinaryView => {
            convert(&cast(bounds, &DataType::Utf8View).ok()?, ty).ok()
        }
        Type::Real | Type::Double => {
            // Writers differ on NaN and on the sign of zero.
            let zero = if statistic == Statistic::Min { -0.0 } else { 0.0 };
            let mend = |bound: f64| (!bound.is_nan()).then_some(if bound == 0.0 { zero } else { bound });
            let doubles = convert(bounds, &Type::Double).ok()?;
            cast(&doubles.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(mend), &ty.arrow()).ok()
        }
        _ => convert(bounds, ty).ok(),
    }
}

/// Statistics leave NaN out, so they may only judge conditions that NaN fails: not `x <> 1`, for one.
fn is_safe_with_nan(condition: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    if !collect_columns(condition).iter().any(|column| schema.field(column.index()).data_type().is_floating()) {
        return true;
    }
    let operands = condition.children();
    let constants_are = |test: fn(f64) -> bool| {
        operands.iter().all(|operand| match operand.downcast_ref::<Literal>().map(Literal::value) {
            Some(ScalarValue::Float32(value)) => value.map(f64::from).is_none_or(test),
            Some(ScalarValue::Float64(value)) => value.is_none_or(test),
            _ => true,
        })
    };
    match condition.downcast_ref::<BinaryExpr>().map(BinaryExpr::op) {
        Some(Operator::And | Operator::Or) => operands.iter().all(|side| is_safe_with_nan(side, schema)),
        Some(Operator::Eq | Operator::LtEq | Operator::GtEq) => constants_are(|value| !value.is_nan()),
        // Arrow orders NaN beyond infinity.
        Some(Operator::Lt | Operator::Gt) => constants_are(f64::is_finite),
        Some(_) => false,
        None => match condition.downcast_ref::<InListExpr>() {
            Some(list) => !list.negated() && constants_are(|value| !value.is_nan()),
            None => condition.is::<IsNullExpr>() || condition.is::<IsNotNullExpr>(),
        },
    }
}

struct Blocks<'a> {
    schema: &'a Schema,
    rows: ArrayRef,
    source: StatisticsSource<'a>,
}

impl Blocks<'_> {
    fn statistic(&self, column: &Column, statistic: Statistic) -> Option<ArrayRef> {
        (self.source)(self.schema.index_of(&column.name).ok()?, statistic)
    }
}

impl PruningStatistics for Blocks<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.statistic(column, Statistic::Min)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.statistic(column, Statistic::Max)
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        self.statistic(column, Statistic::NullCount)
    }

    fn num_containers(&self) -> usize {
        self.rows.len()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(self.rows.clone())
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
