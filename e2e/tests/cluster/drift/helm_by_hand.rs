//! Someone runs `helm` on a release that the agent deployed.

use e2e::kind::CONFIG_MAP;
use e2e::objects::config_map;
use e2e::{Bundle, Scratch, Site};
use serde_json::json;

use super::{findings, wait_finding};

/// At revision 2, with the value `two`.
fn upgraded_once(stem: &str) -> Bundle<'static> {
    let mut bundle = Site::shared().bundle(stem);
    bundle.chart([config_map("settings", "{{ .Values.value }}")]).values(json!({"value": "one"})).deploy();
    bundle.values(json!({"value": "two"})).deploy();
    bundle
}

fn helm(bundle: &Bundle, verb: &str, rest: &[&str]) {
    let arguments = [&[verb, &bundle.release, "--namespace", &bundle.namespace], rest].concat();
    bundle.site.downstream().helm(&arguments).success();
}

fn upgrade(bundle: &Bundle) {
    let chart = Scratch::new("chart");
    chart.write("Chart.yaml", "apiVersion: v2\nname: app\nversion: 9.0.0\n");
    chart.write("templates/settings.yaml", format!("{:#}", config_map("settings", "manual")));
    chart.write("templates/stray.yaml", format!("{:#}", config_map("stray", "manual")));
    helm(bundle, "upgrade", &[chart.path().to_str().unwrap()]);
}

fn is_reported_and_then_undone(by_hand: fn(&Bundle), finding: &str, value: &str) {
    let mut bundle = upgraded_once("by-hand");
    by_hand(&bundle);
    let revisions = bundle.revisions();
    assert_eq!(
        bundle.site.eventually("it has a remedy", || {
            Some(wait_finding(&bundle, finding)["remedy"].take()).filter(|remedy| !remedy.is_null())
        }),
        "deploy"
    );
    bundle.wait_status("it is modified", |status| status["nonModified"] != true);
    bundle.site.barrier();
    assert_eq!(bundle.value("settings"), value);
    assert_eq!(bundle.revisions(), revisions);

    bundle.correct_drift().deploy();
    let is_undone = |bundle: &Bundle| {
        bundle.wait_value("settings", "two");
        bundle.wait_gone(CONFIG_MAP, "stray");
        let release = format!("{}/{}:{}", bundle.namespace, bundle.release, bundle.wait_record("deployed").revision);
        bundle.wait_status("it names the new revision", |it| bundle.is_ready(it) && it["release"] == release);
        assert!(findings(&bundle.wait_synced()).is_empty());
    };
    is_undone(&bundle);

    bundle = upgraded_once("by-hand");
    bundle.correct_drift().apply().wait_monitor("it corrects", |it| it["spec"]["correctDrift"]["enabled"] == true);
    let deployed = bundle.records().pop().unwrap().secret["metadata"]["uid"].take();
    by_hand(&bundle);
    bundle.site.eventually("the agent has deployed again", || {
        bundle.records().pop().is_some_and(|last| {
            last.secret["metadata"]["uid"] != deployed
                && last.status == "deployed"
                && last.release["config"]["value"] == "two"
                && last.annotation("fleet.cattle.io/bundle-id").is_some()
        })
    });
    is_undone(&bundle);
}

#[test]
fn a_manual_upgrade_is_reported_and_undone_only_with_correction() {
    is_reported_and_then_undone(upgrade, "ReleaseForeign", "manual");
}

#[test]
fn a_manual_rollback_is_reported_and_undone_only_with_correction() {
    is_reported_and_then_undone(|bundle| helm(bundle, "rollback", &["1"]), "ReleaseForeign", "one");
}

fn is_installed_again(flags: &[&str], revision: u32) {
    let bundle = upgraded_once("by-hand");
    let uid = bundle.uid(CONFIG_MAP, "settings");
    helm(&bundle, "uninstall", flags);
    bundle.wait_object(CONFIG_MAP, "settings", "it is made anew", |live| live["metadata"]["uid"] != uid);
    let release = format!("{}/{}:{revision}", bundle.namespace, bundle.release);
    bundle.wait_status("it is installed again", |status| bundle.is_ready(status) && status["release"] == release);
    assert_eq!(bundle.value("settings"), "two");
}

#[test]
fn a_manual_uninstall_is_undone_even_without_correction() {
    is_installed_again(&[], 1);
}

#[test]
fn an_uninstall_that_keeps_its_history_is_one_too() {
    is_installed_again(&["--keep-history"], 3);
}

#[test]
fn a_manual_uninstall_stays_so_across_a_restart_while_the_bundle_is_held() {
    let site = Site::start();
    let mut bundle = site.bundle("by-hand");
    bundle.manifests([config_map("settings", "one")]).deploy();
    bundle.wait_synced();
    site.agent.kill();
    bundle.annotate_monitor("mooring.dev/hold-until", "2999-01-01T00:00:00Z");
    helm(&bundle, "uninstall", &[]);
    site.agent.start();
    wait_finding(&bundle, "ReleaseAbsent");
    site.barrier();
    assert_eq!(bundle.revisions(), []);

    site.cli(&["resume", &bundle.name]).success();
    bundle.wait_value("settings", "one");
    bundle.wait_ready();
}
