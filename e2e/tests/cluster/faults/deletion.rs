//! Deletion needs proof, and takes only what is still the bundle's.

use e2e::kind::{CONFIG_MAP, CRD, ROLE_BINDING, SECRET};
use e2e::objects::config_map;
use e2e::site::SiteBuilder;
use e2e::{Bundle, Site, World};
use serde_json::json;

use super::running;

fn eager_collector() -> SiteBuilder {
    Site::builder().env("MOORING_GC_INTERVAL", "1s")
}

/// Starts the agent, lets the manager answer with `code` several times, and checks that the release is still looked after.
#[track_caller]
fn assert_survives(code: &str, bundle: &Bundle) {
    let site = bundle.site;
    let audit = site.audit_downstream();
    site.agent.start();
    site.eventually(&format!("the manager has answered {code} again and again"), || {
        site.agent.metrics().count("mooring_requests_total", &[("cluster", "upstream"), ("code", code)]) >= 4
    });
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
    // The kill may have left a chunk that no index names.
    let is_loss = |request: &e2e::Request| request.verb == "delete" && !request.name.starts_with("mooring-chunk.");
    let deletions: Vec<_> = audit.work().into_iter().filter(is_loss).collect();
    assert!(deletions.is_empty(), "{deletions:#?}");
}

#[test]
fn being_forbidden_proves_nothing() {
    let site = eager_collector().start();
    let (bundle, namespace) = (running(&site, "forbidden"), &site.cluster_namespace);
    site.agent.kill();
    let mut binding = site.upstream().get(ROLE_BINDING, namespace, namespace).unwrap();
    site.upstream().delete(ROLE_BINDING, namespace, namespace);
    let access =
        json!({"namespace": namespace, "group": "fleet.cattle.io", "resource": "bundledeployments", "verb": "get"});
    site.upstream().wait_allowed(&site.upstream_token, &access, false);
    bundle.delete();
    assert_survives("403", &bundle);

    binding["metadata"] = json!({"name": namespace});
    site.upstream().create(namespace, &binding);
    bundle.wait_uninstalled();
}

#[test]
fn a_refused_credential_proves_nothing() {
    let site = eager_collector().start();
    let bundle = running(&site, "refused");
    site.agent.kill();
    let revoked = site.upstream().kubeconfig_for(&site.link.server(), "revoked", &site.cluster_namespace);
    site.downstream().patch(SECRET, &site.namespace, "fleet-agent", &json!({"stringData": {"kubeconfig": revoked}}));
    assert_survives("401", &bundle);
}

#[test]
fn a_manager_that_has_lost_its_crd_proves_nothing() {
    let site = eager_collector().world(World::start()).start();
    let bundle = running(&site, "no-crd");
    site.agent.kill();
    let name = "bundledeployments.fleet.cattle.io";
    site.upstream().delete(CRD, "", name);
    site.eventually("the kind is no longer served", || {
        let listed = site.upstream().try_list(e2e::kind::BUNDLE_DEPLOYMENT, "", "");
        site.upstream().get(CRD, "", name).is_none() && listed.is_err_and(|error| error.code() == Some(404))
    });
    assert_survives("404", &bundle);
}

#[test]
fn a_bundle_with_the_same_name_and_a_new_uid_keeps_its_release() {
    let site = eager_collector().start();
    let bundle = running(&site, "reborn");
    let uid = bundle.uid(CONFIG_MAP, "settings");
    site.link.cut();
    bundle.delete();
    bundle.apply();
    site.link.restore();

    bundle.wait_ready();
    site.barrier();
    assert_eq!(bundle.uid(CONFIG_MAP, "settings"), uid);
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn a_release_that_another_bundle_claims_is_handed_over() {
    let site = eager_collector().start();
    let old = running(&site, "old");
    let uid = old.uid(CONFIG_MAP, "settings");
    let mut new = site.bundle_named(&format!("{}-renamed", old.name), &old.namespace);
    new.release_name(&old.release).manifests([config_map("settings", "two")]);
    site.link.cut();
    old.delete();
    new.apply();
    site.link.restore();

    new.wait_ready();
    site.eventually("the old bundle is forgotten", || old.monitor().is_none());
    assert_eq!((new.value("settings"), new.uid(CONFIG_MAP, "settings")), ("two".into(), uid));
    assert_eq!(new.wait_record("deployed").annotation("fleet.cattle.io/bundle-id"), Some(&*new.name));
}

#[test]
fn an_object_that_another_release_has_adopted_survives() {
    let site = Site::shared();
    let mut old = site.bundle("giver");
    old.manifests([config_map("shared", "one"), config_map("own", "one")]).deploy();
    let uid = old.uid(CONFIG_MAP, "shared");
    let mut new = site.bundle_named(&format!("{}-taker", old.name), &old.namespace);
    new.manifests([config_map("shared", "two")]).options(json!({"helm": {"takeOwnership": true}})).deploy();

    old.delete();
    old.wait_uninstalled();
    assert!(old.get(CONFIG_MAP, "own").is_none());
    assert_eq!((new.value("shared"), new.uid(CONFIG_MAP, "shared")), ("two".into(), uid));
}
