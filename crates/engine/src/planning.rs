//! From a parsed query to an executable plan.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::physical_plan::ExecutionPlan;
use owlake_base::{Column, Result};
use owlake_optimizer::{Analyzed, Planner};
use sqlparser::ast;

use crate::User;
use crate::governor::{Route, Share};
use crate::statement::Statement;

pub(crate) struct PlannedQuery {
    pub planner: Planner,
    pub plan: Arc<dyn ExecutionPlan>,
    pub columns: Vec<Column>,
}

impl Statement {
    pub async fn plan(&self, query: &ast::Query, parameters: &[ast::Expr]) -> Result<PlannedQuery> {
        let (analyzed, columns) = self.analyze(query, parameters).await?;
        // Drivers ask for constants and for the catalog, and an operator must see why a queue is full.
        let is_constant = query.body.as_select().is_some_and(|select| select.from.is_empty());
        let needs_no_turn = {
            let facts = self.facts.lock();
            !facts.reads_tables && (is_constant || facts.reads_system_tables)
        };
        let planner = if needs_no_turn { self.planner_with(None)? } else { self.planner().await? };
        let plan = planner.plan(&analyzed, &self.siblings).await?;
        Ok(PlannedQuery { planner, plan, columns })
    }

    /// Waits for the statement's turn in its queue.
    pub async fn planner(&self) -> Result<Planner> {
        let User { name, groups, .. } = self.session.user();
        let route = Route {
            groups: groups.into_iter().chain([name]).collect(),
            query_group: self.work.settings().get("query_group").to_owned(),
            is_spared: ["COPY", "ANALYZE", "VACUUM"].contains(&self.facts.lock().label.tag),
        };
        self.planner_with(self.governor.admit(route).await?)
    }

    fn planner_with(&self, share: Option<Share>) -> Result<Planner> {
        let engine = &self.session.engine;
        let cpu_share = share.as_ref().map_or(1.0, |share| share.threads as f64 / engine.threads() as f64);
        let memory_share =
            share.as_ref().map(|share| share.memory_bytes.load(Relaxed) as f64 / engine.memory_limit as f64);
        let fleet = self.fleet(cpu_share, memory_share.filter(|share| *share < 1.0));
        Ok(engine.planner(share, self.governor.clone())?.with_fleet(fleet))
    }

    /// Why the query would read some table in full on every run.
    pub async fn obstacle_to_reuse(&self, query: &ast::Query) -> Result<Option<String>> {
        let (analyzed, _) = self.analyze(query, &[]).await?;
        self.planner_with(None)?.obstacle_to_reuse(&analyzed).await
    }

    pub async fn analyze(&self, query: &ast::Query, parameters: &[ast::Expr]) -> Result<(Analyzed, Vec<Column>)> {
        self.analyze_shaped(query, parameters, &Ok).await
    }
}
