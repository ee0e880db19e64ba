//! Releases as Fleet's agent leaves them: made by real Helm, with its marks and under its field manager.

use e2e::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP};
use e2e::objects::{config_map, merged, namespace};
use e2e::{Bundle, Record, Site};
use serde_json::{Value, json};

use crate::changes::hand_fields_to_fleet;
use crate::store::{lose_offline, wait_index, wait_stored};

fn settings() -> Value {
    merged(config_map("settings", "wanted"), json!({"data": {"leaving": "soon"}}))
}

/// Runs Helm on the bundle's release.
fn helm(bundle: &Bundle, verb: &str, arguments: &[&str]) {
    let release = [verb, &bundle.name, "--namespace", &bundle.namespace];
    bundle.site.downstream().helm(&[&release, arguments].concat()).success();
}

fn install(bundle: &Bundle, flags: &[&str]) {
    let site = bundle.site;
    let annotations = json!({
        "fleet.cattle.io/bundle-id": bundle.name, "fleet.cattle.io/agent-namespace": site.namespace,
        "fleet.cattle.io/service-account": "", "fleet.cattle.io/keep-resources": "false",
    });
    let chart = json!({"apiVersion": "v2", "name": bundle.name, "version": format!("v0.0.0+{}", bundle.content_name()), "annotations": annotations});
    let set_id = format!("default-{}-{}", bundle.name, site.scope);
    let marks = json!({"metadata": {
        "annotations": {"objectset.rio.cattle.io/id": set_id},
        "labels": {"objectset.rio.cattle.io/hash": format!("{{{{ sha1sum `{set_id}` }}}}")},
    }});
    site.files.write("chart/Chart.yaml", chart.to_string());
    site.files.write("chart/templates/settings.yaml", format!("{:#}", merged(settings(), marks)));
    helm(bundle, "install", &[&[site.files.join("chart").to_str().unwrap()], flags].concat());
}

/// `history` makes the release, whose first revision Fleet's agent has reported.
fn inherit(bundle: &Bundle, history: impl FnOnce(&Bundle)) {
    let site = bundle.site;
    site.downstream().create("", &namespace(&bundle.namespace));
    history(bundle);
    hand_fields_to_fleet(bundle, CONFIG_MAP, "settings");
    bundle.apply();
    let status = json!({"appliedDeploymentID": bundle.deployment_id(), "release": format!("{}/{}:1", bundle.namespace, bundle.name)});
    site.upstream().patch(
        BUNDLE_DEPLOYMENT,
        &site.cluster_namespace,
        &format!("{}/status", bundle.name),
        &json!({"status": status}),
    );
}

fn assert_is_taken_over(options: Value, history: impl FnOnce(&Bundle)) {
    let site = Site::builder().build();
    let mut bundle = site.bundle("inherited");
    bundle.manifests([settings()]).options(options).correct_drift();
    inherit(&bundle, history);
    let (revisions, before) = (bundle.revisions(), bundle.live(CONFIG_MAP, "settings"));

    site.agent.start();
    bundle.wait_ready();
    bundle.wait_synced();
    site.barrier();
    assert_eq!(bundle.live(CONFIG_MAP, "settings"), before, "the swap itself writes nothing");

    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "wanted");
    assert_ne!(bundle.records().pop().unwrap().release["apply_method"], "ssa", "Fleet's agent would meet a conflict");
    // The manager's record is no longer the only proof that the release is current.
    site.agent.restart();
    site.barrier();
    assert_eq!(bundle.revisions(), revisions);

    bundle.manifests([config_map("settings", "next")]).deploy();
    let after = bundle.live(CONFIG_MAP, "settings");
    assert_eq!((&after["data"], &after["metadata"]["uid"]), (&json!({"value": "next"}), &before["metadata"]["uid"]));
}

#[test]
fn after_a_rollback_to_fleets_revision_that_version_is_the_one_that_is_rebuilt() {
    let site = Site::builder().build();
    let mut bundle = site.bundle("inherited");
    inherit(bundle.manifests([settings()]), |bundle| install(bundle, &[]));
    site.agent.start();
    wait_stored(&bundle);
    bundle.manifests([config_map("settings", "bad")]).commit("bbbbbbb").deploy();
    site.hub(&["rollback", &bundle.name, "--all", "--reason", "it is bad"]).success();
    bundle.wait_monitor("the old version runs", |monitor| {
        monitor["status"]["deploymentID"].as_str().is_some_and(|id| id != bundle.deployment_id())
    });
    wait_index(&bundle, "the store knows", |index| index["intent"]["previous"] == bundle.deployment_id());
    lose_offline(&bundle);
    bundle.wait_value("settings", "wanted");
}

#[test]
fn a_server_side_release_is_taken_over() {
    assert_is_taken_over(json!({}), |bundle| install(bundle, &["--server-side=true"]));
}

#[test]
fn a_release_of_helm_3_is_taken_over() {
    assert_is_taken_over(json!({}), |bundle| {
        install(bundle, &["--server-side=false"]);
        let release = bundle.records().remove(0).release;
        Record::store(bundle.site.downstream(), &merged(release, json!({"apply_method": null})));
        assert_eq!(bundle.records()[0].release["apply_method"], Value::Null);
    });
}

#[test]
fn a_release_that_fleet_rolled_back_is_taken_over() {
    assert_is_taken_over(json!({}), |bundle| {
        install(bundle, &["--server-side=true"]);
        bundle.edit_value("settings", "drifted");
        helm(bundle, "rollback", &["1", "--server-side=false"]);
    });
}

#[test]
fn a_release_that_took_ownership_is_taken_over() {
    assert_is_taken_over(json!({"helm": {"takeOwnership": true}}), |bundle| {
        bundle.site.downstream().create(&bundle.namespace, &config_map("settings", "older"));
        install(bundle, &["--server-side=false", "--take-ownership"]);
    });
}
