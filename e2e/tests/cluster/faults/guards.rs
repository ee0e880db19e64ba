//! What looks like proof, or like ours, and is not.

use e2e::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP, DRIFT_MONITOR, NAMESPACE};
use e2e::objects::{IMAGE, annotated, config_map, crd, hook, namespace, object};
use e2e::{Bundle, Kind, Site, World};
use serde_json::json;

use super::running;

fn lose_monitor(bundle: &Bundle) {
    bundle.site.downstream().delete(DRIFT_MONITOR, &bundle.site.namespace, &bundle.name);
}

#[test]
fn a_namespace_stays_with_the_release_that_lives_in_it_when_the_bundle_that_declared_it_goes() {
    let site = Site::shared();
    let mut owner = site.bundle("landlord");
    owner.manifests([namespace(&owner.namespace.clone())]).deploy();
    let mut tenant = site.bundle_named(&format!("{}-tenant", owner.name), &owner.namespace);
    tenant.manifests([config_map("settings", "one")]).deploy();

    owner.delete();
    owner.wait_uninstalled();
    assert!(owner.live(NAMESPACE, &owner.namespace)["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(tenant.value("settings"), "one");
}

#[test]
fn a_namespace_that_was_created_for_another_bundle_is_not_adopted() {
    let site = Site::shared();
    let first = running(site, "first");
    let mut second = site.bundle_named(&format!("{}-second", first.name), &first.namespace);
    second.manifests([namespace(&first.namespace)]).apply().wait_false("Deployed", "cannot be imported");
    assert!(first.live(NAMESPACE, &first.namespace)["metadata"]["annotations"]["meta.helm.sh/release-name"].is_null());
    second.delete();
}

#[test]
fn force_does_not_recreate_an_object_that_is_to_be_kept() {
    let mut bundle = Site::shared().bundle("kept");
    let kept = annotated(config_map("settings", "one"), "helm.sh/resource-policy", "keep");
    bundle.manifests([kept]).correct_drift().spec(json!({"correctDrift": {"force": true}})).deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");
    bundle.edit(CONFIG_MAP, "settings", &json!({"immutable": true, "data": {"value": "edited"}}));
    bundle.wait_false("Ready", "never recreated");
    assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
}

#[test]
fn a_cancellation_and_a_hold_outlive_their_drift_monitor() {
    let site = Site::builder().env("MOORING_REMOVAL_GRACE", "1h").start();
    let (cancelled, held) = (running(&site, "cancelled"), running(&site, "held"));
    cancelled.delete();
    cancelled.wait_held("GracePeriod");
    cancelled.annotate_monitor("mooring.dev/removal", "cancel");
    cancelled.wait_held("Cancelled");
    held.annotate_monitor("mooring.dev/hold-until", "2999-01-01T00:00:00Z");
    held.wait_monitor("it is held", |monitor| monitor["status"]["conditions"].to_string().contains("held until"));

    for (bundle, key) in [(&cancelled, "mooring.dev/removal"), (&held, "mooring.dev/hold-until")] {
        lose_monitor(bundle);
        bundle.wait_monitor("it is back", |monitor| {
            monitor["status"].is_object() && monitor["metadata"]["annotations"][key].is_string()
        });
    }
    held.edit_value("settings", "hot fix");
    held.wait_false("Ready", "held until");
    cancelled.wait_held("Cancelled");
}

#[test]
fn delete_hooks_do_not_run_on_the_word_of_helms_record_alone() {
    let site = Site::start();
    let mut bundle = site.bundle("unvouched");
    bundle.chart([config_map("settings", "one"), hook("farewell", "pre-delete", IMAGE)]).deploy();
    bundle.wait_synced();
    site.agent.kill();
    lose_monitor(&bundle);
    bundle.delete();
    site.agent.start();

    bundle.wait_held("UnvouchedHooks");
    assert_eq!(bundle.value("settings"), "one");
    bundle.annotate_monitor("mooring.dev/removal", "confirm");
    bundle.wait_uninstalled();
}

#[test]
fn a_bundle_that_is_only_staged_keeps_its_release_and_blocks_no_other_removal() {
    let site = Site::start();
    let (restaged, fresh, removed) = (running(&site, "restaged"), site.bundle("fresh"), running(&site, "removed"));
    let uid = restaged.uid(CONFIG_MAP, "settings");
    site.agent.kill();
    restaged.delete();
    for bundle in [&restaged, &fresh] {
        let spec = json!({"spec": {"stagedDeploymentID": bundle.deployment_id()}});
        site.upstream().create(&site.cluster_namespace, &object(BUNDLE_DEPLOYMENT, &bundle.name, spec));
    }
    site.agent.start();
    site.barrier();
    removed.delete();
    removed.wait_uninstalled();

    assert_eq!(restaged.uid(CONFIG_MAP, "settings"), uid);
    restaged.deploy();
    assert_eq!(restaged.revisions(), [(1, "deployed".into())]);
}

#[test]
fn an_api_that_is_down_hides_nothing_about_the_bundles_other_objects() {
    let site = Site::builder().world(World::start()).start();
    let mut bundle = site.bundle("down");
    let widget = object(Kind("down.example.com/v1", "Widget"), "one", json!({}));
    bundle
        .manifests([crd("down.example.com", "Widget"), widget, config_map("settings", "one")])
        .correct_drift()
        .deploy();
    site.agent.kill();
    // A Service without endpoints, so the API server calls nobody.
    let elsewhere =
        json!({"metadata": {"labels": null}, "spec": {"service": {"namespace": "default", "name": "absent"}}});
    site.downstream().patch(Kind("apiregistration.k8s.io/v1", "APIService"), "", "v1.down.example.com", &elsewhere);
    let answer = || site.downstream().try_request("GET", "/apis/down.example.com/v1", None);
    site.eventually("the API is down", || answer().is_err_and(|error| error.code() == Some(503)));
    bundle.edit_value("settings", "edited");
    site.agent.start();

    bundle.wait_value("settings", "one");
    bundle.wait_false("Monitored", "widget.down.example.com");
}
