//! Checks of the programs, both clusters, rights and registration.

use serde::Serialize;
use serde_json::{Value, json};

use super::agents::{Access, AgentState, Inspector, REQUESTS_PER_SECOND};
use super::error::Cause;
use super::manager::is_self_contained;
use super::render::{Tools, USUAL_NAMESPACE};
use controller_core::api::error::ApiError;
use controller_core::api::object::Object;
use controller_core::cluster::client::Client;
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::legacy_agent;
use controller_core::cluster::resource::{Kind, Url};
use controller_core::helm::programs::Programs;
use controller_core::upstream::config::AgentConfig;
use controller_core::upstream::credential::Credential;
use controller_core::upstream::manager::{Upstream, advice};
use controller_core::upstream::registration::Bootstrap;

/// How one check ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// It could not be checked, or it limits only some uses.
    Warning,
    Failed,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub verdict: Verdict,
    pub message: String,
    pub remedy: String,
}

/// A check without its name.
type Found = (Verdict, String, &'static str);

fn ok(message: impl Into<String>) -> Found {
    (Verdict::Ok, message.into(), "")
}

fn unchecked(error: &dyn std::error::Error) -> Found {
    (
        Verdict::Warning,
        format!("not checked: {error}"),
        "run `mooring doctor` in the agent's pod, or as a cluster admin",
    )
}

/// Runs each check that the ones before it allow. The programs are this machine's.
pub async fn doctor(access: &Access, tools: &Tools) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut note =
        |name, (verdict, message, remedy): Found| checks.push(Check { name, verdict, message, remedy: remedy.into() });
    programs(tools, &mut note).await;
    let reached = async {
        let inspector = Inspector::connect(access).await.map_err(|error| error.to_string())?;
        let version =
            inspector.cluster("").version().await.map_err(|error| format!("{}: {error}", inspector.server()))?;
        Ok((format!("Kubernetes {version} at {}", inspector.server()), inspector))
    };
    match reached.await {
        Ok((message, inspector)) => {
            note("cluster", ok(message));
            inspector.check_agent(&mut note).await;
        }
        Err(message) => {
            note(
                "cluster",
                (Verdict::Failed, message, "check --kubeconfig and --context; `kubectl version` must work"),
            );
        }
    }
    checks
}

async fn programs(tools: &Tools, note: &mut impl FnMut(&'static str, Found)) {
    let find = |kustomize| Programs::find(tools.helm.as_deref(), kustomize);
    let helm = async { find(None)?.helm_version().await }.await;
    let remedy = "the agent, `render` and `diff --dir` need helm 4.2.4 or later; the agent's image has it";
    let found = match &helm {
        Ok(version) => ok(version),
        Err(error) => (Verdict::Failed, error.to_string(), remedy),
    };
    note("helm", found);
    if helm.is_ok() {
        let found = async { find(tools.kustomize.as_deref())?.kustomize_version().await }.await;
        let remedy = "only bundles with a kustomization need it; the agent's image has it";
        note("kustomize", found.map_or_else(|error| (Verdict::Warning, error.to_string(), remedy), ok));
    }
}

impl Inspector {
    async fn check_agent(&self, note: &mut impl FnMut(&'static str, Found)) {
        let namespace = match self.agent().await {
            Ok(namespace) => namespace,
            Err(error @ Cause::Succeeded(_)) => {
                return note("agent", (Verdict::Failed, error.to_string(), "see docs/swap.md to swap again"));
            }
            // One that has never got as far as the manager has left no trace but its Lease.
            Err(Cause::NoAgent(_)) => self.agent_namespace.as_deref().unwrap_or(USUAL_NAMESPACE).into(),
            Err(error) => {
                return note("agent", (Verdict::Failed, error.to_string(), "run it again with --agent-namespace"));
            }
        };
        let cluster = &self.cluster(&namespace);
        let state = self.agent_state(&namespace).await;
        note("agent", state.as_ref().map_or_else(|error| unchecked(error), presence));
        let state = state.unwrap_or_default();
        note("Fleet", fleet_version(cluster).await.unwrap_or_else(|error| unchecked(&error)));
        note("agent's rights", agent_rights(cluster).await.unwrap_or_else(|error| unchecked(&error)));
        note("your rights", own_rights(cluster).await.unwrap_or_else(|error| unchecked(&error)));
        let (found, upstream) = registration(cluster, &state).await.unwrap_or_else(|error| (unchecked(&error), None));
        note("registration", found);
        note("manager", manager(upstream.as_ref(), &state).await);
    }
}

fn presence(agent: &AgentState) -> Found {
    let namespace = &agent.namespace;
    match (agent.running, agent.connected) {
        (Some(true), _) => ok(format!("running in {namespace}")),
        (Some(false), _) => (
            Verdict::Failed,
            format!("not running in {namespace}"),
            "look at the pods of the Deployment fleet-agent, and their logs",
        ),
        (None, Some(_)) => (
            Verdict::Warning,
            format!("has run in {namespace}, without leader election"),
            "check that its process still runs",
        ),
        (None, None) => (
            Verdict::Failed,
            format!("none has run in {namespace}"),
            "install the agent, or name its namespace with --agent-namespace",
        ),
    }
}

async fn fleet_version(cluster: &Downstream) -> Result<Found, ApiError> {
    Ok(if legacy_agent::is_running(cluster).await? {
        (Verdict::Failed, legacy_agent::CONFLICT.into(), legacy_agent::REMEDY)
    } else {
        ok(format!("{} are supported; no older agent runs here", legacy_agent::SUPPORTED))
    })
}

fn right(verb: &str, group: &str, resource: &str, namespace: &str) -> Value {
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace})
}

