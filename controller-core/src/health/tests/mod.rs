mod cause;
mod conditions;
mod conventions;
mod evidence;
mod families;
mod kinds;
mod rules;

use serde_json::{Value, json};

use super::{HealthRules, HealthVerdict, Readiness, assess};
use crate::api::drift_monitor::Health;

/// An object of the type `<apiVersion> <kind>`, with more fields merged in.
fn object(of_type: &str, fields: &Value) -> Value {
    let (api_version, kind) = of_type.split_once(' ').unwrap();
    with(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x", "generation": 1}}), fields)
}

fn with(base: &Value, change: &Value) -> Value {
    let mut changed = base.clone();
    json_patch::merge(&mut changed, change);
    changed
}

/// A status from entries of the form `Type=Status[/Reason]`. Each message is `about <Type>`.
fn conditions(entries: &[&str]) -> Value {
    let expand = |entry: &&str| {
        let (kind, rest) = entry.split_once('=').unwrap();
        let (status, reason) = rest.split_once('/').unwrap_or((rest, ""));
        json!({"type": kind, "status": status, "reason": reason, "message": format!("about {kind}")})
    };
    json!({"status": {"conditions": entries.iter().map(expand).collect::<Vec<_>>()}})
}

fn verdict(object: &Value) -> HealthVerdict {
    assess(object, &[], &HealthRules::default())
}

fn fleet_rules() -> HealthRules {
    let mut rules = HealthRules::default();
    rules.readiness = Readiness::Fleet;
    rules
}

#[track_caller]
fn assert_ready(object: &Value) {
    let verdict = verdict(object);
    assert!(verdict.is_ready() && verdict.health == Health::Healthy, "{verdict:?}");
}

#[track_caller]
fn assert_unready(object: &Value, health: Health, description: &str) {
    let verdict = verdict(object);
    assert_eq!((verdict.is_ready(), verdict.health, verdict.describe().as_str()), (false, health, description));
}
