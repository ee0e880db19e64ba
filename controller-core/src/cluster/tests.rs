//! The whole client against a server that gives one fixed answer.

use std::io::{BufRead, Read, Write};
use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzEncoder;
use futures::TryStreamExt;
use openssl::nid::Nid;
use openssl::ssl::SslVerifyMode;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::client::Client;
use super::kubeconfig::Target;
use super::resource::Kind;
use crate::api::error::ApiError;
use crate::tls::tests::{Role, curve, issue};

/// `head` is the status and any headers.
async fn list_from(head: &str, body: &[u8]) -> Result<Vec<Value>, ApiError> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "it", "context": {"cluster": "it"}}],
    });
    let target = Target::from_text(kubeconfig.to_string().as_bytes(), "of the test").await.unwrap();
    let client = Client::new(target.with_given_roots_only().compressing(), "upstream", NonZeroU32::MIN).unwrap();
    let serve = async {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
        lines.get_mut().write_all(&[head.as_bytes(), body].concat()).await.unwrap();
    };
    let kind = Kind::secrets();
    tokio::join!(serve, client.list(&kind, kind.all("")).try_collect()).1
}

#[tokio::test]
async fn whatever_a_proxy_answers_is_a_short_refusal_with_its_code_and_proves_nothing() {
    let long = "<p>try later</p>".repeat(100);
    for body in [long.as_bytes(), b"", b"ung\xFCltig", br#"{"message": "no route"}"#] {
        for code in [302, 404, 502] {
            let error = list_from(&format!("{code} -"), body).await.unwrap_err();
            assert_eq!(error.code(), code, "{error}");
            assert!(error.to_string().len() < 250 && !error.proves_absence_of("secrets", ""), "{error}");
        }
    }
}

#[tokio::test]
async fn only_a_list_is_a_list_and_what_is_not_is_never_quoted() {
    assert!(list_from("200 OK", br#"{"items": null}"#).await.unwrap().is_empty());
    for body in [r#"{"message": "hunter2"}"#, r#"{"items": "hunter2"}"#, "hunter2"] {
        let error = list_from("200 OK", body.as_bytes()).await.unwrap_err();
        assert!(matches!(&error, ApiError::Unreadable(text) if !text.contains("hunter2")), "{error}");
    }
}

#[tokio::test]
async fn a_compressed_answer_must_be_whole() {
    let (head, mut packed) = ("200 OK\r\nContent-Encoding: gzip", Vec::new());
    GzEncoder::new(&br#"{"items": [{}]}"#[..], Compression::fast()).read_to_end(&mut packed).unwrap();
    assert_eq!(list_from(head, &packed).await.unwrap(), [json!({"apiVersion": "v1", "kind": "Secret"})]);
    assert!(list_from(head, &packed[..packed.len() - 1]).await.is_err());
}

#[tokio::test]
async fn a_self_signed_server_is_shown_the_client_certificate_and_waited_for() {
    let ca = issue(Role::Ca, curve(Nid::SECP521R1), None);
    let user = issue(Role::Ancient, curve(Nid::X9_62_PRIME256V1), Some(&ca));
    let mut acceptor = ca.acceptor();
    acceptor.cert_store_mut().add_cert(ca.certificate.clone()).unwrap();
    acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    acceptor.set_session_id_context(b"test").unwrap();
    let (acceptor, listener) = (acceptor.build(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let kubeconfig = json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "certificate-authority-data": BASE64_STANDARD.encode(ca.pem()),
        }}],
        "users": [{"name": "it", "user": {
            "client-certificate-data": BASE64_STANDARD.encode(user.pem()),
            "client-key-data": BASE64_STANDARD.encode(user.key.private_key_to_pem_pkcs8().unwrap()),
        }}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    });
    std::thread::spawn(move || {
        for head in ["429 Busy\r\nRetry-After: 0", "200 OK"] {
            let mut stream = acceptor.accept(listener.accept().unwrap().0).unwrap();
            std::io::BufReader::new(&mut stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{{}}").unwrap();
        }
    });
    let target = Target::from_text(kubeconfig.to_string().as_bytes(), "of the test").await.unwrap();
    let client = Client::new(target, "upstream", NonZeroU32::MIN).unwrap();
    assert_eq!(client.get(&Kind::secrets().one("shop", "login")).await.unwrap(), json!({}));
}
