//! The orphan sweep.

use e2e::kind::{CLUSTER_ROLE, CONFIG_MAP, DRIFT_MONITOR, PERSISTENT_VOLUME_CLAIM as CLAIM, SECRET};
use e2e::objects::{annotated, config_map, merged, object};
use e2e::{Bundle, Site};
use serde_json::json;

use super::wait_for_runs;

/// Takes away all traces of the bundles but their objects, while the agent is down.
fn strand(site: &Site, bundles: &[&Bundle]) {
    for bundle in bundles {
        bundle.wait_monitor("it is deployed", |monitor| monitor["status"]["state"] == "Synced");
    }
    site.agent.kill();
    for bundle in bundles {
        bundle.delete();
        site.downstream().delete(DRIFT_MONITOR, &site.namespace, &bundle.name);
        for record in bundle.records() {
            bundle.delete_object(SECRET, record.secret["metadata"]["name"].as_str().unwrap());
        }
    }
}

fn start_sweeping(site: &Site, mode: &str, namespaces: &[&str]) {
    site.agent.set("MOORING_ORPHANS", mode);
    site.agent.set("MOORING_ORPHAN_INTERVAL", "500ms");
    site.agent.set("MOORING_ORPHAN_NAMESPACES", namespaces.join(","));
    site.agent.start();
}

#[test]
fn by_default_an_orphan_is_only_reported_and_objects_are_listed_in_pages() {
    let site = Site::start();
    let mut bundle = site.bundle("orphan");
    bundle.manifests([config_map("settings", "one")]).apply();
    strand(&site, &[&bundle]);
    let audit = site.audit_downstream();
    start_sweeping(&site, "", &[&bundle.namespace]);

    wait_for_runs(&site, "orphan-sweep");
    assert_eq!(site.agent.metrics().count("mooring_orphans", &[]), 1);
    assert_eq!(site.agent.log().matches("has outlived its release").count(), 1);
    assert_eq!(bundle.value("settings"), "one");
    let lists: Vec<_> = audit.work().into_iter().filter(|it| it.verb == "list" && it.resource == "pods").collect();
    assert!(!lists.is_empty() && lists.iter().all(|list| list.uri.contains("limit=")), "{lists:#?}");
}

#[test]
fn the_sweep_deletes_orphans_up_to_its_limit_and_nothing_that_should_stay() {
    let site = Site::builder().env("MOORING_ORPHAN_LIMIT", "1").start();
    let [mut lost, mut kept, mut unlisted, mut alive] = ["lost", "kept", "unlisted", "alive"].map(|it| site.bundle(it));
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}});
    let policy = annotated(config_map("policy", ""), "helm.sh/resource-policy", "keep");
    let [first, second, owned] = ["first", "second", "owned"].map(|name| config_map(name, ""));
    let role = object(CLUSTER_ROLE, &lost.name, json!({}));
    lost.manifests([first, second, owned, policy, role, object(CLAIM, "data", claim)]).apply().wait_applied();
    kept.options(json!({"keepResources": true}));
    for bundle in [&mut kept, &mut unlisted, &mut alive] {
        bundle.manifests([config_map("settings", "one")]).apply();
    }
    alive.wait_ready();
    let parent =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "policy", "uid": lost.uid(CONFIG_MAP, "policy")});
    lost.edit(CONFIG_MAP, "owned", &json!({"metadata": {"ownerReferences": [parent]}}));
    let renamed = json!({"metadata": {"name": "copy", "uid": null, "resourceVersion": null, "managedFields": null}});
    site.downstream().create(&lost.namespace, &merged(lost.live(CONFIG_MAP, "first"), renamed));
    strand(&site, &[&lost, &kept, &unlisted]);
    let audit = site.audit_downstream();
    start_sweeping(&site, "delete", &[&lost.namespace, &kept.namespace, &alive.namespace]);

    lost.wait_gone(CONFIG_MAP, "first");
    lost.wait_gone(CONFIG_MAP, "second");
    wait_for_runs(&site, "orphan-sweep");
    // Each sweep lists the claims once.
    let steps =
        audit.work().into_iter().filter_map(|request| match (request.verb.as_str(), request.resource.as_str()) {
            ("list", "persistentvolumeclaims") => Some("sweep".to_owned()),
            ("delete", _) if request.namespace != site.namespace => Some(request.name),
            _ => None,
        });
    let mut steps: Vec<_> = steps.collect();
    assert_eq!(steps[..2], ["sweep", "sweep"]);
    steps.dedup();
    assert_eq!(steps, ["sweep", "first", "sweep", "second", "sweep"]);
}

#[test]
fn a_sweep_that_is_off_does_not_run() {
    let site = Site::builder().env("MOORING_REPAIR_INTERVAL", "500ms").build();
    start_sweeping(&site, "off", &[]);
    wait_for_runs(&site, "record-repair");
    let runs =
        site.agent.metrics().count("mooring_job_last_success_timestamp_seconds", &[("job_name", "orphan-sweep")]);
    assert_eq!(runs, 0);
}
