//! CREATE, ALTER, COMMENT and DROP.

use owlake_base::{Result, error};

use super::tables::{self, column};
use super::{
    Alteration, Command, CreateSchema, CreateSchemaView, Layout, Materialized, external, refuse_access_control,
};
use crate::ddl::cursor::Cursor;
use crate::ddl::reports::interval_seconds;
use crate::ddl::unsupported::refuse;
use crate::ddl::{Name, TableKind, TableName};

/// How often AUTO REFRESH YES refreshes.
const AUTO_REFRESH_SECONDS: u64 = 300;

pub(super) fn create(cursor: &mut Cursor) -> Result<Command> {
    let objects =
        ["EXTERNAL SCHEMA", "EXTERNAL TABLE", "MATERIALIZED VIEW", "OR REPLACE VIEW", "SCHEMA", "TABLE", "VIEW"];
    if cursor.accept_any(&["LOCAL TEMPORARY", "LOCAL TEMP", "TEMPORARY", "TEMP"]).is_some() {
        cursor.expect("TABLE")?;
        return tables::create(cursor, true).map(Command::CreateTable);
    }
    Ok(match cursor.expect_any(&objects)? {
        "EXTERNAL TABLE" => external::table(cursor)?,
        "TABLE" => Command::CreateTable(tables::create(cursor, false)?),
        kind @ ("SCHEMA" | "EXTERNAL SCHEMA") => {
            let (if_not_exists, name) = (cursor.accept("IF NOT EXISTS"), cursor.name()?);
            refuse_access_control(cursor, &["AUTHORIZATION", "QUOTA"])?;
            let external = (kind != "SCHEMA").then(|| external::schema(cursor)).transpose()?;
            Command::CreateSchema(CreateSchema { name, if_not_exists, external })
        }
        kind => Command::CreateView(view(cursor, kind == "OR REPLACE VIEW", kind == "MATERIALIZED VIEW")?),
    })
}

fn view(cursor: &mut Cursor, or_replace: bool, is_materialized: bool) -> Result<CreateSchemaView> {
    const LATE_BINDING: &str = "WITH NO SCHEMA BINDING";
    let view = cursor.table_name()?;
    let column_names = if cursor.is_at("(") { cursor.list(Cursor::name)? } else { Vec::new() };
    let mut materialized = is_materialized.then(Materialized::default);
    if let Some(Materialized { layout, interval_seconds }) = &mut materialized {
        tables::attributes(cursor, layout)?;
        *interval_seconds = schedule(cursor)?.flatten();
        tables::attributes(cursor, layout)?;
    }
    cursor.expect("AS")?;
    let query = cursor.fragment(&[LATE_BINDING])?;
    let is_late_binding = !is_materialized && cursor.accept(LATE_BINDING);
    Ok(CreateSchemaView { view, or_replace, column_names, query, is_late_binding, materialized })
}

/// `None` if there is no such clause.
fn schedule(cursor: &mut Cursor) -> Result<Option<Option<u64>>> {
    Ok(match cursor.accept_any(&["AUTO REFRESH YES", "AUTO REFRESH NO", "REFRESH EVERY INTERVAL"]) {
        None => None,
        Some("AUTO REFRESH YES") => Some(Some(AUTO_REFRESH_SECONDS)),
        Some("AUTO REFRESH NO") => Some(None),
        Some(_) => Some(Some(interval_seconds(cursor)?)),
    })
}

pub(super) fn alter(cursor: &mut Cursor) -> Result<Command> {
    cursor.expect_any(&["TABLE", "VIEW", "MATERIALIZED VIEW"])?;
    let table = cursor.table_name()?;
    refuse_access_control(cursor, &["OWNER TO", "ROW LEVEL SECURITY", "MASKING"])?;
    refuse(cursor, "ALTER TABLE ", &["APPEND", "DROP CONSTRAINT"])?;
    let change = match external::alteration(cursor)? {
        Some(change) => change,
        None => schedule(cursor)?.map_or_else(|| alteration(cursor), |seconds| Ok(Alteration::SetSchedule(seconds)))?,
    };
    Ok(Command::Alter { table, change })
}

