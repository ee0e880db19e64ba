//! A change of the release's name that fails.

use e2e::cluster::FAILS;
use e2e::kind::{CONFIG_MAP, SECRET};
use e2e::objects::{config_map, hook};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use super::remove;
use crate::bundles::{refusal, wait_retrying};

/// The rename fails as the chart is rendered, or at a hook, when the objects are the new release's already.
/// Also gives the UID of `settings`.
fn failed_rename(event: Option<&str>) -> (Bundle<'static>, Value) {
    let mut bundle = Site::shared().bundle("misnamed");
    bundle.chart([config_map("settings", "one")]).deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");
    bundle.options(json!({"helm": {"releaseName": "next"}}));
    match event {
        None => refusal(bundle.chart([config_map("settings", "{{ fail `early` }}")]), "early"),
        Some(event) => {
            wait_retrying(bundle.chart([config_map("settings", "two"), hook("check", event, FAILS)]), "check failed")
        }
    };
    (bundle, uid)
}

const STAGES: [Option<&str>; 3] = [None, Some("pre-install"), Some("post-install")];

#[track_caller]
fn wait_forgotten(bundle: &Bundle) {
    let records = || bundle.site.downstream().list(SECRET, &bundle.namespace, "owner=helm,name=next");
    bundle.site.eventually("the release that failed is gone", || records().is_empty());
}

#[test]
fn a_revert_leaves_the_objects_to_the_first_release_alone() {
    for stage in STAGES {
        let (mut bundle, uid) = failed_rename(stage);
        bundle.chart([config_map("settings", "one")]).options(json!({"helm": {"releaseName": null}})).apply();
        wait_forgotten(&bundle);
        bundle.wait_ready();
        bundle.wait_value("settings", "one");
        assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
        remove(&bundle);
        assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
    }
}

#[test]
fn a_deletion_removes_both_releases_and_the_objects() {
    for stage in STAGES {
        let (bundle, _) = failed_rename(stage);
        remove(&bundle);
        wait_forgotten(&bundle);
        assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
    }
}
