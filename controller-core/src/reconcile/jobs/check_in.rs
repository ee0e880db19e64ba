//! Tells the manager that the agent is there, and keeps a local record of when the manager last was.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::job::{BackgroundJob, JobResult, Trigger};
use crate::api::drift_monitor::{CONNECTED, CONTACT_LEASE};
use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::object::Object;
use crate::cluster::lease::micro_time;
use crate::cluster::resource::{Kind, Url};
use crate::reconcile::agent::Agent;
use crate::reconcile::link::Contact;

pub struct CheckInJob;

impl BackgroundJob for CheckInJob {
    const NAME: &'static str = "check-in";
    const TRIGGER: Trigger = Trigger::Manager;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        let upstream = agent.link.upstream().ok_or("the link to the manager is down")?;
        Ok(upstream.check_in(&agent.settings.namespace).await?)
    }
}

fn url(agent: &Agent) -> Url {
    Kind::leases().one(&agent.settings.namespace, CONTACT_LEASE)
}

/// So that the offline limit holds across a restart.
pub async fn recall_contact(agent: &Agent) -> Result<(), ApiError> {
    let lease = agent.cluster.find(&url(agent)).await?.unwrap_or_default();
    lease.text("/spec/renewTime").parse::<Timestamp>().into_iter().for_each(|at| agent.link.remember_contact(at));
    agent.tell_disconnected();
    Ok(())
}

/// Writes when the link goes up or down, and now and then while it is up, in case the agent is killed.
pub async fn record_contact(agent: Arc<Agent>) {
    let (limit, check_in) = (agent.settings.offline_limit, agent.settings.intervals.check_in);
    let interval = if limit.is_zero() { check_in } else { check_in.min(limit / 10).max(Duration::from_secs(1)) };
    let mut contacts = agent.link.contacts();
    loop {
        let _ = contacts.wait_for(|contact| *contact != Contact::Pending).await;
        let is_connected = agent.link.is_connected();
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": CONTACT_LEASE, "annotations": {CONNECTED: is_connected.to_string()}},
            "spec": {"renewTime": agent.link.last_contact().map(micro_time)},
        });
        let has_failed = agent.cluster.apply(url(&agent).by(marks::OWN_MANAGER), &lease).await.is_err();
        tokio::select! {
            _ = contacts.changed() => {}
            () = tokio::time::sleep(if has_failed { Duration::from_secs(30) } else { interval }), if is_connected || has_failed => {}
        }
    }
}
