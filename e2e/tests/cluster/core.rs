//! Install, status, upgrade, drift, correction and cleanup.

use e2e::Site;
use e2e::kind::DEPLOYMENT;
use e2e::objects::{IMAGE, config_map, deployment};

#[test]
fn raw_yaml_becomes_a_release() {
    let mut bundle = Site::shared().bundle("raw");
    bundle.manifests([config_map("settings", "one"), deployment("web", IMAGE)]).deploy();
    assert_eq!(bundle.live(DEPLOYMENT, "web")["status"]["readyReplicas"], 1);
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}
