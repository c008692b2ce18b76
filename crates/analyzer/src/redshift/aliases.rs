//! The names of a SELECT list's items, which its later items and other clauses may use.

use std::rc::Rc;

use owlake_base::{Result, bail};
use owlake_functions::Typed;
use owlake_syntax::ast::{Expr as Sql, Ident, SelectItem, SetExpr};

use crate::expressions::{Expressions, without_parentheses};

/// An alias is written out wherever it is used, so a chain of them can double at each link.
const MAX_EXPANSIONS: usize = 100_000;

#[derive(Clone, Default)]
pub(crate) struct Aliases {
    items: Rc<[(String, Sql)]>,
    /// An alias's own expression sees only those before it.
    visible: usize,
}

impl Aliases {
    pub fn of(list: &[SelectItem]) -> Self {
        let aliased = list.iter().filter_map(|item| match item {
            SelectItem::ExprWithAlias { expr, alias } => Some((alias.value.clone(), expr.clone())),
            _ => None,
        });
        let items: Rc<[_]> = aliased.collect();
        Self { visible: items.len(), items }
    }
}

impl Expressions<'_> {
    /// For a name that is no column of the query's own FROM clause.
    pub(crate) fn aliased_value(&self, name: &Ident) -> Result<Option<Typed>> {
        let Aliases { items, visible } = &self.environment.aliases;
        let Some(index) = items[..*visible].iter().position(|(alias, _)| *alias == name.value) else { return Ok(None) };
        let expansions = &self.analyzer.alias_expansions;
        if expansions.replace(expansions.get() + 1) > MAX_EXPANSIONS {
            bail!(QueryTextTooLarge, "Written out, the query's aliases are used more than {MAX_EXPANSIONS} times");
        }
        let mut before = self.clone();
        before.environment.aliases.visible = index;
        before.analyze(&items[index].1).map(Some)
    }
}

/// PostgreSQL's name for a result column that has no alias.
pub(crate) fn implied_name(expr: &Sql) -> Option<String> {
    match without_parentheses(expr) {
        Sql::Function(function) => {
            function.name.to_string().rsplit(' ').next().map(|name| name.trim_matches('"').to_owned())
        }
        Sql::Cast { expr, data_type, .. } => {
            implied_name(expr).or_else(|| data_type.to_string().split('(').next().map(str::to_owned))
        }
        Sql::Case { else_result, .. } => {
            Some(else_result.as_deref().and_then(crate::expressions::implied_name).unwrap_or_else(|| "case".to_owned()))
        }
        Sql::Subquery(query) => match query.body.as_ref() {
            SetExpr::Select(select) => match select.projection.first()? {
                SelectItem::UnnamedExpr(expr) => implied_name(expr),
                SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
                _ => None,
            },
            _ => None,
        },
        other => crate::expressions::implied_name(other),
    }
}
