//! All that the lifecycle is ever told.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::Name;
use super::arbiter::Claim;
use super::controls::Controls;
use super::effect::JobId;
use super::sweep::Stray;
use super::verdicts::Pass;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::condition::Condition;
use crate::api::drift_monitor::{DriftMonitorSpec, DriftMonitorStatus};
use crate::api::keys::ReleaseKey;
use crate::api::retained::Retained;
use crate::api::revision::Revision;
use crate::change::refusal::Fault;

#[derive(Debug)]
pub enum Event {
    /// The agent has recalled what it knew, and work may begin.
    Started,
    /// No more Helm work may begin, and reports are due at once.
    Stopping,
    Timer(Name),

    /// The manager's BundleDeployments are being listed, so some may be unknown.
    Listing,
    Seen {
        deployment: Arc<BundleDeployment>,
        spec: Box<DriftMonitorSpec>,
    },
    /// That proves nothing yet.
    Deleted(Name),
    /// The list is complete, and the watch runs.
    Listed {
        manager: Manager,
        names: BTreeSet<Name>,
    },
    Disconnected {
        since: Timestamp,
    },

    Monitor(Name, Box<Monitor>),
    MonitorDeleted(Name),
    MonitorsListed(BTreeSet<Name>),

    /// A note about retained data was written. The other two give the names of such notes.
    Retained(Box<Retained>),
    RetainedDeleted(String),
    RetainedListed(BTreeSet<String>),

    RecordsChanged(ReleaseKey),
    ObjectsChanged(Name),
    /// A `valuesFrom` source, or a Secret with keys, was written or deleted.
    InputsChanged(Name),
    KindsChanged,
    /// The managed cluster's API server is back.
    Reconnected,
    Versions {
        server: String,
    },

    /// Helm's storage has a release of this bundle that no listed bundle names.
    Found(Name, ReleaseKey),
    Stray(Box<Stray>),
    SourceChecked(Name, Condition),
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
pub struct Monitor {
    pub uid: String,
    pub version: String,
    pub content: Arc<(DriftMonitorSpec, DriftMonitorStatus)>,
    pub controls: Controls,
}

/// What a worker says of its job. After each but `Waiting`, `Slow`, `Transferred`, `Retained` and `Ended`, it waits for an order.
#[derive(Debug)]
pub enum Report {
    Resolved(Resolved),
    Fetched,
    /// The release's revisions, oldest first.
    Read(Arc<[Revision]>),
    /// What Helm is about to do.
    Claims(Claim),
    /// Helm only waits, so it needs no permit.
    Waiting(Option<Progress>),
    /// It has had its turn, and goes on without keeping others out.
    Slow,
    Surveyed(Survey),
    Answered(Answer),
    /// An object was handed to this bundle.
    Transferred(Name),
    Retained(Vec<Retained>),
    Uninstalled,
    /// Every job's last word.
    Ended(Result<Outcome, Failure>),
}

#[derive(Clone, Debug, Default)]
pub struct Resolved {
    /// Of the contents of the inputs.
    pub hash: String,
    /// The resource versions of their sources.
    pub versions: Vec<String>,
    /// They had changed since Fleet's agent deployed the release.
    pub are_outdated: bool,
}

/// What a run of Helm waits for. The texts are masked.
#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    /// Such as `the pre-upgrade hook job.batch shop/migrate`.
    pub what: String,
    pub cause: String,
    /// No hook has run and no object is written yet.
    pub is_untouched: bool,
}

/// A release that is to be removed.
#[derive(Debug, Default)]
pub struct Survey {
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

#[derive(Debug)]
pub enum Outcome {
    /// On the order `Stop` or `Yield`, or because the job had no point any more.
    Stopped,
    Done,
    Deployed(Deployed),
    Examined(Box<Pass>),
    Answered(Answer),
    /// With the object's new resource version.
    StatusWritten(String),
    MonitorWritten {
        uid: String,
        version: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deployed {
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
    /// See `Refusal::is_denial`.
    pub is_denial: bool,
    pub has_run_hooks: bool,
    /// Masked.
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
