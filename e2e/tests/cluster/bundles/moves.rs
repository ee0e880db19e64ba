//! Objects that pass from one release to another.

use e2e::kind::CONFIG_MAP;
use e2e::objects::{config_map, merged};
use e2e::{Record, Site};
use serde_json::json;

#[test]
fn a_renamed_release_keeps_its_objects_and_the_old_one_goes() {
    let mut bundle = Site::shared().bundle("renamed");
    bundle.manifests([config_map("settings", "one"), config_map("old", "")]).deploy();
    bundle.release_name("app.v2").manifests([config_map("settings", "two")]).deploy();
    let cluster = bundle.site.downstream();
    bundle.site.eventually("the old one goes", || Record::list(cluster, &bundle.namespace, &bundle.name).is_empty());
    bundle.wait_gone(CONFIG_MAP, "old");
    assert_eq!(bundle.wait_ready()["release"], format!("{}/app.v2:1", bundle.namespace));
    assert_eq!(bundle.value("settings"), "two");
}

#[test]
fn a_release_that_moves_keeps_an_object_that_names_its_own_namespace() {
    let mut bundle = Site::shared().bundle("moving");
    let (cluster, first) = (bundle.site.downstream(), bundle.namespace.clone());
    let fixed = merged(config_map("fixed", "one"), json!({"metadata": {"namespace": first}}));
    bundle.manifests([fixed, config_map("settings", "one")]).deploy();
    let second = format!("{first}-next");
    bundle.namespace.clone_from(&second);
    bundle.options(json!({"defaultNamespace": second})).deploy();
    bundle.site.eventually("the old one goes", || Record::list(cluster, &first, &bundle.release).is_empty());
    bundle.wait_ready();
    assert!(
        cluster.get(CONFIG_MAP, &first, "fixed").is_some() && cluster.get(CONFIG_MAP, &first, "settings").is_none()
    );
}

#[test]
fn what_a_bundle_overwrites_is_there_after_the_other_is_removed() {
    let site = Site::shared();
    let mut old = site.bundle("old");
    old.manifests([config_map("settings", "old"), config_map("only-old", "")]).deploy();
    let mut new = site.bundle_named(&format!("{}-new", old.name), &old.namespace);
    let overwrites = json!([{"kind": "ConfigMap", "name": "settings", "namespace": old.namespace}]);
    new.manifests([config_map("settings", "new")]).options(json!({"overwrites": overwrites})).apply();
    site.barrier();
    old.delete();
    old.wait_uninstalled();
    new.wait_value("settings", "new");
    new.wait_ready();
    assert_eq!(new.get(CONFIG_MAP, "only-old"), None);
}
