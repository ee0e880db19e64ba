//! CRDs with their instances, in `crds/`, and at removal.

use e2e::kind::CRD;
use e2e::objects::{config_map, crd, object};
use e2e::{Bundle, Kind, Site};
use serde_json::{Value, json};

use super::{last_revision, yaml};
use crate::drift::group;

fn widget(bundle: &Bundle, version: &str) -> Value {
    object(Kind(&format!("{}/{version}", group(bundle)), "Widget"), "main", json!({"spec": {"size": 1}}))
}

/// It serves `v1` and `v2`.
fn newer(bundle: &Bundle) -> Value {
    let mut definition = crd(&group(bundle), "Widget");
    let mut second = definition["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = (json!("v2"), json!(false));
    definition["spec"]["versions"].as_array_mut().unwrap().push(second);
    definition
}

fn definition(bundle: &Bundle) -> Option<Value> {
    bundle.get(CRD, &format!("widgets.{}", group(bundle)))
}

#[test]
fn a_crd_and_its_instance_install_and_move_to_a_new_version_at_the_first_attempt() {
    for is_kustomized in [false, true] {
        let mut bundle = Site::shared().bundle("instance");
        if is_kustomized {
            bundle.file("kustomization.yaml", "resources: [manifests.yaml]");
        }
        let objects = [widget(&bundle, "v1"), crd(&group(&bundle), "Widget")];
        bundle.manifests(objects).deploy();
        let first = widget(&bundle, "v1");
        let uid = bundle.uid(Kind::of(&first), "main");
        let objects = [widget(&bundle, "v2"), newer(&bundle)];
        bundle.manifests(objects).deploy();
        assert_eq!((bundle.uid(Kind::of(&first), "main"), last_revision(&bundle)), (uid, 2));
        let operations = bundle.wait_synced()["status"]["operations"].take();
        assert!(operations.as_array().unwrap().iter().all(|it| it["succeeded"] == true), "{operations}");

        bundle.delete();
        bundle.wait_uninstalled();
        assert!(bundle.get(Kind::of(&first), "main").is_none() && definition(&bundle).is_some());
    }
}

#[test]
fn a_crd_goes_with_its_bundle_on_request() {
    let mut bundle = Site::shared().bundle("crd-goes");
    let objects = [widget(&bundle, "v1"), crd(&group(&bundle), "Widget")];
    bundle.manifests(objects).options(json!({"deleteCRDResources": true})).deploy();
    bundle.delete();
    bundle.wait_uninstalled();
    bundle.site.eventually("the CRD is gone", || definition(&bundle).is_none());
}

#[test]
fn an_instance_waits_for_a_crd_from_another_bundle() {
    let site = Site::shared();
    let (mut instance, mut provider) = (site.bundle("early"), site.bundle("provider"));
    let objects = [widget(&instance, "v1")];
    instance.manifests(objects).apply().wait_false("Deployed", "Widget");
    provider.manifests([crd(&group(&instance), "Widget")]).deploy();
    instance.wait_ready();
}

#[test]
fn a_deleted_crd_comes_back_with_its_instance() {
    let mut bundle = Site::shared().bundle("crd-lost");
    let instance = widget(&bundle, "v1");
    let objects = [instance.clone(), crd(&group(&bundle), "Widget")];
    bundle.manifests(objects).deploy();
    bundle.delete_object(CRD, &format!("widgets.{}", group(&bundle)));
    bundle.wait_status("both are missing", |status| status["resourceCounts"]["missing"] == 2);
    bundle.correct_drift().deploy();
    bundle.edit(Kind::of(&instance), "main", &json!({"spec": {"size": 2}}));
    bundle.wait_object(Kind::of(&instance), "main", "it is corrected", |live| live["spec"]["size"] == 1);
}

#[test]
fn the_crds_folder_is_upgraded_only_with_the_setting_and_never_deleted() {
    let upgrading = Site::builder().env("MOORING_UPGRADE_CRDS", "true").start();
    for (site, versions) in [(Site::shared(), 1), (&upgrading, 2)] {
        let mut bundle = site.bundle("crds");
        let (old, new, instance) = (crd(&group(&bundle), "Widget"), newer(&bundle), widget(&bundle, "v1"));
        bundle.chart([instance]).file("crds/widget.yaml", yaml(&old)).options(json!({"deleteCRDResources": true}));
        bundle.deploy();
        let instance = widget(&bundle, &format!("v{versions}"));
        bundle.chart([instance]).file("crds/widget.yaml", yaml(&new)).deploy();
        assert_eq!(definition(&bundle).unwrap()["spec"]["versions"].as_array().unwrap().len(), versions);

        bundle.files.remove("crds/widget.yaml");
        bundle.chart([config_map("settings", "")]).deploy();
        bundle.delete();
        bundle.wait_uninstalled();
        assert!(definition(&bundle).unwrap()["metadata"]["deletionTimestamp"].is_null());
    }
}
