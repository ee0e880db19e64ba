//! What is known of one bundle: what the manager and an operator ask for, and what the cluster holds.
//!
//! It decides nothing and starts nothing. The bundle's machines and the other bundles read it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::controls::Controls;
use super::dormant::Dormant;
use super::prepare::ImageCheck;
use super::store::StoreView;
use super::time::Now;
use super::verdicts::Verdicts;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus, RemovalTerms};
use crate::api::keys::{BundleName, ReleaseKey};
use crate::api::revision::Revision;
use crate::detect::kube_version;
use crate::detect::release_state::{Expectation, Known, ReleaseState, State};

#[derive(Debug, Default)]
pub(super) struct BundleView {
    name: BundleName,
    agent_namespace: String,
    presence: Presence,
    desired: DriftMonitorSpec,
    /// A version under another release name, until it is deployed. `desired` then keeps the release that runs.
    renamed: Option<Box<DriftMonitorSpec>>,
    /// Most bundles have none.
    controls: Option<Box<Controls>>,
    incoming_orders: IncomingOrders,
    inputs: Option<ResolvedInputs>,
    observed: Observation,
    last_deployed: LastDeployed,
    store: StoreView,
    image_check: Option<Box<ImageCheck>>,
    /// The state that the manager would show for the bundle, if it could be told.
    unreported_state: Option<&'static str>,
    /// Releases that the bundle may no longer want, each with whether its removal is held.
    former_releases: BTreeMap<ReleaseKey, bool>,
}

/// What the manager says of the bundle.
#[derive(Debug, Default)]
pub(super) enum Presence {
    /// The manager has not been heard.
    #[default]
    Unknown,
    Listed(Dormant<BundleDeployment>),
    /// The manager has not been heard, and the store says that it had sent this.
    Remembered(Dormant<BundleDeployment>),
    /// The watch has reported a deletion. Only a direct GET proves it.
    Unlisted,
    Gone,
}

/// What the hub's orders will stop, once they are among the controls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct IncomingOrders {
    pub stops_deploys: bool,
    /// A run that only waits, as for a hook, makes way as it does for a newer version.
    pub stops_helm: bool,
    pub stops_corrections: bool,
}

/// What a deploy depends on beyond its deployment ID.
#[derive(Debug)]
pub(super) struct ResolvedInputs {
    pub hash: String,
    /// Names the version together with these inputs, without telling any value.
    pub attempt: String,
    /// They had changed since Fleet's agent deployed the release.
    pub are_outdated: bool,
    /// The generation of `downstreamResources` that has been copied.
    pub generation: i64,
}

#[derive(Debug, Default)]
struct Observation {
    revisions: Option<Arc<[Revision]>>,
    verdicts: Option<Verdicts>,
    error: Option<String>,
    freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Freshness {
    /// Helm's records have not been read, and nothing is known to have changed them.
    #[default]
    Unread,
    /// Helm may have run since its records were read.
    Stale,
    /// The revisions are up to date, and the verdicts on the objects are not.
    Read,
    Settled,
}

/// What the DriftMonitor remembers of the last deploy. Its status explains each field.
#[derive(Debug, Default)]
pub(super) struct LastDeployed {
    pub deployment_id: String,
    pub commit: String,
    pub release: String,
    pub kube_version: String,
    pub record_uid: String,
    pub superseded_failure: String,
}

/// What is asked for.
impl BundleView {
    pub fn new(name: &BundleName, agent_namespace: &str) -> Self {
        Self { name: name.clone(), agent_namespace: agent_namespace.into(), ..Self::default() }
    }

    pub fn name(&self) -> &BundleName {
        &self.name
    }

    pub fn agent_namespace(&self) -> &str {
        &self.agent_namespace
    }

    pub fn presence(&self) -> &Presence {
        &self.presence
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.presence, Presence::Gone)
    }

    /// What the manager has sent and not withdrawn, in this process or an earlier one.
    pub fn deployment(&self) -> Option<&Arc<BundleDeployment>> {
        if let Presence::Listed(sent) | Presence::Remembered(sent) = &self.presence { Some(sent.get()) } else { None }
    }

    pub fn has_deployment(&self) -> bool {
        matches!(self.presence, Presence::Listed(_) | Presence::Remembered(_))
    }

