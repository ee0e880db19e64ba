//! What a workload that is not healthy proves against its revision.
//!
//! Only the revision's own Pods count. What happens to a node, to the number of replicas or to older Pods does not.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::cause::{containers, is_disrupted, last_end};
use super::conditions::Conditions;
use crate::api::object::Object;

/// After a reboot, containers fail until DNS and their databases are back.
const NODE_SETTLES: SignedDuration = SignedDuration::from_mins(2);

/// The weakest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Evidence {
    #[default]
    Nothing,
    /// Something has yet to start. That counts against a revision that has never been healthy, if it lasts.
    Waits,
    /// It runs and is not ready, or nothing of it is available. That counts if it lasts.
    Fails,
    /// Its own code has ended badly.
    Crashes,
    /// It has failed one of its checks.
    Conclusive,
}

/// What has been read about one workload.
pub struct Witnesses<'a> {
    pub workload: &'a Value,
    /// Of its present template.
    pub pods: &'a [&'a Value],
    /// Those on which any of its Pods is not ready.
    pub nodes: &'a [Value],
    /// The API server does not let it create its Pods.
    pub is_refused: bool,
}

impl Witnesses<'_> {
    pub fn evidence(&self) -> Evidence {
        let of_pods = self.pods.iter().map(|pod| self.of_pod(pod)).max().unwrap_or_default();
        let (workload, conditions) = (self.workload, Conditions::of(self.workload, &[]));
        // The Pod on a node that is down is never replaced, and may hold the rollout up.
        let lacks_pods = self.is_refused || (self.pods.is_empty() && !self.nodes.iter().any(is_down));
        match workload.kind() {
            "Job" if conditions.has("Failed", "True") => Evidence::Crashes,
            // It is allowed its retries.
            "Job" => Evidence::Waits,
            "Pod" => of_pods.max(Evidence::Fails),
            _ if !has_any_available(workload) => of_pods.max(Evidence::Fails),
            _ if lacks_pods => of_pods.max(Evidence::Waits),
            _ => of_pods,
        }
    }

    /// The node that keeps a Pod from being ready.
    pub fn node_that_is_down(&self) -> Option<&str> {
        self.nodes.iter().filter(|node| is_down(node)).map(Object::name).min()
    }

    fn of_pod(&self, pod: &Value) -> Evidence {
        let node = self.nodes.iter().find(|node| node.name() == pod.text("/spec/nodeName"));
        if pod.is_terminating() || is_disrupted(pod) || is_ready(pod) || node.is_some_and(is_down) || awaits_a_node(pod)
        {
            return Evidence::Nothing;
        }
        let back_since =
            node.and_then(|node| ready_condition(node)?.text("/lastTransitionTime").parse::<Timestamp>().ok());
        let follows_reboot = |end: &Value| {
            let ended = end.text("/finishedAt").parse::<Timestamp>().ok();
            ended.zip(back_since).is_some_and(|(ended, since)| ended.duration_since(since) < NODE_SETTLES)
        };
        let has_crashed = |container: &Value| match last_end(container) {
            // One that runs again may have got over it.
            _ if container["state"]["running"].is_object() => false,
            Some(end) if follows_reboot(end) => false,
            Some(end) if end["exitCode"] != 0 => true,
            _ => container.text("/state/waiting/reason") == "CrashLoopBackOff" && !was_rebooted(container),
        };
        match pod.text("/status/phase") {
            _ if containers(pod).any(has_crashed) => Evidence::Crashes,
            "Running" | "Failed" => Evidence::Fails,
            "Succeeded" => Evidence::Nothing,
            _ => Evidence::Waits,
        }
    }
}

fn was_rebooted(container: &Value) -> bool {
    container["lastState"]["terminated"].is_object() && last_end(container).is_none()
}

fn ready_condition(object: &Value) -> Option<&Value> {
    object.items("/status/conditions").iter().find(|each| each["type"] == "Ready")
}

pub fn is_ready(pod: &Value) -> bool {
    ready_condition(pod).is_some_and(|each| each["status"] == "True")
}

fn is_down(node: &Value) -> bool {
    !is_ready(node)
}

/// Whether the scheduler passes over a node that is cordoned, down or under pressure.
fn awaits_a_node(pod: &Value) -> bool {
    let conditions = Conditions::of(pod, &[]);
    let refusal = conditions.find("PodScheduled").filter(|each| each.status == "False");
    refusal.is_some_and(|each| ["were unschedulable", "node.kubernetes.io/"].iter().any(|it| each.message.contains(it)))
}

fn has_any_available(workload: &Value) -> bool {
    let count = |pointer| workload.pointer(pointer).and_then(Value::as_u64);
    count("/spec/replicas").or(count("/status/desiredNumberScheduled")) == Some(0)
        || count("/status/availableReplicas").or(count("/status/numberAvailable")).is_some_and(|count| count > 0)
}
