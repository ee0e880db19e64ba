//! Strict mode: what people add or change by hand is drift too.

use e2e::kind::{CONFIG_MAP, DEPLOYMENT, SERVICE};
use e2e::objects::{annotated, config_map, service};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use super::{APP, POD, assert_no_drift, canary, edit_as, plain, set, wait_drifted};

fn edit_by_hand(bundle: &Bundle) {
    edit_as("k9s", bundle, DEPLOYMENT, "default", &set(APP, "imagePullPolicy", json!("Never")));
    bundle.edit(DEPLOYMENT, "added", &set(APP, "env", json!([{"name": "DEBUG", "value": "1"}])));
    bundle.edit(DEPLOYMENT, "added", &set(APP, "securityContext", json!({"privileged": true})));
    bundle.edit(DEPLOYMENT, "added", &set(POD, "containers/0", json!({"name": "debug", "image": "shell"})));
    bundle.edit(SERVICE, "exposed", &json!({"spec": {"type": "NodePort", "sessionAffinity": "ClientIP"}}));
    let kubectl = ["label", "configmap", "settings", "debug=on", "--namespace", &bundle.namespace];
    bundle.site.downstream().kubectl(&kubectl).success();
    edit_as("Mozilla", bundle, CONFIG_MAP, "settings", &json!({"data": {"more": "x"}}));
}

fn state(bundle: &Bundle) -> Value {
    let spec = |kind, name| bundle.live(kind, name)["spec"].take();
    let settings = bundle.live(CONFIG_MAP, "settings");
    let specs = [spec(DEPLOYMENT, "default"), spec(DEPLOYMENT, "added"), spec(SERVICE, "exposed")];
    json!([specs, settings["data"], settings["metadata"]["labels"]])
}

#[test]
fn a_strict_agent_undoes_what_people_add_and_leaves_what_controllers_add() {
    let site = Site::builder().env("MOORING_STRICT", "true").start();
    let mut bundle = site.bundle("strict");
    bundle.manifests([plain("default"), plain("added"), service("exposed"), config_map("settings", ""), canary()]);
    bundle.deploy();
    edit_as("reloader", &bundle, DEPLOYMENT, "added", &set(APP, "workingDir", json!("/srv")));
    edit_as("operator", &bundle, CONFIG_MAP, "settings", &json!({"metadata": {"labels": {"seen": "yes"}}}));
    site.downstream().kubectl(&["rollout", "restart", "deployment/added", "--namespace", &bundle.namespace]).success();
    assert_no_drift(&bundle);

    let before = state(&bundle);
    edit_by_hand(&bundle);
    wait_drifted(&bundle, &["default", "added", "exposed", "settings"]);
    bundle.correct_drift().deploy();
    assert_eq!(state(&bundle), before);
    assert_no_drift(&bundle);
}

#[test]
fn the_annotation_makes_one_object_strict_and_cannot_be_edited_away() {
    let mut bundle = Site::shared().bundle("strict");
    let strict = annotated(config_map("strict", ""), "mooring.dev/strict", "true");
    bundle.manifests([strict, config_map("lax", "")]).correct_drift().deploy();
    bundle.edit(CONFIG_MAP, "lax", &json!({"data": {"more": "x"}}));
    let edit = json!({"data": {"more": "x"}, "metadata": {"annotations": {"mooring.dev/strict": "false"}}});
    bundle.edit(CONFIG_MAP, "strict", &edit);
    bundle.wait_object(CONFIG_MAP, "strict", "the key is gone", |live| live["data"] == json!({"value": ""}));
    bundle.wait_ready();
    assert_eq!(bundle.live(CONFIG_MAP, "lax")["data"]["more"], "x");
}
