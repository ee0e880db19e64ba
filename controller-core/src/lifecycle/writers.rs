//! The one writer of each BundleDeployment's status, and of each DriftMonitor. Both write only on a change.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Map;

use super::bundle::Bundle;
use super::context::{Context, Mode};
use super::effect::{Job, JobId, MonitorWrite};
use super::event::{Outcome, Report};
use super::gate::purpose;
use super::intake::Listing;
use super::phase::Phase;
use super::time::{Due, Moment};
use crate::api::drift_monitor::{DriftMonitorStatus, HeldRemoval};
use crate::api::fingerprint::Fingerprint;
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;
use crate::api::status::BundleStatus;
use crate::detect::release_state::State;

/// How often a rollout is reported.
const ROLLOUT_REPORTS: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct StatusWriter {
    pub due: Due,
    /// Until when the status of a rollout is kept back, in case that ends first.
    kept_until: Option<Moment>,
    /// With the resource version that it writes over.
    writing: Option<(JobId, Option<String>, Box<BundleStatus>)>,
}

#[derive(Debug, Default)]
pub(super) struct MonitorWriter {
    pub due: Due,
    pub stored: Option<Stored>,
    /// A DriftMonitor from before this process vouches for the report.
    pub is_recalled: bool,
    work: MonitorWork,
}

#[derive(Debug)]
pub(super) struct Stored {
    pub uid: String,
    pub version: String,
    /// Of its spec and status.
    pub content: Fingerprint,
}

#[derive(Debug, Default)]
enum MonitorWork {
    #[default]
    Idle,
    Writing {
        job: JobId,
        /// The watch has told of a change since it began.
        is_overtaken: bool,
        content: Fingerprint,
        spends_confirmation: bool,
    },
    Deleting(JobId),
    Deleted,
}

impl StatusWriter {
    pub fn job(&self) -> Option<&JobId> {
        self.writing.as_ref().map(|(job, ..)| job)
    }
}

impl MonitorWriter {
    /// Takes the watch's word for what is stored. Returns what was known before.
    pub fn observe(&mut self, stored: Option<Stored>) -> Option<Stored> {
        if let MonitorWork::Writing { is_overtaken, .. } = &mut self.work {
            *is_overtaken |= stored.as_ref().map(|new| &new.version) != self.stored.as_ref().map(|old| &old.version);
        }
        std::mem::replace(&mut self.stored, stored)
    }

    pub fn job(&self) -> Option<&JobId> {
        if let MonitorWork::Writing { job, .. } | MonitorWork::Deleting(job) = &self.work { Some(job) } else { None }
    }
}

/// If so, it is no longer due.
fn is_due(due: &mut Due, cx: &mut Context<'_>) -> bool {
    let is_hurried = cx.shared.mode == Mode::Stopping && due.is_healthy();
    due.at.take_if(|at| is_hurried || cx.is_due(*at)).is_some()
}

impl Bundle {
    pub(super) fn report_soon(&mut self, cx: &Context<'_>) {
        self.status.due.by(cx.now.moment);
        self.monitor.due.by(cx.now.after(Duration::from_millis(200)));
    }

    pub(super) fn advance_status(&mut self, cx: &mut Context<'_>) {
        let deployment = self.deployment().filter(|_| cx.shared.manager().is_some() && self.status.writing.is_none());
        let Some(deployment) = deployment.cloned().filter(|_| is_due(&mut self.status.due, cx)) else { return };
        let old = deployment.status.as_ref();
        let Some(status) = self.bundle_status(&deployment, cx) else { return };
        if old == Some(&status) {
            drop(deployment);
            // Ours shares its keys with the inventory, where the one from the watch has copies.
            if let Listing::Listed(listed) = &mut self.listing
                && let Some(listed) = Arc::get_mut(listed)
            {
                listed.status = Some(status);
            }
            return;
        }
        // A rollout changes its status many times. Only its end is urgent, and the loss of readiness.
        let was_ready = old.is_some_and(|old| old.ready && old.applied_deployment_id == status.applied_deployment_id);
        let is_rolling = self.observed.verdicts.as_ref().is_some_and(|verdicts| verdicts.is_rolling);
        let until = self.status.kept_until.take().unwrap_or(cx.now.after(ROLLOUT_REPORTS));
        if is_rolling && !was_ready && cx.is_working() && !cx.is_due(until) {
            self.status.kept_until = Some(until);
            return self.status.due.by(until);
        }
        let (version, written) = (deployment.metadata.resource_version.clone(), Box::new(status.clone()));
        let job = cx.shared.start(&self.name, Job::WriteStatus { deployment, status });
        self.status.writing = Some((job, version, written));
    }

