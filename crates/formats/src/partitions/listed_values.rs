//! Turns conditions that the catalog's index can't answer, such as LIKE or `year * 100 + month`, into lists of values
//! that it can. They are tried on the keys' distinct values, of which there are far fewer than partitions.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::take;
use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::{Result, Type};
use owlake_catalog::{Catalog, KeyFilter, PartitionFilter, PartitionValue};

use super::index_filter::key_filter;
use super::partition_array;
use crate::LakeTable;
use crate::row_filter::{RowFilter, batch_of};

/// Fewer are quicker to load than to choose among.
const MANY_PARTITIONS: u64 = 10_000;
const MAX_LISTED_VALUES: u64 = 100_000;
const MAX_COMBINATIONS_FOR_EACH_PARTITION: u64 = 4;
const MAX_FAILURES: usize = 20_000;
const MAX_FILTERS: usize = 8;
const BATCH_ROWS: usize = 8192;

/// Filters no wider than `filter`. A partition that passes none of them makes one of the conditions false.
pub(super) async fn with_listed_values(
    table: &LakeTable,
    conditions: &[&Expr],
    filter: PartitionFilter,
) -> Result<Vec<PartitionFilter>> {
    let mut filters = vec![filter];
    let by_columns = conditions.iter().copied().into_group_map_by(|condition| table.columns_in([*condition]));
    let is_listable = |column: &usize| !matches!(table.columns()[*column].ty, Type::Real | Type::Double);
    let mut unanswered = by_columns.iter().collect::<BTreeMap<_, _>>();
    unanswered.retain(|columns, conditions| {
        columns.iter().all(is_listable) && conditions.iter().any(|condition| key_filter(table, condition).is_none())
    });
    let Some(catalog) = table.scans.catalog.as_deref().filter(|_| !unanswered.is_empty()) else { return Ok(filters) };
    let partitions = catalog.partition_totals(&table.table).await?.map_or(0, |totals| totals.partitions);
    if partitions < MANY_PARTITIONS {
        return Ok(filters);
    }

    let mut keys = BTreeMap::new();
    for column in unanswered.keys().copied().flatten().copied().sorted().dedup().collect_vec() {
        let Some(mut key) = Key::list(table, catalog, column, partitions).await? else { continue };
        if let Some(own) = by_columns.get([column].as_slice())
            && let Some([passing, failing]) = try_combinations(table, &[&key], own)?
        {
            key.values = key.chosen(|value| passing[0][value] || failing[0][value]);
            filters[0].conditions.push((key.position, KeyFilter::In(key.values.clone())));
        }
        keys.insert(column, key);
    }
    for (columns, conditions) in unanswered.into_iter().filter(|(columns, _)| columns.len() > 1) {
        let Some(tied) = columns.iter().map(|column| keys.get(column)).collect::<Option<Vec<_>>>() else { continue };
        let combinations = tied.iter().map(|key| key.values.len() as u64).fold(1, u64::saturating_mul);
        if combinations <= MAX_COMBINATIONS_FOR_EACH_PARTITION * partitions
            && filters.len() < MAX_FILTERS
            && let Some(outcomes) = try_combinations(table, &tied, conditions)?
        {
            // Apart, since one filter for both 5 March and the 30 February of every year would keep far more.
            let outcomes = outcomes.iter().filter(|marks| marks[0].contains(&true));
            filters = outcomes.cartesian_product(&filters).map(|(marks, it)| narrowed(it, &tied, marks)).collect();
        }
    }
    Ok(filters)
}

struct Key {
    column: usize,
    position: usize,
    values: Vec<PartitionValue>,
}

impl Key {
    /// `None` if it has too many values.
    async fn list(table: &LakeTable, catalog: &dyn Catalog, column: usize, partitions: u64) -> Result<Option<Self>> {
        let (position, most) = (column - table.key_columns().start, (partitions / 4).min(MAX_LISTED_VALUES) as u32);
        let Some(samples) = catalog.partition_of_each_value(&table.table, position, most).await? else {
            return Ok(None);
        };
        let values =
            samples.iter().map(|it| table.table.partition_keys[position].partition_value(&it.values[position]));
        Ok(Some(Self { column, position, values: values.try_collect()? }))
    }

    fn chosen(&self, is_chosen: impl Fn(usize) -> bool) -> Vec<PartitionValue> {
        (0..self.values.len()).filter(|value| is_chosen(*value)).map(|value| self.values[value].clone()).collect()
    }
}

/// For each key, a mark for each of its values.
type Marks = Vec<Vec<bool>>;

fn narrowed(filter: &PartitionFilter, keys: &[&Key], marks: &Marks) -> PartitionFilter {
    let selective = keys.iter().zip(marks).filter(|(_, marks)| marks.contains(&false));
    let lists = selective.map(|(key, marks)| (key.position, KeyFilter::In(key.chosen(|value| marks[value]))));
    PartitionFilter { conditions: filter.conditions.iter().cloned().chain(lists).collect() }
}

/// Marks the values of the combinations that pass, and of those that are an error. Such a combination is seldom a
/// partition, but if it is, the error is the query's. `None` if there are too many errors to tell apart.
fn try_combinations(table: &LakeTable, keys: &[&Key], conditions: &[&Expr]) -> Result<Option<[Marks; 2]>> {
    let schema = table.schema_of(keys.iter().map(|key| key.column));
    let filter = RowFilter::new(conditions.iter().copied(), &schema)?;
    let arrays = keys.iter().map(|key| partition_array(key.values.clone(), &table.columns()[key.column].ty));
    let arrays: Vec<ArrayRef> = arrays.try_collect()?;
    let unmarked: Marks = keys.iter().map(|key| vec![false; key.values.len()]).collect();
    let (mut outcomes, mut failures) = ([unmarked.clone(), unmarked], 0);
    let total: usize = arrays.iter().map(|array| array.len()).product();
    for start in (0..total).step_by(BATCH_ROWS) {
        let (combinations, mut stride) = (start..total.min(start + BATCH_ROWS), 1);
        let mut picks = Vec::new();
        for array in &arrays {
            picks
                .push(UInt64Array::from_iter_values(combinations.clone().map(|it| (it / stride % array.len()) as u64)));
            stride *= array.len();
        }
        let columns = arrays.iter().zip(&picks).map(|(array, picks)| take(array, picks, None)).try_collect()?;
        let mark = |marks: &mut Marks, row: usize| {
            marks.iter_mut().zip(&picks).for_each(|(marks, picks)| marks[picks.value(row) as usize] = true);
        };
        let mut parts: Vec<(usize, RecordBatch)> = vec![(0, batch_of(&schema, columns, combinations.len())?)];
        while let Some((offset, part)) = parts.pop() {
            let (rows, half) = (part.num_rows(), part.num_rows() / 2);
            if let Ok(kept) = filter.evaluate(&part) {
                kept.values().set_indices().for_each(|row| mark(&mut outcomes[0], offset + row));
                continue;
            }
            failures += 1;
            match rows {
                _ if failures > MAX_FAILURES => return Ok(None),
                1 => mark(&mut outcomes[1], offset),
                _ => parts.extend([(offset, part.slice(0, half)), (offset + half, part.slice(half, rows - half))]),
            }
        }
    }
    Ok(Some(outcomes))
}
