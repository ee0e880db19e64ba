//! The one writer of a bundle's BundleDeployment status and of its DriftMonitor. Both are written only on a change.

mod deployment;
mod hub;
mod monitor;
mod standing;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use serde_json::Map;

use self::deployment::StatusInputs;
pub use self::deployment::status_patch;
pub use self::standing::Standing;
use self::state::BundleState;
pub(super) use self::state::ReportSources;
use super::context::{Context, MachineSignal};
use super::controls::Controls;
use super::deploy::DeployPhase;
use super::dormant::Dormant;
use super::effect::{Effect, Job, JobId, MonitorWrite};
use super::event::{Failure, MonitorVersion};
use super::gate::purpose;
use super::journal::JournalEntry;
use super::shared::RunMode;
use super::time::{Due, Moment};
use super::view::BundleView;
use crate::api::condition::Condition;
use crate::api::drift_monitor::DriftMonitorStatus;
use crate::api::fingerprint::Fingerprint;
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;
use crate::api::status::BundleStatus;
use crate::detect::release_state::State;

/// How often the status of a rollout is written.
const ROLLOUT_REPORTS: Duration = Duration::from_secs(3);

#[derive(Debug, Default)]
pub(super) struct ReportMachine {
    status_due: Due,
    /// Until when the status of a rollout is kept back, in case the rollout ends first.
    kept_until: Option<Moment>,
    status_write: Option<Box<StatusWrite>>,

    monitor_due: Due,
    monitor_status: Dormant<DriftMonitorStatus>,
    /// As of when that went to rest, so that a scrape does not wake it.
    standing: Standing,
    stored: Option<StoredMonitor>,
    monitor_work: MonitorWork,

    /// Whether the bundle's chart can be downloaded.
    source: Option<Box<Condition>>,
    is_finished: bool,
}

#[derive(Debug)]
struct StatusWrite {
    job: JobId,
    /// The resource version that it writes over.
    over: Option<String>,
    status: BundleStatus,
}

#[derive(Debug)]
pub(super) struct StoredMonitor {
    pub uid: String,
    pub version: String,
    /// A fingerprint of its spec and status.
    pub content: Fingerprint,
}

#[derive(Debug, Default)]
enum MonitorWork {
    #[default]
    Idle,
    Writing {
        job: JobId,
        /// The watch has told of a change since the write began.
        is_overtaken: bool,
        content: Fingerprint,
        spends_confirmation: bool,
    },
    Deleting(JobId),
    Deleted,
}

pub(super) enum ReportMessage {
    /// Write whatever is due.
    Advance,
    /// Both statuses may be out of date.
    Outdated,
    /// The DriftMonitor is to be written within this time.
    MonitorOutdated(Duration),
    /// The watch has brought the BundleDeployment, whose status someone may have overwritten.
    DeploymentSeen,
    Examined {
        is_urgent: bool,
    },
    SourceChecked(Box<Condition>),
    Record(JournalEntry),
    /// The watch's word for what is stored.
    MonitorSeen(Option<StoredMonitor>),
    Recalled(Box<DriftMonitorStatus>),
    StatusWritten(Result<Option<String>, Failure>),
    MonitorWritten(Result<Option<MonitorVersion>, Failure>),
}

impl ReportMachine {
    pub fn status_job(&self) -> Option<&JobId> {
        self.status_write.as_ref().map(|write| &write.job)
    }

    pub fn monitor_job(&self) -> Option<&JobId> {
        if let MonitorWork::Writing { job, .. } | MonitorWork::Deleting(job) = &self.monitor_work {
            Some(job)
        } else {
            None
        }
    }

    pub fn standing(&self) -> Standing {
        self.monitor_status.if_awake().map_or(self.standing, Standing::of)
    }

    /// See [`Dormant::rest`].
    pub fn rest(&mut self) -> bool {
        self.standing = self.standing();
        self.monitor_status.rest()
    }

    pub fn monitor_uid(&self) -> Option<&str> {
        self.stored.as_ref().map(|stored| &*stored.uid)
    }

