//! DROP of tables and views, and of what depends on them.

use std::collections::BTreeSet;

use owlake_base::{Result, error};
use owlake_catalog::{Object, QualifiedName};
use owlake_syntax::ddl::{Command, TableKind, TableName};

use super::names::Relation;
use crate::statement::Statement;
use crate::warehouse::Intent;

pub(super) fn tag(kind: TableKind) -> &'static str {
    match kind {
        TableKind::Table => "DROP TABLE",
        TableKind::View => "DROP VIEW",
        TableKind::MaterializedView => "DROP MATERIALIZED VIEW",
    }
}

pub(super) fn kind_of(object: &Object) -> TableKind {
    match (object.table(), object.view()) {
        (Some(_), None) => TableKind::Table,
        (Some(_), Some(_)) => TableKind::MaterializedView,
        (None, _) => TableKind::View,
    }
}

impl Statement {
    pub(super) async fn drop_relations(
        &self,
        kind: TableKind,
        names: &[TableName],
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let (mut local, mut external) = (Vec::new(), Vec::new());
        for written in names {
            match self.relation_if_exists(written, if_exists).await? {
                None => {}
                Some((name, Relation::Local(object))) if kind_of(&object) != kind => {
                    let error = error!(UnsupportedTableType, "'{name}' is a {}, not a {kind}", kind_of(&object));
                    return Err(error.at(written.position));
                }
                Some((_, Relation::External(table))) => {
                    self.require_no_transaction("DROP of an external table")?;
                    external.push(TableName { database: Some(table.database.clone()), ..written.clone() });
                }
                Some((name, _)) => local.push(name),
            }
        }
        self.drop_objects(local, cascade).await?;
        for table in external {
            self.run_in_catalog(Command::Drop { kind, table, if_exists }).await?;
        }
        Ok(())
    }

    pub(super) async fn drop_objects(&self, mut pending: Vec<QualifiedName>, cascade: bool) -> Result<()> {
        self.work.lock(&pending).await?;
        let mut doomed: BTreeSet<_> = pending.iter().cloned().collect();
        while let Some(name) = pending.pop() {
            self.work.claim(&name, Intent::Change).await?;
            for (dependent, _) in self.dependents(&name).await?.into_iter().filter(|(it, _)| doomed.insert(it.clone()))
            {
                if !cascade {
                    return Err(error!(
                        DependentObjectsExist,
                        "Cannot drop '{name}', since view '{dependent}' depends on it"
                    )
                    .with_hint("CASCADE drops the view too.".to_owned()));
                }
                self.note(format!("View '{dependent}' was dropped too."));
                pending.push(dependent);
            }
            self.work.put(name, None);
        }
        Ok(())
    }
}
