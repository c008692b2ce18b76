//! What is wrong with a table for the queries that it really gets.

use itertools::Itertools;
use owlake_base::Dialect;
use owlake_catalog::{FilterKind, ScanRecord};
use owlake_syntax::redshift::quote_name;

use super::rewrite::Rewrite;
use super::subject::Subject;
use super::{Finding, SMALL_TABLE_BYTES, Saving, size};

/// Fewer scans than this are no habit.
const HABIT: usize = 3;
const SELECTIVE: f64 = 0.25;
const WASTEFUL: f64 = 0.02;
const MAX_PARTITION_VALUES: usize = 100;
const HOT_SCANS: usize = 10;
const MAX_LOCAL_BYTES: u64 = 1 << 30;

pub(super) fn findings(subject: &Subject) -> Vec<Finding> {
    [poorly_filtered(subject), hot(subject)].into_iter().flatten().collect()
}

/// For the column whose conditions waste the most bytes. Of three cures, the first that applies is named.
fn poorly_filtered(subject: &Subject) -> Option<Finding> {
    let Subject { survey, table, .. } = subject;
    // A scan that read little of the table is well served already.
    let costly =
        subject.scans.iter().map(|(_, scan)| *scan).filter(|scan| scan.cost.bytes_scanned >= SMALL_TABLE_BYTES / 2);
    let by_column = costly
        .flat_map(|scan| scan.detail.filters.iter().map(move |(column, kind)| (column, (scan, *kind))))
        .into_group_map();
    let sum = |scans: &[(&ScanRecord, FilterKind)], figure: fn(&ScanRecord) -> u64| {
        scans.iter().map(|(scan, _)| figure(scan)).sum::<u64>() as f64
    };
    let habits =
        by_column.into_iter().filter(|(_, scans)| scans.len() >= HABIT).sorted_by_key(|(column, _)| *column).map(
            |(column, scans)| {
                let kept = sum(&scans, |scan| scan.rows_returned) / sum(&scans, |scan| scan.rows_scanned).max(1.0);
                (sum(&scans, |scan| scan.cost.bytes_scanned) * (1.0 - kept), kept, column, scans)
            },
        );
    let (wasted, kept, column, scans) =
        habits.filter(|habit| habit.1 < SELECTIVE).max_by(|left, right| left.0.total_cmp(&right.0))?;
    let position = table.storage.columns.iter().position(|own| own.name == *column)?;
    let all_are = |kinds: &[FilterKind]| scans.iter().all(|(_, kind)| kinds.contains(kind));
    let habit = format!(
        "{} scans filtered on '{column}', and kept {:.2}% of the rows that they read.",
        scans.len(),
        100.0 * kept
    );
    let sample = subject.samples.iter().find(|sample| sample.column.name == *column);
    let few_values = sample.filter(|it| {
        (2..=MAX_PARTITION_VALUES).contains(&it.distinct)
            && it.values >= 10 * it.distinct
            && !it.column.ty.is_floating()
    });
    let sorted = Rewrite { order: vec![column.clone()], ..Rewrite::default() };

    let (kind, evidence, rewrite) = match (few_values, survey.overlaps.get(position).copied().flatten()) {
        (Some(sample), _)
            if all_are(&[FilterKind::Equality])
                && subject.bytes / (survey.partitions * sample.distinct) as u64 >= 1 << 20 =>
        {
            let keys = table.partition_keys.iter().map(|key| key.name.clone()).chain([column.clone()]).collect();
            let evidence =
                format!("{habit} A sample has {} values of it, and it is no partition key.", sample.distinct);
            ("missing_partition", evidence, Rewrite { partition_keys: Some(keys), ..Rewrite::default() })
        }
        (_, Some(overlap @ 0.5..)) if all_are(&[FilterKind::Equality, FilterKind::Range]) => (
            "unsorted",
            format!(
                "{habit} Its bounds overlap in {:.0}% of the pairs of blocks, so they skip little.",
                100.0 * overlap
            ),
            sorted,
        ),
        (_, overlap) if kept < WASTEFUL && overlap.is_none_or(|overlap| overlap >= 0.5) => {
            ("wasteful_scans", format!("{habit} Sorted by it, those rows would lie together."), sorted)
        }
        _ => return None,
    };
    let saving = Saving::of_bytes(wasted / scans.len() as f64);
    Some(Finding { runs: scans.len(), ..subject.finding(kind, evidence, saving, &rewrite) })
}

fn hot(subject: &Subject) -> Option<Finding> {
    let Subject { table, survey, bytes, .. } = subject;
    let newest = survey.files.iter().map(|file| file.modified).max()?;
    let since = subject
        .scans
        .iter()
        .filter(|(query, scan)| query.started_at >= newest && scan.cost.bytes_fetched > 0)
        .collect_vec();
    // One query that repeats is better made a report.
    let queries = since.iter().map(|(query, _)| &query.sql).unique().count();
    if !subject.is_on_s3() || *bytes > MAX_LOCAL_BYTES || since.len() < HOT_SCANS || queries < HOT_SCANS / 2 {
        return None;
    }
    let requests =
        since.iter().map(|(_, scan)| scan.detail.request_time.count + 1).sum::<u64>() as f64 / since.len() as f64;
    let (name, source) = (
        quote_name(&table.name),
        format!("awsdatacatalog.{}.{}", quote_name(&table.database), quote_name(&table.name)),
    );
    Some(Finding {
        table: table.qualified_name(),
        kind: "hot_external_data",
        evidence: format!(
            "{} scans by {queries} different queries have fetched from its {} on S3 since its files last changed.",
            since.len(),
            size(*bytes)
        ),
        saving: Saving { requests, ..Saving::of_bytes(subject.bytes_per_run()) },
        runs: since.len(),
        dialect: Dialect::Redshift,
        fix: format!(
            "-- Queries in either dialect then read the copy by this name. It is as old as its last refresh.\n\
             CREATE MATERIALIZED VIEW public.{name} REFRESH EVERY INTERVAL '1' DAY AS SELECT * FROM {source};"
        ),
    })
}
