//! All that the lifecycle is ever told.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::arbiter::Claim;
use super::controls::Controls;
use super::effect::{JobId, Stray};
use super::verdicts::Pass;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::Condition;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::keys::{BundleName, ReleaseKey};
use crate::api::retained::Retained;
use crate::api::revision::Revision;
use crate::api::store::{Holdings, Intent};
use crate::change::refusal::Fault;

#[derive(Debug)]
pub enum Event {
    /// The agent has recalled what it knew, and work may begin.
    Started,
    /// No more Helm work may begin, and reports are due at once.
    Stopping,
    Timer(BundleName),

    /// The manager's BundleDeployments are being listed, so some may be unknown.
    Listing,
    Seen {
        deployment: Arc<BundleDeployment>,
        spec: Box<DriftMonitorSpec>,
    },
    /// The watch has reported a deletion. Only a direct GET proves it.
    Deleted(BundleName),
    /// The list is complete, and the watch runs.
    Listed {
        manager: Manager,
        names: BTreeSet<BundleName>,
    },
    Disconnected {
        since: Timestamp,
    },

    /// What an earlier process has written into the store's index.
    IndexRead(BundleName, Box<Intent>),
    /// The manager cannot be reached after a start, and the index says that this is what it had last sent.
    Remembered {
        deployment: Arc<BundleDeployment>,
        spec: Box<DriftMonitorSpec>,
    },
    Stored(BundleName, Holdings),

    Monitor(BundleName, Box<MonitorSeen>),
    MonitorDeleted(BundleName),
    MonitorsListed(BTreeSet<BundleName>),

    /// A note about retained data was written. The other two give the names of such notes.
    Retained(Box<Retained>),
    RetainedDeleted(String),
    RetainedListed(BTreeSet<String>),

    RecordsChanged(ReleaseKey),
    ObjectsChanged(BundleName),
    /// A `valuesFrom` source, or a Secret with keys, was written or deleted.
    InputsChanged(BundleName),
    KindsChanged,
    /// The managed cluster's API server is back.
    Reconnected,
    Versions {
        server: String,
    },
    /// The kubelets' versions have changed, or the progress of their upgrade.
    NodesChanged,

    /// Helm's storage has a release of this bundle that no listed bundle names.
    Found(BundleName, ReleaseKey),
    Stray(Box<Stray>),
    SourceChecked(BundleName, Condition),
    /// Time to look at everything that no event would tell of.
    Repair,

    Report(JobId, Report),
}

#[derive(Clone, Debug, Default)]
pub struct Manager {
    pub cluster_namespace: String,
    /// The name of the bundle with the agent's own manifests.
    pub agent_bundle: Option<String>,
}

/// A DriftMonitor as it is on the cluster.
#[derive(Clone, Debug)]
pub struct MonitorSeen {
    pub uid: String,
    pub version: String,
    pub content: Arc<(DriftMonitorSpec, DriftMonitorStatus)>,
    pub controls: Controls,
}

/// What a worker says. Each kind of job has its own variant, and each of those that end in a `Result` is its last word.
#[derive(Debug)]
pub enum Report {
    Notice(Notice),
    Deploy(DeployReport),
    Examine(ExamineReport),
    Remedy(RemedyReport),
    Removal(RemovalReport),
    Sweep(SweepReport),
    Retention(RetentionReport),
    Store(StoreReport),
    Prepare(PrepareReport),
    Proved(Result<Answer, Failure>),
    /// With the new resource version, unless the BundleDeployment had changed meanwhile.
    StatusWritten(Result<Option<String>, Failure>),
    /// With what is stored now, which is nothing after a deletion.
    MonitorWritten(Result<Option<MonitorVersion>, Failure>),
    ControlsWritten(Result<(), Failure>),
}

/// What any worker may say in passing. After every other report but its last, a worker waits for an order.
#[derive(Debug)]
pub enum Notice {
    /// Helm only waits, so it needs no permit.
    Waiting(Option<HelmWait>),
    /// The step has outlasted its turn, and goes on without keeping others out.
    Slow,
    /// An object was handed to this bundle.
    Transferred(BundleName),
    Retained(Vec<Retained>),
    /// The rehearsal has ended, and the images are pulled next.
    Rehearsed(Result<Outcome, Failure>),
    Pulling(Images),
}

#[derive(Debug)]
pub enum PrepareReport {
    /// It needs a Helm permit.
    Queued,
    /// With no images if none were asked for, the version did not render, or the job was stopped.
    Ended { rehearsed: Result<Outcome, Failure>, images: Option<Images> },
}

/// Where the images of a version stand. Each text says which, and is masked.
#[derive(Debug)]
pub enum Images {
    Pulling(String),
    Present(String),
    /// Some nodes are down, and the others have them.
    PresentWhereUp(String),
    /// Nodes lack them, and the download window is closed.
    Deferred(String),
    /// With the cause.
    Missing(String),
}

