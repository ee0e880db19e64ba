use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::server::{Reply, Server};
use super::{BASIC, PASSWORD, assert_fails, fetch, helm, reader, secret};
use crate::api::bundle_deployment::HelmChartOptions;
use crate::upstream::download::{DownloadAccess, DownloadError};

async fn get(url: &str, access: &DownloadAccess) -> Result<String, DownloadError> {
    fetch(&helm("", url, ""), access).await
}

#[tokio::test]
async fn a_redirect_keeps_the_password_at_home() {
    let store = Server::start(|request| match request.target.as_str() {
        "/first" => Reply::status(302).header("Location", "/second"),
        _ => Reply::ok("archive"),
    });
    let elsewhere = store.url("/first");
    let home = Server::start(move |request| {
        Reply::status(307).header("Location", if request.target == "/a" { "/b" } else { &elsewhere })
    });
    assert_eq!(get(&home.url("/a"), &reader()).await.unwrap(), "archive");
    let sent = |server: &Server| server.requests().into_iter().map(|request| request.authorization).collect::<Vec<_>>();
    assert_eq!(sent(&home), [BASIC, BASIC]);
    assert_eq!(sent(&store), ["", ""]);
}

#[tokio::test]
async fn only_the_web_is_reached() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let local = format!("file://{}", file.path().display());
    for url in [local.as_str(), "./chart", "", &format!("http://reader:{PASSWORD}/x@127.0.0.1/")] {
        assert_fails(get(url, &reader()).await, "Invalid", false, "helm.chart must be");
    }
    let server = Server::start(move |request| {
        Reply::status(302).header("Location", if request.target == "/loop" { "/loop" } else { &local })
    });
    assert_fails(get(&server.url("/file"), &reader()).await, "Invalid", true, "scheme file");
    assert_fails(get(&server.url("/loop"), &reader()).await, "Invalid", true, "more than 10 redirects");
}

#[tokio::test]
async fn an_outage_is_transient() {
    let server = Server::start(|request| match request.target.as_str() {
        "/cut" => Reply::status(200).header("Content-Length", "100").body(&b"half"[..]),
        _ => Reply::status(503).body(PASSWORD.as_bytes()),
    });
    assert_fails(get(&server.url("/busy"), &reader()).await, "ServerUnreachable", true, "503");
    assert_fails(get(&server.url("/cut"), &reader()).await, "ServerUnreachable", true, "end of file");

    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/a", closed.local_addr().unwrap());
    assert_fails(get(&url, &reader()).await, "ServerUnreachable", true, "refused");
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_given_up() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a", silent.local_addr().unwrap());
    assert_fails(get(&url, &reader()).await, "ServerUnreachable", true, "in time");
}

#[tokio::test]
async fn a_download_stops_at_the_limit() {
    let server = Server::start(|request| match request.target.as_str() {
        "/endless" => Reply::status(200).body(std::io::repeat(0)),
        _ => Reply::status(200).header("Content-Length", "104857601"),
    });
    for path in ["/endless", "/announced"] {
        assert_fails(get(&server.url(path), &reader()).await, "Invalid", false, "limit of 100 MiB");
    }
}

/// The URL of a server with a self-signed certificate that is marked as a CA, and that certificate.
fn self_signed(name: &str, last_year: i32) -> (String, String) {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    let key = KeyPair::generate().unwrap();
    let certificate = params.self_signed(&key).unwrap();
    #[allow(deprecated, reason = "ring is the one provider in this program")]
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    let server = Server::with_tls(Some(Arc::new(config)), |_| Reply::ok("archive"));
    (format!("https://{}/a", server.address), certificate.pem())
}

#[tokio::test]
async fn a_server_is_trusted_by_a_given_certificate_or_on_request() {
    let (url, pem) = self_signed("127.0.0.1", 4000);
    let with = |options| DownloadAccess::default().with_chart_options(&options).unwrap();
    for access in [
        secret(&[("cacerts", &pem)]),
        DownloadAccess::default().with_extra_roots(pem.as_bytes()),
        with(HelmChartOptions { ca_bundle: BASE64_STANDARD.encode(&pem), ..Default::default() }),
        with(HelmChartOptions { insecure_skip_tls_verify: true, ..Default::default() }),
    ] {
        assert_eq!(get(&url, &access).await.unwrap(), "archive");
    }
    let (_, other) = self_signed("127.0.0.1", 4000);
    for access in [DownloadAccess::default(), secret(&[("cacerts", &other)]), secret(&[("cacerts", "no PEM")])] {
        assert_fails(get(&url, &access).await, "ServerUnreachable", true, "certificate");
    }
}

#[tokio::test]
async fn a_given_certificate_must_still_be_current_and_name_the_server() {
    for (name, last_year, cause) in [("127.0.0.1", 2001, "expired"), ("registry.example", 4000, "mismatch")] {
        let (url, pem) = self_signed(name, last_year);
        assert_fails(get(&url, &secret(&[("cacerts", &pem)])).await, "ServerUnreachable", true, cause);
    }
}

#[tokio::test]
async fn a_password_in_the_url_follows_a_redirect_only_within_its_server() {
    let store = Server::start(|_| Reply::ok("archive"));
    let (elsewhere, moved) = (store.url("/c"), Arc::new(std::sync::OnceLock::<String>::new()));
    let location = moved.clone();
    let home = Server::start(move |request| {
        Reply::status(301).header("Location", if request.target == "/a" { location.wait() } else { &elsewhere })
    });
    moved.set(home.url("/b")).unwrap();
    get(&format!("http://reader:{PASSWORD}@{}/a", home.address), &DownloadAccess::default()).await.unwrap();
    assert_eq!((&*home.requests()[1].authorization, &*store.requests()[0].authorization), (BASIC, ""));
}
