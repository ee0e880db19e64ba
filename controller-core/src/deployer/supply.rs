//! Where one version's values, copies and files come from: the store if it has them, and else the link.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufReader, Cursor, Seek};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::copies;
use super::error::DeployError;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::BundleName;
use crate::api::names;
use crate::api::store::{Part, PartKind, StoredVersion};
use crate::compute;
use crate::store::{Piece, Store};
use crate::upstream::download::{DownloadCache, Reach, RemoteFiles};
use crate::upstream::manager::Upstream;
use crate::upstream::sources::{Source, SourceError};

/// It collects what it hands out, until [`Self::keep`] stores that.
pub struct Supply<'a> {
    /// Absent for the commands, which neither read nor write it.
    store: Option<&'a Store>,
    /// Absent while the link is down.
    upstream: Option<Upstream>,
    /// As the manager has it.
    sent: Arc<BundleDeployment>,
    /// As it is when this version is deployed.
    version: Arc<BundleDeployment>,
    is_staged: bool,
    /// What a server may have changed under its name is asked for again.
    refreshes: bool,
    pieces: BTreeMap<PartKind, Piece>,
}

#[derive(Serialize, Deserialize)]
struct StoredSettings {
    deployment: BundleDeployment,
    /// Absent if they are in the options.
    values: Option<Map<String, Value>>,
}

fn origin(of: &Value) -> String {
    format!("{:.32}", names::sha256_hex(of.to_string()))
}

fn content_origin(name: &str) -> String {
    origin(&json!(["content", name]))
}

impl<'a> Supply<'a> {
    /// For the version that the manager wants now, or with `is_staged` for the one that it has staged.
    pub fn new(
        store: Option<&'a Store>,
        upstream: Option<Upstream>,
        sent: &Arc<BundleDeployment>,
        is_staged: bool,
    ) -> Self {
        let version = if is_staged { Arc::new(sent.staged()) } else { sent.clone() };
        Self { store, upstream, sent: sent.clone(), version, is_staged, refreshes: false, pieces: BTreeMap::new() }
    }

    /// For a version that the manager no longer has.
    pub async fn of_stored(store: &'a Store, bundle: &str, id: &str) -> Result<Self, SourceError> {
        let part = store.part_of(bundle, id, PartKind::Settings);
        let stored: StoredSettings = read(Some(store), part).await.ok_or(SourceError::NeedsLink("options"))?;
        Ok(Self::new(Some(store), None, &Arc::new(stored.deployment), false))
    }

    #[must_use]
    pub fn refreshing(self, is_asked: bool) -> Self {
        Self { refreshes: is_asked && self.upstream.is_some(), ..self }
    }

    pub fn deployment(&self) -> &Arc<BundleDeployment> {
        &self.version
    }

    /// Whether the files have come from their server, and not from the store.
    pub fn has_downloaded(&self) -> bool {
        matches!(self.pieces.get(&PartKind::Files), Some(Piece::New { .. }))
    }

    /// The objects that are to be copied. They may change at any time, so the manager is asked while it answers.
    pub async fn originals(&mut self) -> Result<Vec<Value>, DeployError> {
        let spec = &self.version.spec;
        if spec.options.downstream_resources.is_empty() {
            return Ok(Vec::new());
        }
        let origin = origin(&json!(spec.downstream_resources_generation));
        let fetched = match &self.upstream {
            Some(upstream) => copies::originals(upstream, &self.version).await,
            None => Err(SourceError::NeedsLink("copies").into()),
        };
        let originals = match fetched {
            Err(DeployError::Source(error)) if error.is_of_link() => {
                read(self.store, self.own(PartKind::Copies).filter(|part| part.origin == origin)).await.ok_or(error)?
            }
            fetched => fetched?,
        };
        self.add(PartKind::Copies, origin, json!(originals).to_string().into_bytes());
        Ok(originals)
    }

    /// `helm.values`.
    pub async fn values(&mut self) -> Result<Map<String, Value>, SourceError> {
        let (spec, stored) = (&self.version.spec, self.own(PartKind::Settings));
        let (origin, is_inline) = (origin(&json!(spec.values_hash)), spec.values_hash.is_empty());
        let values_in = async |part| read::<StoredSettings>(self.store, part).await?.values;
        let values = if is_inline {
            spec.options.helm.values.clone().unwrap_or_default()
        } else if let Some(values) = values_in(stored.clone().filter(|part| part.origin == origin)).await {
            values
        } else {
            let fetched = match &self.upstream {
                Some(upstream) => upstream.values(&self.sent, self.is_staged).await,
                None => Err(SourceError::NeedsLink("values")),
            };
            match fetched {
                // The hash also changes when another version is staged, and the deployment ID covers the values.
                Err(error) if error.is_of_link() => values_in(stored).await.ok_or(error)?,
                fetched => fetched?,
            }
        };
        let mut deployment = self.version.without_state();
        (deployment.spec.staged_deployment_id, deployment.spec.staged_options) = Default::default();
        let settings = StoredSettings { deployment, values: (!is_inline).then(|| values.clone()) };
        self.add(PartKind::Settings, origin, json!(settings).to_string().into_bytes());
        Ok(values)
    }

