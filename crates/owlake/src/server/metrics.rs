//! What `/metrics` shows. The only labels that users choose are the names of usage limits.

use std::sync::atomic::AtomicU64;

use owlake_catalog::QueryRecord;
use owlake_engine::LimitStatus;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels = Vec<(&'static str, String)>;
type Labelled = Family<Labels, Counter>;

pub struct Metrics {
    registry: Registry,
    requests: Labelled,
    queries: Labelled,
    pub queued: Gauge,
    pub running: Gauge,
    seconds: Histogram,
    scanned_bytes: Counter,
    s3_requests: Counter,
    dollars: Counter<f64, AtomicU64>,
    limits: [Family<Labels, Gauge<f64, AtomicU64>>; 3],
    scraping: Mutex<()>,
}

impl Metrics {
    pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

    pub fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("owlake");
        let to = &mut registry;
        Self {
            requests: add(to, "api_requests", "Calls, by service, operation and outcome", Labelled::default()),
            queries: add(to, "queries", "Queries that have ended, by state", Labelled::default()),
            queued: add(to, "queries_queued", "Queries that wait for their turn", Gauge::default()),
            running: add(to, "queries_running", "Queries that are running", Gauge::default()),
            seconds: add(to, "query_seconds", "Time to run", Histogram::new(exponential_buckets(0.004, 4.0, 10))),
            scanned_bytes: add(to, "scanned_bytes", "Bytes scanned, as Athena counts them", Counter::default()),
            s3_requests: add(to, "s3_requests", "Requests that queries made to S3", Counter::default()),
            dollars: add(to, "dollars", "What those requests cost", Counter::default()),
            limits: [
                add(to, "usage_limit_amount", "What a usage limit allows in a period", Family::default()),
                add(to, "usage_limit_used", "What has been used of it in this period", Family::default()),
                add(to, "usage_limit_breached", "1 once it is breached in this period", Family::default()),
            ],
            scraping: Mutex::default(),
            registry,
        }
    }

    pub fn count_request(&self, service: &str, operation: &str, outcome: &str) {
        let labels = [("service", service), ("operation", operation), ("outcome", outcome)];
        self.requests.get_or_create(&labels.map(|(name, value)| (name, value.to_owned())).to_vec()).inc();
    }

    pub fn count_query(&self, state: String) {
        self.queries.get_or_create(&vec![("state", state)]).inc();
    }

    pub fn count_cost(&self, record: &QueryRecord) {
        self.seconds.observe(record.elapsed_micros as f64 / 1e6);
        self.scanned_bytes.inc_by(record.cost.bytes_scanned);
        self.s3_requests.inc_by(record.cost.requests());
        self.dollars.inc_by(record.dollars);
    }

    pub fn text(&self, limits: &[LimitStatus]) -> String {
        let _one_at_a_time = self.scraping.lock();
        self.limits.iter().for_each(Family::clear);
        for LimitStatus { limit, used, is_breached, .. } in limits {
            // The encoder escapes nothing.
            let name = limit.name.replace(['"', '\\'], "_");
            let labels = vec![
                ("name", name),
                ("id", limit.id.clone()),
                ("unit", limit.unit.to_string()),
                ("period", limit.period.to_string()),
            ];
            for (family, value) in self.limits.iter().zip([limit.amount, *used, f64::from(*is_breached)]) {
                family.get_or_create(&labels).set(value);
            }
        }
        let mut text = String::new();
        // Writing to a string does not fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry).ok();
        text
    }
}
