//! The items of FROM: tables, views, subqueries, and their aliases and samples.

use std::rc::Rc;

use datafusion_common::ScalarValue;
use itertools::Itertools;
use owlake_base::{Column, Dialect, Error, ErrorCode, Position, Result, Type, bail, did_you_mean, error};
use owlake_functions::{self as functions, Comparison, Typed, redshift};
use owlake_syntax::ast::{
    Ident, ObjectName, TableAlias, TableFactor, TableSample, TableSampleKind, TableSampleQuantity,
};
use owlake_syntax::ddl::CATALOG_NAME;
use owlake_syntax::redshift::DATABASE_NAME;

use crate::analyzer::Analyzer;
use crate::expressions::{Expressions, Steps, place_of_name};
use crate::plan::{Operator, Plan};
use crate::redshift::navigates_left;
use crate::scope::{Environment, Field, Relation, same_name};
use crate::{Source, SourceColumn};

const MAX_VIEW_DEPTH: usize = 100;

impl Analyzer<'_> {
    /// `lateral` adds the columns to the item's left, for the items that may use them.
    pub(super) fn table_factor(
        &self,
        factor: &TableFactor,
        environment: &Environment,
        lateral: &Environment,
    ) -> Result<Relation> {
        if let (TableFactor::Table { name, alias, args, .. }, true) = (factor, self.is_redshift()) {
            if let Some(path) = navigates_left(factor, lateral) {
                return self.nested_rows(Plan::single_row(), path, alias.as_ref(), false, lateral);
            }
            if let Some(arguments) = args {
                return self.function_rows(name, &arguments.args, alias.as_ref(), lateral);
            }
        }
        let (relation, alias, sample) = match factor {
            TableFactor::Table { name, alias, args: None, sample, with_hints, with_ordinality: false, .. }
                if with_hints.is_empty() =>
            {
                let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
                let position = parts.first().copied().and_then(place_of_name);
                (
                    self.named_table(name, &parts, environment).map_err(|error| error.at(position))?,
                    alias,
                    sample.as_ref(),
                )
            }
            TableFactor::Table { alias, .. } if super::unnest::is_unnest(factor) => {
                (self.unnest(Plan::single_row(), factor, false, lateral)?, alias, None)
            }
            TableFactor::Derived { lateral: is_lateral, subquery, alias, sample } => {
                let Relation { plan, fields } =
                    self.query(subquery, if *is_lateral { lateral } else { environment })?;
                (Relation { plan: plan.unsorted(), fields }, alias, sample.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.relation_of(std::slice::from_ref(table_with_joins), environment)?, alias, None)
            }
            TableFactor::Table { .. } | TableFactor::TableFunction { .. } => {
                bail!(NotSupported, "Table functions and hints are not supported: {factor}")
            }
            _ => bail!(SyntaxError, "Athena has no such item of FROM: {factor}"),
        };
        let Relation { mut plan, mut fields } = relation;
        if let Some(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample)) = sample {
            plan = self.sample(plan, sample, environment)?;
        }
        if let Some(alias) = alias {
            fields = aliased(fields, alias)?;
        }
        Ok(Relation { plan, fields })
    }

    fn named_table(&self, name: &ObjectName, parts: &[&Ident], environment: &Environment) -> Result<Relation> {
        if let [only] = parts
            && let Some((_, relation)) = environment.named_queries().find(|(name, _)| same_name(name, &only.value))
        {
            return self.copy(relation);
        }
        if let [only] = parts
            && only.quote_style == Some('\'')
        {
            return self.relation_from(self.resolver.resolve_location(&only.value)?, only.value.clone(), environment);
        }
        if parts.iter().any(|part| part.quote_style == Some('\'')) {
            bail!(SyntaxError, "Expected a table's name, found {name}");
        }
        let parts = parts.iter().map(|part| part.value.to_lowercase()).collect_vec();
        if let (Some(table), true) = (parts.last(), self.is_redshift()) {
            let (schema, source) = self.resolver.resolve_in_schemas(&environment.database, &parts)?;
            return self.qualified_relation(source, [DATABASE_NAME, &schema, table], environment);
        }
        let (database, table) = match &parts[..] {
            [table] => (&*environment.database, table),
            [database, table] => (database.as_str(), table),
            [catalog, database, table] if catalog == CATALOG_NAME => (database.as_str(), table),
            [catalog, _, _] => {
                let hint = format!("The one catalog is '{CATALOG_NAME}'.");
                return Err(error!(CatalogNotFound, "Catalog '{catalog}' does not exist").with_hint(hint));
            }
            _ => bail!(SyntaxError, "Too many dots in the table's name {name}"),
        };
        let source = self.resolver.resolve(database, table).map_err(|error| {
            let named = did_you_mean(table, environment.named_queries().map(|(name, _)| name));
            let hint = named.filter(|_| error.code == ErrorCode::TableNotFound).or(error.hint.clone());
            error.with_hint(hint)
        })?;
        self.qualified_relation(source, [CATALOG_NAME, database, table], environment)
    }

    fn qualified_relation(&self, source: Source, name: [&str; 3], environment: &Environment) -> Result<Relation> {
        let mut relation = self.relation_from(source, name[1..].join("."), environment)?;
        let qualifier: Rc<[String]> = name.map(str::to_owned).into();
        relation.fields.iter_mut().for_each(|field| field.qualifier = qualifier.clone());
        Ok(relation)
    }

    pub(crate) fn relation_from(
        &self,
        source: Source,
        full_name: String,
        environment: &Environment,
    ) -> Result<Relation> {
        Ok(match source {
            Source::Table { columns, provider } => {
                let (steps, mut scanned, mut fields) = (Steps::default(), Vec::new(), Vec::new());
                for SourceColumn { column: Column { name, ty }, hidden, stored_type, is_trimmed } in columns {
                    let mut variable = self.variables.fresh(&name, stored_type.clone().unwrap_or_else(|| ty.clone()));
                    scanned.push(variable.clone());
                    if stored_type.is_some() {
                        variable =
                            steps.column(self, environment, &name, redshift::from_stored(variable.typed(), &ty)?);
                    }
                    self.trimmed.borrow_mut().extend(is_trimmed.then(|| variable.name.clone()));
                    fields.push(Field { hidden, ..Field::new(Some(name), variable) });
                }
                let scan = Plan::new(Operator::Scan { table: full_name, provider, columns: scanned }, Vec::new());
                Relation { plan: steps.apply(self, scan)?, fields }
            }
            Source::View { sql, dialect, database, columns } => {
                let mut inside = Environment::new(&database);
                inside.views = environment.views.iter().cloned().chain([full_name]).collect();
                self.in_dialect(dialect, || self.view(&sql, dialect, &columns, &inside))?
            }
        })
    }

    /// Expands the last of the environment's views.
    fn view(&self, sql: &str, dialect: Dialect, columns: &[Column], environment: &Environment) -> Result<Relation> {
        let name = environment.views.last().map_or("", String::as_str);
        if !environment.views.iter().all_unique() {
            bail!(ViewIsRecursive, "View '{name}' refers to itself");
        }
        if environment.views.len() > MAX_VIEW_DEPTH {
            bail!(QueryTextTooLarge, "Views are nested more than {MAX_VIEW_DEPTH} deep");
        }
        // A place in the view's text means nothing in the user's statement.
        let failed = |cause: Error| match cause.code {
            ErrorCode::ViewIsRecursive
            | ErrorCode::ViewIsStale
            | ErrorCode::InvalidView
            | ErrorCode::QueryTextTooLarge => Error { position: None, ..cause },
            _ => error!(InvalidView, "View '{name}' cannot be used: {cause}").with_hint(cause.hint),
        };
        let query = owlake_syntax::parse_query(sql, Position { line: 1, column: 1 }, dialect).map_err(failed)?;
        let Relation { plan, mut fields } = self.query(&query, environment).map_err(failed)?;
        if self.is_redshift() {
            // A `*` stands for the columns that there were. Those that were added since are left out.
            if fields.len() > columns.len() && !columns.is_empty() {
                fields.retain(|field| columns.iter().any(|column| field.is_named(&column.name)));
            }
            // Only the names are the view's own, since a late-binding one follows its tables' types.
            if columns.is_empty() || fields.len() == columns.len() {
                fields.iter_mut().zip(columns).for_each(|(field, column)| field.name = Some(column.name.clone()));
                return Ok(Relation { plan: plan.unsorted(), fields });
            }
        }
        let stale = |reason: String| error!(ViewIsStale, "View '{name}' is stale, and must be created again: {reason}");
        if fields.len() != columns.len() {
            return Err(stale(format!("it had {} columns, and its query now has {}", columns.len(), fields.len())));
        }
        let steps = Steps::default();
        let fields = fields.iter().zip(columns).map(|(field, Column { name, ty })| {
            if !functions::can_coerce(&field.variable.ty, ty) {
                return Err(stale(format!("column '{name}' was {ty}, and is now {}", field.variable.ty)));
            }
            let value = functions::coerce(field.variable.typed(), ty)?;
            Ok(Field::new(Some(name.clone()), steps.column(self, environment, name, value)))
        });
        let fields = fields.try_collect()?;
        Ok(Relation { plan: steps.apply(self, plan.unsorted())?, fields })
    }

    /// Both methods keep each row by chance. SYSTEM is free to keep rows in blocks, but need not.
    fn sample(&self, plan: Plan, sample: &TableSample, environment: &Environment) -> Result<Plan> {
        let (Some(_), Some(quantity @ TableSampleQuantity { unit: None, .. })) = (&sample.name, &sample.quantity)
        else {
            bail!(SyntaxError, "Expected BERNOULLI or SYSTEM and a percentage after TABLESAMPLE");
        };
        let percentage =
            Expressions::new(self, environment.clone(), &Steps::default(), "A sample").analyze(&quantity.value)?;
        if !percentage.ty.is_numeric() {
            bail!(TypeMismatch, "A sample's percentage must be a number, not {}", percentage.ty);
        }
        let share = match functions::cast(percentage, &Type::Double)?.as_constant() {
            Some(&ScalarValue::Float64(Some(percentage @ 0.0..=100.0))) => percentage / 100.0,
            Some(_) => bail!(NumericValueOutOfRange, "A sample's percentage must be from 0 to 100"),
            None => bail!(ExpressionNotConstant, "A sample's percentage must be a constant"),
        };
        let share = Typed::constant(share.into(), Type::Double);
        Ok(plan.filter(functions::compare(Comparison::Less, self.call("random", [])?, share)?.expr))
    }
}