/// Those of `rights` that the client's user lacks, as text.
async fn lacking(client: &Client, rights: &[Value]) -> Result<String, ApiError> {
    let (url, mut lacked) = (Url::fixed("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"), Vec::new());
    for right in rights {
        if client.create(&url, &json!({"spec": {"resourceAttributes": right}})).await?["status"]["allowed"] != true {
            let what = format!("{} {}/{}", right.text("/verb"), right.text("/resource"), right.text("/subresource"));
            lacked.push(what.trim_end_matches('/').to_owned());
        }
    }
    Ok(lacked.join(", "))
}

async fn agent_rights(cluster: &Downstream) -> Result<Found, ApiError> {
    let key =
        controller_core::api::keys::ObjectKey::new("apps/v1", "Deployment", cluster.agent_namespace(), "fleet-agent");
    let deployment = cluster.read(&key).await?.unwrap_or_default();
    let named = deployment.text("/spec/template/spec/serviceAccountName");
    let account = if named.is_empty() { "fleet-agent" } else { named };
    if cluster.find_metadata(&Kind::service_accounts().one(cluster.agent_namespace(), account)).await?.is_none() {
        return Ok((
            Verdict::Warning,
            format!("not checked: there is no ServiceAccount {account}"),
            "the agent must act as a cluster admin",
        ));
    }
    Ok(if lacking(&cluster.as_account(Some(account)), &[right("*", "*", "*", "")]).await?.is_empty() {
        ok(format!("the ServiceAccount {account} is a cluster admin"))
    } else {
        (
            Verdict::Failed,
            format!("the ServiceAccount {account} is no cluster admin"),
            "restore its ClusterRoleBinding; installing the chart again does so",
        )
    })
}

async fn own_rights(cluster: &Downstream) -> Result<Found, ApiError> {
    let namespace = cluster.agent_namespace();
    let monitors = |verb| right(verb, "mooring.dev", "driftmonitors", namespace);
    let rights = [
        monitors("list"),
        monitors("patch"),
        right("list", "coordination.k8s.io", "leases", namespace),
        right("list", "", "secrets", ""),
    ];
    let lacked = lacking(cluster, &rights).await?;
    let remedy = "`diff` and `trace` read Helm's Secrets; `sync`, `hold` and `removals` patch DriftMonitors";
    Ok(if lacked.is_empty() {
        ok("enough for every command")
    } else {
        (Verdict::Warning, format!("you may not {lacked}"), remedy)
    })
}

async fn registration(cluster: &Downstream, agent: &AgentState) -> Result<(Found, Option<Upstream>), ApiError> {
    let failed = |message: String, remedy| Ok(((Verdict::Failed, message, remedy), None));
    let config = match AgentConfig::read(cluster).await {
        Ok(config) => config,
        Err(controller_core::upstream::config::AgentConfigError::Read(error)) => return Err(error),
        Err(error) => return failed(error.to_string(), "mend the ConfigMap"),
    };
    let Some(credential) = Credential::read(cluster).await? else {
        return if agent.connected == Some(true) {
            Ok((ok("none; the agent has a kubeconfig of its own for the manager"), None))
        } else if Bootstrap::read(cluster).await?.is_some() {
            failed(
                "the manager has not granted it yet".into(),
                "the agent's log says why; check the token and URL in the Secret fleet-agent-bootstrap",
            )
        } else {
            failed(
                "there is no Secret fleet-agent or fleet-agent-bootstrap".into(),
                "register the cluster with the manager, or give the agent --upstream-kubeconfig",
            )
        };
    };
    if !is_self_contained(&credential.kubeconfig()) {
        let message = "not tried: the kubeconfig in the Secret fleet-agent names a program or a file".into();
        return Ok((
            (Verdict::Warning, message, "a registration holds only a token; find out who changed the Secret"),
            None,
        ));
    }
    match credential.connect(&config, REQUESTS_PER_SECOND).await {
        Ok(upstream) => Ok((ok(format!("in the cluster namespace {}", upstream.namespace)), Some(upstream))),
        Err(error) => failed(error.to_string(), "delete the Secret fleet-agent, and register again"),
    }
}

async fn manager(upstream: Option<&Upstream>, agent: &AgentState) -> Found {
    let is_connected = agent.connected == Some(true) && agent.running != Some(false);
    let cut_off = |message: &str| {
        (Verdict::Failed, message.into(), "the agent's log says why; check its network and proxy settings")
    };
    let Some(upstream) = upstream else {
        return if is_connected { ok("the agent is connected") } else { cut_off("the agent is not connected") };
    };
    let (server, namespace, fleet) = (upstream.server(), &upstream.namespace, "fleet.cattle.io");
    let server = server.trim_end_matches('/');
    let rights = [
        right("watch", fleet, "bundledeployments", namespace),
        right("get", fleet, "bundledeployments", namespace),
        right("patch", fleet, "bundledeployments/status", namespace),
        right("get", fleet, "contents", ""),
        right("get", "", "secrets", namespace),
    ];
    let asked = async {
        upstream.verify().await?;
        lacking(upstream.client(), &rights).await
    };
    match asked.await {
        Ok(lacked) if !lacked.is_empty() => (
            Verdict::Failed,
            format!("{server} does not let the agent {lacked}"),
            "restore the cluster's roles on the manager, or register again",
        ),
        Ok(_) if agent.connected == Some(false) && agent.running != Some(false) => {
            cut_off(&format!("{server} answers here, but not to the agent"))
        }
        Ok(_) => ok(format!("{server} accepts the agent's credential")),
        Err(error) if error.code() == 0 && is_connected => {
            ok(format!("the agent is connected to {server}, which does not answer here"))
        }
        Err(error) => (Verdict::Failed, format!("{server}: {error}"), advice(&error)),
    }
}
