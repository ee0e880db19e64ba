//! What the workers share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::download_caches::DownloadCaches;
use super::drift::fights::Fights;
use super::drift::tracker::Trackers;
use super::journal::Journal;
use super::link::state::Link;
use super::pool::Pools;
use super::settings::Settings;
use crate::cluster::downstream::{DEFAULT_ACCOUNT, Downstream};
use crate::deployer::error::DeployError;
use crate::deployer::pull::PullRegister;
use crate::detect::{Detector, default_detectors};
use crate::driftdetect::Signals;
use crate::driftdetect::autoscalers::AutoscalerWatch;
use crate::driftdetect::kinds::KindWatch;
use crate::driftdetect::objects::ObjectWatches;
use crate::driftdetect::records::RecordIndex;
use crate::driftdetect::sources::SourceWatches;
use crate::helm::programs::Programs;
use crate::lifecycle::Lifecycle;
use crate::lifecycle::effect::Effect;
use crate::lifecycle::event::Event;
use crate::lifecycle::time::Now;
use crate::store::Store;
use crate::upstream::download::Reach;
use crate::upstream::manager::Upstream;

pub struct Agent {
    pub settings: Settings,
    pub cluster: Downstream,
    pub programs: Programs,
    pub detectors: Vec<Box<dyn Detector>>,
    pub link: Link,
    lifecycle: Mutex<Lifecycle>,
    pub effects: (flume::Sender<Effect>, flume::Receiver<Effect>),
    /// Where the lifecycle's monotonic clock begins.
    pub started: Instant,
    pub pools: Pools,
    pub trackers: Trackers,
    pub download_caches: DownloadCaches,
    pub store: Store,
    pub journal: Journal,
    pub fights: Fights,

    pub objects: Arc<ObjectWatches>,
    pub records: RecordIndex,
    pub sources: SourceWatches,
    pub autoscalers: AutoscalerWatch,
    pub kinds: KindWatch,

    /// How many nodes run each version.
    pub kubelets: Mutex<BTreeMap<String, u32>>,
    pub node_upgrade: NodeUpgradeState,
    pub pulls: PullRegister,
    /// Wakes the version check.
    pub reconnected: Notify,
    pub has_default_account: AtomicBool,
    /// The agent's own Deployment as this process found it, until it has deployed its own bundle.
    pub deployment_at_start: Mutex<Option<Value>>,
    /// Cloned while a download runs, which may rightly take long.
    pub downloading: Arc<()>,
}

#[derive(Default)]
pub struct NodeUpgradeState {
    /// For the finding `KubeletOutdated`.
    pub progress: Mutex<Option<String>>,
    /// The versions or the Plans have changed.
    pub due: Notify,
}

impl Agent {
    pub fn new(settings: Settings, cluster: Downstream, programs: Programs, store: Store, signals: &Signals) -> Self {
        let objects = Arc::new(ObjectWatches::new(cluster.clone(), signals.clone()));
        Self {
            detectors: default_detectors(),
            link: Link::new(),
            lifecycle: Mutex::new(Lifecycle::new(settings.for_lifecycle())),
            effects: flume::unbounded(),
            started: Instant::now(),
            pools: Pools::new(&settings),
            trackers: Trackers::default(),
            download_caches: DownloadCaches::default(),
            journal: Journal::new(settings.webhook.clone()),
            fights: Fights::new(),
            records: RecordIndex::new(),
            sources: SourceWatches::new(cluster.clone(), signals.clone()),
            autoscalers: AutoscalerWatch::default(),
            kinds: KindWatch::new(cluster.clone(), objects.clone(), signals.clone()),
            kubelets: Mutex::default(),
            node_upgrade: NodeUpgradeState::default(),
            pulls: PullRegister::default(),
            reconnected: Notify::new(),
            has_default_account: false.into(),
            deployment_at_start: Mutex::default(),
            downloading: Arc::default(),
            store,
            objects,
            settings,
            cluster,
            programs,
        }
    }

    /// The one way in which any bundle's state changes.
    pub fn tell(&self, event: Event) {
        // Under the lock, so that the effects keep their order.
        let mut lifecycle = self.lifecycle.lock();
        for effect in lifecycle.step(event, Now { moment: self.started.elapsed(), wall: Timestamp::now() }) {
            // The receiver is `self`.
            let _ = self.effects.0.send(effect);
        }
    }

    /// See [`Lifecycle::rest`].
    pub fn rest(&self, limit: usize) -> bool {
        self.lifecycle.lock().rest(limit)
    }

    pub fn view<T>(&self, read: impl FnOnce(&Lifecycle) -> T) -> T {
        read(&self.lifecycle.lock())
    }

    pub fn upstream(&self) -> Result<Upstream, DeployError> {
        self.link.upstream().ok_or_else(|| DeployError::Unmet("the link to the manager is down".into()))
    }

    /// What a bundle that is deployed as `account` may download from.
    pub fn reach_of(&self, account: &Downstream) -> Reach {
        Reach::of(account, &self.settings.tenant_hosts)
    }

    /// The cluster as the account that a bundle names, without a request.
    pub fn acting_for(&self, named: &str) -> Downstream {
        let default = self.has_default_account.load(Ordering::Relaxed).then_some(DEFAULT_ACCOUNT);
        self.cluster.as_account(Some(named).filter(|name| !name.is_empty()).or(default))
    }

    /// The same, after asking the server whether there is a default account.
    pub async fn account(&self, named: &str) -> Result<Downstream, DeployError> {
        self.cluster.for_bundle(named).await.map_err(DeployError::during("look up the service account"))
    }
}
