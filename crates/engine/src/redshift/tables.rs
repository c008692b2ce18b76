//! CREATE TABLE, and the columns and keys of local tables.

use itertools::Itertools;
use owlake_analyzer::resolve_redshift_type;
use owlake_base::{Column, Result, Type, bail, did_you_mean, error};
use owlake_catalog::{Definition, IdentityColumn, LocalColumn, LocalTable, QualifiedName};
use owlake_functions::redshift::{assign, type_name};
use owlake_syntax::ast::{Expr, Query};
use owlake_syntax::ddl::{Name, TableName};
use owlake_syntax::redshift::{CreateLocalTable, Identity, Layout, LocalColumnDefinition, TableElement};

use super::names::{Relation, check_name};
use super::{own_query, unplaced};
use crate::statement::Statement;
use crate::warehouse::Intent;

const MAX_COLUMNS: usize = 1600;
const MAX_TEXT_BYTES: u32 = 65_535;

impl Statement {
    pub(super) async fn create_local_table(&self, create: CreateLocalTable, parameters: &[Expr]) -> Result<()> {
        let name = self.new_name(&create.table, create.is_temporary).await?;
        if !self.claim_new(&name, &create.table, create.if_not_exists).await? {
            return Ok(());
        }
        let mut table = LocalTable::default();
        for element in &create.elements {
            match element {
                TableElement::Column(definition) => table.columns.push(self.local_column(definition).await?),
                TableElement::Like { table: model, includes_defaults } => {
                    self.copy_columns(model, *includes_defaults, &mut table).await?
                }
            }
        }
        if let Some(query) = &create.query {
            table.columns = columns_of_query(self.analyze(query, parameters).await?.1, &create.column_names)?;
        }
        check_columns(&table)?;
        set_keys(&mut table, &create.layout)?;
        if let Some(query) = &create.query {
            let rows = self.fill(&name, &mut table, query, parameters).await?;
            self.facts.lock().rows_changed = Some(rows);
        }
        self.work.put(name, Some(self.new_object(Definition::Table(table))));
        Ok(())
    }

    /// Says whether the name is free.
    pub(super) async fn claim_new(
        &self,
        name: &QualifiedName,
        written: &TableName,
        if_not_exists: bool,
    ) -> Result<bool> {
        match self.work.claim(name, Intent::Change).await?.0 {
            None => return Ok(true),
            Some(_) if if_not_exists => self.note(format!("Table '{name}' already exists, so it was skipped.")),
            Some(_) => return Err(error!(TableAlreadyExists, "Table '{name}' already exists").at(written.position)),
        }
        Ok(false)
    }

    /// Adds the rows of a query that has the table's columns.
    pub(super) async fn fill(
        &self,
        name: &QualifiedName,
        table: &mut LocalTable,
        query: &Query,
        parameters: &[Expr],
    ) -> Result<u64> {
        let columns = &table.columns;
        let shape = |values: Vec<(String, _)>| {
            if values.len() != columns.len() {
                bail!(ViewIsStale, "'{name}' has {} columns, and its query now has {}", columns.len(), values.len());
            }
            values
                .into_iter()
                .zip(columns)
                .map(|((name, value), column)| Ok((name, assign(value, &column.ty)?)))
                .collect()
        };
        let analyzed = self.analyze_shaped(query, parameters, &shape).await?.0;
        self.write_local(name, table, analyzed, false, None).await
    }

    pub(super) async fn local_column(&self, definition: &LocalColumnDefinition) -> Result<LocalColumn> {
        let LocalColumnDefinition { name, ty, default, identity, encoding, is_not_null } = definition;
        let ty = resolve_redshift_type(&ty.data_type()?, true)?;
        if identity.is_some_and(|it| !matches!(ty, Type::Integer | Type::BigInt) || it.step == 0 || default.is_some()) {
            let error =
                error!(TypeMismatch, "An identity column is an INTEGER or a BIGINT, with a step and no default");
            return Err(error.at(name.position));
        }
        if let Some(default) = default {
            default.expression()?;
            let shape = |values: Vec<(String, _)>| {
                values.into_iter().map(|(name, value)| Ok((name, assign(value, &ty)?))).collect()
            };
            let analyzed =
                self.analyze_shaped(&*own_query(&format!("SELECT ({}\n)", default.text))?, &[], &shape).await;
            analyzed.map_err(|error| unplaced(error).at(default.start))?;
        }
        Ok(LocalColumn {
            is_not_null: *is_not_null || identity.is_some(),
            default: default.as_ref().map(|default| default.text.clone()),
            identity: identity.map(|Identity { seed, step, takes_values }| IdentityColumn { seed, step, takes_values }),
            encoding: encoding.clone(),
            ..LocalColumn::new(name.text.clone(), ty)
        })
    }

