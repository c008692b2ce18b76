//! Opens tables, and ties their scans to the joins that they wait for.

use std::sync::Arc;

use datafusion_catalog::Session;
use datafusion_common::{Result, internal_err};
use datafusion_physical_expr::conjunction;
use datafusion_physical_plan::ExecutionPlan;
use futures::future::try_join_all;
use itertools::Itertools;
use owlake_formats::ScanExec;

use super::Builder;
use super::compile::Compiler;
use super::pipeline::Pipeline;
use crate::incremental::{Cuts, Cutter, Fragment, Lane, Ledger};
use crate::operators::{Subscription, TakeTurns};
use crate::plan::expression::columns_of;
use crate::plan::{ColumnSet, Query, Scan};
use crate::stages::Placed;

pub async fn open_scans(query: &mut Query, session: &dyn Session) -> Result<()> {
    let scans = query.plans_mut().flat_map(|plan| plan.scans_mut()).collect_vec();
    try_join_all(scans.into_iter().map(|scan| open(scan, session))).await.map(drop)
}

async fn open(scan: &mut Scan, session: &dyn Session) -> Result<()> {
    scan.opened = Some(scan.table.scan(session, Some(&scan.projection), &scan.table_filters()?, scan.limit).await?);
    Ok(())
}

impl Builder<'_> {
    pub(super) fn scan(&mut self, scan: &Scan, wanted: &ColumnSet) -> Result<Pipeline> {
        let Some(opened) = scan.opened.clone() else { return internal_err!("{} was not opened", scan.name) };
        let columns = scan.output_columns();
        let Some(lake_scan) = opened.downcast_ref::<ScanExec>() else {
            // Such as a system table, or the rows of a COPY.
            let rows = Pipeline::from(opened);
            return if self.board.is_some() { rows.then(Placed::Home) } else { rows }.rename(columns);
        };

        let compiler = Compiler::new(opened.schema())?;
        let renamed = Compiler::new(self.symbols.schema(columns.iter().copied()))?;
        let (mut prunings, mut row_tests) = (Vec::new(), Vec::new());
        for (publication, value) in &scan.subscriptions {
            let subscription = Subscription::new(compiler.expr(&scan.in_table_terms(value)?)?, opened.schema());
            prunings.push(subscription.pruning.clone());
            if !columns_of(value).into_iter().all(|column| scan.is_partition_key(column)) {
                row_tests.push(subscription.row_test(renamed.expr(value)?));
            }
            self.subscriptions.entry(*publication).or_default().push(subscription);
        }
        let (placed, mut lake_scan) =
            (self.board.map(|board| board.place(scan)), lake_scan.with_dynamic_filters(prunings));
        if let Some(board) = self.board.filter(|_| placed.as_ref().is_some_and(Placed::is_spread)) {
            lake_scan = lake_scan.with_streams(board.threads);
        }
        scan.saving.obstacle().into_iter().for_each(|reason| lake_scan.note_obstacle_to_reuse(reason.to_owned()));
        let mut pipeline = match scan.fragment() {
            Some(fragment) => self.growing_scan(scan, fragment, &lake_scan, placed)?,
            None => start(Arc::new(lake_scan), placed).rename(columns)?,
        };
        if scan.limit.is_some() && pipeline.spread().is_some() {
            pipeline = pipeline.limit(0, scan.limit)?;
        }
        if row_tests.is_empty() { Ok(pipeline) } else { pipeline.filter(conjunction(row_tests), wanted) }
    }

    /// The window is no condition of this scan: it is applied as the rows are given their cells.
    fn growing_scan(
        &mut self,
        scan: &Scan,
        fragment: &Arc<Fragment>,
        opened: &ScanExec,
        placed: Option<Placed>,
    ) -> Result<Pipeline> {
        let (before, after) = fragment.window.as_ref().map_or((scan.filters.clone(), vec![]), |it| it.divide(scan));
        let before: Vec<_> = before.iter().map(|condition| scan.in_table_terms(condition)).try_collect()?;
        let ledger = Arc::new(Ledger::new(
            fragment.clone(),
            Cutter::new(Cuts::new(fragment, scan, opened.schema())?, Lane::ONLY)?,
        ));
        let gated = Arc::new(opened.with_gate(ledger.clone(), &before));
        self.growing = Some((ledger, gated.clone()));
        let pipeline = start(gated, placed).rename(scan.output_columns())?;
        if after.is_empty() {
            return Ok(pipeline);
        }
        let predicate = pipeline.compiler()?.predicate(after)?;
        pipeline.filter(predicate, &scan.output_columns().into_iter().collect())
    }
}

fn start(scan: Arc<ScanExec>, placed: Option<Placed>) -> Pipeline {
    match placed {
        Some(placed) => Pipeline { exec: scan }.then(placed),
        None => Pipeline { exec: scan }.then(TakeTurns),
    }
}
