//! Objects with odd names, odd shapes or an odd past.

use e2e::kind::{CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE, SERVICE_ACCOUNT};
use e2e::objects::{IMAGE, annotated, config_map, job, merged, object, pod, service};
use e2e::{Kind, Site};
use serde_json::{Value, json};

use super::{APP, assert_no_drift, canary, plain, set, wait_drifted, workload};
use crate::bundles::prepare;

fn labelled(object: Value) -> Value {
    merged(object, json!({"metadata": {"labels": {"team": "a"}}}))
}

#[test]
fn objects_that_the_server_rewrites_are_corrected_in_place_and_created_again() {
    for is_client_side in [false, true] {
        let mut bundle = Site::shared().bundle("rewritten");
        prepare(&bundle, [object(SERVICE_ACCOUNT, "account", json!({}))]);
        let spec =
            json!({"spec": {"serviceAccountName": "account", "tolerations": [{"key": "own", "operator": "Exists"}]}});
        let token = object(SECRET, "token", json!({"type": "kubernetes.io/service-account-token"}));
        let subsets = json!([{"addresses": [{"ip": "192.0.2.9"}, {"ip": "192.0.2.1"}], "ports": [{"port": 80}]}]);
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"});
        let objects = [
            merged(pod("pod", IMAGE), spec),
            job("job", IMAGE),
            annotated(token, "kubernetes.io/service-account.name", "account"),
            object(Kind("v1", "Endpoints"), "endpoints", json!({"subsets": subsets})),
            object(
                Kind("v1", "LimitRange"),
                "range",
                json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": 2}}]}}),
            ),
            object(
                Kind("autoscaling/v1", "HorizontalPodAutoscaler"),
                "old",
                json!({"spec": {"scaleTargetRef": target, "maxReplicas": 2}}),
            ),
        ]
        .map(labelled);
        bundle.manifests(objects.iter().cloned().chain([canary()]));
        bundle.options(json!({"helm": {"takeOwnership": is_client_side}})).correct_drift().deploy();
        for object in &objects {
            let (kind, name) = (Kind::of(object), object["metadata"]["name"].as_str().unwrap());
            let uid =
                bundle.edit(kind, name, &json!({"metadata": {"labels": {"team": "b"}}}))["metadata"]["uid"].take();
            let live = bundle.wait_object(kind, name, "it is corrected", |it| it["metadata"]["labels"]["team"] == "a");
            assert_eq!(live["metadata"]["uid"], uid);
            bundle.delete_object(kind, name);
            bundle.wait_object(kind, name, "it is back", |live| live["metadata"]["uid"] != uid);
        }
        assert_no_drift(&bundle);
    }
}

#[test]
fn a_cluster_scoped_object_may_name_a_namespace_and_have_any_name() {
    let mut bundle = Site::shared().bundle("names");
    let (name, in_url) = (format!("{}:a b?c#d", bundle.name), format!("{}:a%20b%3Fc%23d", bundle.name));
    let role = labelled(object(CLUSTER_ROLE, &name, json!({"metadata": {"namespace": bundle.namespace}})));
    bundle.manifests([role]).correct_drift().deploy();
    bundle.edit(CLUSTER_ROLE, &in_url, &json!({"metadata": {"labels": {"team": "b"}}}));
    bundle.wait_object(CLUSTER_ROLE, &in_url, "it is corrected", |live| live["metadata"]["labels"]["team"] == "a");
    bundle.delete();
    bundle.wait_gone(CLUSTER_ROLE, &in_url);
}

#[test]
fn a_list_with_a_repeated_key_is_no_drift_and_can_be_corrected() {
    let mut bundle = Site::shared().bundle("repeated");
    let env = json!([{"name": "A", "value": "default"}, {"name": "B", "value": "1"}, {"name": "A", "value": "wins"}]);
    bundle.manifests([workload("web", json!({}), json!({"env": env})), canary()]);
    bundle.options(json!({"helm": {"takeOwnership": true}})).correct_drift().deploy();
    assert_no_drift(&bundle);
    // The variable that is overridden is never written.
    let is_whole = |live: &Value| live.pointer(APP).unwrap()["env"] == json!([env[1], env[2]]);
    assert!(is_whole(&bundle.live(DEPLOYMENT, "web")));
    bundle.edit(DEPLOYMENT, "web", &set(APP, "env/1/value", json!("edited")));
    bundle.wait_object(DEPLOYMENT, "web", "it is corrected", is_whole);
    bundle.delete_object(DEPLOYMENT, "web");
    bundle.wait_object(DEPLOYMENT, "web", "it is back", is_whole);
}

