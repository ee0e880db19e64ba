//! What is remembered of each object between events: its desired form, packed, and verdicts. Never the live object.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use serde_json::Value;

use super::packed::Packed;
use super::release::Manifest;
use crate::api::drift_monitor::Health;
use crate::api::keys::ObjectKey;
use crate::bundle::redact::Masked;
use crate::cluster::watch::Task;
use crate::detect::finding::{Finding, FindingId};
use crate::health::HealthVerdict;
use crate::health::evidence::Evidence;
use crate::lifecycle::time::Moment;

/// Boxed, since even the smallest map has room for eleven.
pub type Inventory = BTreeMap<Arc<ObjectKey>, Box<Tracked>>;

#[derive(Default)]
pub struct Tracked {
    /// Absent for an extra object.
    pub desired: Option<Packed>,
    /// Absent until the object has been examined.
    pub seen: Option<Seen>,
    pub blocker: Option<Box<Blocker>>,
    /// What its Pods say, once they have been looked at and while it is not healthy.
    pub pods: Option<Box<PodsSay>>,
    /// Keeps autoscalers watched while the object's replicas differ.
    pub autoscalers: Option<Arc<Task>>,
}

pub struct PodsSay {
    pub cause: Option<Masked>,
    pub evidence: Evidence,
    /// It crashes, and has no deadline of its own that would say so.
    pub is_degraded: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub version: Box<str>,
    /// Of all that the findings depend on. Zero asks for a new comparison.
    pub digest: u64,
    /// Absent if the object is missing or not ours.
    pub live: Option<Live>,
    /// It is a Job that has finished, and that the cluster deletes.
    pub expiring: bool,
    /// Absent when it is healthy and ready.
    pub verdict: Option<Box<HealthVerdict>>,
    pub findings: Vec<Finding>,
    /// Why it could not be examined.
    pub error: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Live {
    pub uid: Box<str>,
    pub created_at: Arc<str>,
    pub has_pods: bool,
}

/// Why an object's drift is still there although correction is on.
#[derive(Clone, Debug)]
pub enum Blocker {
    Failed {
        message: String,
        attempts: u32,
        retry_at: Option<Moment>,
    },
    /// Someone undoes each correction.
    Fight {
        retry_at: Moment,
    },
}

impl Blocker {
    pub fn retry_at(&self) -> Option<Moment> {
        match self {
            Self::Failed { retry_at, .. } => *retry_at,
            Self::Fight { retry_at } => Some(*retry_at),
        }
    }
}

impl Tracked {
    /// The finding that makes the object modified, missing or extra.
    pub fn drift(&self) -> Option<&Finding> {
        self.seen.as_ref()?.findings.iter().find(|finding| finding.id.is_out_of_sync())
    }

    pub fn has_error(&self) -> bool {
        self.seen.as_ref().is_some_and(|seen| seen.error.is_some())
    }

    pub fn health(&self) -> Health {
        match &self.seen {
            Some(Seen { error: None, .. }) if self.pods.as_ref().is_some_and(|pods| pods.is_degraded) => {
                Health::Degraded
            }
            Some(Seen { error: None, verdict: Some(verdict), .. }) => verdict.health,
            Some(Seen { error: None, .. }) => match self.drift().map(|finding| finding.id) {
                Some(FindingId::ObjectMissing | FindingId::ObjectNotOwned) => Health::Missing,
                _ => Health::Healthy,
            },
            _ => Health::Unknown,
        }
    }

    pub fn is_unready(&self) -> bool {
        self.seen.as_ref().and_then(|seen| seen.verdict.as_ref()).is_some_and(|verdict| !verdict.is_ready())
    }

    pub fn has_pods(&self) -> bool {
        self.seen.as_ref().and_then(|seen| seen.live.as_ref()).is_some_and(|live| live.has_pods)
    }

    /// Whether its Pods may know why it is not healthy.
    pub fn awaits_pods(&self) -> bool {
        self.has_pods() && self.is_ailing()
    }

    /// Whether it keeps a revision from passing. One that people have suspended does not.
    pub fn is_ailing(&self) -> bool {
        self.is_unready() || matches!(self.health(), Health::Progressing | Health::Degraded)
    }

    pub fn cause(&self) -> Option<&Masked> {
        self.pods.as_ref()?.cause.as_ref()
    }

    /// What its state proves against the revision.
    pub fn evidence(&self, key: &ObjectKey) -> Evidence {
        let edited = self.drift().into_iter().flat_map(|drift| &drift.changed_by).flat_map(|author| &author.fields);
        let has_expired = self.seen.as_ref().is_some_and(|seen| seen.expiring && seen.live.is_none());
        match &self.pods {
            _ if self.health() == Health::Missing => Evidence::Waits,
            // Its Pods are then not the revision's.
            _ if !self.is_ailing() || edited.into_iter().any(|field| field.starts_with("/spec/template")) => {
                Evidence::Nothing
            }
            _ if has_expired => Evidence::Crashes,
            Some(pods) => pods.evidence,
            None if self.awaits_pods() => Evidence::Waits,
            // These tell of metrics and of other objects.
            None if ["HorizontalPodAutoscaler", "PodDisruptionBudget"].contains(&&*key.kind) => Evidence::Nothing,
            None => Evidence::Fails,
        }
    }

    /// With the cause. Absent when it is healthy and ready.
    pub fn verdict(&self) -> Option<HealthVerdict> {
        let mut verdict = HealthVerdict::clone(self.seen.as_ref()?.verdict.as_ref()?);
        if let Some(cause) = self.cause().cloned() {
            verdict.add_cause(cause);
        }
        Some(verdict)
    }
}

pub fn build(manifest: &Manifest) -> Inventory {
    let extras = manifest.extras.iter().map(|key| (Arc::new(key.clone()), Box::default()));
    let track = |object| {
        (
            Arc::new(ObjectKey::of(object)),
            Box::new(Tracked { desired: Some(Packed::new(object)), ..Tracked::default() }),
        )
    };
    extras.chain(manifest.objects.iter().map(track)).collect()
}

/// A hash of all but the status and the bookkeeping, so that a status-only change is recognised.
pub fn digest(live: &Value) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    fn members<'a>(map: &'a Value, without: &[&str]) -> Vec<(&'a String, &'a Value)> {
        map.as_object().into_iter().flatten().filter(|(key, _)| !without.contains(&key.as_str())).collect()
    }
    HASHER.hash_one((
        members(live, &["status", "metadata"]),
        members(&live["metadata"], &["resourceVersion", "managedFields"]),
    )) | 1
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_digest_ignores_status_and_bookkeeping_only() {
        let object = |version, label, phase| json!({"metadata": {"resourceVersion": version, "labels": {"a": label}}, "status": {"phase": phase}});
        assert_eq!(digest(&object("1", "x", "old")), digest(&object("2", "x", "new")));
        assert_ne!(digest(&object("1", "x", "old")), digest(&object("1", "y", "old")));
    }
}
