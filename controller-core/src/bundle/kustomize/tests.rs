use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::bundle::fixtures::{assert_refused, config_map, files};

const URL: &str = "https://user:hunter2@files.example/a.yaml?token=hunter2";

fn in_prod(text: &str, others: &[(&str, &str)]) -> Result<Kustomization, BundleError> {
    let entries = [&[("prod/kustomization.yaml", text), ("prod/a.yaml", "")], others].concat();
    let kustomization = Kustomization::new(files(&entries), "prod".into(), &mut Budget::default())?;
    kustomization.refuse_references().map(|()| kustomization)
}

fn written(kustomization: &Kustomization, rendered: &[Value]) -> BTreeMap<String, String> {
    kustomization.files(rendered).map(|(name, data)| (name, String::from_utf8_lossy(&data).into())).collect()
}

#[test]
fn the_charts_output_is_the_first_resource_and_is_there_once() {
    let rendered = [json!({"kind": "Secret"})];
    for (text, rendered, resources) in [
        ("resources: [a.yaml]", &rendered[..], json!([RENDERED, "a.yaml"])),
        ("Resources: [a.yaml]", &rendered, json!([RENDERED, "a.yaml"])),
        ("", &rendered, json!([RENDERED])),
        ("resources: [a.yaml, fleet-manifests.yaml]", &rendered, json!(["a.yaml", RENDERED])),
        ("resources: [a.yaml]", &[], json!(["a.yaml"])),
    ] {
        let tree = written(&in_prod(text, &[("prod/fleet-manifests.yaml", "stale")]).unwrap(), rendered);
        assert_eq!(yaml::document(tree["prod/kustomization.yaml"].as_bytes()), Ok(json!({"resources": resources})));
        assert_eq!(yaml::documents(tree["prod/fleet-manifests.yaml"].as_bytes()).unwrap(), rendered);
    }
}

#[test]
fn a_string_that_a_patch_may_turn_into_a_number_has_no_quotes() {
    let tree = written(&in_prod("", &[]).unwrap(), &[json!({"maxSurge": "25%", "targetPort": "http"})]);
    assert_eq!(tree["prod/fleet-manifests.yaml"], "---\nmaxSurge: 25%\ntargetPort: http\n");
}

