//! Edits that are drift. Each must be reported, and corrected to exactly what was deployed.

use e2e::kind::{CLUSTER_ROLE, CONFIG_MAP, ROLE, SECRET, SERVICE_ACCOUNT};
use e2e::objects::{config_map, crd, merged, object, service};
use e2e::{Bundle, Kind, Site};
use serde_json::{Value, json};

use super::{APP, POD, group, plain, remove, set, wait_drifted, workload};

/// An object, and an edit of it.
type Case = (Value, Value);

fn atomic_values(bundle: &Bundle) -> Vec<Case> {
    let in_pod = |name, pod| workload(name, pod, json!({}));
    let in_app = |name, container| workload(name, json!({}), container);
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let policy = json!({"spec": {"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]}});
    let policy = |name| object(Kind("networking.k8s.io/v1", "NetworkPolicy"), name, policy.clone());
    let more = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]});
    vec![
        (service("selector"), set("/spec/selector", "track", json!("old"))),
        (in_pod("node", json!({"nodeSelector": {"disk": "ssd"}})), set(POD, "nodeSelector/zone", json!("a"))),
        (in_pod("taint", json!({"tolerations": [{"key": "a"}]})), set(POD, "tolerations/-", json!({"key": "b"}))),
        (in_pod("effect", json!({"tolerations": [{"key": "a"}]})), set(POD, "tolerations/0/value", json!("b"))),
        (in_app("args", json!({"args": ["-a", "-b"]})), set(APP, "args/-", json!("--debug"))),
        (in_app("order", json!({"args": ["-a", "-b"]})), set(APP, "args", json!(["-b", "-a"]))),
        (in_app("no-args", json!({"args": []})), set(APP, "args", json!(["--debug"]))),
        (object(ROLE, "verbs", rules.clone()), set("/rules/0/verbs", "-", json!("delete"))),
        (object(ROLE, "no-rules", json!({"rules": []})), set("", "rules", json!([more]))),
        (object(CLUSTER_ROLE, &bundle.name, rules), set("/rules", "0", more)),
        (policy("ingress"), set("/spec/ingress", "-", json!({}))),
        (policy("all-pods"), set("/spec/podSelector", "matchLabels", json!({"app": "none"}))),
    ]
}

fn unions(_: &Bundle) -> Vec<Case> {
    let in_app = |name, container| workload(name, json!({}), container);
    let volume = |name, source| workload(name, json!({"volumes": [merged(json!({"name": "v"}), source)]}), json!({}));
    let (literal, from) = (
        json!([{"name": "A", "value": "1"}]),
        json!([{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]),
    );
    let strategy = |name, strategy: Value| merged(plain(name), json!({"spec": {"strategy": strategy}}));
    let host_path = json!([{"name": "v", "hostPath": {"path": "/data"}}]);
    let typed = |name, kind: &str| merged(service(name), json!({"spec": {"type": kind}}));
    vec![
        (volume("empty-dir", json!({"emptyDir": {}})), set(POD, "volumes", host_path)),
        (
            volume("source", json!({"configMap": {"name": "a"}})),
            set(POD, "volumes", json!([{"name": "v", "secret": {"secretName": "a"}}])),
        ),
        (in_app("value", json!({"env": literal})), set(APP, "env", from.clone())),
        (in_app("value-from", json!({"env": from})), set(APP, "env", literal)),
        (
            in_app("probe", json!({"livenessProbe": {"httpGet": {"port": 80}}})),
            set(APP, "livenessProbe", json!({"exec": {"command": ["true"]}})),
        ),
        (strategy("recreate", json!({"type": "Recreate"})), set("/spec", "strategy", json!({"type": "RollingUpdate"}))),
        (
            strategy("rolling", json!({"rollingUpdate": {"maxSurge": 2}})),
            set("/spec", "strategy", json!({"type": "Recreate"})),
        ),
        (typed("exposed", "ClusterIP"), set("/spec", "type", json!("NodePort"))),
        (
            object(
                Kind("policy/v1", "PodDisruptionBudget"),
                "budget",
                json!({"spec": {"minAvailable": 0, "selector": {"matchLabels": {"app": "none"}}}}),
            ),
            json!({"spec": {"minAvailable": null, "maxUnavailable": 1}}),
        ),
    ]
}

fn keyed_lists(_: &Bundle) -> Vec<Case> {
    let in_app = |name, container| workload(name, json!({}), container);
    let two = json!([{"name": "tcp", "port": 53}, {"name": "udp", "port": 53, "protocol": "UDP"}]);
    let dns = |name| merged(service(name), json!({"spec": {"ports": two}}));
    let port = json!({"ports": [{"name": "http", "containerPort": 80}]});
    let env = json!({"env": [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}]});
    let mount = json!({"volumeMounts": [{"name": "v", "mountPath": "/a"}]});
    let steps = json!({"initContainers": [{"name": "one", "image": "a"}, {"name": "two", "image": "b"}]});
    let swap = |list: String| json!([{"op": "move", "from": format!("{list}/1"), "path": format!("{list}/0")}]);
    vec![
        (service("port"), set("/spec/ports/0", "port", json!(81))),
        (service("protocol"), set("/spec/ports/0", "protocol", json!("UDP"))),
        (dns("lost-port"), remove("/spec/ports", "1")),
        (dns("twin-port"), set("/spec/ports/1", "name", json!("other"))),
        (in_app("container-port", port.clone()), set(APP, "ports/0/containerPort", json!(81))),
        (in_app("container-protocol", port), set(APP, "ports/0/protocol", json!("UDP"))),
        (in_app("lost-env", env.clone()), remove(APP, "env/0")),
        (in_app("env-order", env.clone()), swap(format!("{APP}/env"))),
        (in_app("all-env", env), remove(APP, "env")),
        (workload("steps", steps, json!({})), swap(format!("{POD}/initContainers"))),
        (workload("mount", json!({"volumes": [{"name": "v", "emptyDir": {}}]}), mount), remove(APP, "volumeMounts")),
    ]
}

