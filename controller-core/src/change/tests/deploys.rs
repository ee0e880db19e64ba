use std::time::Duration;

use super::site::{Says, Site, assert_rows, declared, key, object};
use crate::api::keys::ReleaseKey;
use crate::api::ledger::Provenance::{Adopted, Created, Inherited};
use crate::api::ledger::{Ledger, ObjectEntry};
use crate::api::marks;
use crate::api::revision::{Origin, Phase};
use crate::change::deletion::{DeleteReason, NewOwner};
use crate::change::deploy::{DeployChange, Occasion};
use crate::change::method::Method;
use crate::change::transition::Action;
use crate::change::{ChartCrd, Round, recovery};

#[derive(Default)]
struct Options {
    force: bool,
    takes_ownership: bool,
    crds: Vec<ChartCrd>,
    relatives: Vec<Ledger>,
}

fn deploy_with(site: &Site, manifest: &str, options: &Options) -> String {
    let action = if site.history.is_empty() { Action::Install } else { Action::Upgrade };
    site.plan(
        DeleteReason::Deploy { force: options.force },
        &site.transition(action, declared(manifest)),
        |change, facts| {
            DeployChange {
                change,
                origin: &Origin::default(),
                method: Method::ServerSide,
                takes_ownership: options.takes_ownership,
                relatives: &options.relatives,
                chart_crds: &options.crds,
                upgrades_crds: false,
                round: Round::First,
                occasion: Occasion::Deploy,
            }
            .plan(facts)
        },
    )
}

fn deploy(site: &Site, manifest: &str) -> String {
    deploy_with(site, manifest, &Options::default())
}

fn force(site: &Site, manifest: &str) -> String {
    deploy_with(site, manifest, &Options { force: true, ..Options::default() })
}

#[test]
fn what_arrives() {
    let (empty, running) = (Site::after(&[]), Site::after(&["web"]));
    let owning = Options { takes_ownership: true, ..Options::default() };
    let with_crd = Options { crds: vec![ChartCrd::new(object("crd"), false)], ..Options::default() };
    assert_rows(&[
        ("the ledger is written before Helm", deploy(&empty, "web claim"), "ledger [web claim], helm"),
        (
            "an install does not take a person's object",
            deploy(&empty.clone().finding("claim", ""), "web claim"),
            "Transient: persistentvolumeclaim.v1 home/claim exists and cannot be imported into the release, since its \
             ownership metadata is not the release's own; helm.takeOwnership would adopt it",
        ),
        (
            "unless it is told to",
            deploy_with(&empty.clone().finding("claim", ""), "claim", &owning),
            "ledger [claim=Adopted], helm",
        ),
        (
            "an upgrade adopts",
            deploy(&running.clone().finding("claim", ""), "web claim"),
            "ledger [web claim=Adopted], helm",
        ),
        (
            "any bundle takes retained data back",
            deploy(&empty.clone().finding("claim", "old").retaining("claim"), "claim"),
            "ledger [claim], give claim to shop, helm",
        ),
        (
            "the namespace that was created for the release is its own",
            deploy(&empty.clone().finding("home", "").annotated("home", marks::CREATED_FOR, "shop"), "home"),
            "ledger [home], give home to shop, helm",
        ),
        (
            "but not with an earlier install's claim in it",
            deploy(
                &empty.clone().finding("claim", "").finding("home", "").annotated("home", marks::CREATED_FOR, "shop"),
                "home",
            ),
            "ledger [home=Adopted], give home to shop, helm",
        ),
        (
            "a CRD comes before its instance",
            deploy(&empty, "crd db"),
            "ledger [crd db], apply crd, await Database, plan again",
        ),
        (
            "a chart's CRD is written if it is absent",
            deploy_with(&running, "web", &with_crd),
            "ledger [web], apply crd, plan again",
        ),
        (
            "and left alone if it is there",
            deploy_with(&empty.finding("crd", ""), "web", &with_crd),
            "ledger [web], helm",
        ),
    ]);
}

