//! What happens to each bundle next, and what may be deleted. Pure: events and the time go in, effects come out.
//!
//! Each bundle has a [`view`] of what is known, and small machines with private state and messages of their own:
//!
//! ```text
//! orders/      turns the hub's orders into an operator's controls
//! deploy/      Pending ─▶ Waiting, or an attempt ─▶ Deployed, Retrying, Rejected; RolledBack once it has failed
//! verify.rs    Watching ─▶ Testing ─▶ Soaking ─▶ Concluded, as passed or failed
//! remedy/      marks that verdict on Helm's record, and then rolls a failed revision back
//! examine.rs   has whatever runs compared and corrected, in every phase
//! prepare/     has a version that waits fetched, rehearsed and its images pulled
//! store/       says what the store keeps and allows, and has it filled
//! rebuild.rs   brings back the version that ran, if its release is lost while another waits
//! proof.rs     asks the manager whether a bundle that it no longer lists is gone
//! removal/     Due ─▶ Surveying ─▶ Held, or Queued ─▶ Proving ─▶ Uninstalling ─▶ Tidying
//! reports/     writes the BundleDeployment's status and the DriftMonitor
//! ```
//!
//! [`bundle`] connects them. After each event, the bundles that it concerns advance: each machine looks at its own state
//! and starts what is due, so no wake-up can be lost. [`retention`] and [`sweep`] belong to no bundle.
//!
//! Every write asks [`admission`] first, takes its turn at the [`arbiter`], and deletes only through the [`gate`].

mod admission;
mod arbiter;
pub mod brakes;
mod bundle;
mod config;
mod context;
mod control_entries;
pub mod controls;
pub mod dependencies;
mod deploy;
mod dormant;
pub mod effect;
pub mod event;
mod examine;
#[cfg(test)]
mod fixture;
pub mod gate;
pub mod journal;
mod new_owners;
mod orders;
mod prepare;
mod proof;
mod rebuild;
mod remedy;
mod removal;
mod reports;
mod retention;
mod rollout;
mod shared;
#[cfg(test)]
mod simulation;
mod store;
mod sweep;
pub mod time;
pub mod verdicts;
mod verify;
mod view;
mod window;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

pub use self::arbiter::Claim;
use self::bundle::{Bundle, Machines};
pub use self::config::Config;
use self::context::{BundleViews, Context};
use self::deploy::DeployMessage;
use self::effect::{Effect, JobId, Order};
use self::event::{Event, Notice, Report};
use self::examine::ExamineMessage;
use self::reports::ReportMessage;
pub use self::reports::{Standing, status_patch};
use self::retention::RetentionMachine;
pub use self::rollout::rollback_target;
use self::shared::{BundleMessage, LinkState, RunMode, Shared};
use self::store::StoreMessage;
use self::sweep::SweepMachine;
use self::time::Now;
use self::verify::VerifyMessage;
use self::view::{BundleView, Presence};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::{BundleName, ReleaseKey};
use crate::detect::finding::FindingId;

pub struct Lifecycle {
    views: BundleViews,
    machines: BTreeMap<BundleName, Box<Machines>>,
    shared: Shared,
    sweeps: SweepMachine,
    retention: RetentionMachine,
    now: Now,
}

impl Lifecycle {
    pub fn new(config: Config) -> Self {
        Self {
            views: BTreeMap::new(),
            machines: BTreeMap::new(),
            shared: Shared::new(config),
            sweeps: SweepMachine::default(),
            retention: RetentionMachine::default(),
            now: Now::default(),
        }
    }

    pub fn step(&mut self, event: Event, now: Now) -> Vec<Effect> {
        self.now = now;
        let awaited_kinds = !self.shared.awaiting_kinds.is_empty();
        let is_news = !matches!(&event, Event::Timer(name) if name.is_empty());
        self.route(event);
        loop {
            let messages = std::mem::take(&mut self.shared.messages);
            let woken = self.shared.arbiter.take_woken();
            if messages.is_empty() && woken.is_empty() {
                break;
            }
            for (name, message) in messages {
                if matches!(message, BundleMessage::Found(_)) {
                    self.add(&name);
                }
                self.with(&name, |bundle| bundle.hear(message));
            }
            for name in &woken {
                self.with(name, |_| {});
            }
        }
        self.retention.advance(is_news, &mut Context::new(now, &mut self.shared, &self.views));
        if awaited_kinds == self.shared.awaiting_kinds.is_empty() {
            self.shared.effects.push(Effect::WatchKinds(!awaited_kinds));
        }
        std::mem::take(&mut self.shared.effects)
    }

    /// Packs the bundles' bulky values, which wake again when they are read. It changes no decision.
    ///
    /// Returns whether it is done. It stops after `limit` values, so that no event waits long.
    pub fn rest(&mut self, limit: usize) -> bool {
        let views = self.views.values_mut().map(|view| view.rest());
        let machines = self.machines.values_mut().map(|machines| machines.rest());
        views.chain(machines).filter(|was_packed| *was_packed).take(limit).count() < limit
    }

