//! What a plain registry does not show: tokens, pages of tags, and wrong answers.

use serde_json::{Value, json};

use super::server::{Reply, Server};
use super::{BASIC, PASSWORD, assert_fails, fetch, helm, reader, secret, sha256};
use crate::upstream::download::{DownloadCache, check_contents, contents};

fn manifest(media_type: &str, body: &str, annotations: &Value) -> String {
    let layer = json!({"mediaType": media_type, "digest": format!("sha256:{}", sha256(body)), "size": body.len(), "annotations": annotations});
    json!({"schemaVersion": 2, "config": {"mediaType": "x", "digest": "", "size": 0}, "layers": [layer]}).to_string()
}

fn chart_manifest(body: &str) -> String {
    manifest("application/vnd.cncf.helm.chart.content.v1.tar+gzip", body, &json!({}))
}

/// Each chart's archive is its tag.
fn registry(tokens: &Server) -> Server {
    let challenge = format!(r#"Bearer realm="{}",service="a, b""#, tokens.url("/token"));
    Server::start(move |request| {
        let path = request.target.trim_start_matches("/v2/team/web/");
        let tags = ["1.0.0", "1.1.0_b7", "2.0.0"];
        let pinned = |tag: &&str| path == format!("manifests/{tag}") || path.ends_with(&sha256(&chart_manifest(tag)));
        if request.authorization != "Bearer granted" {
            Reply::status(401).header("WWW-Authenticate", &challenge)
        } else if path == "tags/list" {
            Reply::ok(r#"{"tags": ["1.1.0_b7", "latest"]}"#)
                .header("Link", r#"</v2/team/web/tags/list?last=latest>; rel="next""#)
        } else if path == "tags/list?last=latest" {
            Reply::ok(r#"{"tags": ["1.0.0", "2.0.0"]}"#)
        } else if let Some(tag) = tags.into_iter().find(pinned) {
            Reply::ok(chart_manifest(tag))
        } else {
            tags.into_iter().find(|tag| path.ends_with(&sha256(tag))).map_or(Reply::status(404), Reply::ok)
        }
    })
}

fn token_server() -> Server {
    Server::start(|request| {
        if request.authorization == BASIC { Reply::ok(r#"{"access_token": "granted"}"#) } else { Reply::status(401) }
    })
}

#[tokio::test]
async fn a_chart_is_chosen_by_tag_digest_or_constraint() {
    let tokens = token_server();
    let url = format!("oci://{}/team/web", registry(&tokens).address);
    for (options, saved) in [
        (helm(&url, "", ""), "2.0.0"),
        (helm("", &url, "1.x"), "1.1.0_b7"),
        (helm(&url, "", "1.1.0"), "1.1.0_b7"),
        (helm(&url, "ignored", "1.1.0+b7"), "1.1.0_b7"),
        (helm("", &format!("{url}:1.0.0"), ""), "1.0.0"),
        (helm("", &format!("{url}@sha256:{}", sha256(&chart_manifest("1.0.0"))), ""), "1.0.0"),
    ] {
        assert_eq!(fetch(&options, &reader()).await.unwrap(), saved);
    }
    assert_eq!(tokens.requests()[0].target, "/token?service=a%2C+b&scope=repository%3Ateam%2Fweb%3Apull");
}

#[tokio::test]
async fn each_failure_of_a_registry_has_its_reason() {
    let url = format!("oci://{}/team/web", registry(&token_server()).address);
    assert_fails(
        fetch(&helm(&url, "", "3.0.0"), &reader()).await,
        "ChartNotFound",
        true,
        "team/web:3.0.0 does not exist",
    );
    assert_fails(fetch(&helm(&url, "", ">2"), &reader()).await, "ChartNotFound", true, "no tag that matches");
    assert_fails(
        fetch(&helm(&format!("{url}:1.0.0"), "", "2.0.0"), &reader()).await,
        "Invalid",
        false,
        "is not helm.version",
    );
    assert_fails(fetch(&helm(&format!("{url}:a/b"), "", ""), &reader()).await, "Invalid", false, "malformed");
    let stranger = secret(&[("username", "stranger"), ("password", PASSWORD), ("basicHTTP", "true")]);
    assert_fails(fetch(&helm(&url, "", ""), &stranger).await, "CredentialRefused", true, "/token refused");

    let url = format!("oci://{}/team/web", registry(&Server::start(|_| Reply::status(502))).address);
    assert_fails(fetch(&helm(&url, "", ""), &reader()).await, "ServerUnreachable", true, "502");
}

#[tokio::test]
async fn an_endless_manifest_is_not_held_in_memory() {
    let server = Server::start(|_| Reply::status(200).body(std::io::repeat(b' ')));
    let options = helm(&format!("oci://{}/web", server.address), "", "1.0.0");
    assert_fails(fetch(&options, &reader()).await, "Invalid", false, "limit of 4 MiB");
}

#[tokio::test]
async fn contents_must_have_the_hash_that_names_them() {
    const JSON: &str = r#"{"resources":[]}"#;
    let server = Server::start(|request| match request.target.split('/').collect::<Vec<_>>()[..] {
        _ if request.authorization != BASIC => Reply::status(401).header("WWW-Authenticate", "Basic realm=x"),
        ["", "v2", "fleet", "s-foreign", ..] => Reply::ok(chart_manifest(JSON)),
        ["", "v2", "fleet", name, "manifests", "latest"] => {
            Reply::ok(manifest("application/fleet.file", JSON, &json!({"id": name})))
        }
        _ => Reply::ok(JSON),
    });
    let reference = format!("{}/fleet/", server.address);
    let access =
        secret(&[("reference", &reference), ("username", "reader"), ("password", PASSWORD), ("basicHTTP", "true")]);
    let name = |text| format!("s-{:.61}", sha256(text));
    let cache = &DownloadCache::default();

    assert_fails(contents(&name("other"), &access, cache).await, "Invalid", true, "its digest is");
    assert_fails(
        check_contents("s-foreign", &access, cache).await,
        "Invalid",
        true,
        "expected one application/fleet.file",
    );
    assert_fails(check_contents(&name(JSON), &reader(), cache).await, "Invalid", true, "no key `reference`");
    assert_eq!(std::io::read_to_string(contents(&name(JSON), &access, cache).await.unwrap()).unwrap(), JSON);
}

#[tokio::test]
async fn a_chart_is_found_in_an_image_index_with_the_scope_of_the_challenge() {
    let tokens = token_server();
    let challenge = format!(r#"Bearer realm="{}",scope="repository:mirror/web:pull,list other""#, tokens.url("/token"));
    let (image, chart) =
        (manifest("application/vnd.oci.image.layer.v1.tar+gzip", "", &json!({})), chart_manifest("chart"));
    let listed =
        [image.as_str(), "not mirrored", &chart].map(|each| json!({"digest": format!("sha256:{}", sha256(each))}));
    let index = json!({"manifests": listed}).to_string();
    let server = Server::start(move |request| {
        let found = [image.as_str(), &chart, "chart"].into_iter().find(|each| request.target.ends_with(&sha256(each)));
        match found {
            _ if request.authorization.is_empty() => Reply::status(401).header("WWW-Authenticate", &challenge),
            _ if request.target.ends_with("/1.0.0") => Reply::ok(index.clone()),
            found => found.map_or(Reply::status(404), Reply::ok),
        }
    });
    assert_eq!(fetch(&helm(&format!("oci://{}/web", server.address), "", "1.0.0"), &reader()).await.unwrap(), "chart");
    assert_eq!(tokens.requests()[0].target, "/token?scope=repository%3Amirror%2Fweb%3Apull%2Clist&scope=other");
}
