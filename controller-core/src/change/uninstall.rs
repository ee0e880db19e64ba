//! Uninstalling a release, or undoing a first install.

use super::deletion::{Candidate, Role};
use super::departures::{self, Departures};
use super::facts::{Facts, Halt};
use super::steps::{ChangePlan, HelmRun, Listing, Step};
use super::{Change, method, provenance};
use crate::api::keys::ObjectKey;
use crate::api::revision::Phase;

/// The transition goes from the objects of [`super::history::installed`] to none.
#[derive(Clone, Copy)]
pub struct UninstallChange<'a> {
    pub change: Change<'a>,
    /// A hook that runs first may need every object.
    pub has_pre_delete_hooks: bool,
    /// The bundle acts as a service account, whose rights may be among the objects.
    pub is_tenant: bool,
}

impl UninstallChange<'_> {
    /// A plan that neither continues nor runs Helm leaves only Helm's records, for the caller to delete.
    pub fn plan(self, facts: &Facts) -> Result<ChangePlan, Halt> {
        let Change { scope, transition, history, ledger } = self.change;
        let Some(newest) = history.last() else { return Ok(ChangePlan::default()) };
        let candidates = departures::candidates(self.change, Role::Leaving, transition.departing(ledger), facts)?;
        let mut departures = Departures::judge(scope, candidates, facts)?;

        let mut after = ledger.clone();
        after.objects = provenance::objects_after(std::iter::empty(), &departures.decisions, 0);
        let mut steps = departures.steps_for_survivors(self.change, facts)?;
        steps.push(Step::WriteLedger(Box::new(after)));
        let keys = |all: &[&Candidate]| all.iter().map(|each| each.key.clone()).collect::<Vec<_>>();
        let cut_down = |all| Step::RewriteRecord { revision: newest.number, listing: Listing::ForUninstall(all) };
        let run = |all| Some(HelmRun { deletes: all, ..HelmRun::default() });
        let all: Vec<&Candidate> = departures.to_delete(Role::Leaving).collect();
        let first = departures.awaiting_operator(scope.retention.now);
        let has_run_hooks = newest.phase == Phase::Uninstalled;

        let (helm, continues) = if !first.is_empty() && self.has_pre_delete_hooks && !has_run_hooks {
            steps.push(cut_down(keys(&first)));
            (run(keys(&first)), true)
        } else if !first.is_empty() {
            steps.push(cut_down(keys(&all)));
            steps.extend(departures::delete_and_wait(&first));
            (None, true)
        } else if has_run_hooks {
            steps.extend(all.iter().rev().map(|each| Step::Delete(each.key.clone())));
            (None, false)
        } else {
            let crowded = method::crowded_kinds(all.iter().map(|each| &each.key));
            let goes_early =
                |each: &&Candidate| crowded.contains(&*each.key.kind) && !self.is_needed_by_helm(&each.key);
            let (early, rest): (Vec<&Candidate>, Vec<_>) = all.iter().copied().partition(goes_early);
            steps.push(cut_down(keys(&rest)));
            steps.extend(early.into_iter().map(|each| Step::Delete(each.key.clone())));
            (run(keys(&rest)), false)
        };
        Ok(ChangePlan { steps, helm, continues, decisions: departures.decisions })
    }

    /// Helm needs its record's namespace, and the account its rights.
    fn is_needed_by_helm(self, key: &ObjectKey) -> bool {
        self.has_pre_delete_hooks
            || (key.is("", "Namespace") && key.name == self.change.scope.release.namespace)
            || (self.is_tenant && key.group() == "rbac.authorization.k8s.io")
    }
}
