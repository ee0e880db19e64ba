//! The encoding of Helm's records: Secrets whose `release` key is base64 of gzip of JSON.

use std::io::{Read, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::api::object::Object;
use crate::bundle::BundleError;
use crate::compute;

/// What a Secret holds, less room for what Helm adds to a record as it works.
pub const MAX_SIZE: usize = (1 << 20) - (16 << 10);
/// A record has at most 1 MiB, but gzip can unpack that a thousandfold.
pub const MAX_UNPACKED: usize = 48 << 20;

/// For all records of one release, as they are stored, and their manifests.
pub const MAX_HISTORY: usize = 3 * MAX_UNPACKED;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    // The cause is left out, because a JSON error can quote a value.
    #[error("Helm's record {0} cannot be decoded")]
    Decode(String),
    #[error("Helm's record {0} unpacks to more than the limit of {limit} MiB", limit = MAX_UNPACKED >> 20)]
    TooLarge(String),
    #[error("Helm's records up to {0} together exceed the limit of {limit} MiB; delete old ones", limit = MAX_HISTORY >> 20)]
    TooMany(String),
    #[error("Helm's record {0} cannot be encoded")]
    Encode(String),
    #[error(transparent)]
    Manifest(#[from] BundleError),
}

/// About how large the record of a release gets, from all that Helm puts into it.
pub fn size_of(default_values: &[u8], rest: &Value) -> usize {
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    let written = packed.write_all(default_values).ok();
    let written = written.and_then(|()| serde_json::to_writer(std::io::BufWriter::new(&mut packed), rest).ok());
    written.and_then(|()| packed.finish().ok()).map_or(0, |bytes| bytes.len().div_ceil(3) * 4)
}

/// A record may unpack a thousandfold, so only two that could grow large do so at once.
pub async fn turn_to_unpack(secret: &Value) -> Option<SemaphorePermit<'static>> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    const HARMLESS: usize = 8 << 10;
    if secret.text("/data/release").len() <= HARMLESS {
        return None;
    }
    compute::step_aside().await;
    TURNS.acquire().await.ok()
}

pub(super) fn unpack<T: DeserializeOwned>(secret: &Value) -> Result<T, RecordError> {
    let undecodable = || RecordError::Decode(secret.name().into());
    let bytes = BASE64_STANDARD.decode(secret.text("/data/release")).and_then(|text| BASE64_STANDARD.decode(text));
    let bytes = bytes.map_err(|_| undecodable())?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return serde_json::from_slice(&bytes).map_err(|_| undecodable());
    }
    // Helm's JSON escapes more than was counted when the release was let in.
    let (limit, mut text) = (MAX_UNPACKED + MAX_UNPACKED / 2, Vec::new());
    let read = GzDecoder::new(bytes.as_slice()).take(limit as u64).read_to_end(&mut text);
    if read.map_err(|_| undecodable())? == limit {
        return Err(RecordError::TooLarge(secret.name().into()));
    }
    serde_json::from_slice(&text).map_err(|_| undecodable())
}

/// The Secret with `release` as its content.
pub(super) fn pack(secret: &Value, release: &impl Serialize) -> Result<Value, RecordError> {
    let compress = || {
        let mut packed = GzEncoder::new(Vec::new(), Compression::best());
        packed.write_all(&serde_json::to_vec(release).ok()?).ok()?;
        packed.finish().ok()
    };
    let packed = compress().ok_or_else(|| RecordError::Encode(secret.name().into()))?;
    let mut secret = secret.clone();
    if let Some(data) = secret.section("data") {
        data["release"] = BASE64_STANDARD.encode(BASE64_STANDARD.encode(packed)).into();
    }
    Ok(secret)
}
