use serde_json::json;

use super::*;
use crate::api::object::Object;
use crate::bundle::fixtures::{CHART, assert_refused, config_map, deployment, files, lay_out, tgz};
use crate::bundle::{Layout, layout};

fn written(chart: &Chart) -> BTreeMap<&str, String> {
    let annotations = BTreeMap::from([(marks::SERVICE_ACCOUNT.into(), "tenant".into())]);
    chart.files(&annotations).map(|(name, data)| (name, String::from_utf8_lossy(&data).into())).collect()
}

/// A chart with `inner` in a packed subchart of a packed subchart.
fn nested(inner: &[(&str, &str)]) -> Result<Layout, BundleError> {
    let mut middle = files(&[("db/Chart.yaml", CHART)]);
    middle.insert("db/charts/lib.tgz".into(), tgz(&files(&[&[("lib/Chart.yaml", CHART)], inner].concat())));
    let mut outer = files(&[("Chart.yaml", CHART), ("crds/own.YML", &config_map("own")), ("crds/README.md", "text")]);
    outer.insert("charts/db-1.0.0.tgz".into(), tgz(&middle));
    layout(outer, &deployment(&json!({})))
}

#[test]
fn a_made_up_chart_is_versioned_by_commit_or_else_by_content() {
    for (commit, version) in [
        ("0123456789abcdef", "v0.0.0+git-0123456789ab"),
        ("0123456789ab", "v0.0.0+s-abc"),
        ("release_1..2.3.4", "v0.0.0+git-release-1--2"),
    ] {
        let mut deployment = deployment(&json!({}));
        deployment.metadata.labels = Some([(marks::COMMIT.into(), commit.into())].into());
        let chart = Chart::made_up(&deployment, Files::new()).unwrap();
        let expected = json!({"apiVersion": "v2", "name": "shop", "version": version, "annotations": {marks::SERVICE_ACCOUNT: "tenant"}});
        assert_eq!(yaml::document(written(&chart)["Chart.yaml"].as_bytes()), Ok(expected));
    }
}

#[test]
fn scalars_in_chart_yaml_keep_their_types() {
    let text = "name: demo\nversion: 1.0\nappVersion: '1.10'\nkubeVersion: 1234e5\ndeprecated: yes\n";
    let chart = lay_out(&[("Chart.yaml", text)], &json!({})).unwrap().chart;
    let expected = "appVersion: \"1.10\"\ndeprecated: true\nkubeVersion: 123400000.0\nname: demo\nversion: 1.0\n";
    assert!(written(&chart)["Chart.yaml"].ends_with(expected), "{:?}", written(&chart));
}

#[test]
fn a_chart_cannot_set_the_annotations_that_identify_its_release() {
    let forged = format!("{{{}: admin, {}: forged", marks::SERVICE_ACCOUNT, marks::STAMP);
    let entries = [
        ("Chart.yaml", &*format!("name: demo\nannotationſ: {forged}, a: b}}")),
        ("requirements.yaml", &format!("dependencies: []\nAnnotations: {forged}, c: d}}")),
    ];
    let chart = lay_out(&entries, &json!({})).unwrap().chart;
    let expected = json!({"name": "demo", "annotations": {marks::SERVICE_ACCOUNT: "tenant", "a": "b", "c": "d"}});
    assert_eq!(yaml::document(written(&chart)["Chart.yaml"].as_bytes()), Ok(expected));
    assert_eq!(written(&chart)["requirements.yaml"], "dependencies: []\n");
}

#[test]
fn helm_is_left_no_reason_to_skip_a_file() {
    let chart = lay_out(&[("Chart.yaml", CHART), (".helmignore", "*.yaml"), ("templates/.a.yaml", "")], &json!({}))
        .unwrap()
        .chart;
    assert_eq!(written(&chart).into_keys().collect::<Vec<_>>(), ["Chart.yaml", "templates/-.a.yaml"]);
}

#[test]
fn a_broken_chart_yaml_is_named() {
    for (text, cause) in [("", "must be a map"), ("a: [", "invalid YAML"), ("annotations: [a]", "annotations")] {
        assert_refused(
            lay_out(&[("web/Chart.yaml", text)], &json!({"helm": {"chart": "web"}})),
            &["web/Chart.yaml", cause],
        );
    }
}

#[test]
fn templates_and_crds_are_found_in_packed_subcharts() {
    assert!(!nested(&[]).unwrap().chart.has_templates());
    let chart = nested(&[("lib/templates/t.yaml", ""), ("lib/crds/a.yaml", &config_map("inner"))]).unwrap().chart;
    assert!(chart.has_templates());
    assert!(written(&chart).contains_key("charts/db-1.0.0.tgz.d/charts/lib.tgz.d/templates/t.yaml"));
    let crds = chart.crds().unwrap();
    assert_eq!(
        crds.iter().map(|(crd, inner)| (crd.name(), *inner)).collect::<Vec<_>>(),
        [("own", false), ("inner", true)]
    );
}

