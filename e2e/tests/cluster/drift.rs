//! Exact drift and health: nothing false, nothing missed, and who did it.

mod awkward;
mod correction;
mod fields;
mod health;
mod helm_by_hand;
mod not_drift;
mod rules;
mod secrets;
mod strict;

use e2e::kind::EVENT;
use e2e::objects::{IMAGE, config_map, deployment, merged};
use e2e::{Bundle, Kind};
use serde_json::{Value, json};

pub const POD: &str = "/spec/template/spec";
pub const APP: &str = "/spec/template/spec/containers/0";

/// A Deployment with no Pods, whose Pod spec and one container have these further fields.
pub fn workload(name: &str, pod: Value, container: Value) -> Value {
    let container = merged(json!({"name": "app", "image": IMAGE}), container);
    let pod = merged(json!({"containers": [container]}), pod);
    merged(deployment(name, IMAGE), json!({"spec": {"replicas": 0, "template": {"spec": pod}}}))
}

pub fn plain(name: &str) -> Value {
    workload(name, json!({}), json!({}))
}

/// A JSON patch that sets one value, or inserts it into a list.
pub fn set(parent: &str, step: &str, value: Value) -> Value {
    let mut operation = json!({"op": "add", "path": format!("{parent}/{step}")});
    operation["value"] = value;
    json!([operation])
}

pub fn remove(parent: &str, step: &str) -> Value {
    json!([{"op": "remove", "path": format!("{parent}/{step}")}])
}

pub fn canary() -> Value {
    config_map("canary", "calm")
}

/// Has the agent report or correct the bundle's [`canary`], and then find nothing else wrong.
#[track_caller]
pub fn assert_no_drift(bundle: &Bundle) {
    bundle.edit_value("canary", "edited");
    bundle.site.eventually("the canary is noticed", || {
        bundle.value("canary") == "calm" || bundle.status()["modifiedStatus"].to_string().contains("canary")
    });
    bundle.edit_value("canary", "calm");
    bundle.wait_ready();
}

pub fn findings(monitor: &Value) -> &[Value] {
    monitor["status"]["findings"].as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn wait_finding(bundle: &Bundle, id: &str) -> Value {
    let find = || findings(&bundle.monitor()?).iter().find(|finding| finding["id"] == id).cloned();
    bundle.site.eventually(&format!("{} has the finding {id}", bundle.name), find)
}

/// Waits until exactly these objects have findings.
#[track_caller]
pub fn wait_drifted(bundle: &Bundle, names: &[&str]) -> Vec<Value> {
    let monitor = bundle.wait_monitor(&format!("exactly {names:?} have drifted"), |monitor| {
        let found: Vec<_> = findings(monitor).iter().filter_map(|finding| finding["object"]["name"].as_str()).collect();
        found.iter().all(|name| names.contains(name)) && names.iter().all(|name| found.contains(name))
    });
    bundle.wait_status("the manager is told", |status| status["nonModified"] != true);
    findings(&monitor).to_vec()
}

pub fn events(bundle: &Bundle) -> Vec<Value> {
    let all = bundle.site.downstream().list(EVENT, &bundle.site.namespace, "");
    all.into_iter().filter(|event| event["involvedObject"]["name"] == *bundle.name).collect()
}

#[track_caller]
pub fn wait_event(bundle: &Bundle, reason: &str) -> Value {
    let find = || events(bundle).into_iter().find(|event| event["reason"] == reason);
    bundle.site.eventually(&format!("{} has the Event {reason}", bundle.name), find)
}

/// Patches an object as a field manager other than a person's.
#[track_caller]
pub fn edit_as(manager: &str, bundle: &Bundle, kind: Kind, name: &str, patch: &Value) -> Value {
    bundle.site.downstream().patch_as(manager, kind, &bundle.namespace, name, patch)
}

/// A group that no other test uses.
pub fn group(bundle: &Bundle) -> String {
    format!("{}.example.com", bundle.name)
}
