//! The Plan of system-upgrade-controller, with no controller.

use e2e::kind::NODE;
use e2e::objects::{config_map, crd, deployment, object};
use e2e::{Bundle, Kind, Site, World};
use serde_json::{Value, json};

use crate::drift::findings;

const PLAN: Kind = Kind("upgrade.cattle.io/v1", "Plan");

#[track_caller]
fn wait_progress(bundle: &Bundle, text: &str) {
    let says = |finding: &Value| {
        finding["remedy"] == "kubernetes-upgrade" && finding["details"].as_str().is_some_and(|it| it.contains(text))
    };
    bundle
        .wait_monitor(text, |monitor| monitor["status"]["findings"].as_array().is_some_and(|all| all.iter().any(says)));
}

#[test]
fn a_plan_is_raised_between_rollouts_and_no_correction_deploy_or_rollback_lowers_it() {
    let builder = Site::builder().world(World::start()).env("MOORING_NODE_UPGRADE_PLAN", "upgrades/agents");
    let site = builder.env("MOORING_VERSION_CHECK_INTERVAL", "500ms").start();
    let cluster = site.downstream();
    let target = cluster.try_request("GET", "/version", None).unwrap()["gitVersion"].clone();
    let minor: u32 = target.as_str().unwrap().split('.').nth(1).unwrap().parse().unwrap();
    let old = format!("v1.{}.1", minor - 1);
    let run = |version: Value| json!({"status": {"nodeInfo": {"kubeletVersion": version}}});
    cluster.create("", &crd("upgrade.cattle.io", "Plan"));

    let (mut bundle, gate) = (site.bundle_named("upgrades", "upgrades"), site.gate());
    let plan = object(PLAN, "agents", json!({"spec": {"version": old}}));
    let version = |value| [plan.clone(), config_map("settings", value), deployment("web", gate.image())];
    bundle.chart(version("one")).label("mooring.dev/soak", "1s").correct_drift().apply();
    gate.wait_for_pods(1);
    cluster.create("", &object(NODE, "a", run(old.as_str().into())));
    wait_progress(&bundle, "waits for deploys and verifications");
    gate.open();
    bundle.wait_object(PLAN, "agents", "it is raised", |plan| plan["spec"]["version"] == target);
    cluster.patch(PLAN, "upgrades", "agents/status", &json!({"status": {"applying": ["a"]}}));
    wait_progress(&bundle, "being applied to a");
    cluster.patch(PLAN, "upgrades", "agents/status", &json!({"status": {"applying": null}}));

    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    bundle.chart(version("two")).deploy();
    assert_eq!(bundle.live(PLAN, "agents")["spec"]["version"], target);
    bundle.annotate_monitor("mooring.dev/rollback", r#"{"from": 2, "reason": "test"}"#);
    bundle.wait_status("it is undone", |status| e2e::condition(status, "Rollout")["reason"] == "RolledBack");
    site.eventually("Helm has ended", || bundle.revisions().last() == Some(&(3, "deployed".into())));
    assert_eq!(bundle.live(PLAN, "agents")["spec"]["version"], target);

    cluster.patch_as("kubelet", NODE, "", "a/status", &run(target));
    bundle.wait_monitor("no kubelet is outdated", |monitor| !json!(findings(monitor)).to_string().contains("kubelet"));
}
