//! What is known about one revision in Helm's storage, without its manifest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::keys::{ObjectKey, ReleaseKey};
use super::lenient::is_zero;
use super::marks;
use super::rollout::Rollout;

/// How the cause begins of a revision that an operator has turned down.
pub const TURNED_DOWN: &str = "an operator asked for it";

/// Mooring's mark on a revision, stored as JSON in a chart annotation.
///
/// A manual upgrade brings its own chart and so loses it. A rollback copies it, and is told apart by `revision`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stamp {
    /// The revision that this stamp was made for.
    pub revision: u32,
    #[serde(rename = "deploymentID")]
    pub deployment_id: String,
    /// A hash of what the deployment ID does not cover: `valuesFrom` and `downstreamResources`.
    pub inputs: String,
    pub cluster_namespace: String,
    pub kube_version: String,
    pub agent_bundle: bool,
    /// Some of its values or files were secret, so any text in it may be made from a secret.
    #[serde(skip_serializing_if = "is_zero")]
    pub secret_inputs: bool,
    /// Its templates may have read the cluster's Secrets. Helm's record lacks those of subcharts.
    #[serde(skip_serializing_if = "is_zero")]
    pub looks_up_secrets: bool,
    /// Present if the revision must prove healthy before it counts as good.
    #[serde(skip_serializing_if = "is_zero")]
    pub verify: Option<Verify>,
    /// Where the bundle ran before it changed its release's name, and goes back to if this revision fails.
    #[serde(skip_serializing_if = "is_zero")]
    pub predecessor: Option<Predecessor>,
}

impl Stamp {
    /// Makes a former release the way back, if the revision needs one and has no other. `good` is its last good one.
    pub fn note_predecessor(&mut self, former: &ReleaseKey, good: Option<&Revision>, rollout: &Rollout) {
        let needs_one = rollout.rolls_back() && self.verify.is_some_and(|verify| verify.fallback.is_none());
        if let Some(good) = good.filter(|_| needs_one) {
            self.predecessor.get_or_insert(Predecessor { release: former.clone(), revision: good.number });
        }
    }

    /// For an install that adopts objects, which must outlive its failure. Returns whether that changes the stamp.
    pub fn forgo_uninstall(&mut self) -> bool {
        self.verify.as_mut().is_some_and(|verify| std::mem::take(&mut verify.uninstall))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Predecessor {
    pub release: ReleaseKey,
    pub revision: u32,
}

/// What the ledger says of one of Helm's records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trust {
    /// It holds what the agent wrote.
    #[default]
    Vouched,
    /// It holds that and more, and the rest is ignored.
    Padded,
    /// Some of what the agent wrote is missing or changed.
    Damaged,
    /// The agent did not make this revision.
    Unknown,
}

/// How a revision is undone if it fails. With neither `fallback`, `uninstall` nor a predecessor, it cannot be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verify {
    /// The last revision that was good.
    #[serde(skip_serializing_if = "is_zero")]
    pub fallback: Option<u32>,
    /// It is a first install that adopted nothing.
    #[serde(skip_serializing_if = "is_zero")]
    pub uninstall: bool,
    /// Its labels asked for the chart's tests.
    #[serde(skip_serializing_if = "is_zero")]
    pub test: bool,
}

/// How a revision's verification has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Passed,
    /// With the cause, which is masked. The revision is to be undone, and not to be deployed again.
    Failed(String),
}

/// The chart annotations by which Fleet recognises a release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub bundle: String,
    pub agent_namespace: String,
    pub service_account: String,
    pub keep_resources: bool,
    pub commit: String,
    /// Absent on what Fleet's agent deployed.
    pub stamp: Option<Stamp>,
}

impl Origin {
    pub fn from_annotations(annotations: &BTreeMap<String, String>) -> Option<Self> {
        let text = |key: &str| annotations.get(key).cloned().unwrap_or_default();
        Some(Self {
            bundle: annotations.get(marks::BUNDLE_ID).filter(|name| !name.is_empty())?.clone(),
            agent_namespace: text(marks::AGENT_NAMESPACE),
            service_account: text(marks::SERVICE_ACCOUNT),
            keep_resources: text(marks::KEEP_RESOURCES) == "true",
            commit: text(marks::COMMIT),
            stamp: serde_json::from_str(&text(marks::STAMP)).ok(),
        })
    }

