use std::io::Read;

use flate2::Compression;
use flate2::read::GzEncoder;
use serde_json::json;

use super::server::{Reply, Server};
use super::{BASIC, PASSWORD, assert_fails, fetch, helm, reader, secret, sha256};
use crate::upstream::download::{DownloadAccess, DownloadCache, chart, check_chart};

/// Needs the password. Every archive holds its own path.
fn repository(index: String) -> Server {
    Server::start(move |request| match request.target.as_str() {
        _ if request.authorization != BASIC => Reply::status(401),
        "/charts/index.yaml" => Reply::ok(index.clone()),
        path if path.starts_with("/charts/") => Reply::ok(path),
        _ => Reply::status(404),
    })
}

fn index() -> String {
    format!(
        "apiVersion: v1
entries:
  other: [{{version: 9.0.0, urls: [other.tgz]}}]
  web:
  - {{version: 1.0, urls: [/old/web.tgz], digest: null, annotations: {{a: b}}}}
  - {{version: 1.2.0, urls: [web-1.2.0.tgz], digest: {}}}
  - {{version: 2.0.0-rc.1, urls: [web-2.tgz], digest: {}}}
  - {{version: 0.1.0}}
  - null
",
        sha256("/charts/web-1.2.0.tgz"),
        sha256("something else"),
    )
}

#[tokio::test]
async fn a_version_is_chosen_from_the_index_and_its_link_followed() {
    let server = repository(index());
    for (repo, version, saved) in [
        ("/charts", "", "/charts/web-1.2.0.tgz"),
        ("/charts/", "^1", "/charts/web-1.2.0.tgz"),
        ("/charts", "1.0", "/charts/old/web.tgz"),
    ] {
        assert_eq!(fetch(&helm(&server.url(repo), "web", version), &reader()).await.unwrap(), saved);
    }
}

#[tokio::test]
async fn an_index_may_be_json() {
    let server = repository(json!({"entries": {"web": [{"version": "1.0.0", "urls": ["web.tgz"]}]}}).to_string());
    assert_eq!(fetch(&helm(&server.url("/charts"), "web", ""), &reader()).await.unwrap(), "/charts/web.tgz");
}

#[tokio::test]
async fn an_index_past_the_parsers_default_budgets_is_read() {
    let filler = "  - {version: 1.0.0, urls: [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p]}\n".repeat(15_000);
    let server = repository(format!("entries:\n  filler:\n{filler}  web: [{{version: 1.0.0, urls: [web.tgz]}}]\n"));
    assert_eq!(fetch(&helm(&server.url("/charts"), "web", ""), &reader()).await.unwrap(), "/charts/web.tgz");
}

#[tokio::test]
async fn each_failure_of_a_repository_has_its_reason() {
    let server = repository(index());
    let repo = server.url("/charts");
    let check = async |chart, version, access| {
        check_chart(&helm(&repo, chart, version), &access, &super::DownloadCache::default()).await
    };
    check("web", "", reader()).await.unwrap();
    assert_fails(check("wbe", "", reader()).await, "ChartNotFound", true, "no chart \"wbe\"");
    assert_fails(check("web", "3.x", reader()).await, "ChartNotFound", true, "matches \"3.x\"");
    assert_fails(check("web", "0.1.0", reader()).await, "ChartNotFound", true, "no URL");
    assert_fails(check("web", "newest", reader()).await, "Invalid", false, "helm.version");
    assert_fails(check("web", "", DownloadAccess::default()).await, "CredentialRefused", true, "needs a credential");
    let stranger = secret(&[("username", "stranger"), ("password", PASSWORD)]);
    assert_fails(check("web", "", stranger).await, "CredentialRefused", true, "refused the credential");
    assert_fails(fetch(&helm(&repo, "web", "2.0.0-rc.1"), &reader()).await, "Invalid", true, "its digest is");

    let portal = repository("<html>Sign in</html>".into());
    assert_fails(fetch(&helm(&portal.url("/charts"), "web", ""), &reader()).await, "Invalid", true, "no chart index");
}

#[tokio::test]
async fn an_error_page_in_place_of_an_archive_is_retried() {
    let server = repository("Down for maintenance".into());
    let direct = helm("", &server.url("/charts/index.yaml"), "");
    let outcome = crate::upstream::download::chart(&direct, &reader(), &super::DownloadCache::default()).await;
    assert_fails(outcome, "Invalid", true, "no chart archive");
}

