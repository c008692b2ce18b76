//! INSERT into a local table, and how given values become its rows.

use itertools::Itertools;
use owlake_base::{Error, Result, bail, error};
use owlake_catalog::{LocalColumn, LocalTable};
use owlake_functions::Typed;
use owlake_functions::redshift::{assign, type_name};
use owlake_syntax::ast::{CastKind, Expr, Query, SetExpr, TableFactor, Value};
use owlake_syntax::ddl::Name;
use owlake_syntax::redshift::Insert;

use super::names::{ClaimedTable, Relation};
use super::tables::column_index;
use super::{own_fragment, own_query, unplaced};
use crate::statement::Statement;
use crate::warehouse::Intent;

/// A query for new rows, and the table's columns that its own are for.
pub(super) struct NewRows {
    /// It ends with the default of each column that has one.
    pub query: Box<Query>,
    listed: Vec<usize>,
    allows_identities: bool,
}

impl Statement {
    pub(super) async fn insert(&self, insert: Insert, parameters: &[Expr]) -> Result<u64> {
        if let (name, Relation::External(table)) = self.relation(&insert.table).await? {
            return self.as_role_of(&name.database).await?.insert_external(&table, insert, parameters).await;
        }
        let mut claimed = self.claim_table(&insert.table, "INSERT", Intent::Append).await?;
        let rows = NewRows::of(insert, &claimed.table)?;
        let count = self.append(&mut claimed, &rows, parameters).await?;
        self.merge_small_files(&mut claimed).await?;
        self.put_table(claimed);
        Ok(count)
    }

    pub(super) async fn append(&self, claimed: &mut ClaimedTable, rows: &NewRows, parameters: &[Expr]) -> Result<u64> {
        let shape = |values| rows.shape(values, &claimed.table);
        let analyzed = self.analyze_shaped(&rows.query, parameters, &shape).await?.0;
        self.write_local(&claimed.name, &mut claimed.table, analyzed, false, None).await
    }
}

impl NewRows {
    pub fn of(insert: Insert, table: &LocalTable) -> Result<Self> {
        let mut listed = listed_columns(table, &insert.column_names)?;
        let Some(mut query) = insert.query else {
            let first = table.columns[0].default.as_deref().unwrap_or("NULL");
            return Self::new(own_query(&format!("SELECT ({first}\n)"))?, vec![0], true, table);
        };
        let SetExpr::Values(values) = query.body.as_mut() else { return Self::new(query, listed, false, table) };
        let mut casts = Vec::new();
        for row in values.rows.iter_mut().flat_map(|row| &mut row.content) {
            let cells = match row {
                Expr::Tuple(cells) => cells.as_mut_slice(),
                Expr::Nested(cell) => std::slice::from_mut(cell.as_mut()),
                cell => std::slice::from_mut(cell),
            };
            if casts.is_empty() {
                listed = targets(table, &listed, cells.len())?;
                let data_type = |index: &usize| own_fragment(&type_name(&table.columns[*index].ty)).data_type();
                casts = listed.iter().map(data_type).try_collect()?;
            }
            // Each value is converted by itself, since a column's values need have no type in common.
            for ((cell, column), data_type) in
                cells.iter_mut().zip(listed.iter().map(|it| &table.columns[*it])).zip(&casts)
            {
                let expr = match std::mem::replace(cell, Expr::value(Value::Null)) {
                    given if is_default(&given) => default_of(column)?,
                    _ if column.identity.is_some_and(|it| !it.takes_values) => {
                        return Err(identity_is_generated(column));
                    }
                    given => given,
                };
                let data_type = Clone::clone(data_type);
                *cell = Expr::Cast { kind: CastKind::SafeCast, expr: expr.into(), data_type, format: None };
            }
        }
        Self::new(query, listed, true, table)
    }

    /// With no columns `listed`, the query's fill the first of the table's.
    pub fn new(query: Box<Query>, listed: Vec<usize>, allows_identities: bool, table: &LocalTable) -> Result<Self> {
        let defaults = table
            .columns
            .iter()
            .filter_map(|column| column.default.as_ref())
            .map(|text| format!(", ({text}\n)"))
            .join("");
        if defaults.is_empty() {
            return Ok(Self { query, listed, allows_identities });
        }
        let mut outer = own_query(&format!("SELECT *{defaults} FROM (SELECT 1) AS given"))?;
        if let SetExpr::Select(select) = outer.body.as_mut()
            && let Some(TableFactor::Derived { subquery, .. }) = select.from.first_mut().map(|item| &mut item.relation)
        {
            *subquery = query;
        }
        Ok(Self { query: outer, listed, allows_identities })
    }

    fn shape(&self, mut values: Vec<(String, Typed)>, table: &LocalTable) -> Result<Vec<(String, Typed)>> {
        let default_count = table.columns.iter().filter(|column| column.default.is_some()).count();
        let mut defaults = values.split_off(values.len().saturating_sub(default_count)).into_iter();
        let targets = targets(table, &self.listed, values.len())?;
        let column = |(index, column): (usize, &LocalColumn)| {
            let default = column.default.as_ref().and_then(|_| defaults.next());
            let value = match targets.iter().position(|target| *target == index) {
                Some(_) if column.identity.is_some_and(|it| !it.takes_values) && !self.allows_identities => {
                    return Err(identity_is_generated(column));
                }
                Some(position) => values[position].1.clone(),
                None => default.map_or_else(|| Typed::null(column.ty.clone()), |(_, value)| Ok(value))?,
            };
            Ok((column.name.clone(), assigned(value, column)?))
        };
        table.columns.iter().enumerate().map(column).collect()
    }
}

pub(super) fn listed_columns(table: &LocalTable, names: &[Name]) -> Result<Vec<usize>> {
    if let Some(name) = names.iter().duplicates_by(|name| &name.text).next() {
        return Err(error!(DuplicateColumnName, "Column '{}' is named twice", name.text).at(name.position));
    }
    names.iter().map(|name| column_index(table, name)).collect()
}

/// The columns that `count` values are for.
fn targets(table: &LocalTable, listed: &[usize], count: usize) -> Result<Vec<usize>> {
    let all = if listed.is_empty() { (0..table.columns.len()).collect() } else { listed.to_vec() };
    let plain = table.columns.iter().positions(|column| column.identity.is_none()).collect_vec();
    match count {
        _ if listed.is_empty() && count == plain.len() => Ok(plain),
        _ if count == all.len() || (listed.is_empty() && count < all.len()) => Ok(all[..count].to_vec()),
        _ => bail!(TypeMismatch, "INSERT has {count} values for {} columns", all.len()),
    }
}

pub(super) fn assigned(value: Typed, column: &LocalColumn) -> Result<Typed> {
    assign(value, &column.ty)
        .map_err(|error| Error { message: format!("Column '{}': {}", column.name, error.message), ..error })
}

pub(super) fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(name) if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
}

/// An identity column's NULL is replaced as it is written.
pub(super) fn default_of(column: &LocalColumn) -> Result<Expr> {
    own_fragment(column.default.as_deref().unwrap_or("NULL")).expression().map_err(unplaced)
}

pub(super) fn identity_is_generated(column: &LocalColumn) -> Error {
    error!(NotSupported, "Identity column '{}' cannot be given a value", column.name)
}
