//! A staged version is tried on the cluster before its turn.

use e2e::objects::{IMAGE, config_map, deployment, merged, namespace};
use e2e::{Bundle, Site, condition};
use serde_json::{Value, json};

use super::{running, version, wait_reason};

fn stage(bundle: &mut Bundle, objects: impl IntoIterator<Item = Value>) {
    let deployed = bundle.files.clone();
    bundle.site.upstream().ensure("", &bundle.chart(objects).content());
    let staged = bundle.deployment_id();
    bundle.files = deployed;
    bundle.spec(json!({"stagedDeploymentID": staged})).apply();
}

#[test]
fn a_staged_version_is_judged_with_no_write_and_no_effect_on_readiness() {
    // Not the shared agent: a rehearsal waits until nothing else is deployed.
    let site = Site::start();
    let mut bundle = running(&site, "staged", &[]);
    stage(&mut bundle, version("two", IMAGE));
    wait_reason(&bundle, "Rehearsed", "WouldDeploy");
    stage(&mut bundle, [merged(deployment("web", IMAGE), json!({"spec": {"replicas": -1}}))]);
    assert!(wait_reason(&bundle, "Rehearsed", "WouldFail").contains("spec.replicas"));
    assert!(bundle.is_ready(&bundle.status()));
    assert_eq!((bundle.value("settings").as_str(), bundle.revisions().len()), ("one", 1));
    bundle.spec(json!({"stagedDeploymentID": null})).apply();
    bundle.wait_status("nothing is staged", |status| condition(status, "Rehearsed").is_null());
}

#[test]
fn a_new_bundle_is_rehearsed_too_and_told_of_an_object_in_its_way() {
    let site = Site::start();
    let mut bundle = site.bundle("only-staged");
    bundle.site.downstream().create("", &namespace(&bundle.namespace));
    bundle.site.downstream().create(&bundle.namespace, &config_map("settings", "theirs"));
    let staged = bundle.chart(version("one", IMAGE)).deployment_id();
    bundle.spec(json!({"deploymentID": "", "stagedDeploymentID": staged})).apply();
    assert!(wait_reason(&bundle, "Rehearsed", "WouldFail").contains("takeOwnership"));
    assert_eq!(bundle.revisions(), []);
}
