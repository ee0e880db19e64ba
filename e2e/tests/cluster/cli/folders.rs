//! `render`, `diff --dir`, `pack`, `crds` and `completion`.

use std::process::Stdio;

use e2e::host::run_with_input;
use e2e::kind::SERVICE;
use e2e::objects::{config_map, secret};
use e2e::site::manager;
use e2e::{Scratch, Site, Tool, mooring, run};
use serde_json::{Value, json};

use super::{PASSWORD, check, check_with};

fn chart(namespace: &str) -> Scratch {
    let dir = Scratch::new("chart");
    dir.write("fleet.yaml", format!("name: {namespace}\ndefaultNamespace: {namespace}\n"));
    dir.write("Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    dir.write("values.yaml", format!("greeting: hello\npassword: {PASSWORD}\nold: true\n"));
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: {{ .Values.greeting }} {{ if .Values.old }}, leaves: soon{{ end }} } }";
    dir.write("templates/settings.yaml", settings);
    dir.write(
        "templates/login.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: {{ .Values.password }} } }",
    );
    dir.write(
        "templates/marker.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ if .Values.old }}old{{ else }}new{{ end }} } }",
    );
    dir
}

fn path(dir: &Scratch) -> &str {
    dir.path().to_str().unwrap()
}

#[test]
fn render_needs_no_cluster_and_masks_secrets() {
    let dir = chart("shop");
    check("render", &run(&mut mooring(&["render", path(&dir), "--set", "greeting=hi"])));
    for example in ["examples/manifests", "examples/kustomize"] {
        let list = run(&mut mooring(&["render", example, "-o", "json"])).json();
        assert!(list["items"].as_array().unwrap().iter().any(|object| object["kind"] == "Deployment"), "{list}");
    }
    dir.write("templates/broken.yaml", "{{ fail \"no luck\" }}");
    check("render_of_a_broken_chart", &run(&mut mooring(&["render", path(&dir)])));
}

#[test]
fn an_error_of_kustomize_does_not_quote_a_secret() {
    let dir = Scratch::new("kustomize");
    let mut nameless = secret("", &[]);
    nameless["stringData"] = json!({"password": PASSWORD});
    dir.write("login.yaml", nameless.to_string());
    dir.write("kustomization.yaml", "resources: [login.yaml]");
    let error = run(&mut mooring(&["render", path(&dir), "--name", "shop"])).failure();
    assert!(error.contains("login") && !error.contains(PASSWORD), "{error}");
}

#[test]
fn diff_dir_shows_what_a_deploy_would_change_and_writes_nothing() {
    let site = Site::shared();
    let bundle = site.bundle("chart");
    let dir = chart(&bundle.name);
    let diff = |more: &[&str]| site.cli(&[&["diff", "--dir", path(&dir)], more].concat());
    let new = diff(&[]);
    assert_eq!((new.code, new.stdout.matches("would be created").count()), (Some(1), 3), "{new:?}");

    let packed = run(&mut mooring(&["pack", path(&dir), "--cluster-namespace", &site.cluster_namespace])).success();
    run_with_input(site.upstream().command(Tool::Kubectl).args(["apply", "-f", "-"]), &packed).success();
    bundle.wait_monitor("it is deployed", |monitor| monitor["status"]["state"] == "Synced");
    assert_eq!(diff(&[]).success(), "");

    // A user of its own, so that the audit log tells its requests apart; its token comes from a credential plugin.
    let (downstream, home) = (site.downstream(), Scratch::new("home"));
    let viewer = e2e::site::unique("viewer");
    let token = manager::admit(downstream, &viewer);
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    home.write("credential", credential.to_string());
    let plugin = home.script("plugin", "/bin/cat \"$HOME/credential\"");
    let mut kubeconfig: serde_json::Value =
        serde_json::from_str(&downstream.kubeconfig_for(&downstream.server(), "", "default")).unwrap();
    kubeconfig["users"][0]["user"] =
        json!({"exec": {"apiVersion": credential["apiVersion"], "command": plugin, "interactiveMode": "Never"}});
    let audit = downstream.audit(&viewer, manager::ACCOUNT);
    let mut command = mooring(&["diff", "--dir", path(&dir), "--set", "greeting=hi,old=false,password=another-one"]);
    check(
        "diff_dir",
        &run(command.env("HOME", home.path()).env("KUBECONFIG", home.write("config", kubeconfig.to_string()))),
    );
    site.eventually("the dry runs are in the log", || {
        audit.requests().iter().filter(|each| each.uri.contains("dryRun")).count() >= 3
    });
    assert!(!audit.requests().iter().any(e2e::Request::is_write));

    let mut refused = e2e::objects::service("web");
    refused["spec"]["ports"][0]["port"] = 0.into();
    dir.write("templates/web.yaml", format!("{refused:#}"));
    let failed = diff(&[]);
    assert!(failed.code == Some(2) && failed.stderr.contains("spec.ports[0].port"), "{failed:?}");
    assert!(bundle.get(SERVICE, "web").is_none());
}

