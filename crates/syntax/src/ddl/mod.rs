//! DDL and utility statements. Athena takes these in Hive's syntax, whose names and strings are not those of queries.

pub(crate) mod alter;
mod command;
pub(crate) mod create_table;
pub(crate) mod cursor;
mod hive_string;
pub(crate) mod reports;
mod show;
#[cfg(test)]
mod tests;
pub(crate) mod unsupported;
mod views;

pub use command::*;
pub use create_table::DELIMITER_CLAUSES;
pub use hive_string::{quote_name, quote_string};
use owlake_base::{Dialect, Result};
pub use reports::interval_text;

use self::cursor::Cursor;

/// The only catalog, which may qualify a database's name.
pub const CATALOG_NAME: &str = "awsdatacatalog";

/// Parses one statement, or gives `None` if it doesn't begin as a command does.
pub fn parse_command(sql: &str, dialect: Dialect) -> Result<Option<Command>> {
    let cursor = &mut Cursor::new(sql, dialect);
    unsupported::refuse_statement(cursor)?;
    let command = match cursor
        .accept_any(&["ALTER", "CRAWL", "CREATE", "DESC", "DESCRIBE", "DROP", "MSCK", "REFRESH", "SHOW", "USE"])
    {
        None => return Ok(None),
        Some("ALTER") => alter::alter(cursor)?,
        Some("CRAWL") => {
            Command::Crawl { location: cursor.string()?, table: cursor.after("INTO", Cursor::table_name)? }
        }
        Some("CREATE") => create(cursor, dialect)?,
        Some("DROP") => drop(cursor)?,
        Some("MSCK") => {
            cursor.expect("REPAIR TABLE")?;
            Command::RepairTable(cursor.table_name()?)
        }
        Some("REFRESH") => match cursor.expect_any(&["MATERIALIZED VIEW", "REPORT"])? {
            "REPORT" => Command::RefreshReport(cursor.table_name()?),
            _ => Command::RefreshView(cursor.table_name()?),
        },
        Some("SHOW") => Command::Show(show::show(cursor)?),
        Some("USE") => Command::Use(cursor.database_name()?),
        Some(_) => Command::Show(show::describe(cursor)?),
    };
    cursor.expect_end()?;
    Ok(Some(command))
}

fn create(cursor: &mut Cursor, dialect: Dialect) -> Result<Command> {
    let objects = ["MATERIALIZED VIEW", "REPORT", "VIEW", "DATABASE", "SCHEMA", "EXTERNAL TABLE"];
    let or_replace = cursor.accept("OR REPLACE");
    match cursor.expect_any(if or_replace { &objects[..3] } else { &objects })? {
        "DATABASE" | "SCHEMA" => create_database(cursor).map(Command::CreateDatabase),
        "EXTERNAL TABLE" => Ok(Command::CreateTable(Box::new(create_table::create_table(cursor, dialect)?))),
        "REPORT" => reports::create_report(cursor, or_replace).map(Command::CreateReport),
        view => views::create_view(cursor, or_replace, view != "VIEW").map(Command::CreateView),
    }
}

fn create_database(cursor: &mut Cursor) -> Result<CreateDatabase> {
    Ok(CreateDatabase {
        if_not_exists: cursor.accept("IF NOT EXISTS"),
        name: cursor.database_name()?,
        comment: cursor.after("COMMENT", Cursor::string)?,
        location: cursor.after("LOCATION", Cursor::string)?,
        properties: cursor.after("WITH DBPROPERTIES", Cursor::properties)?.unwrap_or_default(),
    })
}

fn drop(cursor: &mut Cursor) -> Result<Command> {
    let object = cursor.expect_any(&["DATABASE", "MATERIALIZED VIEW", "REPORT", "SCHEMA", "TABLE", "VIEW"])?;
    let if_exists = cursor.accept("IF EXISTS");
    Ok(match object {
        "TABLE" => Command::Drop { kind: TableKind::Table, table: cursor.table_name()?, if_exists },
        "VIEW" => Command::Drop { kind: TableKind::View, table: cursor.table_name()?, if_exists },
        "MATERIALIZED VIEW" => {
            Command::Drop { kind: TableKind::MaterializedView, table: cursor.table_name()?, if_exists }
        }
        "REPORT" => Command::DropReport { report: cursor.table_name()?, if_exists },
        _ => Command::DropDatabase {
            name: cursor.database_name()?,
            if_exists,
            cascade: cursor.accept_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE"),
        },
    })
}
