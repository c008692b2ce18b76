use owlake_base::Position;
use owlake_syntax::ast::{DataType, Expr as Sql, Ident, ObjectName, SetExpr};
use owlake_syntax::position;

/// Where an expression starts. `sqlparser`'s own spans walk the whole tree, which may be very deep.
pub(crate) fn place(mut expr: &Sql) -> Option<Position> {
    loop {
        expr = match expr {
            Sql::Identifier(name) => return place_of_name(name),
            Sql::CompoundIdentifier(names) => return place_of_name(names.first()?),
            Sql::Value(value) => return position(value.span.start),
            Sql::Function(function) => return place_of_object(&function.name),
            Sql::Case { case_token, .. } => return position(case_token.0.span.start),
            Sql::TypedString(literal) => {
                let DataType::Custom(name, _) = &literal.data_type else { return None };
                return place_of_object(name);
            }
            Sql::Subquery(query) | Sql::Exists { subquery: query, .. } => {
                let SetExpr::Select(select) = query.body.as_ref() else { return None };
                return position(select.select_token.0.span.start);
            }
            Sql::Interval(interval) => &interval.value,
            Sql::Lambda(lambda) => &lambda.body,
            Sql::Array(array) => array.elem.first()?,
            Sql::Tuple(fields) => fields.first()?,
            Sql::Rollup(sets) | Sql::Cube(sets) | Sql::GroupingSets(sets) => sets.iter().flatten().next()?,
            Sql::Nested(first)
            | Sql::IsNull(first)
            | Sql::IsNotNull(first)
            | Sql::IsTrue(first)
            | Sql::IsNotTrue(first)
            | Sql::IsFalse(first)
            | Sql::IsNotFalse(first)
            | Sql::IsDistinctFrom(first, _)
            | Sql::IsNotDistinctFrom(first, _)
            | Sql::CompoundFieldAccess { root: first, .. }
            | Sql::BinaryOp { left: first, .. }
            | Sql::AnyOp { left: first, .. }
            | Sql::AllOp { left: first, .. }
            | Sql::AtTimeZone { timestamp: first, .. }
            | Sql::UnaryOp { expr: first, .. }
            | Sql::Between { expr: first, .. }
            | Sql::In { expr: first, .. }
            | Sql::Like { expr: first, .. }
            | Sql::ILike { expr: first, .. }
            | Sql::SimilarTo { expr: first, .. }
            | Sql::Cast { expr: first, .. }
            | Sql::Extract { expr: first, .. } => first,
            _ => return None,
        }
    }
}

pub(crate) fn place_of_name(name: &Ident) -> Option<Position> {
    position(name.span.start)
}

pub(crate) fn place_of_object(name: &ObjectName) -> Option<Position> {
    place_of_name(name.0.first()?.as_ident()?)
}
