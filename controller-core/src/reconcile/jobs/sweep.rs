//! The orphan sweep.

use std::collections::HashSet;

use super::job::{BackgroundJob, JobResult, Trigger};
use crate::api::object::Object;
use crate::cleanup::orphans::{self, OrphanMode};
use crate::lifecycle::effect::Stray;
use crate::lifecycle::event::Event;
use crate::metrics::{METRICS, gauge_value};
use crate::reconcile::agent::Agent;

#[derive(Default)]
pub struct Sweep {
    /// The UIDs that the last sweep found.
    sighted: HashSet<String>,
}

impl BackgroundJob for Sweep {
    const NAME: &'static str = "orphan-sweep";
    const TRIGGER: Trigger = Trigger::Time;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        let settings = &agent.settings;
        let wanted = agent.view(|all| all.named_releases().cloned().collect());
        let survey = orphans::survey(&agent.cluster, &wanted).await?;
        survey.unreadable.iter().for_each(|kind| tracing::warn!(kind, "the orphan sweep cannot list a kind"));
        let earlier = std::mem::replace(
            &mut self.sighted,
            survey.orphans.iter().map(|orphan| orphan.metadata.uid().into()).collect(),
        );
        METRICS.orphans.set(gauge_value(survey.orphans.len()));
        let mut asked = 0;
        for orphan in &survey.orphans {
            if !earlier.contains(orphan.metadata.uid()) {
                tracing::warn!(object = %orphan.object, release = %orphan.release, "an object has outlived its release");
                continue;
            }
            let is_allowed = settings.orphans == OrphanMode::Delete
                && orphan.deletable
                && settings.orphan_namespaces.contains(&orphan.object.namespace);
            if is_allowed && asked < settings.orphan_limit {
                asked += 1;
                let stray = Stray::Orphan { live: orphan.metadata.clone(), release: orphan.release.clone() };
                agent.tell(Event::Stray(Box::new(stray)));
            }
        }
        Ok(())
    }
}
