//! The process's Prometheus metrics. Every label has a small, fixed set of values.

use std::sync::LazyLock;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    pub bundles: Family<Labels, Gauge>,
    pub findings: Family<Labels, Gauge>,
    corrections: Family<Labels, Counter>,
    pub correction_seconds: Histogram,
    helm_runs: Family<Labels, Counter>,
    helm_seconds: Family<Labels, Histogram, fn() -> Histogram>,
    pub operations_waiting: Family<Labels, Gauge>,
    pub operations_running: Family<Labels, Gauge>,
    requests: Family<Labels, Counter>,
    pub watches: Gauge,
    pub rollouts: Family<Labels, Gauge>,
    pub rollbacks: Counter,
    pub notifications: Family<Labels, Counter>,
    pub notifications_waiting: Gauge,
    pub removals_held: Gauge,
    pub retained: Gauge,
    pub store_bytes: Gauge,
    pub orphans: Gauge,
    pub leader: Gauge,
    pub last_contact: Gauge,
    pub job_success: Family<Labels, Gauge>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.into_iter().map(|(name, value)| (name, value.to_owned())).collect()
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("mooring");
        let to = &mut registry;
        let helm_buckets: fn() -> Histogram = || Histogram::new(exponential_buckets(0.125, 2.0, 13));
        let correction_buckets = Histogram::new(exponential_buckets(0.005, 2.0, 12));
        let metrics = Self {
            bundles: add(to, "bundles", "Bundles by sync state and health", Family::default()),
            findings: add(to, "findings", "Open findings", Family::default()),
            corrections: add(to, "corrections", "Corrections of single objects", Family::default()),
            correction_seconds: add(
                to,
                "correction_seconds",
                "From noticing drift until it is corrected",
                correction_buckets,
            ),
            helm_runs: add(to, "helm_runs", "Runs of the helm program", Family::default()),
            helm_seconds: add(to, "helm_seconds", "How long helm ran", Family::new_with_constructor(helm_buckets)),
            operations_waiting: add(to, "operations_waiting", "Operations waiting for a worker", Family::default()),
            operations_running: add(to, "operations_running", "Operations under way", Family::default()),
            requests: add(
                to,
                "requests",
                "Requests to API servers; the code is `error` without an answer",
                Family::default(),
            ),
            watches: add(to, "watches", "Open watches", Gauge::default()),
            rollouts: add(to, "rollouts", "Bundles by the stage of their rollout", Family::default()),
            rollbacks: add(to, "rollbacks", "Deploys that were undone", Counter::default()),
            notifications: add(to, "notifications", "Notifications by what became of them", Family::default()),
            notifications_waiting: add(to, "notifications_waiting", "Notifications not yet sent", Gauge::default()),
            removals_held: add(to, "removals_held", "Uninstalls that are being held", Gauge::default()),
            retained: add(
                to,
                "retained_objects",
                "Objects with data that have left their bundle and are kept",
                Gauge::default(),
            ),
            store_bytes: add(to, "store_bytes", "What the store holds", Gauge::default()),
            orphans: add(to, "orphans", "Objects that outlived their release, at the last sweep", Gauge::default()),
            leader: add(to, "leader", "1 while this process does the agent's work", Gauge::default()),
            last_contact: add(
                to,
                "manager_last_contact_timestamp_seconds",
                "Last contact with the manager",
                Gauge::default(),
            ),
            job_success: add(
                to,
                "job_last_success_timestamp_seconds",
                "Last success of a background job",
                Family::default(),
            ),
            registry,
        };
        for result in ["ok", "failed", "slowed"] {
            metrics.corrections.get_or_create(&labels([("result", result)])).inc_by(0);
        }
        for result in ["sent", "merged", "retried", "dropped"] {
            metrics.notifications.get_or_create(&labels([("result", result)])).inc_by(0);
        }
        for (verb, result) in ["install", "upgrade", "rollback", "test", "uninstall"]
            .into_iter()
            .flat_map(|verb| [(verb, "ok"), (verb, "failed")])
        {
            metrics.helm_runs.get_or_create(&labels([("verb", verb), ("result", result)])).inc_by(0);
        }
        metrics
    }

    pub fn correction(&self, result: &str) {
        self.corrections.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn notification(&self, result: &str) {
        self.notifications.get_or_create(&labels([("result", result)])).inc();
    }

    pub fn helm_run(&self, verb: &str, succeeded: bool, took: Duration) {
        self.helm_runs
            .get_or_create(&labels([("verb", verb), ("result", if succeeded { "ok" } else { "failed" })]))
            .inc();
        self.helm_seconds.get_or_create(&labels([("verb", verb)])).observe(took.as_secs_f64());
    }

    pub fn request(&self, cluster: &str, code: &str) {
        self.requests.get_or_create(&labels([("cluster", cluster), ("code", code)])).inc();
    }

    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::prometheus_text::encode(&mut text, &self.registry);
        text
    }
}

/// Counts itself in a gauge while it lives.
pub struct Counted(Gauge);

impl Counted {
    pub fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

pub fn gauge_value(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}
