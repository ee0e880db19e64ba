use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{conditions, object};
use crate::api::drift_monitor::Health::{Degraded, Healthy, Progressing, Suspended, Unknown};
use crate::health::{HealthRules, HealthVerdict, assess};

const DATABASE: &str = "example.com/v1 Database";

fn judged(healthy: &str, fields: &Value) -> HealthVerdict {
    let rules = HealthRules::from_value(json!([{"kind": "Database", "healthy": healthy}])).unwrap();
    assess(&object(DATABASE, fields), &[], &rules)
}

fn refusal(rule: &Value) -> String {
    HealthRules::from_value(json!([{"kind": "Fine", "healthy": "true"}, rule])).unwrap_err().to_string()
}

#[test]
fn a_rule_decides_the_health_of_its_kind() {
    let rules = HealthRules::from_value(json!([{
        "apiVersion": "example.com/v1", "kind": "Database", "healthy": "self.status.phase == 'Up'",
        "degraded": "status.phase == 'Down'", "progressing": "has(status.migrating)",
        "message": "metadata.name + ' is ' + status.phase.lowerAscii()",
    }]))
    .unwrap();
    for (status, health, description) in [
        (json!({"phase": "Up", "conditions": [{"type": "Ready", "status": "False"}]}), Healthy, "active"),
        (json!({"phase": "Down"}), Degraded, "[error] x is down"),
        (json!({"phase": "Down", "migrating": true}), Progressing, "[progressing] x is down"),
        (json!({"phase": "Booting"}), Progressing, "[progressing] x is booting"),
        (json!({"migrating": true}), Progressing, "[progressing] progressing by its health rule"),
        (json!({}), Progressing, "[progressing] waiting for the field phase"),
        (json!(null), Progressing, "[progressing] waiting for the field status"),
    ] {
        let verdict = assess(&object(DATABASE, &json!({"status": status})), &[], &rules);
        assert_eq!((verdict.health, verdict.describe().as_str()), (health, description));
    }
    assert!(assess(&object("other.example/v1 Database", &json!({})), &[], &rules).is_ready());
}

#[test]
fn a_rule_does_not_believe_the_status_of_an_older_spec() {
    assert_eq!(judged("true", &json!({"status": {"observedGeneration": 0}})).health, Progressing);
}

#[test]
fn a_rule_does_not_see_ignored_conditions() {
    let healthy = "status.conditions.all(c, c.status == 'True')";
    let rules = HealthRules::from_value(json!([{"kind": "Database", "healthy": healthy}])).unwrap();
    let database = object(DATABASE, &conditions(&["Up=True", "Backup=False"]));
    assert!(!assess(&database, &[], &rules).is_ready());
    assert!(assess(&database, &[BTreeMap::from([("type".into(), "Backup".into())])], &rules).is_ready());
}

#[test]
fn counts_are_ints_and_a_short_list_is_a_wait() {
    assert!(judged("status.up + 1 >= spec.size", &json!({"spec": {"size": 3}, "status": {"up": 2}})).is_ready());
    assert_eq!(judged("status.members[0].up", &json!({"status": {"members": []}})).health, Progressing);
}

#[test]
fn a_rule_that_cannot_be_evaluated_gives_unknown_with_the_cause() {
    for (healthy, cause) in [
        ("1 / status.zero == 1", "zero"),
        ("status.zero", "not bool"),
        ("status.zero.frobnicate()", "frobnicate"),
        ("kind.matches('(')", "regex"),
        ("-9223372036854775808 / (status.zero - 1) == 1", "verflow"),
    ] {
        let verdict = judged(healthy, &json!({"status": {"zero": 0}}));
        assert!(verdict.health == Unknown && !verdict.is_ready(), "{healthy}: {verdict:?}");
        assert!(verdict.describe().contains(cause), "{healthy}: {verdict:?}");
    }
}

