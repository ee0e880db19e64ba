//! What the manager asks of one cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition;
use super::keys::ReleaseKey;
use super::lenient::is_zero;
use super::options::{CorrectDrift, Options};
use super::order::HubOrder;
use super::status::BundleStatus;
use super::{marks, names};

/// A bundle as it is to be deployed on one cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "fleet.cattle.io", version = "v1alpha1", kind = "BundleDeployment", namespaced)]
#[kube(
    status = "BundleStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "A bundle as it is to be deployed on one cluster."
)]
#[kube(printcolumn(name = "Ready", type_ = "boolean", json_path = ".status.ready"))]
#[kube(printcolumn(name = "Release", type_ = "string", json_path = ".status.release"))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].message"#
))]
#[serde(default, rename_all = "camelCase")]
pub struct BundleDeploymentSpec {
    #[serde(skip_serializing_if = "is_zero")]
    pub correct_drift: CorrectDrift,
    #[serde(skip_serializing_if = "is_zero")]
    pub depends_on: Vec<Dependency>,
    #[serde(rename = "deploymentID", skip_serializing_if = "is_zero")]
    pub deployment_id: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub downstream_resources_generation: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub helm_chart_options: Option<HelmChartOptions>,
    #[serde(skip_serializing_if = "is_zero")]
    pub oci_contents: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub off_schedule: bool,
    pub options: Options,
    #[serde(skip_serializing_if = "is_zero")]
    pub paused: bool,
    #[serde(rename = "stagedDeploymentID", skip_serializing_if = "is_zero")]
    pub staged_deployment_id: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub staged_options: Option<Box<Options>>,
    #[serde(skip_serializing_if = "is_zero")]
    pub values_hash: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub waiting_for_values: bool,
}

/// The name of the Content, which is the deployment ID up to its colon.
pub fn content_of(deployment_id: &str) -> &str {
    deployment_id.split(':').next().unwrap_or_default()
}

impl BundleDeploymentSpec {
    pub fn content_name(&self) -> &str {
        content_of(&self.deployment_id)
    }

    /// Whether the manager has only staged the bundle so far. Its options then mean nothing.
    pub fn is_only_staged(&self) -> bool {
        self.deployment_id.is_empty()
    }

    /// Whether the manager has announced another version than the one that it wants now.
    pub fn has_staged_version(&self) -> bool {
        !self.staged_deployment_id.is_empty() && self.staged_deployment_id != self.deployment_id
    }

    /// Whether the two differ at most in what is staged, which must not disturb a deploy.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        let unstaged = |spec: &Self| Self { staged_deployment_id: String::new(), staged_options: None, ..spec.clone() };
        self == other || unstaged(self) == unstaged(other)
    }

    /// Whether Helm is to replace objects, rather than patch them.
    pub fn is_forced(&self) -> bool {
        self.options.helm.force || self.correct_drift.force || self.options.correct_drift.force
    }

    /// Whether the agent downloads the files itself, rather than reads them from the manager.
    pub fn is_downloaded(&self) -> bool {
        self.oci_contents || self.helm_chart_options.is_some()
    }

    /// Whether the manager forbids both deploying and correcting for now.
    pub fn is_halted(&self) -> bool {
        self.paused || self.off_schedule || self.waiting_for_values || self.is_only_staged()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    #[serde(skip_serializing_if = "is_zero")]
    pub accepted_states: Vec<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmChartOptions {
    /// PEM, in base64.
    #[serde(rename = "helmOpCABundle", skip_serializing_if = "is_zero")]
    pub ca_bundle: String,
    // The aliases are the names of Fleet 0.12.
    #[serde(
        rename = "helmOpInsecureSkipTLSVerify",
        alias = "helmAppInsecureSkipTLSVerify",
        skip_serializing_if = "is_zero"
    )]
    pub insecure_skip_tls_verify: bool,
    #[serde(rename = "helmOpSecretName", alias = "helmAppSecretName", skip_serializing_if = "is_zero")]
    pub secret_name: String,
}

impl BundleDeployment {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> &str {
        self.metadata.labels.as_ref().and_then(|labels| labels.get(key)).map_or("", String::as_str)
    }

    pub fn commit(&self) -> &str {
        self.label(marks::COMMIT)
    }

