//! Finds partitions by typed value. Values are stored as bytes that sort as the values do.

use std::ops::{Bound, Range};

use itertools::Itertools;

use super::sql::{Connection, Outcome, cells};
use crate::{KeyFilter, PartitionValue};

// The first byte sets apart the two values that no range holds.
const NULL: u8 = 0;
const ORDERED: u8 = 1;
const NOT_A_NUMBER: u8 = 2;

pub struct PartitionIndex<'a> {
    pub connection: &'a dyn Connection,
    pub table_id: u64,
}

impl PartitionIndex<'_> {
    /// The ids of the partitions that meet every condition, in ascending order.
    pub fn find(&self, conditions: &[(usize, KeyFilter)]) -> Outcome<Vec<u64>> {
        let mut survivors: Option<Vec<u64>> = None;
        for (position, filters) in conditions.iter().map(|(position, filter)| (*position, filter)).into_group_map() {
            // Intersected first, so that `day >= a AND day < b` reads neither open-ended half.
            let ranges = filters.into_iter().map(byte_ranges).reduce(|left, right| intersect(&left, &right));
            let mut ids = self.find_in_ranges(position, &ranges.unwrap_or_default())?;
            if let Some(earlier) = &survivors {
                ids.retain(|id| earlier.binary_search(id).is_ok());
            }
            ids.sort_unstable();
            survivors = Some(ids);
        }
        Ok(survivors.unwrap_or_default())
    }

    /// The id of one partition for each of a key's first values.
    pub fn find_each_value(&self, position: usize, limit: u64) -> Outcome<Vec<u64>> {
        // It steps from value to value, where GROUP BY would read every partition's entry.
        let of_key = "FROM partition_index WHERE table_id = ?1 AND key_position = ?2";
        let sql = format!(
            "WITH RECURSIVE steps (reached) AS (
                SELECT (SELECT value {of_key} ORDER BY value LIMIT 1)
                UNION ALL
                SELECT (SELECT value {of_key} AND value > reached ORDER BY value LIMIT 1)
                FROM steps WHERE reached IS NOT NULL)
            SELECT (SELECT min(partition_id) {of_key} AND value = reached) FROM steps WHERE reached IS NOT NULL LIMIT ?3"
        );
        self.connection.select(&sql, cells![self.table_id, position as u64, limit], |row| Ok(row.number(0)))
    }

    /// Takes partitions' ids, each with its values.
    pub fn insert(&self, partitions: &[(u64, Vec<PartitionValue>)]) -> Outcome<()> {
        self.execute_for_each("INSERT INTO partition_index VALUES (?, ?, ?, ?)", partitions)
    }

    pub fn remove(&self, partitions: &[(u64, Vec<PartitionValue>)]) -> Outcome<()> {
        let sql = "DELETE FROM partition_index WHERE (table_id, key_position, value, partition_id) = (?, ?, ?, ?)";
        self.execute_for_each(sql, partitions)
    }

    fn find_in_ranges(&self, position: usize, ranges: &[Range<Vec<u8>>]) -> Outcome<Vec<u64>> {
        let sql = "SELECT partition_id FROM partition_index
            WHERE table_id = ? AND key_position = ? AND value >= ? AND value < ?";
        let bounds = ranges.iter().cloned().map(|range| cells![self.table_id, position as u64, range.start, range.end]);
        self.connection.select_each(sql, &bounds.collect_vec(), |row| Ok(row.number(0)))
    }

    fn execute_for_each(&self, sql: &str, partitions: &[(u64, Vec<PartitionValue>)]) -> Outcome<()> {
        let rows = partitions.iter().flat_map(|(id, values)| {
            (0_u64..).zip(values).map(|(position, value)| cells![self.table_id, position, encode(value), *id])
        });
        self.connection.execute_each(sql, &rows.collect_vec()).map(drop)
    }
}

/// The encoded values that pass, as ranges in order that don't overlap.
fn byte_ranges(filter: &KeyFilter) -> Vec<Range<Vec<u8>>> {
    let just_after = |bytes: &[u8]| [bytes, &[0]].concat();
    match filter {
        KeyFilter::In(values) => {
            values.iter().map(encode).sorted().dedup().map(|bytes| bytes.clone()..just_after(&bytes)).collect()
        }
        KeyFilter::Range(lower, upper) => {
            let start = match lower {
                Bound::Included(value) => encode(value),
                Bound::Excluded(value) => just_after(&encode(value)),
                Bound::Unbounded => vec![ORDERED],
            };
            let end = match upper {
                Bound::Included(value) => just_after(&encode(value)),
                Bound::Excluded(value) => encode(value),
                Bound::Unbounded => vec![ORDERED + 1],
            };
            vec![Range { start, end }]
        }
    }
}

fn intersect(mut left: &[Range<Vec<u8>>], mut right: &[Range<Vec<u8>>]) -> Vec<Range<Vec<u8>>> {
    let mut overlaps = Vec::new();
    while let ([first, left_rest @ ..], [second, right_rest @ ..]) = (left, right) {
        let (start, end) = ((&first.start).max(&second.start), (&first.end).min(&second.end));
        if start < end {
            overlaps.push(start.clone()..end.clone());
        }
        if first.end < second.end {
            left = left_rest;
        } else {
            right = right_rest;
        }
    }
    overlaps
}

fn encode(value: &PartitionValue) -> Vec<u8> {
    let ordered = |bytes: &[u8]| [&[ORDERED], bytes].concat();
    // With its sign bit flipped, a two's complement number sorts as its big-endian bytes.
    let integer = |number: i64| ordered(&(number ^ i64::MIN).to_be_bytes());
    match value {
        PartitionValue::Null => vec![NULL],
        PartitionValue::Boolean(value) => integer((*value).into()),
        PartitionValue::Date(days) => integer((*days).into()),
        PartitionValue::Integer(number) | PartitionValue::Timestamp(number) => integer(*number),
        PartitionValue::Decimal(unscaled) => ordered(&(unscaled ^ i128::MIN).to_be_bytes()),
        PartitionValue::Text(text) => ordered(text.as_bytes()),
        PartitionValue::Double(number) if number.is_nan() => vec![NOT_A_NUMBER],
        PartitionValue::Double(number) => {
            let magnitude = number.abs().to_bits().cast_signed();
            integer(if *number < 0.0 { -magnitude } else { magnitude })
        }
    }
}
