//! Bundles with odd names, values and histories.

use e2e::cluster::FAILS;
use e2e::kind::{CONFIG_MAP, JOB, SECRET};
use e2e::objects::{IMAGE, annotated, config_map, hook, job, merged, object, secret};
use e2e::site::unique;
use e2e::{Site, condition};
use serde_json::{Value, json};

use super::{last_revision, prepare, refusal, wait_retrying, yaml};
use crate::drift::{assert_no_drift, canary, plain};

#[test]
fn a_revert_undoes_an_upgrade_that_failed_before_or_after_it_wrote() {
    let mut bundle = Site::shared().bundle("revert");
    let good = [config_map("settings", "one")];
    bundle.chart(good.clone()).deploy();
    refusal(bundle.chart([config_map("settings", "{{ fail `early` }}")]), "early");
    bundle.chart(good.clone()).deploy();
    bundle.wait_status("the failure is cleared", |status| condition(status, "Installed")["status"] == "True");
    assert_eq!(last_revision(&bundle), 1);

    let late = [config_map("settings", "two"), config_map("added", ""), hook("check", "post-upgrade", FAILS)];
    wait_retrying(bundle.chart(late), "check failed");
    assert_eq!(bundle.value("settings"), "two");
    bundle.chart(good).correct_drift().deploy();
    assert_eq!(bundle.value("settings"), "one");
    bundle.wait_gone(CONFIG_MAP, "added");
}

#[test]
fn a_long_name_with_dots_is_deployed_corrected_and_removed() {
    let (site, namespace) = (Site::shared(), unique("long"));
    let mut bundle = site.bundle_named(&format!("{namespace}.v1.{}", "x".repeat(49)), &namespace);
    let status = bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    let release = status["release"].as_str().unwrap().split(['/', ':']).nth(1).unwrap();
    assert!(release.len() == 53 && release.starts_with(&format!("{namespace}-v1-x")), "{release}");
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    bundle.delete();
    bundle.wait_gone(CONFIG_MAP, "settings");
}

#[test]
fn values_keep_their_types_and_a_null_removes_a_default() {
    let mut bundle = Site::shared().bundle("types");
    let source = "gone: null\nfrom: {list: [b], text: '1.10', flag: 'yes', big: 9007199254740991, empty: {}}";
    prepare(&bundle, [secret("values", &[("values.yaml", source)]), secret("empty", &[("values.yaml", "# none")])]);
    let sources = ["values", "empty"].map(|name| json!({"secretKeyRef": {"name": name}}));
    bundle.chart([]).file("values.yaml", "gone: default\nstays: default");
    bundle.file(
        "templates/a.yaml",
        "{kind: ConfigMap, apiVersion: v1, metadata: {name: a}, data: {value: {{ toJson .Values | quote }} } }",
    );
    let inline = json!({"on": "off", "a.b": "c,d=e", "text": "{{ .Release.Name }}\n", "ratio": 0.5, "from": {"list": ["a", "c"]}});
    bundle.values(inline.clone()).options(json!({"helm": {"valuesFrom": sources}})).deploy();
    let from = json!({"list": ["b"], "text": "1.10", "flag": "yes", "big": 9_007_199_254_740_991_u64, "empty": {}});
    let expected = merged(inline, json!({"stays": "default", "from": from}));
    assert_eq!(serde_json::from_str::<Value>(&bundle.value("a")).unwrap(), expected);
}

#[test]
fn a_chart_that_renders_at_random_is_no_drift_and_is_corrected_to_what_was_deployed() {
    let mut bundle = Site::shared().bundle("random");
    let login = object(SECRET, "login", json!({"stringData": {"password": "{{ randAlphaNum 16 }}"}}));
    bundle.chart([login, canary()]).correct_drift().deploy();
    let data = bundle.live(SECRET, "login")["data"].take();
    bundle.delete_object(SECRET, "login");
    bundle.wait_object(SECRET, "login", "it is back", |live| live["data"] == data);
    assert_no_drift(&bundle);
}

#[test]
fn hooks_in_raw_yaml_run_at_their_events_and_tests_never() {
    let site = Site::shared();
    let (mut bundle, tests, farewell) = (site.bundle("hooks"), site.gate(), site.gate());
    let hooks = [
        hook("test", "test", tests.image()),
        hook("farewell", "pre-delete", farewell.image()),
        hook("welcome", "pre-install", IMAGE),
    ];
    bundle.manifests(hooks.into_iter().chain([config_map("settings", "one")])).deploy();
    bundle.wait_synced();
    assert_eq!(site.downstream().list(JOB, &bundle.namespace, "").len(), 1);
    bundle.delete();
    farewell.wait_for_pods(1);
    assert_eq!(bundle.value("settings"), "one");
    farewell.open();
    bundle.wait_gone(CONFIG_MAP, "settings");
    assert_eq!(tests.pods(), 0);
}

#[test]
fn a_list_in_a_template_is_watched_item_by_item() {
    let mut bundle = Site::shared().bundle("list");
    let list =
        json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [config_map("a", "one"), config_map("b", "one")]});
    bundle.chart([list]).correct_drift().deploy();
    bundle.edit_value("b", "edited");
    bundle.wait_value("b", "one");
}

#[test]
fn an_object_that_is_in_the_bundle_twice_starts_no_fight() {
    let mut bundle = Site::shared().bundle("twice");
    bundle.file("a.yaml", yaml(&config_map("settings", "a"))).file("b.yaml", yaml(&config_map("settings", "b")));
    bundle.manifests([canary()]).correct_drift().deploy();
    assert_no_drift(&bundle);
    assert_eq!(bundle.status()["resourceCounts"]["ready"], 2);
}

#[test]
fn common_mistakes_are_refused_at_the_first_attempt() {
    let site = Site::shared();
    let limits = json!({"spec": {"template": {"spec": {"containers": [{"name": "a", "image": "a", "resources": {"limits": {"memory": "1GB"}}}]}}}});
    let mistakes = [
        (merged(plain("web"), limits), "quantities"),
        (merged(config_map("a", ""), json!({"data": {"port": 80}})), "port"),
        (merged(config_map("a", ""), json!({"metadata": {"labels": {"version": "1.5+a"}}})), "label"),
        (merged(config_map("a", ""), json!({"metadata": {"name": null}})), "name"),
        (merged(config_map("a", ""), json!({"apiVersion": null})), "apiVersion"),
        (config_map("Not_A_Name", ""), "Not_A_Name"),
        (config_map("a/b", ""), "a/b"),
        (annotated(job("job", IMAGE), "not a key", ""), "not a key"),
    ];
    let bundles = mistakes.map(|(object, cause)| {
        let mut bundle = site.bundle("mistake");
        bundle.manifests([object]).apply();
        (bundle, cause)
    });
    for (bundle, cause) in &bundles {
        bundle.wait_false("Installed", cause);
        assert!(last_revision(bundle) <= 1);
    }
}
