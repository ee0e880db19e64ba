//! `rollback`, `suspend`, `approve` and `resume`.

use e2e::Site;
use e2e::objects::IMAGE;

use super::{assert_is_corrected_to, running, version, wait_reason};

#[test]
fn a_rollback_by_hand_holds_over_a_restart_until_resume() {
    let site = Site::start();
    let mut bundle = running(&site, "by-hand", &[]);
    let name = bundle.name.clone();
    let refused = site.cli(&["rollback", &name, "--reason", "why"]);
    assert!(refused.code == Some(2) && refused.stderr.contains("no earlier version"), "{}", refused.stderr);
    bundle.chart(version("two", IMAGE)).deploy();
    bundle.chart(version("three", IMAGE)).deploy();
    bundle.wait_synced();

    site.cli(&["rollback", &name, "--reason", "checkout is down"]).success();
    assert_eq!(bundle.value("settings"), "two");
    site.agent.restart();
    bundle.wait_false("Ready", "checkout is down");
    assert_is_corrected_to(&bundle, "two");
    assert!(site.cli(&["history", &name]).success().contains("revision 3 was rolled back to revision 2"));
    assert_eq!(site.cli(&["wait", &name]).code, Some(1));
    assert!(site.cli(&["resume", &name]).success().contains("The rollback"));
    bundle.wait_value("settings", "three");
    bundle.wait_ready();
}

#[test]
fn a_rollback_can_be_rolled_back_further_and_the_next_version_ends_it() {
    let site = Site::shared();
    let mut bundle = running(site, "further", &[]);
    bundle.options(serde_json::json!({"helm": {"maxHistory": 10}})).chart(version("two", IMAGE)).deploy();
    bundle.chart(version("three", IMAGE)).deploy();
    bundle.wait_synced();
    site.cli(&["rollback", &bundle.name, "--reason", "bad"]).success();
    site.cli(&["rollback", &bundle.name, "--to", "1", "--reason", "still bad"]).success();
    bundle.wait_false("Ready", "still bad");
    assert_is_corrected_to(&bundle, "one");
    bundle.chart(version("four", IMAGE)).deploy();
}

#[test]
fn a_suspension_defers_a_deploy_while_drift_is_corrected() {
    let site = Site::shared();
    let mut bundle = running(site, "suspended", &[]);
    let suspended = site.cli(&["suspend", &bundle.name, "--reason", "stock taking"]);
    assert_eq!((suspended.code, suspended.stderr.as_str()), (Some(0), ""));
    bundle.chart(version("two", IMAGE)).apply();
    assert!(wait_reason(&bundle, "Deployed", "Deferred").contains("stock taking"));
    assert_is_corrected_to(&bundle, "one");
    assert!(site.cli(&["status", &bundle.name]).success().contains("stock taking"));
    site.cli(&["suspend", &bundle.name, "--reason", "nearly done", "--for", "2s"]).success();
    bundle.wait_ready();
}

#[test]
fn the_running_release_is_corrected_and_can_be_rolled_back_while_a_rename_waits() {
    let site = Site::shared();
    let mut bundle = running(site, "renaming", &[]);
    bundle.chart(version("two", IMAGE)).deploy();
    site.cli(&["suspend", &bundle.name, "--reason", "stock taking"]).success();
    bundle.release_name("successor").chart(version("three", IMAGE)).apply();
    wait_reason(&bundle, "Deployed", "Deferred");
    assert_is_corrected_to(&bundle, "two");
    site.cli(&["rollback", &bundle.name, "--reason", "bad"]).success();
    assert_is_corrected_to(&bundle, "one");
    site.cli(&["resume", &bundle.name]).success();
    bundle.wait_value("settings", "three");
}

#[test]
fn the_running_release_is_corrected_after_a_rename_was_refused() {
    let mut bundle = running(Site::shared(), "misnamed", &[]);
    bundle.release_name("successor").file("templates/broken.yaml", "a: [b").apply();
    bundle.wait_false("Installed", "not installed");
    assert_is_corrected_to(&bundle, "one");
}

#[test]
fn an_approval_counts_for_one_version() {
    let site = Site::shared();
    let mut bundle = running(site, "approved", &[]);
    bundle.label("mooring.dev/approval", "required");
    for (before, value) in [("one", "two"), ("two", "three")] {
        bundle.chart(version(value, IMAGE)).apply();
        wait_reason(&bundle, "Rollout", "AwaitingApproval");
        bundle.wait_monitor("it has the version", |it| it["spec"]["deploymentID"] == bundle.deployment_id());
        assert_is_corrected_to(&bundle, before);
        site.cli(&["approve", &bundle.name]).success();
        bundle.wait_ready();
    }
}
