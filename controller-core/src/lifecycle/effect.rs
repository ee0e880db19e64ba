//! All that the lifecycle ever asks for.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::gate::{DeleteRequest, purpose};
use super::journal::JournalEntry;
use super::time::Moment;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus, SyncRequest, UnhealthyObject};
use crate::api::keys::{BundleName, Identities, ObjectKey, ReleaseKey};
use crate::api::retained::Retained;
use crate::api::revision::{Origin, Predecessor, Verdict, Verify};
use crate::api::rollout::Rollout;
use crate::api::status::BundleStatus;
use crate::api::store::Intent;
use crate::detect::release_state::ReleaseState;
use crate::detect::remedies::Permits;
use crate::detect::snapshot::{Observed, Wanted};

/// Never used twice, so that a late answer is recognised.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    pub number: u64,
    pub bundle: BundleName,
}

#[derive(Debug)]
pub enum Effect {
    /// Start a worker. It answers with reports, the last of which is `Ended`.
    Start(JobId, Box<Job>),
    Order(JobId, Order),
    /// Send `Timer` at this moment, in place of the bundle's earlier timer.
    Timer(BundleName, Moment),
    /// An entry in the journal, a log line and a Kubernetes Event.
    Note(BundleName, Box<JournalEntry>),
    /// A worker has said something that does not fit its step, which is a bug.
    UnexpectedReport(JobId),
    /// Watch the `valuesFrom` sources of this deployment.
    WatchInputs(BundleName, Arc<BundleDeployment>),
    /// Whether any bundle waits for `KindsChanged`.
    WatchKinds(bool),
    /// Drop the bundle's watches, and what is remembered of its objects.
    Unwatch(BundleName),
}

#[derive(Debug)]
pub enum Job {
    /// `Resolved`, `Fetched`, `Read` and `Claims`, each on an order. If there is nothing to deploy, `Copy` may follow the first.
    Deploy {
        deployment: Arc<BundleDeployment>,
        /// A revision by Fleet's agent, whose values are to be compared with the inputs.
        inherited: Option<u32>,
        /// An operator has asked for it, so a chart or a remote base is not taken from the store while the link is up.
        is_sync: bool,
    },
    /// The same steps for the version that ran, from the store alone.
    Rebuild {
        version: String,
        release: ReleaseKey,
    },
    /// Fetch the wanted version into the store.
    FillStore(Arc<BundleDeployment>),
    WriteIndex(Box<IndexWrite>),
    /// `Read`, then the order `Examine`.
    Examine {
        release: ReleaseKey,
        read: Read,
        /// When the pass was started, on the lifecycle's clock.
        due_at: Moment,
    },
    /// `Read`, then the order `Mark`, `Undo` or `Test`. It needs no manager.
    Remedy {
        release: ReleaseKey,
        account: String,
        rollout: Rollout,
    },
    /// If it is urgent, `Queued` and the order `Read` come first.
    Prepare(Preparation),
    /// Store the Content of this name.
    FetchAhead(String),
    /// Ask the manager for the bundle.
    Prove,
    /// `Surveyed`, `Answered` and `Uninstalled`, each on an order.
    Remove {
        release: ReleaseKey,
        accounts: Vec<String>,
    },
    /// `Checked`, to show that the object is nobody's; then the order `Clean`.
    Sweep(Box<Stray>),
    /// `Claims`, then the order `Clean`.
    EndRetention(Box<Retained>),
    WriteStatus {
        deployment: Arc<BundleDeployment>,
        status: BundleStatus,
    },
    WriteMonitor(MonitorWrite),
    WriteControls(ControlWrite),
    DeleteMonitor(DeleteRequest<purpose::Cleanup>),
}

/// Fetch, store and rehearse a version of this deployment.
#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is a choice of its own")]
pub struct Preparation {
    pub deployment: Arc<BundleDeployment>,
    /// It is the staged version, in place of the one that the manager wants now.
    pub is_staged: bool,
    /// Have its images pulled afterwards.
    pub pulls: bool,
    pub runs_tests: bool,
    /// The deploy waits for nothing else, so this takes a turn at Helm as a deploy does.
    pub is_urgent: bool,
}

