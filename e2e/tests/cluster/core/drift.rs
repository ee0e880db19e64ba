//! Drift is reported, and corrected where that is switched on.

use e2e::Site;
use e2e::kind::{CONFIG_MAP, DEPLOYMENT, SERVICE};
use e2e::objects::{IMAGE, config_map, deployment, hook, service};
use serde_json::json;

#[test]
fn an_edit_is_reported_with_its_patch_until_it_is_undone() {
    let mut bundle = Site::shared().bundle("edit");
    bundle.manifests([config_map("settings", "one"), config_map("other", "")]).deploy();
    bundle.edit_value("settings", "edited");

    let (namespace, patch) = (&bundle.namespace, r#"{"data":{"value":"one"}}"#);
    let entry =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": namespace, "name": "settings", "patch": patch});
    assert_eq!(bundle.wait_modified(), [entry]);
    assert_eq!(bundle.wait_false("Ready", ""), format!("configmap.v1 {namespace}/settings modified {patch}"));
    let status = bundle.status();
    assert!(status["ready"] == true && status["nonModified"] != true);
    assert_eq!((&status["resourceCounts"]["modified"], &status["resourceCounts"]["ready"]), (&json!(1), &json!(1)));
    bundle.site.barrier();
    assert_eq!(bundle.value("settings"), "edited");

    bundle.edit_value("settings", "one");
    let status = bundle.wait_ready();
    assert!(status["modifiedStatus"][0].is_null());
    assert_eq!(status["resourceCounts"]["modified"].as_u64().unwrap_or(0), 0);
}

#[test]
fn a_deleted_object_is_reported_as_missing() {
    let mut bundle = Site::shared().bundle("missing");
    bundle.manifests([config_map("settings", "one"), config_map("other", "")]).deploy();
    bundle.delete_object(CONFIG_MAP, "settings");

    bundle.wait_false("Ready", &format!("configmap.v1 {}/settings missing", bundle.namespace));
    let status = bundle.status();
    assert_eq!(status["modifiedStatus"][0]["missing"], true);
    assert_eq!(status["resources"].as_array().unwrap().len(), 1);
    assert_eq!(
        (&status["resourceCounts"]["missing"], &status["resourceCounts"]["desiredReady"]),
        (&json!(1), &json!(2))
    );
}

#[test]
fn the_list_of_drifted_objects_is_sorted_and_cut_at_ten() {
    let mut bundle = Site::shared().bundle("many");
    let names: Vec<_> = (10..22).map(|number| format!("settings-{number}")).collect();
    bundle.manifests(names.iter().rev().map(|name| config_map(name, "one"))).deploy();
    for name in &names {
        bundle.edit_value(name, "edited");
    }

    let status = bundle.wait_status("all are counted", |status| status["resourceCounts"]["modified"] == 12);
    let listed: Vec<_> =
        status["modifiedStatus"].as_array().unwrap().iter().map(|entry| entry["name"].clone()).collect();
    assert_eq!(listed, names[..10]);
    assert_eq!(status["incompleteState"], true);

    for name in &names[1..] {
        bundle.edit_value(name, "one");
    }
    let status = bundle.wait_status("one is left", |status| status["resourceCounts"]["modified"] == 1);
    assert_ne!(status["incompleteState"], true);
}

#[test]
fn edits_and_deletions_are_corrected_with_no_revision_and_no_hook() {
    let site = Site::shared();
    let (mut bundle, hooks) = (site.bundle("correct"), site.gate());
    hooks.open();
    let every_deploy = hook("migrate", "pre-install,pre-upgrade,pre-rollback", hooks.image());
    bundle.chart([config_map("settings", "one"), deployment("web", IMAGE), service("web"), every_deploy]);
    bundle.correct_drift().deploy();
    let uid = bundle.uid(DEPLOYMENT, "web");

    bundle.edit_value("settings", "edited");
    bundle.edit(DEPLOYMENT, "web", &json!({"spec": {"replicas": 3}}));
    bundle.delete_object(SERVICE, "web");
    bundle.wait_value("settings", "one");
    bundle.wait_object(DEPLOYMENT, "web", "it is scaled back", |live| live["spec"]["replicas"] == 1);
    bundle.wait_object(SERVICE, "web", "it is back", |live| live["spec"]["ports"][0]["port"] == 80);

    bundle.wait_ready();
    assert_eq!(bundle.uid(DEPLOYMENT, "web"), uid);
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
    assert_eq!(hooks.pods(), 1);
}

#[test]
fn an_object_that_was_put_back_is_watched_and_uninstalled_like_the_first() {
    let mut bundle = Site::shared().bundle("again");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    bundle.delete_object(CONFIG_MAP, "settings");
    bundle.wait_value("settings", "one");
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    bundle.delete();
    bundle.wait_gone(CONFIG_MAP, "settings");
}

#[test]
fn switching_correction_on_takes_effect_without_a_deploy() {
    let mut bundle = Site::shared().bundle("switch");
    bundle.manifests([config_map("settings", "one")]).deploy();
    bundle.edit_value("settings", "edited");
    bundle.wait_modified();
    bundle.correct_drift().deploy();
    assert_eq!(bundle.value("settings"), "one");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_paused_bundle_is_not_corrected_until_it_goes_on() {
    let site = Site::shared();
    let mut bundle = site.bundle("paused");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    bundle.spec(json!({"paused": true})).apply();
    bundle.wait_monitor("it is paused", |monitor| monitor["spec"]["paused"] == true);
    bundle.edit_value("settings", "edited");
    site.barrier();
    assert_eq!(bundle.value("settings"), "edited");

    bundle.spec(json!({"paused": null})).apply();
    bundle.wait_value("settings", "one");
}
