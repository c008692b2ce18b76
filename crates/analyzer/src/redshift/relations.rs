//! Items of FROM that Athena lacks: a path into nested data, and a function.

use std::rc::Rc;

use itertools::Itertools;
use owlake_base::{Result, Type, bail};
use owlake_functions::{self as functions, Arithmetic, Typed, redshift};
use owlake_syntax::ast::{Expr as Sql, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias, TableFactor};

use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps};
use crate::plan::{Operator, Plan};
use crate::relations::aliased;
use crate::scope::{Environment, Field, Relation};

/// The path, if the item is one such as `c.orders` that starts at something to its left.
pub(crate) fn navigates_left(factor: &TableFactor, lateral: &Environment) -> Option<Vec<Ident>> {
    let TableFactor::Table { name, args: None, .. } = factor else { return None };
    let path = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect_vec();
    let [first, second, ..] = &path[..] else { return None };
    let is_start = |field: &Field| {
        let is_nested = field.variable.ty.is_nested() || field.variable.ty == Type::Json;
        is_nested && (field.is_named(&first.value) || field.is_under(&[first]) && field.is_named(&second.value))
    };
    lateral.scopes().flatten().any(is_start).then_some(path)
}

impl Analyzer<'_> {
    /// A row for each element or entry. The plan has `input`'s columns too, but the fields are only the new ones.
    pub(crate) fn nested_rows(
        &self,
        input: Plan,
        path: Vec<Ident>,
        alias: Option<&TableAlias>,
        keeps_empty: bool,
        lateral: &Environment,
    ) -> Result<Relation> {
        let name = alias.map(|alias| &alias.name).or(path.last()).map(|name| name.value.clone()).unwrap_or_default();
        let steps = Steps::default();
        let value = Expressions::new(self, lateral.clone(), &steps, "FROM").analyze(&Sql::CompoundIdentifier(path))?;
        let value = if value.ty == Type::Json { redshift::elements(value) } else { value };
        let value = steps.column(self, lateral, "unnested", value).typed();
        let is_map = matches!(value.ty, Type::Map(..));
        let mut arrays = match &value.ty {
            Type::Array(_) => vec![(name.clone(), value)],
            Type::Map(..) => vec![
                ("key".to_owned(), self.call("map_keys", [value.clone()])?),
                ("value".to_owned(), self.call("map_values", [value])?),
            ],
            ty => bail!(TypeMismatch, "Only an array, a map or a SUPER value can stand in FROM, not {ty}"),
        };
        let index_name = alias.and_then(|alias| alias.columns.get(1)).map(|index| index.name.value.clone());
        arrays.extend(index_name.clone().map(|name| (name, functions::positions(vec![arrays[0].1.clone()]))));
        let (after, mut definitions, mut fields) = (Steps::default(), Vec::new(), Vec::new());
        for (own_name, Typed { expr, ty }) in arrays {
            let Type::Array(element) = ty else { bail!(GenericInternalError, "Unnesting {ty}") };
            let mut variable = self.variables.fresh(&own_name, *element);
            definitions.push(variable.defined_as(expr));
            if index_name.as_ref() == Some(&own_name) {
                let one = Typed::constant(1_i64.into(), Type::BigInt);
                variable = after.column(
                    self,
                    lateral,
                    &own_name,
                    self.redshift_arithmetic(Arithmetic::Subtract, variable.typed(), one)?,
                );
            }
            let qualifier: Rc<[String]> = is_map.then(|| name.clone()).into_iter().collect();
            fields.push(Field { qualifier, ..Field::new(Some(own_name), variable) });
        }
        let plan = steps.apply(self, input)?.then(Operator::Unnest { arrays: definitions, keeps_empty });
        Ok(Relation { plan: after.apply(self, plan)?, fields })
    }

    /// `generate_series`, a system view that is written as a call, or one row with a scalar function's value.
    pub(crate) fn function_rows(
        &self,
        name: &ObjectName,
        arguments: &[FunctionArg],
        alias: Option<&TableAlias>,
        environment: &Environment,
    ) -> Result<Relation> {
        let (name, steps) = (name.to_string(), Steps::default());
        let expressions = Expressions::new(self, environment.clone(), &steps, "FROM");
        let values = arguments.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => expressions.analyze(argument),
            _ => bail!(SyntaxError, "Expected an expression as an argument of {name}, found {argument}"),
        });
        let values: Vec<Typed> = values.try_collect()?;
        let column_name = Some(alias.map_or(name.clone(), |alias| alias.name.value.clone()));
        let mut relation = match (name.as_str(), &values[..]) {
            ("pg_get_late_binding_view_cols", []) => {
                let source = self.resolver.resolve_in_schemas(crate::SYSTEM_SCHEMA, &[format!("${name}")])?.1;
                self.relation_from(source, name.clone(), environment)?
            }
            ("generate_series", [first, last, step @ ..]) if step.len() <= 1 && first.ty.is_integer() => {
                let step = step.first().cloned().unwrap_or(Typed::constant(1.into(), Type::Integer));
                let ty = functions::common_type(&first.ty, &last.ty).filter(Type::is_integer).unwrap_or(Type::BigInt);
                let bounds: Vec<Typed> = [first, last, &step]
                    .into_iter()
                    .map(|it| self.convert(it.clone(), &Type::BigInt, false))
                    .try_collect()?;
                let rises = bounds[2].expr.clone().gt(datafusion_expr::lit(0_i64));
                let (low, high) = (bounds[0].expr.clone(), bounds[1].expr.clone());
                let has_rows = rises.eq(low.clone().lt(high.clone())).or(low.eq(high));
                let numbers = datafusion_expr::when(has_rows, self.call("sequence", bounds)?.expr).end()?;
                let (number, after) = (self.variables.fresh(&name, Type::BigInt), Steps::default());
                let plan = steps
                    .apply(self, Plan::single_row())?
                    .then(Operator::Unnest { arrays: vec![number.defined_as(numbers)], keeps_empty: false });
                let number = after.column(self, environment, &name, functions::cast(number.typed(), &ty)?);
                Relation { plan: after.apply(self, plan)?, fields: vec![Field::new(column_name, number)] }
            }
            _ => {
                let value = steps.column(self, environment, &name, redshift::call(self.context, &name, values)?);
                Relation { plan: steps.apply(self, Plan::single_row())?, fields: vec![Field::new(column_name, value)] }
            }
        };
        if let Some(mut alias) = alias.cloned() {
            alias.columns.iter_mut().for_each(|column| column.data_type = None);
            relation.fields = aliased(relation.fields, &alias)?;
        }
        Ok(relation)
    }
}
