//! The Secret `fleet-agent`, which holds the result of a registration in Fleet's format.

use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::config::AgentConfig;
use super::manager::{ClusterName, Upstream};
use crate::api::error::ApiError;
use crate::api::marks;
use crate::api::secret::{self, Data};
use crate::cluster::downstream::Downstream;
use crate::cluster::kubeconfig::{ConfigError, Target};
use crate::cluster::resource::Kind;

pub const SECRET: &str = "fleet-agent";

#[derive(Clone, PartialEq)]
pub struct Credential(Data);

impl Credential {
    /// From the manager's answer to a registration.
    pub fn granted(server: &str, ca: &[u8], answer: &Data) -> Self {
        let kubeconfig =
            kubeconfig(server, ca, &secret::text(answer, "token"), &secret::text(answer, "deploymentNamespace"));
        let copied =
            ["deploymentNamespace", "clusterName", "clusterNamespace"].map(|key| (key, secret::text(answer, key)));
        Self(
            copied
                .into_iter()
                .chain([("kubeconfig", kubeconfig)])
                .map(|(key, text)| (key.into(), text.into_bytes()))
                .collect(),
        )
    }

    pub async fn read(cluster: &Downstream) -> Result<Option<Self>, ApiError> {
        let found = cluster.find(&Kind::secrets().one(cluster.agent_namespace(), SECRET)).await?;
        Ok(found.map(|found| Self(secret::data(&found))))
    }

    pub fn kubeconfig(&self) -> String {
        secret::text(&self.0, "kubeconfig")
    }

    pub async fn store(&self, cluster: &Downstream) -> Result<(), ApiError> {
        let data: Value = self.0.iter().map(|(key, bytes)| (key.clone(), BASE64_STANDARD.encode(bytes))).collect();
        let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": SECRET}, "data": data});
        cluster
            .apply(Kind::secrets().one(cluster.agent_namespace(), SECRET).by(marks::OWN_MANAGER), &object)
            .await
            .map(drop)
    }

    /// Makes no request, so it works while the manager is away.
    pub async fn connect(&self, config: &AgentConfig, per_second: NonZeroU32) -> Result<Upstream, ConfigError> {
        let target = Target::from_text(self.kubeconfig().as_bytes(), "in the Secret fleet-agent").await?;
        self.connect_to(config.trust(target), per_second)
    }

    /// The same cluster namespace, reached by other means.
    pub fn connect_to(&self, target: Target, per_second: NonZeroU32) -> Result<Upstream, ConfigError> {
        let text = |key| secret::text(&self.0, key);
        let namespace = Some(text("deploymentNamespace")).filter(|name| !name.is_empty());
        let namespace = namespace.unwrap_or_else(|| target.config.default_namespace.clone());
        let cluster = ClusterName { namespace: text("clusterNamespace"), name: text("clusterName") };
        Upstream::new(target, namespace, Some(cluster).filter(|cluster| !cluster.name.is_empty()), per_second)
    }
}

pub(super) fn kubeconfig(server: &str, ca: &[u8], token: &str, namespace: &str) -> String {
    let mut cluster = json!({"server": server});
    if !ca.trim_ascii().is_empty() {
        cluster["certificate-authority-data"] = BASE64_STANDARD.encode(ca).into();
    }
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "default",
        "clusters": [{"name": "cluster", "cluster": cluster}],
        "users": [{"name": "user", "user": {"token": token}}],
        "contexts": [{"name": "default", "context": {"cluster": "cluster", "user": "user", "namespace": namespace}}],
    });
    config.to_string()
}
