//! GROUP BY, and the aggregates that a SELECT's clauses call.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use datafusion_common::ScalarValue;
use datafusion_expr::{lit, when};
use itertools::Itertools;
use owlake_base::{Position, Result, Type, bail, error};
use owlake_functions::Typed;
use owlake_syntax::ast::{Expr as Sql, GroupByExpr};
use owlake_syntax::is_distinct_marker;

use super::select_list::{Item, ordinal};
use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, without_parentheses};
use crate::plan::{Definition, GroupingSets, JoinKind, Operator, Plan, Variable};
use crate::scope::{Environment, Field};

/// Trino's limit.
const MAX_GROUPING_SETS: usize = 2048;
/// DataFusion keeps a bit for each key, and a repeated set's number, in 64 bits.
const MAX_KEYS_IN_SETS: usize = 52;

/// Indexes into the list of key expressions as written.
type Sets = Vec<Vec<usize>>;

pub(crate) struct Grouping {
    /// Of the rows being grouped: keys and aggregates' arguments are analyzed in it.
    pub environment: Environment,
    /// To be applied before grouping.
    pub steps: Steps,
    /// Each key that is not a plain column or a constant, and what it is computed from.
    computed_keys: RefCell<Vec<Definition>>,
    /// Known once GROUP BY is analyzed. Empty if there is none.
    sets: OnceCell<Vec<Vec<Variable>>>,
    aggregates: RefCell<Vec<Definition>>,
    grouping_calls: RefCell<Vec<(Variable, Vec<Variable>)>>,
    /// Where each column is first named outside an aggregate, for the error if it is no key.
    uses: RefCell<HashMap<String, Option<Position>>>,
}

impl Grouping {
    pub(super) fn new(environment: Environment) -> Self {
        Self {
            environment,
            steps: Steps::default(),
            computed_keys: RefCell::default(),
            sets: OnceCell::new(),
            aggregates: RefCell::default(),
            grouping_calls: RefCell::default(),
            uses: RefCell::default(),
        }
    }

    pub(super) fn without_keys(environment: Environment) -> Self {
        Self { sets: Vec::new().into(), ..Self::new(environment) }
    }

    /// Analyzes GROUP BY, and gives the key for each item of the SELECT list that it names by position.
    pub(super) fn analyze_keys(
        &self,
        analyzer: &Analyzer,
        group_by: &GroupByExpr,
        items: &[Item],
        outer: &Environment,
    ) -> Result<HashMap<usize, Variable>> {
        let GroupByExpr::Expressions(elements, _) = group_by else {
            bail!(SyntaxError, "Expected an expression after GROUP BY")
        };
        let (written, sets) = enumerate_sets(elements)?;
        let mut expressions = Expressions::new(analyzer, self.environment.clone(), &self.steps, "The GROUP BY clause");
        expressions.grouping = Some(self);

        let indexes = (0..items.len()).collect_vec();
        let positions: Vec<Option<&usize>> =
            written.iter().map(|key| ordinal(key, &indexes, "GROUP BY")).try_collect()?;
        // A key is recognised from the inside out, so one that is part of another must be known first.
        let length =
            |&index: &usize| match positions[index].map_or(Some(written[index]), |&item| items[item].as_expression()) {
                None | Some(Sql::Identifier(_)) => 0,
                Some(expr) => expr.to_string().len(),
            };
        let (mut keys, mut keyed_items) = (HashMap::new(), HashMap::new());
        for index in (0..written.len()).sorted_by_cached_key(length) {
            let value = match positions[index] {
                Some(&item) => items[item].analyze(&expressions)?,
                None => expressions.analyze(written[index])?,
            };
            let key = self.steps.column(analyzer, outer, "key", value.clone());
            if value.expr != key.expr() && value.as_constant().is_none() {
                self.computed_keys.borrow_mut().push(key.defined_as(value.expr));
            }
            keyed_items.extend(positions[index].map(|&item| (item, key.clone())));
            keys.insert(index, key);
        }

        let sets = sets
            .iter()
            .map(|set| set.iter().map(|index| keys[index].clone()).unique_by(|key| key.name.clone()).collect_vec());
        let sets = match elements.first().is_some_and(is_distinct_marker) {
            true => sets.unique_by(|set| set.iter().map(|key| key.name.clone()).sorted().collect_vec()).collect(),
            false => sets.collect(),
        };
        self.sets.get_or_init(|| sets);
        self.uses.take();
        Ok(keyed_items)
    }

