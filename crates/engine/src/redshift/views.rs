//! Views: bound, late-binding and materialized.

use std::collections::BTreeMap;

use itertools::Itertools;
use owlake_base::{Column, Dialect, ErrorCode, Result, Type, bail, error};
use owlake_catalog::{Definition, LocalTable, Object, QualifiedName, SchemaView, TableSource};
use owlake_syntax::ddl::{Command, TableName};
use owlake_syntax::redshift::{CreateSchemaView, Materialized, quote_name};

use super::names::{LATE_SCOPE, Relation, scope_of};
use super::tables::{check_columns, columns_of_query, renamed, set_keys};
use super::{own_query, unplaced};
use crate::statement::Statement;
use crate::warehouse::{Intent, TEMPORARY_SCHEMA};

impl Statement {
    pub(super) async fn create_schema_view(&self, create: CreateSchemaView) -> Result<()> {
        let name = self.new_name(&create.view, false).await?;
        let old = self.work.claim(&name, Intent::Change).await?.0;
        if old.as_ref().is_some_and(|old| !create.or_replace || old.table().is_some()) {
            return Err(error!(TableAlreadyExists, "Table '{name}' already exists").at(create.view.position));
        }
        if name.database == TEMPORARY_SCHEMA {
            bail!(NotSupported, "A view cannot be temporary");
        }
        let view =
            if create.is_late_binding { self.late_view(&create).await? } else { self.bound_view(&create).await? };
        let definition = match &create.materialized {
            None => Definition::View(view),
            Some(Materialized { layout, interval_seconds }) => {
                let mut table =
                    LocalTable { columns: columns_of_query(view.columns.clone(), &[])?, ..LocalTable::default() };
                check_columns(&table)?;
                set_keys(&mut table, layout)?;
                table.source =
                    Some(TableSource { view, interval_seconds: *interval_seconds, ..TableSource::default() });
                self.recompute(&name, &mut table).await?;
                Definition::Table(table)
            }
        };
        let comment = old.as_ref().and_then(|old| old.comment.clone());
        self.work.put(name.clone(), Some(Object { comment, ..self.new_object(definition) }));
        if old.is_some() && !create.is_late_binding {
            self.columns_of(&name).await?;
        }
        self.require_working_dependents(&name, false).await
    }

    async fn bound_view(&self, create: &CreateSchemaView) -> Result<SchemaView> {
        let description = self.examine(&*create.query.query()?, &[]).await?;
        let mut bindings = BTreeMap::new();
        for (written, (name, is_external)) in description.bindings {
            if name.database == TEMPORARY_SCHEMA {
                bail!(NotSupported, "A view cannot read the temporary table '{}'", name.name);
            }
            if is_external && create.materialized.is_none() {
                return Err(error!(NotSupported, "A view of the external table '{name}' must bind late")
                    .with_hint("End the statement with WITH NO SCHEMA BINDING.".to_owned()));
            }
            bindings.insert(written, name);
        }
        let columns = renamed(description.columns, &create.column_names)?;
        Ok(SchemaView { sql: create.query.text.clone(), columns, is_late_binding: false, bindings })
    }

    /// Its tables need not exist yet.
    async fn late_view(&self, create: &CreateSchemaView) -> Result<SchemaView> {
        let named = |name: &String| Column { name: name.clone(), ty: Type::Unknown };
        let mut columns = create.column_names.iter().map(|name| named(&name.text)).collect_vec();
        match self.in_database(LATE_SCOPE).examine(&*create.query.query()?, &[]).await {
            Ok(description) => {
                let all = renamed(description.columns, &create.column_names)?;
                columns = all.iter().filter(|_| !columns.is_empty()).map(|column| named(&column.name)).collect();
            }
            Err(error)
                if matches!(
                    error.code,
                    ErrorCode::TableNotFound | ErrorCode::ColumnNotFound | ErrorCode::InvalidView
                ) =>
            {
                self.warn(format!("The view cannot be queried yet: {}.", error.message));
            }
            Err(error) => return Err(error),
        }
        Ok(SchemaView { sql: create.query.text.clone(), columns, is_late_binding: true, ..SchemaView::default() })
    }

    pub(super) async fn refresh_materialized(&self, written: &TableName) -> Result<()> {
        let name = match self.relation(written).await? {
            (_, Relation::External(view)) => {
                let name = TableName { database: Some(view.database.clone()), ..written.clone() };
                let mut statement = self.clone();
                statement.context.dialect = Dialect::Athena;
                return statement.run_in_catalog(Command::RefreshView(name)).await;
            }
            (name, _) => name,
        };
        let mut claimed = self.claim_stored(&name, Intent::Change).await?;
        self.recompute(&name, &mut claimed.table).await.map_err(|error| unplaced(error).at(written.position))?;
        self.put_table(claimed);
        Ok(())
    }

    /// The query runs as any does, so it reads only the files that are new since it last ran.
    async fn recompute(&self, name: &QualifiedName, table: &mut LocalTable) -> Result<()> {
        let Some(source) = &mut table.source else {
            bail!(UnsupportedTableType, "'{name}' is not a materialized view")
        };
        source.refreshed_at = chrono::Utc::now();
        let (query, scope) = (own_query(&source.view.sql)?, scope_of(&source.view));
        self.pin_state(&format!("materialized view {name}"));
        table.files.clear();
        let rows = self.in_database(&scope).fill(name, table, &query, &[]).await?;
        self.note(format!("Materialized view '{name}' has {rows} rows."));
        Ok(())
    }

    /// Those that `SELECT *` would give now.
    pub(crate) async fn columns_of(&self, name: &QualifiedName) -> Result<Vec<Column>> {
        let schema = name.database.split('.').map(quote_name).join(".");
        let query = own_query(&format!("SELECT * FROM {schema}.{}", quote_name(&name.name)))?;
        Ok(self.examine(&query, &[]).await.map_err(unplaced)?.columns)
    }

    /// The views, materialized or not, that are bound to the object.
    pub(super) async fn dependents(&self, name: &QualifiedName) -> Result<Vec<(QualifiedName, SchemaView)>> {
        let views =
            self.work.objects().await?.into_iter().filter_map(|(own, object)| Some((own, object.view()?.clone())));
        Ok(views.filter(|(_, view)| view.bindings.values().contains(name)).collect())
    }

    /// For after a change to an object's columns. The views that it broke are dropped, or forbid it.
    pub(super) async fn require_working_dependents(&self, name: &QualifiedName, cascade: bool) -> Result<()> {
        for (dependent, view) in self.dependents(name).await? {
            let now = self.in_database(&scope_of(&view)).examine(&*own_query(&view.sql)?, &[]).await;
            match now.is_ok_and(|now| now.columns.len() >= view.columns.len()) {
                true => {}
                false if cascade => self.drop_objects(vec![dependent], true).await?,
                false => {
                    bail!(DependentObjectsExist, "View '{dependent}' depends on what this would change in '{name}'")
                }
            }
        }
        Ok(())
    }
}
