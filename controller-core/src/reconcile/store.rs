//! Connects the store to the lifecycle.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::agent::Agent;
use super::link::{self, Contact};
use crate::api::error::ApiError;
use crate::api::keys::BundleName;
use crate::api::store::Sent;
use crate::deployer::error::DeployError;
use crate::lifecycle::effect::IndexWrite;
use crate::lifecycle::event::Event;

/// How long a manager that neither answers nor refuses is waited for, before its last word counts.
const FIRST_CONTACT: Duration = Duration::from_secs(15);

impl Agent {
    /// Tells the lifecycle what has changed in the store.
    pub fn tell_holdings(&self) {
        self.store.publish(|bundle, holdings| self.tell(Event::Stored(bundle, holdings)));
    }
}

/// Tells the lifecycle what is stored. Returns what the manager had last sent.
pub async fn open(agent: &Agent) -> Result<Vec<Sent>, ApiError> {
    let mut sent = Vec::new();
    for (bundle, intent) in agent.store.open().await? {
        sent.extend(intent.sent.clone());
        agent.tell(Event::IndexRead(bundle, Box::new(intent)));
    }
    agent.tell_holdings();
    Ok(sent)
}

/// Runs for ever.
pub async fn look_after(agent: Arc<Agent>, sent: Vec<Sent>) {
    let recall = async {
        // The manager may have withdrawn a version while the agent was down.
        let mut contacts = agent.link.contacts();
        let _ = timeout(FIRST_CONTACT, contacts.wait_for(|contact| *contact != Contact::Pending)).await;
        for each in sent.into_iter().filter(|_| !agent.link.is_connected()) {
            let Sent { deployment, cluster_namespace, agent_bundle } = each;
            let spec = link::desired_in(&deployment, &cluster_namespace, agent_bundle, &agent.settings.rules.rollout);
            agent.tell(Event::Remembered { deployment: Arc::new(deployment), spec: Box::new(spec) });
        }
    };
    tokio::join!(recall, agent.store.look_after(|| agent.tell_holdings()));
}

pub async fn write_index(agent: &Agent, bundle: &BundleName, write: IndexWrite) -> Result<(), DeployError> {
    agent.store.write_index(bundle, write).await.map_err(|error| {
        tracing::warn!(bundle = &**bundle, error, "cannot write the store's index");
        DeployError::Unmet(error)
    })
}
