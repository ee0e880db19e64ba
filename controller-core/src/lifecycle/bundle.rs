//! One bundle's state. Nothing here needs to survive a restart, but for `desired` and `report`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Name;
use super::context::{Context, Message, Mode};
use super::controls::Controls;
use super::deploy::{Inputs, Request};
use super::effect::{Effect, JobId, Order};
use super::event::Report;
use super::examine::Observation;
use super::gate::{DeleteRequest, Purpose};
use super::intake::Listing;
use super::journal::Reason;
use super::pace::Pace;
use super::phase::Phase;
use super::rehearse::Rehearsal;
use super::remediate::Remediation;
use super::removal::StaleRelease;
use super::retention;
use super::time::Moment;
use super::verify::Verification;
use super::writers::{MonitorWriter, StatusWriter};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::Condition;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::keys::ReleaseKey;
use crate::api::revision::Revision;
use crate::change::deletion::RetentionTerms;
use crate::detect::finding;
use crate::detect::release_state::{Expectation, Known, ReleaseState};

#[derive(Debug, Default)]
pub(super) struct Bundle {
    pub name: Name,
    pub agent_namespace: String,

    /// What the manager says now, and what it last asked for.
    pub listing: Listing,
    pub desired: DriftMonitorSpec,
    /// What an operator asks for.
    pub controls: Controls,

    pub phase: Phase,
    /// Something that the phase depends on may have changed.
    pub needs_check: bool,
    pub request: Option<Request>,
    pub inputs: Option<Inputs>,
    pub source: Option<Box<Condition>>,
    pub pace: Pace,

    pub observed: Observation,
    pub verification: Option<Verification>,
    /// The revision that a failed run of Helm was to make, and the cause, until the records have been read.
    pub failed_run: Option<(u32, String)>,
    pub remediation: Remediation,
    pub rehearsal: Option<Box<Rehearsal>>,
    /// Releases that the bundle may no longer want.
    pub stale: BTreeMap<ReleaseKey, StaleRelease>,

    pub report: DriftMonitorStatus,
    pub status: StatusWriter,
    pub monitor: MonitorWriter,
    timer: Option<Moment>,
}

impl Bundle {
    pub fn new(name: &Name, agent_namespace: &str) -> Box<Self> {
        Box::new(Self { name: name.clone(), agent_namespace: agent_namespace.into(), ..Self::default() })
    }

    /// Starts all that is due. Returns whether the bundle is still of any concern.
    pub fn advance(&mut self, cx: &mut Context<'_>) -> bool {
        if cx.shared.mode == Mode::Starting {
            return true;
        }
        self.advance_listing(cx);
        self.advance_verification(cx);
        // Whoever needs the lock comes before the next correction, or a fight could keep it out.
        self.advance_remediation(cx);
        self.advance_deploy(cx);
        self.advance_removals(cx);
        self.advance_examination(cx);
        self.advance_rehearsal(cx);
        self.advance_status(cx);
        if !self.advance_monitor(cx) {
            self.name_release(None, cx);
            cx.shared.dependants.remove(&self.name);
            cx.emit(Effect::Unwatch(self.name.clone()));
            return false;
        }
        if let Some(at) = cx.timer.filter(|at| self.timer != Some(*at)) {
            cx.emit(Effect::Timer(self.name.clone(), at));
            self.timer = Some(at);
        }
        true
    }

    pub fn reported(&mut self, job: &JobId, report: Report, cx: &mut Context<'_>) {
        if let Report::Transferred(new_owner) = &report {
            return cx.tell(new_owner, Message::Redeploy);
        }
        if let Report::Retained(retained) = &report {
            if !retained.is_empty() {
                cx.retry_failing();
                self.record(Reason::Retained, &retention::describe(retained), 0, cx);
            }
            return;
        }
        let is = |current: Option<&JobId>| current == Some(job);
        if is(self.observed.job()) {
            return self.examination_reported(job, report, cx);
        } else if is(self.status.job()) {
            return self.status_reported(report, cx);
        } else if is(self.monitor.job()) {
            return self.monitor_reported(report, cx);
        }
        if is(self.phase.attempt().map(|attempt| &attempt.job)) {
            self.deploy_reported(job, report, cx);
        } else if is(self.remediation.job()) {
            self.remediation_reported(job, report, cx);
        } else if is(self.rehearsal.as_deref().and_then(Rehearsal::job)) {
            self.rehearsal_reported(report, cx);
        } else if is(self.listing.job()) {
            self.proof_reported(&report, cx);
        } else if let Some((release, _)) = self.stale.iter().find(|(_, stale)| is(stale.job())) {
            self.removal_reported(&release.clone(), job, report, cx);
        } else if matches!(report, Report::Uninstalled) {
            // The bundle has come back meanwhile.
            cx.shared.order(job, Order::Stop);
        }
        self.report_soon(cx);
    }

