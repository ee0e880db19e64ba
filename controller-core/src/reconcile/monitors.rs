//! Reading DriftMonitors: at start-up they are the agent's memory, and afterwards an operator's way to reach it.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::agent::Agent;
use super::registry::Bundle;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::object::Object;
use crate::api::{crds, lenient, marks, names};
use crate::cluster::downstream::Downstream;
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::cluster::watch::{self, Event, Scope};
use crate::monitor::controls::Controls;
use crate::monitor::state::Stored;

pub async fn install_crd(cluster: &Downstream) -> Result<(), ApiError> {
    let crd = crds::drift_monitor();
    cluster.apply(Kind::crds().one("", crd.name()).by(marks::OWN_MANAGER), &crd).await.map(drop)
}

pub fn digest(wish: &DriftMonitorSpec, report: &DriftMonitorStatus) -> String {
    names::sha256_hex(json!([wish, report]).to_string())
}

/// Sends on `loaded` once the first list is in.
pub async fn follow(agent: Arc<Agent>, loaded: oneshot::Sender<()>) {
    let mut loaded = Some(loaded);
    let mut listed: Option<HashSet<String>> = None;
    let handle = |event: Event<'_>| match event {
        Event::Listing => listed = Some(HashSet::new()),
        Event::Seen(item) => {
            if let Some(listed) = &mut listed {
                listed.insert(item.name.into());
            }
            take_in(&agent, item.name, &item.decode().unwrap_or_default(), loaded.is_some());
        }
        Event::Deleted(item) => agent.bundles.get(item.name).into_iter().for_each(|bundle| lose(&agent, &bundle)),
        Event::Listed => {
            let listed = listed.take().unwrap_or_default();
            agent
                .bundles
                .all()
                .iter()
                .filter(|bundle| !listed.contains(&*bundle.name))
                .for_each(|bundle| lose(&agent, bundle));
            loaded.take().map(|loaded| loaded.send(()));
        }
        Event::Failed(_) => {}
    };
    watch::watch((*agent.cluster).clone(), Scope::new(Kind::drift_monitors(), &agent.settings.namespace), handle).await;
}

fn take_in(agent: &Agent, name: &str, monitor: &Value, is_memory: bool) {
    // What cannot be read is simply written anew.
    let wish: DriftMonitorSpec = lenient::decode(monitor["spec"].clone()).unwrap_or_default();
    let report: DriftMonitorStatus = lenient::decode(monitor["status"].clone()).unwrap_or_default();
    let is_new = agent.bundles.get(name).is_none();
    let bundle = agent.bundle(name);
    let mut state = bundle.state();
    state.stored = Some(Stored { uid: monitor.uid().into(), digest: digest(&wish, &report) });
    if is_memory || is_new {
        (state.report, state.is_remembered) = (report, true);
        agent.set_wish(&bundle, &mut state, wish);
    }
    let controls = Controls::of(monitor);
    let old = std::mem::replace(&mut state.controls, controls);
    if state.controls != old {
        let now = Timestamp::now();
        agent.journal.note_hold(&bundle.name, old.hold_at(now), state.controls.hold_at(now).filter(|_| !is_memory));
        agent.queues.drift.add(&bundle.name);
    }
    if state.controls.removal != old.removal || (is_new && !is_memory) {
        agent.queues.removal.add(&bundle.name);
    }
    agent.queues.monitor.add_after(&bundle.name, Duration::from_secs(1));
}

fn lose(agent: &Agent, bundle: &Bundle) {
    let mut state = bundle.state();
    if state.stored.take().is_some() {
        state.controls = Controls::of(&json!({"metadata": {"annotations": state.controls.restraints()}}));
        agent.queues.drift.add(&bundle.name);
        agent.queues.monitor.add(&bundle.name);
    }
}
