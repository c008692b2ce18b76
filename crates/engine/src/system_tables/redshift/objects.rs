//! The schemas, relations and columns that a session sees, local and external.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use owlake_base::{Column, Result, Type};
use owlake_catalog::{
    Definition, LocalColumn, LocalTable, Object, PartitionFilter, Properties, QualifiedName, SchemaAlias, Table,
};
use owlake_functions::redshift::wire_type;

use super::number_of;
use crate::User;
use crate::statement::Statement;
use crate::system_tables::Rows;
use crate::warehouse::TEMPORARY_SCHEMA;

#[derive(Default)]
pub(super) struct Objects {
    schemas: Vec<Schema>,
    relations: Vec<Relation>,
}

struct Schema {
    oid: u64,
    name: String,
    owner: String,
    alias: Option<SchemaAlias>,
}

struct Relation {
    oid: u64,
    schema_oid: u64,
    name: QualifiedName,
    owner: String,
    /// Whether its bare name finds it.
    is_visible: bool,
    local: Option<Arc<Object>>,
    external: Option<Arc<Table>>,
}

struct Attribute<'a> {
    relation: &'a Relation,
    index: usize,
    column: LocalColumn,
    external_type: Option<&'a str>,
}

impl Objects {
    /// A query that is only described needs no rows.
    pub async fn read(statement: &Statement) -> Result<Self> {
        let mut all = Self::default();
        if statement.is_describing {
            return Ok(all);
        }
        let objects = statement.work.objects().await?;
        // Each relation leaves room for the OID of its primary key.
        let mut taken = HashSet::new();
        let mut oid = |name: &QualifiedName| {
            (u64::from(number_of(&name.to_string()) & !1)..).step_by(2).find(|it| taken.insert(*it)).unwrap_or(0)
        };
        let mut names: BTreeMap<_, _> = objects
            .iter()
            .filter(|(name, _)| name.name.is_empty())
            .map(|(name, it)| (name.clone(), Some(it)))
            .collect();
        names.extend(
            objects
                .keys()
                .any(|name| name.database == TEMPORARY_SCHEMA)
                .then(|| (QualifiedName::new(TEMPORARY_SCHEMA, ""), None)),
        );
        for (key, schema) in names {
            let owner = schema.map_or(&statement.context.user, |schema| &schema.owner).clone();
            let alias = if let Some(Definition::ExternalSchema(alias)) = schema.map(|it| &it.definition) {
                Some(alias)
            } else {
                None
            };
            let local = objects.range(key.clone()..).take_while(|(name, _)| name.database == key.database);
            let local = local
                .filter(|(name, _)| **name != key)
                .map(|(name, it)| (name.name.clone(), it.owner.clone(), Some(it.clone()), None));
            let external = match alias {
                Some(alias) => {
                    // One metastore that is down must not hide every other schema.
                    let tables = statement.session.engine.catalog.tables(&statement.database_behind(alias)?).await;
                    let unlisted = |cause| statement.warn(format!("Schema '{}' is shown empty. {cause}", key.database));
                    tables.map_err(unlisted).unwrap_or_default()
                }
                None => Vec::new(),
            };
            let schema_oid = oid(&key);
            for (name, owner, local, external) in
                local.chain(external.into_iter().map(|it| (it.name.clone(), owner.clone(), None, Some(it))))
            {
                let name = QualifiedName { database: key.database.clone(), name };
                all.relations.push(Relation {
                    oid: oid(&name),
                    schema_oid,
                    name,
                    owner,
                    is_visible: false,
                    local,
                    external,
                });
            }
            all.schemas.push(Schema { oid: schema_oid, name: key.database, owner, alias: alias.cloned() });
        }
        let mut seen = HashSet::new();
        for schema in [TEMPORARY_SCHEMA].into_iter().chain(statement.context.session.schemas.iter().map(String::as_str))
        {
            for relation in all.relations.iter_mut().filter(|relation| relation.name.database == schema) {
                relation.is_visible |= seen.insert(relation.name.name.clone());
            }
        }
        Ok(all)
    }

    pub fn users(&self, statement: &Statement) -> Rows {
        let (own, known) = (statement.session.user(), statement.session.known_users());
        let owners = self.schemas.iter().map(|it| &it.owner).chain(self.relations.iter().map(|it| &it.owner));
        let owners = owners.map(|name| User { name: name.clone(), is_superuser: known.is_empty(), groups: Vec::new() });
        let users = known.iter().cloned().chain([own]).chain(owners).unique_by(|user| user.name.clone()).collect_vec();
        Rows::of(&users)
            .integer("id", |it| number_of(&it.name))
            .text("name", |it| &it.name)
            .boolean("is_superuser", |it| it.is_superuser)
            .finish()
    }

