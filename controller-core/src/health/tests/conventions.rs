use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{assert_unready, conditions, fleet_rules, object, verdict, with};
use crate::api::drift_monitor::Health::{self, Degraded, Healthy, Progressing, Suspended};
use crate::health::{HealthRules, assess};

const GATEWAY: &str = "gateway.networking.k8s.io/v1 Gateway";

fn judged(fields: &Value) -> (Health, bool) {
    let verdict = verdict(&object("example.com/v1 Widget", fields));
    (verdict.health, verdict.is_ready())
}

#[test]
fn conditions_are_read_by_their_polarity_and_reason() {
    for (entries, expected) in [
        (&["Ready=False/ReconcileError"][..], (Degraded, false)),
        (&["Ready=False/SecretNotFound"], (Degraded, false)),
        (&["Ready=False/Creating"], (Progressing, false)),
        (&["Ready=True", "Degraded=True"], (Degraded, false)),
        (&["Ready=True", "Degraded=False", "Waiting=False"], (Healthy, true)),
        (&["Ready=True", "LastBackupFailed=True", "Issuing=True"], (Healthy, true)),
        (&["Ready=True", "Synced=False"], (Degraded, false)),
        (&["Accepted=False/Pending"], (Progressing, false)),
        (&["Available=True", "Progressing=True/NewReplicaSetAvailable"], (Healthy, true)),
        (&["Available=True", "Progressing=True"], (Progressing, true)),
        (&["Exported=False/ExportFailed"], (Degraded, true)),
        (&["NoErrors=True"], (Healthy, true)),
        (&["Degraded=True", "Degraded=False"], (Healthy, true)),
        (&["Ready=True", "Paused=True", "Active=Unknown"], (Suspended, true)),
        (&["Ready=False", "Paused=True"], (Suspended, false)),
    ] {
        assert_eq!(judged(&conditions(entries)), expected, "{entries:?}");
    }
}

#[test]
fn of_an_unknown_kinds_plain_fields_only_a_failed_state_holds_the_bundle() {
    for (status, expected) in [
        (json!(null), (Healthy, true)),
        (json!({"phase": "Mauve"}), (Healthy, true)),
        (json!({"phase": "UPGRADE_FAILED"}), (Degraded, false)),
        (json!({"phase": "Running", "health": {"status": "red"}}), (Degraded, false)),
        (json!({"state": "inProgress"}), (Progressing, true)),
        (json!({"state": "NotReady"}), (Progressing, true)),
        (json!({"state": "Hibernated"}), (Suspended, true)),
        (json!({"backupState": "Failed"}), (Degraded, true)),
        (json!({"phase": "Running", "backupState": "Failed"}), (Healthy, true)),
        (json!({"errorMessage": "no route"}), (Degraded, true)),
        (json!({"ready": false}), (Progressing, true)),
        (json!({"replicas": 2, "readyReplicas": 1}), (Progressing, true)),
    ] {
        assert_eq!(judged(&json!({"status": status})), expected, "{status}");
    }
    assert_eq!(judged(&json!({"spec": {"suspend": true}})), (Suspended, true));
}

#[test]
fn a_status_of_an_older_spec_is_not_believed() {
    let at = |status: Value| judged(&json!({"metadata": {"generation": 3}, "status": status}));
    assert_eq!(at(json!({"phase": "Healthy", "observedGeneration": "2"})), (Progressing, false));
    assert_eq!(at(json!({"phase": "Healthy", "observedGeneration": "3"})), (Healthy, true));
    assert_eq!(at(json!({"phase": "Healthy", "observedGeneration": "8575574967"})), (Healthy, true));
    let accepted =
        |status, seen| json!({"conditions": [{"type": "Accepted", "status": status, "observedGeneration": seen}]});
    assert_eq!(at(accepted("False", 2)).0, Progressing);
    assert_eq!(at(json!({"parents": [accepted("True", 2)]})), (Progressing, false));
    assert_eq!(at(json!({"parents": [accepted("False", 2), accepted("True", 3)]})), (Healthy, true));
}

#[test]
fn a_refused_gateway_is_not_ready_except_to_fleet() {
    let gateway = object(GATEWAY, &conditions(&["Accepted=False/ListenersNotValid"]));
    let why = "Accepted is False (ListenersNotValid): about Accepted";
    assert_unready(&gateway, Degraded, &format!("[error] {why}"));
    let to_fleet = assess(&gateway, &[], &fleet_rules());
    assert_eq!((to_fleet.health, to_fleet.is_ready(), to_fleet.describe().as_str()), (Degraded, true, why));
}

#[test]
fn the_default_status_of_a_crd_is_no_status() {
    let default = json!({"type": "Accepted", "status": "Unknown", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let verdict = verdict(&object(GATEWAY, &json!({"status": {"conditions": [default]}})));
    assert_eq!((verdict.health, verdict.is_ready(), verdict.message().as_str()), (Progressing, true, "no status yet"));
}

#[test]
fn no_built_in_rule_waits_for_a_condition_that_the_bundle_ignores() {
    let ignored = [BTreeMap::from([("type".into(), "Ready".into())])];
    let issuer = object("cert-manager.io/v1 Issuer", &conditions(&["Ready=False"]));
    let issuer = with(&issuer, &json!({"status": {"observedGeneration": 1}}));
    let nested = object(GATEWAY, &json!({"status": {"listeners": [issuer["status"]]}}));
    for each in [issuer, nested] {
        assert!(!verdict(&each).is_ready());
        assert_eq!(assess(&each, &ignored, &HealthRules::default()).health, Healthy);
    }
}

#[test]
fn ranchers_conditions_keep_their_own_meaning() {
    let cluster = |entry| verdict(&object("management.cattle.io/v3 Cluster", &conditions(&[entry]))).health;
    assert_eq!([cluster("Waiting=True"), cluster("Waiting=False")], [Healthy, Degraded]);
}
