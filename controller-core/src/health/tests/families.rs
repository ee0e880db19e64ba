use serde_json::{Value, json};

use super::with;
use crate::api::drift_monitor::Health;
use crate::api::yaml;
use crate::health::families::FILES;
use crate::health::{HealthContext, HealthRules, VerdictSource, assess_in, families};

fn examples(domain: &str) -> Vec<Value> {
    let path = format!("{}/health-rules/tests/{domain}.yaml", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read(&path).unwrap_or_else(|cause| panic!("{path}: {cause}"));
    serde_json::from_value(yaml::document(&text).unwrap()).unwrap()
}

#[test]
fn every_family_is_valid_as_a_users_rules_and_each_rule_has_a_test_object() {
    for (domain, text) in FILES {
        let written = yaml::document(text.as_bytes()).unwrap_or_else(|cause| panic!("{domain}: {cause}"));
        let count = written.as_array().unwrap().len();
        let rules = HealthRules::from_value(written).unwrap_or_else(|cause| panic!("{domain}: {cause}"));
        let tested: Vec<_> = examples(domain).iter().filter_map(|each| Some(rules.for_object(each)?.1)).collect();
        assert!((1..=count).all(|number| tested.contains(&number)), "{domain}: only {tested:?} are tested");
    }
}

#[test]
fn every_test_object_has_the_health_that_it_expects() {
    let mut wrong = Vec::new();
    for (domain, _) in FILES {
        for example in examples(domain) {
            let (verdict, _) = assess_in(&example, &HealthContext::default(), &HealthRules::default());
            let family = families::rule_for(&example).map(|(_, family)| family);
            if example["expect"] != verdict.health.to_string() || family != Some(domain) {
                wrong.push(format!("{example}: {verdict:?} by {family:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_family_holds_up_an_object_that_has_no_status() {
    for example in FILES.iter().flat_map(|(domain, _)| examples(domain)) {
        for status in [json!(null), json!({}), json!({"conditions": []})] {
            let bare = with(&with(&example, &json!({"status": null})), &json!({"status": status}));
            let (verdict, source) = assess_in(&bare, &HealthContext::default(), &HealthRules::default());
            assert!(verdict.is_ready() && verdict.health <= Health::Progressing, "{bare}: {verdict:?}");
            assert_ne!(source, VerdictSource::Conventions, "{bare}");
        }
    }
}
