//! A bad release undoes itself, and the people on site have a say.

mod checks;
mod evidence;
mod from_hub;
mod on_site;
mod rehearsal;
mod verification;
pub mod windows;

use e2e::kind::POD;
use e2e::objects::{IMAGE, config_map, deployment};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

/// `value` is what its ConfigMap `settings` holds.
fn version(value: &str, image: &str) -> [Value; 2] {
    [config_map("settings", value), deployment("web", image)]
}

/// Ready with the value `one`, and corrected.
#[track_caller]
fn running<'a>(site: &'a Site, stem: &str, labels: &[(&str, &str)]) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    for (name, value) in labels {
        bundle.label(&format!("mooring.dev/{name}"), value);
    }
    bundle.chart(version("one", IMAGE)).correct_drift().deploy();
    bundle.wait_synced();
    bundle
}

/// Puts the bundle's only Pod into a crash loop.
pub fn crash(bundle: &Bundle) {
    let cluster = bundle.site.downstream();
    let pod = bundle.site.eventually("one Pod runs", || {
        let mut pods = cluster.list(POD, &bundle.namespace, "");
        pods.pop().filter(|pod| pods.is_empty() && pod["status"]["phase"] == "Running")
    });
    let mut container = pod["status"]["containerStatuses"][0].clone();
    (container["ready"], container["state"]) = (false.into(), json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    container["lastState"] = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
    let status = json!({"conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [container]});
    let name = format!("{}/status", pod["metadata"]["name"].as_str().unwrap());
    cluster.patch_as("kubelet", POD, &bundle.namespace, &name, &json!({"status": status}));
}

/// Waits until the manager is told of a condition with this reason, and gives its message.
#[track_caller]
fn wait_reason(bundle: &Bundle, kind: &str, reason: &str) -> String {
    let status = bundle.wait_status(reason, |status| e2e::condition(status, kind)["reason"] == reason);
    e2e::condition(&status, kind)["message"].as_str().unwrap_or_default().into()
}

#[track_caller]
fn assert_is_corrected_to(bundle: &Bundle, value: &str) {
    assert_eq!(bundle.value("settings"), value);
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", value);
}
