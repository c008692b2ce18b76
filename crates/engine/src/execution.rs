//! The caller's hold on a running statement, and the task that sees the statement into the history however it ends.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arrow::array::RecordBatch;
use chrono::{DateTime, SecondsFormat, Utc};
use futures::future::join_all;
use owlake_base::{Column, Dialect, Error, Result, error};
use owlake_catalog::{QueryRecord, QueryState};
use owlake_formats::ScanContext;
use tokio::sync::mpsc;
use tokio::task::{JoinError, JoinHandle};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::governor::{Interruption, with_spending};
use crate::redshift::without_secrets;
use crate::statement::Statement;
use crate::{Mode, Outline, Request, Session, Written, cost, memory};

/// A statement runs no further ahead of its reader than this, so a result of any size takes constant memory.
const BATCHES_AHEAD: usize = 2;
/// An operator stops only between batches. One that takes longer than this over a batch is left to stop by itself.
const CANCELLATION_GRACE: Duration = Duration::from_millis(250);

/// A running statement. Dropping it cancels the statement.
pub struct Execution {
    outputs: mpsc::Receiver<Output>,
    scans: Arc<ScanContext>,
    cancellation: DropGuard,
    supervisor: JoinHandle<Summary>,
}

/// A statement with a result gives its columns, then its rows. Others give nothing.
#[derive(Debug)]
pub enum Output {
    Columns {
        columns: Vec<Column>,
        /// The rows are the lines of one text, such as a plan.
        is_text: bool,
    },
    Rows(RecordBatch),
}

/// How far a statement's scans have come. More files may yet be listed.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    pub files_listed: u64,
    pub files_read: u64,
    pub bytes_scanned: u64,
}

/// How a statement ended.
#[derive(Debug)]
pub struct Summary {
    /// If there is one, the rows that came before it are not the whole answer.
    pub error: Option<Error>,
    pub record: QueryRecord,
    pub written: Option<Written>,
    /// In Redshift's dialect, PostgreSQL's words for what was done, such as `INSERT 0 5`.
    pub tag: String,
    /// If a table was listed by its tail: changes to its older files since this time may have been missed.
    pub last_full_listing: Option<DateTime<Utc>>,
    /// What a statement has to say of its work.
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    /// Empty unless the session asked for plans.
    pub plan: Vec<Outline>,
}

impl Execution {
    pub(crate) fn start(session: Session, request: Request) -> Self {
        let engine = session.engine.clone();
        let (sender, outputs) = mpsc::channel(BATCHES_AHEAD);
        let statement = Arc::new(Statement::new(session, request));
        let scans = statement.scans.clone();
        let cancellation = CancellationToken::new();
        let supervisor = engine.control_runtime.spawn(supervise(statement, sender, cancellation.clone()));
        Self { outputs, scans, cancellation: cancellation.drop_guard(), supervisor }
    }

    /// `None` says only that the statement has ended: [`Self::finish`] says whether it succeeded.
    pub async fn next(&mut self) -> Option<Output> {
        self.outputs.recv().await
    }

    pub fn progress(&self) -> Progress {
        let scans = self.scans.figures();
        Progress {
            files_listed: scans.iter().map(|scan| scan.files_listed).sum(),
            files_read: scans.iter().map(|scan| scan.files_read).sum(),
            bytes_scanned: scans.iter().map(|scan| scan.bytes_scanned).sum(),
        }
    }

    pub fn cancel(&self) {
        self.cancellation.token().cancel();
    }

    /// Waits until the statement has ended and is in the history. Rows that are still to come cancel it.
    pub async fn finish(self) -> Summary {
        drop(self.outputs);
        self.supervisor.await.unwrap_or_else(|failure| Summary {
            error: Some(task_error(failure)),
            record: QueryRecord { state: QueryState::Failed, ..QueryRecord::default() },
            written: None,
            tag: String::new(),
            last_full_listing: None,
            notes: Vec::new(),
            warnings: Vec::new(),
            plan: Vec::new(),
        })
    }
}

