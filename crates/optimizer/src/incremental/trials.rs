//! Rows after the window will be wanted when it moves on, so their states are kept too. But the query never asked for
//! them, so they must not be able to fail it: each batch of them is tried first, and left out if it would.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use datafusion_common::Result;
use datafusion_expr::Expr;

use super::route::Route;
use super::window::Window;
use crate::plan::expression::{cannot_fail, columns_of, inline};
use crate::plan::{Aggregate, Plan};

/// No cell has rows enough for a sum of numbers this small to overflow.
const MAX_TAME_INTEGER: u64 = 1 << 36;

/// Aggregates that take any value.
const TOTAL: &[&str] = &[
    "any_value",
    "arbitrary",
    "array_agg",
    "avg",
    "bitwise_and_agg",
    "bitwise_or_agg",
    "bool_and",
    "bool_or",
    "count",
    "count_if",
    "every",
    "histogram",
    "max",
    "max_by",
    "min",
    "min_by",
    "stddev",
    "stddev_pop",
    "stddev_samp",
    "var_pop",
    "var_samp",
    "variance",
    "approx_distinct",
];
/// Aggregates that take any value that is [`is_tame`].
const TOTAL_IF_TAME: &[&str] = &["sum", "approx_percentile"];

#[derive(Clone)]
pub struct Trial<E> {
    pub expr: E,
    pub must_be_tame: bool,
}

/// All that could fail between the window and the states, over the scan's columns. `None` if some of it needs more.
pub fn find(aggregate: &Aggregate, route: &Route, window: &Window) -> Result<Option<Vec<Trial<Expr>>>> {
    let plain = |expr: Expr| Trial { expr, must_be_tame: false };
    let mut trials: Vec<_> = aggregate.keys.iter().map(|key| plain(key.expr.clone())).collect();
    for call in &aggregate.calls {
        let Expr::AggregateFunction(call) = &call.expr else { return Ok(None) };
        let must_be_tame = TOTAL_IF_TAME.contains(&call.func.name());
        if !must_be_tame && !TOTAL.contains(&call.func.name()) {
            return Ok(None);
        }
        trials.extend(call.params.args.iter().map(|expr| Trial { expr: expr.clone(), must_be_tame }));
        trials.extend(call.params.order_by.iter().map(|key| plain(key.expr.clone())));
        trials.extend(call.params.filter.iter().map(|filter| plain((**filter).clone())));
    }
    for operator in route.operators(aggregate) {
        trials.retain(|trial| trial.must_be_tame || !cannot_fail(&trial.expr));
        match operator {
            Plan::Scan(scan) => {
                trials.extend(window.divide(scan).1.into_iter().filter(|it| !cannot_fail(it)).map(plain));
                let is_own = |trial: &Trial<Expr>| columns_of(&trial.expr).iter().all(|it| scan.columns.contains(it));
                return Ok(trials.iter().all(is_own).then_some(trials));
            }
            Plan::Compute { definitions, .. } => {
                for trial in &mut trials {
                    let Some(inlined) = inline(&trial.expr, definitions)? else { return Ok(None) };
                    trial.expr = inlined;
                }
            }
            _ => {}
        }
        trials.extend(operator.expressions().into_iter().map(plain));
    }
    Ok(None)
}

/// Whether the values can be neither so large that their sum overflows nor so odd that a digest refuses them.
pub fn is_tame(values: &ArrayRef) -> bool {
    match values.data_type() {
        DataType::Int64 => {
            values.as_primitive::<Int64Type>().iter().flatten().all(|it| it.unsigned_abs() < MAX_TAME_INTEGER)
        }
        DataType::Float64 => values.as_primitive::<Float64Type>().iter().flatten().all(f64::is_finite),
        DataType::Float32 => values.as_primitive::<Float32Type>().iter().flatten().all(f32::is_finite),
        _ => true,
    }
}
