//! Why a workload is not ready, in its Pods' own terms.
//!
//! The text goes into a status, and each change of it is a write. So it holds no Pod name, count or back-off, and is
//! the same at every moment of a retry loop. It is still to be masked, and only then shortened.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::conditions::Conditions;
use super::evidence::is_ready;
use crate::api::object::Object;

/// The reason that a workload's Pods give. `replica_sets` matter to a Deployment only. `events` may be of any objects.
pub fn of(workload: &Value, pods: &[&Value], replica_sets: &[&Value], events: &[&Value]) -> Option<String> {
    let (disrupted, alive): (Vec<&Value>, Vec<&Value>) =
        pods.iter().filter(|pod| !pod.is_terminating()).partition(|pod| is_disrupted(pod));
    let of_pod = |pod: &&Value| {
        let ranked = [cannot_start(pod, events), crash(pod, events), failing_probe(pod, events, "Readiness")];
        ranked.into_iter().enumerate().find_map(|(rank, text)| Some((rank, text?)))
    };
    // The least, so that the order of the Pods does not matter.
    let cause = alive.iter().filter_map(of_pod).min().map(|(_, text)| text);
    // Such a Pod stays for good, so it is the cause only until another has taken its place.
    let disruption = || {
        let reasons = disrupted.iter().filter(|_| (alive.len() as u64) < wanted_pods(workload));
        reasons.map(|pod| labelled(pod.text("/status/reason"), first_sentence(pod.text("/status/message")))).min()
    };
    cause.or_else(|| refusal(workload, &alive, replica_sets, events)).or_else(disruption).filter(|it| !it.is_empty())
}

/// Whether the node, and not its own code, has ended the Pod.
pub(super) fn is_disrupted(pod: &Value) -> bool {
    let is_targeted = Conditions::of(pod, &[]).has("DisruptionTarget", "True");
    pod.text("/status/phase") == "Failed"
        && (is_targeted || matches!(pod.text("/status/reason"), "Evicted" | "NodeLost" | "Terminated" | "NodeShutdown"))
}

/// How the container last ended by itself. The runtime gives 255 for one that a reboot has cut off.
pub(super) fn last_end(container: &Value) -> Option<&Value> {
    let ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
    let is_lost = |end: &&Value| matches!(end.text("/reason"), "Unknown" | "ContainerStatusUnknown");
    ends.into_iter().find(|end| end.is_object()).filter(|end| !is_lost(end))
}

/// Whether a probe may be behind the Pod's state. Only an Event tells of that.
pub fn may_fail_a_probe(pod: &Value) -> bool {
    let has_probe = |container: &Value| {
        ["readiness", "liveness", "startup"].iter().any(|it| container.get(format!("{it}Probe")).is_some())
    };
    pod.text("/status/phase") == "Running" && !is_ready(pod) && pod.items("/spec/containers").iter().any(has_probe)
}

/// `probe` is how its Events begin.
fn failing_probe(pod: &Value, events: &[&Value], probe: &str) -> Option<String> {
    let own = about(pod, events, "Unhealthy").filter(|event| event.text("/message").starts_with(probe));
    let latest = own.max_by_key(|event| event.text("/lastTimestamp")).filter(|_| may_fail_a_probe(pod))?;
    let text = latest.text("/message").lines().next()?.trim_end_matches([':', ' ']);
    Some(Some(pod.text("/status/podIP")).filter(|it| !it.is_empty()).map_or(text.into(), |it| text.replace(it, "POD")))
}

fn first_sentence(text: &str) -> &str {
    text.split(". ").next().unwrap_or(text).trim_end_matches(['.', ' '])
}

fn wanted_pods(workload: &Value) -> u64 {
    let wanted = ["/spec/replicas", "/status/desiredNumberScheduled", "/spec/parallelism"];
    wanted.into_iter().find_map(|pointer| workload.pointer(pointer)?.as_u64()).unwrap_or(1)
}

/// What keeps a Pod from starting. `None` if it runs, has run, or is on its way.
pub fn cannot_start(pod: &Value, events: &[&Value]) -> Option<String> {
    if matches!(pod.text("/status/phase"), "Succeeded" | "Failed") {
        return None;
    }
    let conditions = Conditions::of(pod, &[]);
    if let Some(refusal) = conditions.find("PodScheduled").filter(|it| it.status == "False" && !it.reason.is_empty()) {
        return Some(labelled(refusal.reason, &without_counts(refusal.message)));
    }
    containers(pod).find_map(|container| blocked(pod, container)).or_else(|| {
        // Events outlive their cause, so they count only while nothing has started.
        let has_started =
            |each: &Value| each["state"]["waiting"].is_null() || each["lastState"]["terminated"].is_object();
        if pod.text("/status/phase") == "Running" || containers(pod).any(has_started) {
            return None;
        }
        // Such a timeout comes between the Events that name the cause.
        let telling = |reason| warnings(pod, events, reason).min_by_key(|text| (text.contains("timed out"), *text));
        let mount = ["FailedAttachVolume", "FailedMount"].into_iter().find_map(|it| Some(labelled(it, telling(it)?)));
        // The runtime's message names a new sandbox each time.
        let sandbox = || telling("FailedCreatePodSandBox").map(|_| "FailedCreatePodSandBox".into());
        mount.map(|text| without_name(&text, pod)).or_else(sandbox)
    })
}

pub(super) fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"))
}

