//! How a command ends.

use crate::inspect::InspectError;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub(super) enum CliError {
    #[error(transparent)]
    Inspect(#[from] InspectError),
    #[error("cannot {verb} {}: {cause}", path.display())]
    File { verb: &'static str, path: PathBuf, cause: io::Error },
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen { address: std::net::SocketAddr, cause: io::Error },
    #[error("{0}")]
    Usage(&'static str),
    #[error("cannot start: {0}")]
    Start(io::Error),
}

/// The exit code.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Answer {
    Yes = 0,
    /// It differs, it failed, or it is not ready.
    No = 1,
    /// The command could not find out.
    Unknown = 2,
    Interrupted = 130,
}

impl From<bool> for Answer {
    fn from(is_yes: bool) -> Self {
        if is_yes { Self::Yes } else { Self::No }
    }
}

pub(super) type Outcome = Result<Answer, CliError>;
