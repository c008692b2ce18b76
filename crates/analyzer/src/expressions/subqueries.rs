//! Subqueries in expressions, as joins.
//!
//! | Form | Join |
//! |---|---|
//! | a whole predicate `EXISTS`, `NOT EXISTS` or `IN` | semi or anti |
//! | `EXISTS` elsewhere | mark |
//! | `IN` elsewhere, `ANY`, `ALL` | mark, or the subquery's least and greatest; its counts tell false from NULL |
//! | scalar | to its one row, or to an aggregate that fails on a second row |

use std::collections::HashSet;

use datafusion_common::ScalarValue;
use datafusion_expr::{Expr, lit, when};
use itertools::Itertools;
use owlake_base::{Result, RowField, Type, bail, error};
use owlake_functions::{self as functions, Comparison, Typed};
use owlake_syntax::ast::{Expr as Sql, Query};

use super::{Enclosing, Expressions, Steps, row_fields};
use crate::analyzer::Analyzer;
use crate::plan::{Definition, JoinKind, Operator, Plan, Variable, add_references, combine};
use crate::scope::Field;

pub(super) struct Subquery {
    plan: Plan,
    form: Form,
    pub result: Variable,
}

enum Form {
    /// The plan has one row, with the result among its columns.
    Scalar,
    Exists,
    Quantified(Quantified),
}

/// `value <comparison> ANY (column)`, or `ALL`. Rows are compared for equality field by field, so there may be
/// several pairs.
struct Quantified {
    pairs: Vec<(Typed, Variable)>,
    comparison: Comparison,
    for_all: bool,
}

impl Expressions<'_> {
    pub(super) fn exists(&self, query: &Query) -> Result<Typed> {
        let (mut plan, _) = self.subquery(query)?;
        while let Operator::Compute(_) | Operator::Sort(_) | Operator::Limit { offset: 0, count: None | Some(1..) } =
            plan.operator
        {
            plan = plan.split().1;
        }
        let result = self.analyzer.variables.fresh("exists", Type::Boolean);
        Ok(self.steps.subquery(Subquery { plan, form: Form::Exists, result }))
    }

    pub(super) fn scalar_subquery(&self, query: &Query) -> Result<Typed> {
        let (mut plan, fields) = self.subquery(query)?;
        let analyzer = self.analyzer;
        let mut value = as_one_value(&fields)?;
        if !plan.is_single_row() {
            let count = analyzer.variables.define("count", analyzer.plain_aggregate("count", None)?);
            let any = analyzer.variables.define("any", analyzer.plain_aggregate("arbitrary", Some(value))?);
            let failure = error!(SubqueryMultipleRows, "A scalar subquery returned more than one row");
            value = functions::fail_if(count.variable.expr().gt(lit(1_i64)), &failure, any.variable.typed());
            plan = plan.group(Vec::new(), vec![count, any]);
        }
        let value = analyzer.variables.define("subquery", value);
        let result = value.variable.clone();
        Ok(self.steps.subquery(Subquery { plan: plan.compute(vec![value]), form: Form::Scalar, result }))
    }

    pub(super) fn quantified(
        &self,
        value: &Sql,
        comparison: Comparison,
        for_all: bool,
        query: &Query,
    ) -> Result<Typed> {
        let mut value = self.analyze(value)?;
        let (mut plan, mut fields) = self.subquery(query)?;
        if let ([field], true) = (&mut fields[..], self.analyzer.is_redshift()) {
            let (own, other) = self.analyzer.comparable(value, field.variable.typed())?;
            let (steps, other) = (Steps::default(), self.analyzer.compared_part(other));
            field.variable = steps.column(self.analyzer, &self.environment, field.variable.label(), other);
            (value, plan) = (self.analyzer.compared_part(own), steps.apply(self.analyzer, plan)?);
        }
        let whole = as_one_value(&fields)?;
        let mut columns = fields.into_iter().map(|field| field.variable).collect_vec();
        functions::compare(comparison, value.clone(), whole.clone())?;
        let is_membership = comparison == if for_all { Comparison::NotEqual } else { Comparison::Equal };
        let values = match row_fields(&value)? {
            Some(fields) if is_membership && columns.len() > 1 => fields.into_iter().map(|(_, field)| field).collect(),
            _ => {
                if columns.len() > 1 {
                    let row = self.analyzer.variables.define("row", whole);
                    columns = vec![row.variable.clone()];
                    plan = plan.compute(vec![row]);
                }
                vec![value]
            }
        };
        let outer = &self.environment;
        let values = values.into_iter().map(|value| match value.expr.is_volatile() {
            true => self.steps.column(self.analyzer, outer, "value", value).typed(),
            false => value,
        });
        let pairs = values.zip(columns).collect();
        let result = self.analyzer.variables.fresh("in", Type::Boolean);
        // `x <> ALL (s)` is `NOT (x = ANY (s))`.
        let (comparison, negated) = if is_membership { (Comparison::Equal, for_all) } else { (comparison, false) };
        let form = Form::Quantified(Quantified { pairs, comparison, for_all: for_all && !is_membership });
        Ok(super::negated_if(negated, self.steps.subquery(Subquery { plan, form, result })))
    }

    fn subquery(&self, query: &Query) -> Result<(Plan, Vec<Field>)> {
        if self.enclosing == Some(Enclosing::Lambda) {
            bail!(NotSupported, "A lambda cannot contain a subquery");
        }
        let relation = self.analyzer.query(query, &self.environment)?;
        Ok((relation.plan.unsorted(), relation.fields))
    }
}

