//! What the agent does by itself about a version that is not healthy.

use e2e::cluster::{FAILS, UNPULLABLE};
use e2e::kind::{CONFIG_MAP, PERSISTENT_VOLUME_CLAIM};
use e2e::objects::{IMAGE, annotated, config_map, object, pod};
use e2e::{Site, condition};
use serde_json::json;

use super::{assert_is_corrected_to, running, version, wait_reason};
use crate::bundles::accounts::tenant;

const ROLLBACK: (&str, &str) = ("on-failure", "rollback");

#[test]
fn bad_versions_in_a_row_go_back_to_the_one_that_passed_and_leave_their_claims() {
    let mut bundle = running(Site::shared(), "undone", &[ROLLBACK]);
    let adopted = bundle.site.downstream().create(&bundle.namespace, &config_map("by-hand", "theirs"));
    bundle.label("mooring.dev/verify-timeout", "3s").options(json!({"helm": {"maxHistory": 2}}));
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let brought = [
        object(PERSISTENT_VOLUME_CLAIM, "data", json!({"spec": spec})),
        config_map("extra", "x"),
        config_map("by-hand", "ours"),
    ];
    for (value, revision) in [("two", 2), ("three", 4)] {
        bundle.chart(version(value, UNPULLABLE).into_iter().chain(brought.clone())).apply();
        bundle.wait_false("Rollout", &format!("revision {revision} was rolled back"));
        assert_eq!(bundle.value("settings"), "one");
    }
    assert_eq!(condition(&bundle.status(), "Ready")["status"], "False");
    assert_eq!(bundle.get(CONFIG_MAP, "extra"), None);
    assert!(bundle.live(PERSISTENT_VOLUME_CLAIM, "data")["metadata"]["deletionTimestamp"].is_null());
    assert_is_corrected_to(&bundle, "one");
    assert_eq!(bundle.uid(CONFIG_MAP, "by-hand"), adopted["metadata"]["uid"]);
    bundle.label("mooring.dev/verify-timeout", "5m").chart(version("four", IMAGE)).deploy();
}

#[test]
fn a_rollback_needs_no_manager_and_survives_restarts() {
    let site = Site::start();
    let mut bundle = running(&site, "offline", &[ROLLBACK]);
    bundle.label("mooring.dev/verify-timeout", "25s").chart(version("two", FAILS)).apply();
    wait_reason(&bundle, "Rollout", "Verifying");
    site.link.cut();
    site.agent.restart();
    bundle.wait_value("settings", "one");
    site.eventually("the rollback has ended", || bundle.revisions().last() == Some(&(3, "deployed".into())));
    site.agent.restart();
    site.link.restore();
    assert!(wait_reason(&bundle, "Rollout", "RolledBack").contains("CrashLoopBackOff"));
    site.barrier();
    assert_eq!(bundle.revisions().last(), Some(&(3, "deployed".into())));
}

#[test]
fn a_verification_is_seen_through_when_the_bundles_window_closes() {
    let mut bundle = running(Site::shared(), "window", &[ROLLBACK]);
    bundle.chart(version("two", FAILS)).apply();
    wait_reason(&bundle, "Rollout", "Verifying");
    bundle.spec(json!({"offSchedule": true})).apply();
    bundle.wait_monitor("it is paused", |monitor| monitor["spec"]["paused"] == true);
    bundle.label("mooring.dev/verify-timeout", "1s").apply();
    bundle.wait_value("settings", "one");
}

#[test]
fn a_first_install_is_never_undone_and_passes_once_it_mends() {
    let (mut bundle, gate) = (Site::shared().bundle("first"), Site::shared().gate());
    bundle.label("mooring.dev/on-failure", "rollback").label("mooring.dev/verify-timeout", "1s");
    bundle.chart(version("one", gate.image())).apply();
    wait_reason(&bundle, "Rollout", "Failed");
    gate.open();
    bundle.wait_ready();
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_failed_test_rolls_back() {
    let tested = |value, image| [config_map("settings", value), annotated(pod("probe", image), "helm.sh/hook", "test")];
    let mut bundle = Site::shared().bundle("tested");
    bundle.label("mooring.dev/on-failure", "rollback").label("mooring.dev/test", "true");
    bundle.chart(tested("one", IMAGE)).deploy();
    bundle.chart(tested("two", FAILS)).apply();
    assert!(bundle.wait_false("Rollout", "was rolled back").contains("probe"));
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn a_tenants_bundle_is_not_ready_until_it_has_soaked() {
    let mut bundle = tenant(Site::shared());
    bundle.label("mooring.dev/soak", "1h").apply();
    wait_reason(&bundle, "Rollout", "Soaking");
    assert_ne!(bundle.status()["ready"], true);
    bundle.label("mooring.dev/soak", "1s").deploy();
}

#[test]
fn a_misspelt_label_shows_in_the_status() {
    let mut bundle = Site::shared().bundle("misspelt");
    bundle.label("mooring.dev/onfailure", "rollback").chart(version("one", IMAGE)).apply();
    bundle.wait_status("it says so", |status| status.to_string().contains("did you mean mooring.dev/on-failure?"));
}
