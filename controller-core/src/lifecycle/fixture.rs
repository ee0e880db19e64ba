//! One bundle and what surrounds it, for the example tests of the machines.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::config::Config;
use super::context::{BundleViews, Context, MachineSignal};
use super::effect::{Effect, Job, Order};
use super::event::Manager;
use super::shared::{LinkState, RunMode, Shared};
use super::time::Now;
use super::verdicts::Verdicts;
use super::view::{BundleView, Presence};
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::revision::{Origin, Phase, Revision, Stamp, Verify};
use crate::api::window::Windows;
use crate::health::evidence::Evidence;

pub struct Fixture {
    pub bundle: BundleView,
    pub shared: Shared,
    pub now: Now,
    /// All that the machines have signalled.
    pub signals: Vec<MachineSignal>,
}

/// A revision that the agent has made for the bundle.
pub fn revision(number: u32, version: &str, verify: Option<Verify>) -> Revision {
    let stamp = Some(Stamp { revision: number, deployment_id: version.into(), verify, ..Stamp::default() });
    let origin = Some(Origin { bundle: "shop".into(), agent_namespace: "agent".into(), stamp, ..Origin::default() });
    Revision { number, phase: Phase::Deployed, origin, ..Revision::default() }
}

impl Fixture {
    /// The manager wants the version `new` of the bundle `shop`, whose release has been found to be absent.
    pub fn listed() -> Self {
        let mut shared = Shared::new(Config { agent_namespace: "agent".into(), ..Config::default() });
        (shared.mode, shared.link) = (RunMode::Working, LinkState::Up(Manager::default()));
        let deployment = json!({"metadata": {"name": "shop"}, "spec": {"deploymentID": "new"}});
        let deployment: BundleDeployment = crate::api::lenient::decode(deployment).unwrap();
        let mut bundle = BundleView::new(&"shop".into(), "agent");
        let release = deployment.release();
        bundle.set_desired(DriftMonitorSpec { deployment_id: "new".into(), release, ..Default::default() }, None);
        bundle.set_presence(Presence::Listed(Arc::new(deployment).into()));
        let mut this = Self { bundle, shared, now: Now::default(), signals: Vec::new() };
        this.observe(Vec::new(), None);
        this
    }

    /// The wanted version is revision 2, and healthy. Revision 1 holds the version `old`.
    pub fn deployed(verify: Option<Verify>) -> Self {
        let mut this = Self::listed();
        this.desire(|spec| spec.rollout.rollback = verify.is_some());
        let old = Revision { phase: Phase::Superseded, ..revision(1, "old", None) };
        this.observe(vec![old, revision(2, "new", verify)], None);
        this
    }

    pub fn desire(&mut self, edit: impl FnOnce(&mut DriftMonitorSpec)) {
        let mut spec = self.bundle.desired().clone();
        edit(&mut spec);
        self.bundle.set_desired(spec, None);
    }

    /// Ends a pass, with what keeps the objects from being ready.
    pub fn observe(&mut self, revisions: Vec<Revision>, complaint: Option<&str>) {
        self.bundle.take_revisions(revisions.into(), self.now, "");
        let evidence = complaint.map(|_| Evidence::Waits).unwrap_or_default();
        self.bundle.take_verdicts(Verdicts { complaint: complaint.map(Into::into), evidence, ..Verdicts::default() });
    }

    /// The default window is closed now, and open between one and two hours from now.
    pub fn close_window(&mut self) {
        self.shared.config.windows = Windows::parse("night: {start: 1:00, end: 2:00, timeZone: UTC}").unwrap();
        self.shared.config.windows.default = "night".into();
    }

    pub fn pass(&mut self, time: Duration) {
        self.now = Now { moment: self.now.moment + time, wall: self.now.wall + time };
    }

    pub fn with<T>(&mut self, step: impl FnOnce(&mut BundleView, &mut Context<'_>) -> T) -> T {
        let others = BundleViews::new();
        let mut cx = Context::new(self.now, &mut self.shared, &others);
        let result = step(&mut self.bundle, &mut cx);
        self.signals.extend(std::iter::from_fn(|| cx.next_signal()));
        result
    }

    /// The job that was started since effects were last taken.
    pub fn take_job(&mut self) -> Option<Job> {
        self.shared.effects.drain(..).find_map(|each| if let Effect::Start(_, job) = each { Some(*job) } else { None })
    }

    /// The order that was given since effects were last taken.
    pub fn take_order(&mut self) -> Option<Order> {
        self.shared.effects.drain(..).find_map(|each| if let Effect::Order(_, it) = each { Some(it) } else { None })
    }
}
