//! The DriftMonitor.

use e2e::kind::{CONFIG_MAP, DRIFT_MONITOR};
use e2e::objects::{config_map, secret};
use e2e::{Site, condition};
use serde_json::json;

use super::running;

const COMMIT: &str = "1111111111111111111111111111111111111111";
const NEXT_COMMIT: &str = "2222222222222222222222222222222222222222";

#[test]
fn it_holds_what_the_manager_asked_for_and_the_local_report() {
    let site = Site::shared();
    let mut bundle = site.bundle("monitor");
    bundle.manifests([config_map("settings", "one")]).commit(COMMIT).correct_drift().deploy();

    let monitor = bundle.wait_synced();
    let (spec, status) = (&monitor["spec"], &monitor["status"]);
    assert_eq!(spec["deploymentID"], bundle.deployment_id());
    assert_eq!((&spec["commit"], &status["commit"]), (&json!(COMMIT), &json!(COMMIT)));
    assert_eq!(spec["release"], json!({"namespace": bundle.namespace, "name": bundle.name}));
    assert_eq!(spec["correctDrift"]["enabled"], true);
    let release = format!("{}/{}:1", bundle.namespace, bundle.name);
    assert_eq!(status["release"], release);
    for kind in ["Synced", "Healthy"] {
        assert!(condition(status, kind)["status"] == "True" && condition(status, kind)["reason"].is_string(), "{kind}");
    }
    assert_eq!(
        (&status["operations"][0]["action"], &status["operations"][0]["succeeded"]),
        (&json!("deploy"), &json!(true))
    );

    let table = site.downstream().kubectl(&["get", "driftmonitors", "-n", &site.namespace, &bundle.name]).success();
    assert!(["STATE", "HEALTH", "Synced", "Healthy", &release].iter().all(|text| table.contains(text)), "{table}");
}

#[test]
fn it_names_who_changed_what_and_holds_no_values_or_secrets() {
    let site = Site::shared();
    let mut bundle = site.bundle("author");
    bundle.chart([config_map("settings", "one"), secret("login", &[("password", "hunter2hunter2")])]);
    bundle.values(json!({"token": "value-of-the-token"})).deploy();
    let edit = |kind, name, patch| site.downstream().patch_as("night-shift", kind, &bundle.namespace, name, &patch);
    edit(CONFIG_MAP, "settings", json!({"data": {"value": "edited"}}));
    edit(e2e::kind::SECRET, "login", json!({"stringData": {"password": "letmeinletmein"}}));

    let monitor = bundle.wait_monitor("both are found", |monitor| monitor["status"]["findings"][1].is_object());
    assert_eq!(monitor["status"]["state"], "OutOfSync");
    assert_eq!(condition(&monitor["status"], "Synced")["status"], "False");
    let findings = monitor["status"]["findings"].as_array().unwrap();
    let author = &findings.iter().find(|finding| finding["object"]["name"] == "settings").unwrap()["changedBy"][0];
    assert_eq!((&author["manager"], &author["fields"]), (&json!("night-shift"), &json!(["/data/value"])));
    for text in ["value-of-the-token", "hunter2", "aHVudGVyMm", "letmein", "bGV0bWVpbm"] {
        assert!(!monitor.to_string().contains(text), "{text} is in {monitor}");
    }
}

#[test]
fn a_commit_that_leaves_the_bundle_unchanged_counts_as_deployed() {
    let mut bundle = Site::shared().bundle("commit");
    bundle.manifests([config_map("settings", "one")]).commit(COMMIT).deploy();
    bundle.commit(NEXT_COMMIT).apply();
    let monitor = bundle.wait_monitor("the commit is deployed", |monitor| monitor["status"]["commit"] == NEXT_COMMIT);
    assert_eq!(monitor["status"]["state"], "Synced");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn it_is_written_only_on_change() {
    let site = Site::shared();
    let mut bundle = running(site, "steady");
    site.barrier();
    let before = bundle.monitor().unwrap();
    bundle.label("touched", "true").apply();
    bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"annotations": {"note": "no drift"}}}));
    site.barrier();
    assert_eq!(bundle.monitor().unwrap(), before);
}

#[test]
fn it_keeps_the_last_ten_operations() {
    let mut bundle = Site::shared().bundle("history");
    let names: Vec<_> = (0..11).map(|number| format!("settings-{number}")).collect();
    bundle.manifests(names.iter().map(|name| config_map(name, "one"))).correct_drift().deploy();
    let mut operations = bundle.wait_synced()["status"]["operations"].take();
    for name in &names {
        bundle.edit_value(name, "edited");
        bundle.wait_value(name, "one");
        let noted =
            bundle.wait_monitor("the correction is noted", |monitor| monitor["status"]["operations"] != operations);
        operations = noted["status"]["operations"].clone();
    }
    let actions: Vec<_> = operations.as_array().unwrap().iter().map(|operation| &operation["action"]).collect();
    assert_eq!(actions, ["correct"; 10]);
}

#[test]
fn losing_it_loses_nothing() {
    let site = Site::shared();
    let bundle = running(site, "lose");
    site.downstream().delete(DRIFT_MONITOR, &site.namespace, &bundle.name);
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    bundle.wait_synced();
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}