impl Images {
    pub fn are_present(&self) -> bool {
        matches!(self, Self::Present(_) | Self::PresentWhereUp(_))
    }
}

#[derive(Debug)]
pub enum DeployReport {
    Resolved(Resolved),
    Fetched,
    /// The release's revisions, oldest first.
    Read(Arc<[Revision]>),
    /// What Helm is about to write and delete.
    Claims(Claim),
    Ended(Result<DeployOutcome, Failure>),
}

#[derive(Debug)]
pub enum ExamineReport {
    Read(Arc<[Revision]>),
    /// With no pass if it was stopped.
    Ended(Result<Option<Box<Pass>>, Failure>),
}

#[derive(Debug)]
pub enum RemedyReport {
    Read(Arc<[Revision]>),
    Claims(Claim),
    Ended(Result<Outcome, Failure>),
}

#[derive(Debug)]
pub enum RemovalReport {
    Surveyed(RemovalSurvey),
    Answered(Answer),
    Uninstalled,
    Ended(Result<Outcome, Failure>),
}

#[derive(Debug)]
pub enum SweepReport {
    /// Whether the stray's release has no records, or its bundle is proven gone.
    Checked { is_unowned: bool },
    /// Nothing follows from how it has ended, since the next sweep finds again whatever is left.
    Ended,
}

#[derive(Debug)]
pub enum RetentionReport {
    Claims(Claim),
    Ended(Result<Outcome, Failure>),
}

/// Each is the only word of its job.
#[derive(Debug)]
pub enum StoreReport {
    Filled(Result<Outcome, Failure>),
    IndexWritten(Result<(), Failure>),
}

macro_rules! reports {
    ($($variant:ident($report:ident)),+) => {
        $(impl From<$report> for Report {
            fn from(report: $report) -> Self {
                Self::$variant(report)
            }
        })+

        impl Report {
            pub fn is_last(&self) -> bool {
                match self {
                    Self::Notice(_) => false,
                    Self::Store(_) => true,
                    $(Self::$variant(report) => matches!(report, $report::Ended { .. }),)+
                    Self::Proved(_) | Self::StatusWritten(_) | Self::MonitorWritten(_) | Self::ControlsWritten(_) => true,
                }
            }
        }
    };
}

reports!(
    Deploy(DeployReport),
    Examine(ExamineReport),
    Remedy(RemedyReport),
    Removal(RemovalReport),
    Prepare(PrepareReport),
    Sweep(SweepReport),
    Retention(RetentionReport)
);

#[derive(Debug)]
pub struct MonitorVersion {
    pub uid: String,
    pub version: String,
}

#[derive(Clone, Debug, Default)]
pub struct Resolved {
    /// A hash of the contents of the inputs.
    pub hash: String,
    /// The resource versions of their sources.
    pub versions: Vec<String>,
    /// They had changed since Fleet's agent deployed the release.
    pub are_outdated: bool,
}

/// What a run of Helm waits for. The texts are masked.
#[derive(Clone, Debug, PartialEq)]
pub struct HelmWait {
    /// Such as `the pre-upgrade hook job.batch shop/migrate`.
    pub what: String,
    pub cause: String,
    /// No hook has run and no object is written yet.
    pub is_untouched: bool,
}

/// A release that is to be removed.
#[derive(Debug, Default)]
pub struct RemovalSurvey {
    pub revisions: Vec<Revision>,
    pub has_delete_hooks: bool,
    pub claim: Claim,
    /// Those of the accounts asked about that may not write Helm's records in the release's namespace.
    pub accounts_without_rights: BTreeSet<String>,
}

/// What the manager says when it is asked for one BundleDeployment directly.
#[derive(Debug)]
pub enum Answer {
    Present(Box<BundleDeployment>),
    /// The only proof on which anything is removed.
    ProvenGone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// On the order `Stop` or `Yield`, or because the job had no point any more.
    Stopped,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeployOutcome {
    /// On the order `Stop` or `Yield`.
    Stopped,
    /// There was nothing to deploy, and the copies are up to date.
    Copied,
    Installed,
    Upgraded,
    /// The chart renders as before, so nothing was written.
    Unchanged,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub fault: Fault,
    /// It may pass when the cluster serves other kinds.
    pub awaits_kinds: bool,
    /// An admission webhook or policy has said no, which only time tells from a passing fault.
    pub is_denial: bool,
    pub has_run_hooks: bool,
    /// Secret values are masked in it.
    pub message: String,
}

impl Failure {
    pub fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, awaits_kinds: false, is_denial: false, has_run_hooks: false, message: message.into() }
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Fault::Transient, message)
    }

    /// Whether another try has side effects, and so must come slowly.
    pub fn is_costly(&self) -> bool {
        self.fault == Fault::Workload || self.has_run_hooks
    }
}
