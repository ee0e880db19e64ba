//! The manager is away.

use std::time::{SystemTime, UNIX_EPOCH};

use e2e::kind::CONFIG_MAP;
use e2e::objects::config_map;
use e2e::{Link, Site, World};

use super::running;

fn corrects_while_away_and_catches_up(fail: fn(&Link), restart: bool) {
    let site = Site::start();
    let (mut upgraded, deleted, mut reported) =
        (running(&site, "upgraded"), running(&site, "deleted"), site.bundle("reported"));
    reported.manifests([config_map("settings", "one")]).deploy();
    reported.wait_synced();

    fail(&site.link);
    if restart {
        site.agent.kill();
        upgraded.edit_value("settings", "edited while it was dead");
        site.agent.start();
        upgraded.wait_value("settings", "one");
    }
    // This one is not corrected, so a status write is stuck on the link while the others are.
    reported.edit_value("settings", "edited");
    reported.wait_monitor("the drift is noted", |monitor| monitor["status"]["state"] == "OutOfSync");
    upgraded.edit_value("settings", "edited");
    upgraded.wait_value("settings", "one");
    upgraded.delete_object(CONFIG_MAP, "settings");
    upgraded.wait_value("settings", "one");
    assert_eq!(site.agent.probe("/healthz"), Some(200));
    assert_eq!(upgraded.revisions(), [(1, "deployed".into())]);

    upgraded.manifests([config_map("settings", "two")]).apply();
    deleted.delete();
    site.link.restore();
    upgraded.wait_ready();
    assert_eq!(upgraded.value("settings"), "two");
    reported.wait_modified();
    deleted.wait_uninstalled();
}

#[test]
fn with_the_link_cut_drift_is_corrected_and_all_catches_up_afterwards() {
    corrects_while_away_and_catches_up(Link::cut, false);
}

#[test]
fn the_same_holds_across_a_restart() {
    corrects_while_away_and_catches_up(Link::cut, true);
}

#[test]
fn the_same_holds_when_the_link_hangs() {
    corrects_while_away_and_catches_up(Link::hang, false);
}

#[test]
fn the_same_holds_for_a_start_into_a_hanging_link() {
    corrects_while_away_and_catches_up(Link::hang, true);
}

#[test]
fn an_idle_agent_notices_that_its_watch_has_died_in_silence() {
    let site = Site::start();
    let mut bundle = running(&site, "silent");
    site.barrier();
    site.link.hang();
    site.link.restore();
    bundle.manifests([config_map("settings", "two")]).deploy();
    assert_eq!(bundle.value("settings"), "two");
}

#[test]
fn past_the_offline_limit_drift_is_only_reported_until_the_manager_is_back() {
    let site = Site::builder().env("MOORING_OFFLINE_LIMIT", "3s").start();
    let mut bundle = site.bundle("limit");
    bundle.manifests([config_map("first", "one"), config_map("second", "one")]).correct_drift().deploy();
    bundle.wait_synced();
    site.link.cut();
    site.eventually("the last contact is too old", || {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        now > site.agent.metrics().count("mooring_manager_last_contact_timestamp_seconds", &[]) + 5
    });

    bundle.edit_value("first", "edited");
    bundle.wait_monitor("the first edit is noted", |monitor| monitor["status"]["state"] == "OutOfSync");
    site.agent.restart();
    bundle.edit_value("second", "edited");
    bundle.wait_monitor("both are noted", |monitor| {
        let findings = monitor["status"]["findings"].as_array().into_iter().flatten();
        findings.filter(|finding| finding["object"].is_object()).count() == 2
    });
    Site::shared().barrier();
    assert_eq!([bundle.value("first"), bundle.value("second")], ["edited"; 2]);

    site.link.restore();
    bundle.wait_value("first", "one");
    bundle.wait_value("second", "one");
}

#[test]
fn the_agent_outlives_restarts_of_both_api_servers() {
    let site = Site::builder().world(World::start()).env("MOORING_LEADER_ELECT", "false").start();
    let mut bundle = running(&site, "restarts");
    let uid = bundle.uid(CONFIG_MAP, "settings");
    site.upstream().start_api_server(&[]);
    site.downstream().start_api_server(&[]);

    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    bundle.manifests([config_map("settings", "two")]).deploy();
    assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
}
