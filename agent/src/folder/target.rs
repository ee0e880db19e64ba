//! `targetCustomizations`. Fleet has a rule for each option, and ignores in a target those that have none.

use serde_json::Value;

use super::keys::{self, SELECTORS};
use controller_core::api::lenient::is_zero;
use controller_core::api::object::Object;
use controller_core::bundle::merge_values;

/// One with no name is called `target000`, by its place.
pub fn find(mut targets: Vec<Value>, name: &str) -> Result<Value, String> {
    let name_of = |(index, target): (usize, &Value)| match target.text("/name") {
        "" => format!("target{index:03}"),
        name => name.into(),
    };
    let names: Vec<String> = targets.iter().enumerate().map(name_of).collect();
    let Some(index) = names.iter().position(|each| each == name) else {
        let hint = match keys::nearest(name, names.iter().map(String::as_str)) {
            Some(near) => format!("did you mean {near:?}?"),
            None if names.is_empty() => "it has no targetCustomizations".into(),
            None => format!("it has {}", names.join(", ").escape_debug()),
        };
        return Err(format!("there is no target {name:?}; {hint}"));
    };
    Ok(targets.swap_remove(index))
}

pub fn apply(options: &mut Value, target: Value, notes: &mut Vec<String>) {
    merge(options, target, "", notes);
}

fn merge(base: &mut Value, custom: Value, parent: &str, notes: &mut Vec<String>) {
    let Value::Object(custom) = custom else { return };
    for (key, value) in custom {
        let path = format!("{parent}{key}");
        match path.as_str() {
            "helm" | "kustomize" | "yaml" | "diff" => {
                if let Some(section) = base.section(&key) {
                    merge(section, value, &format!("{key}."), notes);
                }
            }
            // These can be set but not unset.
            "defaultNamespace"
            | "namespace"
            | "serviceAccount"
            | "keepResources"
            | "forceSyncGeneration"
            | "kustomize.dir"
            | "helm.repo"
            | "helm.chart"
            | "helm.version"
            | "helm.releaseName"
            | "helm.force"
            | "helm.atomic"
            | "helm.takeOwnership"
            | "helm.disablePreProcess"
            | "helm.waitForJobs"
            | "helm.disableDNS" => {
                if value == true || value.as_i64() > Some(0) || value.as_str().is_some_and(|text| !text.is_empty()) {
                    base[&key] = value;
                }
            }
            // A negative one unsets.
            "helm.timeoutSeconds" => {
                if let Some(seconds) = value.as_i64().filter(|seconds| !is_zero(seconds)) {
                    base[&key] = seconds.max(0).into();
                }
            }
            "correctDrift" => base[&key] = value,
            "helm.values" | "helm.templateValues" | "namespaceLabels" | "namespaceAnnotations" => {
                if let (Some(Value::Object(below)), Value::Object(above)) = (base.section(&key), value) {
                    merge_values(below, above);
                }
            }
            "yaml.overlays" => base[&key] = [base[&key].items(""), value.items("")].concat().into(),
            "helm.valuesFrom" => merge_by(&mut base[&key], &value, source_of_values),
            "diff.comparePatches" => {
                merge_by(&mut base[&key], &value, |patch| {
                    fields(patch, &["/apiVersion", "/kind", "/namespace", "/name"])
                });
            }
            "downstreamResources" => {
                merge_by(&mut base[&key], &value, |each| vec![each.kind().to_lowercase(), each.text("/name").into()]);
            }
            "name" | "doNotDeploy" | "helm.valuesFiles" => {}
            _ if SELECTORS.contains(&path.as_str()) => {}
            _ => notes.push(format!("{path} is ignored in a target, as it is by Fleet")),
        }
    }
}

fn fields(value: &Value, pointers: &[&str]) -> Vec<String> {
    pointers.iter().map(|pointer| value.text(pointer).into()).collect()
}

fn source_of_values(entry: &Value) -> Vec<String> {
    let kind = if entry["configMapKeyRef"].is_null() { "secretKeyRef" } else { "configMapKeyRef" };
    [vec![kind.into()], fields(&entry[kind], &["/namespace", "/name", "/key"])].concat()
}

/// An item takes the place of the one with its identity, or else is added. Of two such items, the first counts.
fn merge_by(base: &mut Value, custom: &Value, identity: impl Fn(&Value) -> Vec<String>) {
    let (mut items, mut seen) = (base.items("").to_vec(), Vec::new());
    for item in custom.items("") {
        let own = identity(item);
        if seen.contains(&own) {
            continue;
        }
        match items.iter_mut().rfind(|each| identity(each) == own) {
            Some(earlier) => *earlier = item.clone(),
            None => items.push(item.clone()),
        }
        seen.push(own);
    }
    *base = items.into();
}
