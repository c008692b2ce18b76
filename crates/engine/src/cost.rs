//! Adds up what a statement has read, and prices it.

use owlake_catalog::{Cost, ScanRecord};
use owlake_formats::{ScanContext, ScanFigures};

use crate::engine::Shared;

const MEGABYTE: u64 = 1 << 20;
const MEGABYTES_IN_A_TERABYTE: f64 = (1 << 20) as f64;
const ATHENA_MINIMUM_MEGABYTES: u64 = 10;

/// In dollars.
#[derive(Debug, Clone, Copy)]
pub struct Prices {
    pub athena_terabyte: f64,
    /// LIST, PUT, COPY and POST.
    pub thousand_tier1_requests: f64,
    /// GET and HEAD.
    pub thousand_tier2_requests: f64,
}

impl Prices {
    /// Athena, and S3 Standard, in us-east-1.
    pub const DEFAULT: Self =
        Self { athena_terabyte: 5.0, thousand_tier1_requests: 0.005, thousand_tier2_requests: 0.0004 };

    pub(crate) fn of_requests(&self, cost: &Cost) -> f64 {
        let tier1 = cost.tier1_requests as f64 * self.thousand_tier1_requests;
        let tier2 = cost.tier2_requests as f64 * self.thousand_tier2_requests;
        (tier1 + tier2) / 1000.0
    }

    /// Athena rounds up to a whole megabyte, and has a minimum for each query.
    pub(crate) fn of_athena_query(&self, bytes_scanned: u64) -> f64 {
        let megabytes = bytes_scanned.div_ceil(MEGABYTE).max(ATHENA_MINIMUM_MEGABYTES);
        megabytes as f64 / MEGABYTES_IN_A_TERABYTE * self.athena_terabyte
    }
}

/// The figures so far, over all scans. Requests and fetched bytes include those of planning and of DDL.
pub(crate) fn total(scans: &ScanContext) -> Cost {
    let usage = scans.store().usage();
    let mut total = Cost {
        bytes_fetched: usage.bytes_fetched,
        tier1_requests: usage.list_requests + usage.put_requests,
        put_requests: usage.put_requests,
        tier2_requests: usage.get_requests,
        ..Cost::default()
    };
    for scan in scans.figures().iter().map(cost_of_scan) {
        total.partitions_total += scan.partitions_total;
        total.has_uncounted_partitions |= scan.has_uncounted_partitions;
        total.partitions_read += scan.partitions_read;
        total.files_total += scan.files_total;
        total.files_read += scan.files_read;
        total.files_reused += scan.files_reused;
        total.bytes_scanned += scan.bytes_scanned;
    }
    total
}

pub(crate) fn scan_records(scans: &ScanContext, engine: &Shared) -> Vec<ScanRecord> {
    let record = |scan: ScanFigures| ScanRecord {
        cost: cost_of_scan(&scan),
        is_local: engine.is_in_warehouse(&scan.location),
        detail: scan.detail,
        table: scan.table,
        location: scan.location,
        format: scan.format,
        rows_scanned: scan.rows_scanned,
        rows_returned: scan.rows,
        not_reused: scan.obstacle_to_reuse,
        losses: scan.losses,
    };
    scans.figures().into_iter().map(record).collect()
}

/// A table without partitions counts none.
fn cost_of_scan(scan: &ScanFigures) -> Cost {
    Cost {
        partitions_total: scan.partitions_total.unwrap_or(0),
        has_uncounted_partitions: scan.has_uncounted_partitions,
        partitions_read: scan.partitions_total.map_or(0, |_| scan.partitions_read),
        files_total: scan.files_total,
        files_read: scan.files_read,
        files_reused: scan.files_reused,
        bytes_scanned: scan.bytes_scanned,
        bytes_fetched: scan.bytes_fetched,
        ..Cost::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn athena_rounds_up_to_megabytes_and_has_a_minimum() {
        let price = |bytes| Prices::DEFAULT.of_athena_query(bytes);
        assert_eq!(price(1 << 40), 5.0);
        assert_eq!(price(0), price(10 * MEGABYTE));
        assert_eq!(price(10 * MEGABYTE + 1), price(11 * MEGABYTE));
        assert!(price(11 * MEGABYTE) > price(10 * MEGABYTE));
    }
}
