//! `DriftReconciler`: observe what changed, detect, plan, correct, and keep the verdicts.

pub(super) mod fights;
mod observe;
mod release;
mod remedy;
pub(super) mod schedule;
mod sync;
mod verdicts;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use self::observe::Batch;
use super::agent::Agent;
use super::queue::Next;
use super::registry::Bundle;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::StorageError;
use crate::detect::remedies::{Permits, Plan, plan};
use crate::detect::standing::{Standing, State};
use crate::detect::{Detection, detect_all};
use crate::driftdetect::Signal;
use crate::monitor::state::{BundleState, Outcome};

/// How many objects are in memory at once, for one bundle.
const BATCH: usize = 64;

pub struct DriftReconciler {
    agent: Arc<Agent>,
    bundle: Arc<Bundle>,
    /// Acts as the account that the manager names. Never as the one in Helm's record, which a tenant can rewrite.
    account: Downstream,
    standing: Standing,
    permits: Permits,
    server_side: bool,
    /// When something that time alone changes is due.
    wake_at: Option<Instant>,
}

/// Hands each signal to the queue that it concerns. One long-lived stream, so that none is lost.
pub async fn dispatch(agent: Arc<Agent>, signals: flume::Receiver<Signal>) {
    let mut signals = signals.into_stream();
    while let Some(signal) = signals.next().await {
        match signal {
            Signal::Object { bundle, key, change } => {
                if let Some(bundle) = agent.bundles.get(&bundle) {
                    bundle.schedule.lock().note(key, change);
                    agent.queues.drift.add(&bundle.name);
                }
            }
            Signal::Release(release) => {
                agent.bundles.naming(&release).iter().for_each(|bundle| agent.queues.drift.add(&bundle.name));
            }
            Signal::Source { bundle } => agent.queues.deploy.add(&bundle),
            Signal::Reconnected => agent.reconnected.notify_one(),
        }
    }
}

impl DriftReconciler {
    pub async fn reconcile(agent: Arc<Agent>, name: Arc<str>) -> Next {
        let Some(bundle) = agent.bundles.get(&name).filter(|bundle| bundle.state().is_wanted()) else {
            return Next::Done;
        };
        let lock = agent.bundles.lock_of(&bundle.state().wish.release);
        // Helm is at work. The events wait, and are looked at afterwards.
        let Ok(_lock) = lock.try_lock() else { return Next::After(Duration::from_secs(1)) };
        let result = Self::run(agent.clone(), bundle.clone()).await;

        let mut state = bundle.state();
        if let Err(error) = &result {
            if state.error.is_none() {
                tracing::warn!(bundle = &*name, %error, "cannot examine the release");
            }
            state.error = Some(error.to_string());
        }
        agent.queues.status.add(&name);
        agent.queues.monitor.add_after(
            &name,
            Duration::from_millis(if state.stored.is_some() || state.is_rolling() { 1000 } else { 0 }),
        );
        match result {
            Ok(wake_at) if state.blind_spot().is_none() => {
                let due = bundle.schedule.lock().next_pass(&state.inventory, agent.settings.intervals.resync);
                due.into_iter()
                    .chain(wake_at)
                    .min()
                    .map_or(Next::Done, |due| Next::After(due.saturating_duration_since(Instant::now())))
            }
            _ => Next::Backoff,
        }
    }

    async fn run(agent: Arc<Agent>, bundle: Arc<Bundle>) -> Result<Option<Instant>, StorageError> {
        let Some(standing) = release::refresh(&agent, &bundle).await? else { return Ok(None) };
        let mut this = Self::new(agent, bundle, standing);
        this.answer_sync().await;
        let mut changes = {
            let mut state = this.bundle.state();
            this.bundle.schedule.lock().take(&mut state.inventory, this.permits.correct)
        };
        this.list_in_bulk(&mut changes).await;
        let mut changes = changes.into_iter().peekable();
        loop {
            let mut batch = this.observe(changes.by_ref().take(BATCH).collect(), this.permits.correct).await;
            let mut detection = this.detect(&batch);
            if this.remedy(&mut batch, &detection).await {
                this.examine(&mut batch, false).await;
                detection = this.detect(&batch);
            }
            this.keep_verdicts(batch, detection);
            if changes.peek().is_none() {
                break;
            }
        }
        this.finish().await;
        Ok(this.wake_at)
    }

    fn new(agent: Arc<Agent>, bundle: Arc<Bundle>, standing: Standing) -> Self {
        let now = Timestamp::now();
        let state = bundle.state();
        let account = agent.acting_for(&state.wish.service_account);
        let server_side = state.baseline.as_ref().is_some_and(|revision| revision.server_side);
        let busy_until =
            if let State::Busy { until } = standing.state { Timestamp::from_second(until).ok() } else { None };
        let ends = state.controls.hold_at(now).map(|hold| hold.until).into_iter().chain(busy_until).min();
        let wake_at =
            ends.map(|end| Instant::now() + end.duration_since(now).unsigned_abs().min(Duration::from_hours(24)));
        let permits = permits(&agent, &state, &standing.state, now);
        drop(state);
        Self { agent, bundle, account, standing, permits, server_side, wake_at }
    }

    fn detect(&self, batch: &Batch) -> Detection {
        detect_all(&self.agent.detectors, &batch.wanted, &batch.observed)
    }

    /// Carries out the plan. Returns whether the batch must be examined again.
    async fn remedy(&mut self, batch: &mut Batch, detection: &Detection) -> bool {
        let was_unasked = self.permits.correct;
        loop {
            match plan(&detection.findings, self.permits) {
                // Each takes its own permit away, so this ends.
                Plan::Release(remediation) => self.request_deploy(remediation),
                Plan::Objects(steps) => {
                    self.correct_all(batch, &steps).await;
                    return !steps.is_empty()
                        || (was_unasked && detection.findings.iter().any(|finding| finding.object.is_some()));
                }
            }
        }
    }
}

fn permits(agent: &Agent, state: &BundleState, standing: &State, now: Timestamp) -> Permits {
    let wish = &state.wish;
    let may_act = !wish.paused
        && state.controls.hold_at(now).is_none()
        && !agent.link.is_offline_beyond(agent.settings.offline_limit);
    let corrects = may_act && (wish.correct_drift.enabled || wish.agent_bundle);
    // Where no deploy is possible, objects are put right one by one.
    let can_deploy = may_act
        && agent.link.is_connected()
        && state.deployment.is_some()
        && matches!(state.outcome, Outcome::Open | Outcome::Done);
    Permits {
        deploy: !wish.paused && matches!(state.outcome, Outcome::Open | Outcome::Done),
        redeploy: corrects && can_deploy,
        rerender: can_deploy && *standing == State::Current,
        correct: corrects && standing.allows_correction(),
        prune: corrects && *standing == State::Current && !wish.keep_resources,
        correct_by_deploy: wish.agent_bundle && can_deploy && *standing == State::Current,
    }
}
