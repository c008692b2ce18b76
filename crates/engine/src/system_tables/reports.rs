//! Materialized views and reports, with how their refreshes went.

use std::sync::Arc;

use arrow::array::StringViewArray;
use itertools::Itertools;
use owlake_base::Type;
use owlake_catalog::{ReportRun, ReportStatus, Table};
use owlake_syntax::ddl::interval_text;

use super::history::with_reading;
use super::rows::Rows;

pub fn materialized_views(tables: &[Arc<Table>]) -> Rows {
    let views = tables.iter().filter_map(|table| Some((&table.name, table.materialization()?))).collect_vec();
    Rows::of(&views)
        .text("view_name", |(name, _)| name)
        .text("refresh", |(_, view)| if view.is_incremental { "incremental" } else { "auto" })
        .optional_timestamp("refreshed_at", |(_, view)| view.refreshed_at)
        .finish()
}

pub fn reports(reports: &[ReportStatus]) -> Rows {
    let views = |status: &ReportStatus| {
        let views = status.report.views.iter();
        let database = &status.report.name.database;
        views.map(|view| if view.database == *database { view.name.clone() } else { view.to_string() }).join(", ")
    };
    let error = |run: &ReportRun| Some(format!("{}: {}", run.error_name.as_ref()?, run.error_message.as_ref()?));
    Rows::of(reports)
        .text("report_name", |status| &status.report.name.name)
        .text("views", views)
        .text("destination", |status| &status.report.destination)
        .optional_text("refresh_every", |status| status.report.interval_seconds.map(interval_text))
        .optional_timestamp("as_of", |status| Some(status.publication.as_ref()?.as_of))
        .optional_timestamp("last_run_at", |status| Some(status.last_run.as_ref()?.started_at))
        .optional_text("last_state", |status| Some(status.last_run.as_ref()?.state.to_string()))
        .optional_bigint("last_requests", |status| status.last_run.as_ref().map(requests))
        .optional_text("last_error", |status| error(status.last_run.as_ref()?))
        .finish()
}

/// Of every database.
pub fn all_reports(statuses: &[ReportStatus]) -> Rows {
    let mut rows = reports(statuses);
    let databases = statuses.iter().map(|status| &status.report.name.database);
    rows.push("database_name", Type::VARCHAR, Arc::new(StringViewArray::from_iter_values(databases)));
    rows
}

pub fn report_runs(runs: &[ReportRun]) -> Rows {
    let rows = Rows::of(runs)
        .text("database_name", |run| &run.report.database)
        .text("report_name", |run| &run.report.name)
        .text("query_id", |run| &run.query_id)
        .timestamp("started_at", |run| run.started_at)
        .timestamp("as_of", |run| run.as_of)
        .boolean("scheduled", |run| run.is_scheduled)
        .text("state", |run| run.state.to_string())
        .boolean("published", |run| run.is_published)
        .optional_text("error_name", |run| run.error_name.as_ref())
        .optional_text("error_message", |run| run.error_message.as_ref())
        .double("elapsed_ms", |run| run.elapsed_micros as f64 / 1000.0);
    with_reading(rows, |run| &run.cost).bigint("requests", requests).double("dollars", |run| run.dollars).finish()
}

fn requests(run: &ReportRun) -> u64 {
    run.cost.tier1_requests + run.cost.tier2_requests
}