    pub fn schemas(&self) -> Rows {
        Rows::of(&self.schemas)
            .bigint("oid", |it| it.oid)
            .text("name", |it| &it.name)
            .text("owner", |it| &it.owner)
            .integer("owner_id", |it| number_of(&it.owner))
            .optional_text("database", |it| it.alias.as_ref().map(|alias| &alias.database))
            .optional_text("options", |it| it.alias.as_ref().map(|alias| json(&alias.options)))
            .finish()
    }

    pub fn relations(&self) -> Rows {
        Rows::of(&self.relations)
            .bigint("oid", |it| it.oid)
            .bigint("schema_oid", |it| it.schema_oid)
            .text("schema_name", |it| &it.name.database)
            .text("name", |it| &it.name.name)
            .text("owner", |it| &it.owner)
            .integer("owner_id", |it| number_of(&it.owner))
            .boolean("is_visible", |it| it.is_visible)
            .boolean("is_external", |it| it.external.is_some())
            .boolean("is_materialized", |it| it.table().is_some_and(|table| table.source.is_some()))
            .optional_text("definition", Relation::definition)
            .optional_text("comment", |it| it.local.as_ref()?.comment.as_ref())
            .integer("column_count", |it| it.attributes().len())
            .optional_text("primary_key", |it| Some(it.table()?.primary_key.join(", ")).filter(|key| !key.is_empty()))
            .optional_text("sort_key", |it| it.table()?.sort_key.first())
            .optional_text("distribution_key", |it| it.table()?.distribution_key.as_ref())
            .optional_bigint("row_count", |it| Some(it.table()?.rows()))
            .optional_bigint("file_count", |it| Some(it.table()?.files.len() as u64))
            .optional_bigint("bytes", |it| Some(it.table()?.files.iter().map(|file| file.bytes).sum()))
            .optional_bigint("refresh_seconds", |it| it.table()?.source.as_ref()?.interval_seconds)
            .optional_timestamp("refreshed_at", |it| Some(it.table()?.source.as_ref()?.refreshed_at))
            .optional_text("location", |it| Some(&it.external.as_ref()?.storage.location))
            .optional_text("input_format", |it| Some(&it.external.as_ref()?.storage.input_format))
            .optional_text("output_format", |it| Some(&it.external.as_ref()?.storage.output_format))
            .optional_text("serde", |it| Some(&it.external.as_ref()?.storage.serde))
            .optional_text("serde_parameters", |it| Some(json(&it.external.as_ref()?.storage.serde_parameters)))
            .optional_text("parameters", |it| Some(json(&it.external.as_ref()?.parameters)))
            .finish()
    }

    pub fn columns(&self) -> Rows {
        let attributes = self.relations.iter().flat_map(Relation::attributes).collect_vec();
        let place_in = |it: &Attribute, key: fn(&LocalTable) -> &[String]| {
            it.relation
                .table()
                .and_then(|table| key(table).iter().position(|name| *name == it.column.name))
                .map_or(0, |index| index + 1)
        };
        let data_columns =
            |it: &Attribute| it.relation.external.as_ref().map_or(usize::MAX, |table| table.storage.columns.len());
        Rows::of(&attributes)
            .bigint("relation_oid", |it| it.relation.oid)
            .text("schema_name", |it| &it.relation.name.database)
            .text("table_name", |it| &it.relation.name.name)
            .boolean("is_visible", |it| it.relation.is_visible)
            .integer("number", |it| it.index + 1)
            .text("name", |it| &it.column.name)
            .bigint("type_oid", |it| wire_type(&it.column.ty).oid.into())
            .integer("type_modifier", |it| wire_type(&it.column.ty).modifier)
            .integer("type_size", |it| wire_type(&it.column.ty).size)
            .text("data_type", |it| wire_type(&it.column.ty).name)
            .optional_integer("character_length", |it| match it.column.ty {
                Type::Char(length) | Type::Varchar(Some(length)) => Some(length),
                _ => None,
            })
            .optional_integer("numeric_precision", |it| digits(&it.column.ty).map(|(precision, _)| precision))
            .optional_integer("numeric_scale", |it| digits(&it.column.ty)?.1)
            .optional_text("external_type", |it| it.external_type)
            .integer("partition_key", |it| (it.index + 1).saturating_sub(data_columns(it)))
            .boolean("is_not_null", |it| it.column.is_not_null)
            .optional_text("default_value", |it| {
                let identity = it.column.identity.map(|own| {
                    format!("\"identity\"({}, {}, '{},{}'::text)", it.relation.oid, it.index, own.seed, own.step)
                });
                it.column.default.clone().or(identity)
            })
            .text("encoding", |it| it.column.encoding.as_deref().unwrap_or("none"))
            .integer("sort_position", |it| place_in(it, |table| &table.sort_key))
            .integer("key_position", |it| place_in(it, |table| &table.primary_key))
            .boolean("is_distribution_key", |it| place_in(it, |table| table.distribution_key.as_slice()) > 0)
            .optional_text("comment", |it| it.column.comment.as_ref())
            .finish()
    }

