//! Why a deploy did not happen, and what follows from it.

use crate::bundle::BundleError;
use crate::bundle::post_render::ClusterScoped;
use crate::cluster::error::ApiError;
use crate::cluster::releases::StorageError;
use crate::helm::record::RecordError;
use crate::helm::{ProgramError, failure};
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
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sequel {
    /// The manager has more to send.
    Wait,
    Retry,
    /// The bundle is wrong, so nothing is tried until it changes.
    Reject,
}

impl DeployError {
    /// For `map_err`: names the step that a request belonged to.
    pub fn during(step: impl Into<String>) -> impl FnOnce(ApiError) -> Self {
        move |error| Self::Cluster { step: step.into(), error }
    }

    pub fn sequel(&self) -> Sequel {
        let retry_if = |can_pass| if can_pass { Sequel::Retry } else { Sequel::Reject };
        match self {
            Self::Source(SourceError::Absent { .. } | SourceError::StaleValues(_)) => Sequel::Wait,
            Self::Source(SourceError::Download(error)) => retry_if(error.can_pass()),
            Self::Program(ProgramError::Failed(message)) => {
                retry_if(failure::can_pass(message) && !message.starts_with("kustomize:"))
            }
            Self::Cluster { error, .. } => retry_if(!error.is_invalid()),
            Self::Source(SourceError::Bundle(_))
            | Self::Program(ProgramError::Output(_))
            | Self::Bundle(_)
            | Self::Scope(_)
            | Self::BadOption(_) => Sequel::Reject,
            Self::Source(_) | Self::Program(_) | Self::Storage(_) | Self::Record(_) | Self::Unmet(_) => Sequel::Retry,
        }
    }
}

impl From<std::io::Error> for DeployError {
    fn from(error: std::io::Error) -> Self {
        Self::Program(error.into())
    }
}
