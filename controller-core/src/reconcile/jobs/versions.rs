//! Notices an upgrade of the cluster.

use super::{Job, JobResult, Trigger};
use crate::monitor::versions;
use crate::reconcile::agent::{Agent, Versions};

pub struct VersionCheck;

impl Job for VersionCheck {
    const NAME: &'static str = "version-check";
    const TRIGGER: Trigger = Trigger::Cluster;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        let found =
            Versions { server: agent.cluster.version().await?, kubelets: versions::kubelets(&agent.cluster).await? };
        let before = std::mem::replace(&mut *agent.versions.lock(), found.clone());
        if before.server != found.server {
            tracing::info!(from = before.server, to = found.server, "the cluster's version has changed");
        }
        for bundle in agent.bundles.all().iter().filter(|_| before != found) {
            agent.queues.drift.add(&bundle.name);
            agent.queues.deploy.add(&bundle.name);
        }
        Ok(())
    }
}
