//! An object of a manifest, in the form in which it is applied and compared.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::object::Object;

/// Rewrites what an apply would get wrong: `stringData`, whose keys could never be removed again, and the empty
/// placeholders that would blank what a controller has filled in.
pub fn normalise(object: &mut Value) {
    let key = ObjectKey::of(object);
    if key.is("", "Secret") {
        fold_string_data(object);
    } else if key.is("rbac.authorization.k8s.io", "ClusterRole") && object["aggregationRule"].is_object() {
        remove(object, "rules");
    } else if key.group() == "admissionregistration.k8s.io" {
        let webhooks = object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten();
        webhooks.filter_map(|webhook| webhook.get_mut("clientConfig")).for_each(drop_empty_ca);
    } else if key.kind == "APIService" || key.kind == "CustomResourceDefinition" {
        let holder = if key.kind == "APIService" { "/spec" } else { "/spec/conversion/webhook/clientConfig" };
        object.pointer_mut(holder).into_iter().for_each(drop_empty_ca);
    }
}

fn fold_string_data(secret: &mut Value) {
    // Anything but text is left for the server to refuse.
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let Some(strings) = secret["stringData"].as_object().filter(|strings| strings.values().all(is_text)).cloned()
    else {
        return;
    };
    remove(secret, "stringData");
    for (name, text) in strings {
        if let Some(data) = secret.section("data") {
            data[name] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
    }
}

fn drop_empty_ca(holder: &mut Value) {
    if holder["caBundle"].as_str().is_some_and(str::is_empty) {
        remove(holder, "caBundle");
    }
}

fn remove(object: &mut Value, key: &str) {
    if let Some(members) = object.as_object_mut() {
        members.remove(key);
    }
}

/// Adds the marks that Helm puts on an object after it has stored the manifest.
pub fn mark_as_part_of(object: &mut Value, release: &ReleaseKey) {
    object.set_label(marks::MANAGED_BY, "Helm");
    object.set_annotation(marks::RELEASE_NAME, &release.name);
    object.set_annotation(marks::RELEASE_NAMESPACE, &release.namespace);
}

/// What the live object should hold: `object` as Helm applies it, less what only the server writes.
pub fn as_applied(mut object: Value, release: &ReleaseKey) -> Value {
    mark_as_part_of(&mut object, release);
    without_servers_part(object)
}

/// The same for one of a chart's `crds/`, which belongs to no release and no namespace.
pub fn as_created(mut crd: Value) -> Value {
    crd.get_mut("metadata").into_iter().for_each(|metadata| remove(metadata, "namespace"));
    crd.pointer_mut("/metadata/annotations").into_iter().for_each(|all| remove(all, marks::RELEASE_NAME));
    without_servers_part(crd)
}

fn without_servers_part(mut object: Value) -> Value {
    normalise(&mut object);
    remove(&mut object, "status");
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        let declared = ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
        metadata.retain(|key, _| declared.contains(&key.as_str()));
    }
    object
}

/// Whether this is one of a chart's `crds/`. Helm does not mark those, and only their existence is wanted.
pub fn is_create_only(desired: &Value) -> bool {
    desired.kind() == "CustomResourceDefinition" && desired.annotation(marks::RELEASE_NAME).is_empty()
}

/// Whether the object asks to outlive its release.
pub fn is_kept(object: &Value) -> bool {
    object.annotation(marks::RESOURCE_POLICY).trim().eq_ignore_ascii_case("keep")
}

/// Whether deleting the object could take data or other objects with it. Such an object is never recreated or pruned.
pub fn is_irreplaceable(key: &ObjectKey) -> bool {
    ["PersistentVolumeClaim", "PersistentVolume", "Namespace"].iter().any(|kind| key.is("", kind))
        || key.is("apiextensions.k8s.io", "CustomResourceDefinition")
}