#[test]
fn what_leaves() {
    let site = |manifest| Site::after(&[manifest]);
    let shared = |account: &str| {
        let (release, objects) = (ReleaseKey::new("home", "other"), [key("map").to_identity()].into());
        let owner = NewOwner { bundle: "other".into(), release, account: account.into(), objects };
        site("web map").with(|site| site.new_owners.push(owner))
    };
    assert_rows(&[
        ("Helm deletes it", deploy(&site("web map"), "web"), "ledger [web map], helm deletes map"),
        (
            "a claim is retained, and hidden from Helm",
            deploy(&site("web claim"), "web"),
            "ledger [web claim=stays], retain claim, record 1 shows [web], helm",
        ),
        (
            "also with no retention, since the revision may yet fail",
            deploy(&site("web claim").with(|site| site.retention = Duration::ZERO), "web"),
            "ledger [web claim=stays], retain claim, record 1 shows [web], helm",
        ),
        (
            "so is whatever owns one",
            deploy(&site("web db").owning_a_claim("db"), "web"),
            "ledger [web db=stays], retain db, record 1 shows [web], helm",
        ),
        (
            "and a namespace with one in it",
            deploy(&site("web space").finding("inner", ""), "web"),
            "ledger [web space=stays], retain space, record 1 shows [web], helm",
        ),
        ("an empty namespace goes", deploy(&site("web space"), "web"), "ledger [web space], helm deletes space"),
        (
            "but not while it cannot be looked into",
            deploy(&site("web space").with(|site| site.is_group_down = true), "web"),
            "ledger [web space=stays], retain space, record 1 shows [web], helm",
        ),
        (
            "and never with a kept claim in it",
            deploy(&site("web space").finding("inner", "").annotated("inner", marks::RESOURCE_POLICY, "keep"), "web"),
            "ledger [web], record 1 shows [web], helm",
        ),
        (
            "a namespace that was only adopted is let go",
            deploy(&site("web space").entry("space", Adopted, 1), "web"),
            "ledger [web], let go space, record 1 shows [web], helm",
        ),
        (
            "one that an earlier agent may only have adopted waits for a person",
            deploy(&site("web space").entry("space", Inherited, 0).finding("inner", ""), "web"),
            "ledger [web space=Inherited=stays], retain space until confirmed, record 1 shows [web], helm",
        ),
        (
            "what another release holds is hidden",
            deploy(&site("web map").finding("map", "other"), "web"),
            "ledger [web], record 1 shows [web], helm",
        ),
        (
            "another bundle that lists it gets it",
            deploy(&shared(""), "web"),
            "ledger [web], give map to other, record 1 shows [web], helm",
        ),
        ("if its account may write it", deploy(&shared("tenant"), "web"), "ledger [web map], helm deletes map"),
        (
            "what only the ledger knows goes afterwards",
            deploy(&site("web").finding("map", "shop").entry("map", Created, 1), "web"),
            "ledger [web map], helm, then prune",
        ),
        (
            "data that is retained already keeps its clock",
            deploy(&site("web").finding("claim", "shop").entry("claim", Created, 1).retaining("claim"), "web"),
            "ledger [web claim=stays], helm",
        ),
        (
            "an operator does not go with its resource",
            deploy(&site("map web db").finalized("db"), "map"),
            "ledger [map web db], record 1 shows [map], helm, then prune",
        ),
    ]);
}

