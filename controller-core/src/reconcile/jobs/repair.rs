//! Record repair: what belongs to a bundle that is proven gone goes too, and what a bundle lacks comes back.

use super::{Job, JobResult, Trigger};
use crate::api::keys::ObjectKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::cleanup::leftovers;
use crate::deployer::correct;
use crate::reconcile::agent::Agent;
use crate::upstream::manager::Answer;

pub struct Repair;

impl Job for Repair {
    const NAME: &'static str = "record-repair";
    const TRIGGER: Trigger = Trigger::Time;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        for bundle in agent.bundles.all() {
            agent.queues.monitor.add(&bundle.name);
            match bundle.state().deployment.as_ref() {
                None => agent.queues.removal.add(&bundle.name),
                Some(deployment) if !deployment.spec.options.downstream_resources.is_empty() => {
                    agent.queues.deploy.add(&bundle.name);
                }
                Some(_) => {}
            }
        }
        let Some(upstream) = agent.link.upstream() else { return Ok(()) };
        for copy in leftovers::copies(&agent.cluster, "").await? {
            let owner = copy.label(marks::COPIED_FOR);
            // A bundle that is still known may have a removal that is being held.
            let is_stray =
                copy.annotation(marks::AGENT) == agent.settings.namespace && agent.bundles.get(owner).is_none();
            if is_stray
                && matches!(upstream.ask_for(owner).await?, Answer::ProvenGone)
                && upstream.catch_up().await
                && !agent.bundles.may_need(&copy, owner)
            {
                let key = ObjectKey::of(&copy);
                correct::prune(&agent.cluster, &key, &copy, false).await?;
                tracing::info!(object = %key, bundle = owner, "deleted a copy whose bundle is gone");
            }
        }
        Ok(())
    }
}
