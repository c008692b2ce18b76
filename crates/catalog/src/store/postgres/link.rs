//! One connection to PostgreSQL, for a thread that may block.

use std::collections::HashMap;
use std::error::Error;
use std::fmt::Write;
use std::pin::pin;
use std::time::Duration;

use bytes::BytesMut;
use futures::{StreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::PostgresUrl;
use crate::store::sql::{Cell, Connection, Failure, Outcome, Row, Visit};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For each reply. It is longer than the wait for a lock, whose own error says more.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const STATEMENTS_IN_FLIGHT: usize = 256;
/// The server frees the locks of a process that hangs, or whose machine has gone. Every statement has an index to use.
const SETTINGS: &str = "SET search_path = owlake; SET lock_timeout = '50s'; SET enable_seqscan = off;
    SET idle_in_transaction_session_timeout = '45s';
    SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3";

#[derive(Debug)]
pub struct Link {
    client: Client,
    runtime: Handle,
    prepared: Mutex<HashMap<String, Statement>>,
    _traffic: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

impl Link {
    pub fn open(PostgresUrl(config): &PostgresUrl, runtime: &Handle) -> Outcome<Self> {
        let connect = async {
            let (client, traffic) = if config.get_ssl_mode() == SslMode::Disable {
                config.connect(NoTls).await.map(|(client, traffic)| (client, runtime.spawn(traffic)))?
            } else {
                let no_roots = |_| Failure::Database("this machine has no certificate authorities".to_owned());
                let (tls, _) = MakeRustlsConnect::with_native_certs().map_err(no_roots)?;
                config.connect(tls).await.map(|(client, traffic)| (client, runtime.spawn(traffic)))?
            };
            let _traffic = AbortOnDropHandle::new(traffic);
            client.batch_execute(SETTINGS).await?;
            Ok(Self { client, runtime: runtime.clone(), prepared: Mutex::default(), _traffic })
        };
        runtime.block_on(within(CONNECT_TIMEOUT, connect))?
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    /// Runs several statements in one round trip, and gives the last value that they return.
    pub fn script(&self, sql: &str) -> Outcome<Option<String>> {
        let messages = self.runtime.block_on(within(REPLY_TIMEOUT, self.client.simple_query(sql)))??;
        let value = |message: &SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        Ok(messages.iter().rev().find_map(value))
    }

    async fn prepare(&self, sql: &str) -> Outcome<Statement> {
        if let Some(statement) = self.prepared.lock().get(sql) {
            return Ok(statement.clone());
        }
        let statement = within(REPLY_TIMEOUT, self.client.prepare(&with_dollar_signs(sql))).await??;
        self.prepared.lock().insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Connection for Link {
    fn run(&self, sql: &str, parameter_lists: &[Vec<Cell>], visit: Visit) -> Outcome<u64> {
        self.runtime.block_on(async {
            let (statement, mut changed) = (self.prepare(sql).await?, 0);
            let requests = stream::iter(parameter_lists).map(|list| self.client.query_raw(&statement, list));
            let mut replies = requests.buffered(STATEMENTS_IN_FLIGHT).enumerate();
            while let Some((position, rows)) = within(REPLY_TIMEOUT, replies.next()).await? {
                let mut rows = pin!(rows?);
                while let Some(row) = within(REPLY_TIMEOUT, rows.next()).await? {
                    visit(position, row_of(&row?)?)?;
                }
                changed += rows.rows_affected().unwrap_or(0);
            }
            Ok(changed)
        })
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Outcome<T> {
    timeout(limit, work).await.map_err(|_| Failure::Database(format!("no answer came in {} seconds", limit.as_secs())))
}

fn with_dollar_signs(sql: &str) -> String {
    let part = |(number, text): (usize, &str)| match number {
        0 => text.to_owned(),
        _ if text.starts_with(|first: char| first.is_ascii_digit()) => format!("${text}"),
        _ => format!("${number}{text}"),
    };
    sql.split('?').enumerate().map(part).collect()
}

fn row_of(row: &tokio_postgres::Row) -> Outcome<Row> {
    let cell = |column: usize| match *row.columns()[column].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(column).map(Cell::from),
        Type::FLOAT8 => row.try_get::<_, Option<f64>>(column).map(Cell::from),
        _ => row.try_get::<_, Option<String>>(column).map(Cell::from),
    };
    Ok(Row((0..row.len()).map(cell).try_collect()?))
}

/// Numbers go as text, which the server reads as whatever type it has inferred.
impl ToSql for Cell {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Null => return Ok(IsNull::Yes),
            Self::Integer(number) => write!(out, "{number}")?,
            Self::Real(real) => write!(out, "{real}")?,
            Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) => out.extend_from_slice(bytes),
        }
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        if matches!(self, Self::Bytes(_)) { Format::Binary } else { Format::Text }
    }

    to_sql_checked!();
}

impl From<tokio_postgres::Error> for Failure {
    fn from(cause: tokio_postgres::Error) -> Self {
        let causes = std::iter::successors(Some(&cause as &dyn Error), |cause| (*cause).source());
        Self::Database(causes.map(ToString::to_string).join(": "))
    }
}
