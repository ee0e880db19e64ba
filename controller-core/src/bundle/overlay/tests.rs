use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::bundle::fixtures::{assert_refused, files, seeded};

fn overlaid(entries: &[(&str, &str)], overlays: &[&str]) -> Result<Files, BundleError> {
    let mut files = files(entries);
    apply(&mut files, &overlays.iter().map(|name| (*name).into()).collect::<Vec<_>>()).map(|()| files)
}

fn patch(base: &str, patch: &str) -> Result<Value, BundleError> {
    let files = overlaid(&[("a.yaml", base), ("overlays/prod/a_patch.yaml", patch)], &["prod"])?;
    Ok(yaml::document(&files["a.yaml"]).unwrap())
}

fn parsed(text: &str) -> Value {
    yaml::document(text.as_bytes()).unwrap()
}

#[test]
fn overlays_add_replace_and_patch_in_the_order_given() {
    let entries = [
        ("a.yaml", "v: base"),
        ("overlays/one/a.yaml", "{v: one, w: one}"),
        ("overlays/one/deep/b.yaml", "v: added"),
        ("overlays/two/a_patch.yaml", "v: two"),
        ("overlays/two2/c.yaml", "v: unused"),
    ];
    let patched = "---\n{\"v\":\"two\",\"w\":\"one\"}\n";
    assert_eq!(
        overlaid(&entries, &["one", "absent", "two"]),
        Ok(files(&[("a.yaml", patched), ("deep/b.yaml", "v: added")]))
    );
    assert_eq!(overlaid(&entries, &["two", "one"]).unwrap()["a.yaml"], b"{v: one, w: one}");
    assert_eq!(overlaid(&entries, &[]), Ok(files(&[("a.yaml", "v: base")])));
}

#[test]
fn a_patch_changes_the_first_document_and_keeps_the_others() {
    let files = overlaid(&[("a.yaml", "a: on\n---\nb: on"), ("overlays/p/a_patch.yaml", "c: no")], &["p"]).unwrap();
    assert_eq!(yaml::documents(&files["a.yaml"]), Ok(vec![json!({"a": "on", "c": "no"}), json!({"b": true})]));
}

#[test]
fn a_list_is_a_json_patch() {
    for (steps, expected) in [
        ("[{op: replace, path: /a/0, value: 3}, {op: move, from: /a, path: /b}]", "{b: [3, 2]}"),
        ("[{op: replace, path: /b, value: 3}]", "{a: [1, 2], b: 3}"),
        ("[{op: add, path: /a/-, value: 3}, {op: add, path: /a/-1, value: 4}]", "{a: [1, 2, 3, 4]}"),
        ("[{op: test, path: /b, value: ~}, {op: remove, path: /a/-2}]", "{a: [2]}"),
        ("", "{a: [1, 2]}"),
    ] {
        assert_eq!(patch("a: [1, 2]", steps), Ok(parsed(expected)), "{steps}");
    }
}

#[test]
fn a_custom_kind_takes_a_merge_patch() {
    for api_version in ["example.com/v1", "gateway.networking.k8s.io/v1", "apiextensions.k8s.io/v1"] {
        let base = json!({"apiVersion": api_version, "spec": {"a": 1, "containers": [{"name": "a"}]}});
        let patched = patch(&base.to_string(), "spec: {a: ~, containers: [{name: b}]}").unwrap();
        assert_eq!(patched["spec"], json!({"containers": [{"name": "b"}]}));
    }
}

