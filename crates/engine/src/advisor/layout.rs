//! What is wrong with a table's files, whoever reads them.

use itertools::Itertools;
use owlake_base::Type;
use owlake_formats::SurveyedFile;
use owlake_syntax::redshift::quote_name;

use super::rewrite::{Rewrite, string};
use super::subject::{ColumnSample, Subject};
use super::{BYTES_PER_SECOND, Finding, SMALL_TABLE_BYTES, Saving, size};

const TINY_BYTES: u64 = 1 << 20;
const MANY: usize = 100;
const HUGE_BYTES: u64 = 512 << 20;
/// What compression usually leaves.
const COMPRESSED_SHARE: f64 = 0.3;
const SECONDS_PER_FILE: f64 = 0.0005;

pub(super) fn findings(subject: &Subject) -> Vec<Finding> {
    let of_any_size = [too_many_files(subject)];
    let of_bytes = [row_format, no_compression, uneven_work, string_dates, oversized_varchars];
    of_any_size
        .into_iter()
        .chain(of_bytes.iter().filter(|_| !subject.is_small()).map(|find| find(subject)))
        .flatten()
        .collect()
}

fn row_format(subject: &Subject) -> Option<Finding> {
    let Subject { survey, table, .. } = subject;
    let columns = table.storage.columns.len() as f64;
    let used = subject.mean(|scan| scan.detail.columns_read);
    let usage =
        used.map(|used| format!(" Queries use {used:.1} of its {columns} columns on average.")).unwrap_or_default();
    let evidence =
        format!("It has {} of {}, of which every query reads all columns.{usage}", size(subject.bytes), survey.format);
    let left = used.map_or(0.5, |used| used / columns)
        * if survey.files.iter().any(|it| it.is_compressed == Some(false)) { COMPRESSED_SHARE } else { 1.0 };
    let saving = Saving::of_bytes(subject.bytes_per_run() * (1.0 - left));
    (!survey.is_columnar).then(|| subject.finding("row_format", evidence, saving, &Rewrite::default()))
}

fn no_compression(subject: &Subject) -> Option<Finding> {
    let plain: u64 =
        subject.survey.files.iter().filter(|file| file.is_compressed == Some(false)).map(|file| file.bytes).sum();
    let evidence = format!("{} of its {} are not compressed.", size(plain), size(subject.bytes));
    let saving =
        Saving::of_bytes(subject.bytes_per_run() * plain as f64 / subject.bytes as f64 * (1.0 - COMPRESSED_SHARE));
    (plain >= SMALL_TABLE_BYTES).then(|| subject.finding("no_compression", evidence, saving, &Rewrite::default()))
}

/// Either its partitions hold many tiny files each, or they are tiny themselves.
fn too_many_files(subject: &Subject) -> Option<Finding> {
    let Subject { survey, table, bytes, .. } = subject;
    let (files, partitions) = (survey.files.len(), survey.partitions.max(1));
    let saving = |files_left: usize| {
        let spared = subject.files_per_run() * (1.0 - files_left as f64 / files as f64);
        Saving {
            requests: if subject.is_on_s3() { spared } else { 0.0 },
            seconds: spared * SECONDS_PER_FILE,
            ..Saving::default()
        }
    };
    // Queries that each pick a few partitions would only read more if they were merged.
    let reads_many = subject.mean(|scan| scan.cost.partitions_read).is_none_or(|read| read >= 10.0);
    if let Some((last, kept)) = table
        .partition_keys
        .split_last()
        .filter(|_| partitions >= MANY && bytes / (partitions as u64) < TINY_BYTES && reads_many)
    {
        let evidence = format!(
            "Its {partitions} partitions hold {} each. Sorted by '{}', fewer files would skip as much.",
            size(bytes / partitions as u64),
            last.name
        );
        let partition_keys = Some(kept.iter().map(|key| key.name.clone()).collect());
        let rewrite = Rewrite { partition_keys, order: vec![last.name.clone()], ..Rewrite::default() };
        return Some(subject.finding("partitions_too_fine", evidence, saving(partitions.div_ceil(20)), &rewrite));
    }
    (files >= MANY && files >= 4 * partitions && bytes / (files as u64) < TINY_BYTES).then(|| {
        let evidence =
            format!("Its {files} files hold {} each, and each one costs a request.", size(bytes / files as u64));
        subject.finding("tiny_files", evidence, saving(partitions), &Rewrite::default())
    })
}

