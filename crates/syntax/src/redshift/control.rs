//! Statements about the session: transactions, settings, cursors and SHOW.

use itertools::Itertools;
use owlake_base::{Result, error};
use sqlparser::tokenizer::Token;

use super::{Command, ConnectionCommand, Listing, SettingCommand, TransactionCommand, TransactionMode};
use crate::ddl::Name;
use crate::ddl::cursor::Cursor;
use crate::ddl::unsupported::refuse;

pub(super) fn control(cursor: &mut Cursor) -> Result<Option<Command>> {
    if let Some(command) = transaction(cursor)? {
        return Ok(Some(Command::Transaction(command)));
    }
    if let Some(command) = connection(cursor)? {
        return Ok(Some(Command::Connection(command)));
    }
    Ok(Some(match cursor.accept_any(&["RESET ALL", "RESET", "SET", "SHOW"]) {
        None => return Ok(None),
        Some("RESET ALL") => Command::Setting(SettingCommand::ResetAll),
        Some("RESET") => {
            Command::Setting(SettingCommand::Set { name: setting_name(cursor)?, value: None, is_local: false })
        }
        Some("SET") => Command::Setting(set(cursor)?),
        Some(_) => show(cursor)?,
    }))
}

fn transaction(cursor: &mut Cursor) -> Result<Option<TransactionCommand>> {
    const DEFAULT_MODE: &str = "SET SESSION CHARACTERISTICS AS TRANSACTION";
    let verbs = [
        "BEGIN",
        "START",
        "COMMIT",
        "END",
        "ROLLBACK",
        "ABORT",
        "SAVEPOINT",
        "RELEASE",
        "SET TRANSACTION",
        DEFAULT_MODE,
    ];
    let Some(verb) = cursor.accept_any(&verbs) else { return Ok(None) };
    if !matches!(verb, "SAVEPOINT" | "RELEASE") {
        cursor.accept_any(&["WORK", "TRANSACTION"]);
    }
    let savepoint = |cursor: &mut Cursor| {
        cursor.accept("SAVEPOINT");
        cursor.name().map(|name| name.text)
    };
    Ok(Some(match verb {
        "BEGIN" | "START" => TransactionCommand::Begin(mode(cursor)?),
        "SET TRANSACTION" => TransactionCommand::SetMode(mode(cursor)?),
        DEFAULT_MODE => TransactionCommand::SetDefaultMode(mode(cursor)?),
        "COMMIT" | "END" => TransactionCommand::Commit,
        "SAVEPOINT" => TransactionCommand::Savepoint(cursor.name()?.text),
        "RELEASE" => TransactionCommand::Release(savepoint(cursor)?),
        _ => cursor.after("TO", savepoint)?.map_or(TransactionCommand::Rollback, TransactionCommand::RollbackTo),
    }))
}

fn mode(cursor: &mut Cursor) -> Result<TransactionMode> {
    let mut mode = TransactionMode::default();
    while let Some(phrase) = cursor.accept_any(&["ISOLATION LEVEL", "READ ONLY", "READ WRITE", ","]) {
        match phrase {
            "ISOLATION LEVEL" => {
                let levels = ["SERIALIZABLE", "SNAPSHOT", "REPEATABLE READ", "READ COMMITTED", "READ UNCOMMITTED"];
                mode.is_serializable = Some(cursor.expect_any(&levels)? == "SERIALIZABLE");
            }
            "," => {}
            _ => mode.is_read_only = Some(phrase == "READ ONLY"),
        }
    }
    Ok(mode)
}

