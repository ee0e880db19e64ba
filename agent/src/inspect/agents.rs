//! Finding the agent on a managed cluster, and its DriftMonitors.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::TryStreamExt;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::error::{Cause, InspectError};
use controller_core::api::condition::{Condition, format_time};
use controller_core::api::drift_monitor::{CONNECTED, CONTACT_LEASE, DriftMonitorSpec, DriftMonitorStatus};
use controller_core::api::error::ApiError;
use controller_core::api::object::Object;
use controller_core::api::{lenient, names};
use controller_core::bundle::redact::Inputs;
use controller_core::cluster::client::Client;
use controller_core::cluster::downstream::{Downstream, Vouching};
use controller_core::cluster::kubeconfig::Target;
use controller_core::cluster::lease;
use controller_core::cluster::resource::{Kind, Url};
use controller_core::lifecycle::controls::Controls;

pub(super) const REQUESTS_PER_SECOND: NonZeroU32 = NonZeroU32::MIN.saturating_add(199);
/// This machine's clock may be ahead of the agent's.
const SKEW_SECONDS: i64 = 30;

/// Which cluster, and which agent in it.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// A list of files, as in `KUBECONFIG`. Without it: the pod's service account, else `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// In place of the current context.
    pub context: Option<String>,
    /// Without it, the agent is searched for.
    pub agent_namespace: Option<String>,
}

/// A connection to one managed cluster.
pub struct Inspector {
    pub(super) client: Client,
    pub(super) agent_namespace: Option<String>,
    /// Fleet's agent has been found at work, so a ledger that Mooring may have left is out of date.
    pub(super) is_fleets: AtomicBool,
}

/// What the agent's Leases say.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentState {
    pub namespace: String,
    /// Unknown for an agent without leader election.
    pub running: Option<bool>,
    /// Whether the manager answers, as the agent last said.
    pub connected: Option<bool>,
    pub last_contact: Option<String>,
    /// No Mooring agent runs here, so the command has looked at Fleet's releases itself.
    #[serde(skip_serializing_if = "lenient::is_zero")]
    pub is_fleet: bool,
}

/// One DriftMonitor, or what stands in for it where Fleet's agent runs.
pub(super) struct Monitor {
    pub object: Value,
    pub spec: DriftMonitorSpec,
    pub report: DriftMonitorStatus,
    pub controls: Controls,
    /// It is not in the cluster, and its report says only what is deployed.
    pub is_stand_in: bool,
    /// What a stand-in lacks.
    pub caveat: Option<String>,
}

impl Monitor {
    pub fn decode(mut object: Value) -> Result<Self, Cause> {
        let name = object.name().to_owned();
        let unreadable = |cause| Cause::Monitor { name: name.clone(), cause };
        let mut section = |key| object.section(key).map(Value::take).unwrap_or_default();
        let spec = lenient::decode(section("spec")).map_err(unreadable)?;
        let report = lenient::decode(section("status")).map_err(unreadable)?;
        Ok(Self { controls: Controls::of(&object), object, spec, report, is_stand_in: false, caveat: None })
    }

    pub fn name(&self) -> &str {
        self.object.name()
    }

    pub fn agent_namespace(&self) -> &str {
        self.object.namespace()
    }

    pub fn inputs(&self) -> Inputs {
        // Without the manager, any value may have come from a Secret on the cluster.
        if self.caveat.is_some() && self.spec.secret_inputs { Inputs::Secret } else { Inputs::of(&self.spec) }
    }

    pub fn url(&self) -> Url {
        Kind::drift_monitors().one(self.agent_namespace(), self.name())
    }

    pub fn condition(&self, kind: &str) -> Condition {
        self.report.conditions.iter().find(|each| each.kind == kind).cloned().unwrap_or_default()
    }
}

impl Inspector {
    /// Reads the kubeconfig. It makes no request yet.
    pub async fn connect(access: &Access) -> Result<Self, InspectError> {
        if let Some(bad) = access.agent_namespace.as_ref().filter(|name| !names::is_dns_label(name)) {
            return Err(Cause::Input(format!("{bad:?} cannot name a namespace")).into());
        }
        let target = Target::find(access.kubeconfig.as_deref(), access.context.as_deref()).await;
        let client = target.and_then(|target| Client::new(target, "downstream", REQUESTS_PER_SECOND));
        let (agent_namespace, is_fleets) = (access.agent_namespace.clone(), AtomicBool::default());
        Ok(Self { client: client.map_err(Cause::from)?, agent_namespace, is_fleets })
    }

    pub(super) fn cluster(&self, agent_namespace: &str) -> Downstream {
        let vouching = if self.is_fleets.load(Ordering::Relaxed) { Vouching::AsFound } else { Vouching::LedgerIfAny };
        Downstream::new(self.client.clone(), agent_namespace).vouching_by(vouching)
    }

    /// The namespace of the only agent, or of the one that was chosen.
    pub(super) async fn agent(&self) -> Result<String, Cause> {
        let contacts = self.search(&Kind::leases(), Some(CONTACT_LEASE)).await?;
        let monitors = self.search(&Kind::drift_monitors(), None).await?;
        let found = contacts.iter().chain(&monitors).map(|each| each.namespace().to_owned()).collect();
        let namespace = self.choose(found)?.ok_or_else(|| {
            Cause::NoAgent(match &self.agent_namespace {
                Some(namespace) => format!("in the namespace {namespace}"),
                None => format!("on the cluster at {}", self.server()),
            })
        })?;
        self.require_current(&namespace).await?;
        Ok(namespace)
    }

