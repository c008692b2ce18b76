//! Changes to a table's own definition.

use owlake_base::{Error, Result, did_you_mean, error};
use owlake_catalog::{HiveColumn, Table};
use owlake_syntax::ddl::{ColumnPlace, DefinitionChange, FileFormat, Name, TableKind, TableName};

use super::create_table::{check_columns, file_format, hive_column, hive_columns};
use super::{Runner, stored_location};

impl Runner<'_> {
    /// Starts again if another process changed the table meanwhile, so that neither change is lost.
    pub(super) async fn change_definition(
        &self,
        name: &TableName,
        kind: TableKind,
        change: &DefinitionChange,
    ) -> Result<()> {
        loop {
            let old = self.table_of_kind(name, kind).await?;
            let mut new = old.revised(self.context.now);
            self.apply(&mut new, change).await?;
            check_columns(&new)?;
            if self.catalog.replace_table(&old, new).await? {
                return Ok(());
            }
        }
    }

    async fn apply(&self, table: &mut Table, change: &DefinitionChange) -> Result<()> {
        match change {
            DefinitionChange::Rename(name) => {
                let database = name.database.clone().or_else(|| Some(table.database.clone()));
                let target = self.new_table(&TableName { database, ..name.clone() }).await?;
                (table.database, table.name) = (target.database, target.name);
            }
            DefinitionChange::SetLocation(location) => table.storage.location = stored_location(location)?,
            DefinitionChange::SetFileFormat { format, serde } => {
                let (format, storage) = (file_format(Some(FileFormat::Named(format.clone())))?, &mut table.storage);
                (storage.input_format, storage.output_format) = (format.input_format, format.output_format);
                storage.serde = serde.clone().unwrap_or(format.serde);
            }
            DefinitionChange::SetProperties(properties) => table.parameters.extend(properties.iter().cloned()),
            DefinitionChange::UnsetProperties { if_exists, keys } => {
                for key in keys {
                    if table.parameters.shift_remove(key).is_none() && !if_exists {
                        return Err(property_not_found(table, key));
                    }
                }
            }
            DefinitionChange::AddColumns(columns) => table.storage.columns.extend(hive_columns(columns)?),
            DefinitionChange::ReplaceColumns(columns) => table.storage.columns = hive_columns(columns)?,
            DefinitionChange::ChangeColumn { old_name, column, place } => {
                let old_index = data_column_index(table, old_name)?;
                let old = table.storage.columns.remove(old_index);
                let index = match place {
                    None => old_index,
                    Some(ColumnPlace::First) => 0,
                    Some(ColumnPlace::After(name)) => data_column_index(table, name)? + 1,
                };
                let new = hive_column(column)?;
                table.storage.columns.insert(index, HiveColumn { comment: new.comment.or(old.comment), ..new });
            }
            DefinitionChange::RenameColumn { old_name, new_name } => {
                let index = data_column_index(table, old_name)?;
                table.storage.columns[index].name.clone_from(&new_name.text);
            }
            DefinitionChange::DropColumn(name) => {
                let index = data_column_index(table, name)?;
                table.storage.columns.remove(index);
            }
        }
        Ok(())
    }
}

pub(super) fn property_not_found(table: &Table, key: &str) -> Error {
    error!(NotFound, "Table '{}' has no property '{key}'", table.qualified_name())
        .with_hint(did_you_mean(key, table.parameters.keys()))
}

/// Counts the data columns first, then the partition keys.
pub(super) fn column_index(table: &Table, name: &Name) -> Result<usize> {
    table.columns().position(|column| column.name == name.text).ok_or_else(|| {
        error!(ColumnNotFound, "Column '{}' does not exist in '{}'", name.text, table.qualified_name())
            .at(name.position)
            .with_hint(did_you_mean(&name.text, table.columns().map(|column| &column.name)))
    })
}

fn data_column_index(table: &Table, name: &Name) -> Result<usize> {
    let index = column_index(table, name)?;
    if index >= table.storage.columns.len() {
        return Err(
            error!(NotSupported, "'{}' is a partition key, which can't be altered", name.text).at(name.position)
        );
    }
    Ok(index)
}
