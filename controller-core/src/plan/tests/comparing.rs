use super::*;
use crate::api::drift_monitor::DriftMonitorSpec;
use crate::api::keys::ObjectKey;
use crate::api::lenient;
use crate::plan::managers::DeployWrites;

/// The corrected `spec`, or `None` if nothing differs. `owners` are of fields under `spec`.
fn corrected(desired: &Value, live: &Value, owners: &[(&str, Value)], policy: Policy<'_>) -> Option<Value> {
    let owners: Vec<_> = owners.iter().map(|(manager, fields)| (*manager, json!({"f:spec": fields}))).collect();
    compare(&json!({"spec": desired}), &owned(json!({"spec": live}), &owners), policy)
        .map(|found| found.target["spec"].clone())
}

fn policy(rules: &IgnoreRules) -> Policy<'_> {
    Policy { rules, trusted: Some(DeployWrites::ALL), widen: false }
}

fn plainly(desired: &Value, live: &Value, owners: &[(&str, Value)]) -> Option<Value> {
    corrected(desired, live, owners, policy(&IgnoreRules::default()))
}

#[test]
fn a_field_that_we_still_own_is_the_servers_spelling_unless_helm_was_run_by_hand() {
    let (desired, live) = (json!({"cpu": "1000m", "off": false}), json!({"cpu": "1"}));
    let owners = [("helm", json!({"f:cpu": {}, "f:off": {}}))];
    assert_eq!(plainly(&desired, &live, &owners), None);
    assert_eq!(
        corrected(&desired, &live, &owners, Policy { trusted: None, ..policy(&IgnoreRules::default()) }),
        Some(desired)
    );
}

#[test]
fn a_write_under_helms_name_is_an_edit_if_no_deploy_can_have_made_it() {
    let deployed_at = "2026-01-01T00:00:00Z".parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_second();
    let authors = |manager, until, server_side| {
        let live = owned(json!({"data": {"a": "2"}}), &[(manager, json!({"f:data": {"f:a": {}}}))]);
        let policy =
            Policy { rules: &IgnoreRules::default(), trusted: Some(DeployWrites { until, server_side }), widen: false };
        compare(&json!({"data": {"a": "1"}}), &live, policy).map(|found| found.authors().remove(0).manager)
    };
    assert_eq!((authors("helm", deployed_at, true), authors("fleetagent", deployed_at, false)), (None, None));
    assert_eq!(authors("helm", deployed_at - 1, true).unwrap(), "helm", "it is later than the deploy");
    assert_eq!(
        authors("fleetagent", deployed_at, true).unwrap(),
        "fleetagent",
        "it is a patch, and the deploy applied"
    );
}

#[test]
fn an_edit_names_its_author_and_a_removal_names_nobody() {
    let live = owned(
        json!({"data": {"a": "2", "theirs": "1"}}),
        &[("kubectl-edit", json!({"f:data": {"f:a": {}, "f:theirs": {}}}))],
    );
    let found = compare_with(&json!({"data": {"a": "1", "b": "1"}}), &live, &IgnoreRules::default()).unwrap();
    assert_eq!(found.target["data"], json!({"a": "1", "b": "1", "theirs": "1"}));
    let authors = found.authors();
    assert_eq!(
        (authors.len(), authors[0].manager.as_str(), &authors[0].fields),
        (1, "kubectl-edit", &vec!["/data/a".to_owned()])
    );
}

#[test]
fn an_addition_is_drift_only_inside_an_atomic_value() {
    let (desired, live) = (json!({"selector": {"app": "a"}}), json!({"selector": {"app": "a", "more": "b"}}));
    assert_eq!(plainly(&desired, &live, &[("operator", json!({"f:selector": {}}))]), Some(desired.clone()));
    assert_eq!(plainly(&desired, &live, &[("operator", json!({"f:selector": {"f:more": {}}}))]), None);
}

