//! Hooks with no name of their own, and objects that become hooks.

use e2e::kind::{CONFIG_MAP, JOB};
use e2e::objects::{IMAGE, annotated, config_map, hook, merged};
use serde_json::json;

use super::{each_style, install, upgrade};

#[test]
fn a_hook_with_a_generated_name_runs_anew_each_time() {
    let unnamed = json!({"metadata": {"name": null, "generateName": "migrate-"}});
    let migrate = merged(hook("", "pre-install,pre-upgrade", IMAGE), unnamed);
    for (style, mut bundle) in each_style().take(2) {
        install(style, &mut bundle, [config_map("settings", "one"), migrate.clone()]);
        upgrade(&mut bundle, [config_map("settings", "two"), migrate.clone()]);
        assert_eq!(bundle.site.downstream().list(JOB, &bundle.namespace, "").len(), 2);
    }
}

#[test]
fn an_object_becomes_a_hook_and_an_object_again() {
    let beside = |object| [config_map("other", ""), object];
    for (style, mut bundle) in each_style() {
        install(style, &mut bundle, beside(config_map("settings", "one")));
        upgrade(&mut bundle, beside(annotated(config_map("settings", "two"), "helm.sh/hook", "pre-upgrade")));
        assert_eq!(bundle.value("settings"), "two");
        upgrade(bundle.correct_drift(), beside(config_map("settings", "three")));
        bundle.delete_object(CONFIG_MAP, "settings");
        bundle.wait_value("settings", "three");
    }
}
