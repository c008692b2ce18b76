//! ALTER and COMMENT ON for local tables and views.

use itertools::Itertools;
use owlake_analyzer::resolve_redshift_type;
use owlake_base::{Result, Type, bail, error};
use owlake_catalog::{Definition, LocalTable, Object, QualifiedName};
use owlake_functions::redshift::type_name;
use owlake_syntax::ddl::{Name, TableName};
use owlake_syntax::redshift::{Alteration, LocalColumnDefinition};

use super::names::{ClaimedTable, Relation, check_name};
use super::tables::{check_columns, column_index, set_keys};
use crate::statement::Statement;
use crate::warehouse::Intent;

impl Statement {
    pub(super) async fn alter(&self, written: &TableName, change: Alteration) -> Result<()> {
        let name = match self.relation(written).await? {
            (name, Relation::External(table)) => {
                return self.as_role_of(&name.database).await?.alter_external(&table, written, change).await;
            }
            (name, _) => name,
        };
        if let Alteration::Rename(new_name) = &change {
            return self.rename(&name, new_name).await;
        }
        let mut claimed = self.claim_stored(&name, Intent::Change).await.map_err(|error| error.at(written.position))?;
        let cascade = matches!(change, Alteration::DropColumn { cascade: true, .. });
        let table = &mut claimed.table;
        match (change, &mut table.source) {
            (Alteration::SetSchedule(seconds), Some(source)) => source.interval_seconds = seconds,
            (Alteration::DropSortKey, _) => table.sort_key.clear(),
            (Alteration::SetKeys(layout), _) => {
                set_keys(table, &layout)?;
                let files = table.files.extract_if(.., |_| !layout.sort_key.is_empty()).collect_vec();
                self.rewrite(&mut claimed, &files, "", None).await?;
            }
            (_, Some(_)) => bail!(UnsupportedTableType, "A materialized view has the columns of its query"),
            (Alteration::AddColumn(definition), _) => self.add_column(&mut claimed, &definition).await?,
            (Alteration::DropColumn { name, .. }, _) => drop_column(table, &name)?,
            (Alteration::RenameColumn { old_name, new_name }, _) => rename_column(table, &old_name, new_name)?,
            (Alteration::SetColumnType { name, ty }, _) => {
                let index = column_index(table, &name)?;
                match (&mut table.columns[index].ty, resolve_redshift_type(&ty, true)?) {
                    (Type::Varchar(old), Type::Varchar(new)) if new >= *old => *old = new,
                    _ => {
                        return Err(error!(NotSupported, "A column's type can only change to a longer VARCHAR")
                            .at(name.position));
                    }
                }
            }
            (Alteration::SetSchedule(_), _) => bail!(UnsupportedTableType, "'{name}' is not a materialized view"),
            _ => bail!(UnsupportedTableType, "That change is for an external table, and '{name}' is local"),
        }
        check_columns(&claimed.table)?;
        self.put_table(claimed);
        self.require_working_dependents(&name, cascade).await
    }

    /// Bound views follow it.
    async fn rename(&self, old: &QualifiedName, new_name: &Name) -> Result<()> {
        check_name(&new_name.text).map_err(|error| error.at(new_name.position))?;
        let new = QualifiedName::new(&old.database, &new_name.text);
        self.work.lock(&[old.clone(), new.clone()]).await?;
        let object = self.claim(old).await?;
        self.claim_new(&new, &TableName { database: None, name: String::new(), position: new_name.position }, false)
            .await?;
        for (dependent, _) in self.dependents(old).await? {
            let mut view = Object::clone(&*self.claim(&dependent).await?);
            let bindings = view.view_mut().into_iter().flat_map(|view| view.bindings.values_mut());
            bindings.filter(|name| *name == old).for_each(|name| name.clone_from(&new));
            self.work.put(dependent, Some(view));
        }
        self.work.put(old.clone(), None);
        self.work.put(new, Some(Object::clone(&object)));
        Ok(())
    }

    /// Files that lack a column give NULL for it, so only a default makes them be written again.
    async fn add_column(&self, claimed: &mut ClaimedTable, definition: &LocalColumnDefinition) -> Result<()> {
        let (mut column, table) = (self.local_column(definition).await?, &mut claimed.table);
        if column.identity.is_some() || (column.is_not_null && column.default.is_none()) {
            let error = error!(NotSupported, "A new column cannot be an identity, or NOT NULL without a default");
            return Err(error.at(definition.name.position));
        }
        while table
            .columns
            .iter()
            .map(|other| &other.stored_name)
            .chain(&table.spent_names)
            .contains(&column.stored_name)
        {
            column.stored_name.push('\'');
        }
        let added =
            column.default.as_ref().map(|default| format!(", CAST(({default}\n) AS {})", type_name(&column.ty)));
        table.columns.push(column);
        check_columns(table)?;
        let Some(added) = added else { return Ok(()) };
        let files = std::mem::take(&mut table.files);
        self.rewrite(claimed, &files, &added, None).await
    }

    pub(super) async fn comment(&self, written: &TableName, column: Option<&Name>, text: Option<String>) -> Result<()> {
        let (name, Relation::Local(_)) = self.relation(written).await? else {
            return Err(error!(NotSupported, "COMMENT ON takes a local table or view").at(written.position));
        };
        let mut object = Object::clone(&*self.claim(&name).await?);
        match (column, &mut object.definition) {
            (None, _) => object.comment = text,
            (Some(column), Definition::Table(table)) => {
                let index = column_index(table, column)?;
                table.columns[index].comment = text;
            }
            (Some(column), _) => {
                return Err(error!(NotSupported, "A view's columns take no comments").at(column.position));
            }
        }
        self.work.put(name, Some(object));
        Ok(())
    }
}

fn drop_column(table: &mut LocalTable, name: &Name) -> Result<()> {
    let index = column_index(table, name)?;
    if table.sort_key.contains(&name.text) {
        return Err(
            error!(NotSupported, "'{}' is part of the sort key, so it cannot be dropped", name.text).at(name.position)
        );
    }
    table.distribution_key.take_if(|key| *key == name.text);
    if table.primary_key.contains(&name.text) {
        table.primary_key.clear();
    }
    table.spent_names.push(table.columns.remove(index).stored_name);
    Ok(())
}

fn rename_column(table: &mut LocalTable, old: &Name, new: Name) -> Result<()> {
    let index = column_index(table, old)?;
    let keys = table.sort_key.iter_mut().chain(&mut table.primary_key).chain(&mut table.distribution_key);
    keys.filter(|key| **key == old.text).for_each(|key| key.clone_from(&new.text));
    table.columns[index].name = new.text;
    Ok(())
}
