//! The extended protocol: statements are prepared, bound to values as portals, and then run.

use futures::SinkExt;
use owlake_base::{Column, Dialect, Position, error};
use owlake_engine::{Description, cancelled};
use owlake_functions::redshift::wire_type;
use owlake_syntax::redshift::{ConnectionCommand, parameter_count};
use owlake_syntax::split_statements;
use pgwire::messages::PgWireBackendMessage as Reply;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete,
};

use super::connection::Connection;
use super::framing::malformed;
use super::parameters::{self, TEXT_OID};
use super::portal::{Portal, connection_command};
use super::reports::Failure;
use super::rows::{Formats, row_description};

const MAX_PREPARED_STATEMENTS: usize = 10_000;
const MAX_PORTALS: usize = 1000;
pub(super) const START: Position = Position { line: 1, column: 1 };

pub(super) struct Prepared {
    /// With what precedes the statement, so that errors have the client's places. Empty if there is no statement.
    sql: String,
    /// Zero where the client left the type to us.
    parameter_types: Vec<u32>,
    /// What the client was told, and so will expect of the rows.
    described: Option<Vec<Column>>,
}

impl Connection {
    pub(super) async fn parse(&mut self, parse: Parse) -> Result<(), Failure> {
        let Parse { name, query, mut type_oids, .. } = parse;
        let name = name.unwrap_or_default();
        if !name.is_empty() && self.statements.contains_key(&name) {
            return Err(Failure::Protocol("42P05", format!("Prepared statement \"{name}\" already exists")));
        }
        if self.statements.len() >= MAX_PREPARED_STATEMENTS && !name.is_empty() {
            return Err(Failure::Protocol(
                "54000",
                format!("A connection may have {MAX_PREPARED_STATEMENTS} prepared statements"),
            ));
        }
        let sql = match split_statements(&query, Dialect::Redshift)[..] {
            [] => String::new(),
            [only] => query[..only.text.as_ptr().addr() - query.as_ptr().addr() + only.text.len()].to_owned(),
            _ => return Err(error!(SyntaxError, "A prepared statement cannot hold several statements").into()),
        };
        // The parameters of a PREPARE are for its EXECUTE to give.
        let is_prepare = sql.trim_start().get(..7).is_some_and(|word| word.eq_ignore_ascii_case("prepare"));
        type_oids.resize(type_oids.len().max(if is_prepare { 0 } else { parameter_count(&sql) }), 0);
        let parameter_types =
            type_oids.into_iter().map(|oid| if oid == parameters::UNKNOWN_OID { 0 } else { oid }).collect();
        self.statements.insert(name, Prepared { sql, parameter_types, described: None });
        Ok(self.socket.feed(Reply::ParseComplete(ParseComplete::new())).await?)
    }

    pub(super) async fn bind(&mut self, bind: Bind) -> Result<(), Failure> {
        let Prepared { sql, parameter_types, described } = self.prepared(&bind.statement_name.unwrap_or_default())?;
        let (given, wanted, formats) =
            (bind.parameters.len(), parameter_types.len(), Formats(bind.parameter_format_codes));
        if given != wanted || !formats.fit(given) {
            return Err(Failure::Protocol(
                "08P01",
                format!("The statement takes {wanted} parameters, and {given} were bound"),
            ));
        }
        let values = bind.parameters.iter().zip(parameter_types).enumerate();
        let values = values.map(|(index, (value, oid))| {
            parameters::as_sql(value.as_deref(), *oid, formats.is_binary(index), index + 1)
        });
        let portal = Portal::bound(
            sql,
            values.collect::<Result<_, _>>()?,
            Formats(bind.result_column_format_codes),
            described.clone(),
        );
        self.add_portal(bind.portal_name.unwrap_or_default(), portal)?;
        Ok(self.socket.feed(Reply::BindComplete(BindComplete::new())).await?)
    }

