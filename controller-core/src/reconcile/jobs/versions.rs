//! Notices an upgrade of the cluster.

use super::job::{BackgroundJob, JobResult, Trigger};
use crate::lifecycle::event::Event;
use crate::monitor::versions;
use crate::reconcile::agent::Agent;

pub struct VersionCheck {
    pub server: String,
}

impl BackgroundJob for VersionCheck {
    const NAME: &'static str = "version-check";
    const TRIGGER: Trigger = Trigger::Cluster;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        let (server, kubelets) = (agent.cluster.version().await?, versions::kubelets(&agent.cluster).await?);
        let before = std::mem::replace(&mut self.server, server.clone());
        if before != server {
            tracing::info!(from = before, to = server, "the cluster's version has changed");
        }
        let has_same_kubelets = std::mem::replace(&mut *agent.kubelets.lock(), kubelets.clone()) == kubelets;
        if before != server || !has_same_kubelets {
            agent.tell(Event::Versions { server });
            agent.node_upgrade.due.notify_one();
        }
        Ok(())
    }
}
