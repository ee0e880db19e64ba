//! Where a bundle is in its life. The diagram is in [`super`].

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::arbiter::Claim;
use super::effect::JobId;
use super::event::Progress;
use super::time::Moment;
use crate::api::bundle_deployment::BundleDeployment;
use crate::api::keys::Identity;
use crate::change::refusal::Fault;

/// Of the version that the manager wants. The revision that runs has its own [`super::verify::Verification`].
#[derive(Debug, Default)]
pub(super) enum Phase {
    /// Nothing is decided about this version yet, or the manager has paused it.
    #[default]
    Pending,
    /// For something that an event will tell of.
    Waiting(Wait),
    /// Nothing of the release has been written.
    Preparing(Box<Attempt>, Step),
    /// Helm may be writing.
    Deploying(Box<Attempt>, Box<Run>),
    /// The release holds this version.
    Deployed,
    /// The last attempt failed for a reason that may pass.
    Retrying(Retry),
    /// The bundle is provably wrong, so nothing is tried until it changes.
    Rejected(String),
    /// This version failed its verification. It is undone, or about to be.
    RolledBack(String),
    /// The manager has proved that the bundle is gone.
    Removing,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wait {
    Dependencies(String),
    /// Each with its description.
    Suspension(String),
    Approval(String),
    /// Until this moment, since it has been deployed very often.
    Brake(Moment),
    ForeignHelm,
    OtherAgent {
        namespace: String,
    },
    OtherBundle {
        name: String,
    },
}

/// One pass of the deployer.
#[derive(Debug)]
pub(super) struct Attempt {
    pub job: JobId,
    pub deployment: Arc<BundleDeployment>,
    /// Names what is being tried, without telling any value. Empty until the inputs are resolved.
    pub id: String,
    /// What the status keeps saying meanwhile, and what the bundle returns to if there is nothing to do.
    pub previous: Phase,
    /// Something has happened since it began that may mend a failure, so the retry does not wait.
    pub is_overtaken: bool,
    /// Since when it has taken so long that the status tells of it.
    pub slow_since: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) enum Step {
    Resolving,
    /// There is nothing to deploy, and only the copies are brought up to date.
    AwaitingLock,
    Copying,
    Fetching,
    /// For a Helm permit and the release's lock.
    Queued,
    Reading,
    Rendering,
    /// For other releases' work on the same objects.
    Claiming(Box<Claim>),
}

#[derive(Debug)]
pub(super) struct Run {
    pub revision: u32,
    /// The objects in which the new version differs from the one that runs.
    pub changed: Arc<BTreeSet<Identity>>,
    /// What Helm waits for, and since when.
    pub waits_for: Option<(Progress, Timestamp)>,
    /// It has been asked to make way for a newer version.
    pub is_yielding: bool,
}

#[derive(Debug)]
pub(super) struct Retry {
    /// See [`Attempt::id`]. Other inputs are tried at once.
    pub attempt: String,
    pub failures: u32,
    pub at: Moment,
    pub fault: Fault,
    pub awaits_kinds: bool,
    /// See `Failure::is_costly`. No event brings such a retry forward.
    pub is_costly: bool,
    /// When this attempt first failed.
    pub since: Moment,
    pub message: String,
}

impl Phase {
    pub fn attempt(&self) -> Option<&Attempt> {
        match self {
            Self::Preparing(attempt, _) | Self::Deploying(attempt, _) => Some(attempt),
            _ => None,
        }
    }

    pub fn attempt_mut(&mut self) -> Option<&mut Attempt> {
        match self {
            Self::Preparing(attempt, _) | Self::Deploying(attempt, _) => Some(attempt),
            _ => None,
        }
    }

    /// The phase, but for an attempt that is under way.
    pub fn at_rest(&self) -> &Self {
        self.attempt().map_or(self, |attempt| &attempt.previous)
    }

    pub fn at_rest_mut(&mut self) -> &mut Self {
        match self {
            Self::Preparing(attempt, _) | Self::Deploying(attempt, _) => &mut attempt.previous,
            other => other,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dependencies(text) | Self::Suspension(text) | Self::Approval(text) => out.write_str(text),
            Self::Brake(_) => {
                out.write_str("it has been deployed many times in a row, so the next deploy waits a moment")
            }
            Self::ForeignHelm => out.write_str("another helm operation is in progress on the release"),
            Self::OtherAgent { namespace } => {
                write!(out, "the release belongs to the agent in {namespace}; choose another release name")
            }
            Self::OtherBundle { name } => write!(out, "the release is claimed by the bundle {name}"),
        }
    }
}
