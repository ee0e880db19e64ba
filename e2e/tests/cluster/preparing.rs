//! A version that waits is prepared, its images are pulled ahead, and outdated nodes are upgraded.

mod node_upgrade;

use e2e::cluster::UNPULLABLE;
use e2e::kind::{CONTENT, NAMESPACE, NODE, POD, SECRET};
use e2e::objects::{IMAGE, config_map, deployment, hook, merged, object, pod, secret};
use e2e::{Bundle, Site, World, condition};
use serde_json::{Value, json};

use crate::bundles::accounts::tenant;
use crate::rollouts::windows::night;

const PULLS: &str = "mooring.dev/pulled-by";

fn set_ready(site: &Site, node: &str, status: &str) {
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    site.downstream().patch_as("kubelet", NODE, "", &format!("{node}/status"), &status);
}

fn site_with_nodes(names: &[&str]) -> Site {
    let site = Site::builder().world(World::start()).env("MOORING_PULL_AHEAD", "true").start();
    for name in names {
        site.downstream().create("", &object(NODE, name, json!({})));
        set_ready(&site, name, "True");
    }
    site
}

#[track_caller]
fn wait_prepared(bundle: &Bundle, reason: &str) -> String {
    let status = bundle.wait_status(reason, |status| condition(status, "Prepared")["reason"] == reason);
    condition(&status, "Prepared")["message"].as_str().unwrap_or_default().into()
}

#[track_caller]
fn wait_pulls(bundle: &Bundle, count: usize) -> Vec<Value> {
    bundle.site.eventually(&format!("{count} Pods pull"), || {
        Some(bundle.site.downstream().list(POD, &bundle.namespace, PULLS)).filter(|pods| pods.len() == count)
    })
}

#[test]
fn a_wrong_tag_never_touches_what_runs_and_a_node_that_is_down_holds_nothing() {
    let site = site_with_nodes(&["up", "failing"]);
    let mut bundle = site.bundle("tags");
    bundle.chart([config_map("settings", "one"), deployment("web", IMAGE)]).deploy();

    bundle.chart([config_map("settings", "two"), hook("migrate", "pre-upgrade", UNPULLABLE)]).apply();
    assert!(wait_prepared(&bundle, "ImagesMissing").contains(UNPULLABLE));
    bundle.wait_status("the manager is told why it waits", |status| {
        condition(status, "Deployed")["message"].as_str().is_some_and(|text| text.contains("ImagePullBackOff"))
    });
    assert_eq!((bundle.value("settings").as_str(), bundle.revisions().len()), ("one", 1));

    // The Pods that a kill leaves are cleared away too.
    site.agent.kill();
    let gate = site.gate();
    bundle.chart([config_map("settings", "three"), deployment("web", gate.image())]).apply();
    site.agent.start();
    gate.wait_for_pods(2);
    let pods = wait_pulls(&bundle, 2);
    set_ready(&site, "failing", "Unknown");
    let on_the_other = pods.iter().find(|pod| pod["spec"]["nodeName"] == "up").unwrap();
    assert_eq!(wait_pulls(&bundle, 1)[0]["metadata"]["uid"], on_the_other["metadata"]["uid"]);
    assert_eq!(bundle.value("settings"), "one");
    gate.open();
    bundle.wait_ready();
    wait_pulls(&bundle, 0);
    bundle.wait_status("nothing waits", |status| condition(status, "Prepared").is_null());
}

