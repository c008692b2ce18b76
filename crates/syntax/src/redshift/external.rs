//! External schemas and tables.

use owlake_base::{Dialect, Result, error};

use super::{Alteration, Command, ExternalSchema};
use crate::ddl::alter::table_change;
use crate::ddl::create_table::{create_table, create_table_from_query};
use crate::ddl::cursor::Cursor;
use crate::ddl::unsupported::refuse;
use crate::ddl::{DefinitionChange, TableChange};

/// Parses what follows the schema's name.
pub(super) fn schema(cursor: &mut Cursor) -> Result<ExternalSchema> {
    cursor.expect("FROM")?;
    refuse(cursor, "An external schema from ", &["KAFKA", "KINESIS", "MSK", "MYSQL", "POSTGRES", "REDSHIFT"])?;
    let is_hive_metastore = cursor.accept_any(&["DATA CATALOG", "HIVE METASTORE"]) == Some("HIVE METASTORE");
    cursor.expect("DATABASE")?;
    let mut schema =
        ExternalSchema { database: cursor.string()?.to_lowercase(), is_hive_metastore, ..Default::default() };
    const CREATE: &str = "CREATE EXTERNAL DATABASE IF NOT EXISTS";
    let mut clauses = vec!["REGION", "URI", "PORT", "IAM_ROLE", "CATALOG_ROLE", "CATALOG_ID", CREATE];
    while let Some(clause) = cursor.accept_any(&clauses) {
        clauses.retain(|other| *other != clause);
        match clause {
            CREATE => schema.creates_database = true,
            _ if cursor.accept("DEFAULT") => schema.options.push((clause.to_owned(), "default".to_owned())),
            _ => schema.options.push((clause.to_owned(), cursor.value()?)),
        }
    }
    Ok(schema)
}

/// Parses what follows CREATE EXTERNAL TABLE.
pub(super) fn table(cursor: &mut Cursor) -> Result<Command> {
    if !["AS SELECT", "AS WITH", "AS ("].iter().any(|phrase| cursor.lies_ahead(phrase)) {
        let create = create_table(cursor, Dialect::Redshift)?;
        return Ok(Command::CreateExternalTable { create, partitioned_by: Vec::new(), query: None });
    }
    let (create, partitioned_by) = create_table_from_query(cursor)?;
    if create.location.is_empty() {
        return Err(error!(InvalidTableProperty, "An external table needs a LOCATION").at(cursor.position()));
    }
    cursor.expect("AS")?;
    Ok(Command::CreateExternalTable { create, partitioned_by, query: Some(cursor.fragment(&[])?.query()?) })
}

/// The changes that only an external table takes.
pub(super) fn alteration(cursor: &mut Cursor) -> Result<Option<Alteration>> {
    if cursor.accept("SET FILE FORMAT") {
        return Ok(Some(Alteration::SetFileFormat(cursor.name()?)));
    }
    if cursor.accept("SET TABLE PROPERTIES") {
        let change = DefinitionChange::SetProperties(cursor.properties()?);
        return Ok(Some(Alteration::External(TableChange::Definition(change))));
    }
    let shared_with_hive = [
        "ADD PARTITION (",
        "ADD IF NOT EXISTS PARTITION",
        "DROP PARTITION (",
        "DROP IF EXISTS PARTITION",
        "PARTITION",
        "SET LOCATION",
    ];
    let is_shared = shared_with_hive.iter().any(|phrase| cursor.is_at(phrase));
    is_shared.then(|| table_change(cursor).map(Alteration::External)).transpose()
}
