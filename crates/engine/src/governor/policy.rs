//! Reading and changing what governs a home. A change that is not valid is not stored.

use bytesize::ByteSize;
use chrono::{DateTime, NaiveDate, Utc};
use itertools::Itertools;
use owlake_base::{Result, Unit, bail, error};
use owlake_catalog::{Catalog, DocumentKey, Policy, UsageLimit};
use serde::Serialize;
use serde_json::{Value, json};

use super::queues::{self, Queue};
use crate::Engine;

const MAX_USAGE_LIMITS: usize = 100;
const MAX_NAME_BYTES: usize = 127;

/// A limit in its current period.
#[derive(Debug, Clone, Serialize)]
pub struct LimitStatus {
    #[serde(flatten)]
    pub limit: UsageLimit,
    pub period_start: NaiveDate,
    pub next_period_start: NaiveDate,
    pub used: f64,
    pub is_breached: bool,
}

impl Engine {
    pub async fn usage_limits(&self) -> Result<Vec<LimitStatus>> {
        limit_statuses(self.catalog(), Utc::now()).await
    }

    /// `change` runs again if another process got there first.
    pub async fn change_usage_limits<T>(&self, change: impl Fn(&mut Vec<UsageLimit>) -> Result<T>) -> Result<T> {
        self::change(self.catalog(), |policy| change(&mut policy.usage_limits)).await
    }
}

/// No workgroup's name can be this scope.
fn key() -> DocumentKey {
    DocumentKey { kind: "policy", scope: "$governor".to_owned(), name: String::new() }
}

fn from_document(document: Option<Value>) -> Result<Policy> {
    let damaged = |cause| error!(HiveMetastoreError, "The stored limits cannot be read: {cause}");
    document.map_or_else(|| Ok(Policy::default()), |document| serde_json::from_value(document).map_err(damaged))
}

pub(super) async fn read(catalog: &dyn Catalog) -> Result<Policy> {
    from_document(catalog.document(&key()).await?)
}

pub(super) async fn change<T>(catalog: &dyn Catalog, change: impl Fn(&mut Policy) -> Result<T>) -> Result<T> {
    loop {
        let old = catalog.document(&key()).await?;
        let mut policy = from_document(old.clone())?;
        let outcome = change(&mut policy)?;
        check(&policy)?;
        if catalog.swap_document(&key(), old, Some(json!(policy))).await? {
            return Ok(outcome);
        }
    }
}

fn check(policy: &Policy) -> Result<()> {
    policy.wlm_json_configuration.as_deref().map(queues::parse).transpose()?;
    if policy.usage_limits.len() > MAX_USAGE_LIMITS {
        bail!(InvalidArguments, "There may be {MAX_USAGE_LIMITS} usage limits");
    }
    if let Some(name) = policy.usage_limits.iter().map(|limit| &limit.name).duplicates().next() {
        bail!(AlreadyExists, "Usage limit '{name}' already exists");
    }
    for UsageLimit { name, amount, .. } in &policy.usage_limits {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            bail!(InvalidArguments, "A usage limit's name has 1 to {MAX_NAME_BYTES} bytes, and no control character");
        }
        if !amount.is_finite() || *amount <= 0.0 {
            bail!(InvalidArguments, "The amount of usage limit '{name}' must be more than 0");
        }
    }
    Ok(())
}

pub(crate) async fn queues_of(catalog: &dyn Catalog) -> Result<Vec<Queue>> {
    read(catalog).await?.wlm_json_configuration.as_deref().map_or(Ok(Vec::new()), queues::parse)
}

pub(crate) async fn limit_statuses(catalog: &dyn Catalog, now: DateTime<Utc>) -> Result<Vec<LimitStatus>> {
    let mut statuses = Vec::new();
    for limit in read(catalog).await?.usage_limits {
        let (account, next_period_start) = (limit.account_at(now), limit.next_period_start(now));
        let (period_start, balance) = (account.period_start, catalog.balance(account).await?);
        // Reserving and refunding fractions leaves a speck.
        let used =
            if limit.unit == Unit::Dollars { (balance.used * 1e12).round() / 1e12 } else { balance.used.round() };
        statuses.push(LimitStatus {
            is_breached: limit.is_breached(balance),
            used,
            period_start,
            next_period_start,
            limit,
        });
    }
    Ok(statuses)
}

pub fn describe_amount(amount: f64, unit: Unit) -> String {
    match unit {
        Unit::Bytes => ByteSize(amount as u64).to_string(),
        Unit::Requests => format!("{} request{}", amount.round(), if amount == 1.0 { "" } else { "s" }),
        Unit::Dollars => format!("${}", (amount * 1e9).round() / 1e9),
    }
}
