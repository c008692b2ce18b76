//! The items of a SELECT list, with `*` expanded.

use itertools::Itertools;
use owlake_base::{Result, Type, bail, error};
use owlake_functions::{self as functions, Typed};
use owlake_syntax::ast::{ExcludeSelectItem, Expr as Sql, Ident, SelectItem, Value, ValueWithSpan};
use owlake_syntax::{is_all_fields, position};

use crate::expressions::{Access, Expressions, Steps, implied_name, place, split_access};
use crate::plan::Variable;
use crate::redshift;
use crate::relations::Grouping;
use crate::scope::Field;

/// An item is analyzed only once the grouping keys are known, and GROUP BY may name it by position.
pub(super) struct Item<'a> {
    pub name: Option<String>,
    source: Source<'a>,
}

enum Source<'a> {
    Expression(&'a Sql),
    Column(Variable),
    /// A field of the row that stands before `.*`.
    RowField {
        root: Option<&'a Sql>,
        accesses: Vec<Access<'a>>,
        index: usize,
    },
}

impl<'a> Item<'a> {
    pub fn expand(list: &'a [SelectItem], input: &[Field], expressions: &Expressions) -> Result<Vec<Self>> {
        let mut items = Vec::new();
        for written in list {
            let (expr, aliases) = match written {
                SelectItem::UnnamedExpr(expr) => (expr, &[][..]),
                SelectItem::ExprWithAlias { expr, alias } => (expr, std::slice::from_ref(alias)),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases.as_slice()),
                SelectItem::Wildcard(options) if input.is_empty() => {
                    let position = position(options.wildcard_token.0.span.start);
                    return Err(error!(ColumnNotFound, "SELECT * needs a FROM clause").at(position));
                }
                SelectItem::Wildcard(options) if options.opt_except.is_none() => {
                    let excluded = match &options.opt_exclude {
                        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
                        Some(ExcludeSelectItem::Multiple(names)) => names,
                        None => &[],
                    };
                    let excluded =
                        excluded.iter().map(|name| name.to_string().trim_matches('"').to_owned()).collect_vec();
                    if let Some(name) = excluded.iter().find(|name| !input.iter().any(|field| field.is_named(name))) {
                        bail!(ColumnNotFound, "Column '{name}' cannot be resolved");
                    }
                    let is_kept = |item: &Self| item.name.as_ref().is_none_or(|name| !excluded.contains(name));
                    items.extend(Self::columns(input, &[]).into_iter().filter(is_kept));
                    continue;
                }
                _ => bail!(SyntaxError, "Athena has no such item of a SELECT list: {written}"),
            };
            items.extend(Self::named(expr, aliases, expressions).map_err(|error| error.at(place(expr)))?);
        }
        Ok(items)
    }

    pub fn analyze(&self, expressions: &Expressions) -> Result<Typed> {
        match &self.source {
            Source::Expression(expr) => expressions.analyze(expr),
            Source::Column(variable) => Ok(variable.typed()),
            Source::RowField { root, accesses, index } => {
                functions::field(expressions.access(*root, accesses)?, *index)
            }
        }
    }

    pub fn as_expression(&self) -> Option<&'a Sql> {
        match self.source {
            Source::Expression(expr) => Some(expr),
            _ => None,
        }
    }

    fn named(expr: &'a Sql, aliases: &[Ident], expressions: &Expressions) -> Result<Vec<Self>> {
        let (root, mut accesses) = split_access(expr)?;
        let mut items = match accesses.pop_if(|last| last.as_name().is_some_and(is_all_fields)) {
            Some(_) => Self::all_fields(root, accesses, expressions)?,
            None if expressions.analyzer.is_redshift() => {
                vec![Self { name: redshift::implied_name(expr), source: Source::Expression(expr) }]
            }
            None => vec![Self { name: implied_name(expr), source: Source::Expression(expr) }],
        };
        if !aliases.is_empty() && aliases.len() != items.len() {
            bail!(MismatchedColumnAliases, "There are {} aliases for {} columns", aliases.len(), items.len());
        }
        items.iter_mut().zip(aliases).for_each(|(item, alias)| item.name = Some(alias.value.clone()));
        Ok(items)
    }

    fn columns(fields: &[Field], qualifier: &[&Ident]) -> Vec<Self> {
        let visible =
            fields.iter().filter(|field| (!field.hidden || field.needs_qualifier) && field.is_under(qualifier));
        visible.map(|field| Self { name: field.name.clone(), source: Source::Column(field.variable.clone()) }).collect()
    }

    /// What `.*` stands for, after a relation's name or a row.
    fn all_fields(root: Option<&'a Sql>, accesses: Vec<Access<'a>>, expressions: &Expressions) -> Result<Vec<Self>> {
        let qualifier: Option<Vec<&Ident>> = accesses.iter().map(Access::as_name).collect();
        let qualifier = qualifier.filter(|_| root.is_none());
        if let Some(qualifier) = &qualifier {
            let mut scopes = expressions.environment.scopes();
            if let Some(columns) =
                scopes.find_map(|scope| Some(Self::columns(scope, qualifier)).filter(|found| !found.is_empty()))
            {
                return Ok(columns);
            }
            if let [name] = qualifier[..] {
                let hint = format!("For the fields of a row, name its table too: t.{name}.*");
                return Err(error!(TableNotFound, "'{}' is not a table of this query", name.value).with_hint(hint));
            }
        }
        // Only the type is wanted yet, so what the expression collects is thrown away.
        let (steps, grouping) = (Steps::default(), Grouping::without_keys(expressions.environment.clone()));
        let mut trial = expressions.clone();
        (trial.steps, trial.grouping, trial.windows) = (&steps, Some(&grouping), Some([].as_slice()));
        match (trial.access(root, &accesses).map(|row| row.ty), qualifier) {
            (Ok(Type::Row(fields)), _) => Ok((fields.into_iter().enumerate())
                .map(|(index, field)| Self {
                    name: field.name,
                    source: Source::RowField { root, accesses: accesses.clone(), index },
                })
                .collect()),
            (Ok(ty), _) => bail!(TypeMismatch, "Only a row can stand before .*, not {ty}"),
            (Err(_), Some(qualifier)) => {
                bail!(TableNotFound, "'{}' is neither a table nor a row", qualifier.iter().join("."))
            }
            (Err(error), None) => Err(error),
        }
    }
}

/// The item that a bare whole number in GROUP BY or ORDER BY stands for.
pub(super) fn ordinal<'a, T>(expr: &Sql, items: &'a [T], clause: &str) -> Result<Option<&'a T>> {
    if let Sql::Nested(inner) = expr {
        return ordinal(inner, items, clause);
    }
    let Sql::Value(ValueWithSpan { value: Value::Number(digits, _), .. }) = expr else { return Ok(None) };
    let Ok(number) = digits.parse::<usize>() else { return Ok(None) };
    match number.checked_sub(1).and_then(|index| items.get(index)) {
        Some(item) => Ok(Some(item)),
        None => {
            Err(error!(InvalidColumnReference, "{clause} position {number} is not in the SELECT list").at(place(expr)))
        }
    }
}