    pub(super) fn add_portal(&mut self, name: String, portal: Portal) -> Result<(), Failure> {
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Failure::Protocol("42P03", format!("Cursor \"{name}\" already exists")));
        }
        if self.portals.len() >= MAX_PORTALS {
            return Err(Failure::Protocol(
                "54000",
                format!("A connection may have {MAX_PORTALS} open cursors and portals"),
            ));
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    pub(super) async fn describe(&mut self, describe: Describe) -> Result<(), Failure> {
        let name = describe.name.unwrap_or_default();
        let (columns, formats) = match describe.target_type {
            b'S' => (self.describe_statement(&name).await?, Formats::default()),
            b'P' => {
                let mut portal = self.take_portal(&name)?;
                if portal.described.is_none() {
                    portal.described = Some(self.description(&portal.sql, portal.parameters.clone()).await?.columns);
                }
                let told = (portal.described.clone().unwrap_or_default(), portal.formats.clone());
                self.portals.insert(name, portal);
                told
            }
            _ => return Err(malformed("it describes neither a statement nor a portal".to_owned()).into()),
        };
        let reply = if columns.is_empty() { Reply::NoData(NoData::new()) } else { row_description(&columns, &formats) };
        Ok(self.socket.feed(reply).await?)
    }

    async fn describe_statement(&mut self, name: &str) -> Result<Vec<Column>, Failure> {
        let Prepared { sql, parameter_types, .. } = self.prepared(name)?;
        let (sql, mut types) = (sql.clone(), parameter_types.clone());
        let description = self.description(&sql, types.iter().map(|oid| parameters::stand_in(*oid)).collect()).await?;
        for (index, oid) in types.iter_mut().enumerate().filter(|(_, oid)| **oid == 0) {
            let found = description.parameter_types.get(index).cloned().flatten();
            *oid = found.map_or(TEXT_OID, |ty| wire_type(&ty).oid);
        }
        self.socket.feed(Reply::ParameterDescription(ParameterDescription::new(types.clone()))).await?;
        let described = Some(description.columns.clone());
        self.statements.insert(name.to_owned(), Prepared { sql, parameter_types: types, described });
        Ok(description.columns)
    }

    async fn description(&mut self, sql: &str, parameters: Vec<String>) -> Result<Description, Failure> {
        let mut description = Description::default();
        let (text, is_declare) = match connection_command(sql)
            .map_err(|error| Failure::from(error).placed_in(sql, START))?
        {
            None if !sql.is_empty() => (sql.to_owned(), false),
            Some(ConnectionCommand::Declare { sql, .. }) => (sql, true),
            Some(ConnectionCommand::Fetch { cursor, discards: false, .. }) => {
                description.columns = self.portals.get(&cursor).and_then(|it| it.described.clone()).unwrap_or_default();
                return Ok(description);
            }
            _ => return Ok(description),
        };
        let session = self.session.clone();
        let found = self.attend(session.describe(text, parameters)).await?.unwrap_or_else(|| Err(cancelled()));
        description = found
            .map_err(|error| if is_declare { error.into() } else { Failure::from(error).placed_in(sql, START) })?;
        description.columns.retain(|_| !is_declare);
        Ok(description)
    }

    pub(super) async fn execute(&mut self, execute: Execute) -> Result<(), Failure> {
        let name = execute.name.unwrap_or_default();
        let mut portal = self.take_portal(&name)?;
        self.session.begin_group();
        let most = u64::try_from(execute.max_rows).ok().filter(|rows| *rows > 0);
        self.run_portal(&mut portal, most).await.map_err(|failure| failure.placed_in(&portal.sql, START))?;
        self.portals.insert(name, portal);
        Ok(())
    }

    pub(super) async fn close(&mut self, close: Close) -> Result<(), Failure> {
        let name = close.name.unwrap_or_default();
        match close.target_type {
            b'S' => drop(self.statements.remove(&name)),
            _ => drop(self.portals.remove(&name)),
        }
        Ok(self.socket.feed(Reply::CloseComplete(CloseComplete::new())).await?)
    }

    fn prepared(&self, name: &str) -> Result<&Prepared, Failure> {
        self.statements
            .get(name)
            .ok_or_else(|| Failure::Protocol("26000", format!("Prepared statement \"{name}\" does not exist")))
    }

    /// One that fails is not put back.
    pub(super) fn take_portal(&mut self, name: &str) -> Result<Portal, Failure> {
        Ok(self.portals.remove(name).ok_or_else(|| error!(CursorNotFound, "Cursor '{name}' does not exist"))?)
    }
}