    async fn copy_columns(&self, model: &TableName, includes_defaults: bool, table: &mut LocalTable) -> Result<()> {
        if let (_, Relation::Local(object)) = self.relation(model).await?
            && let Some(model) = object.table()
        {
            let copy = |column: &LocalColumn| LocalColumn {
                is_not_null: column.is_not_null,
                default: column.default.clone().filter(|_| includes_defaults),
                identity: column.identity.filter(|_| includes_defaults),
                encoding: column.encoding.clone(),
                ..LocalColumn::new(column.name.clone(), column.ty.clone())
            };
            table.columns.extend(model.columns.iter().map(copy));
            (table.sort_key, table.distribution_key) = (model.sort_key.clone(), model.distribution_key.clone());
            return Ok(());
        }
        let columns = self.columns_of(&self.relation(model).await?.0).await?;
        table.columns.extend(columns_of_query(columns, &[])?);
        Ok(())
    }
}

/// Gives the columns the names that are `listed`, which may be for only the first of them.
pub(super) fn renamed(mut columns: Vec<Column>, listed: &[Name]) -> Result<Vec<Column>> {
    if let Some(surplus) = listed.get(columns.len()) {
        let error =
            error!(MismatchedColumnAliases, "{} columns are named, but the query has {}", listed.len(), columns.len());
        return Err(error.at(surplus.position));
    }
    columns.iter_mut().zip(listed).for_each(|(column, name)| column.name.clone_from(&name.text));
    if let Some(name) = columns.iter().map(|column| &column.name).duplicates().next() {
        bail!(DuplicateColumnName, "Column name '{name}' specified more than once");
    }
    Ok(columns)
}

pub(super) fn columns_of_query(columns: Vec<Column>, listed: &[Name]) -> Result<Vec<LocalColumn>> {
    let column = |Column { name, ty }| {
        let ty = match ty {
            Type::TinyInt => Type::SmallInt,
            Type::Varchar(Some(bytes)) => Type::Varchar(Some(bytes.clamp(1, MAX_TEXT_BYTES))),
            Type::Unknown | Type::Varchar(None) | Type::Uuid | Type::IpAddress => Type::Varchar(Some(MAX_TEXT_BYTES)),
            Type::Time(_) => Type::Time(6),
            Type::Timestamp(_) => Type::Timestamp(6),
            Type::TimestampWithZone(_) => Type::TimestampWithZone(6),
            Type::Array(_) | Type::Map(..) | Type::Row(_) => Type::Json,
            Type::TimeWithZone(_) | Type::Sketch(_) => {
                bail!(NotSupported, "Column '{name}' cannot be of type {}", type_name(&ty))
            }
            other => other,
        };
        Ok(LocalColumn::new(name.to_lowercase(), ty))
    };
    renamed(columns, listed)?.into_iter().map(column).collect()
}

pub(super) fn check_columns(table: &LocalTable) -> Result<()> {
    let names = || table.columns.iter().map(|column| &column.name);
    if !(1..=MAX_COLUMNS).contains(&table.columns.len()) {
        bail!(NotSupported, "A table has 1 to {MAX_COLUMNS} columns");
    }
    if let Some(name) = names().duplicates().next() {
        bail!(DuplicateColumnName, "Column name '{name}' specified more than once");
    }
    names().try_for_each(|name| check_name(name))
}

/// Replaces those of the table's keys that the layout has.
pub(super) fn set_keys(table: &mut LocalTable, layout: &Layout) -> Result<()> {
    for name in layout.sort_key.iter().chain(&layout.distribution_key).chain(&layout.primary_key) {
        let index = column_index(table, name)?;
        if table.columns[index].ty == Type::Json {
            return Err(
                error!(NotSupported, "The SUPER column '{}' cannot be part of a key", name.text).at(name.position)
            );
        }
    }
    for (key, names) in [(&mut table.sort_key, &layout.sort_key), (&mut table.primary_key, &layout.primary_key)] {
        if !names.is_empty() {
            *key = names.iter().map(|name| name.text.clone()).unique().collect();
        }
    }
    if let Some(name) = &layout.distribution_key {
        table.distribution_key = Some(name.text.clone());
    }
    // As in Redshift, a primary key may repeat, but may not be NULL.
    for column in
        table.columns.iter_mut().filter(|column| table.files.is_empty() && table.primary_key.contains(&column.name))
    {
        column.is_not_null = true;
    }
    Ok(())
}

pub(super) fn column_index(table: &LocalTable, name: &Name) -> Result<usize> {
    table.column_named(&name.text).ok_or_else(|| {
        error!(ColumnNotFound, "The table has no column '{}'", name.text)
            .at(name.position)
            .with_hint(did_you_mean(&name.text, table.columns.iter().map(|column| &column.name)))
    })
}
