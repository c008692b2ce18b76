//! Runs a statement and sends its rows, all at once or a few at a time. A cursor is a portal with a name.

use arrow::array::RecordBatch;
use futures::SinkExt;
use owlake_base::{Column, Dialect, Error, Result, error};
use owlake_engine::{Execution, Output, Request, Summary, TransactionStatus};
use owlake_syntax::redshift::{Command, ConnectionCommand};
use owlake_syntax::{Statement, parse, split_statements};
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};
use uuid::Uuid;

use super::connection::Connection;
use super::reports::{self, Failure};
use super::rows::{Formats, RowWriter, row_description};
use crate::output::cost_line::{self, Ending};

const FLUSH_BYTES: usize = 64 << 10;

pub(super) struct Portal {
    pub sql: String,
    /// Each as SQL.
    pub parameters: Vec<String>,
    pub formats: Formats,
    /// The columns that the client has been told of.
    pub described: Option<Vec<Column>>,
    /// In the simple protocol, a description comes with the rows.
    is_simple: bool,
    state: State,
}

enum State {
    New,
    Running(Box<Running>),
    /// With its tag.
    Done(String),
}

struct Running {
    execution: Execution,
    columns: Vec<Column>,
    unsent: Option<RecordBatch>,
}

impl Portal {
    pub fn simple(sql: &str) -> Self {
        Self { is_simple: true, ..Self::bound(sql, Vec::new(), Formats::default(), None) }
    }

    pub fn bound(sql: &str, parameters: Vec<String>, formats: Formats, described: Option<Vec<Column>>) -> Self {
        Self { sql: sql.to_owned(), parameters, formats, described, is_simple: false, state: State::New }
    }
}

/// The statement, if it is one that the connection runs itself.
pub(super) fn connection_command(sql: &str) -> Result<Option<ConnectionCommand>> {
    const LONGEST_CHECKED: usize = 4096;
    let start = &sql[..sql.floor_char_boundary(LONGEST_CHECKED)];
    let first = split_statements(start, Dialect::Redshift)
        .first()
        .map_or("", |it| it.text)
        .split(|it: char| !it.is_alphabetic())
        .next();
    if !["close", "deallocate", "declare", "fetch", "move"]
        .iter()
        .any(|verb| first.is_some_and(|it| it.eq_ignore_ascii_case(verb)))
    {
        return Ok(None);
    }
    let Statement::Redshift(command) = parse(sql, Dialect::Redshift)? else { return Ok(None) };
    Ok(if let Command::Connection(command) = *command { Some(command) } else { None })
}

