//! Finds the partitions that a query's conditions leave, before any of them is listed.

mod index_filter;
mod key_values;
mod listed_values;
mod projection;
pub(crate) mod time;

use std::sync::Arc;

use datafusion_expr::Expr;
use itertools::Itertools;
use owlake_base::{Dialect, Result};
use owlake_catalog::{PartitionFilter, StorageDescriptor};
use owlake_storage::{Location, StoredFile};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub(crate) use key_values::key_values;
pub use key_values::partition_array;

use self::time::TimeWindow;
use crate::LakeTable;
use crate::listing::tail;
use crate::manifest::{self, MANIFEST_FLAG};
use crate::row_filter::RowFilter;
use crate::table::Stage;

/// A table without partition keys has one partition: its own folder.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PartitionSet {
    /// Sorted by folder.
    pub selected: Vec<Arc<ScanPartition>>,
    pub table_partitions: u64,
    /// Whether the table may have more: an outside metastore only tells of those that were asked for.
    pub is_uncounted: bool,
    /// As far as the catalog knows.
    pub table_files: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ScanPartition {
    pub folder: Location,
    /// One for each key, as the catalog spells it.
    pub values: Vec<String>,
    /// Present where it differs from the table's.
    pub storage: Option<Box<StorageDescriptor>>,
    /// This and the next two are guesses from an earlier listing.
    pub files: Option<u64>,
    pub bytes: Option<u64>,
    /// How far into a listing of the table the folder starts.
    pub files_before: u64,
    /// The data files, where they are known already and the folder is not to be listed.
    pub listed: Option<Vec<StoredFile>>,
    /// A file that names the data files, in place of the folder.
    pub manifest: Option<Location>,
    /// A manifest may name a file again. Its second mentions are a partition of their own, with 1 here.
    pub repeat: u32,
}

impl ScanPartition {
    /// With no key, and nothing known of its files.
    pub fn at(folder: Location) -> Self {
        Self {
            folder,
            values: vec![],
            storage: None,
            files: None,
            bytes: None,
            files_before: 0,
            listed: None,
            manifest: None,
            repeat: 0,
        }
    }

    /// Where the folder's files are likely to end in a listing of the table.
    pub fn files_through(&self) -> u64 {
        self.files_before + self.files.unwrap_or(1)
    }
}

/// What a query has loaded from the catalog, since planning and each scan of a table ask alike.
#[derive(Debug, Default)]
pub(crate) struct PartitionCache(Mutex<Vec<CachedLoad>>);

#[derive(Debug)]
struct CachedLoad {
    table: String,
    filters: Vec<PartitionFilter>,
    partitions: Arc<OnceCell<PartitionSet>>,
}

impl PartitionCache {
    fn slot(&self, table: String, filters: &[PartitionFilter]) -> Arc<OnceCell<PartitionSet>> {
        let mut loads = self.0.lock();
        if let Some(load) = loads.iter().find(|load| load.table == table && load.filters == filters) {
            return load.partitions.clone();
        }
        let partitions = Arc::new(OnceCell::new());
        loads.push(CachedLoad { table, filters: filters.to_vec(), partitions: partitions.clone() });
        partitions
    }
}

/// Those of a table that is listed by its tail come with their files.
pub(crate) async fn select_partitions(table: &LakeTable, conditions: &[Expr]) -> Result<PartitionSet> {
    let window = TimeWindow::of(&table.table, conditions)?;
    let conditions = table.conditions_at(Stage::Partition, conditions);
    let filter = index_filter::index_filter(table, &conditions);
    let mut partitions = match &table.own_partitions {
        Some(own) => narrow(table, own.clone(), &conditions, window.as_ref())?,
        None if table.table.has_projection() && !table.key_columns().is_empty() => {
            projection::project(table, &conditions, &filter, window.as_ref())?
        }
        None => {
            let filters = listed_values::with_listed_values(table, &conditions, filter).await?;
            let slot = table.scans.partitions.slot(table.table.qualified_name(), &filters);
            narrow(table, slot.get_or_try_init(|| load(table, &filters)).await?.clone(), &conditions, window.as_ref())?
        }
    };
    if let Some(warning) = window.and_then(|window| window.warning(&table.table, &partitions.selected)) {
        table.scans.warn(warning);
    }
    if table.own_partitions.is_none() && partitions.selected.iter().any(|partition| partition.manifest.is_some()) {
        manifest::fill_in(table, &mut partitions).await?;
    } else if table.own_partitions.is_none() {
        tail::fill_in(table, &mut partitions.selected).await?;
    }
    Ok(partitions)
}

/// The catalog's index answers the plain conditions on keys. All of them are then evaluated on what it returns.
fn narrow(
    table: &LakeTable,
    mut partitions: PartitionSet,
    conditions: &[&Expr],
    window: Option<&TimeWindow>,
) -> Result<PartitionSet> {
    if let Some(window) = window {
        partitions.selected.retain(|partition| window.keeps(|key| partition.values.get(key).map(String::as_str)));
    }
    if !conditions.is_empty() {
        let keys = key_values(table, &partitions.selected)?;
        let kept = RowFilter::new(conditions.iter().copied(), keys.schema_ref())?.evaluate(&keys)?;
        partitions.selected = kept.values().set_indices().map(|index| partitions.selected[index].clone()).collect();
    }
    Ok(partitions)
}

/// Those that pass any of the filters.
async fn load(table: &LakeTable, filters: &[PartitionFilter]) -> Result<PartitionSet> {
    let definition = &table.table;
    if definition.partition_keys.is_empty() {
        let location = Location::parse(&definition.storage.location)?;
        let may_be_file = definition.dialect == Dialect::Redshift && location != table.folder;
        let manifest = (may_be_file && table.store().head(&location).await?.is_some()).then_some(location);
        let selected = vec![Arc::new(ScanPartition { manifest, ..ScanPartition::at(table.folder.clone()) })];
        return Ok(PartitionSet { selected, table_partitions: 1, table_files: 0, is_uncounted: false });
    }
    let catalog = table
        .scans
        .catalog
        .as_ref()
        .ok_or_else(|| owlake_base::error!(GenericInternalError, "A worker has no catalog"))?;
    let totals = catalog.partition_totals(definition).await?;
    let mut found = Vec::new();
    for filter in filters {
        found.extend(catalog.partitions(definition, filter).await?);
    }
    if filters.len() > 1 {
        found = found.into_iter().unique_by(|partition| partition.values.clone()).collect();
    }
    let mut partitions = Vec::new();
    for partition in found {
        let location = Location::parse(&partition.location)?;
        partitions.push(ScanPartition {
            manifest: partition.parameters.contains_key(MANIFEST_FLAG).then(|| location.clone()),
            values: partition.values,
            storage: partition.storage,
            files: partition.size.map(|size| size.files),
            bytes: partition.size.map(|size| size.bytes),
            ..ScanPartition::at(location.folder())
        });
    }
    let mut files_before = 0;
    let place = |partition: ScanPartition| {
        let placed = ScanPartition { files_before, ..partition };
        files_before = placed.files_through();
        Arc::new(placed)
    };
    let (table_partitions, table_files) =
        totals.map_or((partitions.len() as u64, 0), |it| (it.partitions, it.size.files));
    let is_uncounted = totals.is_none() && filters.iter().any(|filter| !filter.conditions.is_empty());
    let selected = partitions.into_iter().sorted_by(|left, right| left.folder.cmp(&right.folder)).map(place).collect();
    Ok(PartitionSet { selected, table_partitions, is_uncounted, table_files })
}
