//! What the reconcilers share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock};

use super::drift::fights::Fights;
use super::journal::Journal;
use super::link::Link;
use super::queue::Queue;
use super::registry::{Bundle, Registry};
use super::removal::Removals;
use super::settings::Settings;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::cluster::downstream::{DEFAULT_ACCOUNT, Downstream};
use crate::deployer::claims::Claims;
use crate::detect::Detector;
use crate::driftdetect::Signals;
use crate::driftdetect::autoscalers::AutoscalerWatch;
use crate::driftdetect::objects::ObjectWatches;
use crate::driftdetect::records::RecordIndex;
use crate::driftdetect::sources::SourceWatches;
use crate::helm::programs::Programs;
use crate::monitor::state::BundleState;

pub struct Agent {
    pub settings: Settings,
    pub cluster: Downstream,
    pub programs: Programs,
    pub detectors: Vec<Box<dyn Detector>>,
    pub link: Link,
    pub bundles: Registry,
    pub queues: Queues,
    pub journal: Journal,
    pub fights: Fights,
    pub removals: Removals,
    pub claims: Claims,

    pub objects: Arc<ObjectWatches>,
    pub records: RecordIndex,
    pub sources: SourceWatches,
    pub autoscalers: AutoscalerWatch,

    pub versions: Mutex<Versions>,
    /// Wakes the version check.
    pub reconnected: Notify,
    pub has_default_account: AtomicBool,
    /// Read while Helm changes a release. A clean stop takes it for writing.
    pub helm_work: RwLock<()>,
    /// Cloned while a download runs, which may rightly take long.
    pub downloading: Arc<()>,
}

/// Each has workers of its own, so that slow work of one kind never delays another.
pub struct Queues {
    pub deploy: Queue,
    pub drift: Queue,
    pub removal: Queue,
    pub status: Queue,
    pub monitor: Queue,
}

impl Queues {
    pub fn all(&self) -> [&Queue; 5] {
        [&self.deploy, &self.drift, &self.removal, &self.status, &self.monitor]
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Versions {
    pub server: String,
    pub kubelets: BTreeMap<String, u32>,
}

impl Agent {
    pub fn new(
        settings: Settings,
        cluster: Downstream,
        programs: Programs,
        detectors: Vec<Box<dyn Detector>>,
        signals: &Signals,
    ) -> Self {
        Self {
            link: Link::new(),
            bundles: Registry::default(),
            queues: Queues {
                deploy: Queue::new("deploy"),
                drift: Queue::new("drift"),
                removal: Queue::new("removal"),
                status: Queue::new("status"),
                monitor: Queue::new("monitor"),
            },
            journal: Journal::new(),
            fights: Fights::new(),
            removals: Removals::default(),
            claims: Claims::default(),
            objects: Arc::new(ObjectWatches::new(cluster.clone(), signals.clone())),
            records: RecordIndex::new(),
            sources: SourceWatches::new(cluster.clone(), signals.clone()),
            autoscalers: AutoscalerWatch::default(),
            versions: Mutex::default(),
            reconnected: Notify::new(),
            has_default_account: false.into(),
            helm_work: RwLock::default(),
            downloading: Arc::default(),
            settings,
            cluster,
            programs,
            detectors,
        }
    }

    pub fn bundle(&self, name: &str) -> Arc<Bundle> {
        self.bundles.get_or_add(name, &self.settings.namespace)
    }

    /// The cluster as the account that a bundle names, without a request.
    pub fn acting_for(&self, named: &str) -> Downstream {
        let default = self.has_default_account.load(Ordering::Relaxed).then_some(DEFAULT_ACCOUNT);
        self.cluster.as_account(Some(named).filter(|name| !name.is_empty()).or(default))
    }

    /// Takes on a wish, from the manager or from a DriftMonitor. Returns whether it is another than before.
    pub fn set_wish(&self, bundle: &Bundle, state: &mut BundleState, mut wish: DriftMonitorSpec) -> bool {
        (wish.ignore_rules, wish.strict) = (self.settings.rules.ignore.clone(), self.settings.strict);
        if wish == state.wish {
            return false;
        }
        let old = std::mem::replace(&mut state.wish, wish);
        let new = &state.wish;
        if old.release != new.release {
            self.bundles.rename(&bundle.name, &old.release, Some(&new.release));
            state.leftovers.remove(&new.release);
            if !old.deployment_id.is_empty() {
                state.leftovers.insert(old.release.clone(), Some(old.clone()));
            }
            (state.release, state.baseline) = (None, None);
            state.inventory.clear();
        }
        let compares_otherwise = (&old.compare_patches, &old.ignore) != (&new.compare_patches, &new.ignore);
        if old.deployment_id != new.deployment_id {
            (state.outcome, state.backoff, state.inputs, state.values_outdated) = Default::default();
        }
        bundle.schedule.lock().reconsider(compares_otherwise, old.correct_drift != state.wish.correct_drift);
        self.queues.drift.add(&bundle.name);
        true
    }

    pub fn wake_dependants(&self) {
        let waiting = std::mem::take(&mut *self.bundles.dependants.lock());
        for name in &waiting {
            self.queues.deploy.add(name);
        }
    }

    /// Lets a bundle that failed or waits try again at once.
    pub fn retry_deploy(&self, bundle: &Bundle) {
        bundle.state().backoff = None;
        self.queues.deploy.add(&bundle.name);
    }
}
