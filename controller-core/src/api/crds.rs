//! The CRDs, generated from the wire types.

use kube::CustomResourceExt;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::bundle_deployment::BundleDeployment;
use super::content::Content;
use super::drift_monitor::DriftMonitor;
use super::registration::{Cluster, ClusterRegistration};

/// Every definition: Fleet's four for the manager's cluster, then the DriftMonitor for the managed one.
pub fn all() -> Vec<Value> {
    let fleet = [json!(BundleDeployment::crd()), json!(Cluster::crd()), json!(ClusterRegistration::crd()), content()];
    fleet.into_iter().map(without_defaults).chain([drift_monitor()]).collect()
}

/// Has no status subresource, so that one write stores spec and report together.
pub fn drift_monitor() -> Value {
    let mut crd = without_defaults(json!(DriftMonitor::crd()));
    if let Some(Value::Object(version)) = crd.pointer_mut("/spec/versions/0") {
        version.remove("subresources");
    }
    crd
}

fn content() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.meta_schema = None);
    let schema = settings.into_generator().into_root_schema_for::<Content>();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "contents.fleet.cattle.io"},
        "spec": {
            "group": "fleet.cattle.io",
            "names": {"kind": "Content", "plural": "contents", "singular": "content"},
            "scope": "Cluster",
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// Serde's defaults are zero values; the server should not store them.
fn without_defaults(mut crd: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(members) => {
                members.remove("default");
                members.values_mut().for_each(strip);
            }
            Value::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    strip(&mut crd);
    crd
}