    pub async fn partitions(&self, statement: &Statement) -> Result<Rows> {
        let mut partitions = Vec::new();
        for (relation, table) in self.relations.iter().filter_map(|it| Some((it, it.external.as_ref()?))) {
            if !table.partition_keys.is_empty() {
                let own = statement.session.engine.catalog.partitions(table, &PartitionFilter::default()).await?;
                partitions.extend(own.into_iter().map(|it| (relation, it.storage.clone(), it, &table.storage)));
            }
        }
        let rows = partitions
            .iter()
            .map(|(relation, own, it, usual)| (*relation, it, own.as_deref().unwrap_or(usual)))
            .collect_vec();
        Ok(Rows::of(&rows)
            .text("schema_name", |(relation, ..)| &relation.name.database)
            .text("table_name", |(relation, ..)| &relation.name.name)
            .text("key_values", |(_, it, _)| serde_json::json!(it.values).to_string())
            .text("location", |(_, it, _)| &it.location)
            .text("input_format", |(.., storage)| &storage.input_format)
            .text("output_format", |(.., storage)| &storage.output_format)
            .text("serde", |(.., storage)| &storage.serde)
            .text("serde_parameters", |(.., storage)| json(&storage.serde_parameters))
            .text("parameters", |(_, it, _)| json(&it.parameters))
            .finish())
    }

    /// A view that can't be queried just now has none.
    pub async fn late_binding_columns(&self, statement: &Statement) -> Rows {
        let mut columns = Vec::new();
        for relation in self.relations.iter().filter(|it| it.is_late_binding()) {
            let own = statement.columns_of(&relation.name).await.unwrap_or_default();
            columns.extend(own.into_iter().enumerate().map(|(index, column)| (&relation.name, index, column)));
        }
        Rows::of(&columns)
            .text("view_schema", |(name, ..)| &name.database)
            .text("view_name", |(name, ..)| &name.name)
            .text("col_name", |(.., column)| &column.name)
            .text("col_type", |(.., column)| owlake_functions::redshift::type_name(&column.ty))
            .integer("col_num", |(_, index, _)| index + 1)
            .finish()
    }
}

impl Relation {
    fn table(&self) -> Option<&LocalTable> {
        self.local.as_ref()?.table()
    }

    fn is_late_binding(&self) -> bool {
        self.local.as_ref().and_then(|object| object.view()).is_some_and(|view| view.is_late_binding)
    }

    /// Tools tell a late-binding view by these last words.
    fn definition(&self) -> Option<String> {
        let local = self.local.as_ref().and_then(|object| Some(&object.view()?.sql));
        let sql = local.or(self.external.as_ref().and_then(|table| Some(&table.view.as_ref()?.sql)))?;
        Some(format!("{sql}{};", if self.is_late_binding() { " with no schema binding" } else { "" }))
    }

    fn attributes(&self) -> Vec<Attribute<'_>> {
        let plain = |Column { name, ty }: &Column| (LocalColumn::new(name.clone(), ty.clone()), None);
        let columns = match (self.local.as_ref().map(|object| &object.definition), &self.external) {
            (Some(Definition::Table(table)), _) => {
                table.columns.iter().map(|column| (column.clone(), None)).collect_vec()
            }
            (Some(Definition::View(view)), _) if !view.is_late_binding => view.columns.iter().map(plain).collect(),
            (_, Some(table)) => {
                let typed =
                    table.columns().map(|it| (it, LocalColumn::new(it.name.clone(), it.ty().unwrap_or(Type::Unknown))));
                typed
                    .map(|(it, column)| {
                        (LocalColumn { comment: it.comment.clone(), ..column }, Some(it.hive_type.as_str()))
                    })
                    .collect()
            }
            _ => Vec::new(),
        };
        columns
            .into_iter()
            .enumerate()
            .map(|(index, (column, external_type))| Attribute { relation: self, index, column, external_type })
            .collect()
    }
}

/// A number's precision and scale. The precision of all but decimals is in bits.
fn digits(ty: &Type) -> Option<(u8, Option<u8>)> {
    Some(match *ty {
        Type::TinyInt | Type::SmallInt => (16, Some(0)),
        Type::Integer => (32, Some(0)),
        Type::BigInt => (64, Some(0)),
        Type::Real => (24, None),
        Type::Double => (53, None),
        Type::Decimal { precision, scale } => (precision, Some(scale)),
        _ => return None,
    })
}

fn json(properties: &Properties) -> String {
    serde_json::to_string(properties).unwrap_or_default()
}
