use serde_json::json;

use super::*;

fn shop() -> ReleaseKey {
    ReleaseKey::new("home", "shop")
}

fn object(kind: &str, name: &str, release: &str) -> Value {
    let namespace = if kind == "Namespace" { "" } else { "home" };
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}});
    if !release.is_empty() {
        desired::mark_as_part_of(&mut object, &ReleaseKey::new("home", release));
    }
    object
}

fn with(mut object: Value, key: &str, value: &str) -> Value {
    object.set_annotation(key, value);
    object
}

fn ruling(ground: Ground, candidate: Candidate) -> Option<Protection> {
    clear(&Warrant::new(&shop(), ground), vec![candidate]).protected().first().map(|(_, why)| *why)
}

fn remains(needed: Option<&[(&str, &str)]>) -> Ground {
    let needed = needed.map(|all| all.iter().map(|(kind, name)| ((*kind).into(), (*name).into())).collect());
    Ground::Remains { bundle: "shop".into(), needed, namespace: true }
}

#[test]
fn a_namespace_stays_for_what_must_outlive_it_by_every_road() {
    let kept = with(object("PersistentVolumeClaim", "data", ""), marks::RESOURCE_POLICY, "keep");
    let mut record = object("Secret", "sh.helm.release.v1.other.v1", "");
    record.set_meta("labels", json!({"owner": "helm", "name": "other"}));
    let (mut made, mut leaving) = (object("Pod", "made", "other"), object("ConfigMap", "leaving", "other"));
    made.set_meta("ownerReferences", json!([{"controller": true}]));
    leaving.set_meta("deletionTimestamp", "2026-01-01T00:00:00Z");
    let roads = [
        (Ground::Uninstall, Role::Leaving),
        (Ground::Deploy { force: false }, Role::Leaving),
        (remains(None), Role::Namespace),
    ];
    for (ground, role) in roads {
        let judge = |contents| {
            ruling(ground.clone(), Candidate { contents, ..Candidate::new(role, object("Namespace", "home", "shop")) })
        };
        assert_eq!(judge(Some(vec![object("ServiceAccount", "default", ""), made.clone(), leaving.clone()])), None);
        assert_eq!(judge(None), Some(Protection::Occupied));
        for inside in
            [kept.clone(), record.clone(), object("ConfigMap", "theirs", "other"), object("ConfigMap", "left", "shop")]
        {
            assert_eq!(judge(Some(vec![inside.clone()])), Some(Protection::Occupied), "{ground:?} {inside}");
        }
    }
}

#[test]
fn a_namespace_goes_with_the_objects_that_go_too() {
    let inside = object("ConfigMap", "own", "shop");
    let home = Candidate {
        contents: Some(vec![inside.clone()]),
        ..Candidate::new(Role::Leaving, object("Namespace", "home", "shop"))
    };
    let clearance = clear(&Warrant::new(&shop(), Ground::Uninstall), vec![home, Candidate::new(Role::Leaving, inside)]);
    assert_eq!(clearance.deletions().len(), 2);
}

#[test]
fn data_goes_only_when_it_leaves_the_bundle() {
    let claim = |role| Candidate {
        stored: with(json!({}), marks::RECREATE, "true"),
        ..Candidate::new(role, object("PersistentVolumeClaim", "data", "shop"))
    };
    assert_eq!(ruling(Ground::Deploy { force: false }, claim(Role::Leaving)), None);
    assert_eq!(ruling(Ground::Uninstall, claim(Role::Leaving)), None);
    for (ground, role) in [
        (Ground::Rollback, Role::Leaving),
        (Ground::Rollback, Role::Replaced),
        (Ground::Deploy { force: true }, Role::Replaced),
        (Ground::Deploy { force: true }, Role::Extra),
        (Ground::Correction { prune: true, force: true }, Role::Replaced),
        (Ground::Orphan, Role::Extra),
    ] {
        assert_eq!(ruling(ground, claim(role)), Some(Protection::Irreplaceable));
    }
}

#[test]
fn an_object_is_made_anew_only_on_request() {
    let job = |asks| Candidate {
        stored: with(json!({}), marks::RECREATE, asks),
        ..Candidate::new(Role::Replaced, object("Job", "task", "shop"))
    };
    assert_eq!(ruling(Ground::Deploy { force: false }, job("false")), Some(Protection::Unwarranted));
    assert_eq!(ruling(Ground::Deploy { force: false }, job("true")), None);
    assert_eq!(ruling(Ground::Deploy { force: true }, job("false")), None);
    let theirs = Candidate::new(Role::Replaced, object("Job", "task", "other"));
    assert_eq!(ruling(Ground::Deploy { force: true }, theirs), Some(Protection::Foreign));
}

#[test]
fn forgetting_a_release_clears_only_its_own_records() {
    let record = |name| {
        let mut secret = object("Secret", "record", "");
        secret.set_meta("labels", json!({"owner": "helm", "name": name}));
        Candidate::new(Role::Record, secret)
    };
    assert_eq!(ruling(Ground::Forget, record("shop")), None);
    assert_eq!(ruling(Ground::Forget, record("other")), Some(Protection::Foreign));
    let own = Candidate::new(Role::Leaving, object("ConfigMap", "own", "shop"));
    assert_eq!(ruling(Ground::Forget, own), Some(Protection::Unwarranted));
}

#[test]
fn a_copy_stays_while_another_bundle_may_need_it() {
    let mut copy = object("Secret", "login", "");
    copy.set_label(marks::COPIED_FOR, "shop");
    let judge = |needed| ruling(remains(needed), Candidate::new(Role::Copy, copy.clone()));
    assert_eq!(judge(Some(&[("configmap", "login")])), None);
    assert_eq!([judge(Some(&[("secret", "login")])), judge(None)], [Some(Protection::Needed); 2]);
}

#[test]
fn system_namespaces_are_protected() {
    assert!(["default", "kube-system", "fleet-local", "cattle-system"].into_iter().all(is_system_namespace));
    assert!(!["defaults", "kubeflow", "shop"].into_iter().any(is_system_namespace));
}
