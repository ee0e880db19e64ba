//! What the agent downloads by itself: charts, bundle contents that are kept in an OCI registry, and the remote
//! parts of kustomizations and of schemas.
//!
//! Each source is first resolved to one file. A download puts it on a [`DownloadCache`]; a check only opens it.

mod access;
mod artifact;
mod cache;
mod checksum;
pub(super) mod error;
mod git;
mod http;
mod index;
mod reach;
mod registry;
mod remote_bases;
mod remote_files;
mod repository;
mod schemas;
#[cfg(test)]
mod tests;
mod version;

use std::fs::File;

pub use self::access::DownloadAccess;
use self::cache::Arriving;
pub use self::cache::DownloadCache;
pub use self::error::DownloadError;
use self::http::Http;
pub use self::http::{client, root_cause};
pub use self::reach::Reach;
use self::registry::Registry;
pub use self::remote_bases::{checkout, remote_bases};
pub use self::remote_files::RemoteFiles;
pub use self::schemas::remote_schemas;
use crate::api::options::HelmOptions;

/// The chart's archive.
pub async fn chart(helm: &HelmOptions, access: &DownloadAccess, cache: &DownloadCache) -> Result<File, DownloadError> {
    open_chart(helm, access, cache).await?.finish_archive().await
}

/// The plain JSON of the Content `name`.
pub async fn contents(name: &str, access: &DownloadAccess, cache: &DownloadCache) -> Result<File, DownloadError> {
    open_contents(name, access, cache).await?.finish().await
}

/// Goes as far as [`chart`] does, but hangs up when the archive begins to arrive.
pub async fn check_chart(
    helm: &HelmOptions,
    access: &DownloadAccess,
    cache: &DownloadCache,
) -> Result<(), DownloadError> {
    open_chart(helm, access, cache).await.map(drop)
}

/// Goes as far as [`contents`] does, but hangs up when the JSON begins to arrive.
pub async fn check_contents(name: &str, access: &DownloadAccess, cache: &DownloadCache) -> Result<(), DownloadError> {
    open_contents(name, access, cache).await.map(drop)
}

async fn open_chart(
    helm: &HelmOptions,
    access: &DownloadAccess,
    cache: &DownloadCache,
) -> Result<Arriving, DownloadError> {
    let http = Http::new(access)?;
    // With a registry in `repo`, that URL names the chart, and Fleet does not read `chart`.
    let (url, listed_version) = if helm.repo.is_empty() {
        (http::parse_url(&helm.chart, "helm.chart")?, None)
    } else {
        let repo = http::parse_url(&helm.repo, "helm.repo")?;
        if repo.scheme() == "oci" {
            (repo, None)
        } else {
            let listed = repository::look_up(&http, access, cache, &repo, helm).await?;
            if listed.url.scheme() != "oci" {
                return repository::open_listed(&http, access, cache, &repo, listed).await;
            }
            (listed.url, Some(listed.version))
        }
    };
    if url.scheme() == "oci" {
        Registry::new(&http, access, &url)?.open_chart(listed_version.as_ref().unwrap_or(&helm.version), cache).await
    } else {
        repository::open_archive(&http, access, cache, url).await
    }
}

async fn open_contents(name: &str, access: &DownloadAccess, cache: &DownloadCache) -> Result<Arriving, DownloadError> {
    let reference = access.reference.trim().trim_start_matches("oci://").trim_end_matches('/');
    if reference.is_empty() {
        return Err(DownloadError::Secret("it has no key `reference`".into()));
    }
    let url = http::parse_url(&format!("oci://{reference}/{name}"), "`reference`")
        .map_err(|cause| DownloadError::Secret(cause.to_string()))?;
    let http = Http::new(access)?;
    Registry::new(&http, access, &url)?.open_contents(name, cache).await
}
