//! What belongs to a bundle besides its release: copies of `downstreamResources`, and the namespace.

use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::keys::ReleaseKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::History;
use crate::deployer::error::DeployError;
use crate::deployer::session::Session;
use crate::deployer::{candidates, copies};
use crate::lifecycle::gate::{self, Candidate, Role, Warrant};

/// The metadata of the copies in `namespace`, or everywhere if that is empty.
pub async fn copies(cluster: &Downstream, namespace: &str) -> Result<Vec<Value>, ApiError> {
    let mut found = Vec::new();
    for kind in copies::kinds() {
        let url = kind.all(namespace).query("labelSelector", marks::COPIED_FOR);
        found.extend(cluster.as_account(None).list_metadata(&kind, url).try_collect::<Vec<_>>().await?);
    }
    Ok(found)
}

/// Takes off the mark that the sweeps go by, from objects that were deployed before `keepResources` was set.
pub async fn disown(
    cluster: &Downstream,
    bundle: &str,
    release: &ReleaseKey,
    history: &History,
) -> Result<(), DeployError> {
    let failed = || DeployError::during("mark the release's objects as kept");
    let mut objects = copies(cluster, &release.namespace).await.map_err(failed())?;
    objects.retain(|copy| copy.label(marks::COPIED_FOR) == bundle);
    for record in &history.0 {
        objects.extend(record.objects().await?);
    }
    let patch = json!({"metadata": {"annotations": {marks::AGENT: null}}});
    for found in candidates::look_up(cluster, release, Role::Leaving, objects).await.map_err(failed())? {
        if found.live.is_some_and(|live| live.annotation(marks::AGENT) == cluster.agent_namespace()) {
            let url = cluster.url(&found.key).await.map_err(failed())?;
            cluster.merge(&url.by(marks::HELM_MANAGER), &patch).await.map_err(failed())?;
        }
    }
    Ok(())
}

/// Deletes the bundle's copies, and then the namespace if the warrant covers it. Returns whether that was deleted.
pub async fn delete(cluster: &Downstream, warrant: &Warrant, session: &Session) -> Result<bool, ApiError> {
    let name = &warrant.release().namespace;
    let found = copies(cluster, name).await?.into_iter().map(|copy| Candidate::new(Role::Copy, copy));
    cluster.delete_all(&gate::clear(warrant, found.collect()), false).await?;
    if !warrant.covers_namespace() {
        return Ok(false);
    }
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let found = candidates::look_up(cluster, warrant.release(), Role::Namespace, vec![namespace]).await?;
    let clearance = candidates::clear(cluster, warrant, found, session).await?;
    cluster.delete_all(&clearance, false).await?;
    Ok(!clearance.deletions().is_empty())
}
