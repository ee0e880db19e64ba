use serde_json::{Value, json};

use crate::health::evidence::Evidence::{self, Crashes, Fails, Nothing, Waits};
use crate::health::evidence::Witnesses;

fn node(ready: &str, since: &str) -> Value {
    let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": since});
    json!({"metadata": {"name": "edge"}, "status": {"conditions": [condition]}})
}

/// Of a Deployment with this many available Pods, and one with this status.
fn judge(available: u32, status: &Value, node: &Value) -> Evidence {
    let workload = &json!({"kind": "Deployment", "spec": {"replicas": 2}, "status": {"availableReplicas": available}});
    let pod = &json!({"spec": {"nodeName": "edge"}, "status": status});
    Witnesses { workload, pods: &[pod], nodes: std::slice::from_ref(node), is_refused: false }.evidence()
}

#[test]
fn only_what_a_pod_does_itself_is_evidence() {
    let (up, down) = (node("True", "2030-01-01T00:00:00Z"), node("Unknown", "2030-01-01T00:00:00Z"));
    let just_back = node("True", "2030-01-01T11:59:30Z");
    let after = |state: Value, code: u8, reason: &str| {
        let end = json!({"exitCode": code, "reason": reason, "finishedAt": "2030-01-01T12:00:00Z"});
        json!({"phase": "Running", "containerStatuses": [{"state": state, "lastState": {"terminated": end}}]})
    };
    let backing_off = || json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let unscheduled = |message: &str| json!({"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "message": message}]});
    let mut evicted = after(json!({"terminated": {"exitCode": 137}}), 137, "Error");
    (evicted["phase"], evicted["reason"]) = ("Failed".into(), "Evicted".into());
    for (what, status, node, evidence) in [
        ("a crash", after(backing_off(), 1, "Error"), &up, Crashes),
        ("a server that keeps ending", after(backing_off(), 0, "Completed"), &up, Crashes),
        ("a probe that fails", json!({"phase": "Running"}), &up, Fails),
        ("a start after a crash", after(json!({"running": {}}), 1, "Error"), &up, Fails),
        ("a reboot", after(backing_off(), 255, "Unknown"), &up, Fails),
        ("a crash just after one", after(backing_off(), 1, "Error"), &just_back, Fails),
        ("a new replica", json!({"phase": "Pending"}), &up, Waits),
        ("no room", unscheduled("1 Insufficient cpu"), &up, Waits),
        ("a drain", unscheduled("1 node(s) were unschedulable"), &up, Nothing),
        ("a node that is down", after(backing_off(), 1, "Error"), &down, Nothing),
        ("an eviction", evicted, &up, Nothing),
    ] {
        assert_eq!(judge(1, &status, node), evidence, "{what}");
        assert_eq!(judge(0, &status, node), evidence.max(Fails), "{what}, with nothing available");
    }
}

#[test]
fn a_rollout_that_a_dead_node_holds_up_proves_nothing() {
    let workload = &json!({"kind": "DaemonSet", "status": {"desiredNumberScheduled": 3, "numberAvailable": 2}});
    let with = |ready| Witnesses { workload, pods: &[], nodes: &[node(ready, "")], is_refused: false }.evidence();
    assert_eq!((with("Unknown"), with("True")), (Nothing, Waits));
}
