//! What a scan asks of its table, for the history to keep and the advisor to read.

use datafusion_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;
use owlake_catalog::{FilterKind, ScanDetail};

use crate::LakeTable;

pub(super) fn note(table: &LakeTable, projection: &[usize], conditions: &[Expr], detail: &mut ScanDetail) {
    let used = projection.iter().copied().chain(table.columns_in(conditions)).unique();
    detail.columns_read = used.filter(|column| table.is_data(*column)).count() as u64;
    let on_one_column = |condition: &Expr| match table.columns_in([condition])[..] {
        [column] if table.is_data(column) => Some((table.columns()[column].name.clone(), kind_of(condition))),
        _ => None,
    };
    // Of a column's conditions, the one that prunes best speaks for it.
    detail.filters =
        conditions.iter().filter_map(on_one_column).sorted().dedup_by(|left, right| left.0 == right.0).collect();
}

fn kind_of(condition: &Expr) -> FilterKind {
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
    match condition {
        Expr::InList(list) if !list.negated && is_column(&list.expr) => FilterKind::Equality,
        Expr::Between(between) if !between.negated && is_column(&between.expr) => FilterKind::Range,
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::And | Operator::Or => kind_of(left).max(kind_of(right)),
            _ if !is_column(left) && !is_column(right) => FilterKind::Other,
            Operator::Eq => FilterKind::Equality,
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => FilterKind::Range,
            _ => FilterKind::Other,
        },
        _ => FilterKind::Other,
    }
}
