//! The orphan sweep.

use std::collections::HashSet;

use super::{Job, JobResult, Trigger};
use crate::api::object::Object;
use crate::cleanup::orphans::{self, Orphan, OrphanMode};
use crate::deployer::correct;
use crate::metrics::{METRICS, gauge_value};
use crate::reconcile::agent::Agent;

#[derive(Default)]
pub struct Sweep {
    /// The UIDs that the last sweep found.
    sighted: HashSet<String>,
}

impl Job for Sweep {
    const NAME: &'static str = "orphan-sweep";
    const TRIGGER: Trigger = Trigger::Time;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        let settings = &agent.settings;
        let wanted = agent.bundles.all().iter().map(|bundle| bundle.state().wish.release.clone()).collect();
        let survey = orphans::survey(&agent.cluster, &wanted).await?;
        survey.unreadable.iter().for_each(|kind| tracing::warn!(kind, "the orphan sweep cannot list a kind"));
        let earlier = std::mem::replace(
            &mut self.sighted,
            survey.orphans.iter().map(|orphan| orphan.metadata.uid().into()).collect(),
        );
        let mut deleted = 0;
        for orphan in &survey.orphans {
            if !earlier.contains(orphan.metadata.uid()) {
                tracing::warn!(object = %orphan.object, release = %orphan.release, "an object has outlived its release");
                continue;
            }
            let is_allowed = settings.orphans == OrphanMode::Delete
                && orphan.deletable
                && settings.orphan_namespaces.contains(&orphan.object.namespace);
            if is_allowed && deleted < settings.orphan_limit {
                match delete(agent, orphan).await {
                    Ok(is_gone) => deleted += usize::from(is_gone),
                    Err(error) => tracing::warn!(object = %orphan.object, %error, "cannot delete an orphan"),
                }
            }
        }
        METRICS.orphans.set(gauge_value(survey.orphans.len() - deleted));
        Ok(())
    }
}

/// Only while the manager vouches that no bundle names the release, and no deploy can begin.
async fn delete(agent: &Agent, orphan: &Orphan) -> Result<bool, crate::cluster::error::ApiError> {
    let lock = agent.bundles.lock_of(&orphan.release);
    let Ok(_lock) = lock.try_lock() else { return Ok(false) };
    let Some(upstream) = agent.link.upstream() else { return Ok(false) };
    let has_read_all = upstream.catch_up().await;
    let is_wanted =
        !agent.bundles.naming(&orphan.release).is_empty() || !agent.objects.bundles_tracking(&orphan.object).is_empty();
    if is_wanted || !has_read_all || !agent.link.is_connected() || agent.cluster.has_records(&orphan.release).await? {
        return Ok(false);
    }
    correct::prune(&agent.cluster, &orphan.object, &orphan.metadata, false).await?;
    tracing::info!(object = %orphan.object, release = %orphan.release, "deleted an orphan");
    Ok(true)
}
