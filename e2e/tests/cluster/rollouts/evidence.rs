//! A revision is blamed for what its own Pods, Jobs and tests do, and for nothing else.

use e2e::Site;
use e2e::cluster::FAILS;
use e2e::kind::POD;
use e2e::objects::{IMAGE, annotated, config_map, job, merged, pod};
use serde_json::json;

use super::{crash, running, version};

const ROLLBACK: (&str, &str) = ("on-failure", "rollback");

#[test]
fn a_crash_soon_after_passing_is_rolled_back_also_after_a_restart() {
    let site = Site::start();
    let mut bundle = running(&site, "probation", &[ROLLBACK]);
    bundle.chart(version("two", "app:2")).deploy();
    site.agent.restart();
    crash(&bundle);
    assert!(bundle.wait_false("Rollout", "was rolled back").contains("soon after it had passed"));
    assert_eq!(bundle.value("settings"), "one");
}

#[test]
fn a_crash_on_probation_counts_although_the_container_is_back_at_once() {
    let mut bundle = running(Site::shared(), "relapse", &[ROLLBACK]);
    bundle.chart(version("two", "app:2")).deploy();
    let (cluster, mut count) = (bundle.site.downstream(), 0);
    // Again and again, since only what follows the agent's first look at the Pod counts.
    bundle.site.eventually("it is rolled back", || {
        count += 1;
        let end = json!({"terminated": {"exitCode": 4, "reason": "Error"}});
        let patch = json!([
            {"op": "test", "path": "/spec/containers/0/image", "value": "app:2"},
            {"op": "add", "path": "/status/containerStatuses/0/restartCount", "value": count},
            {"op": "add", "path": "/status/containerStatuses/0/lastState", "value": end},
        ]);
        for pod in cluster.list(POD, &bundle.namespace, "") {
            let status = format!("{}/status", pod["metadata"]["name"].as_str().unwrap());
            let _ = cluster.try_patch_as("kubelet", POD, &bundle.namespace, &status, &patch);
        }
        bundle.value("settings") == "one"
    });
    assert!(bundle.wait_false("Rollout", "was rolled back").contains("exits with code 4"));
}

#[test]
fn a_job_must_end_well_and_has_still_failed_when_it_has_expired() {
    let site = Site::start();
    let mut bundle = running(&site, "migrating", &[]);
    let failing = merged(job("migrate", FAILS), json!({"spec": {"backoffLimit": 0, "ttlSecondsAfterFinished": 8}}));
    bundle.label("mooring.dev/soak", "1s").chart(version("two", IMAGE).into_iter().chain([failing])).apply();
    bundle.wait_false("Ready", "Job Failed");
    bundle.wait_gone(e2e::kind::JOB, "migrate");
    bundle.wait_monitor("the failure is noted", |monitor| monitor["status"]["unhealthy"][0]["health"] == "Degraded");
    site.agent.restart();
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "two");
    site.barrier();
    bundle.wait_status("it is still not ready", |status| {
        status["nonReadyStatus"][0]["uid"].as_str().is_none_or(str::is_empty)
            && status["nonReadyStatus"][0]["name"] == "migrate"
    });
}

#[test]
fn each_run_of_the_tests_is_fresh_and_ends_in_a_verdict() {
    let tested = |value, image, container: &str| {
        let mut probe = annotated(pod("probe", image), "helm.sh/hook", "test");
        probe["spec"]["containers"][0]["name"] = container.into();
        [config_map("settings", value), annotated(probe, "helm.sh/hook-delete-policy", "hook-succeeded")]
    };
    let mut bundle = Site::shared().bundle("retested");
    bundle.label("mooring.dev/on-failure", "rollback").label("mooring.dev/test", "true");
    bundle.chart(tested("one", IMAGE, "main")).deploy();
    bundle.chart(tested("two", FAILS, "main")).apply();
    bundle.wait_false("Rollout", "was rolled back");
    bundle.chart(tested("three", IMAGE, "main")).deploy();
    bundle.chart(tested("four", IMAGE, "Not_Valid")).apply();
    bundle.wait_false("Rollout", "is refused");
    bundle.wait_value("settings", "three");
}
