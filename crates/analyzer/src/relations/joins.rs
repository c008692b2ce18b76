//! The FROM clause: its items joined from left to right.

use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::{Result, bail, did_you_mean, error};
use owlake_functions::Comparison;
use owlake_syntax::ast::{self, Ident, JoinConstraint, JoinOperator, ObjectName, TableFactor, TableWithJoins, Value};

use super::tables::aliased;
use super::unnest::is_unnest;
use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, coalesce, conjuncts, place, place_of_name, without_parentheses};
use crate::plan::{JoinKind, Plan, combine};
use crate::redshift::navigates_left;
use crate::scope::{Environment, Field, Relation};

impl Analyzer<'_> {
    pub(super) fn relation_of(&self, from: &[TableWithJoins], environment: &Environment) -> Result<Relation> {
        let mut joined: Option<Relation> = None;
        for item in from {
            // JOIN binds tighter than a comma, but what stands before the comma is in reach of UNNEST and LATERAL.
            let lateral =
                joined.as_ref().map_or(environment.clone(), |left| environment.with_fields(left.fields.clone()));
            let mut right = self.table_factor(&item.relation, environment, &lateral)?;
            for join in &item.joins {
                right = self.join(right, join, environment, &lateral)?;
            }
            joined = Some(match joined {
                Some(left) => self.combine(left, JoinKind::Inner, right, None)?,
                None => right,
            });
        }
        Ok(joined.unwrap_or_else(|| Relation { plan: Plan::single_row(), fields: Vec::new() }))
    }

    fn join(
        &self,
        left: Relation,
        join: &ast::Join,
        environment: &Environment,
        lateral: &Environment,
    ) -> Result<Relation> {
        let (kind, constraint) = match &join.join_operator {
            JoinOperator::CrossJoin(_) => (JoinKind::Inner, None),
            JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => (JoinKind::Inner, Some(constraint)),
            JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => (JoinKind::Left, Some(constraint)),
            JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => {
                (JoinKind::Right, Some(constraint))
            }
            JoinOperator::FullOuter(constraint) => (JoinKind::Full, Some(constraint)),
            _ => bail!(SyntaxError, "Athena has no such join: {join}"),
        };
        let lateral = lateral.with_fields(left.fields.clone());
        if let (TableFactor::Table { alias, .. }, true) = (&join.relation, is_unnest(&join.relation)) {
            if !constraint.is_none_or(is_always_true) {
                bail!(NotSupported, "A join with UNNEST can have no condition but ON TRUE: move it to WHERE");
            }
            if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
                bail!(InvalidColumnReference, "UNNEST cannot be the right side of a RIGHT or FULL JOIN");
            }
            let Relation { plan, mut fields } =
                self.unnest(left.plan, &join.relation, kind == JoinKind::Left, &lateral)?;
            if let Some(alias) = alias {
                fields = aliased(fields, alias)?;
            }
            return Ok(Relation { plan, fields: [left.fields, fields].concat() });
        }
        if let (TableFactor::Table { alias, .. }, true) = (&join.relation, self.is_redshift())
            && let Some(path) = navigates_left(&join.relation, &lateral)
            && matches!(kind, JoinKind::Inner | JoinKind::Left)
            && constraint.is_none_or(is_always_true)
        {
            let Relation { plan, fields } =
                self.nested_rows(left.plan, path, alias.as_ref(), kind == JoinKind::Left, &lateral)?;
            return Ok(Relation { plan, fields: [left.fields, fields].concat() });
        }
        let right = self.table_factor(&join.relation, environment, &lateral)?;
        match constraint {
            None => self.combine(left, kind, right, None),
            Some(JoinConstraint::On(condition)) => self.join_on(left, kind, right, condition, environment),
            Some(JoinConstraint::Using(names)) => self.join_using(left, kind, right, names, environment),
            Some(JoinConstraint::Natural) if self.is_redshift() => {
                let names = left.fields.iter().filter(|field| !field.hidden).filter_map(|field| field.name.as_deref());
                let shared = names.filter(|name| right.fields.iter().any(|field| field.is_named(name)));
                let shared = shared.map(|name| ObjectName::from(vec![Ident::new(name)])).collect_vec();
                self.join_using(left, kind, right, &shared, environment)
            }
            Some(JoinConstraint::Natural) => bail!(NotSupported, "NATURAL JOIN is not supported"),
            Some(_) => bail!(SyntaxError, "Expected ON or USING after JOIN {}", join.relation),
        }
    }

    fn combine(&self, left: Relation, kind: JoinKind, right: Relation, condition: Option<Expr>) -> Result<Relation> {
        let plan = self.join_dependent(left.plan, kind, right.plan, condition)?.within_limits()?;
        let mut fields = left.fields;
        fields.extend(right.fields);
        Ok(Relation { plan, fields })
    }

    fn join_on(
        &self,
        mut left: Relation,
        kind: JoinKind,
        mut right: Relation,
        condition: &ast::Expr,
        environment: &Environment,
    ) -> Result<Relation> {
        const CLAUSE: &str = "The ON clause";
        let environment = environment.with_fields([&left.fields[..], &right.fields].concat());
        if kind == JoinKind::Inner {
            let joined = self.combine(left, kind, right, None)?;
            return Ok(Relation { plan: self.filter(joined.plan, condition, &environment, CLAUSE)?, ..joined });
        }
        let mut predicates = Vec::new();
        for term in conjuncts(condition) {
            let steps = Steps::default();
            predicates.push(Expressions::new(self, environment.clone(), &steps, CLAUSE).condition(term, CLAUSE)?);
            let used = steps.references();
            let uses = |side: &Relation| side.fields.iter().any(|field| used.contains(&field.variable.name));
            match (uses(&left), uses(&right)) {
                (true, true) => {
                    let message = "A subquery in an outer join's ON can refer to one of its sides only";
                    return Err(error!(NotSupported, "{message}").at(place(term)));
                }
                (true, false) => left.plan = steps.apply(self, left.plan)?,
                (false, _) => right.plan = steps.apply(self, right.plan)?,
            }
        }
        self.combine(left, kind, right, combine(predicates, Expr::and))
    }

    /// The named columns come first, once each, and belong to neither side.
    fn join_using(
        &self,
        mut left: Relation,
        kind: JoinKind,
        mut right: Relation,
        names: &[ObjectName],
        environment: &Environment,
    ) -> Result<Relation> {
        let (steps, mut shared, mut equalities) = (Steps::default(), Vec::<Field>::new(), Vec::new());
        for name in names {
            let Ok(Some(name)) = name.0.iter().exactly_one().map(|part| part.as_ident()) else {
                bail!(SyntaxError, "Expected a column's name in USING, found {name}");
            };
            if shared.iter().any(|field| field.is_named(&name.value)) {
                return Err(
                    error!(DuplicateColumnName, "Column '{}' is in USING twice", name.value).at(place_of_name(name))
                );
            }
            let sides = [take_field(&mut left.fields, name, "left")?, take_field(&mut right.fields, name, "right")?];
            // In Redshift each side's own column stays within reach, by its table's name.
            if self.is_redshift() {
                let [own, other] = sides.clone().map(|field| Field { hidden: true, needs_qualifier: true, ..field });
                left.fields.push(own);
                right.fields.push(other);
            }
            let sides = sides.iter().map(|field| field.variable.typed()).collect();
            let role = format!("The two columns named '{}'", name.value);
            let (_, mut sides) = self.unify(sides, &role).map_err(|error| error.at(place_of_name(name)))?;
            equalities.push(self.compare(Comparison::Equal, sides[0].clone(), sides[1].clone())?.expr);
            let value = match kind {
                JoinKind::Full => coalesce(self, sides)?,
                JoinKind::Right => sides.swap_remove(1),
                _ => sides.swap_remove(0),
            };
            shared.push(Field::new(Some(name.value.clone()), steps.column(self, environment, &name.value, value)));
        }
        let joined = self.combine(left, kind, right, combine(equalities, Expr::and))?;
        Ok(Relation { plan: steps.apply(self, joined.plan)?, fields: [shared, joined.fields].concat() })
    }
}

fn is_always_true(constraint: &JoinConstraint) -> bool {
    let JoinConstraint::On(condition) = constraint else { return false };
    matches!(without_parentheses(condition), ast::Expr::Value(value) if value.value == Value::Boolean(true))
}

fn take_field(fields: &mut Vec<Field>, name: &Ident, side: &str) -> Result<Field> {
    let failure =
        match fields.iter().positions(|field| field.is_named(&name.value) && field.is_under(&[])).collect_vec()[..] {
            [index] => return Ok(fields.remove(index)),
            [] => error!(ColumnNotFound, "Column '{}' is missing from the {side} side of the join", name.value)
                .with_hint(did_you_mean(&name.value, fields.iter().filter_map(|field| field.name.as_ref()))),
            _ => error!(AmbiguousName, "Column '{}' is ambiguous on the {side} side of the join", name.value),
        };
    Err(failure.at(place_of_name(name)))
}