#[test]
fn an_object_that_changes_its_api_version_is_not_extra() {
    let mut bundle = Site::shared().bundle("version");
    let spec = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"}, "maxReplicas": 2}});
    let [old, new] = ["autoscaling/v1", "autoscaling/v2"].map(|version| Kind(version, "HorizontalPodAutoscaler"));
    bundle.manifests([object(old, "web", spec.clone()), canary()]).correct_drift().deploy();
    let uid = bundle.uid(old, "web");
    bundle.manifests([object(new, "web", spec), canary()]).deploy();
    assert_no_drift(&bundle);
    assert_eq!(bundle.uid(new, "web"), uid);
}

#[test]
fn a_renamed_element_is_put_back_without_its_twin() {
    let mut bundle = Site::shared().bundle("renamed");
    let ports = json!({"ports": [{"name": "http", "containerPort": 80}]});
    bundle.manifests([workload("web", json!({}), ports), service("web")]).correct_drift().deploy();
    let (pod, ports) = (bundle.live(DEPLOYMENT, "web")["spec"].take(), bundle.live(SERVICE, "web")["spec"].take());
    bundle.edit(DEPLOYMENT, "web", &set(APP, "name", json!("renamed")));
    bundle.edit(SERVICE, "web", &json!({"spec": {"ports": [{"port": 8080}]}}));
    bundle.wait_object(DEPLOYMENT, "web", "it is as before", |live| live["spec"] == pod);
    bundle.wait_object(SERVICE, "web", "it is as before", |live| live["spec"] == ports);
}

#[test]
fn an_object_that_is_being_deleted_is_not_ready_and_comes_back_when_it_has_gone() {
    let mut bundle = Site::shared().bundle("dying");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    let uid = bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"finalizers": ["example.com/slow"]}}))["metadata"]["uid"].take();
    bundle.delete_object(CONFIG_MAP, "settings");
    bundle.wait_false("Ready", "settings");
    bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"finalizers": null}}));
    bundle.wait_object(CONFIG_MAP, "settings", "it is back", |live| live["metadata"]["uid"] != uid);
    bundle.wait_ready();
}

#[test]
fn an_older_object_that_is_restored_with_its_managed_fields_is_drift() {
    let site = Site::start();
    let mut bundle = site.bundle("restored");
    bundle.manifests([config_map("settings", "one")]).deploy();
    let mut backup = bundle.live(CONFIG_MAP, "settings");
    bundle.manifests([config_map("settings", "two")]).deploy();

    site.agent.kill();
    // Velero creates the object, and then patches its managed fields back.
    let mut owners = backup["metadata"]["managedFields"].take();
    owners[0]["time"] = "2020-01-01T00:00:00Z".into();
    bundle.delete_object(CONFIG_MAP, "settings");
    let backup = merged(backup, json!({"metadata": {"uid": null, "resourceVersion": null}}));
    bundle.site.downstream().create(&bundle.namespace, &backup);
    bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"managedFields": owners}}));
    site.agent.start();
    wait_drifted(&bundle, &["settings"]);
}

#[test]
fn every_edit_of_a_burst_is_undone() {
    let mut bundle = Site::shared().bundle("burst");
    let names: Vec<_> = (0..10).map(|number| format!("web-{number}")).collect();
    bundle.manifests(names.iter().map(|name| plain(name))).correct_drift().deploy();
    let is_right = |live: &Value| live.pointer(APP).unwrap()["image"] == IMAGE;
    for name in &names {
        for round in 0..6 {
            bundle.edit(DEPLOYMENT, name, &set(APP, "image", json!(format!("edit-{round}"))));
        }
    }
    for name in &names {
        bundle.wait_object(DEPLOYMENT, name, "it is corrected", is_right);
    }
}
