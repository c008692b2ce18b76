//! One query, from its place in the queue to its last record.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use futures::FutureExt;
use owlake_base::{Error, ErrorCode, Result, error};
use owlake_catalog::ExecutionKey;
use owlake_engine::{Request, SessionOptions, Summary, cancelled, panic_error};

use super::result_files::ResultFiles;
use super::{Live, Record, State, interrupted};
use crate::server::Server;
use crate::server::athena::prepared;

/// What it takes to run a query, beyond its record.
pub struct Job {
    /// Without a final semicolon.
    pub sql: String,
    pub parameters: Vec<String>,
    pub session: SessionOptions,
    /// How old a result may be that stands in for a run.
    pub reuse_within: Option<TimeDelta>,
    pub preparation: Option<Preparation>,
}

/// Prepared statements belong to the workgroup, and the engine's to a session.
pub enum Preparation {
    Prepare { name: String, sql: String },
    Execute { name: String, sql: String },
    Deallocate { name: String, sql: String },
}

impl Server {
    pub(super) async fn see_through(&self, live: Arc<Live>, job: Job) {
        let mut record = live.record.borrow().clone();
        let attempt = AssertUnwindSafe(self.wait_and_run(&live, &mut record, job)).catch_unwind();
        let outcome = attempt.await.unwrap_or_else(|payload| Err(panic_error(payload.as_ref())));
        record.end(match outcome {
            Err(error) if error.code == ErrorCode::UserCanceled && self.queries.interruption.is_cancelled() => {
                Err(interrupted())
            }
            outcome => outcome,
        });
        if let Err(error) = self.catalog().save_execution(record.stored()).await {
            tracing::error!(id = record.id, reason = error.message, "A query's end could not be recorded");
        }
        self.metrics.count_query(record.state.to_string());
        tracing::info!(
            id = record.id,
            workgroup = record.workgroup,
            kind = record.kind.substatement,
            state = %record.state,
            error = record.error_name,
            milliseconds = (Utc::now() - record.submitted_at).num_milliseconds(),
            rows = record.rows_written.unwrap_or(record.result.rows),
            bytes_scanned = record.bytes_scanned,
            "Query ended"
        );
        live.record.send_replace(record);
    }

    async fn wait_and_run(&self, live: &Live, record: &mut Record, job: Job) -> Result<()> {
        if let Some(age) = job.reuse_within
            && self.reuse(record, age).await?
        {
            return Ok(());
        }
        self.metrics.queued.inc();
        let turn = live.cancellation.run_until_cancelled(self.queries.turns.acquire()).await;
        self.metrics.queued.dec();
        let _turn = turn.ok_or_else(cancelled)?;
        (record.state, record.started_at) = (State::Running, Some(Utc::now()));
        live.record.send_replace(record.clone());
        self.metrics.running.inc();
        let outcome = self.run(live, record, job).await;
        self.metrics.running.dec();
        outcome
    }

    /// Takes over the result of the same query, if there is one that is young enough and still there.
    async fn reuse(&self, record: &mut Record, age: TimeDelta) -> Result<bool> {
        let earlier = self.stored(ExecutionKey::Result(record.digest.clone())).await?;
        let Some(earlier) = earlier.filter(|it| Utc::now() - it.submitted_at < age) else { return Ok(false) };
        let Some(output) = &earlier.output else { return Ok(false) };
        if self.result_store(&earlier).head(output).await?.is_none_or(|file| file.size != earlier.result.bytes) {
            return Ok(false);
        }
        (record.output, record.result, record.is_managed) = (earlier.output, earlier.result, earlier.is_managed);
        record.is_reused = true;
        Ok(true)
    }

    async fn run(&self, live: &Live, record: &mut Record, job: Job) -> Result<()> {
        let session = self.engine.session(job.session);
        if let Some(Preparation::Execute { name, sql } | Preparation::Deallocate { name, sql }) = &job.preparation {
            session.prepare(name.clone(), sql.clone());
        }
        let mut files = ResultFiles::new(self.result_store(record), record)?;
        let mut execution = session.start(Request { id: record.id.clone(), sql: job.sql, parameters: job.parameters });
        let received = live.cancellation.run_until_cancelled(files.receive(&mut execution)).await;
        if !matches!(received, Some(Ok(()))) {
            execution.cancel();
        }
        let summary = execution.finish().await;
        self.take_figures(&summary, record);
        let outcome = async {
            // A change that was made before the cancellation reached it has been made.
            received.unwrap_or_else(|| if record.kind.layout.has_rows() { Err(cancelled()) } else { Ok(()) })?;
            summary.error.map_or(Ok(()), Err)?;
            self.keep_preparation(&record.workgroup, job.preparation).await?;
            let has_taken_effect = !record.kind.layout.has_rows();
            files.complete(summary.written, record).await.map_err(|cause| unsaved(cause, has_taken_effect))
        }
        .await;
        if outcome.is_err() {
            files.abandon().await;
        }
        outcome
    }

    fn take_figures(&self, Summary { record: ran, warnings, .. }: &Summary, record: &mut Record) {
        (record.planning_micros, record.engine_micros) = (ran.planning_micros, ran.elapsed_micros);
        record.rows_scanned = ran.scans.iter().map(|scan| scan.rows_scanned).sum();
        record.bytes_scanned = ran.cost.bytes_scanned;
        warnings.iter().for_each(|warning| tracing::warn!(id = record.id, warning, "A query has a warning"));
    }

    async fn keep_preparation(&self, workgroup: &str, preparation: Option<Preparation>) -> Result<()> {
        let (name, sql) = match preparation {
            Some(Preparation::Prepare { name, sql }) => (name, Some(sql)),
            Some(Preparation::Deallocate { name, .. }) => (name, None),
            _ => return Ok(()),
        };
        let kept = prepared::set(self.catalog(), workgroup, &name, sql.as_deref()).await;
        kept.map_err(|fault| error!(HiveMetastoreError, "{}", fault.message))
    }
}

fn unsaved(cause: Error, has_taken_effect: bool) -> Error {
    let opening = if has_taken_effect { "The statement took effect, but its" } else { "The query's" };
    Error { message: format!("{opening} result could not be saved: {}", cause.message), ..cause }
}
