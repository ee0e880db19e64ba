//! How far an object has come, by the conventions that kstatus sets for all kinds.

use serde_json::Value;

use super::builtin;
use super::conditions::Conditions;
use super::stage::Progress;
use crate::api::object::Object;

pub fn of(object: &Value, conditions: &Conditions) -> Progress {
    unsettled(object)
        .or_else(|| {
            conditions.own().find_map(|each| match (each.kind, each.status) {
                ("Reconciling", "True") => Some(Progress::Underway(without_repeats(each.message))),
                ("Stalled", "True") => Some(Progress::Failed(without_repeats(each.message))),
                _ => None,
            })
        })
        .or_else(|| builtin::progress(object, conditions))
        .unwrap_or_else(|| match conditions.find("Ready") {
            Some(ready) if matches!(ready.status, "False" | "Unknown") => {
                Progress::Underway(without_repeats(ready.message))
            }
            _ => Progress::Done,
        })
}

/// Why the status cannot be taken at its word: the object is going away, or the status is of an older spec.
pub fn unsettled(object: &Value) -> Option<Progress> {
    if object.is_terminating() {
        return Some(Progress::Terminating);
    }
    let wanted = object["metadata"]["generation"].as_i64()?;
    let seen = object["status"]["observedGeneration"].as_i64()?;
    (seen != wanted).then(|| Progress::Underway(lag(object, wanted, seen)))
}

pub fn lag(object: &Value, wanted: i64, seen: i64) -> String {
    format!("{} generation is {wanted}, but latest observed generation is {seen}", object.kind())
}

/// Some controllers append the same cause at every attempt.
fn without_repeats(message: &str) -> String {
    let mut seen = std::collections::HashSet::new();
    message.split("; ").filter(|part| seen.insert(*part)).collect::<Vec<_>>().join("; ")
}
