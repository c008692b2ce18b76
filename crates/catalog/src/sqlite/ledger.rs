use async_trait::async_trait;
use owlake_base::{BreachAction, Result};
use rusqlite::{Connection, OptionalExtension};

use super::file::Failure;
use super::{SqliteCatalog, select_json};
use crate::{Account, Balance, Breach, Claim, DailySpend, Ledger, QueryRecord, Reservation, Spender};

/// One statement reserves at most this part of what a limit has left, so that others are not stopped by its spare.
const LARGEST_SPARE: f64 = 1.0 / 32.0;
/// The waits between them double, from this many seconds.
const ALERT_ATTEMPTS: u32 = 10;
const FIRST_ALERT_WAIT_SECONDS: u32 = 15;

#[async_trait]
impl Ledger for SqliteCatalog {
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
            .read(|connection| select_json(connection, "SELECT record FROM breaches ORDER BY sequence", []))
            .await
    }

    async fn claim_alerts(&self) -> Result<Vec<(u64, Breach)>> {
        let sql = "UPDATE breaches SET alert_attempts = alert_attempts + 1,
                alert_due = iif(alert_attempts + 1 < ?, unixepoch() + (? << alert_attempts), NULL)
            WHERE alert_due <= unixepoch() RETURNING json_array(sequence, json(record))";
        self.ledger
            .write(move |connection| select_json(connection, sql, [ALERT_ATTEMPTS, FIRST_ALERT_WAIT_SECONDS]))
            .await
    }

    async fn note_alerts(&self, number: u64, delivered: Vec<String>, is_done: bool) -> Result<()> {
        let sql =
            "UPDATE breaches SET record = json_set(record, '$.delivered', json(?)), alert_due = iif(?, NULL, alert_due)
            WHERE sequence = ?";
        let work = move |connection: &Connection| {
            connection.execute(sql, (serde_json::to_string(&delivered)?, is_done, number.cast_signed()))?;
            Ok(())
        };
        self.ledger.write(work).await
    }

    async fn daily_spend(&self) -> Result<Vec<DailySpend>> {
        let sql = "SELECT json_object('day', day, 'statements', statements, 'bytes', bytes, 'requests', requests, 'dollars', dollars)
            FROM daily_spend ORDER BY day";
        self.history.read(move |connection| select_json(connection, sql, [])).await
    }
}

pub(super) fn add_to_day(history: &Connection, record: &QueryRecord) -> Result<(), Failure> {
    let sql = "INSERT INTO daily_spend VALUES (?1, 1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
        SET statements = statements + 1, bytes = bytes + ?2, requests = requests + ?3, dollars = dollars + ?4";
    let bytes: u64 = record.scans.iter().filter(|scan| !scan.is_local).map(|scan| scan.cost.bytes_scanned).sum();
    let (day, requests) = (record.started_at.date_naive().to_string(), record.cost.requests());
    history.prepare_cached(sql)?.execute((day, bytes.cast_signed(), requests.cast_signed(), record.dollars))?;
    Ok(())
}

fn reserve(connection: &Connection, claims: &[Claim], spender: &Spender) -> Result<Reservation, Failure> {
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
fn record_breach(connection: &Connection, claim: &Claim, balance: Balance, spender: &Spender) -> Result<bool, Failure> {
    let Claim { limit, account, needed, .. } = claim;
    if balance.breached_amount.is_some_and(|amount| amount >= limit.amount) {
        return Ok(false);
    }
    let key = (&account.limit_id, account.period_start.to_string(), limit.amount);
    connection
        .execute("INSERT INTO balances VALUES (?1, ?2, 0, ?3) ON CONFLICT DO UPDATE SET breached_amount = ?3", key)?;
    let breach =
        Breach { limit: limit.clone(), used: balance.used + needed, spender: spender.clone(), delivered: Vec::new() };
    let due = (limit.action != BreachAction::Log).then_some(0);
    connection
        .execute("INSERT INTO breaches (record, alert_due) VALUES (?, ?)", (serde_json::to_string(&breach)?, due))?;
    Ok(true)
}

fn balance(connection: &Connection, account: &Account) -> Result<Balance, Failure> {
    let mut select = connection
        .prepare_cached("SELECT used, breached_amount FROM balances WHERE (limit_id, period_start) = (?, ?)")?;
    let read = |row: &rusqlite::Row| Ok(Balance { used: row.get(0)?, breached_amount: row.get(1)? });
    Ok(select.query_row((&account.limit_id, account.period_start.to_string()), read).optional()?.unwrap_or_default())
}

fn add(connection: &Connection, account: &Account, amount: f64) -> Result<(), Failure> {
    let sql = "INSERT INTO balances VALUES (?1, ?2, ?3, NULL) ON CONFLICT DO UPDATE SET used = max(used + ?3, 0)";
    connection.prepare_cached(sql)?.execute((&account.limit_id, account.period_start.to_string(), amount))?;
    Ok(())
}
