//! What deploys need, kept in Secrets of the agent's namespace so that they need no link.
//!
//! ```text
//! index of a bundle ─▶ versions ─▶ parts ─▶ chunks, immutable and named after their hash
//! ```
//!
//! A worker [keeps](Store::keep) the parts that it has fetched. The lifecycle hears of that, decides which versions
//! stay, and has the index written. [`upkeep`] finds damage, and deletes the chunks that no version names.

mod catalog;
mod packing;
mod secrets;
mod tally;
mod upkeep;

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::path::PathBuf;

use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::sync::{MutexGuard, Notify};

use self::catalog::Catalog;
use self::packing::{Packed, Unpacker};
use self::secrets::Secrets;
use crate::api::error::ApiError;
use crate::api::keys::BundleName;
use crate::api::object::Object;
use crate::api::store::{self, Chunk, Holdings, Intent, Part, PartKind, StoredVersion};
use crate::cluster::downstream::Downstream;
use crate::compute;
use crate::lifecycle::effect::IndexWrite;
use crate::metrics::METRICS;

const LOCKS: usize = 32;

pub struct Store {
    secrets: Secrets,
    /// For temporary files.
    folder: PathBuf,
    catalog: Mutex<Catalog>,
    /// Whoever writes, checks or deletes a Secret holds the one for its name.
    locks: [tokio::sync::Mutex<()>; LOCKS],
    hasher: RandomState,
    /// Wakes the upkeep.
    changed: Notify,
}

/// One part of a version that is to be kept.
pub enum Piece {
    /// It was read from the store.
    Stored(Part),
    New {
        origin: String,
        content: Box<dyn Read + Send + Sync>,
    },
}

#[derive(Debug, thiserror::Error)]
enum StoreError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error("a chunk is missing or damaged")]
    Damaged,
}

/// Concludes a version in the catalog, also if its worker is stopped half way.
struct Writing<'a> {
    store: &'a Store,
    bundle: &'a BundleName,
    id: String,
    refusal: Option<String>,
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.store.catalog.lock().conclude(self.bundle, &self.id, self.refusal.take());
        self.store.changed.notify_one();
    }
}

impl Store {
    /// `limit` is in bytes.
    pub fn new(cluster: &Downstream, limit: u64, folder: PathBuf) -> Self {
        Self {
            secrets: Secrets::new(cluster),
            folder,
            catalog: Mutex::new(Catalog::new(limit)),
            locks: std::array::from_fn(|_| tokio::sync::Mutex::default()),
            hasher: RandomState::new(),
            changed: Notify::new(),
        }
    }

    /// Reads the indexes that an earlier process has written. One that is damaged counts as absent.
    pub async fn open(&self) -> Result<Vec<(BundleName, Intent)>, ApiError> {
        let (mut intents, mut all) = (Vec::new(), std::pin::pin!(self.secrets.indexes()));
        while let Some(secret) = all.try_next().await? {
            let Some((index, found)) = secrets::decode_index(&secret) else {
                tracing::warn!(secret = secret.name(), "an index of the store is damaged");
                continue;
            };
            let bundle = BundleName::from(index.bundle.as_str());
            self.catalog.lock().load(&bundle, &index, found);
            intents.push((bundle, index.intent));
        }
        self.catalog.lock().shrink_to_limit();
        Ok(intents)
    }

    /// Calls `tell` for each bundle whose holdings have changed, in the order of the changes. It must not block.
    pub fn publish(&self, mut tell: impl FnMut(BundleName, Holdings)) {
        let mut catalog = self.catalog.lock();
        let news = catalog.take_news();
        if !news.is_empty() {
            METRICS.store_bytes.set(i64::try_from(catalog.used()).unwrap_or(i64::MAX));
        }
        for (bundle, holdings) in news {
            tell(bundle, holdings);
        }
    }

    /// The part of this very version.
    pub fn part_of(&self, bundle: &str, version: &str, kind: PartKind) -> Option<Part> {
        self.catalog.lock().part_of(bundle, version, kind).cloned()
    }

    /// The part of any version with this origin.
    pub fn part_from(&self, origin: &str, kind: PartKind) -> Option<Part> {
        self.catalog.lock().part_from(origin, kind).cloned()
    }

    /// `None` if it cannot be had. Nothing is returned that does not match its hashes.
    pub async fn read(&self, part: &Part) -> Option<File> {
        let read = async {
            let mut unpacker = Unpacker::new(&self.folder)?;
            for chunk in &part.chunks {
                let _lock = self.lock(&chunk_name(&chunk.digest)).await;
                unpacker.add(&self.read_chunk(&chunk.digest).await?.ok_or(StoreError::Damaged)?)?;
            }
            Ok::<_, StoreError>(unpacker.finish()?)
        };
        read.await.inspect_err(|error| tracing::warn!(%error, "cannot read from the store")).ok()
    }

