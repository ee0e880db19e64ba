use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use controller_core::api::object::Object;

const CHART: &str = "apiVersion: v2\nname: demo\nversion: 1.0.0\n";

fn pack(dir: &Path, options: &PackOptions) -> Result<Packed, FolderError> {
    Draft::read(dir, options)?.pack(Files::new())
}

fn config_map(name: &str) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}).to_string()
}

/// A folder `shop` with one manifest and `entries`.
struct Shop(TempDir);

impl Shop {
    fn with(entries: &[(&str, &str)]) -> Self {
        let shop = Self(TempDir::new().unwrap());
        for (name, text) in [&[("a.yaml", &*config_map("a"))], entries].concat() {
            let path = shop.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        shop
    }

    fn set_up(settings: &str) -> Self {
        Self::with(&[("fleet.yaml", settings)])
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("shop")
    }

    fn pack(&self) -> Result<Packed, FolderError> {
        pack(&self.path(), &PackOptions::default())
    }

    fn pack_for(&self, target: &str) -> Result<Packed, FolderError> {
        pack(&self.path(), &PackOptions { target: Some(target.into()), ..PackOptions::default() })
    }
}

fn options(packed: &Packed) -> Value {
    serde_json::to_value(&packed.deployment.spec.options).unwrap()
}

#[track_caller]
fn assert_refused(outcome: Result<Packed, FolderError>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(message.contains(cause) && !message.contains("hunter2"), "{cause}: {message}");
}

#[test]
fn a_folder_becomes_a_content_and_a_deployment_that_names_it() {
    let settings =
        "name: web\nlabels: {tier: 1}\npaused: yes\ndependsOn: [{name: db}]\ncorrectDrift: {enabled: true}\nhelm:";
    let packed = Shop::with(&[("fleet.yml", settings)]).pack().unwrap();
    let id = &packed.deployment.spec.deployment_id;
    let expected = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1",
        "kind": "BundleDeployment",
        "metadata": {"name": "web", "labels": {"tier": "1", marks::BUNDLE_NAME: "web", marks::BUNDLE_NAMESPACE: "fleet-default"}},
        "spec": {
            "deploymentID": id, "stagedDeploymentID": id, "paused": true, "dependsOn": [{"name": "db"}],
            "correctDrift": {"enabled": true}, "options": {"correctDrift": {"enabled": true}, "helm": {}},
        },
    });
    assert_eq!(serde_json::to_value(&packed.deployment).unwrap(), expected);
    assert_eq!(packed.content.metadata.name.as_deref(), Some(packed.deployment.spec.content_name()));
    assert_eq!(bundle::decode_content(&packed.content, "s").unwrap(), packed.files);
    assert_eq!(packed.warnings, [""; 0]);
}

#[test]
fn the_name_is_the_one_given_or_else_the_folders() {
    let named = |name: &str| {
        pack(&Shop::set_up("name: web").path(), &PackOptions { name: Some(name.into()), ..PackOptions::default() })
    };
    assert_eq!(named("given").unwrap().deployment.name(), "given");
    assert_eq!(Shop::with(&[]).pack().unwrap().deployment.name(), "shop");
    assert_refused(named("My Shop"), "cannot name a bundle");
}

#[test]
fn only_what_needs_a_deploy_changes_the_deployment_id() {
    let id = |settings| Shop::set_up(settings).pack().unwrap().deployment.spec.deployment_id;
    assert_eq!(id(""), id("correctDrift: {enabled: true}\ndiff: {comparePatches: [{kind: Pod}]}\npaused: true"));
    assert_ne!(id(""), id("forceSyncGeneration: 1"));
    assert_ne!(id("helm: {values: {a: 1}}"), id("helm: {values: {a: 2}}"));
}

