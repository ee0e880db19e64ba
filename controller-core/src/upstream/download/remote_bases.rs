//! Fetches what a kustomization names on other servers, so that kustomize itself needs no network and no git.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, timeout_at};

use super::access::DownloadAccess;
use super::artifact::Artifact;
use super::error::DownloadError;
use super::git;
use super::http::{self, Http};
use super::reach::Reach;
use super::remote_files::RemoteFiles;
use crate::bundle::{Checkout, Fetched, Kustomization, Reference, Remote, Repository};
use crate::cluster::kubeconfig::proxy_ca_bundle;
use crate::compute;
use crate::upstream::source_error::SourceError;

const TIME_LIMIT: Duration = Duration::from_mins(3);
const COUNT_LIMIT: usize = 100;
/// Of all files and repositories together, unpacked.
const SIZE_LIMIT: usize = 256 << 20;

/// The kustomization with all that it names. No credential is sent but one that is written in a URL.
///
/// Only what is not `known` is fetched, and is added to that.
pub async fn remote_bases(
    mut kustomization: Kustomization,
    is_allowed: bool,
    reach: &Reach,
    known: &mut RemoteFiles,
) -> Result<Kustomization, SourceError> {
    if kustomization.references().is_empty() || !is_allowed {
        kustomization.refuse_references()?;
        return Ok(kustomization);
    }
    compute::step_aside().await;
    let mut fetcher = Fetcher::new(reach)?;
    let (deadline, mut all) = (Instant::now() + TIME_LIMIT, BTreeMap::new());
    while !kustomization.references().is_empty() {
        for reference in kustomization.references() {
            if all.contains_key(&reference.remote) {
                continue;
            }
            if all.len() >= COUNT_LIMIT {
                return Err(reference.refuse("it is past the limit of 100 remote files and bases").into());
            }
            let found = match known.entry(&reference.remote) {
                Some(stored) => stored,
                None => fetcher.fetch_by(deadline, reference).await?,
            };
            all.insert(reference.remote.clone(), found);
        }
        kustomization = kustomization.resolve(&all)?;
    }
    for (remote, found) in &all {
        known.add_entry(remote, found, &kustomization);
    }
    Ok(kustomization)
}

/// The files of one commit, under the same limit on size.
pub async fn checkout(repository: &Repository) -> Result<Arc<Checkout>, DownloadError> {
    Fetcher::new(&Reach::default())?.repository(repository).await
}

struct Fetcher {
    http: Http,
    repositories: BTreeMap<Repository, Arc<Checkout>>,
    /// How many more bytes may be held.
    room: usize,
}

impl Fetcher {
    fn new(reach: &Reach) -> Result<Self, DownloadError> {
        let access = DownloadAccess::default().with_extra_roots(&proxy_ca_bundle()).within(reach.without_metadata());
        let http = Http::for_remote_bases(&access)?;
        Ok(Self { http, repositories: BTreeMap::new(), room: SIZE_LIMIT })
    }

    async fn fetch_by(&mut self, deadline: Instant, reference: &Reference) -> Result<Fetched, DownloadError> {
        let late = |_| {
            let cause = format!("they took more than the limit of {} s", TIME_LIMIT.as_secs());
            Err(DownloadError::Unreachable { url: "its remote files and bases".into(), cause })
        };
        let fetched = timeout_at(deadline, self.fetch(&reference.remote)).await.unwrap_or_else(late);
        fetched.map_err(|cause| DownloadError::RemoteBase { file: reference.file.clone(), cause: cause.into() })
    }

    async fn fetch(&mut self, Remote { file, base }: &Remote) -> Result<Fetched, DownloadError> {
        let as_file = match file {
            Some(url) => self.file(url).await.map(Fetched::File),
            None => Err(DownloadError::Address("the entry names no file".into())),
        };
        let (Err(as_file_error), Some(base)) = (&as_file, base) else { return as_file };
        match self.repository(&base.repository).await {
            Ok(checkout) => Ok(Fetched::Repository(checkout)),
            Err(error) if base.is_explicit || file.is_none() => Err(error),
            // A web page at that URL suggests a repository's.
            Err(error) if matches!(as_file_error, DownloadError::Answer { .. }) => Err(error),
            Err(_) => as_file,
        }
    }

    async fn file(&mut self, url: &str) -> Result<Bytes, DownloadError> {
        let url = http::parse_url(url, "a remote file")?;
        let response = self.http.get(&url, None, "*/*").await?.success()?;
        let data = Artifact::new(response, None)?.bytes().await?;
        if data.trim_ascii_start().starts_with(b"<") {
            return Err(DownloadError::answer(&url, "it is a web page"));
        }
        let too_large =
            || DownloadError::TooLarge { url: crate::upstream::download::error::shown(&url), limit: SIZE_LIMIT as u64 };
        self.room = self.room.checked_sub(data.len()).ok_or_else(too_large)?;
        Ok(data.into())
    }

    async fn repository(&mut self, repository: &Repository) -> Result<Arc<Checkout>, DownloadError> {
        if let Some(known) = self.repositories.get(repository) {
            return Ok(known.clone());
        }
        let url = http::parse_url(&repository.url, "a remote base")?;
        let (commit, pack) = git::fetch(&self.http, &url, &repository.reference).await?;
        let checkout = git::unpack(&pack, &commit, &mut self.room).map_err(|error| match error {
            git::PackError::TooLarge => {
                DownloadError::TooLarge { url: crate::upstream::download::error::shown(&url), limit: SIZE_LIMIT as u64 }
            }
            git::PackError::Damaged => DownloadError::answer(&url, "its pack is damaged or incomplete"),
        })?;
        Ok(self.repositories.entry(repository.clone()).or_insert(checkout.into()).clone())
    }
}
