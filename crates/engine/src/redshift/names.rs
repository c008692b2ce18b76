//! Finds what a name stands for in Redshift's dialect.
//!
//! A schema is the warehouse's own, or an alias of one of the catalog's databases, or failing both that database by
//! its own name.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use owlake_analyzer::{SYSTEM_SCHEMA, Source};
use owlake_base::{Dialect, Error, ErrorCode, Result, bail, did_you_mean, error};
use owlake_catalog::{Definition, LocalTable, Object, QualifiedName, SchemaView, Table};
use owlake_syntax::ddl::{CATALOG_NAME, TableName};
use owlake_syntax::redshift::DATABASE_NAME;

use crate::statement::Statement;
use crate::system_tables::{self, is_system_database};
use crate::warehouse::{Intent, TEMPORARY_SCHEMA};

/// The scope of a late-binding view. A bound view's is its bindings, as JSON.
pub(super) const LATE_SCOPE: &str = "late binding";
/// By this name, SQL of our own reads the rows that the statement has been given.
pub(super) const GIVEN_ROWS: &str = "$rows";
const MAX_NAME_BYTES: usize = 127;

pub(crate) enum Relation {
    Local(Arc<Object>),
    External(Arc<Table>),
    System,
}

pub(super) enum Schema {
    Local,
    /// With the catalog's name for it.
    External(String),
    System,
}

/// A local table that the transaction has locked, to be changed and put back.
pub(super) struct ClaimedTable {
    pub name: QualifiedName,
    pub table: LocalTable,
    object: Arc<Object>,
    /// Whether others have changed it since the snapshot, so that it may only be added to.
    pub is_outdated: bool,
}

impl Statement {
    pub(crate) fn given_source(&self, parts: &[String]) -> Option<Source> {
        self.given_rows.clone().filter(|_| parts == [GIVEN_ROWS])
    }

    /// `scope` is that of the view in which the name stands, or else the database's name.
    pub(crate) async fn find_in_scope(&self, scope: &str, parts: &[String]) -> Result<(QualifiedName, Relation)> {
        let (schema, name) = match parts {
            [name] => (None, name),
            [schema, name] => (Some(schema.clone()), name),
            [database, schema, name] if database == DATABASE_NAME => (Some(schema.clone()), name),
            [database, schema, name] if database == CATALOG_NAME => (Some(format!("{database}.{schema}")), name),
            [database, _, _] => bail!(CatalogNotFound, "Database '{database}' does not exist"),
            _ => bail!(SyntaxError, "Too many dots in the table's name {}", parts.join(".")),
        };
        let bindings: Option<BTreeMap<String, QualifiedName>> = serde_json::from_str(scope).ok();
        match (bindings.and_then(|mut bindings| bindings.remove(&parts.join("."))), schema) {
            (Some(bound), _) => self.find(Some(&bound.database), &bound.name).await,
            (None, None) if scope == DATABASE_NAME => self.find(None, name).await,
            (None, None) if system_tables::redshift::exists(SYSTEM_SCHEMA, name) => {
                self.find(Some(SYSTEM_SCHEMA), name).await
            }
            (None, None) => {
                bail!(MissingSchemaName, "In a view WITH NO SCHEMA BINDING, '{name}' needs its schema's name")
            }
            (None, schema) => self.find(schema.as_deref(), name).await,
        }
    }

    /// A table or view of the warehouse, as of the snapshot.
    pub(crate) async fn local_relation(&self, name: &QualifiedName) -> Result<Source> {
        match self.work.read(name).await?.as_ref().map(|object| &object.definition) {
            Some(Definition::Table(table)) => self.local_source(name, table, &table.files).await,
            Some(Definition::View(view)) => Ok(view_source(view)),
            _ => bail!(TableNotFound, "Table '{name}' does not exist"),
        }
    }

