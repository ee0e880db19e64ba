//! The status of a DriftMonitor. Pure.

use k8s_openapi::jiff::Timestamp;

use super::inventory::Tracked;
use super::state::{BundleState, Outcome};
use crate::api::condition::{Condition, HEALTHY, SOURCE_ACCESSIBLE, SYNCED};
use crate::api::drift_monitor::{Health, Operation, SyncState, UnhealthyObject};
use crate::api::keys::ObjectKey;
use crate::detect::finding::{Finding, FindingId};
use crate::detect::kube_version;
use crate::detect::standing::State;

pub const MAX_LISTED: usize = 50;
const MAX_OPERATIONS: usize = 10;

pub fn push_operation(operations: &mut Vec<Operation>, operation: Operation) {
    operations.push(operation);
    operations.drain(..operations.len().saturating_sub(MAX_OPERATIONS));
}

/// Notes what Helm's storage holds. `kube_version` stands in for a release that does not say what it was rendered for.
pub fn note_release(state: &mut BundleState, kube_version: &str, now: Timestamp) {
    let standing = state.standing(now);
    let baseline = state.release.as_ref().and_then(|release| release.revision(standing.baseline)).cloned();
    let report = &mut state.report;
    match (baseline, standing.deployment_id) {
        (Some(revision), Some(id)) => {
            let stored_commit = revision.origin.as_ref().map(|origin| origin.commit.clone()).unwrap_or_default();
            // A commit that leaves the bundle unchanged counts as deployed.
            if id == state.wish.deployment_id {
                report.commit.clone_from(&state.wish.commit);
            } else if id != report.deployment_id {
                report.commit = stored_commit;
            }
            (report.deployment_id, report.release) = (id, state.wish.release.at(revision.number));
            let stamped = revision.stamp().map(|stamp| stamp.kube_version.as_str());
            if report.kube_version.is_empty()
                || stamped.is_some_and(|stamped| kube_version::is_older_minor(&report.kube_version, stamped))
            {
                report.kube_version = stamped.unwrap_or(kube_version).into();
            }
        }
        (None, None) if standing.state == State::Absent => {
            for field in [&mut report.deployment_id, &mut report.commit, &mut report.release, &mut report.kube_version]
            {
                field.clear();
            }
        }
        _ => {}
    }
}

/// Brings `state.report` up to date with the verdicts.
pub fn refresh(state: &mut BundleState, now: Timestamp) {
    let (sync_state, reason, message) = sync_state(state, now);
    let mut findings: Vec<&Finding> = state.all_findings().collect();
    findings.sort_by_key(|finding| finding.id);
    let findings = findings.into_iter().take(MAX_LISTED).map(Finding::report).collect();
    let mut unhealthy: Vec<UnhealthyObject> =
        state.inventory.iter().filter_map(|(key, tracked)| unhealthy(key, tracked)).collect();
    unhealthy.sort_by_key(|each| std::cmp::Reverse(each.health));
    unhealthy.truncate(MAX_LISTED);
    let health = match unhealthy.first() {
        _ if !state.is_wanted() || state.error.is_some() => Health::Unknown,
        Some(worst) => worst.health,
        None if state.baseline.is_none() => Health::Missing,
        None => Health::Healthy,
    };
    let worst = unhealthy.first().map(|worst| format!("{} {}", worst.object, worst.message)).unwrap_or_default();

    let report = &mut state.report;
    let is_synced = (sync_state != SyncState::Unknown).then_some(sync_state == SyncState::Synced);
    Condition::new(SYNCED, is_synced, &reason, &message).set_in(&mut report.conditions, now);
    let is_healthy = (health != Health::Unknown).then_some(health == Health::Healthy);
    Condition::new(HEALTHY, is_healthy, &health.to_string(), &worst).set_in(&mut report.conditions, now);
    if let Some(condition) = &state.source_condition {
        condition.clone().set_in(&mut report.conditions, now);
    } else if state.deployment.as_deref().is_some_and(|deployment| !crate::upstream::sources::is_downloaded(deployment))
    {
        report.conditions.retain(|condition| condition.kind != SOURCE_ACCESSIBLE);
    }
    (report.state, report.health, report.findings, report.unhealthy) = (sync_state, health, findings, unhealthy);
}

fn unhealthy(key: &ObjectKey, tracked: &Tracked) -> Option<UnhealthyObject> {
    let (health, seen) = (tracked.health(), tracked.seen.as_ref()?);
    let message = seen.error.clone().or_else(|| seen.verdict.as_ref().map(|verdict| verdict.describe()));
    (health != Health::Healthy).then(|| UnhealthyObject {
        object: key.clone(),
        health,
        message: message.unwrap_or_else(|| "missing".into()),
    })
}

/// The state, with the reason and message of the condition `Synced`.
fn sync_state(state: &BundleState, now: Timestamp) -> (SyncState, String, String) {
    let first = state.all_findings().filter(|finding| finding.id.is_out_of_sync()).min_by_key(|finding| finding.id);
    // With the manager away, the deployer has not looked at the failure on record.
    let rejected = state.report.rejected.as_ref().filter(|_| state.deployment.is_none());
    let (sync_state, reason, message) = match (&state.outcome, first) {
        _ if !state.is_wanted() => {
            let held = state.report.held_removals.first().map(|held| held.message.clone());
            (SyncState::Waiting, "Removing".into(), held.unwrap_or_else(|| "the bundle is gone".into()))
        }
        (Outcome::Rejected(cause), _) => (SyncState::Failed, "Rejected".into(), cause.clone()),
        _ if let Some(rejected) = rejected => (SyncState::Failed, "Rejected".into(), rejected.message.clone()),
        (Outcome::Retrying(cause), _) => (SyncState::Failed, "Retrying".into(), cause.clone()),
        (Outcome::Waiting(cause), _) => (SyncState::Waiting, "Waiting".into(), cause.clone()),
        _ if let Some(error) = state.blind_spot() => (SyncState::Unknown, "DetectionFailed".into(), error),
        (_, Some(first))
            if state.wish.paused && matches!(first.id, FindingId::ReleaseAbsent | FindingId::ReleaseOutdated) =>
        {
            (SyncState::Waiting, "Paused".into(), first.title.clone())
        }
        (_, Some(first)) => (SyncState::OutOfSync, first.id.name(), first.title.clone()),
        (_, None) => (SyncState::Synced, "Synced".into(), String::new()),
    };
    let parts: Vec<String> =
        std::iter::once(message).chain(state.hindrances(now)).filter(|part| !part.is_empty()).collect();
    (sync_state, reason, parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detector_that_fails_gives_unknown_and_never_synced() {
        let mut state = BundleState::default();
        state.wish.deployment_id = "id".into();
        refresh(&mut state, Timestamp::UNIX_EPOCH);
        assert_eq!(state.report.state, SyncState::Synced);
        state.error = Some("revision: no luck".into());
        refresh(&mut state, Timestamp::UNIX_EPOCH);
        assert_eq!((state.report.state, state.report.health), (SyncState::Unknown, Health::Unknown));
    }
}