/// The error that stands for a panic.
pub fn panic_error(payload: &(dyn Any + Send)) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    error!(GenericInternalError, "{}", text.unwrap_or("Unknown panic"))
        .with_hint("This is a bug in owlake. RUST_BACKTRACE=1 shows where it happened.".to_owned())
}

pub fn cancelled() -> Error {
    error!(UserCanceled, "Query was canceled")
}

async fn supervise(
    statement: Arc<Statement>,
    sender: mpsc::Sender<Output>,
    cancellation: CancellationToken,
) -> Summary {
    let started_at = Utc::now();
    let mut outcome = run_isolated(statement.clone(), sender.clone(), &cancellation).await;
    while outcome.is_err() && !cancellation.is_cancelled() && statement.governor.take_restart() {
        outcome =
            run_isolated(Arc::new(statement.with_new_listing(statement.context.now)), sender.clone(), &cancellation)
                .await;
    }
    drop(sender);
    let stopped_for = statement.governor.end().filter(|_| outcome.is_err());
    let workers = release_workers(&statement).await;
    let outcome = end_write(&statement, outcome).await;
    let outcome = statement.session.workspace.finish(&statement.work, outcome.clone().map(drop)).await.and(outcome);
    if let Some(state) = statement.scans.store().saved_state() {
        cancellation.run_until_cancelled(state.flush(outcome.is_ok())).await;
    }
    statement.scans.store().settle().await;

    let engine = &statement.session.engine;
    let written = outcome.clone().ok().flatten();
    let (verdict, cost, elapsed) =
        (statement.governor.settle().await, cost::total(&statement.scans), statement.started.elapsed());
    let dollars = engine.prices.of_requests(&cost);
    // The governor's reason may have been reworded on its way up.
    let error = match stopped_for {
        Some(reason) if reason.code.is_stop() => Some(with_spending(reason, &cost, dollars, elapsed.as_secs_f64())),
        _ => outcome.err().map(|error| memory::name_the_limit(error, engine.memory_limit)),
    };
    let state = match &error {
        None => QueryState::Succeeded,
        Some(error) if error.code.is_stop() => QueryState::Cancelled,
        Some(_) => QueryState::Failed,
    };
    let facts = statement.take_facts();
    // Athena bills a cancelled query for what it had read, and a failed one not at all.
    let is_billed = facts.execution_began.is_some() && state != QueryState::Failed;
    let is_redshift = statement.context.dialect == Dialect::Redshift;
    let mut record = QueryRecord {
        id: statement.id.clone(),
        number: 0,
        user: statement.context.user.clone(),
        session: statement.context.session.process_id,
        transaction: statement.work.transaction.id,
        label: statement.work.settings().get("query_group").to_owned(),
        kind: facts.label.kind.to_owned(),
        sql: if is_redshift && error.is_some() { without_secrets(&statement.sql) } else { statement.sql.clone() },
        database: statement.context.database.clone(),
        dialect: statement.context.dialect,
        state,
        error_name: error.as_ref().map(|error| error.code.to_string()),
        error_message: error.as_ref().map(|error| error.message.clone()),
        started_at,
        elapsed_micros: micros(elapsed),
        planning_micros: micros(facts.execution_began.unwrap_or(elapsed).saturating_sub(verdict.queued)),
        lock_wait_micros: statement.work.lock_wait_micros.load(Relaxed),
        rows_returned: facts.rows_returned,
        bytes_returned: facts.bytes_returned,
        cost,
        dollars,
        athena_dollars: if is_billed { engine.prices.of_athena_query(cost.bytes_scanned) } else { 0.0 },
        scans: cost::scan_records(&statement.scans, engine),
        load_faults: facts.load_faults,
        queue: verdict.queue,
        queued_micros: micros(verdict.queued),
        rule_actions: verdict.actions,
        breached_limits: verdict.breached,
        workers,
    };

    let mut warnings = statement.scans.warnings();
    warnings.extend(facts.warnings.into_iter().chain(verdict.warnings));
    if let Some(run) = &facts.report_run
        && let Err(error) =
            engine.catalog.record_report_run(run.ended_as(&record, statement.session.is_scheduler)).await
    {
        warnings.push(format!("This run is missing from the report's history: {}", error.message));
    }
    if statement.session.mode() != Mode::Unrecorded {
        if let Some(observe) = engine.observer.get() {
            observe(&record);
        }
        match engine.catalog.record_query(record.clone()).await {
            Ok(number) => record.number = number,
            Err(error) => warnings.push(format!("This statement is missing from the history: {}", error.message)),
        }
    }
    let rows_changed = facts.rows_changed.filter(|_| error.is_none());
    statement.session.remember(|session| facts.label.note(&record, rows_changed, facts.reads_tables, session));
    let tag = facts.label.tag_with(rows_changed.unwrap_or(record.rows_returned));
    let staleness = statement.scans.tail_listings().into_iter().filter(|_| error.is_none()).map(|listing| {
        let time = listing.last_full_listing.to_rfc3339_opts(SecondsFormat::Secs, true);
        format!("Table {} was last listed in full at {time}.", listing.table)
    });
    let notes = facts.notes.into_iter().chain(staleness).collect();
    let plan =
        facts.plan.map(|plan| owlake_optimizer::outline(&plan, facts.execution_began.is_some())).unwrap_or_default();
    Summary {
        error,
        record,
        written,
        tag,
        last_full_listing: statement.scans.last_full_listing(),
        notes,
        warnings,
        plan,
    }
}

