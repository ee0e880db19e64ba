//! Takes in what the manager says of a bundle, and what an operator writes on its DriftMonitor.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Bundle;
use super::carry_over::carry_over;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::{Condition, ROLLOUT, RolloutReason};
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::fingerprint::Fingerprint;
use crate::lifecycle::admission::{Write, admit};
use crate::lifecycle::control_entries::{self, Before};
use crate::lifecycle::controls::Controls;
use crate::lifecycle::deploy::DeployMessage;
use crate::lifecycle::effect::Effect;
use crate::lifecycle::event::MonitorSeen;
use crate::lifecycle::examine::ExamineMessage;
use crate::lifecycle::orders::OrderMessage;
use crate::lifecycle::proof::ProofMessage;
use crate::lifecycle::removal::RemovalMessage;
use crate::lifecycle::reports::{ReportMessage, StoredMonitor};
use crate::lifecycle::store::{Remembered, StoreMessage};
use crate::lifecycle::verify::VerifyMessage;
use crate::lifecycle::view::Presence;

/// From the manager.
impl Bundle<'_, '_> {
    pub fn seen(&mut self, deployment: &Arc<BundleDeployment>, spec: DriftMonitorSpec) {
        self.take_sent(Presence::Listed(deployment.clone().into()), deployment, spec);
    }

    /// It counts only if the DriftMonitor agrees, since a write of either may have been lost.
    pub fn remembered(&mut self, deployment: &Arc<BundleDeployment>, spec: DriftMonitorSpec) {
        if !matches!(self.view.presence(), Presence::Unknown) || deployment.spec.is_only_staged() {
            return;
        }
        // A first install has no DriftMonitor yet.
        if self.machines.reports.monitor_uid().is_none() {
            self.desire(spec.clone(), None);
        }
        let known = self.view.desired();
        if known.deployment_id == spec.deployment_id && (spec.paused || !known.paused) {
            self.store(StoreMessage::Remembered(Box::new(Remembered { deployment: deployment.clone(), spec })));
        }
    }

    pub(super) fn holdings_changed(&mut self) {
        if self.cx.shared.is_offline() {
            self.deploy(DeployMessage::Recheck);
            self.examine(ExamineMessage::Due);
        }
        self.reports(ReportMessage::Outdated);
    }

    fn take_sent(&mut self, presence: Presence, deployment: &Arc<BundleDeployment>, spec: DriftMonitorSpec) {
        let (old, was_listed) = (self.view.deployment().cloned(), self.view.listed().is_some());
        let spec = carry_over(spec, deployment, self.view.desired(), &self.view.controls().approved);
        self.view.set_presence(presence);
        self.machines.proof.step(&ProofMessage::Resolved, self.view, self.cx);
        if deployment.spec.is_only_staged() {
            // It may have been made anew for a release that runs, which must not look abandoned.
            self.desire(DriftMonitorSpec { paused: true, ..self.view.desired().clone() }, None);
        } else if self.view.is_wanted() && spec.release != *self.view.release() {
            self.defer_rename(spec, self.view.release().clone(), &self.view.removal_terms(self.view.desired()));
        } else {
            self.desire(spec, None);
        }
        self.removal(RemovalMessage::Wanted);
        let is_new = !was_listed
            || old
                .as_ref()
                .is_none_or(|old| old.spec != deployment.spec || old.metadata.uid != deployment.metadata.uid);
        let has_new_orders =
            old.as_ref().is_some_and(|old| old.metadata.annotations != deployment.metadata.annotations);
        if is_new || has_new_orders || old.as_ref().is_some_and(|old| old.metadata.labels != deployment.metadata.labels)
        {
            self.store(StoreMessage::Sent);
        }
        if has_new_orders {
            self.examine(ExamineMessage::Due);
        }
        if is_new {
            self.cx.emit(Effect::WatchInputs(self.view.name().clone(), deployment.clone()));
            self.deploy(DeployMessage::RetryNow);
            self.examine(ExamineMessage::Due);
            self.removal(RemovalMessage::Reconsider);
        }
        let dependants = self.cx.shared.dependants.concerned_by(old.as_deref(), Some(deployment));
        self.cx.recheck(dependants);
        self.reports(ReportMessage::DeploymentSeen);
    }

