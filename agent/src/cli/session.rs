//! What the commands that ask a cluster share.

use super::flags::Common;
use super::outcome::CliError;
use super::terminal::Terminal;
use crate::inspect::Inspector;

/// A cluster to ask, and somewhere to print the answer.
pub(super) struct Session {
    pub inspector: Inspector,
    pub terminal: Terminal,
}

impl Session {
    pub async fn open(flags: Common) -> Result<Self, CliError> {
        Ok(Self {
            terminal: Terminal::new(&flags.output),
            inspector: Inspector::connect(&flags.cluster.access()).await?,
        })
    }
}