/// A query takes as long as its longest piece of work. Of three causes, the first that applies is named.
fn uneven_work(subject: &Subject) -> Option<Finding> {
    let Subject { survey, bytes, threads, .. } = subject;
    let piece = |file: &SurveyedFile| file.bytes / file.splits;
    let largest = survey.files.iter().max_by_key(|file| piece(file))?;
    let (splits, median) = (
        survey.files.iter().map(|file| file.splits).sum::<u64>(),
        survey.files.iter().map(piece).sorted().nth(survey.files.len() / 2)?,
    );
    let (place, longest) = (&largest.location, piece(largest));
    let (kind, evidence) = match () {
        () if longest > HUGE_BYTES => {
            ("unsplittable_files", format!("{place} has {} that one thread must read alone.", size(longest)))
        }
        () if survey.files.len() >= 4
            && longest >= SMALL_TABLE_BYTES
            && longest > 4 * median
            && longest > bytes / *threads as u64 =>
        {
            (
                "skew",
                format!("One thread reads {} of {place}, while the typical piece has {}.", size(longest), size(median)),
            )
        }
        () if splits < *threads as u64 && longest >= SMALL_TABLE_BYTES && !survey.is_columnar
            || longest >= 8 * SMALL_TABLE_BYTES && splits < *threads as u64 =>
        {
            ("too_few_splits", format!("Its files make {splits} piece(s) of work, for {threads} threads."))
        }
        () => return None,
    };
    let saving =
        Saving { seconds: (longest as f64 - *bytes as f64 / *threads as f64) / BYTES_PER_SECOND, ..Saving::default() };
    Some(subject.finding(kind, evidence, saving, &Rewrite { spreads: true, ..Rewrite::default() }))
}

fn string_dates(subject: &Subject) -> Option<Finding> {
    let found = subject.samples.iter().filter_map(|sample| Some((sample, sample.true_type.as_ref()?))).collect_vec();
    let conversion = |(sample, ty): &(&ColumnSample, &Type)| {
        (sample.column.name.clone(), format!("CAST({} AS {})", quote_name(&sample.column.name), ty.base_name()))
    };
    let names = found.iter().map(|(sample, _)| format!("'{}'", sample.column.name)).join(", ");
    let evidence = format!(
        "Every sampled value of {names} is a date or a time, kept as text. That takes more bytes, and a query that casts it skips no block. \
         Queries that compare it with a string will need DATE or TIMESTAMP before that."
    );
    let all_bytes: usize = subject.samples.iter().map(|sample| sample.bytes).sum();
    let share = found.iter().map(|(sample, _)| sample.bytes).sum::<usize>() as f64 / all_bytes.max(1) as f64;
    let rewrite = Rewrite { conversions: found.iter().map(conversion).collect(), ..Rewrite::default() };
    (!found.is_empty()).then(|| {
        subject.finding("dates_as_strings", evidence, Saving::of_bytes(subject.bytes_per_run() * share / 2.0), &rewrite)
    })
}

fn oversized_varchars(subject: &Subject) -> Option<Finding> {
    let narrowed = |sample: &ColumnSample| {
        let Type::Varchar(Some(declared @ 1024..)) = sample.column.ty else { return None };
        let (name, width) = (&sample.column.name, (4 * sample.longest).next_power_of_two().max(16));
        // A value that the sample missed stops the statement, where a plain cast would cut it.
        let (column, complaint) = (quote_name(name), string(&format!("{name} is longer than {width}: ")));
        let sql = format!(
            "CAST(IF(length({column}) > {width}, CAST(CAST({complaint} || {column} AS boolean) AS varchar), {column}) AS varchar({width}))"
        );
        let fact =
            format!("'{name}' is varchar({declared}), and its longest sampled value has {} bytes", sample.longest);
        (sample.values > 0 && 8 * width <= declared as usize).then(|| (fact, (name.clone(), sql)))
    };
    let (facts, conversions): (Vec<_>, Vec<_>) = subject.samples.iter().filter_map(narrowed).unzip();
    let evidence = format!(
        "{}. owlake pays nothing for a width, but Redshift and some drivers set memory aside by it.",
        facts.join("; ")
    );
    let rewrite = Rewrite { conversions, ..Rewrite::default() };
    (!facts.is_empty()).then(|| subject.finding("oversized_varchars", evidence, Saving::default(), &rewrite))
}
