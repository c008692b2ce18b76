//! From a parsed query to an executable plan.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use owlake_base::{Column, Result};
use owlake_optimizer::{Analyzed, Planner};
use sqlparser::ast;

use crate::statement::Statement;

pub(crate) struct PlannedQuery {
    pub planner: Planner,
    pub plan: Arc<dyn ExecutionPlan>,
    pub columns: Vec<Column>,
}

impl Statement {
    pub async fn plan(&self, query: &ast::Query, parameters: &[ast::Expr]) -> Result<PlannedQuery> {
        let (analyzed, columns) = self.analyze(query, parameters).await?;
        let planner = self.session.engine.planner()?;
        let plan = planner.plan(&analyzed, &self.siblings).await?;
        Ok(PlannedQuery { planner, plan, columns })
    }

    /// Why the query would read some table in full on every run.
    pub async fn obstacle_to_reuse(&self, query: &ast::Query) -> Result<Option<String>> {
        let (analyzed, _) = self.analyze(query, &[]).await?;
        self.session.engine.planner()?.obstacle_to_reuse(&analyzed).await
    }

    pub async fn analyze(&self, query: &ast::Query, parameters: &[ast::Expr]) -> Result<(Analyzed, Vec<Column>)> {
        self.analyze_shaped(query, parameters, &Ok).await
    }
}
