//! Gives expressions their types. Subqueries and window functions become columns, and the steps that compute
//! those columns are left in [`Steps`] for the clause to apply.

mod calls;
mod conditional;
mod frames;
mod lambda;
mod literals;
mod names;
mod operators;
mod place;
mod steps;
mod subqueries;
mod types;
mod windows;

use owlake_base::{Result, Type, bail};
use owlake_functions::{self as functions, Comparison, Typed};
use owlake_syntax::ast::{self, CastKind, Expr as Sql, InTarget};

pub(crate) use calls::Call;
pub(crate) use conditional::{choose, coalesce};
pub(crate) use names::{Access, implied_name, row_fields, split_access};
pub(crate) use operators::{comparison, conjuncts, without_parentheses};
pub(crate) use place::{place, place_of_name, place_of_object};
pub(crate) use steps::Steps;
pub(crate) use types::resolve as resolve_type;

use crate::analyzer::Analyzer;
use crate::relations::Grouping;
use crate::scope::Environment;

/// Where an expression stands, which decides what it may hold.
#[derive(Clone)]
pub(crate) struct Expressions<'a> {
    pub analyzer: &'a Analyzer<'a>,
    pub environment: Environment,
    pub steps: &'a Steps,
    /// For messages, such as "The WHERE clause".
    pub clause: &'static str,
    /// Present where aggregates are allowed, and where computed grouping keys are recognised.
    pub grouping: Option<&'a Grouping>,
    /// Present where window functions are allowed.
    pub windows: Option<&'a [ast::NamedWindowDefinition]>,
    enclosing: Option<Enclosing>,
    /// Of the enclosing lambdas, innermost last.
    lambda_parameters: Vec<(String, Typed)>,
    lambda_depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Enclosing {
    Aggregate,
    Window,
    Lambda,
}

impl<'a> Expressions<'a> {
    pub fn new(analyzer: &'a Analyzer<'a>, environment: Environment, steps: &'a Steps, clause: &'static str) -> Self {
        Self {
            analyzer,
            environment,
            steps,
            clause,
            grouping: None,
            windows: None,
            enclosing: None,
            lambda_parameters: Vec::new(),
            lambda_depth: 0,
        }
    }

    pub fn analyze(&self, expr: &Sql) -> Result<Typed> {
        let typed = self.analyzer.deeper(1, || self.dispatch(expr)).map_err(|error| match error.position {
            Some(_) => error,
            None => error.at(place(expr)),
        })?;
        Ok(self.as_grouped(typed))
    }

    pub fn analyze_all<'e>(&self, expressions: impl IntoIterator<Item = &'e Sql>) -> Result<Vec<Typed>> {
        expressions.into_iter().map(|expr| self.analyze(expr)).collect()
    }

    /// Analyzes an expression that must be true or false. `role` says what for.
    pub fn condition(&self, expr: &Sql, role: &str) -> Result<datafusion_expr::Expr> {
        match self.analyze(expr)? {
            Typed { expr, ty: Type::Boolean | Type::Unknown } => Ok(expr),
            value
                if self.analyzer.is_redshift()
                    && (value.ty.is_integer() || value.ty == Type::Json || value.as_constant().is_some()) =>
            {
                Ok(self.analyzer.convert(value, &Type::Boolean, false)?.expr)
            }
            Typed { ty, .. } => {
                Err(owlake_base::error!(TypeMismatch, "{role} must be a boolean, not {ty}").at(place(expr)))
            }
        }
    }

    /// An expression that the query groups by stands for its key.
    fn as_grouped(&self, typed: Typed) -> Typed {
        self.grouping.and_then(|grouping| grouping.key_for(&typed)).unwrap_or(typed)
    }

    fn dispatch(&self, expr: &Sql) -> Result<Typed> {
        if self.analyzer.is_redshift()
            && let Some(value) = self.redshift_expression(expr)?
        {
            return Ok(value);
        }
        let context = self.analyzer.context;
        match expr {
            Sql::Identifier(_) | Sql::CompoundIdentifier(_) | Sql::CompoundFieldAccess { .. } => {
                let (root, accesses) = split_access(expr)?;
                self.access(root, &accesses)
            }
            Sql::Nested(inner) => self.analyze(inner),
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(literal) => literals::typed(literal),
            Sql::Interval(interval) => literals::interval(interval),
            Sql::Array(array) => functions::array(self.analyze_all(&array.elem)?),
            Sql::Tuple(fields) if !fields.is_empty() => functions::row(self.analyze_all(fields)?),
            Sql::UnaryOp { op, expr } => self.unary(*op, expr),
            Sql::BinaryOp { left, op, right } => self.binary(expr, left, op, right),
            Sql::IsNull(value) => Ok(Typed::boolean(self.analyze(value)?.expr.is_null())),
            Sql::IsNotNull(value) => Ok(Typed::boolean(self.analyze(value)?.expr.is_not_null())),
            Sql::IsDistinctFrom(left, right) => self.compare(Comparison::Distinct, left, right),
            Sql::IsNotDistinctFrom(left, right) => self.compare(Comparison::NotDistinct, left, right),
            Sql::Between { expr, negated, low, high } => Ok(negated_if(*negated, self.between(expr, low, high)?)),
            Sql::In { expr, target: InTarget::List(list), negated, .. } => {
                Ok(negated_if(*negated, self.analyzer.in_list(self.analyze(expr)?, self.analyze_all(list)?)?))
            }
            Sql::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                Ok(negated_if(*negated, self.quantified(expr, Comparison::Equal, false, query)?))
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                let escape = escape_char.as_deref().map(|escape| self.analyze(escape)).transpose()?;
                Ok(negated_if(*negated, functions::like(self.analyze(expr)?, self.analyze(pattern)?, escape)?))
            }
            Sql::AnyOp { left, compare_op, right, .. } | Sql::AllOp { left, compare_op, right } => {
                let (Some(comparison), Sql::Subquery(query)) = (operators::comparison(compare_op), right.as_ref())
                else {
                    bail!(SyntaxError, "ANY, SOME and ALL go between a comparison and a subquery");
                };
                self.quantified(left, comparison, matches!(expr, Sql::AllOp { .. }), query)
            }
            Sql::Exists { subquery, negated } => Ok(negated_if(*negated, self.exists(subquery)?)),
            Sql::Subquery(query) => self.scalar_subquery(query),
            Sql::Cast { kind, expr, data_type, .. } => functions::written_cast(
                context,
                self.analyze(expr)?,
                &types::resolve(data_type)?,
                *kind != CastKind::Cast,
            ),
            Sql::Extract { field, expr, .. } => {
                functions::extract(context, &field.to_string().to_lowercase(), self.analyze(expr)?)
            }
            Sql::AtTimeZone { timestamp, time_zone } => {
                functions::at_time_zone(context, self.analyze(timestamp)?, self.analyze(time_zone)?)
            }
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            Sql::Function(function) => self.function(function),
            Sql::Lambda(_) => bail!(TypeMismatch, "A lambda can only be an argument of a function"),
            Sql::Rollup(_) | Sql::Cube(_) | Sql::GroupingSets(_) => {
                bail!(SyntaxError, "ROLLUP, CUBE and GROUPING SETS belong directly in GROUP BY")
            }
            _ if self.analyzer.is_redshift() => bail!(NotSupported, "This expression is not supported: {expr}"),
            _ => bail!(SyntaxError, "Athena has no such expression: {expr}"),
        }
    }
}

pub(crate) fn negated_if(negated: bool, condition: Typed) -> Typed {
    if negated { Typed::boolean(!condition.expr) } else { condition }
}
