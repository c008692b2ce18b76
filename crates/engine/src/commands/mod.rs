//! Runs DDL and utility statements against the catalog. None of them writes or deletes a table's files.

mod alter_table;
mod crawl;
mod create_table;
mod databases;
mod describe;
mod partitions;
mod repair;
mod reports;
mod show;
pub(crate) mod show_create;
mod views;

use std::sync::Arc;

use arrow::array::RecordBatch;
use owlake_base::{Column, Error, ErrorCode, Position, Result, bail, error};
use owlake_catalog::{Catalog, QualifiedName, Table, database_not_found, table_not_found};
use owlake_formats::ScanContext;
use owlake_functions::Context;
use owlake_storage::Location;
use owlake_syntax::ddl::{Command, DefinitionChange, TableChange, TableKind, TableName};

pub(crate) use self::create_table::check_columns;
pub use self::show::name_pattern;
use crate::statement::Statement;
use crate::system_tables::{Rows, is_system_database};

/// Glue's limit, for databases, tables and columns alike.
const MAX_NAME_BYTES: usize = 255;

#[derive(Default)]
pub(crate) struct Outcome {
    pub columns: Vec<Column>,
    /// Only SHOW and DESCRIBE have rows.
    pub rows: Option<RecordBatch>,
    /// For the user to read, beside the result.
    pub notes: Vec<String>,
    /// The database that USE chose.
    pub database: Option<String>,
}

pub(crate) async fn run(command: Command, statement: &Statement) -> Result<Outcome> {
    let runner = Runner::new(statement);
    match command {
        Command::Show(show) => return runner.show(show).await.and_then(Outcome::of_rows),
        Command::Crawl { location, table } => return runner.crawl(&location, table.as_ref()).await,
        Command::Use(name) => return runner.use_database(name).await,
        Command::RepairTable(name) => return runner.repair(&name).await.map(Outcome::of_notes),
        Command::AlterTable { table, change } => {
            return runner.alter_table(&table, change).await.map(Outcome::of_notes);
        }
        Command::CreateDatabase(create) => runner.create_database(create).await?,
        Command::SetDatabaseProperties { name, properties } => runner.alter_database(&name, &properties).await?,
        Command::DropDatabase { name, if_exists, cascade } => runner.drop_database(&name, if_exists, cascade).await?,
        Command::CreateTable(create) => runner.create_table(*create).await?,
        Command::CreateView(create) => runner.create_view(create).await?,
        Command::RenameView { view, new_name } => {
            runner.change_definition(&view, TableKind::View, &DefinitionChange::Rename(new_name)).await?;
            runner.warn_reports_of(&runner.qualified(&view)).await?;
        }
        Command::Drop { kind, table, if_exists } => runner.drop_table(&table, kind, if_exists).await?,
        Command::RefreshView(name) => {
            statement.refresh_view(runner.table_of_kind(&name, TableKind::MaterializedView).await?.as_ref()).await?;
        }
        Command::CreateReport(create) => runner.create_report(create).await?,
        Command::RefreshReport(name) => statement.refresh_report(runner.report(&name).await?).await?,
        Command::DropReport { report, if_exists } => runner.drop_report(&report, if_exists).await?,
    }
    Ok(Outcome::default())
}

impl Outcome {
    fn of_rows(rows: Rows) -> Result<Self> {
        Ok(Self { rows: Some(rows.batch()?), columns: rows.columns, ..Self::default() })
    }

    fn of_notes(notes: Vec<String>) -> Self {
        Self { notes, ..Self::default() }
    }
}

pub(crate) struct Runner<'a> {
    statement: &'a Statement,
    catalog: &'a Arc<dyn Catalog>,
    scans: &'a Arc<ScanContext>,
    context: &'a Context,
}

impl<'a> Runner<'a> {
    pub fn new(statement: &'a Statement) -> Self {
        let Statement { session, scans, context, .. } = statement;
        Self { statement, catalog: &session.engine.catalog, scans, context }
    }
}

