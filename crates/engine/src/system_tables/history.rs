//! What each statement and each reading of a table cost, and what the readings lost.

use itertools::Itertools;
use owlake_catalog::{Cost, QueryRecord};

use super::rows::{Rows, RowsBuilder};

pub fn queries(records: &[QueryRecord]) -> Rows {
    let rows = Rows::of(records)
        .text("query_id", |query| &query.id)
        .timestamp("started_at", |query| query.started_at)
        .text("query", |query| &query.sql)
        .text("database_name", |query| &query.database)
        .text("state", |query| query.state.to_string())
        .optional_text("error_name", |query| query.error_name.as_ref())
        .optional_text("error_message", |query| query.error_message.as_ref())
        .double("elapsed_ms", |query| query.elapsed_micros as f64 / 1000.0)
        .double("planning_ms", |query| query.planning_micros as f64 / 1000.0)
        .bigint("rows_returned", |query| query.rows_returned);
    with_reading(rows, |query| &query.cost)
        .bigint("tier1_requests", |query| query.cost.tier1_requests)
        .bigint("tier2_requests", |query| query.cost.tier2_requests)
        .double("dollars", |query| query.dollars)
        .double("athena_dollars", |query| query.athena_dollars)
        .text("user_name", |query| &query.user)
        .text("dialect", |query| query.dialect.to_string())
        .optional_text("queue", |query| query.queue.as_ref().map(|(name, _)| name))
        .double("queued_ms", |query| query.queued_micros as f64 / 1000.0)
        .finish()
}

pub fn scans(records: &[QueryRecord]) -> Rows {
    let scans = records.iter().flat_map(|query| query.scans.iter().map(move |scan| (query, scan))).collect_vec();
    let rows = Rows::of(&scans)
        .text("query_id", |(query, _)| &query.id)
        .timestamp("started_at", |(query, _)| query.started_at)
        .text("table_name", |(_, scan)| &scan.table)
        .text("location", |(_, scan)| &scan.location)
        .text("format", |(_, scan)| &scan.format)
        .bigint("rows_scanned", |(_, scan)| scan.rows_scanned)
        .bigint("rows_returned", |(_, scan)| scan.rows_returned);
    with_reading(rows, |(_, scan)| &scan.cost)
        .optional_text("not_reused", |(_, scan)| scan.not_reused.as_ref())
        .bigint("threads", |(_, scan)| scan.detail.streams)
        .finish()
}

/// A row for each sample.
pub fn lost_values(records: &[QueryRecord]) -> Rows {
    let scans = records.iter().flat_map(|query| query.scans.iter().map(move |scan| (query, scan)));
    let losses = scans.flat_map(|(query, scan)| scan.losses.iter().map(move |loss| (query, scan, loss)));
    let samples =
        losses.flat_map(|(query, scan, loss)| loss.samples.iter().map(move |sample| (query, scan, loss, sample)));
    Rows::of(&samples.collect_vec())
        .text("query_id", |(query, ..)| &query.id)
        .timestamp("started_at", |(query, ..)| query.started_at)
        .text("table_name", |(_, scan, ..)| &scan.table)
        .optional_text("column_name", |(.., loss, _)| loss.column.as_ref())
        .text("problem", |(.., loss, _)| &loss.problem)
        .bigint("occurrences", |(.., loss, _)| loss.count)
        .text("file", |(.., sample)| &sample.file)
        .optional_bigint("line", |(.., sample)| sample.line)
        .text("text", |(.., sample)| &sample.text)
        .finish()
}

pub(super) fn with_reading<T>(rows: RowsBuilder<'_, T>, cost: fn(&T) -> &Cost) -> RowsBuilder<'_, T> {
    rows.bigint("partitions_read", |item| cost(item).partitions_read)
        .bigint("partitions_total", |item| cost(item).partitions_total)
        .bigint("files_read", |item| cost(item).files_read)
        .bigint("files_reused", |item| cost(item).files_reused)
        .bigint("files_total", |item| cost(item).files_total)
        .bigint("bytes_scanned", |item| cost(item).bytes_scanned)
        .bigint("bytes_fetched", |item| cost(item).bytes_fetched)
}