/// What a background job has found without an owner. `live` is the object's metadata.
#[derive(Clone, Debug)]
pub enum Stray {
    /// An object of a release, which must have no records.
    Orphan { live: Value, release: ReleaseKey },
    /// The ledger of such a release.
    Ledger(ReleaseKey),
    /// A copy for a bundle, which must be proven gone.
    Copy { live: Value, bundle: BundleName },
    /// The ConfigMap of a journal, whose bundle must have been gone for long.
    Journal(Value),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Read {
    /// Helm is at work, so its records say nothing yet.
    Skip,
    IfChanged,
    Always,
}

#[derive(Debug)]
pub struct MonitorWrite {
    pub content: Arc<(DriftMonitorSpec, DriftMonitorStatus)>,
    /// Write only over this resource version, so that no removal appears under a confirmation that was not for it.
    pub version: Option<String>,
    /// Annotations to put back on a DriftMonitor that was deleted.
    pub restore: Map<String, Value>,
    /// Afterwards, take the confirmation off.
    pub spends_confirmation: bool,
}

/// Puts an order from the hub on the DriftMonitor.
#[derive(Debug)]
pub struct ControlWrite {
    /// A merge patch of its annotations.
    pub patch: Value,
    /// Write only over this resource version, so that no later order from the site is overwritten.
    pub version: String,
}

#[derive(Debug)]
pub struct IndexWrite {
    /// Without one, the index is deleted with all of the bundle's versions.
    pub intent: Option<Intent>,
    /// The versions to drop.
    pub unused: Vec<String>,
    /// The version that may give way when the store is full.
    pub spare: String,
}

#[derive(Debug)]
pub enum Order {
    Fetch,
    Read,
    Render(Box<Rendering>),
    /// Only bring the copies of `downstreamResources` up to date.
    Copy(DeleteRequest<purpose::Copying>),
    /// This and the next four go ahead with what was claimed or proven.
    Deploy(DeleteRequest<purpose::Deploy>),
    Rollback(DeleteRequest<purpose::Rollback>),
    UndoInstall(DeleteRequest<purpose::Uninstall>),
    Return(Box<ReturnOrder>),
    Clean(DeleteRequest<purpose::Cleanup>),
    /// Stop Helm as soon as it waits for readiness, or for a hook that cannot start.
    Yield,
    Examine(Box<Examination>),
    /// Rewrite the newest record.
    Mark(Mark, DeleteRequest<purpose::Recovery>),
    /// The worker claims the objects first.
    Undo(Undo),
    /// Run the chart's tests.
    Test(DeleteRequest<purpose::Test>),
    Prove,
    Remove(Box<RemovalOrder>),
    Stop,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    /// The Helm that wrote it has died.
    Interrupted,
    Verdict(Verdict),
    /// An operator has asked for a rollback. With the cause.
    TurnedDown(String),
}

impl Mark {
    /// The cause, if the mark says that the revision is to be undone.
    pub fn failure(&self) -> Option<&str> {
        match self {
            Self::Verdict(Verdict::Failed(cause)) | Self::TurnedDown(cause) => Some(cause),
            Self::Interrupted | Self::Verdict(Verdict::Passed) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Undo {
    Rollback(u32),
    Uninstall,
    /// Go back to the release that the bundle had under another name, and uninstall this one.
    Return(Predecessor),
}

impl Undo {
    /// The release that is written beside the one that has failed.
    pub fn other_release(&self) -> Option<&ReleaseKey> {
        if let Self::Return(to) = self { Some(&to.release) } else { None }
    }
}

#[derive(Debug)]
pub struct ReturnOrder {
    /// For the predecessor. The other two are for the release that has failed.
    pub rollback: DeleteRequest<purpose::Rollback>,
    pub recovery: DeleteRequest<purpose::Recovery>,
    pub uninstall: DeleteRequest<purpose::Uninstall>,
}

#[derive(Debug)]
pub struct Rendering {
    pub copying: DeleteRequest<purpose::Copying>,
    pub origin: Origin,
    pub rollout: Rollout,
    /// Releases that this bundle had under another name or namespace.
    pub former: Vec<ReleaseKey>,
    /// Stop before writing anything if the chart renders as it did before.
    pub only_if_changed: bool,
}

impl Rendering {
    /// For a rebuild: takes on the settings of the stored version. It has no revision to go back to.
    pub fn adopt(&mut self, spec: &DriftMonitorSpec) {
        let origin = &mut self.origin;
        (origin.service_account, origin.commit) = (spec.service_account.clone(), spec.commit.clone());
        (origin.keep_resources, self.rollout) = (spec.keep_resources, spec.rollout.clone());
        if let Some(stamp) = &mut origin.stamp {
            stamp.verify = spec.rollout.verifies().then(|| Verify { test: spec.rollout.test, ..Verify::default() });
        }
    }
}

/// What one pass of the DriftReconciler holds the objects to, and what it may do.
#[derive(Debug)]
pub struct Examination {
    /// Both without objects.
    pub wanted: Wanted,
    pub observed: Observed,
    pub state: ReleaseState,
    /// The pass keeps its retries and its limits by this, and reads no clock of its own.
    pub now: Moment,
    pub permits: Permits,
    pub request: DeleteRequest<purpose::Correction>,
    /// Read every object, whatever is known of it.
    pub is_thorough: bool,
    /// The newest revision has yet to pass, so its checks are asked.
    pub is_verifying: bool,
    /// That, or it is on probation, so a crash would count against it.
    pub is_on_trial: bool,
    /// A deploy has been asked for already.
    pub is_requested: bool,
    /// It is the first pass since the bundle's own deploy.
    pub follows_deploy: bool,
    pub deploying: Option<Overlap>,
    pub sync: Option<SyncRequest>,
    /// See `DriftMonitorStatus::pending_objects`.
    pub pending: Vec<ObjectKey>,
    /// The revision's Jobs that had failed before the agent started.
    pub failed_jobs: Vec<UnhealthyObject>,
    /// Settings that cannot be read.
    pub problems: Vec<String>,
}

/// An upgrade that waits while its release is examined.
#[derive(Debug)]
pub struct Overlap {
    /// Helm or a hook may write these at any moment.
    pub changed: Arc<Identities>,
    /// See `HelmWait::is_untouched`. Until then, edits to them are still undone.
    pub is_untouched: bool,
}

#[derive(Debug)]
pub struct RemovalOrder {
    pub removal: Removal,
    pub account: String,
}

#[derive(Debug)]
pub enum Removal {
    Uninstall(DeleteRequest<purpose::Uninstall>),
    /// Delete only Helm's records.
    Forget(DeleteRequest<purpose::Forget>),
}
