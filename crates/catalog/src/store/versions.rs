//! The earlier definitions of a table that a client asked to keep. Every function runs inside a transaction.

use super::definitions;
use super::sql::{Connection, Outcome, cells};
use crate::Table;

const MAX_VERSIONS_OF_A_TABLE: u32 = 1000;
const TABLE_ID: &str = "(SELECT id FROM tables WHERE database = ?1 AND name = ?2)";

pub fn archive_and_replace(connection: &dyn Connection, old: &Table, new: &Table) -> Outcome<bool> {
    if !definitions::replace_table(connection, old, new)? {
        return Ok(false);
    }
    remove(connection, new, old.version)?;
    connection.execute(
        &format!("INSERT INTO table_versions VALUES ({TABLE_ID}, ?3, ?4)"),
        cells![&new.database, &new.name, old.version, serde_json::to_string(old)?],
    )?;
    let of_table = format!("FROM table_versions WHERE table_id = {TABLE_ID}");
    connection.execute(
        &format!(
            "DELETE {of_table} AND version <= (SELECT version {of_table} ORDER BY version DESC LIMIT 1 OFFSET ?3)"
        ),
        cells![&new.database, &new.name, MAX_VERSIONS_OF_A_TABLE],
    )?;
    Ok(true)
}

pub fn archived(connection: &dyn Connection, table: &Table) -> Outcome<Vec<Table>> {
    let sql = format!("SELECT definition FROM table_versions WHERE table_id = {TABLE_ID} ORDER BY version DESC");
    connection.select_json(&sql, cells![&table.database, &table.name])
}

pub fn remove(connection: &dyn Connection, table: &Table, version: u64) -> Outcome<bool> {
    let sql = format!("DELETE FROM table_versions WHERE table_id = {TABLE_ID} AND version = ?3");
    Ok(connection.execute(&sql, cells![&table.database, &table.name, version])? > 0)
}
