//! What is stored deploys with no link, also after a restart.

use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::cluster::NEVER_READY;
use e2e::kind::{CONFIG_MAP, NAMESPACE, SECRET};
use e2e::objects::{config_map, deployment, merged, object, secret, secret_text};
use e2e::{Bundle, Kind, Site, condition};
use flate2::read::GzDecoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::bundles::accounts::tenant;

const KEY: &str = include_str!("../../../controller-core/src/bundle/sops/fixtures/test.agekey");
const LOGIN: &str = include_str!("secrecy/login.yaml");

fn unpacked(text: &Value) -> String {
    let (packed, mut plain) = (BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap(), String::new());
    GzDecoder::new(&packed[..]).read_to_string(&mut plain).unwrap();
    plain
}

fn chunks(site: &Site) -> Vec<Value> {
    site.downstream().list(SECRET, &site.namespace, "mooring.dev/store=chunk-v1")
}

#[track_caller]
pub fn wait_index(bundle: &Bundle, what: &str, wanted: impl Fn(&Value) -> bool) {
    let (site, name) = (bundle.site, format!("mooring-store.{}", bundle.name));
    site.eventually(what, || {
        let index = site.downstream().get(SECRET, &site.namespace, &name);
        index.is_some_and(|index| wanted(&serde_json::from_str(&unpacked(&index["data"]["index.json.gz"])).unwrap()))
    });
}

#[track_caller]
pub fn wait_stored(bundle: &Bundle) {
    let id = bundle.deployment_id();
    wait_index(bundle, "the version is stored", |index| {
        let is_it = |version: &Value| version["id"] == id && version["isComplete"] == true;
        index["intent"]["sent"]["deployment"]["spec"]["deploymentID"] == id
            && index["versions"].as_array().unwrap().iter().any(is_it)
    });
    bundle.wait_monitor("it names the version", |monitor| monitor["spec"]["deploymentID"] == id);
}

/// Its records and its ConfigMap `settings` go while the agent is down and the link is cut.
pub fn lose_offline(bundle: &Bundle) {
    let site = bundle.site;
    site.link.cut();
    site.agent.kill();
    for record in site.downstream().list(SECRET, &bundle.namespace, "owner=helm") {
        bundle.delete_object(SECRET, record["metadata"]["name"].as_str().unwrap());
    }
    bundle.delete_object(CONFIG_MAP, "settings");
    site.agent.start();
}