fn connection(cursor: &mut Cursor) -> Result<Option<ConnectionCommand>> {
    let name_or_all =
        |cursor: &mut Cursor| (!cursor.accept("ALL")).then(|| cursor.name().map(|name| name.text)).transpose();
    Ok(Some(match cursor.accept_any(&["DECLARE", "FETCH", "MOVE", "CLOSE", "DEALLOCATE PREPARE", "DEALLOCATE"]) {
        None => return Ok(None),
        Some("DECLARE") => {
            let name = cursor.name()?.text;
            refuse(cursor, "A cursor that is ", &["BINARY", "SCROLL"])?;
            cursor.accept("INSENSITIVE");
            cursor.accept("NO SCROLL");
            cursor.expect("CURSOR")?;
            refuse(cursor, "A cursor ", &["WITH HOLD"])?;
            cursor.accept("WITHOUT HOLD");
            cursor.expect("FOR")?;
            let query = cursor.fragment(&[])?;
            query.query()?;
            ConnectionCommand::Declare { cursor: name, sql: query.text }
        }
        Some(verb @ ("FETCH" | "MOVE")) => {
            refuse(
                cursor,
                "Cursors only go forward, so ",
                &["ABSOLUTE", "BACKWARD", "FIRST", "LAST", "PRIOR", "RELATIVE"],
            )?;
            cursor.accept_any(&["FORWARD", "NEXT"]);
            let count = match cursor.peek(0) {
                Token::Number(..) => Some(cursor.number()?),
                _ => (!cursor.accept("ALL")).then_some(1),
            };
            cursor.accept_any(&["FROM", "IN"]);
            ConnectionCommand::Fetch { cursor: cursor.name()?.text, count, discards: verb == "MOVE" }
        }
        Some("CLOSE") => ConnectionCommand::Close(name_or_all(cursor)?),
        Some(_) => ConnectionCommand::Deallocate(name_or_all(cursor)?),
    }))
}

fn setting_name(cursor: &mut Cursor) -> Result<Name> {
    let position = cursor.position();
    let text = match cursor.accept_any(&["TIME ZONE", "TRANSACTION ISOLATION LEVEL", "NAMES"]) {
        Some("TIME ZONE") => "timezone".to_owned(),
        Some("NAMES") => "client_encoding".to_owned(),
        Some(_) => "transaction_isolation".to_owned(),
        None => cursor.separated(".", Cursor::name)?.into_iter().map(|part| part.text).join("."),
    };
    Ok(Name { text, position })
}

fn set(cursor: &mut Cursor) -> Result<SettingCommand> {
    let is_local = cursor.accept_any(&["SESSION", "LOCAL"]) == Some("LOCAL");
    let name = setting_name(cursor)?;
    cursor.accept_any(&["TO", "="]);
    let item = |cursor: &mut Cursor| match cursor.peek(0) {
        Token::Word(_) if !matches!(cursor.peek(1), Token::SingleQuotedString(_)) => {
            cursor.name().map(|name| name.text)
        }
        _ => cursor.value(),
    };
    let value = (!cursor.accept("DEFAULT")).then(|| cursor.separated(",", item)).transpose()?;
    Ok(SettingCommand::Set { name, value: value.map(|items| items.join(", ")), is_local })
}

fn show(cursor: &mut Cursor) -> Result<Command> {
    let subjects =
        ["ALL", "DATABASES", "SCHEMAS", "TABLES FROM SCHEMA", "COLUMNS FROM TABLE", "EXTERNAL TABLE", "TABLE", "VIEW"];
    Ok(Command::Show(match cursor.accept_any(&subjects) {
        None => return Ok(Command::Setting(SettingCommand::Show(setting_name(cursor)?))),
        Some("ALL") => return Ok(Command::Setting(SettingCommand::ShowAll)),
        Some("DATABASES") => Listing::Databases,
        Some("SCHEMAS") => {
            if let Some(name) =
                cursor.after("FROM DATABASE", Cursor::name)?.filter(|it| it.text != super::DATABASE_NAME)
            {
                return Err(error!(CatalogNotFound, "Database '{}' does not exist", name.text).at(name.position));
            }
            Listing::Schemas
        }
        Some("TABLES FROM SCHEMA") => {
            let name = cursor.table_name()?;
            Listing::Tables { schema: Name { text: name.name, position: name.position } }
        }
        Some("COLUMNS FROM TABLE") => Listing::Columns(cursor.table_name()?),
        Some(_) => Listing::Definition(cursor.table_name()?),
    }))
}
