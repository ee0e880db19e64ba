//! What travels on the link to the manager.

use e2e::Site;
use e2e::kind::DRIFT_MONITOR;
use e2e::objects::config_map;
use serde_json::json;

#[test]
fn no_change_of_a_burst_is_lost_not_even_the_last_before_a_deletion() {
    let site = Site::builder().arg("--leader-elect=false").start();
    let mut kept = site.bundle("kept");
    kept.manifests([config_map("settings", "one")]).deploy();
    let mut bundles: Vec<_> = (0..30).map(|_| site.bundle("burst")).collect();

    let audit = site.audit_upstream();
    site.agent.frozen(|| {
        for bundle in &mut bundles {
            bundle.spec(json!({"paused": true})).apply_without_content();
        }
        kept.options(json!({"keepResources": true})).apply().delete();
    });
    kept.wait_uninstalled();
    site.eventually("each has a DriftMonitor, but for the one that is gone", || {
        kept.monitor().is_none() && site.downstream().list(DRIFT_MONITOR, &site.namespace, "").len() == bundles.len()
    });
    assert_eq!(kept.value("settings"), "one");
    let reads = audit.work().iter().filter(|each| !each.is_write() && each.resource == "bundledeployments").count();
    assert!(reads < 10, "the watch brings each object, yet there were {reads} reads");
}
