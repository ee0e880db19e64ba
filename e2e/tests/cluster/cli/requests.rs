//! `sync`, `hold`, `resume`, `removals` and `wait`.

use e2e::cluster::FAILS;
use e2e::kind::SERVICE;
use e2e::objects::{config_map, deployment, pod};
use e2e::{Bundle, Process, Site};
use rustix::process::Signal;

use super::{COMMIT, check, check_with, shop, wait_findings};

fn has_request(bundle: &Bundle) -> bool {
    bundle.monitor().unwrap()["metadata"]["annotations"]["mooring.dev/sync"].is_string()
}

#[test]
fn sync_corrects_where_correction_is_off_and_a_dry_run_does_not() {
    let site = Site::shared();
    let shop = shop(site);
    shop.edit_value("settings", "edited");
    shop.delete_object(SERVICE, "web");
    check("sync_dry_run", &site.cli(&["sync", &shop.name, "--dry-run"]));
    assert_eq!(shop.value("settings"), "edited");
    check("sync", &site.cli(&["sync", &shop.name]));
    assert!(shop.value("settings") == "one" && shop.get(SERVICE, "web").is_some() && !has_request(&shop));
    check("sync_with_nothing_to_do", &site.cli(&["sync", &shop.name, "--prune"]));
}

#[test]
fn an_unanswered_sync_is_withdrawn_at_its_timeout_and_on_ctrl_c() {
    let site = Site::start();
    let shop = shop(&site);
    site.agent.stop();
    check("sync_unanswered", &site.cli(&["sync", &shop.name, "--timeout", "1s"]));
    assert!(!has_request(&shop));

    let mut sync = Process::spawn(&mut site.command(&["sync", &shop.name]), &site.files.join("sync.log"));
    site.eventually("the request is made", || has_request(&shop));
    sync.signal(Signal::INT);
    assert_eq!(site.eventually("it ends", || sync.exit_status()).code(), Some(2));
    assert!(!has_request(&shop));
}

#[test]
fn a_hold_keeps_a_hot_fix_until_it_is_resumed() {
    let site = Site::shared();
    let mut bundle = site.bundle("held");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    bundle.wait_synced();
    check("hold", &site.cli(&["hold", &bundle.name, "--for", "1h", "--reason", "a hot fix"]));
    bundle.edit_value("settings", "fixed");
    bundle.wait_false("Ready", "a hot fix");
    wait_findings(&bundle, 1);
    assert_eq!(bundle.value("settings"), "fixed");
    check("resume", &site.cli(&["resume", &bundle.name]));
    bundle.wait_value("settings", "one");
}

#[test]
fn a_held_removal_is_listed_cancelled_and_confirmed() {
    let site = Site::builder().env("MOORING_REMOVAL_GRACE", "1h").start();
    let shop = shop(&site);
    check("removals_confirmed_too_early", &site.cli(&["removals", "--confirm", &shop.name]));
    shop.delete();
    shop.wait_held("GracePeriod");
    check("removals", &site.cli(&["removals"]));
    check("removals_cancel", &site.cli(&["removals", "--cancel", &shop.name]));
    shop.wait_held("Cancelled");
    check("removals_confirm", &site.cli(&["removals", "--confirm", &shop.name]));
    shop.wait_uninstalled();
}

#[test]
fn wait_ends_when_the_commit_is_healthy() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("awaited"), site.gate());
    let log = site.files.join(&bundle.name);
    let mut wait = Process::spawn(&mut site.command(&["wait", &bundle.name, "--commit", "1f0c9a7"]), &log);
    site.eventually("it waits for the bundle", || !wait.log().is_empty());
    bundle.manifests([deployment("web", gate.image())]).commit(COMMIT).apply();
    site.eventually("it waits for the Pod", || wait.log().contains("Progressing"));
    assert!(wait.exit_status().is_none());
    gate.open();
    assert!(site.eventually("it ends", || wait.exit_status()).success(), "{}", wait.log());
    check("wait", &site.cli(&["wait", &bundle.name]));
    check("wait_for_another_commit", &site.cli(&["wait", &bundle.name, "--commit", "abc", "--timeout", "0"]));
}

#[test]
fn wait_fails_early_on_degraded() {
    let site = Site::shared();
    let mut bundle = site.bundle("degraded");
    bundle.manifests([pod("once", FAILS)]).apply();
    bundle.wait_monitor("it is degraded", |monitor| monitor["status"]["health"] == "Degraded");
    check_with("wait_degraded", &site.cli(&["wait", &bundle.name, "--timeout", "1h"]), &[(r"/once .*", "/once WHY")]);
}

#[test]
fn wait_does_not_trust_the_last_report_of_an_agent_that_has_stopped() {
    let site = Site::start();
    let bundle = shop(&site);
    site.cli(&["wait", &bundle.name]).success();
    site.agent.stop();
    let late = site.cli(&["wait", &bundle.name, "--timeout", "0"]);
    assert!(late.code == Some(1) && late.stdout.contains("is not running; its last report"), "{late:?}");
}
