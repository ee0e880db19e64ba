//! A body that has begun to arrive, read under a limit and checked against its hashes.

use std::path::Path;

use bytes::Bytes;
use reqwest::Response;
use tokio::io::AsyncWriteExt;

use super::checksum::Checksum;
use super::error::MIB;
use super::{DownloadError, http};

const FILE_LIMIT: u64 = 100 * MIB;
/// For manifests, tokens and pages of tags. Registries need not accept a larger manifest.
const MEMORY_LIMIT: u64 = 4 * MIB;

pub struct Artifact {
    response: Response,
    checksums: Vec<Checksum>,
    limit: u64,
    received: u64,
}

impl Artifact {
    pub fn new(response: Response, checksums: impl IntoIterator<Item = Checksum>) -> Result<Self, DownloadError> {
        let artifact = Self { response, checksums: checksums.into_iter().collect(), limit: FILE_LIMIT, received: 0 };
        artifact.admit(artifact.response.content_length().unwrap_or(0))?;
        Ok(artifact)
    }

    /// The file appears only when it is whole and right, also if this future is dropped.
    pub async fn save(self, to: &Path) -> Result<(), DownloadError> {
        let folder = to.parent().unwrap_or(Path::new("."));
        let (file, path) = tempfile::NamedTempFile::new_in(folder).map_err(DownloadError::local)?.into_parts();
        self.write(file).await?;
        path.persist(to).map_err(DownloadError::local)
    }

    pub async fn write(mut self, file: std::fs::File) -> Result<std::fs::File, DownloadError> {
        let mut file = tokio::fs::File::from_std(file);
        while let Some(chunk) = self.next().await? {
            file.write_all(&chunk).await.map_err(DownloadError::local)?;
        }
        file.flush().await.map_err(DownloadError::local)?;
        Ok(file.into_std().await)
    }

    pub async fn bytes(mut self) -> Result<Vec<u8>, DownloadError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    pub async fn json<T: serde::de::DeserializeOwned>(mut self) -> Result<T, DownloadError> {
        self.limit = MEMORY_LIMIT;
        let url = self.response.url().clone();
        // Serde's own message quotes the value, which may be a token.
        serde_json::from_slice(&self.bytes().await?)
            .map_err(|_| DownloadError::answer(&url, "it is not the JSON that a registry sends"))
    }

    async fn next(&mut self) -> Result<Option<Bytes>, DownloadError> {
        let chunk = self.response.chunk().await.map_err(|cause| http::unreachable(self.response.url(), cause))?;
        if let Some(chunk) = &chunk {
            self.received += chunk.len() as u64;
            self.admit(self.received)?;
            self.checksums.iter_mut().for_each(|checksum| checksum.update(chunk));
        } else {
            let verified = self.checksums.drain(..).try_for_each(Checksum::verify);
            verified.map_err(|cause| DownloadError::answer(self.response.url(), cause))?;
        }
        Ok(chunk)
    }

    fn admit(&self, size: u64) -> Result<(), DownloadError> {
        if size > self.limit {
            return Err(DownloadError::TooLarge { url: http::shown(self.response.url()), limit: self.limit });
        }
        Ok(())
    }
}
