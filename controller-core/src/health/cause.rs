//! Why a workload is not ready, in its Pods' own terms.
//!
//! The text goes into a status, and each change of it is a write. So it holds no Pod name, count or back-off, and is
//! the same at every moment of a retry loop. It is still to be masked, and only then shortened.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::conditions::Conditions;
use crate::api::object::Object;

/// The reason that a workload's Pods give. `replica_sets` matter to a Deployment only. `events` may be of any objects.
pub fn of(workload: &Value, pods: &[&Value], replica_sets: &[&Value], events: &[&Value]) -> Option<String> {
    let causes = pods
        .iter()
        .filter(|pod| !pod.is_terminating())
        .filter_map(|pod| cannot_start(pod, events).map(|text| (0, text)).or_else(|| Some((1, crash(pod)?))));
    // The least, so that the order of the Pods does not matter.
    causes.min().map(|(_, text)| text).or_else(|| refusal(workload, pods, replica_sets, events))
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

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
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

fn crash(pod: &Value) -> Option<String> {
    let restarts = pod.text("/spec/restartPolicy") != "Never";
    let of_container = |container: &Value| {
        let (name, now) = (container.text("/name"), &container["state"]["terminated"]);
        let end = if now.is_object() { now } else { &container["lastState"]["terminated"] };
        let is_init = pod.items("/status/initContainerStatuses").contains(container);
        let may_end = is_init || matches!(pod.text("/spec/restartPolicy"), "Never" | "OnFailure");
        match (end["exitCode"].as_i64(), end.text("/reason")) {
            (None, _) if container.text("/state/waiting/reason") == "CrashLoopBackOff" => {
                Some(format!("CrashLoopBackOff: container {name}"))
            }
            (None, _) => None,
            _ if container["ready"] == true => None,
            (_, "OOMKilled") => Some(format!("OOMKilled: container {name} ran out of memory")),
            (Some(0), _) if may_end || pod.text("/status/phase") == "Succeeded" => None,
            (Some(code), _) if restarts => Some(format!("CrashLoopBackOff: container {name} exits with code {code}")),
            (Some(code), _) => Some(format!("Error: container {name} exited with code {code}")),
        }
    };
    let of_pod = || Some(pod.text("/status/reason")).filter(|it| !it.is_empty()).map(str::to_owned);
    containers(pod).find_map(of_container).or_else(of_pod)
}

/// Why Pods are not created at all: a quota, an admission policy, a missing service account.
fn refusal(workload: &Value, pods: &[&Value], replica_sets: &[&Value], events: &[&Value]) -> Option<String> {
    let by_condition = |owner: &Value| {
        let conditions = Conditions::of(owner, &[]);
        conditions.find("ReplicaFailure").filter(|it| it.status == "True").map(|it| it.message.to_owned())
    };
    let message = replica_sets.iter().copied().chain([workload]).filter_map(by_condition).min().or_else(|| {
        let wanted = ["/spec/replicas", "/status/desiredNumberScheduled", "/spec/parallelism"];
        let wanted = wanted.into_iter().find_map(|pointer| workload.pointer(pointer)?.as_u64()).unwrap_or(1);
        let lacks_pods = (pods.len() as u64) < wanted;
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
    let causes = message.split(" preemption:").next().unwrap_or(message).trim_end_matches(['.', ',', ' ']);
    COUNTS.as_ref().map_or_else(|| causes.into(), |counts| counts.replace_all(causes, "$1").into())
}

fn without_name(message: &str, pod: &Value) -> String {
    let own = [pod.name(), pod.uid()].into_iter().filter(|it| !it.is_empty());
    own.fold(message.to_owned(), |text, it| text.replace(it, "POD"))
}

fn labelled(reason: &str, message: &str) -> String {
    if message.is_empty() { reason.into() } else { format!("{reason}: {message}") }
}
