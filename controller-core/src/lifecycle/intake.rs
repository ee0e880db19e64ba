//! What the manager says of a bundle, and what its DriftMonitor does.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::brakes::HoldReason;
use super::bundle::Bundle;
use super::context::{Context, Mode};
use super::controls::Controls;
use super::effect::{Effect, Job, JobId};
use super::event::{Answer, Monitor, Outcome, Report};
use super::journal::Reason;
use super::phase::Phase;
use super::removal::StaleRelease;
use super::time::Due;
use super::writers::Stored;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::Condition;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::fingerprint::Fingerprint;
use crate::api::keys::ReleaseKey;
use crate::api::retained::RemovalChoice;

/// The wait between a bundle's disappearance and the request for proof. A rename, or a bundle that is made anew,
/// arrives as a deletion followed by a creation.
const SETTLE: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(super) enum Listing {
    /// The manager has not been heard.
    #[default]
    Unknown,
    Listed(Arc<BundleDeployment>),
    /// Proof is being sought.
    Unlisted {
        due: Due,
        job: Option<JobId>,
    },
    Gone,
}

impl Listing {
    pub fn job(&self) -> Option<&JobId> {
        if let Self::Unlisted { job, .. } = self { job.as_ref() } else { None }
    }
}

impl Bundle {
    pub(super) fn seen(&mut self, deployment: &Arc<BundleDeployment>, spec: DriftMonitorSpec, cx: &mut Context<'_>) {
        let old = self.deployment().cloned();
        self.listing = Listing::Listed(deployment.clone());
        if deployment.spec.is_only_staged() {
            // It may have been made anew for a release that runs, which must not look abandoned.
            self.desire(DriftMonitorSpec { paused: true, ..self.desired.clone() }, cx);
        } else {
            self.desire(spec, cx);
        }
        self.keep_release(cx);
        let is_changed =
            old.as_ref().is_none_or(|old| old.spec != deployment.spec || old.metadata.uid != deployment.metadata.uid);
        if is_changed {
            cx.emit(Effect::WatchInputs(self.name.clone(), deployment.clone()));
            self.retry_now(cx);
            self.examine_now(cx);
            self.reconsider_removals();
        }
        let differs = |old: Arc<BundleDeployment>| {
            old.state() != deployment.state() || old.metadata.labels != deployment.metadata.labels
        };
        if is_changed || old.is_some_and(differs) {
            cx.wake_dependants();
        }
        self.status.due.by(cx.now.after(Duration::from_millis(100)));
    }

    pub(super) fn listed(&mut self, is_listed: bool, is_back: bool, cx: &mut Context<'_>) {
        if !is_listed {
            self.unlisted(cx);
        } else if is_back {
            self.retry_now(cx);
            self.examine_now(cx);
            self.report_soon(cx);
        }
        if is_back {
            self.reconsider_removals();
        }
    }

    pub(super) fn unlisted(&mut self, cx: &mut Context<'_>) {
        if matches!(self.listing, Listing::Unknown | Listing::Listed(_)) {
            let mut due = Due::default();
            due.by(cx.now.after(SETTLE));
            self.listing = Listing::Unlisted { due, job: None };
            cx.retry_claimants(&self.desired.release);
            cx.wake_dependants();
        }
    }

    pub(super) fn advance_listing(&mut self, cx: &mut Context<'_>) {
        if cx.shared.manager_in_full().is_none() || !cx.is_working() {
            return;
        }
        if matches!(self.listing, Listing::Unknown) {
            self.unlisted(cx);
        }
        if let Listing::Unlisted { due, job: job @ None } = &mut self.listing
            && due.at.take_if(|at| cx.is_due(*at)).is_some()
        {
            *job = Some(cx.shared.start(&self.name, Job::Prove));
        }
    }

    pub(super) fn proof_reported(&mut self, report: &Report, cx: &mut Context<'_>) {
        if let Report::Ended(Ok(Outcome::Answered(Answer::ProvenGone))) = report {
            self.listing = Listing::Gone;
            self.give_up_release();
            self.reconsider_removals();
            self.observed.reset();
            cx.emit(Effect::Unwatch(self.name.clone()));
        } else if let Listing::Unlisted { due, job } = &mut self.listing {
            // If it is there, the watch is about to say so too.
            *job = None;
            due.failed(cx.now);
        }
    }

