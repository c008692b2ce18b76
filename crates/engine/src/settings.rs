use std::num::NonZeroUsize;
use std::path::PathBuf;

use owlake_base::Result;
use owlake_catalog::PostgresUrl;
use owlake_metastores::MetastoreAddress;
use owlake_optimizer::Rule;
use owlake_storage::CacheSettings;

use crate::{AlertDestinations, Caps, ClusterSettings, Prices, memory};

/// What holds for all of an engine's sessions.
#[derive(Clone)]
pub struct Settings {
    /// The folder with the catalog and the history.
    pub home: PathBuf,
    /// A catalog that is shared with other homes, in place of this one's.
    pub catalog_url: Option<PostgresUrl>,
    /// Has the databases and tables, in place of the catalog.
    pub metastore: Option<MetastoreAddress>,
    /// Bytes that running queries may hold between them. By default, a share of the machine's memory.
    pub memory_limit: Option<u64>,
    /// By default, one for each core.
    pub threads: Option<NonZeroUsize>,
    pub cache: CacheSettings,
    /// If given, statements can use no local paths but those below these folders, and the home's own tables.
    pub allowed_paths: Option<Vec<PathBuf>>,
    pub prices: Prices,
    pub cluster: ClusterSettings,
    pub caps: Caps,
    pub alert_destinations: AlertDestinations,
    pub disabled_rules: Vec<Rule>,
}

impl Settings {
    pub(crate) fn thread_count(&self) -> usize {
        self.threads.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    pub(crate) fn memory_bytes(&self) -> Result<u64> {
        self.memory_limit.map_or_else(memory::default_limit, Ok)
    }
}
