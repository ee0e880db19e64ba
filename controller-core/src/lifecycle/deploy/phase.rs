//! Where the wanted version stands, and how far the attempt to deploy it has got.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::Identities;
use crate::change::refusal::Fault;
use crate::detect::finding::Remediation;
use crate::lifecycle::admission::Wait;
use crate::lifecycle::arbiter::Claim;
use crate::lifecycle::effect::JobId;
use crate::lifecycle::event::HelmWait;
use crate::lifecycle::rollout::Undoing;
use crate::lifecycle::time::Moment;

/// An attempt that is under way leaves the phase as it is until it ends, so the status keeps saying why the last failed.
#[derive(Debug, Default, PartialEq)]
pub enum DeployPhase {
    /// Nothing is decided about this version yet, or the manager has paused it.
    #[default]
    Pending,
    Waiting(Wait),
    /// The release holds this version.
    Deployed,
    /// The last attempt failed for a reason that may pass.
    Retrying(Retry),
    /// The bundle is provably wrong, so nothing is tried until it changes.
    Rejected(String),
    /// This version has failed, or an operator has turned it down. It is undone, or about to be.
    RolledBack(Undoing),
    /// The manager has proved that the bundle is gone.
    Removing,
}

impl DeployPhase {
    /// Why the version is not tried again, if it is not.
    pub fn refusal(&self) -> Option<String> {
        match self {
            Self::Rejected(cause) => Some(cause.clone()),
            Self::RolledBack(undoing) => Some(undoing.to_string()),
            _ => None,
        }
    }

    /// Whether nothing stands in the way of a deploy for drift.
    pub fn allows_redeploy(&self) -> bool {
        matches!(self, Self::Pending | Self::Deployed)
    }
}

#[derive(Debug, PartialEq)]
pub struct Retry {
    /// See [`Attempt::id`]. Other inputs are tried at once.
    pub attempt: String,
    pub failures: u32,
    pub at: Moment,
    pub fault: Fault,
    pub awaits_kinds: bool,
    /// Another try has side effects, so no event brings it forward.
    pub is_costly: bool,
    /// When this attempt first failed.
    pub since: Moment,
    pub message: String,
}

/// A deploy of what is deployed already, or was given up.
#[derive(Debug, PartialEq)]
pub enum RedeployRequest {
    /// For drift, objects that another release has handed over, or a new Kubernetes version.
    Drift(Remediation),
    /// By an operator, with the ID of the sync that waits for the answer.
    Sync(String),
}

/// The work of one deploy worker.
#[derive(Debug)]
pub struct Attempt {
    pub job: JobId,
    pub deployment: Arc<BundleDeployment>,
    /// Names the version and its inputs, without telling any value. Empty until the inputs are resolved.
    pub id: String,
    pub step: AttemptStep,
    /// Something has happened since it began that may mend a failure, so the retry does not wait.
    pub is_overtaken: bool,
    /// Since when it has taken so long that the status tells of it.
    pub slow_since: Option<Timestamp>,
}

#[derive(Debug)]
pub enum AttemptStep {
    Resolving,
    /// There is nothing to deploy, and the release's lock is awaited to bring the copies up to date.
    QueuedToCopy,
    Copying,
    Fetching,
    /// It waits for a Helm permit and the release's lock.
    Queued,
    Reading,
    Rendering,
    /// It waits for other releases' work on the same objects.
    Claiming(Box<Claim>),
    /// Helm may be writing.
    Running(Box<RunningHelm>),
}

#[derive(Debug)]
pub struct RunningHelm {
    pub revision: u32,
    /// The objects in which the new version differs from the one that runs.
    pub changed: Arc<Identities>,
    /// What Helm waits for, and since when.
    pub waits_for: Option<(HelmWait, Timestamp)>,
    /// It has been asked to make way for a newer version.
    pub is_yielding: bool,
}

/// What a message makes of the phase.
pub enum PhaseChange {
    Stay,
    /// The phase is to be decided anew, by a worker if that takes one.
    Recheck,
    /// The phase follows from something other than a decision, so an open request stays open.
    Follow(DeployPhase),
    /// A decision has been made or an attempt has ended, which also answers an open request.
    Settle(DeployPhase),
}