    /// Takes on what is desired, from the manager or from a DriftMonitor.
    fn desire(&mut self, mut spec: DriftMonitorSpec, cx: &mut Context<'_>) {
        (spec.ignore_rules, spec.strict) = (cx.shared.config.ignore_rules.clone(), cx.shared.config.strict);
        if spec == self.desired {
            return;
        }
        if spec.release != self.desired.release {
            self.give_up_release();
            cx.retry_claimants(&self.desired.release);
            self.name_release(Some(&spec.release), cx);
            self.observed.reset();
            (self.verification, self.failed_run) = (None, None);
        }
        if spec.deployment_id != self.desired.deployment_id {
            (*self.phase.at_rest_mut(), self.inputs) = (Phase::Pending, None);
        }
        self.needs_check |= spec.rollout != self.desired.rollout;
        self.desired = spec;
        self.examine_now(cx);
        self.monitor.due.by(cx.now.after(Duration::from_millis(200)));
    }

    pub(super) fn name_release(&self, release: Option<&ReleaseKey>, cx: &mut Context<'_>) {
        let (naming, old) = (&mut cx.shared.naming, &self.desired.release);
        if naming.get_mut(old).is_some_and(|bundles| bundles.remove(&self.name) && bundles.is_empty()) {
            naming.remove(old);
        }
        if let Some(release) = release {
            naming.entry(release.clone()).or_default().insert(self.name.clone());
        }
    }

    pub(super) fn monitor_seen(&mut self, monitor: Monitor, is_memory: bool, cx: &mut Context<'_>) {
        let Monitor { uid, version, content, controls } = monitor;
        if is_memory {
            self.desire(content.0.clone(), cx);
            (self.report, self.monitor.is_recalled) = (content.1.clone(), true);
            let held = content.1.held_removals.iter();
            self.stale.extend(held.map(|held| (held.release.clone(), StaleRelease::recalled(held))));
        }
        let old = std::mem::replace(&mut self.controls, controls);
        if self.controls.removal != old.removal {
            // A confirmation is for the removals that the operator could see, and must not wave through a later one.
            let is_shown = |release: &ReleaseKey| content.1.held_removals.iter().any(|held| held.release == *release);
            for (release, stale) in &mut self.stale {
                match self.controls.removal {
                    Some(RemovalChoice::Confirm) => stale.is_confirmed |= is_shown(release),
                    Some(RemovalChoice::Cancel) => stale.is_confirmed = false,
                    None => {}
                }
            }
            let is_spent = old.removal == Some(RemovalChoice::Confirm) && self.controls.removal.is_none();
            if !is_spent || self.stale.values().any(|stale| stale.is_held_for(HoldReason::Cancelled)) {
                self.reconsider_removals();
            }
        }
        if self.controls != old {
            if !is_memory && cx.shared.mode != Mode::Starting {
                self.note_controls(&old, cx);
            }
            self.examine_now(cx);
            self.report_soon(cx);
            self.needs_check |=
                (&old.suspension, &old.approved) != (&self.controls.suspension, &self.controls.approved);
        }
        self.monitor.observe(Some(Stored { uid, version, content: Fingerprint::of(&content) }));
        self.monitor.due.by(cx.now.after(Duration::from_secs(1)));
    }

    fn note_controls(&mut self, old: &Controls, cx: &mut Context<'_>) {
        let (new, now) = (self.controls.clone(), cx.now.wall);
        match (old.hold_at(now), new.hold_at(now)) {
            (before, Some(hold)) if before != Some(hold) => self.record(Reason::Held, &hold.describe(), 0, cx),
            (Some(_), None) => self.record(Reason::Resumed, "the hold on correction was lifted", 0, cx),
            _ => {}
        }
        match (old.suspension_at(now), new.suspension_at(now)) {
            (before, Some(after)) if before != Some(after) => self.record(Reason::Suspended, &after.describe(), 0, cx),
            (Some(_), None) => self.record(Reason::Resumed, "deploys are no longer suspended", 0, cx),
            _ => {}
        }
        if old.rollback.is_some() && new.rollback.is_none() {
            self.record(Reason::Resumed, "the rollback by hand no longer holds", 0, cx);
        }
        if old.approved != new.approved && new.approved == self.desired.deployment_id {
            self.record(Reason::Approved, &format!("an operator has approved {}", self.describe_version()), 0, cx);
        }
    }

    pub(super) fn monitor_deleted(&mut self, cx: &mut Context<'_>) {
        if self.monitor.observe(None).is_some() {
            self.controls = Controls::of(&json!({"metadata": {"annotations": self.controls.restraints()}}));
            self.examine_now(cx);
            self.monitor.due.by(cx.now.moment);
        }
    }

    pub(super) fn source_checked(&mut self, condition: Condition, cx: &mut Context<'_>) {
        if self.source.as_deref() != Some(&condition) {
            self.source = Some(Box::new(condition));
            self.report_soon(cx);
        }
    }

    pub(super) fn repair(&mut self, cx: &mut Context<'_>) {
        self.monitor.due.by(cx.now.moment);
        // The originals on the manager cannot be watched.
        self.needs_check |= self.deployment().is_some_and(|each| !each.spec.options.downstream_resources.is_empty());
        self.reconsider_removals();
    }
}
