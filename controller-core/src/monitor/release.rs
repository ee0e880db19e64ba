//! A release as it was last read from Helm's storage, and the objects that it holds the cluster to.

use std::sync::Arc;

use serde_json::Value;

use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::object::Object;
use crate::api::revision::Revision;
use crate::change;
use crate::cluster::downstream::Downstream;
use crate::cluster::releases::{History, StorageError};
use crate::plan::desired;

#[derive(Clone, Debug, Default)]
pub struct ReleaseView {
    pub revisions: Arc<[Revision]>,
    /// See [`History::versions`].
    pub versions: Vec<(u32, String)>,
}

impl ReleaseView {
    pub fn of(history: &History) -> Self {
        Self { revisions: history.revisions().into(), versions: history.versions() }
    }
}

/// The inventory is the release's manifest, never a label query.
#[derive(Default)]
pub struct Manifest {
    /// As they are applied, with the chart's `crds/`.
    pub objects: Vec<Value>,
    /// In the previous revision and not in this one, and meant to be deleted.
    pub extras: Vec<ObjectKey>,
    /// See [`Downstream::place`].
    pub unknown_kinds: Vec<(String, String)>,
}

impl Manifest {
    pub async fn load(
        cluster: &Downstream,
        release: &ReleaseKey,
        history: &History,
        baseline: u32,
    ) -> Result<Self, StorageError> {
        let Some(record) = history.get(baseline) else { return Ok(Self::default()) };
        let mut manifest = Self::default();
        let mut objects = record.objects().await?;
        manifest.unknown_kinds = cluster.place(&mut objects, &release.namespace).await;
        manifest.objects = objects.into_iter().map(|object| desired::as_applied(object, release)).collect();
        let is_templated =
            |crd: &Value| manifest.objects.iter().any(|each| each.kind() == crd.kind() && each.name() == crd.name());
        let mut crds = record.crds()?;
        crds.retain(|crd| !is_templated(crd));
        manifest.objects.extend(crds.into_iter().map(desired::as_created));

        let previous =
            change::history::previous(&history.revisions(), baseline).and_then(|each| history.get(each.number));
        if let Some(previous) =
            previous.filter(|previous| previous.revision.manifest_hash != record.revision.manifest_hash)
        {
            let mut earlier = previous.objects().await?;
            // An API that is down must not be missed for a kind that we no longer use.
            let unknown = cluster.place(&mut earlier, &release.namespace).await;
            earlier.retain(|object| {
                !unknown.iter().any(|(version, kind)| object.api_version() == version && object.kind() == kind)
            });
            let keys: Vec<ObjectKey> = manifest.objects.iter().map(ObjectKey::of).collect();
            manifest.extras = history.ledger.extras(earlier.iter().map(ObjectKey::of).collect(), &keys);
        }
        Ok(manifest)
    }
}
