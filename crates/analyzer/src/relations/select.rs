//! One SELECT, in the order that SQL evaluates it: FROM, WHERE, GROUP BY, HAVING, windows, the list, DISTINCT
//! and ORDER BY.

use std::collections::HashSet;

use datafusion_expr::Expr;
use datafusion_expr::expr::Sort;
use itertools::Itertools;
use owlake_base::{Result, bail, error};
use owlake_functions::Typed;
use owlake_syntax::ast::{Distinct, OrderByExpr, Select, TopQuantity};

use super::Grouping;
use super::select_list::{Item, ordinal};
use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, conjuncts, place, place_of_name};
use crate::plan::{Operator, add_references, combine};
use crate::redshift::Aliases;
use crate::scope::{Environment, Field, Relation};

impl Analyzer<'_> {
    pub(super) fn select(&self, select: &Select, order_by: &[OrderByExpr], outer: &Environment) -> Result<Relation> {
        let is_distinct = check_clauses(select)?;
        let Relation { mut plan, fields: input_fields } = self.relation_of(&select.from, outer)?;
        let mut environment = outer.with_fields(input_fields.clone());
        if self.is_redshift() {
            environment.aliases = Aliases::of(&select.projection);
        }
        if let Some(condition) = &select.selection {
            plan = self.filter(plan, condition, &environment, "The WHERE clause")?;
        }

        let grouping = Grouping::new(environment.clone());
        let (having_steps, steps) = (Steps::default(), Steps::default());
        let mut list = Expressions::new(self, environment, &steps, "The SELECT list");
        let items = Item::expand(&select.projection, &input_fields, &list)?;
        let keyed_items = grouping.analyze_keys(self, &select.group_by, &items, outer)?;
        list.grouping = Some(&grouping);

        let mut having = list.clone();
        (having.steps, having.clause) = (&having_steps, "The HAVING clause");
        let terms = select.having.iter().flat_map(conjuncts).map(|term| having.condition(term, having.clause));
        let predicates: Vec<_> = terms.try_collect()?;

        list.windows = Some(&select.named_window);
        let values = items.iter().enumerate().map(|(index, item)| match keyed_items.get(&index) {
            Some(key) => Ok(key.typed()),
            None => item.analyze(&list),
        });
        let values: Vec<Typed> = values.try_collect()?;
        let mut selected = HashSet::new();
        let fields = items.iter().zip(&values).map(|(item, value)| {
            let label = item.name.as_deref().unwrap_or("expr");
            let mut variable = steps.column(self, outer, label, value.clone());
            // A column that is selected twice is two columns: a ROLLUP above may drop one and keep the other.
            if !selected.insert(variable.name.clone()) {
                variable = steps.new_column(self, label, value.clone());
            }
            Field::new(item.name.clone(), variable)
        });
        let fields = fields.collect_vec();
        let sort_keys = sort_keys(order_by, &list, &fields, &values, is_distinct)?;
        let qualifying = select.qualify.as_ref().map(|it| list.condition(it, "The QUALIFY clause")).transpose()?;

        if grouping.has_keys_or_aggregates() || select.having.is_some() {
            let mut used = &having_steps.references() | &steps.references();
            add_references(
                &mut used,
                predicates.iter().chain(&qualifying).chain(sort_keys.iter().map(|key| &key.expr)),
            );
            used.extend(fields.iter().map(|field| field.variable.name.clone()));
            grouping.require_grouped(&input_fields, &used)?;
            plan = grouping.apply(self, plan)?;
        }
        plan = having_steps.apply(self, plan)?.filter(combine(predicates, Expr::and));
        plan = steps.apply(self, plan)?.filter(qualifying);
        if is_distinct {
            plan = self.distinct(plan, &fields)?;
        }
        if !sort_keys.is_empty() {
            plan = plan.then(Operator::Sort(sort_keys));
        }
        if let Some(top) = &select.top {
            let (Some(TopQuantity::Constant(count)), false) = (&top.quantity, top.percent || top.with_ties) else {
                bail!(SyntaxError, "TOP takes a number of rows");
            };
            plan = plan.then(Operator::Limit { offset: 0, count: Some(*count) });
        }
        Ok(Relation { plan, fields })
    }
}

/// Refuses what `sqlparser` reads and Athena does not, and says whether the SELECT is DISTINCT.
fn check_clauses(select: &Select) -> Result<bool> {
    if select.into.is_some() || !select.lateral_views.is_empty() || matches!(select.distinct, Some(Distinct::On(_))) {
        let position = owlake_syntax::position(select.select_token.0.span.start);
        return Err(error!(SyntaxError, "Athena has no SELECT INTO, LATERAL VIEW or DISTINCT ON").at(position));
    }
    if let Some(window) = select.named_window.iter().duplicates_by(|window| window.0.value.to_lowercase()).next() {
        return Err(error!(DuplicateWindowName, "Window '{}' is defined twice", window.0).at(place_of_name(&window.0)));
    }
    Ok(select.distinct == Some(Distinct::Distinct))
}

/// ORDER BY sees the result's columns before the input's. `values` are what `fields` were computed from.
fn sort_keys(
    order_by: &[OrderByExpr],
    list: &Expressions,
    fields: &[Field],
    values: &[Typed],
    is_distinct: bool,
) -> Result<Vec<Sort>> {
    let (mut outputs_first, mut inputs_only) = (list.clone(), list.clone());
    outputs_first.environment = list.environment.with_fields(fields.to_vec());
    let discarded = Steps::default();
    inputs_only.steps = &discarded;
    let selected = |value: &Typed| {
        let found = fields
            .iter()
            .zip(values)
            .find(|(field, own)| own.expr == value.expr || field.variable.expr() == value.expr);
        found.map(|(field, _)| field.variable.typed())
    };
    let value_of = |key: &OrderByExpr| {
        if let Some(field) = ordinal(&key.expr, fields, "ORDER BY")? {
            return Ok(field.variable.typed());
        }
        let value = outputs_first.analyze(&key.expr);
        match value.as_ref().ok().and_then(selected) {
            Some(column) => Ok(column),
            None if !is_distinct => value,
            // An alias may hide the columns of the very expression that it names.
            None => match inputs_only.analyze(&key.expr).ok().as_ref().and_then(selected) {
                Some(column) => Ok(column),
                None => value.and_then(|_| {
                    bail!(ExpressionNotInDistinct, "With SELECT DISTINCT, ORDER BY can use only what is selected")
                }),
            },
        }
    };
    order_by
        .iter()
        .map(|key| list.analyzer.sort_key(&value_of(key).map_err(|error| error.at(place(&key.expr)))?, key))
        .collect()
}
