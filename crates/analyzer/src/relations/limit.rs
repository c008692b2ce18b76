//! OFFSET, LIMIT and FETCH.

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::lit;
use owlake_base::{Result, Type, bail, error};
use owlake_functions::bind_window;
use owlake_syntax::ast::{Expr as Sql, LimitClause, Query, Value, ValueWithSpan};

use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, place};
use crate::plan::{Operator, Plan, over};
use crate::scope::Environment;

impl Analyzer<'_> {
    pub(super) fn limit(&self, mut plan: Plan, query: &Query, environment: &Environment) -> Result<Plan> {
        let rows_or =
            |expr: &Sql, if_null| self.row_count(expr, if_null, environment).map_err(|error| error.at(place(expr)));
        let rows = |expr: &Sql| rows_or(expr, i64::MAX as u64);
        let (offset, mut count) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, .. }) => (
                offset.as_ref().map_or(Ok(0), |offset| rows_or(&offset.value, 0))?,
                limit.as_ref().map(rows).transpose()?,
            ),
            _ => (0, None),
        };
        if let Some(fetch) = &query.fetch {
            if count.is_some() || fetch.percent {
                bail!(SyntaxError, "FETCH takes a number of rows, and cannot go with LIMIT");
            }
            match fetch.quantity.as_ref().map_or(Ok(1), rows)? {
                0 => bail!(NumericValueOutOfRange, "FETCH FIRST needs a positive number of rows"),
                _ if fetch.with_ties && query.order_by.is_none() => {
                    bail!(MissingOrderBy, "WITH TIES needs an ORDER BY")
                }
                rows if fetch.with_ties => plan = self.keep_ranks(plan, offset.saturating_add(rows))?,
                rows => count = Some(rows),
            }
        }
        Ok(if offset == 0 && count.is_none() { plan } else { plan.then(Operator::Limit { offset, count }) })
    }

    fn keep_ranks(&self, sorted: Plan, last_rank: u64) -> Result<Plan> {
        let Operator::Sort(keys) = sorted.operator.clone() else {
            bail!(GenericInternalError, "WITH TIES lost its order")
        };
        let rank = self.variables.fresh("rank", Type::BigInt);
        let function = over(bind_window("rank", Vec::new(), false)?, Vec::new(), keys.clone());
        let is_kept = rank.expr().lt_eq(lit(i64::try_from(last_rank).unwrap_or(i64::MAX)));
        Ok(sorted.unsorted().window(rank.defined_as(function.into())).filter(is_kept).then(Operator::Sort(keys)))
    }

    fn row_count(&self, expr: &Sql, if_null: u64, environment: &Environment) -> Result<u64> {
        if self.is_redshift() {
            let steps = Steps::default();
            let count = Expressions::new(self, environment.clone(), &steps, "A number of rows").analyze(expr)?;
            return match self.convert(count, &Type::BigInt, false)?.as_constant() {
                Some(ScalarValue::Int64(None)) => Ok(if_null),
                Some(ScalarValue::Int64(Some(count @ 0..))) => Ok(*count as u64),
                _ => bail!(ExpressionNotConstant, "A number of rows must be a constant, and not negative"),
            };
        }
        let Sql::Value(ValueWithSpan { value: written @ (Value::Number(..) | Value::Placeholder(_)), .. }) = expr
        else {
            bail!(SyntaxError, "Expected a number of rows");
        };
        let count = Expressions::new(self, environment.clone(), &Steps::default(), "A number of rows").analyze(expr)?;
        match (count.as_constant().filter(|_| count.ty.is_integer()), written) {
            (Some(count), _) => match count.cast_to(&DataType::UInt64) {
                Ok(ScalarValue::UInt64(Some(count))) => Ok(count),
                _ => Err(error!(NumericValueOutOfRange, "A number of rows cannot be {count}")),
            },
            (None, Value::Number(..)) => bail!(SyntaxError, "Expected a whole number of rows"),
            (None, _) => bail!(TypeMismatch, "A number of rows must be an integer, not {}", count.ty),
        }
    }
}
