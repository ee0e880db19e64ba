//! CRDs that change or arrive with an upgrade.

use e2e::kind::CRD;
use e2e::objects::{config_map, crd, object};
use e2e::{Kind, Site};
use serde_json::{Value, json};

use super::{each_style, install, upgrade};
use crate::bundles::yaml;
use crate::drift::group;

#[test]
fn a_crd_and_its_instance_gain_a_field_together() {
    for (style, mut bundle) in each_style() {
        let group = group(&bundle);
        let version = format!("{group}/v1");
        let with = |fields: &[&str]| {
            let each = |value: Value| fields.iter().map(|field| (*field, value.clone())).collect::<Value>();
            let spec = json!({"type": "object", "properties": each(json!({"type": "integer"}))});
            let mut definition = crd(&group, "Widget");
            definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
                json!({"type": "object", "properties": {"spec": spec}});
            [definition, object(Kind(&version, "Widget"), "main", json!({"spec": each(json!(1))}))]
        };
        install(style, &mut bundle, with(&["size"]));
        upgrade(&mut bundle, with(&["size", "weight"]));
        assert_eq!(bundle.live(Kind(&version, "Widget"), "main")["spec"], json!({"size": 1, "weight": 1}));
    }
}

#[test]
fn a_crd_that_is_new_in_the_crds_folder_arrives_on_upgrade_and_comes_back_when_it_is_lost() {
    let mut bundle = Site::shared().bundle("crds-folder");
    let group = group(&bundle);
    let (version, name) = (format!("{group}/v1"), format!("widgets.{group}"));
    let widget = Kind(&version, "Widget");
    bundle.chart([config_map("settings", "one")]).correct_drift().deploy();
    bundle.file("crds/widget.yaml", yaml(&crd(&group, "Widget")));
    upgrade(&mut bundle, [object(widget, "main", json!({}))]);

    let uid = bundle.uid(CRD, &name);
    bundle.delete_object(CRD, &name);
    bundle.wait_object(CRD, &name, "it is made anew", |live| live["metadata"]["uid"] != uid);
    bundle.wait_object(widget, "main", "it is back", |_| true);
    bundle.wait_ready();
}
