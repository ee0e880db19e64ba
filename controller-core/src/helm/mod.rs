//! The `helm` and `kustomize` processes, and Helm's stored records.

pub(crate) mod child;
pub mod command;
pub(crate) mod failure;
pub(crate) mod guard;
mod kind_cache;
mod kustomize;
mod manifest;
mod memory_limits;
mod memory_shares;
pub(crate) mod packing;
pub mod programs;
pub mod record;
mod relay;
pub mod run;
pub mod workdir;

use std::io;

use crate::bundle::redact::Untrusted;

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("cannot find the program {0}; install it on PATH, or name it with --{0}")]
    Find(&'static str),
    #[error("cannot run {program}: {source}")]
    Start { program: String, source: io::Error },
    #[error("{path} is helm {found}, but 4.2.4 or later is needed; install it on PATH, or name it with --helm")]
    TooOld { path: String, found: String },
    #[error("cannot write to the temporary folder (set TMPDIR to one that is writable and has room): {0}")]
    Disk(#[from] io::Error),
    #[error("{program} was stopped")]
    Stopped { program: &'static str, why: Untrusted },
    /// What the program said.
    #[error("the program failed")]
    Failed(Untrusted),
    #[error(transparent)]
    Output(#[from] crate::bundle::BundleError),
}

impl ProgramError {
    fn failed(words: String) -> Self {
        Self::Failed(words.into())
    }

    /// With the program's own words, which `Display` leaves out.
    pub fn text(&self) -> Untrusted {
        match self {
            Self::Failed(words) => words.clone(),
            Self::Stopped { why, .. } => why.after(&format!("{self}: ")),
            _ => self.to_string().into(),
        }
    }
}