impl Runner<'_> {
    async fn alter_table(&self, name: &TableName, change: TableChange) -> Result<Vec<String>> {
        let table = self.table_of_kind(name, TableKind::Table).await?;
        let mut notes = Vec::new();
        match change {
            TableChange::AddPartitions { if_not_exists, partitions } => {
                self.add_partitions(&table, partitions, if_not_exists).await?;
                notes.extend(partitions::projection_note(&table));
            }
            TableChange::DropPartitions { if_exists, partitions } => {
                self.drop_partitions(&table, &partitions, if_exists).await?;
                notes.extend(partitions::projection_note(&table));
            }
            TableChange::RenamePartition { from, to } => self.rename_partition(&table, &from, &to).await?,
            TableChange::SetPartitionLocation { partition, location } => {
                self.move_partition(&table, &partition, &location).await?;
            }
            TableChange::Definition(change) => {
                self.change_definition(name, TableKind::Table, &change).await?;
                if matches!(change, DefinitionChange::SetLocation(_))
                    && !table.partition_keys.is_empty()
                    && self.catalog.partition_totals(&table).await?.is_none_or(|totals| totals.partitions > 0)
                {
                    notes.push("The partitions that are registered keep their own locations.".to_owned());
                }
            }
        }
        Ok(notes)
    }

    async fn drop_table(&self, name: &TableName, kind: TableKind, if_exists: bool) -> Result<()> {
        let dropped = async {
            let table = self.table_of_kind(name, kind).await?;
            self.catalog.drop_table(&table.database, &table.name).await?;
            self.warn_reports_of(&self.qualified(name)).await
        };
        excuse(dropped.await, if_exists, &[ErrorCode::TableNotFound, ErrorCode::SchemaNotFound])
    }

    /// A stored table or view.
    async fn table(&self, name: &TableName) -> Result<Arc<Table>> {
        let database = self.database_of(name);
        refuse_system_database(database, name.position)?;
        match self.catalog.table(database, &name.name).await? {
            Some(table) => Ok(table),
            None => Err(table_not_found(self.catalog.as_ref(), database, &name.name).await.at(name.position)),
        }
    }

    pub async fn table_of_kind(&self, name: &TableName, kind: TableKind) -> Result<Arc<Table>> {
        let table = self.table(name).await?;
        match kind_of(&table) {
            found if found == kind => Ok(table),
            found => Err(error!(UnsupportedTableType, "'{}' is a {found}, not a {kind}", table.qualified_name())
                .at(name.position)),
        }
    }

    /// An empty table or view.
    pub async fn new_table(&self, name: &TableName) -> Result<Table> {
        self.check_new_name(name).await?;
        Ok(Table {
            database: self.database_of(name).to_owned(),
            name: name.name.clone(),
            dialect: self.context.dialect,
            created_at: self.context.now,
            updated_at: self.context.now,
            ..Table::default()
        })
    }

    /// Requires a valid name, in a database that exists.
    async fn check_new_name(&self, name: &TableName) -> Result<()> {
        let database = self.database_of(name);
        check_object_name(&name.name, name.position)?;
        refuse_system_database(database, name.position)?;
        if self.catalog.database(database).await?.is_none() {
            return Err(self.missing_database(database, name.position).await);
        }
        Ok(())
    }

    async fn missing_database(&self, name: &str, position: impl Into<Option<Position>>) -> Error {
        database_not_found(self.catalog.as_ref(), name).await.at(position)
    }

    fn database_of<'a>(&'a self, name: &'a TableName) -> &'a str {
        name.database.as_deref().unwrap_or(&self.context.database)
    }

    fn qualified(&self, name: &TableName) -> QualifiedName {
        QualifiedName { database: self.database_of(name).to_owned(), name: name.name.clone() }
    }
}

fn kind_of(table: &Table) -> TableKind {
    match (&table.view, table.materialization()) {
        (None, _) => TableKind::Table,
        (Some(_), None) => TableKind::View,
        (Some(_), Some(_)) => TableKind::MaterializedView,
    }
}

/// Applies IF EXISTS or IF NOT EXISTS after the fact, which holds even when another process races us.
fn excuse(result: Result<()>, is_excused: bool, codes: &[ErrorCode]) -> Result<()> {
    result.or_else(|error| if is_excused && codes.contains(&error.code) { Ok(()) } else { Err(error) })
}

/// A local path is made absolute, so that it means the same from every working folder.
fn stored_location(text: &str) -> Result<String> {
    Ok(Location::parse(text)?.to_string())
}

fn refuse_system_database(name: &str, position: Position) -> Result<()> {
    if is_system_database(name) {
        return Err(error!(NotSupported, "'{name}' is built in, and can only be queried").at(position));
    }
    Ok(())
}

/// A dollar sign is kept for system tables.
fn check_object_name(name: &str, position: Position) -> Result<()> {
    if name.contains(|character: char| character == '$' || character.is_control()) {
        return Err(error!(NotSupported, "The name {name:?} holds a '$' or a control character").at(position));
    }
    check_name_length(name).map_err(|error| error.at(position))
}

fn check_name_length(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_BYTES {
        bail!(NotSupported, "The name '{name:.40}...' is longer than {MAX_NAME_BYTES} bytes");
    }
    Ok(())
}