    pub fn is_at_rest(&self) -> bool {
        matches!(&self.presence, Presence::Listed(sent) | Presence::Remembered(sent) if sent.if_awake().is_none())
    }

    /// See [`Dormant::rest`].
    pub fn rest(&mut self) -> bool {
        if let Presence::Listed(sent) | Presence::Remembered(sent) = &mut self.presence { sent.rest() } else { false }
    }

    /// Whether the manager lists the bundle, or did when it was last heard.
    pub fn may_be_listed(&self) -> bool {
        self.has_deployment() || (matches!(self.presence, Presence::Unknown) && self.is_wanted())
    }

    pub fn store(&self) -> &StoreView {
        &self.store
    }

    pub fn store_mut(&mut self) -> &mut StoreView {
        &mut self.store
    }

    pub fn image_check(&self) -> Option<&ImageCheck> {
        self.image_check.as_deref()
    }

    /// Returns whether it is news.
    pub fn set_image_check(&mut self, check: ImageCheck) -> bool {
        self.image_check.replace(Box::new(check)) != self.image_check
    }

    pub fn forget_image_check(&mut self) {
        self.image_check = None;
    }

    pub fn unreported_state(&self) -> Option<&'static str> {
        self.unreported_state
    }

    pub fn set_unreported_state(&mut self, state: &'static str) {
        self.unreported_state = Some(state);
    }

    /// Only what this process has heard from the manager, and so has a status.
    pub fn listed(&self) -> Option<&Arc<BundleDeployment>> {
        if let Presence::Listed(deployment) = &self.presence { Some(deployment.get()) } else { None }
    }

    /// Whether the manager is known to want, or to have wanted, something of this bundle.
    pub fn is_wanted(&self) -> bool {
        !self.is_gone() && !self.desired.deployment_id.is_empty()
    }

    /// What the manager last asked for.
    pub fn desired(&self) -> &DriftMonitorSpec {
        &self.desired
    }

    /// The release that is examined and corrected.
    pub fn release(&self) -> &ReleaseKey {
        &self.desired.release
    }

    pub fn renamed(&self) -> Option<&DriftMonitorSpec> {
        self.renamed.as_deref()
    }

    /// The release that the manager names, which differs from [`Self::release`] while a rename waits.
    pub fn named_release(&self) -> &ReleaseKey {
        &self.renamed().unwrap_or(&self.desired).release
    }

    pub fn controls(&self) -> &Controls {
        static NONE: LazyLock<Controls> = LazyLock::new(Controls::default);
        self.controls.as_deref().unwrap_or(&NONE)
    }

    pub fn incoming_orders(&self) -> IncomingOrders {
        self.incoming_orders
    }

    /// Returns those that were incoming before.
    pub fn set_incoming_orders(&mut self, incoming: IncomingOrders) -> IncomingOrders {
        std::mem::replace(&mut self.incoming_orders, incoming)
    }

    pub fn inputs(&self) -> Option<&ResolvedInputs> {
        self.inputs.as_ref()
    }

    pub fn former_releases(&self) -> &BTreeMap<ReleaseKey, bool> {
        &self.former_releases
    }

    /// How the release of `spec` would be removed.
    pub fn removal_terms(&self, spec: &DriftMonitorSpec) -> RemovalTerms {
        RemovalTerms {
            cluster_namespace: spec.cluster_namespace.clone(),
            service_account: spec.service_account.clone(),
            keep_resources: spec.keep_resources || spec.agent_bundle,
            delete_namespace: spec.delete_namespace,
            record_uid: self.last_deployed.record_uid.clone(),
        }
    }

    pub fn describe_version(&self) -> String {
        if self.desired.commit.is_empty() {
            format!("the version {:.14}", self.desired.deployment_id)
        } else {
            format!("the commit {:.12}", self.desired.commit)
        }
    }

    pub fn set_presence(&mut self, presence: Presence) {
        (self.presence, self.unreported_state) = (presence, None);
    }

    pub fn deployment_mut(&mut self) -> Option<&mut Arc<BundleDeployment>> {
        if let Presence::Listed(deployment) = &mut self.presence { Some(deployment.get_mut()) } else { None }
    }

    pub fn set_desired(&mut self, desired: DriftMonitorSpec, renamed: Option<Box<DriftMonitorSpec>>) {
        self.inputs.take_if(|_| desired.deployment_id != self.desired.deployment_id);
        (self.desired, self.renamed) = (desired, renamed);
    }

    /// Returns the controls that held before.
    pub fn set_controls(&mut self, controls: Controls) -> Controls {
        let controls = (controls != Controls::default()).then(|| Box::new(controls));
        *std::mem::replace(&mut self.controls, controls).unwrap_or_default()
    }

    pub fn set_inputs(&mut self, inputs: ResolvedInputs) {
        self.inputs = Some(inputs);
    }

    pub fn set_former_releases(&mut self, releases: BTreeMap<ReleaseKey, bool>) {
        self.former_releases = releases;
    }
}

