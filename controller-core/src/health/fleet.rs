//! Readiness as Fleet's agent has it.
//!
//! Two witnesses are heard: what the object's controller reports (`reported`), and how far the
//! object has come by the rules of its kind (`progress`). It is ready when neither objects.

use serde_json::Value;

use super::conditions::Conditions;
use super::error_states::ErrorStates;
use super::{HealthVerdict, progress, reported};
use crate::api::object::Object;

pub fn verdict(object: &Value, conditions: &Conditions, error_states: &ErrorStates) -> HealthVerdict {
    let mut verdict = reported::verdict(object, conditions, error_states);
    verdict.add(&progress::of(object, conditions));
    if verdict.summary.state == "active" && lacks_address(object) {
        verdict.summary.state = "pending".into();
        verdict.summary.transitioning = true;
        verdict.note("Load balancer is being provisioned");
    }
    if verdict.summary.transitioning {
        verdict.flag_transitioning();
    }
    verdict
}

fn lacks_address(object: &Value) -> bool {
    object.kind() == "Service"
        && object.text("/status/phase").is_empty()
        && object.text("/spec/type") == "LoadBalancer"
        && object.items("/status/loadBalancer/ingress").is_empty()
}
