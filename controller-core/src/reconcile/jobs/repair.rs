//! Record repair: what belongs to a bundle that is proven gone goes too, and what a bundle lacks comes back.

use super::collect::Collect;
use super::job::{BackgroundJob, JobResult, Trigger};
use crate::api::marks;
use crate::api::object::Object;
use crate::cleanup::remains;
use crate::lifecycle::effect::Stray;
use crate::lifecycle::event::Event;
use crate::reconcile::agent::Agent;

#[derive(Default)]
pub struct Repair(Collect);

impl BackgroundJob for Repair {
    const NAME: &'static str = "record-repair";
    const TRIGGER: Trigger = Trigger::Time;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        agent.tell(Event::Repair);
        if !agent.link.is_connected() {
            return Ok(());
        }
        let mut copies = remains::copies(&agent.cluster, "").await?;
        copies.retain(|copy| copy.annotation(marks::AGENT) == agent.settings.namespace);
        if !copies.is_empty() {
            // A copy may have come back from a backup with its release, which is to be known first.
            self.0.run(agent).await?;
        }
        for live in copies {
            let bundle = live.label(marks::COPIED_FOR).into();
            agent.tell(Event::Stray(Box::new(Stray::Copy { live, bundle })));
        }
        let unused =
            agent.cluster.ledgers().await?.into_iter().filter(|release| agent.records.versions(release).is_empty());
        unused.for_each(|release| agent.tell(Event::Stray(Box::new(Stray::Ledger(release)))));
        for journal in agent.cluster.journal_metadata().await? {
            agent.tell(Event::Stray(Box::new(Stray::Journal(journal))));
        }
        Ok(())
    }
}
