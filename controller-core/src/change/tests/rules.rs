//! The rules for deletion that no row of the other tables shows.

use serde_json::{Value, json};

use super::site::shop;
use crate::api::keys::ReleaseKey;
use crate::api::ledger::{ObjectEntry, Provenance};
use crate::api::marks;
use crate::api::object::Object;
use crate::change::deletion::DeleteDecision::{Delete, Keep};
use crate::change::deletion::{
    Candidate, DeleteDecision, DeleteReason, DeleteScope, Protection, RetentionTerms, Role, decide,
};
use crate::plan::desired;

fn object(kind: &str, name: &str, release: &str) -> Value {
    let namespace = if kind == "Namespace" { "" } else { "home" };
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    if !release.is_empty() {
        desired::mark_as_part_of(&mut object, &ReleaseKey::new("home", release));
    }
    object
}

/// One that the agent created, and that holds no data.
fn plain(role: Role, live: Value) -> Candidate {
    let entry = Some(ObjectEntry { provenance: Provenance::Created, since: 2, ..ObjectEntry::default() });
    Candidate { entry, holds_data: false, contents: Some(Vec::new()), ..Candidate::new(role, live) }
}

fn decide_for(release: ReleaseKey, reason: DeleteReason, candidates: &[Candidate]) -> Vec<DeleteDecision> {
    let retention = RetentionTerms { bundle: "shop".into(), ..RetentionTerms::default() };
    decide(&DeleteScope { release, reason, new_owners: Vec::new(), retention }, candidates)
}

fn decision(reason: DeleteReason, candidate: Candidate) -> DeleteDecision {
    decide_for(shop(), reason, &[candidate])[0]
}

fn remains(needed: Option<&[(&str, &str)]>) -> DeleteReason {
    let needed = needed.map(|all| all.iter().map(|(kind, name)| ((*kind).into(), (*name).into())).collect());
    DeleteReason::Remains { needed, namespace: true }
}

#[test]
fn a_namespace_stays_for_what_must_outlive_it_by_every_road() {
    let (mut kept, mut record) = (object("ConfigMap", "kept", ""), object("Secret", "sh.helm.release.v1.other.v1", ""));
    kept.set_annotation(marks::RESOURCE_POLICY, "keep");
    record.set_meta("labels", json!({"owner": "helm", "name": "other"}));
    let (mut made, mut leaving) = (object("Pod", "made", "other"), object("ConfigMap", "leaving", "other"));
    made.set_meta("ownerReferences", json!([{"controller": true}]));
    leaving.set_meta("deletionTimestamp", "2026-01-01T00:00:00Z");
    for (reason, role) in [
        (DeleteReason::Uninstall, Role::Leaving),
        (DeleteReason::Deploy { force: false }, Role::Leaving),
        (DeleteReason::Rollback { to: 1 }, Role::Leaving),
        (remains(None), Role::Namespace),
        (DeleteReason::Expiry { uid: String::new() }, Role::Retained),
    ] {
        let judge = |contents| {
            decision(reason.clone(), Candidate { contents, ..plain(role, object("Namespace", "home", "shop")) })
        };
        assert_eq!(judge(Some(vec![object("ServiceAccount", "default", ""), made.clone(), leaving.clone()])), Delete);
        assert_ne!(judge(None), Delete);
        for inside in
            [kept.clone(), record.clone(), object("ConfigMap", "theirs", "other"), object("ConfigMap", "left", "shop")]
        {
            assert_eq!(judge(Some(vec![inside.clone()])), Keep(Protection::Occupied), "{reason:?} {inside}");
        }
    }
}

#[test]
fn a_namespace_goes_with_the_objects_that_go_too() {
    let inside = object("ConfigMap", "own", "shop");
    let home =
        Candidate { contents: Some(vec![inside.clone()]), ..plain(Role::Leaving, object("Namespace", "home", "shop")) };
    assert_eq!(decide_for(shop(), DeleteReason::Uninstall, &[home, plain(Role::Leaving, inside)]), [Delete; 2]);
}

#[test]
fn no_correction_or_sweep_deletes_what_may_hold_data() {
    let correction = DeleteReason::Correction { prune: true, force: true };
    for (reason, role) in
        [(correction.clone(), Role::Replaced), (correction, Role::Extra), (DeleteReason::Orphan, Role::Extra)]
    {
        let live = object("Widget", "db", "shop");
        assert_eq!(decision(reason.clone(), plain(role, live.clone())), Delete);
        assert_eq!(decision(reason, Candidate::new(role, live)), Keep(Protection::Irreplaceable));
    }
}

#[test]
fn an_object_is_made_anew_only_on_request_and_only_if_it_is_ours() {
    let job = |asks: &str, release| Candidate {
        stored: json!({"metadata": {"annotations": {marks::RECREATE: asks}}}),
        ..plain(Role::Replaced, object("Job", "task", release))
    };
    let deploy = || DeleteReason::Deploy { force: false };
    assert_eq!(decision(deploy(), job("false", "shop")), Keep(Protection::NotAllowed));
    assert_eq!(decision(deploy(), job("true", "shop")), Delete);
    assert_eq!(decision(deploy(), job("true", "other")), Keep(Protection::Foreign));
}

#[test]
fn forgetting_a_release_deletes_only_its_own_records() {
    let record = |name| {
        let mut secret = object("Secret", "record", "");
        secret.set_meta("labels", json!({"owner": "helm", "name": name}));
        Candidate::new(Role::Record, secret)
    };
    assert_eq!(decision(DeleteReason::Forget, record("shop")), Delete);
    assert_eq!(decision(DeleteReason::Forget, record("other")), Keep(Protection::Foreign));
    let own = plain(Role::Leaving, object("ConfigMap", "own", "shop"));
    assert_eq!(decision(DeleteReason::Forget, own), Keep(Protection::NotAllowed));
}

#[test]
fn a_copy_stays_while_another_bundle_may_need_it() {
    let mut copy = object("Secret", "login", "");
    copy.set_label(marks::COPIED_FOR, "shop");
    let judge = |needed| decision(remains(needed), plain(Role::Copy, copy.clone()));
    assert_eq!(judge(Some(&[("configmap", "login")])), Delete);
    assert_eq!([judge(Some(&[("secret", "login")])), judge(None)], [Keep(Protection::Needed); 2]);
}

#[test]
fn system_namespaces_are_protected() {
    let is_deleted = |name: &str| {
        let namespace = plain(Role::Namespace, object("Namespace", name, ""));
        decide_for(ReleaseKey::new(name, "shop"), remains(None), &[namespace]) == [Delete]
    };
    assert!(!["default", "kube-system", "fleet-local", "cattle-system"].into_iter().any(is_deleted));
    assert!(["defaults", "kubeflow", "shop"].into_iter().all(is_deleted));
}
