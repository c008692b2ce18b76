//! Redshift's statements. Their frames are read as DDL is, and the queries within them by `sqlparser`.

mod changes;
mod command;
mod control;
mod dialect;
mod external;
mod fragment;
mod objects;
mod tables;
#[cfg(test)]
mod tests;
mod tokens;
mod transfer;
mod types;

pub use command::*;
pub(crate) use dialect::RedshiftDialect;
pub use fragment::{Fragment, parse_expression};
use owlake_base::{Dialect, Result, bail, error};
use sqlparser::ast::{Query, SetExpr};
use sqlparser::tokenizer::Token;
pub(crate) use tokens::{adapt, is_in_grammar, tokenize};
pub use tokens::{parameter_count, quote_name, quote_string};
pub(crate) use types::parse_type;

use crate::Statement;
use crate::ddl::cursor::Cursor;
use crate::ddl::unsupported::refuse;
use crate::limits::MAX_REDSHIFT_STATEMENT_BYTES;
use crate::script::{START, leading_words};

/// The one database of the PostgreSQL port.
pub const DATABASE_NAME: &str = "dev";

#[rustfmt::skip]
const ACCESS_CONTROL: &[&str] = &[
    "ALTER DEFAULT PRIVILEGES", "ALTER GROUP", "ALTER ROLE", "ALTER USER", "ATTACH MASKING", "ATTACH RLS",
    "CREATE GROUP", "CREATE MASKING", "CREATE RLS", "CREATE ROLE", "CREATE USER", "DETACH MASKING", "DETACH RLS",
    "DROP GROUP", "DROP ROLE", "DROP USER", "GRANT", "REVOKE", "SET LOCAL ROLE", "SET LOCAL SESSION AUTHORIZATION",
    "SET ROLE", "SET SESSION AUTHORIZATION",
];

#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "ALTER DATABASE", "ALTER DATASHARE", "ALTER SCHEMA", "ANALYZE COMPRESSION", "CALL", "CANCEL", "CREATE DATABASE",
    "CREATE DATASHARE", "CREATE EXTERNAL FUNCTION", "CREATE EXTERNAL VIEW", "CREATE FUNCTION", "CREATE INDEX",
    "CREATE LIBRARY", "CREATE MODEL", "CREATE OR REPLACE FUNCTION", "CREATE OR REPLACE PROCEDURE", "CREATE PROCEDURE",
    "CREATE SEQUENCE", "CREATE UNIQUE INDEX", "DROP DATABASE", "DROP FUNCTION", "DROP PROCEDURE", "LISTEN", "NOTIFY",
];

pub(crate) fn parse(sql: &str) -> Result<Statement> {
    if sql.len() > MAX_REDSHIFT_STATEMENT_BYTES {
        let length = sql.len();
        bail!(QueryTextTooLarge, "The statement has {length} bytes, and the limit is {MAX_REDSHIFT_STATEMENT_BYTES}");
    }
    let first_word = leading_words(sql).next().unwrap_or_default().to_ascii_lowercase();
    if ["select", "with", "values", "table", ""].contains(&first_word.as_str()) {
        return query_or_select_into(crate::parse_query(sql, START, Dialect::Redshift)?);
    }
    let cursor = &mut Cursor::new(sql, Dialect::Redshift);
    refuse_access_control(cursor, ACCESS_CONTROL)?;
    refuse(cursor, "", UNSUPPORTED)?;
    let statement = match cursor.accept_any(&["EXPLAIN", "PREPARE", "EXECUTE"]) {
        Some("EXPLAIN") => explain(cursor)?,
        Some("PREPARE") => prepare(cursor)?,
        Some(_) => Statement::Execute {
            name: cursor.name()?.text,
            parameters: match cursor.is_at("(") {
                true => cursor.list(|cursor| cursor.fragment(&[","])?.expression())?,
                false => Vec::new(),
            },
        },
        None => Statement::Redshift(Box::new(command(cursor)?)),
    };
    cursor.expect_end()?;
    Ok(statement)
}

