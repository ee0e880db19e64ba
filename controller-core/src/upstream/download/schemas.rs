//! Fetches the schemas that a chart's `values.schema.json` names, so that Helm itself needs no network for them.

use std::time::Duration;

use futures::{StreamExt, stream};
use reqwest::Url;
use serde::de::IgnoredAny;
use tokio::time::{Instant, timeout_at};

use super::access::DownloadAccess;
use super::artifact::Artifact;
use super::error::{DownloadError, MIB, shown};
use super::http::Http;
use super::reach::Reach;
use super::remote_files::RemoteFiles;
use crate::bundle::RemoteSchemas;
use crate::cluster::kubeconfig::proxy_ca_bundle;

const TIME_LIMIT: Duration = Duration::from_mins(1);
const COUNT_LIMIT: usize = 500;
const SIZE_LIMIT: u64 = 8 * MIB;
const AT_ONCE: usize = 4;

/// Only what is not `known` is fetched, and is added to that.
///
/// A schema that cannot be had is no error here: Helm reports the cause if it needs that schema.
pub async fn remote_schemas(
    schemas: &mut RemoteSchemas,
    reach: &Reach,
    known: &mut RemoteFiles,
) -> Result<(), DownloadError> {
    if schemas.wanted().is_empty() {
        return Ok(());
    }
    let access = DownloadAccess::default().with_extra_roots(&proxy_ca_bundle()).within(reach.without_metadata());
    let (http, deadline, mut room) = (&Http::new(&access)?, Instant::now() + TIME_LIMIT, COUNT_LIMIT);
    loop {
        let mut wanted = schemas.wanted();
        if wanted.is_empty() {
            return Ok(());
        }
        for url in wanted.split_off(room.min(wanted.len())) {
            schemas.add(&url, Err(format!("{} is past the limit of {COUNT_LIMIT} remote schemas", shown(&url))));
        }
        room -= wanted.len();
        wanted.retain(|url| known.file(url.as_str()).map(|data| schemas.add(url, Ok(&data))).is_none());
        let fetch = |url: Url| async move { (fetch_by(deadline, http, &url).await, url) };
        let mut answers = stream::iter(wanted).map(fetch).buffered(AT_ONCE);
        while let Some((found, url)) = answers.next().await {
            schemas.add(&url, found.as_deref().map_err(ToString::to_string));
            // A portal may have sent its own page.
            if let Some(data) = found.ok().filter(|data| serde_json::from_slice::<IgnoredAny>(data).is_ok()) {
                known.add_file(url.as_str(), data.into());
            }
        }
    }
}

async fn fetch_by(deadline: Instant, http: &Http, url: &Url) -> Result<Vec<u8>, DownloadError> {
    let fetch = async {
        let response = http.get(url, None, "*/*").await?.success()?;
        Artifact::new(response, None)?.limited_to(SIZE_LIMIT).bytes().await
    };
    timeout_at(deadline, fetch).await.unwrap_or_else(|_| {
        let cause = format!("the remote schemas took more than the limit of {} s", TIME_LIMIT.as_secs());
        Err(DownloadError::Unreachable { url: shown(url), cause })
    })
}