#[test]
fn a_bad_rule_is_refused_by_number_kind_and_cause() {
    for (rule, cause) in [
        (json!({"kind": "A", "healthy": "true", "helthy": "true"}), "unknown field `helthy`"),
        (json!({"kind": "A"}), "missing field `healthy`"),
        (json!({"kind": "A", "healthy": "true", "degraded": "a =="}), "`degraded` is not valid CEL"),
        (json!({"kind": "A", "healthy": ""}), "`healthy` is not valid CEL"),
        (json!({"kind": "A", "healthy": "x".repeat(5000)}), "longer than 4096"),
    ] {
        let message = refusal(&rule);
        assert!(message.starts_with("health rule 2 (A): ") && message.contains(cause), "{message}");
    }
    assert!(HealthRules::from_value(json!({"kind": "A"})).is_err());
    assert!(HealthRules::from_value(Value::Null).is_ok());
}

#[test]
fn rules_for_core_secrets_are_refused() {
    assert!(refusal(&json!({"kind": "Secret", "healthy": "true"})).contains("may not read Secrets"));
    assert!(
        refusal(&json!({"apiVersion": "v1", "kind": "Secret", "healthy": "true"})).contains("may not read Secrets")
    );
    assert!(
        HealthRules::from_value(json!([{"apiVersion": "example.com/v1", "kind": "Secret", "healthy": "true"}])).is_ok()
    );
}

#[test]
fn deep_expressions_are_refused_and_the_deepest_allowed_runs() {
    for deep in [
        "(".repeat(2000) + "1" + &")".repeat(2000),
        "1".to_owned() + &"+1".repeat(2000),
        "a".to_owned() + &".a".repeat(2000),
    ] {
        assert!(refusal(&json!({"kind": "A", "healthy": deep})).contains("is not valid CEL"));
    }
    assert!(judged(&format!("1{} > 0", "+1".repeat(30)), &json!({})).is_ready());
}

#[test]
fn rules_can_be_shared_between_threads() {
    let rules = HealthRules::from_value(json!([{"kind": "Database", "healthy": "false"}])).unwrap();
    let rules = std::sync::Arc::new(rules);
    let judge = std::thread::spawn(move || assess(&object(DATABASE, &json!({})), &[], &rules));
    assert_eq!(judge.join().unwrap().health, Progressing);
}

#[test]
fn a_users_rule_wins_over_the_familys() {
    let issuer = object("cert-manager.io/v1 Issuer", &conditions(&["Ready=False"]));
    let rules = HealthRules::from_value(json!([{"kind": "Issuer", "healthy": "true"}])).unwrap();
    assert_eq!(assess(&issuer, &[], &HealthRules::default()).health, Degraded);
    assert_eq!(assess(&issuer, &[], &rules).health, Healthy);
}

#[test]
fn a_rule_may_cover_several_groups_and_kinds_and_leave_the_rest_to_the_conventions() {
    let rule = json!({
        "apiVersion": "*.example.com/*", "kind": ["A", "B"], "suspended": "flag('spec.off')", "otherwise": "conventions",
    });
    let rules = HealthRules::from_value(json!([rule])).unwrap();
    let off = json!({"spec": {"off": true}});
    for (of_type, fields, health) in [
        ("example.com/v1 A", &off, Suspended),
        ("db.example.com/v2 B", &off, Suspended),
        ("db.example.com/v2 C", &off, Healthy),
        ("counterexample.com/v1 A", &off, Healthy),
        ("example.com/v1 A", &json!({"status": {"phase": "Failed"}}), Degraded),
    ] {
        assert_eq!(assess(&object(of_type, fields), &[], &rules).health, health, "{of_type}");
    }
    assert!(refusal(&json!({"kind": "*", "healthy": "true"})).contains("may not read Secrets"));
}

#[test]
fn the_readers_give_what_is_there_and_otherwise_nothing() {
    let fields = json!({
        "metadata": {"labels": {"a/b": "l"}, "annotations": {"a/b": "n"}},
        "status": {"n": 2, "on": true, "map": {"x": 3, "y": 4}, "conditions": [{"type": "Up", "status": true, "reason": "R"}]},
    });
    for truth in [
        "condition('Up') + reason('Up') + condition('Down') == 'TrueR'",
        "label('a/b') + annotation('a/b') + label('none') == 'ln'",
        "text('status.n') + text('status.map') + text('no.such') == '2'",
        "number('status.n') + number('status.on') + number('no.such') == 2",
        "flag('status.on') && !flag('status.n') && !flag('no.such')",
        "sum(items('status.map')) == 7 && size(items('no.such')) == 0",
    ] {
        assert_eq!(judged(truth, &fields).health, Healthy, "{truth}");
    }
}
