//! The journal outlives the agent and the bundle, and says who has asked for what.

use e2e::Site;
use e2e::kind::CONFIG_MAP;
use e2e::objects::{config_map, object};
use serde_json::{Value, json};

/// Each line of `mooring history`, as its action, commit and caller.
fn history(site: &Site, arguments: &[&str]) -> Vec<String> {
    let printed = site.cli(&[&["history", "-o", "json"], arguments].concat()).success();
    let report: Value = serde_json::from_str(&printed).unwrap();
    let line = |each: &Value| {
        let parts = [&each["action"], &each["commit"], &each["caller"]["user"]];
        parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join(" ")
    };
    report["operations"].as_array().unwrap().iter().filter(|each| each["outcome"] != "noted").map(line).collect()
}

#[test]
fn it_names_who_has_approved_while_the_agent_was_down_and_outlives_the_bundle() {
    let site = Site::start();
    let mut bundle = site.bundle("logged");
    let name = bundle.name.clone();
    bundle.manifests([config_map("settings", "one")]).commit("aaa").deploy();
    bundle.manifests([config_map("settings", "two")]).commit("bbb").label("mooring.dev/approval", "required").apply();
    bundle.wait_monitor("it waits", |monitor| monitor["status"]["state"] == "Waiting");
    site.agent.stop();
    site.cli(&["approve", &name]).success();
    site.agent.start();
    bundle.wait_ready();
    bundle.wait_synced();
    site.agent.stop();
    site.agent.start();
    bundle.correct_drift().apply();
    bundle.wait_monitor("the agent is back", |monitor| monitor["spec"]["correctDrift"]["enabled"] == true);

    site.cli(&["rollback", &name, "--reason", "bad"]).success();
    bundle.delete();
    site.eventually("the bundle is gone", || bundle.monitor().is_none());
    let expected = ["deploy aaa", "approve bbb admin", "deploy bbb", "rollback bbb admin", "uninstall aaa"];
    site.eventually("its removal is entered", || history(&site, &[]).len() >= expected.len());
    assert_eq!(history(&site, &[&name]), expected);
    assert_eq!(history(&site, &["--since", "1d"]), expected);
    assert_eq!(history(&site, &["--since", "2999-01-01"]), [""; 0]);
}

#[test]
fn a_damaged_one_begins_anew_and_only_an_old_one_with_no_bundle_is_deleted() {
    let site = Site::builder().env("MOORING_REPAIR_INTERVAL", "1s").start();
    let mut bundle = site.bundle("quiet");
    bundle.manifests([config_map("settings", "one")]).deploy();
    let (cluster, own) = (site.downstream(), format!("mooring-journal.{}", bundle.name));
    let find = |name: &str| cluster.get(CONFIG_MAP, &site.namespace, name);
    site.eventually("the deploy is entered", || find(&own));
    let annotations = json!({"mooring.dev/last-entry": "2001-01-01T00:00:00Z"});
    let damage = json!({"metadata": {"annotations": annotations}, "binaryData": {"journal.json.gz": "AAAA"}});
    cluster.patch_as("test", CONFIG_MAP, &site.namespace, &own, &damage);
    for (name, year) in [("lately", 2999), ("long-ago", 2001), ("longer-ago", 2000)] {
        let annotations =
            json!({"mooring.dev/bundle": name, "mooring.dev/last-entry": format!("{year}-01-01T00:00:00Z")});
        let metadata = json!({"metadata": {"labels": {"mooring.dev/journal": "v1"}, "annotations": annotations}});
        cluster.create(&site.namespace, &object(CONFIG_MAP, name, metadata));
        site.eventually("an old one is deleted", || year > 2001 || find(name).is_none());
    }
    assert!(find("lately").is_some() && find(&own).is_some());

    assert!(site.cli(&["history", &bundle.name]).stderr.contains("is damaged"));
    bundle.manifests([config_map("settings", "two")]).deploy();
    site.eventually("it is whole again", || site.cli(&["history", &bundle.name]).stderr.is_empty());
}
