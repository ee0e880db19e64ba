//! The two inputs of a detector. They are also the files of `mooring snapshot`, so fields may be added but not changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::release_state::{Expectation, Known};
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::keys::ObjectKey;
use crate::api::revision::Revision;
use crate::bundle::redact::Redactor;
use crate::plan::managers::DeployWrites;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Wanted {
    pub bundle: String,
    pub agent_namespace: String,
    #[serde(rename = "wish")]
    pub spec: DriftMonitorSpec,
    /// The hash of the resolved inputs, where it is known.
    pub inputs: Option<String>,
    pub min_kubelet_version: String,
    /// The objects to examine, as they are applied. The agent passes only those that have changed.
    pub objects: Vec<Value>,
    #[serde(skip)]
    pub redactor: Redactor,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Observed {
    /// In seconds since 1970.
    pub now: i64,
    /// Oldest first.
    pub revisions: Vec<Revision>,
    pub known: Option<Known>,
    /// The `valuesFrom` sources of an inherited release have changed since Fleet's agent deployed it.
    pub values_outdated: bool,
    pub kube_version: String,
    /// The version for which the release is known to be rendered right.
    pub rendered_for: String,
    /// How many nodes run each version.
    pub kubelets: BTreeMap<String, u32>,
    /// How far the upgrade of outdated kubelets has got, if the agent has a Plan for that.
    #[serde(skip)]
    pub node_upgrade: Option<String>,
    pub objects: Vec<ObservedObject>,
    /// The agent's Helm may be writing, so `revisions` may be behind the objects.
    #[serde(skip)]
    pub is_helm_at_work: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObservedObject {
    pub key: ObjectKey,
    pub live: Option<Value>,
    /// Why the object could not be read.
    pub error: Option<String>,
    /// It is in the previous revision only.
    pub extra: bool,
    /// It is a Job that was removed after it had finished.
    pub expired: bool,
    /// Its replicas are within the range of an autoscaler that targets it.
    pub autoscaled: bool,
    /// The server's answer to a dry run of the correction.
    pub answer: Option<Value>,
}

impl Wanted {
    /// The writes to the objects that can be taken as wanted.
    pub fn trusted_writes(&self, observed: &Observed) -> Option<DeployWrites> {
        let (revisions, state) =
            (&observed.revisions, self.expectation(observed).release_state(&observed.revisions, observed.now));
        let has_ended =
            !observed.is_helm_at_work && revisions.last().is_some_and(|newest| !newest.phase.is_unfinished());
        let ended = DeployWrites {
            until: revisions.iter().map(|each| each.written_at).max().unwrap_or_default(),
            server_side: revisions
                .iter()
                .filter(|each| Some(each.number) >= state.baseline)
                .all(|each| each.server_side),
        };
        state.state.trusts_helm().then_some(if has_ended { ended } else { DeployWrites::ALL })
    }

    pub fn expectation<'a>(&'a self, observed: &'a Observed) -> Expectation<'a> {
        Expectation {
            bundle: &self.bundle,
            agent_namespace: &self.agent_namespace,
            deployment_id: &self.spec.deployment_id,
            inputs: self.inputs.as_deref(),
            known: observed.known.as_ref(),
        }
    }
}
