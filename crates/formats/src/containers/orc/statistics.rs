//! The statistics of stripes or of groups of rows, as far as they can be trusted, in the table's types.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, Float32Array, Float64Array, Int64Array, StringArray,
    TimestampMillisecondArray, UInt64Array,
};
use datafusion_common::ScalarValue;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{ColumnStatistics, Metadata};
use owlake_base::{Result, Type};
use owlake_functions::{parse_decimal, within_precision};

use super::Layout;
use super::footer::check_metadata_length;
use super::index::RowIndex;
use super::stream::decode_message;
use crate::reader::{BlockSummary, ColumnSummary, ScanFile, Statistic, StatisticsFilter, convert_bounds};

/// Earlier writers could get the bounds of strings and decimals wrong (HIVE-8732).
const FIRST_WRITER_WITH_TRUE_BOUNDS: u32 = 1;
/// ORC-517.
const WRITER_WITH_WRONG_DECIMALS: u32 = 6;
/// Bounds have only milliseconds, and a time in the last second before 1970 is read back a second late.
const TIMESTAMP_SLACK_MILLISECONDS: i64 = 1001;

pub(super) struct Statistics<'a> {
    layout: &'a Layout,
    /// Of each block.
    rows: Vec<u64>,
    /// By id and then by block, for the columns whose statistics can be read.
    columns: HashMap<usize, Vec<ColumnStatistics>>,
}

impl<'a> Statistics<'a> {
    pub async fn of_stripes(layout: &'a Layout, file: &ScanFile) -> Result<Self> {
        let (footer, range) = (&layout.footer, layout.footer.stripe_statistics.clone());
        let mut metadata = Metadata::default();
        if footer.stripes.len() > 1 && !range.is_empty() && check_metadata_length(&range).is_ok() {
            let bytes = file.read_metadata(vec![range.clone()]).await?.slice(range)?;
            metadata = decode_message(bytes, footer.compression).unwrap_or_default();
        }
        let stripes: Vec<_> = match footer.stripes.len() {
            // A lone stripe's statistics are the file's, which are already at hand.
            1 => vec![&footer.file_statistics],
            _ => metadata.stripe_stats.iter().map(|stripe| &stripe.col_stats).collect(),
        };
        let column = |&id: &usize| {
            let blocks: Vec<_> = stripes.iter().map(|stripe| stripe.get(id).cloned()).collect::<Option<_>>()?;
            (blocks.len() == footer.stripes.len()).then_some((id, blocks))
        };
        let columns = layout.value_ids.iter().flatten().filter_map(column).collect();
        Ok(Self { layout, rows: footer.stripes.iter().map(|stripe| stripe.rows).collect(), columns })
    }

    pub fn of_groups(layout: &'a Layout, index: &mut RowIndex) -> Self {
        let rows = (0..index.groups()).map(|group| index.rows_of(&(group..group + 1)));
        let rows = rows.map(|rows| rows.end - rows.start).collect();
        Self { layout, rows, columns: std::mem::take(&mut index.statistics) }
    }

    pub fn keeps(&self, filter: &StatisticsFilter) -> Vec<bool> {
        filter.keeps(self.rows().collect(), &|column, statistic| self.of(column, statistic))
    }

    pub fn summarize(&self) -> Vec<BlockSummary> {
        let is_compressed = self.layout.footer.compression.is_some();
        let mut blocks: Vec<_> =
            self.rows().map(|rows| BlockSummary { rows, is_compressed, columns: Vec::new() }).collect();
        for column in 0..self.layout.sources.len() {
            let arrays = [Statistic::Min, Statistic::Max, Statistic::NullCount].map(|kind| self.of(column, kind));
            for (index, block) in blocks.iter_mut().enumerate() {
                let [min, max, nulls] = arrays.each_ref().map(|values| {
                    ScalarValue::try_from_array(values.as_ref()?, index).ok().filter(|value| !value.is_null())
                });
                let nulls = nulls.and_then(|nulls| u64::try_from(nulls).ok());
                block.columns.push(ColumnSummary { min, max, nulls, distinct: None });
            }
        }
        blocks
    }

