//! Changes of the ownership of fields, around a run of Helm.

use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::plan::ownership;

/// Leaves the object owned as an apply by Helm would.
pub async fn consolidate(cluster: &Downstream, key: &ObjectKey, live: &Value, applied: &Value) -> Result<(), ApiError> {
    let mut newer = None;
    for _ in 0..4 {
        let Some(patch) = ownership::consolidation(newer.as_ref().unwrap_or(live), applied) else { break };
        match cluster.merge(&cluster.url(key).await?.by(marks::HELM_MANAGER), &patch).await {
            Err(error) if error.is_conflict() => {
                newer = Some(cluster.as_account(None).get(&cluster.url(key).await?).await?);
            }
            written => return written.map(drop),
        }
    }
    Ok(())
}

/// Makes a second owner of `replicas`, so that the count stays when Helm stops setting it.
pub async fn share_replicas(cluster: &Downstream, key: &ObjectKey) -> Result<(), ApiError> {
    let Some(live) = cluster.as_account(None).read(key).await?.filter(|live| live["spec"]["replicas"].is_number())
    else {
        return Ok(());
    };
    let metadata = json!({"name": key.name, "resourceVersion": live.resource_version()});
    let share = json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": metadata, "spec": {"replicas": live["spec"]["replicas"]}});
    cluster.apply(cluster.url(key).await?.by("mooring-handover"), &share).await.map(drop)
}
