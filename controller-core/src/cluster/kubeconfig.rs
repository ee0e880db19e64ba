//! Where a cluster is and how to trust it: from a kubeconfig or the pod, and back into a kubeconfig for Helm.

use std::path::Path;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::proxy;
use crate::api::error::causes;
use crate::api::yaml;
use crate::tls::Trust;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the kubeconfig {origin}: {cause}")]
    Read { origin: String, cause: String },
    #[error("found no cluster: not in a pod, and no kubeconfig; set KUBECONFIG or --kubeconfig")]
    NoCluster,
    #[error(
        "cannot set up the connection to the cluster; check the certificates and credentials in its kubeconfig: {0}"
    )]
    Connect(String),
}

#[derive(Clone)]
pub struct Target {
    pub config: Config,
    /// Whether they count beside a CA in the kubeconfig.
    adds_system_roots: bool,
    pub compresses: bool,
}

impl Target {
    /// The given files (a list as in `KUBECONFIG`), else the pod's service account, else `~/.kube/config`.
    pub async fn find(paths: Option<&Path>, context: Option<&str>) -> Result<Self, ConfigError> {
        if let Some(paths) = paths {
            return Self::from_files(paths, context).await;
        }
        if context.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty()) {
            let unreadable =
                |error| ConfigError::Read { origin: "of the pod's service account".into(), cause: causes(&error) };
            return Config::incluster().map(Self::new).map_err(unreadable);
        }
        let home = std::env::home_dir().map(|home| home.join(".kube/config")).filter(|path| path.exists());
        Self::from_files(&home.ok_or(ConfigError::NoCluster)?, context).await
    }

    pub async fn from_files(paths: &Path, context: Option<&str>) -> Result<Self, ConfigError> {
        let mut merged = Kubeconfig::default();
        for path in std::env::split_paths(paths).filter(|path| !path.as_os_str().is_empty()) {
            let unreadable = |cause| ConfigError::Read { origin: path.display().to_string(), cause };
            // Parsed here first, because kube's own error would quote the lines around the fault, token included.
            parse(&std::fs::read(&path).map_err(|error| unreadable(error.to_string()))?).map_err(unreadable)?;
            let next = Kubeconfig::read_from(&path).map_err(|_| unreadable("it is not a kubeconfig".into()))?;
            merged = merged.merge(next).map_err(|error| unreadable(error.to_string()))?;
        }
        Self::load(merged, context, &paths.display().to_string()).await
    }

    pub async fn from_text(text: &[u8], origin: &str) -> Result<Self, ConfigError> {
        let kubeconfig = parse(text).map_err(|cause| ConfigError::Read { origin: origin.into(), cause })?;
        Self::load(kubeconfig, None, origin).await
    }

    async fn load(kubeconfig: Kubeconfig, context: Option<&str>, origin: &str) -> Result<Self, ConfigError> {
        let options = KubeConfigOptions { context: context.map(String::from), ..KubeConfigOptions::default() };
        let unreadable = |cause| ConfigError::Read { origin: origin.into(), cause };
        let named_proxy = named_proxy(&kubeconfig, context);
        let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
        let mut config = config.map_err(|error| unreadable(causes(&error)))?;
        let url = &config.cluster_url;
        let proxy = named_proxy.or_else(|| proxy::from_environment(url.scheme_str()?, url.host()?, url.port_u16()));
        config.proxy_url =
            proxy.map(|proxy| proxy.parse()).transpose().map_err(|_| unreadable("its proxy is no URL".into()))?;
        Ok(Self::new(config))
    }

    fn new(config: Config) -> Self {
        Self { config, adds_system_roots: false, compresses: false }
    }

    /// Asks for large answers to be compressed. That costs both sides time, so it is only for a thin link.
    pub fn compressing(self) -> Self {
        Self { compresses: true, ..self }
    }

    /// Trusts the system's roots as well as the kubeconfig's CA.
    pub fn with_system_roots(self) -> Self {
        Self { adds_system_roots: true, ..self }
    }

    /// Trusts the kubeconfig's CA alone, and so nothing if it names none.
    pub fn with_given_roots_only(mut self) -> Self {
        self.config.root_cert.get_or_insert_default();
        self
    }

    pub(super) fn trust(&self) -> Trust {
        let Config { root_cert, root_cert_file, accept_invalid_certs, .. } = &self.config;
        let trust = match root_cert {
            _ if self.adds_system_roots => public_trust(),
            None => Trust::default().with_system_roots(),
            Some(_) => Trust::default(),
        };
        let given = root_cert.as_deref().unwrap_or_default();
        trust.with_der(given).with_file(root_cert_file.clone()).accepting_anyone(*accept_invalid_certs)
    }
}

/// As for kubectl, `NO_PROXY` does not apply to this one.
fn named_proxy(kubeconfig: &Kubeconfig, context: Option<&str>) -> Option<String> {
    let name = context.or(kubeconfig.current_context.as_deref())?;
    let context = kubeconfig.contexts.iter().find(|each| each.name == name)?.context.as_ref()?;
    let cluster = kubeconfig.clusters.iter().find(|each| each.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.clone().filter(|url| !url.is_empty())
}

fn parse(text: &[u8]) -> Result<Kubeconfig, String> {
    let document = yaml::document(text).map_err(|error| error.to_string())?;
    serde_json::from_value(document).map_err(|_| "it is not a kubeconfig".into())
}

/// The certificates in `PROXY_CA_BUNDLE`, as PEM.
pub fn proxy_ca_bundle() -> Vec<u8> {
    std::env::var("PROXY_CA_BUNDLE").unwrap_or_default().into_bytes()
}

/// The system's roots, and those of a proxy that opens TLS.
pub(super) fn public_trust() -> Trust {
    Trust::default().with_system_roots().with_pem(&proxy_ca_bundle())
}