#[test]
fn a_target_is_merged_by_fleets_rules() {
    let shop = Shop::set_up(
        r"
defaultNamespace: base
keepResources: true
namespaceLabels: {a: base}
correctDrift: {enabled: true, force: true}
yaml: {overlays: [one]}
helm:
  timeoutSeconds: 60
  values: {db: {host: a, port: 1}}
  valuesFrom: [{secretKeyRef: {name: a}}, {configMapKeyRef: {name: a}}]
diff: {comparePatches: [{kind: Pod, jsonPointers: [/a]}]}
targetCustomizations:
- name: prod
  clusterSelector: {matchLabels: {env: prod}}
  defaultNamespace: prod
  keepResources: false
  createNamespace: false
  namespaceLabels: {b: prod}
  correctDrift: {enabled: true}
  yaml: {overlays: [two]}
  helm: {timeoutSeconds: -1, atomic: true, values: {db: {host: b}}, valuesFrom: [{secretKeyRef: {name: a}}]}
  diff: {comparePatches: [{kind: Job}, {kind: Pod, jsonPointers: [/b]}]}
- doNotDeploy: true
",
    );
    let packed = shop.pack_for("prod").unwrap();
    let expected = json!({
        "defaultNamespace": "prod",
        "keepResources": true,
        "namespaceLabels": {"a": "base", "b": "prod"},
        "correctDrift": {"enabled": true},
        "yaml": {"overlays": ["one", "two"]},
        "helm": {
            "atomic": true,
            "values": {"db": {"host": "b", "port": 1}},
            "valuesFrom": [{"secretKeyRef": {"name": "a"}}, {"configMapKeyRef": {"name": "a"}}],
        },
        "diff": {"comparePatches": [{"kind": "Pod", "jsonPointers": ["/b"]}, {"kind": "Job"}]},
    });
    assert_eq!(options(&packed), expected);
    assert_eq!(packed.warnings[0], "fleet.yaml: createNamespace is ignored in a target, as it is by Fleet");
    assert_eq!(options(&shop.pack().unwrap())["defaultNamespace"], "base");
    assert_refused(shop.pack_for("prd"), "did you mean \"prod\"?");
    assert_refused(shop.pack_for("edge"), "it has prod, target001");
    assert_refused(shop.pack_for("target001"), "doNotDeploy");
}

#[test]
fn values_win_in_the_order_inline_files_target_flags() {
    let settings = r"
helm: {values: {a: 1, b: 1, c: 1, d: 1, e: 1, f: ~}, valuesFiles: [./site.yaml]}
targetCustomizations:
- {name: prod, helm: {valuesFiles: [env/prod.yaml]}}
- {name: dev, helm: {valuesFiles: [env/dev.yaml, values.yaml]}}
";
    let shop = Shop::with(&[
        ("fleet.yaml", settings),
        ("Chart.yaml", CHART),
        ("values.yaml", ""),
        ("site.yaml", "{b: 2, c: 2}"),
        ("env/prod.yaml", "{c: 3, d: 3}"),
        ("env/dev.yaml", "{a: 9}"),
        ("../mine.yaml", "{d: 4, e: 4}"),
    ]);
    let values_files = vec![shop.0.path().join("mine.yaml")];
    let flags =
        PackOptions { target: Some("prod".into()), set: vec!["e=5".into()], values_files, ..PackOptions::default() };
    let packed = pack(&shop.path(), &flags).unwrap();
    assert_eq!(options(&packed)["helm"]["values"], json!({"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": null}));
    assert_eq!(packed.files.keys().collect::<Vec<_>>(), ["Chart.yaml", "a.yaml", "values.yaml"]);
    assert_refused(
        pack(&shop.path(), &PackOptions { set: vec!["a=1".into(), "hunter2".into()], ..flags }),
        "--set number 2",
    );
}

#[test]
fn hidden_and_ignored_files_are_left_out() {
    let left_out = [".env", ".git/a", "notes.md", "deep/b.md", "deep/tmp/a", "deep/local.txt", "build/a"];
    let mut entries = Vec::from(left_out.map(|name| (name, "")));
    entries
        .extend([(".fleetignore", "\u{FEFF}# a/b\r\n*.md \r\ntmp/*\r\nbuild/\r\n"), ("deep/.fleetignore", "local.*")]);
    entries.extend([("local.txt", ""), ("deep/kept.txt", "")]);
    let packed = Shop::with(&entries).pack().unwrap();
    assert_eq!(packed.files.keys().collect::<Vec<_>>(), ["a.yaml", "deep/kept.txt", "local.txt"]);
    assert_eq!(
        packed.warnings,
        [".fleetignore: \"build/\" applies here, but Fleet's manager matches only plain names"]
    );
}

#[test]
fn a_link_is_followed_only_to_a_file_in_the_folder() {
    let linked = |name, to| {
        let shop = Shop::with(&[("../outside", "name: hunter2"), ("deep/b", "inside")]);
        symlink(to, shop.path().join(name)).unwrap();
        shop.pack()
    };
    assert_eq!(linked("link", "deep/b").unwrap().files["link"], b"inside");
    for name in ["link", "fleet.yaml", ".fleetignore"] {
        assert_refused(linked(name, "../outside"), "leads outside the folder");
    }
    assert_refused(linked("link", "."), "regular file");
    assert_refused(linked("link", "absent"), "cannot read");
    assert_refused(
        Shop::with(&[("../outside", ""), ("fleet.yaml", "helm: {valuesFiles: [../outside]}")]).pack(),
        "outside the",
    );
}

