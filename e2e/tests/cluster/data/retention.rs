//! Data that leaves a bundle.

use e2e::Site;
use e2e::kind::{CONFIG_MAP, NAMESPACE, PERSISTENT_VOLUME_CLAIM, SECRET};
use e2e::objects::{config_map, namespace, secret};
use serde_json::json;

use super::{claim, retained, wait_retained};
use crate::bundles::is_intact;
use crate::drift::wait_event;
use crate::removal::remove;

#[test]
fn it_is_no_drift_is_taken_back_and_outlives_its_bundle_until_a_person_confirms() {
    let mut bundle = Site::shared().bundle("retained");
    let (settings, data) = (config_map("settings", "one"), claim(&bundle, "data"));
    bundle.manifests([settings.clone(), data.clone()]).correct_drift().apply().wait_applied();
    let uid = bundle.uid(PERSISTENT_VOLUME_CLAIM, "data");

    assert_eq!(bundle.manifests([settings.clone()]).deploy()["nonModified"], true);
    wait_event(&bundle, "Retained");
    assert_eq!(retained(&bundle), ["data"]);
    bundle.manifests([settings, data]).apply().wait_applied();
    wait_retained(&bundle, &[]);

    remove(&bundle);
    assert_eq!((retained(&bundle), bundle.uid(PERSISTENT_VOLUME_CLAIM, "data")), (vec!["data".into()], uid));
    bundle.site.cli(&["removals", "--confirm", &bundle.name]).success();
    bundle.wait_gone(PERSISTENT_VOLUME_CLAIM, "data");
    wait_retained(&bundle, &[]);
}

#[test]
fn it_goes_when_its_time_is_over_also_after_a_restart_but_not_against_a_cancellation() {
    let site = Site::builder().env("MOORING_RETENTION", "4s").start();
    let [mut cancelled, mut expiring] = ["cancelled", "expiring"].map(|stem| site.bundle(stem));
    for bundle in [&mut cancelled, &mut expiring] {
        let data = claim(bundle, "data");
        bundle.manifests([data]).apply().wait_applied();
    }
    // Nothing expires during a soak, so the cancellation cannot come too late.
    cancelled.manifests([config_map("settings", "one")]).label("mooring.dev/soak", "1h").apply();
    wait_retained(&cancelled, &["data"]);
    site.cli(&["removals", "--cancel", &cancelled.name]).success();
    cancelled.label("mooring.dev/soak", "0").deploy();
    expiring.manifests([config_map("settings", "one")]).deploy();
    site.agent.restart();
    expiring.wait_gone(PERSISTENT_VOLUME_CLAIM, "data");
    wait_retained(&expiring, &[]);
    assert!(is_intact(&cancelled, PERSISTENT_VOLUME_CLAIM, "data"));
}

#[test]
fn what_was_only_adopted_or_overwritten_is_never_deleted() {
    let site = Site::builder().env("MOORING_RETENTION", "0").start();
    let mut bundle = site.bundle("adopting");
    let theirs = format!("{}-theirs", bundle.name);
    site.downstream().create("", &namespace(&theirs));
    site.upstream().create(&site.cluster_namespace, &secret("login", &[("key", "the manager's")]));
    let own = claim(&bundle, "own");
    bundle.manifests([config_map("settings", "one")]).deploy();
    site.downstream().create(&bundle.namespace, &secret("login", &[("key", "a person's")]));
    bundle.options(json!({"downstreamResources": [{"kind": "Secret", "name": "login"}]}));
    bundle.manifests([config_map("settings", "one"), namespace(&theirs), own]).apply().wait_applied();

    remove(&bundle);
    bundle.wait_gone(PERSISTENT_VOLUME_CLAIM, "own");
    assert!(is_intact(&bundle, NAMESPACE, &theirs) && is_intact(&bundle, SECRET, "login"));
    assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
    assert_eq!(site.downstream().list(SECRET, &site.namespace, "mooring.dev/ledger").len(), 0);
    assert_eq!(site.downstream().list(SECRET, &site.namespace, "mooring.dev/copy-backup").len(), 0);
}
