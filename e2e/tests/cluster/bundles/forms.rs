//! Kustomizations, overlays, templates, and files as people save them.

use e2e::kind::{CONFIG_MAP, DEPLOYMENT, JOB, SECRET};
use e2e::objects::{IMAGE, config_map, crd, hook, merged, object};
use e2e::{Kind, Site};
use serde_json::json;

use super::{refusal, yaml};
use crate::drift::{APP, group, plain, workload};

fn text_map(name: &str, data: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n{data}")
}

#[test]
fn a_kustomization_uses_its_base_component_and_generator_and_drops_what_it_generated_before() {
    let mut bundle = Site::shared().bundle("kustomize");
    let overlay = "resources: [../../base]\ncomponents: [../../tuned]\nnamePrefix: prod-\n\
                   secretGenerator: [{name: login, envs: [login.env]}]\n";
    let component = "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n\
                     images: [{name: stand-in/app, newTag: '2'}]\n";
    let web =
        workload("web", json!({}), json!({"envFrom": [{"secretRef": {"name": "login"}}], "args": ["{{ .Literal }}"]}));
    bundle.file("base/kustomization.yaml", "resources: [web.yaml]\n").file("base/web.yaml", yaml(&web));
    bundle.file("base/unlisted.yaml", yaml(&config_map("unlisted", ""))).file("tuned/kustomization.yaml", component);
    bundle.file("envs/prod/kustomization.yaml", overlay).file("envs/prod/login.env", "A=1\n");
    bundle.options(json!({"kustomize": {"dir": "./envs/prod/"}})).deploy();

    let app = bundle.live(DEPLOYMENT, "prod-web").pointer(APP).unwrap().clone();
    assert!(app["image"] == "stand-in/app:2" && app["args"][0] == "{{ .Literal }}", "{app}");
    let generated = app["envFrom"][0]["secretRef"]["name"].as_str().unwrap();
    assert_eq!(bundle.live(SECRET, generated)["data"]["A"], "MQ==");
    assert_eq!(bundle.get(CONFIG_MAP, "unlisted"), None);

    bundle.file("envs/prod/login.env", "A=2\n").deploy();
    bundle.wait_gone(SECRET, generated);
}

#[test]
fn a_kustomization_over_a_chart_patches_its_output_and_its_hooks_still_run_as_hooks() {
    let site = Site::shared();
    let (mut bundle, gate) = (site.bundle("over-chart"), site.gate());
    gate.open();
    let patch = json!({"target": {"name": "settings"}, "patch": "- {op: add, path: /data/patched, value: 'on'}"});
    bundle.chart([config_map("settings", "{{ .Values.value }}"), hook("migrate", "pre-install", gate.image())]);
    bundle.file("kustomization.yaml", yaml(&json!({"resources": ["extra.yaml"], "patches": [patch]})));
    bundle.file("extra.yaml", yaml(&config_map("extra", "x"))).values(json!({"value": "no"})).correct_drift();
    let status = bundle.deploy();
    assert_eq!(bundle.live(CONFIG_MAP, "settings")["data"], json!({"value": "no", "patched": "on"}));
    assert_eq!((status["resources"].as_array().unwrap().len(), gate.pods()), (2, 1));

    bundle.delete_object(JOB, "migrate");
    bundle.edit_value("extra", "edited");
    bundle.wait_value("extra", "x");
    assert_eq!(bundle.get(JOB, "migrate"), None);
}

#[test]
fn a_chart_that_renders_nothing_installs_and_can_empty_an_earlier_revision() {
    let mut bundle = Site::shared().bundle("nothing");
    let template = format!("{{{{ if .Values.enabled }}}}\n{}{{{{ end }}}}\n", yaml(&config_map("settings", "")));
    bundle.chart([]).file("templates/settings.yaml", template).deploy();
    bundle.values(json!({"enabled": true})).deploy();
    bundle.live(CONFIG_MAP, "settings");
    bundle.values(json!({"enabled": false})).deploy();
    assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
}

