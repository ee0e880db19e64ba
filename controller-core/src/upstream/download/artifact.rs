//! A body that has begun to arrive, read under a limit and checked against its hashes.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use bytes::Bytes;
use reqwest::Response;
use tokio::time::Instant;

use super::checksum::Checksum;
use super::error::{DownloadError, MIB};
use super::http;
use crate::compute;

pub const FILE_LIMIT: u64 = 100 * MIB;
/// For manifests, tokens and pages of tags. Registries need not accept a larger manifest.
const MEMORY_LIMIT: u64 = 4 * MIB;
/// An answer that trickles is ended. One that flows may take as long as it needs.
const LEAST_PROGRESS: (u64, Duration) = (4 << 10, Duration::from_mins(1));

pub struct Artifact {
    response: Response,
    checksum: Option<Checksum>,
    limit: u64,
    received: u64,
    /// How much must have been received by when.
    due: (u64, Instant),
}

impl Artifact {
    pub fn new(response: Response, checksum: Option<Checksum>) -> Result<Self, DownloadError> {
        Ok(Self { checksum, ..Self::after(0, response)? })
    }

    /// The rest of a file, of which `received` bytes are there.
    pub fn after(received: u64, response: Response) -> Result<Self, DownloadError> {
        let artifact = Self { response, checksum: None, limit: FILE_LIMIT, received, due: due_after(received) };
        artifact.admit(received.saturating_add(artifact.response.content_length().unwrap_or(0)))?;
        Ok(artifact)
    }

    pub fn limited_to(self, limit: u64) -> Self {
        Self { limit, ..self }
    }

    /// No write is still under way when this is dropped, so the file's length says how far it got.
    pub async fn write(mut self, file: &mut File) -> Result<(), DownloadError> {
        compute::weigh(self.response.content_length().and_then(|size| size.try_into().ok()).unwrap_or(usize::MAX))
            .await;
        while let Some(chunk) = self.next().await? {
            file.write_all(&chunk).map_err(DownloadError::local)?;
        }
        Ok(())
    }

    pub async fn bytes(mut self) -> Result<Vec<u8>, DownloadError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.next().await? {
            body.extend_from_slice(&chunk);
        }
        compute::weigh(body.len()).await;
        Ok(body)
    }

    pub async fn json<T: serde::de::DeserializeOwned>(self) -> Result<T, DownloadError> {
        let url = self.response.url().clone();
        // Serde's own message quotes the value, which may be a token.
        serde_json::from_slice(&self.limited_to(MEMORY_LIMIT).bytes().await?)
            .map_err(|_| DownloadError::answer(&url, "it is not the JSON that a registry sends"))
    }

    async fn next(&mut self) -> Result<Option<Bytes>, DownloadError> {
        let chunk = self.response.chunk().await.map_err(|cause| http::unreachable(self.response.url(), cause))?;
        if let Some(chunk) = &chunk {
            self.received += chunk.len() as u64;
            self.admit(self.received)?;
            self.checksum.iter_mut().for_each(|checksum| checksum.update(chunk));
            if self.received >= self.due.0 {
                self.due = due_after(self.received);
            } else if Instant::now() > self.due.1 {
                let cause = "its answer has all but stopped".into();
                return Err(DownloadError::Unreachable {
                    url: crate::upstream::download::error::shown(self.response.url()),
                    cause,
                });
            }
        } else {
            let verified = self.checksum.iter_mut().try_for_each(Checksum::verify);
            verified.map_err(|cause| DownloadError::answer(self.response.url(), cause))?;
        }
        Ok(chunk)
    }

    fn admit(&self, size: u64) -> Result<(), DownloadError> {
        if size > self.limit {
            return Err(DownloadError::TooLarge {
                url: crate::upstream::download::error::shown(self.response.url()),
                limit: self.limit,
            });
        }
        Ok(())
    }
}

fn due_after(received: u64) -> (u64, Instant) {
    (received + LEAST_PROGRESS.0, Instant::now() + LEAST_PROGRESS.1)
}
