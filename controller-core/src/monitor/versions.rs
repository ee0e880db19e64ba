//! The versions of the control plane and the kubelets.

use std::collections::BTreeMap;

use futures::TryStreamExt;

use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::Kind;

/// How many nodes run each version.
pub async fn kubelets(cluster: &Downstream) -> Result<BTreeMap<String, u32>, ApiError> {
    let kind = Kind::cluster_scoped("v1", "Node", "nodes");
    let count = |mut counts: BTreeMap<String, u32>, node: serde_json::Value| {
        *counts.entry(node.text("/status/nodeInfo/kubeletVersion").into()).or_default() += 1;
        std::future::ready(Ok(counts))
    };
    cluster.list(&kind, kind.all("")).try_fold(BTreeMap::new(), count).await
}
