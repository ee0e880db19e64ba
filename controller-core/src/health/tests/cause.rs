use serde_json::{Value, json};

use super::{object, with};
use crate::health::{Selector, cause};

fn pod(status: &Value) -> Value {
    object("v1 Pod", &json!({"metadata": {"name": "web-x7k2p"}, "status": status}))
}

fn container(fields: &Value) -> Value {
    pod(&json!({"containerStatuses": [with(&json!({"name": "web", "image": "web:7"}), fields)]}))
}

fn waiting(reason: &str, message: &str) -> Value {
    container(&json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

fn event(about: &Value, reason: &str, message: &str) -> Value {
    json!({"involvedObject": {"kind": about["kind"], "name": about["metadata"]["name"]}, "reason": reason, "message": message})
}

fn cause_of(pods: &[&Value], events: &[&Value]) -> Option<String> {
    cause::of(&object("apps/v1 StatefulSet", &json!({})), pods, &[], events)
}

#[test]
fn a_failing_pull_reads_the_same_while_it_tries_and_while_it_backs_off() {
    for pod in [waiting("ErrImagePull", "dial tcp 10.0.0.1:4711"), waiting("ImagePullBackOff", "Back-off 20s")] {
        assert_eq!(cause_of(&[&pod], &[]).unwrap(), "ImagePullBackOff: container web cannot pull web:7");
        assert!(cause::cannot_start(&pod, &[]).is_some());
    }
}

#[test]
fn a_crash_loop_reads_the_same_at_every_moment() {
    for (end, expected) in [
        (json!({"exitCode": 3, "reason": "Error"}), "CrashLoopBackOff: container web exits with code 3"),
        (json!({"exitCode": 137, "reason": "OOMKilled"}), "OOMKilled: container web ran out of memory"),
    ] {
        for state in
            [json!({"running": {}}), json!({"terminated": end}), json!({"waiting": {"reason": "CrashLoopBackOff"}})]
        {
            let pod = container(&json!({"state": state, "lastState": {"terminated": end}}));
            assert_eq!(cause_of(&[&pod], &[]).unwrap(), expected);
            assert_eq!(cause::cannot_start(&pod, &[]), None);
        }
    }
}

#[test]
fn what_has_recovered_finished_or_is_going_away_is_no_cause() {
    let recovered = container(&json!({"ready": true, "lastState": {"terminated": {"exitCode": 1}}}));
    let initialized = pod(&json!({"initContainerStatuses": [{"name": "i", "state": {"terminated": {"exitCode": 0}}}]}));
    let going = with(&waiting("ErrImagePull", ""), &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    assert_eq!(cause_of(&[&recovered, &initialized, &going, &waiting("ContainerCreating", "")], &[]), None);
}

#[test]
fn a_pod_that_is_not_restarted_gives_its_exit_code() {
    let failed = container(&json!({"state": {"terminated": {"exitCode": 2}}}));
    let failed = with(&failed, &json!({"spec": {"restartPolicy": "Never"}}));
    assert_eq!(cause_of(&[&failed], &[]).unwrap(), "Error: container web exited with code 2");
}

#[test]
fn the_schedulers_refusal_loses_its_counts() {
    let message = "0/5 nodes are available: 2 Insufficient cpu, 3 node(s) were unschedulable. no new claims to deallocate, preemption: 0/5 nodes";
    let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    let cause = cause_of(&[&pod(&json!({"conditions": [refusal]}))], &[]);
    assert_eq!(cause.unwrap(), "Unschedulable: Insufficient cpu, node(s) were unschedulable");
}

#[test]
fn a_missing_secret_is_named_from_the_status_or_from_an_event_that_still_holds() {
    let unconfigured = waiting("CreateContainerConfigError", r#"secret "db" not found"#);
    assert_eq!(
        cause_of(&[&unconfigured], &[]).unwrap(),
        r#"CreateContainerConfigError: container web: secret "db" not found"#
    );

    let creating = waiting("ContainerCreating", "");
    let events =
        [&event(&creating, "FailedMount", "A mount timed out"), &event(&creating, "FailedMount", "no secret tls")];
    assert_eq!(cause_of(&[&creating], &events).unwrap(), "FailedMount: no secret tls");
    assert_eq!(cause_of(&[&container(&json!({"state": {"running": {}}}))], &events), None);
    assert_eq!(cause_of(&[&with(&creating, &json!({"metadata": {"name": "other"}}))], &events), None);
}

#[test]
fn a_quota_is_named_without_the_pod_that_was_tried() {
    let message = r#"pods "web-x7k2p" is forbidden: exceeded quota: small, requested: cpu=1, used: cpu=2"#;
    let expected = Some("FailedCreate: exceeded quota: small".to_owned());
    let set = json!({"status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": message}]}});
    assert_eq!(cause::of(&object("apps/v1 Deployment", &json!({})), &[], &[&set], &[]), expected);

    let refused = event(&object("apps/v1 StatefulSet", &json!({})), "FailedCreate", message);
    assert_eq!(cause_of(&[], &[&refused]), expected);
    assert_eq!(cause_of(&[&pod(&json!({}))], &[&refused]), None);
}

#[test]
fn the_order_of_the_pods_does_not_matter() {
    let pods = [waiting("ErrImagePull", ""), waiting("InvalidImageName", "")];
    assert_eq!(cause_of(&[&pods[0], &pods[1]], &[]).unwrap(), cause_of(&[&pods[1], &pods[0]], &[]).unwrap());
}

#[test]
fn a_selector_is_spelled_for_the_api_server_and_never_matches_everything() {
    let selector = json!({"matchLabels": {"app": "web"}, "matchExpressions": [
        {"key": "tier", "operator": "In", "values": ["a", "b"]}, {"key": "zone", "operator": "NotIn", "values": ["z"]},
        {"key": "on", "operator": "Exists"}, {"key": "off", "operator": "DoesNotExist"},
    ]});
    let job = object("batch/v1 Job", &json!({"spec": {"selector": selector}}));
    let selector = Selector::of(&job).unwrap();
    assert_eq!(selector.to_string(), "app=web,tier in (a,b),zone notin (z),on,!off");
    let member = json!({"metadata": {"labels": {"app": "web", "tier": "b", "on": ""}}});
    assert!(selector.matches(&member));
    assert!(!selector.matches(&with(&member, &json!({"metadata": {"labels": {"zone": "z"}}}))));
    assert!(Selector::of(&object("apps/v1 Deployment", &json!({"spec": {"selector": {}}}))).is_none());
    assert!(Selector::of(&with(&job, &json!({"kind": "Widget"}))).is_none());
}
