//! Charts over plain HTTP: a repository with an `index.yaml`, or the URL of one archive.

use reqwest::Url;
use reqwest::header::{ACCEPT_ENCODING, HeaderValue};
use tokio::sync::Semaphore;

use super::access::DownloadAccess;
use super::cache::{Arriving, DownloadCache};
use super::checksum::Checksum;
use super::error::DownloadError;
use super::http::{self, Http};
use super::index;
use super::version::VersionRequest;
use crate::api::options::HelmOptions;
use crate::compute;

/// A large index takes seconds to read, and many bundles may name it at once.
static INDEX_READERS: Semaphore = Semaphore::const_new(2);

/// One version of a chart, as the index lists it.
pub struct Listed {
    pub url: Url,
    pub version: String,
    checksum: Option<Checksum>,
}

pub async fn look_up(
    http: &Http,
    access: &DownloadAccess,
    cache: &DownloadCache,
    repo: &Url,
    helm: &HelmOptions,
) -> Result<Listed, DownloadError> {
    let wanted = VersionRequest::parse(&helm.version)?;
    if helm.chart.is_empty() {
        return Err(DownloadError::Address("helm.chart must name a chart of the repository".into()));
    }
    let url = resolve(repo, "index.yaml")?;
    let slot = cache.slot(&access.reach, url.as_str(), Vec::new()).await;
    let mut headers = slot.headers();
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
    let file = slot.receive(http.get_with(&url, access.basic().as_ref(), &headers).await?).await?.finish().await?;
    compute::step_aside().await;
    let turn = INDEX_READERS.acquire().await;
    let entries = index::versions(file, &helm.chart, &url)?;
    drop(turn);

    let absent = |what: String| {
        DownloadError::NotFound(format!("{} has no {what}", crate::upstream::download::error::shown(repo)))
    };
    if entries.is_empty() {
        return Err(absent(format!("chart {:?}", helm.chart)));
    }
    let entry = wanted
        .best(&entries, index::IndexEntry::version)
        .ok_or_else(|| absent(format!("version of {:?} that matches {wanted}", helm.chart)))?;
    let link = entry.url().ok_or_else(|| absent(format!("URL for {:?} {:?}", helm.chart, entry.version())))?;
    // Some servers put a commit or a placeholder there, which says nothing about the archive.
    let checksum = Checksum::parse(&format!("sha256:{}", entry.digest().trim_start_matches("sha256:")));
    Ok(Listed { url: resolve(repo, link)?, version: entry.version().into(), checksum })
}

/// Fleet sends the repository's credential wherever the index points. Here another origin must first ask for it.
pub async fn open_listed(
    http: &Http,
    access: &DownloadAccess,
    cache: &DownloadCache,
    repo: &Url,
    listed: Listed,
) -> Result<Arriving, DownloadError> {
    let name = format!("{} {}", listed.url, listed.checksum.as_ref().map_or("", Checksum::expected));
    let slot = cache.slot(&access.reach, &name, Vec::new()).await.with_listed_digest(listed.checksum);
    let credential = access.basic();
    let at_home = http::shares_credentials(repo, &listed.url);
    let mut answer = http.get_with(&listed.url, credential.as_ref().filter(|_| at_home), &slot.headers()).await?;
    // Some servers hide what is private behind a 404.
    if !at_home && credential.is_some() && matches!(answer.response.status().as_u16(), 401 | 403 | 404) {
        answer = http.get_with(&listed.url, credential.as_ref(), &slot.headers()).await?;
    }
    slot.receive(answer).await
}

/// As in Fleet, the parameters `checksum` and `archive` are for the agent, not for the server.
pub async fn open_archive(
    http: &Http,
    access: &DownloadAccess,
    cache: &DownloadCache,
    mut url: Url,
) -> Result<Arriving, DownloadError> {
    let malformed =
        || DownloadError::Address("?checksum= must be md5, sha1, sha256 or sha512, a colon, and the hex".into());
    let checksum = url.query_pairs().find(|(key, _)| key == "checksum");
    let checksum = checksum.map(|(_, text)| Checksum::parse(&text).ok_or_else(malformed)).transpose()?;
    // The rest is kept byte for byte: it may be signed.
    let pairs = url.query().unwrap_or_default().split('&');
    let query = pairs
        .filter(|pair| !pair.starts_with("checksum=") && !pair.starts_with("archive="))
        .collect::<Vec<_>>()
        .join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    let slot = cache.slot(&access.reach, url.as_str(), Vec::from_iter(checksum)).await;
    let answer = http.get_with(&url, access.basic().as_ref(), &slot.headers()).await?;
    slot.receive(answer).await
}

/// A relative link lies under the repository, even with a leading slash as Fleet reads it, and inherits its query.
fn resolve(repo: &Url, link: &str) -> Result<Url, DownloadError> {
    if let Ok(absolute) = Url::parse(link) {
        return Ok(absolute);
    }
    let mut folder = repo.clone();
    let path = format!("{}/", repo.path().trim_end_matches('/'));
    folder.set_path(&path);
    let relative = if link.starts_with(&path) { link } else { link.trim_start_matches('/') };
    let mut url = folder
        .join(relative)
        .map_err(|cause| DownloadError::answer(repo, format!("a bad URL in the index: {cause}")))?;
    if url.query().is_none() && url.origin() == repo.origin() {
        url.set_query(repo.query());
    }
    Ok(url)
}
