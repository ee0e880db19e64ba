//! What the agent says about itself: health, readiness and metrics.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;

use super::agent::Agent;
use crate::api::condition::RolloutReason;
use crate::api::drift_monitor::{Health, SyncState};
use crate::detect::finding::FindingId;
use crate::lifecycle::{Lifecycle, Standing};
use crate::metrics::{METRICS, gauge_value, labels};

const BEAT: Duration = Duration::from_secs(5);

/// A view of the agent from outside its runtime. The manager's absence never shows in it as ill health.
pub struct Probe {
    ready: AtomicBool,
    /// When the runtime last ran, and found no reconciler stuck.
    last_beat: Mutex<Instant>,
    agent: OnceLock<Weak<Agent>>,
}

impl Default for Probe {
    fn default() -> Self {
        Self { ready: false.into(), last_beat: Mutex::new(Instant::now()), agent: OnceLock::new() }
    }
}

impl Probe {
    /// Whether the agent has started up. A standby is ready too.
    pub fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed)
    }

    /// For how long a reconciler, or the whole runtime, has been stuck; `None` while the agent is healthy.
    pub fn stuck_for(&self) -> Option<Duration> {
        self.last_beat.lock().elapsed().checked_sub(BEAT * 4)
    }

    /// In Prometheus's text format.
    pub fn metrics(&self) -> String {
        // Gauges are set and then read, which two scrapes must not interleave.
        static SCRAPE: Mutex<()> = Mutex::new(());
        let _scrape = SCRAPE.lock();
        measure(self.agent().as_deref());
        METRICS.encode()
    }

    pub(super) fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
    }

    pub(super) fn attach(&self, agent: &Arc<Agent>) {
        let _ = self.agent.set(Arc::downgrade(agent));
    }

    fn agent(&self) -> Option<Arc<Agent>> {
        self.agent.get()?.upgrade()
    }

    pub(super) async fn beat(&self) -> std::convert::Infallible {
        loop {
            match self.agent().and_then(|agent| stuck_queue(&agent)) {
                None => *self.last_beat.lock() = Instant::now(),
                Some(queue) => tracing::error!(queue, "a reconciler is stuck"),
            }
            tokio::time::sleep(BEAT).await;
        }
    }
}

fn stuck_queue(agent: &Agent) -> Option<&'static str> {
    // Hooks and downloads may rightly take long, and have deadlines of their own.
    let is_excused = agent.programs.is_helm_running() || Arc::strong_count(&agent.downloading) > 1;
    let queues =
        agent.pools.all().into_iter().filter(|queue| !(is_excused && matches!(queue.name, "deploy" | "removal")));
    queues.filter(|queue| queue.longest_job() > agent.settings.stuck_after).map(|queue| queue.name).next()
}

/// Sets the gauges that describe bundles and queues, zeros included.
fn measure(agent: Option<&Agent>) {
    let view = |count: &dyn Fn(&Lifecycle) -> usize| agent.map_or(0, |agent| agent.view(count));
    let count =
        |is_counted: &dyn Fn(&Standing) -> bool| gauge_value(view(&|all| all.standings().filter(is_counted).count()));
    for state in [SyncState::Synced, SyncState::OutOfSync, SyncState::Waiting, SyncState::Failed, SyncState::Unknown] {
        for health in [
            Health::Healthy,
            Health::Suspended,
            Health::Progressing,
            Health::Missing,
            Health::Degraded,
            Health::Unknown,
        ] {
            METRICS
                .bundles
                .get_or_create(&labels([("state", &state.to_string()), ("health", &health.to_string())]))
                .set(count(&|each| (each.state, each.health) == (state, health)));
        }
    }
    for stage in [
        RolloutReason::Verifying,
        RolloutReason::Testing,
        RolloutReason::Soaking,
        RolloutReason::Failed,
        RolloutReason::RolledBack,
        RolloutReason::AwaitingApproval,
        RolloutReason::AwaitingWindow,
        RolloutReason::Suspended,
    ] {
        METRICS
            .rollouts
            .get_or_create(&labels([("stage", stage.into())]))
            .set(count(&|each| each.rollout == Some(stage)));
    }
    METRICS
        .rollouts
        .get_or_create(&labels([("stage", "RehearsalFailed")]))
        .set(count(&|each| each.has_failed_rehearsal));
    for id in FindingId::ALL {
        METRICS
            .findings
            .get_or_create(&labels([("id", id.name())]))
            .set(gauge_value(view(&|all| all.count_findings(*id))));
    }
    METRICS.removals_held.set(gauge_value(view(&|all| all.standings().map(|each| each.held_removals).sum())));
    METRICS.retained.set(gauge_value(view(&Lifecycle::retained)));
    METRICS.operations_waiting.get_or_create(&labels([("queue", "helm")])).set(gauge_value(view(&Lifecycle::queued)));
    METRICS.last_contact.set(agent.and_then(|agent| agent.link.last_contact()).map_or(0, Timestamp::as_second));
    for queue in agent.iter().flat_map(|agent| agent.pools.all()) {
        let ((waiting, running), name) = (queue.load(), labels([("queue", queue.name)]));
        METRICS.operations_waiting.get_or_create(&name).set(gauge_value(waiting));
        METRICS.operations_running.get_or_create(&name).set(gauge_value(running));
    }
}
