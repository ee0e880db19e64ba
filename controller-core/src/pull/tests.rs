use serde_json::{Value, json};

use super::images::{Demand, PullPolicy};
use super::nodes::could_run;
use super::pod::PullState;
use crate::api::marks;
use crate::api::object::Object;

fn pod(spec: Value) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}});
    pod["spec"] = spec;
    pod
}

fn with_image(image: &str) -> Value {
    pod(json!({"containers": [{"image": image}]}))
}

fn names(objects: &[Value], runs_tests: bool) -> Vec<String> {
    let workloads = Demand::of(objects, &[], "home", runs_tests).workloads;
    workloads.into_iter().flat_map(|each| each.images).map(|each| each.name).collect()
}

#[test]
fn images_come_from_every_container_that_will_run_and_from_the_annotation() {
    let hook = |event: &str| {
        let mut hook = with_image(event);
        hook.set_annotation(marks::HOOK, event);
        hook
    };
    let template = json!({"spec": {"initContainers": [{"image": "init"}], "containers": [{"image": "cron"}]}});
    let cron =
        json!({"apiVersion": "batch/v1", "kind": "CronJob", "spec": {"jobTemplate": {"spec": {"template": template}}}});
    let objects = [cron, with_image("auto"), hook("pre-upgrade"), hook("pre-delete"), hook("test")];
    assert_eq!(names(&objects, false), ["init", "cron", "pre-upgrade"]);
    assert_eq!(names(&objects, true), ["init", "cron", "pre-upgrade", "test"]);

    for list in ["db:1, proxy:2", "db:1\nproxy:2\n", "- db:1\n- proxy:2", r#"["db:1","proxy:2"]"#] {
        let mut database = json!({"apiVersion": "example.com/v1", "kind": "Database", "spec": 7});
        database.set_annotation(marks::IMAGES, list);
        assert_eq!(names(&[database], false), ["db:1", "proxy:2"], "{list}");
    }
}

#[test]
fn the_policy_has_the_default_of_kubernetes() {
    use PullPolicy::{Always, IfNotPresent};
    for (image, policy) in [
        ("app", Always),
        ("host:5000/app", Always),
        ("app:latest", Always),
        ("app:latest@sha256:0", Always),
        ("app@sha256:0", IfNotPresent),
        ("host:5000/app:1", IfNotPresent),
    ] {
        assert_eq!(
            Demand::of(&[with_image(image)], &[], "home", false).workloads[0].images[0].policy,
            policy,
            "{image}"
        );
    }
}

#[test]
fn the_pull_secrets_that_a_version_brings_are_kept_and_no_other_secret() {
    let secret = |name: &str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}});
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"},
        "imagePullSecrets": [{"name": "rendered"}, {"name": "copied"}, {"name": "on-site"}],
    });
    let workload = pod(json!({"serviceAccountName": "app", "containers": [{"image": "app:1"}]}));
    let demand =
        Demand::of(&[account, secret("rendered"), secret("other"), workload], &[secret("copied")], "home", false);
    assert_eq!(demand.workloads[0].pull_secrets, ["rendered", "copied", "on-site"]);
    assert_eq!(demand.secrets.iter().map(Object::name).collect::<Vec<_>>(), ["rendered", "copied"]);
}

#[test]
fn a_node_could_run_what_selects_and_tolerates_it() {
    let affinity = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let term = |operator: &str, value: &str| json!({"matchExpressions": [{"key": "cores", "operator": operator, "values": [value]}]});
    let taint = |key: &str, effect: &str| json!({"taints": [{"key": key, "value": "yes", "effect": effect}]});
    let (plain, gpu) = (json!({}), taint("gpu", "NoSchedule"));
    for (node_spec, mut pod_spec, expected) in [
        (&plain, json!({"nodeSelector": {"cores": "8"}}), true),
        (&plain, json!({"nodeSelector": {"cores": "4"}}), false),
        (&plain, json!({"nodeName": "other"}), false),
        (&plain, affinity(json!([term("In", "4"), term("Gt", "4")])), true),
        (&plain, affinity(json!([term("NotIn", "8"), term("Lt", "8"), {}])), false),
        (&gpu, json!({}), false),
        (&gpu, json!({"tolerations": [{"key": "gpu", "value": "no"}]}), false),
        (&gpu, json!({"tolerations": [{"key": "gpu", "value": "yes"}]}), true),
        (&gpu, json!({"tolerations": [{"operator": "Exists"}]}), true),
        (&taint("gpu", "PreferNoSchedule"), json!({}), true),
        (&taint("node.kubernetes.io/not-ready", "NoSchedule"), json!({}), true),
        (&json!({"unschedulable": true}), json!({}), false),
    ] {
        let node = json!({"metadata": {"name": "a", "labels": {"cores": "8"}}, "spec": node_spec});
        pod_spec["containers"] = json!([{"image": "app:1"}]);
        let demand = Demand::of(&[pod(pod_spec.clone())], &[], "home", false);
        assert_eq!(could_run(&node, &demand.workloads[0]), expected, "{node_spec} {pod_spec}");
    }
}

#[test]
fn only_what_a_kubelet_does_after_a_pull_proves_the_image() {
    use PullState::{Aborted, Absent, Excluded, Failing, Present, Underway};
    let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
    let ended = |reason: &str| json!({"terminated": {"reason": reason}});
    for (phase, reason, state, expected) in [
        ("Pending", "", Value::Null, Underway),
        ("Pending", "", waiting("ContainerCreating"), Underway),
        ("Pending", "", waiting("ErrImagePull"), Failing("ErrImagePull".into())),
        ("Pending", "", waiting("InvalidImageName"), Failing("InvalidImageName".into())),
        ("Pending", "", waiting("ErrImageNeverPull"), Absent),
        ("Pending", "", waiting("CreateContainerError"), Present),
        ("Failed", "", ended("StartError"), Present),
        ("Failed", "", ended("ContainerStatusUnknown"), Aborted("its Pod was ended".into())),
        ("Failed", "Evicted", ended("ContainerStatusUnknown"), Aborted("Evicted".into())),
        ("Failed", "DeadlineExceeded", waiting("ImagePullBackOff"), Aborted("DeadlineExceeded".into())),
        ("Failed", "OutOfpods", Value::Null, Aborted("OutOfpods".into())),
        ("Failed", "NodeAffinity", Value::Null, Excluded),
    ] {
        let sidecar = json!({"name": "sidecar", "state": {"running": {}}});
        let containers = if state.is_null() { json!([]) } else { json!([sidecar, {"name": "pull", "state": state}]) };
        let pod = json!({"status": {"phase": phase, "reason": reason, "containerStatuses": containers}});
        assert_eq!(PullState::of(&pod), expected, "{pod}");
    }
}
