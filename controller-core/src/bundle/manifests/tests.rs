use serde_json::json;

use super::*;
use crate::bundle::fixtures::{assert_refused, config_map, names};

fn loose(text: &str) -> Result<Vec<Value>, BundleError> {
    let mut found = Vec::new();
    add_loose(text.as_bytes(), "app.yaml", &mut Budget::default(), &mut found).map(|()| found)
}

#[test]
fn lists_are_unpacked_and_hand_down_their_kind_and_template() {
    let inner = json!({"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a"}}]});
    let list = json!({"kind": "List", "metadata": {"annotations": {TEMPLATE: "t.yaml"}}, "items": [inner, null]});
    let expected = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "annotations": {TEMPLATE: "t.yaml"}}});
    assert_eq!(objects(list.to_string().as_bytes(), "Helm's output"), Ok(vec![expected]));
}

#[test]
fn a_kind_that_only_ends_in_list_is_an_object() {
    let text = "{apiVersion: a/v1, kind: AllowList, metadata: {name: a}}\n---\n{apiVersion: v1, kind: List, items: ~}\n---\n{}";
    assert_eq!(names(&loose(text).unwrap()), ["a"]);
}

#[test]
fn a_hook_may_leave_its_name_to_the_server() {
    assert_eq!(objects(b"{apiVersion: batch/v1, kind: Job, metadata: {generateName: a-}}", "x").unwrap().len(), 1);
}

#[test]
fn a_file_with_no_manifest_is_skipped() {
    for text in
        ["", "# note", "owner: platform\n---\nteam: a", "- a\n- {kind: fruit}", "kind: Kustomization\nresources: []"]
    {
        assert_eq!(loose(text), Ok(Vec::new()), "{text}");
    }
}

#[test]
fn a_broken_manifest_is_never_dropped() {
    let good = config_map("a");
    for (text, cause) in [
        (format!("{good}---\npassword: hunter2"), "line 6 has no kind"),
        (format!("password: hunter2\n---\n{good}"), "line 1 has no kind"),
        ("kind: Secret\nmetadata: {name: a}".into(), "has no apiVersion"),
        ("apiVersion: v1\nkind: Secret\nmetadata: hunter2".into(), "has no metadata.name"),
        (config_map("123"), "metadata.name that is not a string"),
        (format!("{good}  namespace: no"), "metadata.namespace that is not a string"),
        ("kind: List\nitems: [hunter2]".into(), "is bare text"),
        ("- {apiVersion: v1, kind: Secret}".into(), "is a list"),
        ("hunter2".into(), "is bare text"),
    ] {
        assert_refused(loose(&text), &["app.yaml", cause]);
    }
}

#[test]
fn a_fault_in_helms_output_names_the_template() {
    let text = json!({"metadata": {"annotations": {TEMPLATE: "demo/templates/a.yaml"}}}).to_string();
    assert_refused(objects(text.as_bytes(), "Helm's output"), &["demo/templates/a.yaml", "has no kind"]);
}

#[test]
fn objects_are_limited_however_they_are_written() {
    let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}});
    let list = |count| json!({"kind": "List", "items": vec![&object; count]}).to_string();
    assert_eq!(objects(list(MAX_OBJECTS).as_bytes(), "x").unwrap().len(), MAX_OBJECTS);
    assert_refused(objects(list(MAX_OBJECTS + 1).as_bytes(), "x"), &["10,000 objects"]);
    assert_refused(objects(yaml::stream(&vec![object; MAX_OBJECTS + 1]).as_bytes(), "x"), &["10,000 objects"]);
}