#[test]
fn what_is_refused_or_in_the_way() {
    let site = |manifest, name, says| Site::after(&[manifest]).saying(name, says);
    let retrying =
        Site::after(&["web", "web!"]).with(|site| (site.history[1].phase, site.is_busy) = (Phase::Failed, true));
    assert_rows(&[
        (
            "an invalid object is the bundle's fault",
            deploy(&site("web", "web", Says::Invalid), "web!"),
            "Bundle: the API server refuses deployment.apps home/web: invalid",
        ),
        (
            "a webhook's denial is not",
            deploy(&site("web", "web", Says::Denied), "web!"),
            "Transient: the API server refuses deployment.apps home/web: admission webhook \"theirs\" denied the request",
        ),
        (
            "nothing is created anew unasked",
            deploy(&site("job", "job", Says::Immutable), "job!"),
            "Bundle: the API server refuses job.batch home/job: spec is immutable; annotate it with mooring.dev/recreate: \
             \"true\" to have it made anew",
        ),
        (
            "force asks",
            force(&site("job", "job", Says::Immutable), "job!"),
            "ledger [job], delete job, await end of job, helm",
        ),
        (
            "but never for data",
            force(&site("db", "db", Says::Immutable).owning_a_claim("db"), "db!"),
            "Bundle: the API server refuses database.example.com home/db: spec is immutable; it is never made anew, since \
             it holds data or other objects",
        ),
        (
            "a StatefulSet goes without its claims",
            force(&site("set", "set", Says::Immutable).owning_a_claim("set"), "set!"),
            "ledger [set], delete set, await end of set, helm",
        ),
        (
            "a revert deletes the dead webhook first",
            deploy(&site("web! webhook", "web", Says::Unreachable), "web"),
            "delete webhook, ledger [web webhook], plan again",
        ),
        (
            "one that is not in the way is left to Helm",
            deploy(&Site::after(&["web! webhook"]), "web"),
            "ledger [web webhook], helm deletes webhook",
        ),
        (
            "a hook that runs is not started again",
            deploy(&retrying, "web! migrate"),
            "Transient: the hook job.batch home/migrate of an earlier attempt is still running",
        ),
    ]);
}

#[test]
fn a_new_release_name_gets_past_the_old_releases_dead_webhook() {
    let rename = |site: &Site, manifest, provenance| {
        let entry = |name| ObjectEntry { key: key(name), provenance, since: 1, stays: false };
        let old =
            Ledger { objects: vec![entry("web"), entry("webhook")], ..Ledger::new(&ReleaseKey::new("home", "old")) };
        deploy_with(site, manifest, &Options { relatives: vec![old], ..Options::default() })
    };
    let working = Site::after(&[]).finding("web", "old").finding("webhook", "old").with(|site| {
        site.live.get_mut(&key("webhook")).unwrap()["webhooks"] = object("webhook")["webhooks"].clone();
    });
    let dead = working.clone().saying("web", Says::Unreachable);
    let refused = "Transient: the API server refuses deployment.apps home/web: failed calling webhook \"webhook\"";
    assert_rows(&[
        ("one that leaves goes first", rename(&dead, "web", Created), "delete webhook, ledger [web], plan again"),
        (
            "one that stays is mended",
            rename(&dead, "web webhook!", Created),
            "apply webhook, ledger [web webhook], plan again",
        ),
        ("one that works is left", rename(&working, "web", Created), "ledger [web], give web to shop, helm"),
        ("a person's is never deleted", rename(&dead, "web", Adopted), refused),
        (
            "nor another release's",
            rename(&dead.clone().annotated("webhook", marks::RELEASE_NAME, "other"), "web", Created),
            refused,
        ),
    ]);
}

#[test]
fn a_failed_hook_leaves_no_object_deleted() {
    let restore = |site: Site| {
        let transition = site.transition(Action::Upgrade, declared("web! map"));
        site.plan(DeleteReason::Recovery, &transition, |change, facts| recovery::plan_restoring(change, 2, facts))
    };
    let recreated = || Site::after(&["web map"]).entry("web", Created, 2);
    assert_rows(&[
        (
            "what was deleted for the revision comes back",
            restore(recreated().without("web").without("map")),
            "create web",
        ),
        ("unless Helm has created it", restore(recreated()), ""),
    ]);
}
