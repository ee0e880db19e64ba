//! `dependsOn`.

use e2e::objects::{config_map, deployment};
use e2e::{Bundle, Site, condition};
use serde_json::{Value, json};

use super::wait_retrying;

fn depending<'a>(site: &'a Site, on: &Value) -> Bundle<'a> {
    let mut bundle = site.bundle("dependant");
    bundle.manifests([config_map("settings", "one")]).spec(json!({"dependsOn": on}));
    bundle
}

#[test]
fn a_selector_needs_a_match_and_waits_for_every_match() {
    let site = Site::shared();
    let (mut quick, mut slow, gate) = (site.bundle("quick"), site.bundle("slow"), site.gate());
    let tier = quick.name.clone();
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "In", "values": [tier]}]});
    let bundle = depending(site, &json!([{}, {"selector": selector}]));
    wait_retrying(&bundle, "no bundles matching");

    slow.label("tier", &tier).manifests([deployment("db", gate.image())]).apply();
    quick.label("tier", &tier).manifests([config_map("settings", "")]).deploy();
    bundle.wait_false("Deployed", &format!("dependent bundle(s) are not ready: [{}]", slow.name));
    assert_eq!(bundle.revisions(), []);
    gate.open();
    assert_eq!(condition(&bundle.wait_ready(), "Deployed")["status"], "True");
}

#[test]
fn a_name_matches_only_in_the_same_bundle_namespace() {
    let site = Site::shared();
    let mut base = site.bundle("base");
    base.label("fleet.cattle.io/bundle-namespace", "other").manifests([config_map("settings", "")]).deploy();
    let bundle = depending(site, &json!([{"name": base.name}]));
    wait_retrying(&bundle, &base.name);
    base.label("fleet.cattle.io/bundle-namespace", e2e::site::manager::FLEET_NAMESPACE).apply();
    bundle.wait_ready();
}

#[test]
fn a_modified_dependency_holds_up_only_those_that_do_not_accept_that() {
    let site = Site::shared();
    let mut base = site.bundle("base");
    base.manifests([config_map("settings", "one")]).deploy();
    let mut running = depending(site, &json!([{"name": base.name}]));
    running.correct_drift().deploy();
    base.edit_value("settings", "edited");
    base.wait_modified();

    let strict = depending(site, &json!([{"name": base.name}]));
    wait_retrying(&strict, &base.name);
    depending(site, &json!([{"name": base.name, "acceptedStates": ["Ready", "Modified"]}])).deploy();
    running.edit_value("settings", "edited");
    running.wait_value("settings", "one");
    assert_eq!(strict.revisions(), []);
    base.edit_value("settings", "one");
    strict.wait_ready();
}

#[test]
fn a_cycle_is_named_until_it_is_broken() {
    let site = Site::shared();
    let mut ring = [(); 3].map(|()| depending(site, &json!([])));
    let names = ring.each_ref().map(|bundle| bundle.name.clone());
    for (bundle, next) in ring.iter_mut().zip(names.iter().cycle().skip(1)) {
        bundle.spec(json!({"dependsOn": [{"name": next}]})).apply();
    }
    for bundle in &ring {
        let message = bundle.wait_false("Deployed", "cycle");
        assert!(names.iter().all(|name| message.contains(name)), "{message}");
    }
    ring[2].spec(json!({"dependsOn": null})).apply();
    for bundle in &ring {
        bundle.wait_ready();
    }
}
