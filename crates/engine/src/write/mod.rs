//! CREATE TABLE AS, INSERT INTO and UNLOAD. The statement stages its files, and its supervisor then commits them or
//! takes them back, which no cancellation interrupts.

mod columns;
mod commit;
mod files;
mod properties;

use std::sync::Arc;

use itertools::Itertools;
use owlake_analyzer::Shape;
use owlake_base::{Column, Result, bail, error};
use owlake_catalog::{HiveColumn, Table, is_hidden};
use owlake_formats::WriteFormat;
use owlake_optimizer::Analyzed;
use owlake_storage::{ListRequest, Location, Staging};
use owlake_syntax::ast;
use owlake_syntax::ddl::{Name, TableKind};
use owlake_syntax::write::{NewTable, Property, Target, Write};

pub(crate) use self::columns::{named, positions, shape, stored as stored_column};
pub use self::commit::Written;
pub(crate) use self::commit::{PendingWrite, Registration};
pub(crate) use self::files::FileLayout;
use self::files::FileWriter;
use crate::commands::{Runner, check_columns};
use crate::statement::Statement;

/// Where a write's rows go.
struct Destination {
    /// For UNLOAD, one that is in no catalog.
    table: Table,
    /// For each of the table's columns, the query's column that fills it.
    sources: Vec<Option<usize>>,
    registration: Registration,
}

impl Statement {
    pub(crate) async fn write(&self, write: Write, parameters: &[ast::Expr]) -> Result<()> {
        let runner = Runner::new(self);
        let Write { target, query } = write;
        let columns = self.analyze(&query, parameters).await?.1;
        let destination = match &target {
            Target::NewTable(new) => match self.new_table(new, columns).await? {
                Some(table) => Destination::whole(table, Registration::NewTable),
                None => return Ok(()),
            },
            Target::Table { table, column_names } => {
                let table = Table::clone(&*runner.table_of_kind(table, TableKind::Table).await?);
                let sources = columns::sources(&table, column_names, &columns)?;
                Destination { table, sources, registration: Registration::Partitions }
            }
            Target::Folder { location, properties } => {
                Destination::whole(folder(location, properties, columns)?, Registration::None)
            }
        };
        let Destination { table, sources, registration } = destination;
        let table = Arc::new(table);
        let shape = |values| columns::shape(values, &table, &sources, &self.context);
        let has_rows = !matches!(target, Target::NewTable(NewTable { with_data: false, .. }));
        self.write_table(table.clone(), registration, has_rows.then_some((&query, parameters, &shape))).await.map(drop)
    }