    /// Without a schema it goes by the temporary tables, the system views, and then the search path.
    pub(crate) async fn find(&self, schema: Option<&str>, name: &str) -> Result<(QualifiedName, Relation)> {
        let path = match schema {
            Some(schema) => vec![schema.to_owned()],
            None => {
                [TEMPORARY_SCHEMA, SYSTEM_SCHEMA].map(str::to_owned).into_iter().chain(self.search_path()).collect()
            }
        };
        let mut near = Vec::new();
        for schema in &path {
            let qualified = QualifiedName::new(schema, name);
            let found = match self.schema(schema).await? {
                None if path.len() == 1 => return Err(self.missing_schema(schema).await),
                None => None,
                Some(Schema::Local) => {
                    self.work.peek(&qualified).await?.filter(|_| !name.is_empty()).map(Relation::Local)
                }
                Some(Schema::External(database)) => {
                    near.push(database.clone());
                    self.session.engine.catalog.table(&database, name).await?.map(Relation::External)
                }
                Some(Schema::System) => {
                    (schema == "system" || system_tables::redshift::exists(schema, name)).then_some(Relation::System)
                }
            };
            if let Some(relation) = found {
                return Ok((qualified, relation));
            }
        }
        let objects =
            self.work.objects().await?.into_keys().filter(|it| path.contains(&it.database) && !it.name.is_empty());
        let mut names = objects.map(|it| it.name).collect_vec();
        for database in near {
            names.extend(self.session.engine.catalog.table_names(&database).await?);
        }
        names.extend(path.iter().flat_map(|schema| system_tables::redshift::names(schema)).map(str::to_owned));
        let written = schema.into_iter().chain([name]).join(".");
        Err(error!(TableNotFound, "Table '{written}' does not exist").with_hint(did_you_mean(name, names)))
    }

    pub(super) async fn relation(&self, name: &TableName) -> Result<(QualifiedName, Relation)> {
        match self.find(name.database.as_deref(), &name.name).await.map_err(|error| error.at(name.position))? {
            (found, Relation::System) => {
                Err(error!(NotSupported, "'{found}' is built in, and can only be queried").at(name.position))
            }
            found => Ok(found),
        }
    }

    /// `None` if it is missing and may be.
    pub(super) async fn relation_if_exists(
        &self,
        name: &TableName,
        if_exists: bool,
    ) -> Result<Option<(QualifiedName, Relation)>> {
        match self.relation(name).await {
            Err(error) if if_exists && [ErrorCode::TableNotFound, ErrorCode::SchemaNotFound].contains(&error.code) => {
                self.note(format!("{}, so it was skipped.", error.message));
                Ok(None)
            }
            found => found.map(Some),
        }
    }

    pub(super) async fn schema(&self, name: &str) -> Result<Option<Schema>> {
        if name == TEMPORARY_SCHEMA {
            return Ok(Some(Schema::Local));
        }
        if name == SYSTEM_SCHEMA || is_system_database(name) {
            return Ok(Some(Schema::System));
        }
        let database = name.strip_prefix(CATALOG_NAME).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
        Ok(match self.work.peek(&QualifiedName::new(name, "")).await?.as_ref().map(|object| &object.definition) {
            Some(Definition::ExternalSchema(alias)) => Some(Schema::External(self.database_behind(alias)?)),
            Some(_) => Some(Schema::Local),
            None => {
                self.session.engine.catalog.database(database).await?.map(|database| Schema::External(database.name))
            }
        })
    }

    pub(super) async fn missing_schema(&self, name: &str) -> Error {
        let schemas = self.work.objects().await.unwrap_or_default().into_keys().map(|it| it.database).dedup();
        error!(SchemaNotFound, "Schema '{name}' does not exist").with_hint(did_you_mean(name, schemas))
    }

    fn search_path(&self) -> Vec<String> {
        self.work.settings().search_path(&self.context.user)
    }

    pub(crate) async fn existing_path(&self) -> Result<Vec<String>> {
        let mut path = Vec::new();
        for name in self.search_path() {
            path.extend(self.schema(&name).await?.map(|_| name));
        }
        Ok(path)
    }

