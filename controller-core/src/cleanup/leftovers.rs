//! What belongs to a bundle besides its release: copies of `downstreamResources`, and the namespace.

use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::api::keys::ReleaseKey;
use crate::api::marks;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::cluster::error::ApiError;
use crate::cluster::releases::History;
use crate::cluster::resource::Kind;
use crate::deployer::error::DeployError;
use crate::deployer::{copies, handover, shelter};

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
    for found in handover::look_up(cluster, release, objects).await.map_err(failed())? {
        if found.live.is_some_and(|live| live.annotation(marks::AGENT) == cluster.agent_namespace()) {
            let url = cluster.url(&found.key).await.map_err(failed())?;
            cluster.merge(&url.by(marks::HELM_MANAGER), &patch).await.map_err(failed())?;
        }
    }
    Ok(())
}

pub fn is_protected_namespace(name: &str) -> bool {
    name == "default" || ["kube-", "fleet-", "cattle-"].iter().any(|prefix| name.starts_with(prefix))
}

/// Returns whether the release's namespace was deleted: not if it is protected, or another release uses it.
pub async fn delete_namespace(cluster: &Downstream, release: &ReleaseKey) -> Result<bool, ApiError> {
    let name = &release.namespace;
    if is_protected_namespace(name) || name == cluster.agent_namespace() {
        return Ok(false);
    }
    let (agent, url) = (cluster.as_account(None), Kind::namespaces().one("", name));
    if agent.has_release_in(name, None).await? || shelter::has_tenants(cluster, name, release).await? {
        return Ok(false);
    }
    let Some(live) = agent.find_metadata(&url).await? else { return Ok(false) };
    cluster.delete(&url, &live, "Background", false).await.map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn system_namespaces_are_protected() {
        assert!(["default", "kube-system", "fleet-local", "cattle-system"].into_iter().all(is_protected_namespace));
        assert!(!["defaults", "kubeflow", "shop"].into_iter().any(is_protected_namespace));
    }
}
