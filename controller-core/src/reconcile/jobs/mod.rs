//! Background jobs. Each has an interval of its own, and survives its own errors.

mod check_in;
mod collect;
mod job;
mod node_upgrade;
mod pulls;
mod repair;
mod rest;
mod sources;
mod sweep;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::sleep;

pub use self::check_in::recall_contact;
use self::job::{BackgroundJob, Trigger};
pub use self::sources::note_source;
use super::agent::Agent;
use super::link::Contact;
use crate::cleanup::orphans::OrphanMode;
use crate::compute;
use crate::metrics::{METRICS, labels};
use crate::retry::Backoff;

pub fn spawn_all(tasks: &mut JoinSet<()>, agent: &Arc<Agent>, collection_interval: Duration, server: String) {
    let intervals = &agent.settings.intervals;
    let sweep_interval =
        if agent.settings.orphans == OrphanMode::Off { Duration::ZERO } else { intervals.orphan_sweep };
    tasks.spawn(check_in::record_contact(agent.clone()));
    tasks.spawn(pulls::clear_leftovers(agent.clone()));
    tasks.spawn(rest::run(agent.clone()));
    if let Some(plan) = agent.settings.node_upgrade_plan.clone() {
        tasks.spawn(node_upgrade::run(agent.clone(), plan));
    }
    spawn(tasks, agent, intervals.check_in, check_in::CheckInJob);
    spawn(tasks, agent, collection_interval, collect::Collect::default());
    spawn(tasks, agent, intervals.version_check, versions::VersionCheck { server });
    spawn(tasks, agent, sweep_interval, sweep::Sweep::default());
    spawn(tasks, agent, intervals.repair, repair::Repair::default());
    spawn(tasks, agent, intervals.source_check, sources::SourceCheck);
}

fn spawn<J: BackgroundJob>(tasks: &mut JoinSet<()>, agent: &Arc<Agent>, interval: Duration, mut job: J) {
    if interval.is_zero() {
        return;
    }
    let agent = agent.clone();
    tasks.spawn(compute::movable(async move {
        let (mut contacts, mut failures) = (agent.link.contacts(), 0);
        if J::TRIGGER == Trigger::Time {
            sleep(interval.min(Duration::from_mins(10))).await;
        }
        loop {
            if J::TRIGGER == Trigger::Manager {
                let _ = contacts.wait_for(|contact| *contact == Contact::Connected).await;
            }
            match job.run(&agent).await {
                Ok(()) => {
                    failures = 0;
                    METRICS.job_success.get_or_create(&labels([("job_name", J::NAME)])).set(Timestamp::now().as_second());
                }
                Err(error) => {
                    failures += 1;
                    tracing::warn!(job = J::NAME, %error, "a background job failed");
                }
            }
            tokio::select! {
                () = sleep(if failures == 0 { interval } else { Backoff { first: Duration::from_secs(5), ceiling: interval }.delay(failures) }) => {}
                _ = contacts.changed(), if J::TRIGGER == Trigger::Manager => {}
                () = agent.reconnected.notified(), if J::TRIGGER == Trigger::Cluster => {}
            }
        }
    }));
}
