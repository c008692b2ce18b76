//! Partition projection: the partitions are every combination of values that the table's properties allow.
//!
//! A domain can be huge, so each key is first narrowed by the conditions on it alone, and only what is left is
//! multiplied out. Most of those folders may not exist, which costs nothing: they are listed as one run.

mod domain;
mod template;

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take;
use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::{Error, Result, error};
use owlake_catalog::{KeyFilter, PartitionFilter, PartitionValue, Table};

use self::domain::{Domain, Value};
pub(super) use self::domain::{java_pattern, longest_step, pattern_letters};
use self::template::Template;
use super::time::TimeWindow;
use super::{PartitionSet, ScanPartition, partition_array};
use crate::LakeTable;
use crate::row_filter::{RowFilter, batch_of};

/// Athena's limit for one scan.
const MAX_PARTITIONS: usize = 1_000_000;
/// The values of one key, and the combinations of all keys, that conditions are tried on.
const MAX_VALUES: u64 = 5_000_000;
const MAX_COMBINATIONS: u64 = 50_000_000;
const BATCH_ROWS: usize = 8192;

/// `conditions` are over partition keys only, and `filter` is their plain part.
pub(super) fn project(
    table: &LakeTable,
    conditions: &[&Expr],
    filter: &PartitionFilter,
    window: Option<&TimeWindow>,
) -> Result<PartitionSet> {
    let template = Template::of(table)?;
    let (mut keys, mut table_partitions) = (Vec::new(), 1_u64);
    for (position, column) in table.key_columns().enumerate() {
        let plain = filter.conditions.iter().filter(|(key, _)| *key == position).map(|(_, plain)| plain).collect_vec();
        let domain = Domain::of(&table.table, &table.columns()[column], &plain, table.scans.now)?;
        table_partitions = table_partitions.saturating_mul(domain.len());
        let is_timely =
            |value: &Value| window.is_none_or(|window| window.keeps(|key| (key == position).then_some(&value.of_key)));
        keys.push(Key::narrow(table, column, &domain, &plain, conditions, is_timely)?);
    }

    let count = keys.iter().fold(1_u64, |count, key| count.saturating_mul(key.values.len() as u64));
    if count > MAX_COMBINATIONS {
        return Err(too_many(&table.table, MAX_COMBINATIONS));
    }
    let schema = table.schema_of(table.key_columns());
    let condition = RowFilter::new(conditions.iter().copied(), &schema)?;
    let (mut selected, mut wanted) = (Vec::new(), 0);
    for numbers in &(0..count).chunks(BATCH_ROWS) {
        let choices = choices(&keys, &numbers.collect_vec());
        let columns = keys.iter().zip(&choices).map(|(key, chosen)| take(&key.typed, chosen, None)).try_collect()?;
        let kept = condition.evaluate(&batch_of(&schema, columns, choices[0].len())?)?;
        let value_at = |key: usize, row: usize| &keys[key].values[choices[key].value(row) as usize];
        let is_timely = |row: &usize| window.is_none_or(|window| window.keeps(|key| Some(&value_at(key, *row).of_key)));
        let kept = kept.values().set_indices().filter(is_timely).collect_vec();
        wanted += kept.len();
        if wanted > MAX_PARTITIONS {
            return Err(too_many(&table.table, MAX_PARTITIONS as u64));
        }
        for row in kept {
            let values = (0..keys.len()).map(|key| value_at(key, row)).collect_vec();
            let folder = template.folder(&values)?;
            // On disk each folder is listed alone, so asking first is far cheaper.
            if folder.bucket().is_some() || Path::new(folder.as_str()).try_exists().unwrap_or(true) {
                let values = values.into_iter().map(|value| value.of_key.clone()).collect();
                selected.push(Arc::new(ScanPartition { values, ..ScanPartition::at(folder) }));
            }
        }
    }
    selected.sort_by(|left, right| left.folder.cmp(&right.folder));
    Ok(PartitionSet { selected, table_partitions, table_files: 0, is_uncounted: false })
}

/// The values of one key that its own conditions leave.
struct Key {
    values: Vec<Value>,
    typed: ArrayRef,
}

impl Key {
    fn narrow(
        table: &LakeTable,
        column: usize,
        domain: &Domain,
        plain: &[&KeyFilter],
        conditions: &[&Expr],
        is_timely: impl Fn(&Value) -> bool,
    ) -> Result<Self> {
        let key = &table.columns()[column];
        let parse = |value: &Value| {
            PartitionValue::parse(&value.of_key, &key.ty).ok_or_else(|| {
                let (text, table) = (&value.of_key, table.table.qualified_name());
                error!(
                    HiveInvalidPartitionValue,
                    "Projected value '{text}' is not a valid {}, for key '{}' of {table}", key.ty, key.name
                )
            })
        };
        let typed = |values: &[Value]| partition_array(values.iter().map(parse).try_collect()?, &key.ty);
        let ranges = domain.ranges(plain, &key.ty);
        if ranges.iter().map(|range| range.end - range.start).sum::<u64>() > MAX_VALUES {
            return Err(too_many(&table.table, MAX_VALUES));
        }
        let schema = table.schema_of([column]);
        let own = conditions.iter().copied().filter(|condition| table.columns_in([*condition]) == [column]);
        let condition = RowFilter::new(own, &schema)?;
        let mut values = Vec::new();
        for batch in
            &ranges.into_iter().flatten().map(|index| domain.value(index)).dedup().filter(is_timely).chunks(BATCH_ROWS)
        {
            let batch = batch.collect_vec();
            // A condition that fails here may be guarded by one on another key, so that is settled later.
            let kept = condition.evaluate(&batch_of(&schema, vec![typed(&batch)?], batch.len())?).ok();
            let is_kept = |row: usize| kept.as_ref().is_none_or(|kept| kept.value(row));
            values.extend(batch.into_iter().enumerate().filter(|(row, _)| is_kept(*row)).map(|(_, value)| value));
        }
        // A format such as `MM` names the same folder every year.
        let values = values.into_iter().unique().collect_vec();
        Ok(Self { typed: typed(&values)?, values })
    }
}

/// For each key, which of its values each numbered combination has.
fn choices(keys: &[Key], numbers: &[u64]) -> Vec<UInt64Array> {
    let mut stride = 1;
    let choose = |key: &Key| {
        let count = key.values.len() as u64;
        let chosen = numbers.iter().map(|number| number / stride % count).collect();
        stride *= count;
        chosen
    };
    keys.iter().map(choose).collect()
}

fn too_many(table: &Table, limit: u64) -> Error {
    error!(
        HiveExceededPartitionLimit,
        "The query leaves more than {limit} projected partitions of {}",
        table.qualified_name()
    )
    .with_hint("Compare the partition keys with constants, or narrow their ranges.".to_owned())
}