fn alteration(cursor: &mut Cursor) -> Result<Alteration> {
    let mut layout = Layout::default();
    Ok(
        match cursor.expect_any(&[
            "RENAME TO",
            "RENAME",
            "ADD",
            "DROP",
            "ALTER SORTKEY NONE",
            "ALTER COLUMN",
            "ALTER",
        ])? {
            "RENAME TO" => Alteration::Rename(cursor.name()?),
            "RENAME" => {
                cursor.accept("COLUMN");
                let old_name = cursor.name()?;
                cursor.expect("TO")?;
                Alteration::RenameColumn { old_name, new_name: cursor.name()? }
            }
            "ADD" if tables::constraint(cursor, &mut layout)? => Alteration::SetKeys(layout),
            "ADD" => {
                cursor.accept("COLUMN");
                Alteration::AddColumn(column(cursor, &mut layout)?)
            }
            "DROP" => {
                cursor.accept("COLUMN");
                Alteration::DropColumn { name: cursor.name()?, cascade: cascade(cursor) }
            }
            "ALTER SORTKEY NONE" => Alteration::DropSortKey,
            "ALTER COLUMN" => {
                let name = cursor.name()?;
                match cursor.expect_any(&["TYPE", "ENCODE"])? {
                    "TYPE" => Alteration::SetColumnType { name, ty: cursor.fragment(&[])?.data_type()? },
                    _ => cursor.name().map(|_| Alteration::SetKeys(layout))?,
                }
            }
            _ => {
                tables::attributes(cursor, &mut layout)?;
                Alteration::SetKeys(layout)
            }
        },
    )
}

/// Parses what follows COMMENT ON.
pub(super) fn comment(cursor: &mut Cursor) -> Result<Command> {
    refuse(cursor, "COMMENT ON ", &["CONSTRAINT", "DATABASE", "SCHEMA"])?;
    let (table, column) = match cursor.expect_any(&["TABLE", "VIEW", "COLUMN"])? {
        "COLUMN" => {
            let position = cursor.position();
            let mut parts = cursor.separated(".", Cursor::name)?;
            let (column, Some(Name { text: name, .. })) = (parts.pop(), parts.pop()) else {
                return Err(error!(SyntaxError, "Expected a table's name before the column's").at(position));
            };
            (TableName { database: parts.pop().map(|schema| schema.text), name, position }, column)
        }
        _ => (cursor.table_name()?, None),
    };
    cursor.expect("IS")?;
    Ok(Command::Comment { table, column, text: (!cursor.accept("NULL")).then(|| cursor.string()).transpose()? })
}

pub(super) fn drop(cursor: &mut Cursor) -> Result<Command> {
    let object = cursor.expect_any(&["MATERIALIZED VIEW", "SCHEMA", "TABLE", "VIEW"])?;
    let if_exists = cursor.accept("IF EXISTS");
    let kind = match object {
        "TABLE" => TableKind::Table,
        "VIEW" => TableKind::View,
        "MATERIALIZED VIEW" => TableKind::MaterializedView,
        _ => {
            let names = cursor.separated(",", Cursor::name)?;
            let drops_database = cursor.accept("DROP EXTERNAL DATABASE");
            return Ok(Command::DropSchemas { names, if_exists, drops_database, cascade: cascade(cursor) });
        }
    };
    Ok(Command::Drop { kind, names: cursor.separated(",", Cursor::table_name)?, if_exists, cascade: cascade(cursor) })
}

fn cascade(cursor: &mut Cursor) -> bool {
    cursor.accept_any(&["CASCADE", "RESTRICT"]) == Some("CASCADE")
}
