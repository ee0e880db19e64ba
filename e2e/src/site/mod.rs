//! One agent in a world, and the bundles that the rig gives it as its manager.

mod agent;
mod bottleneck;
mod builder;
mod bundle;
mod invitation;
mod link;
pub mod manager;
mod metrics;
mod observe;
pub mod page;
mod record;

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

pub use agent::{Agent, binary, mooring};
pub use builder::SiteBuilder;
pub use bundle::Bundle;
pub use invitation::Invitation;
pub use link::Link;
pub use metrics::Metrics;
pub use observe::condition;
pub use record::Record;

use crate::cluster::{Audit, ControlPlane, Gate, Proxy, World};
use crate::host::{Output, Scratch, run};
use crate::kind::LEASE;
use crate::objects::{config_map, secret};
use crate::wait::{Outcome, eventually, is_failing};

/// Its namespaces, scope and accounts are its own, so sites in one world do not see each other.
pub struct Site {
    pub agent: Agent,
    pub link: Link,
    /// The agent's namespace downstream.
    pub namespace: String,
    pub scope: String,
    /// The name of its Cluster, in [`manager::FLEET_NAMESPACE`].
    pub cluster: String,
    /// Where its BundleDeployments are.
    pub cluster_namespace: String,
    pub upstream_token: String,
    /// A folder for the test's own files.
    pub files: Scratch,
    pub world: Arc<World>,
    /// How many of its bundles have printed their state.
    reports: AtomicU32,
}

impl Site {
    /// The agent that most tests share. They must not stop it, or touch its link.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Site> = LazyLock::new(|| {
            let mut site = Site::start();
            site.agent.is_shared = true;
            // Whichever test comes first, commands find the agent.
            site.wait_contact();
            site
        });
        SHARED.agent.assert_running();
        &SHARED
    }

    /// An agent for one test, in the shared world. It costs a fraction of a second.
    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn builder() -> SiteBuilder {
        SiteBuilder::default()
    }

    pub fn upstream(&self) -> &ControlPlane {
        &self.world.upstream
    }

    pub fn downstream(&self) -> &ControlPlane {
        &self.world.downstream
    }

    /// An empty bundle whose name and namespace are `<stem>-<number>`. Nothing is written until it is applied.
    pub fn bundle(&self, stem: &str) -> Bundle<'_> {
        let name = unique(stem);
        Bundle::new(self, &name, &name)
    }

    /// A bundle with exactly these names, which must clash with no other test's.
    pub fn bundle_named(&self, name: &str, namespace: &str) -> Bundle<'_> {
        Bundle::new(self, name, namespace)
    }

    pub fn gate(&self) -> Gate {
        self.world.node.as_ref().expect("the world has a stand-in node").gate()
    }

    /// Like [`eventually`], but it fails at once if the agent ends without the test having stopped it.
    #[track_caller]
    pub fn eventually<O: Outcome>(&self, what: &str, mut probe: impl FnMut() -> O) -> O::Found {
        eventually(what, || {
            self.agent.assert_not_crashed();
            probe()
        })
    }

    /// Returns once the agent has left the Lease by which commands find it.
    #[track_caller]
    pub fn wait_contact(&self) {
        self.eventually("the agent has noted its contact with the manager", || {
            self.downstream().get(LEASE, &self.namespace, "mooring-manager-contact")
        });
    }

    /// Returns once the agent has deployed a new bundle, and so has seen all that the manager wrote before.
    #[track_caller]
    pub fn barrier(&self) {
        self.bundle("barrier").manifests([config_map("barrier", "passed")]).deploy();
    }

    /// The text of the agent's kubeconfig for the manager, by way of the link.
    pub fn upstream_kubeconfig(&self) -> String {
        self.upstream().kubeconfig_for(&self.link.server(), &self.upstream_token, &self.cluster_namespace)
    }

    /// The file with the agent's access to its own cluster.
    pub fn kubeconfig(&self) -> PathBuf {
        self.files.join("kubeconfig")
    }

    /// Puts a proxy between the agent, Helm included, and its own cluster, from the agent's next start.
    pub fn proxy_downstream(&self) -> Proxy {
        let (cluster, proxy) = (self.downstream(), Proxy::before(self.downstream()));
        let token = cluster.token_for(&self.namespace, manager::ACCOUNT);
        let kubeconfig = cluster.kubeconfig_for(&proxy.server(), &token, "default");
        self.agent.set("KUBECONFIG", self.files.write("proxied-kubeconfig", kubeconfig));
        proxy
    }

    /// Writes the Secret `fleet-agent`, as a registration leaves it.
    pub fn write_credential(&self) {
        let entries = [
            ("kubeconfig", &*self.upstream_kubeconfig()),
            ("deploymentNamespace", &self.cluster_namespace),
            ("clusterName", &self.cluster),
            ("clusterNamespace", manager::FLEET_NAMESPACE),
        ];
        self.downstream().apply("registration", &self.namespace, &secret("fleet-agent", &entries));
    }

    /// Gives the site a new, empty cluster namespace and a credential for it, as registering again does.
    pub fn register_again(&mut self) {
        self.cluster = unique("site");
        self.cluster_namespace = format!("cluster-{}", self.cluster);
        self.upstream_token = manager::enrol(self.upstream(), &self.cluster, &self.cluster_namespace);
        self.write_credential();
    }

    /// Starts to note the requests that the agent and its children make downstream.
    pub fn audit_downstream(&self) -> Audit {
        self.downstream().audit(&self.namespace, manager::ACCOUNT)
    }

    pub fn audit_upstream(&self) -> Audit {
        self.upstream().audit(&self.cluster_namespace, manager::ACCOUNT)
    }

    /// The command line with the admin's access to the managed cluster. It has to find the agent by itself.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = mooring(arguments);
        command.env("KUBECONFIG", self.downstream().kubeconfig()).env("HOME", self.files.path());
        command
    }

    /// Runs a command against this site's agent, which it names with `--agent-namespace`.
    #[track_caller]
    pub fn cli(&self, arguments: &[&str]) -> Output {
        run(self.command(arguments).args(["--agent-namespace", &self.namespace]))
    }

    /// `mooring hub`, as the manager's admin.
    pub fn hub_command(&self, arguments: &[&str]) -> Command {
        let mut command = mooring(&["--kubeconfig"]);
        command.arg(self.upstream().kubeconfig()).arg("hub").args(arguments);
        command
    }

    #[track_caller]
    pub fn hub(&self, arguments: &[&str]) -> Output {
        run(&mut self.hub_command(arguments))
    }

    /// A failure among hundreds of bundles must not drown in their states.
    fn has_room_to_report(&self) -> bool {
        self.agent.is_shared || self.reports.fetch_add(1, Ordering::Relaxed) < 8
    }

    /// Prints the last lines of the agent's log that hold `word`, and keeps the whole.
    fn print_log(&self, word: &str) {
        self.agent.home().keep();
        let log = self.agent.log();
        let lines: Vec<_> = log.lines().filter(|line| line.contains(word)).collect();
        let state = if self.agent.is_running() { "runs" } else { "does not run" };
        eprintln!("--- the agent {state}; from {}:", self.agent.log_path().display());
        eprintln!("{}", lines[lines.len().saturating_sub(40)..].join("\n"));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if is_failing() {
            self.print_log("");
        }
    }
}

/// `<stem>-<number>`, with a number that is always as wide, and never the same in this process.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{stem}-{:04}", NEXT.fetch_add(1, Ordering::Relaxed))
}
