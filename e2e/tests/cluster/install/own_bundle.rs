//! The bundle in which the manager sends the agent its own manifests.

use e2e::cluster::UNPULLABLE;
use e2e::kind::{CONFIG_MAP, DEPLOYMENT};
use e2e::objects::{IMAGE, config_map, deployment, hook};
use e2e::{Bundle, Site};
use serde_json::json;

use super::election::with_short_lease;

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
fn a_successor_whose_pod_does_not_come_up_is_rolled_back() {
    let site = Site::builder().env("MOORING_ON_FAILURE", "rollback").env("MOORING_VERIFY_TIMEOUT", "3s").start();
    let mut bundle = own_bundle(&site);
    bundle.manifests([deployment("fleet-agent", IMAGE)]).deploy();
    bundle.manifests([deployment("fleet-agent", UNPULLABLE)]).apply().wait_false("Rollout", "was rolled back");
    assert_eq!(bundle.live(DEPLOYMENT, "fleet-agent").pointer(IMAGE_FIELD), Some(&json!(IMAGE)));
}

#[test]
fn a_successor_that_cannot_start_is_refused_and_a_rescue_by_hand_is_not_undone() {
    let agent = |image: &str, soak: &str| {
        let mut agent = deployment("fleet-agent", image);
        agent["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "MOORING_SOAK", "value": soak}]);
        agent
    };
    let site = Site::start();
    let mut bundle = own_bundle(&site);
    bundle.manifests([agent(IMAGE, "0"), config_map("settings", "wanted")]).deploy();
    let says = |bundle: &Bundle, words: &str| site.eventually(words, || bundle.status().to_string().contains(words));
    let set_image = |bundle: &Bundle, image: &str| {
        bundle.edit(DEPLOYMENT, "fleet-agent", &json!([{"op": "replace", "path": IMAGE_FIELD, "value": image}]));
    };
    let image = |bundle: &Bundle| bundle.live(DEPLOYMENT, "fleet-agent").pointer(IMAGE_FIELD).cloned();

    site.agent.stop();
    set_image(&bundle, "stand-in/rescue");
    site.agent.start();
    site.eventually("the rescue is seen", || site.agent.log().contains("may have rescued it"));
    bundle.edit_value("settings", "edited");
    bundle.wait_value("settings", "wanted");
    assert_eq!(image(&bundle), Some(json!("stand-in/rescue")));

    bundle.manifests([agent(IMAGE, "1s")]).deploy();
    assert_eq!(image(&bundle), Some(json!(IMAGE)));
    bundle.manifests([agent(IMAGE, "10min")]).apply();
    says(&bundle, "MOORING_SOAK");
    set_image(&bundle, "stand-in/newer");
    site.eventually("the old version stays away", || site.agent.log().contains("that the manager wants now"));
    assert_eq!(image(&bundle), Some(json!("stand-in/newer")));

    bundle.manifests([agent("rancher/fleet-agent:v0.14.0", "10min")]).apply();
    bundle.wait_applied();
}

/// `meanwhile` happens after the pod was told to stop, while a hook still holds Helm. Gives the revisions at the end.
fn replace_in_mid_deploy(meanwhile: impl FnOnce(&Site)) -> Vec<(u64, String)> {
    let site = with_short_lease().start();
    let gate = site.gate();
    let running = site.downstream().create(&site.namespace, &deployment("fleet-agent", "stand-in/old"));
    let mut bundle = own_bundle(&site);
    let linger = hook("linger", "post-install,post-upgrade", gate.image());
    bundle.chart([deployment("fleet-agent", IMAGE), linger]).apply();
    gate.wait_for_pods(1);
    let successor = site.agent.replica("successor");
    successor.start();
    site.agent.terminate();
    meanwhile(&site);
    gate.open();
    site.agent.wait_exit();

    site.barrier();
    bundle.wait_ready();
    bundle.wait_record("deployed");
    assert_eq!(bundle.uid(DEPLOYMENT, "fleet-agent"), running["metadata"]["uid"]);
    bundle.revisions()
}

#[test]
fn an_agent_that_replaces_itself_finishes_that_deploy_first() {
    assert_eq!(replace_in_mid_deploy(|_| {}), [(1, "deployed".into())]);
}

#[test]
fn the_successor_finishes_a_deploy_that_outlasted_the_grace_period() {
    assert_eq!(replace_in_mid_deploy(|site| site.agent.kill()).last(), Some(&(2, "deployed".into())));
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
