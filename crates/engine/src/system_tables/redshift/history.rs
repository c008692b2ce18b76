//! The statements that a user may see, their scans of external tables, and the bad data that they met.

use chrono::TimeDelta;
use itertools::Itertools;
use owlake_base::Result;
use owlake_catalog::{QueryRecord, ScanRecord, Spread};
use twox_hash::XxHash64;

use super::number_of;
use crate::statement::Statement;
use crate::subject;
use crate::system_tables::Rows;
use crate::system_tables::rows::RowsBuilder;

/// Of one query's bad values, as in Redshift.
const SAMPLES_SHOWN: usize = 10;

pub(super) async fn read(statement: &Statement) -> Result<Vec<QueryRecord>> {
    if statement.is_describing {
        return Ok(Vec::new());
    }
    let (user, mut records) = (statement.session.user(), statement.session.engine.catalog.query_history().await?);
    records.retain(|record| user.is_superuser || record.user == user.name);
    Ok(records)
}

pub(super) fn queries(records: &[QueryRecord]) -> Rows {
    let hash = |text: &str| format!("{:016x}", XxHash64::oneshot(0, text.as_bytes()));
    of_query(records, |query| query)
        .text("user_name", |query| &query.user)
        .text("label", |query| &query.label)
        .text("database", |query| &query.database)
        .text("kind", |query| match (query.kind.as_str(), query.rows_returned) {
            ("", 0) => "OTHER",
            ("", _) => "SELECT",
            (kind, _) => kind,
        })
        .text("state", |query| query.state.to_string())
        .boolean("is_reused", |query| query.cost.files_reused > 0 && query.cost.files_read == 0)
        .instant("started_at", |query| query.started_at)
        .instant("ended_at", |query| query.started_at + TimeDelta::microseconds(query.elapsed_micros.cast_signed()))
        .bigint("elapsed", |query| query.elapsed_micros)
        .bigint("planning", |query| query.planning_micros)
        .bigint("lock_wait", |query| query.lock_wait_micros)
        .bigint("queued", |query| query.queued_micros)
        .optional_text("queue", |query| query.queue.as_ref().map(|(name, _)| name))
        .optional_integer("service_class", |query| query.queue.as_ref().map(|(_, number)| *number))
        .optional_text("usage_limit", |query| Some(query.breached_limits.join(", ")).filter(|names| !names.is_empty()))
        .text("uuid", |query| &query.id)
        .optional_text("error", |query| query.error_message.as_ref())
        .bigint("rows_returned", |query| query.rows_returned)
        .bigint("bytes_returned", |query| query.bytes_returned)
        .text("sql", |query| &query.sql)
        .text("text_hash", |query| hash(&query.sql))
        .text("shape_hash", |query| hash(&subject::of(&query.database, &query.sql)))
        .finish()
}

pub(super) fn rule_actions(records: &[QueryRecord]) -> Rows {
    let actions =
        records.iter().flat_map(|query| query.rule_actions.iter().map(move |action| (query, action))).collect_vec();
    of_query(&actions, |(query, _)| query)
        .instant("acted_at", |(_, it)| it.time)
        .text("queue", |(_, it)| &it.queue)
        .integer("service_class", |(_, it)| it.service_class)
        .text("rule", |(_, it)| &it.rule)
        .text("action", |(_, it)| &it.action)
        .finish()
}

