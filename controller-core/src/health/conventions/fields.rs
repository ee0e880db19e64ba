//! What the plain fields of a status say: a phase, an error, a flag, a count of replicas.

use serde_json::Value;

use super::words::{Tone, tone};
use crate::api::drift_monitor::Health::{Degraded, Healthy, Progressing, Suspended};
use crate::api::object::Object;
use crate::health::opinion::Opinion;

const STATES: [&str; 11] = [
    "phase",
    "state",
    "status",
    "health",
    "healthStatus",
    "currentState",
    "currentStatus",
    "overallStatus",
    "printableStatus",
    "updateStatus",
    "compliant",
];
const ERRORS: [&str; 7] =
    ["/error", "/error/message", "/errors/0", "/errorMessage", "/errMsg", "/failureMessage", "/failureReason"];

/// The fields that hold the whole object's state. Only a family knows that a busy word will pass.
pub fn states(status: &Value, is_known: bool) -> Vec<Opinion> {
    let opinion = |(tone, text): (Tone, String)| {
        Opinion::sure(tone.health(), with_message(text, status))
            .sure_if(tone == Tone::Bad || (tone == Tone::Busy && is_known))
    };
    STATES.into_iter().filter_map(|key| word(key, &status[key])).map(opinion).collect()
}

/// Fields that are named like a state, such as `certificateStatus`, and the states of parts. They may not be the whole.
pub fn lesser_states(status: &Value) -> Vec<Opinion> {
    let mut found = Vec::new();
    let is_current = |key: &str| !["last", "history", "conditions"].iter().any(|it| key.starts_with(it));
    for (key, value) in status.as_object().into_iter().flatten().filter(|(key, _)| is_current(key)) {
        match value {
            Value::String(_) if ["Status", "State", "Phase"].iter().any(|it| key.ends_with(it)) => {
                found.extend(word(key, value));
            }
            Value::Object(_) => found.extend(STATES.iter().filter_map(|it| word(&format!("{key}.{it}"), &value[it]))),
            // A list may be of past runs, and only what runs now has a health.
            Value::Array(parts) => {
                found.extend(parts.iter().filter_map(|part| word(&format!("a health in {key}"), &part["health"])));
            }
            _ => {}
        }
    }
    found.into_iter().map(|(tone, text)| Opinion::unsure(tone.health(), text)).collect()
}

fn word(key: &str, value: &Value) -> Option<(Tone, String)> {
    let text = [value, &value["state"], &value["status"], &value["phase"]].into_iter().find_map(Value::as_str)?;
    Some((tone(text)?, format!("{key} is {text}")))
}

fn with_message(text: String, status: &Value) -> String {
    match message(status) {
        Some(message) => format!("{text}: {message}"),
        None => text,
    }
}

pub fn message(status: &Value) -> Option<&str> {
    let pointers = ERRORS.into_iter().chain(["/message", "/phaseReason", "/reason", "/description"]);
    pointers.map(|pointer| status.text(pointer)).find(|text| !text.is_empty())
}

/// Unsure, since some operators leave an old error in place.
pub fn error(status: &Value) -> Option<Opinion> {
    let text = ERRORS.into_iter().map(|pointer| status.text(pointer)).find(|text| !text.is_empty())?;
    Some(Opinion::unsure(Degraded, text))
}

pub fn flag(status: &Value, is_known: bool) -> Option<Opinion> {
    let read = |key| Some((key, status[key].as_bool()?));
    let (key, is_set) = ["ready", "readyToUse", "healthy"].into_iter().find_map(read)?;
    Some(if is_set {
        Opinion::unsure(Healthy, "")
    } else {
        Opinion::sure(Progressing, format!("{key} is false")).sure_if(is_known)
    })
}

pub fn replicas(object: &Value) -> Option<Opinion> {
    let status = &object["status"];
    let first = |keys: [&str; 3]| keys.into_iter().find_map(|key| status[key].as_i64());
    let wanted =
        object["spec"]["replicas"].as_i64().or(first(["desiredReplicas", "replicas", "desiredNumberScheduled"]))?;
    let ready = first(["readyReplicas", "availableReplicas", "numberReady"])?;
    Some(Opinion::unsure(if ready < wanted { Progressing } else { Healthy }, format!("Ready: {ready}/{wanted}")))
}

pub fn pause(object: &Value) -> Option<Opinion> {
    let in_spec = ["paused", "pause", "suspend", "suspended"].into_iter().find(|key| object["spec"][key] == true);
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    let mut annotated = annotations.filter(|(key, value)| key.ends_with("/paused") && *value == "true");
    let switch = in_spec.map(|key| format!("spec.{key}")).or_else(|| annotated.next().map(|(key, _)| key.clone()))?;
    Some(Opinion::unsure(Suspended, format!("{switch} is true")))
}
