//! `doctor`

use e2e::kind::STATEFUL_SET;
use e2e::objects::{IMAGE, config_map, deployment, object};
use e2e::{Site, mooring, run};
use serde_json::json;

use super::{check, check_with};

#[test]
fn doctor_passes_a_sound_site_and_names_what_breaks() {
    let site = Site::start();
    site.wait_contact();
    check("doctor", &site.cli(&["doctor"]));

    site.agent.stop();
    site.link.cut();
    check_with(
        "doctor_with_no_agent_and_no_manager",
        &site.cli(&["doctor"]),
        &[(r"(cannot reach the API server).*", "$1")],
    );
}

#[test]
fn doctor_fails_a_helm_that_changes_block_text() {
    let site = Site::shared();
    let helm = site.files.script("outdated-helm", "echo v4.2.3");
    let report = site.cli(&["doctor", "--helm", helm.to_str().unwrap()]).stdout;
    assert!(report.starts_with("failed  helm") && report.contains("4.2.4 or later is needed"), "{report}");
}

#[test]
fn doctor_misses_helm_and_the_kubeconfig() {
    check(
        "doctor_with_nothing",
        &run(&mut mooring(&["doctor", "--helm", "absent/helm", "--kubeconfig", "absent/config"])),
    );
}

#[test]
fn the_agent_keeps_out_while_an_agent_of_fleet_0_11_runs_and_doctor_says_why() {
    let site = Site::builder().build();
    let old = object(STATEFUL_SET, "fleet-agent", json!({"spec": deployment("fleet-agent", IMAGE)["spec"]}));
    site.downstream().create(&site.namespace, &old);
    let mut bundle = site.bundle("waits");
    bundle.manifests([config_map("settings", "one")]).apply();
    site.agent.start();
    site.eventually("the log says why", || site.agent.log().contains("StatefulSet"));
    let report = site.cli(&["doctor"]).stdout;
    assert!(report.contains("Fleet 0.10 or 0.11") && report.contains("none has run"), "{report}");

    site.downstream().patch(STATEFUL_SET, &site.namespace, "fleet-agent", &json!({"spec": {"replicas": 0}}));
    bundle.wait_ready();
}
