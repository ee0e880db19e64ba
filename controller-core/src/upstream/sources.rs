//! Fetching what a BundleDeployment only names: its files and its values.

use std::fs::File;
use std::io::BufReader;

use kube::core::ObjectMeta;
use serde_json::{Map, Value};

use super::download::{self, DownloadAccess, DownloadCache, Reach};
use super::manager::Upstream;
pub use super::source_error::SourceError;
use crate::api::bundle_deployment::{BundleDeployment, BundleDeploymentSpec};
use crate::api::content::Content;
use crate::api::error::ApiError;
use crate::api::secret::{self, Data};
use crate::api::{lenient, names};
use crate::bundle::{self, Files};
use crate::cluster::kubeconfig::proxy_ca_bundle;
use crate::cluster::resource::Kind;

/// A bundle's files, still packed, so that one that waits for its turn costs little memory.
pub enum Source {
    Content(File),
    OciContents(File),
    ChartArchive(File),
}

impl Source {
    /// `file` is what [`Self::file`] gave for such a `spec`.
    pub fn of(spec: &BundleDeploymentSpec, file: File) -> Self {
        if spec.oci_contents {
            Self::OciContents(file)
        } else if spec.is_downloaded() {
            Self::ChartArchive(file)
        } else {
            Self::Content(file)
        }
    }

    pub fn file(&self) -> &File {
        let (Self::Content(file) | Self::OciContents(file) | Self::ChartArchive(file)) = self;
        file
    }

    /// Blocks. Memory is bounded by the limits of `bundle`.
    pub fn unpack(self, deployment: &BundleDeployment) -> Result<Files, SourceError> {
        let name = deployment.spec.content_name();
        Ok(match self {
            Self::Content(file) => {
                let content = serde_json::from_reader(BufReader::new(file)).map_err(std::io::Error::from)?;
                bundle::decode_content(&content, name)?
            }
            Self::OciContents(file) => bundle::decode_json(BufReader::new(file), name)?,
            Self::ChartArchive(file) => bundle::decode_chart_archive(BufReader::new(file), &deployment.spec.options)?,
        })
    }
}

fn required<T>(kind: &Kind, name: &str, found: Result<Option<T>, ApiError>) -> Result<T, SourceError> {
    match found {
        Ok(found) => found.ok_or_else(|| SourceError::Absent { kind: kind.name.clone(), name: name.into() }),
        Err(error) => Err(SourceError::Read { kind: kind.name.clone(), name: name.into(), error }),
    }
}

/// Of a URL, with or without its scheme.
fn host_of(url: &str) -> &str {
    url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default()
}

impl Upstream {
    pub async fn require(&self, kind: &Kind, name: &str) -> Result<Value, SourceError> {
        required(kind, name, self.find(kind, name).await)
    }

    /// Downloads only what is not `kept` already.
    pub async fn source(
        &self,
        deployment: &BundleDeployment,
        reach: &Reach,
        kept: &DownloadCache,
    ) -> Result<Source, SourceError> {
        let (spec, name) = (&deployment.spec, deployment.spec.content_name());
        if !spec.is_downloaded() {
            return Ok(Source::Content(self.content(name, kept).await?));
        }
        let (access, helm) = (&self.access(deployment, reach).await?, &spec.options.helm);
        if spec.oci_contents {
            let file = self.transfers.run(host_of(&access.reference), Box::pin(download::contents(name, access, kept)));
            return Ok(Source::OciContents(file.await?));
        }
        let host = host_of(if helm.repo.is_empty() { &helm.chart } else { &helm.repo });
        Ok(Source::ChartArchive(self.transfers.run(host, Box::pin(download::chart(helm, access, kept))).await?))
    }

    /// The API server sends no part of an object, so a Content is kept only once it is whole.
    async fn content(&self, name: &str, kept: &DownloadCache) -> Result<File, SourceError> {
        let mut slot = kept.slot(&Reach::default(), name, Vec::new()).await;
        if let Some(file) = slot.get() {
            return Ok(file);
        }
        let kind = Kind::cluster_scoped("fleet.cattle.io/v1alpha1", "Content", "contents");
        let found = self.transfers.run("", self.bulk.find(&kind.one("", name))).await;
        let unreadable = |error| ApiError::unreadable(&error);
        let decoded = found.and_then(|found| found.map(lenient::decode::<Content>).transpose().map_err(unreadable));
        // Without its metadata, equal content is equal in the store.
        let content = Content { metadata: ObjectMeta::default(), ..required(&kind, name, decoded)? };
        Ok(slot.put(&serde_json::to_vec(&content).map_err(std::io::Error::from)?)?)
    }

    /// Whether a download would work now.
    pub async fn check_source(
        &self,
        deployment: &BundleDeployment,
        reach: &Reach,
        kept: &DownloadCache,
    ) -> Result<(), SourceError> {
        let (spec, access) = (&deployment.spec, self.access(deployment, reach).await?);
        if spec.oci_contents {
            return Ok(download::check_contents(spec.content_name(), &access, kept).await?);
        }
        Ok(download::check_chart(&spec.options.helm, &access, kept).await?)
    }

    async fn access(&self, deployment: &BundleDeployment, reach: &Reach) -> Result<DownloadAccess, SourceError> {
        let chart = deployment.spec.helm_chart_options.as_ref().filter(|_| !deployment.spec.oci_contents);
        let name = chart.map_or(deployment.spec.content_name(), |options| &options.secret_name);
        let data =
            if name.is_empty() { Data::new() } else { secret::data(&self.require(&Kind::secrets(), name).await?) };
        let access = DownloadAccess::from_secret(&data).with_extra_roots(&proxy_ca_bundle());
        // The manager chooses the registry for contents, and their name is their hash.
        let access = if deployment.spec.oci_contents { access } else { access.within(reach.clone()) };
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
