use std::sync::Arc;

use async_trait::async_trait;
use owlake_base::Result;

use super::StoredCatalog;
use super::sql::{Connection, Outcome, cells};
use crate::{Object, QualifiedName, Warehouse, WarehouseCommit, WarehouseStore};

#[async_trait]
impl WarehouseStore for StoredCatalog {
    async fn warehouse(&self) -> Result<Arc<Warehouse>> {
        let known = self.warehouse.lock().clone();
        let newest = self.home_catalog.read(move |connection| load(connection, known)).await?;
        *self.warehouse.lock() = newest.clone();
        Ok(newest)
    }

    async fn commit_warehouse(&self, commit: WarehouseCommit) -> Result<bool> {
        let work = move |connection: &dyn Connection| {
            let version = commit.base_version.cast_signed() + 1;
            if connection.execute("UPDATE warehouse SET version = ?1 WHERE version = ?1 - 1", cells![version])? == 0 {
                return Ok(false);
            }
            for (QualifiedName { database, name }, object) in &commit.changes {
                match object {
                    Some(object) => connection.execute(
                        "REPLACE INTO warehouse_objects VALUES (?, ?, ?, ?)",
                        cells![database, name, version, serde_json::to_string(object)?],
                    )?,
                    None => connection.execute(
                        "DELETE FROM warehouse_objects WHERE (schema, name) = (?, ?)",
                        cells![database, name],
                    )?,
                };
            }
            for name in &commit.retired_files {
                connection.execute("REPLACE INTO retired_files VALUES (?, ?)", cells![name, version])?;
            }
            Ok(true)
        };
        self.home_catalog.write(work).await
    }

    async fn retired_files(&self) -> Result<Vec<(String, u64)>> {
        let sql = "SELECT json_array(name, version) FROM retired_files";
        self.home_catalog.read(move |connection| connection.select_json(sql, cells![])).await
    }

    async fn forget_retired_files(&self, names: Vec<String>) -> Result<()> {
        let names: Vec<_> = names.into_iter().map(|name| cells![name]).collect();
        let sql = "DELETE FROM retired_files WHERE name = ?";
        self.home_catalog.write(move |connection| connection.execute_each(sql, &names).map(drop)).await
    }
}

/// Reads only the definitions that are newer than those known.
fn load(connection: &dyn Connection, known: Arc<Warehouse>) -> Outcome<Arc<Warehouse>> {
    let version =
        connection.select("SELECT version FROM warehouse", cells![], |row| Ok(row.number(0)))?.pop().unwrap_or(0);
    if version == known.version {
        return Ok(known);
    }
    let objects =
        connection.select("SELECT schema, name, version, definition FROM warehouse_objects", cells![], |row| {
            let (name, version) = (QualifiedName { database: row.text(0), name: row.text(1) }, row.number(2));
            let object = match known.objects.get(&name).filter(|object| object.version == version) {
                Some(object) => object.clone(),
                None => Arc::new(Object { version, ..row.json(3)? }),
            };
            Ok((name, object))
        })?;
    Ok(Arc::new(Warehouse { version, objects: objects.into_iter().collect() }))
}
