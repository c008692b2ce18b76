//! Mathematical functions whose names, types or errors differ from Athena's, and the last step of a percentile.

use arrow::array::make_comparator;
use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{SortOptions, take};
use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, when};
use owlake_base::{Result, Type, bail, error};

use super::{arithmetic, athena, cast, common_type};
use crate::datetime::Moment;
use crate::kernel::{Call, Column, Lists};
use crate::table::{Function, kernel, rewrite};
use crate::{Arithmetic, Context, Typed};

const ROUNDS: &str =
    "(bigint, integer?) -> bigint; (double, integer?) -> double; (decimal(p, s), integer?) -> decimal(p, s)";

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new(
        "rs.cot",
        "The cotangent.",
        &[kernel("(double) -> double", |call| call.map1(|angle: f64| Ok(1.0 / angle.tan())))],
    ),
    Function::new(
        "rs.greatest",
        "The largest of the values that are not NULL.",
        &[rewrite("(any...) -> unknown", |context, given, _| extreme(context, "greatest", given))],
    ),
    Function::new(
        "rs.least",
        "The smallest of the values that are not NULL.",
        &[rewrite("(any...) -> unknown", |context, given, _| extreme(context, "least", given))],
    ),
    Function::new("rs.ln", "The natural logarithm.", &[kernel("(double) -> double", |call| logarithm(call, f64::ln))])
        .also(&["rs.dlog1"]),
    Function::new(
        "rs.log",
        "The logarithm to base 10.",
        &[kernel("(double) -> double", |call| logarithm(call, f64::log10))],
    ),
    Function::new(
        "rs.mod",
        "The remainder of a division.",
        &[rewrite("(any, any) -> unknown", |context, mut given, _| {
            let divisor = given.swap_remove(1);
            arithmetic(context, Arithmetic::Modulus, given.swap_remove(0), divisor)
        })],
    ),
    Function::new(
        "rs.round",
        "Rounds to a whole number or to some decimal places, which become a decimal's scale.",
        &[rewrite(ROUNDS, |context, given, _| to_places(context, "round", given))],
    ),
    Function::new(
        "rs.sqrt",
        "The square root.",
        &[kernel("(double) -> double", |call| {
            call.map1(|value: f64| {
                if value < 0.0 {
                    bail!(InvalidFunctionArgument, "Cannot take the square root of {value}")
                } else {
                    Ok(value.sqrt())
                }
            })
        })],
    ),
    Function::new(
        "rs.trunc",
        "Cuts a number to a whole one or to some decimal places, or a timestamp to its date.",
        &[
            kernel("(double, integer) -> double", |call| {
                call.map2(|value: f64, places: i64| {
                    let scale = 10_f64.powi(places as i32);
                    // The product may fall just short of the whole number that the digits spell.
                    let nearest = (value * scale).round() / scale;
                    Ok(if nearest.abs() <= value.abs() { nearest } else { (value * scale).trunc() / scale })
                })
            }),
            rewrite("(double) -> double; (decimal(p, s), integer?) -> decimal(p, s)", |context, given, _| {
                to_places(context, "truncate", given)
            }),
            rewrite("(date) -> date; (timestamp(p)) -> date", |_, mut given, ty| cast(given.swap_remove(0), ty, false)),
        ],
    ),
    Function::new("rs.$percentile_cont", "", &[kernel("(array(T), double) -> T", interpolate)]),
    Function::new("rs.$percentile_disc", "", &[kernel("(array(T), double, boolean) -> T", pick)]),
];

fn logarithm(call: &Call, of: fn(f64) -> f64) -> Result<ArrayRef> {
    call.map1(|value: f64| {
        if value <= 0.0 {
            bail!(InvalidFunctionArgument, "Cannot take the logarithm of {value}")
        } else {
            Ok(of(value))
        }
    })
}

