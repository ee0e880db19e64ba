//! Why a command could not do its work.

use crate::folder::FolderError;

/// Its text names the cause, and holds no Secret value.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct InspectError(Box<Cause>);

impl From<Cause> for InspectError {
    fn from(cause: Cause) -> Self {
        Self(Box::new(cause))
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Folder(#[from] FolderError),
}
