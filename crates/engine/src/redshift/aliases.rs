//! What an external schema stands for: a database in some metastore, and the role that reaches its files.

use owlake_base::{Result, bail, error};
use owlake_catalog::{Database, Definition, QualifiedName, SchemaAlias, existing_database};
use owlake_metastores::{DEFAULT_HIVE_PORT, MetastoreAddress};
use owlake_storage::{Caller, Role};
use owlake_syntax::ddl::{Command, CreateDatabase, Name};
use owlake_syntax::redshift::ExternalSchema;

use crate::statement::Statement;

impl Statement {
    pub(super) async fn new_alias(&self, external: ExternalSchema, name: &Name) -> Result<SchemaAlias> {
        let ExternalSchema { database, is_hive_metastore, creates_database, options } = external;
        let alias = SchemaAlias { database, options: options.into_iter().collect() };
        if is_hive_metastore != alias.options.contains_key("URI") {
            bail!(SyntaxError, "FROM HIVE METASTORE and URI 'host' go together");
        }
        self.as_stated_role(alias.options.get("IAM_ROLE").map(String::as_str)).await?;
        let (catalog, database) = (self.session.engine.catalog.as_ref(), self.database_behind(&alias)?);
        if creates_database && database == alias.database {
            let name = Name { text: database.clone(), position: name.position };
            let create =
                CreateDatabase { name, if_not_exists: true, comment: None, location: None, properties: Vec::new() };
            self.run_in_catalog(Command::CreateDatabase(create)).await?;
        } else if creates_database && catalog.database(&database).await?.is_none() {
            catalog.create_database(Database { name: database.clone(), ..Database::default() }).await?;
        }
        existing_database(catalog, &database).await.map_err(|error| match error.code {
            owlake_base::ErrorCode::SchemaNotFound => {
                let hint = error.hint.filter(|_| database == alias.database);
                error!(SchemaNotFound, "The catalog has no database '{database}'")
                    .with_hint(hint.unwrap_or_else(|| "Add CREATE EXTERNAL DATABASE IF NOT EXISTS.".to_owned()))
            }
            _ => error,
        })?;
        Ok(alias)
    }

    /// The catalog's name for it. One in a metastore other than the main one is mounted first.
    pub(crate) fn database_behind(&self, alias: &SchemaAlias) -> Result<String> {
        let engine = &self.session.engine;
        let option = |name: &str| alias.options.get(name).cloned();
        let address = match (option("URI"), &engine.metastore) {
            (Some(host), _) => {
                let port = option("PORT").map_or(Ok(DEFAULT_HIVE_PORT), |port| port.parse());
                let port = port.map_err(|_| error!(SyntaxError, "PORT takes a number from 0 to {}", u16::MAX))?;
                if host.contains('/') {
                    bail!(SyntaxError, "URI takes a host's name or address, with no thrift:// before it");
                }
                MetastoreAddress::Hive { host, port }
            }
            (None, Some(MetastoreAddress::Glue { catalog_id, .. }))
                if ["REGION", "CATALOG_ID", "CATALOG_ROLE"].iter().any(|name| alias.options.contains_key(*name)) =>
            {
                let role = option("CATALOG_ROLE").map_or(Ok(None), |role| Role::parse(&role))?;
                let catalog_id = option("CATALOG_ID").or_else(|| catalog_id.clone());
                MetastoreAddress::Glue { catalog_id, caller: Caller { region: option("REGION"), role } }
            }
            _ => return Ok(alias.database.clone()),
        };
        let (database, metastore) = address.open_database(&alias.database, &engine.storage);
        engine.catalog.mount(&database, metastore);
        Ok(database)
    }

    /// The same statement, reaching files as the schema's role, or else with the process's own credentials.
    pub(crate) async fn as_role_of(&self, schema: &str) -> Result<Self> {
        let object = self.work.peek(&QualifiedName::new(schema, "")).await?;
        match object.as_ref().map(|object| &object.definition) {
            Some(Definition::ExternalSchema(alias)) => self.as_role(alias.options.get("IAM_ROLE").map(String::as_str)),
            _ => self.as_role(None),
        }
    }

    /// For a statement with an IAM_ROLE clause of its own.
    pub(super) async fn as_stated_role(&self, role: Option<&str>) -> Result<Self> {
        let statement = self.as_role(role)?;
        if statement.scans.store().role().is_some() && !self.session.engine.storage.can_assume_roles().await? {
            let cause = "since S3 has an endpoint of its own and STS has none";
            self.warn(format!("IAM_ROLE is not assumed, {cause}: files are reached with owlake's own credentials."));
        }
        Ok(statement)
    }

    fn as_role(&self, role: Option<&str>) -> Result<Self> {
        Ok(Self { scans: self.scans.as_role(role.map_or(Ok(None), Role::parse)?), ..self.clone() })
    }
}
