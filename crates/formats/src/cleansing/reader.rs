//! Cleanses what a typed format gives, by reading columns in wider types than the table declares. Text formats
//! cleanse as they parse, and are only made to read the columns that may drop a row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, RecordBatch, StringViewBuilder};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType, Field, Schema};
use async_trait::async_trait;
use datafusion_physical_expr::PhysicalExprRef;
use datafusion_physical_expr::utils::collect_columns;
use futures::{FutureExt, StreamExt, TryFutureExt};
use itertools::Itertools;
use owlake_base::{Result, Type};

use super::{Action, Cleanser, Fault, Policy, largest_value};
use crate::containers::Container;
use crate::losses::{LinePlace, Losses, Tolerance};
use crate::reader::{BlockSummary, FileReader, Format, ReadColumn, ReadRequest, ScanFile, Split};
use crate::row_filter::{RowFilter, batch_of};

pub(crate) struct CleansedReader {
    plain: Arc<dyn FileReader>,
    widened: Arc<dyn FileReader>,
    plan: Arc<Plan>,
}

struct Plan {
    policy: Arc<Policy>,
    request: Arc<ReadRequest>,
    /// The request's columns, and then those that are read only to find the rows to drop.
    declared: Arc<ReadRequest>,
    /// Positions among those.
    widened_columns: Vec<usize>,
    counts_rows: bool,
}

impl CleansedReader {
    pub fn around(
        format: Format,
        request: &Arc<ReadRequest>,
        reader: impl Fn(&Arc<ReadRequest>) -> Result<Arc<dyn FileReader>>,
    ) -> Result<Arc<dyn FileReader>> {
        let Some(policy) = Policy::of(&request.table)? else { return reader(request) };
        // Whether a row is there must not depend on which of its columns a query names.
        let mut columns = request.columns.clone();
        for position in 0..request.table.storage.columns.len() {
            let column = ReadColumn::whole(&request.table, position)?;
            let may_drop = policy.rules_for(position, &column.ty).iter().any(|rule| rule.action == Action::DropRow);
            columns.extend((may_drop && columns.iter().all(|it| it.position != position)).then_some(column));
        }
        let wider = columns.iter().map(|column| wider_type(format, &policy, column)).collect_vec();
        let widened_columns = wider.iter().positions(Option::is_some).collect_vec();
        if widened_columns.is_empty() && columns.len() == request.columns.len() {
            return reader(request);
        }
        let declared = Arc::new(with_columns(request, columns.clone()));
        columns.iter_mut().zip(wider).for_each(|(column, ty)| column.ty = ty.unwrap_or_else(|| column.ty.clone()));
        let mut wide = with_columns(request, columns);
        let is_safe =
            |test: &&PhysicalExprRef| collect_columns(test).iter().all(|it| !widened_columns.contains(&it.index()));
        // A condition may rely on those before it to keep it from failing.
        wide.filter = RowFilter { conditions: request.filter.conditions.iter().take_while(is_safe).cloned().collect() };
        wide.join_tests = request.join_tests.iter().filter(is_safe).cloned().collect();
        wide.pruning = request.pruning.as_ref().and_then(|pruning| pruning.without(&widened_columns, &wide.schema));
        wide.row_limit = request.row_limit.filter(|_| policy.rules.iter().all(|rule| rule.action != Action::DropRow));
        let widened = reader(&Arc::new(wide))?;
        let (policy, counts_rows) = (Arc::new(policy), !widened.applies_filter());
        let plan = Plan { policy, request: request.clone(), declared, widened_columns, counts_rows };
        Ok(Arc::new(Self { plain: reader(request)?, widened, plan: Arc::new(plan) }))
    }
}

fn with_columns(request: &ReadRequest, columns: Vec<ReadColumn>) -> ReadRequest {
    let field = |(index, column): (usize, &ReadColumn)| {
        let name = request.schema.fields().get(index).map_or(&column.name, |field| field.name());
        Field::new(name, column.value_type().arrow(), true)
    };
    let schema = Arc::new(Schema::new(columns.iter().enumerate().map(field).collect_vec()));
    ReadRequest { columns, output_schema: schema.clone(), schema, ..request.clone() }
}

/// A number is widened only on request, since that costs its statistics. Otherwise an overflow is an error.
fn wider_type(format: Format, policy: &Policy, column: &ReadColumn) -> Option<Type> {
    let keeps_bytes = match format {
        Format::Lines(_) | Format::Container(Container::SequenceFile | Container::RcFile) => return None,
        Format::Parquet | Format::Container(Container::Orc) => true,
        Format::Container(Container::Avro | Container::Ion) => false,
    };
    let rule = policy.rules_for(column.position, &column.ty).pop()?;
    match column.ty {
        Type::Char(_) | Type::Varchar(_) => Some(if keeps_bytes { Type::Varbinary } else { Type::VARCHAR }),
        _ if rule.fault == Fault::Overflow && !rule.is_specified => None,
        Type::Decimal { scale, .. } => Some(Type::Decimal { precision: Type::MAX_DECIMAL_PRECISION, scale }),
        Type::Varbinary => Some(Type::Varbinary),
        _ => Some(Type::BigInt),
    }
}

