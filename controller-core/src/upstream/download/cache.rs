//! What has been downloaded for one bundle, whole or in part, so that a retry asks only for the rest.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use flate2::read::GzDecoder;
use reqwest::Url;
use reqwest::header::{CONTENT_ENCODING, CONTENT_RANGE, ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH, IF_RANGE, RANGE};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::artifact::{Artifact, FILE_LIMIT};
use super::checksum::Checksum;
use super::error::{DownloadError, shown};
use super::http::HttpResponse;
use super::reach::Reach;
use crate::compute;

/// An index, the version that is wanted, and the one that is staged.
const PLACES: usize = 3;

/// Whether a file is for a tenant, and its checksum or URL.
type Key = (bool, String);

/// Dropping it deletes its files.
pub struct DownloadCache {
    folder: PathBuf,
    /// The last is the one that was used last.
    items: parking_lot::Mutex<VecDeque<(Key, Arc<Mutex<Item>>)>>,
}

#[derive(Default)]
struct Item {
    path: Option<TempPath>,
    /// A strong one, which says that the server still has the same bytes.
    etag: Option<HeaderValue>,
    encoding: Option<HeaderValue>,
    is_whole: bool,
    /// It has arrived in one piece, with another digest than the index lists.
    has_stale_digest: bool,
}

/// The place of one file, which nobody else writes to meanwhile.
pub struct Slot {
    folder: PathBuf,
    item: OwnedMutexGuard<Item>,
    checksums: Vec<Checksum>,
    /// Whether the checksums vouch only for parts that are joined.
    may_be_stale: bool,
    /// How many bytes of it are there.
    length: u64,
}

/// A file that the server has begun to send the rest of.
pub struct Arriving {
    slot: Slot,
    url: Url,
    rest: Option<Artifact>,
}

impl Default for DownloadCache {
    fn default() -> Self {
        Self::new(std::env::temp_dir())
    }
}

impl DownloadCache {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, items: parking_lot::Mutex::default() }
    }

    /// For the file with these checksums, or if there are none, for what `name` stands for.
    ///
    /// A bundle's account can change, and a tenant never gets what was downloaded with a wider reach.
    pub async fn slot(&self, reach: &Reach, name: &str, checksums: Vec<Checksum>) -> Slot {
        let key = (reach.is_tenant(), checksums.first().map_or(name, Checksum::expected).to_owned());
        let item = {
            let mut items = self.items.lock();
            let known = items.iter().position(|(each, _)| *each == key).and_then(|at| items.remove(at));
            let item = known.map(|(_, item)| item).unwrap_or_default();
            items.push_back((key, Arc::clone(&item)));
            if items.len() > PLACES {
                items.pop_front();
            }
            item
        };
        let item = item.lock_owned().await;
        let length = item.path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len());
        Slot { folder: self.folder.clone(), item, checksums, may_be_stale: false, length }
    }
}

impl Slot {
    /// An index's digest may be that of an earlier packaging, and Helm never checks it. So it only helps to resume.
    pub(super) fn with_listed_digest(self, digest: Option<Checksum>) -> Self {
        let is_of_use = self.item.etag.is_none() && !self.item.has_stale_digest;
        Self { checksums: digest.into_iter().filter(|_| is_of_use).collect(), may_be_stale: true, ..self }
    }

    /// What [`Self::put`] has stored.
    pub fn get(&self) -> Option<File> {
        File::open(self.item.path.as_ref()?).ok()
    }

