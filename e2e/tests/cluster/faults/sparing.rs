//! What must outlive a removal, an upgrade or a failed install that would otherwise take it along.

use e2e::cluster::FAILS;
use e2e::kind::{BUNDLE_DEPLOYMENT, CONFIG_MAP, NAMESPACE};
use e2e::objects::{annotated, config_map, hook, merged, namespace};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use super::running;

fn placed(name: &str, namespace: &str) -> Value {
    merged(config_map(name, "one"), json!({"metadata": {"namespace": namespace}}))
}

/// How many of the bundle's deploys and removals have come as far as the objects that others may be working on.
fn turns(bundle: &Bundle) -> usize {
    let is_its_own = |line: &&str| line.split([' ', '=', '"']).any(|word| word == bundle.name);
    bundle.site.agent.log().lines().filter(|line| line.contains("asked for its turn")).filter(is_its_own).count()
}

#[track_caller]
fn is_intact(bundle: &Bundle, namespace: &str) -> bool {
    bundle.get(NAMESPACE, namespace).is_some_and(|live| live["metadata"]["deletionTimestamp"].is_null())
}

#[test]
fn a_namespace_goes_with_its_bundle_unless_something_in_it_must_stay() {
    let site = Site::shared();
    let (mut owner, mut tenant) = (site.bundle("landlord"), site.bundle("lodger"));
    let [empty, keeping, let_out] = ["empty", "keeping", "let"].map(|use_| format!("{}-{use_}", owner.name));
    let kept = annotated(placed("kept", &keeping), "helm.sh/resource-policy", "keep");
    let namespaces = [&empty, &keeping, &let_out].map(|name| namespace(name));
    owner.manifests(namespaces.into_iter().chain([placed("own", &empty), kept])).deploy();
    tenant.manifests([placed("lodged", &let_out)]).deploy();

    owner.delete();
    owner.wait_uninstalled();
    assert_eq!([&empty, &keeping, &let_out].map(|name| is_intact(&owner, name)), [false, true, true]);
}

#[test]
fn a_namespace_stays_for_the_objects_of_a_removal_that_is_held() {
    let site = Site::shared();
    let (mut owner, mut tenant) = (site.bundle("landlord"), site.bundle("lodger"));
    let let_out = format!("{}-let", owner.name);
    owner.manifests([namespace(&let_out)]).deploy();
    tenant.manifests([placed("lodged", &let_out)]).deploy();
    tenant.wait_synced();
    tenant.annotate_monitor("mooring.dev/removal", "cancel");
    site.barrier();
    tenant.delete();
    tenant.wait_held("Cancelled");

    owner.delete();
    owner.wait_uninstalled();
    assert!(is_intact(&owner, &let_out));
}

#[test]
fn a_namespace_stays_for_a_bundle_that_is_just_moving_in() {
    let site = Site::builder().arg("--debug").start();
    let (mut owner, mut tenant, gate) = (site.bundle("landlord"), site.bundle("lodger"), site.gate());
    let let_out = format!("{}-let", owner.name);
    owner.manifests([namespace(&let_out)]).deploy();
    tenant.chart([placed("lodged", &let_out), hook("prepare", "pre-install", gate.image())]).apply();
    gate.wait_for_pods(1);

    owner.delete();
    site.eventually("the removal waits, or is through", || turns(&owner) > 1);
    gate.open();
    owner.wait_uninstalled();
    assert!(is_intact(&owner, &let_out));
    tenant.wait_ready();
}

#[test]
fn a_namespace_that_leaves_a_bundle_stays_while_the_bundle_uses_it() {
    let mut bundle = Site::shared().bundle("outgrown");
    let own = bundle.namespace.clone();
    let [empty, used] = ["empty", "used"].map(|use_| format!("{own}-{use_}"));
    bundle.manifests([namespace(&own), namespace(&empty), namespace(&used), placed("settings", &used)]).deploy();
    bundle.manifests([placed("settings", &used)]).deploy();
    assert_eq!([&own, &empty, &used].map(|name| is_intact(&bundle, name)), [true, false, true]);
}

