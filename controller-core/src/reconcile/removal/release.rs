//! The removal of one release.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::{DriftMonitorSpec, HeldRemoval};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::options::Overwrite;
use crate::api::revision::{Origin, Phase};
use crate::bundle::redact::shorten;
use crate::cleanup::brakes::Case;
use crate::cleanup::leftovers;
use crate::cleanup::uninstall::Uninstall;
use crate::cluster::downstream::Downstream;
use crate::cluster::error::ApiError;
use crate::cluster::releases::History;
use crate::deployer::claims::Claim;
use crate::deployer::correct;
use crate::deployer::error::DeployError;
use crate::detect::finding::Remediation;
use crate::detect::standing::State;
use crate::monitor::controls::RemovalChoice;
use crate::reconcile::agent::Agent;
use crate::reconcile::journal::Reason;
use crate::reconcile::registry::Bundle;
use crate::upstream::manager::{Answer, Upstream};

pub struct Removal<'a> {
    pub agent: &'a Agent,
    pub bundle: &'a Bundle,
    pub upstream: &'a Upstream,
    pub release: &'a ReleaseKey,
    /// The last wish that named the release, if we saw one.
    pub wish: Option<&'a DriftMonitorSpec>,
}

impl Removal<'_> {
    /// `None` once the release is no longer this bundle's concern.
    pub async fn run(&self) -> Option<HeldRemoval> {
        let earlier =
            self.bundle.state().report.held_removals.iter().find(|held| held.release == *self.release).cloned();
        let case = Case {
            release: self.release,
            choice: None,
            wanted_in: None,
            cluster_namespace: &self.upstream.namespace,
            awaits_successor: false,
            has_unvouched_hooks: false,
            has_begun: false,
            earlier: earlier.as_ref(),
        };
        self.remove(&case).await.unwrap_or_else(|error| {
            let mut state = self.bundle.state();
            let message = shorten(&String::from(state.redactor().text(&error.to_string())), 1000);
            self.agent.journal.record(
                &mut state,
                Reason::RemovalFailed,
                &format!("release {}: {message}", self.release),
                0,
            );
            Some(case.hold("Failed", message, None, Timestamp::now()))
        })
    }

    async fn remove(&self, case: &Case<'_>) -> Result<Option<HeldRemoval>, DeployError> {
        let agent = self.agent;
        let mut place = agent.programs.place().await;
        let lock = agent.bundles.lock_of(self.release);
        if lock.try_lock().is_err() {
            // A deploy may wait for a hook, and no place must be held meanwhile.
            place.give_up();
        }
        let _lock = lock.lock().await;
        let _work = agent.helm_work.read().await;
        let history = agent.cluster.history(self.release).await?;
        let Some(origin) = self.origin_if_ours(&history) else { return Ok(None) };
        if let ControlFlow::Break(hold) = self.seek_clearance(case, origin, &history).await? {
            return Ok(hold);
        }

        // A tenant can rewrite its own records, so the account that the manager named comes first.
        let cluster =
            agent.cluster.for_bundle(self.wish.map_or(&origin.service_account, |wish| &wish.service_account)).await;
        let cluster = &cluster.map_err(DeployError::during("look up the service account"))?;
        let uninstall = Uninstall { cluster, programs: &agent.programs, release: self.release, history: &history };
        let is_agent = self.upstream.is_agent_bundle(&self.bundle.name)
            || origin.stamp.as_ref().is_some_and(|stamp| stamp.agent_bundle);
        if is_agent || origin.keep_resources || self.wish.is_some_and(|wish| wish.keep_resources || wish.agent_bundle) {
            // Even under `keepResources`: the upgrade that set it may have failed before it took the marks off.
            if history.0.iter().any(|record| record.revision.stamp().is_some()) {
                leftovers::disown(cluster, &self.bundle.name, self.release, &history).await?;
            }
            uninstall.forget().await?;
            self.note_removed("forgot", " and kept its objects");
            return Ok(None);
        }
        let objects = uninstall.objects().await?;
        let claim = agent.claims.hold(Claim::new(cluster, self.release, &objects, &[]).await, &mut place).await;
        if claim.has_waited
            && let ControlFlow::Break(hold) = self.seek_clearance(case, origin, &history).await?
        {
            return Ok(hold);
        }
        let mut heirs = HashSet::new();
        let overwriting = self.overwriting();
        let heir =
            |key: &ObjectKey| self.heir(key, &overwriting).map(|(name, release)| (heirs.insert(name), release).1);
        let result = uninstall.run(objects, &mut place, heir).await;
        drop(claim);
        for heir in heirs.iter().filter_map(|name| agent.bundles.get(name)) {
            heir.state().requested = Some(Remediation::Redeploy);
            agent.retry_deploy(&heir);
        }
        result?;
        drop(place);
        self.note_removed("uninstalled", "");
        if let Err(error) = self.remove_the_rest(cluster).await {
            tracing::warn!(release = %self.release, %error, "cannot remove what belonged to the release");
        }
        Ok(None)
    }

    /// The brakes, then the proof. Only under the lock, since much can change during the wait for it.
    async fn seek_clearance(
        &self,
        case: &Case<'_>,
        origin: &Origin,
        history: &History,
    ) -> Result<ControlFlow<Option<HeldRemoval>>, DeployError> {
        let (agent, newest) = (self.agent, history.0.last());
        let stamped_in = origin.stamp.as_ref().map(|stamp| stamp.cluster_namespace.as_str());
        let (choice, is_wanted) = {
            let state = self.bundle.state();
            (state.controls.removal, state.is_wanted())
        };
        let case = Case {
            choice,
            awaits_successor: is_wanted && self.current_release().is_none(),
            wanted_in: self.wish.map(|wish| wish.cluster_namespace.as_str()).or(stamped_in),
            has_unvouched_hooks: self.wish.is_none()
                && !origin.keep_resources
                && newest.is_some_and(|newest| newest.has_delete_hooks),
            has_begun: newest
                .is_some_and(|newest| newest.revision.removing && newest.revision.phase != Phase::Deployed),
            ..*case
        };
        if let Some(hold) = agent.settings.brakes.apply(&case, &mut agent.removals.recent.lock(), Timestamp::now()) {
            return Ok(ControlFlow::Break(Some(hold)));
        }
        // A bundle that claims the release may be announced, but not read yet.
        let has_read_all = self.upstream.catch_up().await;
        // The proof that counts is the one just before the deed.
        let proof = self.upstream.ask_for(&self.bundle.name).await;
        let is_forced = case.has_begun || choice == Some(RemovalChoice::Confirm);
        Ok(match proof.map_err(DeployError::during("get proof from the manager"))? {
            Answer::Present(found) if found.spec.is_only_staged() || found.release() == *self.release => {
                ControlFlow::Break(None)
            }
            _ if !has_read_all || !agent.link.is_connected() => {
                return Err(DeployError::Unmet("the link to the manager is down".into()));
            }
            _ if self.hand_to_claimants() => ControlFlow::Break(None),
            Answer::Present(found) if !is_forced && self.current_release() != Some(found.release()) => {
                ControlFlow::Break(Some(case.hold_for_successor(Timestamp::now())))
            }
            _ => ControlFlow::Continue(()),
        })
    }

    /// The release that the bundle wants now, if that is deployed.
    fn current_release(&self) -> Option<ReleaseKey> {
        let state = self.bundle.state();
        (state.is_wanted() && state.standing(Timestamp::now()).state == State::Current)
            .then(|| state.wish.release.clone())
    }

    /// The newest revision that an agent made says whose the release is.
    fn origin_if_ours<'h>(&self, history: &'h History) -> Option<&'h Origin> {
        let mut since_uninstall = history
            .0
            .iter()
            .rev()
            .take_while(|record| record.revision.phase != Phase::Uninstalled || record.revision.removing);
        let origin = since_uninstall.find_map(|record| record.revision.origin.as_ref());
        let origin = origin.filter(|origin| origin.agent_namespace == self.agent.settings.namespace)?;
        if self.hand_to_claimants() {
            return None;
        }
        if origin.bundle != *self.bundle.name {
            let owner = self.agent.bundle(&origin.bundle);
            owner.state().leftovers.entry(self.release.clone()).or_default();
            self.agent.queues.removal.add(&owner.name);
            return None;
        }
        Some(origin)
    }

    /// Returns whether a bundle that the manager lists names the release.
    fn hand_to_claimants(&self) -> bool {
        let claimants = self.agent.bundles.claimants(self.release);
        for claimant in &claimants {
            self.agent.retry_deploy(claimant);
        }
        !claimants.is_empty()
    }

    fn overwriting(&self) -> Vec<Arc<BundleDeployment>> {
        self.agent.bundles.deployments().into_iter().filter(|each| !each.spec.options.overwrites.is_empty()).collect()
    }

    /// Another bundle that has the object too, or says in `overwrites` that it shares it.
    fn heir(&self, key: &ObjectKey, overwriting: &[Arc<BundleDeployment>]) -> Option<(Arc<str>, ReleaseKey)> {
        let wants_it = |bundle: Arc<Bundle>| {
            let state = bundle.state();
            let is_desired = state.inventory.get(key).is_some_and(|tracked| tracked.desired.is_some());
            (is_desired && state.deployment.is_some() && state.wish.release != *self.release)
                .then(|| (bundle.name.clone(), state.wish.release.clone()))
        };
        let tracking = self
            .agent
            .objects
            .bundles_tracking(key)
            .into_iter()
            .filter_map(|name| self.agent.bundles.get(&name))
            .find_map(wants_it);
        tracking.or_else(|| {
            let shares = |each: &Overwrite| {
                each.kind.eq_ignore_ascii_case(&key.kind)
                    && each.name == key.name
                    && (each.namespace.is_empty() || key.namespace.is_empty() || each.namespace == key.namespace)
            };
            let heir = overwriting.iter().find(|deployment| deployment.spec.options.overwrites.iter().any(shares))?;
            Some((heir.name().into(), heir.release()))
        })
    }

    async fn remove_the_rest(&self, cluster: &Downstream) -> Result<(), ApiError> {
        let namespace = &self.release.namespace;
        let deployments = self.agent.bundles.deployments();
        for copy in leftovers::copies(cluster, namespace).await? {
            if copy.label(marks::COPIED_FOR) == &*self.bundle.name
                && !self.agent.bundles.may_need(&copy, &self.bundle.name)
            {
                correct::prune(cluster, &ObjectKey::of(&copy), &copy, false).await?;
            }
        }
        let is_asked = self.wish.is_some_and(|wish| wish.delete_namespace);
        let is_targeted = deployments.iter().any(|each| each.spec.options.target_namespace() == namespace);
        if is_asked
            && self.agent.settings.delete_namespaces
            && !is_targeted
            && leftovers::delete_namespace(cluster, self.release).await?
        {
            self.agent.journal.note(&self.bundle.name, Reason::Removed, &format!("deleted the namespace {namespace}"));
        }
        Ok(())
    }

    fn note_removed(&self, verb: &str, rest: &str) {
        let mut state = self.bundle.state();
        // To a bundle that returns this moment, the release must not look like one that a person has uninstalled.
        if self.release.revision_in(&state.report.release).is_some() {
            (state.report.deployment_id, state.report.release) = Default::default();
        }
        self.agent.journal.record(
            &mut state,
            Reason::Removed,
            &format!("{verb} the release {}{rest}", self.release),
            0,
        );
    }
}
