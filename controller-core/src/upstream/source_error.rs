//! Why a bundle's files cannot be had.

use super::download::error::DownloadError;
use crate::api::error::ApiError;
use crate::bundle::BundleError;

#[derive(Debug, thiserror::Error)]
pub enum SourceError {
    #[error("cannot read the {kind} {name} on the manager: {error}")]
    Read { kind: String, name: String, error: ApiError },
    /// The manager may write it a little after the BundleDeployment.
    #[error("waiting for the {kind} {name}, which is not found on the manager")]
    Absent { kind: String, name: String },
    #[error("waiting for the values in the Secret {0} on the manager to match valuesHash")]
    StaleValues(String),
    #[error("the link to the manager is down, and the store does not have this version's {0}")]
    NeedsLink(&'static str),
    #[error(transparent)]
    Download(#[from] DownloadError),
    #[error("cannot store the download, or read it back: {0}")]
    Disk(#[from] std::io::Error),
    #[error(transparent)]
    Bundle(#[from] BundleError),
}

impl SourceError {
    /// Whether the manager has given no answer.
    pub fn is_of_link(&self) -> bool {
        matches!(self, Self::NeedsLink(_) | Self::Read { error: ApiError::Unreachable(_), .. })
    }

    /// The reason of the condition `SourceAccessible`; `None` if this says nothing about the source.
    pub fn reason(&self) -> Option<&'static str> {
        match self {
            Self::Absent { .. } => Some("SecretMissing"),
            Self::Download(error) => Some(error.reason()),
            _ => None,
        }
    }
}