    /// The manager's list is complete. `is_back` says that the link was down before.
    pub fn listed(&mut self, is_listed: bool, is_back: bool) {
        if !is_listed {
            self.unlisted();
        } else if is_back {
            self.deploy(DeployMessage::RetryNow);
            self.examine(ExamineMessage::Due);
            self.reports(ReportMessage::Outdated);
        }
        if is_back {
            self.removal(RemovalMessage::Reconsider);
        }
    }

    pub fn unlisted(&mut self) {
        if matches!(self.view.presence(), Presence::Unknown | Presence::Remembered(_) | Presence::Listed(_)) {
            let dependants = self.cx.shared.dependants.concerned_by(self.view.deployment().map(AsRef::as_ref), None);
            self.cx.recheck(dependants);
            self.cx.retry_claimants(self.view.release());
            self.view.set_presence(Presence::Unlisted);
            self.store(StoreMessage::Sent);
            self.machines.proof.step(&ProofMessage::Unlisted, self.view, self.cx);
        }
    }

    pub(super) fn proven_gone(&mut self) {
        self.view.set_presence(Presence::Gone);
        self.store(StoreMessage::Sent);
        self.machines.proof.step(&ProofMessage::Resolved, self.view, self.cx);
        for spec in [Some(self.view.desired()), self.view.renamed()].map(Option::<&_>::cloned).iter().flatten() {
            self.removal(RemovalMessage::GivenUp(spec));
        }
        self.removal(RemovalMessage::Reconsider);
        self.examine(ExamineMessage::Reset);
        self.cx.emit(Effect::Unwatch(self.view.name().clone()));
    }

    /// What changes with time alone.
    pub(super) fn advance_intake(&mut self) {
        let is_unheard = matches!(self.view.presence(), Presence::Unknown | Presence::Remembered(_));
        if is_unheard && admit(Write::Cleanup, self.cx).is_ok() {
            self.unlisted();
        }
        if let Some(Remembered { deployment, spec }) = self.machines.store.take_remembered(self.view).map(|it| *it) {
            self.take_sent(Presence::Remembered(deployment.clone().into()), &deployment, spec);
        }
        if let Some(until) = self.view.controls().suspension.as_ref().and_then(|suspension| suspension.until)
            && self.cx.is_due(self.cx.now.moment_of(until))
        {
            self.view.set_controls(Controls { suspension: None, ..self.view.controls().clone() });
            self.deploy(DeployMessage::Recheck);
            self.reports(ReportMessage::Outdated);
        }
    }

    /// Takes on what is desired, from the manager or from a DriftMonitor.
    pub(super) fn desire(&mut self, mut spec: DriftMonitorSpec, renamed: Option<Box<DriftMonitorSpec>>) {
        let config = &self.cx.shared.config;
        (spec.ignore_rules, spec.strict) = (config.ignore_rules.clone(), config.strict);
        if spec == *self.view.desired() && renamed.as_deref() == self.view.renamed() {
            return;
        }
        let named = [Some(&spec), renamed.as_deref()].map(|each| each.map(|each| &each.release));
        for old in [Some(self.view.desired()), self.view.renamed()].map(Option::<&_>::cloned).iter().flatten() {
            if !named.contains(&Some(&old.release)) {
                if !self.view.former_releases().contains_key(&old.release) {
                    self.cx.retry_claimants(&old.release);
                }
                self.removal(RemovalMessage::GivenUp(old));
            }
        }
        if spec.release != *self.view.release() {
            self.examine(ExamineMessage::Reset);
            self.verify(VerifyMessage::Reset);
        }
        let is_new_version = spec.deployment_id != self.view.desired().deployment_id;
        // After a restart with no link, nothing is deployed unless the DriftMonitor names it too.
        let is_urgent = is_new_version || spec.paused != self.view.desired().paused;
        if is_new_version {
            self.deploy(DeployMessage::NewVersion);
        }
        if spec.rollout != self.view.desired().rollout {
            self.deploy(DeployMessage::Recheck);
        }
        self.unregister_releases();
        self.view.set_desired(spec, renamed);
        for release in [self.view.release(), self.view.named_release()] {
            let bundles = self.cx.shared.naming.entry(release.clone()).or_insert_with(|| Vec::with_capacity(1));
            if let Err(place) = bundles.binary_search(self.view.name()) {
                bundles.insert(place, self.view.name().clone());
            }
        }
        self.examine(ExamineMessage::Due);
        self.reports(ReportMessage::MonitorOutdated(Duration::from_millis(if is_urgent { 0 } else { 200 })));
    }

