//! A real mutating admission webhook on loopback, for the objects in one namespace.

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::cluster::Pki;
use e2e::objects::{namespace, object};
use e2e::{Bundle, Kind, eventually};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::drift::plain;

const CONFIGURATION: Kind = Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");

/// Changes a Deployment's `spec`.
pub type Mutation = fn(&mut Value);

pub struct Webhook {
    is_down: Arc<AtomicBool>,
}

impl Webhook {
    /// Makes the bundle's namespace, and returns once the API server calls the webhook for Deployments in it.
    pub fn start(bundle: &Bundle, operations: &[&str], mutation: Mutation) -> Self {
        let (pki, listener) = (Pki::generate(), TcpListener::bind("127.0.0.1:0").unwrap());
        let hook = json!({
            "name": "test.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 30,
            "clientConfig": {"url": format!("https://{}/", listener.local_addr().unwrap()), "caBundle": BASE64_STANDARD.encode(&pki.ca)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": bundle.namespace}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": operations}],
        });
        let webhook = Self { is_down: Arc::new(true.into()) };
        let (config, is_down) = (tls(&pki), Arc::clone(&webhook.is_down));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().filter(|_| !is_down.load(SeqCst)) {
                let config = Arc::clone(&config);
                thread::spawn(move || answer(stream, config, mutation).is_ok());
            }
        });

        let cluster = bundle.site.downstream();
        cluster.ensure("", &namespace(&bundle.namespace));
        cluster.create("", &object(CONFIGURATION, &bundle.name, json!({"webhooks": [hook]})));
        let probe = plain("probe");
        let path = format!("{}?dryRun=All", cluster.path(Kind::of(&probe), &bundle.namespace, ""));
        eventually("the webhook is called", || {
            let answer = cluster.try_request("POST", &path, Some(("application/json", &probe)));
            answer.is_err_and(|error| error.to_string().contains("failed calling webhook"))
        });
        webhook.set_down(false);
        webhook
    }

    /// While it is down, it closes each connection at once.
    pub fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, SeqCst);
    }
}

#[allow(deprecated, reason = "ring is the one provider in this project")]
fn tls(pki: &Pki) -> Arc<ServerConfig> {
    let chain = vec![CertificateDer::from_pem_slice(pki.certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(pki.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Arc::new(
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    )
}

fn answer(stream: TcpStream, config: Arc<ServerConfig>, mutation: Mutation) -> Result<(), Box<dyn Error>> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config)?, stream));
    let mut length = 0;
    for line in stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        if let Some(number) = line.to_lowercase().strip_prefix("content-length: ") {
            length = number.parse()?;
        }
    }
    let mut review: Value = serde_json::from_reader(stream.by_ref().take(length))?;
    let mut request = review["request"].take();
    let spec = &mut request["object"]["spec"];
    mutation(spec);
    let patch = BASE64_STANDARD.encode(json!([{"op": "replace", "path": "/spec", "value": spec}]).to_string());
    review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});

    let (body, stream) = (review.to_string(), stream.get_mut());
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    stream.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}
