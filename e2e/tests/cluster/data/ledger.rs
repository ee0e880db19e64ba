//! Whoever may write Secrets in a release's namespace can rewrite Helm's records.

use e2e::kind::{CLUSTER_ROLE, CONFIG_MAP, SECRET};
use e2e::objects::{annotated, config_map, object};
use e2e::{Bundle, Record, Site};
use serde_json::{Value, json};

use crate::drift::wait_finding;
use crate::removal::remove;

fn role(bundle: &Bundle) -> Value {
    object(CLUSTER_ROLE, &bundle.name, json!({"rules": []}))
}

/// Adds a ClusterRole to the revision, as an object and as a hook.
fn forge(bundle: &Bundle, revision: usize) {
    let mut release = bundle.records().swap_remove(revision - 1).release;
    release["manifest"] = format!("{}\n---\n{}\n", release["manifest"].as_str().unwrap(), role(bundle)).into();
    let events = ["pre-rollback", "pre-delete"];
    let hook = annotated(role(bundle), "helm.sh/hook", &events.join(","));
    release["hooks"] =
        json!([{"name": bundle.name, "kind": "ClusterRole", "manifest": hook.to_string(), "events": events}]);
    Record::store(bundle.site.downstream(), &release);
}

#[test]
fn a_forged_record_creates_nothing_offline_after_a_restart_and_the_real_objects_stay_protected() {
    let site = Site::start();
    let mut bundle = site.bundle("forged");
    bundle.manifests([config_map("settings", "one")]).correct_drift().deploy();
    bundle.wait_synced();
    site.link.cut();
    site.agent.kill();
    forge(&bundle, 1);
    bundle.edit_value("settings", "edited");
    site.agent.start();
    wait_finding(&bundle, "ReleaseAltered");
    bundle.wait_value("settings", "one");

    site.link.restore();
    site.eventually("it is deployed anew", || bundle.revisions().contains(&(2, "deployed".into())));
    assert_eq!(bundle.get(CLUSTER_ROLE, &bundle.name), None);
}

#[test]
fn a_rollback_and_an_uninstall_take_from_a_forged_record_only_what_the_agent_wrote() {
    let mut bundle = Site::shared().bundle("forged");
    bundle.manifests([config_map("settings", "one")]).options(json!({"helm": {"maxHistory": 5}})).deploy();
    bundle.manifests([config_map("settings", "two")]).deploy();
    forge(&bundle, 1);
    wait_finding(&bundle, "RecordAltered");
    bundle.site.cli(&["rollback", &bundle.name, "--reason", "test"]).success();
    assert_eq!(bundle.value("settings"), "one");
    forge(&bundle, 3);
    remove(&bundle);
    assert_eq!([bundle.get(CLUSTER_ROLE, &bundle.name), bundle.get(CONFIG_MAP, "settings")], [None, None]);
}

#[test]
fn an_emptied_record_blocks_neither_the_next_deploy_nor_the_removal() {
    let mut bundle = Site::shared().bundle("emptied");
    bundle.manifests([config_map("settings", "one"), config_map("leaving", "x")]).deploy();
    let (uid, record) =
        (bundle.uid(CONFIG_MAP, "settings"), |number| format!("sh.helm.release.v1.{}.v{number}", bundle.release));
    let (first, second) = (record(1), record(2));
    bundle.annotate_monitor("mooring.dev/suspend-reason", "so that it is not mended first");
    bundle.wait_monitor("it is suspended", |monitor| monitor["status"].to_string().contains("Suspended"));
    bundle.edit(SECRET, &first, &json!({"data": null}));
    bundle
        .manifests([config_map("settings", "two")])
        .apply()
        .wait_status("it waits", |status| status.to_string().contains("Deferred"));
    bundle.site.cli(&["resume", &bundle.name]).success();
    bundle.wait_ready();
    bundle.wait_gone(CONFIG_MAP, "leaving");
    assert_eq!((bundle.value("settings"), bundle.uid(CONFIG_MAP, "settings")), ("two".into(), uid));

    bundle
        .spec(json!({"paused": true}))
        .apply()
        .wait_monitor("it is paused", |monitor| monitor["spec"]["paused"] == true);
    bundle.edit(SECRET, &second, &json!({"data": null}));
    bundle.delete();
    bundle.wait_gone(CONFIG_MAP, "settings");
    bundle.wait_gone(SECRET, &second);
}