    pub(super) fn unregister_releases(&mut self) {
        let naming = &mut self.cx.shared.naming;
        for release in [self.view.release(), self.view.named_release()] {
            let Some(bundles) = naming.get_mut(release) else { continue };
            bundles.retain(|each| each != self.view.name());
            if bundles.is_empty() {
                naming.remove(release);
            }
        }
    }

    /// Looks at everything that no event would tell of.
    pub fn repair(&mut self) {
        self.reports(ReportMessage::MonitorOutdated(Duration::ZERO));
        // The originals of copies are on the manager, where they cannot be watched.
        if self.view.deployment().is_some_and(|each| !each.spec.options.downstream_resources.is_empty()) {
            self.deploy(DeployMessage::Recheck);
        }
        self.removal(RemovalMessage::Reconsider);
    }
}

/// From the DriftMonitor.
impl Bundle<'_, '_> {
    /// `is_memory` says that nothing else is known of the bundle, as after a restart.
    pub fn monitor_seen(&mut self, monitor: MonitorSeen, is_memory: bool) {
        let MonitorSeen { uid, version, content, controls } = monitor;
        if is_memory {
            self.desire(content.0.clone(), None);
            self.recall(&content.1);
        }
        let old = self.view.set_controls(controls);
        if self.view.controls().removal != old.removal {
            self.removal(RemovalMessage::ChoiceChanged { before: old.removal, shown: &content.1.held_removals });
        }
        if *self.view.controls() != old {
            let before = if is_memory { Before::Recalled(&content.1.last_orders) } else { Before::Seen(&old) };
            for entry in control_entries::entries(self.view, before, self.cx.now.wall) {
                self.reports(ReportMessage::Record(entry));
            }
            self.examine(ExamineMessage::Due);
            self.reports(ReportMessage::Outdated);
            let new = self.view.controls();
            if (&old.suspension, &old.approved, &old.deploy, &old.rollback)
                != (&new.suspension, &new.approved, &new.deploy, &new.rollback)
            {
                self.deploy(DeployMessage::Recheck);
            }
        }
        self.orders(OrderMessage::MonitorSeen(Some(version.clone())));
        let stored = StoredMonitor { uid, version, content: Fingerprint::of(&content) };
        self.reports(ReportMessage::MonitorSeen(Some(stored)));
    }

    fn recall(&mut self, status: &DriftMonitorStatus) {
        self.view.recall(status);
        self.orders(OrderMessage::Recalled(status.hub_orders.clone()));
        let is_undone =
            |each: &&Condition| each.kind == ROLLOUT && each.reason.parse() == Ok(RolloutReason::RolledBack);
        let undone = status.conditions.iter().find(is_undone).map(|each| each.message.clone());
        self.deploy(DeployMessage::Recalled { rejected: status.rejected.clone(), undone });
        self.removal(RemovalMessage::Recalled(&status.held_removals));
        self.examine(ExamineMessage::Recalled(Box::new(status.clone())));
        self.reports(ReportMessage::Recalled(Box::new(status.clone())));
    }

    /// What holds the agent back outlives the DriftMonitor, and is put on the next one.
    pub fn monitor_deleted(&mut self) {
        let was_stored = self.machines.reports.monitor_uid().is_some();
        self.reports(ReportMessage::MonitorSeen(None));
        self.orders(OrderMessage::MonitorSeen(None));
        if was_stored {
            let restraints = json!({"metadata": {"annotations": self.view.controls().restraints()}});
            self.view.set_controls(Controls::of(&restraints));
            self.examine(ExamineMessage::Due);
            self.reports(ReportMessage::MonitorOutdated(Duration::ZERO));
        }
    }
}