#[test]
fn diff_dir_shows_a_key_leaving_a_client_side_release() {
    let site = Site::shared();
    let mut bundle = site.bundle("client-side");
    let both = e2e::objects::merged(config_map("settings", "one"), json!({"data": {"leaves": "soon"}}));
    bundle.manifests([both]).options(json!({"helm": {"takeOwnership": true}})).deploy();
    bundle.wait_synced();
    let dir = Scratch::new("manifests");
    dir.write("fleet.yaml", format!("defaultNamespace: {}", bundle.namespace));
    dir.write("settings.yaml", config_map("settings", "one").to_string());
    let printed = site.cli(&["diff", "--dir", path(&dir), "--name", &bundle.name]).stdout;
    assert!(printed.contains("\n-  leaves: soon\n"), "{printed}");
}

#[test]
fn pack_addresses_several_clusters_and_warns_of_a_misspelt_key() {
    let dir = Scratch::new("manifests");
    dir.write("fleet.yaml", "name: shop\ndefaultNamspace: x\ntargetCustomizations: [{name: edge, namespace: edge}]");
    dir.write("settings.yaml", config_map("settings", "one").to_string());
    let arguments = [
        "pack",
        path(&dir),
        "--target",
        "edge",
        "--commit",
        "1f0c9a7",
        "--cluster-namespace",
        "a",
        "--cluster-namespace",
        "b",
    ];
    check_with(
        "pack",
        &run(&mut mooring(&arguments)),
        &[(r"content: \S+", "content: GZIP"), (r"[0-9a-f]{61,64}", "HASH")],
    );
}

#[test]
fn crds_are_accepted_by_a_cluster() {
    let crds = run(&mut mooring(&["crds"])).success();
    let mut apply = Site::shared().upstream().command(Tool::Kubectl);
    apply.args(["apply", "--server-side", "--force-conflicts", "--dry-run=server", "-o", "name", "-f", "-"]);
    check("crds", &run_with_input(&mut apply, &crds));
}

#[test]
fn completion_prints_a_script_and_a_closed_pipe_is_no_error() {
    assert!(run(&mut mooring(&["completion", "bash"])).success().contains("MOORING_COMPLETE"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = mooring(&["completion", "zsh"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr.as_slice()), (Some(0), [].as_slice()));
}

#[test]
fn a_repository_is_packed_rendered_and_compared_bundle_by_bundle() {
    let site = Site::shared();
    let dir = Scratch::new("repository");
    dir.write("common.yaml", "mode: shared");
    dir.write("apps/web/Chart.yaml", "{apiVersion: v2, name: web, version: 1.0.0}");
    dir.write("apps/web/templates/a.yaml", config_map("of-web", "{{ .Values.mode }}").to_string());
    dir.write("apps/web/fleet.yaml", "helm: {chart: ., valuesFiles: [../../common.yaml]}");
    dir.write("db/fleet.yaml", "{name: database, targetCustomizations: [{name: small, doNotDeploy: true}]}");
    dir.write("db/a.yaml", config_map("of-db", "").to_string());
    let (path, flags) = (dir.path().to_str().unwrap(), ["--recursive", "--name", "infra", "-o", "json"]);
    let each = |list: &Value, pointer| {
        let found = list.as_array().unwrap().iter().filter(|item| item["kind"] != "Content");
        found.map(|item| item.pointer(pointer).unwrap().as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };

    let packed = run(mooring(&["pack", path]).args(flags)).json();
    assert_eq!(each(&packed["items"], "/metadata/name"), ["infra", "infra-apps-web", "database"]);
    let rendered = run(mooring(&["render", path, "--target", "small"]).args(flags)).json();
    assert_eq!(each(&rendered["items"], "/data/value"), ["shared"]);
    assert!(run(mooring(&["pack", path, "--target", "tiny"]).args(flags)).failure().contains("no bundle has a target"));

    site.barrier();
    let compared = site.cli(&[&["diff", "--dir", path][..], &flags].concat());
    assert_eq!(compared.code, Some(1), "{compared:?}");
    let compared: Value = serde_json::from_str(&compared.stdout).unwrap();
    assert_eq!(each(&compared["bundles"], "/bundle"), ["infra", "infra-apps-web", "database"]);
}
