use owlake_base::{ErrorCode, Result};
use owlake_catalog::{HiveColumn, Materialization, Table, View};
use owlake_syntax::ddl::{CreateView, OnConflict, ViewKind};
use owlake_syntax::parse_query;

use super::create_table::check_columns;
use super::{Runner, excuse, kind_of};
use crate::write::named;

impl Runner<'_> {
    pub(super) async fn create_view(&self, create: CreateView) -> Result<()> {
        let query = parse_query(&create.sql, create.sql_start, self.context.dialect)?;
        let mut table = self.new_table(&create.view).await?;
        let may_skip = create.on_conflict == OnConflict::Skip;
        if may_skip && self.catalog.table(&table.database, &table.name).await?.is_some() {
            return Ok(());
        }
        let analyzed = self.statement.analyze_view(&query, &table)?;
        let columns = named(analyzed.columns, &create.column_names, &create.sql)
            .map_err(|error| error.at(create.view.position))?;
        table.storage.columns = columns.iter().map(HiveColumn::from).collect();
        table.parameters.extend(create.comment.map(|comment| ("comment".to_owned(), comment)));
        table.view = Some(View {
            sql: create.sql.trim().to_owned(),
            database: self.context.database.clone(),
            columns,
            has_column_list: !create.column_names.is_empty(),
            materialization: match create.kind {
                ViewKind::Plain => None,
                ViewKind::Materialized { is_incremental } => {
                    Some(Materialization { is_incremental, refreshed_at: None })
                }
            },
        });
        check_columns(&table)?;
        self.statement.require_demanded_reuse(&table, &query).await?;
        let stored = self.store_view(table, create.on_conflict == OnConflict::Replace).await;
        excuse(stored, may_skip, &[ErrorCode::TableAlreadyExists]).map_err(|error| error.at(create.view.position))
    }

    async fn store_view(&self, view: Table, or_replace: bool) -> Result<()> {
        loop {
            let taken = match self.catalog.create_table(view.clone()).await {
                Err(error) if or_replace && error.code == ErrorCode::TableAlreadyExists => error,
                result => return result,
            };
            let Some(old) = self.catalog.table(&view.database, &view.name).await? else { continue };
            if kind_of(&old) != kind_of(&view) {
                return Err(taken);
            }
            let new = Table { created_at: old.created_at, version: old.version + 1, ..view.clone() };
            if self.catalog.replace_table(&old, new).await? {
                return Ok(());
            }
        }
    }
}
