//! The newest Helm revision against the expected deployment, and the slow resync.

use e2e::objects::config_map;
use e2e::{Bundle, Record, Site};
use serde_json::json;

use super::wait_for_runs;
use crate::drift::{events, wait_event, wait_finding};

/// Writes the record that a person's `helm upgrade` begins with.
fn begin_manual_upgrade(bundle: &Bundle) {
    let mut release = bundle.records().pop().unwrap().release;
    release["version"] = 2.into();
    release["info"]["status"] = "pending-upgrade".into();
    release["chart"]["metadata"]["annotations"] = json!({});
    Record::store(bundle.site.downstream(), &release);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string();
    let name = format!("sh.helm.release.v1.{}.v2", bundle.release);
    bundle.edit(e2e::kind::SECRET, &name, &json!({"metadata": {"labels": {"createdAt": now}}}));
}

#[test]
fn a_persons_helm_that_may_still_be_at_work_is_left_alone() {
    let mut bundle = Site::shared().bundle("busy");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    begin_manual_upgrade(&bundle);
    assert!(wait_finding(&bundle, "ReleaseForeign")["remedy"].is_null());
    bundle.manifests([config_map("settings", "two")]).apply().wait_false("Deployed", "in progress");
    assert_eq!(bundle.revisions(), [(1, "deployed".into()), (2, "pending-upgrade".into())]);

    let mut release = bundle.records().pop().unwrap().release;
    release["info"]["status"] = "failed".into();
    Record::store(bundle.site.downstream(), &release);
    bundle.wait_value("settings", "two");
}

#[test]
fn an_unfinished_revision_of_the_agents_own_is_recovered() {
    let site = Site::start();
    let mut bundle = site.bundle("stuck");
    bundle.manifests([config_map("settings", "one")]).deploy();
    site.agent.kill();
    let mut release = bundle.records().pop().unwrap().release;
    release["info"]["status"] = "pending-install".into();
    Record::store(site.downstream(), &release);
    site.agent.start();
    wait_event(&bundle, "Recovered");
    bundle.wait_record("deployed");
    bundle.wait_synced();
}

#[test]
fn a_paused_bundle_that_is_behind_is_reported_and_not_deployed() {
    let mut bundle = Site::shared().bundle("behind");
    bundle.manifests([config_map("settings", "one")]).commit(&"a".repeat(40)).deploy();
    bundle.manifests([config_map("settings", "two")]).commit(&"b".repeat(40)).spec(json!({"paused": true})).apply();
    assert!(wait_finding(&bundle, "ReleaseOutdated")["details"].to_string().contains(&"b".repeat(40)));
    assert_eq!(bundle.monitor().unwrap()["status"]["commit"], "a".repeat(40));
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn a_resync_reads_the_objects_again_and_changes_nothing() {
    let site = Site::builder().env("MOORING_RESYNC_INTERVAL", "1s").env("MOORING_REPAIR_INTERVAL", "500ms").start();
    let mut bundle = site.bundle("resync");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    bundle.wait_synced();
    wait_event(&bundle, "Deployed");
    let audit = site.audit_downstream();
    site.eventually("it has looked twice", || {
        audit.work().iter().filter(|it| it.resource == "configmaps").count() >= 2
    });
    wait_for_runs(&site, "record-repair");
    // The audit log may tell late of the one Event.
    let writes: Vec<_> = audit.work().into_iter().filter(|it| it.is_write() && it.resource != "events").collect();
    assert!(writes.is_empty() && events(&bundle).len() == 1, "{writes:#?}");
}
