//! One client's messages, in turn, and simple queries.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use futures::{SinkExt, StreamExt};
use owlake_base::Dialect;
use owlake_engine::{Session, TransactionStatus};
use owlake_syntax::split_statements;
use pgwire::messages::response::{self, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::Port;
use super::extended::Prepared;
use super::framing::{Incoming, Socket, malformed};
use super::portal::Portal;
use super::reports::{self, Failure};

/// While a statement runs we read on this far, which is how we learn that its client has gone.
const MAX_MESSAGES_AHEAD: usize = 4;

pub(super) struct Connection {
    pub socket: Socket,
    pub session: Session,
    pub statements: HashMap<String, Prepared>,
    /// Cursors are among them. The unnamed one's name is empty.
    pub portals: HashMap<String, Portal>,
    interrupt: CancellationToken,
    inbox: VecDeque<io::Result<Incoming>>,
    /// After an error in the extended protocol, until the next Sync.
    is_skipping: bool,
    port: Arc<Port>,
    key: (i32, i32),
    _place: OwnedSemaphorePermit,
}

impl Connection {
    pub fn new(
        socket: Socket,
        session: Session,
        port: Arc<Port>,
        key: (i32, i32),
        place: OwnedSemaphorePermit,
    ) -> Self {
        let (statements, portals, interrupt, inbox, is_skipping) = Default::default();
        Self { socket, session, statements, portals, interrupt, inbox, is_skipping, port, key, _place: place }
    }

    /// An open transaction is rolled back when it returns.
    pub async fn run(mut self) -> io::Result<()> {
        self.ready().await?;
        let ended = self.converse().await;
        match &ended {
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                self.socket.send(reports::fatal("08P01", &cause.to_string())).await?
            }
            Ok(()) if self.port.stop.is_cancelled() => {
                self.socket.send(reports::fatal("57P01", "The server is shutting down")).await?
            }
            _ => {}
        }
        ended
    }

    async fn converse(&mut self) -> io::Result<()> {
        loop {
            let incoming = match self.inbox.pop_front() {
                Some(incoming) => Some(incoming),
                None => self.port.stop.run_until_cancelled(self.socket.next()).await.flatten(),
            };
            // A cancellation is for what was running when it came.
            self.interrupt = CancellationToken::new();
            self.port.interrupts.lock().insert(self.key, self.interrupt.clone());
            let (outcome, is_last_of_round) = match incoming.transpose()? {
                None | Some(Incoming::Message(Request::Terminate(_))) => return Ok(()),
                Some(Incoming::Message(Request::Sync(_))) => (Ok(()), true),
                Some(_) if self.is_skipping => continue,
                Some(Incoming::NotUtf8 { is_simple }) => {
                    (Err(Failure::Protocol("22021", "The statement is not UTF-8".to_owned())), is_simple)
                }
                Some(Incoming::Message(Request::Query(query))) => (self.simple_query(&query.query).await, true),
                Some(Incoming::Message(request)) => (self.extended(request).await, false),
            };
            self.is_skipping = outcome.is_err() && !is_last_of_round;
            self.report(outcome).await?;
            if is_last_of_round {
                let ended = self.session.end_group().await;
                self.report(ended.map_err(Failure::from)).await?;
                self.ready().await?;
            }
        }
    }

    async fn extended(&mut self, request: Request) -> Result<(), Failure> {
        match request {
            Request::Parse(parse) => self.parse(parse).await,
            Request::Bind(bind) => self.bind(bind).await,
            Request::Describe(describe) => self.describe(describe).await,
            Request::Execute(execute) => self.execute(execute).await,
            Request::Close(close) => self.close(close).await,
            Request::Flush(_) => Ok(self.socket.flush().await?),
            _ => Err(malformed("it has no place here".to_owned()).into()),
        }
    }

    /// Several statements are one transaction, unless they say otherwise.
    async fn simple_query(&mut self, text: &str) -> Result<(), Failure> {
        let statements = split_statements(text, Dialect::Redshift);
        if statements.is_empty() {
            self.socket.feed(Reply::EmptyQueryResponse(EmptyQueryResponse::new())).await?;
        }
        for statement in &statements {
            if statements.len() > 1 {
                self.session.begin_group();
            }
            let mut portal = Portal::simple(statement.text);
            self.run_portal(&mut portal, None).await.map_err(|failure| failure.placed_in(text, statement.start))?;
        }
        Ok(())
    }

    async fn report(&mut self, outcome: Result<(), Failure>) -> io::Result<()> {
        let reply = match outcome {
            Ok(()) => return Ok(()),
            Err(Failure::Connection(cause)) => return Err(cause),
            Err(Failure::Statement(error, place)) => reports::error(&error, place),
            Err(Failure::Protocol(state, message)) => reports::refusal(state, &message),
        };
        self.session.fail_transaction();
        self.socket.send(reply).await
    }

    async fn ready(&mut self) -> io::Result<()> {
        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => {
                self.portals.clear();
                response::TransactionStatus::Idle
            }
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        self.socket.send(Reply::ReadyForQuery(ReadyForQuery::new(status))).await
    }

    /// Waits for a statement's work. `None` if the client cancels it.
    pub async fn attend<T>(&mut self, work: impl Future<Output = T>) -> io::Result<Option<T>> {
        let mut work = std::pin::pin!(work);
        loop {
            let is_last =
                |it: &io::Result<Incoming>| matches!(it, Err(_) | Ok(Incoming::Message(Request::Terminate(_))));
            let listens = self.inbox.len() < MAX_MESSAGES_AHEAD && !self.inbox.back().is_some_and(is_last);
            tokio::select! {
                biased;
                () = self.interrupt.cancelled() => return Ok(None),
                done = &mut work => return Ok(Some(done)),
                incoming = self.socket.next(), if listens => self.inbox.push_back(incoming.ok_or(io::ErrorKind::UnexpectedEof)?),
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.port.interrupts.lock().remove(&self.key);
    }
}
