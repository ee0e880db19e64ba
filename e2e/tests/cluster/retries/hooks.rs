//! A deploy that waits for a hook, or whose hook fails.

use std::time::Duration;

use e2e::cluster::{NEVER_READY, UNPULLABLE};
use e2e::kind::{JOB, POD};
use e2e::objects::{IMAGE, config_map, deployment, hook};
use e2e::wait::pause;
use e2e::{Bundle, Site, condition};
use serde_json::json;

use super::assert_is_corrected;
use crate::bundles::last_revision;
use crate::drift::edit_as;

/// Gives the message in which the manager is told what the deploy waits for.
#[track_caller]
fn wait_progress(bundle: &Bundle, text: &str) -> String {
    let status = bundle.wait_status(&format!("it waits, with {text:?}"), |status| {
        let deployed = condition(status, "Deployed");
        deployed["status"] == "Unknown" && deployed["message"].to_string().contains(text)
    });
    condition(&status, "Deployed")["message"].to_string()
}

#[test]
fn a_first_install_names_the_hook_that_cannot_start_and_why_and_a_fix_replaces_it() {
    let mut bundle = Site::shared().bundle("unstarted");
    let with = |image| [config_map("settings", "one"), hook("migrate", "pre-install,pre-upgrade", image)];
    let message = wait_progress(bundle.chart(with(UNPULLABLE)).apply(), "ImagePullBackOff");
    assert!(message.contains("waiting since") && message.contains("migrate"), "{message}");
    bundle.site.eventually("the command shows it", || {
        let shown = bundle.site.cli(&["status", &bundle.name]).stdout;
        shown.contains("migrate") && shown.contains("ImagePullBackOff")
    });

    bundle.chart(with(IMAGE)).deploy();
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn the_old_version_is_corrected_while_a_hook_cannot_start_and_a_deletion_does_not_wait_for_it() {
    let mut bundle = Site::shared().bundle("stalled");
    bundle.chart([config_map("settings", "one")]).correct_drift().deploy();
    bundle.chart([config_map("settings", "two"), hook("migrate", "pre-upgrade", UNPULLABLE)]).apply();
    wait_progress(&bundle, "ImagePullBackOff");
    assert_is_corrected(&bundle);

    bundle.delete();
    bundle.wait_uninstalled();
    bundle.wait_gone(JOB, "migrate");
}

#[test]
fn a_fix_replaces_a_deploy_that_waits_for_readiness_whether_the_agent_or_helm_waits() {
    for hooks in [vec![], vec![hook("check", "post-install,post-upgrade", IMAGE)]] {
        let mut bundle = Site::shared().bundle("unready");
        let with = |image| hooks.iter().cloned().chain([deployment("web", image)]);
        bundle.options(json!({"helm": {"timeoutSeconds": 600}}));
        wait_progress(bundle.chart(with(NEVER_READY)).apply(), "to be ready");
        bundle.chart(with(IMAGE)).deploy();
    }
}

#[test]
fn a_hook_that_runs_is_not_cut_short_by_a_newer_version() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("at-work"), site.gate().running());
    bundle.chart([config_map("settings", "one"), hook("migrate", "pre-install", gate.image())]).apply();
    gate.wait_for_pods(1);
    wait_progress(&bundle, "migrate");
    let uid = bundle.uid(JOB, "migrate");

    bundle.chart([config_map("settings", "two")]).apply();
    site.barrier();
    // Past the 10 s after which a hook that has not started is given up.
    pause(Duration::from_secs(13));
    assert_eq!((bundle.revisions(), bundle.uid(JOB, "migrate")), (vec![(1, "pending-install".into())], uid));
    gate.open();
    bundle.wait_ready();
    assert_eq!((bundle.value("settings").as_str(), last_revision(&bundle), gate.pods()), ("two", 2, 1));
}

#[test]
fn a_hook_that_has_failed_is_run_again_but_not_at_once() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("flaky"), site.gate());
    bundle.chart([config_map("settings", "one")]).correct_drift().deploy();
    bundle.chart([config_map("settings", "two"), hook("migrate", "pre-upgrade", gate.image())]).apply();
    gate.wait_for_pods(1);
    let pod = site.downstream().list(POD, &bundle.namespace, "").remove(0);
    let name = format!("{}/status", pod["metadata"]["name"].as_str().unwrap());
    edit_as("kubelet", &bundle, POD, &name, &json!({"status": {"phase": "Failed"}}));
    bundle.wait_false("Deployed", "migrate failed");
    assert_eq!(gate.pods(), 1);
    assert_is_corrected(&bundle);

    gate.open();
    bundle.wait_ready();
    assert_eq!((bundle.value("settings").as_str(), gate.pods()), ("two", 2));
}
