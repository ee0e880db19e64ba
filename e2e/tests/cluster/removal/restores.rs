//! What comes back, by a restore or because the bundle wants it.

use std::time::Duration;

use e2e::Site;
use e2e::kind::{CONFIG_MAP, DRIFT_MONITOR, SECRET};
use e2e::objects::{config_map, merged};
use e2e::wait::pause;
use serde_json::json;

use super::remove;

#[test]
fn an_application_that_is_restored_after_its_bundle_has_gone_waits_for_an_operator() {
    let site = Site::builder().env("MOORING_GC_INTERVAL", "1s").start();
    let mut bundle = site.bundle("backup");
    bundle.manifests([config_map("settings", "one")]).deploy();
    let backup = [
        bundle.live(CONFIG_MAP, "settings"),
        bundle.live(SECRET, &format!("sh.helm.release.v1.{}.v1", bundle.release)),
    ];
    remove(&bundle);
    // A restored record is known by being younger than the deploy that it tells of.
    pause(Duration::from_secs(4));
    for object in backup {
        let as_new = json!({"metadata": {"uid": null, "resourceVersion": null, "creationTimestamp": null}});
        site.downstream().create("", &merged(object, as_new));
    }
    assert!(bundle.wait_held("Restored")["until"].is_null());
    site.barrier();
    assert_eq!(bundle.value("settings"), "one");

    bundle.annotate_monitor("mooring.dev/removal", "confirm");
    bundle.wait_uninstalled();
    bundle.wait_gone(CONFIG_MAP, "settings");
}

#[test]
fn an_upgraded_release_is_not_taken_for_a_restored_one_when_its_drift_monitor_is_lost() {
    let site = Site::start();
    let mut bundle = site.bundle("upgraded");
    bundle.manifests([config_map("settings", "one")]).deploy();
    // Helm gives the second record the first one's time, in a label.
    pause(Duration::from_secs(4));
    bundle.manifests([config_map("settings", "two")]).deploy();
    bundle.wait_synced();
    site.agent.kill();
    site.downstream().delete(DRIFT_MONITOR, &site.namespace, &bundle.name);
    bundle.delete();
    site.agent.start();
    bundle.wait_uninstalled();
}

#[test]
fn an_object_that_was_terminating_when_the_deploy_wrote_it_is_put_back_without_correction() {
    let mut bundle = Site::shared().bundle("terminating");
    bundle.manifests([config_map("settings", "one")]).deploy();
    bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"finalizers": ["example.com/slow"]}}));
    bundle.delete_object(CONFIG_MAP, "settings");
    let uid = bundle.uid(CONFIG_MAP, "settings");
    bundle.manifests([config_map("settings", "two")]).apply().wait_applied();

    bundle.edit(CONFIG_MAP, "settings", &json!({"metadata": {"finalizers": null}}));
    bundle.wait_object(CONFIG_MAP, "settings", "it is made anew", |live| live["metadata"]["uid"] != uid);
    bundle.wait_ready();
    assert_eq!(bundle.value("settings"), "two");
}
