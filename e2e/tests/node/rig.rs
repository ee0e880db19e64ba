//! The one node that all tests share, and the agent on it.

use std::ops::Deref;
use std::sync::{LazyLock, PoisonError, RwLock};
use std::thread;
use std::time::Duration;

use e2e::host::run_with_input;
use e2e::kind::POD;
use e2e::machine::{AGENT_IMAGE, Forward, MANAGER_NAME, Machine, Registry};
use e2e::objects::merged;
use e2e::site::{Invitation, binary};
use e2e::wait::pause;
use e2e::{Link, Output, Port, Process, Site, Tool, World, workspace};
use serde_json::{Value, json};

/// The chart's release, its Deployment and its label.
pub const AGENT: &str = "fleet-agent";

pub struct Rig {
    /// Its agent is never started on this machine.
    pub site: Site,
    pub machine: Machine,
    pub registry: Registry,
    /// The node's way to Prometheus.
    pub metrics: Link,
    /// What the chart was installed with.
    values: Value,
    _prometheus: (Process, Port),
}

static RIG: LazyLock<Rig> = LazyLock::new(Rig::start);
static TURNS: RwLock<()> = RwLock::new(());

/// A test's use of the rig. If the test fails, it prints the Pods and the agent's log.
pub struct Turn<Guard> {
    _guard: Guard,
}

/// For a test that keeps to its own namespace.
pub fn shared() -> Turn<impl Sized> {
    Turn { _guard: TURNS.read().unwrap_or_else(PoisonError::into_inner) }
}

/// For a test that disturbs the node, the agent or a link.
pub fn alone() -> Turn<impl Sized> {
    Turn { _guard: TURNS.write().unwrap_or_else(PoisonError::into_inner) }
}

impl<Guard> Deref for Turn<Guard> {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &RIG
    }
}

impl<Guard> Drop for Turn<Guard> {
    fn drop(&mut self) {
        if let Some(rig) = LazyLock::get(&RIG).filter(|_| thread::panicking()) {
            let pods = rig.site.downstream().kubectl(&["get", "pods", "--all-namespaces"]);
            let log = rig.kubectl(&["logs", "--selector=app=fleet-agent", "--tail=15"]);
            eprintln!("{}{}{}", pods.stdout, log.stdout, log.stderr);
            rig.machine.keep_console();
        }
    }
}

/// Cuts the link until the result is dropped, so that a test that fails leaves it whole for the others.
pub fn cut(link: &Link) -> Cut<'_> {
    link.cut();
    Cut(link)
}

pub struct Cut<'a>(&'a Link);

impl Drop for Cut<'_> {
    fn drop(&mut self) {
        self.0.restore();
    }
}

impl Rig {
    fn start() -> Self {
        let mut site = Site::builder().world(World::without_node()).unregistered().build();
        site.namespace = "cattle-fleet-system".into();
        let (registry, prometheus) = (Registry::start(), start_prometheus(&site));
        let metrics = Link::to(prometheus.1.number());
        let forwards = [
            Forward { name: MANAGER_NAME, guest_port: 443, host_port: site.link.port() },
            Forward { name: "prometheus.test", guest_port: 80, host_port: metrics.port() },
            registry.forward(),
        ];
        let machine = Machine::start(&site.world, Some(&binary()), &forwards);

        let mut invitation = Invitation::new(&site);
        invitation.url = format!("https://{MANAGER_NAME}");
        let settings = json!({
            "image": {"repository": AGENT_IMAGE, "tag": "1"},
            "probes": {"readiness": true},
            "resources": {"limits": {"memory": "512Mi"}},
            "mooring": {"prometheusUrl": "http://prometheus.test", "removalGrace": "24h"},
        });
        let values = merged(invitation.entries().into_iter().collect(), settings);
        install(&site, &values);
        invitation.grant();
        Self { site, machine, registry, metrics, values, _prometheus: prometheus }
    }

    /// Runs `helm upgrade` with these changes to the values of the install, and waits for the rollout.
    pub fn upgrade(&self, changes: Value) {
        install(&self.site, &merged(self.values.clone(), changes));
        self.wait_agent();
    }

    /// The agent blames no release for a crash in the first two minutes of its node.
    pub fn wait_settled(&self) {
        pause(Duration::from_mins(2).saturating_sub(self.machine.ready_for()));
    }

    /// In the agent's namespace.
    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.site.downstream().kubectl(&[&["--namespace", &self.site.namespace], arguments].concat())
    }

    /// Waits until the agent's Deployment has rolled out, and gives its only Pod.
    pub fn wait_agent(&self) -> Value {
        self.kubectl(&["rollout", "status", "deployment", AGENT]).success();
        self.site.eventually("the agent has one Pod, which is ready", || {
            let mut pods = self.site.downstream().list(POD, &self.site.namespace, "app=fleet-agent");
            pods.pop().filter(|pod| pods.is_empty() && pod["status"]["containerStatuses"][0]["ready"] == true)
        })
    }
}

fn install(site: &Site, values: &Value) {
    let mut helm = site.downstream().command(Tool::Helm);
    helm.args(["upgrade", "--install", AGENT, "--create-namespace", "--namespace", &site.namespace, "--values", "-"]);
    helm.args(["--take-ownership", "--server-side=false"]);
    run_with_input(helm.arg(workspace().join("charts/mooring")), &values.to_string()).success();
}

fn start_prometheus(site: &Site) -> (Process, Port) {
    let (mut serve, port) = (Tool::Prometheus.command(), Port::reserve());
    serve.arg("--config.file").arg(site.files.write("prometheus.yaml", "{}"));
    serve.arg("--storage.tsdb.path").arg(site.files.join("series")).arg(format!("--web.listen-address={port}"));
    (Process::spawn(&mut serve, &site.files.join("prometheus.log")), port)
}