/// Several columns count as a row.
fn as_one_value(fields: &[Field]) -> Result<Typed> {
    if let [field] = fields {
        return Ok(field.variable.typed());
    }
    let row = functions::row(fields.iter().map(|field| field.variable.typed()).collect())?;
    let named = fields.iter().map(|field| RowField { name: field.name.clone(), ty: field.variable.ty.clone() });
    Ok(Typed::new(row.expr, Type::Row(named.collect())))
}

impl Subquery {
    pub fn references(&self) -> HashSet<String> {
        let mut names = self.plan.references();
        if let Form::Quantified(quantified) = &self.form {
            add_references(&mut names, quantified.pairs.iter().map(|(value, _)| &value.expr));
        }
        names
    }

    /// The join that keeps just the rows for which `predicate` holds, if there is one.
    pub fn join_for(&self, predicate: &Expr) -> Option<JoinKind> {
        match &self.form {
            Form::Exists if *predicate == self.result.expr() => Some(JoinKind::Semi),
            Form::Exists if *predicate == !self.result.expr() => Some(JoinKind::Anti),
            Form::Quantified(quantified) if quantified.is_membership() && *predicate == self.result.expr() => {
                Some(JoinKind::Semi)
            }
            _ => None,
        }
    }

    pub fn filter(self, analyzer: &Analyzer, outer: Plan, predicate: &Expr) -> Result<Plan> {
        match (self.join_for(predicate), &self.form) {
            (Some(kind), Form::Quantified(quantified)) => {
                analyzer.join_dependent(outer, kind, self.plan, Some(quantified.test()?))
            }
            (Some(kind), _) => join_existing(analyzer, outer, kind, self.plan),
            (None, _) => Ok(self.attach(analyzer, outer)?.filter(predicate.clone())),
        }
    }

    /// Adds the result to the outer plan's columns.
    pub fn attach(self, analyzer: &Analyzer, outer: Plan) -> Result<Plan> {
        match self.form {
            Form::Scalar => analyzer.join_dependent(outer, JoinKind::Inner, self.plan, None),
            Form::Exists => join_existing(analyzer, outer, JoinKind::Mark(self.result), self.plan),
            Form::Quantified(quantified) => quantified.attach(analyzer, outer, self.plan, &self.result),
        }
    }
}

