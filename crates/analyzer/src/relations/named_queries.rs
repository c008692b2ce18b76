//! WITH. A named query is analyzed once, and copied to each place that uses it.

use datafusion_expr::lit;
use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_functions::{self as functions, Typed};
use owlake_syntax::ast::{Cte, SetExpr, SetOperator, SetQuantifier, With};

use super::tables::aliased;
use crate::analyzer::Analyzer;
use crate::expressions::{Steps, place_of_name};
use crate::plan::{Operator, Plan};
use crate::scope::{Environment, Field, Relation};

/// Athena's limit.
const MAX_RECURSION_DEPTH: usize = 10;

impl Analyzer<'_> {
    pub(super) fn with_clause(&self, with: &With, outer: &Environment) -> Result<Environment> {
        let names = with.cte_tables.iter().map(|named| &named.alias.name);
        if let Some(name) = names.duplicates_by(|name| name.value.to_lowercase()).next() {
            return Err(error!(DuplicateNamedQuery, "WITH names '{}' twice", name.value).at(place_of_name(name)));
        }
        with.cte_tables.iter().try_fold(outer.clone(), |environment, named| {
            let name = &named.alias.name;
            let recursive = if with.recursive { self.recursive(named, &environment) } else { Ok(None) };
            let Relation { plan, fields } = match recursive.map_err(|error| error.at(place_of_name(name)))? {
                Some(relation) => relation,
                None => self.query(&named.query, &environment)?,
            };
            let relation = Relation { plan: plan.unsorted(), fields: aliased(fields, &named.alias)? };
            Ok(environment.with_named_query(&name.value, relation))
        })
    }

    /// Unrolls `base UNION step` as Athena does: each round reads the one before, and a round past the limit
    /// must be empty. `None` if the query does not refer to itself.
    fn recursive(&self, named: &Cte, environment: &Environment) -> Result<Option<Relation>> {
        if named.alias.columns.is_empty() && self.is_redshift() {
            return Ok(None);
        }
        if named.alias.columns.is_empty() {
            bail!(MissingColumnAliases, "Each query of WITH RECURSIVE needs a list of column names");
        }
        let SetExpr::SetOperation { left: base, op: SetOperator::Union, set_quantifier, right: step } =
            named.query.body.as_ref()
        else {
            return Ok(None);
        };
        if named.query.with.is_some() {
            return Ok(None);
        }
        let base = self.query_body(base, environment)?;
        let base = Relation { plan: base.plan.unsorted(), fields: aliased(base.fields, &named.alias)? };
        let next_round = |previous: &Relation| {
            self.query_body(step, &environment.with_named_query(&named.alias.name.value, previous.clone()))
        };
        match uses_of_marker(&next_round(&self.marked(&base))?.plan) {
            0 => return Ok(None),
            1 => {}
            _ => bail!(InvalidRecursiveReference, "A recursive query can refer to itself only once"),
        }
        if named.query.order_by.is_some() || named.query.limit_clause.is_some() || named.query.fetch.is_some() {
            bail!(NotSupported, "A recursive query cannot end in ORDER BY, OFFSET, LIMIT or FETCH");
        }
        let mut rounds = vec![base.clone()];
        for index in 0..MAX_RECURSION_DEPTH {
            rounds.push(self.like_base(next_round(&rounds[index])?, &base)?);
        }
        let overrun = self.like_base(next_round(&rounds[MAX_RECURSION_DEPTH])?, &base)?;
        rounds.push(self.must_be_empty(overrun)?);
        let mut all = self.union_all(rounds, "UNION")?;
        if *set_quantifier != SetQuantifier::All {
            all.plan = self.distinct(all.plan, &all.fields)?;
        }
        Ok(Some(all))
    }

    /// A stand-in with the relation's columns, whose uses can be counted.
    fn marked(&self, relation: &Relation) -> Relation {
        let fields = relation
            .fields
            .iter()
            .map(|field| Field { variable: self.variables.like(&field.variable), ..field.clone() });
        let fields = fields.collect_vec();
        let marker = self.variables.fresh(MARKER, Type::Boolean);
        let columns = fields.iter().map(|field| field.variable.clone()).chain([marker]).collect();
        Relation { plan: Plan::new(Operator::Values { columns, rows: Vec::new() }, Vec::new()), fields }
    }

    /// Gives a round the names and types of the first.
    fn like_base(&self, round: Relation, base: &Relation) -> Result<Relation> {
        if round.fields.len() != base.fields.len() {
            bail!(TypeMismatch, "The two sides of a recursive query have different numbers of columns");
        }
        let (steps, own) = (Steps::default(), Environment::new(""));
        let fields = round.fields.iter().zip(&base.fields).map(|(field, first)| {
            let (found, wanted) = (&field.variable.ty, &first.variable.ty);
            if !functions::can_coerce(found, wanted) {
                bail!(TypeMismatch, "A recursive query's step gives {found} where its start gives {wanted}");
            }
            let value = functions::coerce(field.variable.typed(), wanted)?;
            Ok(Field { variable: steps.column(self, &own, first.variable.label(), value), ..first.clone() })
        });
        let fields = fields.collect::<Result<_>>()?;
        Ok(Relation { plan: steps.apply(self, round.plan.unsorted())?.within_limits()?, fields })
    }

    /// No rows, or an error if the round has any.
    fn must_be_empty(&self, round: Relation) -> Result<Relation> {
        let count = self.variables.define("count", self.plain_aggregate("count", None)?);
        let failure = error!(NotSupported, "Recursion depth limit exceeded ({MAX_RECURSION_DEPTH})");
        let never = functions::fail_if(count.variable.expr().gt(lit(0_i64)), &failure, Typed::boolean(lit(false)));
        let nulls =
            round.fields.iter().map(|field| Ok(self.variables.define("none", Typed::null(field.variable.ty.clone())?)));
        let nulls = nulls.collect::<Result<Vec<_>>>()?;
        let fields = nulls.iter().map(|null| Field::new(None, null.variable.clone())).collect();
        Ok(Relation { plan: round.plan.group(Vec::new(), vec![count]).filter(never.expr).compute(nulls), fields })
    }
}

const MARKER: &str = "recursion";

fn uses_of_marker(plan: &Plan) -> usize {
    let is_marked = |operator: &&Operator| matches!(operator, Operator::Values { columns, .. } if columns.last().is_some_and(|last| last.label() == MARKER));
    plan.operators().filter(is_marked).count()
}
