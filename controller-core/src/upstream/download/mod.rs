//! What the agent downloads by itself: charts, bundle contents that are kept in an OCI registry, and the remote
//! parts of kustomizations.
//!
//! Each source is first resolved to one [`Artifact`]. A download saves it; a check only opens it.

mod access;
mod artifact;
mod checksum;
mod error;
mod git;
mod http;
mod index;
mod link_local;
mod registry;
mod remote_bases;
mod repository;
#[cfg(test)]
mod tests;
mod tls;
mod version;

use std::path::Path;

pub use self::access::Access;
use self::artifact::Artifact;
pub use self::error::DownloadError;
use self::http::Http;
pub use self::http::{client, root_cause};
use self::registry::Registry;
pub use self::remote_bases::{checkout, remote_bases};
use crate::api::options::HelmOptions;

/// Saves the chart's archive as the file `to`. After an error there is no such file.
pub async fn chart(helm: &HelmOptions, access: &Access, to: &Path) -> Result<(), DownloadError> {
    open_chart(helm, access).await?.save(to).await
}

/// Saves the plain JSON of the Content `name` as the file `to`. After an error there is no such file.
pub async fn contents(name: &str, access: &Access, to: &Path) -> Result<(), DownloadError> {
    open_contents(name, access).await?.save(to).await
}

/// Goes as far as [`chart`] does, but hangs up when the archive begins to arrive.
pub async fn check_chart(helm: &HelmOptions, access: &Access) -> Result<(), DownloadError> {
    open_chart(helm, access).await.map(drop)
}

/// Goes as far as [`contents`] does, but hangs up when the JSON begins to arrive.
pub async fn check_contents(name: &str, access: &Access) -> Result<(), DownloadError> {
    open_contents(name, access).await.map(drop)
}

async fn open_chart(helm: &HelmOptions, access: &Access) -> Result<Artifact, DownloadError> {
    let http = Http::new(access).await?;
    // With a registry in `repo`, that URL names the chart, and Fleet does not read `chart`.
    let (url, listed_version) = if helm.repo.is_empty() {
        (http::parse_url(&helm.chart, "helm.chart")?, None)
    } else {
        let repo = http::parse_url(&helm.repo, "helm.repo")?;
        if repo.scheme() == "oci" {
            (repo, None)
        } else {
            let listed = repository::look_up(&http, access, &repo, helm).await?;
            if listed.url.scheme() != "oci" {
                return repository::open_listed(&http, access, &repo, listed).await;
            }
            (listed.url, Some(listed.version))
        }
    };
    if url.scheme() == "oci" {
        Registry::new(&http, access, &url)?.open_chart(listed_version.as_ref().unwrap_or(&helm.version)).await
    } else {
        repository::open_archive(&http, access, url).await
    }
}

async fn open_contents(name: &str, access: &Access) -> Result<Artifact, DownloadError> {
    let reference = access.reference.trim().trim_start_matches("oci://").trim_end_matches('/');
    if reference.is_empty() {
        return Err(DownloadError::Secret("it has no key `reference`".into()));
    }
    let url = http::parse_url(&format!("oci://{reference}/{name}"), "`reference`")
        .map_err(|cause| DownloadError::Secret(cause.to_string()))?;
    let http = Http::new(access).await?;
    Registry::new(&http, access, &url)?.open_contents(name).await
}
