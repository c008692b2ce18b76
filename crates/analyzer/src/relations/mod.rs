//! Queries and their clauses, each analyzed to a [`Relation`].

mod grouping;
mod joins;
mod limit;
mod named_queries;
mod select;
mod select_list;
mod set_operations;
mod tables;
mod unnest;
mod values;

use datafusion_expr::Expr;
use owlake_base::{Result, bail};
use owlake_syntax::ast::{self, OrderByExpr, OrderByKind, Query, SetExpr};

pub(crate) use grouping::Grouping;
pub(crate) use tables::aliased;

use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, conjuncts};
use crate::plan::{Operator, Plan, combine};
use crate::scope::{Environment, Field, Relation};

impl Analyzer<'_> {
    pub fn query(&self, query: &Query, environment: &Environment) -> Result<Relation> {
        if !query.locks.is_empty() || query.for_clause.is_some() {
            bail!(SyntaxError, "A query takes no FOR clause");
        }
        let environment = match &query.with {
            Some(with) => &self.with_clause(with, environment)?,
            None => environment,
        };
        let order_by: &[OrderByExpr] = match query.order_by.as_ref().map(|order_by| &order_by.kind) {
            Some(OrderByKind::Expressions(keys)) => keys,
            Some(OrderByKind::All(_)) => bail!(SyntaxError, "Expected an expression after ORDER BY"),
            None => &[],
        };
        let Relation { plan, fields } = match query.body.as_ref() {
            SetExpr::Select(select) => self.select(select, order_by, environment)?,
            body => self.sort_result(self.query_body(body, environment)?, order_by, environment)?,
        };
        Ok(Relation { plan: self.limit(plan, query, environment)?.within_limits()?, fields })
    }

    fn query_body(&self, body: &SetExpr, environment: &Environment) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, &[], environment),
            SetExpr::Query(query) => self.query(query, environment),
            SetExpr::Values(values) => self.values(values, environment),
            SetExpr::SetOperation { .. } => self.set_operation(body, environment),
            _ => bail!(NotSupported, "Only a query can stand here"),
        }
    }

    /// The ORDER BY of anything but a SELECT, which sees only the result's columns.
    fn sort_result(&self, relation: Relation, order_by: &[OrderByExpr], environment: &Environment) -> Result<Relation> {
        if order_by.is_empty() {
            return Ok(relation);
        }
        let steps = Steps::default();
        let inside = environment.with_fields(relation.fields.clone());
        let mut expressions = Expressions::new(self, inside, &steps, "This ORDER BY");
        expressions.windows = Some(&[]);
        let keys = order_by.iter().map(|key| {
            let value = match select_list::ordinal(&key.expr, &relation.fields, "ORDER BY")? {
                Some(field) => field.variable.typed(),
                None => expressions.analyze(&key.expr)?,
            };
            self.sort_key(&value, key)
        });
        let keys = keys.collect::<Result<_>>()?;
        Ok(Relation { plan: steps.apply(self, relation.plan.unsorted())?.then(Operator::Sort(keys)), ..relation })
    }

    /// Applies a WHERE or an inner join's ON. Terms without a subquery go first, so that the others see fewer rows.
    fn filter(
        &self,
        input: Plan,
        condition: &ast::Expr,
        environment: &Environment,
        clause: &'static str,
    ) -> Result<Plan> {
        let (mut plain, mut with_subqueries) = (Vec::new(), Vec::new());
        for term in conjuncts(condition) {
            let steps = Steps::default();
            let predicate = Expressions::new(self, environment.clone(), &steps, clause).condition(term, clause)?;
            if steps.is_empty() { plain.push(predicate) } else { with_subqueries.push((steps, predicate)) }
        }
        let input = input.filter(combine(plain, Expr::and));
        with_subqueries.into_iter().try_fold(input, |plan, (steps, predicate)| steps.filter(self, plan, predicate))
    }

    /// The same relation with columns of its own.
    fn copy(&self, relation: &Relation) -> Result<Relation> {
        let (plan, renaming) = self.variables.copy(&relation.plan)?;
        let trimmed = relation.fields.iter().filter(|field| self.trimmed.borrow().contains(&field.variable.name));
        let trimmed: Vec<String> = trimmed.map(|field| renaming.renamed(&field.variable).name).collect();
        self.trimmed.borrow_mut().extend(trimmed);
        let fields =
            relation.fields.iter().map(|field| Field { variable: renaming.renamed(&field.variable), ..field.clone() });
        Ok(Relation { plan, fields: fields.collect() })
    }
}
