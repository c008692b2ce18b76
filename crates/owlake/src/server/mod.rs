//! AWS's APIs, the console and the PostgreSQL port, over one engine.

mod athena;
mod console;
mod documents;
mod glue;
mod http;
mod metrics;
mod postgres;
mod queries;
mod sts;
mod usage_limits;
mod wire;

use std::sync::Arc;

use owlake_base::Result;
use owlake_catalog::Catalog;
use owlake_engine::Engine;

pub use self::http::Listener;
use self::metrics::Metrics;
pub use self::postgres::{Login, PostgresListener};
use self::queries::Queries;
pub use self::queries::QueueLimits;
pub use self::wire::{AccessKey, Guard};
use self::wire::{Call, Reply, Service};

/// It appears in ARNs and as the catalog's id.
const ACCOUNT: &str = owlake_metastores::glue::shapes::ACCOUNT;

pub struct Server {
    engine: Arc<Engine>,
    queries: Queries,
    guard: Guard,
    metrics: Arc<Metrics>,
    console: console::Runs,
}

impl Server {
    pub async fn open(engine: Arc<Engine>, guard: Guard, limits: QueueLimits) -> Result<Arc<Self>> {
        athena::create_primary_workgroup(engine.catalog()).await?;
        let queries = Queries::new(engine.home(), limits)?;
        let metrics = Arc::new(Metrics::new());
        let counted = metrics.clone();
        engine.observe(move |record| counted.count_cost(record));
        Ok(Arc::new(Self { engine, queries, guard, metrics, console: Default::default() }))
    }

    fn catalog(&self) -> &dyn Catalog {
        self.engine.catalog()
    }

    async fn answer(self: Arc<Self>, call: Call, user: String) -> Reply {
        match call.service {
            Service::Athena => athena::answer(&self, &call.operation, call.input, user).await,
            Service::Glue => glue::answer(self.catalog(), &call.operation, call.input).await,
            Service::Redshift => usage_limits::answer(&self.engine, &call.operation, call.input).await,
            Service::Sts => sts::answer(&call.operation, &user),
        }
    }
}
