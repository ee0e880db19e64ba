//! One cluster: etcd, kube-apiserver and, where asked for, kube-controller-manager.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::kind::SERVICE_ACCOUNT;
use super::{Api, Audit, Pki, audit};
use crate::host::{Output, Port, Process, Scratch, lock, run};
use crate::objects::object;
use crate::tools::Tool;
use crate::wait::eventually;

/// It dereferences to the admin's [`Api`].
pub struct ControlPlane {
    api: Api,
    ca: String,
    // Dropped in this order: each process before those that it needs, the folder last.
    controllers: Vec<Process>,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    port: Port,
    etcd_ports: [Port; 2],
    home: Scratch,
}

impl ControlPlane {
    /// `flags` are added to the API server's.
    pub fn start(name: &str, flags: &[&str]) -> Self {
        let (home, port, etcd_ports) = (Scratch::new(name), Port::reserve(), [Port::reserve(), Port::reserve()]);
        let pki = Pki::generate();
        let signer = KeyPair::generate().expect("a key is generated");
        // Other users of this machine can reach loopback too, so the token is as secret as the key.
        let token = hex::encode(Sha256::digest(signer.serialize_der()));
        home.write("ca.crt", &pki.ca);
        home.write("server.crt", &pki.certificate);
        home.write("server.key", &pki.key);
        home.write("signer.key", signer.serialize_pem());
        home.write("signer.pub", signer.public_key_pem());
        home.write("tokens.csv", format!("{token},admin,admin,system:masters\n"));
        home.write("audit-policy.json", audit::policy().to_string());

        let plane = Self {
            api: Api::new(&format!("https://{port}"), &pki.ca, &token),
            ca: pki.ca,
            controllers: Vec::new(),
            api_server: Mutex::default(),
            _etcd: start_etcd(&home, &etcd_ports),
            port,
            etcd_ports,
            home,
        };
        plane.home.write("kubeconfig", plane.kubeconfig_for(&plane.server(), &token, "default"));
        plane.start_api_server(flags);
        plane
    }

    /// Adds the controllers that make Pods of workloads, collect garbage and empty deleted namespaces.
    #[must_use]
    pub fn with_controllers(self) -> Self {
        // With no kubelet there are no metrics to scale on, and no heartbeats from a Node that a test makes.
        self.start_controllers("*,-horizontal-pod-autoscaler-controller,-node-lifecycle-controller")
    }

