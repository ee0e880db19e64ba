//! Corrections that are hard: immutable fields, lost namespaces, rivals and extra objects.

use std::time::Duration;

use e2e::kind::{CONFIG_MAP, DEPLOYMENT, NAMESPACE, PERSISTENT_VOLUME_CLAIM as CLAIM, SECRET, SERVICE};
use e2e::objects::{annotated, config_map, merged, object, secret, service};
use e2e::wait::pause;
use e2e::{Bundle, Kind, Site, condition};
use serde_json::{Value, json};

use super::{APP, assert_no_drift, canary, edit_as, plain, set, wait_drifted, wait_event, wait_finding};

/// Puts a changed copy in an object's place, as `kubectl replace --force` does.
fn replace(bundle: &Bundle, kind: Kind, name: &str, change: Value) -> Value {
    let fresh = json!({"metadata": {"uid": null, "resourceVersion": null, "managedFields": null}, "status": null});
    let copy = merged(merged(bundle.live(kind, name), fresh), change);
    bundle.delete_object(kind, name);
    bundle.wait_gone(kind, name);
    bundle.site.downstream().create(&bundle.namespace, &copy)["metadata"]["uid"].take()
}

#[test]
fn an_immutable_field_is_an_error_that_hides_nothing_until_force_recreates_the_object() {
    let mut bundle = Site::shared().bundle("immutable");
    let headless = merged(service("headless"), json!({"spec": {"clusterIP": "None"}}));
    let typed = merged(secret("typed", &[("a", "b")]), json!({"type": "Opaque"}));
    bundle.manifests([config_map("frozen", "one"), plain("web"), headless, typed, config_map("other", "one")]).deploy();
    bundle.edit(CONFIG_MAP, "frozen", &json!({"immutable": true, "data": {"value": "edited"}}));
    let labels = json!({"app": "renamed"});
    let selector = json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}});
    let uid = replace(&bundle, DEPLOYMENT, "web", selector);
    replace(&bundle, SERVICE, "headless", json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
    replace(&bundle, SECRET, "typed", json!({"type": "example.com/other"}));
    bundle.edit_value("other", "edited");

    bundle.correct_drift().apply().wait_false("Ready", "immutable");
    bundle.wait_value("other", "one");
    wait_drifted(&bundle, &["frozen", "web", "headless", "typed"]);
    assert_eq!(bundle.uid(DEPLOYMENT, "web"), uid);
    assert!(bundle.monitor().unwrap()["status"]["failedCorrections"].is_null());

    bundle.spec(json!({"correctDrift": {"force": true}})).deploy();
    assert_eq!(bundle.value("frozen"), "one");
    assert_eq!(bundle.live(DEPLOYMENT, "web")["spec"]["selector"]["matchLabels"]["app"], "web");
    assert_eq!(bundle.live(SERVICE, "headless")["spec"]["clusterIP"], "None");
    assert_eq!(bundle.live(SECRET, "typed")["type"], "Opaque");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_claim_is_never_recreated_and_the_failure_is_kept_on_request() {
    let mut bundle = Site::shared().bundle("claim");
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    bundle.manifests([object(CLAIM, "data", json!({"spec": spec}))]).apply().wait_applied();
    let uid = replace(&bundle, CLAIM, "data", json!({"spec": {"accessModes": ["ReadWriteMany"]}}));

    bundle.spec(json!({"correctDrift": {"enabled": true, "force": true, "keepFailHistory": true}})).apply();
    let monitor = bundle.wait_monitor("a failure is kept", |it| it["status"]["failedCorrections"][0].is_object());
    let message = monitor["status"]["failedCorrections"][0]["message"].as_str().unwrap();
    assert!(message.contains("/data") && message.contains("never recreated"), "{message}");
    assert_eq!(wait_event(&bundle, "CorrectionFailed")["type"], "Warning");
    let live = bundle.live(CLAIM, "data");
    assert!(live["metadata"]["uid"] == uid && live["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn a_correction_writes_only_the_drifted_object_and_keeps_allocated_ports() {
    let site = Site::start();
    let mut bundle = site.bundle("narrow");
    let exposed = merged(service("web"), json!({"spec": {"type": "NodePort"}}));
    bundle.manifests([exposed, plain("web"), canary()]).correct_drift().deploy();
    let (spec, audit) = (bundle.live(SERVICE, "web")["spec"].take(), site.audit_downstream());
    bundle.edit(SERVICE, "web", &set("/spec/ports/0", "port", json!(81)));
    let live = bundle.wait_object(SERVICE, "web", "it is corrected", |live| live["spec"]["ports"][0]["port"] == 80);
    assert_eq!(live["spec"], spec);

    wait_event(&bundle, "DriftCorrected");
    let writes: Vec<_> =
        audit.work().into_iter().filter(|it| it.is_write() && it.namespace == bundle.namespace).collect();
    assert!(!writes.is_empty() && writes.iter().all(|write| write.resource == "services"), "{writes:#?}");
}

#[test]
fn a_field_that_was_corrected_goes_when_it_leaves_the_bundle() {
    for is_client_side in [false, true] {
        let mut bundle = Site::shared().bundle("leaves");
        let more = json!({"data": {"more": "x"}});
        let text = |data: Value| object(SECRET, "text", json!({"stringData": data}));
        bundle.options(json!({"helm": {"takeOwnership": is_client_side}})).correct_drift();
        bundle.manifests([merged(config_map("settings", "one"), more), text(json!({"a": "1", "b": "2"}))]).deploy();
        bundle.edit(CONFIG_MAP, "settings", &json!({"data": {"more": "edited"}}));
        bundle.wait_object(CONFIG_MAP, "settings", "it is corrected", |live| live["data"]["more"] == "x");

        bundle.manifests([config_map("settings", "one"), text(json!({"a": "1"}))]).deploy();
        assert_eq!(bundle.live(CONFIG_MAP, "settings")["data"], json!({"value": "one"}));
        assert_eq!(bundle.live(SECRET, "text")["data"], json!({"a": "MQ=="}));
    }
}

#[test]
fn a_deleted_namespace_comes_back_with_its_labels_and_its_release() {
    let mut bundle = Site::shared().bundle("lost");
    bundle.manifests([config_map("settings", "one")]).options(json!({"namespaceLabels": {"team": "a"}})).deploy();
    let uid = bundle.uid(NAMESPACE, &bundle.namespace);
    // Helm's records go with it, so this needs no correction.
    bundle.delete_object(NAMESPACE, &bundle.namespace);
    let is_gone = || bundle.get(NAMESPACE, &bundle.namespace).is_none_or(|live| live["metadata"]["uid"] != uid);
    bundle.site.eventually("the old namespace is gone", is_gone);
    bundle.wait_object(NAMESPACE, &bundle.namespace, "it is back", |live| live["metadata"]["labels"]["team"] == "a");
    bundle.wait_value("settings", "one");
    bundle.wait_ready();
}

#[test]
fn a_fight_slows_that_object_alone_and_names_the_rival_and_the_field() {
    let mut bundle = Site::shared().bundle("fight");
    bundle.manifests([config_map("contested", "one"), config_map("other", "one")]).correct_drift().deploy();
    let message = bundle.site.eventually("the rival is named", || {
        edit_as("rival-operator", &bundle, CONFIG_MAP, "contested", &json!({"data": {"value": "mine"}}));
        let message = condition(&bundle.status(), "Ready")["message"].to_string();
        message.contains("rival-operator").then_some(message)
    });
    assert!(message.contains("/data/value"), "{message}");

    bundle.edit_value("other", "edited");
    bundle.wait_value("other", "one");
    assert!(wait_event(&bundle, "Fight")["message"].to_string().contains("rival-operator"));
}

#[test]
fn a_hold_that_is_set_during_a_fight_ends_it_quietly() {
    let site = Site::start();
    let mut bundle = site.bundle("truce");
    bundle.manifests([config_map("contested", "one")]).correct_drift().deploy();
    let strike = || edit_as("rival", &bundle, CONFIG_MAP, "contested", &json!({"data": {"value": "mine"}}));
    site.eventually("the correction is slowed", || {
        strike();
        condition(&bundle.status(), "Ready")["message"].to_string().contains("rival")
    });
    site.cli(&["hold", &bundle.name, "--for", "1h", "--reason", "a truce"]).success();
    site.barrier();
    strike();
    bundle.wait_false("Ready", "a truce");

    let audit = site.audit_downstream();
    // Past the moment at which the next correction would have been due.
    pause(Duration::from_secs(32));
    // The Events of the fight may still be on their way, and the cluster is shared with other tests.
    let is_about_it = |request: &e2e::Request| request.namespace == bundle.namespace || request.name == bundle.name;
    let requests: Vec<_> = audit.work().into_iter().filter(is_about_it).map(|request| request.uri).collect();
    assert!(requests.len() < 10, "{requests:#?}");
    assert_eq!(bundle.value("contested"), "mine");
}

#[test]
fn each_author_is_named_with_its_own_fields_and_time() {
    let mut bundle = Site::shared().bundle("authors");
    bundle.manifests([plain("web")]).deploy();
    edit_as("bystander", &bundle, DEPLOYMENT, "web", &json!({"metadata": {"labels": {"seen": "yes"}}}));
    edit_as("image-updater", &bundle, DEPLOYMENT, "web", &set(APP, "image", json!("other")));
    edit_as("k9s", &bundle, DEPLOYMENT, "web/scale", &json!({"spec": {"replicas": 1}}));

    let both = || Some(wait_finding(&bundle, "ObjectModified")["changedBy"].take()).filter(|it| it[1].is_object());
    let authors = bundle.site.eventually("both are named", both);
    let of = |manager: &str| authors.as_array().unwrap().iter().find(|it| it["manager"] == manager).cloned();
    assert_eq!(of("k9s").unwrap()["fields"], json!(["/spec/replicas"]));
    assert_eq!(of("image-updater").unwrap()["fields"], json!([format!("{APP}/image")]));
    let entries = bundle.live(DEPLOYMENT, "web")["metadata"]["managedFields"].take();
    let entry = entries.as_array().unwrap().iter().find(|entry| entry["manager"] == "image-updater").unwrap();
    assert_eq!(of("image-updater").unwrap()["time"], entry["time"]);
    assert_eq!(of("bystander"), None);
}

#[test]
fn an_object_that_leaves_the_bundle_and_is_to_be_kept_is_no_drift() {
    let mut bundle = Site::shared().bundle("kept");
    let kept = annotated(config_map("dropped", ""), "helm.sh/resource-policy", "keep");
    bundle.manifests([kept, canary()]).correct_drift().deploy();
    bundle.manifests([canary()]).deploy();
    assert_no_drift(&bundle);
    assert!(bundle.get(CONFIG_MAP, "dropped").is_some());
}

#[test]
fn an_object_that_outlives_its_place_in_the_bundle_is_extra_and_is_pruned() {
    let site = Site::start();
    let mut bundle = site.bundle("extra");
    bundle.manifests([config_map("dropped", ""), canary()]).deploy();
    let mut backup = bundle.live(CONFIG_MAP, "dropped");
    let marks = &backup["metadata"];
    backup["metadata"] = json!({"name": "dropped", "labels": marks["labels"], "annotations": marks["annotations"]});
    bundle.manifests([canary()]).deploy();
    site.agent.kill();
    site.downstream().apply("restore", &bundle.namespace, &backup);
    site.agent.start();
    assert_eq!(bundle.wait_false("Ready", "extra"), format!("configmap.v1 {}/dropped extra", bundle.namespace));
    let status = bundle.status();
    assert!(status["modifiedStatus"][0]["delete"] == true && status["resourceCounts"]["orphaned"] == 1, "{status}");

    bundle.correct_drift().apply();
    bundle.wait_gone(CONFIG_MAP, "dropped");
    assert_no_drift(&bundle);
}

#[test]
fn an_object_that_another_release_took_is_reported_and_not_taken_back() {
    let mut bundle = Site::shared().bundle("taken");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    let theirs = json!({"meta.helm.sh/release-name": "theirs", "objectset.rio.cattle.io/id": "theirs"});
    bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"annotations": theirs}, "data": {"value": "theirs"}}));
    bundle.wait_false("Ready", "is not owned by us");
    bundle.site.barrier();
    assert_eq!(bundle.value("settings"), "theirs");
}