#[test]
fn images_are_pulled_under_a_limit_range_that_admits_only_the_likes_of_the_workload() {
    let site = site_with_nodes(&["a"]);
    let mut bundle = site.bundle("ranged");
    let limits = json!([{"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}]);
    let range =
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "ratio"}, "spec": {"limits": limits}});
    let web = |image: &str| {
        let mut web = deployment("web", image);
        web["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "100m"}});
        web
    };
    bundle.manifests([range.clone(), web(IMAGE)]).deploy();
    bundle.manifests([range, web("app:next")]).deploy();
}

#[test]
fn a_paused_version_is_pulled_under_restricted_with_the_secret_that_it_brings_and_checked_again() {
    let (site, restricted) = (site_with_nodes(&["a"]), json!({"pod-security.kubernetes.io/enforce": "restricted"}));
    let (mut bundle, gate) = (site.bundle("paused"), site.gate());
    bundle.chart([config_map("settings", "one")]).deploy();
    site.downstream().patch(NAMESPACE, "", &bundle.namespace, &json!({"metadata": {"labels": restricted}}));

    let login = secret("login", &[(".dockerconfigjson", r#"{"auths": {}}"#)]);
    let spec = json!({"serviceAccountName": "not-yet", "imagePullSecrets": [{"name": "login"}]});
    let web = merged(deployment("web", gate.image()), json!({"spec": {"replicas": 0, "template": {"spec": spec}}}));
    let login = merged(login, json!({"type": "kubernetes.io/dockerconfigjson"}));
    bundle.chart([config_map("settings", "two"), login.clone(), web]).spec(json!({"paused": true})).apply();
    let pod = wait_pulls(&bundle, 1).remove(0);
    assert_eq!(pod["metadata"]["labels"].as_object().unwrap().len(), 1);
    let copy = pod["spec"]["imagePullSecrets"][1]["name"].as_str().unwrap();
    assert_eq!((&bundle.live(SECRET, copy)["data"], bundle.get(SECRET, "login")), (&login["data"], None));
    wait_prepared(&bundle, "PullingImages");

    gate.open();
    assert!(wait_prepared(&bundle, "Prepared").contains("1 image(s) on 1 node(s)"));
    bundle.wait_gone(SECRET, copy);
    gate.close();
    bundle.spec(json!({"paused": null})).apply();
    gate.wait_for_pods(2);
    assert_eq!(bundle.value("settings"), "one");
    gate.open();
    bundle.wait_value("settings", "two");
}

#[test]
fn a_version_is_downloaded_in_its_window_and_deploys_after_a_restart_with_no_link_and_no_pull() {
    let site = site_with_nodes(&["a"]);
    site.agent.set("MOORING_DOWNLOAD_WINDOW", "night");
    let restart = |is_open| {
        site.agent.set("MOORING_WINDOWS", night(is_open));
        site.agent.restart();
    };
    restart(false);
    let (mut bundle, gate) = (site.bundle("nightly"), site.gate());
    bundle.chart([config_map("settings", "one")]).deploy();
    bundle.chart([config_map("settings", "two"), deployment("web", gate.image())]).apply();
    assert!(wait_prepared(&bundle, "AwaitingDownloadWindow").contains("the window night"));
    assert_eq!((bundle.value("settings").as_str(), gate.pods()), ("one", 0));

    let policy = || wait_pulls(&bundle, 1)[0]["spec"]["containers"][0]["imagePullPolicy"].clone();
    restart(true);
    assert_eq!(policy(), "IfNotPresent");
    crate::store::wait_stored(&bundle);
    site.link.cut();
    restart(false);
    gate.wait_for_pods(2);
    assert_eq!((policy(), bundle.value("settings").as_str()), (json!("Never"), "one"));
    gate.open();
    bundle.wait_value("settings", "two");
}

#[test]
fn a_content_is_fetched_by_its_label_and_a_tenant_pulls_only_with_its_own_rights() {
    let site = site_with_nodes(&["a"]);
    let mut bundle = tenant(&site);
    bundle.deploy();
    let running = bundle.files.clone();
    let next = bundle.manifests([config_map("settings", "two"), pod("task", IMAGE)]).content();
    let (name, files) = (bundle.content_name(), std::mem::replace(&mut bundle.files, running));
    let chunks = || site.downstream().list(SECRET, &site.namespace, "mooring.dev/store=chunk-v1").len();
    let before = chunks();
    site.upstream().create("", &next);
    bundle.label("fleet.cattle.io/content-name", &name).apply();
    site.eventually("it is stored", || chunks() > before);

    site.upstream().delete(CONTENT, "", &name);
    bundle.files = files;
    bundle.label("mooring.dev/approval", "required").apply_without_content();
    // The tenant may not create Pods, so the rehearsal of one has seen the files.
    assert!(wait_prepared(&bundle, "WouldFail").contains("forbidden"));
    bundle.annotate_monitor("mooring.dev/approved", &bundle.deployment_id());
    bundle.wait_status("its Pod is refused", |status| {
        let message = condition(status, "Deployed")["message"].as_str().unwrap_or_default();
        message.contains("cannot create a Pod") && message.contains(&format!("{}:{}", site.namespace, bundle.name))
    });
}
