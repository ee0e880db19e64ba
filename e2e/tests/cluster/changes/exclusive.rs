//! Fields that exclude each other, where a default, an edit or another owner is in the way.

use e2e::Kind;
use e2e::Site;
use e2e::kind::{DEPLOYMENT, SECRET, SERVICE};
use e2e::objects::{IMAGE, config_map, deployment, merged, object, secret, service};
use serde_json::{Value, json};

use super::{each_style, install, upgrade};
use crate::drift::{APP, plain, set, workload};

#[test]
fn a_strategy_a_variables_source_and_a_services_type_change_in_place() {
    let with_variable = |variable: Value| workload("edited", json!({}), json!({"env": [variable]}));
    let from_field =
        json!({"name": "WHO", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}});
    let typed = |name: &str, kind: &str| merged(service(name), json!({"spec": {"type": kind}}));
    let changed = [(DEPLOYMENT, "web"), (DEPLOYMENT, "edited"), (SERVICE, "inner"), (SERVICE, "alias")];
    for (style, mut bundle) in each_style() {
        let old = with_variable(json!({"name": "WHO", "value": "me"}));
        install(style, &mut bundle, [plain("web"), old, typed("inner", "NodePort"), typed("alias", "ClusterIP")]);
        bundle.edit(DEPLOYMENT, "edited", &set(APP, "env/0/value", json!("you")));
        bundle.edit(SERVICE, "inner", &json!({"spec": {"externalTrafficPolicy": "Local"}}));
        let uids = changed.map(|(kind, name)| bundle.uid(kind, name));

        let recreated = merged(plain("web"), json!({"spec": {"strategy": {"type": "Recreate"}}}));
        let alias = merged(typed("alias", "ExternalName"), json!({"spec": {"externalName": "localhost"}}));
        upgrade(&mut bundle, [recreated, with_variable(from_field.clone()), typed("inner", "ClusterIP"), alias]);
        let [web, edited, inner, alias] = changed.map(|(kind, name)| bundle.live(kind, name));
        assert_eq!(web["spec"]["strategy"], json!({"type": "Recreate"}));
        assert_eq!(edited.pointer(APP).unwrap()["env"], json!([from_field]));
        assert_eq!([&inner["spec"]["type"], &alias["spec"]["type"]], ["ClusterIP", "ExternalName"]);
        assert_eq!(changed.map(|(kind, name)| bundle.uid(kind, name)), uids);
    }
}

#[test]
fn a_copied_secret_follows_its_original_to_another_type() {
    let site = Site::shared();
    let mut bundle = site.bundle("retyped");
    let (name, original) = (bundle.name.clone(), secret(&bundle.name, &[("username", "u")]));
    site.upstream().create(&site.cluster_namespace, &original);
    bundle.options(json!({"downstreamResources": [{"kind": "Secret", "name": name}]}));
    bundle.manifests([config_map("settings", "one")]).deploy();

    site.upstream().delete(SECRET, &site.cluster_namespace, &name);
    site.upstream().create(&site.cluster_namespace, &merged(original, json!({"type": "kubernetes.io/basic-auth"})));
    bundle.spec(json!({"downstreamResourcesGeneration": 1})).apply();
    bundle.wait_object(SECRET, &name, "it has the new type", |live| live["type"] == "kubernetes.io/basic-auth");
    bundle
        .wait_status("it is echoed", |status| status["downstreamResourcesGeneration"] == 1 && bundle.is_ready(status));
}

#[test]
fn replicas_that_are_handed_to_an_autoscaler_keep_their_count() {
    let scaled = |replicas: Value| {
        merged(deployment("web", IMAGE), Value::from_iter([("spec", Value::from_iter([("replicas", replicas)]))]))
    };
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"scaleTargetRef": target, "maxReplicas": 5}});
    let autoscaler = object(Kind("autoscaling/v2", "HorizontalPodAutoscaler"), "web", spec);
    for (style, mut bundle) in each_style() {
        install(style, &mut bundle, [scaled(json!(2))]);
        upgrade(&mut bundle, [scaled(Value::Null), autoscaler.clone()]);
        assert_eq!(bundle.live(DEPLOYMENT, "web")["spec"]["replicas"], 2);
    }
}