    pub fn put(&mut self, bytes: &[u8]) -> io::Result<File> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(bytes)?;
        File::open(self.item.path.insert(file.into_temp_path()))
    }

    /// Ask for what is missing, if it can be told that it belongs to what is there.
    pub(super) fn headers(&self) -> HeaderMap {
        let rest = HeaderValue::try_from(format!("bytes={}-", self.length)).ok().map(|range| (RANGE, range));
        let headers = match self.item.etag.clone() {
            _ if self.length == 0 => [None, None],
            _ if !self.checksums.is_empty() => [rest, None],
            Some(etag) if self.item.is_whole => [Some((IF_NONE_MATCH, etag)), None],
            Some(etag) => [rest, Some((IF_RANGE, etag))],
            None => [None, None],
        };
        headers.into_iter().flatten().collect()
    }

    /// Takes the answer to a request with those headers.
    pub(super) async fn receive(mut self, answer: HttpResponse) -> Result<Arriving, DownloadError> {
        let (url, headers, asked) = (answer.response.url().clone(), answer.response.headers(), self.headers());
        let (has_asked, has_checksum) = (asked.contains_key(RANGE), !self.checksums.is_empty());
        let range = headers.get(CONTENT_RANGE).and_then(|range| range.to_str().ok()).unwrap_or_default();
        // Some proxies serve a range whatever `If-Range` says.
        let is_same_file = has_checksum || headers.get(ETAG) == self.item.etag.as_ref();
        let encoding = headers.get(CONTENT_ENCODING).cloned();
        let is_the_rest =
            is_same_file && encoding == self.item.encoding && range.starts_with(&format!("bytes {}-", self.length));
        let rest = match answer.response.status().as_u16() {
            304 if asked.contains_key(IF_NONE_MATCH) => None,
            206 if has_asked && is_the_rest => Some(answer.response),
            // The server knows no ranges, or there is no rest.
            200 | 400 | 416 | 500 | 501 if has_asked && has_checksum && self.verify().await.is_ok() => None,
            code @ (206 | 400 | 416 | 500 | 501) if has_asked => {
                *self.item = Item::default();
                return Err(DownloadError::answer(&url, format!("it does not send the rest of the file ({code})")));
            }
            _ => {
                let etag = headers.get(ETAG).filter(|etag| etag.as_bytes().starts_with(b"\"")).cloned();
                let response = answer.success()?;
                (*self.item, self.length) = (Item { etag, encoding, ..Item::default() }, 0);
                self.put(&[]).map_err(DownloadError::local)?;
                Some(response)
            }
        };
        let rest = rest.map(|response| Artifact::after(self.length, response)).transpose()?;
        Ok(Arriving { slot: self, url, rest })
    }

    async fn verify(&mut self) -> Result<(), String> {
        let Some(path) = &self.item.path else { return Err("it has not been stored".into()) };
        let length = path.metadata().map_or(0, |file| file.len());
        compute::weigh(usize::try_from(length / 16).unwrap_or(usize::MAX)).await;
        self.checksums.iter_mut().try_for_each(|checksum| checksum.verify_file(path))
    }
}

impl Arriving {
    /// A portal or a proxy may send its own page with the status 200. That is the server's fault, not the chart's.
    pub async fn finish_archive(self) -> Result<File, DownloadError> {
        const GZIP: [u8; 2] = [0x1f, 0x8b];
        let url = self.url.clone();
        let (file, mut start) = (self.finish().await?, [0; 2]);
        match file.read_exact_at(&mut start, 0) {
            Ok(()) if start == GZIP => Ok(file),
            _ => Err(DownloadError::answer(&url, "it is no chart archive")),
        }
    }

    /// What has arrived stays on the cache if this fails or is dropped, unless it is proven wrong.
    pub async fn finish(self) -> Result<File, DownloadError> {
        let Self { mut slot, url, rest } = self;
        if let Some((rest, path)) = rest.zip(slot.item.path.as_ref()) {
            rest.write(&mut File::options().append(true).open(path).map_err(DownloadError::local)?).await?;
        }
        match slot.verify().await {
            Ok(()) => {}
            Err(cause) if slot.may_be_stale && slot.length == 0 && is_sound_gzip(slot.get()).await => {
                tracing::warn!(url = shown(&url), cause, "the index has a stale digest");
                slot.item.has_stale_digest = true;
            }
            Err(cause) => {
                *slot.item = Item::default();
                return Err(DownloadError::answer(&url, cause));
            }
        }
        slot.item.is_whole = true;
        slot.get().ok_or_else(|| DownloadError::Local(format!("the copy of {} is gone", shown(&url))))
    }
}

/// Tells an archive that was packed anew from one that was cut short. What lies past the limit is refused later.
async fn is_sound_gzip(file: Option<File>) -> bool {
    compute::step_aside().await;
    file.is_some_and(|file| io::copy(&mut GzDecoder::new(file).take(FILE_LIMIT), &mut io::sink()).is_ok())
}