    pub fn has_manager(&self) -> bool {
        marks::is_of_manager(|key| self.label(key))
    }

    /// Whether it shows that the manager has a newer version than the one that this cluster was sent.
    pub fn awaits_its_turn(&self) -> bool {
        self.spec.has_staged_version() || !["", self.spec.content_name()].contains(&self.label(marks::CONTENT_NAME))
    }

    /// The earliest first.
    pub fn orders(&self) -> Vec<HubOrder> {
        let mut orders: Vec<HubOrder> = self.parsed_orders().filter_map(Result::ok).collect();
        orders.sort_by_key(|order| order.time);
        orders
    }

    pub fn order_problems(&self) -> impl Iterator<Item = String> {
        self.parsed_orders().filter_map(Result::err)
    }

    fn parsed_orders(&self) -> impl Iterator<Item = Result<HubOrder, String>> {
        self.metadata.annotations.iter().flatten().filter_map(|(key, text)| HubOrder::parse(key, text))
    }

    pub fn release(&self) -> ReleaseKey {
        let options = &self.spec.options;
        ReleaseKey::new(options.target_namespace(), &names::release_name(self.name(), &options.helm.release_name))
    }

    /// As it will be when the staged version's turn comes.
    pub fn staged(&self) -> Self {
        let mut staged = self.clone();
        staged.spec.deployment_id.clone_from(&self.spec.staged_deployment_id);
        staged.spec.options = staged.spec.staged_options.take().map_or(staged.spec.options, |options| *options);
        staged
    }

    /// Only what the manager has asked for, without the status and what changes with it.
    pub fn without_state(&self) -> Self {
        let mut bare = Self { metadata: self.metadata.clone(), spec: self.spec.clone(), status: None };
        bare.metadata.resource_version = None;
        bare
    }

    pub fn check_names(&self) -> Result<(), String> {
        let release = self.release();
        if !names::is_dns_label(&release.namespace) {
            return Err(format!("{:?} is not a valid name for a namespace", release.namespace));
        }
        if !names::is_release_name(&release.name) {
            return Err(format!("{:?} is not a valid name for a release", release.name));
        }
        Ok(())
    }

    /// The state that `dependsOn[].acceptedStates` names.
    pub fn state(&self) -> &'static str {
        self.state_with(self.status.as_ref().unwrap_or(&BundleStatus::default()))
    }

    /// The same, if it had this status.
    pub fn state_with(&self, status: &BundleStatus) -> &'static str {
        if status.applied_deployment_id != self.spec.deployment_id {
            if status.failure(condition::DEPLOYED).is_some() { "ErrApplied" } else { "WaitApplied" }
        } else if !status.ready {
            "NotReady"
        } else if self.spec.deployment_id != self.spec.staged_deployment_id {
            "OutOfSync"
        } else if !status.non_modified {
            "Modified"
        } else {
            "Ready"
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::lenient;

    #[test]
    fn the_key_names_of_fleet_0_12_are_read() {
        let sent = json!({"helmAppSecretName": "login", "helmAppInsecureSkipTLSVerify": true});
        let options: HelmChartOptions = lenient::decode(sent).unwrap();
        assert_eq!((options.secret_name.as_str(), options.insecure_skip_tls_verify), ("login", true));
    }

    #[test]
    fn the_state_is_the_first_that_matches() {
        let failed = json!([{"type": "Deployed", "status": "False"}]);
        for (staged, status, state) in [
            ("a", json!(null), "WaitApplied"),
            ("a", json!({"appliedDeploymentID": "old", "ready": true, "conditions": failed}), "ErrApplied"),
            ("b", json!({"appliedDeploymentID": "a"}), "NotReady"),
            ("b", json!({"appliedDeploymentID": "a", "ready": true}), "OutOfSync"),
            ("a", json!({"appliedDeploymentID": "a", "ready": true}), "Modified"),
            ("a", json!({"appliedDeploymentID": "a", "ready": true, "nonModified": true}), "Ready"),
        ] {
            let sent =
                json!({"metadata": {}, "spec": {"deploymentID": "a", "stagedDeploymentID": staged}, "status": status});
            assert_eq!(lenient::decode::<BundleDeployment>(sent).unwrap().state(), state);
        }
    }
}
