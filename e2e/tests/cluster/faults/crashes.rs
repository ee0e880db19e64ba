//! The agent is killed in the middle of its work. A hook that is held keeps Helm at the stage under test.

use e2e::cluster::NEVER_READY;
use e2e::host::tree;
use e2e::kind::CONFIG_MAP;
use e2e::objects::{IMAGE, config_map, deployment, hook};
use e2e::{Bundle, Gate, Site, eventually};
use serde_json::json;

fn with_hook<'a>(site: &'a Site, event: &str) -> (Bundle<'a>, Gate) {
    let (mut bundle, gate) = (site.bundle("crash"), site.gate());
    bundle.chart([config_map("settings", "{{ .Values.value }}")]).values(json!({"value": "one"}));
    bundle.file("templates/hook.yaml", format!("{:#}", hook("stage", event, gate.image())));
    (bundle, gate)
}

fn crash_at(gate: &Gate, bundle: &Bundle, stage: &str) {
    bundle.site.eventually("the hook has started", || gate.pods() > 0);
    bundle.wait_record(stage);
    bundle.site.agent.kill();
    gate.open();
    bundle.site.agent.start();
}

#[track_caller]
fn assert_settled(bundle: &Bundle) {
    let revisions = bundle.revisions();
    assert!(!revisions.iter().any(|(_, status)| status.starts_with("pending")), "{revisions:?}");
    assert_eq!(revisions.last().unwrap().1, "deployed");
}

#[test]
fn an_install_that_was_killed_before_its_objects_is_finished() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "pre-install");
    crash_at(&gate, bundle.apply(), "pending-install");
    bundle.wait_ready();
    assert_eq!(bundle.value("settings"), "one");
    assert_settled(&bundle);
}

#[test]
fn an_install_that_was_killed_after_its_objects_is_finished_without_recreating_them() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "post-install");
    bundle.apply().wait_value("settings", "one");
    let uid = bundle.uid(CONFIG_MAP, "settings");
    crash_at(&gate, &bundle, "pending-install");
    bundle.wait_ready();
    assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
    assert_settled(&bundle);
}

#[test]
fn an_install_that_was_killed_is_finished_with_no_link() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "pre-install");
    crate::store::wait_stored(bundle.apply());
    site.link.cut();
    crash_at(&gate, &bundle, "pending-install");
    bundle.wait_value("settings", "one");
    bundle.wait_record("deployed");
    assert_settled(&bundle);
}

fn a_killed_upgrade_is_finished(event: &str) {
    let site = Site::start();
    let (mut bundle, gate) = with_hook(&site, event);
    bundle.file("templates/dropped.yaml", format!("{:#}", config_map("dropped", ""))).deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");

    bundle.files.remove("templates/dropped.yaml");
    crash_at(&gate, bundle.values(json!({"value": "two"})).apply(), "pending-upgrade");
    bundle.wait_ready();
    assert_eq!((bundle.value("settings"), bundle.uid(CONFIG_MAP, "settings")), ("two".into(), uid));
    assert!(bundle.get(CONFIG_MAP, "dropped").is_none());
    assert_settled(&bundle);
}

#[test]
fn an_upgrade_that_was_killed_before_its_objects_is_finished() {
    a_killed_upgrade_is_finished("pre-upgrade");
}

#[test]
fn an_upgrade_that_was_killed_after_its_objects_is_finished() {
    a_killed_upgrade_is_finished("post-upgrade");
}

#[test]
fn a_rollback_that_was_killed_ends_on_the_version_that_worked() {
    let site = Site::start();
    let (mut bundle, gate) = with_hook(&site, "pre-rollback");
    bundle.file("templates/web.yaml", format!("{:#}", deployment("web", "{{ .Values.image }}")));
    bundle.values(json!({"image": IMAGE})).deploy();
    let uid = bundle.uid(CONFIG_MAP, "settings");

    bundle.options(json!({"helm": {"atomic": true, "timeoutSeconds": 10}}));
    bundle.values(json!({"value": "two", "image": NEVER_READY})).apply();
    crash_at(&gate, &bundle, "pending-rollback");
    bundle.wait_false("Installed", "was rolled back");
    assert_eq!((bundle.value("settings"), bundle.uid(CONFIG_MAP, "settings")), ("one".into(), uid));
    assert_settled(&bundle);
}

fn a_killed_uninstall_is_finished(event: &str) {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, event);
    bundle.deploy();
    bundle.delete();
    site.eventually("the hook has started", || gate.pods() > 0);
    site.agent.kill();
    assert_eq!(bundle.revisions().len(), 1);
    gate.open();
    site.agent.start();
    bundle.wait_uninstalled();
    assert!(bundle.get(CONFIG_MAP, "settings").is_none());
}

#[test]
fn an_uninstall_that_was_killed_before_its_objects_is_finished() {
    a_killed_uninstall_is_finished("pre-delete");
}

#[test]
fn an_uninstall_that_was_killed_after_its_objects_is_finished() {
    a_killed_uninstall_is_finished("post-delete");
}

#[test]
fn a_bundle_that_is_deleted_after_its_install_was_killed_leaves_nothing() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "post-install");
    bundle.apply();
    gate.wait_for_pods(1);
    site.agent.kill();
    bundle.delete();
    site.agent.start();
    bundle.wait_uninstalled();
    assert!(bundle.get(CONFIG_MAP, "settings").is_none());
}

#[test]
fn a_correction_that_was_killed_is_finished() {
    let site = Site::start();
    let mut bundle = site.bundle("correction");
    let names: Vec<_> = (0..40).map(|number| format!("settings-{number}")).collect();
    bundle.manifests(names.iter().map(|name| config_map(name, "one"))).correct_drift().deploy();
    site.agent.kill();
    for name in &names {
        bundle.edit_value(name, "edited");
    }

    let is_corrected = |live: &serde_json::Value| live["data"]["value"] == "one";
    let watch = site.downstream().watch(CONFIG_MAP, &bundle.namespace, "");
    site.agent.start();
    watch.until(e2e::wait::PATIENCE, "the correction has begun", |change| is_corrected(&change.object));
    site.agent.restart();
    for name in &names {
        bundle.wait_value(name, "one");
    }
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_deploy_that_completed_but_was_never_reported_is_not_run_again() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "post-install,post-upgrade");
    bundle.apply();
    gate.wait_for_pods(1);
    site.link.cut();
    gate.open();
    bundle.wait_record("deployed");
    site.agent.kill();
    assert_ne!(bundle.status()["appliedDeploymentID"], bundle.deployment_id());

    site.link.restore();
    site.agent.start();
    bundle.wait_ready();
    assert_eq!((bundle.revisions(), gate.pods()), (vec![(1, "deployed".into())], 1));
}

#[test]
fn no_helm_child_outlives_the_agent() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "pre-install");
    bundle.apply();
    gate.wait_for_pods(1);
    let children = site.agent.children();
    assert!(!children.is_empty());

    site.agent.kill_alone();
    eventually("its children have ended", || !children.iter().any(|id| tree::is_alive(*id)));
}

#[test]
fn a_helm_that_is_killed_under_a_living_agent_is_run_again() {
    let site = Site::start();
    let (bundle, gate) = with_hook(&site, "post-install");
    bundle.apply();
    gate.wait_for_pods(1);
    let uid = bundle.uid(CONFIG_MAP, "settings");
    let children = site.agent.children();
    assert!(!children.is_empty());
    children.into_iter().for_each(tree::kill);
    gate.open();
    bundle.wait_ready();
    assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
    assert_settled(&bundle);
}
