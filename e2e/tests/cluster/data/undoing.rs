//! A rollback gets past what the bad version brought, and leaves what cannot go back.

use e2e::cluster::UNPULLABLE;
use e2e::kind::{CONFIG_MAP, DEPLOYMENT, JOB, PERSISTENT_VOLUME_CLAIM, POD, STATEFUL_SET};
use e2e::objects::{IMAGE, annotated, config_map, crd, deployment, hook, job, merged, object};
use e2e::{Bundle, Kind, Site};
use serde_json::{Value, json};

use super::claim;
use crate::bundles::is_intact;
use crate::removal::remove;

const WEBHOOK: Kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");

/// The next version has three seconds to get healthy.
fn guarded(stem: &str, first: impl FnOnce(&mut Bundle) -> Vec<Value>) -> Bundle<'static> {
    let mut bundle = Site::shared().bundle(stem);
    let objects = first(&mut bundle);
    bundle.label("mooring.dev/on-failure", "rollback").manifests(objects).deploy();
    bundle.label("mooring.dev/verify-timeout", "3s");
    bundle
}

fn image_of(bundle: &Bundle) -> Value {
    bundle.live(DEPLOYMENT, "web")["spec"]["template"]["spec"]["containers"][0]["image"].take()
}

#[test]
fn a_database_that_has_grown_stays_and_is_named_while_the_rest_goes_back_with_its_copy() {
    let site = Site::shared();
    let database = |bundle: &Bundle, size: u32| {
        object(Kind(&format!("{}.example.com/v1", bundle.name), "Database"), "db", json!({"spec": {"size": size}}))
    };
    let mut bundle = guarded("grown", |bundle| {
        let only_grows = json!({"type": "integer", "x-kubernetes-validations": [{"rule": "self >= oldSelf"}]});
        let mut definition = crd(&format!("{}.example.com", bundle.name), "Database");
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] =
            json!({"spec": {"type": "object", "properties": {"size": only_grows}}});
        site.upstream().create(&site.cluster_namespace, &config_map(&bundle.name, "one"));
        let copied = json!({"downstreamResources": [{"kind": "ConfigMap", "name": bundle.name}]});
        bundle.options(copied);
        vec![definition, database(bundle, 10), deployment("web", IMAGE)]
    });
    let grown = database(&bundle, 20);
    let uid = bundle.uid(Kind::of(&grown), "db");
    let owner = json!({"apiVersion": grown["apiVersion"], "kind": "Database", "name": "db", "uid": uid});
    site.downstream()
        .create(&bundle.namespace, &merged(claim(&bundle, "data"), json!({"metadata": {"ownerReferences": [owner]}})));

    site.upstream().apply("admin", &site.cluster_namespace, &config_map(&bundle.name, "two"));
    bundle.manifests([grown.clone(), deployment("web", UNPULLABLE)]).apply();
    let message = bundle.wait_false("Rollout", "was rolled back");
    assert!(message.contains("cannot go back (database."), "{message}");
    assert_eq!((image_of(&bundle), bundle.value(&bundle.name)), (IMAGE.into(), "one".into()));
    assert!(bundle.uid(Kind::of(&grown), "db") == uid && is_intact(&bundle, PERSISTENT_VOLUME_CLAIM, "data"));
}

#[test]
fn a_dead_webhook_of_the_bad_version_goes_even_if_it_guards_helms_records() {
    let mut bundle = guarded("intercepted", |_| vec![deployment("web", IMAGE)]);
    let webhook = json!({
        "name": "dead.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": bundle.namespace, "name": "web"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bundle.namespace}},
        // Helm may not be able to finish its record once the webhook is there, and the agent not to mark it.
        "matchConditions": [{"name": "verdicts", "expression": "object.kind == 'Deployment' || object.metadata.labels.status == 'failed'"}],
        "rules": [{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "resources": ["deployments", "secrets"], "operations": ["UPDATE"]}],
    });
    let brought = object(WEBHOOK, &bundle.name, json!({"webhooks": [webhook]}));
    bundle.manifests([deployment("web", UNPULLABLE), brought]).apply().wait_false("Rollout", "was rolled back");
    assert_eq!((image_of(&bundle), bundle.get(WEBHOOK, &bundle.name)), (IMAGE.into(), None));
}