    /// False while GROUP BY itself is being analyzed.
    pub fn is_complete(&self) -> bool {
        self.sets.get().is_some()
    }

    pub fn key_for(&self, value: &Typed) -> Option<Typed> {
        let keys = self.computed_keys.borrow();
        keys.iter().find(|key| key.expr == value.expr).map(|key| Typed::new(key.variable.expr(), value.ty.clone()))
    }

    pub fn note_use(&self, column: &Variable, position: Option<Position>) {
        self.uses.borrow_mut().entry(column.name.clone()).or_insert(position);
    }

    /// The column that will hold this aggregate's result.
    pub fn aggregate(&self, analyzer: &Analyzer, label: &str, call: Typed) -> Typed {
        let mut aggregates = self.aggregates.borrow_mut();
        let index = aggregates.iter().position(|other| other.expr == call.expr).unwrap_or_else(|| {
            aggregates.push(analyzer.variables.define(label, call.clone()));
            aggregates.len() - 1
        });
        Typed::new(aggregates[index].variable.expr(), call.ty)
    }

    pub fn grouping_call(&self, analyzer: &Analyzer, arguments: Vec<Typed>) -> Result<Typed> {
        let (ty, zero) = match (self.sets().len(), arguments.len()) {
            (0, _) => bail!(MissingGroupBy, "GROUPING needs a GROUP BY"),
            (_, ..=31) => (Type::Integer, ScalarValue::Int32(Some(0))),
            (_, ..=63) => (Type::BigInt, ScalarValue::Int64(Some(0))),
            _ => bail!(TooManyArguments, "GROUPING takes at most 63 arguments"),
        };
        let keys = self.keys();
        let keys = arguments.iter().map(|argument| keys.iter().find(|key| key.expr() == argument.expr).cloned());
        let Some(keys) = keys.collect::<Option<Vec<_>>>() else {
            bail!(InvalidArguments, "The arguments of GROUPING must be in the GROUP BY clause");
        };
        if self.sets().len() == 1 || keys.is_empty() {
            return Ok(Typed::constant(zero, ty));
        }
        let mut calls = self.grouping_calls.borrow_mut();
        let index = calls.iter().position(|(_, others)| *others == keys).unwrap_or_else(|| {
            calls.push((analyzer.variables.fresh("grouping", ty), keys));
            calls.len() - 1
        });
        Ok(calls[index].0.typed())
    }

    pub(super) fn has_keys_or_aggregates(&self) -> bool {
        !self.sets().is_empty() || !self.aggregates.borrow().is_empty()
    }

    /// Fails if an input column that is no key is among those `used` after grouping.
    pub(super) fn require_grouped(&self, input: &[Field], used: &HashSet<String>) -> Result<()> {
        let keys = self.keys();
        let Some(field) =
            input.iter().find(|field| used.contains(&field.variable.name) && !keys.contains(&field.variable))
        else {
            return Ok(());
        };
        let name = field.name.as_deref().unwrap_or(field.variable.label());
        Err(error!(ExpressionNotAggregate, "'{name}' must be in the GROUP BY clause or in an aggregate").at(self
            .uses
            .borrow()
            .get(&field.variable.name)
            .copied()
            .flatten()))
    }

    pub(super) fn apply(&self, analyzer: &Analyzer, input: Plan) -> Result<Plan> {
        let input = self.steps.apply(analyzer, input)?;
        let (keys, aggregates) = (self.keys(), self.aggregates.take());
        match self.sets().len() {
            0 | 1 => analyzer.group_by(input, keys, None, aggregates),
            // Nothing but empty sets: the one row of totals, once for each.
            count if keys.is_empty() => {
                let columns = vec![analyzer.variables.fresh("set", Type::Boolean)];
                let copies = Operator::Values { columns, rows: vec![vec![lit(true)]; count] };
                Ok(input.group(keys, aggregates).join(JoinKind::Inner, Plan::new(copies, Vec::new()), None))
            }
            _ if keys.len() > MAX_KEYS_IN_SETS => {
                bail!(NotSupported, "Grouping sets can have {MAX_KEYS_IN_SETS} keys at most")
            }
            _ => {
                let sets = GroupingSets { sets: self.sets().to_vec(), calls: self.grouping_calls.take() };
                analyzer.group_by(input, keys, Some(sets), aggregates)
            }
        }
    }

