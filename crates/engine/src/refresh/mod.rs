//! Refreshes materialized views and reports. Both just run queries, whose plans reuse saved state as any do.

mod destination;
mod document;
mod report;
mod schedule;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use owlake_base::{Error, ErrorCode, Position, Result, bail, error};
use owlake_catalog::{QualifiedName, Table, View};
use owlake_formats::{LakeTable, ScanExec};
use owlake_functions::can_coerce;
use owlake_optimizer::TOO_LARGE;
use owlake_syntax::{ast, parse_query};

pub(crate) use self::destination::{check_destination, require_outside_partitions};
pub(crate) use self::report::StartedRun;
pub use self::schedule::{ScheduleEvent, Scheduler};
use crate::planning::PlannedQuery;
use crate::statement::Statement;

impl Statement {
    pub async fn refresh_view(&self, view: &Table) -> Result<()> {
        let name = QualifiedName { database: view.database.clone(), name: view.name.clone() };
        self.pin_state(&format!("view {name}"));
        self.run_view(view, &self.plan_view(view).await?, |_| Ok(())).await?;
        self.session.engine.catalog.record_refresh(vec![name], self.context.now).await
    }

    /// Fails if the view demands what its query can't have.
    pub async fn require_demanded_reuse(&self, view: &Table, query: &ast::Query) -> Result<()> {
        if !view.demands_incremental_refresh() {
            return Ok(());
        }
        self.obstacle_to_reuse(query).await?.map_or(Ok(()), |obstacle| Err(not_incremental(view, &obstacle)))
    }

    /// The tables of files that a view reads, through other views too.
    pub async fn tables_under(&self, view: &Table) -> Result<Vec<Table>> {
        let (definition, query) = query_of(view)?;
        let analyzed = self.in_database(&definition.database).analyze(&query, &[]).await;
        let mut tables = Vec::new();
        analyzed.map_err(|cause| unusable(view, cause))?.0.plan.apply(|step| {
            if let LogicalPlan::TableScan(scan) = step {
                tables
                    .extend(source_as_provider(&scan.source)?.downcast_ref::<LakeTable>().map(|it| it.table().clone()));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(tables)
    }

    /// Plans the view's own query, since selecting from the view would drop its ORDER BY.
    async fn plan_view(&self, view: &Table) -> Result<PlannedQuery> {
        let (definition, query) = query_of(view)?;
        let inside = self.in_database(&definition.database);
        let planned = async {
            inside.require_demanded_reuse(view, &query).await?;
            inside.plan(&query, &[]).await
        };
        let mut planned = planned.await.map_err(|cause| unusable(view, cause))?;
        let mut pairs = planned.columns.iter().zip(&definition.columns);
        if planned.columns.len() != definition.columns.len() || pairs.any(|(now, then)| !can_coerce(&now.ty, &then.ty))
        {
            let name = view.qualified_name();
            bail!(ViewIsStale, "View '{name}' is stale, and must be created again: its query's columns have changed");
        }
        for (column, declared) in planned.columns.iter_mut().zip(&definition.columns) {
            column.name.clone_from(&declared.name);
        }
        Ok(planned)
    }

    async fn run_view(
        &self,
        view: &Table,
        query: &PlannedQuery,
        mut take_rows: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        // The size of the state is known beforehand only if an earlier run has found it out.
        require_kept_state(view, query)?;
        let mut batches = self.execute(query)?;
        while let Some(batch) = batches.try_next().await? {
            take_rows(batch)?;
        }
        require_kept_state(view, query)
    }

    pub(crate) fn pin_state(&self, owner: &str) {
        if let Some(state) = self.scans.store().saved_state() {
            state.pin(owner);
        }
    }
}

fn query_of(view: &Table) -> Result<(&View, Box<ast::Query>)> {
    let Some(definition) = &view.view else {
        bail!(UnsupportedTableType, "'{}' is a table, not a view", view.qualified_name());
    };
    let query = parse_query(&definition.sql, Position { line: 1, column: 1 }, view.dialect);
    Ok((definition, query.map_err(|cause| unusable(view, cause))?))
}

/// A place in the view's text means nothing in the user's statement, so it goes into the message.
fn unusable(view: &Table, cause: Error) -> Error {
    if cause.position.is_none() && cause.code != ErrorCode::TableNotFound {
        return cause;
    }
    error!(InvalidView, "View '{}' cannot be used: {cause}", view.qualified_name()).with_hint(cause.hint)
}

fn require_kept_state(view: &Table, query: &PlannedQuery) -> Result<()> {
    let is_too_large = |scan: &ScanExec| scan.figures().obstacle_to_reuse.as_deref() == Some(TOO_LARGE);
    if view.demands_incremental_refresh() && owlake_optimizer::scans_in(&query.plan).into_iter().any(is_too_large) {
        let hint = "Raise --state-size or --memory-limit, or group by less.".to_owned();
        return Err(not_incremental(view, TOO_LARGE).with_hint(hint));
    }
    Ok(())
}

fn not_incremental(view: &Table, obstacle: &str) -> Error {
    error!(NotSupported, "'{}' can't be refreshed incrementally: {obstacle}", view.qualified_name())
        .with_hint("Without refresh = 'incremental', each refresh of it reads all of its files.".to_owned())
}