#[test]
fn a_stateful_sets_stuck_pod_is_replaced() {
    let set = |image| {
        object(
            STATEFUL_SET,
            "db",
            json!({"spec": merged(deployment("db", image)["spec"].take(), json!({"serviceName": "db"}))}),
        )
    };
    let mut bundle = guarded("stuck", |_| vec![set(IMAGE)]);
    bundle.manifests([set(UNPULLABLE)]).apply().wait_false("Rollout", "was rolled back");
    bundle.wait_object(POD, "db-0", "the good image runs", |pod| pod["spec"]["containers"][0]["image"] == IMAGE);
}

#[test]
fn a_bad_version_under_a_new_release_name_returns_to_the_old_one_and_a_revert_is_ready() {
    let mut bundle = guarded("renamed", |bundle| {
        bundle.correct_drift();
        vec![deployment("web", IMAGE)]
    });
    let (name, uid) = (bundle.name.clone(), bundle.uid(DEPLOYMENT, "web"));
    bundle.release_name("successor").manifests([deployment("web", UNPULLABLE), config_map("extra", "x")]).apply();
    bundle.wait_false("Installed", "was rolled back to the release");
    assert_eq!(
        (image_of(&bundle), bundle.uid(DEPLOYMENT, "web"), bundle.get(CONFIG_MAP, "extra")),
        (IMAGE.into(), uid.clone(), None)
    );
    bundle.delete_object(DEPLOYMENT, "web");
    bundle.wait_object(DEPLOYMENT, "web", "it is created again", |live| live["metadata"]["uid"] != uid);
    bundle.label("mooring.dev/verify-timeout", "5m").release_name(&name).manifests([deployment("web", IMAGE)]).deploy();
}

#[test]
fn an_object_that_was_to_be_made_anew_is_back_after_a_failed_hook() {
    let mut bundle = Site::shared().bundle("remade");
    bundle.manifests([job("task", IMAGE)]).deploy();
    let changed = annotated(job("task", "other"), "mooring.dev/recreate", "true");
    let failing = merged(hook("migrate", "pre-upgrade", e2e::cluster::FAILS), json!({"spec": {"backoffLimit": 0}}));
    bundle.manifests([changed, failing]).apply().wait_false("Deployed", "migrate failed");
    bundle.wait_object(JOB, "task", "the old one is there", |live| {
        live["spec"]["template"]["spec"]["containers"][0]["image"] == IMAGE
    });
}

#[test]
fn an_operator_is_uninstalled_after_its_resource_also_with_a_hook_that_runs_first() {
    for hooks in [Vec::new(), vec![hook("farewell", "pre-delete", IMAGE)]] {
        let mut bundle = Site::shared().bundle("operated");
        let group = format!("{}.example.com", bundle.name);
        let resource = object(
            Kind(&format!("{group}/v1"), "Widget"),
            "one",
            json!({"metadata": {"finalizers": ["example.com/clean-up"]}}),
        );
        let kind = Kind::of(&resource);
        bundle
            .manifests([crd(&group, "Widget"), resource.clone(), deployment("web", IMAGE)].into_iter().chain(hooks))
            .deploy();
        bundle.delete();
        bundle
            .wait_object(kind, "one", "it is being deleted", |live| live["metadata"]["deletionTimestamp"].is_string());
        assert!(is_intact(&bundle, DEPLOYMENT, "web"));
        bundle.edit(kind, "one", &json!({"metadata": {"finalizers": null}}));
        bundle.wait_gone(DEPLOYMENT, "web");
        bundle.wait_uninstalled();
    }
}

#[test]
fn an_upgrade_of_a_client_side_release_resets_a_hand_edit_in_a_custom_resource() {
    let mut bundle = Site::shared().bundle("edited");
    let group = format!("{}.example.com", bundle.name);
    let resource = object(Kind(&format!("{group}/v1"), "Widget"), "one", json!({"spec": {"size": 1}}));
    let version = |value| [crd(&group, "Widget"), resource.clone(), config_map("settings", value)];
    bundle.options(json!({"helm": {"takeOwnership": true}})).manifests(version("one")).deploy();
    bundle.edit(Kind::of(&resource), "one", &json!({"spec": {"size": 7, "theirs": true}}));
    bundle.manifests(version("two")).deploy();
    assert_eq!(bundle.live(Kind::of(&resource), "one")["spec"], json!({"size": 1, "theirs": true}));
    remove(&bundle);
}
