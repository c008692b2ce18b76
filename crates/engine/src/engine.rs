use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use owlake_base::Result;
use owlake_catalog::{Catalog, QueryRecord, StoredCatalog};
use owlake_metastores::MetastoreAddress;
use owlake_optimizer::Planner;
use owlake_storage::{LocalRoots, Storage, Warden};
use tokio::runtime::Handle;

use crate::cluster::Network;
use crate::governor::{Share, Slots};
use crate::threads::ThreadPool;
use crate::warehouse::WarehouseFolder;
use crate::{AlertDestinations, Caps, Prices, Session, SessionOptions, Settings, memory};

/// In the home folder, for the files of tables that were given no location.
const TABLES_FOLDER: &str = "tables";
const MAX_BLOCK_BYTES: u64 = 128 << 20;

type Observer = Box<dyn Fn(&QueryRecord) + Send + Sync>;

/// What a process needs once to run SQL: its threads, catalog, storage and memory. Dropping it ends all statements.
pub struct Engine {
    shared: Arc<Shared>,
    alert_destinations: AlertDestinations,
    _threads: [ThreadPool; 2],
}

/// The part of an engine that sessions and statements hold on to.
pub(crate) struct Shared {
    pub query_runtime: Handle,
    pub control_runtime: Handle,
    pub home: PathBuf,
    pub warehouse: Arc<WarehouseFolder>,
    pub catalog: Arc<dyn Catalog>,
    pub metastore: Option<MetastoreAddress>,
    pub storage: Storage,
    pub prices: Prices,
    pub caps: Caps,
    pub slots: Slots,
    pub network: Network,
    pub memory_limit: u64,
    pub observer: OnceLock<Observer>,
    optimizer_settings: owlake_optimizer::Settings,
    memory: Arc<memory::Budget>,
}

impl Engine {
    /// Makes the home folder on first use.
    pub fn open(settings: Settings) -> Result<Self> {
        let threads = settings.thread_count();
        let (query_threads, control_thread) =
            (ThreadPool::for_sql("owlake-query", threads)?, ThreadPool::for_control()?);
        let memory_limit = settings.memory_bytes()?;
        let own_tables = settings.home.join(TABLES_FOLDER);
        let roots = settings.allowed_paths.map(|paths| LocalRoots::new(paths.into_iter().chain([own_tables])));
        let storage = Storage::with_caches(settings.cache).confined_to(roots.transpose()?.map(Arc::new));
        let metastore = settings.metastore.as_ref().map(|address| address.open(&storage));
        let shared = Shared {
            query_runtime: query_threads.handle.clone(),
            control_runtime: control_thread.handle.clone(),
            catalog: Arc::new(StoredCatalog::open_with(&settings.home, settings.catalog_url, metastore)?),
            warehouse: WarehouseFolder::new(&settings.home),
            home: settings.home,
            storage,
            metastore: settings.metastore,
            prices: settings.prices,
            caps: settings.caps,
            slots: Slots::default(),
            network: Network::new(settings.cluster),
            memory_limit,
            observer: OnceLock::new(),
            optimizer_settings: owlake_optimizer::Settings { threads, disabled_rules: settings.disabled_rules },
            memory: memory::Budget::new(memory_limit, threads),
        };
        Ok(Self {
            shared: Arc::new(shared),
            alert_destinations: settings.alert_destinations,
            _threads: [query_threads, control_thread],
        })
    }

    pub fn session(&self, options: SessionOptions) -> Session {
        Session::new(self.shared.clone(), options)
    }

    /// It is shown each statement that goes into the history, whoever ran it. Only the first one given is kept.
    pub fn observe(&self, observer: impl Fn(&QueryRecord) + Send + Sync + 'static) {
        self.shared.observer.get_or_init(|| Box::new(observer));
    }

    /// For a caller's light work, such as signals and timers. It answers however busy the queries are.
    pub fn control_runtime(&self) -> &Handle {
        &self.shared.control_runtime
    }

    pub fn home(&self) -> &Path {
        &self.shared.home
    }

    pub fn threads(&self) -> usize {
        self.shared.threads()
    }

    pub fn storage(&self) -> &Storage {
        &self.shared.storage
    }

    pub(crate) fn alert_destinations(&self) -> &AlertDestinations {
        &self.alert_destinations
    }

    pub fn catalog(&self) -> &dyn Catalog {
        self.shared.catalog.as_ref()
    }
}

impl Shared {
    pub fn threads(&self) -> usize {
        self.optimizer_settings.threads
    }

    /// The most that one file being written holds in memory, as a row group or stripe.
    pub fn block_bytes(&self) -> usize {
        MAX_BLOCK_BYTES.min(self.memory_limit / 4 / self.threads() as u64) as usize
    }

    pub fn is_in_warehouse(&self, location: &str) -> bool {
        std::path::absolute(&self.warehouse.path).is_ok_and(|folder| Path::new(location).starts_with(folder))
    }

    pub fn tables_folder(&self) -> PathBuf {
        self.home.join(TABLES_FOLDER)
    }

    /// Without a `share`, it may use the whole machine.
    pub fn planner(&self, share: Option<Share>, warden: Arc<dyn Warden>) -> Result<Planner> {
        let (threads, most_bytes) = share.map(|share| (share.threads, share.memory_bytes)).unzip();
        let settings = owlake_optimizer::Settings {
            threads: threads.unwrap_or(self.threads()),
            ..self.optimizer_settings.clone()
        };
        Ok(Planner::new(settings, self.memory.environment(most_bytes)?, warden))
    }
}
