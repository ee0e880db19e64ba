//! The local record of one bundle: what the manager last asked for, and the agent's report.

use std::fmt;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::Condition;
use super::keys::{ObjectKey, ReleaseKey};
use super::lenient::is_zero;
use super::options::{ComparePatch, CorrectDrift, Ignore, KeyRef};
use super::order::OrderOutcome;
use super::revision::Revision;
use super::rollout::Rollout;

/// An operator's annotation: correct nothing until this RFC 3339 time.
pub const HOLD_UNTIL: &str = "mooring.dev/hold-until";
/// An operator's annotation: why correction is held.
pub const HOLD_REASON: &str = "mooring.dev/hold-reason";
/// An operator's annotation: `confirm` lets held removals go ahead, `cancel` keeps their releases.
pub const REMOVAL: &str = "mooring.dev/removal";
/// An operator's annotation: a [`SyncRequest`] as JSON. The answer is `status.sync`.
pub const SYNC: &str = "mooring.dev/sync";
/// An operator's annotation: why deploys are deferred.
pub const SUSPEND_REASON: &str = "mooring.dev/suspend-reason";
/// An operator's annotation: they are deferred only until this RFC 3339 time.
pub const SUSPEND_UNTIL: &str = "mooring.dev/suspend-until";
/// An operator's annotation: the one deployment ID that may be deployed under `mooring.dev/approval`.
pub const APPROVED: &str = "mooring.dev/approved";
/// An operator's annotation: a [`RollbackRequest`] as JSON. It holds until it is removed, or the next version comes.
pub const ROLLBACK: &str = "mooring.dev/rollback";
/// An operator's annotation: a [`DeployRequest`] as JSON.
pub const DEPLOY: &str = "mooring.dev/deploy";
/// When `resume` was last run on this cluster, so that an earlier order from the hub yields to it.
pub const RESUMED_AT: &str = "mooring.dev/resumed-at";
/// The Lease in the agent's namespace whose `renewTime` is the last contact with the manager.
pub const CONTACT_LEASE: &str = "mooring-manager-contact";
/// On that Lease: `true` while the manager answers.
pub const CONNECTED: &str = "mooring.dev/connected";

/// What the manager last asked for. It holds no values and no secrets.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "mooring.dev", version = "v1alpha1", kind = "DriftMonitor", namespaced, shortname = "dm")]
#[kube(status = "DriftMonitorStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "What the manager last asked of one bundle, and what the agent found.")]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.state"))]
#[kube(printcolumn(name = "Health", type_ = "string", json_path = ".status.health"))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Synced")].reason"#
))]
#[kube(printcolumn(name = "Release", type_ = "string", json_path = ".status.release"))]
#[kube(printcolumn(name = "Commit", type_ = "string", json_path = ".status.commit", priority = 1))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(default, rename_all = "camelCase")]
pub struct DriftMonitorSpec {
    /// Empty when the bundle was gone before this agent saw it.
    #[serde(rename = "deploymentID", skip_serializing_if = "is_zero")]
    pub deployment_id: String,
    /// The commit that brought this version, if that is known.
    #[serde(skip_serializing_if = "is_zero")]
    pub commit: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub announced: Option<Announcement>,
    pub release: ReleaseKey,
    /// The namespace on the manager that the BundleDeployment came from.
    #[serde(skip_serializing_if = "is_zero")]
    pub cluster_namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub correct_drift: CorrectDrift,
    #[serde(skip_serializing_if = "is_zero")]
    pub compare_patches: Vec<ComparePatch>,
    #[serde(skip_serializing_if = "is_zero")]
    pub ignore: Ignore,
    /// The agent-wide ignore rules.
    #[serde(skip_serializing_if = "is_zero")]
    pub ignore_rules: Vec<IgnoreRule>,
    /// The agent-wide strict mode.
    #[serde(skip_serializing_if = "is_zero")]
    pub strict: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub service_account: String,
    /// The bundle is paused, off its schedule or waiting for values.
    #[serde(skip_serializing_if = "is_zero")]
    pub paused: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub keep_resources: bool,
    /// The release's namespace is to go with it.
    #[serde(skip_serializing_if = "is_zero")]
    pub delete_namespace: bool,
    /// The bundle holds the agent's own manifests.
    #[serde(skip_serializing_if = "is_zero")]
    pub agent_bundle: bool,
    /// The Secrets that `valuesFrom` names, so that their values can be masked in reports.
    #[serde(skip_serializing_if = "is_zero")]
    pub secret_values: Vec<KeyRef>,
    /// The values come from a Secret on the manager.
    #[serde(skip_serializing_if = "is_zero")]
    pub secret_inputs: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub rollout: Rollout,
}

