//! The steps from a logical plan to an executable one.

use std::sync::Arc;

use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion_execution::TaskContext;
use datafusion_execution::config::SessionConfig;
use datafusion_execution::memory_pool::MemoryLimit;
use datafusion_execution::runtime_env::RuntimeEnv;
use datafusion_expr::LogicalPlan;
use datafusion_physical_plan::ExecutionPlan;
use owlake_base::Result;
use owlake_storage::Warden;

use crate::operators::Exec;
use crate::plan::{Query, Scan, import};
use crate::{Fleet, Rule, Settings, Siblings, estimate, incremental, physical, rules, stages};

type Rewrite = fn(&mut Query) -> datafusion_common::Result<()>;

/// Rules that always pay. They run first, so that estimates are of the partitions that the filters leave.
const REWRITES: &[(Rule, Rewrite)] = &[
    // Filters move more freely through inner joins.
    (Rule::OuterToInner, rules::outer_to_inner),
    (Rule::FilterPushdown, rules::push_filters),
    // These two look for what stands right above a sort or a window, once filters have settled.
    (Rule::LimitPushdown, rules::push_limits),
    (Rule::TopPerGroup, rules::keep_top_per_group),
    // From here on a field is estimated, joined on and saved by as any column is.
    (Rule::SubfieldPruning, rules::make_fields_columns),
];

/// Distinct values are saved as rows, which merge faster than a set for each group.
const BEFORE_REUSE: &[(Rule, Rewrite)] = &[(Rule::DistinctAggregates, rules::group_distinct_values)];

/// Rules that choose by estimates.
const CHOICES: &[(Rule, Rewrite)] = &[
    (Rule::JoinOrder, rules::order_joins),
    // Copies of a subplan have been given the same join order, and nothing yet ties them to their readers.
    (Rule::SharedSubplans, rules::share_subplans),
    // The first makes aggregates without DISTINCT, which the second can split.
    (Rule::DistinctAggregates, rules::group_distinct_values),
    (Rule::EarlyAggregation, rules::aggregate_before_joins),
    // Last, since a scan that waits for a join must stay on that join's probe side.
    (Rule::DynamicFilters, rules::add_dynamic_filters),
];

pub struct Analyzed {
    pub plan: LogicalPlan,
    /// If the query reads the clock, its plan at quite another time. That shows which of its constants will move.
    pub later: Option<LogicalPlan>,
}

pub struct Planner {
    settings: Settings,
    session: SessionState,
    fleet: Option<Arc<dyn Fleet>>,
}

impl Planner {
    pub fn new(settings: Settings, runtime: Arc<RuntimeEnv>, warden: Arc<dyn Warden>) -> Self {
        let config = SessionConfig::new()
            .with_target_partitions(settings.threads)
            .with_create_default_catalog_and_schema(false)
            .with_extension(Arc::new(warden));
        let session = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).build();
        Self { settings, session, fleet: None }
    }

    pub fn with_fleet(self, fleet: Option<Arc<dyn Fleet>>) -> Self {
        Self { fleet, ..self }
    }

    /// The result has the columns of the query's plan, in order, and can be executed once.
    pub async fn plan(&self, analyzed: &Analyzed, siblings: &Siblings) -> Result<Arc<dyn ExecutionPlan>> {
        let mut query = self.rewritten(&analyzed.plan)?;
        estimate::gather(&mut query).await?;
        let has_no_cache = |scan: &Scan| scan.lake_table().is_some_and(|table| table.store().saved_state().is_none());
        if query.root.plan.scans().any(has_no_cache) {
            incremental::rule_out(&mut query.root.plan, incremental::CACHING_IS_OFF);
        } else if !self.settings.allows(Rule::Incremental) {
            incremental::rule_out(&mut query.root.plan, "the rule 'incremental' is off");
        } else {
            let later = self.prepare_for_reuse(&mut query, analyzed)?;
            incremental::mark(&mut query, later, siblings, self.memory_limit()).await?;
        }
        self.apply(CHOICES, &mut query)?;
        rules::prune_columns(&mut query);
        self.apply(&[(Rule::SubfieldPruning, rules::drop_unused_parts)], &mut query)?;
        incremental::isolate(&mut query);
        if self.settings.allows(Rule::SharedSubplans) {
            incremental::share_duplicates(&mut query);
        }
        physical::open_scans(&mut query, &self.session).await?;
        let crew = match self.fleet.as_ref().filter(|fleet| stages::is_wanted(&query, fleet.reach())) {
            Some(fleet) => Some(fleet.enlist().await?),
            None => None,
        };
        Ok(physical::build(&query, analyzed.plan.schema().as_arrow(), &self.settings, crew)?)
    }

    /// Brings the rows that agree in the columns `keys` next to each other, in one stream. Among them rows are in
    /// `order`, which is columns and whether they ascend, or else in the order that the plan gave them.
    pub fn cluster(&self, plan: Exec, keys: &[usize], order: &[(usize, bool)]) -> Result<Exec> {
        Ok(physical::cluster(plan, keys, order, self.settings.threads)?)
    }

    /// Why the query would read some table in full on every run, even with caching on.
    pub async fn obstacle_to_reuse(&self, analyzed: &Analyzed) -> Result<Option<String>> {
        let mut query = self.rewritten(&analyzed.plan)?;
        estimate::gather(&mut query).await?;
        let later = self.prepare_for_reuse(&mut query, analyzed)?;
        incremental::obstacle(query, later)
    }

    fn rewritten(&self, plan: &LogicalPlan) -> Result<Query> {
        let mut query = import(plan)?;
        self.apply(REWRITES, &mut query)?;
        rules::prune_columns(&mut query);
        Ok(query)
    }

    /// Gives the query as it would be later, if that differs.
    fn prepare_for_reuse(&self, query: &mut Query, analyzed: &Analyzed) -> Result<Option<Query>> {
        let mut later = analyzed.later.as_ref().map(|plan| self.rewritten(plan)).transpose()?;
        later.iter_mut().chain([query]).try_for_each(|query| self.apply(BEFORE_REUSE, query))?;
        Ok(later)
    }

    fn memory_limit(&self) -> u64 {
        match self.session.runtime_env().memory_pool.memory_limit() {
            MemoryLimit::Finite(bytes) => bytes as u64,
            MemoryLimit::Infinite | MemoryLimit::Unknown => u64::MAX,
        }
    }

    pub fn task_context(&self) -> Arc<TaskContext> {
        self.session.task_ctx()
    }

    fn apply(&self, rules: &[(Rule, Rewrite)], query: &mut Query) -> datafusion_common::Result<()> {
        rules.iter().filter(|(rule, _)| self.settings.allows(*rule)).try_for_each(|(_, rewrite)| rewrite(query))
    }
}