#[test]
fn a_remote_chart_is_left_to_the_agent() {
    for helm in ["{repo: 'https://charts.example', chart: web}", "{chart: 'oci://registry.example/web'}"] {
        let packed = Shop::set_up(&format!("helm: {helm}")).pack().unwrap();
        assert!(packed.deployment.spec.helm_chart_options.is_some() && packed.files.is_empty());
        let kustomized = Shop::with(&[("fleet.yaml", &format!("helm: {helm}")), ("kustomization.yaml", "")]);
        assert_refused(kustomized.pack(), "helm pull");
    }
}

#[test]
fn a_likely_mistake_is_a_warning() {
    let needy = format!("{CHART}dependencies: [{{name: demo}}, {{name: db}}]");
    for (entries, warning) in [
        (
            &[("fleet.yaml", "defaultNamspace: a")][..],
            "unknown key defaultNamspace is ignored; did you mean defaultNamespace?",
        ),
        (
            &[("fleet.yaml", "targetCustomizations: [{helm: {valuse: {}}}]")],
            "[0].helm.valuse is ignored; did you mean values?",
        ),
        (&[("fleet.yaml", "dependsOn: [{selector: {matchLabel: {}}}]")], "did you mean matchLabels?"),
        (&[("fleet.yaml", "HELM: {version: 1.10}")], "helm.version is read as the number 1.1;"),
        (&[("fleet.yaml", "helm: {values: {a: '${ .ClusterName }'}}")], "placeholders"),
        (&[("fleet.yaml", "helm: {templateValues: {a: b}}")], "templateValues is ignored"),
        (&[("fleet.yaml", "kustomize: {dir: prod}")], "has no kustomization.yaml"),
        (&[("fleet.yaml", "yaml: {overlays: [prod]}")], "has no files"),
        (&[("kustomization.yml", "")], "kustomization.yml is not used"),
        (&[("a.yaml", "")], "has no manifests"),
        (&[("Chart.yaml", &needy), ("charts/a/Chart.yaml", CHART), ("templates/a", "")], "needs \"db\""),
    ] {
        let warnings = Shop::with(entries).pack().unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains(warning), "{warning}: {warnings:?}");
    }
}

#[test]
fn a_wrong_folder_is_refused_with_the_cause() {
    for (settings, cause) in [
        ("a: {b: hunter2", "fleet.yaml: invalid YAML at line 1"),
        ("- a", "the file must be a map"),
        ("helm: {values: hunter2}", "helm.values must be a map"),
        ("helm: {timeoutSeconds: 5m}", "helm.timeoutSeconds must be a whole number"),
        ("createNamespace: 'no'", "createNamespace must be true or false"),
        ("yaml: {overlays: prod}", "yaml.overlays must be a list"),
        ("namespace: My_Shop", "lower-case"),
        ("helm: {releaseName: -a}", "helm.releaseName"),
        ("dependsOn: [{}]", "needs a name or a selector"),
        ("dependsOn: [{name: a, acceptedStates: [ready]}]", "none of Ready"),
        ("helm: {chart: ../web}", "no such folder"),
        ("helm: {chart: 'git::https://git.example/web'}", "http, https or oci"),
        ("helm: {valuesFiles: [absent.yaml]}", "absent.yaml"),
    ] {
        assert_refused(Shop::set_up(settings).pack(), cause);
    }
    assert_refused(Shop::with(&[("b.yaml", "a: [")]).pack(), "b.yaml: invalid YAML");
    assert_refused(pack(&Shop::with(&[]).path().join("a.yaml"), &PackOptions::default()), "give the folder");
}

#[test]
fn a_content_too_large_to_apply_or_to_store_is_named() {
    let noisy = |length| {
        let mut random = fastrand::Rng::with_seed(1);
        Shop::with(&[("noise", &(0..length).map(|_| random.alphanumeric()).collect::<String>())]).pack()
    };
    assert!(noisy(300_000).unwrap().warnings[0].contains("--server-side"));
    assert_refused(noisy(1_700_000), "limit of 1.5 MiB");
}

