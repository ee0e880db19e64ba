//! How a bundle is to be deployed: `spec.options` of a BundleDeployment.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lenient::is_zero;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    #[serde(skip_serializing_if = "is_zero")]
    pub allowed_target_namespace_selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "is_zero")]
    pub correct_drift: CorrectDrift,
    #[serde(skip_serializing_if = "is_zero")]
    pub create_namespace: Option<bool>,
    #[serde(skip_serializing_if = "is_zero")]
    pub default_namespace: String,
    #[serde(rename = "deleteCRDResources", skip_serializing_if = "is_zero")]
    pub delete_crd_resources: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub delete_namespace: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub diff: Diff,
    #[serde(skip_serializing_if = "is_zero")]
    pub downstream_resources: Vec<DownstreamResource>,
    #[serde(skip_serializing_if = "is_zero")]
    pub force_sync_generation: i64,
    // Always written: Fleet's agent crashes without it.
    pub helm: HelmOptions,
    #[serde(skip_serializing_if = "is_zero")]
    pub ignore: Ignore,
    #[serde(skip_serializing_if = "is_zero")]
    pub keep_resources: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub kustomize: Kustomize,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace_annotations: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace_labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub overwrites: Vec<Overwrite>,
    #[serde(skip_serializing_if = "is_zero")]
    pub service_account: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub yaml: Yaml,
}

impl Options {
    /// The namespace of the Helm release.
    pub fn target_namespace(&self) -> &str {
        [&self.namespace, &self.default_namespace]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", |name| name)
    }

    /// Whether a deploy depends on more than its deployment ID.
    pub fn has_inputs(&self) -> bool {
        !self.helm.values_from.is_empty() || !self.downstream_resources.is_empty()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HelmOptions {
    #[serde(skip_serializing_if = "is_zero")]
    pub atomic: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub chart: String,
    #[serde(rename = "disableDNS", skip_serializing_if = "is_zero")]
    pub disable_dns: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub force: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub max_history: i64,
    #[serde(skip_serializing_if = "is_zero")]
    pub release_name: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub repo: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub skip_schema_validation: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub take_ownership: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub timeout_seconds: i64,
    #[schemars(schema_with = "any_map")]
    #[serde(skip_serializing_if = "is_zero")]
    pub values: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "is_zero")]
    pub values_from: Vec<ValuesFrom>,
    #[serde(skip_serializing_if = "is_zero")]
    pub version: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub wait_for_jobs: bool,
}

fn any_map(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "nullable": true, "x-kubernetes-preserve-unknown-fields": true})
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ValuesFrom {
    #[serde(skip_serializing_if = "is_zero")]
    pub config_map_key_ref: Option<KeyRef>,
    #[serde(skip_serializing_if = "is_zero")]
    pub secret_key_ref: Option<KeyRef>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct KeyRef {
    #[serde(skip_serializing_if = "is_zero")]
    pub key: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CorrectDrift {
    #[serde(skip_serializing_if = "is_zero")]
    pub enabled: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub force: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub keep_fail_history: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Diff {
    #[serde(skip_serializing_if = "is_zero")]
    pub compare_patches: Vec<ComparePatch>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ComparePatch {
    #[serde(skip_serializing_if = "is_zero")]
    pub api_version: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub json_pointers: Vec<String>,
    #[serde(skip_serializing_if = "is_zero")]
    pub operations: Vec<PatchOperation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct PatchOperation {
    #[serde(skip_serializing_if = "is_zero")]
    pub op: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub path: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub value: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DownstreamResource {
    #[serde(skip_serializing_if = "is_zero")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Ignore {
    #[serde(skip_serializing_if = "is_zero")]
    pub conditions: Vec<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Kustomize {
    #[serde(skip_serializing_if = "is_zero")]
    pub dir: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Overwrite {
    #[serde(skip_serializing_if = "is_zero")]
    pub kind: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub name: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub namespace: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Yaml {
    #[serde(skip_serializing_if = "is_zero")]
    pub overlays: Vec<String>,
}
