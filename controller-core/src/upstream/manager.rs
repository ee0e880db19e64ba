//! The connection to the manager, within the few rights that it grants.

use std::num::NonZeroU32;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::transfers::Transfers;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::format_time;
use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::api::registration::CheckIn;
use crate::api::{lenient, marks, names, order};
use crate::cluster::client::Client;
use crate::cluster::kubeconfig::{ConfigError, Target};
use crate::cluster::resource::Kind;
use crate::lifecycle::event::Answer;

/// The Cluster object that stands for this cluster.
#[derive(Clone, Debug)]
pub struct ClusterName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone)]
pub struct Upstream {
    pub(super) client: Client,
    /// For Contents, so that no heartbeat, status or event of the watch queues behind one.
    pub(super) bulk: Client,
    pub(super) transfers: Arc<Transfers>,
    /// Where this cluster's BundleDeployments live.
    pub namespace: String,
    /// Absent without a registration.
    pub cluster: Option<ClusterName>,
}

impl Upstream {
    pub fn new(
        target: Target,
        namespace: String,
        cluster: Option<ClusterName>,
        per_second: NonZeroU32,
    ) -> Result<Self, ConfigError> {
        let client = Client::new(target.compressing(), "upstream", per_second)?;
        Ok(Self { bulk: client.with_own_connection()?, client, transfers: Arc::default(), namespace, cluster })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn server(&self) -> String {
        self.client.config().cluster_url.to_string()
    }

    /// The name of the bundle with the agent's own manifests.
    pub fn agent_bundle(&self) -> Option<String> {
        self.cluster.as_ref().map(|cluster| names::agent_bundle(&cluster.name))
    }

    /// Whether the credential can list BundleDeployments.
    pub async fn verify(&self) -> Result<(), ApiError> {
        self.client.get(&Kind::bundle_deployments().all(&self.namespace).query("limit", "1")).await.map(drop)
    }

    pub async fn ask_for(&self, name: &str) -> Result<Answer, ApiError> {
        let kind = Kind::bundle_deployments();
        match self.client.get(&kind.one(&self.namespace, name)).await {
            Ok(found) => Ok(Answer::Present(Box::new(decode(found)?))),
            Err(error) if error.proves_absence_of(&kind.plural, name) => Ok(Answer::ProvenGone),
            Err(error) => Err(error),
        }
    }

    /// An object of the cluster namespace, or a cluster-scoped one.
    pub async fn find(&self, kind: &Kind, name: &str) -> Result<Option<Value>, ApiError> {
        self.client.find(&kind.one(&self.namespace, name)).await
    }

    /// Returns the object's new version. The write is conditional, so that it never describes a spec that has changed.
    ///
    /// The feed brings the write back, as it does the change behind a conflict.
    pub async fn write_status(&self, known: &BundleDeployment, patch: Value) -> Result<String, ApiError> {
        let url = Kind::bundle_deployments().one(&self.namespace, known.name()).join("status").by(marks::OWN_MANAGER);
        let body = json!({"metadata": {"resourceVersion": known.metadata.resource_version}, "status": patch});
        self.client.patch_quietly(url, &body).await
    }

    pub async fn check_in(&self, agent_namespace: &str) -> Result<(), ApiError> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let kind = Kind::namespaced("fleet.cattle.io/v1alpha1", "Cluster", "clusters");
        let url = kind.one(&cluster.namespace, &cluster.name).join("status").by(marks::OWN_MANAGER);
        let agent = CheckIn { last_seen: format_time(Timestamp::now()), namespace: agent_namespace.into() };
        match self
            .client
            .patch_quietly(url.clone(), &json!([{"op": "add", "path": "/status/agent", "value": agent}]))
            .await
        {
            // A Cluster that has no status yet has nothing to add to.
            Err(error) if error.is_invalid() => {
                self.client.patch_quietly(url, &json!({"status": {"agent": agent}})).await
            }
            result => result,
        }
        .map(drop)
    }
}

/// Keeps only what the agent reads.
pub fn decode(mut object: Value) -> Result<BundleDeployment, ApiError> {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| key.starts_with(order::PREFIX));
        }
        let kept = ["name", "namespace", "uid", "resourceVersion", "labels", "annotations"];
        metadata.retain(|key, value| kept.contains(&key.as_str()) && *value != json!({}));
    }
    if let Some(Value::Object(spec)) = object.section("spec")
        && spec.get("stagedDeploymentID") == spec.get("deploymentID")
    {
        spec.remove("stagedOptions");
    }
    lenient::decode(object).map_err(|error| ApiError::unreadable(&error))
}

/// What an operator can do about a failed request to the manager.
pub fn advice(error: &ApiError) -> &'static str {
    match error.code() {
        401 => "the token has expired or was revoked; put a new registration token in the Secret fleet-agent-bootstrap",
        403 => "the manager does not grant this; check that it still has this cluster, or register again",
        404 => "check that the URL is the manager's API server, and that Fleet's CRDs are installed there",
        0 if error.to_string().contains("certificate") => "check apiServerCA and agentTLSMode",
        _ => "check the URL, the network and the proxy settings; the agent keeps trying",
    }
}
