//! Runs a script for the page, and tells it what happens, in a line of JSON for each event.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use itertools::Itertools;
use owlake_base::{Error, Position, Result};
use owlake_engine::{Execution, Output, Progress, Session, SessionOptions, Summary, TransactionStatus};
use owlake_syntax::{StatementText, split_statements};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::output::TextRows;
use crate::output::cost_line::{self, Ending};
use crate::server::Server;

/// A page holds its whole result, so a query that gives more than either is stopped.
const MAX_ROWS: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// What cancels each script that is running, by an id that only its page has.
#[derive(Default)]
pub struct Runs(Mutex<HashMap<String, CancellationToken>>);

impl Runs {
    pub(super) fn cancel(&self, id: &str) {
        self.0.lock().get(id).into_iter().for_each(CancellationToken::cancel);
    }
}

struct Run {
    server: Arc<Server>,
    session: Session,
    events: mpsc::Sender<String>,
    cancellation: CancellationToken,
}

pub(super) fn start(server: Arc<Server>, script: String, options: SessionOptions) -> Body {
    let ((events, mut receiver), id, cancellation) =
        (mpsc::channel(2), Uuid::new_v4().to_string(), CancellationToken::new());
    server.console.0.lock().insert(id.clone(), cancellation.clone());
    let run = Run { session: server.engine.session(options), server, events, cancellation };
    tokio::spawn(async move {
        run.tell(json!({"run": id})).await;
        for statement in split_statements(&script, run.session.dialect()) {
            if run.cancellation.is_cancelled() || !run.statement(&statement).await {
                break;
            }
        }
        run.server.console.0.lock().remove(&id);
        run.tell(json!({"done": {"is_rolled_back": run.session.transaction_status() != TransactionStatus::Idle}}))
            .await;
    });
    Body::from_stream(futures::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|line| line.map(Ok::<_, Infallible>))
    }))
}

impl Run {
    /// A page that has gone cancels its script.
    async fn tell(&self, event: Value) {
        if self.events.send(format!("{event}\n")).await.is_err() {
            self.cancellation.cancel();
        }
    }

    /// Says whether it succeeded.
    async fn statement(&self, statement: &StatementText<'_>) -> bool {
        let mut execution = self.session.execute(statement.text);
        let sent = self.cancellation.run_until_cancelled(self.send_rows(&mut execution)).await.transpose();
        if !matches!(sent, Ok(Some(Sent::All | Sent::NoResult))) {
            execution.cancel();
        }
        let Summary { error, record, written, notes, warnings, plan, .. } = execution.finish().await;
        let is_cut = matches!(sent, Ok(Some(Sent::First)));
        let ending = match (&sent, &error) {
            (Ok(Some(Sent::All)), None) => Ending::Rows,
            (Ok(Some(Sent::NoResult)), None) => Ending::NoResult,
            _ => Ending::Stopped,
        };
        let error = sent.err().or(error.filter(|error| !is_cut || !error.code.is_stop()));
        let notes = written.iter().map(cost_line::describe_write).chain(notes).collect_vec();
        let (cost, failure) =
            (cost_line::describe(&record, ending), error.as_ref().map(|error| describe(error, statement.start)));
        self.tell(json!({"ended": {"cost": cost, "error": failure, "is_cut": is_cut, "notes": notes, "warnings": warnings, "plan": plan}})).await;
        error.is_none()
    }

    async fn send_rows(&self, execution: &mut Execution) -> Result<Sent> {
        let (mut columns, mut rows_left, mut bytes, mut ticks) = (None, MAX_ROWS, 0, interval(PROGRESS_INTERVAL));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            let output = tokio::select! {
                output = execution.next() => output,
                _ = ticks.tick() => {
                    let Progress { files_listed, files_read, bytes_scanned } = execution.progress();
                    self.tell(json!({"progress": {"listed": files_listed, "read": files_read, "bytes": bytes_scanned}})).await;
                    continue;
                }
            };
            match output {
                None => return Ok(if columns.is_some() { Sent::All } else { Sent::NoResult }),
                Some(Output::Columns { columns: own, .. }) => {
                    let shapes = own
                        .iter()
                        .map(|it| json!({"name": it.name, "type": it.ty.to_string(), "is_number": it.ty.is_numeric()}));
                    self.tell(json!({"columns": shapes.collect_vec()})).await;
                    columns = Some(own);
                }
                Some(Output::Rows(batch)) => {
                    let rendered = TextRows::render(&batch, columns.as_deref().unwrap_or_default())?;
                    let fits = |row: &Vec<Option<&str>>| {
                        bytes += row.iter().map(|value| value.map_or(4, |text| text.len() + 2)).sum::<usize>();
                        bytes <= MAX_BYTES
                    };
                    let rows = rendered.iter().map(Iterator::collect).take(rows_left).take_while(fits).collect_vec();
                    rows_left -= rows.len();
                    self.tell(json!({"rows": rows})).await;
                    if rows.len() < batch.num_rows() {
                        return Ok(Sent::First);
                    }
                }
            }
        }
    }
}

enum Sent {
    NoResult,
    All,
    First,
}

/// Its place is the one in the script.
fn describe(error: &Error, start: Position) -> Value {
    let place = error.position.map(|Position { line, column }| {
        json!({"line": start.line + line - 1, "column": if line == 1 { start.column + column - 1 } else { column }})
    });
    json!({"name": error.code.to_string(), "message": error.message, "hint": error.hint, "place": place})
}