#[test]
fn packed_subcharts_count_towards_the_limits() {
    let half = tgz(&(0..5000)
        .map(|index| (format!("a/{index}"), Vec::new()))
        .chain(files(&[("a/Chart.yaml", CHART)]))
        .collect());
    let mut wide = files(&[("Chart.yaml", CHART)]);
    wide.extend([("charts/a.tgz".into(), half.clone()), ("charts/b.tgz".into(), half)]);
    assert_refused(layout(wide, &deployment(&json!({}))), &["charts/b.tgz", "10,000 files"]);

    let wrap = |inner| tgz(&[("a/Chart.yaml".into(), CHART.into()), ("a/charts/a.tgz".into(), inner)].into());
    let mut deep = files(&[("Chart.yaml", CHART)]);
    deep.insert("charts/a.tgz".into(), (0..40).fold(Vec::new(), |inner, _| wrap(inner)));
    assert_refused(layout(deep, &deployment(&json!({}))), &["64 folders"]);
}

fn with_schema(schema: &Value) -> Result<Layout, BundleError> {
    lay_out(&[("Chart.yaml", CHART), ("values.schema.json", &schema.to_string())], &json!({}))
}

/// The schema as Helm gets it, and the URLs to fetch for it.
fn confined(schema: &Value) -> (Value, Vec<String>) {
    let chart = with_schema(schema).unwrap().chart;
    let wanted = chart.remote_schemas.wanted().into_iter().map(String::from).collect();
    (serde_json::from_str(&written(&chart)["values.schema.json"]).unwrap(), wanted)
}

const ALIAS: &str = "file:///proc/self/cwd/schemas/";

#[test]
fn a_schema_that_names_only_its_own_parts_is_left_alone() {
    for schema in [
        json!({"$schema": "http://json-schema.org/schema#", "$ref": "#/$defs/a", "properties": {"$ref": {}}}),
        json!({"$schema": "json-schema.org/draft-04/schema", "items": {"$ref": "#"}, "enum": [{"id": "data"}]}),
        json!({"$ref": "urn:example:a"}),
    ] {
        assert_eq!(confined(&schema), (schema.clone(), Vec::new()));
    }
}

#[test]
fn helm_is_given_no_url_but_an_alias() {
    let (web, relative) = ("https://schemas.example/a.json", json!({"$ref": "b.json#/c"}));
    let (sibling, old) = ("https://schemas.example/b.json", "http://json-schema.org/draft-07/schema#");
    for (schema, wanted) in [
        (json!({"items": {"$dynamicRef": web}}), vec![web]),
        (json!({"$schema": web}), vec![web]),
        (json!({"$id": web, "items": relative}), vec![sibling]),
        (json!({"$schema": "http://json-schema.org/draft-04/schema#", "id": web, "items": relative}), vec![sibling]),
        (json!({"$id": web, "items": relative, "$defs": {"b": {"$id": sibling}}}), vec![]),
        (json!({"$id": web, "$schema": old, "$ref": "b.json"}), vec![]),
        (json!({"$id": format!("{web}?"), "items": {"$ref": "#"}}), vec![]),
        (json!({"$id": "FILE:///tmp/", "default": relative}), vec![]),
        (json!({"$schema": "/tmp/a.json"}), vec![]),
    ] {
        let (given, fetched) = confined(&schema);
        let text = given.to_string();
        assert!(text.contains(ALIAS) && !text.contains("schemas.example") && !text.contains("/tmp"), "{text}");
        assert_eq!(fetched, wanted, "{schema}");
    }
}

#[test]
fn a_part_is_still_found_by_its_id() {
    let (given, _) = confined(&json!({"items": {"$ref": "b.json"}, "$defs": {"b": {"$id": "b.json"}}}));
    assert_eq!(given["items"]["$ref"], given["$defs"]["b"]["$id"]);
    let (given, _) = confined(&json!({"$ref": "values.schema.json#/$defs/a"}));
    assert_eq!(given["$ref"], "file:///values.schema.json#/$defs/a");
}

#[test]
fn a_schema_may_not_refer_to_a_file() {
    let on_disk = json!({"$ref": "file:///tmp/a.json"});
    assert_refused(with_schema(&on_disk), &["values.schema.json", "tmp/a.json", "outside the chart"]);
    assert_refused(nested(&[("lib/values.schema.json", &on_disk.to_string())]), &["lib.tgz", "tmp/a.json"]);
    assert_refused(nested(&[("lib/values.schema.json", "{hunter2")]), &["invalid JSON at line 1"]);
}

#[test]
fn a_schema_that_is_not_to_be_used_is_left_out() {
    let entries = [("Chart.yaml", CHART), ("values.schema.json", r#"{"$ref": "a.json"}"#)];
    let chart = lay_out(&entries, &json!({"helm": {"skipSchemaValidation": true}})).unwrap().chart;
    assert!(!written(&chart).contains_key("values.schema.json"));
}
