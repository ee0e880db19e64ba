//! The namespace options.

use e2e::kind::{CLUSTER_ROLE, CONFIG_MAP, NAMESPACE};
use e2e::objects::{IMAGE, annotated, config_map, merged, namespace, object, pod};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use super::{prepare, refusal, wait_retrying};
use crate::drift::edit_as;

fn placed(name: &str, namespace: &str) -> Value {
    merged(config_map(name, "one"), json!({"metadata": {"namespace": namespace}}))
}

fn metadata(bundle: &Bundle) -> Value {
    bundle.live(NAMESPACE, &bundle.namespace)["metadata"].take()
}

#[test]
fn the_default_namespace_is_only_for_objects_that_name_none() {
    let mut bundle = Site::shared().bundle("default");
    let other = format!("{}-other", bundle.name);
    bundle.manifests([config_map("settings", "one"), placed("settings", &other), namespace(&other)]);
    bundle.correct_drift().deploy();
    let cluster = bundle.site.downstream();
    cluster.delete(CONFIG_MAP, &other, "settings");
    bundle.site.eventually("it is back", || cluster.get(CONFIG_MAP, &other, "settings"));
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn a_forced_namespace_takes_every_object_and_hook_and_refuses_cluster_scoped_ones() {
    let mut bundle = Site::shared().bundle("forced");
    let name = bundle.name.clone();
    let hook = annotated(placed("hook", "default"), "helm.sh/hook", "pre-install");
    bundle.options(json!({"namespace": name, "defaultNamespace": format!("{name}-unused")}));
    bundle.chart([placed("settings", "default"), hook]).deploy();
    assert_eq!([bundle.value("settings"), bundle.value("hook")], ["one", "one"]);
    assert_eq!(bundle.get(NAMESPACE, &format!("{name}-unused")), None);

    let role = object(CLUSTER_ROLE, &name, json!({"metadata": {"namespace": name}}));
    refusal(bundle.chart([config_map("settings", "two"), role]), &name);
    assert_eq!((bundle.get(CLUSTER_ROLE, &name), bundle.value("settings")), (None, "one".into()));
}

#[test]
fn a_namespace_that_may_not_be_created_is_waited_for() {
    let mut bundle = Site::shared().bundle("uncreated");
    bundle.manifests([config_map("settings", "")]).options(json!({"createNamespace": false}));
    wait_retrying(&bundle, &bundle.namespace);
    assert_eq!(bundle.get(NAMESPACE, &bundle.namespace), None);
    prepare(&bundle, []);
    bundle.wait_ready();
}

#[test]
fn a_bundle_cannot_label_its_way_into_a_namespace_that_the_selector_refuses() {
    let mut bundle = Site::shared().bundle("selected");
    let labels = json!({"tenant": "a"});
    bundle.options(json!({"allowedTargetNamespaceSelector": {"matchLabels": labels}, "namespaceLabels": labels}));
    wait_retrying(bundle.manifests([config_map("settings", "")]), "must exist");
    prepare(&bundle, []);
    bundle.wait_false("Deployed", "does not match");
    bundle.edit(NAMESPACE, &bundle.namespace, &json!({"metadata": {"labels": labels}}));
    bundle.wait_ready();
}

#[test]
fn labels_and_annotations_are_set_before_helm_runs_and_only_the_bundles_own_are_removed() {
    let mut bundle = Site::shared().bundle("labelled");
    let enforce = "pod-security.kubernetes.io/enforce";
    prepare(&bundle, []);
    let theirs =
        json!({"metadata": {"labels": {"theirs": "x", enforce: "restricted"}, "annotations": {"theirs": "x"}}});
    edit_as("platform", &bundle, NAMESPACE, &bundle.namespace, &theirs);
    bundle.options(json!({"namespaceLabels": {enforce: "baseline", "old": "x"}, "namespaceAnnotations": {"old": "x"}}));
    bundle.manifests([pod("unrestricted", IMAGE)]).deploy();
    let mut neighbour = bundle.site.bundle_named(&format!("{}-too", bundle.name), &bundle.namespace);
    neighbour.manifests([config_map("settings", "")]).options(json!({"namespaceLabels": {"near": "x"}})).deploy();
    assert!(metadata(&bundle)["labels"]["old"] == "x" && metadata(&bundle)["annotations"]["old"] == "x");

    bundle.options(json!({"namespaceLabels": {"old": null}, "namespaceAnnotations": null})).deploy();
    let labels =
        json!({"theirs": "x", "near": "x", enforce: "baseline", "kubernetes.io/metadata.name": bundle.namespace});
    assert_eq!([&metadata(&bundle)["labels"], &metadata(&bundle)["annotations"]], [&labels, &json!({"theirs": "x"})]);
}

#[test]
fn a_bundle_may_hold_its_own_namespace() {
    let mut bundle = Site::shared().bundle("own");
    let own = merged(namespace(&bundle.namespace), json!({"metadata": {"labels": {"team": "a"}}}));
    bundle.manifests([own, config_map("settings", "")]).correct_drift().deploy();
    bundle.edit(NAMESPACE, &bundle.namespace, &json!({"metadata": {"labels": {"team": "b"}}}));
    bundle.wait_object(NAMESPACE, &bundle.namespace, "it is corrected", |it| it["metadata"]["labels"]["team"] == "a");
    bundle.delete();
    bundle.wait_gone(CONFIG_MAP, "settings");
    bundle.site.eventually("its DriftMonitor is gone", || bundle.monitor().is_none());
}

#[test]
fn a_terminating_namespace_is_waited_for() {
    let mut bundle = Site::shared().bundle("terminating");
    prepare(&bundle, [merged(config_map("slow", ""), json!({"metadata": {"finalizers": ["example.com/slow"]}}))]);
    bundle.delete_object(NAMESPACE, &bundle.namespace);
    wait_retrying(bundle.manifests([config_map("settings", "one")]), "terminated");
    bundle.edit(CONFIG_MAP, "slow", &json!({"metadata": {"finalizers": null}}));
    bundle.wait_ready();
}

#[test]
fn a_namespace_is_deleted_only_with_the_setting_and_when_nothing_else_needs_it() {
    let site = Site::builder().env("MOORING_DELETE_NAMESPACES", "true").start();
    let is_deleted = |site: &Site, stem: &str, forced: &str, options: Value, has_neighbour: bool| {
        let mut bundle = site.bundle(stem);
        let name = bundle.namespace.clone();
        bundle.options(merged(json!({forced: name, "deleteNamespace": true}), options));
        bundle.manifests([config_map("settings", "")]).deploy();
        if has_neighbour {
            site.bundle_named(&format!("{name}-too"), &name).manifests([config_map("near", "")]).deploy();
        }
        bundle.wait_synced();
        bundle.delete();
        site.eventually("its DriftMonitor is gone", || bundle.monitor().is_none());
        bundle.get(NAMESPACE, &name).is_none_or(|live| live["status"]["phase"] == "Terminating")
    };
    assert!(is_deleted(&site, "doomed", "namespace", json!({}), false));
    assert!(!is_deleted(&site, "shared", "namespace", json!({}), true));
    assert!(!is_deleted(&site, "kept", "namespace", json!({"keepResources": true}), false));
    assert!(!is_deleted(&site, "unforced", "defaultNamespace", json!({}), false));
    assert!(!is_deleted(&site, "cattle", "namespace", json!({}), false));
    assert!(!is_deleted(Site::shared(), "unset", "namespace", json!({}), false));
}
