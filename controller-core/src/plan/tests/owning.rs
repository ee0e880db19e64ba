use super::*;
use crate::api::keys::ReleaseKey;
use crate::plan::desired::{as_applied, normalise};
use crate::plan::ownership::{Holder, consolidation, holder};

#[test]
fn only_helms_annotations_prove_that_an_object_is_ours() {
    let release = ReleaseKey::new("ns", "shop");
    let held_by = |live: &Value| holder(live, &release, "default-shop");
    assert_eq!(held_by(&as_applied(json!({}), &release)), Holder::Us);
    assert!(matches!(held_by(&as_applied(json!({}), &ReleaseKey::new("else", "shop"))), Holder::Other(_)));
    assert_eq!(held_by(&owned(json!({}), &[("helm", json!({"f:data": {}}))])), Holder::UsUnmarked);
    assert_eq!(held_by(&owned(json!({}), &[("kubectl-create", json!({"f:data": {}}))])), Holder::Nobody);
}

#[test]
fn fields_of_fleets_agent_move_to_helm_without_the_defaults_that_it_owned() {
    let applied = json!({"apiVersion": "v1", "data": {"a": "1", "b": "1"}});
    let fleets = json!({"f:data": {".": {}, "f:b": {}}, "f:type": {}});
    let live = owned(
        json!({}),
        &[("helm", json!({"f:data": {"f:a": {}}})), ("fleetagent", fleets), ("other", json!({"f:x": {}}))],
    );
    let patch = consolidation(&live, &applied).unwrap();
    let entries = patch["metadata"]["managedFields"].as_array().unwrap();
    assert_eq!(entries.iter().map(|entry| &entry["manager"]).collect::<Vec<_>>(), ["helm", "other"]);
    assert_eq!(entries[0]["fieldsV1"], json!({"f:data": {"f:a": {}, "f:b": {}}}));
    assert_eq!(consolidation(&patch, &applied), None);
}

#[test]
fn string_data_becomes_data_in_the_object_and_in_its_ownership() {
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "eA=="}, "stringData": {"a": "1"}});
    normalise(&mut secret);
    assert_eq!(secret, json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "MQ=="}}));
    let patch = consolidation(&owned(json!({}), &[("helm", json!({"f:stringData": {"f:a": {}}}))]), &secret).unwrap();
    assert_eq!(patch["metadata"]["managedFields"][0]["fieldsV1"], json!({"f:data": {"f:a": {}}}));
}
