//! What the store has of a bundle, and which of that is still needed.

use crate::api::bundle_deployment::content_of;
use crate::api::marks;
use crate::api::revision::{Phase, Revision};
use crate::api::store::{DeployMark, HeldVersion, Holding};
use crate::detect::release_state::has_run;
use crate::lifecycle::view::BundleView;

#[derive(Debug, Default)]
pub struct StoreView {
    pub versions: Vec<HeldVersion>,
    /// The deployment ID that runs. Unlike Helm's records, it outlives the release's namespace.
    pub running: String,
    /// The one that ran before.
    pub previous: String,
    /// Why the wanted version cannot be fetched for the store.
    pub fetch_failure: Option<String>,
}

fn version_of(revision: &Revision) -> &str {
    revision.stamp().map_or("", |stamp| &stamp.deployment_id)
}

impl BundleView {
    /// How far the store has the version with this deployment ID, or the Content that was fetched ahead by this name.
    pub fn holding(&self, id: &str) -> &Holding {
        let generation = self.deployment().map(|each| each.spec.downstream_resources_generation);
        // A Content has no release, and no copies that could be out of date.
        let is_current = |held: &&HeldVersion| held.release.name.is_empty() || Some(held.generation) == generation;
        self.held(id).filter(is_current).map_or(&Holding::Missing, |held| &held.holding)
    }

    /// Whether this process can deploy the wanted version with no link.
    pub fn is_stored(&self) -> bool {
        matches!(self.holding(&self.desired().deployment_id), Holding::Whole | Holding::Unindexed)
    }

    /// Whether the files of this version have been downloaded, if only for another one with the same Content.
    pub fn has_files(&self, id: &str) -> bool {
        let is_chart = self.deployment().is_some_and(|each| each.spec.helm_chart_options.is_some());
        let has_them = |held: &&HeldVersion| held.id == id || (!is_chart && content_of(&held.id) == content_of(id));
        self.store().versions.iter().filter(has_them).any(|held| held.holding != Holding::Missing)
    }

    /// The version that ran, if its release is lost, the manager wants another, and the store can bring it back.
    pub fn lost_version(&self) -> Option<&str> {
        let running = &self.store().running;
        let held = self.held(running).filter(|_| *running != self.desired().deployment_id && self.is_read())?;
        let is_failed_rebuild = |each: &Revision| {
            self.has_made(each)
                && version_of(each) == running
                && !has_run(each)
                && each.failure().is_none()
                && !each.removing
        };
        let mut revisions = self.revisions().iter().rev().take_while(|each| each.phase != Phase::Uninstalled);
        let is_there = held.release == *self.release() && matches!(held.holding, Holding::Whole | Holding::Unindexed);
        (is_there && revisions.all(is_failed_rebuild)).then_some(running)
    }

    pub fn held(&self, id: &str) -> Option<&HeldVersion> {
        self.store().versions.iter().find(|each| each.id == id)
    }

    pub(super) fn last_deploy_of_another_version(&self) -> Option<DeployMark> {
        let last = self.revisions().iter().rev().find(|each| !each.rollback && self.has_made(each))?;
        let version = Some(version_of(last)).filter(|version| *version != self.desired().deployment_id)?;
        Some(DeployMark { revision: last.number, version: version.into() })
    }

    /// Returns whether it has changed. A superseded record says nothing, since a namespace loses its records one by one.
    pub(super) fn note_running_version(&mut self) -> bool {
        let own = || self.revisions().iter().rev().filter(|each| self.has_made(each));
        let known = &self.store().running;
        let running = match own().find(|each| each.phase == Phase::Deployed && has_run(each) && !each.removing) {
            Some(inherited) if inherited.stamp().is_none() => &self.last_deployed().deployment_id,
            Some(deployed) => version_of(deployed),
            None if let Some(failed) = own().next().filter(|it| it.failure().is_some() && version_of(it) == known) => {
                self.version_before(failed)
            }
            None => known,
        };
        if running == known {
            return false;
        }
        let running = running.to_owned();
        let store = self.store_mut();
        let before = std::mem::replace(&mut store.running, running);
        if !before.is_empty() {
            store.previous = before;
        }
        true
    }

    /// The version that is about to run again, now that this revision has failed. Empty after a first install.
    fn version_before(&self, failed: &Revision) -> &str {
        let fallback = self.revision(failed.verify().and_then(|verify| verify.fallback));
        let target = fallback.or_else(|| self.revisions().iter().rfind(|each| self.has_made(each) && has_run(each)));
        if target.is_none() && failed.stamp().is_some_and(|stamp| stamp.predecessor.is_some()) {
            return &self.store().previous;
        }
        target.map_or("", |target| target.stamp().map_or(&self.store().previous, |stamp| &stamp.deployment_id))
    }

    /// The version that has run last, of those that no revision has the stamp of. Empty if there is none.
    pub(in crate::lifecycle) fn inherited_version(&self) -> &str {
        let is_unstamped = |id: &&String| !id.is_empty() && self.revisions().iter().all(|each| version_of(each) != *id);
        [&self.store().running, &self.store().previous].into_iter().find(is_unstamped).map_or("", String::as_str)
    }

    /// Those that the manager names, the one that runs, and the one that a failure would go back to.
    fn needed_versions(&self) -> impl Iterator<Item = &str> {
        let announced = self
            .deployment()
            .into_iter()
            .flat_map(|each| [each.spec.staged_deployment_id.as_str(), each.label(marks::CONTENT_NAME)]);
        let fallback = self.unverified().and_then(|newest| self.revision(newest.verify()?.fallback)).map(version_of);
        [&*self.desired().deployment_id, &self.store().running].into_iter().chain(announced).chain(fallback)
    }

    pub(super) fn spare_version(&self) -> &str {
        let previous = &self.store().previous;
        if self.needed_versions().any(|id| id == previous) { "" } else { previous }
    }

    /// A bundle that is no longer listed keeps all until it is proven gone, since it may only be made anew.
    pub(super) fn unused_versions(&self) -> Vec<String> {
        let is_used = |id: &String| {
            self.deployment().is_none() || *id == self.store().previous || self.needed_versions().any(|each| each == id)
        };
        self.store().versions.iter().map(|each| &each.id).filter(|id| !is_used(id)).cloned().collect()
    }
}
