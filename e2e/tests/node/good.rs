//! Good releases pass under ordinary trouble. `docs/rollouts.md` lists these.

use std::time::Duration;

use e2e::kind::DEPLOYMENT;
use e2e::machine::NODE_NAME;
use e2e::objects::{annotated, config_map, merged, object};
use e2e::wait::pause;
use e2e::{Kind, Site, condition};
use serde_json::{Value, json};

use crate::rig;
use crate::workloads::{Release, SERVES, knock, stateful, task, web};

/// For the release that runs before, so that the upgrade replaces its Pods.
fn old() -> Value {
    web(SERVES, json!({"env": [{"name": "VERSION", "value": "old"}]}))
}

fn new() -> Value {
    web(SERVES, json!({}))
}

/// In a soak that lasts until [`assert_passes`] shortens it.
#[track_caller]
fn soaking(site: &Site, first: Value, second: Value) -> Release<'_> {
    let mut release = Release::running(site, "good", first);
    release.label("mooring.dev/soak", "1h");
    release.send([second]);
    release.wait_rollout("Soaking");
    release
}

#[track_caller]
fn assert_passes(release: &mut Release) {
    release.label("mooring.dev/soak", "5s").apply();
    release.wait_status("it has passed", |status| {
        assert!(condition(status, "Rollout")["status"] != "False", "a wrong verdict: {status}");
        release.is_ready(status)
    });
    assert_eq!((release.value("settings"), release.records().len()), ("two".into(), 2));
}

/// Has its Pod write more than its volume may hold.
#[track_caller]
fn evict(release: &Release) {
    release.kubectl(&["exec", "deployment/web", "--", "dd", "if=/dev/zero", "of=/data/big", "bs=1M", "count=2"]);
    release.site.eventually("the Pod is evicted and replaced", || {
        let pods = release.pods();
        pods.iter().any(|pod| pod["status"]["reason"] == "Evicted")
            && pods.iter().any(|pod| pod["status"]["phase"] == "Running")
    });
}

#[test]
fn its_node_is_drained() {
    let rig = rig::alone();
    let mut release = soaking(&rig.site, old(), new());
    // The agent stays, as it would on another node.
    rig.kubectl(&["drain", NODE_NAME, "--pod-selector=app=web", "--delete-emptydir-data"]).success();
    let paused =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| release.wait_false("Ready", "unschedulable")));
    rig.kubectl(&["uncordon", NODE_NAME]).success();
    paused.unwrap();
    assert_passes(&mut release);
}

#[test]
fn its_node_loses_power_in_the_soak_and_on_probation() {
    let rig = rig::alone();
    let mut on_probation = Release::running(&rig.site, "good", stateful(old()));
    on_probation.label("mooring.dev/verify-timeout", "1h");
    on_probation.send([stateful(new())]);
    let mut in_soak = soaking(&rig.site, old(), new());
    on_probation.wait_ready();
    rig.machine.reboot();
    for release in [&in_soak, &on_probation] {
        rig.site.eventually("its container has started again", || {
            release.pods().iter().any(|pod| pod["status"]["containerStatuses"][0]["restartCount"] != 0)
        });
    }
    rig.site.barrier();
    assert_passes(&mut in_soak);
    assert_passes(&mut on_probation);
}

#[test]
fn its_node_is_down_for_a_while() {
    let rig = rig::alone();
    let mut release = soaking(&rig.site, old(), new());
    rig.machine.silent(|| drop(release.wait_false("Ready", "the node localhost is down")));
    assert_passes(&mut release);
}

#[test]
fn its_pod_is_evicted() {
    let rig = rig::shared();
    let mut release = soaking(&rig.site, old(), new());
    evict(&release);
    assert_passes(&mut release);
}

#[test]
fn an_evicted_pod_of_the_last_revision_lies_about() {
    let rig = rig::shared();
    let mut release = Release::running(&rig.site, "good", old());
    evict(&release);
    release.wait_ready();
    release.send([new()]);
    assert_passes(&mut release);
}

#[test]
fn its_pod_is_deleted() {
    let rig = rig::shared();
    let mut release = soaking(&rig.site, stateful(old()), stateful(new()));
    release.kubectl(&["delete", "pod", "web-0"]);
    assert_passes(&mut release);
}

#[test]
fn an_autoscaler_adds_a_pod_that_is_slow_to_start() {
    let rig = rig::shared();
    let slow = web("sleep 10; exec httpd -f -p 80", json!({"readinessProbe": knock()}));
    let mut release = soaking(&rig.site, old(), slow);
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 2}});
    let autoscaler = object(Kind("autoscaling/v2", "HorizontalPodAutoscaler"), "web", spec);
    rig.site.downstream().create(&release.namespace, &autoscaler);
    release.wait_object(DEPLOYMENT, "web", "it has grown", |web| web["status"]["availableReplicas"] == 2);
    assert_passes(&mut release);
}

#[test]
fn prometheus_is_away_for_longer_than_the_timeout() {
    let rig = rig::alone();
    let mut release = soaking(&rig.site, new(), annotated(new(), "mooring.dev/check", "vector(0) > 1"));
    release.label("mooring.dev/verify-timeout", "5s").apply();
    let cut = rig::cut(&rig.metrics);
    release.wait_false("Ready", "no answer from Prometheus");
    pause(Duration::from_secs(20));
    drop(cut);
    assert_passes(&mut release);
}

#[test]
fn the_revision_before_is_in_a_crash_loop() {
    let rig = rig::shared();
    let mut release =
        Release::running(&rig.site, "good", web("until [ -e /data/end ]; do sleep 1; done; exit 1", json!({})));
    release.kubectl(&["exec", "deployment/web", "--", "touch", "/data/end"]);
    release.wait_false("Ready", "exits with code 1");
    release.label("mooring.dev/soak", "5s");
    release.send([new()]);
    assert_passes(&mut release);
}

#[test]
fn its_stateful_set_is_updated_only_on_delete() {
    let rig = rig::shared();
    let on_delete = |workload| merged(stateful(workload), json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    assert_passes(&mut soaking(&rig.site, on_delete(old()), on_delete(new())));
}

#[test]
fn it_crashes_once_before_it_is_first_ready() {
    let rig = rig::shared();
    let script = "[ -e /data/tried ] && exec httpd -f -p 80; touch /data/tried; exit 1";
    assert_passes(&mut soaking(&rig.site, old(), web(script, json!({"readinessProbe": knock()}))));
}

#[test]
fn its_job_takes_a_while() {
    let rig = rig::shared();
    let mut release = Release::new(&rig.site, "good");
    release.chart([config_map("settings", "one")]).deploy();
    release.label("mooring.dev/on-failure", "rollback");
    release.send([task("migrate", "sleep 15")]);
    assert_passes(&mut release);
    assert_eq!(release.live(e2e::kind::JOB, "migrate")["status"]["succeeded"], 1);
}
