//! What the DriftReconciler remembers of each bundle between passes.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::relapse::Trial;
use super::schedule::{Changes, Pending, Schedule};
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::fingerprint::Fingerprint;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::api::revision::Revision;
use crate::bundle::redact::Redactor;
use crate::cluster::watch::Task;
use crate::detect::finding::Finding;
use crate::driftdetect::ObjectEvent;
use crate::monitor::checks::Checks;
use crate::monitor::inventory::Inventory;
use crate::monitor::release::ReleaseView;

#[derive(Default)]
pub struct Trackers(Mutex<HashMap<BundleName, Arc<Tracker>>>);

#[derive(Default)]
pub struct Tracker {
    /// What the watches have seen since the last pass.
    inbox: Mutex<Changes>,
    /// Of the release's Secrets, and of those among its inputs.
    secrets: Mutex<[Redactor; 2]>,
    /// The one pass that runs holds it throughout.
    pub(super) memory: tokio::sync::Mutex<Memory>,
}

#[derive(Default)]
pub(super) struct Memory {
    pub release: ReleaseKey,
    pub view: Option<ReleaseView>,
    /// The revision that `inventory` was built from.
    pub baseline: Option<Baseline>,
    pub inventory: Inventory,
    pub checks: Checks,
    pub(super) trial: Option<Box<Trial>>,
    /// Of the revisions whose secrets the tracker knows.
    pub taught: Fingerprint,
    /// The kinds in `inventory` whose scope was a guess.
    pub unknown_kinds: Vec<(String, String)>,
    /// Keeps CRDs watched while `inventory` has some that carry no label.
    pub crds: Option<Arc<Task>>,
    /// The agent's own Deployment, if that is in `inventory`.
    pub own_deployment: Option<Box<serde_json::Value>>,
    /// About the release as a whole.
    pub findings: Vec<Finding>,
    /// What the verdicts were made under.
    pub terms: Terms,
    pub schedule: Schedule,
}

/// What a pass needs of a revision.
#[derive(Clone, Copy)]
pub(super) struct Baseline {
    /// Of its number and its manifest.
    pub identity: Fingerprint,
    pub server_side: bool,
    pub written_at: i64,
}

/// Of the parts of a DriftMonitor's spec.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub of_comparison: Fingerprint,
    pub of_correction: Fingerprint,
}

impl Baseline {
    pub fn of(revision: &Revision) -> Self {
        let identity = Fingerprint::of(&(revision.number, &revision.manifest_hash));
        Self { identity, server_side: revision.server_side, written_at: revision.written_at }
    }
}

impl Terms {
    pub fn of(spec: &DriftMonitorSpec) -> Self {
        Self {
            of_comparison: Fingerprint::of(&(&spec.compare_patches, &spec.ignore, &spec.rollout)),
            of_correction: Fingerprint::of(&spec.correct_drift),
        }
    }
}

impl Trackers {
    pub fn of(&self, bundle: &BundleName) -> Arc<Tracker> {
        self.0.lock().entry(bundle.clone()).or_default().clone()
    }

    pub fn get(&self, bundle: &str) -> Option<Arc<Tracker>> {
        self.0.lock().get(bundle).cloned()
    }

    pub fn forget(&self, bundle: &str) {
        self.0.lock().remove(bundle);
    }

    pub fn redactor(&self, bundle: &str) -> Redactor {
        self.get(bundle).map(|tracker| tracker.redactor()).unwrap_or_default()
    }
}

impl Tracker {
    pub(super) fn note(&self, key: Arc<ObjectKey>, change: ObjectEvent) {
        Pending::add(&mut self.inbox.lock(), key, change, Instant::now());
    }

    pub(super) fn take_changes(&self) -> Changes {
        std::mem::take(&mut self.inbox.lock())
    }

    pub fn redactor(&self) -> Redactor {
        let [mut all, of_inputs] = self.secrets.lock().clone();
        all.extend(&of_inputs);
        all
    }

    /// Earlier values stay known, since the release keeps them until it is upgraded.
    pub fn learn_inputs(&self, redactor: &Redactor) {
        self.secrets.lock()[1].extend(redactor);
    }

    pub(super) fn learn_release(&self, redactor: Redactor) {
        self.secrets.lock()[0] = redactor;
    }
}