fn blocked(pod: &Value, container: &Value) -> Option<String> {
    let (name, image) = (container.text("/name"), container.text("/image"));
    match container.text("/state/waiting/reason") {
        // The kubelet goes back and forth between the two.
        "ErrImagePull" | "ImagePullBackOff" => Some(format!("ImagePullBackOff: container {name} cannot pull {image}")),
        reason @ ("InvalidImageName" | "ErrImageNeverPull") => {
            Some(format!("{reason}: container {name} cannot use {image}"))
        }
        reason @ ("CreateContainerConfigError" | "CreateContainerError") => {
            let message = without_name(container.text("/state/waiting/message"), pod);
            Some(labelled(&format!("{reason}: container {name}"), &message))
        }
        _ => None,
    }
}

fn crash(pod: &Value, events: &[&Value]) -> Option<String> {
    let restarts = pod.text("/spec/restartPolicy") != "Never";
    let of_container = |container: &Value| {
        let (name, end) = (container.text("/name"), last_end(container).unwrap_or(&Value::Null));
        let by_probe = || ["Liveness", "Startup"].into_iter().find_map(|probe| failing_probe(pod, events, probe));
        let is_init = pod.items("/status/initContainerStatuses").contains(container);
        let may_end = is_init || matches!(pod.text("/spec/restartPolicy"), "Never" | "OnFailure");
        match (end["exitCode"].as_i64(), end.text("/reason")) {
            (None, _) if container.text("/state/waiting/reason") == "CrashLoopBackOff" => {
                Some(format!("CrashLoopBackOff: container {name}"))
            }
            (None, _) => None,
            _ if container["ready"] == true => None,
            (_, "OOMKilled") => Some(format!("OOMKilled: container {name} ran out of memory")),
            (_, "StartError" | "ContainerCannotRun") => {
                // Before these words stands the runtime's call stack.
                let message = end.text("/message").trim_end_matches(": unknown");
                let cause = message.find("exec: ").map_or(message, |at| &message[at..]);
                Some(labelled(&format!("StartError: container {name}"), &without_name(cause, pod)))
            }
            (Some(0 | 137 | 143), _) if let Some(probe) = by_probe() => {
                Some(format!("container {name} is killed: {probe}"))
            }
            (Some(0), _) if may_end || pod.text("/status/phase") == "Succeeded" => None,
            (Some(code), _) if restarts => Some(format!("CrashLoopBackOff: container {name} exits with code {code}")),
            (Some(code), _) => Some(format!("Error: container {name} exited with code {code}")),
        }
    };
    let of_pod = || Some(pod.text("/status/reason")).filter(|it| !it.is_empty()).map(str::to_owned);
    containers(pod).find_map(of_container).or_else(of_pod)
}

pub fn is_refused(workload: &Value) -> bool {
    Conditions::of(workload, &[]).has("ReplicaFailure", "True")
}

/// Why Pods are not created at all: a quota, an admission policy, a missing service account.
fn refusal(workload: &Value, pods: &[&Value], replica_sets: &[&Value], events: &[&Value]) -> Option<String> {
    let by_condition = |owner: &Value| {
        let conditions = Conditions::of(owner, &[]);
        conditions.find("ReplicaFailure").filter(|it| it.status == "True").map(|it| it.message.to_owned())
    };
    let message = replica_sets.iter().copied().chain([workload]).filter_map(by_condition).min().or_else(|| {
        let lacks_pods = (pods.len() as u64) < wanted_pods(workload);
        let latest = about(workload, events, "FailedCreate").max_by_key(|each| each.text("/lastTimestamp"))?;
        lacks_pods.then(|| latest.text("/message").to_owned())
    })?;
    // Before these words stands the name of the Pod that was tried, and after the quota's name what is in use.
    let cause =
        [" is forbidden: ", " is invalid: "].iter().find_map(|it| message.split_once(it)).map_or(&*message, |it| it.1);
    Some(labelled("FailedCreate", cause.split(", requested: ").next().unwrap_or(cause)))
}

fn about<'a>(object: &'a Value, events: &'a [&'a Value], reason: &'a str) -> impl Iterator<Item = &'a Value> {
    events.iter().copied().filter(move |event| {
        let subject = &event["involvedObject"];
        event.text("/reason") == reason
            && (subject.kind(), subject.text("/namespace"), subject.text("/name"))
                == (object.kind(), object.namespace(), object.name())
            && ["", object.uid()].contains(&subject.text("/uid"))
    })
}

fn warnings<'a>(object: &'a Value, events: &'a [&'a Value], reason: &'a str) -> impl Iterator<Item = &'a str> {
    about(object, events, reason).map(|event| event.text("/message"))
}

/// `0/5 nodes are available: 2 Insufficient cpu. preemption: ...` becomes `Insufficient cpu`.
fn without_counts(message: &str) -> String {
    static COUNTS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^[0-9]+/[0-9]+ nodes are available: (?:[0-9]+ )?|(, )[0-9]+ ").ok());
    let causes = first_sentence(message);
    COUNTS.as_ref().map_or_else(|| causes.into(), |counts| counts.replace_all(causes, "$1").into())
}

fn without_name(message: &str, pod: &Value) -> String {
    let own = [pod.name(), pod.uid()].into_iter().filter(|it| !it.is_empty());
    own.fold(message.to_owned(), |text, it| text.replace(it, "POD"))
}

fn labelled(reason: &str, message: &str) -> String {
    if message.is_empty() { reason.into() } else { format!("{reason}: {message}") }
}