#[test]
fn a_built_in_kind_takes_a_strategic_merge_patch() {
    let abc = "volumes: [{name: a}, {name: b}, {name: c}]";
    for (kind, base, change, expected) in [
        (
            "Pod",
            "containers: [{name: a, args: [x], ports: [{containerPort: 1}]}]",
            "containers: [{name: a, args: [z], ports: [{containerPort: 1, name: p}]}]",
            "containers: [{name: a, args: [z], ports: [{containerPort: 1, name: p}]}]",
        ),
        ("Service", "ports: [{port: 1}]", "ports: [{port: 2}]", "ports: [{port: 2}, {port: 1}]"),
        ("Pod", abc, "volumes: [{name: b}, {name: d}]", "volumes: [{name: a}, {name: b}, {name: d}, {name: c}]"),
        ("Pod", abc, "volumes: [{name: c}, {name: a}]", "volumes: [{name: b}, {name: c}, {name: a}]"),
        ("Pod", abc, "volumes: [{name: b, $patch: delete}]", "volumes: [{name: a}, {name: c}]"),
        ("Pod", abc, "volumes: [{$patch: replace}, {name: d}]", "volumes: [{name: d}]"),
        ("Pod", abc, "$setElementOrder/volumes: [{name: c}, {name: b}]", "volumes: [{name: a}, {name: c}, {name: b}]"),
        (
            "Pod",
            "{a: 1, b: 1}",
            "{a: ~, c: {d: ~}, volumes: [{name: a, $patch: delete}]}",
            "{b: 1, c: {}, volumes: []}",
        ),
        ("Pod", "{a: 1, b: 1}", "{$patch: replace, c: 1}", "c: 1"),
        ("Pod", "os: {name: a}", "os: {$patch: delete}", "os: {}"),
        ("Pod", "{a: 1, b: 1}", "{$retainKeys: [b, c], c: 1}", "{b: 1, c: 1}"),
        ("Node", "podCIDRs: [a, b]", "{podCIDRs: [c], $deleteFromPrimitiveList/podCIDRs: [a]}", "podCIDRs: [c, b]"),
        ("Namespace", "finalizers: [a]", "finalizers: [b]", "finalizers: [b]"),
        ("PodDisruptionBudget", "selector: {a: 1}", "selector: {b: 1}", "selector: {b: 1}"),
    ] {
        let base = json!({"apiVersion": "v1", "kind": kind, "spec": parsed(base)});
        let patched = patch(&base.to_string(), &json!({"spec": parsed(change)}).to_string()).unwrap();
        assert_eq!(patched["spec"], parsed(expected), "{change}");
    }
}

#[test]
fn a_patch_that_cannot_be_applied_is_named_with_the_cause() {
    let base = "{apiVersion: v1, kind: Pod, spec: {containers: [{name: hunter2}]}}";
    for (change, cause) in [
        ("[{op: remove, path: /absent}]", "operation 1 (\"remove\" at \"/absent\")"),
        ("[{op: test, path: /kind, value: hunter2}]", "did not match"),
        ("[{op: rename, path: /kind, value: hunter2}]", "known op"),
        ("[hunter2]", "known op"),
        ("spec: {containers: [{image: hunter2}]}", "containers needs its name"),
        ("spec: {$patch: hunter2}", "replace or delete"),
        ("spec: {$retainKeys: [a], b: hunter2}", "must list \"b\""),
        ("hunter2", "must be a map"),
        ("a: 1\n---\nb: 2", "one YAML document"),
        (&"- {op: copy, from: /spec, path: /spec/containers/-}\n".repeat(60), "limit"),
    ] {
        assert_refused(patch(base, change), &["overlays/prod/a_patch.yaml", cause]);
    }
    assert_refused(overlaid(&[("overlays/p/deep/a_patch.yaml", "")], &["p"]), &["no base file deep/a.yaml"]);
    assert_refused(overlaid(&[], &["p"; 101]), &["100 overlays"]);
}

fn env() -> impl Strategy<Value = Vec<(String, u8)>> {
    prop::collection::btree_map("[a-f]", any::<u8>(), 0..6).prop_map(Vec::from_iter).prop_shuffle()
}

fn pod(env: &[(String, u8)]) -> String {
    let env: Value = env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "main", "env": env}]}}).to_string()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_merged_list_has_the_patch_in_its_order_and_the_rest_in_theirs(base in env(), change in env()) {
        let patched = patch(&pod(&base), &pod(&change)).unwrap();
        let items = patched.items("/spec/containers/0/env").iter();
        let merged = items.map(|item| (item.text("/name").to_owned(), u8::try_from(item["value"].as_u64().unwrap()).unwrap()));
        let is_named = |item: &(String, u8)| change.iter().any(|(name, _)| *name == item.0);
        let (named, others): (Vec<_>, Vec<_>) = merged.partition(is_named);
        prop_assert_eq!(&named, &change);
        prop_assert_eq!(others, base.iter().filter(|item| !is_named(item)).cloned().collect::<Vec<_>>());
        prop_assert_eq!(patch(&patched.to_string(), &pod(&change)), Ok(patched));
    }

    #[test]
    fn each_file_comes_from_the_last_overlay_that_has_it(
        names in prop::collection::btree_set("(overlays/[pq]/)?[abc]\\.yaml", 0..9),
        overlays in prop::collection::vec(prop::sample::select(vec!["p", "q", "r"]), 0..4),
    ) {
        let result = overlaid(&names.iter().map(|name| (&**name, &**name)).collect::<Vec<_>>(), &overlays).unwrap();
        let expected = ["a.yaml", "b.yaml", "c.yaml"].into_iter().filter_map(|file| {
            let sources = overlays.iter().rev().map(|overlay| format!("overlays/{overlay}/{file}"));
            Some((file.into(), sources.chain([file.into()]).find(|source| names.contains(source))?.into()))
        });
        prop_assert_eq!(result, expected.collect::<Files>());
    }
}
