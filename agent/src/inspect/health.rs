//! The health of the objects in a file.

use serde::Serialize;
use serde_json::Value;

use super::error::{Cause, InspectError};
use controller_core::api::drift_monitor::Health;
use controller_core::api::keys::ObjectKey;
use controller_core::api::object::Object;
use controller_core::api::yaml;
use controller_core::bundle::redact::Redactor;
use controller_core::health::{self, HealthContext, HealthRules, Selector, cause};

#[derive(Serialize)]
pub struct ObjectHealth {
    pub object: ObjectKey,
    pub health: Health,
    /// What the manager would be told.
    pub ready: bool,
    pub message: String,
    /// The rule that decided.
    pub rule: String,
}

impl ObjectHealth {
    pub fn is_healthy(&self) -> bool {
        self.health == Health::Healthy
    }
}

/// Judges each object of a YAML or JSON text, in its order. Pods, Events and storage classes in it explain the others.
pub fn health(text: &[u8], origin: &str, rules: &[u8]) -> Result<Vec<ObjectHealth>, InspectError> {
    let bad_rules = |cause: &dyn ToString| Cause::Input(format!("--health-rules: {}", cause.to_string()));
    let rules = yaml::document(rules).map_err(|cause| bad_rules(&cause))?;
    if rules.is_string() {
        return Err(bad_rules(&"it is neither a list of rules nor a file that exists").into());
    }
    let rules = HealthRules::from_value(rules).map_err(|cause| bad_rules(&cause))?;
    let objects = read(text).map_err(|cause| Cause::Input(format!("{origin}: {cause}")))?;

    let mut redactor = Redactor::default();
    redactor.learn_objects(&objects);
    let of_kind = |kind: &str| objects.iter().filter(|each| each.kind() == kind).collect::<Vec<_>>();
    let [classes, pods, sets, events] = ["StorageClass", "Pod", "ReplicaSet", "Event"].map(of_kind);
    let judge = |object: &Value| {
        let class = health::storage_class_of(object);
        let storage_class = classes.iter().copied().find(|each| Some(each.name()) == class);
        let (mut verdict, rule) =
            health::assess_in(object, &HealthContext { storage_class, ..HealthContext::default() }, &rules);
        if let Some(selector) = Selector::of(object).filter(|_| !verdict.is_ready()) {
            let is_selected = |each: &&Value| each.namespace() == object.namespace() && selector.matches(each);
            let [pods, sets] = [&pods, &sets].map(|all| all.iter().copied().filter(is_selected).collect::<Vec<_>>());
            if let Some(cause) = cause::of(object, &pods, &sets, &events) {
                verdict.add_cause(redactor.text(&cause));
            }
        }
        let message = if verdict.health == Health::Healthy { String::new() } else { verdict.message() };
        ObjectHealth {
            object: ObjectKey::of(object),
            health: verdict.health,
            ready: verdict.is_ready(),
            message: redactor.text(&message).into(),
            rule: rule.to_string(),
        }
    };
    Ok(objects.iter().map(judge).collect())
}

/// Laxer than a manifest: an object that was cut down to its kind and status needs no name.
fn read(text: &[u8]) -> Result<Vec<Value>, String> {
    let documents = yaml::documents(text).map_err(|cause| cause.to_string())?;
    // An empty List is an answer, but no text at all is what a failed kubectl leaves in a pipe.
    if documents.is_empty() {
        return Err("it holds no objects".into());
    }
    let mut objects = Vec::new();
    for document in documents {
        flatten(document, &mut objects);
    }
    match objects.iter().position(|each| each.kind().is_empty() || each.api_version().is_empty()) {
        Some(index) => Err(format!("entry {} is not a Kubernetes object: it needs apiVersion and kind", index + 1)),
        None => Ok(objects),
    }
}

fn flatten(mut value: Value, objects: &mut Vec<Value>) {
    let items = match &mut value {
        Value::Array(items) => std::mem::take(items),
        list if list.kind().ends_with("List") && list.name().is_empty() => {
            list["items"].as_array_mut().map(std::mem::take).unwrap_or_default()
        }
        _ => return objects.push(value),
    };
    for mut item in items {
        // The API server leaves both out of the items of a PodList.
        if item.is_object() && item.kind().is_empty() {
            item["kind"] = value.kind().trim_end_matches("List").into();
            item["apiVersion"] = value.api_version().into();
        }
        flatten(item, objects);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(text: &str, rules: &str) -> Vec<String> {
        let judged = health(text.as_bytes(), "x", rules.as_bytes()).unwrap();
        judged.iter().map(|each| format!("{} | {} | {}", each.health, each.rule, each.message)).collect()
    }

    #[test]
    fn documents_and_lists_are_judged_in_their_order() {
        let text = "
{apiVersion: a.example/v1, kind: A, status: {phase: Failed}}
---
{apiVersion: v1, kind: PodList, items: [{status: {phase: Succeeded}}, {status: 7}]}
---
[{apiVersion: cert-manager.io/v1, kind: Issuer}, {apiVersion: a.example/v1, kind: B}]";
        let expected = [
            "Degraded | conventions | phase is Failed",
            "Healthy | Kubernetes | ",
            "Unknown | Kubernetes | Pod has not started, status is not a map",
            "Progressing | family cert-manager.io | no status yet",
            "Healthy | your rule 1 | ",
        ];
        assert_eq!(lines(text, "[{kind: B, healthy: 'true'}]"), expected);
    }

    #[test]
    fn a_workload_is_explained_by_its_own_pods_with_secrets_masked() {
        let text = "
- {apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {app: web}}}}
- {apiVersion: apps/v1, kind: Deployment, spec: {selector: {matchLabels: {app: other}}}}
- {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: hunter22}}
- apiVersion: v1
  kind: Pod
  metadata: {labels: {app: web}}
  status: {containerStatuses: [{name: web, image: 'web:hunter22', state: {waiting: {reason: ErrImagePull}}}]}";
        let lines = lines(text, "");
        assert!(lines[0].ends_with("ImagePullBackOff: container web cannot pull web:***, Replicas: 0/1"), "{lines:?}");
        assert!(lines[1].ends_with("| Replicas: 0/1"), "{lines:?}");
    }

    #[test]
    fn what_is_no_object_or_no_rule_is_refused_with_its_place() {
        let refusal =
            |text: &str, rules: &str| health(text.as_bytes(), "x", rules.as_bytes()).err().unwrap().to_string();
        assert_eq!(refusal("", ""), "x: it holds no objects");
        assert!(refusal("[{apiVersion: v1, kind: Pod}, text]", "").starts_with("x: entry 2 is not"));
        assert!(refusal("[]", "typo.yaml").ends_with("nor a file that exists"));
    }
}
