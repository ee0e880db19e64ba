//! Trading a registration token for this cluster's own credential.

use std::num::NonZeroU32;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::config::AgentConfig;
use super::credential::{self, Credential};
use super::manager::advice;
use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::api::registration::{ClusterRegistration, ClusterRegistrationSpec};
use crate::api::secret::{self, Data};
use crate::api::{marks, names, yaml};
use crate::change::deletion::{Candidate, Role};
use crate::cluster::client::Client;
use crate::cluster::downstream::Downstream;
use crate::cluster::kubeconfig::{ConfigError, Target};
use crate::cluster::resource::Kind;
use crate::lifecycle::gate::DeleteRequest;

pub const BOOTSTRAP_SECRET: &str = "fleet-agent-bootstrap";
const POLL: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_mins(30);

#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    #[error("the Secret {BOOTSTRAP_SECRET} has no `{0}`; fill it from the values of a ClusterRegistrationToken")]
    Incomplete(&'static str),
    #[error("the key `values` of the Secret {BOOTSTRAP_SECRET} is not YAML: {0}")]
    Values(#[from] yaml::YamlError),
    #[error(transparent)]
    Connect(#[from] ConfigError),
    #[error("cannot {step} on the manager: {error}; {}", advice(.error))]
    Manager { step: &'static str, error: ApiError },
    #[error("the manager did not grant the registration within 30 minutes; check that its controller runs")]
    NotGranted,
    #[error("cannot use the agent's own cluster: {0}")]
    Local(#[from] ApiError),
    #[error("the system gives no random numbers: {0}")]
    Random(getrandom::Error),
}

pub struct Bootstrap {
    secret: Value,
}

impl Bootstrap {
    pub async fn read(cluster: &Downstream) -> Result<Option<Self>, ApiError> {
        Ok(cluster
            .find(&Kind::secrets().one(cluster.agent_namespace(), BOOTSTRAP_SECRET))
            .await?
            .map(|secret| Self { secret }))
    }

    pub fn version(&self) -> &str {
        self.secret.resource_version()
    }

    fn data(&self) -> Result<Data, RegistrationError> {
        let mut data = secret::data(&self.secret);
        let values = yaml::document(&data.remove("values").unwrap_or_default())?;
        for (key, value) in values.as_object().into_iter().flatten() {
            data.extend(value.as_str().map(|text| (key.clone(), text.into())));
        }
        let required = ["apiServerURL", "token", "clusterNamespace", "systemRegistrationNamespace"];
        required
            .into_iter()
            .find(|key| secret::text(&data, key).is_empty())
            .map_or(Ok(()), |key| Err(RegistrationError::Incomplete(key)))?;
        Ok(data)
    }

    /// Stores the new credential once it has proved to work, and only then deletes the bootstrap Secret.
    pub async fn register(
        &self,
        cluster: &Downstream,
        config: &AgentConfig,
        per_second: NonZeroU32,
    ) -> Result<(), RegistrationError> {
        let data = self.data()?;
        let text = |key| secret::text(&data, key);
        let (server, ca) = (text("apiServerURL"), text("apiServerCA"));
        let kubeconfig = credential::kubeconfig(&server, ca.as_bytes(), &text("token"), &text("clusterNamespace"));
        let target = Target::from_text(kubeconfig.as_bytes(), "made from the Secret fleet-agent-bootstrap").await?;
        let manager = Client::new(config.trust(target), "upstream", per_second)?;

        let spec = request(cluster, config).await?;
        let answer = Kind::secrets().one(
            &text("systemRegistrationNamespace"),
            &names::registration_secret(&spec.client_id, &spec.client_random),
        );
        let mut object = json!(ClusterRegistration::new("", spec));
        object["metadata"] =
            json!({"generateName": "request-", "labels": {"fleet.cattle.io/registration-token": text("tokenName")}});
        let requests = Kind::namespaced(object.api_version(), object.kind(), "clusterregistrations");
        let created = manager.create(&requests.all(&text("clusterNamespace")).by(marks::OWN_MANAGER), &object).await;
        let created =
            created.map_err(|error| RegistrationError::Manager { step: "create a ClusterRegistration", error })?;
        tracing::info!(server, request = created.name(), "registration requested");

        let deadline = Instant::now() + PATIENCE;
        let granted = loop {
            match manager.get(&answer).await {
                Ok(found) => break Credential::granted(&server, ca.as_bytes(), &secret::data(&found)),
                Err(error) if error.code() == 401 => {
                    return Err(RegistrationError::Manager { step: "collect the credential", error });
                }
                Err(_) if Instant::now() > deadline => return Err(RegistrationError::NotGranted),
                // The answer is 403 until the request is granted.
                Err(_) => sleep(POLL).await,
            }
        };
        let upstream = granted.connect(config, per_second).await?;
        // The manager grants the rights a moment after the credential.
        let deadline = Instant::now() + Duration::from_mins(1);
        while let Err(error) = upstream.verify().await {
            if Instant::now() > deadline {
                return Err(RegistrationError::Manager {
                    step: "list BundleDeployments with the new credential",
                    error,
                });
            }
            sleep(POLL / 4).await;
        }
        granted.store(cluster).await?;
        tracing::info!(server, cluster_namespace = upstream.namespace, "registered");
        let used = Candidate::new(Role::Own, self.secret.clone());
        Ok(cluster.delete_all(&DeleteRequest::for_registration(BOOTSTRAP_SECRET).clear(vec![used]), false).await?)
    }
}

async fn request(cluster: &Downstream, config: &AgentConfig) -> Result<ClusterRegistrationSpec, RegistrationError> {
    let client_id = match config.client_id.as_str() {
        "" => cluster.get(&Kind::namespaces().one("", "kube-system")).await?.uid().to_owned(),
        given => given.to_owned(),
    };
    let mut random = [0; 27];
    getrandom::fill(&mut random).map_err(RegistrationError::Random)?;
    let mut cluster_labels = config.labels();
    cluster_labels.insert("fleet.cattle.io/created-by-agent-pod".into(), host_name());
    Ok(ClusterRegistrationSpec { client_id, client_random: hex::encode(random), cluster_labels })
}

/// This machine's or pod's name, cut to what a label can hold.
pub fn host_name() -> String {
    let name = rustix::system::uname().nodename().to_string_lossy().chars().take(63).collect::<String>();
    name.trim_matches(|each: char| !each.is_ascii_alphanumeric()).into()
}
