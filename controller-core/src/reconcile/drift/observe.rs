//! From events to the two snapshots that the detectors take, for just the objects that changed.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::DriftReconciler;
use super::batch::{Batch, Note};
use super::schedule::{Changes, Pending};
use crate::api::error::ApiError;
use crate::api::keys::ObjectKey;
use crate::api::object::Object;
use crate::api::{marks, names};
use crate::cluster::answer::typed;
use crate::compute;
use crate::deployer::PARALLEL_REQUESTS;
use crate::detect::snapshot::{Observed, ObservedObject, Wanted};
use crate::driftdetect::{EventSource, ObjectEvent};
use crate::monitor::examine::{self, Examiner};
use crate::monitor::inventory;
use crate::monitor::packed::Packed;

/// From this many objects of one kind in one namespace, a list is cheaper than reading each.
const WORTH_A_LIST: usize = 20;

/// What is remembered of an object, as far as reading it needs.
struct Recalled {
    desired: Option<Packed>,
    version: Option<u64>,
    digest: u64,
    /// `None` if it has never been seen.
    expiring: Option<bool>,
}

/// What reading an object has shown.
enum Look {
    Unchanged,
    /// Only its status has changed.
    Health(Arc<ObjectKey>, Value),
    /// With its desired form.
    Compare(Box<ObservedObject>, Option<Value>),
}

