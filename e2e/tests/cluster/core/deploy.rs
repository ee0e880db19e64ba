//! Installs, upgrades, and the status that the manager reads.

use e2e::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP, DEPLOYMENT, SERVICE};
use e2e::objects::{IMAGE, config_map, deployment, hook, merged, service};
use e2e::{Site, condition};
use serde_json::{Value, json};

#[test]
fn raw_yaml_becomes_a_release_that_fleet_would_recognise() {
    let site = Site::shared();
    let mut bundle = site.bundle("raw");
    bundle.manifests([config_map("settings", "{{ literal }}")]).commit("0123456789abcdef0123").deploy();

    let live = bundle.live(CONFIG_MAP, "settings");
    assert_eq!(live["data"]["value"], "{{ literal }}");
    let set_id = format!("default-{}-{}", bundle.name, site.scope);
    assert_eq!(live["metadata"]["annotations"]["objectset.rio.cattle.io/id"], set_id);
    assert_eq!(live["metadata"]["labels"]["objectset.rio.cattle.io/hash"].as_str().map(str::len), Some(40));

    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
    let record = bundle.wait_record("deployed");
    assert_eq!(record.annotation("fleet.cattle.io/bundle-id"), Some(&*bundle.name));
    assert_eq!(record.annotation("fleet.cattle.io/agent-namespace"), Some(&*site.namespace));
    assert_eq!(record.annotation("fleet.cattle.io/commit"), Some("0123456789abcdef0123"));
    assert_eq!(record.annotation("fleet.cattle.io/keep-resources"), Some("false"));
    assert_eq!(record.release["chart"]["metadata"]["version"], "v0.0.0+git-0123456789ab");

    let listed = site.downstream().helm(&["list", "--namespace", &bundle.namespace, "--output", "json"]).json();
    assert_eq!((&listed[0]["name"], &listed[0]["status"]), (&json!(bundle.name), &json!("deployed")));
}

#[test]
fn inline_values_win_over_the_charts_until_they_leave_the_bundle() {
    let mut bundle = Site::shared().bundle("values");
    bundle.chart([config_map("settings", "{{ .Values.greeting }} {{ .Values.name }}")]);
    bundle.file("values.yaml", "greeting: hello\nname: nobody\n").values(json!({"name": "world"})).deploy();
    assert_eq!(bundle.value("settings"), "hello world");

    bundle.values(Value::Null).deploy();
    assert_eq!(bundle.value("settings"), "hello nobody");
}

#[test]
fn the_status_of_a_ready_bundle_is_whole() {
    let mut bundle = Site::shared().bundle("status");
    let objects = [config_map("settings", "one"), deployment("web", IMAGE), hook("setup", "post-install", IMAGE)];
    let status = bundle.chart(objects).deploy();

    assert_eq!(status["release"], format!("{}/{}:1", bundle.namespace, bundle.name));
    for kind in ["Deployed", "Installed", "Monitored", "Ready"] {
        assert_eq!(condition(&status, kind)["status"], "True", "{kind}");
        assert!(condition(&status, kind)["lastUpdateTime"].is_string(), "{kind}");
    }
    let mut resources = status["resources"].as_array().unwrap().clone();
    resources.sort_by_key(|resource| resource["kind"].to_string());
    let expected = [(CONFIG_MAP, "settings"), (DEPLOYMENT, "web")].map(|(kind, name)| {
        let created = bundle.live(kind, name)["metadata"]["creationTimestamp"].take();
        json!({"apiVersion": kind.0, "kind": kind.1, "namespace": bundle.namespace, "name": name, "createdAt": created})
    });
    assert_eq!(resources, expected);
    assert_eq!((&status["resourceCounts"]["desiredReady"], &status["resourceCounts"]["ready"]), (&json!(2), &json!(2)));
    assert!(status["modifiedStatus"][0].is_null() && status["nonReadyStatus"][0].is_null());
    assert_ne!(status["incompleteState"], true);
}

#[test]
fn a_workload_is_reported_until_its_pods_are_ready() {
    let site = Site::shared();
    let gate = site.gate();
    let mut bundle = site.bundle("rollout");
    bundle.manifests([config_map("settings", "one"), deployment("web", gate.image())]).apply();

    bundle.wait_false("Ready", &format!("deployment.apps {}/web ", bundle.namespace));
    let status = bundle.status();
    assert_ne!(status["ready"], true);
    assert_eq!(condition(&status, "Ready")["reason"], "Error");
    assert_eq!(status["nonReadyStatus"][0]["uid"], bundle.uid(DEPLOYMENT, "web"));
    assert_eq!(status["nonReadyStatus"][0]["summary"]["transitioning"], true);
    assert_eq!((&status["resourceCounts"]["notReady"], &status["resourceCounts"]["ready"]), (&json!(1), &json!(1)));

    gate.open();
    let status = bundle.wait_ready();
    assert!(status["nonReadyStatus"][0].is_null());
    assert_eq!(status["resourceCounts"]["notReady"].as_u64().unwrap_or(0), 0);
}

