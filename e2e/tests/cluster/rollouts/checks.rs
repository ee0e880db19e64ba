//! Checks, against the real Prometheus.

use e2e::objects::{annotated, config_map};
use e2e::{Port, Process, Site, Tool};

use super::wait_reason;

#[test]
fn a_revision_waits_for_prometheus_and_is_undone_by_what_it_says() {
    let port = Port::reserve();
    let site = Site::builder().env("MOORING_PROMETHEUS_URL", format!("http://{port}/")).start();
    let checked = |value, check| [annotated(config_map("settings", value), "mooring.dev/check", check)];
    let (mut firing, mut misspelt) = (site.bundle("firing"), site.bundle("misspelt"));
    for bundle in [&mut firing, &mut misspelt] {
        bundle.label("mooring.dev/on-failure", "rollback").label("mooring.dev/verify-timeout", "1s");
        bundle.chart([config_map("settings", "one")]).deploy();
    }
    firing.chart(checked("two", "vector(7) > 1")).apply();
    misspelt.chart(checked("two", "vector(0) > 1")).apply();
    misspelt.wait_false("Ready", "no answer from Prometheus");
    wait_reason(&misspelt, "Rollout", "Verifying");

    let mut serve = Tool::Prometheus.command();
    serve.arg("--config.file").arg(site.files.write("prometheus.yaml", "{}"));
    serve.arg("--storage.tsdb.path").arg(site.files.join("series")).arg(format!("--web.listen-address={port}"));
    let _server = Process::spawn(&mut serve, &site.files.join("prometheus.log"));
    misspelt.wait_ready();
    misspelt.chart(checked("three", "vector(0) >")).apply();
    assert!(misspelt.wait_false("Rollout", "was rolled back").contains("rejected by Prometheus"));
    assert!(firing.wait_false("Rollout", "was rolled back").contains("`vector(7) > 1` gives 7"));
    assert_eq!((firing.value("settings"), misspelt.value("settings")), ("one".into(), "two".into()));
}
