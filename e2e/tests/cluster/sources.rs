//! What the agent downloads by itself, and the check that it still could.

mod registry;
mod repository;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kind::SECRET;
use e2e::objects::{config_map, merged, secret};
use e2e::{Bundle, Port, Site, condition};
use serde_json::{Value, json};

use self::registry::{PASSWORD, Registry, USER};
use self::repository::{Repository, package};

/// Writes the bundle's Secret upstream, which is named like it.
fn write_login(bundle: &Bundle, password: &str, more: &[(&str, &str)]) {
    let entries = [&[("username", USER), ("password", password)], more].concat();
    bundle.site.upstream().apply("manager", &bundle.site.cluster_namespace, &secret(&bundle.name, &entries));
}

/// A bundle with no Content, whose chart the agent fetches with the right password.
fn helm_op<'a>(site: &'a Site, stem: &str, helm: &Value) -> Bundle<'a> {
    let mut bundle = site.bundle(stem);
    let options = json!({"helmChartOptions": {"helmOpSecretName": bundle.name}});
    bundle.options(json!({"helm": helm})).spec(options);
    write_login(&bundle, PASSWORD, &[]);
    bundle
}

/// Gives the version that was deployed.
#[track_caller]
fn deploy(bundle: &Bundle) -> String {
    bundle.apply_without_content().wait_ready();
    bundle.value("web")
}

#[test]
fn a_chart_comes_from_an_http_repository_by_its_constraint() {
    let repository = Repository::start(&["1.0.0", "1.4.0", "2.0.0"]);
    let mut bundle =
        helm_op(Site::shared(), "repository", &json!({"repo": repository.url(), "chart": "web", "version": "^1"}));
    assert_eq!(deploy(&bundle), "1.4.0");
    assert_eq!(deploy(bundle.options(json!({"helm": {"version": null}}))), "2.0.0");
    bundle.delete();
}

#[test]
fn a_chart_comes_from_an_archive_url() {
    let repository = Repository::start(&["1.0.0"]);
    let bundle = helm_op(Site::shared(), "archive", &json!({"chart": format!("{}/web-1.0.0.tgz", repository.url())}));
    assert_eq!(deploy(&bundle), "1.0.0");
    bundle.delete();
}

#[test]
fn a_chart_comes_through_the_proxy() {
    let (repository, closed) = (Repository::start(&["1.0.0"]), Port::reserve());
    let site = Site::builder().env("HTTP_PROXY", repository.url()).env("NO_PROXY", "127.0.0.0/8,.svc").start();
    // As in Go, `localhost` itself is never proxied.
    let behind = format!("http://charts.localhost:{}", closed.number());
    assert_eq!(deploy(&helm_op(&site, "proxied", &json!({"repo": behind, "chart": "web"}))), "1.0.0");
}

#[test]
fn a_chart_comes_from_a_registry_by_each_way_to_trust_it() {
    let (site, registry) = (Site::shared(), Registry::start());
    for version in ["1.0.0", "1.1.0+build.7"] {
        registry.push_chart(&package(&site.files, version));
    }
    let url = format!("oci://{}/charts/web", registry.port);

    let mut bundle = helm_op(site, "oci", &json!({"repo": url, "version": "1.x"}));
    bundle.apply_without_content().wait_false("Deployed", "certificate");
    write_login(&bundle, PASSWORD, &[("cacerts", &registry.ca)]);
    assert_eq!(deploy(&bundle), "1.1.0+build.7");

    write_login(&bundle, PASSWORD, &[]);
    bundle.spec(json!({"helmChartOptions": {"helmOpCABundle": BASE64_STANDARD.encode(&registry.ca)}}));
    assert_eq!(deploy(bundle.options(json!({"helm": {"repo": null, "chart": url, "version": "1.0.0"}}))), "1.0.0");

    bundle.spec(json!({"helmChartOptions": {"helmOpCABundle": null, "helmOpInsecureSkipTLSVerify": true}}));
    assert_eq!(deploy(bundle.options(json!({"helm": {"version": "1.1.0+build.7"}}))), "1.1.0+build.7");
    bundle.delete();
}

#[test]
fn contents_come_from_a_registry_once_its_outage_ends() {
    let (site, mut registry) = (Site::shared(), Registry::start());
    let mut bundle = site.bundle("oci-contents");
    let name = bundle
        .manifests([config_map("web", &format!("from {}", registry.port))])
        .spec(json!({"ociContents": true}))
        .content_name();
    registry.push_contents(&name, &bundle.payload());
    let entries = [
        ("reference", &*format!("{}/fleet", registry.port)),
        ("username", "manager"),
        ("password", "only the manager's"),
        ("agentUsername", USER),
        ("agentPassword", PASSWORD),
        ("cacerts", &registry.ca),
    ];
    let storage = merged(secret(&name, &entries), json!({"type": "fleet.cattle.io/bundle-oci-storage/v1alpha1"}));
    site.upstream().create(&site.cluster_namespace, &storage);

    registry.stop();
    bundle.apply_without_content().wait_false("Deployed", &format!("cannot reach https://{}", registry.port));
    registry.resume();
    bundle.wait_ready();
    assert_eq!(bundle.value("web"), format!("from {}", registry.port));
    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
    bundle.delete();
}

#[test]
fn a_source_that_is_no_url_is_rejected() {
    let bundle = helm_op(Site::shared(), "local", &json!({"chart": "./web"}));
    bundle.apply_without_content().wait_false("Installed", "helm.chart must be");
    assert_eq!(bundle.revisions(), []);
}

#[test]
fn the_source_check_tells_the_causes_apart_and_leaves_the_bundle_ready() {
    let repository = Repository::start(&["1.0.0"]);
    let site = Site::builder().env("MOORING_SOURCE_CHECK_INTERVAL", "1s").start();
    let mut plain = site.bundle("plain");
    plain.manifests([config_map("settings", "one")]).deploy();
    let bundle = helm_op(&site, "checked", &json!({"repo": repository.url(), "chart": "web"}));
    deploy(&bundle);
    let wait_for = |key: &str, value: &str| {
        let what = format!("SourceAccessible has the {key} {value}");
        let status = bundle.wait_status(&what, |status| condition(status, "SourceAccessible")[key] == value);
        assert!(bundle.is_ready(&status), "{status}");
        assert_eq!(condition(&status, "SourceAccessible")["status"] == "False", key == "reason", "{status}");
        assert!(!status.to_string().contains("sesame"), "{status}");
    };
    wait_for("status", "True");

    site.upstream().delete(SECRET, &site.cluster_namespace, &bundle.name);
    wait_for("reason", "SecretMissing");
    write_login(&bundle, "close-sesame", &[]);
    wait_for("reason", "CredentialRefused");
    write_login(&bundle, PASSWORD, &[]);
    wait_for("status", "True");
    std::fs::remove_file(repository.file("web-1.0.0.tgz")).unwrap();
    wait_for("reason", "ChartNotFound");
    repository.link.cut();
    wait_for("reason", "ServerUnreachable");

    assert_eq!(bundle.revisions(), [(1, "deployed".into())]);
    assert_eq!(*condition(&plain.status(), "SourceAccessible"), Value::Null);
    assert!(!site.agent.log().contains("sesame"));
}