#[test]
fn whatever_stays_inside_the_bundle_is_accepted() {
    let text = r"
resources: [../base, ./a.yaml, app@v1.yaml]
components: [../parts/tls]
patches: [{path: a.yaml}, {patch: '- {op: add, path: /a, value: https://example.com}'}]
patchesStrategicMerge: [a.yaml, '{kind: Secret, data: {a: ../../../b}}']
configMapGenerator: [{name: a, files: [key=a.yaml], envs: [a.yaml], literals: [url=https://example.com]}]
helmCharts: []
transformers: [../plugins, '{apiVersion: builtin, kind: PatchTransformer, path: a.yaml}']
";
    let others = [
        ("prod/app@v1.yaml", ""),
        ("base/Kustomization", "resources: [../prod]"),
        ("parts/tls/kustomization.yml", "kind: Component"),
        ("plugins/kustomization.yaml", "resources: [p.yaml]\nnamePrefix: a"),
        ("plugins/p.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: a.yaml}"),
        ("unused/kustomization.yaml", "resources: [/etc]"),
    ];
    in_prod(text, &others).unwrap();
}

#[test]
fn no_field_reaches_outside_the_bundle() {
    let lists =
        ["resources", "bases", "components", "crds", "configurations", "patchesStrategicMerge", "RESOURCES", "baſes"];
    let lists =
        lists.into_iter().chain(["generators", "transformers", "validators"]).map(|field| format!("{field}: ['@']"));
    let others = [
        "patches: [{path: '@'}]",
        "patchesJson6902: [{PATH: '@'}]",
        "replacements: [{path: '@'}]",
        "openapi: {path: '@'}",
        "configMapGenerator: [{files: ['key=@']}]",
        "secretGenerator: [{envs: ['@']}]",
        "secretGenerator: [{env: '@'}]",
        "<<: {resources: ['@']}",
        "resources: []\nresources: ['@']",
        "# note\u{2028}resources: ['@']",
        "# note\u{85}resources: ['@']",
    ];
    for form in lists.chain(others.map(String::from)) {
        for (entry, cause) in [(URL, "cannot fetch"), ("/etc/hosts", "outside"), ("../../prod/a.yaml", "outside")] {
            let text = form.replace('@', entry);
            assert_refused(in_prod(&text, &[]), &["prod/kustomization.yaml", cause]);
            assert_refused(
                in_prod("resources: [../base]", &[("base/kustomization.yml", &text)]),
                &["base/kust", cause],
            );
        }
    }
}

#[test]
fn a_repository_is_refused_even_where_a_folder_has_its_name() {
    for entry in
        ["github.com/a/b", "GitHub.com:a/b", "git@git.example:a/b", "a@git.example/b/c", "git::a/b", "file:///a"]
    {
        let folder = format!("prod/{}/kustomization.yaml", resolve("", entry).unwrap());
        assert_refused(
            in_prod(&format!("resources: ['{entry}']"), &[(&folder, "")]),
            &["resources entry", "cannot fetch"],
        );
    }
}

#[test]
fn a_plugin_is_checked_wherever_its_configuration_lies() {
    for (fields, cause) in [
        (json!({"path": URL}), "cannot fetch"),
        (json!({"paths": ["http://files.example/a#\nb: {}"]}), "cannot fetch"),
        (json!({"replacements": [{"path": URL}]}), "cannot fetch"),
        (json!({"targetFilePath": "/etc/hosts"}), "outside"),
        (json!({"Files": ["a=../../b"]}), "outside"),
        (json!({"<<": {"path": URL}}), "merge key"),
        (json!({"kind": "HelmChartInflationGenerator"}), "may not run Helm"),
        (json!({"apiVersion": "plugins.example/v1"}), "own plugins"),
        (json!({"kind": "List", "items": [{"apiVersion": "builtin", "path": URL}]}), "cannot fetch"),
    ] {
        let mut plugin = json!({"apiVersion": "builtin", "kind": "PatchTransformer"});
        json_patch::merge(&mut plugin, &fields);
        let text = plugin.to_string();
        let others = [("prod/p/p.yaml", &*text), ("prod/p/kustomization.yaml", "resources: [p.yaml]")];
        for entry in [&text, "p/p.yaml", "p"] {
            assert_refused(in_prod(&json!({"transformers": [entry]}).to_string(), &others), &[cause]);
        }
    }
}

#[test]
fn a_plugins_configuration_cannot_be_made_at_build_time() {
    let patching = [("prod/p/kustomization.yaml", "patches: [{patch: a}]")];
    assert_refused(in_prod("generators: [p]", &patching), &["prod/p/kustomization.yaml", "patches"]);
    assert_refused(in_prod("transformers: [fleet-manifests.yaml]", &[]), &["chart's output"]);
}

#[test]
fn other_faults_name_the_file_and_the_entry() {
    let laughs =
        (1..30).fold("a0: &a0 [x]\n".to_owned(), |text, n| text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_refused(in_prod("resources: [b.yaml]", &[("prod/b.yaml", &laughs)]), &["prod/b.yaml", "aliases"]);
    assert_refused(
        in_prod("resources: [absent.yaml]", &[]),
        &["prod/kustomization.yaml", "absent.yaml", "no such file"],
    );
    assert_refused(in_prod("helmCharts: [{name: db}]", &[]), &["helmCharts", "db", "helm.chart"]);
    assert_refused(in_prod("- a", &[]), &["must be a map"]);
    assert_refused(in_prod("", &[("prod/fleet-manifests.yaml/a", "")]), &["a file and a folder"]);
}

#[test]
fn kustomize_is_given_the_text_that_was_checked() {
    let others = [
        ("base/kustomization.yaml", "namePrefix: a\n---\nresources: [/etc]"),
        ("prod/p.yaml", "# note\n{apiVersion: builtin, kind: LabelTransformer, labels: {a: on}}"),
    ];
    let tree = written(&in_prod("resources: [../base]\ntransformers: [p.yaml]", &others).unwrap(), &[]);
    assert_eq!(tree["base/kustomization.yaml"], "namePrefix: a\n");
    assert_eq!(tree["prod/p.yaml"], "---\napiVersion: builtin\nkind: LabelTransformer\nlabels:\n  a: \"on\"\n");
}

#[test]
fn a_resource_in_utf16_is_given_as_utf8() {
    let mut tree = files(&[("kustomization.yaml", "resources: [a.yaml]")]);
    tree.insert(
        "a.yaml".into(),
        format!("\u{FEFF}{}", config_map("a")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
    );
    let kustomization = Kustomization::new(tree, String::new(), &mut Budget::default()).unwrap();
    assert_eq!(written(&kustomization, &[])["a.yaml"], config_map("a"));
}

/// Every remote file holds `fetched`, and every repository `entries`.
fn with_remotes(text: &str, entries: &[(&str, &str)]) -> Result<BTreeMap<String, String>, BundleError> {
    let checkout: Checkout = files(entries).into_iter().map(|(name, data)| (name, data.into())).collect();
    let own = files(&[("prod/kustomization.yaml", text), ("private/kustomization.yaml", "")]);
    let mut kustomization = Kustomization::new(own, "prod".into(), &mut Budget::default())?;
    let mut fetched = BTreeMap::new();
    while let Some(Reference { remote, .. }) = kustomization.references().first() {
        let is_base = remote.base.as_ref().is_some_and(|base| base.is_explicit);
        let found =
            if is_base { Fetched::Repository(checkout.clone().into()) } else { Fetched::File("fetched".into()) };
        fetched.insert(remote.clone(), found);
        kustomization = kustomization.resolve(&fetched)?;
    }
    Ok(written(&kustomization, &[]))
}

#[test]
fn a_remote_file_is_put_below_the_kustomization_that_names_it() {
    let text =
        format!("resources: ['{URL}']\npatches: [{{path: '{URL}'}}]\nconfigMapGenerator: [{{files: ['{URL}']}}]");
    let tree = with_remotes(&text, &[]).unwrap();
    let settings = yaml::document(tree["prod/kustomization.yaml"].as_bytes()).unwrap();
    let path = settings["resources"][0].as_str().unwrap();
    assert_eq!(tree[&format!("prod/{path}")], "fetched");
    assert_eq!(settings["patches"][0]["path"], path);
    assert_eq!(settings["configMapGenerator"][0]["files"][0], format!("a.yaml={path}"));
    assert!(!format!("{tree:?}").contains("hunter2"));
}

#[test]
fn of_a_repository_only_the_folders_that_are_built_are_copied() {
    let base = format!("resources: ['{URL}']");
    let repository =
        [("web/kustomization.yaml", "resources: [../base]"), ("base/kustomization.yaml", &base), ("docs/a.md", "")];
    let tree = with_remotes("resources: ['https://git.example/a.git/web']", &repository).unwrap();
    let has = |part: &str| tree.keys().any(|name| name.contains(part));
    assert!(has("-a.git/base/.remote/") && !has("docs"), "{tree:?}");
}

#[test]
fn a_remote_base_is_confined_too() {
    for (text, cause) in [
        ("resources: [/etc/hosts]", "outside the bundle"),
        ("resources: [../../../private]", "outside its repository"),
        ("resources: ['git@git.example:a/b']", "ssh"),
        ("resources: ['https://git.example/a.git/absent']", "no kustomization in that folder"),
        ("helmCharts: [{name: db}]", "may not run Helm"),
    ] {
        let outcome = with_remotes("resources: ['https://git.example/a.git/web']", &[("web/kustomization.yaml", text)]);
        assert_refused(outcome, &["web/kustomization.yaml", cause]);
    }
}