#[test]
fn a_sidecar_stays_and_does_not_shift_what_a_pointer_means() {
    let desired = json!({"containers": [{"name": "main", "image": "a:1", "tty": true}]});
    let live =
        json!({"containers": [{"name": "proxy", "image": "p:1"}, {"name": "main", "image": "a:2", "tty": false}]});
    let owners = [("kubectl", json!({"f:containers": {r#"k:{"name":"main"}"#: {"f:image": {}, "f:tty": {}}}}))];
    let target = corrected(&desired, &live, &owners, policy(&ignoring(&["/spec/containers/0/image"])));
    assert_eq!(
        target,
        Some(json!({"containers": [{"name": "proxy", "image": "p:1"}, {"name": "main", "image": "a:2", "tty": true}]}))
    );
}

#[test]
fn a_port_whose_key_was_edited_is_changed_back_in_place() {
    let desired = json!({"ports": [{"name": "http", "port": 80}]});
    let live = json!({"ports": [{"name": "http", "port": 81, "protocol": "UDP", "targetPort": 81}]});
    let element = json!({".": {}, "f:name": {}, "f:port": {}, "f:protocol": {}});
    let owners = [("kubectl", json!({"f:ports": {r#"k:{"port":81,"protocol":"UDP"}"#: element}}))];
    assert_eq!(plainly(&desired, &live, &owners), Some(desired.clone()));
}

#[test]
fn an_element_that_a_person_renamed_is_renamed_back_and_a_controllers_twin_stays() {
    let (desired, twin) = (json!({"name": "a", "value": "1"}), json!({"name": "b", "value": "1"}));
    let fields = json!({"f:env": {r#"k:{"name":"b"}"#: {".": {}, "f:name": {}, "f:value": {}}}});
    let by = |manager| plainly(&json!({"env": [desired]}), &json!({"env": [twin]}), &[(manager, fields.clone())]);
    assert_eq!(by("kubectl-edit"), Some(json!({"env": [desired]})));
    assert_eq!(by("injector"), Some(json!({"env": [desired, twin]})));
}

#[test]
fn order_counts_for_init_containers_only() {
    let named = |names: [&str; 2]| json!(names.map(|name| json!({"name": name})));
    let (desired, live) = (named(["a", "b"]), named(["b", "a"]));
    assert_eq!(plainly(&json!({"volumes": desired}), &json!({"volumes": live}), &[]), None);
    assert_eq!(
        plainly(&json!({"initContainers": desired}), &json!({"initContainers": live}), &[]),
        Some(json!({"initContainers": desired}))
    );
}

#[test]
fn a_placeholder_may_be_filled_by_a_controller_but_not_by_hand() {
    let fill = |manager| plainly(&json!({"host": ""}), &json!({"host": "a"}), &[(manager, json!({"f:host": {}}))]);
    assert_eq!(fill("router"), None);
    assert_eq!(fill("kubectl-edit"), Some(json!({"host": ""})));
}

#[test]
fn widening_drops_the_rival_of_a_drifted_field() {
    let (desired, live) = (json!({"emptyDir": {}}), json!({"hostPath": {"path": "/"}}));
    let owners = [("kubectl", json!({"f:hostPath": {".": {}, "f:path": {}}}))];
    assert_eq!(plainly(&desired, &live, &owners), Some(json!({"emptyDir": {}, "hostPath": {"path": "/"}})));
    assert_eq!(
        corrected(&desired, &live, &owners, Policy { widen: true, ..policy(&IgnoreRules::default()) }),
        Some(desired)
    );
}

#[test]
fn strict_mode_undoes_what_people_added_and_nothing_else() {
    let live = json!({"debug": true, "injected": true, "annotations": {"kubectl.kubernetes.io/restartedAt": "now"}});
    let by_hand = json!({"f:debug": {}, "f:annotations": {".": {}, "f:kubectl.kubernetes.io/restartedAt": {}}});
    let owners = [("k9s", by_hand), ("operator", json!({"f:injected": {}}))];
    assert_eq!(plainly(&json!({"a": null}), &live, &owners), None);
    let target =
        corrected(&json!({"a": null}), &live, &owners, policy(&IgnoreRules { strict: true, ..IgnoreRules::default() }));
    assert_eq!(target, Some(json!({"injected": true, "annotations": {"kubectl.kubernetes.io/restartedAt": "now"}})));
}

#[test]
fn the_server_settles_only_the_fields_that_were_in_question() {
    let live = owned(json!({"spec": {"cpu": "1", "mode": "red"}}), &[]);
    let local =
        compare_with(&json!({"spec": {"cpu": "1000m", "mode": "blue"}}), &live, &IgnoreRules::default()).unwrap();
    let answer = |mode| json!({"spec": {"cpu": "1", "mode": mode, "webhookTime": "now"}});
    assert!(local.clone().confirmed_by(&answer("red"), &live).is_none());
    assert_eq!(local.confirmed_by(&answer("blue"), &live).unwrap().target["spec"], json!({"cpu": "1", "mode": "blue"}));
}

#[test]
fn rules_select_by_name_or_pattern_and_a_malformed_one_cancels_no_other() {
    let spec: DriftMonitorSpec = lenient::decode(json!({
        "comparePatches": [
            {"kind": "ConfigMap", "name": "web", "jsonPointers": ["data", "/data/a"]},
            {"name": "^tmp-", "operations": [{"op": "ignore"}]},
            {"name": "(", "operations": [{"op": "ignore"}]},
        ],
        "ignoreRules": [{"kind": "ConfigMap", "managers": ["operator"], "paths": ["/data/*"]}],
    }))
    .unwrap();
    let rules = |name| IgnoreRules::for_object(&spec, &ObjectKey::new("v1", "ConfigMap", "ns", name), &Value::Null);
    assert_eq!([rules("web").paths.len(), rules("web-2").paths.len()], [1, 0]);
    assert_eq!([rules("tmp-1").whole_object, rules("web").whole_object], [true, false]);
    assert_eq!(IgnoreRules::problems_in(&spec.compare_patches).len(), 2);
    let edited_by = |manager| owned(json!({"data": {"b": "2"}}), &[(manager, json!({"f:data": {"f:b": {}}}))]);
    let differs = |manager| compare_with(&json!({"data": {"b": "1"}}), &edited_by(manager), &rules("web")).is_some();
    assert_eq!([differs("operator"), differs("kubectl")], [false, true]);
}