    pub(super) fn server(&self) -> String {
        self.client.config().cluster_url.to_string().trim_end_matches('/').into()
    }

    /// Among several, the context's namespace decides; in the agent's pod that is its own.
    pub(super) fn choose(&self, mut found: BTreeSet<String>) -> Result<Option<String>, Cause> {
        if found.len() <= 1 {
            return Ok(found.pop_first());
        }
        let own = found.take(&self.client.config().default_namespace);
        own.map(Some).ok_or_else(|| Cause::SeveralAgents(found.into_iter().collect()))
    }

    /// Metadata, from the chosen namespace or from all.
    async fn search(&self, kind: &Kind, name: Option<&str>) -> Result<Vec<Value>, Cause> {
        let mut url = kind.all(self.agent_namespace.as_deref().unwrap_or_default());
        if let Some(name) = name {
            url = url.query("fieldSelector", &format!("metadata.name={name}"));
        }
        or_none(self.client.list_metadata(kind, url).try_collect().await).map_err(|error| match error.code() {
            403 if self.agent_namespace.is_none() => Cause::Search(error),
            _ => Cause::during(format!("list {} at {}", kind.plural, self.server()))(error),
        })
    }

    pub(super) async fn monitors(&self, agent_namespace: &str) -> Result<Vec<Monitor>, Cause> {
        let kind = Kind::drift_monitors();
        let found = or_none(self.client.list(&kind, kind.all(agent_namespace)).try_collect().await);
        found.map_err(Cause::during("list DriftMonitors"))?.into_iter().map(Monitor::decode).collect()
    }

    pub(super) async fn monitor_in(&self, agent_namespace: &str, bundle: &str) -> Result<Option<Monitor>, Cause> {
        let found = self.client.find(&Kind::drift_monitors().one(agent_namespace, bundle)).await;
        found.map_err(Cause::during(format!("read the DriftMonitor {bundle}")))?.map(Monitor::decode).transpose()
    }

    /// The bundle's DriftMonitor, from whichever agent has one.
    pub(super) async fn find_monitor(&self, bundle: &str) -> Result<Option<Monitor>, Cause> {
        // Anything else could not be a name, and would change the field selector.
        if bundle.is_empty() || !bundle.bytes().all(|each| each.is_ascii_alphanumeric() || b"-.".contains(&each)) {
            return Ok(None);
        }
        let namespace = if self.agent_namespace.is_some() {
            self.agent_namespace.clone()
        } else {
            let found = self.search(&Kind::drift_monitors(), Some(bundle)).await?;
            self.choose(found.iter().map(|each| each.namespace().to_owned()).collect())?
        };
        let Some(namespace) = namespace else { return Ok(None) };
        self.require_current(&namespace).await?;
        self.monitor_in(&namespace, bundle).await
    }

    pub(super) async fn monitor(&self, bundle: &str) -> Result<Monitor, Cause> {
        if let Some(monitor) = self.find_monitor(bundle).await? {
            return Ok(monitor);
        }
        let known = self.search(&Kind::drift_monitors(), None).await?;
        match self.agent().await {
            Err(absent @ (Cause::NoAgent(_) | Cause::Succeeded(_))) => Err(absent),
            _ => Err(Cause::no_bundle(bundle, known.iter().map(Object::name))),
        }
    }

    pub(super) async fn agent_state(&self, namespace: &str) -> Result<AgentState, Cause> {
        let read = async |name| {
            let found = self.client.find(&Kind::leases().one(namespace, name)).await;
            found.map_err(Cause::during(format!("read the Lease {name}")))
        };
        let (leader, contact) = (read(lease::NAME).await?, read(CONTACT_LEASE).await?.unwrap_or_default());
        Ok(AgentState {
            namespace: namespace.into(),
            running: leader.map(|leader| is_held(&leader, Timestamp::now())),
            connected: contact.annotation(CONNECTED).parse().ok(),
            last_contact: contact.text("/spec/renewTime").parse().ok().map(format_time),
            is_fleet: false,
        })
    }
}

impl AgentState {
    /// Why a request to the agent may go unanswered, and its reports may be old.
    pub(super) fn absence(&self) -> Option<String> {
        (self.running == Some(false)).then(|| format!("the agent in {} is not running", self.namespace))
    }
}

/// A kind whose CRD is absent has no objects.
fn or_none(listed: Result<Vec<Value>, ApiError>) -> Result<Vec<Value>, ApiError> {
    listed.or_else(|error| if error.code() == 404 { Ok(Vec::new()) } else { Err(error) })
}

fn is_held(lease: &Value, now: Timestamp) -> bool {
    let lasts = lease["spec"]["leaseDurationSeconds"].as_i64().unwrap_or_default().saturating_add(SKEW_SECONDS);
    let is_fresh = |renewed: Timestamp| now.as_second() <= renewed.as_second().saturating_add(lasts);
    !lease.text("/spec/holderIdentity").is_empty() && lease.text("/spec/renewTime").parse().is_ok_and(is_fresh)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_agent_runs_while_it_holds_and_renews_its_lease() {
        let lease = |holder| json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 30, "renewTime": "1970-01-01T00:00:00Z"}});
        let at = |second| Timestamp::from_second(second).unwrap();
        assert!(is_held(&lease("pod"), at(45)));
        assert!(!is_held(&lease("pod"), at(61)));
        assert!(!is_held(&lease(""), at(1)));
    }
}