#[test]
fn a_chart_in_a_folder_has_its_subchart_files_and_lookups() {
    let mut bundle = Site::shared().bundle("folder");
    let parts = json!([{"name": "on", "version": "1.0.0", "alias": "db"}, {"name": "off", "version": "1.0.0", "condition": "off.enabled"}]);
    let chart = |name: &str| json!({"apiVersion": "v2", "name": name, "version": "1.0.0"});
    bundle.file("deploy/app/Chart.yaml", yaml(&merged(chart("app"), json!({"dependencies": parts}))));
    for part in ["on", "off"] {
        bundle.file(&format!("deploy/app/charts/{part}/Chart.yaml"), yaml(&chart(part)));
        let template = yaml(&config_map("part-{{ .Chart.Name }}", "{{ .Values.global.tier }}"));
        bundle.file(&format!("deploy/app/charts/{part}/templates/part.yaml"), template);
    }
    let text =
        "{{ .Files.Get `motd` }} {{ (lookup `v1` `Namespace` `` `default`).metadata.name }} {{ .Release.IsInstall }}";
    bundle.file("deploy/app/templates/a.yaml", yaml(&config_map("top", text))).file("deploy/app/motd", "hello");
    bundle.file("beside.yaml", yaml(&config_map("beside", "")));
    bundle.values(json!({"global": {"tier": "gold"}, "off": {"enabled": false}}));
    let status = bundle.options(json!({"helm": {"chart": "./deploy/app"}})).deploy();
    assert_eq!([bundle.value("top"), bundle.value("part-db")], ["hello default true", "gold"]);
    assert_eq!(status["resources"].as_array().unwrap().len(), 2);
}

#[test]
fn overlays_replace_add_and_patch_in_their_order() {
    let mut bundle = Site::shared().bundle("overlays");
    let version = format!("{}/v1", group(&bundle));
    let (kind, definition) = (Kind(&version, "Widget"), crd(&group(&bundle), "Widget"));
    let env = json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]});
    let changed = json!([{"name": "app", "env": [{"name": "A", "$patch": "delete"}, {"name": "B", "value": "2"}]}]);
    for (name, content) in [
        ("app/web.yaml", workload("web", json!({}), env)),
        ("crd.yaml", definition),
        ("widget.yaml", object(kind, "main", json!({"spec": {"parts": [{"name": "a"}], "old": 1}}))),
        ("settings.yaml", config_map("settings", "base")),
        ("overlays/z/settings.yaml", config_map("settings", "replaced")),
        ("overlays/z/added.yaml", config_map("added", "x")),
        ("overlays/z/app/web_patch.yaml", json!({"spec": {"template": {"spec": {"containers": changed}}}})),
        ("overlays/a/widget_patch.yaml", json!({"spec": {"parts": [{"name": "b"}], "old": null}})),
        ("overlays/a/settings_patch.yaml", json!([{"op": "copy", "from": "/data/value", "path": "/data/copy"}])),
        ("overlays/unused/unused.yaml", config_map("unused", "")),
    ] {
        bundle.file(name, yaml(&content));
    }
    bundle.options(json!({"yaml": {"overlays": ["z", "a"]}})).deploy();
    let app = bundle.live(DEPLOYMENT, "web").pointer(APP).unwrap().clone();
    assert!(app["image"] == IMAGE && app["env"] == json!([{"name": "B", "value": "2"}]), "{app}");
    assert_eq!(bundle.live(kind, "main")["spec"], json!({"parts": [{"name": "b"}]}));
    assert_eq!(bundle.live(CONFIG_MAP, "settings")["data"], json!({"value": "replaced", "copy": "replaced"}));
    assert!(bundle.get(CONFIG_MAP, "added").is_some() && bundle.get(CONFIG_MAP, "unused").is_none());

    refusal(bundle.file("overlays/a/absent_patch.yaml", "data: {}"), "absent");
    assert_eq!(bundle.value("added"), "x");
}

