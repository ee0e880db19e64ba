//! Differences that are no drift, and that a correction leaves alone.

use e2e::kind::{
    CLUSTER_ROLE, CONFIG_MAP, DEPLOYMENT, JOB, ROLE_BINDING, SECRET, SERVICE, SERVICE_ACCOUNT, STATEFUL_SET,
};
use e2e::objects::{IMAGE, config_map, crd, job, merged, object, service};
use e2e::{Bundle, Kind, Site};
use serde_json::{Value, json};

use super::{APP, POD, assert_no_drift, canary, edit_as, group, plain, set, wait_drifted, workload};

const AUTOSCALER: Kind = Kind("autoscaling/v2", "HorizontalPodAutoscaler");

fn oddly_spelled() -> Vec<Value> {
    let container = json!({
        "resources": {"limits": {"cpu": 1.5, "memory": "1024Mi"}, "requests": {"cpu": "0.1", "memory": 1e6}},
        "env": [{"name": "EMPTY", "value": ""}, {"name": "NULL", "value": null}, {"name": "F", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "ports": [{"containerPort": 53, "hostPort": 0}, {"containerPort": 53, "protocol": "UDP"}],
        "args": [], "stdin": false, "imagePullPolicy": "", "securityContext": {},
        "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0, "timeoutSeconds": 0},
    });
    let pod = json!({
        "hostNetwork": false, "nodeSelector": {}, "tolerations": [{"operator": "Exists", "key": ""}], "affinity": {},
        "volumes": [{"name": "a", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}, {"name": "b"}],
    });
    let claim = json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}}});
    let set = merged(plain("set"), json!({"kind": STATEFUL_SET.1, "spec": {"volumeClaimTemplates": [claim]}}));
    let binding =
        json!({"roleRef": {"kind": "Role", "name": "a", "apiGroup": ""}, "subjects": [{"kind": "User", "name": "u"}]});
    let ports = json!([{"port": 80, "targetPort": 0, "nodePort": 0, "protocol": "TCP"}]);
    let mut nulls = config_map("nulls", "");
    nulls["metadata"]["creationTimestamp"] = Value::Null;
    nulls["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "kustomize"});
    vec![
        merged(workload("web", pod, container), json!({"status": {"replicas": 7}})),
        set,
        object(ROLE_BINDING, "binding", binding),
        merged(service("web"), json!({"spec": {"type": "NodePort", "clusterIP": "", "ports": ports}})),
        object(SECRET, "both", json!({"data": {"a": "YQ==", "b": "Yg==\n"}, "stringData": {"a": "wins", "c": ""}})),
        object(Kind("v1", "ResourceQuota"), "quota", json!({"spec": {"hard": {"pods": 1000}}})),
        nulls,
        canary(),
    ]
}

#[test]
fn the_servers_spelling_and_defaults_are_no_drift_whoever_owns_them() {
    for is_client_side in [false, true] {
        let mut bundle = Site::shared().bundle("spelling");
        bundle.manifests(oddly_spelled()).options(json!({"helm": {"takeOwnership": is_client_side}})).deploy();
        assert_no_drift(&bundle);
        // As after a restore from a backup.
        for object in oddly_spelled() {
            let name = object["metadata"]["name"].as_str().unwrap();
            bundle.edit(Kind::of(&object), name, &json!({"metadata": {"managedFields": [{}]}}));
        }
        assert_no_drift(&bundle);

        bundle.edit(DEPLOYMENT, "web", &set(APP, "image", json!("other")));
        let patch = wait_drifted(&bundle, &["web"])[0]["details"].to_string();
        assert!(patch.contains(IMAGE), "{patch}");
        bundle.correct_drift().deploy();
        assert_eq!(bundle.live(DEPLOYMENT, "web").pointer(APP).unwrap()["image"], IMAGE);
    }
}