#[tokio::test]
async fn another_origin_in_the_index_gets_the_password_only_if_it_asks() {
    let (open, closed) = (Server::start(|_| Reply::ok("open")), repository(String::new()));
    let entry = |server: &Server| json!([{"version": "1.0.0", "urls": [server.url("/charts/a.tgz")]}]);
    let server = repository(json!({"entries": {"open": entry(&open), "closed": entry(&closed)}}).to_string());
    assert_eq!(fetch(&helm(&server.url("/charts"), "open", ""), &reader()).await.unwrap(), "open");
    assert_eq!(open.requests()[0].authorization, "");
    assert_eq!(fetch(&helm(&server.url("/charts"), "closed", ""), &reader()).await.unwrap(), "/charts/a.tgz");
}

#[tokio::test]
async fn a_password_in_the_url_is_used_and_never_shown() {
    let server = repository(index());
    let repo = |user: &str| format!("http://{user}:{PASSWORD}@{}/charts", server.address);
    assert_eq!(
        fetch(&helm(&repo("reader"), "web", ""), &DownloadAccess::default()).await.unwrap(),
        "/charts/web-1.2.0.tgz"
    );
    assert_eq!(fetch(&helm(&repo("stranger"), "web", ""), &reader()).await.unwrap(), "/charts/web-1.2.0.tgz");
    assert_fails(
        fetch(&helm(&repo("stranger"), "web", ""), &DownloadAccess::default()).await,
        "CredentialRefused",
        true,
        "401",
    );
    assert_fails(
        fetch(&helm(&repo("reader"), "wbe", ""), &DownloadAccess::default()).await,
        "ChartNotFound",
        true,
        "wbe",
    );
    let signed = server.url(&format!("/gone.tgz?token={PASSWORD}"));
    assert_fails(fetch(&helm("", &signed, ""), &reader()).await, "ChartNotFound", true, "/gone.tgz does not exist");
}

#[tokio::test]
async fn an_archive_url_may_carry_a_checksum() {
    let server = repository(String::new());
    let archive =
        |checksum: &str| helm("", &server.url(&format!("/charts/a?archive=tgz&sig=a%2Fb&checksum={checksum}")), "");
    let saved = "/charts/a?sig=a%2Fb";
    assert_eq!(fetch(&archive(&format!("sha256:{}", sha256(saved))), &reader()).await.unwrap(), saved);
    assert_fails(fetch(&archive(&format!("sha256:{}", sha256(""))), &reader()).await, "Invalid", true, "its digest is");
    assert_fails(fetch(&archive("sha256:"), &reader()).await, "Invalid", false, "?checksum=");
}

fn gzip(data: impl Read) -> Vec<u8> {
    let mut packed = Vec::new();
    GzEncoder::new(data, Compression::fast()).read_to_end(&mut packed).unwrap();
    packed
}

/// Labels everything as encoded, as some servers do with any file that gzip has packed.
async fn from_packed(index: Vec<u8>, archive: Vec<u8>) -> Result<Vec<u8>, super::DownloadError> {
    let server = Server::start(move |request| {
        let body = match (request.target.as_str(), request.accept_encoding.as_str()) {
            ("/index.yaml", "gzip") => index.clone(),
            ("/web.tgz", "") => archive.clone(),
            _ => return Reply::status(406),
        };
        Reply::ok(body).header("Content-Encoding", "gzip")
    });
    let (cache, mut saved) = (DownloadCache::default(), Vec::new());
    for _ in 0..2 {
        saved.clear();
        chart(&helm(&server.url("/"), "web", ""), &reader(), &cache).await?.read_to_end(&mut saved).unwrap();
    }
    Ok(saved)
}

#[tokio::test]
async fn an_index_may_be_packed_and_its_digest_stale_but_nothing_may_be_cut_short() {
    let listing = json!({"entries": {"web": [{"version": "1.0.0", "urls": ["web.tgz"], "digest": sha256("earlier")}]}});
    let (index, archive) = (gzip(listing.to_string().as_bytes()), gzip(&b"chart"[..]));
    let cut = |packed: &[u8]| packed[..packed.len() - 1].to_vec();
    assert_eq!(from_packed(index.clone(), archive.clone()).await.unwrap(), archive);
    assert_fails(from_packed(index.clone(), cut(&archive)).await, "Invalid", true, "its digest is");
    assert_fails(from_packed(cut(&index), archive).await, "Invalid", true, "index.yaml gave a wrong answer");
}

#[tokio::test]
async fn a_packed_index_stops_at_the_limit() {
    let bomb = [gzip(&b"{]"[..]), gzip(std::io::repeat(b' ').take(1 << 20)).repeat(101)].concat();
    assert_fails(from_packed(bomb, Vec::new()).await, "Invalid", false, "limit of 100 MiB");
}
