//! Fetching what a BundleDeployment only names: its files and its values.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::download::{self, Access, DownloadError};
use super::manager::Upstream;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::content::Content;
use crate::api::secret::{self, Data};
use crate::api::{lenient, names};
use crate::bundle::{self, BundleError, Files};
use crate::cluster::error::ApiError;
use crate::cluster::kubeconfig::proxy_ca_bundle;
use crate::cluster::resource::Kind;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot read the {kind} {name} on the manager: {error}")]
    Read { kind: String, name: String, error: ApiError },
    /// The manager may write it a little after the BundleDeployment.
    #[error("waiting for the {kind} {name}, which is not found on the manager")]
    Absent { kind: String, name: String },
    #[error("waiting for the values in the Secret {0} on the manager to match valuesHash")]
    StaleValues(String),
    #[error(transparent)]
    Download(#[from] DownloadError),
    #[error("cannot read the download back: {0}")]
    Disk(#[from] std::io::Error),
    #[error(transparent)]
    Bundle(#[from] BundleError),
}

impl SourceError {
    /// The reason of the condition `SourceAccessible`; `None` if this says nothing about the source.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Absent { .. } => Some("SecretMissing"),
            Self::Download(error) => Some(error.reason()),
            _ => None,
        }
    }
}

/// A bundle's files, still packed, so that one that waits for its turn costs little memory.
pub enum Source {
    Content(Box<Content>),
    OciContents(PathBuf),
    ChartArchive(PathBuf),
}

impl Source {
    /// Blocks. Memory is bounded by the limits of `bundle`.
    pub fn unpack(self, deployment: &BundleDeployment) -> Result<Files, SourceError> {
        let name = deployment.spec.content_name();
        Ok(match self {
            Self::Content(content) => bundle::decode_content(&content, name)?,
            Self::OciContents(path) => bundle::decode_json(BufReader::new(File::open(path)?), name)?,
            Self::ChartArchive(path) => {
                bundle::decode_chart_archive(BufReader::new(File::open(path)?), &deployment.spec.options)?
            }
        })
    }
}

impl Upstream {
    pub async fn require(&self, kind: &Kind, name: &str) -> Result<Value, SourceError> {
        match self.find(kind, name).await {
            Ok(found) => found.ok_or_else(|| SourceError::Absent { kind: kind.name.clone(), name: name.into() }),
            Err(error) => Err(SourceError::Read { kind: kind.name.clone(), name: name.into(), error }),
        }
    }

    /// Downloads go into `folder`.
    pub async fn source(&self, deployment: &BundleDeployment, folder: &Path) -> Result<Source, SourceError> {
        let (spec, file) = (&deployment.spec, folder.join("download"));
        if spec.oci_contents {
            download::contents(spec.content_name(), &self.access(deployment).await?, &file).await?;
            return Ok(Source::OciContents(file));
        }
        if spec.helm_chart_options.is_some() {
            download::chart(&spec.options.helm, &self.access(deployment).await?, &file).await?;
            return Ok(Source::ChartArchive(file));
        }
        let kind = Kind::cluster_scoped("fleet.cattle.io/v1alpha1", "Content", "contents");
        let content = lenient::decode(self.transfers.run(self.require(&kind, spec.content_name())).await?);
        let unreadable = |error| SourceError::Read {
            kind: kind.name,
            name: spec.content_name().into(),
            error: ApiError::unreadable(&error),
        };
        Ok(Source::Content(content.map_err(unreadable)?))
    }

    /// Whether a download would work now.
    pub async fn check_source(&self, deployment: &BundleDeployment) -> Result<(), SourceError> {
        let (spec, access) = (&deployment.spec, self.access(deployment).await?);
        if spec.oci_contents {
            return Ok(download::check_contents(spec.content_name(), &access).await?);
        }
        Ok(download::check_chart(&spec.options.helm, &access).await?)
    }

    async fn access(&self, deployment: &BundleDeployment) -> Result<Access, SourceError> {
        let chart = deployment.spec.helm_chart_options.as_ref().filter(|_| !deployment.spec.oci_contents);
        let name = chart.map_or(deployment.spec.content_name(), |options| &options.secret_name);
        let data =
            if name.is_empty() { Data::new() } else { secret::data(&self.require(&Kind::secrets(), name).await?) };
        let access = Access::from_secret(&data).with_extra_roots(&proxy_ca_bundle());
        Ok(match chart {
            Some(options) => access.with_chart_options(options)?,
            None => access,
        })
    }

    /// `helm.values`, from the BundleDeployment or from the Secret that `valuesHash` vouches for.
    pub async fn values(
        &self,
        deployment: &BundleDeployment,
        is_staged: bool,
    ) -> Result<Map<String, Value>, SourceError> {
        if deployment.spec.values_hash.is_empty() {
            let staged = deployment.spec.staged_options.as_deref().filter(|_| is_staged);
            return Ok(staged.unwrap_or(&deployment.spec.options).helm.values.clone().unwrap_or_default());
        }
        let mut data = secret::data(&self.require(&Kind::secrets(), deployment.name()).await?);
        let [values, staged] = ["values", "stagedValues"].map(|key| data.remove(key).unwrap_or_default());
        if names::sha256_hex([values.as_slice(), &staged].concat()) != deployment.spec.values_hash {
            return Err(SourceError::StaleValues(deployment.name().into()));
        }
        Ok(bundle::parse_values(
            if is_staged { &staged } else { &values },
            &format!("the values Secret {}", deployment.name()),
        )?)
    }
}
