//! The status of a DriftMonitor.

use k8s_openapi::jiff::Timestamp;

use super::state::{Activity, BundleState, ReportSources};
use crate::api::condition::{Condition, HEALTHY, SOURCE_ACCESSIBLE, SYNCED, SyncedReason};
use crate::api::drift_monitor::{DriftMonitorStatus, Health, SyncState};
use crate::api::retained::RemovalChoice;
use crate::change::refusal::Fault;
use crate::detect::finding::{Finding, FindingId};
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::verdicts::MAX_IN_MONITOR;
use crate::lifecycle::view::BundleView;

/// Writes what must outlive the process.
pub fn remember(status: &mut DriftMonitorStatus, bundle: &BundleView, sources: ReportSources<'_>) {
    let last = bundle.last_deployed();
    status.deployment_id.clone_from(&last.deployment_id);
    status.commit.clone_from(&last.commit);
    status.release.clone_from(&last.release);
    status.kube_version.clone_from(&last.kube_version);
    status.record_uid.clone_from(&last.record_uid);
    status.superseded_failure.clone_from(&last.superseded_failure);
    status.last_orders.clone_from(&bundle.controls().last_orders);
    status.hub_orders = sources.orders.outcomes().to_vec();
    status.rejected = sources.deploy.rejected().cloned();
    status.sync = sources.examine.last_sync().cloned();
    status.pending_objects = sources.examine.pending_objects().to_vec();
    // While a confirmation is on the DriftMonitor, no other removal may appear under it.
    let has_confirmation = bundle.controls().removal == Some(RemovalChoice::Confirm);
    status.held_removals = sources.removal.held().filter(|held| held.confirmed || !has_confirmation).collect();
}

/// Writes where the bundle stands. `source` says whether its chart can be downloaded.
pub fn describe(
    status: &mut DriftMonitorStatus,
    bundle: &BundleView,
    state: &BundleState<'_>,
    source: Option<&Condition>,
    now: Timestamp,
) {
    let verdicts = bundle.verdicts();
    let findings = verdicts.iter().flat_map(|each| &each.findings);
    status.findings = findings.take(MAX_IN_MONITOR).map(Finding::report).collect();
    status.unhealthy = verdicts.map(|verdicts| verdicts.unhealthy.clone()).unwrap_or_default();
    let has_error = bundle.error().is_some() || verdicts.is_some_and(|verdicts| verdicts.error.is_some());
    status.health = match status.unhealthy.first() {
        _ if !bundle.is_wanted() || has_error => Health::Unknown,
        Some(worst) => worst.health,
        None if verdicts.is_some_and(|verdicts| verdicts.has_baseline) => Health::Healthy,
        None => Health::Missing,
    };
    state.set_rollout_conditions(&mut status.conditions, now);

    let (sync_state, reason, message) = sync_state(status, bundle, state);
    let parts: Vec<_> =
        [&message].into_iter().chain(&state.blockers).filter(|part| !part.is_empty()).cloned().collect();
    status.state = sync_state;
    let is_synced = (sync_state != SyncState::Unknown).then_some(sync_state == SyncState::Synced);
    Condition::new(SYNCED, is_synced, reason, &parts.join("; ")).set_in(&mut status.conditions, now);

    let worst = status.unhealthy.first().map(|worst| format!("{} {}", worst.object, worst.message)).unwrap_or_default();
    let is_healthy = (status.health != Health::Unknown).then_some(status.health == Health::Healthy);
    Condition::new(HEALTHY, is_healthy, &status.health.to_string(), &worst).set_in(&mut status.conditions, now);
    if bundle.deployment().is_some_and(|deployment| !deployment.spec.is_downloaded()) {
        status.conditions.retain(|condition| condition.kind != SOURCE_ACCESSIBLE);
    } else if let Some(condition) = source {
        condition.clone().set_in(&mut status.conditions, now);
    }
}

/// The state, with the reason and the message of the condition `Synced`.
fn sync_state(
    status: &DriftMonitorStatus,
    bundle: &BundleView,
    state: &BundleState<'_>,
) -> (SyncState, &'static str, String) {
    let first = bundle.verdicts().and_then(|verdicts| verdicts.findings.iter().find(|each| each.id.is_out_of_sync()));
    let waiting = |reason: SyncedReason, message| (SyncState::Waiting, reason.into(), message);
    let failed = |reason: SyncedReason, message| (SyncState::Failed, reason.into(), message);
    if !bundle.is_wanted() {
        let held = status.held_removals.first().map(|held| held.message.clone());
        return waiting(SyncedReason::Removing, held.unwrap_or_else(|| "the bundle is gone".into()));
    }
    match (&state.activity, state.phase, first) {
        (Some(activity @ Activity::Deploying { .. }), ..) => waiting(SyncedReason::Deploying, activity.to_string()),
        (Some(activity), ..) if activity.has_failed() => failed(SyncedReason::Unverified, activity.to_string()),
        (Some(activity), ..) => waiting(SyncedReason::Verifying, activity.to_string()),
        (_, DeployPhase::RolledBack(undoing), _) => failed(SyncedReason::RolledBack, undoing.to_string()),
        (_, DeployPhase::Rejected(cause), _) => failed(SyncedReason::Rejected, cause.clone()),
        // With the manager away, no attempt has looked at the failure on record.
        _ if let Some(rejected) = status.rejected.as_ref().filter(|_| bundle.listed().is_none()) => {
            failed(SyncedReason::Rejected, rejected.message.clone())
        }
        (_, DeployPhase::Retrying(retry), _) if matches!(retry.fault, Fault::Incomplete | Fault::MissingKey) => {
            waiting(SyncedReason::Waiting, retry.message.clone())
        }
        (_, DeployPhase::Retrying(retry), _) => failed(SyncedReason::Retrying, retry.message.clone()),
        (_, DeployPhase::Waiting(wait), _) => (
            SyncState::Waiting,
            wait.rollout_reason().map_or(SyncedReason::Waiting.into(), Into::into),
            wait.to_string(),
        ),
        _ if let Some(error) = bundle.blind_spot() => {
            (SyncState::Unknown, SyncedReason::DetectionFailed.into(), error.into())
        }
        (.., Some(first))
            if bundle.desired().paused && matches!(first.id, FindingId::ReleaseAbsent | FindingId::ReleaseOutdated) =>
        {
            waiting(SyncedReason::Paused, first.title.clone())
        }
        (.., Some(first)) => (SyncState::OutOfSync, first.id.name(), first.title.clone()),
        (.., None) => (SyncState::Synced, SyncedReason::Synced.into(), String::new()),
    }
}
