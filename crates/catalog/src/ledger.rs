//! Usage limits, and the ledger of what has been spent against them. The serialized form is the stored format: add
//! members with defaults, and rename none.

use async_trait::async_trait;
use chrono::{DateTime, Datelike, Days, Months, NaiveDate, Utc};
use owlake_base::{BreachAction, Period, Result, Unit};
use serde::{Deserialize, Serialize};

use crate::Properties;

/// Each change is atomic among processes, and survives a killed one.
#[async_trait]
pub trait Ledger {
    /// Does ahead of time what would delay the first reservation. A fault is left for that to report.
    async fn prepare_to_reserve(&self);

    /// Adds to each claim's balance before it is spent. If one of the limits forbids that, adds to none.
    async fn reserve(&self, claims: Vec<Claim>, spender: Spender) -> Result<Reservation>;

    /// Takes back what was reserved and not spent.
    async fn refund(&self, unspent: Vec<(Account, f64)>) -> Result<()>;

    async fn balance(&self, account: Account) -> Result<Balance>;

    /// Oldest first.
    async fn breaches(&self) -> Result<Vec<Breach>>;

    /// The breaches whose alerts are due, each with its number. They are not due again for a while.
    async fn claim_alerts(&self) -> Result<Vec<(u64, Breach)>>;

    /// Notes where a breach's alert has arrived, and whether that is everywhere.
    async fn note_alerts(&self, number: u64, delivered: Vec<String>, is_done: bool) -> Result<()>;

    /// What statements have spent on each day, oldest first. It outlasts their records in the history.
    async fn daily_spend(&self) -> Result<Vec<DailySpend>>;
}

/// What governs every statement of a home.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Policy {
    /// As the user gave it.
    pub wlm_json_configuration: Option<String>,
    pub usage_limits: Vec<UsageLimit>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UsageLimit {
    /// A UUID, so that a new limit of an old name starts from nothing.
    pub id: String,
    pub name: String,
    pub unit: Unit,
    pub amount: f64,
    pub period: Period,
    pub action: BreachAction,
    /// This and the next are only kept for Redshift's API.
    #[serde(default)]
    pub cluster: Option<String>,
    #[serde(default)]
    pub tags: Properties,
}

/// One limit in one period.
#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub limit_id: String,
    pub period_start: NaiveDate,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Balance {
    /// With what running statements have reserved.
    pub used: f64,
    /// The limit's amount when it was last breached.
    pub breached_amount: Option<f64>,
}

#[derive(Debug, Clone)]
pub struct Claim {
    pub limit: UsageLimit,
    pub account: Account,
    pub needed: f64,
    /// How much more would save the spender from coming back soon.
    pub spare: f64,
}

#[derive(Debug, Clone)]
pub enum Reservation {
    Granted {
        /// One for each claim.
        amounts: Vec<f64>,
        breached: Vec<UsageLimit>,
    },
    Disabled(UsageLimit),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spender {
    pub query_id: String,
    pub session: i32,
    pub transaction: u64,
    pub time: DateTime<Utc>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Breach {
    pub limit: UsageLimit,
    /// With what the statement was about to spend.
    pub used: f64,
    pub spender: Spender,
    /// The kinds of destination that have had its alert.
    #[serde(default)]
    pub delivered: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DailySpend {
    pub day: NaiveDate,
    pub statements: u64,
    pub bytes: u64,
    pub requests: u64,
    pub dollars: f64,
}

impl UsageLimit {
    pub fn account_at(&self, time: DateTime<Utc>) -> Account {
        let day = time.date_naive();
        let days_in = match self.period {
            Period::Daily => 0,
            Period::Weekly => day.weekday().num_days_from_sunday(),
            Period::Monthly => day.day0(),
        };
        Account {
            limit_id: self.id.clone(),
            period_start: day.checked_sub_days(Days::new(days_in.into())).unwrap_or(day),
        }
    }

    pub fn next_period_start(&self, time: DateTime<Utc>) -> NaiveDate {
        let start = self.account_at(time).period_start;
        let next = match self.period {
            Period::Daily => start.checked_add_days(Days::new(1)),
            Period::Weekly => start.checked_add_days(Days::new(7)),
            Period::Monthly => start.checked_add_months(Months::new(1)),
        };
        next.unwrap_or(NaiveDate::MAX)
    }

    /// Raising the amount lifts a breach.
    pub fn is_breached(&self, balance: Balance) -> bool {
        balance.breached_amount.is_some_and(|amount| amount >= self.amount) || balance.used > self.amount
    }
}