pub(crate) fn aliased(mut fields: Vec<Field>, alias: &TableAlias) -> Result<Vec<Field>> {
    let mut names = alias.columns.iter().map(|column| &column.name).chain([&alias.name]);
    if let Some(name) = names.find(|name| owlake_syntax::needs_quotes(name)) {
        return Err(error!(SyntaxError, "{name} is a reserved word: write \"{name}\"").at(place_of_name(name)));
    }
    if !alias.columns.is_empty() {
        let place = place_of_name(&alias.name);
        fields.retain(|field| !field.hidden);
        if alias.columns.len() != fields.len() {
            let (name, aliases, columns) = (&alias.name.value, alias.columns.len(), fields.len());
            return Err(
                error!(MismatchedColumnAliases, "'{name}' has {aliases} aliases for {columns} columns").at(place)
            );
        }
        if alias.columns.iter().any(|column| column.data_type.is_some()) {
            return Err(error!(SyntaxError, "A column's alias takes no type").at(place));
        }
        fields.iter_mut().zip(&alias.columns).for_each(|(field, column)| field.name = Some(column.name.value.clone()));
    }
    let qualifier: Rc<[String]> = Rc::new([alias.name.value.to_lowercase()]);
    fields.iter_mut().for_each(|field| field.qualifier = qualifier.clone());
    Ok(fields)
}
