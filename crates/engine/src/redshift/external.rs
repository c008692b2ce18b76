//! External tables. They are the catalog's own tables, so these statements become the ones that Athena has.

use std::sync::Arc;

use itertools::Itertools;
use owlake_base::{Column, Error, Result, Type, bail, error};
use owlake_catalog::{Partition, StoredAs, Table};
use owlake_formats::{MANIFEST_FLAG, width_property};
use owlake_functions::Typed;
use owlake_functions::redshift::assign;
use owlake_storage::Location;
use owlake_syntax::ast::{Expr, Query};
use owlake_syntax::ddl::{
    ColumnDefinition, Command, CreateTable, DefinitionChange, FileFormat, Name, TableChange, TableName,
};
use owlake_syntax::redshift::{Alteration, Insert};

use super::names::{Relation, Schema};
use super::tables::renamed;
use crate::commands::{self, Runner, check_columns};
use crate::statement::Statement;
use crate::write::{self, Registration};

/// Spectrum's RCFILE holds text, where Athena's holds Hive's binary form.
const TEXT_RCFILE_SERDE: &str = "org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe";

impl Statement {
    pub(super) async fn run_in_catalog(&self, command: Command) -> Result<()> {
        self.work.require_writable()?;
        commands::run(command, self).await?.notes.into_iter().for_each(|note| self.note(note));
        Ok(())
    }

    /// For what a rollback could not take back.
    pub(crate) fn require_no_transaction(&self, subject: &str) -> Result<()> {
        if self.work.is_explicit() {
            return Err(error!(ActiveTransaction, "{subject} cannot run inside a transaction")
                .with_hint("Turn the client's autocommit on.".to_owned()));
        }
        self.work.require_writable()
    }

    pub(super) async fn create_external_table(&self, create: CreateTable) -> Result<()> {
        self.run_in_catalog(Command::CreateTable(Box::new(self.as_hive(create).await?))).await
    }

    async fn as_hive(&self, mut create: CreateTable) -> Result<CreateTable> {
        self.require_no_transaction("CREATE EXTERNAL TABLE")?;
        let place = |error: Error| error.at(create.table.position);
        let Some(schema) = &create.table.database else {
            return Err(place(error!(MissingSchemaName, "An external table's name needs its external schema")));
        };
        create.table.database = match self.schema(schema).await? {
            Some(Schema::External(database)) => Some(database),
            Some(_) => return Err(place(error!(NotSupported, "'{schema}' is not an external schema"))),
            None => return Err(place(self.missing_schema(schema).await)),
        };
        create.properties.extend(create.columns.iter_mut().chain(&mut create.partition_keys).filter_map(respell_type));
        if matches!(&create.file_format, Some(FileFormat::Named(name)) if name.text.parse() == Ok(StoredAs::RcFile)) {
            create.serde.get_or_insert_with(|| TEXT_RCFILE_SERDE.to_owned());
        }
        if create.properties.iter().any(|(name, _)| name == "write.kms.key.id") {
            bail!(NotSupported, "The property write.kms.key.id is not supported");
        }
        Ok(create)
    }

    pub(super) async fn create_external_table_as(
        &self,
        create: CreateTable,
        partitioned_by: &[Name],
        query: &Query,
        parameters: &[Expr],
    ) -> Result<()> {
        let create = self.as_hive(create).await?;
        let position = create.table.position;
        let mut table = Runner::new(self).table_of(create).await?;
        if self.session.engine.catalog.table(&table.database, &table.name).await?.is_some() {
            return Err(error!(TableAlreadyExists, "Table '{}' already exists", table.qualified_name()).at(position));
        }
        let columns = renamed(self.analyze(query, parameters).await?.1, &[])?;
        let keys: Vec<usize> = partitioned_by.iter().map(|key| position_of_key(&columns, key)).try_collect()?;
        let sources =
            (0..columns.len()).filter(|index| !keys.contains(index)).chain(keys.iter().copied()).collect_vec();
        table.storage.columns =
            sources.iter().map(|index| write::stored_column(&as_stored(&columns[*index]))).try_collect()?;
        table.partition_keys = table.storage.columns.split_off(sources.len() - keys.len());
        table.storage.location = Location::parse(&table.storage.location)?.folder().to_string();
        check_columns(&table)?;
        self.write_external(
            table,
            &sources.into_iter().map(Some).collect_vec(),
            Registration::NewTable,
            query,
            parameters,
        )
        .await
        .map(drop)
    }

    pub(super) async fn insert_external(&self, table: &Table, insert: Insert, parameters: &[Expr]) -> Result<u64> {
        self.require_no_transaction("INSERT into an external table")?;
        let location = Location::parse(&table.storage.location)?;
        if table.view.is_some()
            || (location != location.folder() && self.scans.store().head(&location).await?.is_some())
        {
            bail!(
                UnsupportedTableType,
                "'{}' is a view or has a manifest, so it takes no rows",
                table.qualified_name()
            );
        }
        let Some(query) = insert.query else { bail!(NotSupported, "An external table has no default values") };
        let sources = write::positions(table, &insert.column_names)?;
        self.write_external(table.clone(), &sources, Registration::Partitions, &query, parameters).await
    }