    #[expect(
        clippy::redundant_closure_for_method_calls,
        reason = "a method's path would fix the lifetimes of `Bundle`"
    )]
    fn route(&mut self, event: Event) {
        match event {
            Event::Started | Event::Stopping => {
                self.shared.mode = if matches!(event, Event::Started) { RunMode::Working } else { RunMode::Stopping };
                self.with_all(|_| {});
            }
            Event::Timer(name) => self.with(&name, |_| {}),

            Event::Listing => {
                if let Some(manager) = self.shared.manager().cloned() {
                    self.shared.link = LinkState::Listing(manager);
                }
            }
            Event::Seen { deployment, spec } => {
                self.add(deployment.name());
                self.with(deployment.name(), |bundle| bundle.seen(&deployment, *spec));
            }
            Event::Deleted(name) => self.with(&name, |bundle| bundle.unlisted()),
            Event::Listed { manager, names } => {
                let is_back = self.shared.manager().is_none();
                // First, or a bundle would act on the word of others that are no longer listed.
                self.shared.link = LinkState::Down(None);
                self.with_all(|bundle| bundle.listed(names.contains(bundle.view.name()), is_back));
                self.shared.link = LinkState::Up(manager);
                self.with_all(|_| {});
            }
            Event::Disconnected { since } => self.shared.link = LinkState::Down(Some(since)),

            Event::IndexRead(name, intent) => {
                self.add(&name);
                self.with(&name, |bundle| bundle.store(StoreMessage::Recalled(intent)));
            }
            Event::Remembered { deployment, spec } => {
                self.with(deployment.name(), |bundle| bundle.remembered(&deployment, *spec));
            }
            Event::Stored(name, holdings) => {
                // A worker may have stored a version just as its bundle went.
                if !holdings.versions.is_empty() {
                    self.add(&name);
                }
                self.with(&name, |bundle| bundle.store(StoreMessage::Held(holdings)));
            }

            Event::Monitor(name, monitor) => {
                let is_memory = !self.views.contains_key(&name);
                self.add(&name);
                self.with(&name, |bundle| bundle.monitor_seen(*monitor, is_memory));
            }
            Event::MonitorDeleted(name) => self.with(&name, |bundle| bundle.monitor_deleted()),
            Event::MonitorsListed(names) => self.with_all(|bundle| {
                if !names.contains(bundle.view.name()) {
                    bundle.monitor_deleted();
                }
            }),

            Event::Retained(retained) => self.retention.seen(*retained, self.now),
            Event::RetainedDeleted(gone) => self.retention.keep_only(|name| name != gone),
            Event::RetainedListed(names) => self.retention.keep_only(|name| names.contains(name)),

            Event::RecordsChanged(release) => {
                for name in self.naming(&release) {
                    self.with(&name, |bundle| bundle.examine(ExamineMessage::Due));
                }
            }
            Event::ObjectsChanged(name) => self.with(&name, |bundle| bundle.examine(ExamineMessage::Due)),
            Event::InputsChanged(name) => self.shared.messages.push((name, BundleMessage::Retry)),
            Event::KindsChanged => {
                for name in self.shared.awaiting_kinds.clone() {
                    self.with(&name, |bundle| bundle.deploy(DeployMessage::KindsChanged));
                }
            }
            Event::Reconnected => self.with_all(|bundle| bundle.verify(VerifyMessage::Outage)),
            Event::Versions { server } => {
                self.shared.kube_version = server;
                self.with_all(|bundle| {
                    bundle.examine(ExamineMessage::Due);
                    bundle.deploy(DeployMessage::Recheck);
                });
            }
            Event::NodesChanged => self.with_all(|bundle| bundle.examine(ExamineMessage::Due)),

            Event::Found(name, release) => self.shared.messages.push((name, BundleMessage::Found(release))),
            Event::Stray(stray) => self.sweeps.begin(stray, &mut Context::new(self.now, &mut self.shared, &self.views)),
            Event::SourceChecked(name, condition) => {
                self.with(&name, |bundle| bundle.reports(ReportMessage::SourceChecked(Box::new(condition))));
            }
            Event::Repair => self.with_all(|bundle| bundle.repair()),

            Event::Report(job, report) => self.report(&job, report),
        }
    }

    fn report(&mut self, job: &JobId, report: Report) {
        match report {
            Report::Notice(Notice::Waiting(_)) => self.shared.arbiter.return_permit(job),
            Report::Notice(Notice::Slow) => self.shared.arbiter.end_turn(job),
            _ => {}
        }
        let unlocked = if report.is_last() { self.shared.arbiter.end(job) } else { Vec::new() };
        // Whoever had the lock may have changed the release, also for a bundle that no longer waits for this answer.
        let concerned: Vec<BundleName> = unlocked.iter().flat_map(|release| self.naming(release)).collect();
        for name in &concerned {
            self.visit(name, |bundle| {
                bundle.examine(ExamineMessage::Unlocked);
                true
            });
        }
        let cx = &mut Context::new(self.now, &mut self.shared, &self.views);
        match report {
            Report::Retention(report) => self.retention.reported(job, &report, cx),
            Report::Sweep(report) => self.sweeps.reported(job, &report, cx),
            report if cx.others.contains_key(&job.bundle) => {
                self.with(&job.bundle, |bundle| bundle.reported(job, report));
            }
            Report::Notice(_) => {}
            late if !late.is_last() => cx.shared.order(job, Order::Stop),
            _ => {}
        }
        for name in &concerned {
            self.with(name, |_| {});
        }
    }

    fn add(&mut self, name: &str) {
        if !self.views.contains_key(name) {
            let name = BundleName::from(name);
            self.views.insert(name.clone(), Box::new(BundleView::new(&name, &self.shared.config.agent_namespace)));
            self.machines.insert(name, Box::default());
        }
    }

    /// Lets the bundle, if it is known, take in some news and then advance.
    fn with(&mut self, name: &str, take_in: impl FnOnce(&mut Bundle<'_, '_>)) {
        self.visit(name, |bundle| {
            take_in(bundle);
            bundle.advance()
        });
    }

    /// The bundle is forgotten if `step` returns false.
    fn visit(&mut self, name: &str, step: impl FnOnce(&mut Bundle<'_, '_>) -> bool) {
        let (Some(mut view), Some(machines)) = (self.views.remove(name), self.machines.get_mut(name)) else { return };
        let cx = &mut Context::new(self.now, &mut self.shared, &self.views);
        if step(&mut Bundle { machines, view: &mut view, cx }) {
            self.views.insert(view.name().clone(), view);
        } else {
            self.machines.remove(name);
        }
    }

    fn with_all(&mut self, take_in: impl Fn(&mut Bundle<'_, '_>)) {
        for name in self.views.keys().cloned().collect::<Vec<_>>() {
            let was_at_rest = self.views.get(&name).is_some_and(|view| view.is_at_rest());
            self.with(&name, &take_in);
            // All awake at once would take a third more memory, and leave holes in the heap.
            if was_at_rest
                && let (Some(view), Some(machines)) = (self.views.get_mut(&name), self.machines.get_mut(&name))
            {
                view.rest();
                machines.rest();
            }
        }
    }

    fn naming(&self, release: &ReleaseKey) -> Vec<BundleName> {
        self.shared.naming.get(release).into_iter().flatten().cloned().collect()
    }
}