/// What the cluster holds.
impl BundleView {
    /// Oldest first.
    pub fn revisions(&self) -> &[Revision] {
        self.observed.revisions.as_deref().unwrap_or_default()
    }

    pub fn has_revisions_on_record(&self) -> bool {
        self.observed.revisions.is_some()
    }

    pub fn revision(&self, number: Option<u32>) -> Option<&Revision> {
        self.revisions().iter().find(|revision| Some(revision.number) == number)
    }

    /// Whether this bundle of this agent made the revision, or the one that it was copied from.
    pub fn has_made(&self, revision: &Revision) -> bool {
        revision.is_made_by((&self.agent_namespace, &self.name))
    }

    pub fn freshness(&self) -> Freshness {
        self.observed.freshness
    }

    /// Whether Helm's records have been read since Helm last ran.
    pub fn is_read(&self) -> bool {
        matches!(self.observed.freshness, Freshness::Read | Freshness::Settled)
    }

    /// Whether some pass over the objects has ended, well or not.
    pub fn is_examined(&self) -> bool {
        self.observed.verdicts.is_some() || self.observed.error.is_some()
    }

    /// The verdicts of the last pass, which Helm may have made obsolete.
    pub fn verdicts(&self) -> Option<&Verdicts> {
        self.observed.verdicts.as_ref()
    }

    /// The verdicts, if the release and each of its objects have been examined since Helm last ran.
    pub fn settled(&self) -> Option<&Verdicts> {
        self.verdicts().filter(|_| self.observed.freshness == Freshness::Settled)
    }

    /// Why the release could not be examined.
    pub fn error(&self) -> Option<&str> {
        self.observed.error.as_deref()
    }

    /// Why the live state is not fully known, if it is not.
    pub fn blind_spot(&self) -> Option<&str> {
        self.error().or_else(|| self.verdicts()?.blind_spot.as_deref())
    }

    pub fn last_deployed(&self) -> &LastDeployed {
        &self.last_deployed
    }

    /// The later of what the agent and what the manager have on record as deployed.
    pub fn known(&self) -> Option<Known> {
        let known = |id: &str, release: &str| {
            let revision = self.desired.release.revision_in(release).filter(|_| !id.is_empty())?;
            Some(Known { deployment_id: id.into(), revision, seen_here: false })
        };
        let status = self.deployment().and_then(|deployment| deployment.status.as_ref());
        let upstream = status.and_then(|status| known(&status.applied_deployment_id, &status.release));
        let local = known(&self.last_deployed.deployment_id, &self.last_deployed.release);
        // A BundleDeployment that was made anew has never been deployed, whatever the agent remembers.
        let agree = local.as_ref().is_some_and(|local| {
            self.listed().is_none()
                || upstream.as_ref().is_some_and(|upstream| upstream.deployment_id == local.deployment_id)
        });
        let later = local.into_iter().chain(upstream).max_by_key(|known| known.revision)?;
        Some(Known { seen_here: agree, ..later })
    }

    pub fn release_state(&self, now: Now) -> ReleaseState {
        let known = self.known();
        let expectation = Expectation {
            bundle: &self.name,
            agent_namespace: &self.agent_namespace,
            deployment_id: &self.desired.deployment_id,
            inputs: self.inputs.as_ref().map(|inputs| inputs.hash.as_str()),
            known: known.as_ref(),
        };
        expectation.release_state(self.revisions(), now.wall.as_second())
    }

