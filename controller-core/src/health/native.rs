//! Where Kubernetes' own kinds are better or worse off than Fleet's rules say.

use serde_json::Value;

use super::conditions::Conditions;
use super::context::HealthContext;
use super::opinion::Opinion;
use super::progress;
use crate::api::drift_monitor::Health;
use crate::api::object::{Object, group_of};

pub fn is_native(object: &Value) -> bool {
    let group = group_of(object.api_version());
    !group.contains('.')
        || matches!(
            group.strip_suffix(".k8s.io"),
            Some(
                "apiextensions"
                    | "apiregistration"
                    | "certificates"
                    | "flowcontrol.apiserver"
                    | "networking"
                    | "resource"
            )
        )
}

/// The `StorageClass` that decides the health of a claim, if the claim may be waiting for its first consumer.
pub fn storage_class_of(object: &Value) -> Option<&str> {
    let is_unclaimed = (object.api_version(), object.kind()) == ("v1", "PersistentVolumeClaim")
        && object.text("/status/phase") == "Pending"
        && object.text("/spec/volumeName").is_empty()
        // The scheduler sets this once a Pod needs the volume.
        && object.annotation("volume.kubernetes.io/selected-node").is_empty();
    Some(object.text("/spec/storageClassName")).filter(|name| is_unclaimed && !name.is_empty())
}

pub fn opinion(object: &Value, context: &HealthContext) -> Option<Opinion> {
    if progress::unsettled(object).is_some() {
        return None;
    }
    let conditions = Conditions::of(object, &[]);
    let is_set = |key: &str| object["spec"][key] == true;
    let suspended = |message| Some(Opinion::unsure(Health::Suspended, message));
    match (group_of(object.api_version()), object.kind()) {
        ("apps", "Deployment") if is_set("paused") && !conditions.has("ReplicaFailure", "True") => {
            suspended("Deployment is paused")
        }
        ("batch", "CronJob") if is_set("suspend") => suspended("CronJob is suspended"),
        ("batch", "Job") if conditions.has("Complete", "True") || conditions.has("Failed", "True") => None,
        ("batch", "Job") if is_set("suspend") => suspended("Job is suspended"),
        ("batch", "Job") if context.wait_for_jobs && !object.text("/status/startTime").is_empty() => {
            Some(Opinion::sure(Health::Progressing, "Job is running"))
        }
        ("batch", "Job") if !object.text("/status/startTime").is_empty() => {
            Some(Opinion::unsure(Health::Progressing, "Job is running"))
        }
        // People replace its Pods, so there is no rollout to wait for. But the Pods must run.
        ("apps", "StatefulSet" | "DaemonSet") if object.text("/spec/updateStrategy/type") == "OnDelete" => {
            let count = |pointers: [&str; 2]| pointers.into_iter().find_map(|each| object.pointer(each)?.as_u64());
            let wanted = count(["/spec/replicas", "/status/desiredNumberScheduled"]).unwrap_or(1);
            let ready = count(["/status/readyReplicas", "/status/numberReady"]).unwrap_or(0);
            let is_seen = object["status"]["observedGeneration"].is_number();
            let health = if is_seen && ready >= wanted { Health::Healthy } else { Health::Progressing };
            Some(Opinion::sure(health, format!("Ready: {ready}/{wanted}")))
        }
        ("", "PersistentVolumeClaim") => {
            let binds_late = context.storage_class?.text("/volumeBindingMode") == "WaitForFirstConsumer";
            (binds_late && storage_class_of(object).is_some()).then(|| Opinion::sure(Health::Healthy, ""))
        }
        ("policy", "PodDisruptionBudget") => {
            let failure = conditions.own().find(|each| each.reason == "SyncFailed")?;
            Some(Opinion::unsure(Health::Degraded, format!("SyncFailed: {}", failure.message)))
        }
        _ => None,
    }
}
