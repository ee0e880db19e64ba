//! What happens to each bundle next, and what may be deleted. Pure: events and the time go in, effects come out.
//!
//! ```text
//!             new version, sync, drift of the release
//!                              │
//!   Waiting ◀──────────────▶ Pending                                          deploy.rs
//!   dependencies, another      │
//!   owner, an operator         ▼
//!                          Preparing ──▶ Retrying ── back-off ──▶ Preparing
//!   resolve, fetch, render     │     └─▶ Rejected    until the bundle changes
//!                              ▼
//!                          Deploying ──▶ Retrying, Rejected; Pending if a newer version replaces it
//!   dry run, hooks, apply      │
//!                              ▼
//!                          Deployed
//!                              │ if it is to be verified                      verify.rs
//!                          Watching ──▶ Testing ──▶ Soaking ──▶ Passed
//!                              └───────────┴───────────┴──▶ RolledBack        remediate.rs
//!
//!   Whatever runs is examined and corrected in every phase.                   examine.rs
//!   A staged version is rehearsed whenever Helm is idle.                      rehearse.rs
//!
//!   Unlisted ── proof ──▶ Removing: each of its releases is stale, as is one that it no longer names
//!   Due ─▶ Surveying ─▶ Held, or Queued ─▶ Proving ─▶ Uninstalling ─▶ Tidying removal.rs
//!
//!   Data that leaves a bundle is retained, and then taken back or deleted.     retention.rs
//! ```
//!
//! After each event the bundles that it concerns `advance`: each looks at its own state and starts what is due. So no
//! wake-up can be lost, and nothing is ever enqueued by hand. Every deletion passes the [`gate`].

mod arbiter;
pub(crate) mod brakes;
mod bundle;
mod context;
pub(crate) mod controls;
mod decide;
pub(crate) mod dependencies;
mod deploy;
pub(crate) mod effect;
pub(crate) mod event;
mod examine;
pub(crate) mod gate;
mod intake;
pub(crate) mod journal;
mod new_owners;
mod outcome;
mod pace;
mod phase;
mod progress;
mod rehearse;
pub mod remediate;
mod removal;
mod report;
mod retention;
#[cfg(test)]
mod simulation;
pub(crate) mod status;
pub(crate) mod sweep;
pub(crate) mod time;
pub(crate) mod verdicts;
mod verify;
mod writers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use self::arbiter::Arbiter;
pub use self::arbiter::Claim;
use self::bundle::Bundle;
pub use self::context::Config;
use self::context::{Context, Link, Message, Mode, Shared};
use self::effect::{Effect, JobId};
use self::event::{Event, Report};
use self::retention::Retention;
use self::sweep::Sweeps;
use self::time::Now;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorStatus;
use crate::api::keys::ReleaseKey;
use crate::detect::finding::FindingId;

/// A bundle's.
pub type Name = Arc<str>;

pub struct Lifecycle {
    bundles: BTreeMap<Name, Box<Bundle>>,
    shared: Shared,
    sweeps: Sweeps,
    retention: Retention,
}

impl Lifecycle {
    pub fn new(config: Config) -> Self {
        let shared = Shared {
            arbiter: Arbiter::new(config.helm_processes),
            config,
            mode: Mode::Starting,
            link: Link::Down(None),
            kube_version: String::new(),
            naming: BTreeMap::new(),
            dependants: BTreeSet::new(),
            awaiting_kinds: BTreeSet::new(),
            recent_removals: brakes::Recent::new(),
            last_job: 0,
            messages: Vec::new(),
            effects: Vec::new(),
        };
        Self { bundles: BTreeMap::new(), shared, sweeps: Sweeps::default(), retention: Retention::default() }
    }

