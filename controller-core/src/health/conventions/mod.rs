//! The ways of reporting health that operators share.

mod conditions;
mod fields;
mod words;

use serde_json::Value;

use self::conditions::List;
use super::opinion::Opinion;
use super::progress;
use crate::api::drift_monitor::Health::{Degraded, Healthy, Progressing, Suspended, Unknown};
use crate::api::object::Object;

/// Lists whose entries each have conditions: a route's parents, a policy's ancestors, a Gateway's listeners.
const PARTS: [&str; 4] = ["/parents", "/ancestors", "/listeners", "/ingress"];

/// `is_known` means that a rule names the kind, so its operator does write a status.
pub fn opinion(object: &Value, is_known: bool) -> Opinion {
    if let Some(pause) = fields::pause(object) {
        return pause;
    }
    match gravest(signs(object, is_known)) {
        Some(healthy) if healthy.health == Healthy => healthy.sure_if(is_known),
        Some(other) => other,
        None if is_known || awaits_conditions(&object["status"]) => {
            Opinion::unsure(Progressing, "no verdict in its status yet")
        }
        None => Opinion::unsure(Healthy, ""),
    }
}

/// The object's own words for its state, for a rule that has no message.
pub fn explanation(object: &Value) -> String {
    let said = || fields::message(&object["status"]).map(str::to_owned);
    match fields::pause(object).or_else(|| gravest(signs(object, true))) {
        Some(sign) if sign.health != Healthy => sign.message,
        _ => said().unwrap_or_default(),
    }
}

/// Holds an opinion against the age of the status that it rests on.
pub fn settle(object: &Value, opinion: Opinion, is_known: bool) -> Opinion {
    let status = &object["status"];
    if object.is_terminating() {
        return if opinion.health == Degraded { opinion } else { Opinion::unsure(Progressing, "") };
    }
    if opinion.health == Suspended {
        // What was paused while it worked holds nothing up. Otherwise Fleet decides.
        return opinion.sure_if(List::of(status).is_ready() && lag(object).is_none());
    }
    // No operator may ever come, so this must not hold the bundle.
    if is_unwritten(status) && opinion.health != Healthy {
        return Opinion::unsure(Progressing, "no status yet");
    }
    match lag(object) {
        Some(lag) => Opinion::sure(Progressing, lag),
        None => match List::of(status).lag(object) {
            Some(lag) => Opinion::sure(Progressing, lag).sure_if(is_known),
            None => opinion,
        },
    }
}

pub fn oddity(object: &Value) -> Option<Opinion> {
    let (status, conditions) = (&object["status"], &object["status"]["conditions"]);
    let is_condition = |raw: &Value| raw.is_object() && (raw["type"].is_string() || raw["type"].is_null());
    let fault = if !status.is_null() && !status.is_object() {
        "status is not a map"
    } else if !conditions.is_null() && !conditions.as_array().is_some_and(|all| all.iter().all(is_condition)) {
        "status.conditions is not a list of conditions"
    } else {
        return None;
    };
    Some(Opinion::unsure(Unknown, fault))
}

fn signs(object: &Value, is_known: bool) -> Vec<Opinion> {
    let status = &object["status"];
    let own = List::of(status);
    let mut signs: Vec<Opinion> = own.opinions().collect();
    let phases = fields::states(status, is_known);
    let has_state = !phases.is_empty();
    // Beside `Ready`, a busy phase is routine work.
    signs.extend(phases.into_iter().filter(|each| !(own.is_ready() && each.health == Progressing)));
    for pointer in PARTS {
        signs.extend(parts(object, status.items(pointer)));
    }
    signs.extend(fields::flag(status, is_known));
    if !own.is_ready() {
        signs.extend(fields::error(status));
    }
    if !own.has_summary() && !has_state {
        signs.extend(fields::replicas(object));
        signs.extend(fields::lesser_states(status));
    }
    signs
}

/// An entry of an older spec is left behind by a parent that is no longer named, unless all are that old.
fn parts(object: &Value, entries: &[Value]) -> Vec<Opinion> {
    let (current, old): (Vec<_>, Vec<_>) = entries.iter().map(List::of).partition(|list| list.lag(object).is_none());
    match old.first().and_then(|list| list.lag(object)) {
        Some(lag) if current.is_empty() => vec![Opinion::sure(Progressing, lag)],
        _ => current.iter().flat_map(List::opinions).collect(),
    }
}

/// A pause explains whatever else is off. Of equals, the first is taken.
fn gravest(signs: Vec<Opinion>) -> Option<Opinion> {
    signs.into_iter().rev().max_by_key(|each| (each.health == Suspended, each.health, each.is_sure))
}

/// Some operators write the generation as text, and some a hash in its place.
fn lag(object: &Value) -> Option<String> {
    let (wanted, seen) = (object["metadata"]["generation"].as_i64()?, &object["status"]["observedGeneration"]);
    let as_text = || seen.as_str()?.parse().ok().filter(|seen| *seen < wanted);
    let seen = seen.as_i64().filter(|seen| *seen != wanted).or_else(as_text)?;
    Some(progress::lag(object, wanted, seen))
}

fn awaits_conditions(status: &Value) -> bool {
    let is_waiting = |holder: &Value| holder["conditions"].as_array().is_some_and(Vec::is_empty);
    is_waiting(status) || PARTS.iter().flat_map(|pointer| status.items(pointer)).any(is_waiting)
}

/// Nothing but zero values, and the conditions that a CRD gives by default.
fn is_unwritten(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) => false,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(is_unwritten),
        Value::Object(members) => {
            value.text("/lastTransitionTime").starts_with("1970-") || members.values().all(is_unwritten)
        }
    }
}
