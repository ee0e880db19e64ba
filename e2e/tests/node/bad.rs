//! Bad releases are undone, and for the true cause. `docs/rollouts.md` lists these.

use e2e::objects::{annotated, merged, pod};
use serde_json::{Value, json};

use crate::rig;
use crate::workloads::{Release, SERVES, knock, shell, stateful, task, web};

fn good() -> Value {
    web(SERVES, json!({}))
}

#[track_caller]
fn assert_undone(first: Value, second: impl IntoIterator<Item = Value>, cause: &str) {
    let rig = rig::shared();
    rig.wait_settled();
    let mut release = Release::running(&rig.site, "bad", first);
    let second: Vec<_> = second.into_iter().collect();
    let has_test = second.iter().any(|each| each["metadata"]["annotations"]["helm.sh/hook"] == "test");
    release.label("mooring.dev/verify-timeout", "60s").label("mooring.dev/test", &has_test.to_string());
    release.send(second);
    let verdict = release.wait_rollout("RolledBack");
    assert!(verdict.contains(cause), "{verdict}");
    release.wait_value("settings", "one");
    rig.site.eventually("only the good Pod runs", || {
        let pods = release.pods();
        let is_good = |pod: &Value| pod["spec"]["containers"][0]["command"][2] == SERVES;
        pods.len() == 1 && is_good(&pods[0]) && pods[0]["status"]["containerStatuses"][0]["ready"] == true
    });
}

#[test]
fn it_exits_at_once() {
    assert_undone(good(), [web("exit 3", json!({}))], "exits with code 3");
}

#[test]
fn it_crashes_after_it_has_passed() {
    assert_undone(good(), [web("sleep 20; exit 4", json!({}))], "exits with code 4");
}

#[test]
fn its_image_does_not_exist() {
    assert_undone(good(), [web(SERVES, json!({"image": "registry.test/shell:typo"}))], "cannot pull");
}

#[test]
fn its_command_is_not_found() {
    assert_undone(good(), [web(SERVES, json!({"command": ["absent"]}))], "executable file not found");
}

#[test]
fn its_readiness_probe_fails() {
    assert_undone(good(), [web(SERVES, json!({"readinessProbe": knock()}))], "Readiness probe failed: dial tcp POD:80");
}

#[test]
fn its_liveness_probe_kills_it() {
    assert_undone(good(), [web(SERVES, json!({"livenessProbe": knock()}))], "Liveness probe failed");
}

#[test]
fn it_runs_out_of_memory() {
    let limit = json!({"resources": {"limits": {"memory": "32Mi"}}});
    assert_undone(good(), [web("sleep 2; exec dd if=/dev/zero of=/dev/null bs=64M", limit)], "OOMKilled");
}

#[test]
fn its_secret_is_missing() {
    assert_undone(
        good(),
        [web(SERVES, json!({"envFrom": [{"secretRef": {"name": "absent"}}]}))],
        "\"absent\" not found",
    );
}

#[test]
fn it_fits_on_no_node() {
    assert_undone(good(), [web(SERVES, json!({"resources": {"requests": {"cpu": "64"}}}))], "Insufficient cpu");
}

#[test]
fn its_stateful_set_is_in_a_crash_loop() {
    assert_undone(stateful(good()), [stateful(web("exit 5", json!({})))], "exits with code 5");
}

#[test]
fn its_job_fails_and_expires() {
    let job = merged(task("migrate", "exit 6"), json!({"spec": {"ttlSecondsAfterFinished": 5}}));
    assert_undone(good(), [good(), job], "migrate");
}

#[test]
fn its_hook_fails() {
    assert_undone(good(), [good(), annotated(task("migrate", "exit 7"), "helm.sh/hook", "pre-upgrade")], "migrate");
}

#[test]
fn its_helm_test_fails() {
    let test = merged(pod("smoke", ""), json!({"spec": {"containers": [shell("exit 8")]}}));
    assert_undone(good(), [good(), annotated(test, "helm.sh/hook", "test")], "smoke");
}

#[test]
fn its_check_fires() {
    assert_undone(good(), [annotated(good(), "mooring.dev/check", "vector(7) > 1")], "`vector(7) > 1` gives 7");
}
