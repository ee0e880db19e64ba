//! What the DriftReconciler tells the lifecycle about a bundle's objects. Every text is masked.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::journal::Reason;
use super::time::Moment;
use crate::api::drift_monitor::{SyncReport, UnhealthyObject};
use crate::api::keys::ObjectKey;
use crate::api::status::{NonReady, ResourceCounts};
use crate::detect::finding::{Finding, FindingId, Remediation};
use crate::health::evidence::Evidence;

/// Of each list in a BundleDeployment's status.
pub const MAX_IN_STATUS: usize = 10;
/// Of each list in a DriftMonitor.
pub const MAX_IN_MONITOR: usize = 50;

#[derive(Debug, Default)]
pub struct Pass {
    pub verdicts: Verdicts,
    /// What it has done or noticed.
    pub notes: Vec<(Reason, String)>,
    /// A deploy that would put the release right.
    pub request: Option<Remediation>,
    pub sync: Option<SyncReport>,
    /// See `DriftMonitorStatus::pending_objects`.
    pub pending: Vec<ObjectKey>,
    /// When the next pass is due without an event.
    pub again_at: Option<Moment>,
}

#[derive(Debug, Default)]
pub struct Verdicts {
    /// Whether there is a manifest to hold the objects to.
    pub has_baseline: bool,
    pub objects: Vec<Member>,
    pub counts: ResourceCounts,
    /// The first by UID.
    pub unready: Vec<NonReady>,
    /// The first of them, as a sentence.
    pub complaint: Option<String>,
    /// The first by key.
    pub drifted: Vec<Finding>,
    /// One of those two lists is cut.
    pub is_incomplete: bool,
    /// Some object is on its way to being ready.
    pub is_rolling: bool,
    /// The first object that is not healthy, although it may be ready, as a sentence.
    pub ailment: Option<String>,
    /// The strongest that any object gives against the revision.
    pub evidence: Evidence,
    /// The most urgent, and at least one of each ID.
    pub findings: Vec<Finding>,
    pub finding_counts: BTreeMap<FindingId, usize>,
    /// The worst.
    pub unhealthy: Vec<UnhealthyObject>,
    /// Why the release as a whole could not be judged.
    pub error: Option<String>,
    /// That, or why some object could not.
    pub blind_spot: Option<String>,
    /// Why drift is not being put right.
    pub blockers: Vec<String>,
}

/// One object of the inventory.
#[derive(Debug)]
pub struct Member {
    pub key: Arc<ObjectKey>,
    /// Not so for an extra object.
    pub is_desired: bool,
    /// Absent if it is missing or not ours.
    pub created_at: Option<Arc<str>>,
}

impl Verdicts {
    pub fn is_ready(&self) -> bool {
        self.unready.is_empty() && self.counts.unknown == 0
    }

    pub fn count(&self, id: FindingId) -> usize {
        self.finding_counts.get(&id).copied().unwrap_or_default()
    }

    /// The first finding that is about no single object.
    pub fn of_release(&self) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.object.is_none())
    }
}
