//! A column, or a field of one, that a scan asks a reader for.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use owlake_base::{Result, RowField, Type};
use owlake_catalog::Table;

use crate::LakeTable;
use crate::subfields::{Selection, Subfields, field_of};

/// Only Parquet and ORC are asked for fields. Other readers get whole columns, each once.
#[derive(Debug, Clone)]
pub(crate) struct ReadColumn {
    /// Among the table's data columns.
    pub position: usize,
    pub name: String,
    /// What to read the column as. For a field, that is a row with just that field, at each level of the path.
    pub ty: Type,
    /// Of `ty`.
    pub used: Subfields,
    /// The field's position in the declared row, at each level.
    pub path: Vec<usize>,
}

impl ReadColumn {
    pub fn new(table: &LakeTable, column: usize) -> Self {
        let Selection { column: position, path, used } = table.selection(column);
        let declared = &table.columns()[position];
        let used = path.iter().fold(used, |used, _| used.within(0));
        Self { position, name: declared.name.clone(), ty: narrowed(&declared.ty, &path), used, path }
    }

    pub fn whole(table: &Table, position: usize) -> Result<Self> {
        let declared = &table.storage.columns[position];
        let (name, ty) = (declared.name.clone(), table.type_of(declared)?);
        Ok(Self { position, name, ty, used: Subfields::All, path: Vec::new() })
    }

    /// The name and type of each field on the path.
    pub fn steps(&self) -> impl Iterator<Item = (&str, &Type)> {
        std::iter::successors(field_of(&self.ty, 0), |(_, ty)| field_of(ty, 0)).take(self.path.len())
    }

    /// The type of the values that the scan gets.
    pub fn value_type(&self) -> &Type {
        self.steps().last().map_or(&self.ty, |(_, ty)| ty)
    }

    /// Those values, from an array of `ty`.
    pub fn values(&self, read: ArrayRef) -> Result<ArrayRef> {
        self.path.iter().try_fold(read, |rows, _| field_values(&rows, 0))
    }
}

fn narrowed(ty: &Type, path: &[usize]) -> Type {
    match path.first().and_then(|position| field_of(ty, *position)) {
        Some((name, ty)) => Type::Row(vec![RowField { name: Some(name.to_owned()), ty: narrowed(ty, &path[1..]) }]),
        None => ty.clone(),
    }
}

/// Arrow leaves the fields of a NULL row undefined.
pub(super) fn field_values(rows: &ArrayRef, position: usize) -> Result<ArrayRef> {
    let field = rows.as_struct().column(position);
    Ok(if rows.null_count() == 0 { field.clone() } else { nullif(field, &is_null(rows)?)? })
}