impl Connection {
    /// Sends up to `most` rows, and then says that it is done or that more may follow.
    pub(super) async fn run_portal(&mut self, portal: &mut Portal, most: Option<u64>) -> Result<(), Failure> {
        if portal.sql.is_empty() {
            return Ok(self.socket.feed(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await?);
        }
        if let State::New = portal.state {
            match connection_command(&portal.sql)? {
                Some(command) => portal.state = State::Done(self.run_command(command, portal).await?),
                None => self.start(portal).await?,
            }
        } else {
            self.require_sound_transaction()?;
        }
        if let (State::Running(running), true) = (&portal.state, portal.is_simple) {
            self.socket.feed(row_description(&running.columns, &portal.formats)).await?;
        }
        self.send_rows(portal, most, Some(&portal.formats.clone())).await?;
        let reply = match &portal.state {
            State::Done(tag) => Reply::CommandComplete(CommandComplete::new(tag.clone())),
            _ => Reply::PortalSuspended(PortalSuspended::new()),
        };
        Ok(self.socket.feed(reply).await?)
    }

    /// Waits for its columns, by when it has its snapshot, or else for its end.
    async fn start(&mut self, portal: &mut Portal) -> Result<(), Failure> {
        let request =
            Request { id: Uuid::new_v4().to_string(), sql: portal.sql.clone(), parameters: portal.parameters.clone() };
        let (mut execution, had_transaction) =
            (self.session.start(request), self.session.transaction_status() != TransactionStatus::Idle);
        portal.state = match self.next_output(&mut execution).await? {
            Some(Output::Columns { columns, .. }) => {
                State::Running(Box::new(Running { execution, columns, unsent: None }))
            }
            _ => State::Done(self.conclude(execution, Ending::NoResult).await?),
        };
        if had_transaction && self.session.transaction_status() == TransactionStatus::Idle {
            self.portals.clear();
        }
        Ok(())
    }

    /// Says how many it sent. With no `formats` they are only counted.
    async fn send_rows(
        &mut self,
        portal: &mut Portal,
        most: Option<u64>,
        formats: Option<&Formats>,
    ) -> Result<u64, Failure> {
        let State::Running(running) = &mut portal.state else { return Ok(0) };
        let Running { execution, columns, unsent } = &mut **running;
        let writer =
            formats.map(|formats| RowWriter::new(columns, portal.described.as_deref(), formats)).transpose()?;
        let (mut sent, most) = (0, most.unwrap_or(u64::MAX));
        while sent < most {
            let batch = match unsent.take() {
                Some(batch) => batch,
                None if let Some(Output::Rows(batch)) = self.next_output(execution).await? => batch,
                None => {
                    if let State::Running(running) = std::mem::replace(&mut portal.state, State::Done(String::new())) {
                        portal.state = State::Done(self.conclude(running.execution, Ending::Rows).await?);
                    }
                    break;
                }
            };
            let count = (batch.num_rows() as u64).min(most - sent) as usize;
            *unsent = (count < batch.num_rows()).then(|| batch.slice(count, batch.num_rows() - count));
            sent += count as u64;
            if let Some(writer) = &writer {
                writer.write(&batch.slice(0, count), self.socket.write_buffer_mut())?;
            }
            if self.socket.write_buffer().len() >= FLUSH_BYTES {
                self.socket.flush().await?;
            }
        }
        Ok(sent)
    }

    /// `None` once it has ended or has been cancelled.
    async fn next_output(&mut self, execution: &mut Execution) -> Result<Option<Output>, Failure> {
        let output = self.attend(execution.next()).await?;
        if output.is_none() {
            execution.cancel();
            // It may have ended just now, with rows that the client will never get.
            if let Some(Output::Rows(_) | Output::Columns { .. }) = execution.next().await {
                return Err(owlake_engine::cancelled().into());
            }
        }
        Ok(output.flatten())
    }

    /// Sends its notices, and gives its tag.
    async fn conclude(&mut self, execution: Execution, ending: Ending) -> Result<String, Failure> {
        let Summary { error, record, tag, mut notes, warnings, .. } = execution.finish().await;
        if record.scans.iter().any(|scan| !scan.is_local) {
            notes.push(cost_line::describe(&record, if error.is_some() { Ending::Stopped } else { ending }));
        }
        let level = self.session.setting("client_min_messages");
        let notes =
            notes.iter().map(|note| ("NOTICE", note)).filter(|_| !["warning", "error"].contains(&level.as_str()));
        for (severity, text) in
            warnings.iter().map(|warning| ("WARNING", warning)).filter(|_| level != "error").chain(notes)
        {
            self.socket.feed(reports::notice(severity, text)).await?;
        }
        error.map_or(Ok(tag), |error| Err(error.into()))
    }

    /// Gives its tag.
    async fn run_command(&mut self, command: ConnectionCommand, asking: &Portal) -> Result<String, Failure> {
        self.require_sound_transaction()?;
        let unplaced = |failure| match failure {
            Failure::Statement(error, _) => Error { position: None, ..error }.into(),
            other => other,
        };
        Ok(match command {
            ConnectionCommand::Declare { cursor, sql } => {
                if self.session.transaction_status() == TransactionStatus::Idle {
                    return Err(error!(NotInTransaction, "A cursor can only be declared in a transaction").into());
                }
                let mut portal = Portal::bound(&sql, asking.parameters.clone(), Formats::default(), None);
                self.start(&mut portal).await.map_err(unplaced)?;
                portal.described =
                    if let State::Running(running) = &portal.state { Some(running.columns.clone()) } else { None };
                self.add_portal(cursor, portal)?;
                "DECLARE CURSOR".to_owned()
            }
            ConnectionCommand::Fetch { cursor, count, discards } => {
                let mut portal = self.take_portal(&cursor)?;
                if let (Some(columns), true) = (&portal.described, asking.is_simple && !discards) {
                    self.socket.feed(row_description(columns, &asking.formats)).await?;
                }
                let sent = self
                    .send_rows(&mut portal, count, (!discards).then_some(&asking.formats))
                    .await
                    .map_err(unplaced)?;
                self.portals.insert(cursor, portal);
                format!("{} {sent}", if discards { "MOVE" } else { "FETCH" })
            }
            ConnectionCommand::Close(Some(cursor)) => self.take_portal(&cursor).map(|_| "CLOSE CURSOR".to_owned())?,
            ConnectionCommand::Close(None) => {
                self.portals.clear();
                "CLOSE CURSOR ALL".to_owned()
            }
            ConnectionCommand::Deallocate(Some(name)) if self.statements.remove(&name).is_some() => {
                "DEALLOCATE".to_owned()
            }
            ConnectionCommand::Deallocate(name) => {
                self.statements.retain(|own, _| name.is_some() || own.is_empty());
                self.session.deallocate(name.as_deref())?;
                "DEALLOCATE".to_owned()
            }
        })
    }

    fn require_sound_transaction(&self) -> Result<()> {
        match self.session.transaction_status() {
            TransactionStatus::Failed => {
                Err(error!(InFailedTransaction, "The transaction has failed, so statements are ignored until it ends"))
            }
            _ => Ok(()),
        }
    }
}
