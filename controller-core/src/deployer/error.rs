//! Why a deploy did not happen, and what follows from it.

use std::fmt;

use crate::api::error::ApiError;
use crate::bundle::BundleError;
use crate::bundle::post_render::ClusterScoped;
use crate::bundle::redact::{MAX_SHOWN, Masked, Redactor, Untrusted};
use crate::change::refusal::{Fault, Refusal};
use crate::cluster::releases::StorageError;
use crate::helm::ProgramError;
use crate::helm::packing::RecordError;
use crate::lifecycle::event::Failure;
use crate::lifecycle::gate::NotCleared;
use crate::upstream::sources::SourceError;

/// It may quote what was sent to Helm or the API server, so it has no `Display`: see [`Self::masked`].
pub enum DeployError {
    Source(SourceError),
    Bundle(BundleError),
    Scope(ClusterScoped),
    Program(ProgramError),
    Storage(StorageError),
    Record(RecordError),
    Cluster {
        step: String,
        error: ApiError,
    },
    /// Something that the bundle needs is not there, or not as it must be.
    Unmet(String),
    BadOption(String),
    /// A failure whose cause has been looked into.
    Refused(Refusal),
    NotCleared(NotCleared),
    /// Hooks have run, and would run again with the next attempt.
    AfterHooks(Box<DeployError>),
}

macro_rules! wraps {
    ($($variant:ident($error:ty)),*) => {$(
        impl From<$error> for DeployError {
            fn from(error: $error) -> Self {
                Self::$variant(error)
            }
        }
    )*};
}

wraps!(Source(SourceError), Bundle(BundleError), Scope(ClusterScoped));
wraps!(Program(ProgramError), Storage(StorageError), Record(RecordError), NotCleared(NotCleared));

impl fmt::Debug for DeployError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "DeployError({:?})", self.fault())
    }
}

impl DeployError {
    /// For `map_err`: names the step that a request belonged to.
    pub fn during(step: impl Into<String>) -> impl FnOnce(ApiError) -> Self {
        move |error| Self::Cluster { step: step.into(), error }
    }

    /// Whatever is not provably the bundle's fault is tried again.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Refused(refusal) => refusal.fault,
            Self::AfterHooks(error) => error.fault(),
            Self::Source(SourceError::Absent { .. } | SourceError::StaleValues(_) | SourceError::NeedsLink(_)) => {
                Fault::Incomplete
            }
            Self::Source(SourceError::Download(error)) if !error.is_transient() => Fault::Bundle,
            Self::Cluster { error, .. } if error.proves_invalid() => Fault::Bundle,
            Self::Source(SourceError::Bundle(_))
            | Self::Program(ProgramError::Output(_))
            | Self::Bundle(_)
            | Self::Scope(_)
            | Self::BadOption(_) => Fault::Bundle,
            _ => Fault::Transient,
        }
    }

    /// A failure that a workload of the bundle is to blame for.
    pub fn of_workload(message: String) -> Self {
        Self::Refused(Refusal::new(Fault::Workload, message))
    }

    pub fn after_hooks(self, have_run: bool) -> Self {
        if have_run { Self::AfterHooks(Box::new(self)) } else { self }
    }

    pub fn text(&self) -> Untrusted {
        match self {
            Self::Refused(refusal) => refusal.message.clone(),
            Self::AfterHooks(error) => error.text(),
            Self::NotCleared(error) => error.to_string().into(),
            Self::Program(error) => error.text(),
            Self::Source(error) => error.to_string().into(),
            Self::Bundle(error) => error.to_string().into(),
            Self::Scope(error) => error.to_string().into(),
            Self::Storage(error) => error.to_string().into(),
            Self::Record(error) => error.to_string().into(),
            Self::Cluster { step, error } => format!("cannot {step}: {error}").into(),
            Self::Unmet(text) | Self::BadOption(text) => text.clone().into(),
        }
    }

    pub fn masked(&self, redactor: &Redactor) -> Masked {
        redactor.mask(&self.text())
    }

    pub fn failure(&self, redactor: &Redactor) -> Failure {
        let failure = Failure::new(self.fault(), self.masked(redactor).shorten(MAX_SHOWN));
        match self {
            Self::AfterHooks(error) => Failure { has_run_hooks: true, ..error.failure(redactor) },
            Self::Refused(Refusal { awaits_kinds, is_denial, .. }) => {
                Failure { awaits_kinds: *awaits_kinds, is_denial: *is_denial, ..failure }
            }
            _ => failure,
        }
    }
}

impl From<std::io::Error> for DeployError {
    fn from(error: std::io::Error) -> Self {
        Self::Program(error.into())
    }
}
