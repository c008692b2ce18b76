//! Adds, drops and changes the partitions that a statement names.

use std::ops::Bound::{Excluded, Included, Unbounded};

use itertools::Itertools;
use owlake_base::{Error, Result, bail, did_you_mean, error};
use owlake_catalog::{IfExists, KeyFilter, Partition, PartitionFilter, Table, partition_name};
use owlake_storage::Location;
use owlake_syntax::ddl::{KeyComparison, KeyCondition, Name, PartitionSpec};

use super::{Runner, stored_location};

impl Runner<'_> {
    pub(super) async fn add_partitions(
        &self,
        table: &Table,
        specs: Vec<(PartitionSpec, Option<String>)>,
        if_not_exists: bool,
    ) -> Result<()> {
        let folder = Location::parse(&table.storage.location)?;
        let mut partitions = Vec::new();
        for (spec, location) in specs {
            let (values, is_given) = (all_values(table, &spec)?, location.is_some());
            let location = match location {
                Some(location) => stored_location(&location)?,
                None => folder.join(&partition_name(&table.partition_keys, &values)).to_string(),
            };
            let mut partition = Partition { values, location, ..Partition::default() };
            if is_given {
                self.statement.flag_manifest(table, &mut partition).await?;
            }
            partitions.push(partition);
        }
        let if_exists = if if_not_exists { IfExists::Skip } else { IfExists::Fail };
        self.catalog.add_partitions(table, partitions, if_exists).await
    }

    pub(super) async fn drop_partitions(&self, table: &Table, specs: &[PartitionSpec], if_exists: bool) -> Result<()> {
        let mut values = Vec::new();
        for spec in specs {
            let matching = self.catalog.partitions(table, &filter(table, spec)?).await?;
            if matching.is_empty() && !if_exists {
                return Err(partition_not_found(table, spec));
            }
            values.extend(matching.into_iter().map(|partition| partition.values));
        }
        self.catalog.drop_partitions(table, values).await
    }

    pub(super) async fn rename_partition(&self, table: &Table, from: &PartitionSpec, to: &PartitionSpec) -> Result<()> {
        let values = all_values(table, to)?;
        self.change_partition(table, from, |old| Partition { values: values.clone(), ..old }).await
    }

    pub(super) async fn move_partition(&self, table: &Table, spec: &PartitionSpec, location: &str) -> Result<()> {
        let mut moved =
            Partition { location: stored_location(location)?, size: None, ..self.partition(table, spec).await? };
        self.statement.flag_manifest(table, &mut moved).await?;
        self.change_partition(table, spec, |old| Partition { storage: old.storage, ..moved.clone() }).await
    }

    async fn change_partition(
        &self,
        table: &Table,
        spec: &PartitionSpec,
        change: impl Fn(Partition) -> Partition,
    ) -> Result<()> {
        loop {
            let old = self.partition(table, spec).await?;
            if self.catalog.replace_partitions(table, vec![(old.clone(), change(old))]).await? {
                return Ok(());
            }
        }
    }

    /// The one partition that `spec` names. Spelling matters only between equal values, such as `3` and `03`.
    pub(super) async fn partition(&self, table: &Table, spec: &PartitionSpec) -> Result<Partition> {
        let values = all_values(table, spec)?;
        let mut matching = self.catalog.partitions(table, &filter(table, spec)?).await?;
        if matching.len() > 1 {
            matching.retain(|partition| partition.values == values);
        }
        matching.pop().ok_or_else(|| partition_not_found(table, spec))
    }
}

pub(super) fn filter(table: &Table, spec: &PartitionSpec) -> Result<PartitionFilter> {
    let condition = |KeyCondition { key, comparison, value }: &KeyCondition| {
        let index = key_index(table, key)?;
        let value = table.partition_keys[index].partition_value(value).map_err(|error| error.at(key.position))?;
        let filter = match comparison {
            KeyComparison::Equal => KeyFilter::In(vec![value]),
            KeyComparison::Less => KeyFilter::Range(Unbounded, Excluded(value)),
            KeyComparison::LessOrEqual => KeyFilter::Range(Unbounded, Included(value)),
            KeyComparison::Greater => KeyFilter::Range(Excluded(value), Unbounded),
            KeyComparison::GreaterOrEqual => KeyFilter::Range(Included(value), Unbounded),
        };
        Ok((index, filter))
    };
    Ok(PartitionFilter { conditions: spec.conditions.iter().map(condition).collect::<Result<_>>()? })
}

pub(super) fn require_partition_keys(table: &Table) -> Result<()> {
    if table.partition_keys.is_empty() {
        bail!(NotSupported, "Table '{}' is not partitioned", table.qualified_name());
    }
    Ok(())
}

pub(super) fn projection_note(table: &Table) -> Option<String> {
    let name = table.qualified_name();
    table
        .has_projection()
        .then(|| format!("Queries ignore the registered partitions of {name}, which uses projection."))
}

/// A value for each key, in the keys' order.
fn all_values(table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
    filter(table, spec)?;
    let values = table.partition_keys.iter().map(|key| {
        let given = spec.conditions.iter().filter(|condition| condition.key.text == key.name).exactly_one().ok();
        given.map(|condition| condition.value.clone()).filter(|value| !value.is_empty()).ok_or_else(|| {
            error!(InvalidPartitionValue, "Partition key '{}' needs one value, not empty", key.name).at(spec.position)
        })
    });
    values.collect()
}

fn key_index(table: &Table, key: &Name) -> Result<usize> {
    require_partition_keys(table)?;
    let names = || table.partition_keys.iter().map(|key| &key.name);
    names().position(|name| *name == key.text).ok_or_else(|| {
        let hint = did_you_mean(&key.text, names()).unwrap_or_else(|| format!("The keys are {}.", names().join(", ")));
        error!(ColumnNotFound, "'{}' is not a partition key of '{}'", key.text, table.qualified_name())
            .at(key.position)
            .with_hint(hint)
    })
}

fn partition_not_found(table: &Table, spec: &PartitionSpec) -> Error {
    error!(PartitionNotFound, "Table '{}' has no such partition", table.qualified_name()).at(spec.position)
}