    pub(super) fn status_reported(&mut self, report: Report, cx: &mut Context<'_>) {
        let Some((_, over, status)) = self.status.writing.take() else { return };
        match (report, &mut self.listing) {
            (Report::Ended(Ok(Outcome::StatusWritten(version))), Listing::Listed(deployment)) => {
                // The watch may take a while to bring our own write back.
                if deployment.metadata.resource_version == over {
                    let deployment = Arc::make_mut(deployment);
                    (deployment.status, deployment.metadata.resource_version) = (Some(*status), Some(version));
                }
                self.status.due.succeeded();
                cx.wake_dependants();
            }
            // After a conflict, the news of that change brings the next write.
            (Report::Ended(Ok(_)), _) => {}
            _ => self.status.due.failed(cx.now),
        }
    }

    /// Returns whether the bundle is still of any concern.
    pub(super) fn advance_monitor(&mut self, cx: &mut Context<'_>) -> bool {
        let is_over =
            matches!(self.phase, Phase::Removing) && self.stale.is_empty() && self.remediation.job().is_none();
        match self.monitor.work {
            MonitorWork::Deleted if is_over => return self.observed.job().is_some(),
            MonitorWork::Idle | MonitorWork::Deleted if is_due(&mut self.monitor.due, cx) => {}
            _ => return true,
        }
        self.monitor.work = MonitorWork::Idle;
        if is_over {
            let request = self.delete_request(&ReleaseKey::default(), purpose::Cleanup::Monitor, cx);
            self.monitor.work = MonitorWork::Deleting(cx.shared.start(&self.name, Job::DeleteMonitor(request)));
        } else if let Some(write) = self.monitor_write(cx) {
            let (content, spends_confirmation) = (Fingerprint::of(&write.content), write.spends_confirmation);
            let job = cx.shared.start(&self.name, Job::WriteMonitor(write));
            self.monitor.work = MonitorWork::Writing { job, is_overtaken: false, content, spends_confirmation };
        }
        true
    }

    /// The DriftMonitor as it should be, if it is not so.
    fn monitor_write(&mut self, cx: &Context<'_>) -> Option<MonitorWrite> {
        // While a confirmation is on the DriftMonitor, no other removal may appear under it.
        let spends_confirmation = self.controls.removal == Some(RemovalChoice::Confirm);
        let shown = self.stale.values().filter(|stale| stale.is_confirmed || !spends_confirmation);
        let held = shown.filter_map(|stale| {
            Some(HeldRemoval { confirmed: stale.is_confirmed, terms: stale.desired.clone(), ..stale.held.clone()? })
        });
        self.report.held_removals = held.collect();

        let (stored, is_removing) = (self.monitor.stored.as_ref(), !self.is_wanted());
        let has_holds = |report: &DriftMonitorStatus| !report.held_removals.is_empty();
        if is_removing && !has_holds(&self.report) && !spends_confirmation {
            return None;
        }
        let has_verdict = is_removing || self.observed.settled().is_some() || self.observed.error.is_some();
        // A first install is soon over, and there is nothing to remember before.
        let is_installing = matches!(self.phase.at_rest(), Phase::Pending)
            && self.describe_progress().is_none()
            && self.release_state(cx).state == State::Absent
            && !self.desired.paused;
        if stored.is_none() && !is_removing && (is_installing || !has_verdict) {
            return None;
        }
        let version = stored.filter(|_| has_holds(&self.report)).map(|stored| stored.version.clone());
        let restore = if stored.is_none() { self.controls.restraints() } else { Map::new() };
        if has_verdict {
            self.refresh_report(cx);
        }
        let is_stored = |stored: &Stored| stored.content == Fingerprint::of(&(&self.desired, &self.report));
        if self.monitor.stored.as_ref().is_some_and(is_stored) && !spends_confirmation {
            return None;
        }
        let content = Arc::new((self.desired.clone(), self.report.clone()));
        Some(MonitorWrite { content, version, restore, spends_confirmation })
    }

    pub(super) fn monitor_reported(&mut self, report: Report, cx: &mut Context<'_>) {
        match (report, std::mem::take(&mut self.monitor.work)) {
            (
                Report::Ended(Ok(Outcome::MonitorWritten { uid, version })),
                MonitorWork::Writing { is_overtaken, content, spends_confirmation, .. },
            ) => {
                // What the watch has told meanwhile may be newer. If it is not, the watch tells of this write too.
                if !is_overtaken {
                    self.monitor.stored = Some(Stored { uid, version, content });
                }
                self.monitor.due.succeeded();
                if self
                    .controls
                    .removal
                    .take_if(|choice| spends_confirmation && *choice == RemovalChoice::Confirm)
                    .is_some()
                {
                    self.monitor.due.by(cx.now.moment);
                }
            }
            (Report::Ended(Ok(_)), MonitorWork::Deleting(_)) => {
                self.monitor.work = MonitorWork::Deleted;
                self.monitor_deleted(cx);
                // For a bundle that has come back meanwhile.
                self.monitor.due.by(cx.now.moment);
            }
            _ => self.monitor.due.failed(cx.now),
        }
    }
}
