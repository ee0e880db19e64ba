//! What belongs to a bundle besides its release: copies of `downstreamResources`, and the namespace.

use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::api::marks;
use crate::cluster::downstream::Downstream;
use crate::cluster::error::ApiError;
use crate::cluster::resource::Kind;
use crate::deployer::copies;
use crate::helm::record;

/// The metadata of the copies in `namespace`, or everywhere if that is empty.
pub async fn copies(cluster: &Downstream, namespace: &str) -> Result<Vec<Value>, ApiError> {
    let mut found = Vec::new();
    for kind in copies::kinds() {
        let url = kind.all(namespace).query("labelSelector", marks::COPIED_FOR);
        found.extend(cluster.as_account(None).list_metadata(&kind, url).try_collect::<Vec<_>>().await?);
    }
    Ok(found)
}

pub fn is_protected_namespace(name: &str) -> bool {
    name == "default" || ["kube-", "fleet-", "cattle-"].iter().any(|prefix| name.starts_with(prefix))
}

/// Returns whether it was deleted: not if it is protected, or another release lives there.
pub async fn delete_namespace(cluster: &Downstream, name: &str) -> Result<bool, ApiError> {
    if is_protected_namespace(name) || name == cluster.agent_namespace() {
        return Ok(false);
    }
    let (agent, secrets, url) = (cluster.as_account(None), Kind::secrets(), Kind::namespaces().one("", name));
    let records = secrets.all(name).query("labelSelector", record::SELECTOR);
    if std::pin::pin!(agent.list_metadata(&secrets, records)).next().await.transpose()?.is_some() {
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
