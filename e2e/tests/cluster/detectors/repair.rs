//! Record repair.

use e2e::kind::{DRIFT_MONITOR, SECRET};
use e2e::objects::{config_map, merged, secret};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use super::wait_for_runs;

fn start() -> Site {
    Site::builder().env("MOORING_REPAIR_INTERVAL", "500ms").start()
}

fn with_a_copy(site: &Site) -> Bundle<'_> {
    let mut bundle = site.bundle("repair");
    site.upstream().create(&site.cluster_namespace, &secret("login", &[("password", "x")]));
    bundle.options(json!({"downstreamResources": [{"kind": "Secret", "name": "login"}]}));
    bundle.manifests([config_map("settings", "one")]).deploy();
    bundle.wait_synced();
    bundle
}

/// Writes a copy as the agent would have for the bundle `gone`, which the manager does not have.
fn stray(bundle: &Bundle, name: &str, annotations: &Value) {
    let labels = json!({"fleet.cattle.io/bundledeployment": "gone"});
    let metadata = json!({
        "name": name, "labels": labels, "annotations": annotations, "uid": null, "resourceVersion": null, "managedFields": null,
    });
    let copy = merged(bundle.live(SECRET, "login"), json!({"metadata": metadata}));
    bundle.site.downstream().create(&bundle.namespace, &copy);
}

#[test]
fn a_missing_copy_and_a_missing_monitor_come_back_without_a_deploy() {
    let site = start();
    let bundle = with_a_copy(&site);
    bundle.delete_object(SECRET, "login");
    site.downstream().delete(DRIFT_MONITOR, &site.namespace, &bundle.name);
    bundle.wait_object(SECRET, "login", "it is back", |_| true);
    bundle.wait_synced();
    wait_for_runs(&site, "record-repair");

    let audit = site.audit_downstream();
    wait_for_runs(&site, "record-repair");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
    let writes: Vec<_> = audit.work().into_iter().filter(|it| it.is_write() && it.resource == "secrets").collect();
    assert!(writes.is_empty(), "{writes:#?}");
}

#[test]
fn records_go_only_if_they_are_this_agents_and_their_bundle_is_proven_gone() {
    let site = start();
    let bundle = with_a_copy(&site);
    site.agent.kill();
    site.link.cut();
    stray(&bundle, "ours", &json!({}));
    stray(&bundle, "theirs", &json!({"mooring.dev/agent": "another-agent"}));
    let mut monitor = bundle.monitor().unwrap();
    monitor["metadata"] = json!({"name": "left"});
    monitor["spec"]["release"]["name"] = "left".into();
    site.downstream().create(&site.namespace, &monitor);
    let left = || site.downstream().get(DRIFT_MONITOR, &site.namespace, "left");
    site.agent.start();
    wait_for_runs(&site, "record-repair");
    assert!(bundle.get(SECRET, "ours").is_some() && left().is_some());

    site.link.restore();
    bundle.wait_gone(SECRET, "ours");
    site.eventually("the DriftMonitor is gone", || left().is_none());
    wait_for_runs(&site, "record-repair");
    assert!(bundle.get(SECRET, "theirs").is_some() && bundle.get(SECRET, "login").is_some());
}

#[test]
fn a_copy_stays_while_a_release_whose_removal_is_held_may_use_it() {
    let site = start();
    let bundle = with_a_copy(&site);
    bundle.annotate_monitor("mooring.dev/removal", "cancel");
    site.barrier();
    bundle.delete();
    bundle.wait_held("Cancelled");
    stray(&bundle, "shared", &json!({}));
    wait_for_runs(&site, "record-repair");
    assert!(bundle.get(SECRET, "shared").is_some());

    bundle.annotate_monitor("mooring.dev/removal", "confirm");
    bundle.wait_gone(SECRET, "shared");
}
