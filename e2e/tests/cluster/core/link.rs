//! What travels on the link to the manager.

use e2e::Site;
use e2e::kind::{BUNDLE_DEPLOYMENT, DRIFT_MONITOR};
use e2e::objects::config_map;
use serde_json::json;

const PADDING: usize = 2000;

#[test]
fn a_burst_of_changes_is_read_in_few_compressed_requests_and_none_is_lost() {
    let site = Site::builder().arg("--leader-elect=false").start();
    let mut removed = site.bundle("removed");
    removed.manifests([config_map("settings", "one")]).deploy();
    let mut bundles: Vec<_> = (0..100).map(|_| site.bundle("burst")).collect();
    bundles[50].label("fleet.cattle.io/bundle-name", "another-name");
    bundles[60].name = "long".repeat(20);

    let (audit, before) = (site.audit_upstream(), site.link.bytes());
    site.agent.frozen(|| {
        for bundle in &mut bundles {
            bundle.spec(json!({"paused": true})).values(json!({"text": "x".repeat(PADDING)})).apply_without_content();
        }
        removed.delete();
    });
    removed.wait_uninstalled();
    site.eventually("each has a DriftMonitor, but for the one that is gone", || {
        removed.monitor().is_none() && site.downstream().list(DRIFT_MONITOR, &site.namespace, "").len() == bundles.len()
    });

    let reads = audit.work().iter().filter(|request| !request.is_write()).count();
    assert!(reads < 40, "{reads} reads");
    let stored = json!(site.upstream().list(BUNDLE_DEPLOYMENT, &site.cluster_namespace, "")).to_string().len();
    let sent = site.link.bytes() - before;
    assert!(sent < stored as u64 / 2, "{sent} bytes for {stored}");
}

#[test]
fn the_answer_to_a_status_write_is_one_bare_row() {
    let site = Site::builder().arg("--debug").start();
    site.barrier();
    let received: usize = site.eventually("the write is logged", || {
        let log = site.agent.log();
        let write = log.lines().find(|line| line.contains("PATCH") && line.contains("/bundledeployments/"))?;
        write.rsplit_once("received=")?.1.trim().parse().ok()
    });
    assert!(received < 300, "{received} bytes");
}
