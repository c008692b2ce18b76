//! Databases and tables, each stored as one JSON document. Every function runs inside a transaction.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use owlake_base::bail;
use serde_json::{from_str, to_string};

use super::partitions::Partitions;
use super::reports;
use super::sql::{Connection, Outcome, cells, next_number};
use crate::{Database, QualifiedName, Table, schema_not_empty};

pub fn databases(connection: &dyn Connection) -> Outcome<Vec<Database>> {
    connection.select_json("SELECT definition FROM databases ORDER BY name", cells![])
}

pub fn database(connection: &dyn Connection, name: &str) -> Outcome<Option<Database>> {
    Ok(connection.select_json("SELECT definition FROM databases WHERE name = ?", cells![name])?.pop())
}

pub fn create_database(connection: &dyn Connection, new: &Database) -> Outcome<()> {
    if connection
        .execute("INSERT INTO databases VALUES (?, ?) ON CONFLICT DO NOTHING", cells![&new.name, to_string(new)?])?
        == 0
    {
        bail!(SchemaAlreadyExists, "Schema '{}' already exists", new.name);
    }
    Ok(())
}

pub fn replace_database(connection: &dyn Connection, old: &Database, new: &Database) -> Outcome<bool> {
    if new.name != old.name {
        bail!(NotSupported, "A database can't be renamed");
    }
    if database(connection, &old.name)?.as_ref() != Some(old) {
        return Ok(false);
    }
    connection.execute("UPDATE databases SET definition = ? WHERE name = ?", cells![to_string(new)?, &new.name])?;
    Ok(true)
}

pub fn drop_database(connection: &dyn Connection, name: &str, cascade: bool) -> Outcome<()> {
    require_database(connection, name)?;
    let tables = table_names(connection, name)?;
    let mut reports = reports::all(connection)?;
    reports.retain(|status| status.report.name.database == name);
    let is_empty = tables.is_empty() && reports.is_empty();
    if !cascade && !is_empty {
        return Err(schema_not_empty(name).into());
    }
    for table_name in tables {
        drop_table(connection, name, &table_name)?;
    }
    for status in reports {
        reports::remove(connection, &status.report.name)?;
    }
    connection.execute("DELETE FROM databases WHERE name = ?", cells![name])?;
    Ok(())
}

pub fn tables(connection: &dyn Connection, database: &str) -> Outcome<Vec<Arc<Table>>> {
    connection.select_json("SELECT definition FROM tables WHERE database = ? ORDER BY name", cells![database])
}

pub fn table_names(connection: &dyn Connection, database: &str) -> Outcome<Vec<String>> {
    connection
        .select("SELECT name FROM tables WHERE database = ? ORDER BY name", cells![database], |row| Ok(row.text(0)))
}

pub fn table(connection: &dyn Connection, database: &str, name: &str) -> Outcome<Option<Table>> {
    Ok(connection
        .select_json("SELECT definition FROM tables WHERE database = ? AND name = ?", cells![database, name])?
        .pop())
}

pub fn create_table(connection: &dyn Connection, new: &Table) -> Outcome<()> {
    require_free_name(connection, new)?;
    let id = next_number("tables", "id");
    connection.execute(
        &format!("INSERT INTO tables (id, database, name, key_types, definition) VALUES ({id}, ?, ?, ?, ?)"),
        cells![&new.database, &new.name, key_types(new), readable_json(new)?],
    )?;
    connection.execute("INSERT INTO partition_totals SELECT max(id), 0, 0, 0, 0 FROM tables", cells![])?;
    Ok(())
}

pub fn replace_table(connection: &dyn Connection, old: &Table, new: &Table) -> Outcome<bool> {
    if table(connection, &old.database, &old.name)?.as_ref() != Some(old) {
        return Ok(false);
    }
    if (&new.database, &new.name) != (&old.database, &old.name) {
        require_free_name(connection, new)?;
    }
    if key_types(new) != key_types(old) && Partitions::of(connection, old)?.totals.partitions > 0 {
        bail!(NotSupported, "The partition keys of '{}' can't change while it has partitions", old.qualified_name());
    }
    connection.execute(
        "UPDATE tables SET database = ?, name = ?, key_types = ?, definition = ? WHERE database = ? AND name = ?",
        cells![&new.database, &new.name, key_types(new), readable_json(new)?, &old.database, &old.name],
    )?;
    Ok(true)
}

pub fn drop_table(connection: &dyn Connection, database: &str, name: &str) -> Outcome<()> {
    let delete = "DELETE FROM tables WHERE database = ? AND name = ? RETURNING id";
    let Some(id) = connection.select(delete, cells![database, name], |row| Ok(row.number(0)))?.pop() else {
        bail!(TableNotFound, "Table '{database}.{name}' does not exist");
    };
    for dependent in ["partitions", "partition_index", "partition_totals", "table_versions"] {
        connection.execute(&format!("DELETE FROM {dependent} WHERE table_id = ?"), cells![id])?;
    }
    Ok(())
}

pub fn record_refresh(connection: &dyn Connection, view: &QualifiedName, as_of: DateTime<Utc>) -> Outcome<()> {
    let Some(old) = table(connection, &view.database, &view.name)? else { return Ok(()) };
    let mut new = old.clone();
    if let Some(materialization) = new.view.as_mut().and_then(|view| view.materialization.as_mut()) {
        materialization.refreshed_at = Some(as_of);
        replace_table(connection, &old, &new)?;
    }
    Ok(())
}

pub fn key_types(table: &Table) -> String {
    table.partition_keys.iter().map(|key| &key.hive_type).join(";")
}

/// The JSON reader limits nesting and the writer doesn't, and an entry that can't be read could not even be dropped.
fn readable_json(table: &Table) -> Outcome<String> {
    let json = to_string(table)?;
    if from_str::<Table>(&json).is_err() {
        bail!(NotSupported, "The column types of '{}' nest too deeply to be stored", table.qualified_name());
    }
    Ok(json)
}

pub fn require_database(connection: &dyn Connection, name: &str) -> Outcome<()> {
    if database(connection, name)?.is_none() {
        bail!(SchemaNotFound, "Schema '{name}' does not exist");
    }
    Ok(())
}

fn require_free_name(connection: &dyn Connection, new: &Table) -> Outcome<()> {
    require_database(connection, &new.database)?;
    if let Some(existing) = table(connection, &new.database, &new.name)? {
        let kind = match (&existing.view, existing.materialization()) {
            (None, _) => "Table",
            (Some(_), None) => "View",
            (Some(_), Some(_)) => "Materialized view",
        };
        bail!(TableAlreadyExists, "{kind} '{}' already exists", new.qualified_name());
    }
    Ok(())
}
