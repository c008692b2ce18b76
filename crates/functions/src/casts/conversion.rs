//! Casting a whole array, and what becomes of the values that do not convert.

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::concat;
use owlake_base::{Error, ErrorCode, Result, Type, error};

use super::{keeps_values, nested, render, scalars};
use crate::json;
use crate::kernel::{Column, Input, Output};

pub(crate) fn cast_array(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    Conversion { array, from, to, failure_is_null: false }.run()
}

pub(crate) fn try_cast_array(array: &ArrayRef, from: &Type, to: &Type) -> Result<ArrayRef> {
    // A cast of nested values or JSON fails as a whole, so the rows at fault are found by halving.
    match Conversion::lenient(array, from, to).run() {
        Err(error) if matches!(error.code, ErrorCode::NotSupported | ErrorCode::GenericInternalError) => Err(error),
        Err(_) if array.len() <= 1 => Ok(new_null_array(&to.arrow(), array.len())),
        Err(_) => {
            let half = array.len() / 2;
            let first = try_cast_array(&array.slice(0, half), from, to)?;
            let second = try_cast_array(&array.slice(half, array.len() - half), from, to)?;
            Ok(concat(&[&first, &second])?)
        }
        converted => converted,
    }
}

pub(crate) struct Conversion<'a> {
    pub array: &'a ArrayRef,
    pub from: &'a Type,
    pub to: &'a Type,
    failure_is_null: bool,
}

impl<'a> Conversion<'a> {
    /// One in which a value that does not convert becomes NULL.
    pub fn lenient(array: &'a ArrayRef, from: &'a Type, to: &'a Type) -> Self {
        Self { array, from, to, failure_is_null: true }
    }

    fn run(&self) -> Result<ArrayRef> {
        use Type::*;
        let Self { array, from, to, .. } = *self;
        match (from, to) {
            _ if keeps_values(from, to) => Ok(array.clone()),
            _ if array.null_count() == array.len() => Ok(new_null_array(&to.arrow(), array.len())),
            (Json, _) => json::from_json(array, to),
            (_, Json) => json::to_json(array, from),
            (Array(from), Array(to)) => nested::cast_list(array, from, to),
            (Map(from_key, from_value), Map(to_key, to_value)) => {
                nested::cast_map(array, (from_key, from_value), (to_key, to_value))
            }
            (Row(from), Row(to)) => nested::cast_row(array, from, to),
            _ => scalars::convert(self),
        }
    }

    /// Converts each value that is not NULL. `None` is a failure.
    pub fn each<A: Input<'a>, R: Output>(&self, mut convert: impl FnMut(A) -> Option<R>) -> Result<ArrayRef> {
        let values = self.values::<A>()?;
        self.build::<R>(|row, builder| convert(values.get(row)).map(|value| value.append(builder)))
    }

    /// Writes each value as text, which must fit the varchar's length.
    pub fn write<A: Input<'a>>(&self, write: impl Fn(&mut String, A)) -> Result<ArrayRef> {
        let values = self.values::<A>()?;
        let limit = if let Type::Varchar(Some(length)) = self.to { *length as usize } else { usize::MAX };
        let mut text = String::new();
        self.build::<&str>(|row, builder| {
            text.clear();
            write(&mut text, values.get(row));
            (text.len() <= limit || text.chars().count() <= limit).then(|| text.as_str().append(builder))
        })
    }

    pub fn unsupported(&self) -> Error {
        error!(NotSupported, "A cast from {} to {} is not supported", self.from, self.to)
    }

    fn values<A: Input<'a>>(&self) -> Result<Column<'a, A>> {
        Column::new(self.array, false).ok_or_else(|| error!(GenericInternalError, "Misread an array of {}", self.from))
    }

    fn build<R: Output>(
        &self,
        mut append: impl FnMut(usize, &mut R::Builder) -> Option<Result<()>>,
    ) -> Result<ArrayRef> {
        let mut builder = R::builder(self.array.len());
        let nulls = self.array.nulls();
        for row in 0..self.array.len() {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                R::append_null(&mut builder);
                continue;
            }
            match append(row, &mut builder) {
                Some(appended) => appended?,
                None if self.failure_is_null => R::append_null(&mut builder),
                None => return Err(self.failure(row)?),
            }
        }
        R::finish(builder, self.to)
    }

    #[cold]
    fn failure(&self, row: usize) -> Result<Error> {
        let Self { from, to, .. } = self;
        let rendered = render(&self.array.slice(row, 1), from)?;
        let value = rendered.value(0);
        let overflows = from.is_integer() || (from.is_floating() && **to != Type::BigInt && value != "NaN");
        Ok(if overflows && to.is_integer() {
            error!(NumericValueOutOfRange, "Out of range for {to}: {value}")
        } else {
            error!(InvalidCastArgument, "Cannot cast '{value}' to {to}")
        })
    }
}
