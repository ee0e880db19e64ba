//! A broken bundle says what is wrong, and harms nothing.

use e2e::kind::{CONFIG_MAP, CONTENT};
use e2e::objects::{config_map, merged};
use e2e::{Bundle, Site, condition};
use serde_json::json;

/// Breaks a running bundle, checks the report and that nothing changed, and mends it.
#[track_caller]
fn is_rejected(as_chart: bool, file: &str, content: &str, expected: &[&str]) {
    let mut bundle = Site::shared().bundle("broken");
    let set = |bundle: &mut Bundle, value| {
        let objects = [config_map("settings", value)];
        if as_chart {
            bundle.chart(objects)
        } else {
            bundle.manifests(objects)
        };
    };
    set(&mut bundle, "one");
    bundle.deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");

    bundle.file(file, content).apply();
    let message = bundle.wait_false("Installed", "not installed: ");
    assert!(expected.iter().all(|text| message.contains(text)), "{expected:?} are not all in {message:?}");
    let status = bundle.wait_applied();
    assert_ne!(status["ready"], true);
    assert_eq!(status["release"].as_str().unwrap_or_default(), "");
    bundle.wait_false("Ready", "not ready: ");
    assert_eq!((bundle.value("settings"), bundle.uid(CONFIG_MAP, "settings")), ("one".into(), uid));

    bundle.files.remove(file);
    set(&mut bundle, "two");
    assert_eq!(condition(&bundle.deploy(), "Installed")["status"], "True");
    assert_eq!(bundle.value("settings"), "two");
}

#[test]
fn yaml_that_does_not_parse_is_reported_with_its_file() {
    is_rejected(false, "apps/broken.yaml", "kind: ConfigMap\ndata: [unclosed\n", &["apps/broken.yaml"]);
}

#[test]
fn a_template_that_fails_is_reported_with_its_file_and_cause() {
    let template = r#"{{ required "a password is needed" .Values.password }}"#;
    is_rejected(true, "templates/login.yaml", template, &["templates/login.yaml", "a password is needed"]);
}

#[test]
fn a_field_that_the_server_refuses_is_reported_by_name() {
    let typo = merged(config_map("typo", ""), json!({"datta": {"key": "value"}}));
    is_rejected(false, "typo.yaml", &format!("{typo:#}"), &["datta"]);
}

#[test]
fn a_file_name_that_leaves_the_bundle_is_refused() {
    is_rejected(true, "../outside.yaml", "kind: ConfigMap\n", &["../outside.yaml"]);
}

#[test]
fn a_rejected_bundle_is_not_tried_again_even_after_a_restart() {
    let site = Site::start();
    let mut bundle = site.bundle("rejected");
    bundle.manifests([merged(config_map("typo", ""), json!({"datta": {}}))]).apply();
    bundle.wait_false("Installed", "datta");
    bundle.wait_monitor("it has failed", |monitor| monitor["status"]["state"] == "Failed");
    let audit = site.audit_downstream();

    bundle.label("touched", "true").apply();
    site.barrier();
    site.agent.restart();
    site.barrier();
    let attempts: Vec<_> =
        audit.work().into_iter().filter(|it| it.is_write() && it.namespace == bundle.namespace).collect();
    assert!(attempts.iter().all(|request| request.resource == "events"), "{attempts:#?}");
    bundle.wait_false("Installed", "datta");
}

#[test]
fn a_content_that_comes_late_is_waited_for() {
    let site = Site::shared();
    let mut bundle = site.bundle("late");
    let settings = config_map("settings", &bundle.name);
    bundle.manifests([settings]).apply_without_content();
    bundle.wait_false("Deployed", &bundle.content_name());
    site.barrier();
    site.upstream().create("", &bundle.content());
    bundle.wait_ready();
}

#[test]
fn a_content_that_does_not_match_its_checksum_is_not_deployed() {
    let site = Site::shared();
    let (mut bundle, mut forged) = (site.bundle("checksum"), site.bundle("forged"));
    let settings = config_map("settings", &bundle.name);
    bundle.manifests([settings]);
    forged.manifests([config_map("settings", "forged")]);
    site.upstream().create("", &merged(bundle.content(), json!({"content": forged.content()["content"]})));
    bundle.apply_without_content();

    let name = bundle.content_name();
    bundle.wait_status("the Content is blamed", |status| {
        let blames = |kind| condition(status, kind)["message"].as_str().is_some_and(|text| text.contains(&name));
        blames("Deployed") || blames("Installed")
    });
    assert_eq!(bundle.revisions(), []);
    site.upstream().delete(CONTENT, "", &name);
}
