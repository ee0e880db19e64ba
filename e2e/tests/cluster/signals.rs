//! Events, metrics and log lines tell what the agent did.

use e2e::cluster::{FAILS, NEVER_READY};
use e2e::kind::DRIFT_MONITOR;
use e2e::objects::{config_map, deployment, hook};
use e2e::{Bundle, Site};
use serde_json::{Value, json};

use crate::drift::{events, wait_event};

#[track_caller]
fn assert_event(bundle: &Bundle, reason: &str, kind: &str, text: &str) {
    let event = wait_event(bundle, reason);
    assert!(event["type"] == kind && event["message"].to_string().contains(text), "{event:#}");
}

#[test]
fn each_step_in_a_bundles_life_is_one_event_and_one_json_line() {
    let site = Site::builder().arg("--log-format=json").env("MOORING_REMOVAL_GRACE", "1h").start();
    let mut bundle = site.bundle("life");
    bundle.chart([config_map("settings", "{{ fail `not today` }}")]).apply().wait_applied();
    bundle.chart([config_map("settings", "one")]).deploy();
    bundle.edit_value("settings", "edited");
    bundle.wait_modified();
    bundle.annotate_monitor("mooring.dev/hold-reason", "hot fix");
    bundle.annotate_monitor("mooring.dev/hold-until", "2999-01-01T00:00:00Z");
    assert_event(&bundle, "Held", "Normal", "hot fix");
    bundle.correct_drift().apply().wait_false("Ready", "hot fix");
    let resume = json!({"metadata": {"annotations": {"mooring.dev/hold-until": null}}});
    site.downstream().patch(DRIFT_MONITOR, &site.namespace, &bundle.name, &resume);
    bundle.wait_ready();
    let uid = bundle.wait_synced()["metadata"]["uid"].take();
    bundle.delete();
    assert_event(&bundle, "RemovalHeld", "Warning", &bundle.release);
    bundle.annotate_monitor("mooring.dev/removal", "confirm");

    assert_event(&bundle, "Removed", "Normal", &bundle.release);
    assert_event(&bundle, "DeployFailed", "Warning", "not today");
    assert_event(&bundle, "Deployed", "Normal", &format!("{}:1", bundle.release));
    assert_event(&bundle, "DriftDetected", "Warning", "kubectl-edit");
    assert_event(&bundle, "DriftCorrected", "Normal", "settings");
    // `kubectl describe` finds an object's Events by its UID.
    assert_eq!(wait_event(&bundle, "Deployed")["involvedObject"]["uid"], uid);

    let life = [
        "DeployFailed",
        "Deployed",
        "DriftDetected",
        "Held",
        "Resumed",
        "DriftCorrected",
        "RemovalHeld",
        "RemovalConfirmed",
        "Removed",
    ];
    let lines: Vec<Value> = site.agent.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(lines.iter().all(|line| line["timestamp"].is_string() && line["level"].is_string()));
    let logged = lines.iter().filter(|line| line["bundle"] == *bundle.name).map(|line| line["message"].clone());
    assert_eq!(logged.collect::<Vec<_>>(), life);
    assert_eq!(events(&bundle).iter().map(|event| event["reason"].clone()).collect::<Vec<_>>(), life);
}

#[test]
fn a_repeated_reason_tells_its_own_story_each_time() {
    let mut bundle = Site::shared().bundle("repeated");
    bundle.manifests([config_map("first", "one"), config_map("second", "one")]).correct_drift().deploy();
    for name in ["first", "second"] {
        bundle.edit_value(name, "edited");
        let tells = |event: &Value| event["reason"] == "DriftCorrected" && event["message"].to_string().contains(name);
        bundle.site.eventually("the correction is told", || events(&bundle).iter().any(tells));
    }
}

#[test]
fn text_from_a_bundle_adds_no_line_and_no_escape_to_the_log() {
    let site = Site::start();
    let mut bundle = site.bundle("escapes");
    bundle.file("templates/a.yaml", r#"{{ fail "first\nsecond \x1b[31m" }}"#).apply();
    wait_event(&bundle, "DeployFailed");
    let log = site.agent.log();
    assert!(
        !log.contains('\x1b') && log.lines().any(|line| line.contains("first") && line.contains("second")),
        "{log}"
    );
}

#[track_caller]
fn wait_metric(site: &Site, name: &str, labels: &[(&str, &str)], count: u64) {
    site.eventually(&format!("{name} {labels:?} is {count}"), || {
        let metrics = site.agent.metrics();
        !metrics.values(name, labels).is_empty() && metrics.count(name, labels) == count
    });
}

#[test]
fn gauges_follow_the_bundles_and_return_to_zero() {
    let site = Site::start();
    let bundles =
        |state, health, count| wait_metric(&site, "mooring_bundles", &[("state", state), ("health", health)], count);
    bundles("Failed", "Degraded", 0);
    wait_metric(&site, "mooring_leader", &[], 1);
    let mut idle = site.bundle("idle");
    idle.manifests([config_map("settings", "one")]).deploy();
    let watches = site.agent.metrics().count("mooring_watches", &[]);
    let mut slow = site.bundle("slow");
    slow.manifests([deployment("web", NEVER_READY)]).apply();
    bundles("Synced", "Healthy", 1);
    bundles("Synced", "Progressing", 1);
    assert!(site.agent.metrics().count("mooring_watches", &[]) > watches);

    idle.edit_value("settings", "edited");
    bundles("OutOfSync", "Healthy", 1);
    wait_metric(&site, "mooring_findings", &[("id", "ObjectModified")], 1);
    wait_metric(&site, "mooring_bundles", &[], 2);
    let text = site.agent.metrics().text;
    assert!(!text.contains(&idle.name) && !text.contains("settings"), "{text}");

    idle.edit_value("settings", "one");
    slow.delete();
    wait_metric(&site, "mooring_findings", &[], 0);
    wait_metric(&site, "mooring_bundles", &[], 1);
    site.eventually("the unused watch is dropped", || site.agent.metrics().count("mooring_watches", &[]) <= watches);
}

#[test]
fn counters_count_helm_runs_corrections_and_requests() {
    let site = Site::start();
    let (mut bundle, gate) = (site.bundle("counted"), site.gate());
    bundle.chart([config_map("settings", "one"), hook("migrate", "pre-install", gate.image())]).correct_drift().apply();
    gate.wait_for_pods(1);
    assert!(site.agent.metrics().count("mooring_operations_running", &[]) >= 1);
    gate.open();
    bundle.wait_ready();
    wait_metric(&site, "mooring_helm_runs_total", &[("result", "ok")], 1);
    wait_metric(&site, "mooring_helm_seconds_count", &[], 1);

    bundle.edit_value("settings", "edited");
    wait_metric(&site, "mooring_corrections_total", &[("result", "ok")], 1);
    wait_metric(&site, "mooring_correction_seconds_count", &[], 1);
    bundle.chart([hook("check", "pre-upgrade", FAILS)]).apply();
    wait_metric(&site, "mooring_helm_runs_total", &[("result", "failed")], 1);
    wait_metric(&site, "mooring_operations_running", &[], 0);
    wait_metric(&site, "mooring_operations_waiting", &[], 0);

    let metrics = site.agent.metrics();
    for cluster in ["upstream", "downstream"] {
        assert!(metrics.count("mooring_requests_total", &[("cluster", cluster), ("code", "200")]) > 0);
    }
    assert!(metrics.count("mooring_manager_last_contact_timestamp_seconds", &[]) > 1_700_000_000);
}
