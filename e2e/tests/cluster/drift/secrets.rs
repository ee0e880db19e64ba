//! Secret values appear in no status, DriftMonitor, Event or log line.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kind::{CONFIG_MAP, DEPLOYMENT, SECRET};
use e2e::objects::{config_map, merged, namespace, object, secret};
use e2e::{Bundle, Site};
use serde_json::json;

use super::{APP, events, set, wait_drifted, wait_event, workload};

const WANTED: &str = "wanted-hunter2";
const EDITED: &str = "edited-hunter3";

#[track_caller]
fn assert_nothing_leaks(bundle: &Bundle) {
    let told = json!([bundle.status(), bundle.monitor(), events(bundle), bundle.site.agent.log()]).to_string();
    for value in [WANTED, EDITED] {
        assert!(!told.contains(value) && !told.contains(BASE64_STANDARD.encode(value).trim_end_matches('=')), "{told}");
    }
}

#[test]
fn drift_in_a_secret_names_keys_and_no_values() {
    let site = Site::builder().arg("--debug").start();
    let mut bundle = site.bundle("secret");
    let text = object(SECRET, "text", json!({"stringData": {"password": WANTED}}));
    bundle.manifests([secret("coded", &[("password", WANTED)]), text]).deploy();
    bundle.edit(SECRET, "coded", &json!({"stringData": {"password": EDITED}, "immutable": true}));
    let by_hand = merged(secret("text", &[("password", EDITED)]), json!({"metadata": {"namespace": bundle.namespace}}));
    let file = site.files.write("secret.json", by_hand.to_string());
    site.downstream().kubectl(&["apply", "--filename", file.to_str().unwrap()]).success();

    assert!(wait_drifted(&bundle, &["coded", "text"]).iter().all(|it| it["details"].to_string().contains("password")));
    bundle.wait_modified();
    wait_event(&bundle, "DriftDetected");
    assert_nothing_leaks(&bundle);
    bundle.spec(json!({"correctDrift": {"enabled": true, "keepFailHistory": true}})).apply();
    wait_event(&bundle, "CorrectionFailed");
    wait_event(&bundle, "DriftCorrected");
    assert_nothing_leaks(&bundle);
}

fn with_secret_values<'a>(site: &'a Site, stem: &str) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    site.downstream().create("", &namespace(&bundle.namespace));
    site.downstream().create(&bundle.namespace, &secret("values", &[("values.yaml", &format!("password: {WANTED}"))]));
    bundle.options(json!({"helm": {"valuesFrom": [{"secretKeyRef": {"name": "values"}}]}}));
    bundle
}

#[test]
fn a_value_from_a_secret_is_masked_in_any_object_that_drifts() {
    let site = Site::builder().arg("--debug").start();
    let mut bundle = with_secret_values(&site, "rendered");
    let web =
        workload("web", json!({}), json!({"env": [{"name": "URL", "value": "db://u:{{ .Values.password }}@db"}]}));
    bundle.chart([web, config_map("coded", "{{ b64enc .Values.password }}")]).deploy();
    bundle.wait_synced();
    site.agent.restart();
    bundle.edit(DEPLOYMENT, "web", &set(APP, "image", json!("other")));
    bundle.edit(CONFIG_MAP, "coded", &json!({"data": null}));
    wait_drifted(&bundle, &["web", "coded"]);
    bundle.wait_status("both are reported", |status| status["resourceCounts"]["modified"] == 2);
    wait_event(&bundle, "DriftDetected");
    assert_nothing_leaks(&bundle);
}

#[test]
fn a_failed_deploy_quotes_no_secret_value() {
    let site = Site::builder().arg("--debug").start();
    let mut failing = with_secret_values(&site, "failing");
    failing.chart([config_map("settings", "{{ fail .Values.password }}")]);
    let mut refused = with_secret_values(&site, "refused");
    refused.chart([workload("web", json!({"dnsPolicy": "{{ .Values.password }}"}), json!({}))]);
    let mut mistyped = site.bundle("mistyped");
    mistyped.manifests([object(SECRET, "text", json!({"stringData": {"password": [WANTED]}}))]);
    let mut uncoded = site.bundle("uncoded");
    uncoded.manifests([object(SECRET, "text", json!({"data": {"password": WANTED}}))]);
    let bundles = [failing, refused, mistyped, uncoded];
    for bundle in &bundles {
        bundle.apply();
    }
    for bundle in &bundles {
        wait_event(bundle, "DeployFailed");
        bundle.wait_false("Installed", "not installed");
        assert_nothing_leaks(bundle);
    }
}
