use std::sync::Arc;

use async_trait::async_trait;
use owlake_base::Result;
use rusqlite::Connection;

use super::file::Failure;
use super::{SqliteCatalog, select_json};
use crate::{Object, QualifiedName, Warehouse, WarehouseCommit, WarehouseStore};

#[async_trait]
impl WarehouseStore for SqliteCatalog {
    async fn warehouse(&self) -> Result<Arc<Warehouse>> {
        let known = self.warehouse.lock().clone();
        let newest = self.catalog.read(move |connection| load(connection, known)).await?;
        *self.warehouse.lock() = newest.clone();
        Ok(newest)
    }

    async fn commit_warehouse(&self, commit: WarehouseCommit) -> Result<bool> {
        let work = move |connection: &Connection| {
            let version = commit.base_version.cast_signed() + 1;
            if connection.execute("UPDATE warehouse SET version = ?1 WHERE version = ?1 - 1", [version])? == 0 {
                return Ok(false);
            }
            for (QualifiedName { database, name }, object) in &commit.changes {
                match object {
                    Some(object) => connection.execute(
                        "REPLACE INTO warehouse_objects VALUES (?, ?, ?, ?)",
                        (database, name, version, serde_json::to_string(object)?),
                    )?,
                    None => connection
                        .execute("DELETE FROM warehouse_objects WHERE (schema, name) = (?, ?)", (database, name))?,
                };
            }
            for name in &commit.retired_files {
                connection.prepare_cached("REPLACE INTO retired_files VALUES (?, ?)")?.execute((name, version))?;
            }
            Ok(true)
        };
        self.catalog.write(work).await
    }

    async fn retired_files(&self) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT json_array(name, version) FROM retired_files";
        self.catalog.read(move |connection| select_json(connection, sql, [])).await
    }

    async fn forget_retired_files(&self, names: Vec<String>) -> Result<()> {
        let work = move |connection: &Connection| {
            let mut forget = connection.prepare_cached("DELETE FROM retired_files WHERE name = ?")?;
            Ok(names.iter().try_for_each(|name| forget.execute([name]).map(drop))?)
        };
        self.catalog.write(work).await
    }
}

/// Reads only the definitions that are newer than those known.
fn load(connection: &Connection, known: Arc<Warehouse>) -> Result<Arc<Warehouse>, Failure> {
    let version: i64 = connection.prepare_cached("SELECT version FROM warehouse")?.query_row([], |row| row.get(0))?;
    if version.cast_unsigned() == known.version {
        return Ok(known);
    }
    let mut warehouse = Warehouse { version: version.cast_unsigned(), ..Warehouse::default() };
    let mut statement = connection.prepare_cached("SELECT schema, name, version, definition FROM warehouse_objects")?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let name = QualifiedName { database: row.get(0)?, name: row.get(1)? };
        let version = row.get::<_, i64>(2)?.cast_unsigned();
        let object = match known.objects.get(&name).filter(|object| object.version == version) {
            Some(object) => object.clone(),
            None => Arc::new(Object { version, ..serde_json::from_str(&row.get::<_, String>(3)?)? }),
        };
        warehouse.objects.insert(name, object);
    }
    Ok(Arc::new(warehouse))
}
