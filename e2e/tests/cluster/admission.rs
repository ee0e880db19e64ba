//! What admission webhooks do to the agent's writes is no drift, and their outages pass.

mod webhook;

use e2e::kind::DEPLOYMENT;
use e2e::objects::IMAGE;
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use self::webhook::Webhook;
use crate::drift::{POD, assert_no_drift, canary, plain, set, wait_drifted, wait_event, workload};

/// As a mesh, a registry mirror and a scheduling policy do together. Doing it twice changes nothing more.
fn mutate(spec: &mut Value) {
    let pod = &mut spec["template"]["spec"];
    let containers = pod["containers"].as_array_mut().unwrap();
    if containers[0]["name"] != "proxy" {
        containers.insert(0, json!({"name": "proxy", "image": "proxy"}));
    }
    let app = &mut containers[1];
    if app["image"] == IMAGE {
        app["image"] = format!("mirror/{IMAGE}").into();
    }
    app["resources"]["limits"]["cpu"] = "2".into();
    app["env"] = json!([{"name": "KEPT", "value": app["env"][0]["value"]}]);
    pod["nodeSelector"]["pool"] = "shared".into();
    let tolerations = pod["tolerations"].as_array_mut().unwrap();
    if tolerations.iter().all(|toleration| toleration["key"] != "shared") {
        tolerations.insert(0, json!({"key": "shared"}));
    }
}

fn web() -> Value {
    let env = json!([{"name": "KEPT", "value": "1"}, {"name": "FORBIDDEN", "value": "1"}]);
    let pod = json!({"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "own"}]});
    workload("web", pod, json!({"args": ["-a"], "env": env, "resources": {"limits": {"cpu": "8"}}}))
}

/// What the webhook does, less the removal of a declared element, which leaves no trace of who did it.
fn mutate_without_removing(spec: &mut Value) {
    let env = spec.pointer("/template/spec/containers").unwrap().as_array().unwrap().last().unwrap()["env"].clone();
    mutate(spec);
    spec["template"]["spec"]["containers"][1]["env"] = env;
}

fn hides_no_drift_and_makes_none(operations: &[&str], mutation: webhook::Mutation, is_client_side: bool) {
    let mut bundle = Site::shared().bundle("admitted");
    let _webhook = Webhook::start(&bundle, operations, mutation);
    bundle.manifests([web(), canary()]).options(json!({"helm": {"takeOwnership": is_client_side}})).deploy();
    assert_no_drift(&bundle);
    let admitted = bundle.live(DEPLOYMENT, "web")["spec"].take();
    assert_eq!(admitted["template"]["spec"]["containers"][1]["image"], format!("mirror/{IMAGE}"));
    let wait_admitted = |bundle: &Bundle| {
        bundle.wait_object(DEPLOYMENT, "web", "it is as it was admitted", |live| live["spec"] == admitted);
        assert_no_drift(bundle);
    };

    bundle.edit(DEPLOYMENT, "web", &set(POD, "containers/1/args/-", json!("--debug")));
    wait_drifted(&bundle, &["web"]);
    wait_admitted(bundle.correct_drift().apply());
    bundle.delete_object(DEPLOYMENT, "web");
    wait_admitted(&bundle);
    if operations.contains(&"UPDATE") {
        bundle.edit(DEPLOYMENT, "web", &set(POD, "containers/1/image", json!("other")));
        bundle.edit(DEPLOYMENT, "web", &set(POD, "tolerations/-", json!({"key": "more"})));
        wait_admitted(&bundle);
    }
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_webhook_on_every_write_makes_no_drift() {
    hides_no_drift_and_makes_none(&["CREATE", "UPDATE"], mutate, false);
}

#[test]
fn a_webhook_on_creation_alone_makes_no_drift() {
    hides_no_drift_and_makes_none(&["CREATE"], mutate_without_removing, false);
}

#[test]
fn a_webhook_that_removes_a_field_on_creation_alone_makes_no_drift() {
    hides_no_drift_and_makes_none(&["CREATE"], mutate, false);
}

#[test]
fn a_webhook_makes_no_drift_in_a_client_side_release() {
    hides_no_drift_and_makes_none(&["CREATE", "UPDATE"], mutate, true);
    hides_no_drift_and_makes_none(&["CREATE"], mutate_without_removing, true);
}

#[test]
fn a_webhook_that_is_down_delays_a_deploy_and_a_correction_and_hides_no_drift() {
    let mut bundle = Site::shared().bundle("outage");
    let webhook = Webhook::start(&bundle, &["CREATE", "UPDATE"], |_| {});
    webhook.set_down(true);
    bundle.manifests([plain("web"), canary()]).apply().wait_false("Deployed", "failed calling webhook");
    webhook.set_down(false);
    bundle.wait_ready();

    webhook.set_down(true);
    // The scale subresource is not among the webhook's rules.
    bundle.edit(DEPLOYMENT, "web/scale", &json!({"spec": {"replicas": 1}}));
    wait_drifted(&bundle, &["web"]);
    bundle.correct_drift().apply().wait_false("Ready", "failed calling webhook");
    webhook.set_down(false);
    bundle.wait_object(DEPLOYMENT, "web", "it is scaled back", |live| live["spec"]["replicas"] == 0);
    wait_event(&bundle, "DriftCorrected");
}

#[test]
fn healthz_fails_while_a_correction_is_stuck() {
    let site = Site::builder().env("MOORING_STUCK_AFTER", "1s").start();
    let mut bundle = site.bundle("hanging");
    // Only the correction has both the bundle's image and the pause.
    let _webhook = Webhook::start(&bundle, &["CREATE", "UPDATE"], |spec| {
        if spec["paused"] == true && spec["template"]["spec"]["containers"][0]["image"] == IMAGE {
            std::thread::park();
        }
    });
    bundle.manifests([plain("web")]).correct_drift().deploy();
    site.eventually("it is healthy", || site.agent.probe("/healthz") == Some(200));
    let edit = json!([
        {"op": "add", "path": "/spec/paused", "value": true},
        {"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "edited"},
    ]);
    bundle.edit(DEPLOYMENT, "web", &edit);
    site.eventually("it is not healthy", || site.agent.probe("/healthz") == Some(503));
}
