//! Sets up a site.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::agent::{Agent, Launch, binary};
use super::{Link, Site, manager, unique};
use crate::cluster::World;
use crate::cluster::kind::CONFIG_MAP;
use crate::host::Scratch;
use crate::objects::object;

/// What the manager's Deployment sets for every agent.
const FLEET_VARIABLES: [(&str, &str); 7] = [
    // A container that is restarted keeps its pod's name, and so its lease.
    ("POD_NAME", "fleet-agent-0"),
    ("CHECKIN_INTERVAL", "15m0s"),
    ("CATTLE_ELECTION_LEASE_DURATION", "30s"),
    ("CATTLE_ELECTION_RENEW_DEADLINE", "25s"),
    ("CATTLE_ELECTION_RETRY_PERIOD", "10s"),
    ("BUNDLEDEPLOYMENT_RECONCILER_WORKERS", "50"),
    ("DRIFT_RECONCILER_WORKERS", "50"),
];

#[derive(Default)]
#[must_use]
pub struct SiteBuilder {
    world: Option<Arc<World>>,
    program: Option<PathBuf>,
    namespace: Option<String>,
    scope: Option<String>,
    config: Option<Value>,
    variables: BTreeMap<String, OsString>,
    arguments: Vec<OsString>,
    unregistered: bool,
}

impl SiteBuilder {
    /// In place of the shared world.
    pub fn world(self, world: Arc<World>) -> Self {
        Self { world: Some(world), ..self }
    }

    /// In place of the binary under test.
    pub fn program(self, program: &Path) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    /// Gives the agent Fleet's usual namespace and no scope. Only for the one agent of a world.
    pub fn usual_names(self) -> Self {
        Self { namespace: Some("cattle-fleet-system".into()), scope: Some(String::new()), ..self }
    }

    /// The content of the ConfigMap `fleet-agent`.
    pub fn config(self, config: Value) -> Self {
        Self { config: Some(config), ..self }
    }

    pub fn env(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(variable.into(), value.as_ref().into());
        self
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().into());
        self
    }

    /// Leaves out the Secret `fleet-agent`.
    pub fn unregistered(self) -> Self {
        Self { unregistered: true, ..self }
    }

    /// Sets all up, and starts the agent.
    pub fn start(self) -> Site {
        let site = self.build();
        site.agent.start();
        site
    }

    /// Sets all up, and leaves the agent to be started.
    pub fn build(self) -> Site {
        let world = self.world.unwrap_or_else(World::shared);
        let cluster = unique("site");
        let namespace = self.namespace.unwrap_or_else(|| format!("agent-{cluster}"));
        let scope = self.scope.unwrap_or_else(|| cluster.clone());
        let cluster_namespace = format!("cluster-{cluster}");

        let downstream = &world.downstream;
        let token = manager::admit(downstream, &namespace);
        let config = json!({"data": {"config": self.config.unwrap_or_else(|| json!({})).to_string()}});
        downstream.create(&namespace, &object(CONFIG_MAP, "fleet-agent", config));
        let files = Scratch::new("site");
        let kubeconfig = files.write("kubeconfig", downstream.kubeconfig_for(&downstream.server(), &token, "default"));

        let mut variables = BTreeMap::from(FLEET_VARIABLES.map(|(name, value)| (name.to_owned(), value.into())));
        variables.insert("NAMESPACE".into(), namespace.clone().into());
        variables.insert("AGENT_SCOPE".into(), scope.clone().into());
        variables.insert("KUBECONFIG".into(), kubeconfig.into());
        variables.extend(self.variables);
        let launch = Launch { program: self.program.unwrap_or_else(binary), arguments: self.arguments, variables };

        let site = Site {
            agent: Agent::new(launch),
            link: Link::to(world.upstream.port()),
            upstream_token: manager::enrol(&world.upstream, &cluster, &cluster_namespace),
            namespace,
            scope,
            cluster,
            cluster_namespace,
            files,
            world,
            reports: 0.into(),
        };
        if !self.unregistered {
            site.write_credential();
        }
        site
    }
}
