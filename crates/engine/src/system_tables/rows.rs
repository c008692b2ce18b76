use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray,
    TimestampMicrosecondArray,
};
use chrono::{DateTime, Utc};
use owlake_base::{Column, Result, Type};

/// A small table held in memory.
#[derive(Default)]
pub(crate) struct Rows {
    pub columns: Vec<Column>,
    arrays: Vec<ArrayRef>,
}

/// Builds [`Rows`] a column at a time, with a row for each item.
pub(crate) struct RowsBuilder<'a, T> {
    items: &'a [T],
    rows: Rows,
}

impl Rows {
    pub fn of<T>(items: &[T]) -> RowsBuilder<'_, T> {
        RowsBuilder { items, rows: Self::default() }
    }

    pub fn push(&mut self, name: &str, ty: Type, array: ArrayRef) {
        self.columns.push(Column { name: name.to_owned(), ty });
        self.arrays.push(array);
    }

    pub fn batch(&self) -> Result<RecordBatch> {
        let columns = self.columns.iter().zip(&self.arrays).map(|(column, array)| (&column.name, array.clone(), true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }
}

impl<'a, T> RowsBuilder<'a, T> {
    pub fn text<S: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> S) -> Self {
        self.optional_text(name, |item| Some(value(item)))
    }

    pub fn optional_text<S: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> Option<S>) -> Self {
        let array = StringViewArray::from_iter(self.items.iter().map(value));
        self.with(name, Type::VARCHAR, Arc::new(array))
    }

    pub fn boolean(self, name: &str, value: impl Fn(&T) -> bool) -> Self {
        let array = BooleanArray::from_iter(self.items.iter().map(|item| Some(value(item))));
        self.with(name, Type::Boolean, Arc::new(array))
    }

    pub fn bigint(self, name: &str, value: impl Fn(&T) -> u64) -> Self {
        self.optional_bigint(name, |item| Some(value(item)))
    }

    pub fn optional_bigint(self, name: &str, value: impl Fn(&T) -> Option<u64>) -> Self {
        let array = Int64Array::from_iter(self.items.iter().map(|item| value(item).map(u64::cast_signed)));
        self.with(name, Type::BigInt, Arc::new(array))
    }

    pub fn integer<N: TryInto<i32>>(self, name: &str, value: impl Fn(&T) -> N) -> Self {
        self.optional_integer(name, |item| Some(value(item)))
    }

    pub fn optional_integer<N: TryInto<i32>>(self, name: &str, value: impl Fn(&T) -> Option<N>) -> Self {
        let array =
            Int32Array::from_iter(self.items.iter().map(|item| Some(value(item)?.try_into().unwrap_or(i32::MAX))));
        self.with(name, Type::Integer, Arc::new(array))
    }

    /// A timestamp with microseconds.
    pub fn instant(self, name: &str, value: impl Fn(&T) -> DateTime<Utc>) -> Self {
        let array =
            TimestampMicrosecondArray::from_iter_values(self.items.iter().map(|item| value(item).timestamp_micros()));
        self.with(name, Type::Timestamp(6), Arc::new(array))
    }

    pub fn double(self, name: &str, value: impl Fn(&T) -> f64) -> Self {
        let array = Float64Array::from_iter_values(self.items.iter().map(value));
        self.with(name, Type::Double, Arc::new(array))
    }

    pub fn timestamp(self, name: &str, value: impl Fn(&T) -> DateTime<Utc>) -> Self {
        self.optional_timestamp(name, |item| Some(value(item)))
    }

    pub fn optional_timestamp(self, name: &str, value: impl Fn(&T) -> Option<DateTime<Utc>>) -> Self {
        let microseconds = self.items.iter().map(|item| Some(value(item)?.timestamp_millis() * 1000));
        let array = TimestampMicrosecondArray::from_iter(microseconds);
        self.with(name, Type::Timestamp(3), Arc::new(array))
    }

    pub fn finish(self) -> Rows {
        self.rows
    }

    fn with(mut self, name: &str, ty: Type, array: ArrayRef) -> Self {
        self.rows.push(name, ty, array);
        self
    }
}