    fn sets(&self) -> &[Vec<Variable>] {
        self.sets.get().map_or(&[], Vec::as_slice)
    }

    fn keys(&self) -> Vec<Variable> {
        self.sets().iter().flatten().unique_by(|key| &key.name).cloned().collect()
    }
}

impl Analyzer<'_> {
    pub(super) fn distinct(&self, input: Plan, fields: &[Field]) -> Result<Plan> {
        let keys = fields.iter().map(|field| &field.variable).unique_by(|key| &key.name).cloned().collect();
        self.group_by(input, keys, None, Vec::new())
    }

    /// Groups by SQL's equality. Where that is not Arrow's, as for one instant in two zones, the rows are
    /// grouped by a stand-in, and any one of a group's values is kept.
    fn group_by(
        &self,
        input: Plan,
        mut keys: Vec<Variable>,
        mut sets: Option<GroupingSets>,
        mut aggregates: Vec<Definition>,
    ) -> Result<Plan> {
        let (mut stand_ins, mut restored) = (Vec::new(), Vec::new());
        for key in &mut keys {
            if !key.ty.is_comparable() {
                bail!(TypeMismatch, "Cannot group by, or take distinct, values of type {}", key.ty);
            }
            let compared = self.comparison_key(&key.typed())?;
            if compared == key.expr() {
                continue;
            }
            let stand_in = self.variables.like(key);
            let any = self.variables.define(key.label(), self.plain_aggregate("arbitrary", Some(key.typed()))?);
            restored.push(key.defined_as(when(stand_in.expr().is_not_null(), any.variable.expr()).end()?));
            aggregates.push(any);
            stand_ins.push(stand_in.defined_as(compared));
            if let Some(GroupingSets { sets, calls }) = &mut sets {
                let members = sets.iter_mut().chain(calls.iter_mut().map(|(_, arguments)| arguments)).flatten();
                members.filter(|member| *member == key).for_each(|member| *member = stand_in.clone());
            }
            *key = stand_in;
        }
        Ok(input.compute(stand_ins).then(Operator::Aggregate { keys, sets, aggregates }).compute(restored))
    }
}

/// Lists the keys as written, and multiplies the elements' sets out.
fn enumerate_sets(elements: &[Sql]) -> Result<(Vec<&Sql>, Sets)> {
    let mut written = Vec::new();
    let mut product: Sets = if elements.is_empty() { Vec::new() } else { vec![Vec::new()] };
    for element in elements.iter().filter(|element| !is_distinct_marker(element)) {
        let groups: Vec<&[Sql]> = match element {
            Sql::Rollup(groups) | Sql::Cube(groups) | Sql::GroupingSets(groups) => {
                groups.iter().map(Vec::as_slice).collect()
            }
            Sql::Tuple(keys) => vec![keys],
            key => vec![std::slice::from_ref(without_parentheses(key))],
        };
        let groups: Sets = groups
            .into_iter()
            .map(|keys| {
                written.extend(keys);
                (written.len() - keys.len()..written.len()).collect()
            })
            .collect();
        let sets: Sets = match element {
            Sql::Rollup(_) => (0..=groups.len()).rev().map(|length| groups[..length].concat()).collect(),
            Sql::Cube(_) => {
                groups.into_iter().powerset().take(MAX_GROUPING_SETS + 1).map(|chosen| chosen.concat()).collect()
            }
            _ => groups,
        };
        if product.len() * sets.len() > MAX_GROUPING_SETS {
            bail!(TooManyGroupingSets, "GROUP BY has more than {MAX_GROUPING_SETS} grouping sets");
        }
        product = product.iter().cartesian_product(&sets).map(|(left, right)| [&left[..], right].concat()).collect();
    }
    Ok((written, product))
}
