//! One table's partitions, kept in step with their index and totals.

use std::collections::HashMap;

use itertools::Itertools;
use owlake_base::bail;
use serde_json::to_string;

use super::definitions::key_types;
use super::partition_index::PartitionIndex;
use super::sql::{Cell, Connection, Outcome, Row, cells, next_number};
use crate::{DataSize, IfExists, Partition, PartitionFilter, PartitionTotals, Table, partition_exists};

const SELECT: &str = "SELECT files, bytes, key_values, location, storage, parameters FROM partitions";
/// Bounds the memory that a statement's parameters take.
const BATCH: usize = 4096;

/// Lives inside one transaction, which must end with [`Self::save_totals`] if it changes anything.
pub struct Partitions<'a> {
    connection: &'a dyn Connection,
    table: &'a Table,
    table_id: u64,
    pub totals: PartitionTotals,
}

impl<'a> Partitions<'a> {
    pub fn of(connection: &'a dyn Connection, table: &'a Table) -> Outcome<Self> {
        let sql =
            "SELECT files, bytes, partitions, sized_partitions, id FROM tables JOIN partition_totals ON table_id = id
            WHERE database = ? AND name = ? AND key_types = ?";
        let Some(row) = connection.select(sql, cells![&table.database, &table.name, key_types(table)], Ok)?.pop()
        else {
            bail!(TableNotFound, "Table '{}' was dropped while in use", table.qualified_name());
        };
        let size = read_size(&row).unwrap_or_default();
        let totals = PartitionTotals { partitions: row.number(2), sized_partitions: row.number(3), size };
        Ok(Self { connection, table, table_id: row.number(4), totals })
    }

    /// No other partition is loaded.
    pub fn matching(&self, filter: &PartitionFilter) -> Outcome<Vec<Partition>> {
        if filter.conditions.is_empty() {
            return self.connection.select(
                &format!("{SELECT} WHERE table_id = ?"),
                cells![self.table_id],
                read_partition,
            );
        }
        self.with_ids(self.index().find(&filter.conditions)?)
    }

    pub fn of_each_value(&self, key: usize, most: u32) -> Outcome<Option<Vec<Partition>>> {
        let ids = self.index().find_each_value(key, u64::from(most) + 1)?;
        (ids.len() <= most as usize).then(|| self.with_ids(ids)).transpose()
    }

    pub fn with_values(&self, values: &[Vec<String>]) -> Outcome<Vec<Partition>> {
        let sql = format!("{SELECT} WHERE table_id = ? AND key_values = ?");
        self.connection.select_each(&sql, &self.keys(values)?, read_partition)
    }

    pub fn page(&self, after: Option<&[String]>, limit: u32) -> Outcome<Vec<Partition>> {
        let sql = format!("{SELECT} WHERE table_id = ? AND key_values > ? ORDER BY key_values LIMIT ?");
        let after = after.map(to_string).transpose()?.unwrap_or_default();
        self.connection.select(&sql, cells![self.table_id, after, limit], read_partition)
    }

    pub fn add(&mut self, partitions: &[Partition], if_exists: IfExists) -> Outcome<()> {
        let sql = format!(
            "INSERT INTO partitions VALUES ({}, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id",
            next_number("partitions", "id")
        );
        for batch in partitions.chunks(BATCH) {
            let typed: Vec<_> = batch.iter().map(|new| self.table.partition_values(&new.values)).try_collect()?;
            let rows: Vec<_> = batch.iter().map(|new| self.row_of(new)).try_collect()?;
            let (mut ids, mut added) = (vec![None; batch.len()], Vec::new());
            self.connection.run(&sql, &rows, &mut |position, row| {
                ids[position] = Some(row.number(0));
                Ok(())
            })?;
            for ((new, values), id) in batch.iter().zip(typed).zip(ids) {
                if let Some(id) = id {
                    added.push((id, values));
                    self.count(new.size, u64::saturating_add);
                } else if if_exists == IfExists::Fail {
                    return Err(partition_exists(self.table, &new.values).into());
                }
            }
            self.index().insert(&added)?;
        }
        Ok(())
    }

