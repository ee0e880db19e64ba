//! The agent of Fleet 0.10 and 0.11. It is a StatefulSet and shares no Lease, so only this keeps the two apart.

use std::time::Duration;

use serde_json::Value;

use super::downstream::Downstream;
use super::resource::Kind;
use crate::api::error::ApiError;

pub const SUPPORTED: &str = "0.12 and later";
pub const CONFLICT: &str = "the StatefulSet fleet-agent is an agent of Fleet 0.10 or 0.11, which shares no Lease; \
                            Mooring keeps out, so that two agents never work at once";
pub const REMEDY: &str = "upgrade Fleet's manager to 0.12 or later, which replaces that StatefulSet";
const POLL: Duration = Duration::from_secs(2);

/// Whether it has a Pod in the agent's namespace, or is to have one.
pub async fn is_running(cluster: &Downstream) -> Result<bool, ApiError> {
    let url = Kind::namespaced("apps/v1", "StatefulSet", "statefulsets").one(cluster.agent_namespace(), "fleet-agent");
    let has_pods = |set: Value| set["spec"]["replicas"] != 0 || set["status"]["replicas"].as_i64() > Some(0);
    Ok(cluster.find(&url).await?.is_some_and(has_pods))
}

/// Returns once it is gone or scaled to zero.
pub async fn wait_until_gone(cluster: &Downstream) {
    let mut was_seen = false;
    loop {
        match is_running(cluster).await {
            Ok(false) => return,
            Ok(true) if was_seen => {}
            Ok(true) => {
                tracing::warn!(reason = CONFLICT, remedy = REMEDY, "waiting for an older agent to stop");
                was_seen = true;
            }
            // The steps that follow name a missing right, and give up on it.
            Err(error) if !was_seen && matches!(error.code(), 401 | 403) => return,
            Err(error) => tracing::warn!(%error, "cannot look for an older agent"),
        }
        tokio::time::sleep(POLL).await;
    }
}