    async fn write_external(
        &self,
        table: Table,
        sources: &[Option<usize>],
        registration: Registration,
        query: &Query,
        parameters: &[Expr],
    ) -> Result<u64> {
        let table = Arc::new(table);
        let shape = |mut values: Vec<(String, Typed)>| {
            let wanted = sources.iter().flatten().count();
            if values.len() != wanted {
                bail!(TypeMismatch, "INSERT has {} values for {wanted} columns", values.len());
            }
            for (column, source) in
                table.columns().zip(sources).filter_map(|(column, source)| Some((column, (*source)?)))
            {
                let ty = table.type_of(column)?;
                if !ty.is_nested() {
                    values[source].1 = assign(values[source].1.clone(), &ty)?;
                }
            }
            write::shape(values, &table, sources, &self.context)
        };
        self.write_table(table.clone(), registration, Some((query, parameters, &shape))).await
    }

    pub(super) async fn alter_external(&self, table: &Table, written: &TableName, change: Alteration) -> Result<()> {
        self.require_no_transaction("ALTER of an external table")?;
        let name = TableName { database: Some(table.database.clone()), ..written.clone() };
        let mut changes = Vec::new();
        match change {
            Alteration::External(TableChange::Definition(change)) => changes.push(change),
            Alteration::External(change) => {
                return self.run_in_catalog(Command::AlterTable { table: name, change }).await;
            }
            Alteration::Rename(Name { text, .. }) => {
                changes.push(DefinitionChange::Rename(TableName { name: text, ..name.clone() }))
            }
            Alteration::AddColumn(column) => {
                let (hive_type, type_position) = (column.ty.text, column.ty.start);
                let mut column = ColumnDefinition { name: column.name, hive_type, type_position, comment: None };
                let width = respell_type(&mut column).map(|width| DefinitionChange::SetProperties(vec![width]));
                changes.extend([DefinitionChange::AddColumns(vec![column])].into_iter().chain(width));
            }
            Alteration::DropColumn { name, .. } => changes.push(DefinitionChange::DropColumn(name)),
            Alteration::RenameColumn { old_name, new_name } => {
                changes.push(DefinitionChange::RenameColumn { old_name, new_name })
            }
            Alteration::SetFileFormat(format) => {
                let serde = (format.text.parse() == Ok(StoredAs::RcFile)).then(|| TEXT_RCFILE_SERDE.to_owned());
                changes.push(DefinitionChange::SetFileFormat { format, serde });
            }
            _ => bail!(
                UnsupportedTableType,
                "That change is for a local table, and '{}' is external",
                table.qualified_name()
            ),
        }
        for change in changes.into_iter().map(TableChange::Definition) {
            self.run_in_catalog(Command::AlterTable { table: name.clone(), change }).await?;
        }
        Ok(())
    }

    pub(super) async fn repair_external(&self, written: &TableName) -> Result<()> {
        self.require_no_transaction("MSCK REPAIR TABLE")?;
        let (name, Relation::External(table)) = self.relation(written).await? else {
            return Err(error!(UnsupportedTableType, "Only an external table has partitions").at(written.position));
        };
        self.as_role_of(&name.database)
            .await?
            .run_in_catalog(Command::RepairTable(TableName {
                database: Some(table.database.clone()),
                ..written.clone()
            }))
            .await
    }

    /// Notes whether a Spectrum partition's location is a file, so that no query has to ask.
    pub(crate) async fn flag_manifest(&self, table: &Table, partition: &mut Partition) -> Result<()> {
        let location = Location::parse(&partition.location)?;
        let may_be_file = table.dialect == owlake_base::Dialect::Redshift && location != location.folder();
        match may_be_file && self.scans.store().head(&location).await?.is_some() {
            true => partition.parameters.insert(MANIFEST_FLAG.to_owned(), "true".to_owned()),
            false => partition.parameters.shift_remove(MANIFEST_FLAG),
        };
        Ok(())
    }
}

/// Gives a column Hive's name for its type, and the property that keeps its width if Hive's type has none.
fn respell_type(column: &mut ColumnDefinition) -> Option<(String, String)> {
    let written = column.hive_type.to_lowercase();
    let (name, size) = written.split_at(written.find('(').unwrap_or(written.len()));
    column.hive_type = match name.trim() {
        "varbyte" | "varbinary" | "binary varying" => {
            column.hive_type = "binary".to_owned();
            let width = size.trim_matches(['(', ')', ' ']).parse::<u32>().ok()?;
            return Some((width_property(&column.name.text), width.to_string()));
        }
        "character" | "nchar" | "bpchar" => format!("char{size}"),
        "varchar" | "nvarchar" | "character varying" if size.contains("max") => "varchar(65535)".to_owned(),
        "nvarchar" | "character varying" | "text" => format!("varchar{size}"),
        "decimal" | "numeric" if size.is_empty() => "decimal(18,0)".to_owned(),
        _ => return None,
    };
    None
}

pub(super) fn position_of_key(columns: &[Column], key: &Name) -> Result<usize> {
    let position =
        columns.iter().position(|column| column.name.eq_ignore_ascii_case(&key.text) && !column.ty.is_nested());
    position.ok_or_else(|| {
        error!(ColumnNotFound, "The query has no plain column '{}' to partition by", key.text).at(key.position)
    })
}

/// In the nearest of Hive's types.
pub(super) fn as_stored(Column { name, ty }: &Column) -> Column {
    let ty = match ty {
        Type::Timestamp(_) | Type::TimestampWithZone(_) => Type::Timestamp(3),
        Type::Unknown | Type::Json | Type::Time(_) | Type::TimeWithZone(_) | Type::Uuid | Type::IpAddress => {
            Type::VARCHAR
        }
        Type::IntervalDayToSecond | Type::IntervalYearToMonth => Type::VARCHAR,
        other => other.clone(),
    };
    Column { name: name.to_lowercase(), ty }
}
