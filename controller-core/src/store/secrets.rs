//! The store's Secrets. They are read and written as the agent, and only in its namespace, where no tenant may write.

use std::io::Read;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use futures::Stream;
use serde_json::{Value, json};

use crate::api::error::ApiError;
use crate::api::object::Object;
use crate::api::store::{self, CHUNK, INDEX, Index, LABEL};
use crate::api::{marks, names, secret};
use crate::change::deletion::{Candidate, Role};
use crate::cluster::downstream::Downstream;
use crate::cluster::resource::{Kind, Url};
use crate::cluster::watch::{self, Scope, WatchEvent};
use crate::lifecycle::gate::DeleteRequest;

const INDEX_KEY: &str = "index.json.gz";
const CHUNK_KEY: &str = "chunk";
/// A Secret takes 1 MiB.
const MAX_INDEX: usize = 1000 << 10;
const MAX_UNPACKED_INDEX: u64 = 16 << 20;

static KIND: LazyLock<Kind> = LazyLock::new(Kind::secrets);

/// A Secret as it was written, or found to be sound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    pub uid: Box<str>,
    pub version: Box<str>,
    pub size: u64,
}

impl Found {
    pub fn of(secret: &Value, size: usize) -> Self {
        Self { uid: secret.uid().into(), version: secret.resource_version().into(), size: size as u64 }
    }
}

pub struct Secrets(Downstream);

impl Secrets {
    pub fn new(cluster: &Downstream) -> Self {
        Self(cluster.as_account(None))
    }

    fn all(&self) -> Url {
        KIND.all(self.0.agent_namespace())
    }

    pub fn indexes(&self) -> impl Stream<Item = Result<Value, ApiError>> {
        self.0.list_large(&KIND, self.all().query("labelSelector", &format!("{LABEL}={INDEX}")))
    }

    /// Tells of their metadata, for ever.
    pub async fn watch(&self, handle: impl FnMut(WatchEvent<'_>) + Send) {
        let labels = Some(format!("{LABEL} in ({INDEX},{CHUNK})"));
        let scope = Scope { labels, metadata_only: true, ..Scope::new(Kind::secrets(), self.0.agent_namespace()) };
        watch::watch((*self.0).clone(), scope, handle).await;
    }

    pub async fn find(&self, name: &str) -> Result<Option<Value>, ApiError> {
        self.0.find(&self.all().join(name)).await
    }

    pub async fn find_metadata(&self, name: &str) -> Result<Option<Found>, ApiError> {
        Ok(self.0.find_metadata(&self.all().join(name)).await?.map(|secret| Found::of(&secret, 0)))
    }

    pub async fn create_chunk(&self, name: &str, bytes: &[u8]) -> Result<Found, ApiError> {
        let mut chunk = encode(name, CHUNK, CHUNK_KEY, bytes);
        chunk["immutable"] = true.into();
        Ok(Found::of(&self.0.create(&self.all().by(marks::OWN_MANAGER), &chunk).await?, bytes.len()))
    }

    pub async fn write_index(&self, mut index: Index) -> Result<Found, ApiError> {
        let mut packed = pack(&index)?;
        if packed.len() > MAX_INDEX {
            // What was sent before must not stay in force.
            index.intent.sent = None;
            packed = pack(&index)?;
        }
        let name = &store::index_name(&index.bundle);
        let (url, secret) = (self.all().join(name).by(marks::OWN_MANAGER), &encode(name, INDEX, INDEX_KEY, &packed));
        let written = match self.0.apply(url.clone(), secret).await {
            // Someone has put a Secret of another type in its place.
            Err(error) if error.is_immutable() => {
                self.delete_named(name).await?;
                self.0.apply(url, secret).await
            }
            written => written,
        };
        Ok(Found::of(&written?, packed.len()))
    }

    pub async fn delete_named(&self, name: &str) -> Result<(), ApiError> {
        match self.find_metadata(name).await? {
            Some(found) => self.delete(name, &found).await,
            None => Ok(()),
        }
    }

    /// Fails if the Secret has changed since it was `found`.
    pub async fn delete(&self, name: &str, found: &Found) -> Result<(), ApiError> {
        let namespace = self.0.agent_namespace();
        let metadata =
            json!({"name": name, "namespace": namespace, "uid": found.uid, "resourceVersion": found.version});
        let seen = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        let clearance = DeleteRequest::for_store().clear(vec![Candidate::new(Role::Own, seen)]);
        self.0.delete_all(&clearance, false).await
    }
}

fn encode(name: &str, format: &str, key: &str, bytes: &[u8]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": format!("{LABEL}-{format}"),
        "metadata": {"name": name, "labels": {LABEL: format}},
        "data": {key: BASE64_STANDARD.encode(bytes)},
    })
}

fn pack(index: &Index) -> Result<Vec<u8>, ApiError> {
    let (text, mut packed) = (json!(index).to_string(), Vec::new());
    let compressed = GzEncoder::new(text.as_bytes(), Compression::default()).read_to_end(&mut packed);
    compressed.map(|_| packed).map_err(|error| ApiError::Unreadable(error.to_string()))
}

/// `None` if it is damaged, or is the index of another bundle than its name says.
pub fn decode_index(stored: &Value) -> Option<(Index, Found)> {
    let (packed, mut text) = (secret::data(stored).remove(INDEX_KEY)?, Vec::new());
    GzDecoder::new(packed.as_slice()).take(MAX_UNPACKED_INDEX).read_to_end(&mut text).ok()?;
    let index: Index = serde_json::from_slice(&text).ok()?;
    let is_its_own = store::index_name(&index.bundle) == stored.name()
        && index.intent.sent.as_ref().is_none_or(|sent| sent.deployment.name() == index.bundle);
    is_its_own.then(|| (index, Found::of(stored, packed.len())))
}

/// `None` if it is damaged. Without its label no watch would tell of it, so that counts too.
pub fn decode_chunk(stored: &Value, digest: &str) -> Option<(Vec<u8>, Found)> {
    let bytes = secret::data(stored).remove(CHUNK_KEY)?;
    let found = Found::of(stored, bytes.len());
    (stored.label(LABEL) == CHUNK && names::sha256_hex(&bytes) == digest).then_some((bytes, found))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::lenient;
    use crate::api::store::{Intent, Sent};

    #[test]
    fn an_index_is_read_only_whole_and_under_its_own_name() {
        let sent = json!({"metadata": {"name": "shop"}, "spec": {"options": {"helm": {"values": {"probe": null}}}}});
        let sent = Some(Sent::new(&lenient::decode(sent).unwrap(), "cluster", false));
        let index = Index { bundle: "shop".into(), intent: Intent { sent, ..Intent::default() }, versions: Vec::new() };
        let read = |bundle, bytes: &[u8]| decode_index(&encode(&store::index_name(bundle), INDEX, INDEX_KEY, bytes));
        let packed = pack(&index).unwrap();
        assert_eq!(read("shop", &packed).unwrap().0, index);
        assert!(read("till", &packed).is_none());
        assert!(read("shop", &packed[..packed.len() - 1]).is_none());
    }

    #[test]
    fn a_chunk_is_read_only_if_it_matches_its_hash() {
        let read = |bytes: &[u8]| decode_chunk(&encode("name", CHUNK, CHUNK_KEY, bytes), &names::sha256_hex("good"));
        assert_eq!(read(b"good").unwrap().0, b"good");
        assert!(read(b"evil").is_none());
    }
}
