//! Column names, and the fields and subscripts that follow them.

use itertools::Itertools;
use owlake_base::{Result, Type, bail, did_you_mean, error};
use owlake_functions::{self as functions, Typed};
use owlake_syntax::ast::{AccessExpr, Expr as Sql, Ident, Subscript};
use owlake_syntax::is_all_fields;

use super::{Expressions, place_of_name, without_parentheses};
use crate::scope::same_name;

/// A catalog, a database and a table may stand before a column's name.
const LONGEST_NAME: usize = 4;

#[derive(Clone, Copy)]
pub(crate) enum Access<'a> {
    Name(&'a Ident),
    Subscript(&'a Sql),
}

impl<'a> Access<'a> {
    pub fn as_name(&self) -> Option<&'a Ident> {
        match self {
            Self::Name(name) => Some(name),
            Self::Subscript(_) => None,
        }
    }
}

/// Takes `a.b[1].c` or `f(x).c` apart. The root is `None` where the chain starts with a name.
pub(crate) fn split_access(expr: &Sql) -> Result<(Option<&Sql>, Vec<Access<'_>>)> {
    match expr {
        Sql::Identifier(name) => Ok((None, vec![Access::Name(name)])),
        Sql::CompoundIdentifier(names) => Ok((None, names.iter().map(Access::Name).collect())),
        Sql::CompoundFieldAccess { root, access_chain } => {
            let (root, mut accesses) = split_access(root)?;
            for access in access_chain {
                accesses.push(match access {
                    AccessExpr::Dot(Sql::Identifier(name)) if name.quote_style != Some('\'') => Access::Name(name),
                    AccessExpr::Subscript(Subscript::Index { index }) => Access::Subscript(index),
                    AccessExpr::Dot(Sql::Function(function)) => {
                        bail!(FunctionNotFound, "Function '{}' cannot be called on a database or value", function.name)
                    }
                    _ => bail!(SyntaxError, "Expected a field's name or one subscript, found {access}"),
                });
            }
            Ok((root, accesses))
        }
        _ => Ok((Some(expr), Vec::new())),
    }
}

/// The name of a result column that has no alias.
pub(crate) fn implied_name(expr: &Sql) -> Option<String> {
    let (_, accesses) = split_access(without_parentheses(expr)).ok()?;
    Some(accesses.last()?.as_name()?.value.clone())
}

type NamedValue = (Option<String>, Typed);

/// Each field of a row, with its name; `None` for any other type.
pub(crate) fn row_fields(row: &Typed) -> Result<Option<Vec<NamedValue>>> {
    let Type::Row(fields) = &row.ty else { return Ok(None) };
    let values =
        fields.iter().enumerate().map(|(index, field)| Ok((field.name.clone(), functions::field(row.clone(), index)?)));
    values.collect::<Result<_>>().map(Some)
}

impl Expressions<'_> {
    pub fn access(&self, root: Option<&Sql>, accesses: &[Access]) -> Result<Typed> {
        let (base, used) = match root {
            Some(root) => (self.analyze(root)?, 0),
            None => self.column(&accesses.iter().map_while(Access::as_name).collect_vec())?,
        };
        self.analyzer.deeper(accesses.len() - used, || {
            accesses[used..].iter().try_fold(base, |value, access| {
                Ok(self.as_grouped(match access {
                    Access::Name(name) if let Some(member) = self.redshift_field(&value, name)? => member,
                    Access::Name(name) => field(value, name).map_err(|error| error.at(place_of_name(name)))?,
                    Access::Subscript(index) if self.analyzer.is_redshift() => {
                        self.redshift_subscript(value, self.analyze(index)?, root)?
                    }
                    Access::Subscript(index) => functions::subscript(value, self.analyze(index)?)?,
                }))
            })
        })
    }

    /// The column that the first of these names spell, and how many of them it took.
    fn column(&self, names: &[&Ident]) -> Result<(Typed, usize)> {
        if let Some((_, value)) = self.lambda_parameters.iter().rfind(|(name, _)| same_name(name, &names[0].value)) {
            return Ok((value.clone(), 1));
        }
        let written = |length: usize| names[..length].iter().map(|name| &name.value).join(".");
        for length in (1..=names.len().min(LONGEST_NAME)).rev() {
            let (qualifier, name) = (&names[..length - 1], &names[length - 1].value);
            for (depth, scope) in self.environment.scopes().enumerate() {
                let mut found = scope.iter().filter(|field| field.is_named(name) && field.is_under(qualifier));
                let Some(field) = found.next() else {
                    match (length, depth) {
                        (1, 0) if let Some(value) = self.aliased_value(names[0])? => return Ok((value, 1)),
                        _ => continue,
                    }
                };
                if found.next().is_some() {
                    bail!(AmbiguousName, "Column '{}' is ambiguous", written(length));
                }
                if let Some(grouping) = self.grouping {
                    grouping.note_use(&field.variable, place_of_name(names[0]));
                }
                return Ok((field.variable.typed(), length));
            }
        }
        let hint = self.suggest_column(names);
        Err(error!(ColumnNotFound, "Column '{}' cannot be resolved", written(names.len())).with_hint(hint))
    }

    fn suggest_column(&self, names: &[&Ident]) -> Option<String> {
        let fields = || self.environment.scopes().flatten();
        let (name, qualifier) = names.split_last()?;
        if fields().any(|field| field.is_under(qualifier)) {
            let candidates = fields().filter(|field| field.is_under(qualifier)).filter_map(|field| field.name.as_ref());
            let quoted = || format!("Double quotes name a column. For text, write '{}'.", name.value);
            return did_you_mean(&name.value, candidates)
                .or_else(|| (name.quote_style.is_some() && qualifier.is_empty()).then(quoted));
        }
        let first_names = fields().flat_map(|field| field.qualifier.last().into_iter().chain(&field.name));
        did_you_mean(&names[0].value, first_names)
    }
}

fn field(row: Typed, name: &Ident) -> Result<Typed> {
    if is_all_fields(name) {
        bail!(SyntaxError, ".* can only be a whole item of a SELECT list");
    }
    let Type::Row(fields) = &row.ty else {
        bail!(TypeMismatch, "Cannot take field '{}' of a value of type {}, which is not a row", name.value, row.ty);
    };
    let names = || fields.iter().map(|field| field.name.as_deref().unwrap_or_default());
    match names().positions(|own| same_name(own, &name.value)).collect_vec()[..] {
        [index] => functions::field(row, index),
        [] => Err(error!(ColumnNotFound, "Field '{}' cannot be resolved in {}", name.value, row.ty)
            .with_hint(did_you_mean(&name.value, names()))),
        _ => bail!(AmbiguousName, "Field '{}' is ambiguous in {}", name.value, row.ty),
    }
}
