//! Redshift's system views. They are SQL over a few plain relations, whose names start with a dollar sign.

mod history;
mod objects;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::datasource::MemTable;
use itertools::Itertools;
use owlake_analyzer::{SYSTEM_SCHEMA, Source, SourceColumn};
use owlake_base::{Dialect, Result, bail};
use owlake_catalog::QualifiedName;
use owlake_functions::redshift::WireType;
use twox_hash::XxHash32;

use self::objects::Objects;
use super::Rows;
use crate::statement::Statement;

#[rustfmt::skip]
const RELATIONS: [&str; 14] = [
    "$columns", "$load_faults", "$losses", "$partitions", "$pg_get_late_binding_view_cols", "$queries", "$relations",
    "$rule_actions", "$scans", "$schemas", "$settings", "$types", "$usage_breaches", "$users",
];
const DEFINITIONS: [&str; 3] =
    [include_str!("pg_catalog.sql"), include_str!("objects.sql"), include_str!("history.sql")];

/// Each view's query, by its schema and name.
static VIEWS: LazyLock<BTreeMap<(&str, &str), &str>> = LazyLock::new(|| {
    let view = |text: &'static str| {
        let (name, query) = text.split_once(" AS\n")?;
        Some((name.split_once('.').unwrap_or((SYSTEM_SCHEMA, name)), query.split_once(";\n")?.0))
    };
    DEFINITIONS.iter().flat_map(|text| text.split("CREATE VIEW ").skip(1)).filter_map(view).collect()
});

pub(crate) fn exists(schema: &str, name: &str) -> bool {
    names(schema).any(|own| own == name) || (schema == SYSTEM_SCHEMA && RELATIONS.contains(&name))
}

pub(crate) fn names(schema: &str) -> impl Iterator<Item = &'static str> {
    VIEWS.keys().filter(move |(own, _)| *own == schema).map(|(_, name)| *name)
}

pub(crate) async fn source(statement: &Statement, name: &QualifiedName) -> Result<Source> {
    if let Some((_, sql)) = VIEWS.iter().find(|(own, _)| **own == (name.database.as_str(), name.name.as_str())) {
        let database = SYSTEM_SCHEMA.to_owned();
        return Ok(Source::View { sql: (*sql).to_owned(), dialect: Dialect::Redshift, database, columns: Vec::new() });
    }
    let rows = match name.name.as_str() {
        "$columns" => Objects::read(statement).await?.columns(),
        "$partitions" => Objects::read(statement).await?.partitions(statement).await?,
        "$pg_get_late_binding_view_cols" => Objects::read(statement).await?.late_binding_columns(statement).await,
        "$relations" => Objects::read(statement).await?.relations(),
        "$schemas" => Objects::read(statement).await?.schemas(),
        "$users" => Objects::read(statement).await?.users(statement),
        "$load_faults" => history::load_faults(&history::read(statement).await?),
        "$losses" => history::losses(&history::read(statement).await?),
        "$queries" => history::queries(&history::read(statement).await?),
        "$scans" => history::scans(&history::read(statement).await?),
        "$rule_actions" => history::rule_actions(&history::read(statement).await?),
        "$usage_breaches" => {
            let is_shown = statement.session.user().is_superuser;
            let breaches = if is_shown { statement.session.engine.catalog.breaches().await? } else { Vec::new() };
            super::governance::usage_breaches(&breaches)
        }
        "$settings" => {
            let settings = statement.context.session.settings.iter().collect_vec();
            Rows::of(&settings).text("name", |(name, _)| name).text("setting", |(_, value)| value).finish()
        }
        "$types" => {
            let types = Rows::of(&WireType::ALL).bigint("oid", |ty| ty.oid.into());
            types.text("name", |ty| ty.short_name).integer("size", |ty| ty.size).finish()
        }
        _ => bail!(TableNotFound, "Table '{name}' does not exist"),
    };
    let batch = rows.batch()?;
    let columns = rows.columns.into_iter().map(|column| SourceColumn::new(column, false)).collect();
    Ok(Source::Table { columns, provider: Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?) })
}

/// The same in every process. It is above the numbers that PostgreSQL keeps for itself, and fits an `integer`.
fn number_of(name: &str) -> u32 {
    100_000 + XxHash32::oneshot(0, name.as_bytes()) % 2_000_000_000
}
