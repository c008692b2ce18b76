//! What the scans of one query share.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use owlake_base::{Result, bail};
use owlake_catalog::Catalog;
use owlake_storage::{Location, Role, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::figures::{Counters, ScanFigures};
use crate::listing::PageCache;
use crate::listing::tail::{TailCache, TailListing};
use crate::losses;
use crate::partitions::PartitionCache;
use crate::reader::ByteCache;

/// One for each query. What it holds in memory ends with the query.
#[derive(Debug)]
pub struct ScanContext {
    store: Store,
    /// A worker has none.
    pub(crate) catalog: Option<Arc<dyn Catalog>>,
    /// The query's clock, for projected ranges that end at NOW.
    pub(crate) now: DateTime<Utc>,
    pub(crate) partitions: PartitionCache,
    pub(crate) pages: PageCache,
    pub(crate) tails: TailCache,
    pub(crate) bytes: ByteCache,
    table_plans: Mutex<HashMap<Location, TablePlan>>,
    started_scans: Arc<Mutex<Vec<Arc<Counters>>>>,
    warnings: Arc<Mutex<Vec<String>>>,
    bad_values: Arc<AtomicU64>,
    /// The query's contexts that differ from this one in their role alone.
    roles: Arc<Mutex<HashMap<Option<Role>, Weak<Self>>>>,
    max_bad_values: OnceLock<u64>,
}

/// What planning has learnt of a table that bears on how to fetch it.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct TablePlan {
    pub scans: usize,
    pub is_one_small_remote_block: bool,
}

impl ScanContext {
    pub fn new(store: Store, catalog: Arc<dyn Catalog>, now: DateTime<Utc>) -> Arc<Self> {
        Arc::new(Self::empty(store, Some(catalog), now))
    }

    pub fn for_worker(store: Store, now: DateTime<Utc>) -> Arc<Self> {
        Arc::new(Self::empty(store, None, now))
    }

    /// A context that has listed nothing yet, and that shares this one's figures and warnings.
    pub fn afresh(&self, now: DateTime<Utc>) -> Arc<Self> {
        Arc::new(self.sibling(self.store.clone(), now))
    }

    /// The same for files that are reached as `role`, or else with the process's own credentials.
    pub fn as_role(self: &Arc<Self>, role: Option<Role>) -> Arc<Self> {
        if self.store.role() == role.as_ref() {
            return self.clone();
        }
        let mut roles = self.roles.lock();
        roles.insert(self.store.role().cloned(), Arc::downgrade(self));
        roles.get(&role).and_then(Weak::upgrade).unwrap_or_else(|| {
            let sibling = self.sibling(self.store.as_role(role.clone()), self.now);
            let context = Arc::new(Self { bad_values: self.bad_values.clone(), roles: self.roles.clone(), ..sibling });
            roles.insert(role, Arc::downgrade(&context));
            context
        })
    }

    fn sibling(&self, store: Store, now: DateTime<Utc>) -> Self {
        Self {
            started_scans: self.started_scans.clone(),
            warnings: self.warnings.clone(),
            tails: self.tails.afresh(),
            max_bad_values: self.max_bad_values.clone(),
            ..Self::empty(store, self.catalog.clone(), now)
        }
    }

    /// The same for files of our own, which may lie outside the paths that statements are confined to.
    pub fn unconfined(&self) -> Arc<Self> {
        let (started_scans, warnings) = (self.started_scans.clone(), self.warnings.clone());
        Arc::new(Self {
            started_scans,
            warnings,
            ..Self::empty(self.store.unconfined(), self.catalog.clone(), self.now)
        })
    }

    fn empty(store: Store, catalog: Option<Arc<dyn Catalog>>, now: DateTime<Utc>) -> Self {
        Self {
            store,
            catalog,
            now,
            partitions: PartitionCache::default(),
            pages: PageCache::default(),
            tails: TailCache::default(),
            bytes: ByteCache::default(),
            table_plans: Mutex::default(),
            started_scans: Arc::default(),
            warnings: Arc::default(),
            bad_values: Arc::default(),
            roles: Arc::default(),
            max_bad_values: OnceLock::new(),
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The figures so far of each scan that has started.
    pub fn figures(&self) -> Vec<ScanFigures> {
        self.started_scans.lock().iter().map(|counters| counters.figures()).collect()
    }

    /// On a worker: the same, each with the number that the coordinator knows it by.
    pub fn numbered_figures(&self) -> Vec<(usize, ScanFigures)> {
        self.started_scans.lock().iter().map(|counters| (counters.number, counters.figures())).collect()
    }

    /// On a worker: those that its figures do not tell of.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// What the user should know beside the result.
    pub fn warnings(&self) -> Vec<String> {
        let about_losses = self.figures().into_iter().flat_map(|scan| losses::warnings(&scan.table, &scan.losses));
        let others = self.warnings.lock().clone();
        others.into_iter().chain(self.store.cache_warning()).chain(about_losses).unique().collect()
    }

    /// The tables whose listings may be out of date, and by how much.
    pub fn tail_listings(&self) -> Vec<TailListing> {
        self.tails.listings()
    }

    /// The oldest of their times.
    pub fn last_full_listing(&self) -> Option<DateTime<Utc>> {
        self.tail_listings().iter().map(|listing| listing.last_full_listing).min()
    }

    /// Makes the next listing of those tables a full one. Returns whether the query had relied on memory.
    pub async fn forget_listings(&self) -> bool {
        let Some(state) = self.store.saved_state() else { return false };
        self.tails.forget(state).await
    }

    /// Makes the scans fail once they have met more bad values than this between them.
    pub fn limit_bad_values(&self, most: u64) {
        self.max_bad_values.get_or_init(|| most);
    }

    pub(crate) fn count_bad_values(&self, count: u64) {
        self.bad_values.fetch_add(count, Relaxed);
    }

    pub(crate) fn check_bad_values(&self) -> Result<()> {
        match self.max_bad_values.get() {
            Some(most) if self.bad_values.load(Relaxed) > *most => bail!(
                HiveBadData,
                "The query met more bad values than spectrum_query_maxerror, which is {most}. \
                 SYS_EXTERNAL_QUERY_ERROR has samples"
            ),
            _ => Ok(()),
        }
    }

    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub(crate) fn update_plan(&self, table_folder: &Location, update: impl FnOnce(&mut TablePlan)) {
        update(self.table_plans.lock().entry(table_folder.clone()).or_default());
    }

    pub(crate) fn plan_of(&self, table_folder: &Location) -> TablePlan {
        self.table_plans.lock().get(table_folder).copied().unwrap_or_default()
    }

    pub(crate) fn note_started_scan(&self, counters: &Arc<Counters>) {
        let mut started = self.started_scans.lock();
        if !started.iter().any(|known| Arc::ptr_eq(known, counters)) {
            counters.detail.lock().started_at = Utc::now();
            started.push(counters.clone());
        }
    }
}
