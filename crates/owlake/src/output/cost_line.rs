//! The line that follows each statement, with what it read and what that costs.

use bytesize::ByteSize;
use indicatif::HumanCount;
use owlake_catalog::QueryRecord;
use owlake_engine::Written;

pub enum Ending {
    Rows,
    NoResult,
    Stopped,
}

/// Leaves out what the statement had no part in, such as partitions for a table without any.
pub fn describe(record: &QueryRecord, ending: Ending) -> String {
    let cost = &record.cost;
    let opening = match ending {
        Ending::Rows => format!("{} in", count(record.rows_returned, "row")),
        Ending::NoResult => "Done in".to_owned(),
        Ending::Stopped => "Stopped after".to_owned(),
    };
    let mut parts = vec![format!("{opening} {:.3} s", record.elapsed_micros as f64 / 1e6)];
    let has_scans = !record.scans.is_empty();
    let requests = cost.requests();
    if cost.has_uncounted_partitions {
        parts.push(count(cost.partitions_read, "partition"));
    } else if cost.partitions_total > 0 {
        parts.push(format!("{} of {}", HumanCount(cost.partitions_read), count(cost.partitions_total, "partition")));
    }
    if has_scans {
        let reused = (cost.files_reused > 0).then(|| format!(", {} reused", HumanCount(cost.files_reused)));
        let files = count(cost.files_total, "file");
        parts.push(format!("{} of {files}{}", HumanCount(cost.files_read), reused.unwrap_or_default()));
        parts.push(format!("{} scanned, {} fetched", ByteSize(cost.bytes_scanned), ByteSize(cost.bytes_fetched)));
    }
    if requests > 0 {
        let (lists, gets) = (HumanCount(cost.tier1_requests - cost.put_requests), HumanCount(cost.tier2_requests));
        let puts = (cost.put_requests > 0).then(|| format!(", {} PUT", HumanCount(cost.put_requests)));
        parts.push(format!("{} ({lists} LIST, {gets} GET{})", count(requests, "S3 request"), puts.unwrap_or_default()));
    }
    if !record.workers.is_empty() {
        parts.push(count(record.workers.len() as u64, "worker"));
    }
    if has_scans || requests > 0 {
        let athena = (record.athena_dollars > 0.0).then(|| format!(" (Athena: +{})", dollars(record.athena_dollars)));
        parts.push(dollars(record.dollars) + &athena.unwrap_or_default());
    }
    if let Some(reason) = record.why_not_reused().filter(|_| !matches!(ending, Ending::Stopped)) {
        parts.push(format!("{} reused: {reason}", if cost.files_reused == 0 { "none" } else { "not all" }));
    }
    parts.join(" · ")
}

pub fn describe_write(Written { rows, bytes, files }: &Written) -> String {
    format!("Wrote {} in {} of {}.", count(*rows, "row"), count(files.len() as u64, "file"), ByteSize(*bytes))
}

fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Cents, or two significant digits of a smaller sum.
fn dollars(amount: f64) -> String {
    let decimals = if amount > 0.0 { (1.0 - amount.log10().floor()).max(2.0) as usize } else { 0 };
    format!("${amount:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_sums_keep_their_digits() {
        assert_eq!(
            [0.0, 0.0000477, 0.0123, 0.5, 1234.567].map(dollars),
            ["$0", "$0.000048", "$0.012", "$0.50", "$1234.57"]
        );
    }
}
