use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::api::names::sha256_hex;
use crate::bundle::fixtures::{CHART, assert_refused, config_map, lay_out, names};

fn chart_files(layout: &Layout) -> Vec<&str> {
    layout.chart.files(&BTreeMap::new()).map(|(name, _)| name).collect()
}

#[test]
fn raw_yaml_is_every_manifest_that_belongs_to_this_bundle() {
    let other = config_map("other");
    let layout = lay_out(
        &[
            ("a.yaml", &format!("{}data: {{rule: '{{{{ x }}}}'}}", config_map("a"))),
            ("deep/b.yml", &config_map("b")),
            ("nested2/c.json", r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "c"}}"#),
            ("README.md", "{{"),
            ("LOUD.YAML", &other),
            ("fleet.yaml", "{{"),
            ("nested/fleet.yml", ""),
            ("nested/more/d.yaml", &other),
            ("chart/Chart.yaml", CHART),
            ("chart/templates/e.yaml", "{{"),
            ("overlays/unused/f.yaml", &other),
        ],
        &json!({}),
    )
    .unwrap();
    assert_eq!(names(&layout.objects), ["a", "b", "c"]);
    assert_eq!(layout.objects[0]["data"]["rule"], "{{ x }}");
    assert_eq!(chart_files(&layout), ["Chart.yaml"]);
    assert!(!layout.chart.has_templates() && layout.kustomization.is_none());
}

#[test]
fn templates_go_to_helm_with_the_manifests_that_they_read() {
    let with = |template| {
        lay_out(
            &[("a.yaml", &config_map("a")), ("templates/t.yaml", template), ("templates/NOTES.txt", "")],
            &json!({}),
        )
        .unwrap()
    };
    let layout = with("{{ .Values.a }}");
    assert!(layout.chart.has_templates());
    assert_eq!((chart_files(&layout), names(&layout.objects)), (vec!["Chart.yaml", "templates/t.yaml"], vec!["a"]));
    assert!(chart_files(&with("{{ .Files.Get `raw-yaml/a.yaml` }}")).contains(&"raw-yaml/a.yaml"));
}

#[test]
fn the_options_choose_the_chart() {
    let download = format!(".chart/{}", sha256_hex("demo:https://charts.example:1"));
    let remote = json!({"chart": "demo", "repo": "https://charts.example", "version": "1"});
    for (helm, folder, is_found) in [
        (json!({}), ".", true),
        (json!({"chart": "./charts//web/"}), "charts/web", true),
        (json!({"chart": "/web"}), "web", true),
        (json!({"repo": "web"}), "web", true),
        (remote.clone(), &download, true),
        (remote.clone(), &format!("{download}/demo"), true),
        (remote, &format!("{download}/demo/deeper"), false),
        (json!({}), "web", false),
        (json!({"chart": "../web"}), "web", false),
    ] {
        let (chart, values) = (format!("{folder}/Chart.yaml"), format!("{folder}/values.yaml"));
        let layout = lay_out(&[(&chart, CHART), (&values, "")], &json!({"helm": helm})).unwrap();
        assert_eq!(chart_files(&layout).contains(&"values.yaml"), is_found, "{helm} {folder}");
    }
}

#[test]
fn beside_a_chart_only_its_raw_yaml_folder_is_taken_literally() {
    let entries = [("Chart.yaml", CHART), ("loose.yaml", &config_map("loose")), ("raw-yaml/a.yaml", &config_map("a"))];
    assert_eq!(names(&lay_out(&entries, &json!({})).unwrap().objects), ["a"]);
}

#[test]
fn beside_a_kustomization_nothing_else_counts() {
    let entries = [("prod/kustomization.yaml", ""), ("loose.yaml", &*config_map("loose")), ("templates/t.yaml", "")];
    let layout = lay_out(&entries, &json!({"kustomize": {"dir": "./prod/"}})).unwrap();
    assert!(layout.objects.is_empty() && !layout.chart.has_templates());
    assert_eq!(layout.kustomization.unwrap().dir(), "prod");
    assert_eq!(names(&lay_out(&entries, &json!({})).unwrap().objects), ["loose"]);
}

#[test]
fn a_chart_and_a_kustomization_work_together() {
    let entries = [("web/Chart.yaml", CHART), ("web/templates/t.yaml", ""), ("kustomization.yaml", "")];
    let layout = lay_out(&entries, &json!({"helm": {"chart": "web"}})).unwrap();
    assert!(layout.chart.has_templates());
    assert_eq!(layout.kustomization.unwrap().dir(), "");
}

#[test]
fn a_fault_names_its_file() {
    assert_refused(
        lay_out(&[("deep/app.yaml", "a: {b: hunter2")], &json!({})),
        &["deep/app.yaml: invalid YAML at line 1"],
    );
    assert_refused(lay_out(&[("../a.yaml", "")], &json!({})), &["../a.yaml", "outside"]);
}

#[test]
fn all_files_share_one_limit_on_aliases() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(20_000), "*a, ".repeat(1000));
    assert!(lay_out(&[("a.yaml", &text)], &json!({})).is_ok());
    assert_refused(lay_out(&[("a.yaml", &text), ("b.yaml", &text)], &json!({})), &["b.yaml", "aliases", "limit"]);
}
