//! Says what a statement would read, without running it.

use owlake_base::{Result, Unit};
use owlake_catalog::Cost;
use owlake_syntax::ast::{Expr, Query};
use owlake_syntax::redshift::Command as Redshift;
use owlake_syntax::{Statement as Parsed, ddl};

use crate::governor::describe_amount;
use crate::statement::Statement;
use crate::system_tables::Rows;

/// Whether it only shapes the session, so that the statements after it mean what they would.
pub(crate) fn is_harmless(parsed: &Parsed) -> bool {
    match parsed {
        Parsed::Redshift(command) => matches!(**command, Redshift::Setting(_)),
        other => {
            matches!(other, Parsed::Command(ddl::Command::Use(_)) | Parsed::Prepare { .. } | Parsed::Deallocate { .. })
        }
    }
}

fn query_within(parsed: Parsed) -> Option<Box<Query>> {
    match parsed {
        Parsed::Query(query) | Parsed::Explain { query, .. } => Some(query),
        Parsed::Write(write) => Some(write.query),
        Parsed::Redshift(command) => match *command {
            Redshift::CreateTable(create) => create.query,
            Redshift::CreateExternalTable { query, .. } => query,
            Redshift::CreateView(view) if view.materialized.is_some() => view.query.query().ok(),
            Redshift::Insert(insert) => insert.query,
            Redshift::ChangeRows(change) => Some(change.chosen),
            Redshift::Unload(unload) => Some(unload.query),
            _ => None,
        },
        _ => None,
    }
}

impl Statement {
    /// A row for each scan, and a note with the whole. `None` if the statement has no query.
    pub(crate) async fn dry_run(&self, parsed: Parsed, parameters: &[Expr]) -> Result<Option<Rows>> {
        let Some(query) = query_within(parsed) else {
            self.note("Not run, and not estimated: it has no query of its own.".to_owned());
            return Ok(None);
        };
        let (plan, mut scans) = (self.plan(&query, parameters).await?.plan, Vec::new());
        for scan in owlake_optimizer::scans_in(&plan) {
            scans.push((scan.figures(), scan.rehearse().await?));
        }
        let (engine, listings) = (&self.session.engine, self.scans.store().usage().list_requests);
        let external = scans.iter().filter(|(figures, _)| !engine.is_in_warehouse(&figures.location));
        let total = Cost {
            bytes_scanned: external.map(|(_, it)| it.bytes_scanned).sum(),
            tier1_requests: listings,
            tier2_requests: scans.iter().map(|(_, it)| it.get_requests).sum(),
            ..Cost::default()
        };
        let dollars = engine.prices.of_requests(&total);
        self.note(format!(
            "It would scan up to about {} of external data, in {} ({listings} LIST) for {} (Athena: +{}).",
            describe_amount(total.bytes_scanned as f64, Unit::Bytes),
            describe_amount(total.requests() as f64, Unit::Requests),
            describe_amount(dollars, Unit::Dollars),
            describe_amount(engine.prices.of_athena_query(total.bytes_scanned), Unit::Dollars),
        ));
        if let Err(reason) = self.governor.caps().check(&total, dollars, 0.0) {
            self.warn(format!("It may be stopped. {}.", reason.message));
        }
        let rows = Rows::of(&scans)
            .text("table_name", |(figures, _)| &figures.table)
            .optional_bigint("partitions", |(figures, it)| figures.partitions_total.map(|_| it.partitions))
            .bigint("files", |(_, it)| it.files)
            .bigint("files_reused", |(_, it)| it.files_reused)
            .bigint("bytes_scanned", |(_, it)| it.bytes_scanned)
            .bigint("get_requests", |(_, it)| it.get_requests)
            .double("dollars", |(_, it)| {
                engine.prices.of_requests(&Cost { tier2_requests: it.get_requests, ..Cost::default() })
            });
        Ok(Some(rows.finish()))
    }
}
