//! What a command's flags say of a folder.

use super::scan::Found;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct PackOptions {
    /// Wins over the name in `fleet.yaml`, which wins over the folder's.
    pub name: Option<String>,
    /// One of `targetCustomizations`.
    pub target: Option<String>,
    /// As Helm's `--set`. These win over all other values.
    pub set: Vec<String>,
    /// These win over the values of `fleet.yaml`.
    pub values_files: Vec<PathBuf>,
    /// If it is one of a repository's bundles.
    pub found: Option<Found>,
}
