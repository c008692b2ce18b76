//! A statement's share of each usage limit. It is taken from the ledger ahead of the spending and in pieces, so that
//! no number of statements can pass a limit together, and a killed one has been counted.

use itertools::Itertools;
use owlake_base::{Result, Unit, error};
use owlake_catalog::{Account, Claim, Cost, Reservation, Spender, UsageLimit};

use super::{Governor, Verdict, describe_amount};
use crate::engine::Shared;

/// What a first piece holds beyond the need. Later ones add as much as has been spent.
fn first_spare() -> Cost {
    Cost { bytes_scanned: 256 << 20, tier2_requests: 1000, ..Cost::default() }
}

#[derive(Default)]
pub(super) struct Leases {
    /// One for each limit, once anything has been spent.
    held: Vec<Lease>,
    /// What was reserved in periods that are over.
    expired: Vec<(Account, f64)>,
    breached: Vec<UsageLimit>,
}

struct Lease {
    account: Account,
    /// Below zero if a statement that had ended spent what no limit would grant.
    left: f64,
    spent: f64,
}

impl Leases {
    pub async fn charge(
        &mut self,
        governor: &Governor,
        limits: &[UsageLimit],
        cost: &Cost,
        must_succeed: bool,
    ) -> Result<()> {
        let (now, prices) = (governor.now(), governor.engine.prices);
        let amount = |cost: &Cost, limit: &UsageLimit| match limit.unit {
            Unit::Bytes => cost.bytes_scanned as f64,
            Unit::Requests => cost.requests() as f64,
            Unit::Dollars => prices.of_requests(cost),
        };
        if !self.held.iter().map(|lease| &lease.account).eq(&limits.iter().map(|it| it.account_at(now)).collect_vec()) {
            self.expired.extend(self.held.drain(..).map(|lease| (lease.account, lease.left)));
        }
        let is_covered =
            !self.held.is_empty() && self.held.iter().zip(limits).all(|(lease, it)| lease.left >= amount(cost, it));
        if !is_covered {
            let claim = |(index, limit): (usize, &UsageLimit)| {
                let (left, spent) = self.held.get(index).map_or((0.0, 0.0), |lease| (lease.left, lease.spent));
                let (needed, spare) = (amount(cost, limit) - left, amount(&first_spare(), limit).max(spent));
                let (needed, spare) = if needed < 0.0 { (0.0, 0.0) } else { (needed, spare) };
                Claim { limit: limit.clone(), account: limit.account_at(now), needed, spare }
            };
            let spender = Spender { time: now, ..governor.spender.clone() };
            let amounts = match governor
                .engine
                .catalog
                .reserve(limits.iter().enumerate().map(claim).collect(), spender)
                .await?
            {
                Reservation::Granted { amounts, breached } => {
                    self.breached.extend(breached);
                    amounts
                }
                Reservation::Disabled(_) if must_succeed => vec![0.0; limits.len()],
                Reservation::Disabled(limit) => {
                    let (amount, until) = (describe_amount(limit.amount, limit.unit), limit.next_period_start(now));
                    let UsageLimit { name, period, .. } = &limit;
                    let reason = error!(
                        ExceededUsageLimit,
                        "The {period} usage limit '{name}' of {amount} is reached, so external scans are disabled until {until}"
                    );
                    self.breached.push(limit);
                    return Err(reason.with_hint("ALTER USAGE LIMIT can raise it.".to_owned()));
                }
            };
            if self.held.is_empty() {
                self.held = limits
                    .iter()
                    .map(|limit| Lease { account: limit.account_at(now), left: 0.0, spent: 0.0 })
                    .collect();
            }
            self.held.iter_mut().zip(amounts).for_each(|(lease, amount)| lease.left += amount);
        }
        for (lease, limit) in self.held.iter_mut().zip(limits) {
            lease.left -= amount(cost, limit);
            lease.spent += amount(cost, limit);
        }
        Ok(())
    }

    pub async fn close(&mut self, engine: &Shared) -> Verdict {
        let Self { held, mut expired, breached } = std::mem::take(self);
        expired.extend(held.into_iter().map(|lease| (lease.account, lease.left)));
        expired.retain(|(_, left)| *left != 0.0);
        let mut verdict = Verdict::default();
        if !expired.is_empty()
            && let Err(error) = engine.catalog.refund(expired).await
        {
            verdict.warnings.push(format!("Usage limits count more than this statement spent: {}", error.message));
        }
        for UsageLimit { name, period, amount, unit, action, .. } in breached {
            if action != owlake_base::BreachAction::Disable {
                verdict.warnings.push(format!(
                    "The {period} usage limit '{name}' of {} has been passed.",
                    describe_amount(amount, unit)
                ));
            }
            verdict.breached.push(name);
        }
        verdict
    }
}
