//! A real OCI registry, behind TLS and a password.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::cluster::Pki;
use e2e::host::{client_trusting, run_with_input};
use e2e::{Port, Process, Scratch, Tool, eventually};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use ureq::tls::{Certificate, RootCerts};

pub const USER: &str = "reader";
pub const PASSWORD: &str = "open-sesame";
const PASSWORD_BCRYPT: &str = "$2b$04$eepLdMlEjyi3X1vUtIk8nOYQLnQGeL5VqV0TRGeVHyV0bxP6w6EAi";

pub struct Registry {
    process: Option<Process>,
    pub port: Port,
    pub ca: String,
    http: ureq::Agent,
    home: Scratch,
}

impl Registry {
    pub fn start() -> Self {
        let (home, port, pki) = (Scratch::new("registry"), Port::reserve(), Pki::generate());
        let tls =
            json!({"certificate": home.write("tls.crt", &pki.certificate), "key": home.write("tls.key", &pki.key)});
        let passwords = home.write("htpasswd", format!("{USER}:{PASSWORD_BCRYPT}\n"));
        let config = json!({
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": home.join("data")}},
            "http": {"addr": port.to_string(), "secret": "test", "tls": tls},
            "auth": {"htpasswd": {"realm": "test", "path": passwords}},
        });
        home.write("config.yaml", config.to_string());
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(pki.ca.as_bytes()).unwrap()]);
        let http = client_trusting(roots).proxy(None);
        let mut registry = Self { process: None, port, ca: pki.ca, http: http.build().new_agent(), home };
        registry.resume();
        registry
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn resume(&mut self) {
        let mut serve = Tool::Registry.command();
        let mut process = Process::spawn(serve.arg("serve").arg(self.home.join("config.yaml")), &self.home.join("log"));
        eventually("the registry answers", || {
            process.assert_running();
            self.http.get(format!("https://{}/v2/", self.port)).header("Authorization", basic()).call().is_ok()
        });
        self.process = Some(process);
    }

    /// Pushes with Helm itself, to `charts/<name>`.
    pub fn push_chart(&self, archive: &Path) {
        let ca: PathBuf = self.home.write("ca.crt", &self.ca);
        let helm = |arguments: &[&str], input| {
            let mut helm = Tool::Helm.command();
            helm.env_clear().env("HOME", self.home.path()).args(arguments).arg("--ca-file").arg(&ca);
            run_with_input(&mut helm, input).success();
        };
        helm(&["registry", "login", &self.port.to_string(), "--username", USER, "--password-stdin"], PASSWORD);
        helm(&["push", archive.to_str().unwrap(), &format!("oci://{}/charts", self.port)], "");
    }

    /// Pushes to `fleet/<name>:latest`, in the form that the manager gives it.
    pub fn push_contents(&self, name: &str, payload: &Value) {
        let base = format!("https://{}/v2/fleet/{name}", self.port);
        let put = |url: String, media_type: &str, body: &str| {
            self.http.put(url).header("Authorization", basic()).content_type(media_type).send(body).unwrap();
        };
        let blob = |media_type: &str, body: &str| {
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(body)));
            let upload = self.http.post(format!("{base}/blobs/uploads/")).header("Authorization", basic()).send_empty();
            let location = upload.unwrap().headers()["Location"].to_str().unwrap().to_owned();
            put(format!("{location}&digest={digest}"), "application/octet-stream", body);
            json!({"mediaType": media_type, "digest": digest, "size": body.len()})
        };
        let mut layer = blob("application/fleet.file", &payload.to_string());
        layer["annotations"] = json!({"id": name});
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({
            "schemaVersion": 2, "mediaType": media_type, "artifactType": "application/fleet.manifest",
            "config": blob("application/vnd.oci.empty.v1+json", "{}"), "layers": [layer],
        });
        put(format!("{base}/manifests/latest"), media_type, &manifest.to_string());
    }
}

pub fn basic() -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")))
}