/// If the subquery is the same for every outer row, one of its rows settles EXISTS.
fn join_existing(analyzer: &Analyzer, outer: Plan, kind: JoinKind, inner: Plan) -> Result<Plan> {
    let used = inner.references();
    let is_correlated = outer.columns().iter().any(|column| used.contains(&column.name));
    let inner = if is_correlated { inner } else { inner.then(Operator::Limit { offset: 0, count: Some(1) }) };
    analyzer.join_dependent(outer, kind, inner, None)
}

impl Quantified {
    fn is_membership(&self) -> bool {
        self.comparison == Comparison::Equal && !self.for_all
    }

    /// The comparison with one row of the subquery.
    fn test(&self) -> Result<Expr> {
        let tests =
            self.pairs.iter().map(|(value, column)| functions::compare(self.comparison, value.clone(), column.typed()));
        let tests: Vec<Expr> = tests.map_ok(|test| test.expr).try_collect()?;
        Ok(combine(tests, Expr::and).unwrap_or(lit(true)))
    }

    /// Whether the test settles the result: a match does for ANY, and a mismatch for ALL.
    fn settles(&self, test: Expr) -> Expr {
        if self.for_all { !test } else { test }
    }

    fn attach(self, analyzer: &Analyzer, outer: Plan, inner: Plan, result: &Variable) -> Result<Plan> {
        let mark = |outer: Plan, condition: Expr| -> Result<(Plan, Expr)> {
            let mark = analyzer.variables.fresh("found", Type::Boolean);
            let (copy, renaming) = analyzer.variables.copy(&inner)?;
            let mut condition = condition;
            renaming.expr(&mut condition)?;
            Ok((analyzer.join_dependent(outer, JoinKind::Mark(mark.clone()), copy, Some(condition))?, mark.expr()))
        };
        let (plan, is_settled, is_unknown) = match &self.pairs[..] {
            [(value, column)] if column.ty.is_orderable() && !matches!(column.ty, Type::Array(_) | Type::Row(_)) => {
                let total = |name: &str, argument: Option<Typed>| -> Result<Definition> {
                    Ok(analyzer.variables.define(name, analyzer.plain_aggregate(name, argument)?))
                };
                let mut totals = vec![total("count", None)?, total("count", Some(column.typed()))?];
                let (rows, known) = (totals[0].variable.expr(), totals[1].variable.expr());
                let (outer, is_settled) = if self.is_membership() {
                    mark(outer, self.test()?)?
                } else {
                    totals.extend([total("min", Some(column.typed()))?, total("max", Some(column.typed()))?]);
                    let (least, greatest) = (totals[2].variable.typed(), totals[3].variable.typed());
                    let settled_by = |left: &Typed, right: &Typed| {
                        functions::compare(self.comparison, left.clone(), right.clone())
                            .map(|test| self.settles(test.expr))
                    };
                    let mut is_settled = settled_by(value, &least)?.or(settled_by(value, &greatest)?);
                    // Nothing equals two distinct values, and Trino says so even of NULL.
                    if matches!(self.comparison, Comparison::Equal | Comparison::NotEqual) {
                        is_settled = is_settled.or(settled_by(&least, &greatest)?);
                    }
                    (outer, is_settled)
                };
                let is_unknown = rows.clone().gt(lit(0_i64)).and(value.expr.clone().is_null().or(known.lt(rows)));
                let plan = analyzer.join_dependent(outer, JoinKind::Inner, inner.group(Vec::new(), totals), None)?;
                (plan, is_settled, is_unknown)
            }
            // A NULL inside a row or array can leave a comparison unknown too, so each one is tried.
            _ => {
                let (plan, is_settled) = mark(outer, self.settles(self.test()?))?;
                let (plan, is_unknown) = mark(plan, self.test()?.is_null())?;
                (plan, is_settled, is_unknown)
            }
        };
        let mut answer = when(is_settled, lit(!self.for_all));
        let answer = answer.when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(self.for_all))?;
        Ok(plan.compute(vec![result.defined_as(answer)]))
    }
}
