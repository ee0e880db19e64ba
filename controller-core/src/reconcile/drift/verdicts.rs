//! Keeping what a pass has found, and letting go of the objects.

use std::collections::HashMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::DriftReconciler;
use super::batch::Batch;
use crate::api::drift_monitor::Health;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::deployer::pods;
use crate::detect::Detection;
use crate::detect::finding::{Finding, FindingId};
use crate::detect::release_state::State;
use crate::health::HealthVerdict;
use crate::lifecycle::journal::Reason;
use crate::monitor::examine::{assess, is_expiring};
use crate::monitor::inventory::{self, Live, Seen};

impl DriftReconciler<'_> {
    /// For a change of the status alone.
    pub(super) async fn keep_health(&mut self, key: &ObjectKey, live: &Value) {
        let verdict = self.verdict(live).await;
        let Some(tracked) = self.memory.inventory.get_mut(key) else { return };
        // The verdict on a Job that is being cleaned away stands.
        if let Some(seen) = tracked.seen.as_mut().filter(|seen| !(seen.expiring && live.is_terminating())) {
            (seen.version, seen.expiring) = (live.resource_version().into(), is_expiring(live));
            seen.verdict = verdict.filter(|_| seen.live.is_some() && tracked.desired.is_some());
            tracked.pods.take_if(|_| seen.verdict.is_none());
        }
    }

    async fn verdict(&self, live: &Value) -> Option<Box<HealthVerdict>> {
        let mut verdict =
            assess(&self.agent.cluster, live, &self.order.wanted.spec, &self.agent.settings.rules.health).await;
        if verdict.is_ready() && verdict.health == Health::Healthy {
            return None;
        }
        for message in &mut verdict.summary.message {
            *message = self.redactor.text(message).into();
        }
        Some(Box::new(verdict))
    }

    /// Notes the objects that the deploy has written in vain, because they were terminating.
    pub(super) fn note_pending(&mut self, batch: &Batch) {
        let written_at = self.memory.baseline.as_ref().map_or(0, |baseline| baseline.written_at);
        let (pending, is_current) = (&mut self.pass.pending, self.order.state.state == State::Current);
        for object in
            batch.observed.objects.iter().filter(|object| is_current && !object.extra && object.error.is_none())
        {
            let deleted_at =
                |live: &Value| live.text("/metadata/deletionTimestamp").parse().ok().map(Timestamp::as_second);
            let is_in_vain = match object.live.as_ref().map(deleted_at) {
                Some(None) => false,
                Some(Some(at)) => self.order.follows_deploy || at < written_at,
                None => self.order.follows_deploy && !object.expired,
            };
            if is_in_vain && !pending.contains(&object.key) {
                pending.push(object.key.clone());
            }
        }
    }

    pub(super) async fn keep_verdicts(&mut self, batch: Batch, detection: Detection) {
        let mut by_object: HashMap<Option<ObjectKey>, Vec<Finding>> = HashMap::new();
        for finding in detection.findings {
            by_object.entry(finding.object.clone()).or_default().push(finding);
        }
        let mut of_release = by_object.remove(&None).unwrap_or_default();
        of_release.extend(self.order.problems.iter().map(|problem| Finding::new(FindingId::RuleMalformed, problem)));
        let is_drift = matches!(self.order.state.state, State::Foreign | State::Uninstalled);
        if let Some(first) = of_release.first().filter(|first| is_drift && self.memory.findings.first() != Some(first))
        {
            self.pass.notes.push((Reason::DriftDetected, first.title.clone()));
        }
        self.memory.findings = of_release;
        // An object's own error is kept with the object.
        self.error = detection.error.filter(|_| batch.observed.objects.iter().all(|object| object.error.is_none()));
        let is_deploying =
            self.order.deploying.is_some() || matches!(self.order.state.state, State::Stuck | State::Busy { .. });

        for (object, note) in batch.observed.objects.into_iter().zip(batch.notes) {
            let findings = by_object.remove(&Some(object.key.clone())).unwrap_or_default();
            let has = |id| findings.iter().any(|finding| finding.id == id);
            let ours = object
                .live
                .as_ref()
                .filter(|_| if object.extra { has(FindingId::ObjectExtra) } else { !has(FindingId::ObjectNotOwned) });
            let verdict = if let Some(live) = ours.filter(|_| !object.extra) { self.verdict(live).await } else { None };
            let Some(tracked) = self.memory.inventory.get_mut(&object.key) else { continue };
            let before = tracked.drift().cloned();
            if let Some(error) = object.error {
                // What was known stays, marked as doubtful.
                tracked.seen = Some(Seen { error: Some(error), digest: 0, ..tracked.seen.take().unwrap_or_default() });
                continue;
            }
            if object.live.as_ref().is_some_and(|live| !live.is_terminating()) {
                self.pass.pending.retain(|key| *key != object.key);
            }
            // A Job that failed has still failed when it has expired.
            let is_going = object.live.as_ref().is_some_and(|live| live.is_terminating() && is_expiring(live));
            let verdict = if object.expired || is_going {
                let recalled = self.order.failed_jobs.iter().find(|job| job.object == object.key);
                let known = tracked.seen.take().filter(|seen| seen.expiring || seen.live.is_some());
                known.map_or_else(
                    || recalled.map(|job| Box::new(HealthVerdict::failed(&job.message))),
                    |seen| seen.verdict.filter(|old| old.summary.error),
                )
            } else {
                verdict
            };
            tracked.pods.take_if(|_| verdict.is_none());
            tracked.seen = Some(Seen {
                version: object.live.as_ref().map(|live| live.resource_version().into()).unwrap_or_default(),
                digest: object.live.as_ref().map_or(0, inventory::digest),
                live: ours.map(|live| Live {
                    uid: live.uid().into(),
                    created_at: live.text("/metadata/creationTimestamp").into(),
                    has_pods: pods::has_pods(live),
                }),
                expiring: object.expired || object.live.as_ref().is_some_and(is_expiring),
                verdict,
                findings,
                error: None,
            });
            tracked.autoscalers =
                note.replicas_differ.then(|| self.agent.autoscalers.share(&self.agent.cluster, &self.agent.objects));
            // A rival that keeps changing one field is told of once.
            let is_news = |drift: &Finding| {
                before.is_none_or(|before| before.id != drift.id || before.authors() != drift.authors())
            };
            match tracked.drift() {
                None => tracked.blocker = None,
                Some(drift) if !is_deploying && is_news(drift) => {
                    let by = drift.authors().map(|authors| format!(" by {authors}")).unwrap_or_default();
                    self.pass.notes.push((Reason::DriftDetected, format!("{}{by}", drift.title)));
                }
                Some(_) => {}
            }
        }
    }

    /// Stops watching what has left the bundle and is gone.
    pub(super) async fn forget_departed(&mut self) {
        let inventory = &mut self.memory.inventory;
        let before = inventory.len();
        inventory.retain(|_, tracked| {
            tracked.desired.is_some()
                || tracked.seen.as_ref().is_none_or(|seen| seen.live.is_some() || seen.error.is_some())
        });
        self.pass.pending.retain(|key| inventory.get(key).is_some_and(|tracked| tracked.desired.is_some()));
        if inventory.len() < before {
            self.track().await;
        }
    }
}