#[test]
fn what_a_custom_resources_schema_defaults_is_no_drift() {
    let mut bundle = Site::shared().bundle("defaults");
    let item = json!({"type": "object", "properties": {"name": {"type": "string"}, "weight": {"type": "integer", "default": 1}}});
    let spec = json!({"type": "object", "properties": {"routes": {"type": "array", "items": item}, "ratio": {"type": "number"}}});
    let mut definition = crd(&group(&bundle), "Route");
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": spec}});
    let version = format!("{}/v1", group(&bundle));
    let kind = Kind(&version, "Route");
    let route = object(kind, "route", json!({"spec": {"routes": [{"name": "a"}], "ratio": 2.0}}));
    bundle.manifests([definition, route, canary()]).deploy();
    assert_no_drift(&bundle);

    bundle.edit(kind, "route", &set("/spec/routes/0", "weight", json!(5)));
    wait_drifted(&bundle, &["route"]);
    bundle.edit(kind, "route", &set("/spec/routes/0", "weight", json!(1)));
    bundle.wait_ready();
}

#[test]
fn what_others_add_is_no_drift_and_survives_a_correction() {
    let mut bundle = Site::shared().bundle("added");
    let web = workload("web", json!({}), json!({"env": [{"name": "A", "value": "1"}]}));
    bundle.manifests([web, config_map("settings", "one"), service("web"), canary()]).deploy();
    edit_as("injector", &bundle, DEPLOYMENT, "web", &set(APP, "env/0", json!({"name": "PROXY", "value": "on"})));
    edit_as("injector", &bundle, DEPLOYMENT, "web", &set(POD, "containers/0", json!({"name": "proxy", "image": "p"})));
    edit_as("mesh", &bundle, SERVICE, "web", &set("/spec/ports", "0", json!({"name": "mesh", "port": 15})));
    let added = json!({"metadata": {"labels": {"a": "b"}, "finalizers": ["example.com/a"]}, "data": {"more": "x"}});
    bundle.edit(CONFIG_MAP, "settings", &added);
    assert_no_drift(&bundle);

    let (pod, ports) = (bundle.live(DEPLOYMENT, "web")["spec"].take(), bundle.live(SERVICE, "web")["spec"].take());
    bundle.correct_drift().deploy();
    bundle.edit(DEPLOYMENT, "web", &set(POD, "containers/1/env/1/value", json!("2")));
    bundle.edit(SERVICE, "web", &set("/spec/ports/1", "port", json!(81)));
    bundle.edit_value("settings", "edited");
    bundle.wait_object(DEPLOYMENT, "web", "it is as before", |live| live["spec"] == pod);
    bundle.wait_object(SERVICE, "web", "it is as before", |live| live["spec"] == ports);
    bundle.wait_value("settings", "one");
    let settings = bundle.live(CONFIG_MAP, "settings");
    assert_eq!(merged(settings.clone(), added), settings);
}

#[test]
fn fields_that_controllers_fill_in_are_no_drift_and_survive_a_correction() {
    let mut bundle = Site::shared().bundle("filled");
    let name = bundle.name.clone();
    let hooks = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    // It has no rules, so it is never called.
    let hook = json!({
        "name": "a.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 5,
        "clientConfig": {"url": "https://127.0.0.1/", "caBundle": "Cg=="},
    });
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]});
    let selector = json!({"clusterRoleSelectors": [{"matchLabels": {"into": name}}]});
    let labels = json!({"labels": {"team": "a"}});
    bundle.manifests([
        object(hooks, &name, json!({"webhooks": [hook]})),
        object(CLUSTER_ROLE, &name, json!({"metadata": labels, "aggregationRule": selector, "rules": []})),
        object(CLUSTER_ROLE, &format!("{name}-part"), json!({"metadata": {"labels": {"into": name}}, "rules": [rule]})),
        object(SERVICE_ACCOUNT, "account", json!({})),
        canary(),
    ]);
    bundle.correct_drift().deploy();
    edit_as("cainjector", &bundle, hooks, &name, &set("/webhooks/0/clientConfig", "caBundle", json!("Y2E=")));
    edit_as("registry", &bundle, SERVICE_ACCOUNT, "account", &json!({"imagePullSecrets": [{"name": "pull"}]}));
    bundle.wait_object(CLUSTER_ROLE, &name, "it is aggregated", |live| live["rules"] == json!([rule]));
    assert_no_drift(&bundle);

    bundle.edit(hooks, &name, &set("/webhooks/0", "timeoutSeconds", json!(9)));
    bundle.edit(CLUSTER_ROLE, &name, &json!({"metadata": {"labels": {"team": "b"}}}));
    let live = bundle.wait_object(hooks, &name, "it is corrected", |live| live["webhooks"][0]["timeoutSeconds"] == 5);
    assert_eq!(live["webhooks"][0]["clientConfig"]["caBundle"], "Y2E=");
    let live = bundle.wait_object(CLUSTER_ROLE, &name, "it is corrected", |it| it["metadata"]["labels"]["team"] == "a");
    assert_eq!(live["rules"], json!([rule]));
    assert_eq!(bundle.live(SERVICE_ACCOUNT, "account")["imagePullSecrets"][0]["name"], "pull");
}

