//! A scan as plain data, for another machine to run. Its expressions travel beside it.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion_expr::Expr;
use datafusion_physical_expr::expressions::DynamicFilterPhysicalExpr;
use owlake_base::Result;
use owlake_catalog::Table;
use owlake_storage::Role;
use serde::{Deserialize, Serialize};

use super::exec::Scan;
use super::post::Post;
use super::{Dispatcher, ScanDescription, ScanExec, Watcher};
use crate::context::TablePlan;
use crate::figures::Counters;
use crate::subfields::Selection;
use crate::{LakeTable, ScanContext, TableColumn};

#[derive(Serialize, Deserialize)]
pub struct PortableScan {
    table: Arc<Table>,
    role: Option<Role>,
    columns: Vec<TableColumn>,
    selections: BTreeMap<usize, Selection>,
    description: ScanDescription,
    plan: TablePlan,
}

impl ScanExec {
    /// A worker is sent its files, and so needs no partitions.
    pub fn portable(&self, with_partitions: bool) -> PortableScan {
        let (table, mut description) = (&self.scan.table, self.scan.description.clone());
        description.partitions.selected.retain(|_| with_partitions);
        PortableScan {
            table: table.table.clone(),
            role: table.store().role().cloned(),
            columns: table.columns().to_vec(),
            selections: table.selections.clone(),
            description,
            plan: table.scans.plan_of(&table.folder),
        }
    }

    /// Makes it read what the coordinator's scan of this `number` hands out.
    pub fn fed_by(&self, dispatcher: Arc<dyn Dispatcher>, number: usize, watcher: Option<Arc<dyn Watcher>>) -> Self {
        let counters = Arc::new(Counters::new(&self.scan.table.table, &self.scan.description).numbered(number));
        Self::from_scan(Scan {
            post: Some(Arc::new(Post::new(dispatcher, watcher))),
            counters,
            ..Scan::clone(&self.scan)
        })
    }

    pub fn conditions(&self) -> &[Expr] {
        &self.scan.conditions
    }

    pub fn dynamic_filters(&self) -> &[Arc<DynamicFilterPhysicalExpr>] {
        &self.scan.join_filters
    }
}

impl PortableScan {
    pub fn open(self, conditions: Vec<Expr>, scans: Arc<ScanContext>) -> Result<ScanExec> {
        let table = LakeTable::new(self.table, scans.as_role(self.role))?.with_columns(self.columns, self.selections);
        table.scans.update_plan(&table.folder, |plan| *plan = self.plan);
        Ok(ScanExec::new(table, self.description, conditions))
    }
}
