//! Record repair: what belongs to a bundle that is proven gone goes too, and what a bundle lacks comes back.

use super::collect::Collect;
use super::{Job, JobResult, Trigger};
use crate::api::keys::ObjectKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::cleanup::remains;
use crate::lifecycle::event::Event;
use crate::lifecycle::sweep::{Owner, Stray};
use crate::reconcile::agent::Agent;

#[derive(Default)]
pub struct Repair(Collect);

impl Job for Repair {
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
            let owner = Owner::Bundle(live.label(marks::COPIED_FOR).into());
            agent.tell(Event::Stray(Box::new(Stray { key: ObjectKey::of(&live), live, owner })));
        }
        Ok(())
    }
}
