//! A bundle as the manager writes it. What becomes of it is read in `observe.rs`.

use std::collections::BTreeMap;
use std::mem;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Site;
use super::manager::FLEET_NAMESPACE;
use super::record::packed;
use crate::cluster::kind::{BUNDLE_DEPLOYMENT, CONTENT};
use crate::objects::{merged, object};

/// The methods that change it only change this value; [`Self::apply`] and [`Self::deploy`] send it.
///
/// If the test fails, it prints its status, its records and the agent's log lines about it.
pub struct Bundle<'a> {
    pub site: &'a Site,
    pub name: String,
    /// Its `defaultNamespace`, and where the rig looks for its objects and records.
    pub namespace: String,
    /// Where the rig looks for its records.
    pub release: String,
    pub files: BTreeMap<String, Vec<u8>>,
    options: Value,
    spec: Value,
    labels: Value,
}

impl<'a> Bundle<'a> {
    pub(super) fn new(site: &'a Site, name: &str, namespace: &str) -> Self {
        Self {
            site,
            name: name.into(),
            namespace: namespace.into(),
            release: name.into(),
            files: BTreeMap::new(),
            options: json!({"defaultNamespace": namespace, "helm": {}}),
            spec: json!({}),
            labels: json!({"fleet.cattle.io/bundle-name": name, "fleet.cattle.io/bundle-namespace": FLEET_NAMESPACE}),
        }
    }

    pub fn file(&mut self, name: &str, content: impl Into<Vec<u8>>) -> &mut Self {
        self.files.insert(name.into(), content.into());
        self
    }

    /// Sets `manifests.yaml`.
    pub fn manifests(&mut self, objects: impl IntoIterator<Item = Value>) -> &mut Self {
        self.file("manifests.yaml", documents(objects))
    }

    /// Sets `Chart.yaml` and `templates/objects.yaml`. Strings in the objects may hold template actions.
    pub fn chart(&mut self, objects: impl IntoIterator<Item = Value>) -> &mut Self {
        self.file("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
        self.file("templates/objects.yaml", documents(objects))
    }

    /// Merges into `spec.options`. A `null` removes a key.
    pub fn options(&mut self, patch: Value) -> &mut Self {
        self.options = merged(mem::take(&mut self.options), patch);
        self
    }

    /// Merges into `spec.options.helm.values`.
    pub fn values(&mut self, values: Value) -> &mut Self {
        self.options(Value::from_iter([("helm", Value::from_iter([("values", values)]))]))
    }

    /// Merges into `spec`, where it wins over what the rig would write.
    pub fn spec(&mut self, patch: Value) -> &mut Self {
        self.spec = merged(mem::take(&mut self.spec), patch);
        self
    }

    pub fn label(&mut self, key: &str, value: &str) -> &mut Self {
        self.labels[key] = value.into();
        self
    }

    pub fn commit(&mut self, commit: &str) -> &mut Self {
        self.label("fleet.cattle.io/commit", commit)
    }

    pub fn release_name(&mut self, name: &str) -> &mut Self {
        self.release = name.into();
        self.options(json!({"helm": {"releaseName": name}}))
    }

    pub fn correct_drift(&mut self) -> &mut Self {
        self.spec(json!({"correctDrift": {"enabled": true}}))
    }

    /// The JSON that a Content or an OCI layer holds.
    pub fn payload(&self) -> Value {
        let resource = |(name, bytes): (&String, &Vec<u8>)| match str::from_utf8(bytes) {
            Ok(text) => json!({"name": name, "content": text}),
            Err(_) => json!({"name": name, "content": BASE64_STANDARD.encode(bytes), "encoding": "base64"}),
        };
        json!({"resources": self.files.iter().map(resource).collect::<Vec<_>>()})
    }

    pub fn content_name(&self) -> String {
        format!("s-{:.61}", sha256(&self.payload()))
    }

    pub fn content(&self) -> Value {
        let payload = self.payload();
        object(CONTENT, &self.content_name(), json!({"content": packed(&payload), "sha256sum": sha256(&payload)}))
    }

    pub fn deployment_id(&self) -> String {
        let hashed = merged(self.options.clone(), json!({"diff": null, "correctDrift": null}));
        let computed = || format!("{}:{}", self.content_name(), sha256(&hashed));
        self.spec["deploymentID"].as_str().map_or_else(computed, str::to_owned)
    }

    /// Writes the Content and the BundleDeployment.
    #[track_caller]
    pub fn apply(&self) -> &Self {
        self.site.upstream().ensure("", &self.content());
        self.apply_without_content()
    }

    #[track_caller]
    pub fn apply_without_content(&self) -> &Self {
        let id = self.deployment_id();
        let options = merged(self.options.clone(), json!({"correctDrift": self.spec["correctDrift"]}));
        let spec = json!({"deploymentID": id, "options": options, "stagedDeploymentID": id, "stagedOptions": options});
        let spec = merged(spec, self.spec.clone());

        let (upstream, namespace) = (self.site.upstream(), &self.site.cluster_namespace);
        let mut whole = object(BUNDLE_DEPLOYMENT, &self.name, json!({"metadata": {"labels": self.labels}}));
        whole["spec"] = spec;
        match upstream.try_create(namespace, &whole) {
            Ok(_) => {}
            Err(error) if error.code() == Some(409) => {
                let patch = json!([
                    {"op": "add", "path": "/spec", "value": whole["spec"]},
                    {"op": "add", "path": "/metadata/labels", "value": self.labels},
                ]);
                upstream.patch(BUNDLE_DEPLOYMENT, namespace, &self.name, &patch);
            }
            Err(error) => panic!("{error}"),
        }
        self
    }

    /// Applies it, waits until it is ready, and gives its status.
    #[track_caller]
    pub fn deploy(&self) -> Value {
        self.apply().wait_ready()
    }

    /// Deletes the BundleDeployment.
    #[track_caller]
    pub fn delete(&self) {
        self.site.upstream().delete(BUNDLE_DEPLOYMENT, &self.site.cluster_namespace, &self.name);
    }
}

fn documents(objects: impl IntoIterator<Item = Value>) -> String {
    // Spread over lines, since Helm would take the `}}` of compact JSON for its own.
    objects.into_iter().map(|object| format!("---\n{object:#}\n")).collect::<Vec<_>>().concat()
}

fn sha256(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}
