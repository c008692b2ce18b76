//! The most that one statement may spend.

use owlake_base::{Error, Result, Unit, bail};
use owlake_catalog::Cost;

use super::describe_amount;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Caps {
    /// In external files.
    pub bytes_scanned: Option<u64>,
    pub requests: Option<u64>,
    /// For those requests.
    pub dollars: Option<f64>,
    /// Without the time in a queue.
    pub seconds: Option<f64>,
}

impl Caps {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn check(&self, spent: &Cost, dollars: f64, seconds: f64) -> Result<()> {
        let passed = |cap: Option<f64>, value: f64| cap.filter(|cap| value > *cap);
        if let Some(cap) = passed(self.bytes_scanned.map(|bytes| bytes as f64), spent.bytes_scanned as f64) {
            bail!(
                ExceededScanLimit,
                "Bytes scanned limit was exceeded: a query may scan {}",
                describe_amount(cap, Unit::Bytes)
            );
        }
        if let Some(cap) = passed(self.requests.map(|requests| requests as f64), spent.requests() as f64) {
            bail!(
                ExceededCostLimit,
                "A query may make {} to S3, by max-requests",
                describe_amount(cap, Unit::Requests)
            );
        }
        if let Some(cap) = passed(self.dollars, dollars) {
            bail!(ExceededCostLimit, "A query may spend {}, by max-dollars", describe_amount(cap, Unit::Dollars));
        }
        if let Some(cap) = passed(self.seconds, seconds) {
            bail!(ExceededTimeLimit, "A query may run for {cap} seconds, by max-seconds");
        }
        Ok(())
    }
}

/// The reason why a statement was stopped, with what it had really spent by then.
pub(crate) fn with_spending(reason: Error, cost: &Cost, dollars: f64, seconds: f64) -> Error {
    let amounts =
        [(cost.bytes_scanned as f64, Unit::Bytes), (cost.requests() as f64, Unit::Requests), (dollars, Unit::Dollars)];
    let [bytes, requests, dollars] = amounts.map(|(amount, unit)| describe_amount(amount, unit));
    let message = format!(
        "{}. This one was stopped after {seconds:.1} s, {bytes} scanned, {requests} and {dollars}",
        reason.message
    );
    Error { message, position: None, ..reason }
}
