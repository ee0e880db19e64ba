//! What the agent reports to the manager: the status of a BundleDeployment.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::keys::ObjectKey;
use super::lenient::is_zero;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleStatus {
    #[serde(rename = "appliedDeploymentID", skip_serializing_if = "is_zero")]
    pub applied_deployment_id: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "is_zero")]
    pub downstream_resources_generation: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub incomplete_state: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub modified_status: Vec<Modified>,
    #[serde(skip_serializing_if = "is_zero")]
    pub non_modified: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub non_ready_status: Vec<NonReady>,
    #[serde(skip_serializing_if = "is_zero")]
    pub ready: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub release: String,
    pub resource_counts: ResourceCounts,
    #[serde(skip_serializing_if = "is_zero")]
    pub resources: Vec<Resource>,
    #[serde(skip_serializing_if = "is_zero")]
    pub sync_generation: Option<i64>,
}

impl BundleStatus {
    /// The message of the condition, if it is False.
    pub fn failure(&self, kind: &str) -> Option<&str> {
        self.conditions
            .iter()
            .find(|each| each.kind == kind && each.status == "False")
            .map(|each| each.message.as_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Modified {
    #[serde(skip_serializing_if = "is_zero")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub delete: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub exist: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub missing: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub patch: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NonReady {
    #[serde(skip_serializing_if = "is_zero")]
    pub uid: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    pub summary: Summary,
}

/// Fleet's verdict on one object. It is ready when neither `error` nor `transitioning` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    #[serde(skip_serializing_if = "is_zero")]
    pub state: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub error: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub transitioning: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: Vec<String>,
}

/// An object of the release that exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    #[serde(flatten)]
    pub key: Arc<ObjectKey>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub created_at: Arc<str>,
}

/// Zeros are serialised too, so that a count that falls to zero is patched to zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceCounts {
    pub desired_ready: i64,
    pub missing: i64,
    pub modified: i64,
    pub not_ready: i64,
    pub orphaned: i64,
    pub ready: i64,
    pub unknown: i64,
}
