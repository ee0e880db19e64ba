//! A bundle has no say over a release or an object that its account may not touch.

use e2e::kind::CONFIG_MAP;
use e2e::objects::config_map;
use e2e::{Site, condition};
use serde_json::json;

use super::remove;
use crate::bundles::accounts::tenant;

#[test]
fn a_tenants_overwrites_keep_nothing_alive() {
    let site = Site::shared();
    let mut owner = site.bundle("owner");
    owner.manifests([config_map("revoked", "")]).deploy();
    let overwrites = json!([{"kind": "ConfigMap", "name": "revoked", "namespace": owner.namespace}]);
    let mut tenant = tenant(site);
    tenant.options(json!({"overwrites": overwrites})).deploy();
    remove(&owner);
    assert_eq!(owner.get(CONFIG_MAP, "revoked"), None);
}

#[test]
fn a_tenant_that_names_anothers_release_stops_neither_its_upgrade_nor_its_removal() {
    let site = Site::shared();
    let mut owner = site.bundle("owner");
    owner.manifests([config_map("revoked", "one")]).deploy();
    let mut tenant = tenant(site);
    tenant.release_name(&owner.release).options(json!({"defaultNamespace": owner.namespace})).apply();
    tenant.wait_status("it is not deployed", |status| condition(status, "Deployed")["status"] == "False");
    owner.manifests([config_map("revoked", "two")]).deploy();
    remove(&owner);
    assert_eq!([owner.get(CONFIG_MAP, "revoked"), owner.get(CONFIG_MAP, "settings")], [None, None]);
}
