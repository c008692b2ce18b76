//! Runs a script's statements in turn, and tells the user how each one went.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use owlake_base::{Error, error};
use owlake_engine::{Engine, Execution, Output, Session, SessionOptions, cancelled};
use owlake_syntax::{StatementText, split_statements};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Failure;
use super::input::Script;
use super::interrupts::Interrupts;
use super::messages::{self, Source};
use super::progress::Indicator;
use super::stats::StatsFile;
use crate::output::cost_line::{self, Ending};
use crate::output::{Format, ResultWriter, WriteError};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const OUTPUT_BUFFER_BYTES: usize = 64 << 10;

pub struct Runner {
    pub session: Session,
    pub interrupts: Interrupts,
    format: Format,
    stats: Option<StatsFile>,
    runtime: Handle,
    is_output_closed: bool,
}

impl Runner {
    pub fn new(engine: &Engine, options: SessionOptions, format: Format, stats: Option<StatsFile>) -> Self {
        let runtime = engine.control_runtime().clone();
        let interrupts = Interrupts::listen(&runtime);
        Self { session: engine.session(options), interrupts, format, stats, runtime, is_output_closed: false }
    }

    /// Stops at the first failure.
    pub fn run_script(&mut self, script: Script) -> Result<(), Failure> {
        self.interrupts.clone().during(|interrupt| {
            for statement in split_statements(script.text, self.session.dialect()) {
                self.run_statement(&statement, interrupt).map_err(|error| {
                    self.session.fail_transaction();
                    messages::print_error(&error, Some(Source { script, statement_start: statement.start }));
                    Failure::Reported
                })?;
            }
            Ok(())
        })
    }

    fn run_statement(&mut self, statement: &StatementText, interrupt: &CancellationToken) -> Result<(), Error> {
        if interrupt.is_cancelled() {
            return Err(cancelled());
        }
        if self.is_output_closed {
            return Err(error!(UserCanceled, "Standard output was closed, so the remaining statements were not run"));
        }

        let mut execution = self.session.execute(statement.text);
        let mut out = BufWriter::with_capacity(OUTPUT_BUFFER_BYTES, io::stdout());
        let streamed = self.write_rows(&mut execution, &mut out, interrupt);
        if streamed.is_err() {
            execution.cancel();
        }
        let summary = self.runtime.block_on(execution.finish());
        let ending = if matches!(streamed, Ok(Some(_))) { Ending::Rows } else { Ending::NoResult };

        // Only a whole result is closed off, so that no reader mistakes a part for it.
        let written = streamed.and_then(|writer| match (&summary.error, writer) {
            (Some(error), _) => Err(error.clone().into()),
            (None, Some(writer)) => writer.finish(&mut out),
            (None, None) => Ok(()),
        });
        let outcome = match written.and_then(|()| Ok(out.flush()?)) {
            Ok(()) => Ok(()),
            Err(WriteError::Statement(error)) => Err(error),
            Err(WriteError::Io(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => {
                self.is_output_closed = true;
                Ok(())
            }
            Err(WriteError::Io(cause)) => Err(error!(GenericInsufficientResources, "Cannot write the result: {cause}")),
        };

        summary.written.iter().for_each(|written| messages::print(&cost_line::describe_write(written)));
        summary.notes.iter().for_each(|note| messages::print(note));
        summary.warnings.iter().for_each(|warning| messages::print(&format!("Warning: {warning}")));
        let has_spent = summary.record.cost != Default::default();
        if !self.is_output_closed && (outcome.is_ok() || has_spent) {
            messages::print(&cost_line::describe(
                &summary.record,
                if outcome.is_ok() { ending } else { Ending::Stopped },
            ));
        }
        let recorded = self.stats.as_mut().map_or(Ok(()), |stats| stats.append(&summary, outcome.as_ref().err()));
        outcome.and(recorded)
    }

    /// Returns when the statement has ended, with the writer of its result if it has one.
    fn write_rows(
        &self,
        execution: &mut Execution,
        out: &mut dyn Write,
        interrupt: &CancellationToken,
    ) -> Result<Option<Box<dyn ResultWriter>>, WriteError> {
        let mut progress = Indicator::new();
        let mut writer = None;
        loop {
            let next = async { timeout(PROGRESS_INTERVAL, execution.next()).await };
            match self.runtime.block_on(interrupt.run_until_cancelled(next)).ok_or_else(cancelled)? {
                Ok(Some(Output::Columns { columns, is_text })) => {
                    writer = Some(self.format.writer(columns, is_text, self.session.dialect()))
                }
                Ok(Some(Output::Rows(rows))) => {
                    if let Some(writer) = &mut writer {
                        progress.make_way_for_rows();
                        writer.write(&rows, out)?;
                        out.flush()?;
                    }
                }
                Ok(None) => return Ok(writer),
                Err(_still_running) => {}
            }
            progress.show(execution);
        }
    }
}
