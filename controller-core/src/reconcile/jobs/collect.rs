//! Finds this agent's releases that no listed bundle names. The lifecycle then asks for proof.

use std::collections::{HashMap, HashSet};

use super::job::{BackgroundJob, JobResult, Trigger};
use crate::api::keys::ReleaseKey;
use crate::cluster::releases::StorageError;
use crate::lifecycle::event::Event;
use crate::reconcile::agent::Agent;

#[derive(Default)]
pub struct Collect {
    /// Releases that are someone else's, as of these records. They are not read again until those change.
    foreign: HashMap<ReleaseKey, Vec<(u32, String)>>,
}

impl BackgroundJob for Collect {
    const NAME: &'static str = "collection";
    const TRIGGER: Trigger = Trigger::Manager;

    async fn run(&mut self, agent: &Agent) -> JobResult {
        agent.fights.forget_the_calm();
        self.foreign.retain(|release, versions| agent.records.versions(release) == *versions);
        let mut result = Ok(());
        let named: HashSet<ReleaseKey> = agent.view(|all| all.deployments().map(|each| each.release()).collect());
        for release in agent.records.releases() {
            if self.foreign.contains_key(&release) || named.contains(&release) {
                continue;
            }
            let versions = agent.records.versions(&release);
            match owner(agent, &release, &versions).await {
                Ok(Some(name)) => agent.tell(Event::Found(name.into(), release)),
                // A record that nobody can decode is nobody's to remove.
                Ok(None) | Err(StorageError::Record(_)) => drop(self.foreign.insert(release, versions)),
                Err(error) => result = Err(error.into()),
            }
        }
        result
    }
}

/// The bundle of this agent that made the newest revision that any agent made.
async fn owner(
    agent: &Agent,
    release: &ReleaseKey,
    versions: &[(u32, String)],
) -> Result<Option<String>, StorageError> {
    for (number, _) in versions.iter().rev() {
        let stated = match agent.cluster.peek(release, *number).await {
            Err(StorageError::Record(_)) => {
                agent.cluster.ledger(release).await?.and_then(|ledger| ledger.revision(*number)?.origin.clone())
            }
            record => record?.and_then(|record| record.revision.origin),
        };
        if let Some(origin) = stated {
            return Ok((origin.agent_namespace == agent.settings.namespace).then_some(origin.bundle));
        }
    }
    Ok(None)
}