    pub fn hear(&mut self, message: Message, cx: &mut Context<'_>) {
        match message {
            Message::Recheck => self.needs_check = true,
            Message::Retry => self.retry_now(cx),
            Message::Redeploy => {
                self.ask_for_deploy(finding::Remediation::Redeploy);
                self.retry_now(cx);
            }
            Message::Found(release) if self.deployment().is_some() && release == self.desired.release => {}
            Message::Found(release) => drop(self.stale.entry(release).or_default()),
        }
    }

    /// Absent while the manager does not list it.
    pub fn deployment(&self) -> Option<&Arc<BundleDeployment>> {
        if let Listing::Listed(deployment) = &self.listing { Some(deployment) } else { None }
    }

    /// Whether the manager is known to want, or to have wanted, something of this bundle.
    pub fn is_wanted(&self) -> bool {
        !matches!(self.listing, Listing::Gone) && !self.desired.deployment_id.is_empty()
    }

    /// For a release that acts as the account which the manager names now.
    pub fn delete_request<P: Purpose>(&self, release: &ReleaseKey, purpose: P, cx: &Context<'_>) -> DeleteRequest<P> {
        DeleteRequest::new(release, purpose, self.retention_terms(&self.desired.service_account, cx))
    }

    pub fn retention_terms(&self, account: &str, cx: &Context<'_>) -> RetentionTerms {
        let length = cx.shared.config.retention;
        RetentionTerms { bundle: self.name.to_string(), account: account.into(), now: cx.now.wall, length }
    }

    /// Oldest first.
    pub fn revisions(&self) -> &[Revision] {
        self.observed.revisions.as_deref().unwrap_or_default()
    }

    pub fn revision(&self, number: Option<u32>) -> Option<&Revision> {
        self.revisions().iter().find(|revision| Some(revision.number) == number)
    }

    /// Whether this bundle of this agent made the revision, or the one that it was copied from.
    pub fn has_made(&self, revision: &Revision) -> bool {
        revision.is_made_by((&self.agent_namespace, &self.name))
    }

    /// The later of what we and what the manager have on record as deployed.
    pub fn known(&self) -> Option<Known> {
        let known = |id: &str, release: &str| {
            let revision = self.desired.release.revision_in(release).filter(|_| !id.is_empty())?;
            Some(Known { deployment_id: id.into(), revision, seen_here: false })
        };
        let status = self.deployment().and_then(|deployment| deployment.status.as_ref());
        let upstream = status.and_then(|status| known(&status.applied_deployment_id, &status.release));
        let local = known(&self.report.deployment_id, &self.report.release);
        // A BundleDeployment that was made anew has never been deployed, whatever we remember.
        let agree = local.as_ref().is_some_and(|local| {
            self.deployment().is_none()
                || upstream.as_ref().is_some_and(|upstream| upstream.deployment_id == local.deployment_id)
        });
        let later = local.into_iter().chain(upstream).max_by_key(|known| known.revision)?;
        Some(Known { seen_here: agree, ..later })
    }

    pub fn release_state(&self, cx: &Context<'_>) -> ReleaseState {
        let known = self.known();
        let expectation = Expectation {
            bundle: &self.name,
            agent_namespace: &self.agent_namespace,
            deployment_id: &self.desired.deployment_id,
            inputs: self.inputs.as_ref().map(|inputs| inputs.hash.as_str()),
            known: known.as_ref(),
        };
        expectation.release_state(self.revisions(), cx.now.wall.as_second())
    }
}
