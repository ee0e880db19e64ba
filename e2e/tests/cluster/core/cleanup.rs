//! A release goes with its bundle.

use e2e::kind::{CONFIG_MAP, DEPLOYMENT, NAMESPACE};
use e2e::objects::{IMAGE, config_map, deployment};
use e2e::{Record, Site};
use serde_json::json;

#[test]
fn deleting_a_bundle_removes_its_objects_and_records_but_not_its_namespace() {
    let site = Site::shared();
    let mut bundle = site.bundle("delete");
    bundle.manifests([config_map("settings", "one"), deployment("web", IMAGE)]).correct_drift().deploy();
    bundle.wait_synced();
    site.downstream().create(&bundle.namespace, &config_map("bystander", "stays"));

    bundle.delete();
    bundle.wait_uninstalled();
    site.eventually("the DriftMonitor is gone", || bundle.monitor().is_none());
    assert!(bundle.get(CONFIG_MAP, "settings").is_none());
    bundle.wait_gone(DEPLOYMENT, "web");
    assert_eq!(bundle.value("bystander"), "stays");
    assert_eq!(bundle.live(NAMESPACE, &bundle.namespace)["status"]["phase"], "Active");
}

#[test]
fn with_keep_resources_only_the_records_go() {
    let mut bundle = Site::shared().bundle("keep");
    bundle.manifests([config_map("settings", "one")]).options(json!({"keepResources": true})).deploy();
    bundle.delete();
    bundle.wait_uninstalled();
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn a_bundle_that_moves_to_another_namespace_leaves_nothing_in_the_first() {
    let site = Site::shared();
    let mut before = site.bundle("move");
    before.manifests([config_map("settings", "one")]).deploy();
    let mut after = site.bundle_named(&before.name, &format!("{}-moved", before.namespace));
    after.manifests([config_map("settings", "one")]).deploy();

    before.wait_uninstalled();
    assert!(before.get(CONFIG_MAP, "settings").is_none());
    assert_eq!(after.value("settings"), "one");
}

#[test]
fn start_up_removes_what_was_deleted_meanwhile_and_nothing_else() {
    let (site, neighbour) = (Site::start(), Site::shared());
    let (mut deleted, mut kept, mut theirs) = (site.bundle("deleted"), site.bundle("kept"), neighbour.bundle("theirs"));
    for bundle in [&mut deleted, &mut kept, &mut theirs] {
        bundle.manifests([config_map("settings", "one")]).deploy();
    }
    site.files.write("chart/Chart.yaml", "apiVersion: v2\nname: manual\nversion: 1.0.0\n");
    site.files.write("chart/templates/manual.yaml", format!("{:#}", config_map("manual", "stays")));
    let chart = site.files.join("chart");
    site.downstream().helm(&["install", "manual", chart.to_str().unwrap(), "--namespace", &kept.namespace]).success();

    assert!(site.agent.stop().success());
    deleted.delete();
    site.agent.start();
    deleted.wait_uninstalled();
    site.barrier();

    assert!(deleted.get(CONFIG_MAP, "settings").is_none());
    assert_eq!(kept.revisions(), [(1, "deployed".into())]);
    assert_eq!(theirs.revisions(), [(1, "deployed".into())]);
    assert_eq!(kept.value("manual"), "stays");
}

#[test]
fn the_periodic_collection_finds_a_release_that_no_event_tells_of() {
    let site = Site::builder().config(json!({"garbageCollectionInterval": "1s"})).start();
    let mut bundle = site.bundle("restored");
    bundle.manifests([config_map("settings", "one")]).deploy();
    let mut backup = bundle.wait_record("deployed");
    // With an old time in it, the record would be held as a restored one.
    backup.release["info"].as_object_mut().unwrap().remove("last_deployed");
    bundle.delete();
    bundle.wait_uninstalled();
    site.eventually("the DriftMonitor is gone", || bundle.monitor().is_none());

    Record::store(site.downstream(), &backup.release);
    // Its ledger has gone with it, and anyone in the namespace could have written this record.
    bundle.wait_held("Unvouched");
    site.cli(&["removals", "--confirm", &bundle.name]).success();
    bundle.wait_uninstalled();
}