/// A commit that the manager has moved on to, without sending this cluster a version for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Announcement {
    pub commit: String,
    /// It is known to change the bundle. Otherwise only the manager can tell.
    pub has_new_version: bool,
}

/// Fields that are not compared. An empty selector matches all; no `paths` and no `managers` is the whole object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoreRule {
    #[serde(skip_serializing_if = "is_zero")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    /// JSON pointers, in which `*` matches any one step.
    #[serde(skip_serializing_if = "is_zero")]
    pub paths: Vec<String>,
    /// Field managers whose changes are accepted: under `paths`, if there are any.
    #[serde(skip_serializing_if = "is_zero")]
    pub managers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DriftMonitorStatus {
    pub state: SyncState,
    pub health: Health,
    /// The deployment that Helm's storage holds.
    #[serde(rename = "deploymentID", skip_serializing_if = "is_zero")]
    pub deployment_id: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub commit: String,
    /// `<namespace>/<name>:<revision>`
    #[serde(skip_serializing_if = "is_zero")]
    pub release: String,
    /// The Kubernetes version for which the release is known to be rendered right.
    #[serde(skip_serializing_if = "is_zero")]
    pub kube_version: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub conditions: Vec<Condition>,
    /// At most 50, the most urgent first.
    #[serde(skip_serializing_if = "is_zero")]
    pub findings: Vec<FindingReport>,
    /// At most 50 objects that are not Healthy.
    #[serde(skip_serializing_if = "is_zero")]
    pub unhealthy: Vec<UnhealthyObject>,
    /// The last 10, oldest first.
    #[serde(skip_serializing_if = "is_zero")]
    pub operations: Vec<Operation>,
    /// The last 10 failed corrections, with `keepFailHistory`.
    #[serde(skip_serializing_if = "is_zero")]
    pub failed_corrections: Vec<Operation>,
    /// A deploy that is not tried again until its inputs change.
    #[serde(skip_serializing_if = "is_zero")]
    pub rejected: Option<Rejected>,
    /// The revision that was rolled back, once the bundle has moved on. Its version is tried again if it returns.
    #[serde(skip_serializing_if = "is_zero")]
    pub superseded_failure: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub held_removals: Vec<HeldRemoval>,
    #[serde(skip_serializing_if = "is_zero")]
    pub sync: Option<SyncReport>,
    /// The UID of Helm's newest record. Records that were restored from a backup have others.
    #[serde(rename = "recordUID", skip_serializing_if = "is_zero")]
    pub record_uid: String,
    /// Objects that were terminating when the deploy wrote them. They are created once they are gone.
    #[serde(skip_serializing_if = "is_zero")]
    pub pending_objects: Vec<ObjectKey>,
    /// The last command for each control, which is in the journal already.
    #[serde(skip_serializing_if = "is_zero")]
    pub last_orders: Vec<String>,
    /// What has come of the hub's last order with each verb.
    #[serde(skip_serializing_if = "is_zero")]
    pub hub_orders: Vec<OrderOutcome>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SyncState {
    Synced,
    OutOfSync,
    Waiting,
    Failed,
    #[default]
    Unknown,
}

/// Ordered from best to worst, so a bundle's health is the `max` of its objects'.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Healthy,
    Suspended,
    Progressing,
    Missing,
    Degraded,
    #[default]
    Unknown,
}

impl fmt::Display for SyncState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, out)
    }
}

/// One way in which the cluster has left its wanted state. Secret values are masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FindingReport {
    pub id: String,
    pub title: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub details: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub object: Option<ObjectKey>,
    #[serde(skip_serializing_if = "is_zero")]
    pub changed_by: Vec<Author>,
    /// What would put it right. Empty for a finding that only informs.
    #[serde(skip_serializing_if = "is_zero")]
    pub remedy: String,
}

/// A field manager that wrote drifted fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Author {
    pub manager: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub time: String,
    /// JSON pointers.
    #[serde(skip_serializing_if = "is_zero")]
    pub fields: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UnhealthyObject {
    pub object: ObjectKey,
    pub health: Health,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: String,
    /// Whether it is ready all the same, as a suspended CronJob is.
    #[serde(skip_serializing_if = "is_zero")]
    pub ready: Option<bool>,
}

