//! What one bundle sees of the rest during a step, and how it acts on it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::Name;
use super::arbiter::Arbiter;
use super::brakes::{Brakes, Recent};
use super::bundle::Bundle;
use super::effect::{Effect, Job, JobId, Order};
use super::event::Manager;
use super::phase::Phase;
use super::time::{Moment, Now};
use crate::api::drift_monitor::IgnoreRule;
use crate::api::keys::ReleaseKey;

/// The agent's settings, as far as decisions depend on them.
#[derive(Clone, Debug)]
pub struct Config {
    pub agent_namespace: String,
    pub helm_processes: usize,
    pub brakes: Brakes,
    /// Zero is no limit.
    pub offline_limit: Duration,
    pub delete_namespaces: bool,
    /// How long data is kept after it has left its bundle.
    pub retention: Duration,
    /// These two go into each DriftMonitor.
    pub ignore_rules: Vec<IgnoreRule>,
    pub strict: bool,
}

#[derive(Debug)]
pub(super) enum Link {
    /// Since the last contact, if that is known.
    Down(Option<Timestamp>),
    /// It answers, but some bundles may be unknown.
    Listing(Manager),
    Up(Manager),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mode {
    Starting,
    Working,
    Stopping,
}

/// What one bundle has to tell another.
#[derive(Debug)]
pub(super) enum Message {
    /// What it waited for may have changed.
    Recheck,
    /// The same, and its back-off is over.
    Retry,
    /// It has inherited objects.
    Redeploy,
    /// This release is its own.
    Found(ReleaseKey),
}

/// What spans bundles.
#[derive(Debug)]
pub(super) struct Shared {
    pub config: Config,
    pub mode: Mode,
    pub link: Link,
    pub kube_version: String,
    pub arbiter: Arbiter,
    /// The bundles that name each release.
    pub naming: BTreeMap<ReleaseKey, BTreeSet<Name>>,
    /// The bundles that wait for another to change.
    pub dependants: BTreeSet<Name>,
    pub awaiting_kinds: BTreeSet<Name>,
    pub recent_removals: Recent,
    pub last_job: u64,
    pub messages: Vec<(Name, Message)>,
    pub effects: Vec<Effect>,
}

impl Shared {
    /// The manager, while it answers.
    pub fn manager(&self) -> Option<&Manager> {
        if let Link::Listing(manager) | Link::Up(manager) = &self.link { Some(manager) } else { None }
    }

    /// The manager, while every one of its bundles is known.
    pub fn manager_in_full(&self) -> Option<&Manager> {
        if let Link::Up(manager) = &self.link { Some(manager) } else { None }
    }

    pub fn start(&mut self, bundle: &Name, job: Job) -> JobId {
        self.last_job += 1;
        let id = JobId { number: self.last_job, bundle: bundle.clone() };
        self.effects.push(Effect::Start(id.clone(), Box::new(job)));
        id
    }

    pub fn order(&mut self, job: &JobId, order: Order) {
        self.effects.push(Effect::Order(job.clone(), order));
    }
}

pub(super) struct Context<'a> {
    pub now: Now,
    pub shared: &'a mut Shared,
    /// All bundles but the one that takes the step.
    pub others: &'a BTreeMap<Name, Box<Bundle>>,
    /// The earliest moment that was asked about and has not come.
    pub timer: Option<Moment>,
}

impl<'a> Context<'a> {
    /// If it is not, the bundle gets a timer for it.
    pub fn is_due(&mut self, at: Moment) -> bool {
        if at > self.now.moment {
            self.timer = Some(self.timer.map_or(at, |earlier| earlier.min(at)));
        }
        at <= self.now.moment
    }

    pub fn emit(&mut self, effect: Effect) {
        self.shared.effects.push(effect);
    }

    pub fn tell(&mut self, bundle: &Name, message: Message) {
        self.shared.messages.push((bundle.clone(), message));
    }

    pub fn is_working(&self) -> bool {
        self.shared.mode == Mode::Working
    }

    /// The other bundles that the manager lists and that name the release.
    pub fn claimants(&self, release: &ReleaseKey) -> Vec<&'a Bundle> {
        let named = self.shared.naming.get(release).into_iter().flatten().filter_map(|name| self.others.get(name));
        named.map(AsRef::as_ref).filter(|other| other.deployment().is_some()).collect()
    }

    pub fn retry_claimants(&mut self, release: &ReleaseKey) {
        for claimant in self.claimants(release) {
            self.tell(&claimant.name, Message::Retry);
        }
    }

    /// For when objects have become free that a failing bundle may be waiting for.
    pub fn retry_failing(&mut self) {
        for other in self.others.values().filter(|other| matches!(other.phase, Phase::Retrying(_))) {
            self.tell(&other.name, Message::Retry);
        }
    }

    pub fn wake_dependants(&mut self) {
        for name in std::mem::take(&mut self.shared.dependants) {
            self.tell(&name, Message::Recheck);
        }
    }

    pub fn is_offline_too_long(&self) -> bool {
        let (Link::Down(Some(since)), limit) = (&self.shared.link, self.shared.config.offline_limit) else {
            return false;
        };
        !limit.is_zero() && since.checked_add(limit).is_ok_and(|end| end < self.now.wall)
    }
}
