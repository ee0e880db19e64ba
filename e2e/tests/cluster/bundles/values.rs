//! The values Secret, `valuesFrom` and `downstreamResources`.

use e2e::kind::{CONFIG_MAP, SECRET};
use e2e::objects::{config_map, merged, object, secret, secret_text};
use e2e::{Bundle, Site};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{last_revision, prepare, wait_retrying};

/// Its ConfigMap `settings` shows the values `a.x`, `a.y` and `a.z`.
fn showing<'a>(site: &'a Site, stem: &str) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    bundle.chart([config_map("settings", "{{ .Values.a.x }} {{ .Values.a.y }} {{ .Values.a.z }}")]);
    bundle.file("values.yaml", "a: {x: chart, 'y': chart, z: chart}");
    bundle
}

fn source(name: &str, values: &str) -> Value {
    object(CONFIG_MAP, name, json!({"data": {"values.yaml": values}}))
}

#[test]
fn the_values_secret_is_used_once_it_matches_its_hash() {
    let mut bundle = showing(Site::shared(), "hashed");
    let (upstream, namespace) = (bundle.site.upstream(), &bundle.site.cluster_namespace);
    let (values, staged) = (r#"{"a":{"x":"secret"}}"#, r#"{"a":{"x":"staged"}}"#);
    upstream.create(namespace, &secret(&bundle.name, &[("values", r#"{"a":{"x":"stale"}}"#)]));
    bundle.spec(json!({"valuesHash": hex::encode(Sha256::digest(format!("{values}{staged}")))})).apply();
    bundle.site.barrier();
    assert_eq!(bundle.revisions(), []);

    upstream.apply("manager", namespace, &secret(&bundle.name, &[("values", values), ("stagedValues", staged)]));
    bundle.wait_ready();
    assert_eq!((bundle.value("settings").as_str(), last_revision(&bundle)), ("secret chart chart", 1));
}

#[test]
fn sources_are_merged_in_order_over_inline_values() {
    let mut bundle = showing(Site::shared(), "merged");
    let (elsewhere, name) = (&bundle.site.namespace, bundle.name.clone());
    bundle.site.downstream().create(elsewhere, &source(&name, "a: {z: last}"));
    prepare(
        &bundle,
        [source("first", "a: {'y': map, z: map}"), secret("first", &[("own", r#"{"a": {"y": "hidden"}}"#)])],
    );
    let sources = json!([
        {"configMapKeyRef": {"name": "first"}, "secretKeyRef": {"name": "first", "key": "own"}},
        {"configMapKeyRef": {"name": name, "namespace": elsewhere}},
    ]);
    bundle.values(json!({"a": {"x": "inline", "y": "inline"}})).options(json!({"helm": {"valuesFrom": sources}}));
    bundle.deploy();
    assert_eq!(bundle.value("settings"), "inline hidden last");
}

#[test]
fn a_source_is_watched_by_name_and_only_a_change_of_its_values_deploys() {
    let site = Site::start();
    let (mut bundle, audit) = (showing(&site, "watched"), site.audit_downstream());
    bundle.options(json!({"helm": {"valuesFrom": [{"secretKeyRef": {"name": "values"}}]}}));
    wait_retrying(&bundle, "values");
    prepare(&bundle, [secret("values", &[("values.yaml", "a: {x: first}")])]);
    bundle.wait_ready();

    bundle.edit(SECRET, "values", &json!({"metadata": {"labels": {"a": "b"}}, "stringData": {"unused": "x"}}));
    site.barrier();
    assert_eq!(last_revision(&bundle), 1);
    bundle.edit(SECRET, "values", &json!({"stringData": {"values.yaml": "a: {z: second}"}}));
    bundle.wait_value("settings", "chart chart second");
    assert_eq!(bundle.wait_record("deployed").revision, 2);
    bundle.wait_status("the revision is reported", |status| status["release"].to_string().contains(":2"));

    let watches = audit.requests().into_iter().filter(|it| it.verb == "watch" && it.resource == "secrets");
    let (named, others): (Vec<_>, Vec<_>) = watches.partition(|watch| !watch.name.is_empty());
    assert!(named.iter().any(|watch| watch.name == "values"), "{named:#?}");
    assert!(others.iter().all(|watch| watch.uri.contains("labelSelector")), "{others:#?}");

    site.agent.kill();
    bundle.edit(SECRET, "values", &json!({"stringData": {"values.yaml": "a: {z: third}"}}));
    site.agent.start();
    bundle.wait_value("settings", "chart chart third");
}

#[test]
fn a_source_that_breaks_or_goes_leaves_the_release_alone_until_it_is_mended() {
    let mut bundle = showing(Site::shared(), "broken");
    prepare(&bundle, [source("my-values", "a: {x: good}")]);
    bundle.options(json!({"helm": {"valuesFrom": [{"configMapKeyRef": {"name": "my-values"}}]}})).deploy();
    let wait_blamed = || bundle.wait_status("it is blamed", |it| it["conditions"].to_string().contains("my-values"));

    bundle.edit(CONFIG_MAP, "my-values", &json!({"data": {"values.yaml": "a: [unclosed"}}));
    wait_blamed();
    bundle.edit(CONFIG_MAP, "my-values", &json!({"data": {"values.yaml": "a: {x: good}"}}));
    bundle.wait_status("all is well", |it| bundle.is_ready(it) && !it["conditions"].to_string().contains("my-values"));
    bundle.delete_object(CONFIG_MAP, "my-values");
    wait_blamed();
    assert_eq!((bundle.value("settings").as_str(), last_revision(&bundle)), ("good chart chart", 1));

    prepare(&bundle, [source("my-values", "a: {x: mended}")]);
    bundle.wait_value("settings", "mended chart chart");
    bundle.wait_ready();
}

#[test]
fn downstream_resources_are_copied_kept_current_and_removed() {
    let mut bundle = showing(Site::shared(), "copies");
    let (upstream, namespace, name) = (bundle.site.upstream(), &bundle.site.cluster_namespace, bundle.name.clone());
    let resources = json!([{"kind": "configmap", "name": name}, {"kind": "SECRET", "name": format!("{name}-login")}]);
    let sources = json!([{"configMapKeyRef": {"name": name, "namespace": "ignored"}}]);
    bundle.options(json!({"downstreamResources": resources, "helm": {"valuesFrom": sources}})).apply();
    bundle.site.barrier();
    let marks =
        json!({"type": "kubernetes.io/basic-auth", "metadata": {"labels": {"a": "b"}, "annotations": {"c": "d"}}});
    let login = format!("{name}-login");
    upstream.create(namespace, &merged(secret(&login, &[("username", "u"), ("password", "first")]), marks.clone()));
    upstream.create(namespace, &source(&name, "a: {x: copied}"));
    bundle.wait_ready();
    let copy = bundle.live(SECRET, &login);
    assert_eq!(merged(copy.clone(), marks), copy);
    assert_eq!(copy["metadata"]["labels"]["fleet.cattle.io/bundledeployment"], *name);
    assert_eq!(bundle.value("settings"), "copied chart chart");

    let wait_generation = |bundle: &mut Bundle, generation: u32| {
        bundle.spec(json!({"downstreamResourcesGeneration": generation})).apply();
        bundle
            .wait_status("it is echoed", |it| it["downstreamResourcesGeneration"] == generation && bundle.is_ready(it));
    };
    wait_generation(&mut bundle, 1);
    assert_eq!(last_revision(&bundle), 1);
    upstream.patch(
        SECRET,
        namespace,
        &login,
        &json!({"data": {"username": null}, "stringData": {"password": "second"}}),
    );
    wait_generation(&mut bundle, 2);
    let copy = bundle.live(SECRET, &login);
    assert!(secret_text(&copy, "password") == "second" && copy["data"]["username"].is_null(), "{copy}");
    bundle.wait_status("it is deployed again", |status| status["release"].to_string().contains(":2"));

    bundle.delete();
    bundle.wait_gone(SECRET, &login);
    bundle.wait_gone(CONFIG_MAP, &name);
}

#[test]
fn a_copy_that_two_bundles_share_stays_until_both_are_gone() {
    let site = Site::shared();
    let mut first = site.bundle("sharing");
    let mut second = site.bundle_named(&format!("{}-too", first.name), &first.namespace);
    let name = first.name.clone();
    site.upstream().create(&site.cluster_namespace, &config_map(&name, "shared"));
    for (bundle, own) in [(&mut first, "first"), (&mut second, "second")] {
        bundle.options(json!({"downstreamResources": [{"kind": "ConfigMap", "name": name}]}));
        bundle.manifests([config_map(own, "")]).deploy();
    }
    second.delete();
    second.wait_uninstalled();
    site.eventually("its DriftMonitor is gone", || second.monitor().is_none());
    assert_eq!((first.value(&name).as_str(), last_revision(&first)), ("shared", 1));
    first.delete();
    first.wait_gone(CONFIG_MAP, &name);
}

#[test]
fn a_change_of_a_source_waits_for_the_window_and_is_let_through_once() {
    let mut bundle = showing(Site::shared(), "nightly");
    prepare(&bundle, [source("values", "a: {x: first}")]);
    bundle.options(json!({"helm": {"valuesFrom": [{"configMapKeyRef": {"name": "values"}}]}}));
    bundle.label("mooring.dev/window", "never").correct_drift().deploy();
    for (running, next) in [("first", "second"), ("second", "third")] {
        bundle.wait_synced();
        bundle.edit(CONFIG_MAP, "values", &json!({"data": {"values.yaml": format!("a: {{x: {next}}}")}}));
        bundle.wait_false("Deployed", "a change of its values or copies waits for the window");
        bundle.edit_value("settings", "edited");
        bundle.wait_value("settings", &format!("{running} chart chart"));
        bundle.site.cli(&["deploy", &bundle.name, "--reason", "now"]).success();
        bundle.wait_value("settings", &format!("{next} chart chart"));
    }
}
