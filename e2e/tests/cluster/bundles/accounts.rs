//! Everything done for a bundle with a service account runs as that account.

use e2e::kind::{CONFIG_MAP, CRD, NAMESPACE, ROLE, SECRET, SERVICE_ACCOUNT};
use e2e::objects::{config_map, crd, object, secret};
use e2e::site::manager::binding;
use e2e::{Bundle, Kind, Site};
use serde_json::json;

use super::{prepare, wait_retrying, yaml};
use crate::drift::group;

/// Sets what an account may do with the core kinds in the bundle's namespace.
fn grant(bundle: &Bundle, account: &str, verbs: &[&str]) {
    let (cluster, home) = (bundle.site.downstream(), &bundle.site.namespace);
    prepare(bundle, []);
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": verbs}]});
    cluster.apply("admin", &bundle.namespace, &object(ROLE, "tenant", rules));
    cluster.ensure(&bundle.namespace, &binding("tenant", ROLE, "tenant", home, account));
    let access = json!({"namespace": bundle.namespace, "resource": "configmaps", "verb": "patch"});
    cluster.wait_allowed(&cluster.token_for(home, account), &access, verbs == ["*"]);
}

/// A bundle whose account may manage ConfigMaps and Secrets in its namespace, and nothing else.
pub fn tenant(site: &Site) -> Bundle<'_> {
    let mut bundle = site.bundle("tenant");
    let account = bundle.name.clone();
    grant(&bundle, &account, &["*"]);
    bundle.manifests([config_map("settings", "one")]).options(json!({"serviceAccount": account}));
    bundle
}

fn wait_forbidden(bundle: &Bundle) {
    let message = wait_retrying(bundle, "forbidden");
    assert!(message.contains(&format!("{}:{}", bundle.site.namespace, bundle.name)), "{message}");
}

#[test]
fn deploy_copy_correction_and_uninstall_write_as_the_account() {
    let site = Site::start();
    let (mut bundle, audit) = (tenant(&site), site.audit_downstream());
    site.upstream().create(&site.cluster_namespace, &secret("copied", &[("a", "b")]));
    bundle.options(json!({"downstreamResources": [{"kind": "Secret", "name": "copied"}]})).correct_drift().deploy();
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "one");
    bundle.delete_object(CONFIG_MAP, "settings");
    bundle.wait_value("settings", "one");
    bundle.manifests([config_map("settings", "two")]).deploy();
    bundle.delete();
    bundle.wait_uninstalled();
    bundle.wait_gone(SECRET, "copied");
    let ledger = format!("mooring-ledger.{}.{}", bundle.namespace, bundle.release);
    e2e::eventually("the agent has deleted its own ledger", || {
        site.downstream().get(SECRET, &site.namespace, &ledger).is_none()
    });

    let account = format!("system:serviceaccount:{}:{}", site.namespace, bundle.name);
    let writes = audit.work().into_iter().filter(|it| it.is_write() && it.namespace == bundle.namespace);
    let (theirs, ours): (Vec<_>, Vec<_>) = writes.partition(|write| write.acting_as == account);
    assert!(ours.is_empty() && theirs.iter().any(|write| write.verb == "delete"), "{ours:#?}");
}

#[test]
fn a_missing_account_and_a_missing_right_are_waited_for() {
    let mut bundle = Site::shared().bundle("tenant");
    let account = bundle.name.clone();
    prepare(&bundle, []);
    bundle.manifests([config_map("settings", "one")]).options(json!({"serviceAccount": account}));
    wait_retrying(&bundle, &account);
    bundle.site.downstream().create(&bundle.site.namespace, &object(SERVICE_ACCOUNT, &account, json!({})));
    wait_forbidden(&bundle);
    grant(&bundle, &account, &["*"]);
    bundle.wait_ready();
}

#[test]
fn an_account_gets_no_values_or_lookups_from_where_it_may_not_read() {
    let site = Site::shared();
    let mut sourced = tenant(site);
    let name = sourced.name.clone();
    site.downstream().create(&site.namespace, &secret(&name, &[("values.yaml", "a: private")]));
    sourced.options(json!({"helm": {"valuesFrom": [{"secretKeyRef": {"name": name, "namespace": site.namespace}}]}}));
    wait_forbidden(&sourced);

    let mut looking = tenant(site);
    let lookup = format!("{{{{ (lookup `v1` `Secret` `{}` `{name}`).data }}}}", site.namespace);
    wait_forbidden(looking.chart([config_map("settings", &lookup)]));
    assert_eq!([sourced.get(CONFIG_MAP, "settings"), looking.get(CONFIG_MAP, "settings")], [None, None]);
}

#[test]
fn an_account_makes_and_labels_no_namespace_that_it_may_not() {
    let site = Site::shared();
    let mut labelling = tenant(site);
    wait_forbidden(labelling.options(json!({"namespaceLabels": {"team": "a"}})));
    assert!(labelling.live(NAMESPACE, &labelling.namespace)["metadata"]["labels"]["team"].is_null());

    let mut making = tenant(site);
    let other = format!("{}-other", making.name);
    wait_forbidden(making.options(json!({"defaultNamespace": other})));
    assert_eq!(making.get(NAMESPACE, &other), None);
}

#[test]
fn an_account_gets_no_crd_that_it_may_not_make() {
    let site = Site::builder().env("MOORING_UPGRADE_CRDS", "true").start();
    let (mut raw, mut chart) = (tenant(&site), tenant(&site));
    let group = group(&raw);
    raw.manifests([crd(&group, "Widget"), object(Kind(&format!("{group}/v1"), "Widget"), "main", json!({}))]);
    wait_forbidden(&raw);
    chart.chart([config_map("settings", "")]).deploy();
    wait_forbidden(chart.file("crds/widget.yaml", yaml(&crd(&group, "Widget"))));
    assert_eq!(raw.get(CRD, &format!("widgets.{group}")), None);
}

#[test]
fn an_account_that_lost_its_rights_neither_corrects_nor_uninstalls_until_it_has_them_again() {
    let mut bundle = tenant(Site::shared());
    bundle.correct_drift().deploy();
    grant(&bundle, &bundle.name, &["get", "list"]);
    bundle.edit_value("settings", "edited");
    bundle.wait_false("Ready", "forbidden");
    assert_eq!(bundle.value("settings"), "edited");

    bundle.delete();
    bundle.wait_monitor("the removal fails", |it| it["status"]["heldRemovals"].to_string().contains("forbidden"));
    assert_eq!(bundle.value("settings"), "edited");
    grant(&bundle, &bundle.name, &["*"]);
    bundle.wait_gone(CONFIG_MAP, "settings");
    bundle.wait_uninstalled();
}

#[test]
fn fleet_default_is_used_where_it_exists_and_no_account_is_named() {
    let site = Site::start();
    let mut bundle = site.bundle("default");
    grant(&bundle, "fleet-default", &["get", "list"]);
    wait_retrying(bundle.manifests([config_map("settings", "one")]), "fleet-default");
    grant(&bundle, "fleet-default", &["*"]);
    bundle.correct_drift().deploy();
    tenant(&site).deploy();

    grant(&bundle, "fleet-default", &["get", "list"]);
    bundle.edit_value("settings", "edited");
    bundle.wait_false("Ready", "fleet-default");
}