#[test]
fn only_files_under_templates_are_templates_and_other_bundles_folders_are_left_out() {
    let mut bundle = Site::shared().bundle("raw");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [config_map("first", ""), plain("second")]});
    bundle.file("templates/_helpers.tpl", "{{ define `who` }}{{ .Values.who }}{{ end }}");
    bundle.file("templates/a.yaml", yaml(&config_map("templated", "{{ .Release.Name }} {{ .Values.who }}")));
    bundle.file("literal.yml", yaml(&config_map("literal", "{{ $labels.job }} `}}`"))).file("list.json", yaml(&list));
    bundle.file("notes.txt", yaml(&config_map("notes", ""))).file("data.yaml", "not: a manifest\n");
    bundle.file("other/fleet.yaml", "{}").file("other/deep/a.yaml", yaml(&config_map("other", "")));
    let status = bundle.values(json!({"who": "me"})).deploy();
    assert_eq!(bundle.value("templated"), format!("{} me", bundle.release));
    assert_eq!(bundle.value("literal"), "{{ $labels.job }} `}}`");
    assert_eq!(status["resources"].as_array().unwrap().len(), 4);
}

#[test]
fn files_as_people_save_them_give_what_kubectl_gives() {
    let mut bundle = Site::shared().bundle("saved");
    let utf16 = format!("\u{feff}{}", text_map("wide", "  value: grüße\n"));
    let awkward = "  a: &a 'on'\n  b: *a\n  <<: {c: '010'}\n  d: 2001-01-01\n  e: '1e3'\n  f: \"\\t\\u00a0 \"\n  g: '~'\n  \
                   h: |+\n    ---\n    kept \n\n  i: >-\n    folded\n    text\n  j: 1:30\n  k: '='\n";
    let modes = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: modes}\nspec:\n  replicas: 0x0\n  paused: no\n  \
                 selector: {matchLabels: &l {a: b}}\n  template:\n    metadata: {labels: *l}\n    spec:\n      \
                 containers: [{name: a, image: a, tty: yes}]\n      volumes: [{name: v, secret: {secretName: s, defaultMode: 0440}}]\n";
    bundle.file("bom.yaml", format!("\u{feff}{}", text_map("bom", "  value: |\n    a\n    b\n").replace('\n', "\r\n")));
    bundle.file("wide.yaml", utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    bundle.file("tabs.json", yaml(&config_map("tabs", "a/b")).replace("  ", "\t").replace("a/b", "a\\/b"));
    bundle.file("many.yaml", format!("--- # one\n{}---\n# none\n--- # two\n{modes}", text_map("awkward", awkward)));
    bundle.deploy();

    for (index, content) in bundle.files.values().enumerate() {
        let file = bundle.site.files.write(&format!("{}-{index}.yaml", bundle.name), content);
        let arguments = ["create", "--dry-run=server", "--output=json", "--filename", file.to_str().unwrap()];
        let printed = bundle.site.downstream().kubectl(&arguments).success();
        for object in serde_json::Deserializer::from_str(&printed).into_iter::<serde_json::Value>().map(Result::unwrap)
        {
            let live = bundle.live(Kind::of(&object), object["metadata"]["name"].as_str().unwrap());
            assert_eq!((&live["data"], &live["spec"]), (&object["data"], &object["spec"]));
        }
    }
}

#[test]
fn a_document_without_a_kind_among_manifests_is_refused() {
    let mut bundle = Site::shared().bundle("kindless");
    bundle.manifests([config_map("whole", ""), merged(config_map("typo", ""), json!({"kind": null}))]);
    refusal(&bundle, "manifests.yaml");
    assert_eq!(bundle.get(CONFIG_MAP, "whole"), None);
}