impl DriftReconciler<'_> {
    /// Turns many reads of one kind into one list. If that fails, each object is read alone and gets its own error.
    pub(super) async fn list_in_bulk(&self, changes: &mut Changes) {
        let mut groups: HashMap<ObjectKey, usize> = HashMap::new();
        for key in
            changes.iter().filter(|(_, pending)| matches!(pending.change, ObjectEvent::Reread)).map(|(key, _)| key)
        {
            *groups.entry(ObjectKey::new(&key.api_version, &key.kind, &key.namespace, "")).or_default() += 1;
        }
        for (group, _) in groups.into_iter().filter(|(_, count)| *count >= WORTH_A_LIST) {
            let Ok(kind) = self.agent.cluster.kind(&group.api_version, &group.kind).await else { continue };
            let label = format!(
                "{}={}",
                marks::SET_HASH,
                names::set_hash(&names::set_id(&self.name, &self.agent.settings.scope))
            );
            let mut objects = std::pin::pin!(
                self.agent.cluster.list(&kind, kind.all(&group.namespace).query("labelSelector", &label))
            );
            while let Ok(Some(object)) = objects.try_next().await {
                if let Some(pending) = changes.get_mut(&ObjectKey::of(&object)) {
                    pending.change = ObjectEvent::Seen {
                        version: object.resource_version().into(),
                        json: object.to_string().into(),
                        source: EventSource::Read,
                    };
                }
            }
        }
    }

    pub(super) async fn observe(&mut self, changes: Vec<(Arc<ObjectKey>, Pending)>, will_correct: bool) -> Batch {
        let mut batch = self.empty_batch();
        let this = &*self;
        let reads = stream::iter(changes)
            .map(|(key, pending)| async move { (this.read(key, pending.change).await, pending.since) });
        for (look, since) in reads.buffered(PARALLEL_REQUESTS).collect::<Vec<_>>().await {
            let (object, desired) = match look {
                Look::Unchanged => continue,
                Look::Health(key, live) => {
                    self.keep_health(&key, &live).await;
                    continue;
                }
                Look::Compare(object, desired) => (*object, desired),
            };
            batch.notes.push(Note {
                desired: desired.is_some().then_some(batch.wanted.objects.len()),
                since,
                replicas_differ: false,
            });
            batch.wanted.objects.extend(desired);
            batch.observed.objects.push(object);
        }
        self.examine(&mut batch, will_correct).await;
        batch
    }

    pub(super) fn examiner<'a>(&'a self, wanted: &'a Wanted) -> Examiner<'a> {
        Examiner {
            cluster: &self.account,
            wanted,
            trusted: wanted.trusted_writes(&self.order.observed),
            server_side: self.memory.baseline.as_ref().is_some_and(|revision| revision.server_side),
        }
    }

    pub(super) async fn examine(&self, batch: &mut Batch, will_correct: bool) {
        let (examiner, desired) = (self.examiner(&batch.wanted), &batch.wanted.objects);
        let objects = stream::iter(batch.observed.objects.iter_mut().zip(&mut batch.notes));
        objects
            .for_each_concurrent(PARALLEL_REQUESTS, |(object, note)| async move {
                if let Some(desired) = note.desired.and_then(|index| desired.get(index)) {
                    note.replicas_differ |= examiner.examine(desired, object, will_correct).await;
                }
            })
            .await;
    }

    fn empty_batch(&self) -> Batch {
        let min_kubelet_version = self.agent.settings.rules.min_kubelet_version.clone();
        let wanted = Wanted { min_kubelet_version, redactor: self.redactor.clone(), ..self.order.wanted.clone() };
        let node_upgrade = self.agent.node_upgrade.progress.lock().clone();
        let observed =
            Observed { kubelets: self.agent.kubelets.lock().clone(), node_upgrade, ..self.order.observed.clone() };
        Batch { wanted, observed, notes: Vec::new() }
    }

    async fn read(&self, shared: Arc<ObjectKey>, change: ObjectEvent) -> Look {
        let key = &*shared;
        let Some(memory) = self.recall(key) else { return Look::Unchanged };
        if let ObjectEvent::Seen { json, .. } | ObjectEvent::Deleted(json) = &change {
            compute::weigh(json.len()).await;
        }
        let parse = |json: &str| serde_json::from_str(json).map(|object| typed(object, &key.api_version, &key.kind));
        let mut expiring = memory.expiring;
        let from_event = match &change {
            ObjectEvent::Seen { version, json, source } => {
                match (source, version.parse::<u64>().ok().zip(memory.version).map(|(new, old)| new.cmp(&old))) {
                    (EventSource::Watch | EventSource::List, Some(order))
                        if order.is_eq() || (order.is_lt() && *source == EventSource::Watch) =>
                    {
                        return Look::Unchanged;
                    }
                    (EventSource::List, Some(order)) if order.is_lt() => None,
                    _ => parse(json).ok(),
                }
            }
            ObjectEvent::Deleted(last) => {
                expiring = parse(last).ok().map(|last| examine::is_expiring(&last));
                None
            }
            ObjectEvent::Reread => None,
        };
        let mut object = match from_event {
            Some(live) => ObservedObject { key: key.clone(), live: Some(live), ..ObservedObject::default() },
            None => examine::read(&self.agent.cluster, key).await,
        };
        // An autoscaler's change asks for a reread, and leaves the object itself as it was.
        if let Some(live) = object
            .live
            .take_if(|live| !matches!(change, ObjectEvent::Reread) && inventory::digest(live) == memory.digest)
        {
            return Look::Health(shared, live);
        }
        compute::weigh(memory.desired.as_ref().map_or(0, Packed::size)).await;
        object.extra = memory.desired.is_none();
        let desired = memory.desired.map(|packed| packed.unpack()).transpose().unwrap_or_else(|error| {
            object.error = Some(ApiError::unreadable(&error).to_string());
            None
        });
        // One that went while nobody looked is taken to have finished: running a Job twice is the worse mistake.
        object.expired =
            object.live.is_none() && expiring.unwrap_or_else(|| desired.as_ref().is_some_and(examine::can_expire));
        Look::Compare(Box::new(object), desired)
    }

    fn recall(&self, key: &ObjectKey) -> Option<Recalled> {
        let tracked = self.memory.inventory.get(key)?;
        let seen = tracked.seen.as_ref();
        let can_tell = seen.filter(|seen| seen.expiring || (seen.live.is_none() && seen.error.is_none()));
        Some(Recalled {
            desired: tracked.desired.clone(),
            version: seen.and_then(|seen| seen.version.parse().ok()),
            digest: seen.map_or(0, |seen| seen.digest),
            expiring: can_tell.map(|seen| seen.expiring),
        })
    }
}
