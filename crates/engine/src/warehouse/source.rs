//! A local table as a query reads it.

use std::sync::Arc;

use owlake_analyzer::{Source, SourceColumn};
use owlake_base::{Column, Result, Type, error};
use owlake_catalog::{LocalColumn, LocalFile, LocalTable, QualifiedName, StoredAs, Table};
use owlake_formats::{LakeTable, TableColumn};
use owlake_functions::redshift::stored_type;
use owlake_storage::Location;
use owlake_syntax::redshift::ROW_ID;

use crate::statement::Statement;

/// As the files have them: the table's, and then each row's number.
pub(super) fn stored_columns(table: &LocalTable) -> Vec<Column> {
    let stored = |column: &LocalColumn| Column { name: column.stored_name.clone(), ty: stored_type(&column.ty) };
    table.columns.iter().map(stored).chain([Column { name: ROW_ID.to_owned(), ty: Type::BigInt }]).collect()
}

impl Statement {
    /// The rows of `files`, which are some or all of the table's.
    pub(crate) async fn local_source(
        &self,
        name: &QualifiedName,
        table: &LocalTable,
        files: &[LocalFile],
    ) -> Result<Source> {
        // No statement may name the folder, so the paths that a server allows don't include it.
        let scans = self.scans.unconfined();
        let folder = Location::parse(&self.session.engine.warehouse.path.to_string_lossy())?;
        let mut stored = Vec::new();
        for location in files.iter().map(|file| folder.join(&file.name)) {
            let missing = || error!(HiveFileNotFound, "{location}, a file of table '{name}', is missing");
            stored.push(scans.store().head(&location).await?.ok_or_else(missing)?);
        }
        let mut definition = Table { database: name.database.clone(), name: name.name.clone(), ..Table::default() };
        definition.storage = StoredAs::Parquet.descriptor();
        definition.storage.location = folder.join(&name.to_string()).to_string();
        definition.parameters.insert("numRows".to_owned(), files.iter().map(|file| file.rows).sum::<u64>().to_string());
        let column = |Column { name, ty }| TableColumn { hidden: name == ROW_ID, name, ty };
        let provider =
            LakeTable::of_files(definition, stored_columns(table).into_iter().map(column).collect(), stored, scans)?;

        let column = |(index, TableColumn { name, ty, .. }): (usize, &TableColumn)| match table.columns.get(index) {
            None => SourceColumn::new(Column { name: name.clone(), ty: ty.clone() }, true),
            Some(own) => SourceColumn {
                stored_type: (own.ty != *ty).then(|| ty.clone()),
                is_trimmed: files.iter().all(|file| !file.padded_columns.contains(name)),
                ..SourceColumn::new(Column { name: own.name.clone(), ty: own.ty.clone() }, false)
            },
        };
        let columns = provider.columns().iter().enumerate().map(column).collect();
        Ok(Source::Table { columns, provider: Arc::new(provider) })
    }
}
