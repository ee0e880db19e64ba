//! A tenant's downloads. Loopback stands for every private address.

use serde_json::json;

use super::server::{Reply, Server};
use super::{assert_fails, fetch, fetch_onto, helm, secret, sha256};
use crate::bundle::fixtures::{CHART, lay_out};
use crate::upstream::download::{DownloadAccess, DownloadCache, Reach, RemoteFiles, remote_bases, remote_schemas};

const SETTING: &str = "MOORING_TENANT_HOSTS";

fn allowing(hosts: &str) -> Reach {
    Reach::of_tenant(&hosts.parse().unwrap())
}

fn tenant(hosts: &str) -> DownloadAccess {
    secret(&[("basicHTTP", "true")]).within(allowing(hosts))
}

#[tokio::test]
async fn no_road_leads_a_tenant_to_a_private_chart() {
    let private = Server::start(|_| Reply::ok("private"));
    let by_name = private.url("/a.tgz").replace("127.0.0.1", "localhost");
    let target = by_name.clone();
    let open = Server::start(move |request| match request.target.as_str() {
        "/index.yaml" => Reply::ok(json!({"entries": {"web": [{"version": "1.0.0", "urls": [target]}]}}).to_string()),
        "/moved" => Reply::status(302).header("Location", &target),
        _ => Reply::status(401).header("WWW-Authenticate", &format!("Bearer realm=\"{target}\"")),
    });
    for options in [
        helm("", &private.url("/a.tgz"), ""),
        helm("", &by_name, ""),
        helm("", &open.url("/moved"), ""),
        helm(&open.url("/"), "web", ""),
        helm(&format!("oci://{}/web", open.address), "", "1.0.0"),
    ] {
        assert_fails(fetch(&options, &tenant(&open.address)).await, "Invalid", true, SETTING);
    }
    assert_eq!((open.requests().len(), private.requests().len()), (3, 0));
    for hosts in ["localhost", "127.0.0.0/8,::1"] {
        assert_eq!(fetch(&helm("", &by_name, ""), &tenant(hosts)).await.unwrap(), "private");
    }
}

#[tokio::test]
async fn a_tenant_is_not_served_what_an_admin_has_downloaded() {
    let (private, open) = (Server::start(|_| Reply::ok("private")), Server::start(|_| Reply::status(416)));
    let archive = |server: &Server| helm("", &server.url(&format!("/a?checksum=sha256:{}", sha256("private"))), "");
    let cache = DownloadCache::default();
    fetch_onto(&cache, &archive(&private), &DownloadAccess::default()).await.unwrap();
    assert_fails(fetch_onto(&cache, &archive(&open), &tenant(&open.address)).await, "Invalid", true, "416");
}

#[tokio::test]
async fn remote_files_and_bases_are_confined() {
    let private = Server::start(|_| Reply::ok("{}"));
    for path in ["/a.yaml", "/bases.git//web?ref=main"] {
        let text = json!({"resources": [private.url(path)]}).to_string();
        let kustomization = lay_out(&[("kustomization.yaml", &text)], &json!({})).unwrap().kustomization.unwrap();
        let error = remote_bases(kustomization, true, &allowing(""), &mut RemoteFiles::default()).await.unwrap_err();
        assert!(error.to_string().contains(SETTING), "{error}");
    }
    assert!(private.requests().is_empty());
}

#[tokio::test]
async fn what_a_remote_schema_names_is_confined_too() {
    let private = Server::start(|_| Reply::ok("{}"));
    let targets = [private.url("/c.json"), "file:///tmp/d.json".into(), "a.json".into(), "b.json".into()];
    let schema = json!({"allOf": targets.map(|target| json!({"$ref": target}))}).to_string();
    let open = Server::start(move |_| Reply::ok(schema.clone()));
    let own = json!({"$ref": open.url("/a.json")}).to_string();
    let mut chart = lay_out(&[("Chart.yaml", CHART), ("values.schema.json", &own)], &json!({})).unwrap().chart;
    remote_schemas(&mut chart.remote_schemas, &allowing(&open.address), &mut RemoteFiles::default()).await.unwrap();

    let text = |name: &str| {
        let found = chart.remote_schemas.files().iter().find(|(alias, _)| alias.ends_with(name));
        String::from_utf8_lossy(found.unwrap().1).into_owned()
    };
    assert_eq!(text("b.json").matches("file:///proc/self/cwd/schemas/").count(), 4);
    assert!(text("c.json").contains(SETTING) && text("d.json").contains("outside the chart"));
    assert_eq!((open.requests().len(), private.requests().len()), (2, 0));
}
