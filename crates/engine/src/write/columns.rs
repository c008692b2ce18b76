//! Fits a query's columns to those of the table that they are written to.

use datafusion::common::ScalarValue;
use itertools::Itertools;
use owlake_base::{Column, Result, Type, bail, did_you_mean, error};
use owlake_catalog::{HiveColumn, Table};
use owlake_formats::bucket_of;
use owlake_functions::{Argument, Comparison, Context, Typed, call, can_coerce, cast, common_type, compare, fail_if};
use owlake_syntax::ddl::Name;

/// Hive's timestamps have this many digits of a second.
const TIMESTAMP_DIGITS: u8 = 3;
const VARCHAR_LENGTHS: std::ops::RangeInclusive<u32> = 1..=65_535;

/// The columns of a table or view that is made from a query. `listed` are the names that the statement gives them.
pub(crate) fn named(columns: Vec<Column>, listed: &[Name], sql: &str) -> Result<Vec<Column>> {
    if !listed.is_empty() && listed.len() != columns.len() {
        bail!(MismatchedColumnAliases, "{} columns are named, but the query has {}", listed.len(), columns.len());
    }
    let column = |(index, Column { name, ty }): (usize, Column)| {
        // The analyzer calls a nameless column `_col0`, which a query is also free to call one.
        if listed.is_empty() && name == format!("_col{index}") && !sql.to_lowercase().contains(&name) {
            bail!(MissingColumnName, "Column name not specified at position {}", index + 1);
        }
        let name = listed.get(index).map_or_else(|| name.to_lowercase(), |name| name.text.clone());
        if ty == Type::Unknown {
            let hint = "Give the NULL a type with CAST.".to_owned();
            return Err(error!(ColumnTypeUnknown, "Column type is unknown: {name}").with_hint(hint));
        }
        Ok(Column { name, ty })
    };
    columns.into_iter().enumerate().map(column).try_collect()
}

/// The column as a Hive table declares it, if one can.
pub(crate) fn stored(Column { name, ty }: &Column) -> Result<HiveColumn> {
    let ty = stored_type(ty).ok_or_else(|| {
        error!(NotSupported, "Unsupported Hive type: {ty}, in column '{name}'").with_hint(
            "CAST it. Tables hold timestamps to the millisecond and without a zone, and rows whose fields have names."
                .to_owned(),
        )
    })?;
    Ok(HiveColumn::from(&Column { name: name.clone(), ty }))
}

fn stored_type(ty: &Type) -> Option<Type> {
    Some(match ty {
        Type::Varchar(Some(length)) if !VARCHAR_LENGTHS.contains(length) => Type::VARCHAR,
        Type::Timestamp(..=TIMESTAMP_DIGITS) => Type::Timestamp(TIMESTAMP_DIGITS),
        Type::Array(element) => Type::array(stored_type(element)?),
        Type::Map(key, value) => Type::map(stored_type(key)?, stored_type(value)?),
        Type::Row(fields) => {
            let mut fields = fields.clone();
            for field in &mut fields {
                (field.name, field.ty) = (Some(field.name.as_ref()?.to_lowercase()), stored_type(&field.ty)?);
            }
            fields.iter().map(|field| &field.name).all_unique().then(|| Type::Row(fields.clone()))?
        }
        Type::Boolean | Type::Char(_) | Type::Varchar(_) | Type::Varbinary | Type::Date => ty.clone(),
        _ => ty.is_numeric().then(|| ty.clone())?,
    })
}

/// For each of the table's columns, the query's column that an INSERT fills it from.
pub(crate) fn positions(table: &Table, listed: &[Name]) -> Result<Vec<Option<usize>>> {
    let names = || table.columns().map(|column| &column.name);
    if let Some(name) = listed.iter().find(|name| !names().contains(&name.text)) {
        return Err(error!(ColumnNotFound, "Insert column name does not exist in target table: {}", name.text)
            .at(name.position)
            .with_hint(did_you_mean(&name.text, names())));
    }
    if let Some(name) = listed.iter().duplicates_by(|name| &name.text).next() {
        let error = error!(DuplicateColumnName, "Insert column name is specified more than once: {}", name.text);
        return Err(error.at(name.position));
    }
    let source = |(position, name): (usize, &String)| match listed {
        [] => Some(position),
        _ => listed.iter().position(|listed| listed.text == *name),
    };
    Ok(names().enumerate().map(source).collect())
}

/// The same, if Athena would store the query's types in the table's.
pub(super) fn sources(table: &Table, listed: &[Name], given: &[Column]) -> Result<Vec<Option<usize>>> {
    let sources = positions(table, listed)?;
    let filled = table.columns().zip(&sources).filter_map(|(column, source)| Some(((*source)?, column)));
    let wanted: Vec<Type> = filled.sorted_by_key(|(source, _)| *source).map(|(_, column)| column.ty()).try_collect()?;
    if wanted.len() != given.len() || !given.iter().zip(&wanted).all(|(given, wanted)| can_store(&given.ty, wanted)) {
        let given = given.iter().map(|column| &column.ty).join(", ");
        let wanted = wanted.iter().join(", ");
        bail!(TypeMismatch, "Insert query has mismatched column types: Table: [{wanted}], Query: [{given}]");
    }
    Ok(sources)
}

/// A cast would silently cut the text within a nested value, so there it must be sure to fit.
fn can_store(given: &Type, wanted: &Type) -> bool {
    let is_bounded = |ty: &Type| matches!(ty, Type::Char(_) | Type::Varchar(Some(_)));
    match !is_bounded(wanted) && wanted.contains(&is_bounded) {
        true => can_coerce(given, wanted),
        false => common_type(given, wanted).is_some(),
    }
}

/// The table's columns in their order and types, and then the bucket's number if it has buckets.
pub(crate) fn shape(
    values: Vec<(String, Typed)>,
    table: &Table,
    sources: &[Option<usize>],
    context: &Context,
) -> Result<Vec<(String, Typed)>> {
    let column = |(column, source): (&HiveColumn, &Option<usize>)| {
        let value = match source.and_then(|source| values.get(source)) {
            Some((_, value)) => fitted(value.clone(), column, table.type_of(column)?, context)?,
            None => Typed::null(table.type_of(column)?)?,
        };
        Ok((column.name.clone(), value))
    };
    let mut shaped = table.columns().zip(sources).map(column).collect::<Result<Vec<_>>>()?;
    if let Some(bucketing) = &table.storage.bucketing {
        let value = |name: &String| shaped.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        let bucket = bucket_of(bucketing.columns.iter().filter_map(value).collect(), bucketing.bucket_count)?;
        shaped.push(("$bucket".to_owned(), bucket));
    }
    Ok(shaped)
}

fn fitted(value: Typed, column: &HiveColumn, ty: Type, context: &Context) -> Result<Typed> {
    let (Type::Char(length) | Type::Varchar(Some(length))) = ty else { return cast(value, &ty) };
    if let Type::Char(given) | Type::Varchar(Some(given)) = value.ty
        && given <= length
    {
        return cast(value, &ty);
    }
    let apply = |name: &str, value: Typed| call(context, name, vec![Argument::Value(value)]);
    let used = apply("length", apply("rtrim", cast(value.clone(), &Type::VARCHAR)?)?)?;
    let is_cut =
        compare(Comparison::Greater, used, Typed::constant(ScalarValue::from(i64::from(length)), Type::BigInt))?;
    let failure = error!(InvalidCastArgument, "A value is too long for column '{}' of type {ty}", column.name);
    cast(fail_if(is_cut.expr, &failure, value), &ty)
}
