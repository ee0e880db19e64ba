//! An upgrade that the API server would refuse is not begun.

use e2e::Site;
use e2e::kind::{CONFIG_MAP, SERVICE};
use e2e::objects::{config_map, crd, merged, service};
use serde_json::{Value, json};

use super::assert_is_corrected;
use crate::bundles::accounts::tenant;
use crate::bundles::{refusal, wait_retrying};
use crate::drift::{group, plain, workload};

fn bad_port() -> Value {
    merged(service("door"), json!({"spec": {"ports": [{"port": 99999}]}}))
}

#[test]
fn every_refusal_is_named_at_once_nothing_is_written_and_the_old_version_is_still_corrected() {
    let mut bundle = Site::shared().bundle("refused");
    bundle.manifests([config_map("settings", "one"), plain("web")]).correct_drift().deploy();
    let bad_policy = workload("web", json!({"dnsPolicy": "Sometimes"}), json!({}));
    bundle.manifests([config_map("settings", "two"), config_map("added", ""), bad_policy, bad_port()]);
    let message = refusal(&bundle, "the API server refuses");
    for part in ["/web", "dnsPolicy", "/door", "spec.ports[0].port"] {
        assert!(message.contains(part), "{part} is not in: {message}");
    }
    assert_is_corrected(&bundle);
    assert_eq!((bundle.revisions(), bundle.get(CONFIG_MAP, "added")), (vec![(1, "deployed".into())], None));
}

#[test]
fn an_upgrade_is_checked_as_the_bundles_account() {
    let mut bundle = tenant(Site::shared());
    bundle.correct_drift().deploy();
    let message = wait_retrying(bundle.manifests([config_map("settings", "two"), service("web")]), "forbidden");
    assert!(message.contains(&format!("{}:{}", bundle.site.namespace, bundle.name)), "{message}");
    assert_is_corrected(&bundle);
    assert_eq!((bundle.revisions(), bundle.get(SERVICE, "web")), (vec![(1, "deployed".into())], None));
}

#[test]
fn a_truly_bad_bundle_rests_also_when_the_clusters_kinds_change() {
    let site = Site::start();
    let (mut bundle, mut provider) = (site.bundle("bad"), site.bundle("provider"));
    bundle.manifests([config_map("settings", "one")]).deploy();
    refusal(bundle.manifests([config_map("settings", "one"), bad_port()]), "99999");

    let audit = site.audit_downstream();
    provider.manifests([crd(&group(&bundle), "Widget")]).deploy();
    site.barrier();
    let again: Vec<_> = audit.work().into_iter().filter(|request| request.resource == "services").collect();
    assert!(again.is_empty(), "{again:#?}");
}
