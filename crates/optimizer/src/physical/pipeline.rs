//! The small steps that every operator is built from: projecting, filtering, shuffling and sorting.

use std::sync::Arc;

use datafusion_common::Result;
use datafusion_expr::Expr;
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_expr::{LexOrdering, Partitioning, PhysicalExprRef, PhysicalSortExpr};
use datafusion_physical_plan::ExecutionPlanProperties;
use datafusion_physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion_physical_plan::filter::FilterExecBuilder;
use datafusion_physical_plan::limit::GlobalLimitExec;
use datafusion_physical_plan::projection::ProjectionExec;
use datafusion_physical_plan::repartition::RepartitionExec;
use datafusion_physical_plan::sorts::sort::SortExec;
use datafusion_physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use itertools::Itertools;

use super::compile::Compiler;
use crate::operators::{Exec, MergeSorted, Operation, OperationExec, Sort};
use crate::plan::{ColumnId, ColumnSet, Definition};
use crate::stages::{self, Board};

pub struct Pipeline {
    pub exec: Exec,
}

impl From<Exec> for Pipeline {
    fn from(exec: Exec) -> Self {
        Self { exec }
    }
}

impl Pipeline {
    pub fn compiler(&self) -> Result<Compiler> {
        Compiler::new(self.exec.schema())
    }

    pub fn columns(&self) -> Vec<ColumnId> {
        self.exec.schema().fields().iter().filter_map(|field| ColumnId::named(field.name())).collect()
    }

    pub fn streams(&self) -> usize {
        self.exec.output_partitioning().partition_count()
    }

    pub fn then(self, operation: impl Operation) -> Self {
        OperationExec::over(self.exec, Arc::new(operation)).into()
    }

    pub fn project(self, columns: impl IntoIterator<Item = (Expr, String)>) -> Result<Self> {
        let compiler = self.compiler()?;
        let columns = columns.into_iter().map(|(expr, name)| Ok((compiler.expr(&expr)?, name)));
        Ok(Self { exec: Arc::new(ProjectionExec::try_new(columns.collect::<Result<Vec<_>>>()?, self.exec)?) })
    }

    /// Keeps the columns that are `wanted`, and adds `definitions` after them.
    pub fn compute(self, wanted: &ColumnSet, definitions: &[Definition]) -> Result<Self> {
        let kept = self.columns().into_iter().filter(|column| wanted.contains(column)).collect_vec();
        if definitions.is_empty() && kept.len() == self.exec.schema().fields().len() {
            return Ok(self);
        }
        let added = definitions.iter().map(|definition| (definition.expr.clone(), definition.column.to_string()));
        self.project(kept.iter().map(|column| (column.expr(), column.to_string())).chain(added))
    }

    /// Gives the columns their identities, by position, where an operator has named them itself.
    pub fn rename(self, columns: impl IntoIterator<Item = ColumnId>) -> Result<Self> {
        let renamed = self.by_position().into_iter().zip(columns).map(|((expr, _), column)| (expr, column.to_string()));
        Ok(Self { exec: Arc::new(ProjectionExec::try_new(renamed, self.exec)?) })
    }

    pub fn by_position(&self) -> Vec<(PhysicalExprRef, String)> {
        let schema = self.exec.schema();
        let names = schema.fields().iter().map(|field| field.name());
        names.enumerate().map(|(index, name)| (Arc::new(Column::new(name, index)) as _, name.clone())).collect()
    }

    pub fn filter(self, predicate: PhysicalExprRef, wanted: &ColumnSet) -> Result<Self> {
        let kept = self.columns().iter().positions(|column| wanted.contains(column)).collect();
        Ok(Self { exec: Arc::new(FilterExecBuilder::new(predicate, self.exec).apply_projection(Some(kept))?.build()?) })
    }

    /// Merges the streams into one, in no particular order.
    pub fn gather(self) -> Result<Self> {
        Ok(self.collect()?.gather_on_each_machine())
    }

    pub fn gather_on_each_machine(self) -> Self {
        if self.streams() == 1 { self } else { Self { exec: Arc::new(CoalescePartitionsExec::new(self.exec)) } }
    }

    /// The workers that each have some of the rows, unless one machine has all.
    pub fn spread(&self) -> Option<Arc<Board>> {
        stages::spread_of(&self.exec)
    }

    /// Brings the streams to one machine.
    pub fn collect(self) -> Result<Self> {
        Ok(match self.spread() {
            Some(board) => board.collect(self.exec)?.into(),
            None => self,
        })
    }

    pub fn shuffle(self, keys: Vec<PhysicalExprRef>, streams: usize) -> Result<Self> {
        if let Some(board) = self.spread() {
            return Ok(board.shuffle(self.exec, keys)?.into());
        }
        Ok(Self { exec: Arc::new(RepartitionExec::try_new(self.exec, Partitioning::Hash(keys, streams))?) })
    }

    /// Whether rows with equal `keys` are sure to be in the same stream.
    pub fn is_grouped_by(&self, keys: &[PhysicalExprRef]) -> bool {
        let is_key = |hashed: &PhysicalExprRef| keys.contains(hashed);
        self.streams() == 1 && self.spread().is_none()
            || matches!(self.exec.output_partitioning(), Partitioning::Hash(hashed, _) if hashed.iter().all(is_key))
    }

    /// Brings rows with equal `keys` into the same stream.
    pub fn group_by(self, keys: Vec<PhysicalExprRef>, streams: usize) -> Result<Self> {
        if self.is_grouped_by(&keys) {
            Ok(self)
        } else if keys.is_empty() || streams == 1 && self.spread().is_none() {
            self.gather()
        } else {
            self.shuffle(keys, streams)
        }
    }

    pub fn sort_each(self, keys: Vec<PhysicalSortExpr>, fetch: Option<usize>) -> Result<Self> {
        self.sort_each_within(keys, fetch, usize::MAX)
    }

    pub fn sort_each_within(self, keys: Vec<PhysicalSortExpr>, fetch: Option<usize>, max_bytes: usize) -> Result<Self> {
        let Some(keys) = LexOrdering::new(keys) else { return Ok(self) };
        if fetch.is_none() && self.exec.equivalence_properties().ordering_satisfy(keys.clone())? {
            return Ok(self);
        }
        let sort = SortExec::new(keys.clone(), self.exec).with_preserve_partitioning(true).with_fetch(fetch);
        Ok(OperationExec::instead_of(&sort, Sort { keys, fetch, max_bytes }).into())
    }

    pub fn sort_all(self, keys: Vec<PhysicalSortExpr>, fetch: Option<usize>) -> Result<Self> {
        // A worker merges its own streams first. Sent side by side, one could fill the buffer that another waits behind.
        self.sort_each(keys.clone(), fetch)?.merge(keys.clone(), fetch)?.collect()?.merge(keys, fetch)
    }

    fn merge(self, keys: Vec<PhysicalSortExpr>, fetch: Option<usize>) -> Result<Self> {
        let Some(keys) = LexOrdering::new(keys).filter(|_| self.streams() > 1) else {
            return Ok(self.gather_on_each_machine());
        };
        let merge = SortPreservingMergeExec::new(keys.clone(), self.exec).with_fetch(fetch);
        Ok(OperationExec::instead_of(&merge, MergeSorted(Sort { keys, fetch, max_bytes: usize::MAX })).into())
    }

    pub fn limit(self, skip: usize, fetch: Option<usize>) -> Result<Self> {
        Ok(Self { exec: Arc::new(GlobalLimitExec::new(self.gather()?.exec, skip, fetch)) })
    }
}