/// What background jobs and the metrics may read.
impl Lifecycle {
    pub fn deployments(&self) -> impl Iterator<Item = Arc<BundleDeployment>> {
        self.views.values().filter_map(|bundle| match bundle.presence() {
            Presence::Listed(deployment) => Some(deployment.peek()),
            _ => None,
        })
    }

    /// The releases that some bundle names, listed or not.
    pub fn named_releases(&self) -> impl Iterator<Item = &ReleaseKey> {
        self.shared.naming.keys()
    }

    pub fn standings(&self) -> impl Iterator<Item = Standing> {
        self.machines.values().map(|machines| machines.standing())
    }

    pub fn count_findings(&self, id: FindingId) -> usize {
        self.views.values().filter_map(|bundle| bundle.verdicts()).map(|each| each.count(id)).sum()
    }

    pub fn monitor_uid(&self, bundle: &str) -> Option<&str> {
        self.machines.get(bundle)?.monitor_uid()
    }

    pub fn retained(&self) -> usize {
        self.retention.count()
    }

    /// How many jobs wait for a Helm permit.
    pub fn queued(&self) -> usize {
        self.shared.arbiter.queued()
    }

    /// Whether the bundle's images may be pulled at this time.
    pub fn may_download(&self, bundle: &str, now: Timestamp) -> bool {
        self.views.get(bundle).is_some_and(|view| window::admit_download(view, &self.shared, now).is_ok())
    }

    /// Whether some version is being deployed, verified or undone, or that is not known yet.
    pub fn is_rolling_out(&self) -> bool {
        let is_rolling_out = |view: &BundleView| {
            self.machines.get(view.name()).is_some_and(|machines| machines.is_rolling_out(view, self.now))
        };
        self.shared.mode != RunMode::Working
            || self.is_writing()
            || self.views.values().any(|view| is_rolling_out(view))
    }

    /// Whether some job may be changing a release.
    pub fn is_writing(&self) -> bool {
        self.shared.arbiter.is_any_locked()
    }
}
