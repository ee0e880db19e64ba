//! Why a folder is no bundle.

use controller_core::bundle::BundleError;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{} cannot be packed: {cause}", path.display())]
    Entry { path: PathBuf, cause: &'static str },
    #[error("{file}: {cause}")]
    Settings { file: String, cause: String },
    #[error("--set number {number}: {cause}")]
    Set { number: usize, cause: &'static str },
    #[error("{name:?} cannot name a bundle; use at most 63 lower-case letters, digits, dashes and dots")]
    Name { name: String },
    #[error(
        "the {kind} takes {kibibytes} KiB, past the API server's limit of 1.5 MiB; \
         split the bundle, or leave files out with .fleetignore"
    )]
    TooLarge { kind: &'static str, kibibytes: usize },
    #[error(transparent)]
    Bundle(#[from] BundleError),
}