    /// Whether the bundle is gone with all its releases, and its DriftMonitor is deleted.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    pub fn step(
        &mut self,
        message: ReportMessage,
        bundle: &mut BundleView,
        sources: ReportSources<'_>,
        cx: &mut Context<'_>,
    ) {
        let now = cx.now;
        match message {
            ReportMessage::Advance => {
                self.advance_status(bundle, sources, cx);
                self.advance_monitor(bundle, sources, cx);
            }
            ReportMessage::Outdated => {
                self.status_due.by(now.moment);
                self.monitor_due.by(now.after(Duration::from_millis(200)));
            }
            ReportMessage::MonitorOutdated(within) => self.monitor_due.by(now.after(within)),
            ReportMessage::DeploymentSeen => self.status_due.by(now.after(Duration::from_millis(100))),
            ReportMessage::Examined { is_urgent } => {
                let is_first = self.stored.is_none() && !is_rolling(bundle);
                self.status_due.by(now.moment);
                self.monitor_due.by(if is_urgent || is_first { now.moment } else { now.after(Duration::from_secs(1)) });
            }
            ReportMessage::SourceChecked(condition) => {
                if self.source.replace(condition) != self.source {
                    cx.signal(MachineSignal::Report);
                }
            }
            ReportMessage::Record(entry) => {
                let entry = entry.completed_from(bundle);
                if entry.add_to(Arc::make_mut(self.monitor_status.get_mut()), bundle.desired()) {
                    cx.emit(Effect::Note(bundle.name().clone(), Box::new(entry)));
                }
            }
            ReportMessage::MonitorSeen(stored) => {
                if let MonitorWork::Writing { is_overtaken, .. } = &mut self.monitor_work {
                    *is_overtaken |=
                        stored.as_ref().map(|new| &new.version) != self.stored.as_ref().map(|old| &old.version);
                }
                if stored.is_some() {
                    self.monitor_due.by(now.after(Duration::from_secs(1)));
                }
                self.stored = stored;
            }
            ReportMessage::Recalled(status) => self.monitor_status = Arc::new(*status).into(),
            ReportMessage::StatusWritten(result) => self.status_written(result, bundle, cx),
            ReportMessage::MonitorWritten(result) => self.monitor_written(result, bundle, cx),
        }
    }

    fn advance_status(&mut self, bundle: &mut BundleView, sources: ReportSources<'_>, cx: &mut Context<'_>) {
        let can_make = (cx.shared.manager().is_some() && self.status_write.is_none()) || cx.shared.is_offline();
        let Some(deployment) = bundle.deployment().filter(|_| can_make && take_if_due(&mut self.status_due, cx)) else {
            return;
        };
        // What is known is out of date from the moment that a rollback is ordered.
        if sources.remedy.is_marking_failure() {
            return;
        }
        let state = &BundleState::of(bundle, sources, cx);
        let inputs = StatusInputs { bundle, deployment, state, source: self.source.as_deref(), now: cx.now };
        let old = deployment.status.as_ref();
        let (mut status, report) = if let Some(status) = inputs.status() {
            let report = hub::report(bundle, deployment, state, &status, &cx.shared.kube_version);
            (status, report)
        } else if let Some(report) = hub::with_new_outcomes(old, state.orders) {
            (old.cloned().unwrap_or_default(), report)
        } else {
            return;
        };
        report.to_condition().set_in(&mut status.conditions, cx.now.wall);
        if cx.shared.is_offline() {
            // Those who depend on the bundle must not wait for the manager to hear of it.
            let (before, state) =
                (bundle.unreported_state().unwrap_or(deployment.state()), deployment.state_with(&status));
            if state != before {
                cx.recheck(cx.shared.dependants.waiting_for(deployment));
                bundle.set_unreported_state(state);
            }
            return;
        }
        if old == Some(&status) {
            // This one shares its keys with the inventory, where the one from the watch has copies.
            if let Some(listed) = bundle.deployment_mut().and_then(Arc::get_mut) {
                listed.status = Some(status);
            }
            return;
        }
        // A rollout changes its status many times. Only its end is urgent, and the loss of readiness.
        let was_ready = old.is_some_and(|old| old.ready && old.applied_deployment_id == status.applied_deployment_id);
        let until = self.kept_until.take().unwrap_or(cx.now.after(ROLLOUT_REPORTS));
        if is_rolling(bundle) && !was_ready && cx.is_working() && !cx.is_due(until) {
            self.kept_until = Some(until);
            return self.status_due.by(until);
        }
        let job =
            cx.shared.start(bundle.name(), Job::WriteStatus { deployment: deployment.clone(), status: status.clone() });
        self.status_write =
            Some(Box::new(StatusWrite { job, over: deployment.metadata.resource_version.clone(), status }));
    }

    fn status_written(
        &mut self,
        result: Result<Option<String>, Failure>,
        bundle: &mut BundleView,
        cx: &mut Context<'_>,
    ) {
        match (result, self.status_write.take().zip(bundle.deployment_mut())) {
            (Ok(Some(version)), Some((write, deployment))) => {
                self.status_due.succeeded();
                // The watch may take a while to bring this write back.
                if deployment.metadata.resource_version == write.over {
                    let (before, deployment) = (deployment.state(), Arc::make_mut(deployment));
                    (deployment.status, deployment.metadata.resource_version) = (Some(write.status), Some(version));
                    if deployment.state() != before {
                        cx.recheck(cx.shared.dependants.waiting_for(deployment));
                    }
                }
            }
            // After a conflict, the news of that change brings the next write.
            (Ok(_), _) => {}
            (Err(_), _) => self.status_due.failed(cx.now),
        }
    }

    fn advance_monitor(&mut self, bundle: &BundleView, sources: ReportSources<'_>, cx: &mut Context<'_>) {
        let is_over = *sources.deploy.phase() == DeployPhase::Removing
            && bundle.former_releases().is_empty()
            && sources.remedy.job().is_none();
        self.is_finished = is_over && matches!(self.monitor_work, MonitorWork::Deleted);
        if self.is_finished || self.monitor_job().is_some() || !take_if_due(&mut self.monitor_due, cx) {
            return;
        }
        self.monitor_work = if is_over {
            let request = cx.delete_request(bundle, &ReleaseKey::default(), purpose::Cleanup::Monitor);
            MonitorWork::Deleting(cx.shared.start(bundle.name(), Job::DeleteMonitor(request)))
        } else if let Some(write) = self.monitor_write(bundle, sources, cx) {
            let (content, spends_confirmation) = (Fingerprint::of(&write.content), write.spends_confirmation);
            let job = cx.shared.start(bundle.name(), Job::WriteMonitor(write));
            MonitorWork::Writing { job, is_overtaken: false, content, spends_confirmation }
        } else {
            MonitorWork::Idle
        };
    }

    /// The DriftMonitor as it should be, if it is not so.
    fn monitor_write(
        &mut self,
        bundle: &BundleView,
        sources: ReportSources<'_>,
        cx: &Context<'_>,
    ) -> Option<MonitorWrite> {
        let (status, stored) = (Arc::make_mut(self.monitor_status.get_mut()), self.stored.as_ref());
        monitor::remember(status, bundle, sources);
        let spends_confirmation = bundle.controls().removal == Some(RemovalChoice::Confirm);
        let (is_removing, has_holds) = (!bundle.is_wanted(), !status.held_removals.is_empty());
        if is_removing && !has_holds && !spends_confirmation {
            return None;
        }
        let state = BundleState::of(bundle, sources, cx);
        let has_verdict = is_removing || bundle.settled().is_some() || bundle.error().is_some();
        // A first install is soon over, and there is nothing to remember before.
        let is_installing = *state.phase == DeployPhase::Pending
            && state.activity.is_none()
            && bundle.release_state(cx.now).state == State::Absent
            && !bundle.desired().paused;
        if stored.is_none() && !is_removing && (is_installing || !has_verdict) {
            return None;
        }
        if has_verdict {
            monitor::describe(status, bundle, &state, self.source.as_deref(), cx.now.wall);
        }
        let is_stored = stored.is_some_and(|stored| stored.content == Fingerprint::of(&(bundle.desired(), &*status)));
        (!is_stored || spends_confirmation).then(|| MonitorWrite {
            content: Arc::new((bundle.desired().clone(), status.clone())),
            version: stored.filter(|_| has_holds).map(|stored| stored.version.clone()),
            restore: if stored.is_none() { bundle.controls().restraints() } else { Map::new() },
            spends_confirmation,
        })
    }

    fn monitor_written(
        &mut self,
        result: Result<Option<MonitorVersion>, Failure>,
        bundle: &mut BundleView,
        cx: &mut Context<'_>,
    ) {
        match (result, std::mem::take(&mut self.monitor_work)) {
            (
                Ok(Some(MonitorVersion { uid, version })),
                MonitorWork::Writing { is_overtaken, content, spends_confirmation, .. },
            ) => {
                // What the watch has told meanwhile may be newer. If it is not, the watch tells of this write too.
                if !is_overtaken {
                    self.stored = Some(StoredMonitor { uid, version, content });
                }
                self.monitor_due.succeeded();
                if spends_confirmation && bundle.controls().removal == Some(RemovalChoice::Confirm) {
                    bundle.set_controls(Controls { removal: None, ..bundle.controls().clone() });
                    self.monitor_due.by(cx.now.moment);
                }
            }
            (Ok(None), MonitorWork::Deleting(_)) => {
                self.monitor_work = MonitorWork::Deleted;
                cx.signal(MachineSignal::MonitorDeleted);
                // The bundle may have come back meanwhile.
                self.monitor_due.by(cx.now.moment);
            }
            _ => self.monitor_due.failed(cx.now),
        }
    }
}

fn is_rolling(bundle: &BundleView) -> bool {
    bundle.verdicts().is_some_and(|verdicts| verdicts.is_rolling)
}

/// An agent that is stopping writes at once whatever is due later, unless the last write has failed.
fn take_if_due(due: &mut Due, cx: &mut Context<'_>) -> bool {
    let is_hurried = cx.shared.mode == RunMode::Stopping && due.is_healthy();
    due.at.take_if(|at| is_hurried || cx.is_due(*at)).is_some()
}