#[test]
fn a_namespace_is_rebuilt_and_follows_its_values_with_no_link() {
    let site = Site::start();
    let (mut bundle, cluster) = (site.bundle("rebuilt"), site.downstream());
    let (name, values) = (bundle.name.clone(), r#"{"sent":"manager"}"#);
    let local = |value: &str| secret("local", &[("values.yaml", &format!("local: {value}"))]);
    site.upstream().create(&site.cluster_namespace, &secret(&name, &[("values", values)]));
    cluster.create(&site.namespace, &secret("sops-age", &[("site.agekey", KEY)]));
    cluster.create(&site.namespace, &local("one"));
    let from = json!([{"secretKeyRef": {"name": "local", "namespace": site.namespace}}]);
    bundle
        .chart([config_map("settings", "{{ .Values.sent }} {{ .Values.local }}")])
        .file("templates/login.yaml", LOGIN);
    bundle.options(json!({"downstreamResources": [{"kind": "Secret", "name": name}], "helm": {"valuesFrom": from}}));
    bundle.spec(json!({"valuesHash": hex::encode(Sha256::digest(values))})).deploy();
    wait_stored(&bundle);
    let password = secret_text(&bundle.live(SECRET, "login"), "password");
    for chunk in chunks(&site) {
        let plain = unpacked(&chunk["data"]["chunk"]);
        let content = serde_json::from_str::<Value>(&plain).unwrap().get("content").map(unpacked).unwrap_or_default();
        assert!(chunk["immutable"] == true && !(plain + &content).contains(&password), "{chunk}");
    }

    site.link.cut();
    site.agent.kill();
    cluster.delete(NAMESPACE, "", &bundle.namespace);
    site.eventually("the namespace is gone", || cluster.get(NAMESPACE, "", &bundle.namespace).is_none());
    site.agent.start();
    bundle.wait_value("settings", "manager one");
    assert_eq!(secret_text(&bundle.live(SECRET, &name), "values"), values);
    cluster.apply("admin", &site.namespace, &local("two"));
    bundle.wait_value("settings", "manager two");
}

#[test]
fn the_version_that_ran_is_rebuilt_while_the_next_waits_and_a_withdrawn_one_is_not_deployed() {
    let site = Site::start();
    let (mut first, [mut second, mut withdrawn]) =
        (tenant(&site), ["second", "withdrawn"].map(|stem| site.bundle(stem)));
    second.spec(json!({"dependsOn": [{"name": first.name}]}));
    for bundle in [&mut first, &mut second, &mut withdrawn] {
        bundle.manifests([config_map("settings", "one")]).deploy();
    }
    for bundle in [&mut first, &mut withdrawn] {
        bundle.label("mooring.dev/approval", "required").manifests([config_map("settings", "two")]).apply();
        bundle.wait_status("it waits", |status| condition(status, "Rollout")["reason"] == "AwaitingApproval");
    }
    second.manifests([config_map("settings", "two")]).apply();
    [&first, &second, &withdrawn].into_iter().for_each(wait_stored);
    withdrawn.annotate_monitor("mooring.dev/removal", "cancel");
    withdrawn.delete();
    withdrawn.wait_held("Cancelled");

    let audit = site.audit_downstream();
    lose_offline(&first);
    first.wait_value("settings", "one");
    first.wait_record("deployed");
    let writes: Vec<_> =
        audit.work().into_iter().filter(|it| it.is_write() && it.namespace == first.namespace).collect();
    assert!(!writes.is_empty() && writes.iter().all(|write| write.acting_as.ends_with(&first.name)), "{writes:#?}");
    assert_eq!(second.value("settings"), "one");
    for bundle in [&withdrawn, &first] {
        bundle.annotate_monitor("mooring.dev/approved", &bundle.deployment_id());
    }
    second.wait_value("settings", "two");
    assert_eq!([first.value("settings"), withdrawn.value("settings")], ["two", "one"]);
}

#[test]
fn a_version_that_was_rolled_back_does_not_come_back_with_a_rebuild() {
    let site = Site::start();
    let mut bundle = site.bundle("undone");
    bundle.label("mooring.dev/on-failure", "rollback").label("mooring.dev/verify-timeout", "2s");
    bundle.manifests([config_map("settings", "good")]).deploy();
    bundle.manifests([config_map("settings", "bad"), deployment("web", NEVER_READY)]).apply();
    let is_undone = |monitor: &Value| monitor["status"]["release"].as_str().is_some_and(|it| it.ends_with(":3"));
    bundle.wait_monitor("it is rolled back", is_undone);
    wait_index(&bundle, "the good version runs", |index| index["intent"]["previous"] == bundle.deployment_id());
    lose_offline(&bundle);
    bundle.wait_value("settings", "good");
    site.link.restore();
    bundle.wait_false("Installed", "`mooring sync` tries it again");
    bundle.wait_record("deployed");
    assert_eq!((bundle.value("settings").as_str(), bundle.revisions().len()), ("good", 1));
}

#[test]
fn a_version_that_an_operator_has_turned_down_stays_out_though_the_one_that_ran_is_not_stored() {
    let site = Site::start();
    let mut bundle = site.bundle("turned-down");
    bundle.options(json!({"helm": {"maxHistory": 5}}));
    for value in ["one", "two", "three"] {
        bundle.manifests([config_map("settings", value)]).deploy();
    }
    wait_index(&bundle, "the first version has gone", |index| index["versions"].as_array().unwrap().len() == 2);
    wait_stored(&bundle);
    let request = json!({"from": 3, "to": 1, "deploymentID": bundle.deployment_id(), "reason": "it loses orders"});
    bundle.annotate_monitor("mooring.dev/rollback", &request.to_string());
    bundle.wait_monitor("it is rolled back", |monitor| monitor["status"]["release"].as_str().unwrap().ends_with(":4"));
    lose_offline(&bundle);
    site.link.restore();
    bundle.wait_false("Installed", "`mooring sync` tries it again");
    assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
}

#[test]
fn the_release_that_a_failed_rename_has_gone_back_to_is_rebuilt() {
    let site = Site::start();
    let mut bundle = site.bundle("renamed");
    bundle.label("mooring.dev/on-failure", "rollback").label("mooring.dev/verify-timeout", "2s");
    bundle.manifests([config_map("settings", "good")]).deploy();
    wait_stored(&bundle);
    bundle.options(json!({"helm": {"releaseName": "other"}}));
    bundle.manifests([config_map("settings", "bad"), deployment("web", NEVER_READY)]).apply();
    bundle.wait_false("Installed", "was rolled back to the release");
    bundle.wait_value("settings", "good");
    wait_index(&bundle, "the good version runs", |index| index["intent"]["previous"] == bundle.deployment_id());
    lose_offline(&bundle);
    bundle.wait_value("settings", "good");
}

#[test]
fn a_rebuild_does_not_wait_for_the_next_version_of_a_dependency() {
    let site = Site::start();
    let [mut first, mut second] = ["first", "second"].map(|stem| site.bundle(stem));
    second.spec(json!({"dependsOn": [{"name": first.name}]}));
    for bundle in [&mut first, &mut second] {
        bundle.manifests([config_map("settings", "one")]).deploy();
    }
    first.label("mooring.dev/approval", "required").manifests([config_map("settings", "two")]).apply();
    [&first, &second].into_iter().for_each(wait_stored);
    lose_offline(&second);
    second.wait_value("settings", "one");
}

#[test]
fn a_rebuild_gets_past_the_releases_own_webhook_that_has_outlived_its_server() {
    let site = Site::start();
    let mut bundle = site.bundle("intercepted");
    let kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let webhook = json!({
        "name": "dead.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": bundle.namespace, "name": "web"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bundle.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
    });
    let brought = object(kind, &bundle.name, json!({"webhooks": [webhook]}));
    bundle.manifests([config_map("settings", "one"), brought]).deploy();
    wait_stored(&bundle);
    lose_offline(&bundle);
    bundle.wait_value("settings", "one");
    bundle.wait_object(kind, &bundle.name, "the webhook is back", |_| true);
}

#[test]
fn equal_content_is_fetched_and_stored_once_and_what_is_unused_goes() {
    let site = Site::start();
    let (audit, [mut first, mut second]) = (site.audit_upstream(), ["first", "second"].map(|stem| site.bundle(stem)));
    for bundle in [&mut first, &mut second] {
        bundle.manifests([config_map("settings", "one")]).deploy();
        wait_stored(bundle);
    }
    site.agent.restart();
    first.values(json!({"other": true})).deploy();
    assert_eq!(audit.requests().iter().filter(|it| it.resource == "contents" && it.verb == "get").count(), 1);
    // The files, and the options of three versions.
    assert_eq!(chunks(&site).len(), 4);

    second.delete();
    first.manifests([config_map("settings", "two")]).deploy();
    second.wait_uninstalled();
    site.eventually("two versions are left", || chunks(&site).len() == 4);
    let audit = site.audit_downstream();
    first.manifests([config_map("settings", "three")]).deploy();
    site.eventually("two versions are left", || chunks(&site).len() == 4);
    let is_for_store =
        |it: &e2e::Request| it.name.starts_with("mooring-store.") || it.name.starts_with("mooring-chunk.");
    let requests: Vec<_> = audit.work().into_iter().filter(is_for_store).collect();
    assert!(requests.len() <= 10, "{requests:#?}");
    first.delete();
    site.eventually("nothing is left", || {
        site.downstream().list(SECRET, &site.namespace, "mooring.dev/store").is_empty()
    });
}

#[test]
fn a_damaged_chunk_is_never_deployed_and_is_fetched_again() {
    let site = Site::start();
    let (mut bundle, cluster) = (site.bundle("damaged"), site.downstream());
    let files = || {
        let all = chunks(&site).into_iter();
        all.filter(|chunk| unpacked(&chunk["data"]["chunk"]).contains("sha256sum")).collect::<Vec<_>>()
    };
    bundle.manifests([config_map("settings", "other")]).deploy();
    let other = files().remove(0);
    bundle.manifests([config_map("settings", "one")]).deploy();
    wait_stored(&bundle);
    bundle.wait_synced();
    let sound = files().into_iter().find(|chunk| chunk["data"] != other["data"]).unwrap();
    let name = sound["metadata"]["name"].as_str().unwrap();
    let is_mended = || cluster.get(SECRET, &site.namespace, name).is_some_and(|it| it["data"] == sound["data"]);
    cluster.delete(SECRET, &site.namespace, name);
    site.eventually("it is fetched again", is_mended);
    wait_stored(&bundle);

    site.link.cut();
    site.agent.kill();
    cluster.delete(SECRET, &site.namespace, name);
    let fresh =
        json!({"metadata": {"resourceVersion": null, "uid": null, "managedFields": null}, "data": other["data"]});
    cluster.create(&site.namespace, &merged(secret(name, &[]), merged(sound.clone(), fresh)));
    lose_offline(&bundle);
    wait_index(&bundle, "the damage is noted", |index| index["versions"].to_string().contains(r#""isComplete":false"#));
    assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
    site.link.restore();
    bundle.wait_value("settings", "one");
    site.eventually("it is fetched again", is_mended);
}

#[test]
fn a_bundle_that_does_not_fit_is_deployed_and_is_stored_once_there_is_room() {
    let site = Site::builder().env("MOORING_STORE_LIMIT", "64Ki").start();
    let mut bundle = site.bundle("large");
    let noise: Vec<u8> = (0..18_000_u32).flat_map(|index| Sha256::digest(index.to_le_bytes())).collect();
    bundle.manifests([config_map("settings", "one")]).file("noise.bin", noise).deploy();
    assert!(bundle.wait_false("Stored", "needs the link").contains("--store-limit"));
    assert_eq!(chunks(&site), [] as [Value; 0]);

    site.agent.set("MOORING_STORE_LIMIT", "1Mi");
    site.agent.restart();
    bundle.wait_status("it fits", |status| condition(status, "Stored").is_null());
    wait_stored(&bundle);
    assert_eq!(chunks(&site).len(), 3);
    lose_offline(&bundle);
    bundle.wait_value("settings", "one");
}
