//! Files that sops has encrypted are deployed, and a secret shows nowhere, whatever its source.
//!
//! `sops encrypt` made the files in `secrecy/`, for the key of the unit tests.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kind::{CONFIG_MAP, SECRET};
use e2e::objects::{config_map, deployment, hook, merged, namespace, secret, secret_text};
use e2e::{Bundle, Scratch, Site, cluster};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::drift::{events, wait_event};

const KEY: &str = include_str!("../../../controller-core/src/bundle/sops/fixtures/test.agekey");
const LOGIN: &str = include_str!("secrecy/login.yaml");
const VALUES: &str = include_str!("secrecy/values.sops.yaml");
/// How every planted secret begins. Nine bytes, so that its base64 begins the same way too.
const MARK: &str = "planted7q";

fn store(bundle: &Bundle, object: &Value) {
    bundle.site.downstream().ensure("", &namespace(&bundle.namespace));
    bundle.site.downstream().apply("admin", &bundle.namespace, object);
}

fn store_key(bundle: &Bundle) {
    store(bundle, &secret("sops-age", &[("site.agekey", KEY)]));
}

#[test]
fn an_encrypted_secret_waits_for_its_key_and_is_then_deployed_and_corrected() {
    let mut bundle = Site::shared().bundle("encrypted");
    bundle.file("login.yaml", LOGIN).correct_drift().apply();
    assert!(bundle.wait_false("Deployed", "login.yaml").contains("sops-age"));
    assert_eq!(bundle.get(SECRET, "login"), None);
    store_key(&bundle);
    bundle.wait_ready();
    bundle.edit(SECRET, "login", &json!({"stringData": {"password": "edited"}}));
    bundle.wait_object(SECRET, "login", "it is corrected", |it| secret_text(it, "password").starts_with(MARK));
}

#[test]
fn the_key_may_come_from_the_manager_as_a_copy() {
    let site = Site::shared();
    let mut bundle = site.bundle("sent-key");
    site.upstream().create(&site.cluster_namespace, &secret("sops-age", &[("site.agekey", KEY)]));
    bundle
        .file("login.yaml", LOGIN)
        .options(json!({"downstreamResources": [{"kind": "Secret", "name": "sops-age"}]}))
        .deploy();
    assert!(secret_text(&bundle.live(SECRET, "login"), "password").starts_with(MARK));
}

#[test]
fn an_altered_file_is_refused_by_name() {
    let mut bundle = Site::shared().bundle("altered");
    store_key(&bundle);
    bundle.file("login.yaml", LOGIN.replace("name: login", "name: other")).apply();
    bundle.wait_false("Installed", "login.yaml");
    assert_eq!(bundle.revisions(), []);
}

