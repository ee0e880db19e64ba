//! A version under another release name. Until that release runs, the bundle looks after the one that does.

use super::Bundle;
use crate::api::drift_monitor::{DriftMonitorSpec, RemovalTerms};
use crate::api::keys::ReleaseKey;
use crate::lifecycle::deploy::DeployPhase;
use crate::lifecycle::remedy;
use crate::lifecycle::removal::RemovalMessage;

impl Bundle<'_, '_> {
    /// Takes on the new version's settings, but for those that say how the running release is written and removed.
    pub(super) fn defer_rename(&mut self, new: DriftMonitorSpec, running: ReleaseKey, terms: &RemovalTerms) {
        let on_running = DriftMonitorSpec {
            release: running,
            cluster_namespace: terms.cluster_namespace.clone(),
            service_account: terms.service_account.clone(),
            keep_resources: terms.keep_resources,
            delete_namespace: terms.delete_namespace,
            ..new.clone()
        };
        self.desire(on_running, Some(Box::new(new)));
    }

    /// The deploy may begin, so the bundle turns to the new release.
    pub(super) fn rename(&mut self) {
        if let Some(spec) = self.view.renamed().cloned() {
            self.desire(spec, None);
            self.removal(RemovalMessage::Wanted);
        }
    }

    /// After a deploy that has left nothing of the new release running, the bundle turns back until the next try.
    pub(super) fn return_to_running_release(&mut self) {
        let (machines, view) = (&*self.machines, &*self.view);
        let Some((running, terms)) = machines.removal.awaiting_successor() else { return };
        let is_far_off = match machines.deploy.phase() {
            DeployPhase::Rejected(_) => true,
            // A quick retry is due within minutes, and a webhook of the old release may be what it fails on.
            DeployPhase::Retrying(retry) => retry.is_costly,
            DeployPhase::Waiting(wait) => wait.leaves_time_to_prepare(),
            _ => false,
        };
        let is_idle = machines.deploy.job().is_none()
            && machines.remedy.job().is_none()
            && !remedy::is_due(view, &machines.verify, self.cx.now);
        let runs_nothing = view.settled().is_some() && view.release_state(self.cx.now).baseline.is_none();
        if is_far_off
            && is_idle
            && runs_nothing
            && view.is_wanted()
            && view.renamed().is_none()
            && running != view.release()
        {
            self.defer_rename(view.desired().clone(), running.clone(), &terms.clone());
        }
    }
}
