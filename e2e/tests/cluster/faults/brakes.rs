//! Removals that are held, and what an operator can do about them.

use e2e::kind::CONFIG_MAP;
use e2e::objects::config_map;
use e2e::{Bundle, Site};
use serde_json::Value;

use super::running;

const REMOVAL: &str = "mooring.dev/removal";

/// Gives the entry of the DriftMonitor, after checking that the release is still there.
#[track_caller]
fn wait_held(bundle: &Bundle, reason: &str) -> Value {
    let held = bundle.wait_held(reason);
    assert_eq!((bundle.revisions(), bundle.value("settings")), (vec![(1, "deployed".into())], "one".into()));
    held
}

#[track_caller]
fn wait_removed(bundle: &Bundle) {
    bundle.wait_uninstalled();
    assert!(bundle.get(CONFIG_MAP, "settings").is_none());
    bundle.site.eventually("the DriftMonitor is gone", || bundle.monitor().is_none());
}

#[test]
fn a_removal_goes_ahead_when_its_grace_period_is_over() {
    let site = Site::builder().env("MOORING_REMOVAL_GRACE", "3s").start();
    let bundle = running(&site, "grace");
    let monitors = site.downstream().watch(e2e::kind::DRIFT_MONITOR, &site.namespace, "");
    bundle.delete();
    let is_held = |monitor: &Value| monitor["status"]["heldRemovals"][0]["reason"] == "GracePeriod";
    monitors.until(e2e::wait::PATIENCE, "the removal is held", |change| is_held(&change.object));
    wait_removed(&bundle);
}

#[test]
fn a_held_removal_keeps_its_deadline_across_a_restart_and_goes_ahead_when_confirmed() {
    let site = Site::builder().env("MOORING_REMOVAL_GRACE", "1h").start();
    let bundle = running(&site, "confirm");
    bundle.delete();
    let held = wait_held(&bundle, "GracePeriod");
    assert!(held["until"].as_str() > held["since"].as_str(), "{held}");
    site.eventually("the metric shows it", || site.agent.metrics().count("mooring_removals_held", &[]) == 1);

    site.agent.restart();
    site.barrier();
    assert_eq!(wait_held(&bundle, "GracePeriod"), held);
    bundle.annotate_monitor(REMOVAL, "confirm");
    wait_removed(&bundle);
}

#[test]
fn a_cancelled_removal_stays_so_when_the_brake_is_taken_off() {
    let site = Site::builder().env("MOORING_REMOVAL_GRACE", "1h").start();
    let (cancelled, other) = (running(&site, "cancelled"), running(&site, "other"));
    cancelled.delete();
    wait_held(&cancelled, "GracePeriod");
    cancelled.annotate_monitor(REMOVAL, "cancel");
    wait_held(&cancelled, "Cancelled");

    site.agent.kill();
    other.delete();
    site.agent.set("MOORING_REMOVAL_GRACE", "");
    site.agent.start();
    wait_removed(&other);
    site.barrier();
    wait_held(&cancelled, "Cancelled");
}

#[test]
fn a_bundle_that_returns_in_its_grace_period_goes_on_as_before() {
    let site = Site::builder().env("MOORING_REMOVAL_GRACE", "1h").start();
    let bundle = running(&site, "returns");
    bundle.delete();
    wait_held(&bundle, "GracePeriod");
    bundle.deploy();
    bundle.wait_monitor("nothing is held", |monitor| monitor["status"]["heldRemovals"][0].is_null());
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn removals_beyond_the_limit_are_held() {
    let site = Site::builder().env("MOORING_REMOVAL_LIMIT", "1").env("MOORING_REMOVAL_WINDOW", "1h").start();
    let [first, second, third] = [(); 3].map(|()| running(&site, "limit"));
    first.delete();
    wait_removed(&first);
    second.delete();
    third.delete();
    wait_held(&second, "RateLimit");
    wait_held(&third, "RateLimit");

    second.annotate_monitor(REMOVAL, "confirm");
    wait_removed(&second);
    wait_held(&third, "RateLimit");
}

#[test]
fn after_registering_again_a_release_waits_for_its_bundle_and_then_goes() {
    let mut site = Site::start();
    let names = ["returns", "leaves"].map(|stem| running(&site, stem).name.clone());
    site.agent.stop();
    site.register_again();
    site.agent.start();
    let [mut returns, leaves] = names.map(|name| site.bundle_named(&name, &name));
    assert!(wait_held(&returns, "OtherClusterNamespace")["until"].is_string());
    wait_held(&leaves, "OtherClusterNamespace");

    let uid = returns.uid(CONFIG_MAP, "settings");
    returns.manifests([config_map("settings", "one")]).correct_drift().deploy();
    site.agent.stop();
    site.agent.set("MOORING_MOVED_GRACE", "1s");
    site.agent.start();
    wait_removed(&leaves);
    assert_eq!(returns.uid(CONFIG_MAP, "settings"), uid);
}

#[test]
fn an_inherited_release_with_no_bundle_waits_for_an_operator() {
    let site = Site::builder().env("MOORING_GC_INTERVAL", "1s").build();
    let bundle = site.bundle("inherited");
    let annotations =
        format!("{{fleet.cattle.io/bundle-id: {}, fleet.cattle.io/agent-namespace: {}}}", bundle.name, site.namespace);
    site.files
        .write("chart/Chart.yaml", format!("apiVersion: v2\nname: app\nversion: 1.0.0\nannotations: {annotations}\n"));
    site.files.write("chart/templates/settings.yaml", format!("{:#}", config_map("settings", "one")));
    let chart = site.files.join("chart");
    let install =
        ["install", &bundle.name, chart.to_str().unwrap(), "--namespace", &bundle.namespace, "--create-namespace"];
    site.downstream().helm(&install).success();

    site.agent.start();
    assert!(wait_held(&bundle, "Inherited")["until"].is_null());
    site.agent.restart();
    site.barrier();
    wait_held(&bundle, "Inherited");
    bundle.annotate_monitor(REMOVAL, "confirm");
    wait_removed(&bundle);
}
