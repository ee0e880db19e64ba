//! The chart against the agent: its settings, alerts and dashboard. These need no image.

use std::collections::BTreeSet;
use std::fs;

use e2e::host::run_with_input;
use e2e::objects::config_map;
use e2e::{Output, Scratch, Site, Tool, mooring, run, workspace};
use serde_json::{Value, json};

use super::sandbox::{items, text};

fn read(name: &str) -> String {
    fs::read_to_string(workspace().join("charts/mooring").join(name)).unwrap()
}

fn template(values: &Value) -> Output {
    let mut helm = Tool::Helm.command();
    helm.args(["template", "fleet-agent", "--values", "-"]).arg(workspace().join("charts/mooring"));
    run_with_input(&mut helm, &values.to_string())
}

fn words_with<'a>(text: &'a str, start: &str) -> BTreeSet<&'a str> {
    text.split(|each: char| !each.is_ascii_alphanumeric() && each != '_')
        .filter(|word| word.starts_with(start))
        .collect()
}

#[test]
fn the_chart_has_a_value_for_each_setting_and_no_other() {
    let schema: Value = serde_json::from_str(&read("values.schema.json")).unwrap();
    let sample = |(key, rule): (&String, &Value)| {
        let value = match (text(&rule["$ref"]).rsplit('/').next(), text(&rule["type"][0])) {
            (Some("switch"), _) => json!(false),
            (Some("count"), _) | (_, "integer") => json!(1),
            (Some("text" | "duration"), _) | (_, "string") => json!("1h"),
            (_, "array") if rule["items"]["type"] == "string" => json!(["a"]),
            (_, "array") => json!([]),
            (_, "object") => json!({}),
            _ => rule["enum"][0].clone(),
        };
        (key.clone(), value)
    };
    let settings: Value =
        schema["properties"]["mooring"]["properties"].as_object().unwrap().iter().map(sample).collect();
    let rendered =
        template(&json!({"mooring": settings, "debug": true, "upstream": {"kubeconfigSecret": "hub"}})).success();
    let help = run(&mut mooring(&["agent", "--help"])).success();
    assert_eq!(words_with(&rendered, "MOORING_"), words_with(&help, "MOORING_"));
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (values, named) in [
        (json!({"mooring": {"stirct": true}}), "stirct"),
        (json!({"mooring": {"removalGrace": "1 day"}}), "removalGrace"),
        (json!({"mooring": {"removalGrace": 60}}), "removalGrace"),
        (json!({"mooring": {"windows": {"night": {"start": 1380}}}}), "start"),
        (json!({"agentTLSMode": "loose"}), "agentTLSMode"),
        (json!({"token": "t"}), "apiServerURL"),
        (json!({"token": "t", "upstream": {"kubeconfigSecret": "hub"}}), "not both"),
    ] {
        let refusal = template(&values).failure();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[test]
fn an_install_with_no_way_to_a_manager_is_refused() {
    let site = Site::builder().unregistered().build();
    let chart = workspace().join("charts/mooring");
    let install = ["install", "fleet-agent", chart.to_str().unwrap(), "--namespace", &site.namespace];
    assert!(site.downstream().helm(&install).failure().contains("has not registered"));
}

#[test]
fn the_alerts_fire_when_they_should_and_the_dashboards_queries_parse() {
    let promtool = |arguments: &[&str]| {
        run(Tool::Promtool.command().current_dir(workspace().join("charts/mooring/files")).args(arguments))
    };
    promtool(&["check", "rules", "alerts.yaml"]).success();
    promtool(&["test", "rules", "alerts.test.yaml"]).success();

    let dashboard: Value = serde_json::from_str(&read("files/dashboard.json")).unwrap();
    let queries = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"])).enumerate();
    let rules: Vec<_> = queries
        .map(|(index, target)| json!({"record": format!("query{index}"), "expr": text(&target["expr"]).replace("$__rate_interval", "5m")}))
        .collect();
    assert!(!rules.is_empty());
    let home = Scratch::new("dashboard");
    let file = home.write("rules.json", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    promtool(&["check", "rules", file.to_str().unwrap()]).success();

    let on = json!({"enabled": true, "labels": {"release": "monitoring"}});
    let rendered =
        template(&json!({"metrics": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on}})).success();
    for part in ["kind: Service\n", "kind: ServiceMonitor", "{{ $labels.namespace }}", "mooring.json"] {
        assert!(rendered.contains(part), "{part}");
    }
}

#[test]
fn the_agent_serves_valid_metrics_and_all_that_the_chart_reads() {
    let site = Site::start();
    let mut bundle = site.bundle("measured");
    bundle.manifests([config_map("settings", "wanted")]).correct_drift().deploy();
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "wanted");
    let mut drifted = site.bundle("drifted");
    drifted.manifests([config_map("settings", "wanted")]).deploy();
    drifted.edit_value("settings", "edited");

    let read_by_chart = read("files/alerts.yaml") + &read("files/dashboard.json");
    for name in words_with(&read_by_chart, "mooring_") {
        site.eventually(&format!("{name} is served"), || words_with(&site.agent.metrics().text, name).contains(name));
    }
    run_with_input(Tool::Promtool.command().args(["check", "metrics"]), &site.agent.metrics().text).success();
}
