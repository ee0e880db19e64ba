//! Small objects to put into bundles. JSON is YAML, so each can be a manifest or a template as it is.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::cluster::Kind;
use crate::cluster::kind::{CONFIG_MAP, CRD, DEPLOYMENT, JOB, NAMESPACE, POD, SECRET, SERVICE};

/// An image whose Pods are ready at once. See [`crate::cluster::Node`] for the others.
pub const IMAGE: &str = "stand-in/app:1";

/// `rest` is merged on top, so it may add to `metadata`.
pub fn object(Kind(version, kind): Kind, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), rest)
}

/// Applies a JSON merge patch.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(patch) = patch else { return patch };
    let mut base = if let Value::Object(base) = base { base } else { Map::new() };
    for (key, value) in patch {
        let old = base.remove(&key).unwrap_or_default();
        if !value.is_null() {
            base.insert(key, merged(old, value));
        }
    }
    base.into()
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

pub fn namespace(name: &str) -> Value {
    object(NAMESPACE, name, json!({}))
}

/// It has the one key `value`.
pub fn config_map(name: &str, value: &str) -> Value {
    object(CONFIG_MAP, name, json!({"data": {"value": value}}))
}

pub fn secret(name: &str, entries: &[(&str, &str)]) -> Value {
    let data: Map<_, _> =
        entries.iter().map(|(key, text)| ((*key).into(), BASE64_STANDARD.encode(text).into())).collect();
    object(SECRET, name, json!({"data": data}))
}

/// The text under one key of a live Secret.
#[track_caller]
pub fn secret_text(secret: &Value, key: &str) -> String {
    let bytes = BASE64_STANDARD.decode(secret["data"][key].as_str().expect("the Secret has the key"));
    String::from_utf8_lossy(&bytes.expect("a Secret's data is base64")).into_owned()
}

/// One replica of one container, `app`.
pub fn deployment(name: &str, image: &str) -> Value {
    let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "app", "image": image}]}});
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": name}}, "template": pod});
    object(DEPLOYMENT, name, json!({"spec": spec}))
}

pub fn service(name: &str) -> Value {
    object(SERVICE, name, json!({"spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80}]}}))
}

/// A Pod that runs once.
pub fn pod(name: &str, image: &str) -> Value {
    object(POD, name, json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": image}]}}))
}

pub fn job(name: &str, image: &str) -> Value {
    object(JOB, name, json!({"spec": {"backoffLimit": 0, "template": {"spec": pod(name, image)["spec"]}}}))
}

/// A Job that Helm runs at `events`, such as `pre-install,pre-upgrade`.
pub fn hook(name: &str, events: &str, image: &str) -> Value {
    annotated(job(name, image), "helm.sh/hook", events)
}

/// A namespaced kind at `<group>/v1` that takes any fields. Its plural is its name with an `s`.
pub fn crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"kind": kind, "plural": plural});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    object(CRD, &format!("{plural}.{group}"), json!({"spec": spec}))
}
