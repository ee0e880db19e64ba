use std::time::Duration;

use super::site::{Site, assert_rows, shop};
use crate::api::ledger::Provenance::Adopted;
use crate::api::retained::RemovalChoice;
use crate::api::revision::Phase;
use crate::change::copies::Copies;
use crate::change::deletion::DeleteReason;
use crate::change::remains;
use crate::change::transition::{Action, Transition};
use crate::change::uninstall::UninstallChange;

fn uninstall_for(reason: DeleteReason, site: &Site, has_pre_delete_hooks: bool) -> String {
    site.plan(reason, &site.transition(Action::Uninstall, Vec::new()), |change, facts| {
        UninstallChange { change, has_pre_delete_hooks, is_tenant: false }.plan(facts)
    })
}

fn uninstall(site: &Site) -> String {
    uninstall_for(DeleteReason::Uninstall, site, false)
}

#[test]
fn an_uninstall() {
    let site = |manifest| Site::after(&[manifest]);
    let at_once = |manifest| site(manifest).with(|site| site.retention = Duration::ZERO);
    let operated = site("web db").finalized("db");
    assert_rows(&[
        (
            "retains data",
            uninstall(&site("web claim")),
            "retain claim, ledger [web claim=stays], record 1 shows [web], helm deletes web",
        ),
        (
            "and the namespace around it",
            uninstall(&site("space inner")),
            "retain space, retain inner, ledger [space=stays inner=stays], record 1 shows [], helm",
        ),
        (
            "deletes it with no retention",
            uninstall(&at_once("claim")),
            "ledger [claim], record 1 shows [claim], helm deletes claim",
        ),
        (
            "but never what was adopted",
            uninstall(&at_once("claim").entry("claim", Adopted, 1)),
            "let go claim, ledger [], record 1 shows [], helm",
        ),
        (
            "nor for a first install that has failed",
            uninstall_for(DeleteReason::UndoInstall, &at_once("claim"), false),
            "retain claim, ledger [claim=stays], record 1 shows [], helm",
        ),
        (
            "deletes a resource before its operator",
            uninstall(&operated),
            "ledger [web db], record 1 shows [web db], delete db, await end of db, plan again",
        ),
        (
            "after the hooks that may need it",
            uninstall_for(DeleteReason::Uninstall, &operated, true),
            "ledger [web db], record 1 shows [db], helm deletes db, plan again",
        ),
        (
            "and then the rest, without running them again",
            uninstall_for(
                DeleteReason::Uninstall,
                &operated.clone().without("db").with(|site| site.history[0].phase = Phase::Uninstalled),
                true,
            ),
            "ledger [web db=stays], delete web",
        ),
    ]);
}

#[test]
fn the_end_of_a_retention() {
    let expire = |site: Site| {
        let reason = DeleteReason::Expiry { uid: site.retained[0].uid.clone() };
        site.plan(reason, &Transition::default(), |change, facts| {
            remains::plan_expiry(change.scope, &site.retained[0], facts)
        })
    };
    let retained = |name| Site::after(&[]).finding(name, "shop").retaining(name);
    let mounted = || retained("claim").with(|site| site.is_busy = true);
    assert_rows(&[
        ("deletes the data", expire(retained("claim")), "delete claim"),
        (
            "not while a Pod mounts it",
            expire(mounted()),
            "Transient: persistentvolumeclaim.v1 home/claim is still in use",
        ),
        (
            "unless a person confirms",
            expire(mounted().with(|site| site.retained[0].choice = Some(RemovalChoice::Confirm))),
            "delete claim",
        ),
        ("not if another release has it now", expire(retained("claim").finding("claim", "other")), ""),
        (
            "not another object of that name",
            expire(retained("claim").with(|site| site.retained[0].uid = "earlier".into())),
            "",
        ),
        (
            "not a namespace with retained data in it",
            expire(retained("space").finding("inner", "shop").retaining("inner")),
            "Transient: namespace.v1 space holds other data that is retained",
        ),
        (
            "nor one that cannot be looked into",
            expire(retained("space").with(|site| site.is_group_down = true)),
            "Transient: namespace.v1 space cannot be looked into, since an API group does not answer",
        ),
    ]);
}

#[test]
fn what_a_forgotten_release_had_retained_waits_for_a_person() {
    let keep = |site: Site| {
        site.plan(DeleteReason::Forget, &Transition::default(), |change, facts| {
            Copies { scope: change.scope, ledger: change.ledger, agent_namespace: "agent" }.plan_keeping(facts)
        })
    };
    let retained = || Site::after(&["web"]).finding("claim", "shop").retaining("claim");
    let own = || retained().with(|site| site.retained[0].release = shop());
    assert_rows(&[
        ("its own", keep(own()), "retain claim until confirmed"),
        ("not another release's", keep(retained()), ""),
        ("nor what is confirmed", keep(own().with(|site| site.retained[0].choice = Some(RemovalChoice::Confirm))), ""),
    ]);
}
