//! Ignore rules: by annotation, agent-wide and in the bundle's options.

use e2e::kind::{CONFIG_MAP, DEPLOYMENT};
use e2e::objects::{IMAGE, annotated, config_map, merged};
use e2e::{Site, condition, run};
use serde_json::{Value, json};

use super::{APP, assert_no_drift, canary, edit_as, plain, set, wait_drifted, workload};

fn pair(name: &str) -> Value {
    merged(config_map(name, "one"), json!({"data": {"other": "one"}}))
}

#[test]
fn annotations_ignore_an_object_its_paths_or_a_manager() {
    let mut bundle = Site::shared().bundle("ignore");
    let paths = "/spec/replicas, /spec/template/spec/containers/*/image";
    bundle.manifests([
        annotated(pair("whole"), "mooring.dev/ignore", "true"),
        annotated(workload("paths", json!({}), json!({"args": ["a"]})), "mooring.dev/ignore-paths", paths),
        annotated(pair("managers"), "mooring.dev/ignore-managers", "tuner,other"),
        canary(),
    ]);
    bundle.correct_drift().deploy();
    bundle.edit_value("whole", "edited");
    bundle.edit(DEPLOYMENT, "paths", &set(APP, "image", json!("other")));
    edit_as("tuner", &bundle, CONFIG_MAP, "managers", &json!({"data": {"other": "tuned"}}));
    assert_no_drift(&bundle);

    bundle.edit(DEPLOYMENT, "paths", &set(APP, "args", json!(["b"])));
    bundle.edit_value("managers", "edited");
    let live = bundle.wait_object(DEPLOYMENT, "paths", "it is back", |it| it.pointer(APP).unwrap()["args"][0] == "a");
    assert_eq!(live.pointer(APP).unwrap()["image"], "other");
    bundle.wait_value("managers", "one");
    assert_eq!(bundle.live(CONFIG_MAP, "managers")["data"]["other"], "tuned");
    assert_eq!(bundle.value("whole"), "edited");
}

#[test]
fn an_annotation_that_is_not_in_the_bundle_hides_nothing() {
    let mut bundle = Site::shared().bundle("ignore");
    bundle.manifests([pair("settings")]).deploy();
    bundle.edit(CONFIG_MAP, "settings", &annotated(json!({"data": {"value": "edited"}}), "mooring.dev/ignore", "true"));
    wait_drifted(&bundle, &["settings"]);
}

#[test]
fn agent_wide_rules_select_by_kind_name_path_and_manager() {
    let rules = "
- {apiVersion: apps/v1, kind: Deployment, paths: [/spec/template/spec/containers/*/image]}
- {kind: ConfigMap, managers: [tuner], paths: [/data/other]}
- {name: scratch}
- {kind: ConfigMap, namespace: elsewhere}";
    let site = Site::builder().env("MOORING_IGNORE_RULES", rules).start();
    let mut bundle = site.bundle("rules");
    let maps = ["tuned", "wrong-path", "wrong-manager", "scratch"].map(pair);
    bundle.manifests(maps.into_iter().chain([plain("web")])).deploy();
    bundle.edit(DEPLOYMENT, "web", &set(APP, "image", json!("other")));
    bundle.edit_value("scratch", "edited");
    edit_as("tuner", &bundle, CONFIG_MAP, "tuned", &json!({"data": {"other": "x"}}));
    edit_as("tuner", &bundle, CONFIG_MAP, "wrong-path", &json!({"data": {"value": "x"}}));
    bundle.edit(CONFIG_MAP, "wrong-manager", &json!({"data": {"other": "x"}}));
    wait_drifted(&bundle, &["wrong-path", "wrong-manager"]);

    bundle.correct_drift().deploy();
    assert_eq!(bundle.live(DEPLOYMENT, "web").pointer(APP).unwrap()["image"], "other");
    assert_eq!(bundle.live(CONFIG_MAP, "tuned")["data"]["other"], "x");
    assert_eq!(bundle.live(CONFIG_MAP, "wrong-manager")["data"]["other"], "one");
}

#[test]
fn compare_patches_match_by_pattern_and_take_effect_without_a_deploy() {
    let mut bundle = Site::shared().bundle("patches");
    bundle.manifests([pair("app-1"), pair("app-2"), pair("gone"), pair("plain"), plain("web")]).deploy();
    for name in ["app-1", "app-2", "plain"] {
        bundle.edit_value(name, "edited");
    }
    bundle.delete_object(CONFIG_MAP, "gone");
    bundle.edit(DEPLOYMENT, "web", &set(APP, "image", json!("other")));
    wait_drifted(&bundle, &["app-1", "app-2", "plain", "gone", "web"]);

    let removals = json!([{"op": "remove", "path": "/data/absent"}, {"op": "remove", "path": "/data/value"}]);
    let patches = json!([
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "app-.*", "operations": removals},
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "operations": [{"op": "ignore"}]},
        {"apiVersion": "apps/v1", "kind": "Deployment", "jsonPointers": [format!("{APP}/image")]},
    ]);
    bundle.options(json!({"diff": {"comparePatches": patches}})).apply();
    wait_drifted(&bundle, &["plain"]);
    bundle.correct_drift().deploy();
    assert_eq!((bundle.value("app-1"), bundle.get(CONFIG_MAP, "gone")), ("edited".into(), None));

    bundle.options(json!({"diff": null})).apply();
    bundle.wait_value("gone", "one");
    bundle.wait_object(DEPLOYMENT, "web", "it is corrected", |live| live.pointer(APP).unwrap()["image"] == IMAGE);
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_malformed_rule_shows_in_the_status_and_hides_no_drift() {
    let mut bundle = Site::shared().bundle("malformed");
    bundle.manifests([annotated(pair("settings"), "mooring.dev/ignore-paths", "data.value")]).deploy();
    assert!(bundle.wait_false("RulesValid", "data.value").contains("settings"));
    bundle.edit_value("settings", "edited");
    bundle.wait_modified();

    let patches = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "(", "operations": [{"op": "ignore"}]}]);
    bundle.manifests([pair("settings")]).options(json!({"diff": {"comparePatches": patches}})).deploy();
    bundle.wait_false("RulesValid", "comparePatches[0]");
    bundle.options(json!({"diff": null})).apply();
    bundle.wait_status("the rules are valid", |status| condition(status, "RulesValid")["status"] != "False");
}

#[test]
fn a_malformed_rule_in_the_settings_stops_the_agent_with_its_cause() {
    for (variable, rules, cause) in [
        ("MOORING_IGNORE_RULES", "[{kind: Secret, path: [/data]}]", "path"),
        ("MOORING_IGNORE_RULES", "[{kind: Secret, paths: [data.key]}]", "data.key"),
        ("MOORING_HEALTH_RULES", "[{kind: Database, healthy: 'status.phase =='}]", "Database"),
    ] {
        let site = Site::builder().env(variable, rules).build();
        let message = run(&mut site.agent.command()).failure();
        assert!(message.contains(cause), "{message}");
    }
}
