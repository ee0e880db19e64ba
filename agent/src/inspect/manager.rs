//! Reaching the manager from this machine, to read what it asks of the cluster.

use std::collections::BTreeMap;
use std::path::PathBuf;

use futures::TryStreamExt;
use serde_json::Value;

use super::agents::REQUESTS_PER_SECOND;
use super::error::Cause;
use controller_core::api::bundle_deployment::BundleDeployment;
use controller_core::api::error::ApiError;
use controller_core::api::object::Object;
use controller_core::api::{names, yaml};
use controller_core::cluster::downstream::Downstream;
use controller_core::cluster::kubeconfig::Target;
use controller_core::cluster::resource::Kind;
use controller_core::upstream::config::AgentConfig;
use controller_core::upstream::credential::Credential;
use controller_core::upstream::manager::{Upstream, decode};

const ADVICE: &str = "name a kubeconfig for the manager with --upstream-kubeconfig";

/// How to reach the manager. By default, with the credential in the agent's Secret.
#[derive(Clone, Debug, Default)]
pub struct ManagerAccess {
    /// In place of the agent's credential.
    pub kubeconfig: Option<PathBuf>,
    /// Where the cluster's BundleDeployments are. By default: as registered, else the kubeconfig's namespace.
    pub cluster_namespace: Option<String>,
}

impl ManagerAccess {
    pub(super) async fn connect(&self, cluster: &Downstream) -> Result<Upstream, Cause> {
        if let Some(bad) = self.cluster_namespace.as_ref().filter(|name| !names::is_dns_label(name)) {
            return Err(Cause::Input(format!("{bad:?} cannot name a namespace")));
        }
        let credential = Credential::read(cluster).await;
        let mut upstream = if let Some(path) = &self.kubeconfig {
            let target = Target::from_files(path, None).await?;
            if let Ok(Some(credential)) = credential {
                credential.connect_to(target, REQUESTS_PER_SECOND)?
            } else {
                let namespace = target.config.default_namespace.clone();
                Upstream::new(target, namespace, None, REQUESTS_PER_SECOND)?
            }
        } else {
            as_agent(cluster, credential).await?
        };
        upstream.namespace = self.cluster_namespace.clone().unwrap_or(upstream.namespace);
        Ok(upstream)
    }
}

async fn as_agent(cluster: &Downstream, found: Result<Option<Credential>, ApiError>) -> Result<Upstream, Cause> {
    let unusable =
        |why: &str| Cause::Input(format!("the Secret {}/fleet-agent {why}; {ADVICE}", cluster.agent_namespace()));
    let found = found.map_err(|error| unusable(&format!("cannot be read: {error}")))?;
    let credential = found.ok_or_else(|| unusable("is not found"))?;
    if !is_self_contained(&credential.kubeconfig()) {
        return Err(unusable("has a kubeconfig that names a program or a file, which is not used here"));
    }
    let config = AgentConfig::read(cluster).await.map_err(|error| Cause::Input(error.to_string()))?;
    Ok(credential.connect(&config, REQUESTS_PER_SECOND).await?)
}

/// By name. One that cannot be read hides no other.
pub(super) type Deployments = BTreeMap<String, Result<BundleDeployment, ApiError>>;

pub(super) async fn deployments(upstream: &Upstream) -> Result<Deployments, Cause> {
    let kind = Kind::bundle_deployments();
    let listed = upstream.client().list(&kind, kind.all(&upstream.namespace));
    listed.map_ok(|each| (each.name().to_owned(), decode(each))).try_collect().await.map_err(unanswered(upstream))
}

/// For `map_err` on a request to the manager.
pub(super) fn unanswered(upstream: &Upstream) -> impl FnOnce(ApiError) -> Cause {
    let (server, namespace) = (upstream.server(), &upstream.namespace);
    Cause::during(format!("read the BundleDeployments in {namespace} at {}", server.trim_end_matches('/')))
}

/// A kubeconfig from a cluster must not run a program on this machine, or send one of its files away.
pub(super) fn is_self_contained(kubeconfig: &str) -> bool {
    const OF_USER: [&str; 3] = ["token", "client-certificate-data", "client-key-data"];
    const OF_CLUSTER: [&str; 5] =
        ["server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name", "proxy-url"];
    // What does not parse here does not parse when connecting, which reports it.
    let config = yaml::document(kubeconfig.as_bytes()).unwrap_or_default();
    let has_only = |list, entry: &str, allowed: &[&str]| {
        let is_harmless = |(key, value): (&String, &Value)| {
            allowed.contains(&key.as_str()) || (key == "certificate-authority" && is_small_file(value))
        };
        let is_plain = |entry: &Value| entry.as_object().map_or(entry.is_null(), |keys| keys.iter().all(is_harmless));
        config.items(list).iter().all(|each| each.is_object() && is_plain(&each[entry]))
    };
    !config.is_array() && has_only("/users", "user", &OF_USER) && has_only("/clusters", "cluster", &OF_CLUSTER)
}

/// A CA is only read, and goes nowhere. But reading a device or a pipe might never end.
fn is_small_file(path: &Value) -> bool {
    let found = path.as_str().and_then(|path| std::fs::metadata(path).ok());
    found.is_some_and(|file| file.is_file() && (1..=1 << 20).contains(&file.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kubeconfig_from_the_cluster_may_hold_credentials_but_not_name_programs_or_files() {
        let with =
            |user| is_self_contained(&format!("{{clusters: [{{cluster: {{server: s}}}}], users: [{{user: {user}}}]}}"));
        assert!(with("{token: t}"));
        for user in ["{exec: {command: c}}", "{tokenFile: f}", "{auth-provider: {}}", "{client-key: f}", "[t]"] {
            assert!(!with(user), "{user}");
        }
    }

    #[test]
    fn its_ca_may_be_a_file_if_that_is_an_ordinary_one() {
        let with = |path: &std::path::Path| {
            is_self_contained(
                &serde_json::json!({"clusters": [{"cluster": {"certificate-authority": path}}]}).to_string(),
            )
        };
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("ca.pem"), "pem").unwrap();
        assert!(with(&folder.path().join("ca.pem")));
        assert!(!with(folder.path()) && !with(&folder.path().join("absent")));
    }
}
