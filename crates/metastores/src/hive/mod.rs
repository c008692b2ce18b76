//! A Hive metastore of version 2.3 or later. No call asks it to delete files.

mod client;
mod shapes;
mod value;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use owlake_base::{Result, error};
use owlake_catalog::{
    Database, KeyFilter, Partition, PartitionFilter, PartitionValue, Table, partition_name, unescape_path_name,
};
use thrift::protocol::TType;

pub(crate) use self::client::Hive;
use self::client::RESULT;
use self::shapes::{read_database, read_partition, read_table, write_database, write_partition, write_table};
use self::value::{Struct, Value};
use crate::remote::Remote;

pub const DEFAULT_PORT: u16 = 9083;
/// Hive's own client asks for as many tables or partitions at a time.
const BATCH: usize = 300;
const CALLS_IN_FLIGHT: usize = 4;
const ALL: Value = Value::I16(-1);
const KEEPS_FILES: Value = Value::Bool(false);
/// Without it, Hive 3 and later refuse to describe some transactional tables.
const INSERT_ONLY_TABLES: Value = Value::I32(2);

impl Hive {
    async fn stored_database(&self, name: &str) -> Result<Option<Struct>> {
        const NO_SUCH_OBJECT: i16 = 1;
        Ok(self.call_allowing(NO_SUCH_OBJECT, "get_database", [name.into()]).await?.map(|it| it.part(RESULT).clone()))
    }

    async fn stored_table(&self, database: &str, name: &str) -> Result<Option<Struct>> {
        const NO_SUCH_OBJECT: i16 = 2;
        let reply = self.call_allowing(NO_SUCH_OBJECT, "get_table_req", [table_request(database, name.into())]).await?;
        Ok(reply.map(|reply| reply.part(RESULT).part(1).clone()))
    }

    async fn partitions_named(&self, table: &Table, names: Vec<String>) -> Result<Vec<Partition>> {
        let fetch = |names: Vec<String>| async move {
            let reply = self.call("get_partitions_by_names", about(table, names.as_slice().into())).await?;
            Ok(reply.parts(RESULT).map(|stored| read_partition(table, stored)).collect_vec())
        };
        let batches = names.chunks(BATCH).map(<[String]>::to_vec).collect_vec();
        stream::iter(batches).map(fetch).buffer_unordered(CALLS_IN_FLIGHT).try_concat().await
    }
}

#[async_trait]
impl Remote for Hive {
    async fn databases(&self) -> Result<Vec<Database>> {
        let names = self.call("get_all_databases", []).await?.texts(RESULT);
        let found = stream::iter(names).map(|name| async move { self.database(&name).await });
        Ok(found.buffer_unordered(CALLS_IN_FLIGHT).try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.stored_database(name).await?.as_ref().map(read_database))
    }

    async fn create_database(&self, database: &Database) -> Result<bool> {
        const ALREADY_EXISTS: i16 = 1;
        let new = write_database(database, Struct::default());
        Ok(self.call_allowing(ALREADY_EXISTS, "create_database", [new.into()]).await?.is_some())
    }

    async fn update_database(&self, database: &Database) -> Result<()> {
        let new = write_database(database, self.stored_database(&database.name).await?.unwrap_or_default());
        self.call("alter_database", [database.name.as_str().into(), new.into()]).await.map(drop)
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let cascade = Value::Bool(true);
        self.call("drop_database", [name.into(), KEEPS_FILES, cascade]).await.map(drop)
    }

