//! Queries that are run again and again for a small answer, which a published report would give for one request.

use itertools::Itertools;
use owlake_base::{Dialect, Result};
use owlake_catalog::QueryRecord;
use owlake_syntax::redshift::quote_name;
use owlake_syntax::{Statement as Parsed, ddl, parse};
use twox_hash::XxHash32;

use super::rewrite::sibling;
use super::{Finding, Saving};
use crate::statement::Statement;

const REPEATS: usize = 10;
const MAX_ROWS: u64 = 10_000;
/// A query that takes fewer costs no more than fetching its report would.
const MIN_REQUESTS: f64 = 3.0;

pub(super) async fn findings(statement: &Statement, history: &[&QueryRecord]) -> Result<Vec<Finding>> {
    let (reports, mut findings) = (statement.session.engine.catalog.reports().await?, Vec::new());
    let candidates = history
        .iter()
        .filter(|query| query.dialect == Dialect::Athena && (1..=MAX_ROWS).contains(&query.rows_returned));
    let groups = candidates
        .into_group_map_by(|query| (&query.database, query.sql.trim()))
        .into_iter()
        .filter(|(_, runs)| runs.len() >= REPEATS)
        .sorted_by_key(|(key, _)| *key)
        .collect_vec();
    for ((database, sql), runs) in groups {
        let mean = |figure: fn(&QueryRecord) -> u64| {
            runs.iter().map(|query| figure(query)).sum::<u64>() as f64 / runs.len() as f64
        };
        let (requests, name) =
            (mean(|query| query.cost.requests()), format!("repeated_{:08x}", XxHash32::oneshot(0, sql.as_bytes())));
        let Some(scan) = runs[0].scans.iter().find(|scan| !scan.is_local) else { continue };
        let (Ok(Parsed::Query(query)), Some(folder)) =
            (parse(sql, Dialect::Athena), sibling(&scan.location, "reports"))
        else {
            continue;
        };
        if requests < MIN_REQUESTS || reports.iter().any(|status| status.report.name.name == name) {
            continue;
        }
        let mut inside = statement.in_database(database);
        inside.context.dialect = Dialect::Athena;
        let Ok(description) = inside.examine(&query, &[]).await else { continue };
        let names = description.columns.iter().map(|column| column.name.to_lowercase()).collect_vec();
        let names = names.iter().enumerate().map(|(index, own)| {
            quote_name(&if names[..index].contains(own) { format!("{own}_{index}") } else { own.clone() })
        });
        let (view, destination) = (ddl::quote_name(&name), ddl::quote_string(&format!("{folder}{name}.json")));
        findings.push(Finding {
            table: scan.table.clone(),
            kind: "repeated_query",
            evidence: format!("This ran {} times, with {requests:.0} requests each time: {sql:.200}", runs.len()),
            saving: Saving { bytes: mean(|it| it.cost.bytes_scanned), requests: requests - 1.0, seconds: mean(|it| it.elapsed_micros) / 1e6 },
            runs: runs.len(),
            dialect: Dialect::Athena,
            fix: format!(
                "-- Its readers then fetch the JSON file, which is as old as its last refresh.\nUSE {};\n\
                 CREATE MATERIALIZED VIEW {} ({}) AS\n{sql}\n;\n\
                 CREATE REPORT {view} FROM {view} TO {destination} REFRESH EVERY INTERVAL '1' HOUR;\nREFRESH REPORT {view};",
                ddl::quote_name(database),
                quote_name(&name),
                names.format(", "),
            ),
        });
    }
    Ok(findings)
}
