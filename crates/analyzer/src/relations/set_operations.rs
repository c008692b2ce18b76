//! UNION, INTERSECT and EXCEPT. The last two are semi and anti joins on all columns; with ALL, each side's
//! duplicates are numbered first, so that one row cancels or matches just one other.

use datafusion_expr::{Expr, Operator as Infix, binary_expr};
use itertools::Itertools;
use owlake_base::{Result, Type, bail};
use owlake_functions::bind_window;
use owlake_syntax::ast::{SetExpr, SetOperator, SetQuantifier};

use crate::analyzer::Analyzer;
use crate::plan::{JoinKind, Operator, Plan, combine, over};
use crate::scope::{Environment, Field, Relation};

const MAX_OPERANDS: usize = 10_000;

impl Analyzer<'_> {
    /// Works along the chain without recursion, and makes one operator of a run of unions: tools write thousands.
    pub(super) fn set_operation(&self, mut body: &SetExpr, environment: &Environment) -> Result<Relation> {
        let mut operations = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            operations.push(((*op, *set_quantifier == SetQuantifier::All), right.as_ref()));
            body = left;
        }
        if operations.len() > MAX_OPERANDS {
            bail!(QueryTextTooLarge, "A query has more than {MAX_OPERANDS} set operations in a row");
        }
        operations.reverse();
        let mut result = self.query_body(body, environment)?;
        for run in operations.chunk_by(|one, next| one.0 == next.0 && one.0.0 == SetOperator::Union) {
            let (operator, keeps_duplicates) = run[0].0;
            let others = run.iter().map(|(_, operand)| self.query_body(operand, environment));
            let operands = std::iter::once(Ok(result)).chain(others).try_collect()?;
            result = match operator {
                SetOperator::Union => self.union_all(operands, "UNION")?,
                SetOperator::Intersect => self.filter_by(operands, JoinKind::Semi, keeps_duplicates, "INTERSECT")?,
                SetOperator::Except | SetOperator::Minus => {
                    self.filter_by(operands, JoinKind::Anti, keeps_duplicates, "EXCEPT")?
                }
            };
            if !keeps_duplicates && operator == SetOperator::Union {
                result.plan = self.distinct(result.plan, &result.fields)?;
            }
            result.plan = result.plan.within_limits()?;
        }
        Ok(result)
    }

    pub(super) fn union_all(&self, operands: Vec<Relation>, name: &str) -> Result<Relation> {
        let mut operands = self.align(operands, name)?;
        if operands.len() == 1 {
            return Ok(operands.swap_remove(0));
        }
        let fields =
            operands[0].fields.iter().map(|field| Field::new(field.name.clone(), self.variables.like(&field.variable)));
        let fields = fields.collect_vec();
        let variables = |fields: &[Field]| fields.iter().map(|field| field.variable.clone()).collect_vec();
        let sources = operands.iter().map(|operand| variables(&operand.fields)).collect();
        let inputs = operands.into_iter().map(|operand| operand.plan).collect();
        Ok(Relation { plan: Plan::new(Operator::Union { columns: variables(&fields), sources }, inputs), fields })
    }

    fn filter_by(
        &self,
        operands: Vec<Relation>,
        kind: JoinKind,
        keeps_duplicates: bool,
        name: &str,
    ) -> Result<Relation> {
        let operands = self.align(operands, name)?;
        let fields = operands[0].fields.clone();
        let sides = operands.into_iter().map(|Relation { plan, fields }| {
            if let Some(field) = fields.iter().find(|field| !field.variable.ty.is_comparable()) {
                bail!(TypeMismatch, "{name} cannot compare values of type {}", field.variable.ty);
            }
            let mut keys: Vec<Expr> =
                fields.iter().map(|field| self.comparison_key(&field.variable.typed())).try_collect()?;
            if !keeps_duplicates {
                return Ok((self.distinct(plan, &fields)?, keys));
            }
            let copy = self.variables.fresh("copy", Type::BigInt);
            let row_number = bind_window("row_number", Vec::new(), false)?;
            let row_number = over(row_number, keys.iter().unique().cloned().collect(), Vec::new());
            keys.push(copy.expr());
            Ok((plan.window(copy.defined_as(row_number.into())), keys))
        });
        let Some(((left, left_keys), (right, right_keys))) =
            sides.collect::<Result<Vec<_>>>()?.into_iter().collect_tuple()
        else {
            bail!(GenericInternalError, "{name} lacks an operand");
        };
        let same = left_keys
            .into_iter()
            .zip(right_keys)
            .map(|(left, right)| binary_expr(left, Infix::IsNotDistinctFrom, right));
        Ok(Relation { plan: left.join(kind, right, combine(same, Expr::and)), fields })
    }

    /// Coerces each column of the operands to the type that it has in all.
    fn align(&self, mut operands: Vec<Relation>, name: &str) -> Result<Vec<Relation>> {
        let width = match operands.iter().map(|operand| operand.fields.len()).all_equal_value() {
            Ok(width) => width,
            Err(_) => {
                let widths = operands.iter().map(|operand| operand.fields.len()).dedup().join(" and ");
                bail!(TypeMismatch, "The sides of {name} have different numbers of columns: {widths}")
            }
        };
        let mut coercions = vec![Vec::new(); operands.len()];
        for index in 0..width {
            let values = operands.iter().map(|operand| operand.fields[index].variable.typed()).collect();
            let (ty, values) = self.unify(values, &format!("The values in column {} of {name}", index + 1))?;
            for ((operand, value), coercions) in operands.iter_mut().zip(values).zip(&mut coercions) {
                let variable = &mut operand.fields[index].variable;
                variable.ty = ty.clone();
                if value.expr != variable.expr() {
                    *variable = self.variables.like(variable);
                    coercions.push(variable.defined_as(value.expr));
                }
            }
        }
        let aligned = operands.into_iter().zip(coercions);
        Ok(aligned
            .map(|(operand, coercions)| Relation { plan: operand.plan.unsorted().compute(coercions), ..operand })
            .collect())
    }
}
