//! UPDATE, DELETE and MERGE. The rows are chosen once, and the files that held them are written again without them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use itertools::Itertools;
use owlake_base::{Result, bail};
use owlake_catalog::LocalTable;
use owlake_functions::Typed;
use owlake_syntax::ast::{Expr, Query, SelectItem, SetExpr};
use owlake_syntax::ddl::{Name, TableName};
use owlake_syntax::redshift::RowChange;
use parking_lot::Mutex;

use super::insert::{NewRows, assigned, default_of, identity_is_generated, is_default, listed_columns};
use super::names::ClaimedTable;
use crate::statement::Statement;
use crate::warehouse::{Intent, RowHook};

#[derive(Default)]
struct ChosenRows {
    /// A bit for each row, by its number.
    words: HashMap<i64, u64>,
    /// How many are in each file, by its path.
    counts: HashMap<String, u64>,
    refuses_repeats: bool,
}

impl Statement {
    pub(super) async fn change_rows(&self, change: RowChange, parameters: &[Expr]) -> Result<u64> {
        let RowChange { verb, table, mut chosen, assigned, insert, has_condition } = change;
        let mut claimed = self.claim_table(&table, verb, Intent::Change).await?;
        if assigned.is_none() && !has_condition {
            return Ok(self.empty(claimed));
        }
        let rows = Arc::new(Mutex::new(ChosenRows { refuses_repeats: insert.is_some(), ..ChosenRows::default() }));
        let old_files = std::mem::take(&mut claimed.table.files);
        match &assigned {
            Some(names) => {
                let targets = with_defaults(&mut chosen, names, &claimed.table)?;
                self.write_updated(&mut claimed, &chosen, &targets, parameters, rows.clone()).await?;
            }
            None => {
                let mut batches = self.execute(&self.plan(&chosen, parameters).await?)?;
                while let Some(batch) = batches.try_next().await? {
                    rows.lock().add(&batch)?;
                }
            }
        }
        let rows = std::mem::take(&mut *rows.lock());
        let mut count = rows.counts.values().sum();
        if let Some(insert) = insert {
            let new_rows = NewRows::of(insert, &claimed.table)?;
            count += self.append(&mut claimed, &new_rows, parameters).await?;
        }

        let counts: HashMap<_, _> = rows.counts.iter().map(|(path, count)| (path.rsplit('/').next(), *count)).collect();
        let chosen_in = |name: &str| counts.get(&Some(name)).copied().unwrap_or(0);
        let (untouched, mut touched): (Vec<_>, Vec<_>) =
            old_files.into_iter().partition(|file| chosen_in(&file.name) == 0);
        touched.retain(|file| chosen_in(&file.name) < file.rows);
        claimed.table.files.splice(..0, untouched);
        self.rewrite(&mut claimed, &touched, "", Some(Arc::new(move |batch| rows.leave_out(&batch)))).await?;
        self.merge_small_files(&mut claimed).await?;
        self.put_table(claimed);
        Ok(count)
    }

    async fn write_updated(
        &self,
        claimed: &mut ClaimedTable,
        chosen: &Query,
        targets: &[usize],
        parameters: &[Expr],
        rows: Arc<Mutex<ChosenRows>>,
    ) -> Result<()> {
        let columns = &claimed.table.columns;
        let shape = |mut values: Vec<(String, Typed)>| {
            let new_values = values.split_off(2 + columns.len());
            values.rotate_left(2);
            for (target, (_, value)) in targets.iter().zip(new_values) {
                values[*target].1 = assigned(value, &columns[*target])?;
            }
            Ok(values)
        };
        let analyzed = self.analyze_shaped(chosen, parameters, &shape).await?.0;
        let hook: RowHook = Arc::new(move |batch| Ok(filter_record_batch(&batch, &rows.lock().add(&batch)?)?));
        self.write_local(&claimed.name, &mut claimed.table, analyzed, false, Some(hook)).await.map(drop)
    }

    pub(super) async fn truncate(&self, table: &TableName) -> Result<()> {
        self.empty(self.claim_table(table, "TRUNCATE", Intent::Change).await?);
        Ok(())
    }

    /// Says how many rows there were.
    fn empty(&self, mut claimed: ClaimedTable) -> u64 {
        let rows = claimed.table.rows();
        claimed.table.files.clear();
        self.put_table(claimed);
        rows
    }
}

/// Spells out each `SET column = DEFAULT`, and gives the columns that are set.
pub(super) fn with_defaults(chosen: &mut Query, names: &[Name], table: &LocalTable) -> Result<Vec<usize>> {
    let targets = listed_columns(table, names)?;
    let SetExpr::Select(select) = chosen.body.as_mut() else { return Ok(targets) };
    for (item, column) in select.projection.iter_mut().rev().zip(targets.iter().rev().map(|it| &table.columns[*it])) {
        if column.identity.is_some_and(|identity| !identity.takes_values) {
            return Err(identity_is_generated(column));
        }
        if let SelectItem::UnnamedExpr(value) = item
            && is_default(value)
        {
            *value = default_of(column)?;
        }
    }
    Ok(targets)
}

impl ChosenRows {
    /// The batch ends with the rows' numbers and paths. Says which were not chosen before, as a join may do.
    fn add(&mut self, batch: &RecordBatch) -> Result<BooleanArray> {
        let [.., numbers, paths] = batch.columns() else {
            bail!(GenericInternalError, "The chosen rows have no numbers")
        };
        let mut is_new = Vec::with_capacity(batch.num_rows());
        for number in numbers.as_primitive::<Int64Type>().values() {
            let (word, bit) = (self.words.entry(number >> 6).or_default(), 1 << (number & 63));
            is_new.push(std::mem::replace(word, *word | bit) & bit == 0);
        }
        if self.refuses_repeats && is_new.contains(&false) {
            bail!(SubqueryMultipleRows, "MERGE found several rows of its source that match one row of its target");
        }
        let new_paths =
            paths.as_string_view().iter().zip(&is_new).filter_map(|(path, is_new)| path.filter(|_| *is_new));
        for (count, path) in new_paths.dedup_with_count() {
            *self.counts.entry(path.to_owned()).or_default() += count as u64;
        }
        Ok(is_new.into())
    }

    /// The batch ends with the rows' numbers.
    fn leave_out(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let numbers = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
        let is_kept = |number: i64| self.words.get(&(number >> 6)).is_none_or(|word| word & 1 << (number & 63) == 0);
        Ok(filter_record_batch(batch, &BooleanArray::from_unary(numbers, is_kept))?)
    }
}
