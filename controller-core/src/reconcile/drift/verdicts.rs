//! Keeping what a pass has found, and letting go of the objects.

use std::collections::HashMap;

use serde_json::Value;

use super::DriftReconciler;
use super::observe::Batch;
use crate::api::drift_monitor::Health;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::detect::Detection;
use crate::detect::finding::{Finding, FindingId};
use crate::detect::standing::State;
use crate::health::{self, Verdict};
use crate::monitor::examine::is_expiring;
use crate::monitor::inventory::{self, Live, Seen};
use crate::monitor::state::BundleState;
use crate::reconcile::journal::Reason;
use crate::reconcile::removal;

impl DriftReconciler {
    /// For a change of the status alone.
    pub(super) fn keep_health(&self, key: &ObjectKey, live: &Value) {
        let mut state = self.bundle.state();
        let verdict = self.verdict(&state, live);
        let Some(tracked) = state.inventory.get_mut(key) else { return };
        if let Some(seen) = &mut tracked.seen {
            (seen.version, seen.expiring) = (live.resource_version().into(), is_expiring(live));
            seen.verdict = verdict.filter(|_| seen.live.is_some() && tracked.desired.is_some());
        }
    }

    fn verdict(&self, state: &BundleState, live: &Value) -> Option<Box<Verdict>> {
        let mut verdict = health::assess(live, &state.wish.ignore.conditions, &self.agent.settings.rules.health);
        if verdict.is_ready() && verdict.health == Health::Healthy {
            return None;
        }
        for message in &mut verdict.summary.message {
            *message = state.input_secrets.text(&state.secrets.text(message).to_string()).into();
        }
        Some(Box::new(verdict))
    }

    pub(super) fn keep_verdicts(&self, batch: Batch, detection: Detection) {
        let mut state = self.bundle.state();
        let mut by_object: HashMap<Option<ObjectKey>, Vec<Finding>> = HashMap::new();
        detection
            .findings
            .into_iter()
            .for_each(|finding| by_object.entry(finding.object.clone()).or_default().push(finding));
        let mut of_release = by_object.remove(&None).unwrap_or_default();
        of_release
            .extend(state.controls.problems.iter().map(|problem| Finding::new(FindingId::RuleMalformed, problem)));
        if matches!(self.standing.state, State::Foreign | State::Uninstalled)
            && of_release.first() != state.findings.first()
        {
            of_release
                .iter()
                .take(1)
                .for_each(|finding| self.agent.journal.note(&state.name, Reason::DriftDetected, &finding.title));
        }
        state.findings = of_release;
        // An object's own error is kept with the object.
        state.error = detection.error.filter(|_| batch.observed.objects.iter().all(|object| object.error.is_none()));

        for (object, note) in batch.observed.objects.into_iter().zip(batch.notes) {
            let findings = by_object.remove(&Some(object.key.clone())).unwrap_or_default();
            let has = |id| findings.iter().any(|finding| finding.id == id);
            let ours = object
                .live
                .as_ref()
                .filter(|_| if object.extra { has(FindingId::ObjectExtra) } else { !has(FindingId::ObjectNotOwned) });
            let verdict = ours.filter(|_| !object.extra).and_then(|live| self.verdict(&state, live));
            let Some(tracked) = state.inventory.get_mut(&object.key) else { continue };
            let before = tracked.drift().cloned();
            if let Some(error) = object.error {
                // What was known stays, marked as doubtful.
                tracked.seen = Some(Seen { error: Some(error), digest: 0, ..tracked.seen.take().unwrap_or_default() });
                continue;
            }
            // A Job that failed has still failed when it has expired.
            let verdict = if object.expired {
                tracked.seen.take().and_then(|seen| seen.verdict).filter(|old| old.summary.error)
            } else {
                verdict
            };
            tracked.seen = Some(Seen {
                version: object.live.as_ref().map(|live| live.resource_version().into()).unwrap_or_default(),
                digest: object.live.as_ref().map_or(0, inventory::digest),
                live: ours.map(|live| Live {
                    uid: live.uid().into(),
                    created_at: live.text("/metadata/creationTimestamp").into(),
                }),
                expiring: object.expired || object.live.as_ref().is_some_and(is_expiring),
                verdict,
                findings,
                error: None,
            });
            tracked.autoscalers =
                note.replicas_differ.then(|| self.agent.autoscalers.share(&self.agent.cluster, &self.agent.objects));
            match tracked.drift() {
                None => tracked.trouble = None,
                Some(drift) if self.is_news(before.as_ref(), drift) => {
                    let by = drift.authors().map(|authors| format!(" by {authors}")).unwrap_or_default();
                    self.agent.journal.note(&self.bundle.name, Reason::DriftDetected, &format!("{}{by}", drift.title));
                }
                Some(_) => {}
            }
        }
    }

    /// A rival that keeps changing one field is told of once.
    fn is_news(&self, before: Option<&Finding>, drift: &Finding) -> bool {
        let is_deploying = matches!(self.standing.state, State::Failed | State::Stuck | State::Busy { .. });
        !is_deploying && before.is_none_or(|before| before.id != drift.id || before.authors() != drift.authors())
    }

    /// Stops watching what has left the bundle and is gone, and lets a former release go once this one runs.
    pub(super) async fn finish(&self) {
        let remaining = {
            let mut state = self.bundle.state();
            if self.standing.state == State::Current && removal::awaits_successor(&state) {
                self.agent.queues.removal.add(&self.bundle.name);
            }
            let count = state.inventory.len();
            state.inventory.retain(|_, tracked| {
                tracked.desired.is_some()
                    || tracked.seen.as_ref().is_none_or(|seen| seen.live.is_some() || seen.error.is_some())
            });
            (state.inventory.len() < count).then(|| state.inventory.keys().cloned().collect())
        };
        if let Some(keys) = remaining {
            self.agent.objects.track(&self.bundle.name, keys).await;
        }
    }
}