    /// The files, still packed. `cache` keeps a download that has not been stored yet.
    pub async fn source(&mut self, reach: &Reach, cache: &DownloadCache) -> Result<Source, SourceError> {
        let (spec, origin) = (&self.version.spec, self.files_origin(reach));
        let is_chart = spec.helm_chart_options.is_some() && !spec.oci_contents;
        if let Some((part, file)) = self.stored(PartKind::Files, &origin, is_chart).await {
            let source = Source::of(spec, file);
            self.pieces.insert(PartKind::Files, Piece::Stored(part));
            return Ok(source);
        }
        let upstream = self.upstream.as_ref().ok_or(SourceError::NeedsLink("files"))?;
        let source = upstream.source(&self.version, reach, cache).await?;
        self.pieces.insert(PartKind::Files, Piece::New { origin, content: Box::new(Rewound::of(source.file())?) });
        Ok(source)
    }

    /// The remote bases, files and schemas that have been fetched before.
    pub async fn remote_files(&self, reach: &Reach) -> RemoteFiles {
        let stored = self.stored(PartKind::Remote, &self.remote_origin(reach), true).await;
        stored.and_then(|(_, file)| RemoteFiles::decode(file)).unwrap_or_default()
    }

    pub fn add_remote_files(&mut self, files: &RemoteFiles, reach: &Reach) {
        if !files.is_empty() && self.store.is_some() {
            self.add(PartKind::Remote, self.remote_origin(reach), files.encode());
        }
    }

    /// Stores all that has been handed out. `is_complete` says that a deploy needs no more than that.
    pub async fn keep(&mut self, is_complete: bool) {
        let Some(store) = self.store else { return };
        let version = StoredVersion {
            id: self.version.spec.deployment_id.clone(),
            release: self.version.release(),
            commit: self.version.commit().into(),
            generation: self.version.spec.downstream_resources_generation,
            is_complete,
            ..StoredVersion::default()
        };
        store.keep(&self.version.name().into(), version, std::mem::take(&mut self.pieces)).await;
    }

    fn add(&mut self, kind: PartKind, origin: String, content: Vec<u8>) {
        self.pieces.insert(kind, Piece::New { origin, content: Box::new(Cursor::new(content)) });
    }

    fn own(&self, kind: PartKind) -> Option<Part> {
        self.store?.part_of(self.version.name(), &self.version.spec.deployment_id, kind)
    }

    /// This version's part, or else an equal one of another.
    async fn stored(&self, kind: PartKind, origin: &str, may_change: bool) -> Option<(Part, File)> {
        let store = self.store.filter(|_| !(may_change && self.refreshes))?;
        let part = self.own(kind).filter(|own| own.origin == origin).or_else(|| store.part_from(origin, kind))?;
        let file = store.read(&part).await?;
        Some((part, file))
    }

    /// A Content's name is its hash, so all bundles share it. A chart may have needed a credential, so none does.
    fn files_origin(&self, reach: &Reach) -> String {
        let (spec, helm) = (&self.version.spec, &self.version.spec.options.helm);
        if spec.oci_contents {
            return origin(&json!(["oci", spec.content_name()]));
        }
        if spec.helm_chart_options.is_none() {
            return content_origin(spec.content_name());
        }
        let is_exact = semver::Version::parse(helm.version.trim_start_matches('v')).is_ok();
        let chart = json!([helm.repo, helm.chart, helm.version, (!is_exact).then_some(&spec.deployment_id)]);
        origin(&json!([self.version.name(), reach.is_tenant(), spec.options.force_sync_generation, chart]))
    }

    /// A tenant never gets what was downloaded with a wider reach.
    fn remote_origin(&self, reach: &Reach) -> String {
        let options = &self.version.spec.options;
        let entry = json!([self.files_origin(reach), options.kustomize.dir]);
        origin(&json!([self.version.name(), reach.is_tenant(), options.force_sync_generation, entry]))
    }
}

/// Stores a Content for the bundle ahead of time, as a version with its `name` for an ID.
pub async fn keep_content(
    store: &Store,
    upstream: &Upstream,
    (bundle, name): (&BundleName, &str),
    cache: &DownloadCache,
) -> Result<(), SourceError> {
    let origin = content_origin(name);
    let piece = if let Some(part) = store.part_from(&origin, PartKind::Files) {
        Piece::Stored(part)
    } else {
        let mut named = BundleDeployment::default();
        named.spec.deployment_id = name.into();
        let source = upstream.source(&named, &Reach::default(), cache).await?;
        let content = Box::new(Rewound::of(source.file())?);
        compute::step_aside().await;
        source.unpack(&named)?;
        Piece::New { origin, content }
    };
    let version = StoredVersion { id: name.into(), is_complete: true, ..StoredVersion::default() };
    store.keep(bundle, version, [(PartKind::Files, piece)].into()).await;
    Ok(())
}

async fn read<T: DeserializeOwned>(store: Option<&Store>, part: Option<Part>) -> Option<T> {
    serde_json::from_reader(BufReader::new(store?.read(&part?).await?)).ok()
}

/// Reads a file from its start, however far another handle has read it before.
struct Rewound {
    file: File,
    has_begun: bool,
}

impl Rewound {
    fn of(file: &File) -> std::io::Result<Self> {
        Ok(Self { file: file.try_clone()?, has_begun: false })
    }
}

impl std::io::Read for Rewound {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.file.rewind()?;
        }
        self.file.read(buffer)
    }
}
