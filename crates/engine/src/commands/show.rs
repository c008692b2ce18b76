//! The SHOW statements, under the column names that Athena gives them.

use std::sync::Arc;

use itertools::Itertools;
use owlake_base::{Result, error};
use owlake_catalog::{Table, partition_name};
use owlake_functions::{FunctionKind, signatures};
use owlake_syntax::ddl::{Name, PartitionSpec, Show, TableKind, TableName};
use regex::{Regex, RegexBuilder};

use super::alter_table::property_not_found;
use super::partitions::{filter, require_partition_keys};
use super::{Runner, describe, show_create};
use crate::system_tables::{self, Rows, is_system_database};

impl Runner<'_> {
    pub(super) async fn show(&self, show: Show) -> Result<Rows> {
        match show {
            Show::Databases { pattern } => {
                let databases = self.catalog.databases().await?;
                matching("database_name", databases.iter().map(|database| &database.name), pattern)
            }
            Show::Tables { database, pattern } => {
                matching("tab_name", self.tables_in(database).await?.iter().map(|table| &table.name), pattern)
            }
            Show::Views { database, pattern } => {
                let tables = self.tables_in(database).await?;
                matching("views", tables.iter().filter(|table| table.view.is_some()).map(|view| &view.name), pattern)
            }
            Show::MaterializedViews { database, pattern } => {
                let (mut tables, pattern) = (self.tables_in(database).await?, name_pattern(pattern)?);
                tables.retain(|table| pattern.is_match(&table.name));
                Ok(system_tables::materialized_views(&tables))
            }
            Show::Reports { database, pattern } => {
                let mut reports = self.reports_in(&self.shown_database(database).await?).await?;
                let pattern = name_pattern(pattern)?;
                reports.retain(|status| pattern.is_match(&status.report.name.name));
                Ok(system_tables::reports(&reports))
            }
            Show::CreateReport(name) => {
                Ok(lines("create report", show_create::report(&self.report(&name).await?.report).split('\n')))
            }
            Show::Functions { pattern } => functions(pattern),
            Show::Columns(name) => {
                Ok(lines("field", self.queryable_table(&name).await?.columns().map(|column| &column.name)))
            }
            Show::Partitions { table, partition } => self.show_partitions(&table, partition).await,
            Show::Properties { table, key } => properties(self.table(&table).await?.as_ref(), key),
            Show::Create { kind, table: name } => {
                // SHOW VIEWS lists materialized ones too, and tools ask for each view that it lists.
                let is_materialized = kind == TableKind::View && self.table(&name).await?.materialization().is_some();
                let table =
                    self.table_of_kind(&name, if is_materialized { TableKind::MaterializedView } else { kind }).await?;
                Ok(match &table.view {
                    Some(view) => lines("create view", show_create::view(&table, view).split('\n')),
                    None => lines("createtab_stmt", show_create::table(&table, name.database.is_some()).split('\n')),
                })
            }
            Show::DescribeDatabase(name) => Ok(describe::database(&self.database(&name).await?)),
            Show::Describe { table, detailed, partition, column } => {
                self.describe(&table, detailed, partition, column).await
            }
        }
    }

    /// A stored table or view, or the definition of a system table.
    pub(super) async fn queryable_table(&self, name: &TableName) -> Result<Arc<Table>> {
        let database = self.database_of(name);
        let found = system_tables::lookup(database, &name.name, self.catalog, self.context.now).await;
        match found.map_err(|error| error.at(name.position))? {
            Some((columns, _)) => Ok(system_tables::definition(database, &name.name, &columns)),
            None => self.table(name).await,
        }
    }

    async fn tables_in(&self, database: Option<Name>) -> Result<Vec<Arc<Table>>> {
        let name = self.shown_database(database).await?;
        if is_system_database(&name) { Ok(system_tables::definitions(&name)) } else { self.catalog.tables(&name).await }
    }

    async fn shown_database(&self, database: Option<Name>) -> Result<String> {
        let name = database.as_ref().map_or(&self.context.database, |name| &name.text);
        if !is_system_database(name) && self.catalog.database(name).await?.is_none() {
            return Err(self.missing_database(name, database.as_ref().map(|name| name.position)).await);
        }
        Ok(name.clone())
    }

    async fn show_partitions(&self, name: &TableName, spec: Option<PartitionSpec>) -> Result<Rows> {
        let table = self.table_of_kind(name, TableKind::Table).await?;
        require_partition_keys(&table)?;
        let filter = spec.map(|spec| filter(&table, &spec)).transpose()?.unwrap_or_default();
        let partitions = self.catalog.partitions(&table, &filter).await?;
        let names = partitions.iter().map(|partition| partition_name(&table.partition_keys, &partition.values));
        Ok(lines("partition", names.sorted()))
    }
}

fn properties(table: &Table, key: Option<String>) -> Result<Rows> {
    if let Some(key) = key {
        return Ok(lines("prpt_value", [table.parameters.get(&key).ok_or_else(|| property_not_found(table, &key))?]));
    }
    let properties = table.parameters.iter().sorted().collect_vec();
    Ok(Rows::of(&properties).text("prpt_name", |(key, _)| key).text("prpt_value", |(_, value)| value).finish())
}

fn functions(pattern: Option<String>) -> Result<Rows> {
    // This one is Trino's statement, whose pattern is LIKE's.
    let pattern = name_pattern(pattern.map(|pattern| pattern.replace("\\_", "[\\x5f]").replace('_', ".")))?;
    let signatures = signatures().into_iter().filter(|signature| pattern.is_match(signature.name)).collect_vec();
    let kind_name = |kind| match kind {
        FunctionKind::Scalar => "scalar",
        FunctionKind::Aggregate => "aggregate",
        FunctionKind::Window => "window",
    };
    Ok(Rows::of(&signatures)
        .text("Function", |signature| &signature.name)
        .text("Return Type", |signature| &signature.return_type)
        .text("Argument Types", |signature| &signature.argument_types)
        .text("Function Type", |signature| kind_name(signature.kind))
        .boolean("Deterministic", |signature| signature.is_deterministic)
        .text("Description", |signature| &signature.description)
        .finish())
}

fn matching<'a>(column: &str, names: impl Iterator<Item = &'a String>, pattern: Option<String>) -> Result<Rows> {
    let pattern = name_pattern(pattern)?;
    Ok(lines(column, names.filter(|name| pattern.is_match(name))))
}

/// Hive's patterns are regular expressions over the whole name, in which a bare `*` or `%` matches anything.
pub fn name_pattern(pattern: Option<String>) -> Result<Regex> {
    let pattern = pattern.as_deref().unwrap_or("*");
    let expression = pattern.replace(".*", "*").replace(['*', '%'], ".*");
    RegexBuilder::new(&format!("^(?:{expression})$"))
        .case_insensitive(true)
        .build()
        .map_err(|_| error!(InvalidArguments, "'{pattern}' is not a valid pattern"))
}

pub(super) fn lines<S: AsRef<str>>(column: &str, values: impl IntoIterator<Item = S>) -> Rows {
    Rows::of(&values.into_iter().collect_vec()).text(column, |value| value).finish()
}
