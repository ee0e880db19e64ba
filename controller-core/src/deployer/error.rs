//! Why a deploy did not happen, and what follows from it.

use crate::bundle::BundleError;
use crate::bundle::post_render::ClusterScoped;
use crate::bundle::redact::{MAX_SHOWN, Redactor, shorten};
use crate::cluster::error::ApiError;
use crate::cluster::releases::StorageError;
use crate::helm::ProgramError;
use crate::helm::record::RecordError;
use crate::lifecycle::event::{Failure, Fault};
use crate::upstream::sources::SourceError;

#[derive(Debug, thiserror::Error)]
pub enum DeployError {
    #[error(transparent)]
    Source(#[from] SourceError),
    #[error(transparent)]
    Bundle(#[from] BundleError),
    #[error(transparent)]
    Scope(#[from] ClusterScoped),
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error("cannot {step}: {error}")]
    Cluster { step: String, error: ApiError },
    /// Something that the bundle needs is not there, or not as it must be.
    #[error("{0}")]
    Unmet(String),
    #[error("{0}")]
    BadOption(String),
    /// A failure whose cause has been looked into.
    #[error("{message}")]
    Judged { fault: Fault, awaits_kinds: bool, message: String },
}

impl DeployError {
    /// For `map_err`: names the step that a request belonged to.
    pub fn during(step: impl Into<String>) -> impl FnOnce(ApiError) -> Self {
        move |error| Self::Cluster { step: step.into(), error }
    }

    /// Whatever is not provably the bundle's fault is tried again.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Judged { fault, .. } => *fault,
            Self::Source(SourceError::Absent { .. } | SourceError::StaleValues(_)) => Fault::Incomplete,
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

    pub fn failure(&self, redactor: &Redactor) -> Failure {
        Failure {
            fault: self.fault(),
            awaits_kinds: matches!(self, Self::Judged { awaits_kinds: true, .. }),
            message: shorten(&String::from(redactor.text(&self.to_string())), MAX_SHOWN),
        }
    }
}

impl From<std::io::Error> for DeployError {
    fn from(error: std::io::Error) -> Self {
        Self::Program(error.into())
    }
}