    pub fn step(&mut self, event: Event, now: Now) -> Vec<Effect> {
        let awaited_kinds = !self.shared.awaiting_kinds.is_empty();
        let is_news = !matches!(&event, Event::Timer(name) if name.is_empty());
        self.route(event, now);
        loop {
            let (messages, woken) = (std::mem::take(&mut self.shared.messages), self.shared.arbiter.take_woken());
            if messages.is_empty() && woken.is_empty() {
                break;
            }
            for (name, message) in messages {
                if matches!(message, Message::Found(_)) {
                    self.add(&name);
                }
                self.with(&name, now, |bundle, cx| bundle.hear(message, cx));
            }
            for name in &woken {
                self.with(name, now, |_, _| {});
            }
        }
        self.retention
            .advance(is_news, &mut Context { now, shared: &mut self.shared, others: &self.bundles, timer: None });
        if awaited_kinds == self.shared.awaiting_kinds.is_empty() {
            self.shared.effects.push(Effect::WatchKinds(!awaited_kinds));
        }
        std::mem::take(&mut self.shared.effects)
    }

    fn route(&mut self, event: Event, now: Now) {
        match event {
            Event::Started | Event::Stopping => {
                self.shared.mode = if matches!(event, Event::Started) { Mode::Working } else { Mode::Stopping };
                self.with_all(now, |_, _| {});
            }
            Event::Timer(name) => self.with(&name, now, |_, _| {}),

            Event::Listing => {
                if let Some(manager) = self.shared.manager().cloned() {
                    self.shared.link = Link::Listing(manager);
                }
            }
            Event::Seen { deployment, spec } => {
                let name = self.add(deployment.name());
                self.with(&name, now, |bundle, cx| bundle.seen(&deployment, *spec, cx));
            }
            Event::Deleted(name) => self.with(&name, now, Bundle::unlisted),
            Event::Listed { manager, names } => {
                let is_back = self.shared.manager().is_none();
                // First, or a bundle would act on the word of others that are no longer listed.
                self.shared.link = Link::Down(None);
                self.with_all(now, |bundle, cx| bundle.listed(names.contains(&bundle.name), is_back, cx));
                self.shared.link = Link::Up(manager);
                self.with_all(now, |_, _| {});
            }
            Event::Disconnected { since } => self.shared.link = Link::Down(Some(since)),

            Event::Monitor(name, monitor) => {
                let is_memory = !self.bundles.contains_key(&name);
                self.add(&name);
                self.with(&name, now, |bundle, cx| bundle.monitor_seen(*monitor, is_memory, cx));
            }
            Event::MonitorDeleted(name) => self.with(&name, now, Bundle::monitor_deleted),
            Event::MonitorsListed(names) => self.with_all(now, |bundle, cx| {
                if !names.contains(&bundle.name) {
                    bundle.monitor_deleted(cx);
                }
            }),

            Event::Retained(retained) => self.retention.seen(*retained, now),
            Event::RetainedDeleted(gone) => self.retention.keep_only(|name| name != gone),
            Event::RetainedListed(names) => self.retention.keep_only(|name| names.contains(name)),

            Event::RecordsChanged(release) => self.with_naming(&release, now, Bundle::examine_now),
            Event::ObjectsChanged(name) => self.with(&name, now, Bundle::examine_now),
            Event::InputsChanged(name) => self.shared.messages.push((name, Message::Retry)),
            Event::KindsChanged => {
                for name in self.shared.awaiting_kinds.clone() {
                    self.with(&name, now, Bundle::kinds_changed);
                }
            }
            Event::Reconnected => self.with_all(now, Bundle::restart_verification),
            Event::Versions { server } => {
                self.shared.kube_version = server;
                self.with_all(now, |bundle, cx| {
                    bundle.examine_now(cx);
                    bundle.hear(Message::Recheck, cx);
                });
            }

            Event::Found(name, release) => self.shared.messages.push((name, Message::Found(release))),
            Event::Stray(stray) => self.sweeps.begin(stray, &self.bundles, &mut self.shared),
            Event::SourceChecked(name, condition) => {
                self.with(&name, now, |bundle, cx| bundle.source_checked(condition, cx));
            }
            Event::Repair => self.with_all(now, Bundle::repair),

            Event::Report(job, report) => self.report(&job, report, now),
        }
    }

