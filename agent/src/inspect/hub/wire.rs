//! The few fields that are read of the manager's objects. All others are skipped unparsed, which is what keeps ten
//! thousand objects cheap.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

/// Fleet sends `null` for any zero value.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: BTreeMap<String, String>,
    #[serde(rename = "managedFields")]
    pub writes: Vec<Write>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Write {
    pub manager: String,
    pub time: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: Spec,
    #[serde(deserialize_with = "or_default")]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "deploymentID", deserialize_with = "or_default")]
    pub deployment_id: String,
    #[serde(rename = "stagedDeploymentID", deserialize_with = "or_default")]
    pub staged_deployment_id: String,
    #[serde(deserialize_with = "or_default")]
    pub paused: bool,
    #[serde(deserialize_with = "or_default")]
    pub off_schedule: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    #[serde(rename = "appliedDeploymentID", deserialize_with = "or_default")]
    pub applied_deployment_id: String,
    #[serde(deserialize_with = "or_default")]
    pub ready: bool,
    #[serde(deserialize_with = "or_default")]
    pub non_modified: bool,
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type", deserialize_with = "or_default")]
    pub kind: String,
    #[serde(deserialize_with = "or_default")]
    pub status: String,
    #[serde(deserialize_with = "or_default")]
    pub reason: String,
    #[serde(deserialize_with = "or_default")]
    pub message: String,
    #[serde(deserialize_with = "or_default")]
    pub last_update_time: String,
}

#[derive(Deserialize)]
pub struct Cluster {
    pub metadata: Metadata,
    pub status: Option<ClusterStatus>,
}

#[derive(Default, Deserialize)]
pub struct ClusterStatus {
    /// Where its BundleDeployments are.
    pub namespace: Option<String>,
    pub agent: Option<CheckIn>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckIn {
    pub last_seen: Option<String>,
}

#[derive(Deserialize)]
pub struct Bundle {
    pub metadata: Metadata,
    pub status: Option<BundleStatus>,
}

#[derive(Deserialize)]
pub struct BundleStatus {
    pub summary: Option<Summary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// How many clusters it targets.
    pub desired_ready: Option<usize>,
}