#[test]
fn an_atomic_install_that_fails_leaves_the_objects_that_a_removal_had_kept() {
    let mut bundle = Site::shared().bundle("returned");
    bundle.chart([config_map("data", "precious")]).options(json!({"keepResources": true})).deploy();
    let uid = bundle.uid(CONFIG_MAP, "data");
    bundle.delete();
    bundle.wait_uninstalled();

    bundle.chart([config_map("data", "precious"), hook("check", "post-install", FAILS)]);
    bundle.options(json!({"helm": {"atomic": true}})).apply().wait_false("Deployed", "check failed");
    bundle.site.barrier();
    assert_eq!(bundle.uid(CONFIG_MAP, "data"), uid);
}

#[test]
fn objects_are_not_left_to_the_sweep_when_the_upgrade_that_set_keep_resources_failed() {
    let mut bundle = Site::shared().bundle("half-kept");
    let mark = |bundle: &Bundle| bundle.live(CONFIG_MAP, "data")["metadata"]["annotations"]["mooring.dev/agent"].take();
    bundle.chart([config_map("data", "precious")]).deploy();
    bundle.chart([config_map("data", "precious"), hook("check", "pre-upgrade", FAILS)]);
    bundle.options(json!({"keepResources": true})).apply().wait_false("Deployed", "check failed");
    assert!(mark(&bundle).is_string());

    bundle.delete();
    bundle.wait_uninstalled();
    assert_eq!(mark(&bundle), Value::Null);
}

#[test]
fn an_object_that_moves_to_another_bundle_during_an_uninstall_is_there_afterwards() {
    let site = Site::builder().arg("--debug").start();
    let (mut old, gate) = (site.bundle("mover"), site.gate());
    old.chart([config_map("moving", "old"), hook("farewell", "pre-delete", gate.image())]).deploy();
    let mut new = site.bundle_named(&format!("{}-new", old.name), &old.namespace);
    new.manifests([config_map("settings", "one")]).deploy();

    old.delete();
    gate.wait_for_pods(1);
    new.manifests([config_map("settings", "one"), config_map("moving", "new")]).apply();
    site.eventually("the upgrade waits, or is through", || turns(&new) > 1);
    gate.open();
    old.wait_uninstalled();
    new.wait_ready();
    assert_eq!(new.value("moving"), "new");
}

#[test]
fn a_bundle_that_is_restored_during_its_uninstall_is_installed_again() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("restored"), site.gate());
    let status = bundle.chart([config_map("settings", "one"), hook("farewell", "pre-delete", gate.image())]).deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");
    bundle.wait_synced();
    bundle.delete();
    gate.wait_for_pods(1);

    bundle.apply();
    let name = format!("{}/status", bundle.name);
    site.upstream().patch(BUNDLE_DEPLOYMENT, &site.cluster_namespace, &name, &json!({"status": status}));
    site.barrier();
    gate.open();
    bundle.wait_object(CONFIG_MAP, "settings", "it is made anew", |live| live["metadata"]["uid"] != uid);
}

#[test]
fn a_removal_that_waits_for_its_turn_can_still_be_cancelled() {
    let site = Site::start();
    let (mut bundle, gate) = (running(&site, "queued"), site.gate().running());
    bundle.chart([config_map("settings", "one"), hook("migrate", "pre-upgrade", gate.image())]).apply();
    gate.wait_for_pods(1);
    bundle.delete();
    site.barrier();
    bundle.annotate_monitor("mooring.dev/removal", "cancel");
    site.barrier();

    gate.open();
    bundle.wait_held("Cancelled");
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn a_removal_that_waits_for_another_release_can_still_be_cancelled() {
    let site = Site::builder().arg("--debug").start();
    let (mut old, gate) = (site.bundle("mover"), site.gate());
    old.manifests([config_map("moving", "old"), config_map("data", "precious")]).deploy();
    let mut new = site.bundle_named(&format!("{}-new", old.name), &old.namespace);
    new.chart([config_map("settings", "one")]).deploy();
    new.chart([config_map("moving", "new"), hook("migrate", "pre-upgrade", gate.image())]).apply();
    gate.wait_for_pods(1);
    old.delete();
    site.eventually("the removal waits for the upgrade", || turns(&old) > 1);
    old.annotate_monitor("mooring.dev/removal", "cancel");
    site.barrier();

    gate.open();
    old.wait_held("Cancelled");
    assert_eq!(old.value("data"), "precious");
}