fn command(cursor: &mut Cursor) -> Result<Command> {
    if let Some(control) = control::control(cursor)? {
        return Ok(control);
    }
    #[rustfmt::skip]
    let verbs = [
        "ALTER", "ANALYSE", "ANALYZE", "COMMENT ON", "COPY", "CREATE", "DELETE", "DROP", "INSERT INTO", "LOCK",
        "MERGE INTO", "MSCK REPAIR TABLE", "REFRESH MATERIALIZED VIEW", "SELECT", "TRUNCATE", "UNLOAD", "UPDATE", "VACUUM",
    ];
    Ok(match cursor.expect_any(&verbs)? {
        "ALTER" => objects::alter(cursor)?,
        "ANALYSE" | "ANALYZE" => tables::analyze(cursor)?,
        "COMMENT ON" => objects::comment(cursor)?,
        "COPY" => Command::Copy(transfer::copy(cursor)?),
        "CREATE" => objects::create(cursor)?,
        "DELETE" => Command::ChangeRows(changes::delete(cursor)?),
        "DROP" => objects::drop(cursor)?,
        "INSERT INTO" => Command::Insert(changes::insert(cursor)?),
        "LOCK" => {
            cursor.accept("TABLE");
            Command::Lock(cursor.separated(",", Cursor::table_name)?)
        }
        "MERGE INTO" => Command::ChangeRows(changes::merge(cursor)?),
        "MSCK REPAIR TABLE" => Command::RepairTable(cursor.table_name()?),
        "REFRESH MATERIALIZED VIEW" => Command::Refresh(cursor.table_name()?),
        "TRUNCATE" => {
            cursor.accept("TABLE");
            Command::Truncate(cursor.table_name()?)
        }
        "UNLOAD" => Command::Unload(transfer::unload(cursor)?),
        "UPDATE" => Command::ChangeRows(changes::update(cursor)?),
        _ => tables::vacuum(cursor)?,
    })
}

fn refuse_access_control(cursor: &Cursor, phrases: &[&str]) -> Result<()> {
    let hint = "Users are set in the server's configuration file, and each may use every table.";
    refuse(cursor, "Nothing would enforce it, so ", phrases).map_err(|error| error.with_hint(hint.to_owned()))
}

fn query_or_select_into(mut query: Box<Query>) -> Result<Statement> {
    let mut body = query.body.as_mut();
    while let SetExpr::SetOperation { left, .. } = body {
        body = left;
    }
    let SetExpr::Select(select) = body else { return Ok(Statement::Query(query)) };
    let Some(into) = select.into.take() else { return Ok(Statement::Query(query)) };
    let [name] = &into.targets[..] else { bail!(SyntaxError, "SELECT INTO takes one table") };
    let table = Cursor::new(&name.to_string(), Dialect::Redshift).table_name()?;
    let create =
        CreateLocalTable { is_temporary: into.temporary, query: Some(query), ..CreateLocalTable::named(table) };
    Ok(Statement::Redshift(Box::new(Command::CreateTable(CreateLocalTable { is_select_into: true, ..create }))))
}

fn explain(cursor: &mut Cursor) -> Result<Statement> {
    let analyze = cursor.accept("ANALYZE");
    cursor.accept("VERBOSE");
    refuse(cursor, "EXPLAIN takes a query, and its use on ", &["CREATE", "DELETE", "INSERT", "MERGE", "UPDATE"])?;
    Ok(Statement::Explain { analyze, query: cursor.fragment(&[])?.query()? })
}

/// The parameters' types are skipped, since each value is converted where it is used.
fn prepare(cursor: &mut Cursor) -> Result<Statement> {
    let name = cursor.name()?.text;
    if cursor.is_at("(") {
        cursor.list(|cursor| cursor.fragment(&[","]))?;
    }
    cursor.expect("AS")?;
    let position = cursor.position();
    if matches!(cursor.peek(0), Token::Word(_)) && ["PREPARE", "EXECUTE"].iter().any(|verb| cursor.is_at(verb)) {
        return Err(error!(NotSupported, "PREPARE and EXECUTE cannot be prepared").at(position));
    }
    let sql = cursor.fragment(&[])?.text;
    parse(&sql).map_err(|error| owlake_base::Error { position: Some(position), ..error })?;
    Ok(Statement::Prepare { name, sql })
}