    /// Adds all controllers and the scheduler, as a real node needs them.
    #[must_use]
    pub fn with_scheduler(mut self) -> Self {
        let mut command = in_home(&self.home, Tool::Scheduler);
        command.args(["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]);
        self.controllers.push(Process::spawn(&mut command, &self.home.join("scheduler.log")));
        self.start_controllers("*")
    }

    fn start_controllers(mut self, selection: &str) -> Self {
        let mut command = in_home(&self.home, Tool::ControllerManager);
        command.args([
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            "--root-ca-file=ca.crt",
            "--service-account-private-key-file=signer.key",
            "--flex-volume-plugin-dir=volume-plugins",
            &format!("--controllers={selection}"),
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ]);
        let mut controllers = Process::spawn(&mut command, &self.home.join("controller-manager.log"));
        eventually("the controllers run", || {
            controllers.assert_running();
            self.get(SERVICE_ACCOUNT, "default", "default")
        });
        self.controllers.push(controllers);
        self
    }

    /// Kills the API server. Only for a world that the test has to itself.
    pub fn stop_api_server(&self) {
        lock(&self.api_server).take();
    }

    /// Starts the API server, anew if it runs, with these extra flags, such as `--emulated-version=1.33`.
    pub fn start_api_server(&self, flags: &[&str]) {
        self.stop_api_server();
        let mut command = in_home(&self.home, Tool::ApiServer);
        command.arg(format!("--etcd-servers=http://{}", self.etcd_ports[0]));
        command.arg(format!("--secure-port={}", self.port.number()));
        // The pinned etcd cannot stream lists. An older emulated version has that off, and may refuse the switch.
        if !flags.iter().any(|flag| flag.starts_with("--emulated-version")) {
            command.arg("--feature-gates=WatchList=false");
        }
        command.args([
            // Also Service addresses and webhook calls stay on loopback.
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--endpoint-reconciler-type=none",
            "--enable-aggregator-routing",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=signer.pub",
            "--service-account-signing-key-file=signer.key",
            "--allow-privileged",
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path=audit.log",
            // In megabytes: a rotation would move the log from under its readers.
            "--audit-log-maxsize=100000",
        ]);
        let mut server = Process::spawn(command.args(flags), &self.home.join("api-server.log"));
        eventually("the API server is ready", || {
            server.assert_running();
            self.try_request("GET", "/readyz", None).is_ok()
        });
        *lock(&self.api_server) = Some(server);
    }

    pub fn server(&self) -> String {
        format!("https://{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The authority of the server's certificate, as PEM.
    pub fn ca(&self) -> &str {
        &self.ca
    }

    /// The folder with its logs.
    pub fn home(&self) -> &Scratch {
        &self.home
    }

    /// The admin's kubeconfig file.
    pub fn kubeconfig(&self) -> PathBuf {
        self.home.join("kubeconfig")
    }

    /// The text of a kubeconfig that reaches this cluster at `server`.
    pub fn kubeconfig_for(&self, server: &str, token: &str, namespace: &str) -> String {
        let cluster = json!({"server": server, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca)});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
            "current-context": "test",
        });
        config.to_string()
    }

    /// A real token of this service account, which is created if need be.
    pub fn token_for(&self, namespace: &str, account: &str) -> String {
        self.ensure(namespace, &object(SERVICE_ACCOUNT, account, json!({})));
        let path = self.path(SERVICE_ACCOUNT, namespace, &format!("{account}/token"));
        let request = json!({"spec": {"expirationSeconds": 365 * 24 * 3600}});
        let answer = self.try_request("POST", &path, Some(("application/json", &request))).expect("a token is issued");
        answer["status"]["token"].as_str().expect("the answer holds the token").into()
    }

    /// Waits until the authorizer, which reads from a cache, gives this answer for the token.
    ///
    /// `attributes` are those of an access review: `verb`, `group`, `resource`, `namespace` and so on.
    pub fn wait_allowed(&self, token: &str, attributes: &Value, allowed: bool) {
        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let review = json!({"spec": {"resourceAttributes": attributes}});
        eventually(&format!("{attributes} is allowed: {allowed}"), || {
            let answer = self.with_token(token).try_request("POST", path, Some(("application/json", &review)));
            answer.is_ok_and(|answer| answer["status"]["allowed"] == allowed)
        });
    }

    /// Starts to note the requests of a service account.
    pub fn audit(&self, namespace: &str, account: &str) -> Audit {
        Audit::from_now(self.home.join("audit.log"), format!("system:serviceaccount:{namespace}:{account}"))
    }

    /// A program with the admin's access to this cluster, and nothing of the environment of whoever runs the tests.
    pub fn command(&self, tool: Tool) -> Command {
        let mut command = tool.command();
        command.env_clear().env("HOME", self.home.path()).env("KUBECONFIG", self.kubeconfig());
        command
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        run(self.command(Tool::Kubectl).args(arguments))
    }

    #[track_caller]
    pub fn helm(&self, arguments: &[&str]) -> Output {
        run(self.command(Tool::Helm).args(arguments))
    }
}

impl Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

fn in_home(home: &Scratch, tool: Tool) -> Command {
    let mut command = tool.command();
    // The servers are short of processors, not of memory, so they collect garbage less often.
    command.env_clear().env("GOGC", "300").current_dir(home.path());
    command
}

fn start_etcd(home: &Scratch, [clients, peers]: &[Port; 2]) -> Process {
    let mut command = in_home(home, Tool::Etcd);
    command.env("ETCD_UNSUPPORTED_ARCH", "arm64").args(["--data-dir=etcd", "--unsafe-no-fsync"]).args([
        format!("--listen-client-urls=http://{clients}"),
        format!("--advertise-client-urls=http://{clients}"),
        format!("--listen-peer-urls=http://{peers}"),
        format!("--initial-advertise-peer-urls=http://{peers}"),
        format!("--initial-cluster=default=http://{peers}"),
    ]);
    Process::spawn(&mut command, &home.join("etcd.log"))
}
