//! The AWS Glue Data Catalog.

mod client;
mod expression;
mod fault;
mod input;
mod replies;
pub mod shapes;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use itertools::Itertools;
use owlake_base::{Result, bail};
use owlake_catalog::{Database, Partition, PartitionFilter, Table};
use serde_json::{Value, json};

pub(crate) use self::client::Glue;
pub use self::client::OWN_MARK;
use self::client::{ALREADY_EXISTS, Answer, CONFLICT, NOT_FOUND, Refusal, allowing};
pub use self::fault::{Fault, FaultKind};
pub use self::input::Input;
use self::shapes::{describe_database, describe_partition, describe_table};
use crate::remote::Remote;

// Glue's limits for one call.
const MAX_CREATED: usize = 100;
const MAX_FETCHED: usize = 1000;
const MAX_DELETED: usize = 25;
/// Of a listing that takes more than a page. Glue allows ten.
const SEGMENTS: usize = 8;
/// What Glue says of an expression that it can't apply, as when a number key has Hive's NULL among its values.
const BAD_EXPRESSION: [&str; 2] = ["InvalidInputException", "InvalidStateException"];
/// Glue gives these, and does not take them back.
const GIVEN_MEMBERS: [&str; 9] = [
    "CatalogId",
    "CreateTime",
    "DatabaseName",
    "FederatedDatabase",
    "IsRegisteredWithLakeFormation",
    "TableName",
    "UpdateTime",
    "VersionId",
    "CreationTime",
];

pub fn epoch_seconds(time: DateTime<Utc>) -> f64 {
    time.timestamp_millis() as f64 / 1000.0
}

impl Glue {
    async fn list_partitions(&self, table: &Table, expression: Option<&str>) -> Answer<Vec<Partition>> {
        let request = about(table, json!({"Expression": expression, "MaxResults": MAX_FETCHED}));
        let (read, mut first) =
            (|it| replies::partition(table, it), self.call("GetPartitions", request.clone()).await?);
        if client::next_token(&first).is_none() {
            return Ok(replies::list(&mut first, "Partitions").map(read).try_collect()?);
        }
        let segment = |number| {
            let mut request = request.clone();
            request["Segment"] = json!({"SegmentNumber": number, "TotalSegments": SEGMENTS});
            self.pages("GetPartitions", request, "Partitions", read)
        };
        // A server that knows no segments gives every partition in each.
        Ok(try_join_all((0..SEGMENTS).map(segment))
            .await?
            .into_iter()
            .flatten()
            .unique_by(|it| it.values.clone())
            .collect())
    }

    /// A batch succeeds as a whole, and lists the items that did not.
    async fn change_batch(&self, operation: &'static str, request: Value, harmless: &str) -> Result<()> {
        let mut pauses = client::pauses();
        loop {
            let mut reply = self.call(operation, request.clone()).await?;
            let refusals = replies::list(&mut reply, "Errors").map(|error| Refusal::of_item(operation, &error));
            match refusals.into_iter().find(|refusal| refusal.name != harmless) {
                Some(refusal) => client::wait_or_fail(refusal, &mut pauses).await?,
                None => return Ok(()),
            }
        }
    }
}

#[async_trait]
impl Remote for Glue {
    async fn databases(&self) -> Result<Vec<Database>> {
        Ok(self.pages("GetDatabases", json!({}), "DatabaseList", replies::database).await?)
    }

    async fn database(&self, name: &str) -> Result<Option<Database>> {
        let reply = allowing(NOT_FOUND, self.call("GetDatabase", json!({"Name": name})).await)?;
        reply.map(|mut reply| replies::database(reply["Database"].take())).transpose()
    }

    async fn create_database(&self, database: &Database) -> Result<bool> {
        let request = json!({"DatabaseInput": as_input(describe_database(database.clone()))});
        Ok(allowing(ALREADY_EXISTS, self.call("CreateDatabase", request).await)?.is_some())
    }

    async fn update_database(&self, database: &Database) -> Result<()> {
        let request = json!({"Name": database.name, "DatabaseInput": as_input(describe_database(database.clone()))});
        Ok(self.call("UpdateDatabase", request).await.map(drop)?)
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        allowing(NOT_FOUND, self.call("DeleteDatabase", json!({"Name": name})).await).map(drop)
    }

