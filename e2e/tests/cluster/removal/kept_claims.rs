//! A Namespace that holds a kept claim stays, by whatever road it would go.

use e2e::kind::{NAMESPACE, PERSISTENT_VOLUME_CLAIM};
use e2e::objects::{annotated, config_map, merged, namespace};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use super::remove;
use crate::bundles::{claim, is_intact};

fn kept_claim(bundle: &Bundle, home: &str) -> Value {
    let placed = merged(claim(bundle), json!({"metadata": {"namespace": home}}));
    annotated(placed, "helm.sh/resource-policy", "keep")
}

#[track_caller]
fn assert_stays(bundle: &Bundle, home: &str) {
    let claim = bundle.site.downstream().get(PERSISTENT_VOLUME_CLAIM, home, "data").unwrap();
    assert!(is_intact(bundle, NAMESPACE, home) && claim["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn its_namespace_outlives_an_uninstall_also_when_the_claim_has_left_the_bundle_before() {
    for leaves_first in [false, true] {
        let mut bundle = Site::shared().bundle("kept-claim");
        let home = format!("{}-data", bundle.name);
        let claim = kept_claim(&bundle, &home);
        bundle.manifests([namespace(&home), claim]).deploy();
        if leaves_first {
            bundle.manifests([namespace(&home)]).deploy();
        }
        remove(&bundle);
        assert_stays(&bundle, &home);
    }
}

#[test]
fn its_namespace_outlives_an_upgrade_that_drops_both() {
    let mut bundle = Site::shared().bundle("kept-claim");
    let home = format!("{}-data", bundle.name);
    let claim = kept_claim(&bundle, &home);
    bundle.manifests([namespace(&home), claim]).correct_drift().deploy();
    bundle.manifests([config_map("settings", "one")]).deploy();
    assert_stays(&bundle, &home);
}

#[test]
fn its_namespace_outlives_delete_namespace() {
    let site = Site::builder().env("MOORING_DELETE_NAMESPACES", "true").start();
    let mut bundle = site.bundle("kept-claim");
    let home = bundle.namespace.clone();
    let claim = kept_claim(&bundle, &home);
    bundle.manifests([claim]).options(json!({"namespace": home, "deleteNamespace": true})).deploy();
    remove(&bundle);
    assert_stays(&bundle, &home);
}
