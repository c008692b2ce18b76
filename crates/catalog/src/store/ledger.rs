use async_trait::async_trait;
use chrono::Utc;
use owlake_base::{BreachAction, Result};

use super::StoredCatalog;
use super::sql::{Connection, Outcome, Part, Row, blocking, cells, next_number};
use crate::{Account, Balance, Breach, Claim, DailySpend, Ledger, QueryRecord, Reservation, Spender};

/// One statement reserves at most this part of what a limit has left, so that others are not stopped by its spare.
const LARGEST_SPARE: f64 = 1.0 / 32.0;
/// The waits between them double, from this many seconds.
const ALERT_ATTEMPTS: u64 = 10;
const FIRST_ALERT_WAIT_SECONDS: u64 = 15;

#[async_trait]
impl Ledger for StoredCatalog {
    async fn prepare_to_reserve(&self) {
        if let Part::Sqlite(file) = &self.ledger {
            let (_turn, file) = (file.turn.lock().await, file.clone());
            blocking(move || file.open()).await.ok();
        }
    }

    async fn reserve(&self, claims: Vec<Claim>, spender: Spender) -> Result<Reservation> {
        self.ledger.write(move |connection| reserve(connection, &claims, &spender)).await
    }

    async fn refund(&self, unspent: Vec<(Account, f64)>) -> Result<()> {
        self.ledger
            .write(move |connection| unspent.iter().try_for_each(|(account, amount)| add(connection, account, -amount)))
            .await
    }

    async fn balance(&self, account: Account) -> Result<Balance> {
        self.ledger.read(move |connection| balance(connection, &account)).await
    }

    async fn breaches(&self) -> Result<Vec<Breach>> {
        self.ledger
            .read(|connection| connection.select_json("SELECT record FROM breaches ORDER BY sequence", cells![]))
            .await
    }

    async fn claim_alerts(&self) -> Result<Vec<(u64, Breach)>> {
        let work = |connection: &dyn Connection| {
            let now = Utc::now().timestamp().cast_unsigned();
            let claim = |row: Row| {
                let (number, attempts) = (row.number(0), row.number(1));
                let due = (attempts + 1 < ALERT_ATTEMPTS).then(|| now + (FIRST_ALERT_WAIT_SECONDS << attempts));
                let update = "UPDATE breaches SET alert_attempts = ?, alert_due = ? WHERE sequence = ?";
                connection.execute(update, cells![attempts + 1, due, number])?;
                Ok((number, row.json(2)?))
            };
            let due = "SELECT sequence, alert_attempts, record FROM breaches WHERE alert_due <= ? ORDER BY sequence";
            connection.select(due, cells![now], Ok)?.into_iter().map(claim).collect()
        };
        self.ledger.write(work).await
    }

    async fn note_alerts(&self, number: u64, delivered: Vec<String>, is_done: bool) -> Result<()> {
        let work = move |connection: &dyn Connection| {
            let select = "SELECT record, alert_due FROM breaches WHERE sequence = ?";
            let Some(row) = connection.select(select, cells![number], Ok)?.pop() else { return Ok(()) };
            let record = serde_json::to_string(&Breach { delivered, ..row.json(0)? })?;
            let update = "UPDATE breaches SET record = ?, alert_due = ? WHERE sequence = ?";
            connection.execute(update, cells![record, row.optional_number(1).filter(|_| !is_done), number]).map(drop)
        };
        self.ledger.write(work).await
    }

    async fn daily_spend(&self) -> Result<Vec<DailySpend>> {
        let read = |row: Row| {
            let (day, dollars) = (serde_json::from_value(row.text(0).into())?, row.real(4).unwrap_or_default());
            Ok(DailySpend { day, statements: row.number(1), bytes: row.number(2), requests: row.number(3), dollars })
        };
        let sql = "SELECT day, statements, bytes, requests, dollars FROM daily_spend ORDER BY day";
        self.history.read(move |connection| connection.select(sql, cells![], read)).await
    }
}