fn autoscale(bundle: &Bundle, name: &str, kind: Kind, [min, max]: [u32; 2]) {
    let target = json!({"apiVersion": kind.0, "kind": kind.1, "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max}});
    bundle.site.downstream().apply("platform", &bundle.namespace, &object(AUTOSCALER, name, spec));
}

fn scale(bundle: &Bundle, replicas: u32) {
    edit_as("kube-controller-manager", bundle, DEPLOYMENT, "web/scale", &json!({"spec": {"replicas": replicas}}));
}

#[test]
fn replicas_are_drift_only_outside_the_range_of_an_autoscaler_of_that_workload() {
    let mut bundle = Site::shared().bundle("scaled");
    bundle.manifests([plain("web"), canary()]).deploy();
    autoscale(&bundle, "other-kind", STATEFUL_SET, [1, 9]);
    scale(&bundle, 2);
    wait_drifted(&bundle, &["web"]);

    autoscale(&bundle, "web", DEPLOYMENT, [1, 2]);
    assert_no_drift(&bundle);
    scale(&bundle, 3);
    wait_drifted(&bundle, &["web"]);
    autoscale(&bundle, "web", DEPLOYMENT, [1, 3]);
    bundle.wait_ready();
    bundle.delete_object(AUTOSCALER, "web");
    wait_drifted(&bundle, &["web"]);
}

#[test]
fn a_correction_keeps_autoscaled_replicas() {
    let mut bundle = Site::shared().bundle("scaled");
    bundle.manifests([plain("web")]).correct_drift().deploy();
    autoscale(&bundle, "web", DEPLOYMENT, [1, 2]);
    scale(&bundle, 2);
    bundle.edit(DEPLOYMENT, "web", &set(APP, "image", json!("other")));
    let live =
        bundle.wait_object(DEPLOYMENT, "web", "it is corrected", |it| it.pointer(APP).unwrap()["image"] == IMAGE);
    assert_eq!(live["spec"]["replicas"], 2);
}

#[test]
fn a_job_that_expired_is_not_run_again_but_one_that_was_deleted_is() {
    let site = Site::start();
    let (mut bundle, expiring, lasting) = (site.bundle("jobs"), site.gate(), site.gate());
    let expires = merged(job("expires", expiring.image()), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    bundle.manifests([expires, job("stays", lasting.image()), canary()]).correct_drift().apply().wait_applied();
    lasting.open();
    // This one first, to know that Jobs are watched. One that goes unseen is taken to have expired.
    lasting.wait_for_pods(1);
    bundle.delete_object(JOB, "stays");
    lasting.wait_for_pods(2);
    expiring.wait_for_pods(1);
    bundle.delete_object(JOB, "expires");
    expiring.wait_for_pods(2);

    expiring.open();
    bundle.wait_gone(JOB, "expires");
    assert_no_drift(&bundle);
    site.agent.restart();
    bundle.delete_object(JOB, "stays");
    lasting.wait_for_pods(3);
    assert_no_drift(&bundle);
    assert_eq!((bundle.get(JOB, "expires"), expiring.pods()), (None, 2));
}