fn single_values(_: &Bundle) -> Vec<Case> {
    let in_app = |name, container| workload(name, json!({}), container);
    let account = object(SERVICE_ACCOUNT, "account", json!({"automountServiceAccountToken": false}));
    let labelled = |name| merged(config_map(name, "one"), json!({"metadata": {"labels": {"a.b/c": "d"}}}));
    vec![
        (account, remove("", "automountServiceAccountToken")),
        (workload("false", json!({"hostNetwork": false}), json!({})), set(POD, "hostNetwork", json!(true))),
        (
            in_app("zero", json!({"securityContext": {"runAsUser": 0, "privileged": false}})),
            remove(APP, "securityContext"),
        ),
        (in_app("empty-env", json!({"env": [{"name": "A", "value": ""}]})), set(APP, "env/0/value", json!("1"))),
        (
            in_app("cpu", json!({"resources": {"limits": {"cpu": 0.5}}})),
            set(APP, "resources/limits/cpu", json!("501m")),
        ),
        (config_map("empty", ""), remove("", "data")),
        (config_map("number", "1.0"), set("/data", "value", json!("1"))),
        (object(CONFIG_MAP, "binary", json!({"binaryData": {"a": "AAE="}})), set("/binaryData", "a", json!("AAI="))),
        (object(SECRET, "text", json!({"stringData": {"a": "first"}})), set("/data", "a", json!("AAI="))),
        (labelled("label"), remove("/metadata/labels", "a.b~1c")),
        (labelled("all-labels"), remove("/metadata", "labels")),
        (labelled("set-label"), remove("/metadata/labels", "objectset.rio.cattle.io~1hash")),
    ]
}

fn custom_resources(bundle: &Bundle) -> Vec<Case> {
    let version = format!("{}/v1", group(bundle));
    let spec = json!({"spec": {"size": 1, "on": false, "parts": [{"name": "a"}], "deep": {"er": {"a": "b"}}}});
    let widget = |name| object(Kind(&version, "Widget"), name, spec.clone());
    vec![
        (widget("type"), set("/spec", "size", json!("1"))),
        (widget("false"), remove("/spec", "on")),
        (widget("element"), set("/spec/parts", "-", json!({"name": "b"}))),
        (widget("in-element"), set("/spec/parts/0", "extra", json!(true))),
        (widget("shape"), set("/spec", "deep", json!(["a"]))),
        (widget("spec"), remove("", "spec")),
        (crd(&group(bundle), "Widget"), set("/spec/versions/0", "deprecated", json!(true))),
    ]
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The live object, less what the server moves by itself.
fn body(bundle: &Bundle, object: &Value) -> Value {
    let moving = json!({"resourceVersion": null, "generation": null, "managedFields": null, "annotations": null});
    merged(bundle.live(Kind::of(object), name(object)), json!({"status": null, "metadata": moving}))
}

/// Edits all with correction off, switches it on, and edits all again.
fn are_reported_and_corrected(cases: fn(&Bundle) -> Vec<Case>, is_client_side: bool) {
    let mut bundle = Site::shared().bundle("fields");
    let cases = cases(&bundle);
    bundle.options(json!({"helm": {"takeOwnership": is_client_side}}));
    bundle.manifests(cases.iter().map(|(object, _)| object.clone())).deploy();
    let deployed: Vec<_> = cases.iter().map(|(object, _)| body(&bundle, object)).collect();
    let edit_all = |bundle: &Bundle| {
        for (object, edit) in &cases {
            bundle.edit(Kind::of(object), name(object), edit);
        }
    };
    let wait_restored = |bundle: &Bundle| {
        for then in &deployed {
            bundle.site.eventually(&format!("it is {then} again"), || body(bundle, then) == *then);
        }
        bundle.wait_ready();
    };

    edit_all(&bundle);
    wait_drifted(&bundle, &deployed.iter().map(name).collect::<Vec<_>>());
    bundle.correct_drift().apply();
    wait_restored(&bundle);
    edit_all(&bundle);
    wait_restored(&bundle);
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
}

#[test]
fn an_addition_to_an_atomic_list_or_map_is_drift() {
    are_reported_and_corrected(atomic_values, false);
}

#[test]
fn a_switch_between_fields_that_exclude_each_other_is_drift() {
    are_reported_and_corrected(unions, false);
}

#[test]
fn a_changed_key_or_a_lost_element_of_a_list_is_drift() {
    are_reported_and_corrected(keyed_lists, false);
}

#[test]
fn a_changed_or_removed_value_is_drift_even_if_it_was_empty() {
    are_reported_and_corrected(single_values, false);
}

#[test]
fn the_same_holds_for_custom_resources() {
    are_reported_and_corrected(custom_resources, false);
}

#[test]
fn the_same_holds_for_a_client_side_release() {
    let all = |bundle: &Bundle| [atomic_values, unions, single_values].iter().flat_map(|cases| cases(bundle)).collect();
    are_reported_and_corrected(all, true);
}