    async fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let mut tables = Vec::new();
        for names in self.table_names(database).await?.chunks(BATCH) {
            let reply = self.call("get_table_objects_by_name_req", [table_request(database, names.into())]).await?;
            tables.extend(reply.part(RESULT).parts(1).map(read_table));
        }
        Ok(tables)
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.call("get_all_tables", [database.into()]).await?.texts(RESULT))
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        Ok(self.stored_table(database, name).await?.as_ref().map(read_table))
    }

    async fn create_table(&self, table: &Table) -> Result<bool> {
        const ALREADY_EXISTS: i16 = 1;
        Ok(self
            .call_allowing(ALREADY_EXISTS, "create_table", [write_table(table, Struct::default()).into()])
            .await?
            .is_some())
    }

    async fn update_table(&self, old: &Table, new: &Table, _: bool) -> Result<bool> {
        let Some(stored) = self.stored_table(&old.database, &old.name).await? else { return Ok(false) };
        self.call("alter_table", about(old, write_table(new, stored).into())).await.map(|_| true)
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<bool> {
        const NO_SUCH_OBJECT: i16 = 1;
        Ok(self
            .call_allowing(NO_SUCH_OBJECT, "drop_table", [database.into(), name.into(), KEEPS_FILES])
            .await?
            .is_some())
    }

    /// Hive's own filters compare text alone in some versions, so we choose among the names, and fetch just those.
    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let pattern =
            (0..table.partition_keys.len()).map(|key| only_text(table, key, filter).unwrap_or_default()).collect_vec();
        let reply = if pattern.iter().all(String::is_empty) {
            self.call("get_partition_names", about(table, ALL)).await?
        } else {
            let [database, name, pattern] = about(table, pattern.as_slice().into());
            self.call("get_partition_names_ps", [database, name, pattern, ALL]).await?
        };
        let may_pass = |name: &String| {
            let values = name
                .split('/')
                .map(|folder| unescape_path_name(folder.split_once('=').unwrap_or_default().1).into_owned());
            table.partition_values(&values.collect_vec()).map_or(true, |values| filter.keeps(&values))
        };
        self.partitions_named(table, reply.texts(RESULT).into_iter().filter(may_pass).collect()).await
    }

    async fn partitions_with(&self, table: &Table, values: &[Vec<String>]) -> Result<Vec<Partition>> {
        self.partitions_named(
            table,
            values.iter().map(|values| partition_name(&table.partition_keys, values)).collect(),
        )
        .await
    }

    async fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        for batch in partitions.chunks(BATCH) {
            let new = batch.iter().map(|partition| write_partition(table, partition, Struct::default())).collect();
            let (if_not_exists, needs_result) = (Value::Bool(true), Value::Bool(false));
            let request = Struct((1..).zip(about(table, new)).collect()).with(4, if_not_exists).with(5, needs_result);
            self.call("add_partitions_req", [request.into()]).await?;
        }
        Ok(())
    }

    async fn update_partition(&self, table: &Table, old: &Partition, new: &Partition) -> Result<()> {
        let [database, name, values] = about(table, old.values.as_slice().into());
        let stored = self.call("get_partition", [database.clone(), name.clone(), values.clone()]).await?;
        let changed = write_partition(table, new, stored.part(RESULT).clone()).into();
        match new.values == old.values {
            true => self.call("alter_partition", [database, name, changed]).await.map(drop),
            // Hive would move a managed table's files.
            false if table.parameters.get("EXTERNAL").is_none_or(|it| !it.eq_ignore_ascii_case("true")) => {
                Err(error!(NotSupported, "Only Hive can rename a partition of its managed table '{}'", table.name))
            }
            false => self.call("rename_partition", [database, name, values, changed]).await.map(drop),
        }
    }

    async fn drop_partitions(&self, table: &Table, values: &[Vec<String>]) -> Result<()> {
        const NO_SUCH_OBJECT: i16 = 1;
        for values in values {
            let [database, name, values] = about(table, values.as_slice().into());
            self.call_allowing(NO_SUCH_OBJECT, "drop_partition", [database, name, values, KEEPS_FILES]).await?;
        }
        Ok(())
    }
}

fn about(table: &Table, argument: Value) -> [Value; 3] {
    [table.database.as_str().into(), table.name.as_str().into(), argument]
}

fn table_request(database: &str, names: Value) -> Value {
    let capabilities = Struct::default().with(1, Value::List(TType::I32, vec![INSERT_ONLY_TABLES]));
    Struct::default().with(1, database).with(2, names).with(3, capabilities).into()
}

/// The one value that a text key may have, if Hive would take it for itself and not for a pattern.
fn only_text(table: &Table, key: usize, filter: &PartitionFilter) -> Option<String> {
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let conditions = filter
        .conditions
        .iter()
        .filter(|(position, _)| *position == key && table.partition_keys[key].hive_type == "string");
    conditions.into_iter().find_map(|(_, condition)| match condition {
        KeyFilter::In(values) => match values.as_slice() {
            [PartitionValue::Text(text)] if is_plain(text) => Some(text.clone()),
            _ => None,
        },
        KeyFilter::Range(..) => None,
    })
}