/// Gives the bytes that each has fetched.
async fn release_workers(statement: &Statement) -> BTreeMap<String, u64> {
    let (crews, mut totals) = (std::mem::take(&mut statement.facts.lock().crews), BTreeMap::new());
    for (worker, bytes) in join_all(crews.iter().map(|crew| crew.release())).await.into_iter().flatten() {
        *totals.entry(worker).or_default() += bytes;
    }
    totals
}

/// Commits what the statement wrote, or takes it back.
async fn end_write(statement: &Statement, outcome: Result<()>) -> Result<Option<Written>> {
    let Some(write) = statement.facts.lock().write.take() else { return outcome.map(|()| None) };
    let outcome = match outcome {
        Ok(()) => write.commit(statement.session.engine.catalog.as_ref()).await,
        Err(error) => Err(error),
    };
    if outcome.is_err()
        && let Err(error) = write.abandon().await
    {
        statement.warn(format!("Files with {} in their names may be left: {}", statement.id, error.message));
    }
    outcome.map(Some)
}

/// Runs the statement as a task of its own, so that a panic or a cancellation ends nothing else.
async fn run_isolated(
    statement: Arc<Statement>,
    sender: mpsc::Sender<Output>,
    cancellation: &CancellationToken,
) -> Result<()> {
    let (runtime, governor) = (statement.session.engine.query_runtime.clone(), statement.governor.clone());
    let time_left = statement
        .work
        .settings()
        .statement_timeout()
        .unwrap_or(Duration::MAX)
        .saturating_sub(statement.started.elapsed());
    let mut task = runtime.spawn(async move { statement.run(&sender).await });
    let reason = tokio::select! {
        biased;
        ended = &mut task => return ended.map_err(task_error)?,
        () = cancellation.cancelled() => cancelled(),
        interruption = timeout(time_left, governor.interruption()) => match interruption {
            Ok(Interruption::Stop(reason)) => reason,
            Ok(Interruption::Restart) => cancelled(),
            Err(_) => error!(UserCanceled, "The statement ran longer than statement_timeout, so it was canceled"),
        },
    };
    task.abort();
    match timeout(CANCELLATION_GRACE, task).await {
        Ok(Ok(ended)) => ended,
        Ok(Err(failure)) if failure.is_panic() => Err(task_error(failure)),
        _ => Err(reason),
    }
}

pub(crate) fn task_error(failure: JoinError) -> Error {
    failure.try_into_panic().map_or_else(|_| cancelled(), |payload| panic_error(payload.as_ref()))
}

fn micros(duration: Duration) -> u64 {
    u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_named_error() {
        let failure = tokio::spawn(async { panic!("index 3 is out of range") }).await.unwrap_err();
        assert_eq!(task_error(failure).to_string(), "GENERIC_INTERNAL_ERROR: index 3 is out of range");
    }
}
