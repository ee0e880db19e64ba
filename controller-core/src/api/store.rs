//! The store's formats: the index of each bundle, and the chunks that it names.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::bundle_deployment::BundleDeployment;
use super::keys::ReleaseKey;
use super::lenient::is_zero;
use super::names;

/// On each of the store's Secrets, with one of the next two values. Their types are the same under `mooring.dev/store-`.
pub const LABEL: &str = "mooring.dev/store";
pub const INDEX: &str = "index-v1";
pub const CHUNK: &str = "chunk-v1";

pub const CHUNK_PREFIX: &str = "mooring-chunk.";
const INDEX_PREFIX: &str = "mooring-store.";
const HASHED_INDEX_PREFIX: &str = "mooring-store-of.";
const MAX_NAME: usize = 253;

pub fn index_name(bundle: &str) -> String {
    hashed_index_name(bundle).unwrap_or_else(|| format!("{INDEX_PREFIX}{bundle}"))
}

/// For a bundle whose own name is too long.
pub fn hashed_index_name(bundle: &str) -> Option<String> {
    (INDEX_PREFIX.len() + bundle.len() > MAX_NAME)
        .then(|| format!("{HASHED_INDEX_PREFIX}{}", names::sha256_hex(bundle)))
}

pub fn bundle_in_index_name(name: &str) -> Option<&str> {
    name.strip_prefix(INDEX_PREFIX)
}

/// Whether a Secret in the agent's namespace has a name that the store gives.
pub fn is_store_name(name: &str) -> bool {
    [CHUNK_PREFIX, INDEX_PREFIX, HASHED_INDEX_PREFIX].iter().any(|prefix| name.starts_with(prefix))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Index {
    pub bundle: String,
    pub intent: Intent,
    pub versions: Vec<StoredVersion>,
}

/// What may be deployed from the store while the manager is away.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Intent {
    /// What the manager last sent. Absent once it has withdrawn the bundle.
    pub sent: Option<Sent>,
    /// The last deploy, if that was of another version. If Helm's records show a later one, `sent` is out of date.
    pub supersedes: Option<DeployMark>,
    /// The deployment ID that runs, unless that is the one that was sent.
    #[serde(skip_serializing_if = "is_zero")]
    pub running: String,
    /// The deployment ID that ran before.
    #[serde(skip_serializing_if = "is_zero")]
    pub previous: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sent {
    /// With neither status nor resource version.
    pub deployment: BundleDeployment,
    pub cluster_namespace: String,
    #[serde(skip_serializing_if = "is_zero")]
    pub agent_bundle: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeployMark {
    pub revision: u32,
    /// Empty for a revision by Fleet's agent.
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredVersion {
    /// A deployment ID, or the name of a Content that was fetched ahead.
    pub id: String,
    pub release: ReleaseKey,
    #[serde(skip_serializing_if = "is_zero")]
    pub commit: String,
    /// Of `downstreamResources`.
    #[serde(skip_serializing_if = "is_zero")]
    pub generation: i64,
    /// Boxed, since even the smallest map has room for eleven.
    pub parts: BTreeMap<PartKind, Box<Part>>,
    /// A deploy needs nothing beyond these parts.
    pub is_complete: bool,
    /// How many bytes it would have taken, if it did not fit.
    #[serde(skip_serializing_if = "is_zero")]
    pub needs: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PartKind {
    /// The BundleDeployment's options and labels, and its values.
    Settings,
    /// The originals of `downstreamResources`.
    Copies,
    /// The Content or the chart, as it was downloaded.
    Files,
    /// Remote bases, files and schemas.
    Remote,
}

/// The chunks, joined, are one gzip stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// A hash of where it came from, by which another version finds it.
    pub origin: String,
    pub chunks: Vec<Chunk>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Chunk {
    /// The SHA-256 of its bytes, which its Secret is named after.
    pub digest: Arc<str>,
    pub size: u64,
}

/// What the store has of one bundle.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Holdings {
    pub versions: Vec<HeldVersion>,
    pub has_index: bool,
    /// The index does not say what is there.
    pub is_index_outdated: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeldVersion {
    pub id: String,
    pub release: ReleaseKey,
    pub commit: String,
    pub generation: i64,
    pub holding: Holding,
}

/// How far the store has one version.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Holding {
    /// Some of it has yet to be fetched, or has been damaged.
    #[default]
    Missing,
    /// All is there but the index, so a restart would lose it.
    Unindexed,
    /// It deploys with no link, also after a restart.
    Whole,
    /// It does not fit into `--store-limit`.
    TooLarge,
    /// The cluster did not take it. With the cause.
    Refused(String),
}

impl StoredVersion {
    pub fn part(&self, kind: PartKind) -> Option<&Part> {
        self.parts.get(&kind).map(AsRef::as_ref)
    }

    pub fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.parts.values().flat_map(|part| &part.chunks)
    }
}

impl Holding {
    /// Why the version needs the link, if it is known that it will.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::TooLarge => Some("it does not fit into the store (--store-limit), so it needs the link".into()),
            Self::Refused(cause) => Some(format!("it cannot be stored, so it needs the link: {cause}")),
            Self::Missing | Self::Unindexed | Self::Whole => None,
        }
    }
}

impl Sent {
    pub fn new(deployment: &BundleDeployment, cluster_namespace: &str, agent_bundle: bool) -> Self {
        Self { deployment: deployment.without_state(), cluster_namespace: cluster_namespace.into(), agent_bundle }
    }
}