#[test]
fn the_examples_pack_without_a_warning() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples");
    for (name, target, namespace, kinds) in [
        ("manifests", None, "demo", &["ConfigMap", "Deployment", "Service"][..]),
        ("kustomize", None, "demo-kustomize", &[]),
        ("chart", None, "demo-chart", &[]),
        ("chart", Some("production".into()), "demo-chart", &[]),
    ] {
        let packed = pack(&examples.join(name), &PackOptions { target, ..PackOptions::default() }).unwrap();
        assert_eq!((packed.deployment.name(), packed.deployment.spec.options.target_namespace()), (name, namespace));
        assert_eq!(packed.warnings, [""; 0]);
        let layout = bundle::layout(packed.files, &packed.deployment).unwrap();
        assert_eq!(layout.objects.iter().map(Object::kind).collect::<Vec<_>>(), kinds);
        assert_eq!(
            (layout.kustomization.is_some(), layout.chart.has_templates()),
            (name == "kustomize", name == "chart")
        );
    }
}

#[test]
fn values_may_lie_outside_the_folder_but_only_inside_the_repository() {
    let with = |name: &str| {
        let settings = format!("helm: {{valuesFiles: [{name}]}}");
        Shop::with(&[("../.git/config", "a: 2"), ("../common.yaml", "a: 1"), ("fleet.yaml", &settings)]).pack()
    };
    assert_eq!(options(&with("../common.yaml").unwrap())["helm"]["values"], json!({"a": 1}));
    assert_refused(with("../.git/config"), "outside the repository");
}

#[test]
fn a_repositorys_bundles_are_found_and_named_as_fleet_does() {
    let shop = Shop::with(&[
        ("../.git/fleet.yaml", ""),
        ("web/fleet.yaml", ""),
        ("web/db/fleet.yml", ""),
        ("web/plain/a.yaml", ""),
        ("My_Job/fleet.yaml", ""),
    ]);
    let names = |dir: &Path| scan(dir, Some("infra")).unwrap().into_iter().map(|each| each.name).collect::<Vec<_>>();
    let odd = names::release_name("infra-shop-My_Job", "");
    assert_eq!(names(&shop.path()), ["infra-shop", &odd, "infra-shop-web", "infra-shop-web-db"]);
    fs::remove_file(shop.path().join("a.yaml")).unwrap();
    assert_eq!(names(shop.0.path()), [&odd, "infra-shop-web", "infra-shop-web-db"]);
}

#[test]
fn charts_that_the_manager_would_download_are_asked_for() {
    let asked = |entries: &[(&str, &str)]| {
        let draft = Draft::read(&Shop::with(entries).path(), &PackOptions::default()).unwrap();
        let describe = |download| match download {
            Download::Chart(options) => options.helm.chart,
            Download::FromGit { base, .. } => format!("{} {}", base.repository.reference, base.folder),
            Download::Dependency { helm, to } => format!("{} {} {to}", helm.repo, helm.version),
        };
        draft.downloads().into_iter().map(describe).collect::<Vec<_>>()
    };
    let remote = ("fleet.yaml", "helm: {repo: 'https://charts.example', chart: web}");
    assert!(asked(&[remote]).is_empty());
    assert_eq!(asked(&[remote, ("kustomization.yaml", "")]), ["web"]);
    assert_eq!(asked(&[("fleet.yaml", "helm: {chart: 'git::https://git.example/a.git?ref=v1//web/'}")]), ["v1 web"]);
    let chart = "dependencies: [{name: db, repository: 'oci://a/', version: ^1}, {name: lib, repository: 'http://b'}]";
    let lock = "dependencies: [{name: db, version: 1.2.0}]";
    let entries = [("Chart.yaml", chart), ("Chart.lock", lock), ("charts/lib-1.0.0.tgz", "")];
    assert_eq!(asked(&entries), ["oci://a/db 1.2.0 charts/db.tgz"]);
    assert!(asked(&[entries[0], ("fleet.yaml", "helm: {disableDependencyUpdate: true}")]).is_empty());
}

#[test]
fn a_repositorys_bundle_is_read_with_fleets_quirks_and_each_is_named() {
    let shop = Shop::with(&[
        ("fleet.yml", "helm: {valuesFiles: [./b.yaml]}"),
        ("b.yaml", "a: 1"),
        (".fleetignore", "build/"),
        ("build/a", ""),
    ]);
    let found = scan(&shop.path(), None).unwrap().pop();
    let packed = pack(&shop.path(), &PackOptions { found, ..PackOptions::default() }).unwrap();
    assert_eq!(packed.files.keys().collect::<Vec<_>>(), ["a.yaml", "build/a", "fleet.yml"]);
    assert_eq!(packed.deployment.spec.options.helm.values, None);
    assert_eq!(packed.warnings.iter().filter(|warning| warning.contains("has no effect")).count(), 2);
}
