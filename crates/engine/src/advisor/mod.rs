//! Finds what makes tables and queries dearer than they need be, and writes the SQL that mends it.

mod layout;
mod repeats;
mod rewrite;
mod subject;
mod usage;

use std::sync::Arc;

use bytesize::ByteSize;
use itertools::Itertools;
use owlake_base::{Dialect, Result, error};
use owlake_catalog::{Cost, QueryRecord, QueryState, Table, existing_table};
use owlake_syntax::ddl::TableName;

use self::subject::Subject;
use crate::Prices;
use crate::redshift::Relation;
use crate::statement::Statement;
use crate::system_tables::Rows;

/// Athena bills every query for this much, so a smaller table has nothing to save in bytes.
const SMALL_TABLE_BYTES: u64 = 10 << 20;
/// About what a few cores cost, which lets time be ranked beside money.
const DOLLARS_PER_SECOND: f64 = 0.0001;
/// A rough speed of one thread over stored bytes.
const BYTES_PER_SECOND: f64 = (30 << 20) as f64;

struct Finding {
    table: String,
    kind: &'static str,
    evidence: String,
    /// On each run.
    saving: Saving,
    /// As many as the history has, and at least one.
    runs: usize,
    dialect: Dialect,
    fix: String,
}

#[derive(Default)]
struct Saving {
    bytes: f64,
    requests: f64,
    seconds: f64,
}

impl Statement {
    pub(crate) async fn advise(&self, only: Option<&TableName>) -> Result<Rows> {
        let engine = &self.session.engine;
        let mut history = if self.is_describing { Vec::new() } else { engine.catalog.query_history().await? };
        history.retain(|query| query.state == QueryState::Succeeded && query.kind != "UTILITY");
        let (tables, mut findings) = (self.tables_to_advise(only).await?, Vec::new());
        for table in &tables {
            match Subject::study(self, table.clone(), &history).await {
                Ok(subject) => findings.extend(layout::findings(&subject).into_iter().chain(usage::findings(&subject))),
                Err(error) if only.is_some() || error.code.is_stop() => return Err(error),
                Err(error) => self.warn(format!("Table {} was left out: {}", table.qualified_name(), error.message)),
            }
        }
        let reads_one = |query: &&QueryRecord| {
            query.scans.iter().any(|scan| tables.iter().any(|it| it.qualified_name() == scan.table))
        };
        let readers = history.iter().filter(reads_one).collect_vec();
        findings.extend(repeats::findings(self, &readers).await?);

        let worth =
            |finding: &Finding| finding.dollars(&engine.prices) + finding.total(|it| it.seconds) * DOLLARS_PER_SECOND;
        let ranked = findings
            .into_iter()
            .sorted_by(|left, right| worth(right).total_cmp(&worth(left)))
            .zip(1_u32..)
            .collect_vec();
        Ok(Rows::of(&ranked)
            .integer("rank", |(_, rank)| *rank)
            .text("table_name", |(it, _)| &it.table)
            .text("finding", |(it, _)| it.kind)
            .text("evidence", |(it, _)| &it.evidence)
            .bigint("runs", |(it, _)| it.runs as u64)
            .bigint("saved_bytes", |(it, _)| it.total(|saving| saving.bytes) as u64)
            .bigint("saved_requests", |(it, _)| it.total(|saving| saving.requests) as u64)
            .double("saved_seconds", |(it, _)| it.total(|saving| saving.seconds))
            .double("saved_dollars", |(it, _)| it.dollars(&engine.prices))
            .text("dialect", |(it, _)| it.dialect.to_string())
            .text("fix", |(it, _)| &it.fix)
            .finish())
    }

    async fn tables_to_advise(&self, only: Option<&TableName>) -> Result<Vec<Arc<Table>>> {
        let (catalog, mut tables) = (self.session.engine.catalog.as_ref(), Vec::new());
        match only {
            _ if self.is_describing => {}
            None => {
                for database in catalog.databases().await? {
                    tables.extend(
                        catalog
                            .tables(&database.name)
                            .await?
                            .into_iter()
                            .filter(|table| table.view.is_none() && table.require_plain_files().is_ok()),
                    );
                }
            }
            Some(TableName { database, name, position }) => {
                let found = match self.context.dialect {
                    Dialect::Redshift => {
                        match self.find(database.as_deref(), name).await.map_err(|error| error.at(*position))? {
                            (_, Relation::External(table)) => Some(table),
                            _ => None,
                        }
                    }
                    _ => {
                        Some(existing_table(catalog, database.as_ref().unwrap_or(&self.context.database), name).await?)
                    }
                };
                let refusal = || {
                    error!(UnsupportedTableType, "Advice is for external tables, and '{name}' is not one").at(*position)
                };
                tables.push(found.filter(|table| table.view.is_none()).ok_or_else(refusal)?);
            }
        }
        Ok(tables)
    }
}

impl Finding {
    fn total(&self, part: fn(&Saving) -> f64) -> f64 {
        part(&self.saving).max(0.0) * self.runs as f64
    }

    /// Bytes are priced as Athena would bill them.
    fn dollars(&self, prices: &Prices) -> f64 {
        let requests = Cost { tier2_requests: self.total(|it| it.requests) as u64, ..Cost::default() };
        prices.of_requests(&requests) + self.total(|it| it.bytes) / (1_u64 << 40) as f64 * prices.athena_terabyte
    }
}

impl Saving {
    fn of_bytes(bytes: f64) -> Self {
        Self { bytes, seconds: bytes / BYTES_PER_SECOND, ..Self::default() }
    }
}

fn size(bytes: u64) -> ByteSize {
    ByteSize(bytes)
}
