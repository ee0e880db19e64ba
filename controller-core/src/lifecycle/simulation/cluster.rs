//! The managed cluster: an API server with a garbage collector, Helm's storage, and the agent's own objects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::manager::{CLAIM, DATABASE, HOME, TENANT, Version, WEBHOOK};
use super::store::Indexes;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::error::ApiError;
use crate::api::keys::{BundleName, ObjectKey, ReleaseKey};
use crate::api::ledger::{Ledger, RecordDigests};
use crate::api::marks;
use crate::api::object::Object;
use crate::api::revision::{Revision, Trust};
use crate::change::facts::DryRunResult;
use crate::change::transition::{Declared, digest};
use crate::lifecycle::controls::Controls;
use crate::lifecycle::event::{Event, MonitorSeen};
use crate::plan::ownership;

pub const AGENT: &str = "agent";

#[derive(Clone, Debug)]
pub struct LiveObject {
    pub body: Value,
    pub is_edited: bool,
    /// The rest is for the checks. A person has made it.
    pub is_persons: bool,
    /// When work last began on a release whose deployed revision lists it.
    pub listed_at: Duration,
}

/// One of Helm's records.
#[derive(Clone, Debug)]
pub struct StoredRecord {
    pub revision: Revision,
    pub version: Arc<Version>,
    /// What the agent reads in it, and what Helm does.
    pub objects: Arc<Vec<Value>>,
    pub shown: Arc<Vec<Value>>,
    pub digests: Arc<RecordDigests>,
    pub is_forged: bool,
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
    pub objects: BTreeMap<ObjectKey, LiveObject>,
    pub releases: BTreeMap<ReleaseKey, Vec<StoredRecord>>,
    pub ledgers: BTreeMap<ReleaseKey, Arc<Ledger>>,
    pub monitors: BTreeMap<BundleName, StoredMonitor>,
    pub indexes: Indexes,
    /// The content of each bundle's `valuesFrom` source.
    pub values: BTreeMap<BundleName, u64>,
}

/// A release as the agent reads it: through its ledger.
#[derive(Default)]
pub struct ReadRelease {
    pub revisions: Vec<Revision>,
    pub records: Vec<StoredRecord>,
    pub ledger: Ledger,
}

pub fn refusal(code: u16, reason: &str, message: &str) -> ApiError {
    let status =
        json!({"code": code, "reason": reason, "message": message, "details": {"causes": [{"field": "spec"}]}});
    ApiError::Refused(serde_json::from_value(status).unwrap())
}

pub fn declared(objects: &[Value]) -> Vec<Declared> {
    objects.iter().map(|body| Declared { key: ObjectKey::of(body), body: body.clone() }).collect()
}

impl Cluster {
    pub fn records(&self, release: &ReleaseKey) -> &[StoredRecord] {
        self.releases.get(release).map_or(&[], Vec::as_slice)
    }

    pub fn read(&self, release: &ReleaseKey) -> ReadRelease {
        let ledger = self.ledgers.get(release).map_or_else(|| Ledger::new(release), |ledger| Ledger::clone(ledger));
        let vouched = |record: &StoredRecord| {
            let mut revision = record.revision.clone();
            ledger.vouch(&mut revision, |entry| {
                if record.revision.removing { Trust::Vouched } else { entry.judge(&record.digests) }
            });
            revision.is_plain = revision.trust == Trust::Vouched && Arc::ptr_eq(&record.objects, &record.shown);
            revision
        };
        let records = self.records(release).to_vec();
        ReadRelease { revisions: records.iter().map(vouched).collect(), records, ledger }
    }

    pub fn body(&self, key: &ObjectKey) -> Option<&Value> {
        self.objects.get(key).map(|object| &object.body)
    }

    /// A tenant may write only in the namespace of the releases.
    pub fn may_write(account: &str, key: &ObjectKey) -> bool {
        account != TENANT || key.namespace == HOME
    }

