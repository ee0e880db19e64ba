mod comparing;
mod owning;
mod properties;

use serde_json::{Value, json};

use super::compare::{Comparison, Policy, compare};
use super::managers::DeployWrites;
use super::pointer::Pattern;
use super::rules::IgnoreRules;

/// `object` with one entry in `managedFields` for each manager and its `fieldsV1`.
fn owned(mut object: Value, owners: &[(&str, Value)]) -> Value {
    let entry = |(manager, fields): &(&str, Value)| {
        let operation = if *manager == "helm" { "Apply" } else { "Update" };
        json!({"manager": manager, "operation": operation, "time": "2026-01-01T00:00:00Z", "fieldsV1": fields})
    };
    object["metadata"]["managedFields"] = owners.iter().map(entry).collect();
    object
}

fn ignoring(pointers: &[&str]) -> IgnoreRules {
    IgnoreRules {
        paths: pointers.iter().map(|pointer| Pattern::parse(pointer).unwrap()).collect(),
        ..IgnoreRules::default()
    }
}

fn compare_with(desired: &Value, live: &Value, rules: &IgnoreRules) -> Option<Comparison> {
    compare(desired, live, Policy { rules, trusted: Some(DeployWrites::ALL), widen: false })
}
