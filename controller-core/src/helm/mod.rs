//! The `helm` and `kustomize` processes, and Helm's stored records.

pub(crate) mod child;
pub(crate) mod command;
pub(crate) mod failure;
mod kind_cache;
mod kustomize;
pub(crate) mod programs;
pub(crate) mod record;
mod relay;
pub(crate) mod run;
pub(crate) mod workdir;

use std::io;

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("cannot find the program {0}; install it on PATH, or name it with --{0}")]
    Find(&'static str),
    #[error("cannot run {program}: {source}")]
    Start { program: String, source: io::Error },
    #[error("{path} is helm {found}, but 4.0 or later is needed; install it on PATH, or name it with --helm")]
    TooOld { path: String, found: String },
    #[error("cannot write to the temporary folder (set TMPDIR to one that is writable and has room): {0}")]
    Disk(#[from] io::Error),
    #[error("{program} was stopped: {why}")]
    Stopped { program: &'static str, why: String },
    /// What the program said.
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Output(#[from] crate::bundle::BundleError),
}