    /// Returns whether they differ from those that were known.
    pub fn take_revisions(&mut self, revisions: Arc<[Revision]>, now: Now, cluster_version: &str) -> bool {
        let has_changed = self.observed.revisions.as_ref() != Some(&revisions);
        if has_changed {
            self.observed.revisions = Some(revisions);
        }
        if has_changed || !self.is_read() {
            self.observed.freshness = Freshness::Read;
        }
        self.note_what_is_deployed(now, cluster_version);
        has_changed
    }

    pub fn take_verdicts(&mut self, verdicts: Verdicts) {
        (self.observed.verdicts, self.observed.error) = (Some(verdicts), None);
        if self.observed.freshness == Freshness::Read {
            self.observed.freshness = Freshness::Settled;
        }
    }

    pub fn take_error(&mut self, error: String) {
        self.observed.error = Some(error);
    }

    pub fn distrust_revisions(&mut self) {
        self.observed.freshness = Freshness::Stale;
    }

    pub fn forget_revisions(&mut self) {
        self.observed.revisions = None;
    }

    pub fn forget_observation(&mut self) {
        self.observed = Observation::default();
    }

    pub fn recall(&mut self, status: &DriftMonitorStatus) {
        self.last_deployed = LastDeployed {
            deployment_id: status.deployment_id.clone(),
            commit: status.commit.clone(),
            release: status.release.clone(),
            kube_version: status.kube_version.clone(),
            record_uid: status.record_uid.clone(),
            superseded_failure: status.superseded_failure.clone(),
        };
    }

    pub fn note_deploy(&mut self, cluster_version: &str) {
        self.last_deployed.kube_version = cluster_version.into();
        if let Some(inputs) = &mut self.inputs {
            inputs.are_outdated = false;
        }
    }

    /// To a bundle that returns this moment, the release must not look like one that a person has uninstalled.
    pub fn note_removal(&mut self, release: &ReleaseKey) {
        if release.revision_in(&self.last_deployed.release).is_some() {
            (self.last_deployed.deployment_id, self.last_deployed.release) = Default::default();
            self.store.running.clear();
        }
    }

    pub fn note_superseded_failure(&mut self, id: String) {
        self.last_deployed.superseded_failure = id;
    }

    fn note_what_is_deployed(&mut self, now: Now, cluster_version: &str) {
        let state = self.release_state(now);
        // Only while the manager wants the release is a record that has come back from a backup the bundle's own.
        if self.listed().is_some() {
            self.last_deployed.record_uid =
                self.revisions().last().map(|newest| newest.uid.clone()).unwrap_or_default();
        }
        let baseline = self.revision(state.baseline).cloned();
        let (has_failure, inherited) = (self.failed_revision().is_some(), self.inherited_version().to_owned());
        let last = &mut self.last_deployed;
        match (baseline, state.deployment_id) {
            (Some(revision), Some(id)) => {
                if id == self.desired.deployment_id {
                    last.commit.clone_from(&self.desired.commit);
                } else if id != last.deployment_id {
                    last.commit = revision.origin.as_ref().map(|origin| origin.commit.clone()).unwrap_or_default();
                }
                (last.deployment_id, last.release) = (id, self.desired.release.at(revision.number));
                let stamped = revision.stamp().map(|stamp| stamp.kube_version.as_str());
                if last.kube_version.is_empty()
                    || stamped.is_some_and(|stamped| kube_version::is_older_minor(&last.kube_version, stamped))
                {
                    // The cluster's version stands in for a release that does not say what it was rendered for.
                    last.kube_version = stamped.unwrap_or(cluster_version).into();
                }
            }
            // The rollback has gone to a revision of Fleet's agent, which does not say what it holds.
            (Some(revision), None) if revision.rollback && has_failure => {
                last.commit = revision.origin.as_ref().map(|origin| origin.commit.clone()).unwrap_or_default();
                (last.deployment_id, last.release) = (inherited, self.desired.release.at(revision.number));
            }
            (None, None) if state.state == State::Absent => {
                (last.deployment_id, last.commit, last.release, last.kube_version) = Default::default();
            }
            _ => {}
        }
    }
}
