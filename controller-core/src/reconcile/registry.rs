//! The bundles that the agent knows, and one lock for each release.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::drift::schedule::Schedule;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::ReleaseKey;
use crate::api::object::Object;
use crate::deployer::copies;
use crate::monitor::state::BundleState;

pub struct Bundle {
    pub name: Arc<str>,
    state: Mutex<BundleState>,
    /// May be locked while `state` is, never the other way round.
    pub schedule: Mutex<Schedule>,
}

impl Bundle {
    /// Never hold two bundles' states at once.
    pub fn state(&self) -> MutexGuard<'_, BundleState> {
        self.state.lock()
    }
}

pub type ReleaseLock = Arc<tokio::sync::Mutex<()>>;

#[derive(Default)]
pub struct Registry {
    bundles: Mutex<HashMap<Arc<str>, Arc<Bundle>>>,
    /// The bundles that name each release.
    naming: Mutex<HashMap<ReleaseKey, BTreeSet<Arc<str>>>>,
    locks: Mutex<HashMap<ReleaseKey, Weak<tokio::sync::Mutex<()>>>>,
    /// The bundles that wait for another to change.
    pub dependants: Mutex<BTreeSet<Arc<str>>>,
}

impl Registry {
    pub fn get(&self, name: &str) -> Option<Arc<Bundle>> {
        self.bundles.lock().get(name).cloned()
    }

    pub fn get_or_add(&self, name: &str, agent_namespace: &str) -> Arc<Bundle> {
        let add = |name: &Arc<str>| {
            let state = BundleState {
                name: name.to_string(),
                agent_namespace: agent_namespace.into(),
                ..BundleState::default()
            };
            Arc::new(Bundle { name: name.clone(), state: Mutex::new(state), schedule: Mutex::default() })
        };
        self.bundles.lock().entry(name.into()).or_insert_with_key(add).clone()
    }

    /// Forgets the bundle, unless the manager has sent it again. Returns whether it did.
    pub fn remove_if_gone(&self, bundle: &Bundle) -> bool {
        let state = bundle.state();
        if state.is_gone {
            self.rename(&bundle.name, &state.wish.release, None);
            self.dependants.lock().remove(&bundle.name);
            self.bundles.lock().remove(&bundle.name);
        }
        state.is_gone
    }

    pub fn all(&self) -> Vec<Arc<Bundle>> {
        self.bundles.lock().values().cloned().collect()
    }

    pub fn deployments(&self) -> Vec<Arc<BundleDeployment>> {
        self.all().iter().filter_map(|bundle| bundle.state().deployment.clone()).collect()
    }

    pub fn rename(&self, bundle: &Arc<str>, from: &ReleaseKey, to: Option<&ReleaseKey>) {
        let mut naming = self.naming.lock();
        if naming.get_mut(from).is_some_and(|bundles| bundles.remove(bundle) && bundles.is_empty()) {
            naming.remove(from);
        }
        if let Some(to) = to {
            naming.entry(to.clone()).or_default().insert(bundle.clone());
        }
    }

    pub fn naming(&self, release: &ReleaseKey) -> Vec<Arc<Bundle>> {
        let names = self.naming.lock().get(release).cloned().unwrap_or_default();
        names.iter().filter_map(|name| self.get(name)).collect()
    }

    /// The bundles that the manager lists and that name the release.
    pub fn claimants(&self, release: &ReleaseKey) -> Vec<Arc<Bundle>> {
        self.naming(release).into_iter().filter(|bundle| bundle.state().deployment.is_some()).collect()
    }

    /// Whether a bundle asks for this copy of a downstream resource, or one other than `besides` may still rely on it.
    pub fn may_need(&self, copy: &Value, besides: &str) -> bool {
        self.all().iter().any(|bundle| {
            let state = bundle.state();
            let is_staged = state.deployment.as_ref().is_some_and(|deployment| deployment.spec.is_only_staged());
            // The manager no longer says what these releases use.
            let held = state.report.held_removals.iter().map(|held| &held.release);
            let mut unspoken = held.chain(is_staged.then_some(&state.wish.release));
            state.deployment.as_ref().is_some_and(|deployment| copies::is_wanted_by(deployment, copy))
                || (*bundle.name != *besides && unspoken.any(|release| release.namespace == copy.namespace()))
        })
    }

    /// Shared by deploy, correction and cleanup.
    pub fn lock_of(&self, release: &ReleaseKey) -> ReleaseLock {
        let mut locks = self.locks.lock();
        locks.get(release).and_then(Weak::upgrade).unwrap_or_else(|| {
            locks.retain(|_, lock| lock.strong_count() > 0);
            let lock = ReleaseLock::default();
            locks.insert(release.clone(), Arc::downgrade(&lock));
            lock
        })
    }
}
