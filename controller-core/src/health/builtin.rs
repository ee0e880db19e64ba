//! The kinds of Kubernetes that show their progress in fields of their own.
//!
//! Short messages such as `Available: 0/1` are spelled as kstatus spells them, since people alert on them.

use serde_json::Value;

use super::conditions::Conditions;
use super::stage::Progress;
use crate::api::object::{Object, group_of};

/// `None` for a kind with no rules of its own.
pub fn progress(object: &Value, conditions: &Conditions) -> Option<Progress> {
    let check = match (group_of(object.api_version()), object.kind()) {
        ("apps" | "extensions", "Deployment") => deployment(object, conditions),
        ("apps" | "extensions", "ReplicaSet") => replica_set(object, conditions),
        ("apps" | "extensions", "DaemonSet") => daemon_set(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("batch", "Job") => job(object, conditions),
        ("", "Pod") => pod(object, conditions),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Service") => service(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(conditions),
        ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => Ok(()),
        _ => return None,
    };
    Some(check.err().unwrap_or(Progress::Done))
}

/// A row of requirements, which stops at the first that is not met.
type Check = Result<(), Progress>;

fn require(met: bool, otherwise: &str) -> Check {
    if met { Ok(()) } else { Err(Progress::Underway(otherwise.into())) }
}

fn number(object: &Value, pointer: &str) -> Option<i64> {
    object.pointer(pointer)?.as_i64()
}

/// The counters in a workload's status, against the number of Pods that it should have.
#[derive(Clone, Copy)]
struct Pods<'a> {
    status: &'a Value,
    wanted: i64,
}

impl<'a> Pods<'a> {
    fn of(object: &'a Value) -> Self {
        Self { status: &object["status"], wanted: number(object, "/spec/replicas").unwrap_or(1) }
    }

    fn count(self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    /// Each counter, given with its label, has reached the wanted number.
    fn reach(self, counters: &[(&str, &str)]) -> Check {
        match counters.iter().find(|(field, _)| self.count(field) < self.wanted) {
            Some((field, label)) => Err(Progress::Underway(format!("{label}: {}/{}", self.count(field), self.wanted))),
            None => Ok(()),
        }
    }

    fn none_left_over(self) -> Check {
        let surplus = self.count("replicas").saturating_sub(self.wanted);
        require(surplus <= 0, &format!("Pending termination: {surplus}"))
    }
}

fn deployment(object: &Value, conditions: &Conditions) -> Check {
    let rollout = conditions.find("Progressing");
    if rollout.is_some_and(|it| it.reason == "ProgressDeadlineExceeded") {
        return Err(Progress::Failed("Progress deadline exceeded".into()));
    }
    let pods = Pods::of(object);
    pods.reach(&[("replicas", "Replicas"), ("updatedReplicas", "Updated")])?;
    pods.none_left_over()?;
    Pods { wanted: pods.count("updatedReplicas"), ..pods }.reach(&[("availableReplicas", "Available")])?;
    pods.reach(&[("readyReplicas", "Ready")])?;
    // Without a deadline the controller does not report on the rollout.
    let unreported = number(object, "/spec/progressDeadlineSeconds").is_none_or(|limit| limit == i64::from(i32::MAX));
    let rolled_out = rollout.is_some_and(|it| it.status == "True" && it.reason == "NewReplicaSetAvailable");
    require(unreported || rolled_out, "ReplicaSet not Available")?;
    require(conditions.has("Available", "True"), "Deployment not Available")
}

fn replica_set(object: &Value, conditions: &Conditions) -> Check {
    require(!conditions.has("ReplicaFailure", "True"), "Pods cannot be created")?;
    let pods = Pods::of(object);
    pods.reach(&[
        ("fullyLabeledReplicas", "Labelled"),
        ("availableReplicas", "Available"),
        ("readyReplicas", "Ready"),
    ])?;
    pods.none_left_over()
}

fn daemon_set(object: &Value) -> Check {
    let seen = number(object, "/metadata/generation").and(number(object, "/status/observedGeneration"));
    let Some(wanted) = seen.and(number(object, "/status/desiredNumberScheduled")) else {
        return require(false, "DaemonSet has not been seen by its controller");
    };
    Pods { status: &object["status"], wanted }.reach(&[
        ("currentNumberScheduled", "Current"),
        ("updatedNumberScheduled", "Updated"),
        ("numberAvailable", "Available"),
        ("numberReady", "Ready"),
    ])
}

fn stateful_set(object: &Value) -> Check {
    // Its Pods are replaced by hand, so there is no rollout to wait for.
    if object.text("/spec/updateStrategy/type") == "OnDelete" {
        return Ok(());
    }
    let pods = Pods::of(object);
    pods.reach(&[("replicas", "Replicas"), ("readyReplicas", "Ready")])?;
    pods.none_left_over()?;
    if let Some(held_back) = number(object, "/spec/updateStrategy/rollingUpdate/partition") {
        return Pods { wanted: pods.wanted.saturating_sub(held_back), ..pods }.reach(&[("updatedReplicas", "updated")]);
    }
    pods.reach(&[("currentReplicas", "current")])?;
    let on_one_revision = object.text("/status/currentRevision") == object.text("/status/updateRevision");
    require(on_one_revision, "Pods of an older revision remain")
}

/// A Job that runs is ready: nobody can tell for how long it is meant to.
fn job(object: &Value, conditions: &Conditions) -> Check {
    match conditions.own().find(|each| each.is("Complete", "True") || each.is("Failed", "True")) {
        Some(end) if end.kind == "Complete" => Ok(()),
        Some(_) => {
            let failed = number(object, "/status/failed").unwrap_or(0);
            let wanted = number(object, "/spec/completions").or(number(object, "/spec/parallelism")).unwrap_or(1);
            Err(Progress::Failed(format!("Job Failed. failed: {failed}/{wanted}")))
        }
        None => require(!object.text("/status/startTime").is_empty(), "Job not started"),
    }
}

fn pod(object: &Value, conditions: &Conditions) -> Check {
    match object.text("/status/phase") {
        "" | "Pending" => require(false, "Pod has not started"),
        "Running" if !conditions.has("Ready", "True") => {
            let containers = object.items("/status/containerStatuses").iter();
            let crashing: Vec<_> = containers
                .filter(|each| each.text("/state/waiting/reason") == "CrashLoopBackOff")
                .map(|each| each.text("/name"))
                .collect();
            require(!crashing.is_empty(), "Pod is running but is not Ready")?;
            Err(Progress::Failed(format!("Containers in CrashLoop state: {}", crashing.join(","))))
        }
        "Failed" => Err(Progress::EndedBadly("Pod has failed".into())),
        _ => Ok(()),
    }
}

fn claim(object: &Value) -> Check {
    let phase = object["status"]["phase"].as_str().unwrap_or("unknown");
    require(phase == "Bound", &format!("PVC is not Bound. phase: {phase}"))
}

fn service(object: &Value) -> Check {
    let waiting = object.text("/spec/type") == "LoadBalancer" && object.text("/spec/clusterIP").is_empty();
    require(!waiting, "Service has no cluster IP")
}

fn definition(conditions: &Conditions) -> Check {
    let decisive = conditions.own().find(|each| match (each.kind, each.status) {
        ("NamesAccepted", "False") | ("Established", "True") => true,
        ("Established", "False") => each.reason != "Installing",
        _ => false,
    });
    match decisive {
        Some(established) if established.status == "True" => Ok(()),
        Some(refusal) => Err(Progress::Failed(refusal.message.into())),
        None => require(false, "CRD is not established yet"),
    }
}