    /// Takes pairs of old and new, and says whether each old one was still there.
    pub fn replace(&mut self, changes: Vec<(Partition, Partition)>) -> Outcome<bool> {
        let wanted = changes.len();
        let stored = self.with_values(&changes.iter().map(|(old, _)| old.values.clone()).collect_vec())?;
        let mut stored: HashMap<_, _> = stored.iter().map(|it| (it.values.as_slice(), it)).collect();
        let current = changes.into_iter().filter(|(old, _)| {
            let is_current = stored.get(old.values.as_slice()) == Some(&old);
            is_current && stored.remove(old.values.as_slice()).is_some()
        });
        let (old, new): (Vec<_>, Vec<_>) = current.map(|(old, new)| (old.values, new)).unzip();
        self.remove(&old)?;
        self.add(&new, IfExists::Fail)?;
        Ok(new.len() == wanted)
    }

    pub fn remove(&mut self, values: &[Vec<String>]) -> Outcome<()> {
        let sql = "DELETE FROM partitions WHERE table_id = ? AND key_values = ? RETURNING files, bytes, key_values, id";
        for batch in values.chunks(BATCH) {
            let mut removed = Vec::new();
            for row in self.connection.select_each(sql, &self.keys(batch)?, Ok)? {
                removed.push((row.number(3), self.table.partition_values(&row.json::<Vec<String>>(2)?)?));
                self.count(read_size(&row), u64::saturating_sub);
            }
            self.index().remove(&removed)?;
        }
        Ok(())
    }

    pub fn save_totals(self) -> Outcome<()> {
        let PartitionTotals { partitions, sized_partitions, size: DataSize { files, bytes } } = self.totals;
        let sql =
            "UPDATE partition_totals SET partitions = ?, sized_partitions = ?, files = ?, bytes = ? WHERE table_id = ?";
        self.connection.execute(sql, cells![partitions, sized_partitions, files, bytes, self.table_id]).map(drop)
    }

    fn with_ids(&self, ids: Vec<u64>) -> Outcome<Vec<Partition>> {
        let ids = ids.into_iter().map(|id| cells![id]).collect_vec();
        self.connection.select_each(&format!("{SELECT} WHERE id = ?"), &ids, read_partition)
    }

    fn keys(&self, values: &[Vec<String>]) -> Outcome<Vec<Vec<Cell>>> {
        values.iter().map(|values| Ok(cells![self.table_id, to_string(values)?])).collect()
    }

    fn row_of(&self, partition: &Partition) -> Outcome<Vec<Cell>> {
        Ok(cells![
            self.table_id,
            to_string(&partition.values)?,
            &partition.location,
            partition.storage.as_ref().map(to_string).transpose()?,
            (!partition.parameters.is_empty()).then(|| to_string(&partition.parameters)).transpose()?,
            partition.size.map(|size| size.files),
            partition.size.map(|size| size.bytes),
        ])
    }

    fn count(&mut self, size: Option<DataSize>, apply: fn(u64, u64) -> u64) {
        let totals = &mut self.totals;
        totals.partitions = apply(totals.partitions, 1);
        if let Some(DataSize { files, bytes }) = size {
            totals.sized_partitions = apply(totals.sized_partitions, 1);
            totals.size = DataSize { files: apply(totals.size.files, files), bytes: apply(totals.size.bytes, bytes) };
        }
    }

    fn index(&self) -> PartitionIndex<'a> {
        PartitionIndex { connection: self.connection, table_id: self.table_id }
    }
}

fn read_partition(row: Row) -> Outcome<Partition> {
    Ok(Partition {
        size: read_size(&row),
        values: row.json(2)?,
        location: row.text(3),
        storage: row.json(4)?,
        parameters: row.json::<Option<_>>(5)?.unwrap_or_default(),
    })
}

/// Reads the first two columns.
fn read_size(row: &Row) -> Option<DataSize> {
    Some(DataSize { files: row.optional_number(0)?, bytes: row.number(1) })
}
