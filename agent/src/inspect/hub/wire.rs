//! The few fields that are read of the manager's objects. All others are skipped unparsed, which is what keeps ten
//! thousand objects cheap.

use std::collections::BTreeMap;

use controller_core::api::marks;
use controller_core::api::order::HubOrder;
use controller_core::api::report::{AgentReport, REPORT};
use controller_core::api::status::Modified;
use controller_core::cluster::resource::Kind;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

/// One of Fleet's kinds.
pub trait FleetObject: DeserializeOwned + Send + 'static {
    const KIND: &'static str;

    fn metadata(&self) -> &Metadata;

    fn kind() -> Kind {
        Kind::namespaced("fleet.cattle.io/v1alpha1", Self::KIND, &format!("{}s", Self::KIND.to_lowercase()))
    }
}

macro_rules! fleet_objects {
    ($($type:ident is $kind:literal),+) => {$(
        impl FleetObject for $type {
            const KIND: &'static str = $kind;

            fn metadata(&self) -> &Metadata {
                &self.metadata
            }
        }
    )+};
}

fleet_objects!(Deployment is "BundleDeployment", Cluster is "Cluster", ClusterGroup is "ClusterGroup", Bundle is "Bundle");

/// Fleet sends `null` for any zero value.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub generation: i64,
    pub labels: BTreeMap<String, String>,
    #[serde(rename = "annotations", deserialize_with = "orders")]
    pub orders: Vec<HubOrder>,
    #[serde(rename = "managedFields")]
    pub writes: Vec<Write>,
}

impl Metadata {
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    /// The one that the manager is rolling out.
    pub fn commit(&self) -> &str {
        self.label(marks::COMMIT)
    }
}

fn orders<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<HubOrder>, D::Error> {
    let annotations: BTreeMap<String, String> = or_default(input)?;
    Ok(annotations.iter().filter_map(|(key, text)| HubOrder::parse(key, text)?.ok()).collect())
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
    #[serde(deserialize_with = "with_report")]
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
    #[serde(rename = "modifiedStatus", deserialize_with = "modified")]
    pub modified: Vec<Modified>,
    #[serde(skip)]
    pub report: Option<Box<AgentReport>>,
}

impl Status {
    pub fn is_empty(&self) -> bool {
        self.conditions.is_empty() && self.applied_deployment_id.is_empty()
    }
}

fn modified<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Modified>, D::Error> {
    Ok(controller_core::api::lenient::decode(Deserialize::deserialize(input)?).unwrap_or_default())
}

fn with_report<'de, D: Deserializer<'de>>(input: D) -> Result<Status, D::Error> {
    let mut status: Status = or_default(input)?;
    for condition in status.conditions.iter_mut().filter(|each| each.kind == REPORT) {
        let message = std::mem::take(&mut condition.message);
        status.report = AgentReport::from_condition(REPORT, &condition.reason, &message).map(Box::new);
    }
    // A cluster writes these, and they end up in commands that people copy.
    for commit in status.report.iter_mut().flat_map(|report| [&mut report.commit, &mut report.running_commit]) {
        if !is_label_value(commit) {
            commit.clear();
        }
    }
    Ok(status)
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|each| each.is_ascii_alphanumeric() || b"-_.".contains(&each))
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub status: ClusterStatus,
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterGroup {
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: GroupSpec,
}

#[derive(Default, Deserialize)]
pub struct GroupSpec {
    pub selector: Option<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Bundle {
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: BundleSpec,
    #[serde(deserialize_with = "or_default")]
    pub status: BundleStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BundleSpec {
    pub rollout_strategy: Option<RolloutStrategy>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RolloutStrategy {
    #[serde(deserialize_with = "or_default")]
    pub partitions: Vec<Partition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "they are Fleet's")]
pub struct Partition {
    #[serde(deserialize_with = "or_default")]
    pub cluster_name: String,
    #[serde(deserialize_with = "or_default")]
    pub cluster_group: String,
    pub cluster_selector: Option<LabelSelector>,
    pub cluster_group_selector: Option<LabelSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BundleStatus {
    #[serde(deserialize_with = "or_default")]
    pub observed_generation: i64,
    #[serde(deserialize_with = "or_default")]
    pub summary: Summary,
    #[serde(deserialize_with = "or_default")]
    pub max_unavailable_partitions: usize,
    #[serde(deserialize_with = "or_default")]
    pub unavailable_partitions: usize,
    #[serde(deserialize_with = "or_default")]
    pub partitions: Vec<PartitionStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartitionStatus {
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub count: usize,
    #[serde(deserialize_with = "or_default")]
    pub max_unavailable: usize,
    #[serde(deserialize_with = "or_default")]
    pub summary: Summary,
}

/// The manager's count of clusters, each held against the version that it should have.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    /// How many clusters it targets.
    #[serde(deserialize_with = "or_default")]
    pub desired_ready: usize,
    #[serde(deserialize_with = "or_default")]
    pub ready: usize,
    #[serde(deserialize_with = "or_default")]
    pub modified: usize,
    #[serde(deserialize_with = "or_default")]
    pub pending: usize,
    #[serde(deserialize_with = "or_default")]
    pub wait_applied: usize,
    #[serde(deserialize_with = "or_default")]
    pub err_applied: usize,
    #[serde(deserialize_with = "or_default")]
    pub out_of_sync: usize,
    /// At most ten.
    #[serde(deserialize_with = "or_default")]
    pub non_ready_resources: Vec<NonReadyCluster>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NonReadyCluster {
    /// `namespace/name`
    #[serde(deserialize_with = "or_default")]
    pub name: String,
    #[serde(deserialize_with = "or_default")]
    pub bundle_state: String,
}
