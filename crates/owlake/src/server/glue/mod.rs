//! Glue's operations on the catalog. None of them touches a table's files.

mod databases;
mod expression;
mod indexes;
mod partition_listing;
mod partitions;
mod search;
mod tables;
mod versions;

use std::sync::Arc;

use owlake_catalog::{Catalog, Table, existing_table};
pub(super) use owlake_metastores::glue::shapes::table_type;
use owlake_metastores::glue::shapes::{self, name};
use serde_json::{Value, json};

pub(super) use self::search::table_page;
use super::ACCOUNT;
use super::wire::{Fault, Input, Reply, Service, fault_name};

/// Of databases, tables and versions.
const PAGE_SIZE: u32 = 100;

pub async fn answer(catalog: &dyn Catalog, operation: &str, mut input: Input) -> Reply {
    let catalog_id = input.optional::<String>("CatalogId")?;
    let mut accepted = || match catalog_id.as_deref().filter(|id| *id != ACCOUNT) {
        Some(id) => Err(Fault::not_found(format!("Catalog {id:.200} was not found. This one is {ACCOUNT}"))),
        None => input.refuse(&["TransactionId", "QueryAsOfTime"]).map(|()| std::mem::take(&mut input)),
    };
    match operation {
        "CreateDatabase" => databases::create(catalog, accepted()?).await,
        "GetDatabase" => databases::get(catalog, accepted()?).await,
        "GetDatabases" => databases::list(catalog, accepted()?).await,
        "UpdateDatabase" => databases::update(catalog, accepted()?).await,
        "DeleteDatabase" => databases::delete(catalog, accepted()?).await,

        "CreateTable" => tables::create(catalog, accepted()?).await,
        "GetTable" => tables::get(catalog, accepted()?).await,
        "UpdateTable" => tables::update(catalog, accepted()?).await,
        "DeleteTable" => tables::delete(catalog, accepted()?).await,
        "BatchDeleteTable" => tables::delete_batch(catalog, accepted()?).await,
        "GetTables" => search::list(catalog, accepted()?).await,
        "SearchTables" => search::search(catalog, accepted()?).await,

        "GetTableVersion" => versions::get(catalog, accepted()?).await,
        "GetTableVersions" => versions::list(catalog, accepted()?).await,
        "DeleteTableVersion" => versions::delete(catalog, accepted()?).await,
        "BatchDeleteTableVersion" => versions::delete_batch(catalog, accepted()?).await,

        "CreatePartition" => partitions::create(catalog, accepted()?).await,
        "BatchCreatePartition" => partitions::create_batch(catalog, accepted()?).await,
        "GetPartition" => partitions::get(catalog, accepted()?).await,
        "BatchGetPartition" => partitions::get_batch(catalog, accepted()?).await,
        "GetPartitions" => partition_listing::list(catalog, accepted()?).await,
        "UpdatePartition" => partitions::update(catalog, accepted()?).await,
        "BatchUpdatePartition" => partitions::update_batch(catalog, accepted()?).await,
        "DeletePartition" => partitions::delete(catalog, accepted()?).await,
        "BatchDeletePartition" => partitions::delete_batch(catalog, accepted()?).await,

        "CreatePartitionIndex" => indexes::create(catalog, accepted()?).await,
        "GetPartitionIndexes" => indexes::list(catalog, accepted()?).await,
        "DeletePartitionIndex" => indexes::delete(catalog, accepted()?).await,
        _ => Err(Fault::unknown_operation(operation)),
    }
}

/// The one that `DatabaseName` and `TableName` name.
async fn named_table(catalog: &dyn Catalog, input: &mut Input) -> Result<Arc<Table>, Fault> {
    Ok(existing_table(catalog, &name(input, "DatabaseName")?, &name(input, "TableName")?).await?)
}

/// A batch succeeds as a whole, and lists the items that did not, each by the members that identify it.
fn batch_reply(outcomes: impl IntoIterator<Item = (Value, Result<(), Fault>)>) -> Reply {
    let errors = outcomes.into_iter().filter_map(|(mut item, outcome)| {
        let fault = outcome.err()?;
        item["ErrorDetail"] = json!({"ErrorCode": fault_name(&fault, Service::Glue), "ErrorMessage": fault.message});
        Some(item)
    });
    Ok(json!({"Errors": Value::from_iter(errors)}))
}
