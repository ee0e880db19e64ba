//! The same object in another `apiVersion`.

use e2e::Kind;
use e2e::kind::CRD;
use e2e::objects::{crd, merged, object};
use serde_json::json;

use super::{each_style, install, upgrade};
use crate::drift::group;

#[test]
fn an_object_moves_to_a_version_with_other_fields() {
    let [old, new] = ["autoscaling/v1", "autoscaling/v2"].map(|version| Kind(version, "HorizontalPodAutoscaler"));
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"});
    let with =
        |kind, rest| [merged(object(kind, "web", json!({"spec": {"scaleTargetRef": target, "maxReplicas": 2}})), rest)];
    let memory = json!({"name": "memory", "target": {"type": "Utilization", "averageUtilization": 70}});
    let metrics = json!([{"type": "Resource", "resource": memory}]);
    for (style, mut bundle) in each_style() {
        install(style, &mut bundle, with(old, json!({"spec": {"targetCPUUtilizationPercentage": 50}})));
        let uid = bundle.uid(old, "web");
        upgrade(&mut bundle, with(new, json!({"spec": {"metrics": metrics}})));
        assert_eq!((bundle.uid(new, "web"), &bundle.live(new, "web")["spec"]["metrics"]), (uid, &metrics));
    }
}

#[test]
fn an_object_moves_on_from_a_version_that_is_no_longer_served() {
    for (style, mut bundle) in each_style() {
        let (cluster, group) = (bundle.site.downstream(), group(&bundle));
        let mut definition = crd(&group, "Widget");
        let first = merged(definition["spec"]["versions"][0].clone(), json!({"name": "v1beta1", "storage": false}));
        definition["spec"]["versions"].as_array_mut().unwrap().push(first);
        cluster.create("", &definition);
        let versions = ["v1beta1", "v1"].map(|version| format!("{group}/{version}"));
        let [old, new] = versions.each_ref().map(|version| Kind(version, "Widget"));
        install(style, &mut bundle, [object(old, "main", json!({"spec": {"size": 1}}))]);
        let uid = bundle.uid(old, "main");

        let retire = json!([{"op": "replace", "path": "/spec/versions/1/served", "value": false}]);
        bundle.edit(CRD, &format!("widgets.{group}"), &retire);
        bundle.wait_gone(old, "main");
        upgrade(&mut bundle, [object(new, "main", json!({"spec": {"size": 2}}))]);
        assert_eq!((bundle.uid(new, "main"), &bundle.live(new, "main")["spec"]), (uid, &json!({"size": 2})));
    }
}