pub(super) fn scans(records: &[QueryRecord]) -> Rows {
    let scans = records
        .iter()
        .flat_map(|query| external(query).enumerate().map(move |(index, scan)| (query, scan, index)))
        .collect_vec();
    let mut rows = of_query(&scans, |(query, ..)| query)
        .integer("number", |(.., index)| *index)
        .text("state", |(query, ..)| query.state.to_string())
        .text("sql", |(query, ..)| &query.sql)
        .text("table_name", |(_, scan, _)| &scan.table)
        .text("location", |(_, scan, _)| &scan.location)
        .text("format", |(_, scan, _)| &scan.format)
        .boolean("is_nested", |(_, scan, _)| scan.detail.is_nested)
        .instant("started_at", |(query, scan, _)| scan.detail.started_at.max(query.started_at))
        .instant("ended_at", |(query, scan, _)| scan.detail.ended_at.max(query.started_at))
        .bigint("partitions_total", |(_, scan, _)| scan.cost.partitions_total)
        .bigint("partitions_qualified", |(_, scan, _)| scan.detail.partitions_qualified.min(scan.cost.partitions_total))
        .bigint("partitions_read", |(_, scan, _)| scan.cost.partitions_read)
        .bigint("files_read", |(_, scan, _)| scan.cost.files_read)
        .bigint("rows_scanned", |(_, scan, _)| scan.rows_scanned)
        .bigint("bytes_scanned", |(_, scan, _)| scan.cost.bytes_scanned)
        .bigint("rows_returned", |(_, scan, _)| scan.rows_returned)
        .bigint("bytes_returned", |(_, scan, _)| scan.detail.bytes_returned)
        .bigint("listing_time", |(_, scan, _)| scan.detail.listing_time)
        .optional_text("warning", |(_, scan, _)| {
            let losses = scan.losses.iter().map(|loss| format!("{} {}", loss.count, loss.problem)).join("; ");
            Some(losses).filter(|text| !text.is_empty())
        });
    type Figure = fn(&ScanRecord) -> Spread;
    let spreads: [(_, Figure); 5] = [
        ("split_bytes", |scan| scan.detail.split_bytes),
        ("request_time", |scan| scan.detail.request_time),
        ("parallelism", |scan| scan.detail.request_parallelism),
        ("retries", |scan| scan.detail.retries),
        ("slowdowns", |scan| scan.detail.slowdowns),
    ];
    for (name, spread) in spreads {
        rows = rows
            .bigint(&format!("{name}_count"), |(_, scan, _)| spread(scan).count)
            .bigint(&format!("{name}_sum"), |(_, scan, _)| spread(scan).sum)
            .bigint(&format!("{name}_max"), |(_, scan, _)| spread(scan).max)
            .double(&format!("{name}_mean"), |(_, scan, _)| spread(scan).mean());
    }
    rows.finish()
}

pub(super) fn losses(records: &[QueryRecord]) -> Rows {
    let samples = records.iter().flat_map(|query| {
        let losses = external(query).flat_map(|scan| &scan.losses);
        losses.flat_map(move |loss| loss.samples.iter().map(move |sample| (query, loss, sample))).take(SAMPLES_SHOWN)
    });
    of_query(&samples.collect_vec(), |(query, ..)| query)
        .text("file", |(.., sample)| &sample.file)
        .optional_bigint("line", |(.., sample)| sample.line)
        .optional_text("column_name", |(_, loss, _)| loss.column.as_ref())
        .text("original", |(.., sample)| &sample.text)
        .optional_text("modified", |(.., sample)| sample.modified.as_ref())
        .text("trigger_name", |(_, loss, _)| loss.handling.as_ref().map_or("UNSPECIFIED", |it| &it.trigger))
        .text("action", |(_, loss, _)| match &loss.handling {
            Some(handling) => &handling.action,
            None if loss.problem.contains("became NULL") => "SET_TO_NULL",
            None => loss.problem.as_str(),
        })
        .text("action_value", |(_, loss, _)| loss.handling.as_ref().map_or("", |it| &it.action_value))
        .integer("error_code", |(_, loss, _)| loss.handling.as_ref().map_or(0, |it| it.error_code))
        .finish()
}

pub(super) fn load_faults(records: &[QueryRecord]) -> Rows {
    let faults =
        records.iter().flat_map(|query| query.load_faults.iter().map(move |fault| (query, fault))).collect_vec();
    of_query(&faults, |(query, _)| query)
        .instant("started_at", |(query, _)| query.started_at)
        .text("database", |(query, _)| &query.database)
        .text("table_name", |(_, fault)| &fault.table)
        .text("file", |(_, fault)| &fault.file)
        .bigint("line", |(_, fault)| fault.line)
        .optional_text("column_name", |(_, fault)| fault.column.as_ref())
        .optional_text("column_type", |(_, fault)| fault.column_type.as_ref())
        .text("raw_line", |(_, fault)| &fault.raw_line)
        .text("raw_value", |(_, fault)| &fault.raw_value)
        .integer("code", |(_, fault)| fault.code)
        .text("reason", |(_, fault)| &fault.reason)
        .finish()
}

/// COPY reads files too, but no external table.
fn external(query: &QueryRecord) -> impl Iterator<Item = &ScanRecord> {
    query.scans.iter().filter(|scan| !scan.is_local && query.kind != "COPY")
}

fn of_query<T>(items: &[T], query: impl Fn(&T) -> &QueryRecord) -> RowsBuilder<'_, T> {
    Rows::of(items)
        .integer("user_id", |item| number_of(&query(item).user))
        .bigint("query_id", |item| query(item).number)
        .bigint("transaction_id", |item| query(item).transaction)
        .integer("session_id", |item| query(item).session)
}
