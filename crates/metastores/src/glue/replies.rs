//! Reads what Glue gives, which is more than it takes.

use chrono::{DateTime, Utc};
use owlake_base::{Result, error};
use owlake_catalog::{Database, Partition, Table};
use serde_json::{Map, Value};

use super::client::drop_nulls;
use super::shapes::{read_database, read_partition, read_table};
use super::{Fault, Input};
use crate::presto_view;

/// They tell how a table is to be read, and go back to Glue only if it takes them.
const TELLING_MEMBERS: [&str; 3] = ["IsRegisteredWithLakeFormation", "TargetTable", "ViewOriginalText"];

pub fn list(reply: &mut Value, member: &str) -> impl Iterator<Item = Value> + use<> {
    reply[member].as_array_mut().map(std::mem::take).unwrap_or_default().into_iter()
}

pub fn database(described: Value) -> Result<Database> {
    let mut members = members_of(described);
    let created_at = time(members.shift_remove("CreateTime"));
    Ok(Database { created_at, ..read_database(members.into()).map_err(|fault| unreadable("a database", &fault))? })
}

pub fn table(database: &str, described: Value) -> Result<Table> {
    let mut members = members_of(described);
    let subject = format!("the table {}", members.get("Name").unwrap_or(&Value::Null));
    let (created_at, updated_at) = (time(members.shift_remove("CreateTime")), time(members.shift_remove("UpdateTime")));
    let version = members.get("VersionId").and_then(|id| id.as_str()?.parse().ok()).unwrap_or(0);
    // A view that we can't read is still listed.
    let view = members.get("ViewOriginalText").and_then(|text| presto_view::decode(text.as_str()?, database).ok()?);
    let telling = TELLING_MEMBERS.map(|member| Some((member.to_owned(), members.shift_remove(member)?.to_string())));
    members.retain(|member, _| !["FederatedTable", "ViewDefinition"].contains(&member.as_str()));
    let mut table = read_table(database, members.into(), None).map_err(|fault| unreadable(&subject, &fault))?;
    table.extras.extend(telling.into_iter().flatten());
    Ok(Table { view, created_at, updated_at, version, ..table })
}

pub fn partition(table: &Table, described: Value) -> Result<Partition> {
    let input = Input::from(members_of(described));
    let mut partition = read_partition(table, input)
        .map_err(|fault| unreadable(&format!("a partition of '{}'", table.name), &fault))?;
    // A crawler gives each partition statistics of its own, which change nothing about how it is read.
    partition.storage = partition.storage.and_then(|own| own.unless_read_like(&table.storage));
    Ok(partition)
}

fn members_of(mut described: Value) -> Map<String, Value> {
    drop_nulls(&mut described);
    described.as_object_mut().map(std::mem::take).unwrap_or_default()
}

fn time(seconds: Option<Value>) -> DateTime<Utc> {
    seconds
        .and_then(|seconds| DateTime::from_timestamp_millis((seconds.as_f64()? * 1000.0).round() as i64))
        .unwrap_or_default()
}

fn unreadable(subject: &str, fault: &Fault) -> owlake_base::Error {
    error!(HiveInvalidMetadata, "Glue's entry for {subject} can't be read: {}", fault.message)
}
