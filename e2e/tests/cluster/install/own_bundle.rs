//! The bundle in which the manager sends the agent its own manifests.

use e2e::kind::{CONFIG_MAP, DEPLOYMENT};
use e2e::objects::{IMAGE, config_map, deployment, hook};
use e2e::{Bundle, Site};
use serde_json::json;

const IMAGE_FIELD: &str = "/spec/template/spec/containers/0/image";

fn own_bundle(site: &Site) -> Bundle<'_> {
    let mut bundle = site.bundle_named(&format!("fleet-agent-{}", site.cluster), &site.namespace);
    bundle.options(json!({"helm": {"takeOwnership": true}}));
    bundle
}

#[test]
fn the_own_bundle_adopts_the_deployment_is_always_corrected_and_is_never_uninstalled() {
    let site = Site::start();
    let running = site.downstream().create(&site.namespace, &deployment("fleet-agent", "stand-in/old"));
    let mut bundle = own_bundle(&site);
    bundle.manifests([deployment("fleet-agent", IMAGE), config_map("spare", "one")]).deploy();
    let adopted = bundle.live(DEPLOYMENT, "fleet-agent");
    assert_eq!(adopted["metadata"]["uid"], running["metadata"]["uid"]);
    assert_eq!(
        adopted["metadata"]["annotations"]["objectset.rio.cattle.io/id"],
        format!("fleet-agent-bootstrap-{}", site.scope)
    );

    bundle.edit(
        DEPLOYMENT,
        "fleet-agent",
        &json!([{"op": "replace", "path": IMAGE_FIELD, "value": "stand-in/edited"}]),
    );
    bundle.wait_object(DEPLOYMENT, "fleet-agent", "its image is back", |live| {
        live.pointer(IMAGE_FIELD) == Some(&json!(IMAGE))
    });

    bundle.manifests([deployment("fleet-agent", IMAGE)]).deploy();
    bundle.wait_gone(CONFIG_MAP, "spare");

    bundle.delete();
    bundle.wait_uninstalled();
    assert_eq!(bundle.uid(DEPLOYMENT, "fleet-agent"), running["metadata"]["uid"]);
}

#[test]
fn the_successor_finishes_a_deploy_that_replaced_the_agent() {
    let site = Site::builder().env("CATTLE_ELECTION_RETRY_PERIOD", "1s").start();
    let gate = site.gate();
    let running = site.downstream().create(&site.namespace, &deployment("fleet-agent", "stand-in/old"));
    let mut bundle = own_bundle(&site);
    // The hook holds Helm after it has changed the Deployment, which is when the pod is told to stop.
    bundle.chart([deployment("fleet-agent", IMAGE), hook("linger", "post-install,post-upgrade", gate.image())]).apply();
    gate.wait_for_pods(1);
    let successor = site.agent.replica("successor");
    successor.start();
    site.agent.stop();
    gate.open();

    bundle.wait_ready();
    bundle.wait_record("deployed");
    assert_eq!(bundle.uid(DEPLOYMENT, "fleet-agent"), running["metadata"]["uid"]);
}

#[test]
fn a_bundle_whose_name_only_begins_alike_is_ordinary() {
    let mut bundle = Site::shared().bundle("fleet-agent-extras");
    bundle.manifests([config_map("settings", "wanted")]).deploy();
    bundle.edit_value("settings", "edited");
    bundle.wait_modified();
    bundle.site.barrier();
    assert_eq!(bundle.value("settings"), "edited");
    bundle.delete();
    bundle.wait_gone(CONFIG_MAP, "settings");
}