    /// Stores a version in place of the one with its ID. A failure is no reason not to deploy, and shows in the holdings.
    pub async fn keep(&self, bundle: &BundleName, mut version: StoredVersion, pieces: BTreeMap<PartKind, Piece>) {
        let mut writing = Writing { store: self, bundle, id: version.id.clone(), refusal: None };
        let keep = async {
            let mut new = Vec::new();
            for (kind, piece) in pieces {
                let part = match piece {
                    Piece::Stored(part) => part,
                    Piece::New { origin, content } => {
                        compute::step_aside().await;
                        let packed = Packed::new(content, &self.folder)?;
                        let part = Part { origin, chunks: packed.chunks().to_vec() };
                        new.push(packed);
                        part
                    }
                };
                version.parts.insert(kind, Box::new(part));
            }
            // Before the chunks are written, so that they count towards the limit and are not taken for unused.
            if !self.catalog.lock().admit(bundle, version) {
                return Ok(());
            }
            for mut packed in new {
                while let Some((chunk, bytes)) = packed.next_chunk()? {
                    self.write_chunk(&chunk, &bytes).await?;
                }
            }
            Ok::<_, StoreError>(())
        };
        writing.refusal = keep.await.err().map(|error| without_quotes(&error));
        if let Some(error) = &writing.refusal {
            tracing::warn!(bundle = &**bundle, error, "cannot store the version, so it needs the link");
        }
    }

    /// The index names only chunks that are there already.
    pub async fn write_index(&self, bundle: &BundleName, write: IndexWrite) -> Result<(), String> {
        let name = store::index_name(bundle);
        let _lock = self.lock(&name).await;
        let Some(intent) = write.intent else {
            self.secrets.delete_named(&name).await.map_err(|error| without_quotes(&error))?;
            self.catalog.lock().forget(bundle);
            self.changed.notify_one();
            return Ok(());
        };
        let (index, as_of) = self.catalog.lock().make_index(bundle, intent, &write.unused, write.spare);
        let written = self.secrets.write_index(index).await.map_err(|error| without_quotes(&error));
        self.catalog.lock().note_index(bundle, as_of, written.clone());
        self.changed.notify_one();
        written.map(drop)
    }

    async fn lock(&self, name: &str) -> MutexGuard<'_, ()> {
        let place = usize::try_from(self.hasher.hash_one(name) % LOCKS as u64).unwrap_or_default();
        self.locks[place].lock().await
    }

    /// For the holder of its lock. A chunk that does not match its name is deleted.
    async fn read_chunk(&self, digest: &str) -> Result<Option<Vec<u8>>, ApiError> {
        let secret = self.secrets.find(&chunk_name(digest)).await?;
        if let Some((bytes, found)) = secret.as_ref().and_then(|secret| secrets::decode_chunk(secret, digest)) {
            self.catalog.lock().note_chunk(digest, found);
            return Ok(Some(bytes));
        }
        if self.catalog.lock().lose_chunk(digest) {
            tracing::warn!(secret = chunk_name(digest), "a chunk of the store is missing or damaged");
            self.changed.notify_one();
        }
        if let Some(damaged) = secret {
            self.secrets.delete(damaged.name(), &secrets::Found::of(&damaged, 0)).await?;
        }
        Ok(None)
    }

    async fn write_chunk(&self, chunk: &Chunk, bytes: &[u8]) -> Result<(), ApiError> {
        let name = chunk_name(&chunk.digest);
        let _lock = self.lock(&name).await;
        if self.catalog.lock().checked_chunk(&chunk.digest).is_some() {
            return Ok(());
        }
        let found = match self.secrets.create_chunk(&name, bytes).await {
            Err(error) if error.is_conflict() => {
                if self.read_chunk(&chunk.digest).await?.is_some() {
                    return Ok(());
                }
                self.secrets.create_chunk(&name, bytes).await?
            }
            created => created?,
        };
        self.catalog.lock().note_chunk(&chunk.digest, found);
        Ok(())
    }
}

/// A webhook or a policy may quote the Secret that it denies, which no masking would recognise.
fn without_quotes(error: &impl ToString) -> String {
    let text = error.to_string();
    text.split_once(" denied ").map(|(who, _)| format!("{who} denied the request")).unwrap_or(text)
}

fn chunk_name(digest: &str) -> String {
    format!("{}{digest}", store::CHUNK_PREFIX)
}
