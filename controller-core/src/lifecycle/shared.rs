//! The state that spans bundles.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;

use super::arbiter::Arbiter;
use super::brakes::RecentRemovals;
use super::config::Config;
use super::dependencies::Dependants;
use super::effect::{Effect, Job, JobId, Order};
use super::event::Manager;
use crate::api::keys::{BundleName, ReleaseKey};

#[derive(Debug)]
pub(super) enum LinkState {
    /// With the time of the last contact, if that is known.
    Down(Option<Timestamp>),
    /// The manager answers, but some of its bundles may still be unknown.
    Listing(Manager),
    Up(Manager),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RunMode {
    Starting,
    Working,
    Stopping,
}

/// What one bundle has to tell another.
#[derive(Debug)]
pub(super) enum BundleMessage {
    /// What the bundle waits for may have changed.
    Recheck,
    /// What made the bundle fail may have changed, so its back-off is over.
    Retry,
    /// The bundle has been handed objects of another release.
    Redeploy,
    /// Helm's records say that this release is the bundle's.
    Found(ReleaseKey),
}

#[derive(Debug)]
pub(super) struct Shared {
    pub config: Config,
    pub mode: RunMode,
    pub link: LinkState,
    pub kube_version: String,
    pub arbiter: Arbiter,
    /// The bundles that name each release.
    pub naming: BTreeMap<ReleaseKey, Vec<BundleName>>,
    pub dependants: Dependants,
    /// The bundles whose deploy has failed, and may pass once the cluster serves other kinds.
    pub awaiting_kinds: BTreeSet<BundleName>,
    /// The bundles that wait to try a failed deploy again.
    pub retrying: BTreeSet<BundleName>,
    pub recent_removals: RecentRemovals,
    pub messages: Vec<(BundleName, BundleMessage)>,
    pub effects: Vec<Effect>,
    last_job: u64,
}

impl Shared {
    pub fn new(config: Config) -> Self {
        Self {
            arbiter: Arbiter::new(config.helm_processes),
            config,
            mode: RunMode::Starting,
            link: LinkState::Down(None),
            kube_version: String::new(),
            naming: BTreeMap::new(),
            dependants: Dependants::default(),
            awaiting_kinds: BTreeSet::new(),
            retrying: BTreeSet::new(),
            recent_removals: RecentRemovals::new(),
            messages: Vec::new(),
            effects: Vec::new(),
            last_job: 0,
        }
    }

    /// The manager, while it answers.
    pub fn manager(&self) -> Option<&Manager> {
        if let LinkState::Listing(manager) | LinkState::Up(manager) = &self.link { Some(manager) } else { None }
    }

    /// The manager, while every one of its bundles is known.
    pub fn manager_in_full(&self) -> Option<&Manager> {
        if let LinkState::Up(manager) = &self.link { Some(manager) } else { None }
    }

    /// Whether the manager is known to be away.
    pub fn is_offline(&self) -> bool {
        matches!(self.link, LinkState::Down(Some(_)))
    }

    pub fn start(&mut self, bundle: &BundleName, job: Job) -> JobId {
        self.last_job += 1;
        let id = JobId { number: self.last_job, bundle: bundle.clone() };
        self.effects.push(Effect::Start(id.clone(), Box::new(job)));
        id
    }

    /// Starts a job that holds the release's lock from its first moment. If another job has the lock, nothing is
    /// started, and the bundle is woken when that one ends.
    pub fn start_locked(&mut self, bundle: &BundleName, release: &ReleaseKey, job: Job) -> Option<JobId> {
        if self.arbiter.holder(release).is_some() {
            self.arbiter.wake_when_a_job_ends(bundle);
            return None;
        }
        let id = self.start(bundle, job);
        self.arbiter.lock(release, &id);
        Some(id)
    }

    pub fn order(&mut self, job: &JobId, order: Order) {
        self.effects.push(Effect::Order(job.clone(), order));
    }

    /// Stops a worker whose report does not fit the step that its job is at, and has that logged as a bug.
    pub fn reject_report(&mut self, job: &JobId) {
        self.effects.push(Effect::UnexpectedReport(job.clone()));
        self.order(job, Order::Stop);
    }
}
