use serde_json::{Value, json};

use super::site::{Says, Site, assert_rows, shop};
use crate::api::keys::ObjectKey;
use crate::api::ledger::Provenance::{Adopted, Created};
use crate::api::ledger::{CopyChange, ObjectEntry};
use crate::api::marks;
use crate::api::revision::Trust;
use crate::change::copies::Copies;
use crate::change::deletion::DeleteReason;
use crate::change::rollback::RollbackChange;
use crate::change::transition::{Action, Transition};
use crate::change::{Change, Round, recovery};

fn roll_back_in(site: &Site, round: Round) -> String {
    let transition = site.transition(Action::Rollback, site.manifest(1));
    site.plan(DeleteReason::Rollback { to: 1 }, &transition, |change, facts| {
        RollbackChange { change, to: 1, relatives: &[], round }.plan(facts)
    })
}

fn roll_back(site: &Site) -> String {
    roll_back_in(site, Round::First)
}

#[test]
fn what_goes_back() {
    assert_rows(&[
        (
            "what the bad revision created goes",
            roll_back(&Site::after(&["web", "web! map"])),
            "ledger [web map], record 2 shows [web map], helm deletes map",
        ),
        (
            "also what an earlier bad one did",
            roll_back(&Site::after(&["web", "web! map", "web!"]).finding("map", "shop").entry("map", Created, 2)),
            "ledger [web map], delete map, record 3 shows [web], helm",
        ),
        (
            "what it only adopted is let go",
            roll_back(&Site::after(&["web", "web! map"]).entry("map", Adopted, 2)),
            "ledger [web], let go map, record 2 shows [web], helm",
        ),
        (
            "a claim that it dropped is taken back",
            roll_back(&Site::after(&["web claim", "web!"]).finding("claim", "shop").entry("claim", Created, 1)),
            "ledger [web claim], record 2 shows [web claim], helm",
        ),
        (
            "what it created anew is created anew",
            roll_back(&Site::after(&["job", "job!"]).saying("job", Says::Immutable).entry("job", Created, 2)),
            "ledger [job], record 2 shows [job], delete job, await end of job, helm",
        ),
        ("its webhook goes first", roll_back(&Site::after(&["web", "web! webhook"])), "delete webhook, plan again"),
        ("or goes back first", roll_back(&Site::after(&["web webhook", "web! webhook!"])), "apply webhook, plan again"),
        (
            "its CRD goes back before the instance is judged",
            roll_back(&Site::after(&["crd db", "crd! db!"]).saying("db", Says::Invalid)),
            "apply crd, await Database, plan again",
        ),
        (
            "a record that lacks objects is not gone back to",
            roll_back(&Site::after(&["web", "web!"]).with(|site| site.history[0].trust = Trust::Damaged)),
            "Transient: Helm's record of revision 1 is not as the agent wrote it",
        ),
        (
            "one with more in it is cleaned first",
            roll_back(
                &Site::after(&["web", "web!"])
                    .with(|site| (site.history[0].trust, site.history[0].is_plain) = (Trust::Padded, false)),
            ),
            "ledger [web], record 1 shows [web], record 2 shows [web], helm",
        ),
    ]);
}

#[test]
fn what_stays() {
    let grown = |says| Site::after(&["web db", "web! db!"]).saying("db", says);
    let rest_goes_back = "ledger [web db], record 1 shows [web], record 2 shows [web], helm";
    assert_rows(&[
        ("a database that has grown", roll_back(&grown(Says::Immutable).owning_a_claim("db")), rest_goes_back),
        (
            "also before it has a claim, since it was changed in place",
            roll_back(&grown(Says::Immutable)),
            rest_goes_back,
        ),
        (
            "also if it was created anew",
            roll_back(&grown(Says::Immutable).owning_a_claim("db").entry("db", Created, 2)),
            rest_goes_back,
        ),
        ("a resource whose operator denies the way back", roll_back(&grown(Says::Denied)), rest_goes_back),
        (
            "but not on the word of a schema that may be stale",
            roll_back_in(&grown(Says::Invalid), Round::Settling),
            "Transient: the API server does not use the restored CRDs yet",
        ),
        (
            "a claim that the bad revision created",
            roll_back(&Site::after(&["web", "web! claim"])),
            "ledger [web claim=stays], record 2 shows [web], helm",
        ),
        (
            "and a CRD",
            roll_back(&Site::after(&["web", "web! crd"])),
            "ledger [web crd=stays], record 2 shows [web], helm",
        ),
        (
            "a denied workload is tried again instead",
            roll_back(&Site::after(&["web", "web!"]).saying("web", Says::Denied)),
            "Transient: the API server refuses deployment.apps home/web: admission webhook \"theirs\" denied the request",
        ),
    ]);
}

