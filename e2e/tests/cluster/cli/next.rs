//! `diff --next`

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::Site;
use e2e::objects::{config_map, secret};
use serde_json::json;

use super::{PASSWORD, shop};

#[test]
fn a_suspended_version_is_shown_masked_and_is_not_deployed() {
    let site = Site::shared();
    let mut shop = shop(site);
    let name = shop.name.clone();
    let next = || site.cli(&["diff", &name, "--next"]);
    let nothing = next();
    assert!(nothing.stderr.contains("no version is waiting"), "{nothing:#?}");
    assert_eq!(nothing.success(), "");

    shop.annotate_monitor("mooring.dev/suspend-reason", "stock taking");
    shop.wait_status("it is suspended", |status| status.to_string().contains("stock taking"));
    shop.manifests([config_map("settings", "two"), secret("login", &[("password", "battery-staple"), ("user", "u")])]);
    shop.apply();
    let shown = next();
    assert_eq!(shown.code, Some(1), "{shown:#?}");
    for line in ["-  value: one", "+  value: two", "login would be changed", "*** (desired)", "web would be deleted"] {
        assert!(shown.stdout.contains(line), "{line}: {}", shown.stdout);
    }
    for value in [PASSWORD, "battery-staple"] {
        assert!(!shown.stdout.contains(value) && !shown.stdout.contains(&BASE64_STANDARD.encode(value)));
    }
    assert_eq!((shop.value("settings"), shop.revisions().len()), ("one".into(), 1));
}

#[test]
fn a_staged_version_is_shown_and_one_that_would_be_refused_is_an_error() {
    let site = Site::shared();
    let mut shop = shop(site);
    let (name, deployed) = (shop.name.clone(), shop.deployment_id());
    let mut stage = |file: String| {
        let staged = format!("{}:staged", shop.file("new.yaml", file).content_name());
        shop.spec(json!({"deploymentID": deployed, "stagedDeploymentID": staged})).apply();
        site.cli(&["diff", &name, "--next"])
    };
    let shown = stage(config_map("new", "soon").to_string());
    assert!(shown.code == Some(1) && shown.stdout.contains("new would be created"), "{shown:#?}");
    assert!(!shown.stdout.contains("settings"), "{}", shown.stdout);
    let refused = stage("a: [".into());
    assert!(refused.code == Some(2) && refused.stderr.contains("new.yaml"), "{refused:#?}");
}