#[async_trait]
impl FileReader for CleansedReader {
    async fn open(&self, file: Arc<ScanFile>) -> Result<Vec<Split>> {
        let cleanse = |Split { bytes, load }: Split| {
            let (plan, file) = (self.plan.clone(), file.clone());
            let cleanse_batch = move |batch: Result<RecordBatch>| plan.cleanse(&batch?, &file);
            Split { bytes, load: load.map_ok(|batches| batches.map(cleanse_batch).boxed()).boxed() }
        };
        Ok(self.widened.open(file.clone()).await?.into_iter().map(cleanse).collect())
    }

    fn applies_filter(&self) -> bool {
        true
    }

    async fn summarize(&self, file: &ScanFile) -> Result<Option<Vec<BlockSummary>>> {
        self.plain.summarize(file).await
    }
}

impl Plan {
    fn cleanse(&self, wide: &RecordBatch, file: &ScanFile) -> Result<RecordBatch> {
        file.source.counters.rows_scanned.add(if self.counts_rows { wide.num_rows() as u64 } else { 0 });
        let mut losses = Losses::new(self.declared.clone(), Tolerance::AsAthena);
        let (mut cleanser, mut columns) = (Cleanser::new(self.policy.clone()), wide.columns().to_vec());
        for &index in &self.widened_columns {
            losses.column = index;
            columns[index] = match &self.declared.columns[index].ty {
                Type::Varbinary => bytes(columns[index].as_binary_view(), &mut cleanser, &mut losses)?,
                ty @ (Type::Char(_) | Type::Varchar(_)) => texts(&columns[index], ty, &mut cleanser, &mut losses)?,
                ty => numbers(&columns[index], ty, &mut cleanser, &mut losses)?,
            };
        }
        losses.report(&LinePlace::whole(file));
        let batch = cleanser.without_dropped_rows(batch_of(&self.declared.schema, columns, wide.num_rows())?)?;
        self.request.filter.apply(&batch, &self.request.output_schema)
    }
}

fn texts(read: &ArrayRef, ty: &Type, cleanser: &mut Cleanser, losses: &mut Losses) -> Result<ArrayRef> {
    let read = cast(read, &DataType::BinaryView)?;
    let read = read.as_binary_view();
    let is_fit = match *ty {
        Type::Char(width) => read.iter().flatten().all(|text| text.len() <= width as usize && !text.ends_with(b" ")),
        Type::Varchar(Some(width)) => read.lengths().all(|length| length <= width),
        _ => true,
    };
    if is_fit && let Ok(texts) = read.clone().to_string_view() {
        return Ok(Arc::new(texts));
    }
    let mut texts = StringViewBuilder::with_capacity(read.len());
    for (row, text) in read.iter().enumerate() {
        cleanser.row = row;
        texts.append_option(text.map_or(Ok(None), |text| cleanser.text(text, ty, losses))?);
    }
    Ok(Arc::new(texts.finish()))
}

fn bytes(read: &BinaryViewArray, cleanser: &mut Cleanser, losses: &mut Losses) -> Result<ArrayRef> {
    let cleansed = read.iter().enumerate().map(|(row, bytes)| {
        cleanser.row = row;
        bytes.map_or(Ok(None), |bytes| cleanser.bytes(bytes, losses))
    });
    Ok(Arc::new(cleansed.collect::<Result<BinaryViewArray>>()?))
}

fn numbers(read: &ArrayRef, ty: &Type, cleanser: &mut Cleanser, losses: &mut Losses) -> Result<ArrayRef> {
    let (largest, scale) = largest_value(ty).unwrap_or_default();
    let wide = DataType::Decimal128(Type::MAX_DECIMAL_PRECISION, scale.cast_signed());
    let (read, range) = (cast(read, &wide)?, -largest - i128::from(ty.is_integer())..=largest);
    let cleansed = read.as_primitive::<Decimal128Type>().iter().enumerate().map(|(row, digits)| match digits {
        Some(digits) if !range.contains(&digits) => {
            cleanser.row = row;
            cleanser.overflow(decimal_text(digits, scale).as_bytes(), digits < 0, ty, losses)
        }
        _ => Ok(digits),
    });
    Ok(cast(&cleansed.collect::<Result<arrow::array::Decimal128Array>>()?.with_data_type(wide), &ty.arrow())?)
}

pub(super) fn decimal_text(digits: i128, scale: u8) -> String {
    Decimal128Type::format_decimal(digits, Type::MAX_DECIMAL_PRECISION, scale.cast_signed())
}
