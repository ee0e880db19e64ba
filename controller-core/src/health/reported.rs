//! What an object's controller says about it: a verdict of its own, conditions, and a phase.

use serde_json::Value;

use super::HealthVerdict;
use super::conditions::{ANNOTATION, Conditions, ObjectCondition};
use super::error_states::ErrorStates;
use crate::api::drift_monitor::Health;
use crate::api::object::{Object, group_of};

/// One condition's objection, and the state in which it puts the object.
struct Objection<'a> {
    weight: Weight,
    state: &'a str,
    condition: ObjectCondition<'a>,
}

/// Heaviest first. Every `FailedStep` counts; of the rest only the heaviest does, and only if nothing gave a state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Weight {
    FailedStep,
    RunningStep,
    Reconciling,
    Goal,
    NotReady,
}

pub fn verdict(object: &Value, conditions: &Conditions, error_states: &ErrorStates) -> HealthVerdict {
    let mut verdict = own_verdict(object);
    for condition in conditions.all().filter(|each| each.reason == "Error" || error_states.contains(object, *each)) {
        verdict.flag_error(Health::Degraded);
        verdict.note(condition.message);
        if matches!(verdict.summary.state.as_str(), "" | "active") {
            verdict.summary.state = "error".into();
        }
    }
    weigh_conditions(object, conditions, &mut verdict);

    match scalar(&object["spec"]["active"]).as_str() {
        "true" => verdict.suggest_state("active"),
        "false" => verdict.suggest_state("inactive"),
        _ => {}
    }
    let phase = object.text("/status/phase");
    // What has arrived waits for nothing: a Pod that has finished is never Ready again.
    if matches!(phase, "Succeeded" | "Bound") {
        verdict.summary.state.clear();
        verdict.summary.transitioning = false;
    }
    verdict.suggest_state(phase);
    verdict
}

/// Rancher's conditions have meanings of their own: `Updating` is True once the update is over.
pub fn is_ranchers(object: &Value) -> bool {
    let states = |key: &str| ["state", "transitioning", "error"].iter().any(|it| !object["status"][key][it].is_null());
    group_of(object.api_version()).ends_with(".cattle.io")
        || !object.annotation(ANNOTATION).is_empty()
        || states("display")
        || states("summary")
}

/// Rancher's kinds sum themselves up.
fn own_verdict(object: &Value) -> HealthVerdict {
    let mut verdict = HealthVerdict::blank();
    let filled = |value: &&Value| value.as_object().is_some_and(|members| !members.is_empty());
    if let Some(stated) = [&object["status"]["display"], &object["status"]["summary"]].into_iter().find(filled) {
        let is_set = |key: &str| matches!(scalar(&stated[key]).to_lowercase().as_str(), "true" | "t" | "yes" | "y");
        verdict.suggest_state(&scalar(&stated["state"]));
        verdict.note(&scalar(&stated["message"]));
        verdict.summary.transitioning = is_set("transitioning");
        if is_set("error") {
            verdict.flag_error(Health::Degraded);
        }
    }
    verdict
}

fn weigh_conditions(object: &Value, conditions: &Conditions, verdict: &mut HealthVerdict) {
    // An idle scaler is Ready and not Active.
    let ready = conditions.all().any(|each| each.is("Ready", "True"));
    let objections = conditions.all().filter(|each| !(ready && each.is("Active", "False"))).filter_map(objection);
    let (failed, waiting): (Vec<_>, Vec<_>) = objections.partition(|each| each.weight == Weight::FailedStep);

    // Every Pod is unscheduled and uninitialized for a while.
    let health =
        if (object.api_version(), object.kind()) == ("v1", "Pod") { Health::Progressing } else { Health::Degraded };
    for step in failed {
        verdict.flag_error(health);
        verdict.summary.state = step.state.into();
        verdict.note(step.condition.message);
    }
    if verdict.summary.state.is_empty()
        && let Some(heaviest) = waiting.iter().min_by_key(|each| each.weight)
    {
        if heaviest.weight == Weight::Goal && heaviest.condition.status == "Unknown" {
            // An error to Fleet, but it is how many controllers say that they are at work.
            verdict.flag_error(Health::Progressing);
        } else {
            verdict.summary.transitioning = true;
        }
        verdict.suggest_state(heaviest.state);
        verdict.note(heaviest.condition.message);
    }
}

fn objection(condition: ObjectCondition<'_>) -> Option<Objection<'_>> {
    let (weight, state) = match (condition.kind, condition.status) {
        ("Reconciling", "True") => (Weight::Reconciling, "reconciling"),
        ("Reconciling", "Unknown") => (Weight::Goal, "reconciling"),
        ("Ready", "False") => (Weight::NotReady, "unavailable"),
        (kind, status @ ("False" | "Unknown")) => match (step_state(kind), status == "Unknown") {
            (Some(state), false) => (Weight::FailedStep, state),
            (Some(state), true) => (Weight::RunningStep, state),
            (None, _) => (Weight::Goal, goal_state(condition)?),
        },
        _ => return None,
    };
    Some(Objection { weight, state, condition })
}

/// A goal is False until it is reached.
fn goal_state(condition: ObjectCondition<'_>) -> Option<&str> {
    match condition.kind {
        "Ready" => Some("unavailable"),
        "Available" => Some("updating"),
        "Completed" => Some("activating"),
        "BootstrapReady" | "InfrastructureReady" | "NodeHealthy" => Some(condition.reason),
        _ => None,
    }
}

/// A step is Unknown while it runs, and False when it has failed.
fn step_state(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "Active" | "InitialRolesPopulated" => "activating",
        "AbleToScale" | "Pending" | "ScalingActive" => "pending",
        "AddonDeploy" | "AgentDeployed" | "CertsGenerated" | "DockerProvisioned" | "etcd" | "NodesCreated"
        | "Provisioned" => "provisioning",
        "BackingNamespaceCreated"
        | "ConfigOK"
        | "CreatorMadeOwner"
        | "DefaultNamespaceAssigned"
        | "DefaultNetworkPolicyCreated"
        | "DefaultProjectCreated" => "configuring",
        "Built" => "building",
        "Created" => "creating",
        "Deployed" => "deploying",
        "Downloaded" => "downloading",
        "Drained" => "draining",
        "Inactive" => "deactivating",
        "Initialized" => "initializing",
        "Installed" => "installing",
        "PodScheduled" => "scheduling",
        "Processed" => "processed",
        "Reconciled" => "reconciling",
        "Refreshed" => "refreshed",
        "Registered" => "registering",
        "Removed" => "removing",
        "RunCompleted" => "running",
        "Saved" => "saving",
        "Updated" | "Updating" => "updating",
        "Upgraded" => "upgrading",
        "Waiting" => "waiting",
        _ => return None,
    })
}

fn scalar(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        _ => String::new(),
    }
}
