//! Partitions that a client names by their values, alone or in a batch.

use itertools::Itertools;
use owlake_catalog::{Catalog, Partition, Table};
use serde_json::{Value, json};

use super::shapes::{describe_partition as describe, read_partition as read};
use super::{batch_reply, named_table};
use crate::server::wire::{Fault, Input, Reply, done};

const MAX_CREATED: usize = 100;
const MAX_FETCHED: usize = 1000;
const MAX_DELETED: usize = 25;

pub(super) async fn create(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    let partition = read(&table, input.required("PartitionInput")?)?;
    catalog.add_each_partition(&table, vec![partition]).await?.into_iter().try_collect::<_, (), _>()?;
    done()
}

pub(super) async fn create_batch(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    let given = input.list("PartitionInputList", MAX_CREATED)?.into_iter();
    let partitions: Vec<Partition> = given.map(|partition| read(&table, partition)).try_collect()?;
    let items = partitions.iter().map(|partition| json!({"PartitionValues": partition.values})).collect_vec();
    let outcomes = catalog.add_each_partition(&table, partitions).await?;
    batch_reply(items.into_iter().zip(outcomes.into_iter().map(|outcome| outcome.map_err(Fault::from))))
}

pub(super) async fn get(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    Ok(json!({"Partition": describe(&table, find(catalog, &table, input.required("PartitionValues")?).await?, true)}))
}

pub(super) async fn get_batch(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    let found = catalog.partitions_with(&table, value_lists(&mut input, "PartitionsToGet", MAX_FETCHED)?).await?;
    let partitions = Value::from_iter(found.into_iter().map(|partition| describe(&table, partition, true)));
    Ok(json!({"Partitions": partitions, "UnprocessedKeys": []}))
}

pub(super) async fn update(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    replace(catalog, &table, input.required("PartitionValueList")?, input.required("PartitionInput")?).await?;
    done()
}

pub(super) async fn update_batch(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let (table, mut outcomes) = (named_table(catalog, &mut input).await?, Vec::new());
    let entry = |mut entry: Input| Ok((entry.required("PartitionValueList")?, entry.required("PartitionInput")?));
    let entries = input.list("Entries", MAX_CREATED)?.into_iter().map(entry);
    for (values, new) in entries.collect::<Result<Vec<(Vec<String>, Input)>, Fault>>()? {
        outcomes.push((json!({"PartitionValueList": values}), replace(catalog, &table, values, new).await));
    }
    batch_reply(outcomes)
}

pub(super) async fn delete(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    let partition = find(catalog, &table, input.required("PartitionValues")?).await?;
    catalog.drop_partitions(&table, vec![partition.values]).await?;
    done()
}

pub(super) async fn delete_batch(catalog: &dyn Catalog, mut input: Input) -> Reply {
    let table = named_table(catalog, &mut input).await?;
    let named = value_lists(&mut input, "PartitionsToDelete", MAX_DELETED)?;
    let found = catalog.partitions_with(&table, named.clone()).await?.into_iter().map(|it| it.values).collect_vec();
    catalog.drop_partitions(&table, found.clone()).await?;
    let absent = named.iter().filter(|values| !found.contains(values));
    batch_reply(absent.map(|values| (json!({"PartitionValues": values}), Err(missing(&table, values)))))
}

async fn replace(catalog: &dyn Catalog, table: &Table, values: Vec<String>, new: Input) -> Result<(), Fault> {
    let new = read(table, new)?;
    loop {
        let old = find(catalog, table, values.clone()).await?;
        if catalog.replace_partitions(table, vec![(old, new.clone())]).await? {
            return Ok(());
        }
    }
}

async fn find(catalog: &dyn Catalog, table: &Table, values: Vec<String>) -> Result<Partition, Fault> {
    catalog.partitions_with(table, vec![values.clone()]).await?.pop().ok_or_else(|| missing(table, &values))
}

fn value_lists(input: &mut Input, member: &str, most: usize) -> Result<Vec<Vec<String>>, Fault> {
    input.list::<Input>(member, most)?.into_iter().map(|mut item| item.required("Values")).collect()
}

fn missing(table: &Table, values: &[String]) -> Fault {
    Fault::not_found(format!("Table {} has no partition {values:?}", table.qualified_name()))
}