    fn report(&mut self, job: &JobId, report: Report, now: Now) {
        let unlocked = match report {
            Report::Ended(_) => self.shared.arbiter.end(job),
            Report::Waiting(_) => {
                self.shared.arbiter.return_permit(job);
                Vec::new()
            }
            Report::Slow => {
                self.shared.arbiter.end_turn(job);
                return self.with(&job.bundle, now, |bundle, cx| bundle.note_slow(job, cx));
            }
            _ => Vec::new(),
        };
        // Whoever had the lock may have changed the release, also for a bundle that no longer waits for this answer.
        for name in unlocked.iter().filter_map(|release| self.shared.naming.get(release)).flatten() {
            self.bundles.get_mut(name).into_iter().for_each(|bundle| bundle.distrust_release(now));
        }
        if self.bundles.contains_key(&job.bundle) {
            self.with(&job.bundle, now, |bundle, cx| bundle.reported(job, report, cx));
        } else if !self.retention.reported(
            job,
            &report,
            &mut Context { now, shared: &mut self.shared, others: &self.bundles, timer: None },
        ) {
            self.sweeps.reported(job, &report, &self.bundles, &mut self.shared);
        }
        for release in unlocked {
            self.with_naming(&release, now, |_, _| {});
        }
    }

    fn add(&mut self, name: &str) -> Name {
        let agent_namespace = &self.shared.config.agent_namespace;
        self.bundles.entry(name.into()).or_insert_with_key(|name| Bundle::new(name, agent_namespace)).name.clone()
    }

    /// Lets the bundle, if it is known, take in some news and then advance.
    fn with(&mut self, name: &str, now: Now, take_in: impl FnOnce(&mut Bundle, &mut Context<'_>)) {
        let Some(mut bundle) = self.bundles.remove(name) else { return };
        let mut cx = Context { now, shared: &mut self.shared, others: &self.bundles, timer: None };
        take_in(&mut bundle, &mut cx);
        if bundle.advance(&mut cx) {
            self.bundles.insert(bundle.name.clone(), bundle);
        }
    }

    fn with_all(&mut self, now: Now, take_in: impl Fn(&mut Bundle, &mut Context<'_>)) {
        for name in self.bundles.keys().cloned().collect::<Vec<_>>() {
            self.with(&name, now, &take_in);
        }
    }

    fn with_naming(&mut self, release: &ReleaseKey, now: Now, take_in: impl Fn(&mut Bundle, &mut Context<'_>)) {
        for name in self.shared.naming.get(release).cloned().unwrap_or_default() {
            self.with(&name, now, &take_in);
        }
    }
}

/// What background jobs and the metrics may read.
impl Lifecycle {
    pub fn deployments(&self) -> impl Iterator<Item = &Arc<BundleDeployment>> {
        self.bundles.values().filter_map(|bundle| bundle.deployment())
    }

    /// The releases that some bundle names, listed or not.
    pub fn named_releases(&self) -> impl Iterator<Item = &ReleaseKey> {
        self.shared.naming.keys()
    }

    pub fn reports(&self) -> impl Iterator<Item = &DriftMonitorStatus> {
        self.bundles.values().map(|bundle| &bundle.report)
    }

    pub fn count_findings(&self, id: FindingId) -> usize {
        self.bundles.values().filter_map(|bundle| bundle.observed.verdicts.as_ref()).map(|each| each.count(id)).sum()
    }

    pub fn monitor_uid(&self, bundle: &str) -> Option<&str> {
        Some(&self.bundles.get(bundle)?.monitor.stored.as_ref()?.uid)
    }

    pub fn retained(&self) -> usize {
        self.retention.count()
    }

    /// How many jobs wait for a Helm permit.
    pub fn queued(&self) -> usize {
        self.shared.arbiter.queued()
    }

    /// Whether some job may be changing a release.
    pub fn is_writing(&self) -> bool {
        self.shared.arbiter.is_any_locked()
    }
}
