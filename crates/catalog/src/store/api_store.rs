//! Documents lie with the definitions, and executions with the history.

use async_trait::async_trait;
use owlake_base::Result;
use serde_json::Value;

use super::StoredCatalog;
use super::sql::{Connection, Outcome, cells, next_number};
use crate::{ApiStore, DocumentKey, ExecutionKey, StoredExecution};

const MAX_EXECUTIONS: i64 = 50_000;

#[async_trait]
impl ApiStore for StoredCatalog {
    async fn document(&self, key: &DocumentKey) -> Result<Option<Value>> {
        let key = key.clone();
        self.catalog.read(move |connection| document(connection, &key)).await
    }

    async fn documents_after(&self, key: &DocumentKey, limit: u32) -> Result<Vec<(String, Value)>> {
        let DocumentKey { scope, kind, name } = key.clone();
        let sql = "SELECT name, document FROM documents
            WHERE scope = ? AND kind = ? AND name > ? ORDER BY name LIMIT ?";
        self.catalog
            .read(move |connection| {
                connection.select(sql, cells![scope, kind, name, limit], |row| Ok((row.text(0), row.json(1)?)))
            })
            .await
    }

    async fn find_document(&self, kind: &str, name: &str) -> Result<Option<Value>> {
        let key = cells![kind, name];
        let sql = "SELECT document FROM documents WHERE kind = ? AND name = ? LIMIT 1";
        Ok(self.catalog.read(move |connection| connection.select_json(sql, key)).await?.pop())
    }

    async fn swap_document(&self, key: &DocumentKey, old: Option<Value>, new: Option<Value>) -> Result<bool> {
        let key = key.clone();
        let work = move |connection: &dyn Connection| {
            if document(connection, &key)? != old {
                return Ok(false);
            }
            let DocumentKey { scope, kind, name } = &key;
            connection
                .execute("DELETE FROM documents WHERE (scope, kind, name) = (?, ?, ?)", cells![scope, *kind, name])?;
            if let Some(new) = new {
                connection.execute(
                    "INSERT INTO documents VALUES (?, ?, ?, ?)",
                    cells![scope, *kind, name, new.to_string()],
                )?;
            }
            Ok(true)
        };
        self.catalog.write(work).await
    }

    async fn drop_scope(&self, scope: &str) -> Result<()> {
        for (part, table) in [(&self.history, "executions"), (&self.catalog, "documents")] {
            let (sql, scope) = (format!("DELETE FROM {table} WHERE scope = ?"), scope.to_owned());
            part.write(move |connection| connection.execute(&sql, cells![scope])).await?;
        }
        Ok(())
    }

    async fn save_execution(&self, execution: StoredExecution) -> Result<Option<Value>> {
        let StoredExecution { id, scope, token, result_key, record } = execution;
        let work = move |connection: &dyn Connection| {
            let rival = "SELECT record FROM executions WHERE token = ? AND id <> ?";
            if let Some(earlier) = connection.select_json(rival, cells![token.as_ref(), &id])?.pop() {
                return Ok(Some(earlier));
            }
            let upsert = format!(
                "INSERT INTO executions VALUES ({}, ?1, ?2, ?3, ?4, ?5) ON CONFLICT (id) DO UPDATE SET result_key = ?4, record = ?5",
                next_number("executions", "sequence")
            );
            connection.execute(&upsert, cells![id, scope, token, result_key, record.to_string()])?;
            let forget = "DELETE FROM executions WHERE sequence <= (SELECT max(sequence) FROM executions) - ?";
            connection.execute(forget, cells![MAX_EXECUTIONS])?;
            Ok(None)
        };
        self.history.write(work).await
    }

    async fn execution(&self, key: ExecutionKey) -> Result<Option<Value>> {
        let (column, value) = match key {
            ExecutionKey::Id(id) => ("id", id),
            ExecutionKey::Token(token) => ("token", token),
            ExecutionKey::Result(key) => ("result_key", key),
        };
        let sql = format!("SELECT record FROM executions WHERE {column} = ? ORDER BY sequence DESC LIMIT 1");
        Ok(self.history.read(move |connection| connection.select_json(&sql, cells![value])).await?.pop())
    }

    async fn execution_ids(&self, scope: &str, before: Option<i64>, limit: u32) -> Result<Vec<(i64, String)>> {
        let parameters = cells![scope, before.unwrap_or(i64::MAX), limit];
        let sql = "SELECT sequence, id FROM executions
            WHERE scope = ? AND sequence < ? ORDER BY sequence DESC LIMIT ?";
        self.history
            .read(move |connection| {
                connection.select(sql, parameters, |row| Ok((row.number(0).cast_signed(), row.text(1))))
            })
            .await
    }
}

fn document(connection: &dyn Connection, key: &DocumentKey) -> Outcome<Option<Value>> {
    let sql = "SELECT document FROM documents WHERE (scope, kind, name) = (?, ?, ?)";
    Ok(connection.select_json(sql, cells![&key.scope, key.kind, &key.name])?.pop())
}