/// A NULL is replaced by another of the values, so that only all NULLs give NULL.
fn extreme(context: &Context, name: &str, given: Vec<Typed>) -> Result<Typed> {
    let ty = given.iter().try_fold(Type::Unknown, |common, value| {
        common_type(&common, &value.ty)
            .ok_or_else(|| error!(TypeMismatch, "The arguments of {name} have no type in common"))
    })?;
    let values: Vec<Typed> = given.into_iter().map(|value| cast(value, &ty, false)).collect::<Result<_>>()?;
    let first_known = |values: &mut dyn Iterator<Item = &Typed>| -> Result<Expr> {
        let branches = values.map(|value| (Box::new(value.expr.clone().is_not_null()), Box::new(value.expr.clone())));
        Ok(Expr::Case(datafusion_expr::Case::new(None, branches.collect(), None)))
    };
    let any = first_known(&mut values.iter())?;
    let filled = |value: &Typed| match value.as_constant() {
        Some(constant) if !constant.is_null() => Ok(value.clone()),
        _ => Ok(Typed::new(when(value.expr.clone().is_null(), any.clone()).otherwise(value.expr.clone())?, ty.clone())),
    };
    athena(context, name, values.iter().map(filled).collect::<Result<Vec<_>>>()?)
}

fn to_places(context: &Context, name: &str, given: Vec<Typed>) -> Result<Typed> {
    let places = given.get(1).map(Typed::as_constant).and_then(|places| match places {
        Some(ScalarValue::Int32(Some(places))) => Some((*places).clamp(0, 38) as u8),
        _ => None,
    });
    let result = athena(context, name, given)?;
    match (&result.ty, places) {
        (&Type::Decimal { precision, scale }, Some(places)) if places < scale => {
            crate::cast(result, &Type::Decimal { precision: (precision - scale + places).max(1), scale: places })
        }
        _ => Ok(result),
    }
}

/// For each row, the positions of its array's values that are not NULL, in order, and the fraction.
fn for_each_sorted<T>(
    call: &Call,
    mut visit: impl FnMut(usize, &[usize], f64) -> T,
) -> Result<(Lists, Vec<Option<T>>)> {
    let (lists, fractions) = (Lists::of(&call.array(0)?)?, call.column::<f64>(1)?);
    let compare = make_comparator(&lists.values, &lists.values, SortOptions::default())?;
    let mut results = Vec::with_capacity(call.rows());
    for row in 0..call.rows() {
        let mut order: Vec<usize> =
            lists.range(row).filter(|index| !call.is_null(row) && lists.values.is_valid(*index)).collect();
        if !order.is_empty() && !(0.0..=1.0).contains(&fractions.get(row)) {
            bail!(InvalidFunctionArgument, "A percentile must be from 0 to 1");
        }
        order.sort_unstable_by(|left, right| compare(*left, *right));
        results.push((!order.is_empty()).then(|| visit(row, &order, fractions.get(row))));
    }
    Ok((lists, results))
}

fn pick(call: &Call) -> Result<ArrayRef> {
    let descends = call.column::<bool>(2)?;
    let (lists, picks) = for_each_sorted(call, |row, order, fraction| {
        let rank = ((fraction * order.len() as f64 - 1e-9).ceil() as usize).clamp(1, order.len());
        order[if descends.get(row) { order.len() - rank } else { rank - 1 }] as u32
    })?;
    Ok(take(&lists.values, &UInt32Array::from(picks), None)?)
}

fn interpolate(call: &Call) -> Result<ArrayRef> {
    let (lists, places) = for_each_sorted(call, |_, order, fraction| {
        let place = fraction * (order.len() - 1) as f64;
        (order[place.floor() as usize], order[place.ceil() as usize], place.fract())
    })?;
    let step = |distance: i128, share: f64| (distance as f64 * share).round() as i128;
    match call.return_type() {
        Type::Double => {
            let values = Column::<f64>::of(&lists.values)?;
            call.map(|row| {
                Ok(places[row].map(|(low, high, share)| values.get(low) + (values.get(high) - values.get(low)) * share))
            })
        }
        Type::Decimal { .. } => {
            let values = Column::<i128>::of(&lists.values)?;
            call.map(|row| {
                Ok(places[row]
                    .map(|(low, high, share)| values.get(low) + step(values.get(high) - values.get(low), share)))
            })
        }
        ty => {
            let values = Column::<Moment>::of(&lists.values)?;
            let micros = |index| values.get(index).total_nanos() / 1000;
            call.map(|row| {
                let between =
                    places[row].map(|(low, high, share)| micros(low) + step(micros(high) - micros(low), share));
                Ok(between.map(|micros| Moment::from_ticks(micros as i64, 1_000_000).converted_to(ty)))
            })
        }
    }
}
