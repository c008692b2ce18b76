//! Translates plain conditions on partition keys for the catalog's index. It may keep too much, never too little.

use std::ops::Bound::{Excluded, Included, Unbounded};

use datafusion_common::ScalarValue;
use datafusion_expr::expr::InList;
use datafusion_expr::{BinaryExpr, Expr, Operator};
use owlake_base::Type;
use owlake_catalog::{KeyFilter, PartitionFilter, PartitionValue};

use crate::LakeTable;
use crate::table::Origin;

pub(super) fn index_filter(table: &LakeTable, conditions: &[&Expr]) -> PartitionFilter {
    PartitionFilter { conditions: conditions.iter().filter_map(|condition| key_filter(table, condition)).collect() }
}

pub(super) fn key_filter(table: &LakeTable, condition: &Expr) -> Option<(usize, KeyFilter)> {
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