    /// Where a new table or view goes.
    pub(super) async fn new_name(&self, name: &TableName, is_temporary: bool) -> Result<QualifiedName> {
        let place = |error: Error| error.at(name.position);
        check_name(&name.name).map_err(place)?;
        let is_temporary = is_temporary || name.name.starts_with('#');
        let candidates = match (&name.database, is_temporary) {
            (None, true) => vec![TEMPORARY_SCHEMA.to_owned()],
            (Some(_), true) => {
                return Err(place(error!(NotSupported, "A temporary table's name cannot have a schema")));
            }
            (Some(schema), false) => vec![schema.clone()],
            (None, false) => self.search_path(),
        };
        for schema in &candidates {
            match (self.schema(schema).await?, &name.database) {
                (Some(Schema::Local), _) => return Ok(QualifiedName::new(schema, &name.name)),
                (_, None) => {}
                (None, _) => return Err(place(self.missing_schema(schema).await)),
                (Some(_), _) => {
                    let hint = "It takes CREATE EXTERNAL TABLE. Local tables and views go in a schema such as public.";
                    return Err(place(
                        error!(NotSupported, "'{schema}' is not a local schema").with_hint(hint.to_owned()),
                    ));
                }
            }
        }
        Err(place(error!(SchemaNotFound, "The search path has no local schema to create '{}' in", name.name)))
    }

    pub(super) fn new_object(&self, definition: Definition) -> Object {
        Object { version: 0, owner: self.context.user.clone(), created_at: self.context.now, comment: None, definition }
    }

    pub(super) async fn claim(&self, name: &QualifiedName) -> Result<Arc<Object>> {
        let (object, _) = self.work.claim(name, Intent::Change).await?;
        object.ok_or_else(|| error!(TableNotFound, "Table '{name}' does not exist"))
    }

    /// A table or a materialized view.
    pub(super) async fn claim_stored(&self, name: &QualifiedName, intent: Intent) -> Result<ClaimedTable> {
        let (Some(object), newer) = self.work.claim(name, intent).await? else {
            bail!(TableNotFound, "Table '{name}' does not exist");
        };
        let Some(mut table) = object.table().cloned() else {
            bail!(UnsupportedTableType, "'{name}' is a view, not a table")
        };
        table.next_row =
            newer.as_ref().and_then(|newer| newer.table()).map_or(0, |newer| newer.next_row).max(table.next_row);
        Ok(ClaimedTable { name: name.clone(), table, object, is_outdated: newer.is_some() })
    }

    /// A table whose rows `verb` may change.
    pub(super) async fn claim_table(&self, written: &TableName, verb: &str, intent: Intent) -> Result<ClaimedTable> {
        let refusal = match self.relation(written).await? {
            (name, Relation::Local(_)) => match self.claim_stored(&name, intent).await {
                Ok(claimed) if claimed.table.source.is_none() => return Ok(claimed),
                Ok(_) => {
                    error!(UnsupportedTableType, "'{name}' is a materialized view, whose rows only REFRESH changes")
                }
                Err(error) => error,
            },
            (name, _) => error!(UnsupportedTableType, "{verb} takes a local table, and '{name}' is external"),
        };
        Err(refusal.at(written.position))
    }

    pub(super) fn put_table(&self, claimed: ClaimedTable) {
        if claimed.object.table() != Some(&claimed.table) {
            let definition = Definition::Table(claimed.table);
            self.work.put(claimed.name, Some(Object { definition, ..Object::clone(&claimed.object) }));
        }
    }
}

fn view_source(view: &SchemaView) -> Source {
    Source::View {
        sql: view.sql.clone(),
        dialect: Dialect::Redshift,
        database: scope_of(view),
        columns: view.columns.clone(),
    }
}

pub(super) fn scope_of(view: &SchemaView) -> String {
    if view.is_late_binding { LATE_SCOPE.to_owned() } else { serde_json::json!(view.bindings).to_string() }
}

/// A leading dollar sign is kept for hidden columns and tables.
pub(super) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with('$') || name.contains(char::is_control) {
        bail!(
            NotSupported,
            "{name:.40?} cannot be a name: one has 1 to {MAX_NAME_BYTES} bytes, no leading '$' and no control character"
        );
    }
    Ok(())
}
