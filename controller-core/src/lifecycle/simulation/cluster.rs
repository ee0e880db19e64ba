//! The managed cluster: objects, Helm's storage and DriftMonitors.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::manager::{Declared, Version};
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::keys::{ObjectKey, ReleaseKey};
use crate::api::marks;
use crate::api::revision::Revision;
use crate::lifecycle::Name;
use crate::lifecycle::controls::Controls;
use crate::lifecycle::event::{Event, Monitor};

pub const AGENT: &str = "agent";

#[derive(Clone, Debug)]
pub struct Object {
    pub holder: ReleaseKey,
    pub bundle: Name,
    /// The version that wrote it last.
    pub version: Arc<Version>,
    pub is_kept: bool,
    /// It has the agent's mark.
    pub is_marked: bool,
    pub is_edited: bool,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub revision: Revision,
    pub version: Arc<Version>,
    pub manifest: Vec<Declared>,
}

#[derive(Clone, Debug)]
pub struct StoredMonitor {
    pub uid: u64,
    pub version: u64,
    pub content: Arc<(DriftMonitorSpec, DriftMonitorStatus)>,
    pub annotations: serde_json::Map<String, Value>,
}

#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub objects: BTreeMap<ObjectKey, Object>,
    pub releases: BTreeMap<ReleaseKey, Vec<Record>>,
    pub monitors: BTreeMap<Name, StoredMonitor>,
}

impl Cluster {
    pub fn records(&self, release: &ReleaseKey) -> &[Record] {
        self.releases.get(release).map_or(&[], Vec::as_slice)
    }

    pub fn revisions(&self, release: &ReleaseKey) -> Vec<Revision> {
        self.records(release).iter().map(|record| record.revision.clone()).collect()
    }
}

/// As the gate is shown it.
pub fn metadata(key: &ObjectKey, bundle: &str, holder: Option<&ReleaseKey>, is_kept: bool, is_marked: bool) -> Value {
    let annotations = json!({
        marks::SET_ID: bundle,
        marks::AGENT: is_marked.then_some(AGENT),
        marks::RELEASE_NAME: holder.map(|release| &release.name),
        marks::RELEASE_NAMESPACE: holder.map(|release| &release.namespace),
        marks::RESOURCE_POLICY: is_kept.then_some("keep"),
    });
    let metadata = json!({"name": key.name, "namespace": key.namespace, "annotations": annotations});
    json!({"apiVersion": key.api_version, "kind": key.kind, "metadata": metadata})
}

impl Object {
    pub fn metadata(&self, key: &ObjectKey) -> Value {
        metadata(key, &self.bundle, Some(&self.holder), self.is_kept, self.is_marked)
    }
}

impl StoredMonitor {
    pub fn controls(&self) -> Controls {
        if self.annotations.is_empty() {
            return Controls::default();
        }
        Controls::of(&json!({"metadata": {"annotations": self.annotations}}))
    }

    pub fn seen(&self, name: &Name) -> Event {
        let (uid, version, content) = (self.uid.to_string(), self.version.to_string(), self.content.clone());
        Event::Monitor(name.clone(), Box::new(Monitor { uid, version, content, controls: self.controls() }))
    }
}
