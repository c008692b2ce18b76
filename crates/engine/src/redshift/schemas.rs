//! CREATE and DROP of schemas, local and external.

use itertools::Itertools;
use owlake_analyzer::SYSTEM_SCHEMA;
use owlake_base::{Result, error};
use owlake_catalog::{Definition, QualifiedName};
use owlake_syntax::ddl::{Command, Name};
use owlake_syntax::redshift::CreateSchema;

use super::names::check_name;
use crate::statement::Statement;
use crate::system_tables::is_system_database;
use crate::warehouse::{Intent, TEMPORARY_SCHEMA};

impl Statement {
    pub(super) async fn create_schema(&self, create: CreateSchema) -> Result<()> {
        let Name { text: name, position } = &create.name;
        check_name(name).map_err(|error| error.at(*position))?;
        if [SYSTEM_SCHEMA, TEMPORARY_SCHEMA].contains(&name.as_str()) || is_system_database(name) || name.contains('.')
        {
            return Err(error!(NotSupported, "A schema cannot be named '{name}'").at(*position));
        }
        let key = QualifiedName::new(name, "");
        if self.work.claim(&key, Intent::Change).await?.0.is_some() {
            if !create.if_not_exists {
                return Err(error!(SchemaAlreadyExists, "Schema '{name}' already exists").at(*position));
            }
            self.note(format!("Schema '{name}' already exists, so it was skipped."));
            return Ok(());
        }
        let definition = match create.external {
            Some(external) => Definition::ExternalSchema(self.new_alias(external, &create.name).await?),
            None => Definition::Schema,
        };
        self.work.put(key, Some(self.new_object(definition)));
        Ok(())
    }

    pub(super) async fn drop_schemas(
        &self,
        names: &[Name],
        if_exists: bool,
        cascade: bool,
        drops_database: bool,
    ) -> Result<()> {
        let mut databases = Vec::new();
        for Name { text: name, position } in names {
            let key = QualifiedName::new(name, "");
            let Some(schema) = self.work.claim(&key, Intent::Change).await?.0 else {
                if !if_exists {
                    return Err(self.missing_schema(name).await.at(*position));
                }
                self.note(format!("Schema '{name}' does not exist, so it was skipped."));
                continue;
            };
            let contents =
                self.work.objects().await?.into_keys().filter(|it| it.database == *name && *it != key).collect_vec();
            if let (Some(first), false) = (contents.first(), cascade) {
                let error = error!(DependentObjectsExist, "Schema '{name}' is not empty: it holds '{}'", first.name);
                return Err(error.at(*position).with_hint("CASCADE drops what it holds too.".to_owned()));
            }
            self.drop_objects(contents, true).await?;
            self.work.put(key, None);
            if let (Definition::ExternalSchema(alias), true) = (&schema.definition, drops_database) {
                self.require_no_transaction("DROP EXTERNAL DATABASE")?;
                databases.push(Name { text: self.database_behind(alias)?, position: *position });
            }
        }
        for name in databases {
            self.run_in_catalog(Command::DropDatabase { name, if_exists: true, cascade }).await?;
        }
        Ok(())
    }
}
