//! Tables that the catalog answers by itself: `information_schema`, the history in `system`, and `"t$partitions"`.

pub(crate) mod governance;
mod history;
mod information_schema;
mod partitions;
pub(crate) mod redshift;
mod reports;
mod rows;

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use owlake_base::{Column, Result, did_you_mean, error};
use owlake_catalog::{Catalog, HiveColumn, StorageDescriptor, Table};
pub(crate) use reports::{materialized_views, reports};
pub(crate) use rows::Rows;

use crate::governor::{limit_statuses, queues_of};

const INFORMATION_SCHEMA: &str = "information_schema";
const SYSTEM: &str = "system";

/// Reads the system table of this name, if there is one. The provider's fields are named as its columns are.
pub(crate) async fn lookup(
    database: &str,
    name: &str,
    catalog: &Arc<dyn Catalog>,
    now: DateTime<Utc>,
) -> Result<Option<(Vec<Column>, Arc<dyn TableProvider>)>> {
    let catalog = catalog.as_ref();
    let rows = match (database, name) {
        (INFORMATION_SCHEMA, "columns") => information_schema::columns(&all_tables(catalog).await?),
        (INFORMATION_SCHEMA, "schemata") => information_schema::schemata(&database_names(catalog).await?),
        (INFORMATION_SCHEMA, "tables") => information_schema::tables(&all_tables(catalog).await?),
        (INFORMATION_SCHEMA, "views") => information_schema::views(&all_tables(catalog).await?),
        (SYSTEM, "daily_spend") => governance::daily_spend(&catalog.daily_spend().await?),
        (SYSTEM, "queues") => governance::queues(&queues_of(catalog).await?),
        (SYSTEM, "rule_actions") => governance::rule_actions(&catalog.query_history().await?),
        (SYSTEM, "usage_breaches") => governance::usage_breaches(&catalog.breaches().await?),
        (SYSTEM, "usage_limits") => governance::usage_limits(&limit_statuses(catalog, now).await?),
        (SYSTEM, "lost_values") => history::lost_values(&catalog.query_history().await?),
        (SYSTEM, "queries") => history::queries(&catalog.query_history().await?),
        (SYSTEM, "report_runs") => reports::report_runs(&catalog.report_runs().await?),
        (SYSTEM, "reports") => reports::all_reports(&catalog.reports().await?),
        (SYSTEM, "scans") => history::scans(&catalog.query_history().await?),
        (INFORMATION_SCHEMA | SYSTEM, _) => {
            let hint = did_you_mean(name, definitions(database).iter().map(|table| &table.name));
            return Err(error!(TableNotFound, "Table '{database}.{name}' does not exist").with_hint(hint));
        }
        _ => match name.strip_suffix("$partitions") {
            Some(table_name) => partitions::partitions(catalog, database, table_name).await?,
            None => return Ok(None),
        },
    };
    let batch = rows.batch()?;
    Ok(Some((rows.columns, Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))))
}

pub fn is_system_database(name: &str) -> bool {
    [INFORMATION_SCHEMA, SYSTEM].contains(&name)
}

/// The names and columns of a system database's tables. Any other database has none.
pub(crate) fn definitions(database: &str) -> Vec<Arc<Table>> {
    let empty_tables = match database {
        INFORMATION_SCHEMA => vec![
            ("columns", information_schema::columns(&[])),
            ("schemata", information_schema::schemata(&[])),
            ("tables", information_schema::tables(&[])),
            ("views", information_schema::views(&[])),
        ],
        SYSTEM => vec![
            ("daily_spend", governance::daily_spend(&[])),
            ("lost_values", history::lost_values(&[])),
            ("queries", history::queries(&[])),
            ("queues", governance::queues(&[])),
            ("report_runs", reports::report_runs(&[])),
            ("reports", reports::all_reports(&[])),
            ("rule_actions", governance::rule_actions(&[])),
            ("scans", history::scans(&[])),
            ("usage_breaches", governance::usage_breaches(&[])),
            ("usage_limits", governance::usage_limits(&[])),
        ],
        _ => Vec::new(),
    };
    empty_tables.into_iter().map(|(name, rows)| definition(database, name, &rows.columns)).collect()
}

pub(crate) fn definition(database: &str, name: &str, columns: &[Column]) -> Arc<Table> {
    let columns = columns.iter().map(HiveColumn::from).collect();
    let storage = StorageDescriptor { columns, ..StorageDescriptor::default() };
    Arc::new(Table { database: database.to_owned(), name: name.to_owned(), storage, ..Table::default() })
}

async fn database_names(catalog: &dyn Catalog) -> Result<Vec<String>> {
    let stored = catalog.databases().await?.into_iter().map(|database| database.name);
    Ok(stored.chain([INFORMATION_SCHEMA.to_owned()]).collect())
}

async fn all_tables(catalog: &dyn Catalog) -> Result<Vec<Arc<Table>>> {
    let mut tables = Vec::new();
    for database in catalog.databases().await? {
        tables.extend(catalog.tables(&database.name).await?);
    }
    tables.extend(definitions(INFORMATION_SCHEMA));
    Ok(tables)
}
