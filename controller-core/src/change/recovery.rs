//! What a revision that failed or was cut off must not leave behind.

use serde_json::Value;

use super::deletion::{Candidate, Role};
use super::departures::{self, Departures};
use super::facts::{Facts, Halt, Question};
use super::steps::{ChangePlan, Step};
use super::transition::Declared;
use super::{Change, webhooks};
use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::api::revision::Revision;
use crate::plan::desired;

/// Puts back the objects that were deleted for `revision` to create anew, if it did not get that far.
///
/// The transition goes from the revision that still runs.
pub fn plan_restoring(change: Change<'_>, revision: u32, facts: &Facts) -> Result<ChangePlan, Halt> {
    let is_due = |old: &&Declared| {
        change.ledger.objects.iter().any(|entry| entry.since == revision && entry.key.identity() == old.key.identity())
    };
    let due: Vec<&Declared> = change.transition.before.iter().filter(is_due).collect();
    facts.require(due.iter().map(|old| Question::Metadata(old.key.clone())))?;
    let mut steps = Vec::new();
    for Declared { key, body } in due {
        if facts.found(key).is_ok_and(|found| found.is_served && found.live.is_none()) {
            let body = desired::as_applied(body.clone(), &change.scope.release);
            steps.push(Step::Create(Declared { key: key.clone(), body }));
        }
    }
    Ok(ChangePlan { steps, ..ChangePlan::default() })
}

/// Deletes the webhooks that the failed revisions have brought: the one that a `refusal` names, or else all.
///
/// The transition goes from the newest revision.
pub fn plan_unblocking(change: Change<'_>, refusal: Option<&ApiError>, facts: &Facts) -> Result<ChangePlan, Halt> {
    let last_good = |newest: &Revision| match newest.verify() {
        Some(verify) => verify.fallback.unwrap_or_default(),
        None => newest.number.saturating_sub(1),
    };
    let fallback = change.history.last().map_or(0, last_good);
    let is_due = |each: &&Declared| {
        webhooks::is_interceptor(&each.key)
            && refusal.is_none_or(|refusal| super::exceptions::is_named_in(&each.body, refusal))
    };
    let named = change.transition.before.iter().filter(is_due);
    let mut candidates = departures::candidates(change, Role::Leaving, named.cloned().collect(), facts)?;
    candidates.retain(|each| each.entry.as_ref().is_some_and(|entry| entry.since > fallback));
    let departures = Departures::judge(change.scope, candidates, facts)?;
    let steps = departures.to_delete(Role::Leaving).map(|each| Step::Delete(each.key.clone())).collect();
    Ok(ChangePlan { steps, decisions: departures.decisions, ..ChangePlan::default() })
}

/// The Pods that keep a StatefulSet from its current template. It replaces none while one is not ready.
///
/// A Pod of the last complete revision that runs is left alone: it may only be slow to start.
pub fn stuck_pods(stateful_set: &Value, pods: &[Value]) -> Vec<Candidate> {
    let (spec, status) = (&stateful_set["spec"], &stateful_set["status"]);
    let is_rolling = (stateful_set.api_version(), stateful_set.kind()) == ("apps/v1", "StatefulSet")
        && spec["updateStrategy"]["type"] != "OnDelete"
        && status["observedGeneration"] == stateful_set["metadata"]["generation"]
        && status["updateRevision"].is_string();
    let first = spec["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or_default();
    let is_stuck = |pod: &&Value| {
        let hash = pod.label("controller-revision-hash");
        let is_own = pod.items("/metadata/ownerReferences").iter().any(|owner| owner["uid"] == stateful_set.uid());
        let is_updated = pod.name().rsplit('-').next().and_then(|ordinal| ordinal.parse::<u64>().ok()) >= Some(first);
        let is_ready =
            pod.items("/status/conditions").iter().any(|each| each["type"] == "Ready" && each["status"] == "True");
        let containers =
            || pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
        let runs = containers().any(|each| each["state"]["running"].is_object());
        let has_trouble = containers().any(|each| each["state"]["waiting"]["reason"].as_str().is_some_and(is_trouble));
        let has_failed_to_start = has_trouble || (!runs && pod.text("/spec/nodeName").is_empty());
        is_own
            && is_updated
            && !is_ready
            && !pod.is_terminating()
            && status["updateRevision"] != hash
            && (status["currentRevision"] != hash || has_failed_to_start)
    };
    pods.iter().filter(is_stuck).filter(|_| is_rolling).map(|pod| Candidate::new(Role::StuckPod, pod.clone())).collect()
}

/// Whether a container that waits for this reason is more than just starting.
fn is_trouble(reason: &str) -> bool {
    !["ContainerCreating", "PodInitializing"].contains(&reason)
}
