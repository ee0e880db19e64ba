//! Clears away the Pods and Secrets of pulls that were given up, and at start-up those of an earlier process.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::reconcile::agent::Agent;
use crate::retry::Backoff;

pub async fn clear_leftovers(agent: Arc<Agent>) {
    let mut failures = 0_u32;
    loop {
        if let Err(error) = agent.pulls.clear_leftovers(&agent.cluster).await {
            failures = failures.saturating_add(1);
            tracing::warn!(%error, "cannot clear away the Pods that have pulled images");
            sleep(Backoff::seconds(1, 900).delay(failures)).await;
            continue;
        }
        failures = 0;
        agent.pulls.abandoned.notified().await;
        // A request to create one may still be on its way.
        sleep(Duration::from_secs(1)).await;
    }
}