    async fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let read = |table| replies::table(database, table);
        let tables = self.pages("GetTables", json!({"DatabaseName": database}), "TableList", read).await;
        Ok(allowing(NOT_FOUND, tables)?.unwrap_or_default())
    }

    async fn table(&self, database: &str, name: &str) -> Result<Option<Table>> {
        let reply = allowing(NOT_FOUND, self.call("GetTable", json!({"DatabaseName": database, "Name": name})).await)?;
        reply.map(|mut reply| replies::table(database, reply["Table"].take())).transpose()
    }

    async fn create_table(&self, table: &Table) -> Result<bool> {
        let request = json!({"DatabaseName": table.database, "TableInput": as_input(describe_table(table))});
        match self.call("CreateTable", request).await {
            // The earlier attempt may have worked, with only its reply lost.
            Err(refusal) if refusal.name == ALREADY_EXISTS && refusal.follows_doubt => {
                let found = self.table(&table.database, &table.name).await?;
                Ok(found.is_some_and(|found| found.storage.location == table.storage.location))
            }
            reply => Ok(allowing(ALREADY_EXISTS, reply)?.is_some()),
        }
    }

    async fn update_table(&self, old: &Table, new: &Table, archives: bool) -> Result<bool> {
        if (&old.database, &old.name) != (&new.database, &new.name) {
            bail!(NotSupported, "Glue can't rename a table");
        }
        let request = json!({
            "DatabaseName": new.database,
            "TableInput": as_input(describe_table(new)),
            "SkipArchive": !archives,
            "VersionId": old.version.to_string(),
        });
        Ok(allowing(CONFLICT, self.call("UpdateTable", request).await)?.is_some())
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<bool> {
        Ok(allowing(NOT_FOUND, self.call("DeleteTable", json!({"DatabaseName": database, "Name": name})).await)?
            .is_some())
    }

    async fn partitions(&self, table: &Table, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let expression = expression::of(&table.partition_keys, filter);
        match self.list_partitions(table, expression.as_deref()).await {
            Err(refusal) if expression.is_some() && BAD_EXPRESSION.contains(&refusal.name.as_str()) => {
                Ok(self.list_partitions(table, None).await?)
            }
            listed => Ok(listed?),
        }
    }

    async fn partitions_with(&self, table: &Table, values: &[Vec<String>]) -> Result<Vec<Partition>> {
        let mut found = Vec::new();
        for batch in values.chunks(MAX_FETCHED) {
            let (mut wanted, mut pauses) = (value_lists(batch), client::pauses());
            while !wanted.is_empty() {
                let mut reply =
                    self.call("BatchGetPartition", about(table, json!({"PartitionsToGet": wanted}))).await?;
                let before = found.len();
                for partition in replies::list(&mut reply, "Partitions") {
                    found.push(replies::partition(table, partition)?);
                }
                wanted = replies::list(&mut reply, "UnprocessedKeys").collect();
                if found.len() == before && !wanted.is_empty() {
                    client::wait_or_fail(Refusal::unprocessed("BatchGetPartition"), &mut pauses).await?;
                }
            }
        }
        Ok(found)
    }

    async fn add_partitions(&self, table: &Table, partitions: &[Partition]) -> Result<()> {
        for batch in partitions.chunks(MAX_CREATED) {
            let inputs = batch.iter().map(|new| as_input(describe_partition(table, new.clone(), true))).collect_vec();
            let request = about(table, json!({"PartitionInputList": inputs}));
            self.change_batch("BatchCreatePartition", request, ALREADY_EXISTS).await?;
        }
        Ok(())
    }

    async fn update_partition(&self, table: &Table, old: &Partition, new: &Partition) -> Result<()> {
        let mut input = as_input(describe_partition(table, new.clone(), true));
        if new.storage == old.storage {
            // It may hold more than we have read.
            let mut stored = self.call("GetPartition", about(table, json!({"PartitionValues": old.values}))).await?;
            input["StorageDescriptor"] = stored["Partition"]["StorageDescriptor"].take();
            input["StorageDescriptor"]["Location"] = json!(new.location);
        }
        let request = about(table, json!({"PartitionValueList": old.values, "PartitionInput": input}));
        Ok(self.call("UpdatePartition", request).await.map(drop)?)
    }

    async fn drop_partitions(&self, table: &Table, values: &[Vec<String>]) -> Result<()> {
        for batch in values.chunks(MAX_DELETED) {
            let request = about(table, json!({"PartitionsToDelete": value_lists(batch)}));
            self.change_batch("BatchDeletePartition", request, NOT_FOUND).await?;
        }
        Ok(())
    }
}

fn about(table: &Table, mut request: Value) -> Value {
    (request["DatabaseName"], request["TableName"]) = (json!(table.database), json!(table.name));
    request
}

fn value_lists(values: &[Vec<String>]) -> Vec<Value> {
    values.iter().map(|values| json!({"Values": values})).collect()
}

fn as_input(mut described: Value) -> Value {
    if let Some(members) = described.as_object_mut() {
        members.retain(|member, _| !GIVEN_MEMBERS.contains(&member.as_str()));
    }
    described
}
