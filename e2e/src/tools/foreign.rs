//! Programs for a machine that may not be this one, as an image needs them.

use std::path::PathBuf;
use std::{env, fs};

use super::{Error, Tool, architecture, release};
use crate::host::workspace;

/// This machine, as `amd64` or `arm64`.
pub fn native() -> Result<&'static str, Error> {
    architecture(env::consts::OS, env::consts::ARCH)
}

impl Tool {
    /// Another architecture gets the official release, which needs no libraries from this machine.
    pub fn path_for(self, arch: &str) -> Result<PathBuf, Error> {
        if native().is_ok_and(|native| native == arch) {
            return Ok(self.path());
        }
        let program = workspace().join(format!(".tools/{arch}/{}-{}", self.name(), self.version()));
        if !program.is_file() {
            let partial = program.with_added_extension("partial");
            release::install(&self.download(arch), &partial)?;
            fs::rename(partial, &program)?;
        }
        Ok(program)
    }
}