impl UnhealthyObject {
    pub fn is_ready(&self) -> bool {
        // Releases up to 0.1 said it only at the start of the message.
        self.ready.unwrap_or_else(|| !["[progressing", "[error"].iter().any(|start| self.message.starts_with(start)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Operation {
    pub time: String,
    /// `deploy`, `rollback`, `suspend`, `resume`, `approve`, `correct`, `prune`, `recover` or `uninstall`.
    pub action: String,
    pub succeeded: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub revision: u32,
    #[serde(skip_serializing_if = "is_zero")]
    pub commit: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Rejected {
    /// Names the deployment and the versions of its sources.
    pub attempt: String,
    pub message: String,
    /// The chart asks which kinds the cluster serves, so it is tried again when those change.
    #[serde(skip_serializing_if = "is_zero")]
    pub awaits_kinds: bool,
    /// The bundle runs again under its former release name.
    #[serde(skip_serializing_if = "is_zero")]
    pub rolled_back: bool,
}

/// Why a removal waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
pub enum HoldReason {
    Cancelled,
    Inherited,
    Restored,
    UnvouchedHooks,
    Unvouched,
    SuccessorNotDeployed,
    OtherClusterNamespace,
    GracePeriod,
    RateLimit,
    /// A reason that only a later release knows reads as this one, which lifts no brake.
    #[default]
    #[serde(other)]
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HeldRemoval {
    pub release: ReleaseKey,
    /// `Inherited`, `Restored`, `Unvouched`, `UnvouchedHooks`, `OtherClusterNamespace`, `GracePeriod`, `RateLimit`, `SuccessorNotDeployed`, `Cancelled` or `Failed`.
    #[schemars(with = "String")]
    pub reason: HoldReason,
    pub message: String,
    pub since: String,
    /// When it goes ahead by itself. Empty if it waits for an operator or an event.
    #[serde(skip_serializing_if = "is_zero")]
    pub until: String,
    /// An operator has confirmed this very removal.
    #[serde(skip_serializing_if = "is_zero")]
    pub confirmed: bool,
    /// What the manager last asked of this release, if the agent saw that.
    #[serde(skip_serializing_if = "is_zero")]
    pub terms: Option<RemovalTerms>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RemovalTerms {
    pub cluster_namespace: String,
    pub service_account: String,
    pub keep_resources: bool,
    pub delete_namespace: bool,
    /// Of a record that the release had then.
    #[serde(rename = "recordUID")]
    pub record_uid: String,
}

/// A request to go back to an earlier revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackRequest {
    /// The newest revision, so that the request is carried out once. Zero undoes nothing, and keeps the version out.
    pub from: u32,
    /// By default, the last one before it that ran.
    #[serde(skip_serializing_if = "is_zero")]
    pub to: Option<u32>,
    /// The version that is held off. By default, that of `from`.
    #[serde(rename = "deploymentID", skip_serializing_if = "is_zero")]
    pub deployment_id: String,
    pub reason: String,
}

impl RollbackRequest {
    pub fn is_for(&self, deployment_id: &str, from: &Revision) -> bool {
        let own = from.stamp().map(|stamp| stamp.deployment_id.as_str()).filter(|_| self.deployment_id.is_empty());
        own.unwrap_or(&self.deployment_id) == deployment_id
    }
}

/// A request to deploy one version outside its window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeployRequest {
    #[serde(rename = "deploymentID")]
    pub deployment_id: String,
    /// The newest revision, so that the request is carried out once.
    pub from: u32,
    /// The UID of its record, since numbers begin anew when a release is installed again.
    #[serde(default, rename = "recordUID", skip_serializing_if = "is_zero")]
    pub record_uid: String,
    #[serde(default)]
    pub reason: String,
}

impl DeployRequest {
    pub fn new(deployment_id: &str, newest: Option<&Revision>, reason: &str) -> Self {
        let (from, record_uid) = newest.map(|newest| (newest.number, newest.uid.clone())).unwrap_or_default();
        Self { deployment_id: deployment_id.into(), from, record_uid, reason: reason.into() }
    }

    /// The first revision that Helm writes spends it.
    pub fn is_open(&self, newest: Option<&Revision>) -> bool {
        let (number, uid) = newest.map_or((0, ""), |newest| (newest.number, &newest.uid));
        self.from == number && (self.record_uid.is_empty() || self.record_uid == uid)
    }
}

/// A request to correct a bundle now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncRequest {
    /// Any text that differs from the last request's.
    pub id: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub dry_run: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub prune: bool,
    /// Deploy, also if the release is as it should be.
    #[serde(skip_serializing_if = "is_zero")]
    pub redeploy: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncReport {
    pub id: String,
    pub succeeded: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub results: Vec<SyncResult>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SyncResult {
    /// Absent for the release as a whole.
    #[serde(skip_serializing_if = "is_zero")]
    pub object: Option<ObjectKey>,
    /// `patch`, `create`, `prune`, `deploy` or `recover`.
    pub action: String,
    /// `done`, `would do`, `skipped` or `failed`.
    pub result: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub message: String,
}
