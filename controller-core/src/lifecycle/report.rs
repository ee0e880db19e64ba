//! The status of a DriftMonitor.

use super::bundle::Bundle;
use super::context::Context;
use super::phase::{Phase, Wait};
use super::verdicts::MAX_IN_MONITOR;
use crate::api::condition::{Condition, HEALTHY, SOURCE_ACCESSIBLE, SYNCED};
use crate::api::drift_monitor::{Health, SyncState};
use crate::change::refusal::Fault;
use crate::detect::finding::{Finding, FindingId};
use crate::detect::kube_version;
use crate::detect::release_state::State;

impl Bundle {
    /// Notes what Helm's storage holds.
    pub(super) fn note_release(&mut self, cx: &Context<'_>) {
        let state = self.release_state(cx);
        // Only while the manager wants the release is a record that has come back from a backup the bundle's own.
        if self.deployment().is_some() {
            self.report.record_uid = self.revisions().last().map(|newest| newest.uid.clone()).unwrap_or_default();
        }
        let (baseline, desired, report) = (self.revision(state.baseline).cloned(), &self.desired, &mut self.report);
        match (baseline, state.deployment_id) {
            (Some(revision), Some(id)) => {
                // A commit that leaves the bundle unchanged counts as deployed.
                if id == desired.deployment_id {
                    report.commit.clone_from(&desired.commit);
                } else if id != report.deployment_id {
                    report.commit = revision.origin.as_ref().map(|origin| origin.commit.clone()).unwrap_or_default();
                }
                (report.deployment_id, report.release) = (id, desired.release.at(revision.number));
                let stamped = revision.stamp().map(|stamp| stamp.kube_version.as_str());
                if report.kube_version.is_empty()
                    || stamped.is_some_and(|stamped| kube_version::is_older_minor(&report.kube_version, stamped))
                {
                    // The cluster's version stands in for a release that does not say what it was rendered for.
                    report.kube_version = stamped.unwrap_or(&cx.shared.kube_version).into();
                }
            }
            (None, None) if state.state == State::Absent => {
                (report.deployment_id, report.commit, report.release, report.kube_version) = Default::default();
            }
            _ => {}
        }
    }

    /// Brings the report up to date with the phase and the verdicts.
    pub(super) fn refresh_report(&mut self, cx: &Context<'_>) {
        let (state, reason, message) = self.sync_state(cx);
        let verdicts = self.observed.verdicts.as_ref();
        let findings =
            verdicts.iter().flat_map(|each| &each.findings).take(MAX_IN_MONITOR).map(Finding::report).collect();
        let unhealthy = verdicts.map(|verdicts| verdicts.unhealthy.clone()).unwrap_or_default();
        let has_error = self.observed.error.is_some() || verdicts.is_some_and(|verdicts| verdicts.error.is_some());
        let health = match unhealthy.first() {
            _ if !self.is_wanted() || has_error => Health::Unknown,
            Some(worst) => worst.health,
            None if verdicts.is_some_and(|verdicts| verdicts.has_baseline) => Health::Healthy,
            None => Health::Missing,
        };
        let worst = unhealthy.first().map(|worst| format!("{} {}", worst.object, worst.message)).unwrap_or_default();
        let is_from_manager = self.deployment().is_some_and(|deployment| !deployment.spec.is_downloaded());

        let mut conditions = std::mem::take(&mut self.report.conditions);
        self.set_rollout_conditions(&mut conditions, cx);
        self.report.conditions = conditions;

        let (report, now) = (&mut self.report, cx.now.wall);
        let is_synced = (state != SyncState::Unknown).then_some(state == SyncState::Synced);
        Condition::new(SYNCED, is_synced, &reason, &message).set_in(&mut report.conditions, now);
        let is_healthy = (health != Health::Unknown).then_some(health == Health::Healthy);
        Condition::new(HEALTHY, is_healthy, &health.to_string(), &worst).set_in(&mut report.conditions, now);
        if is_from_manager {
            report.conditions.retain(|condition| condition.kind != SOURCE_ACCESSIBLE);
        } else if let Some(condition) = self.source.as_deref() {
            condition.clone().set_in(&mut report.conditions, now);
        }
        (report.state, report.health, report.findings, report.unhealthy) = (state, health, findings, unhealthy);
    }

    /// The state, with the reason and message of the condition `Synced`.
    fn sync_state(&self, cx: &Context<'_>) -> (SyncState, String, String) {
        let mut findings = self.observed.verdicts.iter().flat_map(|verdicts| &verdicts.findings);
        let first = findings.find(|finding| finding.id.is_out_of_sync());
        // With the manager away, the deployer has not looked at the failure on record.
        let rejected = self.report.rejected.as_ref().filter(|_| self.deployment().is_none());
        let waiting = |reason: &str, message| (SyncState::Waiting, reason.to_owned(), message);
        let failed = |reason: &str, message: &str| (SyncState::Failed, reason.to_owned(), message.to_owned());
        let (state, reason, message) = match (self.phase.at_rest(), first) {
            _ if !self.is_wanted() => {
                let held = self.report.held_removals.first().map(|held| held.message.clone());
                waiting("Removing", held.unwrap_or_else(|| "the bundle is gone".into()))
            }
            _ if let Some(progress) = self.describe_attempt() => waiting("Deploying", progress),
            _ if let Some(progress) = self.describe_progress() => {
                if self.is_overdue() {
                    failed("Unverified", &progress)
                } else {
                    waiting("Verifying", progress)
                }
            }
            (Phase::RolledBack(cause), _) => failed("RolledBack", cause),
            (Phase::Rejected(cause), _) => failed("Rejected", cause),
            _ if let Some(rejected) = rejected => failed("Rejected", &rejected.message),
            (Phase::Retrying(retry), _) if matches!(retry.fault, Fault::Incomplete | Fault::MissingKey) => {
                waiting("Waiting", retry.message.clone())
            }
            (Phase::Retrying(retry), _) => failed("Retrying", &retry.message),
            (Phase::Waiting(Wait::Suspension(text)), _) => waiting("Suspended", text.clone()),
            (Phase::Waiting(Wait::Approval(text)), _) => waiting("AwaitingApproval", text.clone()),
            (Phase::Waiting(wait), _) => waiting("Waiting", wait.to_string()),
            _ if let Some(error) = self.observed.blind_spot() => {
                (SyncState::Unknown, "DetectionFailed".into(), error.clone())
            }
            (_, Some(first))
                if self.desired.paused && matches!(first.id, FindingId::ReleaseAbsent | FindingId::ReleaseOutdated) =>
            {
                waiting("Paused", first.title.clone())
            }
            (_, Some(first)) => (SyncState::OutOfSync, first.id.name(), first.title.clone()),
            (_, None) => (SyncState::Synced, "Synced".into(), String::new()),
        };
        let parts: Vec<String> =
            std::iter::once(message).chain(self.blockers(cx)).filter(|part| !part.is_empty()).collect();
        (state, reason, parts.join("; "))
    }
}