    pub fn annotations(&self) -> BTreeMap<String, String> {
        let stamp = self.stamp.as_ref().and_then(|stamp| serde_json::to_string(stamp).ok());
        [
            (marks::BUNDLE_ID, self.bundle.clone()),
            (marks::AGENT_NAMESPACE, self.agent_namespace.clone()),
            (marks::SERVICE_ACCOUNT, self.service_account.clone()),
            (marks::KEEP_RESOURCES, self.keep_resources.to_string()),
            (marks::COMMIT, self.commit.clone()),
        ]
        .into_iter()
        .chain(stamp.map(|stamp| (marks::STAMP, stamp)))
        .map(|(key, value)| (key.to_owned(), value))
        .collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Deployed,
    Superseded,
    Failed,
    Uninstalled,
    Uninstalling,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Phase {
    /// Whether a Helm process is at work on the revision, or died at it.
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback | Self::Uninstalling)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Revision {
    pub number: u32,
    pub phase: Phase,
    /// Absent on what a person deployed, and wherever the ledger does not confirm it.
    pub origin: Option<Origin>,
    /// The origin that the record states and the ledger does not confirm.
    #[serde(skip_serializing_if = "is_zero")]
    pub claimed_origin: Option<Box<Origin>>,
    #[serde(skip_serializing_if = "is_zero")]
    pub trust: Trust,
    /// For a rollback: the objects that could not go back.
    #[serde(skip_serializing_if = "is_zero")]
    pub stayed: Vec<ObjectKey>,
    /// Helm would find in the record exactly the objects and hooks that the agent takes from it.
    #[serde(skip)]
    pub is_plain: bool,
    /// Helm cannot decode the record.
    #[serde(skip)]
    pub is_unreadable: bool,
    /// The record's `creationTimestamp`.
    #[serde(skip)]
    pub created_at: String,
    /// Made by a rollback, from an older revision's chart and manifest.
    pub rollback: bool,
    /// This agent began to uninstall it.
    pub removing: bool,
    pub server_side: bool,
    pub manifest_hash: String,
    /// When Helm last wrote the record, in seconds since 1970.
    pub written_at: i64,
    /// Helm got past the hooks that run first, so the objects may be this revision's although it failed.
    #[serde(skip_serializing_if = "is_zero")]
    pub reached_objects: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub verdict: Option<Verdict>,
    /// When it passed, unless that was before 0.2.0.
    #[serde(skip)]
    pub passed_at: Option<k8s_openapi::jiff::Timestamp>,
    /// It has failed because an operator asked for a rollback.
    #[serde(skip)]
    pub is_turned_down: bool,
    /// The record's UID. It gets a new one when it is restored from a backup.
    #[serde(skip)]
    pub uid: String,
    /// The record is younger than Helm's last write to it.
    #[serde(skip)]
    pub looks_restored: bool,
}

impl Revision {
    /// Whether `verdict` has yet to be stored. A pass can still turn into a failure, and never the other way round.
    pub fn lacks(&self, verdict: &Verdict) -> bool {
        self.verdict.is_none() || (self.verdict == Some(Verdict::Passed) && *verdict != Verdict::Passed)
    }

    pub fn stamp(&self) -> Option<&Stamp> {
        self.origin.as_ref()?.stamp.as_ref()
    }

    pub fn verify(&self) -> Option<Verify> {
        self.stamp()?.verify
    }

    /// Whose the record says that it is, whether or not the ledger agrees.
    pub fn stated_origin(&self) -> Option<&Origin> {
        self.origin.as_ref().or(self.claimed_origin.as_deref())
    }

    /// Why the revision is to be undone, if it is.
    pub fn failure(&self) -> Option<&str> {
        if let Some(Verdict::Failed(cause)) = &self.verdict { Some(cause) } else { None }
    }

    /// The origin, if the agent in `agent_namespace` or Fleet's agent before it made this revision or its source.
    pub fn origin_in(&self, agent_namespace: &str) -> Option<&Origin> {
        self.origin.as_ref().filter(|origin| origin.agent_namespace == agent_namespace)
    }

    /// Whether an agent deployed this very revision, rather than one that it was copied from.
    pub fn is_original(&self) -> bool {
        self.origin.is_some() && self.stamp().map_or(!self.rollback, |stamp| stamp.revision == self.number)
    }

    pub fn is_made_by(&self, (agent_namespace, bundle): (&str, &str)) -> bool {
        self.origin_in(agent_namespace).is_some_and(|origin| origin.bundle == bundle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_stamp_format_opens() {
        let stamp = r#"{"revision":3,"deploymentID":"s-1:2","inputs":"ab","clusterNamespace":"c","kubeVersion":"v1.34.3","agentBundle":false}"#;
        let annotations = [(marks::BUNDLE_ID, "shop"), (marks::KEEP_RESOURCES, "true"), (marks::STAMP, stamp)];
        let origin =
            Origin::from_annotations(&annotations.map(|(key, value)| (key.into(), value.into())).into()).unwrap();
        assert!(origin.keep_resources);
        assert_eq!(origin.annotations()[marks::STAMP], stamp);
    }

    #[test]
    fn a_chart_without_a_bundle_id_has_no_origin() {
        assert_eq!(Origin::from_annotations(&[(marks::AGENT_NAMESPACE.into(), "ns".into())].into()), None);
    }
}
