use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{assert_ready, assert_unready, conditions, fleet_rules, object, verdict, with};
use crate::api::drift_monitor::Health::{Degraded, Healthy, Progressing, Unknown};
use crate::health::{HealthRules, assess};

fn widget(entries: &[&str]) -> Value {
    object("example.com/v1 Widget", &conditions(entries))
}

#[test]
fn each_family_of_conditions_is_read_as_fleet_reads_it() {
    for (entries, state, health, description) in [
        (&["Ready=True", "Custom=False", "Progressing=False"][..], "active", Healthy, "active"),
        (&["Reconciling=Unknown"], "reconciling", Progressing, "[error] about Reconciling"),
        (&["Ready=False"], "unavailable", Progressing, "[progressing] about Ready"),
        (&["Ready=Unknown"], "unavailable", Progressing, "[progressing,error] about Ready"),
        (&["Completed=Unknown"], "activating", Progressing, "[error] about Completed"),
        (&["NodeHealthy=False/NodeGone"], "nodegone", Progressing, "[progressing] about NodeHealthy"),
        (&["Ready=False", "Available=False"], "updating", Progressing, "[progressing] about Available, about Ready"),
        (&["Ready=Unknown", "Reconciling=True"], "reconciling", Progressing, "[progressing] about Reconciling"),
        (&["Completed=Unknown", "Available=False"], "activating", Progressing, "[error] about Completed"),
        (&["Provisioned=Unknown"], "provisioning", Progressing, "[progressing] about Provisioned"),
        (&["Ready=True", "Installed=False"], "installing", Progressing, "[error] about Installed"),
        (&["Stalled=True"], "error", Degraded, "[error] about Stalled"),
        (&["Failed=True"], "error", Degraded, "[error] about Failed"),
        (&["Custom=True/Error"], "error", Degraded, "[error] about Custom"),
    ] {
        let verdict = assess(&widget(entries), &[], &fleet_rules());
        let got = (verdict.summary.state.as_str(), verdict.health, verdict.describe());
        assert_eq!(got, (state, health, description.to_owned()), "{entries:?}");
    }
}

#[test]
fn an_idle_scaler_is_ready() {
    assert_ready(&widget(&["Ready=True", "Active=False"]));
    assert_unready(&widget(&["Active=False"]), Degraded, "[error] about Active");
}

#[test]
fn a_stated_verdict_is_believed() {
    let stating = |key: &str, stated: Value| with(&widget(&[]), &json!({"status": {key: stated}}));
    let busy = stating("display", json!({"state": "Busy", "transitioning": true, "message": "copying"}));
    assert_unready(&busy, Progressing, "[progressing] copying");
    assert_eq!(verdict(&busy).summary.state, "busy");
    assert_unready(&stating("summary", json!({"error": "true"})), Degraded, "[error]");
    assert_ready(&with(&stating("summary", json!({"state": "deployed"})), &conditions(&["Available=False"])));
}

#[test]
fn conditions_in_ranchers_annotation_count() {
    let annotated =
        |text: String| object("v1 Namespace", &json!({"metadata": {"annotations": {"cattle.io/status": text}}}));
    let waiting = conditions(&["InitialRolesPopulated=Unknown"])["status"].to_string();
    assert_unready(&annotated(waiting), Progressing, "[progressing] about InitialRolesPopulated");
    assert_ready(&annotated("{not json".into()));
}

#[test]
fn a_condition_is_ignored_only_if_every_key_matches() {
    let ready_ignoring = |status: &str| {
        let entry = BTreeMap::from([("type".into(), "Ready".into()), ("status".into(), status.into())]);
        assess(&widget(&["Ready=False"]), &[entry], &HealthRules::default()).is_ready()
    };
    assert!(ready_ignoring("False"));
    assert!(!ready_ignoring("Unknown"));
}

#[test]
fn the_error_mapping_adds_and_replaces_states() {
    let mapping = json!([
        {"gvk": "example.com/v1, Kind=Widget", "conditionMappings": [{"type": "Worked", "status": ["False"]}]},
        {"gvk": "/v1, Kind=Node", "conditionMappings": [{"type": "DiskPressure"}]},
    ]);
    let rules = HealthRules::default().with_error_mapping(&mapping.to_string()).unwrap();
    let ready = |of_type, entry| assess(&object(of_type, &conditions(&[entry])), &[], &rules).is_ready();
    assert!(!ready("example.com/v1 Widget", "Worked=False"));
    assert!(ready("example.com/v1 Widget", "Failed=True"));
    assert!(ready("v1 Node", "DiskPressure=True"));
    assert!(!ready("v1 Node", "MemoryPressure=True"));

    let refusal = HealthRules::default().with_error_mapping(r#"[{"gvk": "Widget"}]"#).unwrap_err();
    assert!(refusal.to_string().contains(r#""Widget" is not"#), "{refusal}");
}

#[test]
fn an_odd_status_is_unknown_and_holds_nothing_up() {
    for status in
        [json!("text"), json!([1]), json!({"conditions": {"a": 1}}), json!({"conditions": [1, null, {"type": 2}]})]
    {
        let verdict = verdict(&with(&widget(&[]), &json!({"status": status})));
        assert_eq!((verdict.health, verdict.is_ready()), (Unknown, true), "{status}");
    }
}

#[test]
fn long_messages_are_cut_between_characters() {
    let long = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "message": "€".repeat(5000)}]}});
    assert_eq!(verdict(&with(&widget(&[]), &long)).summary.message, ["€".repeat(341) + "..."]);
}