    fn rows(&self) -> impl Iterator<Item = u64> {
        self.rows.iter().copied()
    }

    fn of(&self, column: usize, statistic: Statistic) -> Option<ArrayRef> {
        let Some(id) = self.layout.value_ids[column] else {
            return (statistic == Statistic::NullCount).then(|| Arc::new(self.rows().collect::<UInt64Array>()) as _);
        };
        let stripes = self.columns.get(&id)?;
        if statistic == Statistic::NullCount {
            let nulls =
                stripes.iter().zip(self.rows()).map(|(stripe, rows)| rows.checked_sub(stripe.number_of_values?));
            return Some(Arc::new(nulls.collect::<UInt64Array>()));
        }
        let ty = self.layout.request.columns[column].value_type();
        let bounds =
            self.bounds(stripes, self.layout.footer.types[id].kind(), ty, usize::from(statistic == Statistic::Max))?;
        convert_bounds(&bounds, ty, statistic)
    }

    /// `end` is 0 for the minimums and 1 for the maximums.
    fn bounds(&self, stripes: &[ColumnStatistics], kind: Kind, ty: &Type, end: usize) -> Option<ArrayRef> {
        let writer = self.layout.footer.writer_version;
        let stripes = stripes.iter();
        let double = |stripe: &ColumnStatistics| {
            // A NaN among the values, which shows in the sum, can spoil the bounds.
            let found = stripe.double_statistics.as_ref().filter(|found| !found.sum().is_nan())?;
            [found.minimum, found.maximum][end]
        };
        Some(match (kind, ty) {
            (Kind::Byte | Kind::Short | Kind::Int | Kind::Long, _) => {
                Arc::new(Int64Array::from_iter(stripes.map(|stripe| {
                    stripe.int_statistics.as_ref().and_then(|found| [found.minimum, found.maximum][end])
                })))
            }
            (Kind::Float, _) => Arc::new(Float32Array::from_iter(stripes.map(|stripe| Some(double(stripe)? as f32)))),
            (Kind::Double, Type::Double) => Arc::new(Float64Array::from_iter(stripes.map(double))),
            (Kind::Date, _) => {
                Arc::new(Date32Array::from_iter(stripes.map(|stripe| {
                    stripe.date_statistics.as_ref().and_then(|found| [found.minimum, found.maximum][end])
                })))
            }
            (Kind::Timestamp | Kind::TimestampInstant, Type::Timestamp(_)) => {
                Arc::new(TimestampMillisecondArray::from_iter(stripes.map(|stripe| {
                    let found = stripe.timestamp_statistics.as_ref()?;
                    let slack = [-TIMESTAMP_SLACK_MILLISECONDS, TIMESTAMP_SLACK_MILLISECONDS][end];
                    [found.minimum_utc, found.maximum_utc][end]?.checked_add(slack)
                })))
            }
            _ if writer < FIRST_WRITER_WITH_TRUE_BOUNDS => return None,
            (Kind::String | Kind::Varchar, _) => Arc::new(StringArray::from_iter(stripes.map(|stripe| {
                let found = stripe.string_statistics.as_ref()?;
                [&found.minimum, &found.maximum][end].as_deref()
            }))),
            (Kind::Decimal, &Type::Decimal { precision, scale }) if writer != WRITER_WITH_WRONG_DECIMALS => {
                let values = Decimal128Array::from_iter(stripes.map(|stripe| {
                    let found = stripe.decimal_statistics.as_ref()?;
                    within_precision(
                        parse_decimal([&found.minimum, &found.maximum][end].as_deref()?, scale)?,
                        precision,
                    )
                }));
                Arc::new(values.with_data_type(ty.arrow()))
            }
            _ => return None,
        })
    }
}
