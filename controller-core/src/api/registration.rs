//! The cluster as the manager knows it, and the request to become known.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lenient::is_zero;

/// The agent reads nothing of a Cluster.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fleet.cattle.io", version = "v1alpha1", kind = "Cluster", namespaced, status = "ClusterStatus")]
#[kube(doc = "A managed cluster.")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ClusterSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
pub struct ClusterStatus {
    #[serde(skip_serializing_if = "is_zero")]
    pub agent: CheckIn,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckIn {
    #[serde(skip_serializing_if = "is_zero")]
    pub last_seen: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
}

/// Who asks, and the secret from which the name of the answer is derived.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fleet.cattle.io", version = "v1alpha1", kind = "ClusterRegistration", namespaced)]
#[kube(doc = "A cluster's request for a credential.")]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterRegistrationSpec {
    #[serde(rename = "clientID", skip_serializing_if = "is_zero")]
    pub client_id: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub client_random: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub cluster_labels: BTreeMap<String, String>,
}