fn secret(namespace: &str, name: &str, text: &str) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "labels": {marks::COPIED_FOR: "shop"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"text": text}})
}

fn copies(change: Change<'_>) -> Copies<'_> {
    Copies { scope: change.scope, ledger: change.ledger, agent_namespace: "agent" }
}

#[test]
fn copies_go_back_too() {
    let key = ObjectKey::of(&secret("home", "login", ""));
    let site = |provenance, backup: Option<&str>| {
        Site::after(&["", ""]).with(|site| {
            site.live.extend(
                [secret("home", "login", "new"), secret("agent", "backup", "old")]
                    .map(|each| (ObjectKey::of(&each), each)),
            );
            site.ledger.copies.push(ObjectEntry { key: key.clone(), provenance, ..ObjectEntry::default() });
            site.ledger.copy_changes.push(CopyChange {
                revision: 2,
                key: key.clone(),
                backup: backup.map(String::from),
            });
        })
    };
    let none = &Transition::new(Action::Rollback, &shop(), Vec::new(), Vec::new(), false);
    let restore = |site: Site| {
        site.plan(DeleteReason::Rollback { to: 1 }, none, |change, facts| copies(change).plan_restoring(1, facts))
    };
    let write = |site: Site| {
        let originals = [secret("manager", "login", "newer")];
        site.plan(DeleteReason::Copying, none, |change, facts| {
            copies(change).plan_writing(&originals, false, Some((3, change.history)), facts)
        })
    };
    let remove = |site: Site| {
        let reason = DeleteReason::Remains { needed: Some([].into()), namespace: false };
        site.plan(reason, none, |change, _| Ok(copies(change).plan_removal(&[secret("home", "login", "new")])))
    };
    let persons = Site::after(&[""]).with(|site| {
        let mut theirs = secret("home", "login", "theirs");
        theirs["metadata"]["labels"] = json!({});
        site.live.insert(key.clone(), theirs);
    });
    assert_rows(&[
        (
            "the old content is stored first",
            write(site(Created, None)),
            "back up, ledger [login], write login as newer",
        ),
        ("a person's Secret is only adopted", write(persons), "back up, ledger [login=Adopted], write login as newer"),
        ("a changed copy is restored", restore(site(Created, Some("backup"))), "write login as old"),
        ("a new one is deleted", restore(site(Created, None)), "delete login"),
        ("a copy goes with its bundle", remove(site(Created, None)), "delete login"),
        ("a Secret that it overwrote does not", remove(site(Adopted, None)), ""),
    ]);
}

#[test]
fn only_a_pod_that_holds_its_stateful_set_up_is_deleted() {
    let set = json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"uid": "set", "generation": 3},
        "status": {"observedGeneration": 3, "currentRevision": "current", "updateRevision": "next"},
    });
    let is_stuck = |set: &Value, hash: &str, ready: &str, state: Value| {
        let pod = json!({
            "metadata": {"name": "db-0", "labels": {"controller-revision-hash": hash}, "ownerReferences": [{"uid": "set"}]},
            "spec": {"nodeName": "node"},
            "status": {"conditions": [{"type": "Ready", "status": ready}], "containerStatuses": [{"state": state}]},
        });
        !recovery::stuck_pods(set, &[pod]).is_empty()
    };
    let (running, crashing) = (|| json!({"running": {}}), || json!({"waiting": {"reason": "CrashLoopBackOff"}}));
    assert!(is_stuck(&set, "undone", "False", running()) && is_stuck(&set, "current", "False", crashing()));
    assert!(!is_stuck(&set, "undone", "True", running()) && !is_stuck(&set, "next", "False", crashing()));
    assert!(!is_stuck(&set, "current", "False", running()), "it may be recovering its data");
    for strategy in [json!({"type": "OnDelete"}), json!({"rollingUpdate": {"partition": 1}})] {
        let mut held = set.clone();
        held["spec"] = json!({"updateStrategy": strategy});
        assert!(!is_stuck(&held, "undone", "False", crashing()));
    }
}
