//! Which nodes could run a workload, by the scheduler's rules that do not depend on other Pods.

use serde_json::Value;

use super::images::Workload;
use crate::api::object::Object;

const CORDON: &str = "node.kubernetes.io/unschedulable";
/// The condition `Ready` says the same, and after a reboot it says so sooner.
const TAINTS_OF_A_DOWN_NODE: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

pub fn is_up(node: &Value) -> bool {
    let is_ready =
        node.items("/status/conditions").iter().any(|each| each["type"] == "Ready" && each["status"] == "True");
    is_ready && !node.is_terminating()
}

/// Whether the node could run the workload's Pods while it is up.
pub fn could_run(node: &Value, workload: &Workload) -> bool {
    let spec = &workload.spec;
    let mut labels = spec["nodeSelector"].as_object().into_iter().flatten();
    let terms = spec.items("/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms");
    let is_placed = match spec.text("/nodeName") {
        "" => tolerates(workload, node),
        name => name == node.name(),
    };
    is_placed
        && labels.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && (terms.is_empty() || terms.iter().any(|term| meets_term(node, term)))
}

fn meets_term(node: &Value, term: &Value) -> bool {
    let (of_labels, of_fields) = (term.items("/matchExpressions"), term.items("/matchFields"));
    !(of_labels.is_empty() && of_fields.is_empty())
        && of_labels.iter().all(|each| meets(node["metadata"]["labels"][each.text("/key")].as_str(), each))
        && of_fields.iter().all(|each| meets(Some(node.name()), each))
}

fn meets(value: Option<&str>, requirement: &Value) -> bool {
    let is_listed = value.is_some_and(|value| requirement.items("/values").iter().any(|each| each == value));
    let number = |text: &str| text.parse::<i64>().ok();
    let numbers = value.and_then(number).zip(number(requirement.text("/values/0")));
    match requirement.text("/operator") {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn tolerates(workload: &Workload, node: &Value) -> bool {
    let is_tolerated = |key: &str, value: &str, effect: &str| {
        let covers = |toleration: &Value| {
            ["", effect].contains(&toleration.text("/effect"))
                && ["", key].contains(&toleration.text("/key"))
                && (toleration.text("/operator") == "Exists" || toleration.text("/value") == value)
        };
        effect == "PreferNoSchedule"
            || TAINTS_OF_A_DOWN_NODE.contains(&key)
            || (workload.is_daemon_set && key == CORDON)
            || workload.spec.items("/tolerations").iter().any(covers)
    };
    let mut taints = node.items("/spec/taints").iter();
    (node["spec"]["unschedulable"] != true || is_tolerated(CORDON, "", "NoSchedule"))
        && taints.all(|taint| is_tolerated(taint.text("/key"), taint.text("/value"), taint.text("/effect")))
}