    /// What the API server says to a write.
    pub fn admit(&self, account: &str, object: &Value) -> DryRunResult {
        let key = ObjectKey::of(object);
        let live = self.body(&key).unwrap_or(&Value::Null);
        let has_shrunk = key.kind == DATABASE && object["spec"]["size"].as_u64() < live["spec"]["size"].as_u64();
        let is_intercepted =
            key.kind == "Deployment" && self.objects.keys().any(|each| each.kind == WEBHOOK && each.name == key.name);
        if !Self::may_write(account, &key) {
            DryRunResult::Refused(refusal(403, "Forbidden", "it is forbidden: User tenant cannot write there"))
        } else if object["spec"]["invalid"] == true {
            DryRunResult::Refused(refusal(422, "Invalid", "the field is invalid"))
        } else if has_shrunk || (!live.is_null() && object["spec"]["selector"] != live["spec"]["selector"]) {
            DryRunResult::Immutable(refusal(422, "Invalid", "the field is immutable"))
        } else if is_intercepted {
            DryRunResult::Refused(refusal(500, "InternalError", &format!("failed calling webhook \"{}\"", key.name)))
        } else {
            DryRunResult::Accepted
        }
    }

    /// The object, and all that the garbage collector or the end of a namespace takes along.
    pub fn with_dependents(&self, key: &ObjectKey) -> Vec<ObjectKey> {
        let Some(uid) = self.body(key).map(Object::uid) else { return Vec::new() };
        let goes = |(each, object): &(&ObjectKey, &LiveObject)| {
            *each == key || object.owner() == uid || (key.kind == "Namespace" && each.namespace == key.name)
        };
        self.objects.iter().filter(goes).map(|(each, _)| each.clone()).collect()
    }

    pub fn holds_data(&self, key: &ObjectKey) -> bool {
        self.with_dependents(key).iter().any(|each| each.kind == CLAIM)
    }
}

impl LiveObject {
    pub fn holder(&self) -> ReleaseKey {
        ownership::release_of(&self.body)
    }

    pub fn bundle(&self) -> &str {
        self.body.annotation(marks::SET_ID)
    }

    pub fn owner(&self) -> &str {
        self.body.text("/metadata/ownerReferences/0/uid")
    }

    pub fn crashes(&self) -> bool {
        self.body["spec"]["crashes"] == true
    }
}

impl StoredRecord {
    pub fn set_objects(&mut self, objects: Vec<Value>) {
        self.digests =
            Arc::new(RecordDigests { objects: objects.iter().map(digest).collect(), ..RecordDigests::default() });
        self.objects = Arc::new(objects);
        self.shown = self.objects.clone();
    }

    pub fn lists(&self, key: &ObjectKey) -> bool {
        self.objects
            .iter()
            .any(|each| (each.kind(), each.namespace(), each.name()) == (&key.kind, &key.namespace, &key.name))
    }
}

impl ReadRelease {
    /// The objects of a revision that the ledger confirms.
    pub fn objects(&self, revision: Option<&Revision>) -> Vec<Declared> {
        let Some(revision) = revision.filter(|revision| !revision.removing) else { return Vec::new() };
        let record = self.records.iter().find(|record| record.revision.number == revision.number).unwrap();
        let mut objects = declared(&record.objects);
        if let Some(entry) = self.ledger.entry_for(revision).filter(|_| revision.trust != Trust::Vouched) {
            objects.retain(|each| entry.digests.contains(&digest(&each.body)));
        }
        objects
    }

    pub fn revision(&self, number: u32) -> Option<&Revision> {
        self.revisions.iter().find(|revision| revision.number == number)
    }
}

impl StoredMonitor {
    pub fn controls(&self) -> Controls {
        if self.annotations.is_empty() {
            return Controls::default();
        }
        Controls::of(&json!({"metadata": {"annotations": self.annotations}}))
    }

    pub fn seen(&self, name: &BundleName) -> Event {
        let (uid, version, content) = (self.uid.to_string(), self.version.to_string(), self.content.clone());
        Event::Monitor(name.clone(), Box::new(MonitorSeen { uid, version, content, controls: self.controls() }))
    }
}