pub(super) fn add_to_day(history: &dyn Connection, record: &QueryRecord) -> Outcome<()> {
    let sql = "INSERT INTO daily_spend AS it VALUES (?1, 1, ?2, ?3, ?4) ON CONFLICT (day) DO UPDATE SET
        statements = it.statements + 1, bytes = it.bytes + ?2, requests = it.requests + ?3, dollars = it.dollars + ?4";
    let bytes: u64 = record.scans.iter().filter(|scan| !scan.is_local).map(|scan| scan.cost.bytes_scanned).sum();
    let day = record.started_at.date_naive().to_string();
    history.execute(sql, cells![day, bytes, record.cost.requests(), record.dollars]).map(drop)
}

fn reserve(connection: &dyn Connection, claims: &[Claim], spender: &Spender) -> Outcome<Reservation> {
    let balances = claims.iter().map(|claim| balance(connection, &claim.account)).collect::<Result<Vec<_>, _>>()?;
    let passes = |claim: &Claim, balance: Balance| {
        claim.limit.is_breached(balance) || balance.used + claim.needed > claim.limit.amount
    };
    let mut pairs = claims.iter().zip(balances.iter().copied());
    if let Some((claim, balance)) =
        pairs.find(|(claim, it)| claim.limit.action == BreachAction::Disable && passes(claim, *it))
    {
        record_breach(connection, claim, balance, spender)?;
        return Ok(Reservation::Disabled(claim.limit.clone()));
    }
    let (mut amounts, mut breached) = (Vec::new(), Vec::new());
    for (claim, balance) in claims.iter().zip(balances) {
        let mut spare = claim.spare;
        if !passes(claim, balance) {
            spare = spare.min((claim.limit.amount - balance.used - claim.needed) * LARGEST_SPARE);
        } else if record_breach(connection, claim, balance, spender)? {
            breached.push(claim.limit.clone());
        }
        amounts.push(claim.needed + spare);
        add(connection, &claim.account, claim.needed + spare)?;
    }
    Ok(Reservation::Granted { amounts, breached })
}

/// Once for each period and amount. Says whether this was the time.
fn record_breach(connection: &dyn Connection, claim: &Claim, balance: Balance, spender: &Spender) -> Outcome<bool> {
    let Claim { limit, account, needed, .. } = claim;
    if balance.breached_amount.is_some_and(|amount| amount >= limit.amount) {
        return Ok(false);
    }
    let sql = "INSERT INTO balances VALUES (?1, ?2, 0, ?3)
        ON CONFLICT (limit_id, period_start) DO UPDATE SET breached_amount = ?3";
    connection.execute(sql, cells![&account.limit_id, account.period_start.to_string(), limit.amount])?;
    let breach =
        Breach { limit: limit.clone(), used: balance.used + needed, spender: spender.clone(), delivered: Vec::new() };
    let due = (limit.action != BreachAction::Log).then_some(0_u64);
    let insert = format!("INSERT INTO breaches VALUES ({}, ?, 0, ?)", next_number("breaches", "sequence"));
    connection.execute(&insert, cells![serde_json::to_string(&breach)?, due])?;
    Ok(true)
}

fn balance(connection: &dyn Connection, account: &Account) -> Outcome<Balance> {
    let sql = "SELECT used, breached_amount FROM balances WHERE (limit_id, period_start) = (?, ?)";
    let read = |row: Row| Ok(Balance { used: row.real(0).unwrap_or_default(), breached_amount: row.real(1) });
    Ok(connection
        .select(sql, cells![&account.limit_id, account.period_start.to_string()], read)?
        .pop()
        .unwrap_or_default())
}

fn add(connection: &dyn Connection, account: &Account, amount: f64) -> Outcome<()> {
    let sql = "INSERT INTO balances AS it VALUES (?1, ?2, ?3, NULL) ON CONFLICT (limit_id, period_start)
        DO UPDATE SET used = CASE WHEN it.used + ?3 > 0 THEN it.used + ?3 ELSE 0 END";
    connection.execute(sql, cells![&account.limit_id, account.period_start.to_string(), amount]).map(drop)
}
