//! The versions of the control plane and the kubelets.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::error::ApiError;
use crate::cluster::downstream::Downstream;
use crate::detect::node_upgrade::kubelet;

/// How many nodes run each version.
pub async fn kubelets(cluster: &Downstream) -> Result<BTreeMap<String, u32>, ApiError> {
    Ok(count(&cluster.nodes().await?))
}

pub fn count(nodes: &[Value]) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for node in nodes {
        *counts.entry(kubelet(node).into()).or_default() += 1;
    }
    counts
}