#[test]
fn an_upgrade_changes_adds_and_removes_objects_in_place() {
    let mut bundle = Site::shared().bundle("upgrade");
    let with_two_keys = merged(config_map("settings", "one"), json!({"data": {"old": "key"}}));
    bundle.manifests([with_two_keys, config_map("dropped", "")]).deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");

    let status = bundle.manifests([config_map("settings", "two"), service("web")]).deploy();
    assert_eq!(status["release"], format!("{}/{}:2", bundle.namespace, bundle.name));
    assert_eq!(bundle.live(CONFIG_MAP, "settings")["data"], json!({"value": "two"}));
    assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
    assert!(bundle.get(SERVICE, "web").is_some() && bundle.get(CONFIG_MAP, "dropped").is_none());

    bundle.manifests([config_map("settings", "three")]).deploy();
    assert_eq!(bundle.revisions(), [(2, "superseded".into()), (3, "deployed".into())]);
}

#[test]
fn an_upgrade_wins_over_an_edit_of_the_same_field() {
    let mut bundle = Site::shared().bundle("conflict");
    bundle.manifests([config_map("settings", "one")]).deploy();
    bundle.edit_value("settings", "edited");
    bundle.manifests([config_map("settings", "two")]).deploy();
    assert_eq!(bundle.value("settings"), "two");
}

#[test]
fn a_forced_sync_deploys_again_and_is_echoed() {
    let mut bundle = Site::shared().bundle("force");
    bundle.manifests([config_map("settings", "one")]).deploy();
    let status = bundle.options(json!({"forceSyncGeneration": 7})).deploy();
    assert_eq!(status["syncGeneration"], 7);
    assert_eq!(bundle.wait_record("deployed").revision, 2);
}

#[test]
fn a_lost_status_is_written_again_without_a_deploy() {
    let site = Site::shared();
    let mut bundle = site.bundle("lost");
    bundle.manifests([config_map("settings", "one")]).deploy();
    let blank = json!([{"op": "replace", "path": "/status", "value": {}}]);
    site.upstream().patch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, &format!("{}/status", bundle.name), &blank);
    bundle.wait_ready();
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_paused_bundle_is_not_deployed_until_it_goes_on() {
    let site = Site::shared();
    for switch in ["paused", "offSchedule", "waitingForValues"] {
        let mut bundle = site.bundle("paused");
        bundle.manifests([config_map("settings", "one")]).spec(json!({switch: true})).apply();
        site.barrier();
        assert_eq!(bundle.revisions(), [], "{switch}");
        bundle.spec(json!({switch: null})).deploy();
    }
}

#[test]
fn a_bundle_waits_for_the_one_it_depends_on() {
    let site = Site::shared();
    let gate = site.gate();
    let (mut database, mut app) = (site.bundle("database"), site.bundle("app"));
    database.manifests([deployment("database", gate.image())]).apply();
    app.manifests([config_map("settings", "one")]).spec(json!({"dependsOn": [{"name": database.name}]})).apply();

    app.wait_false("Deployed", &format!("dependent bundle(s) are not ready: [{}]", database.name));
    assert_eq!(app.revisions(), []);
    gate.open();
    app.wait_ready();
}

#[test]
fn a_slow_deploy_delays_no_other_bundles_status_or_correction() {
    let site = Site::builder().env("BUNDLEDEPLOYMENT_RECONCILER_WORKERS", "1").start();
    let (mut quick, mut slow, gate) = (site.bundle("quick"), site.bundle("slow"), site.gate());
    quick.manifests([config_map("settings", "one")]).correct_drift().deploy();
    slow.chart([config_map("settings", "one"), hook("migrate", "pre-install", gate.image())]).apply();
    gate.wait_for_pods(1);

    quick.delete_object(CONFIG_MAP, "settings");
    quick.wait_value("settings", "one");
    quick.wait_ready();
    assert_eq!(slow.revisions(), [(1, "pending-install".into())]);
    gate.open();
    slow.wait_ready();
}

#[test]
fn helm_asks_for_the_clusters_kinds_once_however_many_objects_it_installs() {
    let site = Site::start();
    let audit = site.audit_downstream();
    site.bundle("many").manifests((0..20).map(|number| config_map(&format!("settings-{number}"), "one"))).deploy();
    let by_helm = audit.work().into_iter().filter(|request| request.user_agent.starts_with("Helm/"));
    assert_eq!(by_helm.filter(|request| request.uri.starts_with("/apis?")).count(), 1);
}

#[test]
fn an_upgrade_deletes_the_last_object_of_an_api_group() {
    let mut bundle = Site::shared().bundle("shrunk");
    bundle.manifests([config_map("settings", "one"), deployment("web", IMAGE)]).deploy();
    bundle.manifests([config_map("settings", "one")]).deploy();
    bundle.wait_gone(DEPLOYMENT, "web");
}
