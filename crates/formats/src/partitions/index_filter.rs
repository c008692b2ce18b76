//! Translates plain conditions on partition keys for the catalog's index. It may keep too much, never too little.

use std::ops::Bound::{Excluded, Included, Unbounded};

use datafusion_common::ScalarValue;
use datafusion_expr::expr::InList;
use datafusion_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;
use owlake_base::{Result, Type};
use owlake_catalog::{KeyFilter, PartitionFilter, PartitionValue};

use super::partition_array;
use crate::LakeTable;
use crate::row_filter::{RowFilter, batch_of};
use crate::table::Origin;

const MANY_PARTITIONS: u64 = 10_000;
const MAX_LISTED_VALUES: u64 = 100_000;

pub(super) fn index_filter(table: &LakeTable, conditions: &[&Expr]) -> PartitionFilter {
    PartitionFilter { conditions: conditions.iter().filter_map(|condition| key_filter(table, condition)).collect() }
}

/// Adds the other conditions on single keys, such as LIKE, as lists of the values that pass. That is quicker than
/// loading every partition only if there are many.
pub(super) async fn with_listed_values(
    table: &LakeTable,
    conditions: &[&Expr],
    mut filter: PartitionFilter,
) -> Result<PartitionFilter> {
    let others = conditions.iter().copied().filter(|condition| key_filter(table, condition).is_none());
    let mut by_key = others.into_group_map_by(|condition| table.columns_in([*condition]));
    by_key.retain(
        |columns, _| matches!(columns[..], [key] if !matches!(table.columns()[key].ty, Type::Real | Type::Double)),
    );
    let Some(catalog) = table.scans.catalog.as_ref().filter(|_| !by_key.is_empty()) else { return Ok(filter) };
    let partitions = catalog.partition_totals(&table.table).await?.map_or(0, |totals| totals.partitions);
    if partitions < MANY_PARTITIONS {
        return Ok(filter);
    }
    for (columns, conditions) in by_key.into_iter().sorted_by_key(|(columns, _)| columns[0]) {
        let (key, most) = (columns[0] - table.key_columns().start, (partitions / 4).min(MAX_LISTED_VALUES) as u32);
        let Some(samples) = catalog.partition_of_each_value(&table.table, key, most).await? else { continue };
        let values = samples.iter().map(|sample| table.table.partition_keys[key].partition_value(&sample.values[key]));
        let values: Vec<_> = values.try_collect()?;
        let column = partition_array(values.clone(), &table.columns()[columns[0]].ty)?;
        let rows = batch_of(&table.schema_of(columns), vec![column], values.len())?;
        // A value on which a condition fails may be in no partition that the other conditions keep.
        let Ok(kept) = RowFilter::new(conditions, rows.schema_ref())?.evaluate(&rows) else { continue };
        filter
            .conditions
            .push((key, KeyFilter::In(kept.values().set_indices().map(|index| values[index].clone()).collect())));
    }
    Ok(filter)
}

fn key_filter(table: &LakeTable, condition: &Expr) -> Option<(usize, KeyFilter)> {
    match condition {
        Expr::IsNull(key) => Some((key_position(table, key)?, KeyFilter::In(vec![PartitionValue::Null]))),
        Expr::InList(InList { expr: key, list, negated: false }) => {
            Some((key_position(table, key)?, KeyFilter::In(list.iter().map(constant).collect::<Option<_>>()?)))
        }
        // The simplifier turns short IN lists into these.
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            match (key_filter(table, left)?, key_filter(table, right)?) {
                ((key, KeyFilter::In(some)), (other_key, KeyFilter::In(more))) if key == other_key => {
                    Some((key, KeyFilter::In([some, more].concat())))
                }
                _ => None,
            }
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            comparison(table, left, *op, right).or_else(|| comparison(table, right, op.swap()?, left))
        }
        _ => None,
    }
}

fn comparison(table: &LakeTable, key: &Expr, operator: Operator, value: &Expr) -> Option<(usize, KeyFilter)> {
    let value = constant(value)?;
    let filter = match operator {
        Operator::Eq => KeyFilter::In(vec![value]),
        Operator::Lt => KeyFilter::Range(Unbounded, Excluded(value)),
        Operator::LtEq => KeyFilter::Range(Unbounded, Included(value)),
        Operator::Gt => KeyFilter::Range(Excluded(value), Unbounded),
        Operator::GtEq => KeyFilter::Range(Included(value), Unbounded),
        _ => return None,
    };
    Some((key_position(table, key)?, filter))
}

fn key_position(table: &LakeTable, expr: &Expr) -> Option<usize> {
    let (column, widened_to) = match expr {
        Expr::Cast(cast) => (cast.expr.try_as_col()?, Some(cast.field.data_type())),
        _ => (expr.try_as_col()?, None),
    };
    let column = table.column_named(&column.name)?;
    let ty: &Type = &table.columns()[column].ty;
    // The index holds all integers alike, so a cast among them changes nothing.
    match table.origin(column) {
        Origin::PartitionKey(position) if widened_to.is_none_or(|to| to.is_integer() && ty.is_integer()) => {
            Some(position)
        }
        _ => None,
    }
}

/// Floating-point keys are left out, since zeros and NaNs order differently from place to place.
fn constant(expr: &Expr) -> Option<PartitionValue> {
    Some(match expr.as_literal()? {
        ScalarValue::Boolean(value) => PartitionValue::Boolean((*value)?),
        ScalarValue::Int8(value) => PartitionValue::Integer((*value)?.into()),
        ScalarValue::Int16(value) => PartitionValue::Integer((*value)?.into()),
        ScalarValue::Int32(value) => PartitionValue::Integer((*value)?.into()),
        ScalarValue::Int64(value) => PartitionValue::Integer((*value)?),
        ScalarValue::Decimal128(unscaled, ..) => PartitionValue::Decimal((*unscaled)?),
        ScalarValue::Utf8View(text) => PartitionValue::Text(text.clone()?),
        ScalarValue::Date32(days) => PartitionValue::Date((*days)?),
        ScalarValue::TimestampMicrosecond(microseconds, _) => PartitionValue::Timestamp((*microseconds)?),
        _ => return None,
    })
}