    /// Stages the rows of a query, whose shape gives it the table's columns. Says how many there are.
    pub(crate) async fn write_table(
        &self,
        table: Arc<Table>,
        registration: Registration,
        rows: Option<(&ast::Query, &[ast::Expr], Shape<'_>)>,
    ) -> Result<u64> {
        table.require_plain_files()?;
        files::require_writable(&table)?;
        let layout = FileLayout::of(&table)?;
        let format = WriteFormat::new(&table, self.session.engine.block_bytes().min(layout.max_bytes as usize / 4))?;
        let analyzed = match rows {
            Some((query, parameters, shape)) => Some(self.analyze_shaped(query, parameters, shape).await?.0),
            None => None,
        };
        if registration != Registration::Partitions {
            self.require_empty(&Location::parse(&table.storage.location)?).await?;
        }
        let pending = self.begin_write(table, registration);
        match analyzed {
            Some(analyzed) => self.write_files(&pending, format, layout, &analyzed).await,
            None => Ok(0),
        }
    }

    pub(crate) fn begin_write(&self, table: Arc<Table>, registration: Registration) -> Arc<PendingWrite> {
        let staging = Staging::new(self.scans.store().clone(), registration != Registration::NewTable);
        self.facts.lock().write.insert(Arc::new(PendingWrite::new(table, registration, staging))).clone()
    }

    pub(crate) async fn write_files(
        &self,
        pending: &Arc<PendingWrite>,
        format: WriteFormat,
        layout: FileLayout,
        analyzed: &Analyzed,
    ) -> Result<u64> {
        let planner = self.planner().await?;
        let writer = FileWriter::new(self, pending.clone(), format, layout);
        let plan = writer.arrange(&planner, planner.plan(analyzed, &self.siblings).await?)?;
        self.note_execution();
        writer.run(plan, planner.task_context()).await?;
        Ok(pending.files().iter().map(|(_, rows, _)| rows).sum())
    }

    /// `None` if it exists and may.
    async fn new_table(&self, new: &NewTable, columns: Vec<Column>) -> Result<Option<Table>> {
        let mut table = Runner::new(self).new_table(&new.table).await?;
        let catalog = &self.session.engine.catalog;
        if catalog.table(&table.database, &table.name).await?.is_some() {
            if new.if_not_exists {
                self.note(format!("Table {} already exists, so nothing was written.", table.qualified_name()));
                return Ok(None);
            }
            let error = error!(TableAlreadyExists, "Table '{}' already exists", table.qualified_name());
            return Err(error.at(new.table.position));
        }
        let columns = columns::named(columns, &new.column_names, &self.sql).map_err(|it| it.at(new.table.position))?;
        table.storage.columns = columns.iter().map(columns::stored).try_collect()?;
        table.parameters.extend(new.comment.clone().map(|comment| ("comment".to_owned(), comment)));
        properties::apply(&new.properties, &mut table, properties::FOR_TABLES)?;
        if table.storage.location.is_empty() {
            let database = catalog.database(&table.database).await?.and_then(|database| database.location);
            table.storage.location = match (self.session.new_table_folder(), database) {
                (Some(folder), _) => folder,
                (None, Some(database)) => Location::parse(&database)?.join(&table.name),
                (None, None) if catalog.is_shared() => {
                    let message = "Other machines share this catalog, so the table needs an external_location";
                    return Err(
                        error!(InvalidTableProperty, "{message}, or its database a LOCATION").at(new.table.position)
                    );
                }
                (None, None) => Location::parse(&self.session.engine.tables_folder().to_string_lossy())?.join(&self.id),
            }
            .to_string();
        }
        check_columns(&table)?;
        Ok(Some(table))
    }

    async fn require_empty(&self, location: &Location) -> Result<()> {
        let prefix = location.folder();
        let mut resume_after = Some(prefix.clone());
        while let Some(after) = resume_after {
            let request = ListRequest { prefix: prefix.clone(), after, max_files: ListRequest::MAX_FILES };
            let page = self.scans.store().list_page(request).await?;
            let mut names = page.files.iter().filter_map(|file| file.location.relative_to(&prefix));
            if let Some(name) = names.find(|name| !is_hidden(name)) {
                return Err(error!(HivePathAlreadyExists, "Target directory {prefix} is not empty: it holds {name}")
                    .with_hint("Name another location, or delete the files there first.".to_owned()));
            }
            resume_after = page.resume_after;
        }
        Ok(())
    }
}

impl Destination {
    fn whole(table: Table, registration: Registration) -> Self {
        Self { sources: (0..table.columns().count()).map(Some).collect(), table, registration }
    }
}

fn folder(location: &str, properties: &[Property], columns: Vec<Column>) -> Result<Table> {
    let mut table = Table { name: location.to_owned(), ..Table::default() };
    let lower = |column: HiveColumn| HiveColumn { name: column.name.to_lowercase(), ..column };
    table.storage.columns = columns.iter().map(columns::stored).map_ok(lower).try_collect()?;
    if !properties.iter().any(|Property { name: Name { text, .. }, .. }| text == "format") {
        bail!(InvalidTableProperty, "UNLOAD needs a format, as in WITH (format = 'PARQUET')");
    }
    properties::apply(properties, &mut table, properties::FOR_FOLDERS)?;
    table.storage.location = Location::parse(location)?.to_string();
    check_columns(&table)?;
    Ok(table)
}
