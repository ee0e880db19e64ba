//! The cluster's version, and its kubelets'. One test, since it needs clusters of its own.

use e2e::kind::NODE;
use e2e::objects::{config_map, object};
use e2e::{Bundle, Site, World};
use serde_json::json;

use super::wait_for_runs;
use crate::bundles::last_revision;
use crate::drift::{findings, wait_finding};

const OLDER: [&str; 1] = ["--emulated-version=1.33"];

fn wait_rendered_for(bundle: &Bundle, version: &str) {
    bundle.wait_monitor(&format!("it is right for {version}"), |monitor| {
        monitor["status"]["kubeVersion"].as_str().is_some_and(|found| found.starts_with(version))
    });
}

#[test]
fn an_upgrade_deploys_what_renders_differently_a_downgrade_nothing_and_old_kubelets_are_reported() {
    let builder = Site::builder().world(World::start_with(&OLDER)).env("MOORING_VERSION_CHECK_INTERVAL", "500ms");
    // A slow restart of the API server would cost the agent its Lease.
    let site = builder.env("MOORING_MIN_KUBELET_VERSION", "1.30.10").env("MOORING_LEADER_ELECT", "false").start();
    let [mut branching, mut same, mut paused] = ["branching", "same", "paused"].map(|stem| site.bundle(stem));
    // An emulating server keeps its binary's version string, but serves the older APIs. This one came with 1.34.
    let branch = config_map("settings", "{{ .Capabilities.APIVersions.Has `resource.k8s.io/v1` }}");
    branching.chart([branch.clone()]).deploy();
    same.chart([config_map("settings", "{{ .Release.Name }}")]).deploy();
    paused.chart([branch]).deploy();
    paused.spec(json!({"paused": true})).apply();
    assert_eq!(branching.value("settings"), "false");

    site.downstream().start_api_server(&[]);
    branching.wait_value("settings", "true");
    wait_rendered_for(&branching, "v1.34");
    wait_rendered_for(&same, "v1.34");
    wait_finding(&paused, "KubeVersionRisen");
    assert_eq!([&branching, &same, &paused].map(last_revision), [2, 1, 1]);
    paused.spec(json!({"paused": null})).apply().wait_value("settings", "true");

    for (name, version) in [("a", "v1.34.0+k3s1"), ("b", "v1.33.4-eks-036c24b"), ("c", "v1.30.9"), ("d", "unknown")] {
        let status = json!({"status": {"nodeInfo": {"kubeletVersion": version}}});
        site.downstream().create("", &object(NODE, name, status));
    }
    wait_for_runs(&site, "version-check");
    let monitor = same.wait_monitor("two versions are reported", |monitor| findings(monitor).len() == 2);
    let titles = json!(findings(&monitor)).to_string();
    assert!(titles.contains("v1.33.4-eks-036c24b") && titles.contains("configured 1.30.10"), "{titles}");
    same.wait_synced();
    same.wait_ready();
    for name in ["b", "c"] {
        site.downstream().delete(NODE, "", name);
    }
    same.wait_monitor("nothing is reported", |monitor| findings(monitor).is_empty());

    site.downstream().start_api_server(&OLDER);
    wait_for_runs(&site, "version-check");
    site.barrier();
    assert_eq!((branching.value("settings").as_str(), last_revision(&branching)), ("true", 2));
}