/// One chart for each source of secret values. `.Values.password` holds the mark.
fn planted(site: &Site) -> [Bundle<'_>; 3] {
    let [mut local, mut managed, mut encrypted] = ["local", "managed", "encrypted"].map(|stem| site.bundle(stem));
    store(&local, &secret("values", &[("values.yaml", &format!("password: {MARK}-in-\"values<from"))]));
    local.options(json!({"helm": {"valuesFrom": [{"secretKeyRef": {"name": "values"}}]}}));
    let values = format!(r#"{{"password":"{MARK}-in-the-managers-secret"}}"#);
    site.upstream().create(&site.cluster_namespace, &secret(&managed.name, &[("values", &values)]));
    managed.spec(json!({"valuesHash": hex::encode(Sha256::digest(values))}));
    store_key(&encrypted);
    encrypted.file("values.sops.yaml", VALUES).file("templates/login.yaml", LOGIN);
    [local, managed, encrypted]
}

#[track_caller]
fn assert_is_hidden(bundle: &Bundle, after: &str) {
    let (site, name) = (bundle.site, bundle.name.as_str());
    let scratch = Scratch::new("snapshot");
    let folder = scratch.path().to_str().unwrap();
    site.cli(&["snapshot", name, "--dir", folder]).success();
    let snapshots =
        ["spec", "status"].map(|part| std::fs::read_to_string(format!("{folder}/{name}.{part}.json")).unwrap());
    let commands = [&["status", name][..], &["diff", name], &["history", name, "-o", "json"]].map(|command| {
        let output = site.cli(command);
        output.stdout + &output.stderr
    });
    let seen = json!([bundle.status(), bundle.monitor(), events(bundle), snapshots, commands]);
    let told = format!("{seen}{}{}", site.agent.log(), site.agent.metrics().text);
    for form in [MARK.into(), MARK.to_uppercase(), BASE64_STANDARD.encode(MARK)] {
        let leak = told.find(&form).map(|at| &told[told.floor_char_boundary(at.saturating_sub(300))..at + form.len()]);
        assert_eq!(leak, None, "{name}, after {after}");
    }
}

#[test]
fn a_planted_secret_shows_nowhere_on_any_failure_path() {
    let site = Site::builder().arg("--debug").start();
    let mut bundles = planted(&site);
    let forms = "data:\n  json: {{ toJson .Values | quote }}\n  loud: {{ upper .Values.password | quote }}\n  \
        coded: {{ b64enc .Values.password }}";
    let copy = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: copy}}\n{forms}\n");
    for bundle in &mut bundles {
        bundle.chart([config_map("settings", "one")]).file("templates/copy.yaml", copy.clone()).apply();
    }
    for bundle in &bundles {
        bundle.wait_ready();
        assert!(bundle.live(CONFIG_MAP, "copy")["data"]["json"].as_str().unwrap().contains(MARK));
    }
    site.agent.restart();
    for bundle in &bundles {
        bundle.edit(CONFIG_MAP, "copy", &json!({"data": {"json": "edited", "loud": null, "coded": "edited"}}));
        bundle.wait_modified();
        wait_event(bundle, "DriftDetected");
        assert_is_hidden(bundle, "drift");
    }

    let refused =
        merged(deployment("web", "app"), json!({"spec": {"strategy": {"type": "{{ b64enc .Values.password }}"}}}));
    let failures = [
        ("a template that fails", config_map("settings", "{{ fail (toJson .Values) }}"), "execution error"),
        ("an object that is refused", refused, "strategy"),
        ("a hook that fails", hook("migrate", "pre-upgrade", cluster::FAILS), "migrate"),
    ];
    for (what, object, cause) in failures {
        for bundle in &mut bundles {
            bundle.chart([object.clone()]).apply();
        }
        for bundle in &bundles {
            bundle.wait_monitor(what, |monitor| monitor["status"]["operations"].to_string().contains(cause));
            assert_is_hidden(bundle, what);
        }
    }
}

#[test]
fn a_looked_up_secret_is_hidden_and_an_inline_value_can_be_reviewed() {
    let site = Site::shared();
    let mut bundle = site.bundle("looking");
    store(&bundle, &secret("db", &[("password", &format!("{MARK}-of-the-site"))]));
    let values = r#"{"mode":"summer"}"#;
    site.upstream().create(&site.cluster_namespace, &secret(&bundle.name, &[("values", values)]));
    let found = "{{ (lookup \"v1\" \"Secret\" .Release.Namespace \"db\").data.password | b64dec }}";
    let copy = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: copy}}\ndata:\n  url: db://{found}\n");
    bundle.spec(json!({"valuesHash": hex::encode(Sha256::digest(values))}));
    bundle.chart([config_map("settings", "{{ .Values.mode }}")]).file("templates/copy.yaml", copy).deploy();
    bundle.edit_value("settings", "edited");
    bundle.edit(CONFIG_MAP, "copy", &json!({"data": {"url": "edited"}}));
    let status = bundle.wait_status("both have drifted", |status| status["resourceCounts"]["modified"] == 2);
    assert_is_hidden(&bundle, "drift");
    assert!(site.cli(&["diff", &bundle.name]).stdout.contains("summer") && !status.to_string().contains("summer"));
}
