//! What SQLite and PostgreSQL have in common, so that each of the catalog's statements is written once.

use std::sync::Arc;

use owlake_base::{Error, Result, error};
use serde::de::DeserializeOwned;

use super::postgres::PostgresPart;
use super::sqlite::SqliteFile;

/// Parameters for a statement's `?`, or its `?1`, `?2` and so on.
macro_rules! cells {
    ($($value:expr),* $(,)?) => { vec![$($crate::store::sql::Cell::from($value)),*] };
}
pub(super) use cells;

pub type Outcome<T> = std::result::Result<T, Failure>;
/// Takes each row with the position of the parameters that gave it.
pub type Visit<'a> = &'a mut dyn FnMut(usize, Row) -> Outcome<()>;

/// Why a transaction was rolled back.
pub enum Failure {
    Refused(Error),
    Database(String),
    Json(serde_json::Error),
}

#[derive(Debug, Clone)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

pub struct Row(pub Vec<Cell>);

/// One that is inside a transaction.
pub trait Connection {
    /// Runs a statement once for each list of parameters, without waiting for a server in between. Gives the number of
    /// rows changed.
    fn run(&self, sql: &str, parameter_lists: &[Vec<Cell>], visit: Visit) -> Outcome<u64>;
}

impl dyn Connection + '_ {
    pub fn execute(&self, sql: &str, parameters: Vec<Cell>) -> Outcome<u64> {
        self.execute_each(sql, &[parameters])
    }

    pub fn execute_each(&self, sql: &str, parameter_lists: &[Vec<Cell>]) -> Outcome<u64> {
        self.run(sql, parameter_lists, &mut |_, _| Ok(()))
    }

    pub fn select<T>(&self, sql: &str, parameters: Vec<Cell>, read: impl Fn(Row) -> Outcome<T>) -> Outcome<Vec<T>> {
        self.select_each(sql, &[parameters], read)
    }

    pub fn select_each<T>(&self, sql: &str, lists: &[Vec<Cell>], read: impl Fn(Row) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut found = Vec::new();
        self.run(sql, lists, &mut |_, row| read(row).map(|value| found.push(value)))?;
        Ok(found)
    }

    /// For a query whose one column holds JSON.
    pub fn select_json<T: DeserializeOwned>(&self, sql: &str, parameters: Vec<Cell>) -> Outcome<Vec<T>> {
        self.select(sql, parameters, |row| row.json(0))
    }
}

/// A group of tables with one format version, and one writer at a time.
#[derive(Debug, Clone)]
pub enum Part {
    Sqlite(Arc<SqliteFile>),
    Postgres(Arc<PostgresPart>),
}

impl Part {
    /// Runs `work` on one snapshot. Readers wait for no writer.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.transact(false, work).await
    }

    /// Runs `work` as the only writer, and keeps all of its changes or none.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&dyn Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let _turn = match self {
            Self::Sqlite(file) => file.turn.lock().await,
            Self::Postgres(part) => part.turn.lock().await,
        };
        self.transact(true, work).await
    }

    async fn transact<T: Send + 'static>(
        &self,
        writes: bool,
        work: impl FnOnce(&dyn Connection) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let _place = if let Self::Postgres(part) = self { Some(part.place().await) } else { None };
        let part = self.clone();
        blocking(move || match part {
            Self::Sqlite(file) => file.transact(writes, work),
            Self::Postgres(part) => part.transact(writes, work),
        })
        .await
    }
}

pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|cause| error!(GenericInternalError, "{cause}"))?
}

/// An expression for a new row's number. Only one writer is at work, so it needs no sequence and leaves no gaps.
pub fn next_number(table: &str, column: &str) -> String {
    format!("(SELECT coalesce(max({column}), 0) + 1 FROM {table})")
}

pub fn require_known_version(place: &str, version: usize, newest: usize) -> Outcome<usize> {
    if version > newest {
        let message = format!("{place} has format version {version}, and this owlake reads up to version {newest}");
        return Err(error!(HiveMetastoreError, "{message}. Upgrade owlake").into());
    }
    Ok(version)
}

impl Row {
    pub fn optional_text(&self, column: usize) -> Option<&str> {
        if let Some(Cell::Text(text)) = self.0.get(column) { Some(text) } else { None }
    }

    pub fn text(&self, column: usize) -> String {
        self.optional_text(column).unwrap_or_default().to_owned()
    }

    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Outcome<T> {
        Ok(serde_json::from_str(self.optional_text(column).unwrap_or("null"))?)
    }

    pub fn optional_number(&self, column: usize) -> Option<u64> {
        if let Some(Cell::Integer(number)) = self.0.get(column) { Some(number.cast_unsigned()) } else { None }
    }

    pub fn number(&self, column: usize) -> u64 {
        self.optional_number(column).unwrap_or_default()
    }

    pub fn real(&self, column: usize) -> Option<f64> {
        if let Some(Cell::Real(real)) = self.0.get(column) { Some(*real) } else { None }
    }
}

impl Failure {
    pub fn at(self, place: &str) -> Error {
        match self {
            Self::Refused(error) => error,
            Self::Database(cause) => error!(HiveMetastoreError, "Can't use {place}: {cause}"),
            Self::Json(cause) => error!(HiveMetastoreError, "{place} holds a damaged entry: {cause}"),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(cause)
    }
}

macro_rules! cell_from {
    ($($source:ty => $convert:expr),* $(,)?) => {
        $(impl From<$source> for Cell {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        })*
    };
}

cell_from! {
    i64 => Self::Integer,
    u64 => |number: u64| Self::Integer(number.cast_signed()),
    u32 => |number: u32| Self::Integer(number.into()),
    f64 => Self::Real,
    String => Self::Text,
    &String => |text: &String| Self::Text(text.clone()),
    &str => |text: &str| Self::Text(text.to_owned()),
    Vec<u8> => Self::Bytes,
}

impl<T: Into<Self>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
